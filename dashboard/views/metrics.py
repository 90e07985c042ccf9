"""/metrics, from the database. No label takes a value that a tenant can invent."""

import hmac
from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple

import msgspec
from django.conf import settings
from django.db.models import Count, Min, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from dashboard import models
from dashboard.access.credentials import digest, use_token
from dashboard.access.grants import rights_of_token
from dashboard.access.middleware import bearer, unauthorised
from dashboard.concerns.acknowledged import acknowledged_now
from dashboard.history.recorder import jobs_read_at
from dashboard.multikueue.copies import managers_of
from dashboard.records.concerns import Acknowledged
from dashboard.sync.heartbeats import served_queues
from dashboard.sync.workforce import current_workforce
from dashboard.views.unacknowledged import unacknowledged_objects, unacknowledged_sources
from integrations.cluster.quantity import Amounts, to_units

MAX_QUEUES = 1000  # in each cluster; the rest, and those that do not exist, count as ""
# The gauges of each cluster: the help text, and then the labels that follow `cluster`.
_GAUGES = {
    "waiting_jobs": ("Jobs that wait.", "queue", "cause", "action", "manager"),
    "waiting_resources": ("What they ask for, in cores, bytes or units.", "queue", "cause", "resource", "manager"),
    "oldest_wait_seconds": ("The longest wait, when jobs were last read.", "queue"),
    "findings": ("Findings.", "code", "severity"),
    "disagreements": ("Waiting jobs whose explanation is at odds with Kueue's current message.",),
    "stranded_objects": ("Objects that are held and will never start.",),
    "leaking_objects": ("Objects whose pods run without admission.",),
    "poll_ok": ("Whether the latest poll was stored.",),
    "poll_age_seconds": ("The time since a poll was last stored.",),
    "poll_duration_seconds": ("How long that poll took.",),
    "failing_sources": ("Kinds that it could not read.",),
    # What the alerts go by: some of the above, without what admins have acknowledged.
    "unacknowledged_waiting_jobs": (
        "Jobs that wait, outside acknowledged holds.",
        "queue",
        "cause",
        "action",
        "manager",
    ),
    "unacknowledged_oldest_wait_seconds": ("The longest wait outside acknowledged holds.", "queue"),
    "unacknowledged_findings": ("Findings that are not acknowledged.", "code", "severity"),
    "unacknowledged_stranded_objects": ("Stranded objects that are not acknowledged.",),
    "unacknowledged_leaking_objects": ("Leaking objects that are not acknowledged.",),
    "unacknowledged_failing_sources": ("Failing sources that are not acknowledged.",),
}


class _Sample(NamedTuple):
    gauge: str  # a key of _GAUGES
    labels: tuple[str, ...]
    value: float


class _Group(NamedTuple):
    """The waiting jobs that are alike in the first five fields."""

    queue: str
    cause: str
    action: str
    origin: str
    hold: str
    jobs: int
    oldest: datetime


class _Requests(msgspec.Struct):
    """The one field of a stored job that is needed here. To decode them whole would be slow."""

    requests: Amounts = {}


def metrics(request: HttpRequest) -> HttpResponse:
    """Answers the metrics token, or an admin's."""
    secret = bearer(request)
    if not secret:
        return unauthorised(request, "Send a token, as: Authorization: Bearer TOKEN")
    if not _is_metrics_token(secret):
        token = use_token(request, secret)
        if token is None:
            return unauthorised(request, "The token is wrong, expired or revoked.")
        if rights_of_token(token).role != models.Role.ADMIN:
            return HttpResponse("Not found.\n", "text/plain", 404)
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_Collector())
    return HttpResponse(generate_latest(registry), CONTENT_TYPE_PLAIN_0_0_4, headers={"Cache-Control": "no-store"})


def _is_metrics_token(secret: str) -> bool:
    return bool(settings.METRICS_TOKEN) and hmac.compare_digest(digest(secret), digest(settings.METRICS_TOKEN))


class _Collector:
    def collect(self) -> Iterator[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"queuesight_{name}", text, labels=["cluster", *labels])
            for name, (text, *labels) in _GAUGES.items()
        }
        errors = CounterMetricFamily("queuesight_poll_errors", "Polls that failed.", labels=["cluster"])
        for cluster in models.Cluster.all_known():
            if cluster.is_polled:
                errors.add_metric([cluster.name], cluster.poll_errors)
                for sample in _cluster_samples(cluster):
                    gauges[sample.gauge].add_metric([cluster.name, *sample.labels], sample.value)
        yield from gauges.values()
        yield errors
        failing = models.Channel.objects.exclude(error="").count()
        yield GaugeMetricFamily("queuesight_failing_channels", "Notification channels whose last send failed.", failing)
        yield from _workers()


def _workers() -> Iterator[Metric]:
    """The metrics of the workers. Those about polls are there only if Celery does the polling."""
    served = GaugeMetricFamily("queuesight_background_worker_up", "Whether a worker does this work.", labels=["work"])
    for queue, is_served in served_queues().items():
        served.add_metric([queue], is_served)
    yield served
    workforce = current_workforce()
    if workforce is None:
        return
    yield GaugeMetricFamily("queuesight_workers_up", "Whether beat's tasks reach a worker.", not workforce.is_down)
    yield GaugeMetricFamily("queuesight_workers_short", "Whether polls are late for want of one.", workforce.is_short)
    yield GaugeMetricFamily("queuesight_workers_needed", "Worker processes needed.", workforce.processes_needed)
    delays = GaugeMetricFamily("queuesight_poll_delay_seconds", "How late polls begin.", labels=["cluster"])
    for name, seconds in workforce.delay_seconds.items():
        delays.add_metric([name], seconds)
    yield delays


def _cluster_samples(cluster: models.Cluster) -> Iterator[_Sample]:
    """One cluster's gauges. Until it has been read, its figures are absent rather than zero."""
    yield _Sample("poll_ok", (), bool(cluster.polled_at and not cluster.error))
    if cluster.polled_at is None:
        return
    yield _Sample("poll_age_seconds", (), max(0, (timezone.now() - cluster.polled_at).total_seconds()))
    yield _Sample("poll_duration_seconds", (), cluster.poll_took_seconds or 0)
    yield _Sample("failing_sources", (), len(cluster.failing_sources))
    yield _Sample("disagreements", (), cluster.about.disagreements)
    acknowledged = acknowledged_now(cluster)
    yield from _finding_samples(cluster, acknowledged)
    yield from _waiting_samples(cluster, acknowledged)


def _finding_samples(cluster: models.Cluster, acknowledged: Acknowledged) -> Iterator[_Sample]:
    """The gauges about findings, and about the objects and sources that some of them tell of."""
    findings = [row.record for row in models.Finding.objects.filter(cluster=cluster)]
    unacknowledged = [finding for finding in findings if not acknowledged.has_finding(finding)]
    for gauge, counted in ("findings", findings), ("unacknowledged_findings", unacknowledged):
        for labels, count in Counter((finding.code, finding.severity) for finding in counted).items():
            yield _Sample(gauge, labels, count)
    for verdict in ("stranded", "leaking"):
        objects = models.CoveredObject.objects.filter(cluster=cluster, verdict=verdict)
        yield _Sample(f"{verdict}_objects", (), objects.count())
        count = unacknowledged_objects(cluster, verdict, findings, acknowledged)
        yield _Sample(f"unacknowledged_{verdict}_objects", (), count)
    yield _Sample("unacknowledged_failing_sources", (), unacknowledged_sources(cluster, findings, acknowledged))


def _waiting_samples(cluster: models.Cluster, acknowledged: Acknowledged) -> Iterator[_Sample]:
    """The gauges about one cluster's waiting jobs."""
    jobs = models.Job.objects.filter(cluster=cluster, state="waiting")
    counted_once = Count("pk", filter=Q(repeats=False))  # a job that waits under both schedulers counts under Kueue
    alike = jobs.values_list("queue", "cause", "action", "origin", "hold")
    groups = [_Group._make(group) for group in alike.annotate(jobs=counted_once, oldest=Min("since")).order_by()]
    existing = set(models.Queue.objects.filter(cluster=cluster, is_group=False).values_list("name", flat=True))
    # The label of each queue, and of each origin. Whatever is not listed gets "".
    queues = {name: name for name in sorted(existing & {group.queue for group in groups})[:MAX_QUEUES]}
    managers = {manager.origin: manager.name for manager in managers_of(cluster)}
    read_at = jobs_read_at(cluster)
    yield from _count_samples(groups, queues, managers, read_at)
    unacknowledged = [group for group in groups if group.hold not in acknowledged.keys]
    for sample in _count_samples(unacknowledged, queues, managers, read_at):
        yield sample._replace(gauge=f"unacknowledged_{sample.gauge}")
    yield from _resource_samples(cluster, jobs, queues, managers)


def _count_samples(
    groups: list[_Group], queues: Mapping[str, str], managers: Mapping[str, str], read_at: datetime
) -> Iterator[_Sample]:
    """The number of waiting jobs for each set of labels, and the longest wait in each queue."""
    counts: Counter[tuple[str, ...]] = Counter()
    longest_waits: dict[str, float] = {}
    for group in groups:
        queue = queues.get(group.queue, "")
        counts[queue, group.cause, group.action, managers.get(group.origin, "")] += group.jobs
        longest_waits[queue] = max(longest_waits.get(queue, 0), (read_at - group.oldest).total_seconds())
    for labels, count in counts.items():
        yield _Sample("waiting_jobs", labels, count)
    for queue, seconds in longest_waits.items():
        yield _Sample("oldest_wait_seconds", (queue,), seconds)


def _resource_samples(
    cluster: models.Cluster, jobs: QuerySet[models.Job], queues: Mapping[str, str], managers: Mapping[str, str]
) -> Iterator[_Sample]:
    """What the jobs ask for, of cpu, memory and the resources that some flavor has quota of."""
    resources = {"cpu", "memory"}
    for flavor in models.Flavor.objects.filter(cluster=cluster):
        resources.update(flavor.record.nominal)
    decode = msgspec.json.Decoder(_Requests).decode
    asked: Counter[tuple[str, str, str, str]] = Counter()
    rows = jobs.filter(repeats=False).values_list("queue", "cause", "origin", "data")
    for queue, cause, origin, data in rows.iterator(5000):
        for resource, amount in decode(data).requests.items():
            if resource in resources:
                asked[queues.get(queue, ""), cause, resource, managers.get(origin, "")] += amount
    for (queue, cause, resource, manager), amount in asked.items():
        yield _Sample("waiting_resources", (queue, cause, resource, manager), to_units(resource, amount))
