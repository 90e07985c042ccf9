"""Stores each job's series, a row to a day, and reads them back with the reservations that they belong to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise
from typing import Any

import msgspec
from django.db.models import Q

from dashboard.history.evidence import Evidence
from dashboard.models import Interval, UseDay
from dashboard.models.bulk import write_rows
from dashboard.records.periods import DAY, Period, floor
from dashboard.records.spans import EVIDENCE, Span, owner_of
from integrations.usage.series import Series

STEP_SECONDS = 300
_COLUMNS = ("cluster_id", "job", "day", "data")
_SERIES = msgspec.msgpack.Decoder(Series)
_SPAN = msgspec.json.Decoder(Span)

DayRow = tuple[int, str, int, bytes]  # the values of `_COLUMNS`


def reservations_in(cluster_id: int, period: Period, *conditions: Q) -> dict[str, list[Span]]:
    """The reserved spans that reach into a period, by their job's key."""
    spans: defaultdict[str, list[Span]] = defaultdict(list)
    for key, data in _intervals(cluster_id, period, ["reserved"], *conditions):
        spans[owner_of(key)].append(_SPAN.decode(data))
    return dict(spans)


def evidence_in(cluster_id: int, period: Period) -> Evidence:
    return Evidence(_SPAN.decode(data) for _, data in _intervals(cluster_id, period, EVIDENCE))


def _intervals(cluster_id: int, period: Period, kinds: Iterable[str], *conditions: Q) -> Iterator[tuple[str, Any]]:
    rows = Interval.objects.filter(
        *conditions, cluster_id=cluster_id, kind__in=kinds, end__gt=period.start, start__lt=period.end
    )
    return rows.values_list("key", "data").iterator(5000)


def series_in(cluster_id: int, period: Period, *conditions: Q) -> dict[str, Series]:
    """The stored series of the days that a period touches, joined, by their job's key."""
    rows = UseDay.objects.filter(*conditions, cluster_id=cluster_id, day__gt=period.start - DAY, day__lt=period.end)
    found: dict[str, Series] = {}
    for job, data in rows.order_by("day").values_list("job", "data").iterator(5000):
        series = _SERIES.decode(data)
        if job in found:
            found[job].extend(series)
        else:
            found[job] = series
    return found


def day_rows(cluster_id: int, period: Period, series_of: Mapping[str, Series]) -> list[DayRow]:
    """The rows of these jobs for the days that a period touches. Each series must have all that is known of them."""
    days = Period(floor("day", period.start), floor("day", period.end - 1) + DAY)
    rows = []
    for day, next_day in pairwise(days.edges("day")):
        for job, whole in series_of.items():
            series = whole.within(day, next_day)
            if any(series.devices):
                rows.append((cluster_id, job, day, msgspec.msgpack.encode(series)))
    return rows


def write_days(rows: Iterable[DayRow]) -> None:
    write_rows(UseDay, _COLUMNS, rows, unique=_COLUMNS[:3])
