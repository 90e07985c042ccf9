"""One job's past: its runs, its times and its timeline.

A row in the state "replaced" covers the time for which a job was held. The row of its Workload carries on from there,
so lists leave it out.
"""

from itertools import accumulate
from typing import NamedTuple

from django.db.models import QuerySet

from dashboard import models
from dashboard.records.job_history import JobHistory
from dashboard.records.scope import Scope
from dashboard.wording.history import entry_words
from integrations.report import Ref


class Times(NamedTuple):
    """A job, with the seconds for which it waited and ran. None is unknown, or never."""

    job: JobHistory
    waited: int | None
    ran: int | None


class TimelineEntry(NamedTuple):
    at: int
    event: str
    text: str


def runs_of(scope: Scope, cluster: models.Cluster, ref: Ref) -> QuerySet[models.PastJob]:
    """Every row that history has for objects of this name, the newest first."""
    rows = models.PastJob.objects.visible_to(scope, cluster)
    return rows.filter(namespace=ref.namespace, kind=ref.kind, name=ref.name).order_by("-created", "-pk")


def find_run(scope: Scope, cluster: models.Cluster, ref: Ref, workload: str) -> models.PastJob | None:
    """The run that had this Workload, or else the latest."""
    runs = runs_of(scope, cluster, ref).exclude(state="replaced")
    named = runs.filter(workload=workload).first() if workload else None
    return named or runs.first()


def other_runs(scope: Scope, cluster: models.Cluster, ref: Ref, run: models.PastJob, most: int) -> list[JobHistory]:
    """The latest other runs of objects that had this name."""
    runs = runs_of(scope, cluster, ref).exclude(state="replaced").exclude(pk=run.pk)
    return [row.record for row in runs[:most]]


def times_of(job: JobHistory, now: int) -> Times:
    """A job that waits has its present wait, as on the waiting list. Any other has its wait for the first start."""
    waited = job.waited_seconds if job.waiting_since is None else now - job.waiting_since
    ran = job.ran_seconds if job.running_since is None else now - job.running_since
    return Times(job, waited, ran)


def timeline(scope: Scope, cluster: models.Cluster, ref: Ref, key: str) -> list[TimelineEntry]:
    """What has happened to a job, including the time for which it was held before it had this Workload."""
    run = models.PastJob.objects.visible_to(scope, cluster).filter(key=key).first()
    if run is None:
        return []
    replaced = runs_of(scope, cluster, ref).filter(state="replaced")
    held = replaced.filter(created__lte=run.created, gone_at__gte=run.created).first()
    # The last entry of the one, and the first of the other, only mark the change from one row to the next.
    while_held = held.record.entries[:-1] if held else []
    entries = [*while_held, *run.record.entries[1:]] if while_held else run.record.entries
    # Entries are in the order in which they must have happened, though a wait's time may have been a guess.
    times = accumulate((entry.at for entry in entries), max)
    return [
        TimelineEntry(at, entry.event, entry_words(entry, run.record, scope.at(entry.at)))
        for at, entry in zip(times, entries, strict=True)
    ]
