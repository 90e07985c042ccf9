"""What history needs from a poll: every version of every Workload and ClusterQueue, and the use outside queues."""

from collections import defaultdict
from collections.abc import Sequence
from hashlib import blake2b

import msgspec

from integrations.activity import Activity, Queued, QuotaStep, epoch
from integrations.cluster.objects import NODES, PODS
from integrations.cluster.pod_room import pod_usage
from integrations.cluster.pods import Pod
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.snapshot import Change, Snapshot
from integrations.kueue import api, labels
from integrations.kueue.api import ClusterQueue
from integrations.kueue.jobs.ownership import group_name
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.reporting.deletions import DeletionClock
from integrations.kueue.reporting.sightings import Sightings
from integrations.kueue.state import State
from integrations.report import Ask, Report
from integrations.units import is_device


def activity_of(state: State, report: Report) -> Activity:
    """Kueue's part of this poll's history."""
    snapshot = state.snapshot
    workloads = snapshot.source(api.WORKLOADS)
    queues = snapshot.source(api.CLUSTER_QUEUES)
    workload_changes = snapshot.journals.get(api.WORKLOADS.key, [])
    queue_changes = snapshot.journals.get(api.CLUSTER_QUEUES.key, [])
    clock = DeletionClock([*workload_changes, *queue_changes])
    multikueue = MultiKueue(state)
    sightings = Sightings(state, report, multikueue)
    configuration = msgspec.json.encode([report.summary.release, state.settings.config], order="sorted")
    return Activity(
        at=epoch(workloads.read_at) if workloads.read_at and workloads.current and queues.known else None,
        continuous=api.WORKLOADS.key in snapshot.journals and queues.current,
        sighting_of=sightings.of_job,
        between=[sightings.of_change(change, clock) for change in workload_changes],
        quota_steps=[_quota_step(change, clock, multikueue) for change in queue_changes],
        edited_at=_edit_times(snapshot),
        configuration=blake2b(configuration, digest_size=8).hexdigest(),
        unmanaged=_usage_outside_queues(state),
        unclaimed=_devices_outside_flavors(snapshot, report),
    )


def queued(state: State, pods: Sequence[Pod]) -> Queued:
    """What Kueue has to do with some pods of one top-level object, which another scheduler places."""
    groups = {group_name(pod.metadata) for pod in pods}
    pod_group = groups.pop() if len(groups) == 1 else ""
    top = state.ownership.by_uid[pods[0].metadata.uid].top
    if not any(member.workloads for member in top.family):
        return Queued(pod_group, ())
    return Queued(pod_group, [pod for pod in pods if not _is_managed(state, pod)])


def _is_managed(state: State, pod: Pod) -> bool:
    """Whether the pod went through Kueue. One that was queued by itself keeps its label when its Workload goes."""
    return labels.MANAGED in pod.metadata.labels or _has_workload(state, pod)


def _has_workload(state: State, pod: Pod) -> bool:
    """Whether the pod, or any object above it, has a Workload."""
    live = state.ownership.by_uid.get(pod.metadata.uid)
    while live and not live.workloads:
        live = live.parent
    return live is not None


def _edit_times(snapshot: Snapshot) -> dict[str, int]:
    """When each cohort and ClusterQueue was last edited, by name."""
    times = {}
    for item in (*snapshot.items(api.COHORTS), *snapshot.items(api.CLUSTER_QUEUES)):
        if edited_at := item.edited_at:
            times[item.metadata.name] = epoch(edited_at)
    return times


def _quota_step(change: Change[ClusterQueue], clock: DeletionClock, multikueue: MultiKueue) -> QuotaStep:
    """A ClusterQueue's nominal quota from the moment of one change to it."""
    queue = change.item
    if change.deleted:
        return QuotaStep(at=clock.deleted_at(change), queue=queue.metadata.name, cohort="", nominal=())
    nominal = tuple(
        Ask(flavor.name, amounts_of({resource.name: resource.nominal_quota for resource in flavor.resources}))
        for group in queue.spec.resource_groups
        for flavor in group.flavors
    )
    return QuotaStep(
        at=epoch(change.edited_at) if change.edited_at else None,
        queue=queue.metadata.name,
        cohort=queue.spec.parent_cohort,
        nominal=nominal,
        delegates=multikueue.delegates(queue),
    )


def _usage_outside_queues(state: State) -> dict[str, Amounts]:
    """What the pods that neither Kueue nor YuniKorn queued take from each flavor's nodes."""
    snapshot = state.snapshot
    if not (snapshot.complete(NODES) and snapshot.source(PODS).known):
        return {}
    by_node = pod_usage(
        pod for pod in snapshot.items(PODS) if not _has_workload(state, pod) and pod.spec.scheduler_name != "yunikorn"
    )
    by_flavor = {}
    for flavor in snapshot.items(api.FLAVORS):
        total: Amounts = {}
        for node in flavor_nodes(snapshot.items(NODES), flavor):
            add_into(total, by_node.get(node.metadata.name, {}))
        by_flavor[flavor.metadata.name] = total
    return by_flavor


def _devices_outside_flavors(snapshot: Snapshot, report: Report) -> Amounts:
    """The devices on nodes that no flavor with quota of them selects. Only kinds that have quota somewhere count."""
    if not snapshot.complete(NODES):
        return {}
    nodes = snapshot.items(NODES)
    nominal = {flavor.name: flavor.nominal for flavor in report.flavors}
    selected: defaultdict[str, set[str]] = defaultdict(set)  # the names of nodes, by device
    for flavor in snapshot.items(api.FLAVORS):
        for device in filter(is_device, nominal.get(flavor.metadata.name, ())):
            selected[device].update(node.metadata.name for node in flavor_nodes(nodes, flavor))
    outside: Amounts = {}
    for device, names in selected.items():
        others = (node for node in nodes if node.metadata.name not in names)
        if amount := sum(amounts_of(node.status.allocatable).get(device, 0) for node in others):
            outside[device] = amount
    return outside
