"""Topology-aware scheduling: whether pod sets fit on a flavor's nodes, and where."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from integrations.cluster.objects import NODES, PODS, Node
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import untolerated
from integrations.kueue import labels
from integrations.kueue.api import TOPOLOGIES, ResourceFlavor
from integrations.kueue.model.requests import Demand
from integrations.kueue.state import State

HOSTNAME = "kubernetes.io/hostname"
_PLACED_BY_KUEUE = (
    labels.REQUIRED_TOPOLOGY,
    labels.PREFERRED_TOPOLOGY,
    labels.UNCONSTRAINED_TOPOLOGY,
    labels.SLICE_TOPOLOGY,
    labels.SLICE_LAYERS,
)

Spot = tuple[str, ...]  # a lowest domain: the flavor ("" where flavors share nodes), then its label values
Placement = dict[Spot, Amounts]


class NoRoom(NamedTuple):
    flavor: str
    pod_set: str
    level: str  # the level that must hold every pod, or ""
    fitting: int
    pods: int
    nodes: int  # that the flavor has


@dataclass(eq=False)
class Domain:
    values: tuple[str, ...]
    children: list["Domain"] = field(default_factory=list)
    spot: Spot = ()
    nodes: list[Node] = field(default_factory=list)
    capacity: Amounts = field(default_factory=dict)  # of a lowest domain, less the pods that Kueue did not place

    def at_depth(self, depth: int) -> list["Domain"]:
        return (
            [self] if len(self.values) == depth else [each for child in self.children for each in child.at_depth(depth)]
        )


def flavor_nodes(nodes: Iterable[Node], flavor: ResourceFlavor) -> list[Node]:
    wanted = flavor.spec.node_labels.items()
    return [node for node in nodes if wanted <= node.metadata.labels.items()]


def pod_usage(pods: Iterable[Pod]) -> dict[str, Amounts]:
    """What runs on each node."""
    usage: defaultdict[str, Amounts] = defaultdict(dict)
    for pod in pods:
        if pod.spec.node_name and not pod.ended:
            add_into(usage[pod.spec.node_name], {**request_amounts(pod.spec), "pods": 1})
    return usage


def pods_that_fit(free: Amounts, request: Amounts) -> int:
    return max(0, min(free.get(name, 0) // amount for name, amount in {**request, "pods": 1}.items() if amount > 0))


def _placed_by_kueue(pod: Pod) -> bool:
    return labels.TOPOLOGY_POD in pod.metadata.labels or any(
        key in pod.metadata.annotations for key in _PLACED_BY_KUEUE
    )


class Topologies:
    """The domain tree of each flavor that has a topology, and what admitted Workloads take from it."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._enabled = state.settings.gate("TopologyAwareScheduling")
        self._trees: dict[str, Domain] = {}
        self._others: dict[str, Amounts] | None = None
        self.used: defaultdict[Spot, Amounts] = defaultdict(dict)

    def levels(self, flavor: ResourceFlavor) -> tuple[str, ...]:
        topology = self._state.snapshot.get(TOPOLOGIES, flavor.spec.topology_name) if self._enabled else None
        return tuple(level.node_label for level in topology.spec.levels) if topology else ()

    def spot(self, flavor: ResourceFlavor, values: tuple[str, ...]) -> Spot:
        if self.levels(flavor)[-1:] != (HOSTNAME,):
            return (flavor.metadata.name, *values)
        return ("" if self._state.settings.gate("TASHandleOverlappingFlavors") else flavor.metadata.name, *values[-1:])

    def use(self, placement: Placement, sign: int = 1) -> None:
        for spot, amounts in placement.items():
            add_into(self.used[spot], amounts, sign)

    def tree(self, flavor: ResourceFlavor) -> Domain:
        if flavor.metadata.name not in self._trees:
            self._trees[flavor.metadata.name] = self._grow(flavor)
        return self._trees[flavor.metadata.name]

    def _grow(self, flavor: ResourceFlavor) -> Domain:
        if self._others is None:
            self._others = pod_usage(pod for pod in self._state.snapshot.items(PODS) if not _placed_by_kueue(pod))
        levels, domains = self.levels(flavor), dict[tuple[str, ...], Domain]({(): Domain(())})
        for node in flavor_nodes(self._state.snapshot.items(NODES), flavor):
            if not node.schedulable or any(level not in node.metadata.labels for level in levels):
                continue
            values = tuple(node.metadata.labels[level] for level in levels)
            domains[()].nodes.append(node)
            for depth in range(1, len(values) + 1):
                if values[:depth] not in domains:
                    domains[values[:depth]] = Domain(values[:depth])
                    domains[values[: depth - 1]].children.append(domains[values[:depth]])
                domains[values[:depth]].nodes.append(node)
            leaf = domains[values]
            leaf.spot = self.spot(flavor, values)
            add_into(
                add_into(leaf.capacity, amounts_of(node.status.allocatable)),
                self._others.get(node.metadata.name, {}),
                -1,
            )
        return domains[()]

    def place(
        self, groups: Sequence[tuple[ResourceFlavor, list[tuple[Demand, int]]]], *, empty: bool = False
    ) -> Placement | NoRoom:
        """Places each group of pod sets in turn. With `empty`, as if no Workload were admitted."""
        placement: Placement = {}
        for flavor, members in groups:
            failure = _Placer(self, flavor, placement, empty, self._state.settings.gate("TASProfileMixed")).place(
                members
            )
            if failure:
                return failure
        return placement


class _Placer:
    def __init__(
        self, topologies: Topologies, flavor: ResourceFlavor, taken: Placement, empty: bool, packs: bool
    ) -> None:
        self.flavor, self.taken, self.packs = flavor, taken, packs
        self.levels, self.root = topologies.levels(flavor), topologies.tree(flavor)
        self.used = {} if empty else topologies.used

    def place(self, members: list[tuple[Demand, int]]) -> NoRoom | None:
        """The largest pod set picks the domain; the leader of its group must fit in the same one."""
        (demand, count), *leaders = sorted(members, key=lambda member: -member[1])
        request = demand.topology
        level = request.required or request.preferred
        loosest = self.levels.index(request.required) + 1 if request.required else 0
        room = self._room(demand)
        for depth in range(self.levels.index(level) + 1 if level else 0, loosest - 1, -1):
            for domain in sorted(self.root.at_depth(depth), key=lambda each: (room[each], each.values)):
                if room[domain] >= count and self._try(domain, demand, count, leaders):
                    return None
        best = max((room[domain] for domain in self.root.at_depth(loosest)), default=0)
        return NoRoom(
            self.flavor.metadata.name, demand.name, request.required, min(best, count - 1), count, len(self.root.nodes)
        )

    def _try(self, domain: Domain, demand: Demand, count: int, leaders: list[tuple[Demand, int]]) -> bool:
        if not leaders:
            self._fill(domain, demand, count, self._room(demand))
            return True
        before = {spot: dict(amounts) for spot, amounts in self.taken.items()}
        leader, leader_count = leaders[0]
        leader_room = self._room(leader)
        for leaf in domain.at_depth(len(self.levels)):
            if leader_room[leaf] >= leader_count:
                self._take(leaf, leader, leader_count)
                if self._room(demand)[domain] >= count and self._try(domain, demand, count, leaders[1:]):
                    return True
                self.taken.clear()
                self.taken.update({spot: dict(amounts) for spot, amounts in before.items()})
        return False

    def _slice_sizes(self, demand: Demand) -> dict[int, int]:
        return {self.levels.index(layer.topology) + 1: max(1, layer.size) for layer in demand.topology.slices}

    def _room(self, demand: Demand) -> dict[Domain, int]:
        """How many of these pods each domain holds, in whole slices."""
        room: dict[Domain, int] = {}
        sizes = self._slice_sizes(demand)

        def count(domain: Domain) -> int:
            pods = self._leaf_room(domain, demand) if domain.spot else sum(map(count, domain.children))
            room[domain] = pods - pods % sizes.get(len(domain.values), 1)
            return room[domain]

        count(self.root)
        return room

    def _leaf_room(self, leaf: Domain, demand: Demand) -> int:
        if self.levels[-1] == HOSTNAME:  # otherwise Kueue does not look at single nodes
            node, tolerations = leaf.nodes[0], (*demand.spec.tolerations, *self.flavor.spec.tolerations)
            if untolerated(node.spec.taints, tolerations) or not demand.spec.selects(
                node.metadata.name, node.metadata.labels
            ):
                return 0
        free = add_into(
            add_into(dict(leaf.capacity), self.used.get(leaf.spot, {}), -1), self.taken.get(leaf.spot, {}), -1
        )
        return pods_that_fit(free, demand.on_node)

    def _fill(self, domain: Domain, demand: Demand, count: int, room: dict[Domain, int]) -> None:
        """Level by level: the roomiest domains, then the tightest that holds the rest. With no level asked for,
        newer releases fill the fullest first instead."""
        packing = self.packs and not (demand.topology.required or demand.topology.preferred)
        sliced_at = min(self._slice_sizes(demand), default=len(self.levels))
        shares = [(domain, count)]
        if not (demand.topology.required or demand.topology.preferred):
            shares = _split(domain.at_depth(sliced_at), count, room, packing, whole_first=True)
        while shares and not shares[0][0].spot:
            if len(shares[0][0].values) < sliced_at:
                shares = _split([child for each, _ in shares for child in each.children], count, room, packing)
            else:
                shares = [share for each, pods in shares for share in _split(each.children, pods, room, packing)]
        for leaf, pods in shares:
            self._take(leaf, demand, pods)

    def _take(self, leaf: Domain, demand: Demand, pods: int) -> None:
        add_into(self.taken.setdefault(leaf.spot, {}), {**demand.on_node, "pods": 1}, pods)


def _split(
    domains: list[Domain], count: int, room: dict[Domain, int], packing: bool, *, whole_first: bool = False
) -> list[tuple[Domain, int]]:
    left = sorted(
        (each for each in domains if room[each]), key=lambda each: (room[each] * (1 if packing else -1), each.values)
    )
    shares: list[tuple[Domain, int]] = []
    while count and left:
        holding = [each for each in left if room[each] >= count] if not packing or (whole_first and not shares) else []
        chosen = min(holding, key=lambda each: room[each]) if holding else left[0]
        left.remove(chosen)
        shares.append((chosen, min(count, room[chosen])))
        count -= shares[-1][1]
    return shares
