"""Topology-aware scheduling: whether pod sets fit on a flavor's nodes, and where."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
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

    @cached_property
    def vacated(self) -> "Topologies":
        """The same nodes with no pod at all on them."""
        vacated = Topologies(self._state)
        vacated._others = {}
        return vacated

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
        packs = self._state.settings.gate("TASProfileMixed")
        for flavor, members in groups:
            if failure := _Placer(self, flavor, members, packs).place({} if empty else self.used, placement):
                return failure
        return placement


class Room(NamedTuple):
    """Pods that a domain holds. Of two with as many whole slices, the one that wastes less comes first."""

    usable: int  # in whole slices
    pods: int


class _Share(NamedTuple):
    domain: Domain
    pods: int
    leads: bool  # it also takes the group's leader


class _Placer:
    """Places one pod set. In a group, the largest is placed, and the other's one pod goes along as its leader."""

    def __init__(
        self, topologies: Topologies, flavor: ResourceFlavor, members: list[tuple[Demand, int]], packs: bool
    ) -> None:
        (self.demand, self.count), *others = sorted(members, key=lambda member: -member[1])
        self.leader = next((demand for demand, count in others if count), None)
        self.flavor, self.levels, self.root = flavor, topologies.levels(flavor), topologies.tree(flavor)
        request = self.demand.topology
        self.level = request.required or request.preferred
        self.packs = packs and not self.level
        self.sizes = {self.levels.index(layer.topology) + 1: max(1, layer.size) for layer in request.slices}
        self.sliced_at = min(self.sizes, default=len(self.levels))
        # Kueue finds nodes for whole slices only, and admits any pods left over without.
        self.count = _in_slices(self.count, self.sizes.get(self.sliced_at, 1)).usable or self.count
        self.room: dict[Domain, Room] = {}
        self.beside_leader: dict[Domain, Room] = {}  # only of the domains that can take the leader

    def place(self, used: Placement, taken: Placement) -> NoRoom | None:
        """Adds its pods to `taken`."""
        self._measure(self.root, used, taken)
        shares = self._outermost()
        if not shares:
            required = self.demand.topology.required
            widest = self.root.at_depth(self.levels.index(required) + 1 if required else 0)
            fitting = min(max((self.room[each].usable for each in widest), default=0), self.count - 1)
            return NoRoom(
                self.flavor.metadata.name, self.demand.name, required, fitting, self.count, len(self.root.nodes)
            )
        while not shares[0].domain.spot:
            shares = self._descend(shares)
        for leaf, pods, leads in shares:
            add_into(taken.setdefault(leaf.spot, {}), {**self.demand.on_node, "pods": 1}, pods)
            if leads and self.leader:
                add_into(taken[leaf.spot], {**self.leader.on_node, "pods": 1})
        return None

    def _slice_size(self, depth: int) -> int:
        """Pods go to a domain in multiples of the next slice at or below its level."""
        return next((size for at, size in sorted(self.sizes.items()) if at >= depth), 1)

    def _measure(self, domain: Domain, used: Placement, taken: Placement) -> None:
        size = self._slice_size(len(domain.values))
        if domain.spot:
            free = add_into(
                add_into(dict(domain.capacity), used.get(domain.spot, {}), -1), taken.get(domain.spot, {}), -1
            )
            free = free if self._may_use(domain) else {}
            self.room[domain] = _in_slices(pods_that_fit(free, self.demand.on_node), size)
            if self.leader and pods_that_fit(free, self.leader.on_node):
                add_into(free, {**self.leader.on_node, "pods": 1}, -1)
                self.beside_leader[domain] = _in_slices(pods_that_fit(free, self.demand.on_node), size)
            return
        for child in domain.children:
            self._measure(child, used, taken)
        total = Room(
            sum(self.room[each].usable for each in domain.children),
            sum(self.room[each].pods for each in domain.children),
        )
        within_slice = len(domain.values) >= self.sliced_at
        self.room[domain] = _in_slices(total.usable, size) if within_slice else total
        if hosts := [each for each in domain.children if each in self.beside_leader]:
            usable = total.usable - min(map(self._leader_displaces, hosts))
            pods = total.pods - min(self.room[each].pods - self.beside_leader[each].pods for each in hosts)
            self.beside_leader[domain] = _in_slices(usable, size) if within_slice else Room(usable, pods)

    def _leader_displaces(self, domain: Domain) -> int:
        return self.room[domain].usable - self.beside_leader[domain].usable

    def _may_use(self, leaf: Domain) -> bool:
        if self.levels[-1] != HOSTNAME:  # then Kueue does not look at single nodes
            return True
        node, spec = leaf.nodes[0], self.demand.spec
        tolerated = not untolerated(node.spec.taints, (*spec.tolerations, *self.flavor.spec.tolerations))
        return tolerated and spec.selects(node.metadata.name, node.metadata.labels)

    def _outermost(self) -> list[_Share]:
        """The tightest domain that holds it all, at the level asked for or, if that is only preferred, above.
        Failing that, and unless the level is required, several domains."""
        room, leads = self.beside_leader if self.leader else self.room, self.leader is not None
        asked = self.levels.index(self.level) + 1 if self.level else 1 if self.sizes else len(self.levels)
        domains: list[Domain] = []
        for depth in range(asked, 0, -1) if self.demand.topology.preferred else (asked,):
            domains = self._in_order(self.root.at_depth(depth), room)
            if tightest := _tightest(domains, self.count, room):
                return [_Share(tightest, self.count, leads)]
        return [] if self.demand.topology.required else self._split(domains, self.count, leads)

    def _descend(self, shares: list[_Share]) -> list[_Share]:
        """Down to the slices' level, the chosen domains' children are pooled and divided afresh."""
        if len(shares[0].domain.values) < self.sliced_at:
            pooled = [child for share in shares for child in share.domain.children]
            return self._split(self._in_order(pooled, self.room), self.count, self.leader is not None)
        return [
            part
            for domain, pods, leads in shares
            for part in self._split(self._in_order(domain.children, self.room), pods, leads)
        ]

    def _in_order(self, domains: list[Domain], room: dict[Domain, Room]) -> list[Domain]:
        """The roomiest first; but the fullest first inside a slice and, in newer releases, with no level asked for."""

        def place(domain: Domain) -> tuple[bool, int, int, tuple[str, ...]]:
            (usable, pods), depth = room.get(domain, Room(0, 0)), len(domain.values)
            packs = self.packs or (depth > self.sliced_at and self._slice_size(depth) == 1)
            return domain not in room, usable if packs else -usable, pods, domain.values

        return sorted(domains, key=place)

    def _split(self, domains: list[Domain], count: int, leads: bool) -> list[_Share]:
        """Empty if they do not hold it. The leader goes to the first domain where it leaves room for the rest."""
        spare, shares = sum(self.room[each].usable for each in domains) - count, list[_Share]()
        hosts = [each for each in domains if each in self.beside_leader and self._leader_displaces(each) <= spare]
        if spare < 0 or (leads and not hosts):
            return []
        if leads:
            shares.append(self._next_share(hosts, count, self.beside_leader, leads=True))
            domains = self._in_order([each for each in domains if each is not shares[0].domain], self.room)
            count -= shares[0].pods
        left = [each for each in domains if self.room[each].usable]
        while count:
            shares.append(self._next_share(left, count, self.room, leads=False))
            left.remove(shares[-1].domain)
            count -= shares[-1].pods
        return shares

    def _next_share(self, domains: list[Domain], count: int, room: dict[Domain, Room], *, leads: bool) -> _Share:
        """The first domain is filled, unless it could hold all that is left: then the tightest such one does."""
        chosen = domains[0]
        if not self.packs and room[chosen].usable >= count:
            chosen = _tightest(domains, count, room) or chosen
        return _Share(chosen, min(count, room[chosen].usable), leads)


def _in_slices(pods: int, size: int) -> Room:
    return Room(pods - pods % size, pods)


def _tightest(domains: list[Domain], count: int, room: dict[Domain, Room]) -> Domain | None:
    holding = (each for each in domains if each in room and room[each].usable >= count)
    return min(holding, key=lambda each: room[each].usable, default=None)
