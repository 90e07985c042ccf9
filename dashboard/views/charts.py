"""Charts over time, as geometry for an SVG that the server draws, so that they print and need no script."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import floor, log10
from typing import NamedTuple

from dashboard.answers.capacity_figures import SteppedTotals
from dashboard.records.periods import DAY, HOUR, Period, moment
from dashboard.records.tally import Tally
from dashboard.wording.capacity import Measure, number
from integrations.units import duration

# The SVG's viewBox.
WIDTH = 1000
HEIGHT = 100
_MAX_SPACED_COLUMNS = 60  # more are drawn with no space between them
_MAX_STRETCHES = 100
_TIME_FORMATS = {"hour": "%-d %b %H:%M", "day": "%-d %b", "month": "%b %Y"}
# Where the scale of a chart may end: at a round number of seconds, or at one of these times a power of ten.
_ROUND_DURATIONS = (60, 600, 1800, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR, 12 * HOUR, DAY, 2 * DAY, 4 * DAY, 8 * DAY)
_ROUND_FACTORS = (1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10)


class Series(NamedTuple):
    """One quantity, with a value for each step. By default it is drawn as columns, on top of the series before."""

    kind: str  # its CSS class
    label: str
    values: Sequence[float | None]  # None is unknown
    line: bool = False  # drawn as steps, and not stacked
    behind: bool = False  # it includes what is below it, and is not added to it


class Stretch(NamedTuple):
    """A part of the time axis, in percent, with its tooltip."""

    start: str
    width: str
    text: str


class Mark(NamedTuple):
    """One or more changes, from the first to the last, in percent of the time axis."""

    start: str
    end: str
    label: str  # how many they are
    text: str
    address: str


@dataclass(frozen=True)
class Chart:
    title: str
    unit: str
    paths: list[tuple[Series, str]]
    scale: list[str]  # from the top down
    times: list[str]  # at the start, the middle and the end
    tips: list[Stretch]
    gaps: list[Stretch]
    estimates: list[Stretch]
    marks: Sequence[Mark]


def use_chart(totals: SteppedTotals, resource: str, *, quota: bool, marks: Sequence[Mark] = ()) -> Chart:
    """Draws what was reserved; with `quota`, against the quota."""
    within_quota = _means(totals, resource, lambda total: total.reserved - total.borrowed)
    if quota:
        series = [
            Series("used", "Within own quota", within_quota),
            Series("borrowed", "Borrowed", _means(totals, resource, lambda total: total.borrowed)),
            Series("quota", "Quota", _means(totals, resource, lambda total: total.nominal), line=True),
        ]
    else:
        series = [Series("used", "Reserved", within_quota)]
    if any(total.elsewhere for total in totals.by_step):
        elsewhere = _means(totals, resource, lambda total: total.elsewhere)
        series.append(Series("elsewhere", "Under both, charged in Kueue", elsewhere, line=True))
    if any(total.measured for total in totals.by_step):
        series.append(Series("busy", "Used, of what was measured", _used_means(totals, resource), line=True))
    title = "Reserved against quota" if quota else "Reserved"
    return _Plot(totals, series).chart(title, f"{Measure(resource, 0).units}, mean", marks)


def unmet_chart(totals: SteppedTotals, resource: str, marks: Sequence[Mark] = ()) -> Chart:
    series = [
        Series("used", "Lacked quota", _means(totals, resource, lambda total: total.lacked_quota)),
        Series("other", "Other causes", _means(totals, resource, lambda total: total.other_demand)),
    ]
    return _Plot(totals, series).chart("Unmet demand", f"{Measure(resource, 0).units} waiting, mean", marks)


def waits_chart(totals: SteppedTotals, marks: Sequence[Mark] = ()) -> Chart:
    medians, long_waits = zip(*(total.usual_and_long_wait for total in totals.by_step), strict=True)
    series = [Series("used", "Median", medians), Series("lent", "95th percentile", long_waits, behind=True)]
    return _Plot(totals, series, in_seconds=True).chart("Waits", "of the jobs that started", marks)


def _means(totals: SteppedTotals, resource: str, value_of: Callable[[Tally], float]) -> list[float | None]:
    """For each step, the mean of a quantity over the seconds that are known. None where none are."""
    means = []
    for (start, end), total in zip(pairwise(totals.edges), totals.by_step, strict=True):
        covered = totals.evidence.covered(start, end)
        means.append(Measure(resource, covered).mean(value_of(total)) if covered else None)
    return means


def _used_means(totals: SteppedTotals, resource: str) -> list[float | None]:
    """For each step, how many devices were busy on average. None where nothing was measured."""
    means = _means(totals, resource, lambda total: total.used)
    return [mean if total.measured else None for mean, total in zip(means, totals.by_step, strict=True)]


class _Plot:
    """Turns series into coordinates and labels."""

    def __init__(self, totals: SteppedTotals, series: list[Series], *, in_seconds: bool = False) -> None:
        self._series = series
        self._evidence = totals.evidence
        self._step_name = totals.step
        self._steps = [Period(start, end) for start, end in pairwise(totals.edges)]
        self._period = Period(totals.edges[0], totals.edges[-1])
        self._format = duration if in_seconds else plain_number
        highest = _highest(series)
        self._top = round_up_seconds(highest) if in_seconds else round_up(highest)

    def chart(self, title: str, unit: str, marks: Sequence[Mark]) -> Chart:
        start, end = self._period
        last = end if self._step_name == "hour" else end - 1  # a day or a month is named by its own last second
        return Chart(
            title=title,
            unit=unit,
            paths=self._paths(),
            scale=[self._format(self._top), self._format(self._top / 2), "0"],
            times=[self._time_label(time) for time in (start, (start + end) // 2, last)],
            tips=[self._tip(index) for index in range(len(self._steps))],
            gaps=self._longest_stretches(self._evidence.gaps(start, end), "Not observed"),
            estimates=self._longest_stretches(self._evidence.estimates(start, end), "Estimated"),
            marks=marks,
        )

    def _paths(self) -> list[tuple[Series, str]]:
        """Each series with its SVG path."""
        paths = []
        bases = [0.0] * len(self._steps)  # the height of each step's column so far
        for series in self._series:
            if series.line:
                paths.append((series, self._line_path(series)))
            else:
                paths.append((series, self._columns_path(series, bases)))
                bases = [base + (value or 0) for base, value in zip(bases, series.values, strict=True)]
        return paths

    def _line_path(self, series: Series) -> str:
        """A stepped line, broken where a value is unknown."""
        parts = []
        is_joined = False
        for step, value in zip(self._steps, series.values, strict=True):
            if value is not None:
                level = f"{self._y(value):.1f}"
                to_level = f"V{level}" if is_joined else f"M{self._x(step.start):.1f} {level}"
                parts.append(f"{to_level}H{self._x(step.end):.1f}")
            is_joined = value is not None
        return "".join(parts)

    def _columns_path(self, series: Series, bases: Sequence[float]) -> str:
        """The SVG path of a series' columns, each of which stands on its step's value in `bases`."""
        parts = []
        for step, base, value in zip(self._steps, bases, series.values, strict=True):
            if not value:
                continue
            left = self._x(step.start)
            right = self._x(step.end)
            inset = (right - left) * 0.08 if len(self._steps) <= _MAX_SPACED_COLUMNS else 0
            bottom = self._y(base)
            top = self._y(value if series.behind else base + value)
            parts.append(f"M{left + inset:.1f} {bottom:.1f}V{top:.1f}H{right - inset:.1f}V{bottom:.1f}z")
        return "".join(parts)

    def _tip(self, index: int) -> Stretch:
        """The tooltip of one step, which gives each series' value there."""
        step = self._steps[index]
        known = []
        for series in self._series:
            value = series.values[index]
            if value is not None:
                known.append(f"{series.label} {self._format(value)}")
        if not known:
            known.append("none" if self._evidence.covered(*step) else "not observed")
        return self._stretch(step, f"{self._time_label(step.start)}: {', '.join(known)}")

    def _longest_stretches(self, periods: Iterable[tuple[int, int]], what: str) -> list[Stretch]:
        """Marks for the longest of these periods, each with a tooltip that says "`what` for" its length."""
        longest = sorted(map(Period._make, periods), key=lambda period: -period.seconds)[:_MAX_STRETCHES]
        return [self._stretch(period, f"{what} for {duration(period.seconds)}") for period in longest]

    def _stretch(self, period: Period, text: str) -> Stretch:
        left = self._x(period.start) / (WIDTH / 100)
        right = self._x(period.end) / (WIDTH / 100)
        width = max(0.15, right - left)  # or a short one could not be seen
        return Stretch(f"{left:.2f}%", f"{width:.2f}%", text)

    def _time_label(self, time: int) -> str:
        return moment(time).strftime(_TIME_FORMATS[self._step_name])

    def _x(self, time: int) -> float:
        """The horizontal coordinate of a time."""
        return WIDTH * (time - self._period.start) / self._period.seconds

    def _y(self, value: float) -> float:
        """The vertical coordinate of a value, which SVG counts from the top."""
        return HEIGHT * (1 - value / self._top)


def _highest(all_series: list[Series]) -> float:
    """The greatest value that is drawn, be it a single one or a stack of columns."""
    stacked = [series.values for series in all_series if not (series.line or series.behind)]
    stacks: list[float] = [sum(filter(None, column)) for column in zip(*stacked, strict=True)]
    singles = [value or 0 for series in all_series for value in series.values]
    return max(stacks + singles)


def plain_number(value: float) -> str:
    return number(value).removesuffix(".0")


def round_up_seconds(seconds: float) -> float:
    """The least round duration that is no shorter than this, for the top of an axis."""
    for candidate in _ROUND_DURATIONS:
        if candidate >= seconds:
            return candidate
    return round_up(seconds)


def round_up(value: float) -> float:
    """The least round number that is no smaller than this, for the top of an axis."""
    if value <= 0:
        return 1
    power = 10 ** floor(log10(value))
    return float(next(factor * power for factor in _ROUND_FACTORS if factor * power >= value))
