"""Finds the fewest jobs whose leaving would make room for some pods.

That is a covering problem with no quick exact answer. So a good set is built first, and smaller ones are then tried
for as long as a fixed number of steps allows, which gives one cluster the same answer on any machine.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import ceil
from typing import Any, Generic, NamedTuple, TypeVar

from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.quantity import Amounts, add_into
from integrations.packing.space import bulk, total_of
from integrations.progress import checkpoint
from integrations.units import by_importance

T = TypeVar("T", bound=Hashable)  # what holds room, and may leave

Place = Hashable  # a node, or the lowest domain of a topology
Area = Sequence[Place]

MAX_STEPS = 40_000  # for each of the two stages. A step is one job in one set that is tried
MAX_SIZE_PROVED = 50
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Puzzle(Generic[T]):
    """Alike pods must all go into one of the areas. That they do is needed, and `fits_without` has the last word."""

    request: Amounts  # of one pod
    pods: int
    free: Mapping[Any, Amounts]  # by place
    areas: Sequence[Area]
    held: Mapping[T, Mapping[Any, Amounts]]  # likewise
    fits_without: Callable[[Collection[T]], bool]
    is_plain: bool = True  # room for these pods is also enough
    reaches_beyond_area: bool = False  # the job has other pods, which may need room elsewhere

    def fitting(self, area: Area) -> int:
        return sum(pods_that_fit(self.free[place], self.request) for place in area)


class Found(NamedTuple, Generic[T]):
    jobs: list[T]  # empty if there are none
    cut_short: bool


class _OutOfSteps(Exception):
    pass


def fewest(puzzle: Puzzle[T]) -> Found[T]:
    """The fewest holders without which the pods fit. Of sets of one size, it prefers those that hold little."""
    return _Search(puzzle).run()


class _Search(Generic[T]):
    def __init__(self, puzzle: Puzzle[T]) -> None:
        self.puzzle = puzzle
        self.holders_at: defaultdict[Place, list[T]] = defaultdict(list)
        self.bulks: dict[T, tuple[int, int]] = {}
        for holder, usage in puzzle.held.items():
            self.bulks[holder] = bulk(total_of(usage))
            for place in usage:
                self.holders_at[place].append(holder)
        self._steps = 0
        self._best: list[T] = []

    def spend(self, steps: int) -> None:
        checkpoint()
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise _OutOfSteps

    def run(self) -> Found[T]:
        areas = [area for area in self._areas() if area.could_do()]
        areas.sort(key=lambda area: area.least)
        try:
            self._build_sets(areas)
        except _OutOfSteps:
            if not self._best:
                return Found([], cut_short=True)
        self._steps = 0
        try:
            self._try_smaller_sets(areas)
        except _OutOfSteps:
            return self._proved(cut_short=True)
        return self._proved(cut_short=False)

    def _proved(self, *, cut_short: bool) -> Found[T]:
        """A plain puzzle is solved by counting, so the model itself is asked before any job is named."""
        if self._best and not self.puzzle.fits_without(self._best):
            return Found([], cut_short=True)
        return Found(self._best, cut_short)

    def _areas(self) -> Iterator["_AreaSearch[T]"]:
        puzzle = self.puzzle
        for area in puzzle.areas:
            missing = puzzle.pods - puzzle.fitting(area)
            if missing == 1 and puzzle.is_plain:  # the room for one more pod is all in one place
                yield from (_AreaSearch(self, [place], missing) for place in area)
            else:
                yield _AreaSearch(self, area, missing)

    def _build_sets(self, areas: list["_AreaSearch[T]"]) -> None:
        for area in areas:
            if self._best and area.least > len(self._best):
                return
            jobs = area.first_that_do()
            if jobs:
                with suppress(_OutOfSteps):
                    area.drop_needless(jobs)
                self._best = min(self._best or jobs, jobs, key=self._cost)
            self.spend(len(area.candidates))

    def _cost(self, jobs: list[T]) -> tuple[int, int, int]:
        bulks = [self.bulks[job] for job in jobs]
        return len(jobs), sum(devices for devices, _ in bulks), sum(cpu for _, cpu in bulks)

    def _try_smaller_sets(self, areas: list["_AreaSearch[T]"]) -> None:
        for area in areas:
            for size in range(area.least, len(self._best)):
                if size > MAX_SIZE_PROVED:
                    raise _OutOfSteps
                if jobs := area.set_of_size(size):
                    self._best = jobs
                    break


class _Scarcity(NamedTuple, Generic[T]):
    """The amounts of a resource for lack of which one place takes no further pod."""

    lack: int
    per_pod: int
    freed: dict[T, int]  # by each holder's leaving


class _AreaSearch(Generic[T]):
    """The search in one area, which lacks room for `missing` pods."""

    def __init__(self, search: _Search[T], places: Area, missing: int) -> None:
        self._search = search
        self._puzzle = search.puzzle
        self._places = dict.fromkeys(places)
        self._missing = missing
        # For each holder, a bound on the pods that its leaving makes room for. Their sum is a bound for a set.
        self._gains: defaultdict[T, float] = defaultdict(float)
        for place in places:
            for holder, gain in self._gains_at(place).items():
                self._gains[holder] = min(self._gains[holder] + gain, max(1, missing))

    def _gains_at(self, place: Place) -> dict[T, float]:
        """What is freed counts as its share of what the next pod lacks there, and beyond that as a share of a pod."""
        lack, per_pod, freed = self._scarcity_at(place)
        first = min(lack, per_pod)  # on a node that is overfull the first pod lacks more than a later one
        return {
            holder: amount / first if amount < first else 1 + (amount - first) / per_pod
            for holder, amount in freed.items()
        }

    def _scarcity_at(self, place: Place) -> _Scarcity[T]:
        free = self._puzzle.free[place]
        request = {**self._puzzle.request, "pods": 1}
        wanted = pods_that_fit(free, request) + 1
        lacks = {name: wanted * amount - free.get(name, 0) for name, amount in request.items() if amount}
        resource = min((name for name, lack in lacks.items() if lack > 0), key=by_importance)
        holders = self._search.holders_at.get(place, ())
        freed = {holder: self._puzzle.held[holder][place].get(resource, 0) for holder in holders}
        return _Scarcity(lacks[resource], request[resource], freed)

    @cached_property
    def candidates(self) -> list[T]:
        """Whoever could be in the way, the most useful first."""
        holders = self._puzzle.held if self._puzzle.reaches_beyond_area else self._gains
        return sorted(holders, key=lambda holder: (-self._gains.get(holder, 0), self._search.bulks[holder]))

    @cached_property
    def least(self) -> int:
        """No set that is smaller makes room here."""
        totals = list(accumulate(sorted(self._gains.values(), reverse=True)))
        by_gains = bisect_left(totals, self._missing - _ROUNDING) + 1
        prices = sorted(price for place in self._places for price in self._prices_at(place))
        return max(by_gains, ceil(sum(prices[: max(0, self._missing)]) - _ROUNDING))

    def _prices_at(self, place: Place) -> list[float]:
        """For each pod that a place could gain, its least cost in jobs. One that spans places is shared out."""
        lack, per_pod, freed = self._scarcity_at(place)
        spans = (min(len(self._puzzle.held[holder]), max(1, self._missing)) for holder in freed)
        costs = list(accumulate(sorted(1 / span for span in spans)))  # of the cheapest one job, two jobs, and so on
        totals = accumulate(sorted(freed.values(), reverse=True))  # the most that so many free
        gained = [1 + (total - lack) // per_pod if total >= lack else 0 for total in totals]
        price = min((cost / pods for cost, pods in zip(costs, gained, strict=True) if pods), default=0.0)
        return [price] * min(max(gained, default=0), self._missing)

    def could_do(self) -> bool:
        return self._has_room_without(self._gains)

    def _has_room_without(self, jobs: Collection[T]) -> bool:
        puzzle = self._puzzle
        freed: dict[Place, Amounts] = {}
        for job in jobs:
            usage = puzzle.held[job]
            for place in self._places if len(self._places) < len(usage) else usage:
                if place in usage and place in self._places:
                    add_into(freed.setdefault(place, dict(puzzle.free[place])), usage[place])
        after = sum(pods_that_fit(room, puzzle.request) for room in freed.values())
        return after - puzzle.fitting(list(freed)) >= self._missing

    def _makes_room(self, jobs: Collection[T]) -> bool:
        return self._has_room_without(jobs) and (self._puzzle.is_plain or self._puzzle.fits_without(jobs))

    def first_that_do(self) -> list[T]:
        """The shortest start of a promising order that makes room. Empty if not even all the candidates do."""
        order = list(dict.fromkeys([*self._place_by_place(), *self.candidates]))
        size = bisect_left(range(len(order) + 1), True, lo=1, key=lambda size: self._makes_room(order[:size]))
        return order[:size] if size <= len(order) else []

    def _place_by_place(self) -> list[T]:
        """The holders in batches that each make room for a pod, those that need the fewest jobs first."""
        batches = []
        for place in self._places:
            cost = 0.0  # never less than that of an earlier batch at the same place, on which a later one builds
            for batch in self._batches_at(place):
                gain = min(sum(self._gains[holder] for holder in batch), max(1, self._missing))
                cost = max(cost, len(batch) / max(gain, 1))
                batches.append((cost, max(self._search.bulks[holder] for holder in batch), batch))
        batches.sort(key=lambda entry: entry[:2])
        return [holder for _, _, batch in batches for holder in batch]

    def _batches_at(self, place: Place) -> Iterator[list[T]]:
        puzzle = self._puzzle
        gains = self._gains_at(place)
        room = dict(puzzle.free[place])
        fitting = pods_that_fit(room, puzzle.request)
        batch = []
        for holder in sorted(gains, key=lambda holder: (-min(1, gains[holder]), self._search.bulks[holder])):
            batch.append(holder)
            add_into(room, puzzle.held[holder][place])
            if pods_that_fit(room, puzzle.request) > fitting:
                yield batch
                fitting = pods_that_fit(room, puzzle.request)
                batch = []

    def drop_needless(self, jobs: list[T]) -> None:
        """Takes out of a set that makes room each job without which it still does."""
        for job in sorted(jobs, key=lambda job: self._gains.get(job, 0)):
            if len(jobs) <= self.least:
                return
            self._search.spend(len(jobs))
            if self._makes_room([other for other in jobs if other != job]):
                jobs.remove(job)

    def set_of_size(self, size: int) -> list[T]:
        """So many jobs that make room, if there are any."""
        totals = list(accumulate((self._gains.get(holder, 0) for holder in self.candidates), initial=0.0))

        def sets(start: int, left: int, gain_needed: float) -> Iterator[list[T]]:
            if not left:
                yield []
                return
            for index in range(start, len(self.candidates) - left + 1):
                if totals[index + left] - totals[index] < gain_needed - _ROUNDING:
                    return  # those that follow gain even less
                holder = self.candidates[index]
                for rest in sets(index + 1, left - 1, gain_needed - self._gains.get(holder, 0)):
                    yield [holder, *rest]

        for jobs in sets(0, size, self._missing):
            self._search.spend(size)
            if self._makes_room(jobs):
                return jobs
        return []
