"""A period's totals with their use and cost. The period is cut wherever a price changes, so that cost is exact."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from dashboard.history.figures import Only, add_part, by_start, by_team, figures
from dashboard.history.use.totals import use_by_step
from dashboard.models import History
from dashboard.records.periods import Period
from dashboard.records.prices import Bill, Cost, PriceList, Rate
from dashboard.records.tally import By, Key, Tallies, Tally
from integrations.usage.resources import is_gpu

# The fields of a key that each stored grouping goes by.
_KEY_FIELDS: dict[By, tuple[str, ...]] = {
    "flavor": ("flavor", "resource"),
    "queue": ("queue", "flavor", "resource"),
    "namespace": ("namespace", "team", "queue", "flavor", "resource"),
    "submitter": ("submitter", "namespace", "team", "queue", "flavor", "resource"),
}


def accounts(
    history: History,
    by: By,
    edges: Sequence[int],
    only: Only,
    prices: PriceList,
    *,
    detail: bool = False,
    with_use: bool = True,
) -> list[Tallies]:
    """Like `figures`, but each total in which anything was reserved has its bill, and `with_use` what was measured."""
    if by == "team":
        return list(map(by_team, accounts(history, "namespace", edges, only, prices, detail=detail, with_use=with_use)))
    steps = [Tallies() for _ in edges[1:]]
    for stretch_edges in _stretches(edges, prices.changes_within(Period(edges[0], edges[-1]), only.resource)):
        parts = figures(history, by, stretch_edges, only, detail=detail)
        if with_use and (only.resource is None or any(map(is_gpu, only.resource))):
            _add_use(history, by, stretch_edges, only, parts)
        for (start, end), part in zip(pairwise(stretch_edges), parts, strict=True):
            index = bisect_right(edges, start) - 1
            for key, total in part.items():
                total.bill = _bill(total, prices.rate_at(key.flavor, key.resource, start))
                add_part(steps[index], key, total, is_last=end == edges[index + 1])
    return steps


def _stretches(edges: Sequence[int], changes: Sequence[int]) -> Iterator[list[int]]:
    """For each stretch of time in which no price changes: its start, the edges within it, and its end."""
    for start, end in pairwise([edges[0], *changes, edges[-1]]):
        yield [start, *(edge for edge in edges if start < edge < end), end]


def _add_use(history: History, by: By, edges: Sequence[int], only: Only, steps: list[Tallies]) -> None:
    """Fills in what was measured and used of each step's totals. Rounding must not take it past what was reserved."""
    for later_edges, only_these in by_start(history, by, edges, only):
        allowed = only_these.allowed if only.flavor is None else {**only_these.allowed, "flavor": only.flavor}
        for totals, uses in zip(steps, use_by_step(history, later_edges, _KEY_FIELDS[by], allowed), strict=True):
            for use_key, use in uses.items():
                if total := totals.get(Key(pool="", **use_key._asdict())):
                    total.measured = min(use.measured, total.reserved)
                    total.used = min(use.used, total.measured)


def _bill(total: Tally, rate: Rate | None) -> Bill | None:
    if not (total.reserved or total.preempted):
        return None
    if rate is None:
        return Bill(
            reserved=Cost(lacks_prices=bool(total.reserved)),
            idle=Cost(lacks_prices=bool(total.measured)),
            preempted=Cost(lacks_prices=bool(total.preempted)),
            unpriced=total.reserved,
        )
    return Bill(
        reserved=rate.cost_of(total.reserved),
        idle=rate.cost_of(total.measured - total.used) if total.measured else Cost(),
        preempted=rate.cost_of(total.preempted),
    )
