"""Rolls use up into hours, days and months, and says which of its rows are too old to keep.

It has its own place in time, which is set back when samples arrive for hours that have been rolled up.
"""

import time
from itertools import pairwise
from math import inf
from typing import Any

from django.db import models, transaction
from django.db.models import Exists, OuterRef, Sum

from dashboard.history.use.counting import UseKey, count_uses, known_parts
from dashboard.history.use.days import evidence_in, reservations_in, series_in
from dashboard.models import History, HolderPod, PastJob, UseDay, UseProgress, UseTotal
from dashboard.models.bulk import storable, write_rows
from dashboard.records.periods import Period, after, floor

_COLUMNS = ("cluster_id", "grain", "start", "end", *UseKey._fields, "measured", "used")


def roll_up_use(history: History, seconds: float = inf) -> None:
    """Stores the totals of the hours that have settled, a day at most in each transaction, until the time is up."""
    deadline = time.monotonic() + seconds
    while progress := UseProgress.objects.filter(cluster_id=history.cluster_id).first():
        period = Period(progress.rolled_until, min(history.rolled_until, after("day", progress.rolled_until)))
        if period.seconds <= 0 or not _roll_up_some(progress, period) or time.monotonic() > deadline:
            return


def _roll_up_some(progress: UseProgress, period: Period) -> bool:
    """Stores some hours of one day. Returns False if another worker, or a collection, got in the way."""
    cluster_id = progress.cluster_id
    rows = _hour_rows(cluster_id, period)
    with transaction.atomic():
        unchanged = UseProgress.objects.filter(
            pk=progress.pk,
            rolled_until=period.start,
            read_until=progress.read_until,
            unread_until=progress.unread_until,
        )
        if not unchanged.update(rolled_until=period.end):
            return False
        write_rows(UseTotal, _COLUMNS, rows)
        for grain, finer in (("day", "hour"), ("month", "day")):
            if floor(grain, period.end) == period.end:
                _merge(cluster_id, grain, finer, Period(floor(grain, period.start), period.end))
    return True


def _hour_rows(cluster_id: int, period: Period) -> list[tuple[Any, ...]]:
    series_of = series_in(cluster_id, period)
    if not series_of:
        return []
    spans_of = reservations_in(cluster_id, period)
    evidence = evidence_in(cluster_id, period)
    rows = []
    for start, end in pairwise(period.edges("hour")):
        in_hour = {job: series for job, series in series_of.items() if series.start < end and series.end > start}
        for key, use in count_uses(spans_of, in_hour, known_parts(Period(start, end), evidence)).items():
            rows.append((cluster_id, "hour", start, end, *map(storable, key), *use))
    return rows


def _merge(cluster_id: int, grain: str, finer: str, period: Period) -> None:
    """Stores the totals of a day or a month, from the stored ones of the finer grain."""
    parts = UseTotal.objects.filter(cluster_id=cluster_id, grain=finer, start__gte=period.start, start__lt=period.end)
    sums = list(parts.values_list(*UseKey._fields).annotate(Sum("measured"), Sum("used")).order_by())
    write_rows(UseTotal, _COLUMNS, ((cluster_id, grain, *period, *row) for row in sums))


def unroll_use(cluster_id: int, since: int) -> None:
    """Drops the totals from a time on, so that they are rolled up again. Call it in a transaction."""
    hour = floor("hour", since)
    if UseProgress.objects.filter(cluster_id=cluster_id, rolled_until__gt=hour).update(rolled_until=hour):
        UseTotal.objects.filter(cluster_id=cluster_id, end__gt=hour).delete()


def expired_use(history: History) -> list[models.QuerySet[Any]]:
    """The rows, of any cluster, that are older than this history keeps. A job keeps its series while it is kept."""
    job_is_kept = Exists(PastJob.objects.filter(cluster=OuterRef("cluster"), key=OuterRef("job")))
    return [
        UseDay.objects.filter(~job_is_kept, day__lt=history.exact_from),
        UseDay.objects.filter(day__lt=history.kept_from),
        UseTotal.objects.filter(grain="hour", start__lt=history.exact_from),
        UseTotal.objects.filter(grain__in=("day", "month"), start__lt=history.kept_from),
        HolderPod.objects.filter(end__lt=history.exact_from),
    ]
