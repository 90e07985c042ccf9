"""Why an admitted pod gets no node. Kueue counts quota, not nodes, so they are checked here."""

from collections import Counter
from functools import cached_property
from typing import NamedTuple

from integrations.cluster.objects import NODES, PODS, Node
from integrations.cluster.pod_room import pod_usage, pods_that_fit
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import untolerated
from integrations.cluster.snapshot import Snapshot


class NoNode(NamedTuple):
    """The variant and facts of a `pods-unschedulable` blocker. Both are empty if the nodes explain nothing."""

    variant: str
    facts: dict[str, object]


class NodeChecks:
    """Explains from the nodes why Kubernetes' scheduler finds none for a pod."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot

    def why_no_node(self, pod: Pod) -> NoNode:
        """Rules nodes out by their labels, then their taints, then their size, and then the room on them."""
        if not self._snapshot.complete(NODES):
            return NoNode("", {})
        nodes = self._snapshot.items(NODES)
        selected = [node for node in nodes if pod.spec.selects(node.metadata.name, node.metadata.labels)]
        if not selected:
            return NoNode("no-node", {"names": _node_requirements(pod) or ["there are no nodes"]})
        usable = [
            node for node in selected if node.schedulable and not untolerated(node.spec.taints, pod.spec.tolerations)
        ]
        if not usable:
            return _why_closed(pod, selected)
        return self._why_no_room(request_amounts(pod.spec), usable)

    def have_room(self, nodes: list[Node], request: Amounts) -> bool:
        """Whether one of these nodes has room for a pod now."""
        return any(pods_that_fit(self._free[node.metadata.name], request) for node in nodes)

    def _why_no_room(self, request: Amounts, nodes: list[Node]) -> NoNode:
        """Says whether the pod is too big for these nodes, or they are full, or their free room is too scattered."""
        free = [self._free[node.metadata.name] for node in nodes]
        if any(pods_that_fit(room, request) for room in free):
            return NoNode("", {})
        resource = _scarcest(request, free)
        amount = request.get(resource, 1)
        rooms = [max(0, room.get(resource, 0)) for room in free]
        facts: dict[str, object] = {"resource": resource, "amount": amount, "bound": max(rooms), "total": sum(rooms)}
        largest = max(amounts_of(node.status.allocatable).get(resource, 0) for node in nodes)
        if amount > largest:
            return NoNode("too-big" if largest else "none-has", {**facts, "bound": largest})
        if max(rooms) >= amount:  # no single resource is to blame
            return NoNode("", {})
        return NoNode("fragmented" if sum(rooms) >= amount else "full", facts)

    @cached_property
    def _free(self) -> dict[str, Amounts]:
        """What each node has left, by its name."""
        used = pod_usage(self._snapshot.items(PODS))
        return {
            node.metadata.name: add_into(amounts_of(node.status.allocatable), used.get(node.metadata.name, {}), -1)
            for node in self._snapshot.items(NODES)
        }


def _why_closed(pod: Pod, nodes: list[Node]) -> NoNode:
    """Names the commonest taint that keeps the pod off these nodes, unless all are cordoned or not ready."""
    ready = [node for node in nodes if node.schedulable]
    taints = Counter(str(untolerated(node.spec.taints, pod.spec.tolerations)[0]) for node in ready)
    if not taints:
        return NoNode("closed", {})
    [(commonest, _)] = taints.most_common(1)
    return NoNode("taint", {"taint": commonest})


def _node_requirements(pod: Pod) -> list[str]:
    """Words what the pod asks of a node: each label of its node selector, and its affinity if it has any."""
    names = [f"{key}={value}" for key, value in sorted(pod.spec.node_selector.items())]
    if pod.spec.required_terms:
        names.append("its node affinity")
    return names


def _scarcest(request: Amounts, free: list[Amounts]) -> str:
    """The resource for which the fewest nodes have room."""

    def nodes_with_room(resource: str) -> int:
        return sum(room.get(resource, 0) >= request[resource] for room in free)

    return min(request, key=nodes_with_room, default="pods")
