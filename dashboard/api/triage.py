"""The action plan's shapes in the API, and its reply."""

from django.http import HttpResponse, JsonResponse
from ninja import Field

from dashboard.access.middleware import Request
from dashboard.answers.fair_share import fair_share
from dashboard.answers.freshness import freshness
from dashboard.answers.rows import JsonRow
from dashboard.answers.runs import freshness_of
from dashboard.answers.triage import awaited_plan, has_backlog, latest_plan, why_no_plan
from dashboard.answers.triage_rows import triage_document
from dashboard.api.runs import RETRY_SECONDS
from dashboard.api.schemas import Dated, Shape
from integrations.report import Severity
from integrations.triage import Purpose, Triage
from integrations.whatif import Nodes, Who


class PlannedAction(Shape):
    who: Who
    purpose: Purpose
    summary: str
    effect: str
    warnings: list[str]
    cost: str
    command: str | None = Field(description="Null for a reviewer, for whom each list of jobs is empty too.")
    diff: str | None
    proved: bool = Field(description="False if the model cannot try it, so that nothing is promised.")
    starts: list[str] = Field(description="The jobs that are admitted, once the actions before it have been taken.")
    start_count: int
    gpus: int = Field(description="That those take.")
    preempts: list[str] = Field(description="Every running job that it stops.")
    preempt_count: int
    victims_may_differ: bool = Field(description="Whom it preempts depends on timing, so `preempts` may be wrong.")
    holds_back: list[str] = Field(description="Jobs that would otherwise get the quota of victims that are stopping.")
    await_checks: list[str] = Field(description="Jobs that get quota, and start only if their admission checks pass.")
    nodes: Nodes
    await_nodes: list[str] = Field(description="Those of `starts` for whose pods no node has room.")
    quota_exceeds_nodes: bool = Field(description="It leaves a flavor with more quota than its available nodes have.")


class RootCause(Shape):
    cause: str
    summary: str
    jobs: int
    gpus: int
    needs_a_person: bool
    examples: list[str]


class ActionPlan(Dated):
    summary: str = Field(description="What the actions achieve together. Empty if none is proved.")
    small_print: str = Field(description="What `summary` leaves out.")
    waiting_count: int
    start_count: int = Field(description="Of those, not counting any that would wait for nodes or admission checks.")
    gpus: int = Field(description="That those take.")
    preempt_count: int
    actions: list[PlannedAction]
    groups: list[RootCause] = Field(description="The largest 100.")
    group_count: int
    severity: Severity | None
    cut_short: bool = Field(description="The search ran out of time, so the plan may not be the best.")
    notes: list[str]


def triage_reply(request: Request) -> JsonRow | HttpResponse:
    cluster = request.cluster
    present = freshness([cluster])
    if not has_backlog(cluster):
        return triage_document(Triage(doubts=("unread",) if cluster.about.unread else ()), request.scope) | present
    latest = latest_plan(cluster)
    if latest is None:
        with fair_share.place(request.caller):
            latest = awaited_plan(cluster)
    if latest:
        return triage_document(latest.plan, request.scope) | freshness_of(latest.run, cluster)
    return JsonResponse({"detail": why_no_plan(cluster)}, status=503, headers={"Retry-After": str(RETRY_SECONDS)})
