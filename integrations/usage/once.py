"""The present use of a cluster's GPUs, straight from Prometheus, for a command that has no database."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from integrations.report import Check
from integrations.usage.endpoint import PrometheusError
from integrations.usage.judging import BUSY_OVER_SECONDS, may_be_idle_before, present_uses
from integrations.usage.pods import GpuPod
from integrations.usage.present import PresentUse
from integrations.usage.queries import Prometheus, Window
from integrations.usage.reading import read_use
from integrations.usage.remarks import remarks_on
from integrations.usage.series import Series

POINTS_IN_A_QUERY = 1_000_000
LOOK_BACK_DAYS = 35
LOOK_BACK_SECONDS = 20  # the longest that is spent on days before the last


class Usage(NamedTuple):
    jobs: list[PresentUse]  # one for each top-level object, the most idle GPU-hours first
    remarks: list[Check]


def measure(prometheus: Prometheus, pods: Sequence[GpuPod], now: int) -> Usage:
    """Reads the last day, and then earlier ones for as long as some job was idle throughout."""
    running = [_under_its_object(pod) for pod in pods if pod.end is None]
    window = _last_day(running, now)
    reading = read_use(prometheus, running, window, present=True)
    series_of = dict(reading.series)
    uses = present_uses(running, series_of, reading, now)
    remarks = remarks_on(prometheus, reading, uses)

    deadline = time.monotonic() + LOOK_BACK_SECONDS
    while keys := {use.key for use in uses if may_be_idle_before(use, window.start)}:
        try:
            if time.monotonic() > deadline or now - window.start >= LOOK_BACK_DAYS * BUSY_OVER_SECONDS:
                raise PrometheusError("Earlier days were not read.")
            window = Window(2 * window.start - window.end, window.start, window.step)
            earlier = read_use(prometheus, [pod for pod in running if pod.holders[0].key in keys], window)
        except PrometheusError as error:
            remarks.append(Check("GPU samples", "note", f"The longest idle times may be longer still. {error}"))
            break
        _prepend(series_of, earlier.series)
        uses = present_uses(running, series_of, reading, now)
    return Usage(sorted(uses, key=lambda use: use.rank), remarks)


def _under_its_object(pod: GpuPod) -> GpuPod:
    """The pod as its top-level object's, which may have many rows in the report, as a Deployment has."""
    holder = pod.holders[0]
    return replace(pod, holders=(replace(holder, key=f"{holder.ref.kind}/{holder.ref}"),))


def _last_day(pods: Sequence[GpuPod], now: int) -> Window:
    """The day up to now, or as much of it as any pod ran: in minutes, or in longer steps for very many devices."""
    minutes = min(BUSY_OVER_SECONDS, now - min((pod.start for pod in pods), default=now)) // 60 + 1
    points = max(0, minutes) * sum(pod.devices for pod in pods)
    minutes_in_step = points // POINTS_IN_A_QUERY + 1
    steps = max(0, minutes) // minutes_in_step + 1
    step = 60 * minutes_in_step
    return Window(now + 1 - steps * step, now + 1, step)


def _prepend(series_of: dict[str, Series], earlier: dict[str, Series]) -> None:
    for key, series in earlier.items():
        series.extend(series_of[key])
        series_of[key] = series
