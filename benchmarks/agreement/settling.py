"""Waits until Kueue has nothing more to do, and notes what it did meanwhile."""

import re
import time
from dataclasses import dataclass, field

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import KUEUE, Cluster, Json, in_parallel, key_of, wait_until
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL

QUIET_SECONDS = 2.5  # Kueue batches events, and the requeuing of Workloads, for a second each
PATIENCE_SECONDS = 60
CANARY = "agreement-canary"
_PREEMPTOR = re.compile(r"workload \(UID: ([0-9a-f-]+)")


def condition(item: Json, name: str) -> Json | None:
    """The object's condition of this type, if it is True."""
    conditions = item.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == name and each["status"] == "True"), None)


def holds_quota(workload: Json) -> bool:
    return bool(condition(workload, "QuotaReserved")) and not condition(workload, "Finished")


def preemptor_of(workload: Json) -> str:
    """The UID of the Workload that this one made way for, if it is preempted."""
    preempted = condition(workload, "Preempted")
    match = _PREEMPTOR.search(preempted["message"]) if preempted else None
    return match[1] if match else ""


@dataclass
class Settled:
    """The cluster at rest. Workloads go by namespace/name."""

    workloads: dict[str, Json] = field(default_factory=dict)
    pods: list[Json] = field(default_factory=list)
    admissions: dict[str, Json] = field(default_factory=dict)  # the first status.admission seen, even if since lost
    preemptors: dict[str, str] = field(default_factory=dict)  # for each victim, the UID of the Workload it made way for
    restless: set[str] = field(default_factory=set)  # namespaces that were still changing when patience ran out

    def victims_of(self, uid: str) -> list[str]:
        return sorted(victim for victim, preemptor in self.preemptors.items() if preemptor == uid)


def settle(cluster: Cluster) -> Settled:
    """Returns once no Workload or pod has changed for a while, during which Kueue was seen to be working.

    An evicted Workload that no job owns is deleted, since no controller would give its quota back.
    """
    settled = Settled()
    deadline = time.monotonic() + PATIENCE_SECONDS
    before = _look(cluster, settled)
    while True:
        if not _delete_evicted(cluster, settled):
            _pass_canary(cluster)
            time.sleep(QUIET_SECONDS)
        after = _look(cluster, settled)
        changed = {namespace for namespace, *_ in before ^ after}
        if not changed or time.monotonic() > deadline:
            settled.restless = changed
            return settled
        before = after


def _look(cluster: Cluster, settled: Settled) -> set[tuple[str, ...]]:
    """Brings `settled` up to date. Returns the namespace, UID and state of each Workload and pod."""
    workloads = [item for item in cluster.items(KUEUE, "Workload") if item["metadata"]["namespace"] != CANARY]
    settled.workloads = {key_of(item): item for item in workloads}
    settled.pods = cluster.items("v1", "Pod")
    for key, item in settled.workloads.items():
        if admission := item.get("status", {}).get("admission"):
            settled.admissions.setdefault(key, admission)
        if preemptor := preemptor_of(item):
            settled.preemptors.setdefault(key, preemptor)
    return {_state(item) for item in (*workloads, *settled.pods)}


def _state(item: Json) -> tuple[str, ...]:
    """What counts as a change. Messages do not, since Kueue may rewrite them at every pass."""
    metadata = item["metadata"]
    conditions = item.get("status", {}).get("conditions", [])
    states = sorted(f"{each['type']} {each['status']} {each.get('lastTransitionTime')}" for each in conditions)
    return (metadata["namespace"], metadata["uid"], metadata.get("deletionTimestamp", ""), *states)


def _delete_evicted(cluster: Cluster, settled: Settled) -> bool:
    """Deletes the evicted Workloads that no job owns, and says whether there were any."""
    bare = [item for item in settled.workloads.values() if not item["metadata"].get("ownerReferences")]
    evicted = [item for item in bare if condition(item, "Evicted") and holds_quota(item)]
    in_parallel(cluster.delete, evicted)
    return bool(evicted)


def _pass_canary(cluster: Cluster) -> None:
    """Sends a Job through a queue of its own, so that a Kueue that lags is not taken for one at rest."""
    if not cluster.items(KUEUE, "LocalQueue", CANARY):
        group = manifests.resource_group({CANARY: {"cpu": 1000}})
        queue = manifests.cluster_queue(
            CANARY, [group], namespaceSelector={"matchLabels": {NAMESPACE_NAME_LABEL: CANARY}}
        )
        for item in (manifests.namespace(CANARY), manifests.flavor(CANARY), queue):
            cluster.create(item)
        cluster.create(manifests.local_queue(CANARY, CANARY))
    job = manifests.job(CANARY, f"canary-{time.time_ns()}", 1, manifests.pod_template({"cpu": 1}))
    job["spec"]["managedBy"] = "queuesight.invalid/nobody"  # so that Kubernetes makes no pod for it
    cluster.create(job)
    wait_until(lambda: not cluster.get(job)["spec"]["suspend"], "Kueue to admit a Job to an empty queue")
    cluster.delete(job)
