"""Takes back what was recorded while a cluster's clock ran ahead.

History never goes backwards, so otherwise nothing new could be recorded until the true time had caught up.
"""

import msgspec
from django.db import transaction
from msgspec.structs import replace

from dashboard.history.recorder import SETTLING_SECONDS
from dashboard.models import Cluster, Estimate, History, Interval, PastJob, TimelineEntry, Total
from dashboard.records.levels import Levels
from dashboard.records.periods import floor
from dashboard.records.spans import Span


def rewind(cluster: Cluster, now: int) -> bool:
    """Cuts history off at `now` if it reaches well beyond, and returns whether it did.

    Call it only with a time on which the cluster's clock and ours agree: one clock that is behind must erase nothing.
    """
    ahead = History.objects.filter(cluster=cluster, through__gt=now + SETTLING_SECONDS)
    if not ahead.exists():
        return False
    with transaction.atomic():
        history = ahead.select_for_update().get()
        _set_back(history, now)
        Total.objects.filter(cluster=cluster, end__gt=history.rolled_until).delete()
        Estimate.objects.filter(cluster=cluster, made_at__gt=now).delete()
        _cut_intervals(cluster, now)
        _reset_jobs(cluster, now)
        _redate_changes(cluster, now)
    return True


def _set_back(history: History, now: int) -> None:
    """Moves the history's end back to `now`, and forgets its open spans of quota and nodes."""
    history.began = min(history.began, now)
    history.through = now
    history.rolled_until = min(history.rolled_until, floor("hour", now))
    levels = msgspec.json.decode(history.levels, type=Levels)
    history.levels = msgspec.json.encode(replace(levels, open={}))
    history.save()


def _cut_intervals(cluster: Cluster, now: int) -> None:
    """Deletes the intervals that start at `now` or later, and ends at `now` those that run past it."""
    Interval.objects.filter(cluster=cluster, start__gte=now).delete()
    rows = list(Interval.objects.filter(cluster=cluster, end__gt=now))
    for row in rows:
        span = msgspec.json.decode(row.data, type=Span)
        row.end = now
        row.data = msgspec.json.encode(replace(span, end=now))
    Interval.objects.bulk_update(rows, ["end", "data"], batch_size=200)


def _reset_jobs(cluster: Cluster, now: int) -> None:
    """Clears each present job's digest, so that the poll looks at it again and opens its spans anew."""
    rows = list(PastJob.objects.filter(cluster=cluster, gone_at=None))
    for row in rows:
        row.digest = ""
        row.data = msgspec.json.encode(replace(row.record, open=[], moved=now))
    PastJob.objects.bulk_update(rows, ["digest", "data"], batch_size=200)


def _redate_changes(cluster: Cluster, now: int) -> None:
    """Dates at `now` the changes that seem yet to come. They did happen, and no later than that."""
    for entry in TimelineEntry.objects.filter(cluster=cluster, latest__gt=now):
        change = entry.record
        nodes = replace(change.nodes, until=now) if change.nodes else None
        redated = replace(change, at=min(change.at, now), earliest=min(change.earliest, now), nodes=nodes)
        TimelineEntry.objects.filter(pk=entry.pk).update(**TimelineEntry.columns_of(redated))
