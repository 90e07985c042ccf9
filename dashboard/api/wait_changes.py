"""What "Why did waits change?" is asked and answered with in the API. routes.py has the endpoints."""

from typing import Any, Literal

from django.http import HttpResponse
from django.urls import reverse
from ninja import Field
from pydantic import ConfigDict

from dashboard.access.middleware import Request
from dashboard.answers.changes import change_row
from dashboard.answers.filters import checked_filters
from dashboard.answers.rows import JsonRow
from dashboard.answers.run_kinds import WAIT_CHANGE
from dashboard.answers.wait_changes import WaitFilter, ask_why, entries_behind
from dashboard.api.runs import reply_without_result
from dashboard.api.schemas import Shape
from dashboard.models import Run, RunState
from dashboard.records.periods import Period, iso
from dashboard.records.scope import Scope
from dashboard.records.wait_changes import Direction, Factor, Match, PeriodFigures, Reason, WaitChange, WaitQuestion
from dashboard.wording import wait_changes as words
from integrations.cluster.quantity import to_units


class WaitChangeWanted(Shape):
    model_config = ConfigDict(extra="forbid")  # a misspelt field would ask about the whole cluster

    queue: str = ""
    team: str = ""
    namespace: str = ""
    resource: str = Field("", description="Only jobs that ask for it count. By default, the one that Capacity shows.")
    period: Literal["7d", "24h", "14d"] | None = None
    start: str = Field("", alias="from", description="A date or a time, in place of `period`.")
    to: str = ""
    earlier: str = Field("", description="When the earlier period starts. By default, it ends as the later begins.")


class ComparedPeriod(Shape):
    start: str = Field(alias="from")
    to: str
    median_wait_seconds: int | None
    p95_wait_seconds: int | None
    mean_wait_seconds: int
    jobs: int
    backlog: int
    mean_size: float
    mean_run_seconds: int | None
    mean_unplaced_seconds: int | None
    submitters: int | None
    quota: float
    borrowed: float
    lent: float
    others_demand: float
    nodes: float | None = Field(description="What the available nodes have. Null if unknown, and for a tenant.")


class WaitReason(Shape):
    factor: Factor
    share: float
    summary: str
    mean_wait_seconds: int = Field(description="Of the later period, replayed with this put back.")
    changes: list[dict[str, Any]] = Field(description="The latest entries of /changes that are behind it.")


class WaitChanged(Shape):
    id: str
    page: str = Field(description="The path of its page.")
    answer: str
    direction: Direction
    resource: str
    earlier: ComparedPeriod
    later: ComparedPeriod
    reasons: list[WaitReason]
    unexplained: float | None = Field(description="A share of the change. Null if waits were about the same.")
    moved: list[Factor] = Field(description="All that differ by more than chance, whether or not that matters.")
    match: Match = Field(description="How well the replay of the later period matches what was recorded.")
    replayed_mean_wait_seconds: int
    limits: list[str]


def start_comparison(request: Request, wanted: WaitChangeWanted) -> Run:
    values = checked_filters(WaitFilter, wanted.model_dump(by_alias=True))
    return ask_why(values, request.scope, request.cluster, request.caller)


def comparison_reply(request: Request, run: Run) -> JsonRow | HttpResponse:
    if run.state != RunState.DONE:
        return reply_without_result(run, reverse("api-1:wait_change_run", args=[run.pk]))
    question = WAIT_CHANGE.question_of(run)
    result = WAIT_CHANGE.result_of(run)
    scope = request.scope
    return {
        "id": str(run.pk),
        "page": reverse("why-waits", args=[run.pk]),
        "answer": words.answer_words(result, question.subject),
        "direction": result.direction,
        "resource": result.resource,
        "earlier": _period_row(question.earlier, result.earlier, result.resource, scope),
        "later": _period_row(question.later, result.later, result.resource, scope),
        "reasons": [_reason_row(request, reason, question, result) for reason in result.reasons],
        "unexplained": None if result.direction == "same" else round(result.unexplained, 3),
        "moved": result.moved,
        "match": result.match,
        "replayedMeanWaitSeconds": result.replayed_mean,
        "limits": [words.match_words(result), *words.limits_words(result, scope)],
    }


def _period_row(period: Period, figures: PeriodFigures, resource: str, scope: Scope) -> JsonRow:
    def in_units(amount: float) -> float:
        return round(amount * to_units(resource, 1), 3)

    return {
        "from": iso(period.start),
        "to": iso(period.end),
        "medianWaitSeconds": figures.waits.median,
        "p95WaitSeconds": figures.waits.p95,
        "meanWaitSeconds": figures.waits.mean,
        "jobs": figures.jobs,
        "backlog": figures.backlog,
        "meanSize": in_units(figures.mean_size),
        "meanRunSeconds": figures.mean_run_seconds,
        "meanUnplacedSeconds": figures.mean_unplaced_seconds,
        "submitters": figures.submitters,
        "quota": in_units(figures.quota),
        "borrowed": in_units(figures.borrowed),
        "lent": in_units(figures.lent),
        "othersDemand": in_units(figures.others_demand),
        "nodes": in_units(figures.nodes) if figures.nodes is not None and scope.sees_all_queues else None,
    }


def _reason_row(request: Request, reason: Reason, question: WaitQuestion, result: WaitChange) -> JsonRow:
    movement = reason.movement
    scope = request.scope
    entries = entries_behind(movement, question, result.resource, scope, request.cluster)
    return {
        "factor": movement.factor,
        "share": round(reason.share, 3),
        "summary": f"{words.title_of(movement, result)}. {words.movement_words(movement, result, scope)}",
        "meanWaitSeconds": reason.mean_wait,
        "changes": [change_row(scope, entry) for entry in entries],
    }
