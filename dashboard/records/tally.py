"""The totals of a period. Amounts times seconds are floats: a year of bytes is past any integer column."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from itertools import accumulate
from math import ceil
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from dashboard.records.prices import Bill
from integrations.units import by_importance

GroupT = TypeVar("GroupT")
ValueT = TypeVar("ValueT", int, float)
By = Literal["queue", "namespace", "team", "submitter", "flavor"]
GROUPINGS: tuple[By, ...] = ("queue", "namespace", "flavor", "submitter")  # those stored. Teams are sums of namespaces
BY_OWNER: tuple[By, ...] = ("namespace", "team", "submitter")  # those that say whose jobs they were, and own no quota


class Key(NamedTuple):
    """What a total is of. The fields that its grouping does not go by are empty."""

    queue: str
    pool: str  # a cohort's name, for quota that it owns itself
    namespace: str
    team: str
    flavor: str
    resource: str
    submitter: str = ""


class Tally(msgspec.Struct, gc=False):
    """The figures for one key in one period. docs/capacity.md defines them.

    The order of the fields matters: those before `peak` are plain sums, the three after `cohort` are stored as
    `Detail`, and the rest are not stored: `accounts` fills them in.
    """

    nominal: float = 0
    reserved: float = 0
    borrowed: float = 0
    unused: float = 0
    elsewhere: float = 0  # what pods used here, while they were charged in another scheduler's queue
    occupied: float = 0  # the part of `unused` that those pods took up
    borrowing_seconds: int = 0  # counting those pods too
    started: int = 0
    abandoned: int = 0
    preemptions: int = 0
    preempted: float = 0
    unmet_quota: float = 0
    unmet_short: float = 0  # the part of `unmet_quota` in which this very resource was short
    unmet_too_big: float = 0  # the part of `unmet_short` that was of jobs which could never fit
    unmet_other: float = 0
    allocatable: float = 0
    unmanaged: float = 0
    node_seconds: int = 0  # for which `allocatable` and `unmanaged` are known
    peak: float = 0
    still_waiting: int = 0  # at the period's end
    cohort: str = ""
    levels: dict[float, int] = {}  # the seconds spent at each amount reserved, other than zero
    waits: dict[int, int] = {}  # the number of starts after each wait
    causes: dict[str, float] = {}  # unmet demand, by cause
    measured: float = 0  # the part of `reserved` in which the devices' use is known
    used: float = 0  # the part of `measured` in which they were busy
    bill: Bill | None = None

    def add(self, more: "Tally") -> None:
        """Adds another key's total, or a later period's. Whoever joins periods must correct `still_waiting`."""
        for name, value in zip(SUMS, msgspec.structs.astuple(more), strict=False):
            if value:
                setattr(self, name, getattr(self, name) + value)
        self.peak = max(self.peak, more.peak)
        self.cohort = more.cohort or self.cohort
        self.still_waiting += more.still_waiting
        if more.levels or more.waits or more.causes:
            _add_weights(self.levels, more.levels)
            _add_weights(self.waits, more.waits)
            _add_weights(self.causes, more.causes)
        if more.measured:
            self.measured += more.measured
            self.used += more.used
        if more.bill:
            self.bill = self.bill + more.bill if self.bill else more.bill

    @property
    def idle(self) -> float:
        """Quota that nothing used, wherever it was charged."""
        return self.unused - self.occupied

    @property
    def above_quota(self) -> float:
        """What was used above the quota, wherever it was charged."""
        return self.borrowed + self.elsewhere - self.occupied

    @property
    def lacked_quota(self) -> float:
        """The demand that more quota of this very resource would have met."""
        return self.unmet_short - self.unmet_too_big

    @property
    def other_demand(self) -> float:
        """All the unmet demand that is not in `lacked_quota`."""
        return self.unmet_other + round(self.unmet_quota - self.lacked_quota, 3)

    @property
    def usual_and_long_wait(self) -> tuple[int | None, ...]:
        """The median and the 95th percentile of the waits before a start."""
        return _percentiles(self.waits, 0.5, 0.95) if self.waits else (None, None)

    def high_level(self, covered_seconds: int) -> float:
        """The 95th percentile of what was reserved, by time."""
        seconds_at_zero = max(0, covered_seconds - sum(self.levels.values()))
        [level] = _percentiles({0.0: seconds_at_zero, **self.levels}, 0.95)
        return level


class Detail(msgspec.Struct, array_like=True, gc=False):
    """The fields of a Tally that have no column of their own. It is stored as a msgpack array, in this order."""

    levels: dict[float, int]
    waits: dict[int, int]
    causes: dict[str, float]


SUMS = Tally.__struct_fields__[: Tally.__struct_fields__.index("peak")]
Tallies = dict[Key, Tally]


def total_of(tallies: Iterable[Tally]) -> Tally:
    total = Tally()
    for tally in tallies:
        total.add(tally)
    return total


def totals_by(tallies: Tallies, group_of: Callable[[Key], GroupT]) -> dict[GroupT, Tally]:
    """Adds up the totals whose keys are in the same group."""
    totals: defaultdict[GroupT, Tally] = defaultdict(Tally)
    for key, tally in tallies.items():
        totals[group_of(key)].add(tally)
    return dict(totals)


def resources_in(totals: Tallies) -> list[str]:
    """The names of the resources: devices first, and of those the one that is reserved most."""
    reserved: dict[str, float] = {}
    for key, total in totals.items():
        reserved[key.resource] = reserved.get(key.resource, 0) + total.reserved
    return sorted(reserved, key=lambda name: (by_importance(name)[:3], -reserved[name], name))


def _add_weights(weights: dict[Any, Any], more: dict[Any, Any]) -> None:
    if not weights:
        weights.update(more)
        return
    for value, weight in more.items():
        weights[value] = weights.get(value, 0) + weight


def _percentiles(weights: Mapping[ValueT, int], *shares: float) -> tuple[ValueT, ...]:
    """Percentiles by nearest rank, so each is a value that occurred."""
    values = sorted(weights)
    running_weights = list(accumulate(map(weights.__getitem__, values)))
    ranks = (ceil(round(share * running_weights[-1], 6)) for share in shares)
    return tuple(values[bisect_left(running_weights, rank)] for rank in ranks)
