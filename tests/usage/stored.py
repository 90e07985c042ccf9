"""Puts use straight into the database, for tests of what reads it."""

from django.utils import timezone

from dashboard.history.use.days import STEP_SECONDS, day_rows, write_days
from dashboard.models import History, UseProgress
from dashboard.records.periods import Period, floor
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
