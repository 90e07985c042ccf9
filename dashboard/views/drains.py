"""The page that previews a drain, and the part of the Nodes page on fragmentation. A POST starts a drain's run."""

from typing import Any
from uuid import UUID

from django import forms
from django.conf import settings
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.access.middleware import Request
from dashboard.answers.drains import DRAIN, DrainQuestion, fragmented_flavors, selector_of_node
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.node_effect_rows import fragmentation_row
from dashboard.answers.runs import ask, find_run, standing_of
from dashboard.models import RunState
from dashboard.records.scope import Scope
from dashboard.runs.asking import cancel_run
from dashboard.views.guards import require_admin, require_reviewer
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import layout_of_part, naming, page, reading
from dashboard.views.posting import form_page, posting, sent
from dashboard.wording import drains
from dashboard.wording.fragmentation import move_words, visible_obstacles
from integrations.cluster.errors import QueuesightError
from integrations.node_answers import WITHOUT_PLACE, Displaced, Fragmentation, NodeEffects
from integrations.packing.selectors import parse_selector

MAX_ROWS = 200
EDGES: dict[str | None, str] = {"critical": "admin", "warning": "owner"}  # the class that colours a verdict's card


class DrainForm(forms.Form):
    selector = forms.CharField(
        label="Nodes to drain, by their labels",
        required=False,  # an empty one gets the selector's own error, which has examples
        widget=forms.TextInput({"placeholder": "rack in (r1,r2)", "spellcheck": "false", "autocapitalize": "none"}),
    )
    node = forms.CharField(required=False, max_length=253)  # sent in its place by a node's page

    def clean(self) -> None:
        if self.errors or self.cleaned_data["node"]:
            return
        try:
            parse_selector(self.cleaned_data["selector"])
        except QueuesightError as error:
            self.add_error("selector", str(error))


@posting
def drain(request: Request) -> HttpResponse:
    """Shows an admin the form for previewing a drain, or starts the preview that it sent."""
    require_admin(request)
    form = DrainForm(sent(request))
    context: dict[str, Any] = {"form": form, "layout": "static.html"}
    try:
        if form.is_valid():
            question = DrainQuestion(_selector_in(request, form), settings.CONVENTIONS.submitter_key)
            return redirect("drain", ask(DRAIN, question, request.scope, request.cluster, request.caller).pk)
    except OverloadError as error:
        return overloaded_page(request, "drain.html", context, error)
    except QueuesightError as error:
        context["problem"] = str(error)
    return form_page(request, "drain.html", context)


def _selector_in(request: Request, form: DrainForm) -> str:
    if not form.cleaned_data["node"]:
        return str(form.cleaned_data["selector"])
    with model_turn(request):
        return selector_of_node(request.cluster, form.cleaned_data["node"])


@posting
@naming
def drain_run(request: Request, run_id: UUID) -> HttpResponse:
    """Shows a drain's progress or its result, under what was asked. A POST cancels it."""
    require_admin(request)
    context: dict[str, Any] = {"form": DrainForm(), "layout": "static.html"}  # its answer is as of one reading
    try:
        run = find_run(DRAIN, run_id, request.scope, request.cluster)
    except NotFoundError as error:
        return page(request, "drain.html", context | {"problem": str(error)}, 404)
    if request.method == "POST":
        cancel_run(run)
        return redirect("drain", run.pk)
    context |= {"run": run, "form": DrainForm(initial={"selector": DRAIN.question_of(run).selector})}
    if run.state == RunState.DONE:
        context["effects"] = worded_effects(DRAIN.result_of(run))
    else:
        context["standing"] = standing_of(run)
    return page(request, "parts/drain_outcome.html" if request.htmx else "drain.html", context)


def worded_effects(effects: NodeEffects) -> dict[str, Any]:
    """What parts/node_effects.html shows."""
    return {
        "found": effects,
        "most": MAX_ROWS,
        "edge": EDGES.get(effects.severity, "running"),
        "summary": drains.summary_words(effects),
        "gaps": drains.gap_words(effects),
        "staying": drains.staying_words(effects),
        "assumptions": drains.assumption_words(effects),
        "owners": drains.owners(effects)[:MAX_ROWS],
        "rows": [_displaced_row(job) for job in effects.displaced[:MAX_ROWS]],
    }


def _displaced_row(job: Displaced) -> dict[str, Any]:
    chips = {"moves": "ok", "requeued": "wait", "ending": "note", "deleted": "warning"}
    return {
        "job": job,
        "gpu_hours": drains.gpu_hours([job]),
        "title": drains.FATE_TITLES[job.fate],
        "chip": "problem" if job.fate in WITHOUT_PLACE else chips[job.fate],
        "then": drains.fate_words(job),
    }


def worded_fragmentation(found: Fragmentation, scope: Scope) -> dict[str, Any]:
    """What parts/fragmentation.html shows."""
    obstacles = [(obstacle, move_words(obstacle, scope)) for obstacle in visible_obstacles(found, scope)]
    return {"fragmentation": fragmentation_row(found, scope), "obstacles": obstacles[:MAX_ROWS]}


@reading
@naming
def fragmentation(request: Request) -> HttpResponse:
    """The slow part of the Nodes page, which is loaded apart: where enough is free for a job, but not together."""
    require_reviewer(request)
    context: dict[str, Any] = {"layout": layout_of_part(request)}
    try:
        with model_turn(request):
            flavors = fragmented_flavors(request.cluster)
    except OverloadError as error:
        if request.htmx:  # the page's next refresh asks again
            return page(request, "fragmentation.html", context | {"problem": str(error)})
        return overloaded_page(request, "fragmentation.html", context, error)
    except QueuesightError as error:
        return page(request, "fragmentation.html", context | {"problem": str(error)})
    context["flavors"] = [(flavor, fragmentation_row(flavor.found, request.scope)) for flavor in flavors]
    return page(request, "fragmentation.html", context)
