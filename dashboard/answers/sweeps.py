"""The waiting list with each sweep as one row: jobs with like names, in one namespace and queue, for one cause."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Count, FloatField, Max, Min, Q, QuerySet, Sum, Value
from django.db.models.functions import Cast

from dashboard import models
from dashboard.answers.queue_order import InQueueOrder, Place, first_of_each_sweep, whole_rows

SMALLEST_SWEEP = 5
MOST_SHOWN_INSIDE = 20
_FEW = 2000


def _total(column: str) -> Sum:
    return Sum(Cast(column, FloatField()))  # a sum of integers could overflow


def _by_keys_if_few(jobs: QuerySet[models.Job]) -> QuerySet[models.Job]:
    """The same jobs. A search reads every row, so what it finds is looked for only once."""
    pks = list(jobs.order_by().values_list("pk", flat=True)[: _FEW + 1])
    return jobs if len(pks) > _FEW else models.Job.objects.filter(pk__in=pks).order_by(*jobs.query.order_by)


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
        """`jobs` are in the order that `sort` names."""
        jobs = _by_keys_if_few(jobs)
        self._cluster = cluster
        self._jobs = jobs
        self._sort = sort
        self.job_count = jobs.count()
        # A job has no fold until its cluster's first poll after an upgrade.
        by_fold = jobs.exclude(fold="").order_by().values("fold").annotate(jobs=Count("*"))
        self._sweeps = by_fold.filter(jobs__gte=SMALLEST_SWEEP)
        self.sizes: dict[str, int] = dict(self._sweeps.values_list("fold", "jobs")) if folds else {}

    def __len__(self) -> int:
        return self.job_count - sum(self.sizes.values()) + len(self.sizes)

    def __getitem__(self, part: slice) -> list[models.Job]:
        if self._sort == "queue":
            return InQueueOrder(self._cluster, self._jobs, self.sizes)[part]
        if not self.sizes:
            return whole_rows(list(self._jobs.values_list("pk", flat=True)[part]))
        _, stop, _ = part.indices(len(self))
        if self._sort == "size":
            return whole_rows(self._stand_ins(self._largest_places(stop)[part]))
        return whole_rows(self._first_places(stop)[part])

    def _first_places(self, count: int) -> list[int]:
        """The jobs at that many places or more. It reads further down the list only while sweeps leave too few."""
        most_read = count
        while True:
            most_read *= 10
            places = first_of_each_sweep(self._jobs.values_list("pk", "fold")[:most_read], self.sizes)
            if len(places) >= count or most_read >= self.job_count:
                return list(places.values())

    def _largest_places(self, count: int) -> list[Place]:
        """That many places or more, by the devices and then the millicores that each job or sweep asks for."""
        totals = self._sweeps.annotate(all_devices=_total("devices"), all_millicores=_total("millicores"))
        sized: list[tuple[Place, float, float]] = sorted(totals.values_list("fold", "all_devices", "all_millicores"))
        if len(self) > len(self.sizes):
            single_jobs = self._jobs.exclude(fold__in=self._sweeps.values("fold"))
            sized += single_jobs.values_list("pk", "devices", "millicores")[:count]
        return [place for place, *_ in sorted(sized, key=lambda each: each[1:], reverse=True)]

    def _stand_ins(self, places: list[Place]) -> list[int]:
        """The job at each place. A sweep that a poll has just removed is left out."""
        folds = [place for place in places if isinstance(place, str)]
        firsts = first_of_each_sweep(self._jobs.filter(fold__in=folds).values_list("pk", "fold"), folds)
        firsts |= {place: place for place in places if isinstance(place, int)}
        return [firsts[place] for place in places if place in firsts]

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
