"""Adds spans up into the totals of one period."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from dashboard.history.evidence import Evidence
from dashboard.records.spans import EVIDENCE, Overlap, Span
from dashboard.records.tally import By, Key, Tallies, Tally
from integrations.causes import TOO_BIG, UNMET_QUOTA
from integrations.cluster.quantity import Amounts, add_into

WAIT_DIGITS = 3


def tally(
    spans: Iterable[Span], start: int, end: int, evidence: Evidence, *, sums_only: bool = False
) -> dict[By, Tallies]:
    """The totals of one period by queue, namespace and flavor. Only the seconds that the evidence covers count.

    `sums_only` is several times as quick, and leaves out peaks, levels, and what was borrowed or unused.
    """
    counter = _Counter(start, end, evidence, sums_only=sums_only)
    if evidence.covered(start, end):
        for span in spans:
            counter.count(span)
    return counter.totals()


def tally_by_submitter(spans: Iterable[Span], start: int, end: int, evidence: Evidence) -> Tallies:
    """The totals by namespace, split by submitter. Jobs that name none are together under "", so that all add up."""
    spans_of: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.namespace:
            spans_of[span.submitter].append(span)
    totals = Tallies()
    for submitter, own_spans in spans_of.items():
        counter = _Counter(start, end, evidence, sums_only=False)
        for span in own_spans:
            counter.count(span)
        totals |= {key._replace(submitter=submitter): total for key, total in counter.namespace_totals().items()}
    return totals


class _Change(msgspec.Struct, gc=False):
    """By how much the amounts of one resource rise or fall at one moment."""

    reserved: int = 0
    nominal: int = 0
    elsewhere: int = 0  # used by pods here, but charged in another scheduler's queue


_Timeline = defaultdict[int, _Change]  # by time


def _new_timeline() -> _Timeline:
    return defaultdict(_Change)


class _Backlog(NamedTuple):
    """What a group of waits has in common: everything but their amounts."""

    kind: str
    start: int
    end: int
    cause: str
    short: tuple[str, ...]
    queue: str
    namespace: str
    team: str
    flavor: str


class _Counter:
    """Takes a period's spans one at a time, and then gives its totals, once."""

    def __init__(self, start: int, end: int, evidence: Evidence, *, sums_only: bool) -> None:
        self._sums_only = sums_only
        self._start = start
        self._end = end
        has_no_gaps = evidence.covered(start, end) == end - start
        self._covered_seconds = _length if has_no_gaps else evidence.covered
        self._by_namespace: defaultdict[Key, Tally] = defaultdict(Tally)
        self._by_queue: defaultdict[Key, Tally] = defaultdict(Tally)
        self._by_flavor: defaultdict[Key, Tally] = defaultdict(Tally)
        self._namespace_timelines: defaultdict[Key, _Timeline] = defaultdict(_new_timeline)
        self._queue_timelines: defaultdict[Key, _Timeline] = defaultdict(_new_timeline)
        self._latest_quota: dict[str, Span] = {}  # by queue, to learn its cohort from
        self._backlogs: defaultdict[tuple[Any, ...], list[Amounts]] = defaultdict(list)  # by the fields of a _Backlog

    def count(self, span: Span) -> None:
        """Adds one span to the totals, in the way that its kind calls for."""
        # Nearly all spans are waits, one or more for each waiting job, so their path has no calls and a bare tuple.
        if span.overlaps:
            self._count_overlapping(span)
            return
        kind = span.kind
        start = span.start if span.start > self._start else self._start
        end = span.end if span.end < self._end else self._end
        if kind in ("waiting", "held"):
            backlog = kind, start, end, span.cause, span.short, span.queue, span.namespace, span.team, span.flavor
            self._backlogs[backlog].append(span.amounts)
        elif kind in ("started", "abandoned", "preempted"):
            self._count_event(span)
        elif start < end and kind not in EVIDENCE:
            self._count_interval(span, start, end)

    def namespace_totals(self) -> Tallies:
        """Only the totals by namespace, and without their cohorts."""
        self._count_backlogs()
        for key, timeline in self._namespace_timelines.items():
            self._add_timeline(timeline, self._by_namespace[key], has_quota=False)
        return self._by_namespace

    def totals(self) -> dict[By, Tallies]:
        """Namespaces add up to queues, and queues to flavors. Peaks do not add up, so each has its own timeline."""
        self._count_backlogs()
        for key, total in self._by_namespace.items():
            self._by_queue[_queue_key(key)].add(total)

        flavor_timelines: defaultdict[Key, _Timeline] = defaultdict(_new_timeline)
        for key, timeline in self._namespace_timelines.items():
            self._add_timeline(timeline, self._by_namespace[key], has_quota=False)
            _merge_usage(timeline, into=self._queue_timelines[_queue_key(key)])
            _merge_usage(timeline, into=flavor_timelines[_flavor_key(key)])
        for key, timeline in self._queue_timelines.items():
            self._add_timeline(timeline, self._by_queue[key], has_quota=True)

        self._total_flavors(flavor_timelines)
        self._name_cohorts()
        return {"queue": dict(self._by_queue), "namespace": dict(self._by_namespace), "flavor": dict(self._by_flavor)}

    def _count_interval(self, span: Span, start: int, end: int) -> None:
        """Counts a span of reservation, quota or nodes, of which `start` to `end` lies in the period."""
        seconds = self._covered_seconds(start, end)
        if not seconds:
            return
        for resource, amount in span.amounts.items():
            key = _key_of(span, resource)
            if self._sums_only and span.kind == "reserved":
                self._by_namespace[key].reserved += amount * seconds
            elif self._sums_only and span.kind == "quota":
                self._by_queue[key].nominal += amount * seconds
            elif span.kind == "reserved":
                timeline = self._namespace_timelines[key]
                timeline[start].reserved += amount
                timeline[end].reserved -= amount
            elif span.kind == "quota":
                timeline = self._queue_timelines[key]
                timeline[start].nominal += amount
                timeline[end].nominal -= amount
            elif span.kind == "ceiling":
                self._queue_timelines.setdefault(key, _new_timeline())  # it has a row, but no hours
            elif span.kind == "nodes":
                self._by_flavor[key].allocatable += amount * seconds
                self._by_flavor[key].node_seconds += seconds
            elif span.kind == "unmanaged":
                self._by_flavor[key].unmanaged += amount * seconds
        if span.kind in ("quota", "ceiling") and span.queue:
            self._note_quota(span)

    def _note_quota(self, span: Span) -> None:
        """Remembers each queue's latest span of quota, which says what cohort the queue is in."""
        latest = self._latest_quota.get(span.queue)
        if latest is None or (span.start, span.cohort) > (latest.start, latest.cohort):
            self._latest_quota[span.queue] = span

    def _count_overlapping(self, span: Span) -> None:
        """Counts one of YuniKorn's spans. Of what Kueue counts already, only the room that it took here is kept."""
        is_event = span.start == span.end
        for overlap in span.overlaps if is_event else overlaps_end_to_end(span):
            part = replace(span, start=overlap.start, end=overlap.end, overlaps=())
            rest = add_into(dict(span.amounts), overlap.amounts, -1)
            self.count(replace(part, amounts={resource: amount for resource, amount in rest.items() if amount}))
            if span.kind == "reserved":
                self._count_charged_elsewhere(replace(part, amounts=overlap.amounts))

    def _count_charged_elsewhere(self, span: Span) -> None:
        """Adds a span to the use that takes room here, but is charged in the other scheduler's queue."""
        start = max(span.start, self._start)
        end = min(span.end, self._end)
        if start >= end or not self._covered_seconds(start, end):
            return
        for resource, amount in span.amounts.items():
            timeline = self._namespace_timelines[_key_of(span, resource)]
            timeline[start].elsewhere += amount
            timeline[end].elsewhere -= amount

    def _count_event(self, span: Span) -> None:
        """Counts a start, a preemption or an abandonment, if it falls in a known second of the period."""
        is_in_period = self._start <= span.start < self._end
        if not is_in_period or not self._covered_seconds(span.start, span.start + 1):
            return
        wait = _rounded_wait(span.seconds)
        for resource, amount in span.amounts.items():
            total = self._by_namespace[_key_of(span, resource)]
            if span.kind == "started":
                total.started += 1
                total.waits[wait] = total.waits.get(wait, 0) + 1
            elif span.kind == "preempted":
                total.preemptions += 1
                total.preempted += float(amount * span.seconds)
            else:
                total.abandoned += 1

    def _count_backlogs(self) -> None:
        for fields, requests in self._backlogs.items():
            self._count_backlog(_Backlog._make(fields), requests)

    def _count_backlog(self, backlog: _Backlog, requests: list[Amounts]) -> None:
        """Counts a group of waits as unmet demand. `requests` has the amounts of each."""
        if backlog.start >= backlog.end:
            return
        seconds = self._covered_seconds(backlog.start, backlog.end)
        if not seconds:
            return
        reaches_the_end = backlog.end == self._end and self._covered_seconds(self._end - 1, self._end)
        waits_at_the_end = backlog.kind == "waiting" and reaches_the_end
        for resource in dict.fromkeys(chain.from_iterable(requests)):
            amounts = [request[resource] for request in requests if resource in request]
            key = Key(backlog.queue, "", backlog.namespace, backlog.team, backlog.flavor, resource)
            total = self._by_namespace[key]
            _add_unmet(total, float(sum(amounts) * seconds), backlog.cause, is_short=resource in backlog.short)
            if waits_at_the_end:
                total.still_waiting += len(amounts)

    def _add_timeline(self, timeline: _Timeline, total: Tally, *, has_quota: bool) -> None:
        """Walks through the changes in order of time, and adds each stretch between two of them to the total."""
        reserved = nominal = elsewhere = 0
        previous_time = 0
        for time in sorted(timeline):
            seconds = self._covered_seconds(previous_time, time) if reserved or nominal or elsewhere else 0
            if seconds and elsewhere:
                total.elsewhere += elsewhere * seconds
                total.occupied += min(elsewhere, max(0, nominal - reserved)) * seconds
            if seconds and reserved:
                total.reserved += reserved * seconds
                total.peak = max(total.peak, float(reserved))
                total.levels[float(reserved)] = total.levels.get(reserved, 0) + seconds
            if seconds and has_quota:
                total.nominal += nominal * seconds
                total.borrowed += max(0, reserved - nominal) * seconds
                total.unused += max(0, nominal - reserved) * seconds
                if reserved + elsewhere > nominal:
                    total.borrowing_seconds += seconds
            change = timeline[time]
            reserved += change.reserved
            nominal += change.nominal
            elsewhere += change.elsewhere
            previous_time = time

    def _total_flavors(self, timelines: dict[Key, _Timeline]) -> None:
        """A flavor's sums are those of its queues, but its peak and its levels are its own."""
        for key, total in self._by_queue.items():
            self._by_flavor[_flavor_key(key)].add(total)
        for key, timeline in timelines.items():
            together = Tally()
            self._add_timeline(timeline, together, has_quota=False)
            self._by_flavor[key].peak = together.peak
            self._by_flavor[key].levels = together.levels

    def _name_cohorts(self) -> None:
        """Sets the cohort on each total of a queue or a namespace."""
        cohorts = {queue: span.cohort for queue, span in self._latest_quota.items()}
        for key, total in chain(self._by_queue.items(), self._by_namespace.items()):
            total.cohort = key.pool or cohorts.get(key.queue, "")


def _length(start: int, end: int) -> int:
    return end - start


# Keys are made for each resource of each span, where keywords would double their cost.
def _key_of(span: Span, resource: str) -> Key:
    pool = "" if span.queue else span.cohort
    return Key(span.queue, pool, span.namespace, span.team, span.flavor, resource)


def _queue_key(key: Key) -> Key:
    """The same key without a pool, a namespace or a team."""
    return Key(key.queue, "", "", "", key.flavor, key.resource)


def _flavor_key(key: Key) -> Key:
    """The same key with only its flavor and resource."""
    return Key("", "", "", "", key.flavor, key.resource)


def _merge_usage(timeline: _Timeline, *, into: _Timeline) -> None:
    for time, change in timeline.items():
        merged = into[time]
        merged.reserved += change.reserved
        merged.elsewhere += change.elsewhere


def _add_unmet(total: Tally, amount_seconds: float, cause: str, *, is_short: bool) -> None:
    """Adds unmet demand to a total, by its cause. `is_short` means that this very resource was lacking."""
    total.causes[cause] = total.causes.get(cause, 0) + amount_seconds
    if cause not in UNMET_QUOTA:
        total.unmet_other += amount_seconds
        return
    total.unmet_quota += amount_seconds
    if is_short:
        total.unmet_short += amount_seconds
    if is_short and cause == TOO_BIG:
        total.unmet_too_big += amount_seconds


def overlaps_end_to_end(span: Span) -> Iterator[Overlap]:
    """A span's overlaps as far as it lasted, with empty ones between them so that together they cover it."""
    reached = span.start
    for overlap in span.overlaps:
        if overlap.start < span.end:
            yield Overlap(start=reached, end=overlap.start, amounts={})
            reached = min(overlap.end, span.end)
            yield replace(overlap, end=reached)
    yield Overlap(start=reached, end=span.end, amounts={})


def _rounded_wait(seconds: int) -> int:
    """Rounds to three digits, so that a month's different waits stay few enough to keep and to merge."""
    return round(seconds, min(0, WAIT_DIGITS - len(str(seconds))))
