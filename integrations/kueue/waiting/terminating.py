"""Pods that were deleted and do not go, so that their Workload holds quota and runs nothing with it."""

from datetime import timedelta

from integrations.cluster.objects import NODES
from integrations.cluster.pods import Pod
from integrations.kueue.state import State
from integrations.report import Blocker

SLOW_STOP = timedelta(minutes=5)  # past the grace period, on a node that still reports
MAX_NAMES = 10


def stuck_terminating(state: State, pods: list[Pod], wanted: int) -> Blocker | None:
    """The blocker for a job with pods that are stuck terminating, unless it has `wanted` others in their place."""
    stuck = [pod for pod in pods if _is_stuck(state, pod)]
    if not stuck:
        return None
    live = [pod for pod in pods if not (pod.ended or pod.metadata.deletion_timestamp)]
    if len(live) >= wanted:
        return None
    lost_nodes = sorted({pod.spec.node_name for pod in stuck if _is_on_lost_node(state, pod)})
    facts = {
        "count": len(stuck),
        "names": sorted(pod.metadata.name for pod in stuck)[:MAX_NAMES],
        "nodes": lost_nodes[:MAX_NAMES],
    }
    return Blocker.of("pods-stuck-terminating", "node-lost" if lost_nodes else "", facts=facts)


def _is_stuck(state: State, pod: Pod) -> bool:
    """Whether a pod has outlived its grace period, which ends at its deletionTimestamp, and will not go by itself."""
    due = pod.metadata.deletion_timestamp
    if due is None or pod.ended or not state.clock.is_older(due):
        return False
    return state.clock.is_older(due, SLOW_STOP) or _is_on_lost_node(state, pod)


def _is_on_lost_node(state: State, pod: Pod) -> bool:
    """Whether the pod's node is not ready. Only its kubelet can confirm that the pod has stopped."""
    node = state.snapshot.get(NODES, pod.spec.node_name)
    return node is not None and not node.status.holds("Ready")
