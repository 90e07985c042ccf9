"""Finds what each channel should hear, in its own scope, and puts what is new in the outbox."""

from collections.abc import Callable, Collection, Iterator
from datetime import timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse
from django.utils import timezone

from dashboard import models
from dashboard.access.grants import Rights, rights_of
from dashboard.access.scope import Scope
from dashboard.history.periods import DAY
from dashboard.models import Channel, Cluster, Notice, Role, StartRequest
from dashboard.sync.bulk import storable
from dashboard.views.tags import job_url
from dashboard.wording.causes import summary
from dashboard.wording.rows import Lines
from integrations.activity import epoch
from integrations.units import duration

EVENTS = {
    "owner": "A job needs its owner",
    "slow": "A job has waited too long",
    "preempted": "A job was preempted",
    "finding": "A new finding",
}
# What comes back within this time is the same event, so that a flapping one is not told again and again.
QUIET = timedelta(hours=1)
_BATCH = 500

Told = tuple[str, str, str]  # the subject, the text and the page


class _Found(NamedTuple):
    subjects: Collection[str]
    words: Callable[[list[str]], Iterator[Told]]


def scope_of(channel: Channel, cluster: Cluster) -> Scope:
    return Rights(Role.TENANT if channel.namespaces else Role.ADMIN, channel.namespaces).scope(cluster.name)


def channels_for(namespace: str, cluster: Cluster) -> list[Channel]:
    """Those through which someone may ask to hear of a job's start."""
    offered = Channel.objects.filter(on_request=True).order_by("name")
    return [each for each in offered if scope_of(each, cluster).sees(namespace)]


def gather(cluster: Cluster) -> None:
    now = timezone.now()
    for channel in Channel.objects.all():
        finder = _Finder(cluster, channel)
        for event in EVENTS:
            found = getattr(finder, event)() if event in channel.events else _Found((), lambda _: iter(()))
            rows = Notice.objects.filter(cluster=cluster, channel=channel, event=event)
            known = dict(rows.values_list("subject", "cleared_at"))
            for batch in _batches([each for each in known if known[each] is None and each not in found.subjects]):
                rows.filter(subject__in=batch).update(cleared_at=now)
            for batch in _batches([each for each in found.subjects if known.get(each)]):
                rows.filter(subject__in=batch).update(cleared_at=None)
            for batch in _batches([each for each in found.subjects if each not in known]):
                _post(cluster, channel, event, found.words(batch))
    _gather_starts(cluster)
    over = Notice.objects.filter(cluster=cluster, cleared_at__lt=now - QUIET)
    over.exclude(event="started", state="due").delete()


def _batches(subjects: list[str]) -> Iterator[list[str]]:
    return (subjects[start : start + _BATCH] for start in range(0, len(subjects), _BATCH))


def _post(cluster: Cluster, channel: Channel, event: str, told: Iterator[Told]) -> None:
    now = timezone.now()
    common = {"cluster": cluster, "channel": channel, "event": event, "made_at": now}
    cleared = now if event == "started" else None
    notices = [
        Notice(subject=s, text=storable(text), path=path, cleared_at=cleared, **common) for s, text, path in told
    ]
    Notice.objects.bulk_create(notices, ignore_conflicts=True)


class _Finder:
    def __init__(self, cluster: Cluster, channel: Channel) -> None:
        self._cluster, self._channel, self._scope = cluster, channel, scope_of(channel, cluster)
        self._waiting = models.Job.objects.visible_to(self._scope, cluster).filter(state="waiting")

    def owner(self) -> _Found:
        return self._jobs(self._waiting.filter(action="owner"), "")

    def slow(self) -> _Found:
        limit = timedelta(minutes=self._channel.wait_minutes)
        lead = f" has waited over {duration(limit.total_seconds())}"
        return self._jobs(self._waiting.filter(since__lte=self._cluster.now - limit), lead)

    def _jobs(self, rows: QuerySet[models.Job], lead: str) -> _Found:
        def words(keys: list[str]) -> Iterator[Told]:
            jobs = {row.key: row.record for row in rows.filter(key__in=keys)}
            queues = models.Queue.objects.visible_to(self._scope, self._cluster)
            lines = Lines(row.record for row in queues.filter(name__in={job.queue for job in jobs.values()}))
            for key, job in jobs.items():
                yield (
                    key,
                    f"{job.ref}{lead}: {summary(job, lines.queue(job), self._scope, self._cluster.now)}",
                    job_url(job),
                )

        return _Found(set(rows.values_list("key", flat=True)), words)

    def preempted(self) -> _Found:
        since = max(epoch(self._channel.created_at) + self._cluster.clock_ahead_seconds, epoch(self._cluster.now) - DAY)
        marks = models.Interval.objects.filter(cluster=self._cluster, kind="preempted", end__gte=since)
        marks = marks if self._scope.is_admin else marks.filter(namespace__in=self._scope.namespaces or ())
        # An interval's key is JOB/preempted-N/FLAVOR.
        times = {key.rpartition("/")[0]: at for key, at in marks.values_list("key", "end")}

        def words(subjects: list[str]) -> Iterator[Told]:
            rows = models.PastJob.objects.visible_to(self._scope, self._cluster)
            lives = {row.key: row.record for row in rows.filter(key__in=[s.rpartition("/")[0] for s in subjects])}
            for subject in subjects:
                if life := lives.get(subject.rpartition("/")[0]):
                    by = next(
                        (e.other for e in life.entries if e.event == "preempted" and e.at == times[subject]), None
                    )
                    whom = f" for {self._scope.name(by)}" if by else ""
                    yield subject, f"{life.ref} was preempted{whom}.", job_url(life)

        return _Found(times, words)

    def finding(self) -> _Found:
        """By code and namespace, since a summary changes with the counts in it."""
        rows = models.Finding.objects.visible_to(self._scope, self._cluster).order_by("-rank", "key")
        found = {f"{row.key.partition('/')[0]}/{row.namespace}": row for row in rows}
        path = f"{reverse('health')}#findings" if self._scope.is_admin else reverse("overview")

        def words(subjects: list[str]) -> Iterator[Told]:
            for subject in subjects:
                finding = found[subject].record
                yield subject, f"{finding.severity.capitalize()}: {finding.summary}", path

        return _Found(found, words)


def _gather_starts(cluster: Cluster) -> None:
    requests = list(StartRequest.objects.filter(cluster=cluster).select_related("user", "channel"))
    for request in requests:
        life = _life_after(cluster, request.job)
        if life and life.state == "waiting":
            continue
        with transaction.atomic():
            told = f"start-{request.pk}"
            allowed = (
                life and request.user.is_active and rights_of(request.user).scope(cluster.name).sees(life.namespace)
            )
            if request.delete()[0] and life and allowed and request.channel in channels_for(life.namespace, cluster):
                record = life.record
                news = "has started" if record.admitted_at is not None else "ended without starting"
                text = f"{record.ref} {news}. {request.user} asked to be told."
                _post(cluster, request.channel, "started", iter([(told, text, job_url(record))]))


def _life_after(cluster: Cluster, key: str) -> models.PastJob | None:
    """A held job goes on as its Workload."""
    rows = models.PastJob.objects.filter(cluster=cluster)
    row = rows.filter(key=key).first()
    if row and row.state == "replaced":
        same = rows.filter(namespace=row.namespace, kind=row.kind, name=row.name).exclude(state="replaced")
        return same.order_by("-created").first()
    return row
