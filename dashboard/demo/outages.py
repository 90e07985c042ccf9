"""Takes nodes out of use, as an admin or a failure would."""

from dashboard.demo.builder import Builder, Json
from integrations.cluster.objects import NODES


def cordon(cluster: Builder, name: str) -> None:
    spec = _node(cluster, name)["spec"]
    spec["unschedulable"] = True
    spec["taints"].append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})


def fail(cluster: Builder, name: str, *, minutes: float = 3, is_silent: bool = False) -> None:
    """Makes a node NotReady, or with `is_silent` unreachable. Its pods go on saying that they run."""
    node = _node(cluster, name)
    ready = cluster.condition("Ready", status=False, reason="KubeletNotReady", minutes=minutes)
    if is_silent:
        ready |= {"status": "Unknown", "reason": "NodeStatusUnknown"}
    node["status"]["conditions"] = [ready]
    key = "node.kubernetes.io/unreachable" if is_silent else "node.kubernetes.io/not-ready"
    node["spec"]["taints"] += [{"key": key, "effect": effect} for effect in ("NoSchedule", "NoExecute")]


def _node(cluster: Builder, name: str) -> Json:
    return next(node for node in cluster.items[NODES.name] if node["metadata"]["name"] == name)
