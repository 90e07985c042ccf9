"""Two periods of stored history, with all that is needed to compare them away from the database."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from dashboard.records.periods import Period
from dashboard.records.spans import OPEN, Span
from dashboard.records.tally import Tallies, Tally
from dashboard.records.wait_changes import Subject
from dashboard.replay.past import Past

_LEAST_KNOWN_SHARE = 0.9  # of a period, for its nodes to be compared


class NodeHistory:
    """How much of one resource each flavor had on available nodes, over time."""

    def __init__(self, spans: Iterable[Span], resource: str) -> None:
        self._known: defaultdict[str, list[Span]] = defaultdict(list)
        rises: defaultdict[str, Counter[int]] = defaultdict(Counter)
        for span in spans:
            if resource not in span.amounts:
                continue
            amount = span.amounts[resource] if span.kind == "nodes" else -span.amounts[resource]
            rises[span.flavor][span.start] += amount
            rises[span.flavor][span.end] -= amount
            if span.kind == "nodes":
                self._known[span.flavor].append(span)
        self._times: dict[str, list[int]] = {}
        self._amounts: dict[str, list[int]] = {}
        for flavor in self._known:
            self._add_steps(flavor, rises[flavor])

    def _add_steps(self, flavor: str, rises: Counter[int]) -> None:
        """While the nodes could not be read, they are taken to have stayed as they were."""
        starts = {span.start for span in self._known[flavor]}
        unread_from = {span.end for span in self._known[flavor]} - starts
        self._times[flavor] = []
        self._amounts[flavor] = []
        amount = 0
        for time in sorted(rises):
            amount += rises[time]
            if time not in unread_from:
                self._times[flavor].append(time)
                self._amounts[flavor].append(amount)

    def knows(self, flavor: str, period: Period) -> bool:
        overlaps = (min(span.end, period.end) - max(span.start, period.start) for span in self._known.get(flavor, ()))
        return sum(max(0, seconds) for seconds in overlaps) >= _LEAST_KNOWN_SHARE * period.seconds

    def at(self, flavor: str, time: int = OPEN) -> int:
        """By default, at the last poll."""
        return self._amounts[flavor][max(0, bisect_right(self._times[flavor], time) - 1)]

    def changes(self, flavor: str, period: Period) -> list[int]:
        return [time for time in self._times[flavor] if period.start < time < period.end]

    def mean(self, flavor: str, period: Period) -> float:
        starts = [period.start, *self.changes(flavor, period)]
        ends = [*starts[1:], period.end]
        total = sum(self.at(flavor, start) * (end - start) for start, end in zip(starts, ends, strict=True))
        return total / period.seconds


@dataclass
class StoredPeriod:
    past: Past
    own: Tally  # of the subject's jobs and the resource, as Capacity has it
    by_queue: Tallies  # of the resource, in every queue


@dataclass
class Periods:
    subject: Subject
    resource: str
    earlier: StoredPeriod
    later: StoredPeriod
    nodes: NodeHistory
    left_out: list[str]  # codes for those of the subject's jobs that no replay has

    @property
    def offset(self) -> int:
        """From a time in the earlier period to the same one in the later."""
        return self.later.past.period.start - self.earlier.past.period.start
