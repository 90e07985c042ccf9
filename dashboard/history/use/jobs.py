"""What is known of single jobs' use. A job goes by its key in the report, which is also its PastJob's."""

from typing import NamedTuple

import msgspec
from django.db.models import Q
from msgspec.structs import replace

from dashboard.history.use.days import STEP_SECONDS, series_in
from dashboard.models import Cluster, JobUse
from dashboard.records.periods import Period
from dashboard.records.scope import Scope
from dashboard.records.spans import OPEN
from integrations.activity import epoch
from integrations.usage.present import PresentUse

FRESH_SECONDS = 900
_PRESENT = msgspec.json.Decoder(PresentUse)


class Point(NamedTuple):
    """One step of a chart."""

    period: Period
    busy: float | None  # from 0 to 1, or None without samples


def present_uses(cluster: Cluster, scope: Scope, key: str = "") -> list[PresentUse]:
    """The scope's jobs whose running pods hold GPUs, the most idle GPU-hours first. With a key, only that one."""
    rows = JobUse.objects.visible_to(scope, cluster)
    now = epoch(cluster.as_of)
    encoded = (rows.filter(key=key) if key else rows).values_list("data", flat=True)
    uses = (_unless_stale(_PRESENT.decode(data), now) for data in encoded)
    return sorted(uses, key=lambda use: use.rank)


def _unless_stale(use: PresentUse, now: int) -> PresentUse:
    """A job that was idle when collection stopped may be working by now."""
    if now - use.at <= FRESH_SECONDS:
        return use
    return replace(use, idle_seconds=None, memory_bytes=None, memory_total_bytes=None, unknown="unread")


def use_chart(cluster: Cluster, key: str, most_points: int = 144) -> list[Point]:
    """A job's use in equal steps, from about its first sample to its last. Empty if it has none."""
    series = series_in(cluster.pk, Period(0, OPEN), Q(job=key)).get(key)
    if series is None:
        return []
    sampled = [series.start + index * series.step for index, devices in enumerate(series.devices) if devices]
    step = STEP_SECONDS * ((sampled[-1] - sampled[0]) // (STEP_SECONDS * most_points) + 1)
    most_devices = max(series.devices)
    periods = (Period(start, start + step) for start in range(sampled[0], sampled[-1] + 1, step))
    return [Point(period, series.use_between(*period, most_devices).busy) for period in periods]
