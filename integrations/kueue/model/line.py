"""One queue's waiting Workloads, kept in groups of those that are alike, so that a whole group is parked at once."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from math import inf

import msgspec
from msgspec.structs import replace

from integrations.kueue.api import Workload
from integrations.kueue.model.fit import Profile
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.model.local_usage import LocalQueueKey, Standing, local_queue_of

PREEMPTOR = -inf  # the rank of a Workload that stays first because it has preempted others


class Entry(msgspec.Struct, frozen=True, order=True, gc=False):
    """A waiting Workload. The least is tried first."""

    rank: float  # minus its priority
    queued_at: datetime
    serial: int  # settles ties, so no two in a line are equal
    workload: Workload


@dataclass(eq=False, slots=True)
class Likeness:
    """What the groups share that only their LocalQueues set apart."""

    groups: int = 0  # how many there are


@dataclass(eq=False, slots=True)
class Group:
    """Workloads of one shape and priority. Kueue gives them the same scheduling hash."""

    sample: Applicant  # any one of them
    profile: Profile | None  # None if they could not start even if nothing else ran
    fails_in_one_cycle: bool  # if it fails at all, as it never has flavors left to try
    likeness: Likeness
    entries: list[Entry] = field(default_factory=list)  # in order

    def applicant(self, entry: Entry) -> Applicant:
        return self.sample.twin(entry.workload, entry.queued_at)


Turn = tuple[Entry, Group]  # a group, with the first of its Workloads that is not parked


class Line:
    """A Workload that fails is parked until quota is freed. The head is the first that is not parked."""

    def __init__(self, *, is_strict: bool, standings: Mapping[LocalQueueKey, Standing]) -> None:
        """`standings` is empty unless the queue orders by usage. It may change at any time."""
        self.is_strict = is_strict
        self.groups: dict[Group, None] = {}  # an ordered set of those that have any Workloads
        self.turns: list[Turn] = []  # in order, but for usage
        self._standings = standings
        self._failed: set[Likeness] = set()  # those that were parked as a whole since the last retry
        self._preemptor: Turn | None = None
        self._scanning: Entry | None = None
        self.scan: tuple[int, ...] = ()  # the flavors at which that Workload's next attempt starts

    @property
    def head(self) -> Turn:
        """Only of a line that has turns."""
        if self._standings:
            return min(self.turns, key=self._usage_score)
        return self.turns[0]

    def _usage_score(self, turn: Turn) -> float:
        standing = self._standings.get(local_queue_of(turn[0].workload))
        return standing.score if standing else 0

    def starts_of(self, entry: Entry) -> tuple[int, ...]:
        """The flavors at which a Workload's next attempt starts."""
        return self.scan if self._scanning is entry else ()

    def scan_on(self, entry: Entry, starts: tuple[int, ...]) -> None:
        self._scanning = entry
        self.scan = starts

    def add(self, entry: Entry, group: Group) -> None:
        """Puts a Workload in its place. It is parked at once if its like have been."""
        if not group.entries:
            self.groups[group] = None
        insort(group.entries, entry)
        if group.likeness in self._failed:
            return
        turn = self._turn_of(group) if len(group.entries) > 1 else None
        if turn is None or entry < turn[0]:
            if turn:
                self.turns.remove(turn)
            insort(self.turns, (entry, group))

    def add_parked(self, entries: list[Entry], group: Group) -> None:
        """Takes in a backlog, which is in order. Nothing may be tried until `unpark`."""
        group.entries = sorted([*group.entries, *entries]) if group.entries else entries.copy()
        self.groups[group] = None

    def _turn_of(self, group: Group) -> Turn | None:
        return next((turn for turn in self.turns if turn[1] is group), None)

    def remove(self, entry: Entry, group: Group) -> None:
        if (entry, group) in self.turns:
            self.park(entry, group)
        del group.entries[bisect_left(group.entries, entry)]
        if not group.entries:
            del self.groups[group]
            self._failed.discard(group.likeness)  # as nothing would be left for which to retry the line
        if self._preemptor and self._preemptor[0] is entry:
            self._preemptor = None

    def park(self, entry: Entry, group: Group) -> None:
        """Gives the turn of a Workload to the next of its group."""
        self.turns.remove((entry, group))
        self._give_turn_after(entry, group)

    def _give_turn_after(self, entry: Entry, group: Group) -> None:
        following = bisect_right(group.entries, entry)
        if following < len(group.entries):
            insort(self.turns, (group.entries[following], group))

    def park_with_its_like(self, entry: Entry, group: Group) -> None:
        likeness = group.likeness
        self._failed.add(likeness)
        if likeness.groups == 1:
            self.turns.remove((entry, group))
        else:
            self.turns = [turn for turn in self.turns if turn[1].likeness is not likeness]

    def park_up_to(self, has_a_chance: Callable[[Group], bool], *, with_their_like: bool) -> None:
        """Parks at once all that would fail, one after another, before the first that has a chance."""
        position = next((place for place, (_, group) in enumerate(self.turns) if has_a_chance(group)), None)
        if position is None:
            self.park_all(with_their_like=with_their_like)
            return
        passed = [group for _, group in self.turns[:position]]
        del self.turns[:position]
        if with_their_like:
            self._failed.update(group.likeness for group in passed)
            if any(group.likeness.groups > 1 for group in passed):
                self.turns = [turn for turn in self.turns if turn[1].likeness not in self._failed]
            return
        first, _ = self.turns[0]
        for group in passed:
            self._give_turn_after(first, group)

    def park_all(self, *, with_their_like: bool) -> None:
        if with_their_like:
            self._failed.update([group.likeness for _, group in self.turns])
        self.turns = []
        self.scan = ()

    def unpark(self) -> None:
        self._failed.clear()
        self.turns = sorted([(group.entries[0], group) for group in self.groups])

    def keep_first(self, entry: Entry, group: Group) -> None:
        """Makes a head that has preempted stay first until it is admitted, or until another preempts."""
        self.scan = ()
        if self.is_strict or entry.rank == PREEMPTOR:
            return
        if self._preemptor:
            earlier, its_group = self._preemptor
            self.remove(earlier, its_group)
            self.add(replace(earlier, rank=-its_group.sample.priority), its_group)
        self.remove(entry, group)
        self._preemptor = replace(entry, rank=PREEMPTOR), group
        self.add(*self._preemptor)
