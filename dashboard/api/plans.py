"""What a plan is asked and answered with in the API. routes.py has the endpoints."""

from typing import Any, Literal

import msgspec
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.urls import reverse
from ninja import Field

from dashboard.access.middleware import Request
from dashboard.answers.capacity import MomentField
from dashboard.answers.fair_share import fair_share
from dashboard.answers.plan_rows import plan_document
from dashboard.answers.plans import PERIODS, ask_for_plan, obstacle_in, period_of
from dashboard.answers.problems import problem_rows
from dashboard.answers.rows import JsonRow
from dashboard.answers.run_kinds import PLAN
from dashboard.answers.stored_model import stored_model
from dashboard.api.runs import reply_without_result
from dashboard.api.schemas import Shape
from dashboard.models import KeptAnswer, Run
from dashboard.records.plans import PlanQuestion
from dashboard.records.replays import Verdict
from dashboard.replay.set_up import kueue_state
from integrations.cluster.errors import QueuesightError
from integrations.cluster.quantity import to_amount
from integrations.kueue.planning.steps import Step
from integrations.whatif import Refusal


class PlanWanted(Shape):
    changes: list[dict[str, Any]] = Field([], description="Each has `do` and its own fields: see the manual's Plans.")
    manifests: str = Field("", description="YAML or JSON, which is applied before the changes.")
    period: Literal["30d", "7d", "24h"] | None = None
    start: str = Field("", alias="from", description="A date or a time, in place of `period`.")
    to: str = ""


class Planned(Shape):
    id: str
    page: str = Field(description="The path of its page.")
    answer: str
    changes: list[str]
    notes: list[str]
    warnings: list[str]
    trust: Verdict = Field(description="How well the replay with no change matches what really happened.")
    limits: list[str] = Field(description="That in words, and what was assumed or not modelled.")
    figures: list[dict[str, Any]] = Field(description="The rows of its CSV.")
    diffs: list[str]


def start_plan(request: Request, wanted: PlanWanted) -> Run:
    cluster = request.cluster
    if obstacle := obstacle_in(cluster):
        raise QueuesightError(obstacle.text)
    start = _moment("from", wanted.start)
    end = _moment("to", wanted.to)
    period = period_of(request.scope, cluster, wanted.period or PERIODS[0], start, end)
    steps = [_step(number, change) for number, change in enumerate(wanted.changes, 1)]
    question = PlanQuestion(*period, steps, wanted.manifests.encode(errors="replace").decode())
    try:
        with fair_share.turn(request.caller, cluster.name), stored_model.use(cluster, ()) as schedulers:
            return ask_for_plan(question, kueue_state(schedulers), request.scope, cluster, request.caller)
    except Refusal as refusal:
        first = next(row for row in problem_rows(refusal.remarks) if row["severity"] == "error")
        raise QueuesightError(f"Kueue would refuse {first['name']}: {first['summary']} {first['fix']}") from refusal


def _moment(name: str, text: str) -> int | None:
    try:
        return MomentField(required=False, max_length=40).clean(text)
    except ValidationError as error:
        raise QueuesightError(f"The field “{name}” is wrong. {error.messages[0]}") from error


def _step(number: int, change: dict[str, Any]) -> Step:
    """An amount is given as a quantity, as in a manifest."""
    try:
        if change.get("amount") is not None:
            change = change | {"amount": to_amount(str(change.get("resource")), str(change["amount"]))}
        step: Step = msgspec.json.decode(msgspec.json.encode(change), type=Step)
    except (ValueError, msgspec.MsgspecError) as error:
        raise QueuesightError(f"Change {number} is wrong. {error}.") from error
    return step


def plan_reply(request: Request, answer: KeptAnswer | Run) -> JsonRow | HttpResponse:
    if isinstance(answer, Run):
        return reply_without_result(answer, reverse("api-1:plan_run", args=[answer.pk]))
    where = {"id": str(answer.pk), "page": reverse("plan", args=[answer.pk])}
    return where | plan_document(request.scope, PLAN.result_of(answer))
