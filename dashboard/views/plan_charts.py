"""The charts of plans and advice. Their lines are drawn by the same template as Capacity's."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

from dashboard.records.periods import DAY, moment
from dashboard.records.plans import Curve, Outcome, PlanResult
from dashboard.views.charts import HEIGHT, WIDTH, Chart, Series, Stretch, plain_number, round_up, round_up_seconds
from integrations.units import duration, figure, noun

_MOST_BARS = 8
_LEAST_BAR = 0.4  # percent, or a short wait could not be seen


class Bar(NamedTuple):
    kind: str  # its CSS class
    width: str
    text: str


class BarPair(NamedTuple):
    name: str
    before: Bar
    after: Bar


def wait_bars(queues: Sequence[Outcome]) -> list[BarPair]:
    """The 95th-percentile waits of the queues where they move most, or else are longest."""

    def waits_of(outcome: Outcome) -> tuple[int, int]:
        return outcome.before.p95_wait or 0, outcome.after.p95_wait or 0

    def weight_of(outcome: Outcome) -> tuple[bool, int, int]:
        before, after = waits_of(outcome)
        return outcome.direction("p95_wait") > 0, abs(after - before), before

    with_jobs = [each for each in queues if each.before.jobs or each.after.jobs]
    touched = [each for each in with_jobs if each.before.p95_wait != each.after.p95_wait]
    shown = sorted(touched or with_jobs, key=weight_of, reverse=True)[:_MOST_BARS]
    longest = max([1, *(wait for outcome in shown for wait in waits_of(outcome))])

    def bar(kind: str, wait: int) -> Bar:
        return Bar(kind, f"{max(_LEAST_BAR, 100 * wait / longest):.2f}%", duration(wait))

    pairs = []
    for outcome in shown:
        before, after = waits_of(outcome)
        kind = "longer" if outcome.direction("p95_wait") > 0 else "after"
        pairs.append(BarPair(outcome.name, bar("before", before), bar(kind, after)))
    return pairs


def waiting_chart(result: PlanResult) -> Chart:
    period = result.trust.period
    count = len(result.waiting_before)
    top = round_up(max(*result.waiting_before, *result.waiting_after))
    places = [(part + 0.5) / count for part in range(count)]
    time_format = "%-d %b" if period.seconds > 10 * DAY else "%-d %b %H:%M"

    def time_at(place: float) -> str:
        return moment(period.start + int(place * (period.seconds - 1))).strftime(time_format)

    tips = [
        f"{time_at(place)}: {plain_number(before)} with no change, {plain_number(after)} with it"
        for place, before, after in zip(places, result.waiting_before, result.waiting_after, strict=True)
    ]
    outline = _line(places, result.waiting_before, top)
    area = f"{outline}V{HEIGHT}H{WIDTH * places[0]:.1f}z"
    paths = [
        (Series("before", "No change", result.waiting_before), area),
        (Series("after", "With the plan", result.waiting_after), _line(places, result.waiting_after, top)),
    ]
    times = [time_at(place) for place in (0, 0.5, 1)]
    return _chart("Jobs waiting", "to start, mean", paths, _scale(top, plain_number), times, _tips(places, tips))


def curve_chart(curve: Curve) -> Chart:
    most = curve.points[-1].added or 1
    places = [point.added / most for point in curve.points]
    waits = [point.p95_wait for point in curve.points]
    top = round_up_seconds(max(waits))
    paths = [
        (Series("after", "", waits), _line(places, waits, top)),
        (Series("dots", "", waits), _dots(places, waits, top)),
    ]
    if best := curve.best:
        paths.append((Series("pick", "Best value", waits), _dots([best.added / most], [best.p95_wait], top)))
    amounts = ["0", f"+{figure(curve.resource, most // 2)}", f"+{figure(curve.resource, most)}"]
    tips = [f"+{figure(curve.resource, point.added)}: {duration(point.p95_wait)}" for point in curve.points]
    unit = f"by {noun(curve.resource)} of {curve.flavor} added"
    return _chart("95th-percentile wait", unit, paths, _scale(top, duration), amounts, _tips(places, tips))


def _chart(
    title: str, unit: str, paths: list[tuple[Series, str]], scale: list[str], labels: list[str], tips: list[Stretch]
) -> Chart:
    return Chart(title, unit, paths, scale, labels, tips, gaps=[], estimates=[], marks=[])


def _scale(top: float, words_of: Callable[[float], str]) -> list[str]:
    return [words_of(top), words_of(top / 2), "0"]


def _points(places: Sequence[float], values: Sequence[float], top: float) -> list[str]:
    """`places` run from 0 at the left to 1 at the right."""
    return [
        f"{WIDTH * place:.1f} {HEIGHT * (1 - value / top):.1f}" for place, value in zip(places, values, strict=True)
    ]


def _line(places: Sequence[float], values: Sequence[float], top: float) -> str:
    return "M" + "L".join(_points(places, values, top))


def _dots(places: Sequence[float], values: Sequence[float], top: float) -> str:
    """Strokes of no length, whose round ends stay round however the chart is stretched."""
    return "".join(f"M{point}h0" for point in _points(places, values, top))


def _tips(places: Sequence[float], texts: Sequence[str]) -> list[Stretch]:
    """Each place's tooltip reaches half way to its neighbours."""
    edges = [0, *((left + right) / 2 for left, right in pairwise(places)), 1]
    return [Stretch(f"{edges[at]:.2%}", f"{edges[at + 1] - edges[at]:.2%}", text) for at, text in enumerate(texts)]
