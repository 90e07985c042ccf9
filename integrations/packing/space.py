"""What the available nodes have free, and where some pods would fit."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from integrations.cluster.availability import is_available
from integrations.cluster.objects import Node
from integrations.cluster.pod_room import pod_usage, pods_that_fit
from integrations.cluster.pods import Pod, PodSpec
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import untolerated
from integrations.units import is_device

ByNode = dict[str, Amounts]


class AlikePods(NamedTuple):
    """Pods that ask for the same, and may use the same nodes."""

    spec: PodSpec
    request: Amounts
    pods: int


def devices_in(amounts: Mapping[str, int]) -> Amounts:
    return {resource: amount for resource, amount in amounts.items() if amount and is_device(resource)}


def bulk(amounts: Mapping[str, int]) -> tuple[int, int]:
    """A sort key for amounts: by devices, and then by CPU."""
    return sum(devices_in(amounts).values()), amounts.get("cpu", 0)


def total_of(usage: Mapping[Any, Amounts]) -> Amounts:
    total: Amounts = {}
    for amounts in usage.values():
        add_into(total, amounts)
    return total


def reach_of(spec: PodSpec) -> Hashable:
    """What is equal for pods that may use the same nodes."""
    return spec.tolerations, frozenset(spec.node_selector.items()), spec.required_terms


class NodeSpace:
    """Packs pods by their requests, node selectors, required node affinity and tolerations."""

    def __init__(self, nodes: Iterable[Node], pods: Iterable[Pod]) -> None:
        used = pod_usage(pods)
        self._nodes = {node.metadata.name: node for node in nodes if is_available(node)}
        self.free: ByNode = {
            name: add_into(amounts_of(node.status.allocatable), used.get(name, {}), -1)
            for name, node in self._nodes.items()
        }
        # The fullest come first, which keeps whole nodes free, and pods without devices off the nodes that have some.
        self._names = sorted(self._nodes, key=lambda name: (bulk(self.free[name]), name))
        self._by_label: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        for name in self._names:
            for label in self._nodes[name].metadata.labels.items():
                self._by_label[label].append(name)
        self._suitable: dict[Hashable, dict[str, None]] = {}
        self._roomy: dict[Hashable, dict[str, None]] = {}  # of those, the ones that are not yet known to be too full

    def suitable(self, spec: PodSpec) -> dict[str, None]:
        """The nodes that such a pod may use if they have room, as an ordered set."""
        key = reach_of(spec)
        if key not in self._suitable:
            with_a_label = (self._by_label.get(label, []) for label in spec.node_selector.items())
            names = min(with_a_label, key=len, default=self._names)
            self._suitable[key] = dict.fromkeys(name for name in names if _accepts(self._nodes[name], spec))
        return self._suitable[key]

    def use(self, usage: ByNode, sign: int = 1) -> None:
        """Takes room from the nodes, or with a sign of -1 gives it back."""
        for name, amounts in usage.items():
            if name in self.free:
                add_into(self.free[name], amounts, -sign)
        if sign < 0:
            self._roomy.clear()

    def has_room(self, usage: ByNode) -> bool:
        return all(
            name in self.free
            and all(amount <= self.free[name].get(resource, 0) for resource, amount in amounts.items())
            for name, amounts in usage.items()
        )

    def plan(
        self, groups: Iterable[AlikePods], within: Collection[str] | None = None, beside: ByNode | None = None
    ) -> ByNode | None:
        """What these pods would take from each node, with any plan `beside` them. None unless they all fit.

        The largest go first. Nothing is taken.
        """
        taken = {name: dict(amounts) for name, amounts in (beside or {}).items()}
        for group in sorted(groups, key=lambda group: bulk(group.request), reverse=True):
            left = group.pods
            names = self._with_room(group) if within is None else filter(self.suitable(group.spec).__contains__, within)
            for name in names:
                if not left:
                    break
                room = add_into(dict(self.free[name]), taken[name], -1) if name in taken else self.free[name]
                if pods := min(left, pods_that_fit(room, group.request)):
                    add_into(taken.setdefault(name, {}), {**group.request, "pods": 1}, pods)
                    left -= pods
            if left:
                return None
        return taken

    def _with_room(self, group: AlikePods) -> Iterator[str]:
        """The suitable nodes that have one pod's devices free, or all that it asks for if it needs none.

        A node that has not is passed over from then on, so that thousands of pods need not each try every full node.
        """
        scarce = devices_in(group.request) or group.request
        key = (reach_of(group.spec), frozenset(scarce.items()))
        if key not in self._roomy:
            self._roomy[key] = dict(self.suitable(group.spec))
        roomy = self._roomy[key]
        for name in list(roomy):
            if pods_that_fit(self.free[name], scarce):
                yield name
            else:
                del roomy[name]


def _accepts(node: Node, spec: PodSpec) -> bool:
    if not spec.selects(node.metadata.name, node.metadata.labels):
        return False
    return not untolerated(node.spec.taints, spec.tolerations)
