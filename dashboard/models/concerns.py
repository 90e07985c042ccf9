"""Findings and holds over time, what admins have said of them, and when each viewer last looked."""

from datetime import datetime
from functools import cached_property
from typing import Self

import msgspec
from django.db import models
from django.utils import timezone

from dashboard.models.accounts import User
from dashboard.models.polling import Cluster
from dashboard.models.report import Queue
from dashboard.records import concerns
from dashboard.records.scope import Scope
from dashboard.records.worsening import Worsening


class ConcernQuerySet(models.QuerySet["Concern"]):
    def visible_to(self, scope: Scope, cluster: Cluster) -> Self:
        """Whoever is no admin sees those of their own namespaces, and the holds that are their queues' own."""
        rows = self.filter(cluster_id=cluster.pk or 0)
        if scope.is_admin:
            return rows
        queues = Queue.objects.visible_to(scope, cluster).values("name")
        of_their_queues = models.Q(is_hold=True, namespace="", queue__in=queues)
        return rows.filter(models.Q(namespace__in=scope.namespaces or ()) | of_their_queues)


class Concern(models.Model):
    """One spell of a finding or a hold. If it goes away and comes back later, that is another row."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    key = models.CharField(max_length=32)
    is_hold = models.BooleanField()
    queue = models.TextField()
    namespace = models.TextField()
    data = models.BinaryField()  # as it was last seen
    # Both are by the cluster's clock.
    first_seen = models.DateTimeField()
    cleared_at = models.DateTimeField(null=True)

    objects = ConcernQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["cluster", "cleared_at", "key"])]

    def __str__(self) -> str:
        return self.key

    @cached_property
    def record(self) -> concerns.Concern:
        return msgspec.json.decode(self.data, type=concerns.Concern)


class Acknowledgement(models.Model):
    """An admin's word that a concern is known. It stays after it has ended, to say why the concern is back."""

    concern = models.OneToOneField(Concern, on_delete=models.CASCADE)
    by = models.TextField()  # a name, so that it outlives the account
    note = models.TextField()
    made_at = models.DateTimeField()
    until = models.DateTimeField()
    extent = models.BinaryField()  # the concern's, when this was made
    worse_at = models.DateTimeField(null=True)
    worse = models.BinaryField(null=True)  # how

    def __str__(self) -> str:
        return f"acknowledgement {self.pk}"

    @staticmethod
    def is_unended() -> models.Q:
        """Matches those that have not run out, and whose concern has not got worse."""
        return models.Q(worse_at=None, until__gt=timezone.now())

    @property
    def ended_at(self) -> datetime | None:
        return self.worse_at or (self.until if self.until <= timezone.now() else None)

    @property
    def acknowledged_extent(self) -> concerns.Extent:
        return msgspec.json.decode(self.extent, type=concerns.Extent)

    @property
    def worsening(self) -> Worsening | None:
        return msgspec.json.decode(self.worse, type=Worsening) if self.worse else None


class Visit(models.Model):
    """One person's latest spell of looking at one cluster."""

    user = models.ForeignKey(User, on_delete=models.CASCADE, db_index=False)
    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    active_at = models.DateTimeField()  # when they last did anything, by this server's clock
    # These two are times of the cluster's data.
    new_since = models.DateTimeField()  # what came later is marked throughout this visit
    seen_through = models.DateTimeField()  # the latest that they have been shown

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "cluster"], name="visit_once")]

    def __str__(self) -> str:
        return f"visit {self.pk}"
