"""Rolls settled intervals up into hours, days and months, and prunes what is too old to keep."""

import time
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from math import inf
from typing import Any, NamedTuple

from django.conf import settings
from django.db import models, transaction

from dashboard.history.counting import tally, tally_by_submitter
from dashboard.history.evidence import Evidence
from dashboard.history.figures import COUNTED_KINDS, spans_in
from dashboard.history.recorder import SETTLING_SECONDS
from dashboard.history.stored_totals import TOTAL_COLUMNS, read_totals, stored_totals, total_rows
from dashboard.history.use.rollup import expired_use
from dashboard.models import Estimate, History, Interval, JobShape, PastJob, QueueChange, TimelineEntry, Total
from dashboard.models.bulk import write_rows
from dashboard.records.periods import DAY, HOUR, Period, after, floor, months_before
from dashboard.records.spans import EVIDENCE
from dashboard.records.tally import GROUPINGS, By, Key, Tallies, Tally

PRUNE_BATCH = 5000
_SPANS_AT_ONCE = 100_000  # in all the hours of one transaction


class _Hour(NamedTuple):
    period: Period
    totals: dict[By, Tallies]


def roll_up(history: History, seconds: float = inf) -> None:
    """Stores the totals of the hours that have settled, a day at most in each transaction, until the time is up."""
    deadline = time.monotonic() + seconds
    settled_until = floor("hour", history.through - SETTLING_SECONDS)
    while history.rolled_until < settled_until:
        period = Period(history.rolled_until, min(settled_until, after("day", history.rolled_until)))
        if not _roll_up_some(history, period) or time.monotonic() > deadline:
            return


def _roll_up_some(history: History, period: Period) -> bool:
    """Stores one or more hours from the period's start. Returns False if another worker or a poll got in the way."""
    abandonments = _count_abandonments(history, period)
    hours = list(_hours(history, period))
    end = hours[-1].period.end
    with transaction.atomic():
        not_yet_rolled = History.objects.filter(pk=history.pk, rolled_until=period.start, through__gte=end)
        if not not_yet_rolled.update(rolled_until=end):
            return False
        if _count_abandonments(history, period) != abandonments:  # a poll has just taken one back
            transaction.set_rollback(True)
            return False
        for hour in hours:
            _write(history, "hour", hour.period, hour.totals)
        for grain, finer in (("day", "hour"), ("month", "day")):
            if floor(grain, end) == end:
                whole = Period(floor(grain, period.start), end)
                _write(history, grain, whole, {by: _merged(history, by, finer, whole) for by in GROUPINGS})
    history.rolled_until = end
    return True


def _count_abandonments(history: History, period: Period) -> int:
    """Counts the period's abandonments, which are all that can still change once it has settled."""
    events = Interval.objects.filter(cluster_id=history.cluster_id, kind="abandoned")
    return events.filter(end__gte=period.start, end__lt=period.end).count()


def _hours(history: History, period: Period) -> Iterator[_Hour]:
    """The totals of the period's hours. It stops early once it has done enough work for one transaction."""
    evidence = Evidence(spans_in(history.cluster_id, period, EVIDENCE))
    spans = list(spans_in(history.cluster_id, period, COUNTED_KINDS)) if evidence.covered(*period) else []
    spans_counted = 0
    for start, end in pairwise(period.edges("hour")):
        in_hour = [span for span in spans if span.start < end and span.end >= start]
        totals = tally(in_hour, start, end, evidence)
        has_submitters = any(span.submitter for span in in_hour)
        totals["submitter"] = tally_by_submitter(in_hour, start, end, evidence) if has_submitters else {}
        yield _Hour(Period(start, end), totals)
        spans_counted += len(in_hour)
        if spans_counted > _SPANS_AT_ONCE:
            return


def _merged(history: History, by: By, finer: str, period: Period) -> Tallies:
    """The totals of a day or a month, from the stored ones of the finer grain."""
    rows = stored_totals(history.cluster_id, by).filter(grain=finer, start__gte=period.start, start__lt=period.end)
    merged: defaultdict[Key, Tally] = defaultdict(Tally)
    for key, _, end, total in read_totals(rows):
        if end != period.end:
            total.still_waiting = 0
        merged[key].add(total)
    return merged


def _write(history: History, grain: str, period: Period, totals: dict[By, Tallies]) -> None:
    write_rows(Total, TOTAL_COLUMNS, total_rows(history.cluster_id, grain, period, totals))


def prune(history: History, seconds: float = inf) -> None:
    """Deletes what is too old to keep, in batches, so that no poll waits long for the database."""
    deadline = time.monotonic() + seconds
    _advance_retention(history)
    for rows in _expired(history):
        batch = rows.filter(cluster_id=history.cluster_id).values("pk")[:PRUNE_BATCH]
        while True:
            deleted, _ = rows.model.objects.filter(pk__in=batch).delete()
            if deleted != PRUNE_BATCH:
                break
            if time.monotonic() > deadline:
                return


def _advance_retention(history: History) -> None:
    """Moves on the times from which detail and totals are kept. Nothing goes before it has been rolled up."""
    now = min(history.through, int(time.time()) + DAY)  # the cluster's clock may be far ahead
    exact_from = floor("day", min(now - settings.HISTORY_DAYS * DAY, history.rolled_until - HOUR))
    kept_from = min(months_before(now, settings.HISTORY_MONTHS), floor("month", exact_from))
    history.exact_from = max(history.exact_from, exact_from)
    history.kept_from = max(history.kept_from, kept_from)
    History.objects.filter(pk=history.pk).update(exact_from=history.exact_from, kept_from=history.kept_from)


def _expired(history: History) -> list[models.QuerySet[Any]]:
    """The rows, of any cluster, that are older than this history keeps."""
    totals = Total.objects.filter(grouping__in=GROUPINGS)
    # A job that is younger has dated its shape anew, so only the few old ones need be looked at.
    old_jobs = PastJob.objects.filter(cluster_id=history.cluster_id, created__lt=history.exact_from)
    return [
        Interval.objects.filter(kind__in=COUNTED_KINDS, end__lt=history.exact_from),
        Interval.objects.filter(kind__in=EVIDENCE, end__lt=history.kept_from),
        totals.filter(grain="hour", start__lt=history.exact_from),
        totals.filter(grain__in=("day", "month"), start__lt=history.kept_from),
        PastJob.objects.filter(gone_at__lt=history.exact_from),
        JobShape.objects.filter(named_at__lt=history.exact_from).exclude(key__in=old_jobs.values("shape")),
        QueueChange.objects.filter(at__lt=history.exact_from),
        TimelineEntry.objects.filter(at__lt=history.exact_from),
        Estimate.objects.filter(made_at__lt=history.exact_from),
        *expired_use(history),
    ]
