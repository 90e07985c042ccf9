"""Puts use straight into the database, for tests of what reads it."""

import msgspec
from django.utils import timezone

from dashboard.history.use.days import STEP_SECONDS, day_rows, write_days
from dashboard.models import History, Job, JobUse, UseProgress
from dashboard.records.periods import Period, floor
from integrations.activity import epoch
from integrations.usage.present import PresentUse
from integrations.usage.resources import gpus_in
from integrations.usage.series import ACTIVE, FULLY_BUSY, IDLE, Series


def store_use(cluster, key, start, end, *, devices, busy):
    """Says that so many of a job's devices had samples, and were that busy. Call it after the last poll."""
    history = History.objects.get(cluster=cluster)
    series = Series.empty(start - start % STEP_SECONDS, end, STEP_SECONDS)
    steps = len(series.states)
    series.devices = [devices] * steps
    series.busy = [round(busy * FULLY_BUSY)] * steps
    series.states = [IDLE if busy < 0.05 else ACTIVE] * steps
    write_days(day_rows(cluster.pk, Period(start, end), {key: series}))
    progress = {"read_until": history.through, "due_at": timezone.now(), "collected_at": timezone.now()}
    first = {**progress, "rolled_until": floor("hour", history.began)}
    UseProgress.objects.update_or_create(cluster=cluster, defaults=progress, create_defaults=first)


def measuring(settings):
    """Has the cluster count as one whose use is measured, as the demo does without any address."""
    settings.CLUSTERS = {"default": {**settings.OPTIONS, "demo": True}}


def store_present(name, **figures):
    """Says what the GPUs of each running row of a job are doing, as of the last poll."""
    for row in Job.objects.filter(name=name, holds_quota=True):
        store_present_of(row, **figures)


def store_present_of(row, **figures):
    job = row.record
    at = History.objects.get(cluster=row.cluster).through
    known = {"devices": gpus_in(job.requests), "started": epoch(job.since), "at": at, "queue": job.queue}
    use = PresentUse(key=job.key, ref=job.ref, submitter=job.submitter, **known | figures)
    columns = {"namespace": row.namespace, "digest": "", "data": msgspec.json.encode(use)}
    JobUse.objects.update_or_create(cluster=row.cluster, key=row.key, defaults=columns)
