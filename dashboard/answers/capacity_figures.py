"""The totals behind the Capacity page, and behind the chart on a queue's page."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from dashboard import models
from dashboard.answers.capacity import Question
from dashboard.history.accounts import accounts
from dashboard.history.evidence import Evidence
from dashboard.history.figures import Only, evidence_for, figures
from dashboard.records.periods import DAY, Period
from dashboard.records.prices import Bill, PriceList
from dashboard.records.review import group_of
from dashboard.records.tally import By, Key, Tallies, Tally, total_of, totals_by
from integrations.any_flavor import is_any


@dataclass(frozen=True)
class SteppedTotals:
    """A period, cut into steps that suit a chart."""

    step: str  # "hour", "day" or "month"
    edges: Sequence[int]
    by_step: Sequence[Tally]  # each over all keys
    by_key: Tallies  # each over the whole period
    evidence: Evidence


def stepped_totals(
    history: models.History, by: By, period: Period, only: Only, prices: PriceList, *, with_use: bool = True
) -> SteppedTotals:
    """Loads a period's totals for a chart: summed for each step, and for each key."""
    step = _step_for(period, history.exact_from)
    edges = period.edges(step)
    steps = accounts(history, by, edges, only, prices, detail=True, with_use=with_use)
    by_key = Tallies()
    for tallies in steps:
        for key, total in tallies.items():
            by_key.setdefault(key, Tally()).add(total)
    return SteppedTotals(
        step=step,
        edges=edges,
        by_step=[total_of(tallies.values()) for tallies in steps],
        by_key=by_key,
        evidence=evidence_for(history, period),
    )


def _step_for(period: Period, exact_from: int) -> str:
    """Whether a chart of this period goes by hour, day or month. Hours are kept only since `exact_from`."""
    if period.seconds <= 7 * DAY and period.start >= exact_from:
        return "hour"
    return "day" if period.seconds <= 100 * DAY else "month"


def totals_for(question: Question) -> Tallies:
    """The plain totals of the whole period, by key: with no percentiles, causes, use or cost."""
    [totals] = figures(question.history, question.by, question.period, question.only, detail=False)
    return totals


def accounts_for(question: Question, *, detail: bool = False) -> Tallies:
    """The same with use and cost. Percentiles and causes are slow to load, and come only with `detail`."""
    [totals] = accounts(
        question.history,
        question.by,
        question.period,
        question.only,
        question.prices,
        detail=detail,
        with_use=not question.shared,
    )
    return totals


def totals_of_every_resource(question: Question) -> Tallies:
    """The coarsest totals, whatever resource and flavor were asked for. They show what else could be asked."""
    only = replace(question.only, resource=None, flavor=None)
    [totals] = accounts(question.history, question.whole, question.period, only, question.prices, with_use=False)
    return totals


def team_bills(question: Question) -> dict[str, Bill]:
    """What each team's reservations cost, over all resources that are asked about. The team "" is of no label."""
    totals = totals_by(accounts_for(replace(question, by="team")), lambda key: key.team)
    return {team: total.bill for team, total in sorted(totals.items()) if total.bill}


def grouped_rows(totals: Tallies, by: By) -> list[list[Key]]:
    """The keys of each group, such as a queue. Both the groups and their keys go by what was reserved."""
    groups: defaultdict[tuple[str, str], list[Key]] = defaultdict(list)
    for key in sorted(totals, key=lambda key: (-totals[key].reserved, is_any(key.flavor), key)):
        groups[group_of(key, by)].append(key)
    return sorted(groups.values(), key=lambda keys: -sum(totals[key].reserved for key in keys))
