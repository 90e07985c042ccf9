"""The page that previews a change. A POST starts a run, which then has an address of its own."""

from typing import Any
from urllib.parse import urlencode
from uuid import UUID

from django import forms
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.urls import reverse

from dashboard.access.middleware import Request
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.problems import problem_rows
from dashboard.answers.run_kinds import PREVIEW, PreviewQuestion
from dashboard.answers.runs import ask, find_run, standing_of
from dashboard.answers.stored_model import stored_model
from dashboard.models import Run, RunState
from dashboard.runs.asking import cancel_run
from dashboard.views.drains import EDGES, worded_effects
from dashboard.views.guards import require_admin
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import naming, page
from dashboard.views.posting import form_page, posting, sent
from dashboard.views.whatif import manifests_field, refusal_results
from dashboard.wording import previews
from dashboard.wording.terms import terms_of
from dashboard.wording.upgrade_steps import step_words
from integrations.cluster.errors import QueuesightError
from integrations.schedulers import NEWEST
from integrations.whatif import Preview

MAX_CHANGES = 200


class PreviewForm(forms.Form):
    manifests = manifests_field("The configuration", rows=26)
    version = forms.CharField(label="Move to the release", required=False, max_length=40)

    def __init__(self, data: QueryDict | None, scheduler: str) -> None:
        super().__init__(data)
        if previewed := terms_of(scheduler).previewed:
            self.fields["manifests"].label = previewed
        self.fields["version"].widget.attrs["placeholder"] = NEWEST[scheduler]


@posting
def preview(request: Request) -> HttpResponse:
    """Shows an admin the form for previewing a change, or starts the preview that it sent."""
    require_admin(request)
    context = _form_context(request, sent(request))
    form = context["form"]
    try:
        if form.is_valid():
            return _start(request, PreviewQuestion(form.cleaned_data["manifests"], form.cleaned_data["version"]))
        if not form.is_bound:
            with model_turn(request), stored_model.use(request.cluster, ()) as schedulers:  # it needs no backlog
                form.initial["manifests"] = schedulers.configurations.get(context["scheduler"], "")
    except OverloadError as error:
        return overloaded_page(request, "preview.html", context, error)
    except QueuesightError as error:
        context["problem"] = str(error)
    return form_page(request, "preview.html", context)


def _start(request: Request, question: PreviewQuestion) -> HttpResponse:
    return _redirect_to(ask(PREVIEW, question, request.scope, request.cluster, request.caller), request)


@posting
@naming
def preview_run(request: Request, run_id: UUID) -> HttpResponse:
    """Shows a preview's progress or its result, beside what was asked. A POST cancels it."""
    require_admin(request)
    context = _form_context(request, None) | {"layout": "static.html"}  # its answer is as of one reading
    try:
        run = find_run(PREVIEW, run_id, request.scope, request.cluster)
    except NotFoundError as error:
        return page(request, "preview.html", context | {"problem": str(error)}, 404)
    if request.method == "POST":
        cancel_run(run)
        return _redirect_to(run, request)
    context |= _run_context(run)
    if request.htmx:
        return page(request, "parts/preview_outcome.html", context)
    question = PREVIEW.question_of(run)
    context["form"].initial = {"manifests": question.manifests, "version": question.version}
    return page(request, "preview.html", context)


def _redirect_to(run: Run, request: Request) -> HttpResponse:
    return redirect(f"{reverse('preview', args=[run.pk])}{_scheduler_query(request)}#result")


def _scheduler_query(request: Request) -> str:
    name = request.GET.get("scheduler")
    return f"?{urlencode({'scheduler': name})}" if name in NEWEST else ""


def _form_context(request: Request, data: QueryDict | None) -> dict[str, Any]:
    """What the form needs for the wanted scheduler, or else for the first."""
    names = list(request.cluster.about.releases) or list(NEWEST)[:1]
    wanted = request.GET.get("scheduler", "")
    name = wanted if wanted in names else names[0]
    return {
        "form": PreviewForm(data, name),
        "action": f"{reverse('preview')}{_scheduler_query(request)}#result",
        "schedulers": names,
        "scheduler": name,
        "terms": terms_of(name),
    }


def _run_context(run: Run) -> dict[str, Any]:
    if run.state != RunState.DONE:
        return {"run": run, "standing": standing_of(run)}
    stored = PREVIEW.result_of(run)
    changes = stored.preview()
    return {"run": run} | (_preview_results(changes) if changes else refusal_results(stored.remarks()))


def _preview_results(preview: Preview) -> dict[str, Any]:
    return {
        "preview": preview,
        "effects": worded_effects(preview.nodes) if preview.nodes else None,
        "most": MAX_CHANGES,
        "lead": previews.lead_words(preview),
        "verdict": previews.verdict_words(preview),
        "refusals": previews.unplaced_refusals(preview),
        "problems": problem_rows(preview.remarks),
        "edge": EDGES.get(preview.severity_in_queues, "running"),
        "steps": step_words(preview),
        "starts": previews.starts_words(preview),
        "doubts": previews.doubt_words(preview),
        "assumptions": previews.assumption_words(preview),
        "suspended": [(job, previews.suspension_words(job)) for job in preview.suspended[:MAX_CHANGES]],
        "changes": previews.grouped_changes(preview),
        "moves": previews.grouped_moves(preview)[:MAX_CHANGES],
        "objects": preview.objects[:MAX_CHANGES],
    }
