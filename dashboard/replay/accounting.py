"""Sums up what became of a trace's jobs. Hours go through the accounting behind the Capacity page."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from math import ceil
from typing import NamedTuple

from dashboard.history.counting import tally
from dashboard.history.evidence import Evidence
from dashboard.records.periods import HOUR, Period
from dashboard.records.prices import Cost, PriceList
from dashboard.records.replays import Figures, Summary
from dashboard.records.spans import OPEN, Span
from dashboard.records.tally import Key, Tallies
from integrations.cluster.quantity import Amounts
from integrations.kueue.model.quota import Usage
from integrations.kueue.simulation.records import Course, TraceJob
from integrations.units import by_importance, is_device, unit_of


def price_edges(period: Period, prices: PriceList) -> list[int]:
    """The period's start, each change of price in it, and its end."""
    return [period.start, *prices.changes_within(period), period.end]


def main_resource(amounts: Mapping[str, float]) -> str:
    """The device of which there is most, or with no devices the most telling resource."""
    used = [resource for resource, amount in amounts.items() if amount]
    devices = sorted(filter(is_device, used))
    return max(devices, key=amounts.__getitem__) if devices else min(used, key=by_importance, default="cpu")


class _Fates(NamedTuple):
    """The first waits of some jobs, by how they ended."""

    started: list[int]
    gave_up: list[int]
    still_waiting: list[int]


@dataclass
class Books:
    """All that the figures of one trace rest on, whichever set-up it is played under."""

    jobs: Sequence[TraceJob]
    teams: Sequence[str]  # of each job
    period: Period
    evidence: Evidence
    resource: str
    prices: PriceList = field(default_factory=PriceList)
    started_before: frozenset[int] = frozenset()  # the indexes of jobs whose first wait is no part of the period
    check_seconds: Mapping[int, int] = field(default_factory=dict)  # by index: from getting quota until admission
    is_whole: bool = False  # nothing happens after the period, so a job that waits at its end waits for ever

    def waits(self, courses: Sequence[Course]) -> list[int | None]:
        """How long each job waited until it first started, gave up, or the period ended."""
        end = self.period.end
        waits: list[int | None] = []
        for job, course in zip(self.jobs, courses, strict=True):
            waited_until = course.attempts[0].start if course.attempts else course.gave_up
            waits.append((end if waited_until is None or waited_until > end else waited_until) - job.submitted)
        for index, seconds in self.check_seconds.items():
            if started := courses[index].started:
                waits[index] = min(started + seconds, end) - self.jobs[index].submitted
        for index in self.started_before:
            waits[index] = None
        return waits

    def totals(self, courses: Sequence[Course]) -> list[Tallies]:
        """What the attempts held and lost, by team, in each stretch between two changes of price."""
        return [
            tally(self._spans(courses), start, end, self.evidence, sums_only=True)["namespace"]
            for start, end in pairwise(price_edges(self.period, self.prices))
        ]

    def summary(self, courses: Sequence[Course], totals: Sequence[Tallies], quota: Iterable[Span]) -> Summary:
        """`totals` are those that `totals` gives, or the stored ones of the same stretches."""
        groups = _Groups()
        self._add_waits(groups, courses)
        self._add_preemptions(groups, courses)
        for start, tallies in zip(price_edges(self.period, self.prices), totals, strict=False):
            self._add_hours(groups, start, tallies)
        self._add_quota(groups, quota)
        return groups.summary(self.resource)

    def _spans(self, courses: Sequence[Course]) -> Iterator[Span]:
        by_flavor: dict[int, list[tuple[str, Amounts]]] = {}  # by the id of a usage, which many attempts share
        for team, course in zip(self.teams, courses, strict=True):
            for attempt in course.attempts:
                if id(attempt.usage) not in by_flavor:
                    by_flavor[id(attempt.usage)] = self._counted(attempt.usage)
                start = attempt.start
                end = OPEN if attempt.end is None else attempt.end
                for flavor, amounts in by_flavor[id(attempt.usage)]:
                    yield Span("reserved", flavor, amounts, attempt.queue, namespace=team, start=start, end=end)
                    if attempt.preempted_by is not None:
                        yield Span(
                            "preempted",
                            flavor,
                            amounts,
                            attempt.queue,
                            namespace=team,
                            seconds=end - start,
                            start=end,
                            end=end,
                        )

    def _counted(self, usage: Usage) -> list[tuple[str, Amounts]]:
        """The amounts of each flavor. With no prices, only the main resource is in any figure."""
        by_flavor: defaultdict[str, Amounts] = defaultdict(dict)
        for (flavor, resource), amount in usage.items():
            if amount and (self.prices or resource == self.resource):
                by_flavor[flavor][resource] = amount
        return list(by_flavor.items())

    def _add_waits(self, groups: "_Groups", courses: Sequence[Course]) -> None:
        end = self.period.end
        by_place: defaultdict[tuple[str, str], _Fates] = defaultdict(_no_fates)
        for team, course, wait in zip(self.teams, courses, self.waits(courses), strict=True):
            fates = by_place[team, course.queue]
            if wait is None:
                continue
            if course.attempts and course.attempts[0].start < end:
                fates.started.append(wait)
            elif course.gave_up is not None and course.gave_up < end:
                fates.gave_up.append(wait)
            else:
                fates.still_waiting.append(wait)

        parts: defaultdict[int, list[_Fates]] = defaultdict(list)  # by the id of a group's figures
        for (team, queue), fates in by_place.items():
            for figures in groups.of(team=team, queue=queue):
                parts[id(figures)].append(fates)
        for figures in groups.all():
            self._describe_waits(figures, parts[id(figures)])

    def _describe_waits(self, figures: Figures, parts: Iterable[_Fates]) -> None:
        waits: list[int] = []
        unended: list[int] = []
        for fates in parts:
            figures.started += len(fates.started)
            figures.gave_up += len(fates.gave_up)
            waits += fates.started
            waits += fates.gave_up
            unended += fates.still_waiting
        figures.still_waiting = len(unended)
        figures.jobs = len(waits) + len(unended)
        figures.waited_hours = (sum(waits) + sum(unended)) / HOUR
        known = sorted(waits if self.is_whole else waits + unended)
        figures.median_wait = percentile(known, 0.5, figures.jobs)
        figures.p95_wait = percentile(known, 0.95, figures.jobs)

    def _add_preemptions(self, groups: "_Groups", courses: Sequence[Course]) -> None:
        """Counts them by job. The totals count one for each flavor and resource that it held."""
        counts = Counter(
            (team, attempt.queue)
            for team, course in zip(self.teams, courses, strict=True)
            for attempt in course.attempts
            if attempt.preempted_by is not None and self._is_known(attempt.end)
        )
        for (team, queue), count in counts.items():
            for figures in groups.of(team=team, queue=queue):
                figures.preemptions += count

    def _is_known(self, time: int | None) -> bool:
        if time is None or not self.period.start <= time < self.period.end:
            return False
        return self.evidence.covered(time, time + 1) > 0

    def _add_hours(self, groups: "_Groups", start: int, tallies: Tallies) -> None:
        for key, total in tallies.items():
            if not (total.reserved or total.preempted):
                continue
            cost = self._cost(key, start, total.reserved)
            for figures in groups.of(team=key.team or key.namespace, queue=key.queue, flavor=key.flavor):
                figures.cost += cost
                if key.resource == self.resource:
                    figures.used_hours += self._hours(total.reserved)
                    figures.lost_hours += self._hours(total.preempted)

    def _cost(self, key: Key, start: int, amount_seconds: float) -> Cost:
        rate = self.prices.rate_at(key.flavor, key.resource, start)
        return rate.cost_of(amount_seconds) if rate else Cost(lacks_prices=bool(self.prices))

    def _add_quota(self, groups: "_Groups", quota: Iterable[Span]) -> None:
        for key, total in tally(quota, *self.period, self.evidence, sums_only=True)["queue"].items():
            if key.resource == self.resource and total.nominal:
                for figures in groups.of(queue=key.queue, flavor=key.flavor):
                    figures.quota_hours += self._hours(total.nominal)

    def _hours(self, amount_seconds: float) -> float:
        _, unit_size = unit_of(self.resource)
        return amount_seconds / unit_size / HOUR


def percentile(known: Sequence[int], share: float, count: int) -> int | None:
    """By nearest rank among `count` values, of which these are the lowest, in order. None if it is beyond them."""
    rank = ceil(round(share * count, 6))
    return known[rank - 1] if 0 < rank <= len(known) else None


def _no_fates() -> _Fates:
    return _Fates([], [], [])


class _Groups:
    """The figures of a summary, while they are added up."""

    def __init__(self) -> None:
        self._total = Figures()
        self._teams: defaultdict[str, Figures] = defaultdict(Figures)
        self._queues: defaultdict[str, Figures] = defaultdict(Figures)
        self._flavors: defaultdict[str, Figures] = defaultdict(Figures)

    def of(self, team: str = "", queue: str = "", flavor: str = "") -> list[Figures]:
        """The total, and the figures of each group that is named."""
        named = ((self._teams, team), (self._queues, queue), (self._flavors, flavor))
        return [self._total, *(groups[name] for groups, name in named if name)]

    def all(self) -> list[Figures]:
        return [self._total, *self._teams.values(), *self._queues.values(), *self._flavors.values()]

    def summary(self, resource: str) -> Summary:
        return Summary(
            resource=resource,
            total=self._total,
            teams=dict(sorted(self._teams.items())),
            queues=dict(sorted(self._queues.items())),
            flavors=dict(sorted(self._flavors.items())),
        )
