"""Keeps the stored concerns in step with each poll, and ends the acknowledgements of those that got worse."""

from datetime import datetime, timedelta

import msgspec
from django.db.models import Q
from django.utils import timezone

from dashboard import models
from dashboard.models.bulk import batches, storable
from dashboard.records.concerns import Concern
from dashboard.records.worsening import worsening

# What is back within this time never went away: a job is made again, say, or a controller restarts.
BLINK = timedelta(minutes=15)
KEPT = timedelta(days=30)  # once it is resolved


def follow_concerns(cluster: models.Cluster, present: dict[str, Concern], at: datetime) -> None:
    """Stores what a poll found at that time. Call it in the poll's transaction."""
    rows = models.Concern.objects.filter(cluster=cluster)
    stored = {row.key: row for row in rows.filter(Q(cleared_at=None) | Q(cleared_at__gte=at - BLINK)).order_by("pk")}
    new = []
    for key, concern in present.items():
        data = msgspec.json.encode(concern)
        row = stored.get(key)
        if row is None:
            new.append(_new_row(cluster, key, concern, at))
        elif row.cleared_at or bytes(row.data) != data:
            rows.filter(pk=row.pk).update(data=data, cleared_at=None)
    models.Concern.objects.bulk_create(new, batch_size=100)
    gone = [row.pk for key, row in stored.items() if key not in present and row.cleared_at is None]
    for batch in batches(gone):
        rows.filter(pk__in=batch).update(cleared_at=at)
    if gone:
        rows.filter(cleared_at__lt=at - KEPT).delete()
    _end_those_that_got_worse(cluster, present)


def _new_row(cluster: models.Cluster, key: str, concern: Concern, at: datetime) -> models.Concern:
    return models.Concern(
        cluster=cluster,
        key=key,
        is_hold=concern.finding is None,
        queue=storable(concern.queue),
        namespace=storable(concern.namespace),
        data=msgspec.json.encode(concern),
        first_seen=at,
    )


def _end_those_that_got_worse(cluster: models.Cluster, present: dict[str, Concern]) -> None:
    """They end for good, so that a figure which wavers about its limit brings the concern back only once."""
    unended = models.Acknowledgement.objects.filter(models.Acknowledgement.is_unended())
    for each in unended.filter(concern__cluster=cluster, concern__cleared_at=None).select_related("concern"):
        if worse := worsening(each.acknowledged_extent, present[each.concern.key].extent):
            # Unless an admin has just renewed it.
            row = unended.filter(pk=each.pk, made_at=each.made_at)
            row.update(worse_at=timezone.now(), worse=msgspec.json.encode(worse))
