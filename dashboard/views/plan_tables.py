"""A plan's figures before and after, as the page's tables."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboard.records.plans import Fate, Outcome, PlanResult, outcomes
from dashboard.wording.names import Marker, named, queue_name
from dashboard.wording.plans import FATE_TITLES
from dashboard.wording.replays import figure_words

# What each of `figure_words` is judged by, in its order. More use or cost is neither good nor bad.
_JUDGED = (None, "not_started", "median_wait", "p95_wait", "preemptions", "lost_hours", None, None)
_TRENDS = {1: "up", -1: "down", 0: ""}
_STYLES: dict[Fate, str] = {
    "worse": "chip critical",
    "mixed": "chip warning",
    "better": "chip ok",
    "same": "muted date",
}
_MOST_UNCHANGED = 15  # rows. The CSV has them all


class Cell(NamedTuple):
    label: str
    before: str
    after: str
    trend: str  # its CSS class


class Row(NamedTuple):
    name: str
    fate: str
    style: str  # CSS classes
    cells: list[Cell]


class Table(NamedTuple):
    subject: str
    rows: list[Row]
    left_out: int


def cells_of(outcome: Outcome, resource: str, *, with_cost: bool) -> list[Cell]:
    before = figure_words(outcome.before, resource)
    after = figure_words(outcome.after, resource)
    cells = [
        Cell(label, before[label], after[label], _TRENDS[outcome.direction(figure) if figure else 0])
        for label, figure in zip(before, _JUDGED, strict=True)
        if with_cost or label != "Cost"
    ]
    return sorted(cells, key=lambda cell: not cell.label.endswith("wait"))  # a phone shows only the first few


def has_cost(result: PlanResult) -> bool:
    return bool(result.trust.replayed.total.cost.amounts or result.after.total.cost.amounts)


def tables_of(result: PlanResult) -> list[Table]:
    """Every team; and unless that says the same, the queues to which the plan makes any difference."""
    before = result.trust.replayed
    teams = _with_jobs(outcomes(before.teams, result.after.teams))
    queues = _with_jobs(outcomes(before.queues, result.after.queues))
    notable = sum(row.fate != "same" for row in teams)
    tables = [_table("Team", teams[: notable + _MOST_UNCHANGED], teams, result, named)]
    touched = [row for row in queues if _cells(row, result) != _cells(Outcome("", row.before, row.before), result)]
    is_same = {row.name: _cells(row, result) for row in teams} == {row.name: _cells(row, result) for row in queues}
    if touched and not is_same:
        tables.append(_table("Queue", touched, queues, result, queue_name))
    return tables


def _with_jobs(rows: Sequence[Outcome]) -> list[Outcome]:
    return [row for row in rows if any(figures.jobs or figures.used_hours for figures in (row.before, row.after))]


def _cells(row: Outcome, result: PlanResult) -> list[Cell]:
    return cells_of(row, result.after.resource, with_cost=has_cost(result))


def _table(subject: str, shown: list[Outcome], every: list[Outcome], result: PlanResult, marker: Marker) -> Table:
    rows = [Row(marker(row.name), FATE_TITLES[row.fate], _STYLES[row.fate], _cells(row, result)) for row in shown]
    return Table(subject, rows, len(every) - len(shown))
