"""What is free in each domain of a topology, and how many pods of a given size that would hold.

Thousands of waiting jobs ask this of thousands of nodes, and a search for victims asks again after each eviction. So
the counts are kept, shared among requests that differ only in what no node runs out of, and mended where usage changes.
"""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import suppress
from itertools import accumulate, compress
from math import inf
from typing import Any

from integrations.cluster.quantity import Amounts
from integrations.kueue.model.topology import Domain, LeafId, Tree

MAX_COUNTS_KEPT = 128
_MENDING_COST = 10  # mending one lowest domain takes about as long as counting this many afresh
_Columns = dict[str, list[int]]  # for each resource, what each lowest domain has free


class PodCounts:
    """How many pods with one request each domain of a tree could hold."""

    def __init__(self, tree: Tree, free: _Columns, request: Amounts, closed: frozenset[int]) -> None:
        """`free` has "pods" and each resource in the request. `closed` has the lowest domains that hold none."""
        self._tree = tree
        self._free = free
        self._request = request
        self._closed = closed
        self._most: dict[int, int] = {}  # by depth
        self._spare: dict[str, float] = {}  # by resource
        self.derived: dict[Hashable, Any] = {}  # for what follows from these counts alone; emptied when they change

        pods = list(free["pods"])
        for index in closed:
            pods[index] = 0
        for resource, amount in request.items():
            pairs = zip(pods, free[resource], strict=True)
            pods = [count if count * amount <= room else room // amount for count, room in pairs]
        before = list(accumulate(pods, initial=0))  # the total of all the lowest domains before each
        above = [[before[domain.end_leaf] - before[domain.first_leaf] for domain in row] for row in tree.domains[:-1]]
        self._by_depth = [*above, pods]

    def of(self, domain: Domain) -> int:
        return self._by_depth[len(domain.values)][domain.index]

    def most(self, depth: int) -> int:
        """The most pods that one domain at this depth holds."""
        if depth not in self._most:
            self._most[depth] = max(self._by_depth[depth], default=0)
        return self._most[depth]

    def with_room(self, depth: int) -> Iterator[Domain]:
        """The domains at this depth that hold a pod or more."""
        return compress(self._tree.domains[depth], self._by_depth[depth])

    def first_of_each_size(self, depth: int, limit: int) -> list[Domain]:
        """Some of the domains that have room: of those that hold the same number of pods, only the first few."""
        counts = self._by_depth[depth]
        domains = []
        for size in set(counts) - {0}:
            index = -1
            with suppress(ValueError):  # there are no more of this size
                for _ in range(limit):
                    index = counts.index(size, index + 1)
                    domains.append(self._tree.domains[depth][index])
        return domains

    def spare(self, resource: str) -> float:
        """How much of another resource each pod could ask for too, without any count changing."""
        if resource not in self._spare:
            pairs = zip(self._by_depth[-1], self._free[resource], strict=True)
            self._spare[resource] = min((room // count for count, room in pairs if count), default=inf)
        return self._spare[resource]

    def mend(self, index: int) -> None:
        """Count one lowest domain again, and pass the difference up. What is `spare` is only ever lowered."""
        free = self._free
        pods = 0 if index in self._closed else free["pods"][index]
        for resource, amount in self._request.items():
            pods = min(pods, free[resource][index] // amount)
        if pods:
            for resource, spare in self._spare.items():
                self._spare[resource] = min(spare, free[resource][index] // pods)
        difference = pods - self._by_depth[-1][index]
        if not difference:
            return
        self.derived.clear()
        domain: Domain | None = self._tree.leaves[index]
        while domain:
            self._add(domain, difference)
            domain = domain.parent

    def _add(self, domain: Domain, difference: int) -> None:
        depth = len(domain.values)
        before = self._by_depth[depth][domain.index]
        self._by_depth[depth][domain.index] = before + difference
        most = self._most.get(depth)
        if most is None:
            return
        if before + difference >= most:
            self._most[depth] = before + difference
        elif before == most:
            del self._most[depth]


class Vacancies:
    """What one tree has free, given what is `used`. Add to `changed` each lowest domain whose usage changes."""

    def __init__(self, tree: Tree, used: Mapping[LeafId, Amounts]) -> None:
        self.tree = tree
        self.changed: set[LeafId] = set()
        self._used = used
        self._free: _Columns = {}
        self._log: list[int] = []  # the index of the lowest domain in which each real change took place
        self._counts: dict[Hashable, tuple[PodCounts, int]] = {}  # each with how much of the log it has followed
        self._add_column("pods")

    def free_in(self, leaf: Domain) -> Amounts:
        used = self._used.get(leaf.leaf_id, {})
        return {resource: amount - used.get(resource, 0) for resource, amount in leaf.capacity.items()}

    def counts(self, request: Amounts, closed: frozenset[int]) -> PodCounts:
        """How many pods with this request fit in each domain. It holds until usage changes."""
        self._follow_changes()
        wanted = {resource: amount for resource, amount in request.items() if amount > 0 and resource != "pods"}
        for resource in wanted.keys() - self._free.keys():
            self._add_column(resource)
        # Devices come in few sizes and nearly always run out first. CPU and memory count only if they ever do.
        limiting = {resource: amount for resource, amount in wanted.items() if "/" in resource}
        counts = self._counts_for(limiting, closed)
        for resource, amount in wanted.items():
            if resource not in limiting and amount > counts.spare(resource):
                limiting = {**limiting, resource: amount}
                counts = self._counts_for(limiting, closed)
        return counts

    def _counts_for(self, request: Amounts, closed: frozenset[int]) -> PodCounts:
        """Mend the counts that are kept for this very request, or make them anew if that is quicker."""
        key = (frozenset(request.items()), closed)
        counts, followed = self._counts.pop(key, (None, 0))
        if counts is None or (len(self._log) - followed) * _MENDING_COST > len(self.tree.leaves) + _MENDING_COST:
            counts = PodCounts(self.tree, self._free, request, closed)
        else:
            for index in set(self._log[followed:]):
                counts.mend(index)
        self._counts[key] = counts, len(self._log)  # last, as the most recently used
        if len(self._counts) > MAX_COUNTS_KEPT:
            del self._counts[next(iter(self._counts))]
        return counts

    def _follow_changes(self) -> None:
        """Bring what is free up to date. A change that has been undone since the last question costs nothing more."""
        if len(self._log) > _MENDING_COST * len(self.tree.leaves):
            self._log.clear()
            self._counts.clear()
        for leaf_id in self.changed:
            for leaf in self.tree.leaves_by_id.get(leaf_id, ()):
                if self._measure_again(leaf):
                    self._log.append(leaf.index)
        self.changed.clear()

    def _measure_again(self, leaf: Domain) -> bool:
        """Note what a lowest domain has free, and say whether that has changed."""
        has_changed = False
        for resource, column in self._free.items():
            room = self._room(leaf, resource)
            if room != column[leaf.index]:
                column[leaf.index] = room
                has_changed = True
        return has_changed

    def _add_column(self, resource: str) -> None:
        self._free[resource] = [self._room(leaf, resource) for leaf in self.tree.leaves]

    def _room(self, leaf: Domain, resource: str) -> int:
        used = self._used.get(leaf.leaf_id)
        return max(0, leaf.capacity.get(resource, 0) - (used.get(resource, 0) if used else 0))
