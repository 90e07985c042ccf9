"""How the reading of a cluster's Prometheus is going, for Health."""

from django.utils import timezone

from dashboard.history.use.jobs import FRESH_SECONDS
from dashboard.models import Cluster, UseProgress
from dashboard.records.periods import moment
from dashboard.wording.gpu_use import TURN_ON
from integrations.cluster.objects import PODS
from integrations.report import Check
from integrations.units import duration

_NAME = "GPU use"


def use_checks(cluster: Cluster) -> list[Check]:
    """One check of Prometheus itself, and then one for each reason why some jobs are not measured."""
    if not cluster.measures_use:
        return [Check(_NAME, "note", TURN_ON)]
    if PODS.kind in cluster.unread:
        return [Check(_NAME, "problem", "Pods cannot be read, so samples cannot be matched to jobs. See Sources.")]
    progress = UseProgress.objects.filter(cluster_id=cluster.pk).first()
    if progress is None or not (progress.collected_at or progress.error):
        return [Check(_NAME, "note", "Prometheus has not been read yet. That follows the first poll.")]
    return [_prometheus_check(progress), *progress.checks]


def _prometheus_check(progress: UseProgress) -> Check:
    if progress.error or progress.collected_at is None:
        since = progress.unread_from or progress.read_until
        gap = f" The gap from {_time(since)} is filled when it answers." if since else ""
        return Check(_NAME, "problem", progress.error + gap)
    age = (timezone.now() - progress.collected_at).total_seconds()
    text = f"Prometheus was read {duration(age)} ago."
    if age > FRESH_SECONDS:
        return Check(_NAME, "problem", f"{text} Check the poller, or with Celery that a worker takes the chores.")
    if progress.unread_from and progress.unread_until:
        missed = f"{_time(progress.unread_from)} to {_time(progress.unread_until)}"
        return Check(_NAME, "note", f"{text} The time from {missed} is still being read.")
    return Check(_NAME, "ok", text)


def _time(time: int) -> str:
    return f"{moment(time):%Y-%m-%d %H:%M} UTC"
