"""Begins the timeline with the changes of quota that history already has."""

from bisect import bisect_left
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec

from dashboard.history.past_changes import changes_from
from dashboard.models import TimelineEntry
from dashboard.records.levels import Alteration
from dashboard.records.periods import Period


def begin_timeline(apps: Any, schema_editor: Any) -> None:
    def rows_of(model: str) -> Any:
        return apps.get_model("dashboard", model).objects.using(schema_editor.connection.alias)

    entries = rows_of("TimelineEntry")
    for cluster_id, began in rows_of("History").values_list("cluster_id", "began"):
        stored = rows_of("QueueChange").filter(cluster_id=cluster_id).order_by("at", "pk")
        alterations = [msgspec.json.decode(data, type=Alteration) for data in stored.values_list("data", flat=True)]
        spans = rows_of("Interval").filter(cluster_id=cluster_id, kind="observed").order_by("start")
        observed = [Period(start, end) for start, end in spans.values_list("start", "end")]
        changes = changes_from(alterations, partial(_earliest, observed, began))
        rows = [entries.model(cluster_id=cluster_id, **TimelineEntry.columns_of(change)) for change in changes]
        entries.bulk_create(rows, batch_size=200)


def _earliest(observed: Sequence[Period], began: int, at: int) -> int:
    """In observed time a change has its own date. Otherwise it may be as old as the end of the last observed time."""
    earlier = bisect_left(observed, at, key=lambda period: period.start)
    return min(at, observed[earlier - 1].end if earlier else began)
