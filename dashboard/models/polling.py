"""A cluster, and what the next poll of it needs."""

from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

import msgspec
from django.conf import settings
from django.db import models
from django.utils import timezone

from dashboard.config.prometheus import measures_use
from integrations.report import SourceHealth, Summary


class Cluster(models.Model):
    """A cluster that is or was polled, and how its latest poll went."""

    name = models.CharField(max_length=253, unique=True)
    uid = models.TextField(default="")  # what it is known by, whatever its name. Empty until it has been read
    is_default = models.BooleanField(default=False)  # the one that a grant means if it names no cluster
    set_aside_at = models.DateTimeField(null=True)  # when its name went to another cluster
    server_started_at = models.DateTimeField(null=True)  # of the latest server that has read it
    context = models.TextField(default="")  # of the kubeconfig, through which that server did
    # A poll takes the lease by raising its number, and may store its result only if the number has not moved since.
    lease_number = models.BigIntegerField(default=0)
    lease_until = models.DateTimeField(null=True)
    polled_at = models.DateTimeField(null=True)  # when a poll was last stored
    read_at = models.DateTimeField(null=True)  # the time that its data describes: for a recording, long before
    frozen = models.BooleanField(default=False)  # a recording, in which time stands still
    clock_ahead_seconds = models.IntegerField(default=0)  # the cluster's, of ours
    recent_polls = models.JSONField(default=list)  # the latest first
    poll_errors = models.BigIntegerField(default=0)  # ever
    poll_took_seconds = models.FloatField(null=True)
    error = models.TextField(blank=True)  # of the latest poll, if it failed
    failed_at = models.DateTimeField(null=True)
    failures = models.BinaryField(default=b"[]")  # the sources for lack of which the latest poll was not stored
    lost_since = models.JSONField(
        default=dict
    )  # by source, the timestamp from which it has kept polls from being stored
    namespaces_read_at = models.DateTimeField(null=True)  # the start of the latest such read, stored or not
    summary = models.BinaryField(default=b"{}")
    snapshot_header = models.JSONField(default=dict)
    doubts = models.JSONField(default=list)  # what seemed to be missing at the last poll, for the next to confirm
    origin = models.TextField(default="")  # of a MultiKueue manager: the mark on the copies that it sends

    def __str__(self) -> str:
        return self.name

    @classmethod
    def all_known(cls) -> list["Cluster"]:
        """The configured clusters, polled yet or not, and then the others that have left a history behind."""
        stored = {cluster.name: cluster for cluster in cls.objects.defer("doubts").order_by("name")}
        configured = [stored.pop(name, None) or cls(name=name) for name in settings.CLUSTERS]
        return [*configured, *(cluster for cluster in stored.values() if cluster.polled_at)]

    @property
    def is_polled(self) -> bool:
        return self.name in settings.CLUSTERS

    @property
    def options(self) -> dict[str, Any]:
        return dict(settings.CLUSTERS.get(self.name, settings.OPTIONS))

    @property
    def measures_use(self) -> bool:
        """Whether it has a Prometheus, from which the use of its GPUs is read."""
        return self.is_polled and measures_use(self.options)

    @cached_property
    def about(self) -> Summary:
        """The summary of the cluster's latest stored report."""
        return msgspec.json.decode(self.summary, type=Summary)

    @property
    def now(self) -> datetime:
        """The present time by the cluster's clock."""
        if self.frozen and self.read_at:
            return self.read_at
        return timezone.now() + timedelta(seconds=self.clock_ahead_seconds)

    @cached_property
    def lost_sources(self) -> list[SourceHealth]:
        """The sources whose failure kept the latest poll from being stored."""
        return msgspec.json.decode(self.failures, type=list[SourceHealth])

    @property
    def sources(self) -> list[SourceHealth]:
        """Every source, as the last stored poll found it unless it has failed since."""
        lost = {source.name: source for source in self.lost_sources}
        stored = [lost.pop(source.name, source) for source in self.about.sources]
        return [*stored, *lost.values()]

    @property
    def failing_sources(self) -> list[SourceHealth]:
        return [source for source in self.sources if source.error]

    @property
    def unread(self) -> list[str]:
        """The kinds that the latest poll could not read."""
        kinds = (source.kind or source.name for source in self.failing_sources)
        return list(dict.fromkeys((*self.about.unread, *kinds)))

    @property
    def oldest_read_at(self) -> datetime | None:
        """When the oldest data in the answers was read. A poll that went on without a source used its older objects."""
        kept = [source.read_at for source in self.about.sources if source.error and source.count]
        return min(filter(None, (self.read_at, *kept)), default=None)

    @property
    def has_old_rows(self) -> bool:
        """Whether any of the stored rows rest on data that is not current."""
        return self.read_at is not None and not (self.is_current and self.oldest_read_at == self.read_at)

    @property
    def stale_at(self) -> datetime | None:
        """When the next stored poll is well overdue, or None before the first."""
        allowed = timedelta(seconds=3 * settings.POLL_SECONDS + 2 * (self.poll_took_seconds or 0) + 30)
        return None if self.polled_at is None else self.polled_at + allowed

    @property
    def is_stale(self) -> bool:
        return self.stale_at is not None and timezone.now() > self.stale_at

    @property
    def is_being_polled(self) -> bool:
        """Whether a poll is under way, which shows that its poller is alive."""
        return self.lease_until is not None and self.lease_until > timezone.now()

    @property
    def is_current(self) -> bool:
        """Whether what is stored can be taken for the present."""
        return self.is_polled and self.polled_at is not None and not (self.error or self.is_stale)

    @property
    def namespaces_known_at(self) -> datetime | None:
        """By this server's clock, the latest time at which it is known which namespace had each name."""
        return self.namespaces_read_at or self.polled_at

    def may_have_changed_hands_by(self, time: datetime) -> bool:
        """Whether, for all that can be told, a name in the stored rows was another team's or cluster's by then."""
        known_at = self.namespaces_known_at
        is_unwatched = self.is_polled and not (self.is_current or self.frozen)
        return is_unwatched and known_at is not None and time > known_at

    @property
    def as_of(self) -> datetime:
        """Up to when a job is known to have waited or run."""
        if self.is_current or self.read_at is None:
            return self.now
        return self.read_at


class StoredSource(models.Model):
    """A kind's head, or a part of its objects, in the stored snapshot. With it, any worker can take the next poll."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    key = models.CharField(max_length=512)
    schema = models.IntegerField()
    state = models.JSONField()  # its resourceVersion, time and error
    digest = models.CharField(max_length=32)
    items = models.BinaryField()  # msgpack

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="source_key")]

    def __str__(self) -> str:
        return self.key
