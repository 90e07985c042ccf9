"""The public rows of a plan, for its CSV and the API. Their names are a contract, as those in rows.py are."""

from collections.abc import Iterator
from typing import Any

from dashboard.answers.rows import JsonRow
from dashboard.records.periods import iso
from dashboard.records.plans import PlanResult, outcomes
from dashboard.records.replays import Figures, Summary
from dashboard.records.scope import Scope
from dashboard.wording import plans, replays
from dashboard.wording.plan_steps import step_words
from integrations.kueue.planning.differences import Difference

COLUMNS = (
    *("period_start", "period_end", "by", "name", "case", "outcome"),
    *("jobs", "started", "gave_up", "still_waiting", "wait_p50_seconds", "wait_p95_seconds", "waited_hours"),
    *("preemptions", "resource", "lost_hours", "used_hours", "quota_hours", "cost", "currency"),
)


def figure_rows(result: PlanResult) -> Iterator[list[Any]]:
    """For the total and each team and queue: what really happened, and the replays without and with the plan."""
    period = [iso(time) for time in result.trust.period]
    resource = result.after.resource
    for by in ("total", "team", "queue"):
        actual = _groups(result.trust.actual, by)
        for row in outcomes(_groups(result.trust.replayed, by), _groups(result.after, by)):
            yield [*period, by, row.name, "actual", "", *_numbers(actual.get(row.name, Figures()), resource, by)]
            yield [*period, by, row.name, "before", "", *_numbers(row.before, resource, by)]
            yield [*period, by, row.name, "after", row.fate, *_numbers(row.after, resource, by)]


def _groups(summary: Summary, by: str) -> dict[str, Figures]:
    return {"total": {"": summary.total}, "team": summary.teams, "queue": summary.queues}[by]


def _numbers(figures: Figures, resource: str, by: str) -> list[Any]:
    cost = figures.cost.amount
    return [
        *(figures.jobs, figures.started, figures.gave_up, figures.still_waiting),
        *(figures.median_wait, figures.p95_wait, round(figures.waited_hours, 6), figures.preemptions),
        *(resource, round(figures.lost_hours, 6), round(figures.used_hours, 6)),
        None if by == "team" else round(figures.quota_hours, 6),
        None if cost is None else round(cost, 6),
        figures.cost.currency,
    ]


def differences_for(scope: Scope, result: PlanResult) -> list[Difference]:
    return [each for each in result.differences if scope.is_admin or not each.is_for_admins]


def plan_document(scope: Scope, result: PlanResult) -> JsonRow:
    return {
        "answer": plans.answer_words(result),
        "changes": ["{}. {}".format(*step_words(made)) for made in result.made],
        "notes": [*plans.notes_of(result), *result.notes],
        "warnings": plans.warnings_of(result, scope),
        "trust": result.trust.verdict,
        "limits": [replays.verdict_words(result.trust), *replays.limits_words(result.trust)],
        "figures": [dict(zip(COLUMNS, row, strict=True)) for row in figure_rows(result)],
        "diffs": [difference.diff for difference in differences_for(scope, result)],
    }
