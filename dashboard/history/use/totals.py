"""The use of any period: from stored totals as far as they go, and from the jobs' series for the rest."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise

from django.db.models import Sum, Value

from dashboard.history.use.counting import UseKey, Uses, count_uses, known_parts
from dashboard.history.use.days import evidence_in, reservations_in, series_in
from dashboard.models import History, UseProgress, UseTotal
from dashboard.records.periods import GRAINS, Period, Piece, pieces
from integrations.usage.series import Use

Allowed = Mapping[str, Collection[str]]  # for some fields of UseKey, the values that pass


def use_by_step(
    history: History, edges: Sequence[int], by: Sequence[str] = UseKey._fields, allowed: Allowed | None = None
) -> list[Uses]:
    """The device-seconds that were measured and used in each step between the edges, by some fields of `UseKey`.

    A key of which nothing was measured is absent: its use is unknown, and not zero.
    """
    steps: list[defaultdict[UseKey, Use]] = [defaultdict(Use) for _ in edges[1:]]
    progress = UseProgress.objects.filter(cluster_id=history.cluster_id).defer("remarks").first()
    if progress is not None:
        rolled_until = min(progress.rolled_until, history.rolled_until)
        all_pieces = [piece for step in pairwise(edges) for piece in pieces(Period(*step), rolled_until)]
        found = [
            *_stored(history, all_pieces, by, allowed or {}, is_one_step=len(steps) == 1),
            *_not_rolled_up(history, progress, all_pieces, by, allowed or {}),
        ]
        for start, key, use in found:
            step = steps[bisect_right(edges, start) - 1]
            step[key] = step[key].plus(use)
    return [dict(step) for step in steps]


def _stored(
    history: History, all_pieces: list[Piece], by: Sequence[str], allowed: Allowed, *, is_one_step: bool
) -> Iterator[tuple[int, UseKey, Use]]:
    """The stored totals of the pieces that have any, each with its start. For one step, the database adds them up."""
    lookups = {f"{name}__in": list(values) for name, values in allowed.items()}
    for grain in GRAINS:
        kept_from = history.exact_from if grain == "hour" else history.kept_from  # pruning may be under way
        rows = UseTotal.objects.filter(cluster_id=history.cluster_id, grain=grain, start__gte=kept_from, **lookups)
        for period in _joined([piece.period for piece in all_pieces if piece.grain == grain]):
            in_period = rows.filter(start__gte=period.start, start__lt=period.end)
            sums = (
                in_period.values_list(Value(period.start) if is_one_step else "start", *by)
                .annotate(Sum("measured"), Sum("used"))
                .order_by()
            )
            for start, *names, measured, used in sums:
                yield start, UseKey(**dict(zip(by, names, strict=True))), Use(measured, used)


def _joined(periods: list[Period]) -> list[Period]:
    """The same seconds, with periods that follow each other made one."""
    joined: list[Period] = []
    for period in periods:
        if joined and joined[-1].end == period.start:
            joined[-1] = Period(joined[-1].start, period.end)
        else:
            joined.append(period)
    return joined


def _not_rolled_up(
    history: History, progress: UseProgress, all_pieces: list[Piece], by: Sequence[str], allowed: Allowed
) -> Iterator[tuple[int, UseKey, Use]]:
    """The use of the pieces that have no stored totals, each with its start."""
    version = history.pk, history.through, progress.collected_at, progress.unread_until
    for piece in all_pieces:
        period = Period(max(piece.period.start, history.exact_from), min(piece.period.end, progress.read_until))
        if piece.grain or period.seconds <= 0:
            continue
        for key, use in _from_series(history.cluster_id, period, version).items():
            if all(getattr(key, name) in values for name, values in allowed.items()):
                yield period.start, UseKey(**{name: getattr(key, name) for name in by}), use


@lru_cache(maxsize=8)
def _from_series(cluster_id: int, period: Period, _version: object) -> Uses:
    """`_version` is only for the cache, and must change whenever the spans or the series may have."""
    parts = known_parts(period, evidence_in(cluster_id, period))
    return count_uses(reservations_in(cluster_id, period), series_in(cluster_id, period), parts)
