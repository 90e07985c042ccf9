"""Topology-aware scheduling: whether pod sets fit on a flavor's nodes, and where.

This follows `findTopologyAssignment` in Kueue's `tas_flavor_snapshot.go`: count the pods that each domain could
hold, choose domains at the level that was asked for, and then divide the pods among their children, level by level.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from integrations.cluster.quantity import add_into
from integrations.kueue.api import ResourceFlavor
from integrations.kueue.model.occupancy import Occupancy, Topologies
from integrations.kueue.model.requests import Member
from integrations.kueue.model.rooms import Rooms, RoomsBesideLeader, Slices, in_slices
from integrations.kueue.model.topology import Domain, NoRoom, Placement


class PodSetGroup(NamedTuple):
    """A pod set, or workers with their leader, and the flavor on whose nodes they go."""

    flavor: ResourceFlavor
    members: list[Member]


def place(topologies: Topologies, occupancy: Occupancy, groups: Sequence[PodSetGroup]) -> Placement | NoRoom:
    """Find nodes for each group of pod sets in turn, beside what is occupied and what the earlier groups took."""
    placement: Placement = {}
    try:
        for group in groups:
            placed = _Placer(topologies, occupancy, group).place()
            if isinstance(placed, NoRoom):
                return placed
            occupancy.use(placed)
            for leaf_id, amounts in placed.items():
                add_into(placement.setdefault(leaf_id, {}), amounts)
    finally:
        occupancy.use(placement, -1)
    return placement


def has_room(topologies: Topologies, occupancy: Occupancy, groups: Sequence[PodSetGroup]) -> bool:
    """Whether `place` would succeed. For one group, or for several of which one fits nowhere, this is far quicker."""
    if not all(_Placer(topologies, occupancy, group).might_fit() for group in groups[1:]):
        return False
    if groups and not _Placer(topologies, occupancy, groups[0]).fits():
        return False
    return len(groups) <= 1 or not isinstance(place(topologies, occupancy, groups), NoRoom)


class _Allotment(NamedTuple):
    """The pods that go to one domain."""

    domain: Domain
    pods: int
    has_leader: bool  # it also takes the group's leader


class _Placer:
    """Places one group. Its largest pod set is placed, and the other's one pod goes along as the leader."""

    def __init__(self, topologies: Topologies, occupancy: Occupancy, group: PodSetGroup) -> None:
        largest, *others = sorted(group.members, key=lambda member: -member.pods)
        self.demand = largest.demand
        self.leader = next((member.demand for member in others if member.pods), None)
        self.tree = topologies.tree(group.flavor)
        self.openings = topologies.openings(self.tree, self.demand.spec)

        request = self.demand.topology
        self.asked_level = request.required or request.preferred
        # Kueue's LeastFreeCapacity algorithm, as against its usual BestFit.
        self.fullest_first = topologies.settings.gate("TASProfileMixed") and not self.asked_level
        sizes = {self._depth_of(layer.topology): max(1, layer.size) for layer in request.slices}
        self.slices = Slices(sizes, lowest_depth=len(self.tree.levels))
        # Kueue finds nodes for whole slices only, and admits any pods left over without.
        self.count = in_slices(largest.pods, self.slices.size_at(0)).usable or largest.pods
        self.required_depth = self._depth_of(request.required) if request.required else 0

        vacancies = occupancy.vacancies(self.tree)
        self.counts = vacancies.counts(self.demand.on_node, self.openings.closed)
        self.rooms = Rooms(self.counts, self.slices)
        self.beside_leader: RoomsBesideLeader | None = None
        if self.leader:
            leaders = vacancies.counts(self.leader.on_node, self.openings.closed)
            self.beside_leader = RoomsBesideLeader(
                self.rooms, vacancies, leaders, self.demand.on_node, self.leader.on_node
            )

    def might_fit(self) -> bool:
        """Whether there is room for the pods if slices and the leader are left out of account."""
        return self.counts.most(0 if self.demand.topology.preferred else self.required_depth) >= self.count

    def fits(self) -> bool:
        """Whether the pods can be placed, which needs no choice among the domains that would do."""
        if not self.might_fit():
            return False
        if not (self.leader or self.slices.sizes or self.demand.topology.preferred):
            return True
        rooms = self.beside_leader or self.rooms
        depths = self._depths_to_try()
        for depth in depths:
            domains = (domain for domain in self.counts.with_room(depth) if self.counts.of(domain) >= self.count)
            if any(rooms.of(domain).usable >= self.count for domain in domains):
                return True
        return not self.required_depth and self._can_divide(self.tree.domains[depths[-1]])

    def place(self) -> Placement | NoRoom:
        """What the group's pods take from each lowest domain, or why they do not fit."""
        allotments = self._choose_top_domains() if self.might_fit() else []
        if not allotments:
            return self._no_room()
        while not allotments[0].domain.leaf_id:
            allotments = self._descend(allotments)
        placement: Placement = {}
        for leaf, pods, has_leader in allotments:
            taken = placement.setdefault(leaf.leaf_id, {})
            add_into(taken, {**self.demand.on_node, "pods": 1}, pods)
            if has_leader and self.leader:
                add_into(taken, {**self.leader.on_node, "pods": 1})
        return placement

    def _no_room(self) -> NoRoom:
        """Describe the failure, with the most pods that one domain of the required level could hold."""
        return NoRoom(
            flavor=self.tree.flavor.metadata.name,
            pod_set=self.demand.name,
            level=self.demand.topology.required,
            fitting=min(self.rooms.most(self.required_depth), self.count - 1),
            pods=self.count,
            nodes=len(self.tree.nodes),
            tainted=self.openings.tainted,
            taint=self.openings.taint,
            unselected=self.openings.unselected,
            selector=self.openings.selector,
            unready=self.tree.unready,
            unlabelled=self.tree.unlabelled,
        )

    def _depth_of(self, level: str) -> int:
        return self.tree.levels.index(level) + 1

    def _choose_top_domains(self) -> list[_Allotment]:
        """Choose domains at the highest level that matters; none if nothing fits (Kueue's `findLevelWithFitDomains`).

        That is the tightest domain that holds every pod, at the level asked for or, if that is only preferred, above.
        Failing that, and unless the level is required, it is several domains.
        """
        has_leader = self.leader is not None
        rooms = self.beside_leader or self.rooms
        depths = self._depths_to_try()
        for depth in depths:
            large = [domain for domain in self._contenders(depth, 1) if self.counts.of(domain) >= self.count]
            if tightest := _tightest(self._in_order(large, rooms), self.count, rooms):
                return [_Allotment(tightest, self.count, has_leader)]
        if self.required_depth:
            return []
        return self._divide(self._in_order(self._contenders(depths[-1], self.count), rooms), self.count, has_leader)

    def _depths_to_try(self) -> Sequence[int]:
        """The level asked for, and if it is only preferred those above. Else the top with slices, or the bottom."""
        if not self.asked_level:
            return [1 if self.slices.sizes else len(self.tree.levels)]
        depth = self._depth_of(self.asked_level)
        return range(depth, 0, -1) if self.demand.topology.preferred else [depth]

    def _contenders(self, depth: int, most_chosen: int) -> Iterable[Domain]:
        """The domains at a depth from which so many are chosen. Those that could not be chosen may be left out."""
        if self.leader:
            return self.tree.domains[depth]
        if self.slices.sizes:
            return self.counts.with_room(depth)
        return self.counts.first_of_each_size(depth, most_chosen)

    def _descend(self, allotments: list[_Allotment]) -> list[_Allotment]:
        """Pass the pods one level down.

        Down to the slices' level, the chosen domains' children are pooled and divided afresh. Below it, each domain
        divides its own pods.
        """
        depth = len(allotments[0].domain.values)
        if depth < self.slices.outer_depth:
            pooled = [child for allotment in allotments for child in allotment.domain.children]
            return self._divide(self._in_order(pooled, self.rooms), self.count, self.leader is not None)
        lower = []
        for domain, pods, has_leader in allotments:
            lower += self._divide(self._in_order(domain.children, self.rooms), pods, has_leader)
        return lower

    def _in_order(self, domains: Iterable[Domain], rooms: Rooms | RoomsBesideLeader) -> list[Domain]:
        """Sort domains into the order in which they are filled (Kueue's `sortedDomains`).

        The roomiest come first; but the fullest do inside a slice and, in newer releases, with no level asked for.
        Of two with as many whole slices, the one that wastes less comes first.
        """
        slices = self.slices

        def order(domain: Domain) -> tuple[bool, int, int, int]:
            usable, pods = rooms.of(domain)
            depth = len(domain.values)
            fullest_first = self.fullest_first or (depth > slices.outer_depth and slices.size_at(depth) == 1)
            lacks_leader = isinstance(rooms, RoomsBesideLeader) and not rooms.can_host(domain)
            return lacks_leader, usable if fullest_first else -usable, pods, domain.index

        return sorted(domains, key=order)

    def _spare(self, domains: list[Domain], count: int) -> int:
        return sum(self.rooms.of(domain).usable for domain in domains) - count

    def _can_divide(self, domains: list[Domain]) -> bool:
        """Whether `_divide` would find room for the whole group in these domains."""
        spare = self._spare(domains, self.count)
        beside = self.beside_leader
        if spare < 0 or beside is None:
            return spare >= 0
        return any(beside.can_host(domain) and beside.displaced(domain) <= spare for domain in domains)

    def _divide(self, domains: list[Domain], count: int, has_leader: bool) -> list[_Allotment]:
        """Share pods among as few of the sorted domains as will do. Empty if all of them together lack the room."""
        spare = self._spare(domains, count)
        if spare < 0:
            return []
        beside = self.beside_leader
        if not has_leader or beside is None:
            return self._fill(domains, count)
        # The leader goes to the first domain where it leaves room for the rest.
        hosts = [domain for domain in domains if beside.can_host(domain) and beside.displaced(domain) <= spare]
        if not hosts:
            return []
        first = self._allot(hosts, count, beside, has_leader=True)
        others = self._in_order([domain for domain in domains if domain is not first.domain], self.rooms)
        return [first, *self._fill(others, count - first.pods)]

    def _fill(self, domains: list[Domain], count: int) -> list[_Allotment]:
        """Fill one domain after another until no pods are left."""
        unused = [domain for domain in domains if self.rooms.of(domain).usable]
        allotments = []
        while count:
            allotment = self._allot(unused, count, self.rooms, has_leader=False)
            allotments.append(allotment)
            unused.remove(allotment.domain)
            count -= allotment.pods
        return allotments

    def _allot(
        self, domains: list[Domain], count: int, rooms: Rooms | RoomsBesideLeader, *, has_leader: bool
    ) -> _Allotment:
        """Fill the first domain. If it could hold all the pods, BestFit takes the tightest one that could instead."""
        chosen = domains[0]
        if not self.fullest_first and rooms.of(chosen).usable >= count:
            chosen = _tightest(domains, count, rooms) or chosen
        return _Allotment(chosen, min(count, rooms.of(chosen).usable), has_leader)


def _tightest(domains: list[Domain], count: int, rooms: Rooms | RoomsBesideLeader) -> Domain | None:
    """The domain with the least room that still holds this many pods."""
    large_enough = (domain for domain in domains if rooms.of(domain).usable >= count)
    return min(large_enough, key=lambda domain: rooms.of(domain).usable, default=None)
