"""Pod groups that hold quota and have lost or gained pods. Kueue keeps lost pods, and their quota, for replacements."""

from integrations.absences import SETTLED_AFTER
from integrations.cluster.pods import Pod
from integrations.kueue import labels
from integrations.kueue.api import Workload
from integrations.kueue.jobs.ownership import group_name
from integrations.kueue.state import State
from integrations.kueue.waiting.terminating import MAX_NAMES
from integrations.report import Blocker


def missing_replacements(state: State, workload: Workload, pods: list[Pod]) -> Blocker | None:
    """The blocker for an admitted group for whose replacement pods Kueue has waited for some time."""
    waiting = workload.status.condition("WaitingForReplacementPods", "True")
    if waiting is None or waiting.last_transition_time is None:
        return None
    if not state.clock.is_older(waiting.last_transition_time, SETTLED_AFTER):
        return None
    if kept := kept_by_finalizer(workload, pods):
        facts = {"count": len(kept), "names": sorted(pod.metadata.name for pod in kept)[:MAX_NAMES]}
        return Blocker.of("pods-stuck-terminating", "group", facts=facts, action="owner")
    if not any(pod.status.phase == "Failed" for pod in pods):
        return None  # Kueue also waits for pods that are not due yet, as when a StatefulSet starts one at a time
    return Blocker.of("pods-not-created", "replacements", action="owner")


def kept_by_finalizer(workload: Workload, pods: list[Pod]) -> list[Pod]:
    """A group's deleted pods that no node has to stop. Kueue lifts its finalizer only once it sees a replacement."""
    if not workload.status.holds("WaitingForReplacementPods"):
        return []
    deleted = [pod for pod in pods if pod.metadata.deletion_timestamp]
    return [pod for pod in deleted if pod.ended or not pod.spec.node_name]


def has_stopping_member(workload: Workload, pods: list[Pod]) -> bool:
    """Whether a group that stays admitted has a deleted pod that has not ended, which Kueue still counts."""
    if workload.status.holds("Evicted"):
        return False
    return any(
        pod.metadata.deletion_timestamp and pod.spec.node_name and not pod.ended and group_name(pod.metadata)
        for pod in pods
    )


def has_unadmitted_role(workload: Workload, pods: list[Pod]) -> bool:
    """Whether one of a group's pods is unlike all that its Workload was made from, as fast admission allows."""
    pod_sets = {pod_set.name for pod_set in workload.spec.pod_sets}
    roles = (pod.metadata.annotations.get(labels.ROLE_HASH) for pod in pods if group_name(pod.metadata))
    return any(role and role not in pod_sets for role in roles)
