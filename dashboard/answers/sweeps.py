"""The waiting list with each sweep as one row: jobs with like names, in one namespace and queue, for one cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db.models import Count, F, FloatField, Max, Min, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast

from dashboard import models
from dashboard.answers.queue_order import InQueueOrder

SMALLEST_SWEEP = 5
MOST_SHOWN_INSIDE = 20


def _total(column: str) -> Sum:
    return Sum(Cast(column, FloatField()))  # a sum of integers could overflow


@dataclass(frozen=True)
class Sweep:
    """The jobs of one fold that pass the filters."""

    fold: str
    jobs: int
    new_jobs: int
    devices: float
    millicores: float
    oldest: datetime
    newest: datetime


class Folded:
    """Some waiting jobs, to page through. A sweep takes one place, and one of its jobs stands in for it there.

    It is placed by its total size, or in any other order where its first job would be.
    """

    def __init__(
        self, cluster: models.Cluster, jobs: QuerySet[models.Job], *, in_queue_order: bool, folds: bool
    ) -> None:
        self._cluster = cluster
        self._jobs = jobs
        self._in_queue_order = in_queue_order
        alike = jobs.order_by().values("fold").annotate(jobs=Count("*"))
        # A job has no fold until its cluster's first poll after an upgrade.
        self._sweeps = alike.filter(jobs__gte=SMALLEST_SWEEP).exclude(fold="")
        self.sizes: dict[str, int] = dict(self._sweeps.values_list("fold", "jobs")) if folds else {}
        self.job_count = jobs.count()

    def __len__(self) -> int:
        return self.job_count - sum(self.sizes.values()) + len(self.sizes)

    def __getitem__(self, part: slice) -> list[models.Job]:
        if self._in_queue_order:
            return InQueueOrder(self._cluster, self._jobs, self.sizes)[part]
        pks = self._sorted_pks(part)
        rows = models.Job.objects.in_bulk(pks)
        return [rows[pk] for pk in pks if pk in rows]

    def _sorted_pks(self, part: slice) -> list[int]:
        if not self.sizes:
            return list(self._jobs.values_list("pk", flat=True)[part])
        order = [str(column) for column in self._jobs.query.order_by]
        names = [f"by_{column.lstrip('-')}" for column in order]
        of_a_job = {name: F(column.lstrip("-")) for name, column in zip(names, order, strict=True)}
        of_a_sweep = {name: _over_a_sweep(column) for name, column in zip(names, order, strict=True)}
        singles = self._jobs.order_by().exclude(fold__in=self._sweeps.values("fold"))
        single_rows = singles.annotate(stand_in=F("pk"), **of_a_job).values_list("stand_in", *names)
        sweep_rows = self._sweeps.annotate(stand_in=Min("pk"), **of_a_sweep).values_list("stand_in", *names)
        directed = [f"-{name}" if column.startswith("-") else name for name, column in zip(names, order, strict=True)]
        return [row[0] for row in sweep_rows.union(single_rows, all=True).order_by(*directed)[part]]

    def sweeps_among(self, rows: Sequence[models.Job], new_since: datetime | None) -> dict[str, Sweep]:
        """By fold, the sweeps for which these rows stand in."""
        folds = [row.fold for row in rows if row.fold in self.sizes]
        sums = {
            "jobs": Count("*"),
            "new_jobs": Count("pk", filter=Q(since__gt=new_since)) if new_since else Value(0),
            "all_devices": _total("devices"),
            "all_millicores": _total("millicores"),
            "oldest": Min("since"),
            "newest": Max("since"),
        }
        by_fold = self._jobs.filter(fold__in=folds).order_by().values("fold").annotate(**sums)
        return {row[0]: Sweep(*row) for row in by_fold.values_list("fold", *sums)}

    def first_inside(self, fold: str) -> list[models.Job]:
        inside = Folded(self._cluster, self._jobs.filter(fold=fold), in_queue_order=self._in_queue_order, folds=False)
        return inside[:MOST_SHOWN_INSIDE]


def _over_a_sweep(column: str) -> Any:
    """What stands for a column of the order, where a sweep is sorted among jobs."""
    name = column.lstrip("-")
    if name in ("devices", "millicores"):
        return _total(name)
    return Max(name) if column.startswith("-") else Min(name)
