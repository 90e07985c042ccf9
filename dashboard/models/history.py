"""What outlives the objects. Times are whole seconds since the epoch, by the cluster's clock."""

from functools import cached_property
from typing import cast

import msgspec
from django.db import models

from dashboard.models.polling import Cluster
from dashboard.models.report import ReportRow
from dashboard.records.estimates import Doubt, Obstacle, Outlook
from dashboard.records.job_history import JobHistory
from dashboard.records.levels import Alteration
from dashboard.records.periods import HOUR
from dashboard.records.scope import Scope


class History(models.Model):
    """How far a cluster's history reaches."""

    cluster = models.OneToOneField(Cluster, on_delete=models.CASCADE)
    began = models.BigIntegerField()
    through = models.BigIntegerField()  # the latest poll that read every scheduler's jobs
    rolled_until = models.BigIntegerField()  # totals are stored for every whole hour, day and month before this
    exact_from = models.BigIntegerField(default=0)  # intervals and hours before this are pruned
    kept_from = models.BigIntegerField(default=0)  # and everything before this
    simulated = models.BooleanField(default=False)
    levels = models.BinaryField(default=b"{}")  # a Levels, as JSON

    def __str__(self) -> str:
        return f"history of cluster {self.cluster_id}"

    @property
    def lags(self) -> bool:
        """Whether the roll-ups have fallen behind the polls."""
        return self.through - self.rolled_until > 3 * HOUR


class Interval(models.Model):
    """One stored Span."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    key = models.TextField()
    kind = models.CharField(max_length=16)
    queue = models.TextField()
    namespace = models.TextField()
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()  # a Span, as JSON
    # The key of a reservation's job. Any other kind has null, which keeps it out of the index.
    job = models.TextField(null=True)  # noqa: DJ001

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="interval_key")]
        indexes = [
            models.Index(fields=["cluster", "kind", "end"]),
            models.Index(fields=["cluster", "job"], condition=models.Q(job__isnull=False), name="interval_job"),
        ]

    def __str__(self) -> str:
        return self.key


class Total(models.Model):
    """A Tally for an hour, a day or a month. Once it is written, only an abandonment can be taken back."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    grouping = models.CharField(max_length=16)
    grain = models.CharField(max_length=8)
    queue = models.TextField()
    pool = models.TextField()
    namespace = models.TextField()
    team = models.TextField()
    flavor = models.TextField()
    resource = models.TextField()
    submitter = models.TextField(db_default="")
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    nominal = models.FloatField()
    reserved = models.FloatField()
    borrowed = models.FloatField()
    unused = models.FloatField()
    elsewhere = models.FloatField(db_default=0)
    occupied = models.FloatField(db_default=0)
    borrowing_seconds = models.BigIntegerField()
    started = models.IntegerField()
    abandoned = models.IntegerField()
    preemptions = models.IntegerField()
    preempted = models.FloatField()
    unmet_quota = models.FloatField()
    unmet_short = models.FloatField()
    unmet_too_big = models.FloatField(db_default=0)
    unmet_other = models.FloatField()
    allocatable = models.FloatField()
    unmanaged = models.FloatField()
    node_seconds = models.IntegerField()
    peak = models.FloatField()
    still_waiting = models.IntegerField()
    cohort = models.TextField()
    detail = models.BinaryField()  # a Detail, as msgpack
    is_split = models.BooleanField(db_default=False)  # a namespace's total, which is stored by submitter too

    class Meta:
        indexes = [
            models.Index(fields=["cluster", "grouping", "grain", "start", "resource"]),
            models.Index(fields=["cluster", "grouping", "grain", "queue", "start"]),
        ]

    def __str__(self) -> str:
        return f"{self.grain} of {self.queue}"


class PastJob(ReportRow):
    """One job's history, from when it is first seen. `digest` tells whether the report's row for it has changed."""

    namespace = models.TextField()
    kind = models.TextField()
    name = models.TextField()
    workload = models.TextField()
    family = models.TextField()  # its name without the numbered parts, which earlier runs share
    queue = models.TextField()
    state = models.CharField(max_length=16)  # "replaced" once a held job has its Workload
    created = models.BigIntegerField()
    started = models.BigIntegerField(null=True)
    ran_seconds = models.BigIntegerField(null=True)
    gone_at = models.BigIntegerField(null=True)
    devices = models.BigIntegerField()
    limited = models.BooleanField()  # it has a limit on its run time
    millicores = models.BigIntegerField(db_default=0)
    waiting_since = models.BigIntegerField(null=True)
    running_since = models.BigIntegerField(null=True)
    waited_seconds = models.BigIntegerField(null=True)
    repeats = models.BooleanField(db_default=False)
    shape = models.TextField(db_default="")  # the key of a JobShape
    submitter = models.TextField(db_default="")  # in lower case
    names = models.TextField(db_default="")  # of the job, its Workload and its pods, to search
    nodes = models.TextField(db_default="")  # each with a space on both sides
    outcome = models.CharField(max_length=16, db_default="")  # a Result, once it has ended
    was_preempted = models.BooleanField(db_default=False)
    ended = models.BigIntegerField(null=True)
    counterpart = models.TextField(db_default="")  # if it `repeats`, the key of the row that stands for it

    class Meta(ReportRow.Meta):
        indexes = [
            models.Index(fields=["cluster", "gone_at"]),
            models.Index(fields=["cluster", "created"]),
            models.Index(fields=["cluster", "queue", "created"]),
            models.Index(fields=["cluster", "namespace", "name"]),
            models.Index(fields=["cluster", "counterpart"], condition=models.Q(repeats=True), name="pastjob_repeats"),
        ]

    @staticmethod
    def filter_for(scope: Scope) -> models.Q:
        """The scope's jobs, without those of an earlier namespace that had the same name."""
        visible = ReportRow.filter_for(scope)
        for namespace, since in scope.history_from.items():
            visible &= ~models.Q(namespace=namespace, gone_at__lt=since)
        return visible

    @cached_property
    def record(self) -> JobHistory:
        return msgspec.json.decode(self.data, type=JobHistory)


class JobShape(models.Model):
    """The pod sets that some jobs had in common."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    key = models.TextField()
    data = models.BinaryField()  # as JSON
    named_at = models.BigIntegerField()  # when a job last took it

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "key"], name="job_shape_key")]

    def __str__(self) -> str:
        return self.key


class QueueChange(models.Model):
    """One stored Alteration."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    queue = models.TextField()
    at = models.BigIntegerField()
    data = models.BinaryField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "queue", "at"])]

    def __str__(self) -> str:
        return f"change to {self.queue}"

    @cached_property
    def record(self) -> Alteration:
        return msgspec.json.decode(self.data, type=Alteration)


class Estimate(models.Model):
    """A job's likely wait, in seconds from `made_at`. Without `longest`, no end can be foreseen."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    job = models.TextField()
    queue = models.TextField()
    made_at = models.BigIntegerField()
    renew_at = models.BigIntegerField()
    shortest = models.BigIntegerField()
    longest = models.BigIntegerField(null=True)
    simulated_shortest = models.BigIntegerField()  # before the correction by earlier estimates' errors
    simulated_longest = models.BigIntegerField(null=True)
    ahead = models.IntegerField(null=True)  # jobs before it in line. Only the first method stored this and the next
    runs = models.IntegerField(null=True)  # past run times that it drew on
    method = models.SmallIntegerField(db_default=1)  # by which it was made
    doubt = models.CharField(max_length=32, db_default="")  # why it has no end
    unmodelled = models.TextField(db_default="")  # the simulator's codes, with spaces between
    waited = models.BigIntegerField(null=True)
    held = models.BooleanField(null=True)  # whether it came true, once that is known
    settled = models.BooleanField(default=False)  # its job has started or gone

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "job", "made_at", "method"], name="estimate_once")]
        indexes = [models.Index(fields=["cluster", "settled", "job"]), models.Index(fields=["cluster", "made_at"])]

    def __str__(self) -> str:
        return f"estimate for {self.job}"

    @property
    def outlook(self) -> Outlook:
        doubt = cast(Doubt, self.doubt) if self.doubt else None
        return Outlook(self.shortest, self.longest, doubt, tuple(self.unmodelled.split()))


class Estimating(models.Model):
    """How the making of a cluster's estimates stands."""

    cluster = models.OneToOneField(Cluster, on_delete=models.CASCADE)
    busy_until = models.DateTimeField()  # by this server's clock: a chore is at work, or must rest
    obstacles = models.BinaryField(default=b"{}")  # an Obstacle for each queue that has one, as JSON

    def __str__(self) -> str:
        return f"estimating for cluster {self.cluster_id}"

    @classmethod
    def obstacles_in(cls, cluster: Cluster) -> dict[str, Obstacle]:
        stored = cls.objects.filter(cluster_id=cluster.pk).values_list("obstacles", flat=True).first()
        return msgspec.json.decode(stored or b"{}", type=dict[str, Obstacle])
