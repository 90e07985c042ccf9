"""Writes totals to the Total table, and reads them back. Nothing else knows how a Tally maps to its columns.

A namespace's total is stored by submitter too only if it has a job that names one. Otherwise, as in all history from
before submitters were recorded, it stands in for the total of the submitter "".
"""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
from django.db.models import Max, Q, QuerySet, Sum

from dashboard.models import Total
from dashboard.models.bulk import storable
from dashboard.records.periods import Period
from dashboard.records.tally import SUMS, By, Detail, Key, Tallies, Tally

_FIGURES = (*SUMS, "peak", "still_waiting", "cohort")  # the fields of a Tally that have a column each, in its order
TOTAL_COLUMNS = ("cluster_id", "grouping", "grain", "start", "end", *Key._fields, *_FIGURES, "detail", "is_split")
_KEY_LENGTH = len(Key._fields)
_DETAIL = msgspec.msgpack.Decoder(Detail)
_EXACT_IN_A_FLOAT = 2**53


def total_rows(cluster_id: int, grain: str, period: Period, totals: Mapping[By, Tallies]) -> Iterator[tuple[Any, ...]]:
    """The values of `TOTAL_COLUMNS`, for one period's totals in every grouping."""
    split = {key._replace(submitter="") for key in totals["submitter"] if key.submitter}
    for by, tallies in totals.items():
        for key, total in tallies.items():
            if by != "submitter" or key._replace(submitter="") in split:
                is_split = by == "namespace" and key in split
                yield cluster_id, by, grain, *period, *map(storable, key), *_figure_columns(total), is_split


def _figure_columns(total: Tally) -> tuple[Any, ...]:
    *numbers, cohort = msgspec.structs.astuple(total)[: len(_FIGURES)]
    numbers = [number if abs(number) < _EXACT_IN_A_FLOAT else float(number) for number in numbers]
    detail = msgspec.msgpack.encode(Detail(levels=total.levels, waits=total.waits, causes=total.causes))
    return *numbers, storable(cohort), detail


def stored_totals(cluster_id: int, by: By) -> QuerySet[Total]:
    """A cluster's rows of one grouping, in every grain."""
    if by == "submitter":
        return Total.objects.filter(cluster_id=cluster_id, grouping__in=("submitter", "namespace"), is_split=False)
    return Total.objects.filter(cluster_id=cluster_id, grouping=by)


def read_totals(rows: QuerySet[Total]) -> Iterator[tuple[Key, int, int, Tally]]:
    """Each row's key, start, end and total, in order of time."""
    values = rows.order_by("start").values_list(*Key._fields, *_FIGURES, "start", "end", "detail")
    # A page may read tens of thousands of rows, so the records are built by position.
    for row in values.iterator(5000):
        start, end, encoded_detail = row[-3:]
        detail = _DETAIL.decode(encoded_detail)
        total = Tally(*row[_KEY_LENGTH:-3] + msgspec.structs.astuple(detail))
        yield Key._make(row[:_KEY_LENGTH]), start, end, total


def sum_totals(rows: QuerySet[Total], end: int) -> Iterator[tuple[Key, Tally]]:
    """Has the database add up each key's rows, without their detail. `still_waiting` is as of `end`."""
    aggregates: list[Any] = [
        *(Sum(name) for name in SUMS),
        Max("peak"),
        Sum("still_waiting", filter=Q(end=end), default=0),
        Max("cohort"),
    ]
    named = {f"total_{index}": aggregate for index, aggregate in enumerate(aggregates)}
    for row in rows.values_list(*Key._fields).annotate(**named).order_by():
        yield Key._make(row[:_KEY_LENGTH]), Tally(*row[_KEY_LENGTH:])
