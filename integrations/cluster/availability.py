"""Whether a node takes new pods, and if not, why."""

from datetime import datetime, timedelta
from typing import Literal

from integrations.clock import Clock
from integrations.cluster.objects import Node

NodeState = Literal["available", "cordoned", "not-ready", "unreachable", "stuck-joining", "joining", "leaving"]

LOST: tuple[NodeState, ...] = ("not-ready", "unreachable")  # pods on such a node may have stopped
FAULTS: tuple[NodeState, ...] = ("cordoned", *LOST, "stuck-joining")  # to join and to leave are not

STARTUP_TIME = timedelta(minutes=15)  # for which Cluster Autoscaler, by default, waits for a new node

# Cluster Autoscaler's, then Karpenter's since v1 and before it. The first may come with a cordon.
_LEAVING_TAINTS = frozenset({"ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted", "karpenter.sh/disruption"})
_STARTUP_TAINT_PREFIXES = (
    "karpenter.sh/unregistered",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_UNNEEDED_TAINT = "DeletionCandidateOfClusterAutoscaler"  # only a preference: such a node still takes pods
KARPENTER_POOL_LABEL = "karpenter.sh/nodepool"


def is_available(node: Node) -> bool:
    """Whether a node is Ready and not cordoned, and no autoscaler is still setting it up or is removing it."""
    return node.schedulable and not _is_leaving(node) and not _has_startup_taint(node)


def state_of(node: Node, clock: Clock) -> NodeState:
    """A node's state. One that is both lost and cordoned counts as lost."""
    if is_available(node):
        return "available"
    if _is_leaving(node):
        return "leaving"
    ready = node.status.condition("Ready")
    if ready and ready.status == "Unknown" and ready.reason != "NodeStatusNeverUpdated":
        return "unreachable"
    is_ready = node.status.holds("Ready")
    if is_ready and not _has_startup_taint(node):
        return "cordoned"
    if clock.is_younger(node.metadata.creation_timestamp, STARTUP_TIME):
        return "joining"
    return "stuck-joining" if is_ready else "not-ready"


def unready_since(node: Node) -> datetime | None:
    """When a node stopped being Ready. None if it is Ready, or does not say."""
    ready = node.status.condition("Ready")
    return ready.last_transition_time if ready and ready.status != "True" else None


def is_autoscaled(node: Node) -> bool:
    """Whether an autoscaler has left its mark on a node. Cluster Autoscaler leaves none on a busy one."""
    if KARPENTER_POOL_LABEL in node.metadata.labels:
        return True
    return any(taint.key == _UNNEEDED_TAINT or taint.key in _LEAVING_TAINTS for taint in node.spec.taints)


def _is_leaving(node: Node) -> bool:
    return any(taint.key in _LEAVING_TAINTS for taint in node.spec.taints)


def _has_startup_taint(node: Node) -> bool:
    return any(taint.key.startswith(_STARTUP_TAINT_PREFIXES) for taint in node.spec.taints)
