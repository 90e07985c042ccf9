"""Waiting jobs by queue, and in each by position. A position is kept in the queue's row, so no query can sort by it."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from math import inf

from django.db.models import Count, QuerySet

from dashboard import models
from dashboard.models.bulk import batches

Place = int | str  # in a list: a job's primary key, or the fold of a sweep


class InQueueOrder:
    """Some waiting jobs, to page through. Those with no position follow their queue's others, by priority and age."""

    def __init__(self, cluster: models.Cluster, jobs: QuerySet[models.Job], sweeps: Collection[str] = ()) -> None:
        """Of each fold in `sweeps`, only the first job is listed."""
        self._cluster = cluster
        self._jobs = jobs
        self._sweeps = sweeps
        self._counts: Counter[str] = Counter()
        for queue, fold, count in jobs.values_list("queue", "fold").annotate(Count("pk")).order_by("queue"):
            self._counts[queue] += 1 if fold in sweeps else count

    def __len__(self) -> int:
        return sum(self._counts.values())

    def __iter__(self) -> Iterator[models.Job]:
        for queue in self._counts:
            for batch in batches(self._line(queue)):
                yield from whole_rows(batch)

    def __getitem__(self, part: slice) -> list[models.Job]:
        """Reads only the queues that reach into this part."""
        start, stop, _ = part.indices(len(self))
        wanted: list[int] = []
        passed = 0
        for queue, count in self._counts.items():
            if passed < stop and passed + count > start:
                wanted += self._line(queue)[max(0, start - passed) : stop - passed]
            passed += count
        return whole_rows(wanted)

    def _line(self, queue: str) -> list[int]:
        """The primary keys of one queue's jobs, in order."""
        row = models.Queue.objects.filter(cluster=self._cluster, key=f"queue/{queue}").first()
        positions = {key: position for position, key in enumerate(row.record.order if row else ())}
        by_priority = self._jobs.filter(queue=queue).order_by("-priority", "created", "key")
        jobs = by_priority.values_list("pk", "key", "fold", named=True)
        in_order = sorted(jobs, key=lambda job: positions.get(job.key, inf))
        return list(first_of_each_sweep(((job.pk, job.fold) for job in in_order), self._sweeps).values())


def first_of_each_sweep(pks_and_folds: Iterable[tuple[int, str]], sweeps: Collection[str]) -> dict[Place, int]:
    """The primary key of the job at each place of a list in which each of these folds takes one, in order."""
    places: dict[Place, int] = {}
    for pk, fold in pks_and_folds:
        places.setdefault(fold if fold in sweeps else pk, pk)
    return places


def whole_rows(pks: list[int]) -> list[models.Job]:
    """Reads jobs' rows, in this order. One that a poll has just removed is left out."""
    rows = models.Job.objects.in_bulk(pks)
    return [rows[pk] for pk in pks if pk in rows]
