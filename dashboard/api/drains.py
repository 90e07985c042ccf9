"""What a drain is asked and answered with in the API, and a job's fragmentation. routes.py has the endpoints."""

from django.conf import settings
from django.http import HttpResponse
from django.urls import reverse
from ninja import Field

from dashboard.access.middleware import Request
from dashboard.answers.drains import DRAIN, DrainQuestion
from dashboard.answers.node_effect_rows import effects_document
from dashboard.answers.rows import JsonRow
from dashboard.answers.runs import ask, freshness_of
from dashboard.api.runs import reply_without_result
from dashboard.api.schemas import Dated, Shape
from dashboard.models import Run, RunState
from integrations.node_answers import Fate
from integrations.packing.selectors import parse_selector
from integrations.report import Severity


class DrainWanted(Shape):
    selector: str = Field(description="A label selector for nodes, as for `kubectl -l`.")


class JobNamed(Shape):
    namespace: str
    kind: str
    name: str


class DisplacedJob(JobNamed):
    submitter: str | None
    queued: bool
    pods: int = Field(description="On the drained nodes, as are `gpus`.")
    gpus: int
    nodes: list[str]
    gpu_hours_lost: float = Field(description="Of its whole run, if it has no checkpoint.")
    outcome: Fate
    pods_without_place: int
    to: list[str]
    summary: str


class Drained(Dated):
    severity: Severity | None
    summary: str
    doubts: list[str]
    assumptions: list[str]
    drained: list[str]
    displaced: list[DisplacedJob]
    gpu_hours_lost: float
    no_place: list[JobNamed]
    never_fit: list[JobNamed]
    pods_staying: int = Field(description="Those of DaemonSets, and mirror pods.")


def start_drain(request: Request, wanted: DrainWanted) -> Run:
    parse_selector(wanted.selector)
    question = DrainQuestion(wanted.selector, settings.CONVENTIONS.submitter_key)
    return ask(DRAIN, question, request.scope, request.cluster, request.caller)


def drain_reply(request: Request, run: Run) -> JsonRow | HttpResponse:
    if run.state != RunState.DONE:
        return reply_without_result(run, reverse("api-1:drain_run", args=[run.pk]))
    return effects_document(DRAIN.result_of(run)) | freshness_of(run, request.cluster)
