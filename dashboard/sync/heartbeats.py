"""Whether anything is doing the work that is not polling: the runs, and the chores."""

from datetime import timedelta

from django.conf import settings
from django.utils import timezone

from dashboard.config.queues import CHORES, RUNS
from dashboard.models import Heartbeat

NOTED_EVERY = timedelta(seconds=10)
RUNS_SILENCE = timedelta(seconds=30)
CHORES_SILENCE = timedelta(minutes=5)  # beyond the interval. One chore can take minutes, when it has much to catch up


def note_worker(queue: str) -> None:
    """Stores that a worker serves this queue, unless that was stored just now."""
    now = timezone.now()
    if not Heartbeat.objects.filter(queue=queue, seen_at__range=(now - NOTED_EVERY, now)).exists():
        Heartbeat.objects.update_or_create(queue=queue, defaults={"seen_at": now})


def has_worker(queue: str) -> bool:
    silence = RUNS_SILENCE if queue == RUNS else CHORES_SILENCE + timedelta(seconds=settings.POLL_SECONDS)
    return Heartbeat.objects.filter(queue=queue, seen_at__gt=timezone.now() - silence).exists()


def served_queues() -> dict[str, bool]:
    """Whether each queue has a worker. Without Celery the chores have no queue: a poller does them."""
    queues = (RUNS, CHORES) if settings.OPTIONS["no_poller"] else (RUNS,)
    return {queue: has_worker(queue) for queue in queues}
