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
from integrations.kueue.model.vacancies import PodCounts


class PodSetGroup(NamedTuple):
    """A pod set, or workers with their leader, and the flavor on whose nodes they go."""

    flavor: ResourceFlavor
    members: list[Member]


class Placer:
    """Finds nodes for a Workload's groups of pod sets, beside whatever is occupied."""

    def __init__(self, topologies: Topologies, groups: Sequence[PodSetGroup]) -> None:
        self._groups = [_Group(topologies, group) for group in groups]

    def place(self, occupancy: Occupancy) -> Placement | NoRoom:
        """Place each group in turn, beside what the earlier ones took."""
        placement: Placement = {}
        try:
            for group in self._groups:
                placed = _Attempt(group, occupancy).place()
                if isinstance(placed, NoRoom):
                    return placed
                occupancy.use(placed)
                for leaf_id, amounts in placed.items():
                    add_into(placement.setdefault(leaf_id, {}), amounts)
        finally:
            occupancy.use(placement, -1)
        return placement

    def has_room(self, occupancy: Occupancy) -> bool:
        """Whether `place` would succeed. For one group, or if any group plainly fits nowhere, this is far quicker."""
        if not all(group.might_fit(group.counts(occupancy)) for group in self._groups):
            return False
        if len(self._groups) > 1:
            return not isinstance(self.place(occupancy), NoRoom)
        return all(group.is_plain or _Attempt(group, occupancy).fits() for group in self._groups)


class _Allotment(NamedTuple):
    """The pods that go to one domain."""

    domain: Domain
    pods: int
    has_leader: bool  # it also takes the group's leader


class _Group:
    """What one group asks of a tree. Its largest pod set is placed, and the other's one pod goes along as leader."""

    def __init__(self, topologies: Topologies, group: PodSetGroup) -> None:
        largest, *others = sorted(group.members, key=lambda member: -member.pods)
        self.demand = largest.demand
        self.leader = next((member.demand for member in others if member.pods), None)
        self.tree = topologies.tree(group.flavor)
        self.openings = topologies.openings(self.tree, self.demand.spec)

        request = self.demand.topology
        self._asked_level = request.required or request.preferred
        # Kueue's LeastFreeCapacity algorithm, as against its usual BestFit.
        self.fullest_first = topologies.settings.gate("TASProfileMixed") and not self._asked_level
        sizes = {self._depth_of(layer.topology): max(1, layer.size) for layer in request.slices}
        self.slices = Slices(sizes, lowest_depth=len(self.tree.levels))
        # Kueue finds nodes for whole slices only, and admits any pods left over without.
        self.count = in_slices(largest.pods, self.slices.size_at(0)).usable or largest.pods
        self.required_depth = self._depth_of(request.required) if request.required else 0
        self._widest_depth = 0 if request.preferred else self.required_depth  # of one domain that must hold them all
        self.is_plain = not (
            self.leader or sizes or (request.required and request.preferred)
        )  # then it fits if it might

    def _depth_of(self, level: str) -> int:
        return self.tree.levels.index(level) + 1

    def counts(self, occupancy: Occupancy) -> PodCounts:
        return occupancy.vacancies(self.tree).counts(self.demand.on_node, self.openings.closed)

    def might_fit(self, counts: PodCounts) -> bool:
        """Whether there is room for the pods if slices and the leader are left out of account."""
        return counts.most(self._widest_depth) >= self.count

    def depths_to_try(self) -> Sequence[int]:
        """The level asked for, and if it is only preferred those above. Else the top with slices, or the bottom."""
        if not self._asked_level:
            return [1 if self.slices.sizes else len(self.tree.levels)]
        depth = self._depth_of(self._asked_level)
        return range(depth, 0, -1) if self.demand.topology.preferred else [depth]


class _Attempt:
    """Places one group, as the nodes are occupied at one moment."""

    def __init__(self, group: _Group, occupancy: Occupancy) -> None:
        self.group = group
        self.counts = group.counts(occupancy)
        self.rooms = Rooms(self.counts, group.slices)
        self.beside_leader: RoomsBesideLeader | None = None
        if group.leader:
            vacancies = occupancy.vacancies(group.tree)
            leaders = vacancies.counts(group.leader.on_node, group.openings.closed)
            self.beside_leader = RoomsBesideLeader(
                self.rooms, vacancies, leaders, group.demand.on_node, group.leader.on_node
            )

    def fits(self) -> bool:
        """Whether the pods can be placed, which needs no choice among the domains that would do."""
        rooms = self.beside_leader or self.rooms
        depths = self.group.depths_to_try()
        for depth in depths:
            domains = (domain for domain in self.counts.with_room(depth) if self.counts.of(domain) >= self.group.count)
            if any(rooms.of(domain).usable >= self.group.count for domain in domains):
                return True
        return not self.group.required_depth and self._can_divide(self.group.tree.domains[depths[-1]])

    def place(self) -> Placement | NoRoom:
        """What the group's pods take from each lowest domain, or why they do not fit."""
        allotments = self._allotments() if self.group.might_fit(self.counts) else []
        if not allotments:
            return self._no_room()
        placement: Placement = {}
        for leaf, pods, has_leader in allotments:
            taken = placement.setdefault(leaf.leaf_id, {})
            add_into(taken, {**self.group.demand.on_node, "pods": 1}, pods)
            if has_leader and self.group.leader:
                add_into(taken, {**self.group.leader.on_node, "pods": 1})
        return placement

    def _allotments(self) -> list[_Allotment]:
        """The lowest domains that take the pods; none if they do not fit. With no leader, the counts alone decide."""
        if self.group.leader:
            return self._find_allotments()
        key = ("allotments", self.group.demand.topology, self.group.count)
        if key not in self.counts.derived:
            self.counts.derived[key] = self._find_allotments()
        allotments: list[_Allotment] = self.counts.derived[key]
        return allotments

    def _find_allotments(self) -> list[_Allotment]:
        allotments = self._choose_top_domains()
        while allotments and not allotments[0].domain.leaf_id:
            allotments = self._descend(allotments)
        return allotments

    def _no_room(self) -> NoRoom:
        """Describe the failure, with the most pods that one domain of the required level could hold."""
        group = self.group
        return NoRoom(
            flavor=group.tree.flavor.metadata.name,
            pod_set=group.demand.name,
            level=group.demand.topology.required,
            fitting=min(self.rooms.most(group.required_depth), group.count - 1),
            pods=group.count,
            nodes=len(group.tree.nodes),
            tainted=group.openings.tainted,
            taint=group.openings.taint,
            unselected=group.openings.unselected,
            selector=group.openings.selector,
            unready=group.tree.unready,
            unlabelled=group.tree.unlabelled,
        )

    def _choose_top_domains(self) -> list[_Allotment]:
        """Choose domains at the highest level that matters; none if nothing fits (Kueue's `findLevelWithFitDomains`).

        That is the tightest domain that holds every pod, at the level asked for or, if that is only preferred, above.
        Failing that, and unless the level is required, it is several domains.
        """
        has_leader = self.group.leader is not None
        rooms = self.beside_leader or self.rooms
        depths = self.group.depths_to_try()
        for depth in depths:
            large = [domain for domain in self._contenders(depth, 1) if self.counts.of(domain) >= self.group.count]
            if tightest := _tightest(self._in_order(large, rooms), self.group.count, rooms):
                return [_Allotment(tightest, self.group.count, has_leader)]
        if self.group.required_depth:
            return []
        return self._divide(
            self._in_order(self._contenders(depths[-1], self.group.count), rooms), self.group.count, has_leader
        )

    def _contenders(self, depth: int, most_chosen: int) -> Iterable[Domain]:
        """The domains at a depth from which so many are chosen. Those that could not be chosen may be left out."""
        if self.group.leader:
            return self.group.tree.domains[depth]
        if self.group.slices.sizes:
            return self.counts.with_room(depth)
        return self.counts.first_of_each_size(depth, most_chosen)

    def _descend(self, allotments: list[_Allotment]) -> list[_Allotment]:
        """Pass the pods one level down.

        Down to the slices' level, the chosen domains' children are pooled and divided afresh. Below it, each domain
        divides its own pods.
        """
        depth = len(allotments[0].domain.values)
        if depth < self.group.slices.outer_depth:
            pooled = [child for allotment in allotments for child in allotment.domain.children]
            return self._divide(self._in_order(pooled, self.rooms), self.group.count, self.group.leader is not None)
        lower = []
        for domain, pods, has_leader in allotments:
            lower += self._divide(self._in_order(domain.children, self.rooms), pods, has_leader)
        return lower

    def _in_order(self, domains: Iterable[Domain], rooms: Rooms | RoomsBesideLeader) -> list[Domain]:
        """Sort domains into the order in which they are filled (Kueue's `sortedDomains`).

        The roomiest come first; but the fullest do inside a slice and, in newer releases, with no level asked for.
        Of two with as many whole slices, the one that wastes less comes first.
        """
        slices = self.group.slices

        def order(domain: Domain) -> tuple[bool, int, int, int]:
            usable, pods = rooms.of(domain)
            depth = len(domain.values)
            fullest_first = self.group.fullest_first or (depth > slices.outer_depth and slices.size_at(depth) == 1)
            lacks_leader = isinstance(rooms, RoomsBesideLeader) and not rooms.can_host(domain)
            return lacks_leader, usable if fullest_first else -usable, pods, domain.index

        return sorted(domains, key=order)

    def _spare(self, domains: list[Domain], count: int) -> int:
        return sum(self.rooms.of(domain).usable for domain in domains) - count

    def _can_divide(self, domains: list[Domain]) -> bool:
        """Whether `_divide` would find room for the whole group in these domains."""
        spare = self._spare(domains, self.group.count)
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
        if not self.group.fullest_first and rooms.of(chosen).usable >= count:
            chosen = _tightest(domains, count, rooms) or chosen
        return _Allotment(chosen, min(count, rooms.of(chosen).usable), has_leader)


def _tightest(domains: list[Domain], count: int, rooms: Rooms | RoomsBesideLeader) -> Domain | None:
    """The domain with the least room that still holds this many pods."""
    large_enough = (domain for domain in domains if rooms.of(domain).usable >= count)
    return min(large_enough, key=lambda domain: rooms.of(domain).usable, default=None)
