"""The latest report, a row for each of its records. Columns exist to filter and sort by; `data` has the record."""

from functools import cached_property
from typing import Self, TypeVar

import msgspec
from django.db import models

from dashboard.models.polling import Cluster
from dashboard.records.scope import EVERYTHING, Scope
from integrations import report

RowT = TypeVar("RowT", bound="ReportRow")


class ScopedQuerySet(models.QuerySet[RowT]):
    def visible_to(self, scope: Scope, cluster: Cluster) -> Self:
        """The cluster's rows that this scope may see. Whatever is shown to anyone must come through here."""
        rows = self.filter(cluster_id=cluster.pk or 0)
        return rows if scope.is_admin else rows.filter(self.model.filter_for(scope))

    def countable_by(self, scope: Scope, cluster: Cluster) -> Self:
        """The rows that this scope may add up. A reviewer may count every team's jobs, but not list them."""
        return self.visible_to(EVERYTHING if scope.reviews else scope, cluster)


class ReportRow(models.Model):
    """One encoded record of one cluster."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE)
    key = models.TextField()
    digest = models.CharField(max_length=32)
    data = models.BinaryField()  # JSON, kept as bytes: cluster text may hold a NUL, which Postgres refuses in text

    objects = ScopedQuerySet.as_manager()

    class Meta:
        abstract = True
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="%(class)s_key")]

    def __str__(self) -> str:
        return self.key

    @staticmethod
    def filter_for(scope: Scope) -> models.Q:
        """Matches the rows that someone who is not an admin may see."""
        return models.Q(namespace__in=scope.namespaces or ())


class Job(ReportRow):
    namespace = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    state = models.CharField(max_length=16)
    queue = models.TextField()
    cause = models.CharField(max_length=64)
    action = models.CharField(max_length=16)
    priority = models.BigIntegerField()
    since = models.DateTimeField()
    created = models.DateTimeField()
    devices = models.BigIntegerField()
    millicores = models.BigIntegerField()
    holds_quota = models.BooleanField()
    submitter = models.TextField()
    names = models.TextField()  # of the job, its Workload and its pods, to search
    repeats = models.BooleanField(default=False)  # another scheduler's row for the same object is the one to count
    origin = models.TextField(default="")  # of a copy on a MultiKueue worker: its manager's mark
    hold = models.CharField(max_length=32, db_default="")  # the key of its concern, if it waits for a person
    # While it waits: its name without what varies, and a key that the jobs which may share its row on Waiting have too.
    sweep = models.TextField(db_default="")
    fold = models.CharField(max_length=16, db_default="")

    class Meta(ReportRow.Meta):
        indexes = [
            models.Index(fields=["cluster", "state", "since", "key", "id", "fold", "repeats", "sweep"]),
            models.Index(fields=["cluster", "state", "-devices", "-millicores", "key", "id", "fold", "repeats"]),
            models.Index(fields=["cluster", "state", "queue"]),
            models.Index(fields=["cluster", "state", "namespace"]),
            # It has all that the totals need, so that they never read the rows.
            models.Index(fields=["cluster", "state", "cause", "action", "repeats", "devices", "since", "id"]),
            # And this all that is needed to sum up a sweep.
            models.Index(
                fields=["cluster", "state", "fold", "repeats", "cause", "since", "devices", "millicores", "id"]
            ),
            models.Index(fields=["cluster", "namespace", "name"]),
        ]

    @cached_property
    def record(self) -> report.Job:
        return msgspec.json.decode(self.data, type=report.Job)


class Entrance(ReportRow):
    """A way for one namespace's jobs to reach a queue, such as a LocalQueue."""

    namespace = models.TextField()
    queue = models.TextField()

    class Meta(ReportRow.Meta):
        indexes = [models.Index(fields=["cluster", "queue", "namespace"])]

    @cached_property
    def record(self) -> report.Entrance:
        return msgspec.json.decode(self.data, type=report.Entrance)


class Queue(ReportRow):
    name = models.TextField()
    is_group = models.BooleanField()
    parent = models.TextField(default="")
    fullness = models.FloatField(default=0)  # of the fullest of the quotas that the list of queues shows

    @staticmethod
    def filter_for(scope: Scope) -> models.Q:
        """A reviewer sees every queue and cohort, and a tenant the queues that their namespaces can submit to."""
        if scope.reviews:
            return models.Q()
        entrances = Entrance.objects.filter(
            cluster=models.OuterRef("cluster"), queue=models.OuterRef("name"), namespace__in=scope.namespaces or ()
        )
        return models.Q(models.Exists(entrances), is_group=False)

    @cached_property
    def record(self) -> report.Queue:
        return msgspec.json.decode(self.data, type=report.Queue)


class Flavor(ReportRow):
    @staticmethod
    def filter_for(scope: Scope) -> models.Q:
        """A flavor totals every team's use, so a tenant sees none."""
        return models.Q() if scope.reviews else models.Q(pk__in=[])

    @cached_property
    def record(self) -> report.Flavor:
        return msgspec.json.decode(self.data, type=report.Flavor)


class Node(ReportRow):
    """A node, whose name is the key. It names every team's jobs, so answers/nodes.py gives a reviewer less."""

    @staticmethod
    def filter_for(scope: Scope) -> models.Q:
        return models.Q(pk__in=[])

    @cached_property
    def record(self) -> report.Node:
        return msgspec.json.decode(self.data, type=report.Node)


class Member(ReportRow):
    """A user or group that the cluster places in a namespace, by a label, an annotation or a RoleBinding."""

    namespace = models.TextField()
    source = models.CharField(max_length=16)
    kind = models.CharField(max_length=16)
    name = models.TextField()

    class Meta(ReportRow.Meta):
        indexes = [models.Index(fields=["cluster", "name"])]


class Namespace(ReportRow):
    """Which kinds of new job a scheduler would manage in one namespace."""

    namespace = models.TextField()
    pattern = models.CharField(max_length=32)  # equal for namespaces whose cells are all alike

    @cached_property
    def record(self) -> report.NamespaceCoverage:
        return msgspec.json.decode(self.data, type=report.NamespaceCoverage)


class CoveredObject(ReportRow):
    """An object that exists, with the verdict on whether a scheduler manages it."""

    namespace = models.TextField()
    name = models.TextField()
    verdict = models.CharField(max_length=16)

    class Meta(ReportRow.Meta):
        indexes = [models.Index(fields=["cluster", "verdict"]), models.Index(fields=["cluster", "namespace", "name"])]

    @cached_property
    def record(self) -> report.CoveredObject:
        return msgspec.json.decode(self.data, type=report.CoveredObject)


class Placement(ReportRow):
    """How one pod came to its YuniKorn queue."""

    namespace = models.TextField()
    queue = models.TextField()
    via = models.CharField(max_length=16)
    rule = models.IntegerField()  # 0 for none
    surprising = models.BooleanField()  # rejected, not where it asked to be, or not where the rules put it

    class Meta(ReportRow.Meta):
        indexes = [models.Index(fields=["cluster", "namespace"])]

    @cached_property
    def record(self) -> report.Placement:
        return msgspec.json.decode(self.data, type=report.Placement)


class Finding(ReportRow):
    namespace = models.TextField()  # empty for a finding that only admins see
    rank = models.IntegerField()
    concern = models.CharField(max_length=32, db_default="")  # its key

    @cached_property
    def record(self) -> report.Finding:
        return msgspec.json.decode(self.data, type=report.Finding)
