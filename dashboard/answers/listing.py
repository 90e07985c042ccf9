"""Stored jobs, joined with their queues and worded for the viewer."""

from collections.abc import Iterable
from dataclasses import dataclass

from dashboard import models
from dashboard.answers.likely_wait import LikelyWaits
from dashboard.answers.rows import JsonRow
from dashboard.records.lines import Lines
from dashboard.records.scope import Scope
from dashboard.wording.causes import summary
from integrations.report import Job


@dataclass(frozen=True)
class ListedJob:
    """A job as a list shows it, with the sentence that says how it stands."""

    job: Job
    summary: str
    position: int | None  # in its queue
    likely: JsonRow | None = None  # its likely wait, if waiting may start it
    counterpart: "ListedJob | None" = None  # its row under a later scheduler, if it waits there too


def lines_for(scope: Scope, cluster: models.Cluster, jobs: Iterable[Job] | None = None) -> Lines:
    """Loads the queues of these jobs, or with none given every queue in scope."""
    queues = models.Queue.objects.visible_to(scope, cluster).filter(is_group=False)
    if jobs is not None:
        queues = queues.filter(name__in={job.queue for job in jobs} or {""})
    return Lines(row.record for row in queues)


def list_jobs(
    scope: Scope, cluster: models.Cluster, rows: Iterable[models.Job], lines: Lines | None = None
) -> list[ListedJob]:
    """Gives each job its sentence, its position and its likely wait. Pass `lines` if the queues are already loaded."""
    jobs = [row.record for row in rows]
    counterparts = _waiting_counterparts(scope, cluster, jobs)
    lines = lines or lines_for(scope, cluster, [*jobs, *counterparts.values()])
    now = cluster.as_of
    waits = LikelyWaits(cluster).of_jobs([job for job in jobs if job.state == "waiting" and job.action == "wait"])

    def listed(job: Job) -> ListedJob:
        counterpart = None if job.repeats else counterparts.get(job.counterpart)
        text = summary(job, lines.queue(job), scope, now)
        return ListedJob(
            job, text, lines.position(job), waits.get(job.key), listed(counterpart) if counterpart else None
        )

    return list(map(listed, jobs))


def _waiting_counterparts(scope: Scope, cluster: models.Cluster, jobs: list[Job]) -> dict[str, Job]:
    """By key, the rows that say why these jobs wait under a later scheduler. Lists leave those rows out."""
    keys = {job.counterpart for job in jobs if job.counterpart}
    rows = models.Job.objects.visible_to(scope, cluster).filter(key__in=keys, state="waiting", repeats=True)
    return {row.key: row.record for row in rows}
