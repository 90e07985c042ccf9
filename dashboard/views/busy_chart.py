"""How busy one job's GPUs were, as geometry for an SVG. Time without samples is hatched, and never drawn as zero."""

from collections.abc import Sequence
from itertools import groupby

from dashboard.history.use.jobs import FRESH_SECONDS, Point
from dashboard.records.periods import Period, moment
from dashboard.views.charts import Chart, Series, Stretch
from integrations.units import duration, percent

# The SVG's viewBox.
_WIDTH = 1000
_HEIGHT = 100


def busy_chart(points: Sequence[Point], running_until: int) -> Chart:
    """Draws the points. If the job ran on for long after the last of them, that time is a gap too."""
    last = points[-1]
    if running_until - last.period.end > FRESH_SECONDS:
        points = [*points, Point(Period(last.period.end, running_until), None)]
    elif last.period.start < running_until < last.period.end:  # the rest of that step is still to come
        points = [*points[:-1], Point(Period(last.period.start, running_until), last.busy)]
    whole = Period(points[0].period.start, points[-1].period.end)
    runs = [list(run) for _, run in groupby(points, lambda point: point.busy is None)]
    outlines = [_outline(run, whole) for run in runs if run[0].busy is not None]
    gaps = [Period(run[0].period.start, run[-1].period.end) for run in runs if run[0].busy is None]
    return Chart(
        title="Busy",
        unit="mean of its GPUs; times in UTC",
        paths=[(Series("load", "", [point.busy for point in points]), "".join(outlines))],
        scale=["100%", "50%", "0"],
        times=[_time_label(time) for time in (whole.start, (whole.start + whole.end) // 2, whole.end)],
        tips=[_stretch(point.period, whole, _tip(point)) for point in points],
        gaps=[_stretch(gap, whole, f"No samples for {duration(gap.seconds)}") for gap in gaps],
        estimates=[],
        marks=[],
    )


def _outline(run: Sequence[Point], whole: Period) -> str:
    """The path round the steps of an unbroken run of samples. It is stroked, so that an idle stretch shows too."""
    steps = (
        f"V{_HEIGHT * (1 - (point.busy or 0)):.1f}H{_WIDTH * _share(point.period.end, whole):.1f}" for point in run
    )
    return f"M{_WIDTH * _share(run[0].period.start, whole):.1f} {_HEIGHT}{''.join(steps)}V{_HEIGHT}"


def _share(time: int, whole: Period) -> float:
    return (time - whole.start) / whole.seconds


def _stretch(period: Period, whole: Period, text: str) -> Stretch:
    return Stretch(f"{_share(period.start, whole):.2%}", f"{period.seconds / whole.seconds:.2%}", text)


def _tip(point: Point) -> str:
    return f"{_time_label(point.period.start)}: {'no samples' if point.busy is None else percent(point.busy)}"


def _time_label(time: int) -> str:
    return moment(time).strftime("%-d %b %H:%M")
