"""The notices about jobs that hold quota for idle GPUs. A job is told of once, until it has done some work again."""

from collections.abc import Iterator
from typing import NamedTuple

from django.db.models import Q

from dashboard.history.use.days import STEP_SECONDS, series_in
from dashboard.history.use.idle import is_long_idle
from dashboard.history.use.running import RunningJob, known_successors, running_jobs
from dashboard.models import Channel, Cluster, Notice
from dashboard.models.bulk import batches, storable
from dashboard.records.periods import Period
from dashboard.records.scope import Scope
from dashboard.wording.successors import successors_words
from integrations.activity import epoch
from integrations.report import Ref
from integrations.units import counted, duration
from integrations.usage.series import ACTIVE

EVENT = "idle-holds-quota"


class IdleNotice(NamedTuple):
    subject: str
    text: str
    ref: Ref


def idle_spells(channel: Channel, scope: Scope, cluster: Cluster) -> dict[str, RunningJob]:
    """The spells that go on, by subject: KIND/NAMESPACE/NAME/START.

    One that has been told goes on through any gap in the samples, after which the job's idle time starts anew.
    """
    standing = Notice.objects.filter(cluster=cluster, channel=channel, event=EVENT, cleared_at=None)
    subjects = (subject.rpartition("/") for subject in standing.values_list("subject", flat=True))
    told_starts = {name: int(start) for name, _, start in subjects}
    now = epoch(cluster.now)
    spells = {}
    for job in running_jobs(cluster, scope):
        name = storable(f"{job.use.ref.kind}/{job.use.ref}")
        told_start = told_starts.get(name)
        if told_start is not None and not _has_ended(job, told_start, cluster):
            spells[f"{name}/{told_start}"] = job
        elif is_long_idle(job.use, now):
            spells[f"{name}/{job.use.idle_since}"] = job
    return spells


def _has_ended(job: RunningJob, start: int, cluster: Cluster) -> bool:
    """Whether the spell that began at this time is over: the job has worked since, or has all new pods."""
    use = job.use
    if use.started > start:
        return True
    if use.idle_seconds is None or use.idle_since == start:
        return False
    since = Period(start - start % STEP_SECONDS + STEP_SECONDS, use.at + STEP_SECONDS)
    for keys in batches(job.keys):
        for series in series_in(cluster.pk, since, Q(job__in=keys)).values():
            if ACTIVE in series.within(*since).states:
                return True
    return False


def idle_notices(spells: dict[str, RunningJob], scope: Scope, cluster: Cluster) -> Iterator[IdleNotice]:
    successors = known_successors(cluster).by_job
    for subject, job in spells.items():
        use = job.use
        owner = f" ({use.submitter})" if use.submitter else ""
        text = f"{use.ref}{owner} holds {counted(use.devices, 'GPU')}, idle for {duration(use.idle_seconds or 0)}."
        if (behind := successors.get(use.ref)) and behind.starts:
            text += f" If it ended, these would start: {successors_words(behind, scope, use.ref.namespace)}."
        yield IdleNotice(subject, text, use.ref)
