"""How many of a pod set's pods each domain could hold in whole slices, alone and beside their leader.

This is Kueue's `fillInCounts`, worked out only for the domains that are asked about. A slice is a fixed number of a pod
set's pods that must share one domain at some level.
"""

from typing import NamedTuple

from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.model.topology import Domain
from integrations.kueue.model.vacancies import PodCounts, Vacancies


class Room(NamedTuple):
    """How many pods a domain could hold."""

    usable: int  # those that make up whole slices
    pods: int


def in_slices(pods: int, size: int) -> Room:
    return Room(pods - pods % size, pods)


class Slices:
    """The sizes of a pod set's slices. With none, each pod is a slice of its own at the lowest level."""

    def __init__(self, sizes_by_depth: dict[int, int], lowest_depth: int) -> None:
        self.sizes = tuple(sorted(sizes_by_depth.items()))  # each after its depth, outermost first
        self.outer_depth = min(sizes_by_depth, default=lowest_depth)
        self.inner_depth = max(sizes_by_depth, default=0)

    def size_at(self, depth: int) -> int:
        """The multiple in which pods go to a domain: the size of the next slice at or below its level."""
        for slice_depth, size in self.sizes:
            if slice_depth >= depth:
                return size
        return 1

    def room_of(self, domain: Domain, usable: int, pods: int) -> Room:
        """Turn its children's totals into a domain's room. At or below the slices' level, they make slices anew."""
        depth = len(domain.values)
        if depth >= self.outer_depth:
            return in_slices(usable, self.size_at(depth))
        return Room(usable, pods)


class Rooms:
    """The room that each domain has for a pod set alone."""

    def __init__(self, counts: PodCounts, slices: Slices) -> None:
        self.counts = counts
        self.slices = slices
        # Both are shared with every pod set that has these counts and slices.
        self._rooms: dict[Domain, Room] = counts.derived.setdefault(("rooms", slices.sizes), {})
        self._most: dict[int, int] = counts.derived.setdefault(("most", slices.sizes), {})

    def of(self, domain: Domain) -> Room:
        pods = self.counts.of(domain)
        depth = len(domain.values)
        if not pods or depth >= self.slices.inner_depth:
            return in_slices(pods, self.slices.size_at(depth))
        if domain not in self._rooms:
            rooms = [self.of(child) for child in domain.children]
            usable = sum(room.usable for room in rooms)
            self._rooms[domain] = self.slices.room_of(domain, usable, sum(room.pods for room in rooms))
        return self._rooms[domain]

    def most(self, depth: int) -> int:
        """The most pods that one domain at this depth could use."""
        if not self.slices.sizes:
            return self.counts.most(depth)
        if depth not in self._most:
            self._most[depth] = max((self.of(domain).usable for domain in self.counts.with_room(depth)), default=0)
        return self._most[depth]


class RoomsBesideLeader:
    """The room that each domain has for a pod set if it also takes the leader."""

    def __init__(
        self, alone: Rooms, vacancies: Vacancies, leaders: PodCounts, worker: Amounts, leader: Amounts
    ) -> None:
        """`worker` and `leader` are what one pod of each asks for, and `leaders` is how many of the latter fit."""
        self._alone = alone
        self._vacancies = vacancies
        self._leaders = leaders
        self._worker = worker
        self._leader = {**leader, "pods": 1}
        self._rooms: dict[Domain, Room] = {}

    def can_host(self, domain: Domain) -> bool:
        """Whether the domain could take the leader at all."""
        return self._leaders.of(domain) > 0

    def of(self, domain: Domain) -> Room:
        if not self.can_host(domain):
            return Room(0, 0)
        if domain not in self._rooms:
            self._rooms[domain] = self._measure_leaf(domain) if domain.leaf_id else self._sum_children(domain)
        return self._rooms[domain]

    def displaced(self, domain: Domain) -> int:
        """How many usable pods' room the leader would take in a domain."""
        return self._alone.of(domain).usable - self.of(domain).usable

    def _measure_leaf(self, leaf: Domain) -> Room:
        free = add_into(self._vacancies.free_in(leaf), self._leader, -1)
        return in_slices(pods_that_fit(free, self._worker), self._alone.slices.size_at(len(leaf.values)))

    def _sum_children(self, domain: Domain) -> Room:
        """The leader is taken to go where it displaces the fewest pods."""
        rooms = [self._alone.of(child) for child in domain.children]
        hosts = [child for child in domain.children if self.can_host(child)]
        usable = sum(room.usable for room in rooms) - min(map(self.displaced, hosts))
        pods = sum(room.pods for room in rooms) - min(self._alone.of(host).pods - self.of(host).pods for host in hosts)
        return self._alone.slices.room_of(domain, usable, pods)
