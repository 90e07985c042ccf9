"""What reserved GPUs did. Times are whole seconds since the epoch, by the cluster's clock."""

from functools import cached_property

import msgspec
from django.db import models

from dashboard.models.polling import Cluster
from dashboard.models.report import ReportRow
from integrations.report import Check
from integrations.usage.present import PresentUse


class UseProgress(models.Model):
    """How far a cluster's Prometheus has been read, and how the latest attempt went."""

    cluster = models.OneToOneField(Cluster, on_delete=models.CASCADE)
    read_until = models.BigIntegerField()  # 0 until it has first answered
    unread_from = models.BigIntegerField(null=True)  # a stretch before that which has yet to be read
    unread_until = models.BigIntegerField(null=True)
    rolled_until = models.BigIntegerField()  # totals are stored for every whole hour, day and month before this
    blank_since = models.BigIntegerField(null=True)  # from when it has had no samples. They may yet arrive
    # By this server's clock. Whoever moves it on has the turn, and may store for as long as nobody else has moved it.
    due_at = models.DateTimeField()
    collected_at = models.DateTimeField(null=True)  # when Prometheus last answered
    error = models.TextField(default="")  # of the latest attempt, if it failed
    remarks = models.BinaryField(default=b"[]")  # on the samples: Checks, as JSON

    def __str__(self) -> str:
        return f"use in cluster {self.cluster_id}"

    @cached_property
    def checks(self) -> list[Check]:
        return msgspec.json.decode(self.remarks, type=list[Check])


class HolderPod(models.Model):
    """A pod that holds or held GPUs. It is kept until its samples have been read, which may be long after it went."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    uid = models.TextField()
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    data = models.BinaryField()  # a GpuPod, as JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "uid"], name="holderpod_uid")]
        indexes = [models.Index(fields=["cluster", "end"])]

    def __str__(self) -> str:
        return self.uid


class JobUse(ReportRow):
    """The present use of one job whose running pods hold GPUs."""

    namespace = models.TextField()

    @cached_property
    def record(self) -> PresentUse:
        return msgspec.json.decode(self.data, type=PresentUse)


class UseDay(models.Model):
    """One job's Series for one day."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    job = models.TextField()
    day = models.BigIntegerField()
    data = models.BinaryField()  # msgpack

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "job", "day"], name="useday_job")]
        indexes = [models.Index(fields=["cluster", "day"])]

    def __str__(self) -> str:
        return f"use of {self.job}"


class UseTotal(models.Model):
    """The device-seconds that were measured and used in an hour, a day or a month."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    grain = models.CharField(max_length=8)
    start = models.BigIntegerField()
    end = models.BigIntegerField()
    queue = models.TextField()
    namespace = models.TextField()
    team = models.TextField()
    submitter = models.TextField()
    flavor = models.TextField()
    resource = models.TextField()
    measured = models.FloatField()
    used = models.FloatField()

    class Meta:
        indexes = [models.Index(fields=["cluster", "grain", "start"])]

    def __str__(self) -> str:
        return f"{self.grain} of use in {self.queue}"
