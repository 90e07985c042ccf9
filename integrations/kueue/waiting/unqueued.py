"""Why a Workload is not in a queue at all."""

import re
from collections.abc import Iterator
from difflib import get_close_matches

from msgspec.structs import replace

from integrations.kueue import labels
from integrations.kueue.api import CLUSTER_QUEUES, LOCAL_QUEUES, WORKLOADS, Workload
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.releases import Trait
from integrations.kueue.state import State
from integrations.report import Blocker

MAX_SUGGESTED_QUEUES = 5
# The variant of `deactivated` and of `backoff`, by the reason that Kueue gives.
_DEACTIVATIONS = {
    "MaximumExecutionTimeExceeded": "time-limit",
    "RequeuingLimitExceeded": "retries",
    "AdmissionCheck": "check",
}
_BACKOFFS = {"PodsReadyTimeout": "pods", "AdmissionCheck": "check"}
# The variant of `on-hold`, by kind. Kueue puts each on hold for one reason only.
_HOLDS = {"StatefulSet": "scaled-to-zero", "RayJob": "invalid"}
_PROVISIONING_CONTROLLER = f"{labels.GROUP}/provisioning-request"
_UNMAPPED_CLASS = re.compile(r"DeviceClass ([a-z0-9][-a-z0-9.]{0,252}) is not mapped")


def unread(kind: str) -> Blocker:
    """The blocker for a job that cannot be explained, because objects of this kind were not read."""
    return Blocker.of("unknown", "unread", facts={"kind": kind})


def is_plain(workload: Workload) -> bool:
    """Whether nothing in the Workload itself could keep it out of its queue. A quick test to spare `unqueued`."""
    status = workload.status
    for condition in status.conditions:
        if condition.type in ("Requeued", "WaitingForReplacementPods") or condition.reason == "OnHold":
            return False
    for pod_set in workload.spec.pod_sets:
        if pod_set.template.spec.resource_claims:
            return False
    gated = labels.ADMISSION_GATED_BY in workload.metadata.annotations
    return workload.spec.active and not gated and status.requeue_state.requeue_at is None


def unqueued(ledger: Ledger, workload: Workload) -> list[Blocker]:
    """Everything that keeps a pending Workload out of its queue."""
    blockers = [*_queue_faults(ledger, workload), *_workload_faults(ledger, workload)]
    if backoff := _backoff(ledger.state, workload, is_otherwise_blocked=bool(blockers)):
        blockers.append(backoff)
    gated_by = workload.metadata.annotations.get(labels.ADMISSION_GATED_BY)
    if gated_by and (ledger.settings.gate("AdmissionGatedBy") or _pending_reason(workload) == "AdmissionGated"):
        blockers.append(Blocker.of("admission-gated", facts={"name": gated_by}))
    if refusal := _device_refusal(ledger, workload):
        blockers.append(refusal)
    return blockers


def _device_refusal(ledger: Ledger, workload: Workload) -> Blocker | None:
    """Why Kueue does not queue a Workload for the devices that it claims.

    Kueue's own word on a class counts where the model sees no fault: it may run on a configuration other than ours.
    """
    if not any(pod_set.template.spec.resource_claims for pod_set in workload.spec.pod_sets):
        return None
    shape = ledger.requests.shape(workload)
    pending = workload.status.condition("QuotaReserved", "False")
    reported = _UNMAPPED_CLASS.search(pending.message) if pending else None
    if shape.device_refusal or reported is None:
        return shape.device_refusal
    mappings = ledger.settings.config.resources.device_class_mappings
    if not any(reported[1] in mapping.device_class_names for mapping in mappings):
        return Blocker.of("device-class-unmapped", facts={"name": reported[1]})
    if ledger.state.install.assume_running:
        return None
    return Blocker.of("device-class-unmapped", "not-loaded", facts={"name": reported[1]})


def _backoff(state: State, workload: Workload, *, is_otherwise_blocked: bool) -> Blocker | None:
    """The blocker for a Workload that Kueue has not yet put back in its queue, or None if it is not kept out."""
    if not workload.spec.active:
        return None
    requeue = workload.status.requeue_state
    paused = workload.status.condition("Requeued", "False")
    variant = _BACKOFFS.get(paused.reason, "") if paused else ""
    is_due_later = requeue.requeue_at is not None and state.clock.is_younger(requeue.requeue_at)
    # Requeued also stays False after a stop or a deactivation has ended, until the controller lifts it.
    may_linger = not (is_otherwise_blocked or state.install.assume_running)
    lingers = may_linger and paused is not None and paused.reason != "Inadmissible"
    if not (variant or is_due_later or lingers):
        return None
    until = requeue.requeue_at.isoformat() if requeue.requeue_at else ""
    return Blocker.of("backoff", variant, facts={"attempts": requeue.count, "until": until})


def _pending_reason(workload: Workload) -> str:
    condition = workload.status.condition("QuotaReserved", "False")
    return condition.reason if condition else ""


def _queue_faults(ledger: Ledger, workload: Workload) -> Iterator[Blocker]:
    state = ledger.state
    local_queue = state.local_queue(workload.metadata.namespace, workload.spec.queue_name)
    if local_queue is None:
        yield _missing_local_queue(state, workload)
        return
    if local_queue.spec.stopped:
        yield Blocker.of("local-queue-stopped", facts={"policy": local_queue.spec.stop_policy})
    target = local_queue.spec.cluster_queue
    if state.cluster_queue(target) is None:
        hidden = state.snapshot.may_hide(CLUSTER_QUEUES, target, named_at=local_queue.metadata.creation_timestamp)
        yield unread("ClusterQueue") if hidden else Blocker.of("cluster-queue-missing")
    elif target in ledger.faults:
        yield _with_jobs_named(state, ledger.faults[target])


def _with_jobs_named(state: State, fault: Blocker) -> Blocker:
    """A queue's fault, with the jobs that it names in place of their Workloads."""
    if not fault.others:
        return fault
    workloads = filter(None, (state.snapshot.get(WORKLOADS, ref.name, ref.namespace) for ref in fault.others))
    jobs = {state.ownership.ref_of(workload.metadata) for workload in workloads}
    return replace(fault, others=tuple(sorted(jobs)))


def _missing_local_queue(state: State, workload: Workload) -> Blocker:
    """The blocker for a Workload whose LocalQueue is not there, with the similar names that are."""
    meta = workload.metadata
    name = workload.spec.queue_name
    if name and state.snapshot.may_hide(LOCAL_QUEUES, name, meta.namespace, named_at=meta.creation_timestamp):
        return unread("LocalQueue")
    present = [queue.metadata.name for queue in state.local_queues_by_namespace.get(meta.namespace, [])]
    return Blocker.of(
        "local-queue-missing",
        "" if name else "unnamed",
        facts={"present": get_close_matches(name, present, MAX_SUGGESTED_QUEUES, cutoff=0)},
        action="owner" if present else "admin",
    )


def _workload_faults(ledger: Ledger, workload: Workload) -> Iterator[Blocker]:
    state = ledger.state
    if not workload.spec.active:
        yield _deactivated(ledger, workload)
    if _pending_reason(workload) == "OnHold":
        owner = state.ownership.owner_of(workload.metadata)
        yield Blocker.of("on-hold", _HOLDS.get(owner.kind, "") if owner else "")
    if workload.status.holds("WaitingForReplacementPods") and state.settings.has(Trait.REPLACEMENT_PODS_BLOCK):
        yield Blocker.of("replacement-pods-missing")


def _deactivated(ledger: Ledger, workload: Workload) -> Blocker:
    """The blocker for a deactivated Workload, with what tells whether reactivating it would be enough."""
    variant = _why_deactivated(workload)
    if variant == "retries" and _has_newer_nodes(ledger.state, workload):
        return Blocker.of("deactivated", "retries-new-nodes")
    if variant == "check":
        for check in workload.status.admission_checks:
            was_rejected = check.state == "Rejected" or check.message.endswith("Previously: Rejected")
            if was_rejected and ledger.check_controller(check.name) == _PROVISIONING_CONTROLLER:
                return Blocker.of("deactivated", "provisioning", facts={"name": check.name})
    return Blocker.of("deactivated", variant)


def _has_newer_nodes(state: State, workload: Workload) -> bool:
    """Whether a node of one of its queue's flavors has become ready since the Workload was last evicted."""
    queue = state.cluster_queue(state.queue_name_of(workload))
    evicted = workload.status.condition("Evicted", "True")
    if queue is None or evicted is None or evicted.last_transition_time is None:
        return False
    times = filter(None, map(state.newest_node_times.get, queue.spec.flavor_names))
    return any(time >= evicted.last_transition_time for time in times)


def _why_deactivated(workload: Workload) -> str:
    reasons = " ".join(condition.reason for condition in workload.status.conditions if condition.status == "True")
    return next((variant for sign, variant in _DEACTIVATIONS.items() if sign in reasons), "")
