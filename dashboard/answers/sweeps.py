"""The waiting list with each sweep as one row: jobs with like names, in one namespace and queue, for one cause."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, FloatField, Max, Min, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast

from dashboard import models
from dashboard.answers.queue_order import InQueueOrder, Place, first_of_each_sweep, whole_rows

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
    """Some waiting jobs, to page through. A sweep takes one place, and its first job stands in for it there.

    That is the job's own place, unless the order is by size: then the sweep's total counts.
    """

    def __init__(self, cluster: models.Cluster, jobs: QuerySet[models.Job], sort: str, *, folds: bool = True) -> None:
        """`jobs` are in the order that `sort` names. All their keys are read, but only a page of rows."""
        self._cluster = cluster
        self._jobs = jobs
        self._sort = sort
        self._pks_and_folds = list((jobs.order_by() if sort == "queue" else jobs).values_list("pk", "fold"))
        self.job_count = len(self._pks_and_folds)
        counts = Counter(fold for _, fold in self._pks_and_folds) if folds else {}
        # A job has no fold until its cluster's first poll after an upgrade.
        self.sizes = {fold: count for fold, count in counts.items() if fold and count >= SMALLEST_SWEEP}

    def __len__(self) -> int:
        return self.job_count - sum(self.sizes.values()) + len(self.sizes)

    def __getitem__(self, part: slice) -> list[models.Job]:
        if self._sort == "queue":
            return InQueueOrder(self._cluster, self._jobs, self.sizes)[part]
        places = first_of_each_sweep(self._pks_and_folds, self.sizes)
        if self._sort == "size" and self.sizes:
            sizes = self._total_sizes()
            places = dict(sorted(places.items(), key=lambda place: sizes.get(place[0], (0, 0)), reverse=True))
        return whole_rows(list(places.values())[part])

    def _total_sizes(self) -> dict[Place, tuple[int, int]]:
        """The devices and millicores that each job or sweep asks for."""
        totals: dict[Place, tuple[int, int]] = {}
        for pk, fold, devices, millicores in self._jobs.values_list("pk", "fold", "devices", "millicores"):
            place = fold if fold in self.sizes else pk
            devices_so_far, millicores_so_far = totals.get(place, (0, 0))
            totals[place] = devices_so_far + devices, millicores_so_far + millicores
        return totals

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
        inside = Folded(self._cluster, self._jobs.filter(fold=fold), self._sort, folds=False)
        return inside[:MOST_SHOWN_INSIDE]
