"""The timeline of changes to a cluster's set-up. Times are whole seconds since the epoch, by the cluster's clock."""

from functools import cached_property
from typing import Any

import msgspec
from django.db import models

from dashboard.models.bulk import storable
from dashboard.models.polling import Cluster
from integrations.timeline.records import SetupChange


class TimelineEntry(models.Model):
    """One stored SetupChange. Only an entry about nodes is ever rewritten, when more of them join its batch."""

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    at = models.BigIntegerField()
    earliest = models.BigIntegerField()
    latest = models.BigIntegerField()  # later than `at` only for a batch of nodes
    topic = models.CharField(max_length=16)
    kind = models.TextField()
    name = models.TextField()
    namespace = models.TextField()  # of a LocalQueue
    queue = models.TextField()
    flavors = models.TextField()  # of nodes, each with a space on both sides
    data = models.BinaryField()  # as JSON

    class Meta:
        indexes = [models.Index(fields=["cluster", "at"])]

    def __str__(self) -> str:
        return f"change to {self.kind} {self.name}"

    @staticmethod
    def columns_of(change: SetupChange) -> dict[str, Any]:
        """The values of all but the cluster."""
        flavors = change.nodes.flavors if change.nodes else ()
        return {
            "at": change.at,
            "earliest": change.earliest,
            "latest": change.nodes.until if change.nodes else change.at,
            "topic": change.topic,
            "kind": change.kind,
            "name": storable(change.name),
            "namespace": storable(change.name.partition("/")[0]) if change.kind == "LocalQueue" else "",
            "queue": storable(change.queue),
            "flavors": storable("".join(f" {flavor} " for flavor in flavors), longest=None),
            "data": msgspec.json.encode(change),
        }

    @cached_property
    def record(self) -> SetupChange:
        return msgspec.json.decode(self.data, type=SetupChange)


class Baseline(models.Model):
    """How one part of the set-up stood when it was last read, for the next poll to be compared with.

    It is not a cache, as the snapshot is: it outlasts an upgrade, so a change that is made during one is still found.
    """

    cluster = models.ForeignKey(Cluster, on_delete=models.CASCADE, db_index=False)
    part = models.TextField()
    read_at = models.BigIntegerField()
    digest = models.CharField(max_length=32)
    data = models.BinaryField()  # by name, each object's Standing or each node's NodeStanding, as compressed JSON

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "part"], name="baseline_part")]

    def __str__(self) -> str:
        return f"baseline of {self.part}"
