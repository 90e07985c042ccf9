"""The pages on which a plan is put together. A draft lives in its address, and is stored only once it is replayed."""

from datetime import datetime
from typing import Any, NamedTuple
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect

from dashboard.access.middleware import Request
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.plans import MAX_STEPS, ask_for_plan, find_answer, latest_advice, obstacle_in, recent_plans
from dashboard.answers.problems import problem_rows
from dashboard.answers.run_kinds import ADVICE, PLAN
from dashboard.answers.stored_model import stored_model
from dashboard.records.plans import PlanQuestion
from dashboard.replay.set_up import kueue_state
from dashboard.views.guards import require_reviewer
from dashboard.views.overload import model_turn, overloaded_page
from dashboard.views.page import naming
from dashboard.views.plan_draft import LONGEST_ADDRESS, DraftForm, draft_address, steps_text
from dashboard.views.plan_form import NO_LIMIT, QueueForm
from dashboard.views.posting import form_page, posting, sent
from dashboard.views.whatif import manifests_field
from dashboard.wording import advice, plans
from dashboard.wording.plan_steps import StepWords, hardware_words, step_words
from integrations.cluster.errors import QueuesightError
from integrations.kueue import api
from integrations.kueue.planning.draft import drafted
from integrations.kueue.planning.steps import Step, merged
from integrations.kueue.state import State
from integrations.whatif import Refusal

_MOST_RECENT = 8


class Recent(NamedTuple):
    id: UUID
    title: str
    answer: str
    asked_at: datetime


class PasteForm(forms.Form):
    manifests = manifests_field("ClusterQueues, Cohorts, ResourceFlavors, Nodes or Kueue's Configuration", rows=22)


@posting
@naming
def plan(request: Request) -> HttpResponse:
    """Shows the form for one queue beside the changes so far. A POST adds to them, or replays them."""
    require_reviewer(request)
    context: dict[str, Any] = {"layout": "static.html", **_beside_the_form(request)}
    if obstacle := obstacle_in(request.cluster):
        return form_page(request, "plan.html", context | {"obstacle": obstacle})
    try:
        with model_turn(request), stored_model.use(request.cluster, ()) as schedulers:  # it needs no backlog
            return _Editor(request, kueue_state(schedulers), context).respond()
    except OverloadError as error:
        return overloaded_page(request, "plan.html", context, error)
    except QueuesightError as error:
        return form_page(request, "plan.html", context | {"problem": str(error)})


def _beside_the_form(request: Request) -> dict[str, Any]:
    recent = []
    for kept in recent_plans(request.cluster, _MOST_RECENT):
        result = PLAN.result_of(kept)
        title = plans.plan_title(PLAN.question_of(kept), result)
        recent.append(Recent(kept.pk, title, plans.answer_words(result), kept.asked_at))
    latest = latest_advice(request.scope, request.cluster)
    return {"recent": recent, "advice": advice.answer_words(ADVICE.result_of(latest)) if latest else ""}


class _Editor:
    def __init__(self, request: Request, state: State, context: dict[str, Any]) -> None:
        self._request = request
        self._state = state
        self._context = context
        self._sent = sent(request) or request.GET
        self._queues = sorted(state.snapshot.source(api.CLUSTER_QUEUES).items)
        if not self._queues:
            raise QueuesightError("The cluster has no ClusterQueue to change.")
        wanted = self._sent.get("queue")
        self._queue = wanted if wanted in self._queues else self._queues[0]
        self._draft = DraftForm(self._sent, request)
        self._draft.is_valid()
        self._steps: list[Step] = self._draft.cleaned_data.get("steps", [])[:MAX_STEPS]
        self._form = QueueForm(sent(request), state, state.snapshot.source(api.CLUSTER_QUEUES).items[self._queue])

    def respond(self) -> HttpResponse:
        if self._form.is_valid() and self._draft.is_valid():
            try:
                return self._act()
            except OverloadError:
                raise
            except QueuesightError as error:
                self._context |= _problem(error)
        return form_page(self._request, "plan.html", self._context | self._shown())

    def _act(self) -> HttpResponse:
        request = self._request
        removed = self._sent.get("remove")
        kept = [step for index, step in enumerate(self._steps) if str(index) != removed]
        steps = merged(kept, self._form.steps())
        if "replay" in self._sent:
            question = PlanQuestion(*self._draft.period, steps)
            return redirect(
                "plan", ask_for_plan(question, self._state, request.scope, request.cluster, request.caller).pk
            )
        address = draft_address(steps, self._draft.period_query, self._sent.get("next_queue", ""))
        if len(steps) > MAX_STEPS or len(address) > LONGEST_ADDRESS:
            raise QueuesightError(plans.too_many_steps(min(MAX_STEPS, len(self._steps))))
        if removed is None:  # whatever a removal leaves can be mended on the next page
            drafted(self._state, steps)
        return redirect(address)

    def _shown(self) -> dict[str, Any]:
        shown = {
            "form": self._form,
            "draft": self._draft,
            "steps": steps_text(self._steps),
            "queue": self._queue,
            "queues": self._queues,
            "no_limit": NO_LIMIT,
        }
        try:
            draft = drafted(self._state, self._steps)
        except QueuesightError as error:
            changes = [StepWords(f"Change {index}", steps_text([step])) for index, step in enumerate(self._steps, 1)]
            return shown | {"changes": changes} | _problem(error)
        changes = [step_words(made) for made in draft.made]
        return shown | {"changes": changes, "hardware": [hardware_words(each) for each in draft.hardware]}


def _problem(error: QueuesightError) -> dict[str, Any]:
    if isinstance(error, Refusal):
        return {"problem": "Kueue would refuse this.", "problems": problem_rows(error.remarks)}
    return {"problem": str(error)}


@posting
@naming
def paste(request: Request) -> HttpResponse:
    """Shows the form for a plan of pasted manifests, or replays them."""
    require_reviewer(request)
    form = PasteForm(sent(request), initial={"manifests": _pasted_before(request)})
    draft = DraftForm(sent(request) or request.GET, request)
    context = {"layout": "static.html", "form": form, "draft": draft, "obstacle": obstacle_in(request.cluster)}
    try:
        if not context["obstacle"] and form.is_valid() and draft.is_valid():
            question = PlanQuestion(*draft.period, manifests=form.cleaned_data["manifests"])
            with model_turn(request), stored_model.use(request.cluster, ()) as schedulers:
                run = ask_for_plan(question, kueue_state(schedulers), request.scope, request.cluster, request.caller)
            return redirect("plan", run.pk)
    except OverloadError as error:
        return overloaded_page(request, "plan_paste.html", context, error)
    except QueuesightError as error:
        context |= _problem(error)
    return form_page(request, "plan_paste.html", context)


def _pasted_before(request: Request) -> str:
    """The manifests of the plan that the address names. They may name anything, so a reviewer gets only their own."""
    try:
        earlier = find_answer(PLAN, UUID(request.GET.get("plan", "")), request.scope, request.cluster)
    except (ValueError, NotFoundError):
        return ""
    return PLAN.question_of(earlier).manifests if request.scope.is_admin or earlier.viewer == request.caller else ""
