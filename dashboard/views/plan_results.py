"""The pages of a plan and of advice: their progress, and then their results, each at an address that lasts."""

from collections.abc import Callable
from typing import Any, NamedTuple
from uuid import UUID

from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django_htmx.http import HttpResponseClientRefresh

from dashboard.access.middleware import Request
from dashboard.answers import plan_rows
from dashboard.answers.capacity import PRESETS, history_of
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.plans import PERIODS, SETTLED, ask_for_advice, find_answer, latest_advice, obstacle_in
from dashboard.answers.run_kinds import ADVICE, PLAN
from dashboard.answers.runs import standing_of
from dashboard.models import KeptAnswer, Run
from dashboard.records.periods import Period
from dashboard.records.plans import Advice, Curve, Move, Outcome, PlanQuestion, PlanResult, outcomes
from dashboard.records.replays import Trust
from dashboard.runs.asking import cancel_run
from dashboard.runs.kinds import Kind
from dashboard.views import plan_tables
from dashboard.views.guards import require_reviewer
from dashboard.views.overload import overloaded_page
from dashboard.views.page import naming, page, reading
from dashboard.views.plan_charts import curve_chart, wait_bars, waiting_chart
from dashboard.views.plan_draft import DraftForm, dates_of, draft_address, steps_text
from dashboard.views.posting import form_page, posting, sent
from dashboard.views.spreadsheets import download
from dashboard.wording import advice as advice_words
from dashboard.wording import plans, replays
from dashboard.wording.money import cost_words
from dashboard.wording.names import Marker, flavor_name, name_list, named, queue_name
from dashboard.wording.plan_steps import hardware_words, step_words
from integrations.cluster.errors import QueuesightError
from integrations.units import figure

_MOST_SHIFTS = 5  # gainers or losers that are told in words
_TRUST_CHIPS = {"close": "ok", "rough": "warning", "far": "critical", "too-few": "unknown"}
_TRUST_TITLES = {"close": "Close", "rough": "Rough", "far": "Far off", "too-few": "Too few jobs"}
_ADVICE_PERIODS = {SETTLED: "Since queues last changed", **{name: PRESETS[name] for name in PERIODS}}


class Shifts(NamedTuple):
    """Those who gain, or those who lose."""

    told: list[str]
    more: int


@posting
@naming
def plan_result(request: Request, run_id: UUID) -> HttpResponse:
    """Shows a plan's progress or its result. A POST cancels it."""
    return _answer_page(request, PLAN, run_id, "plan_result.html", _plan_context)


@posting
@naming
def advice_result(request: Request, run_id: UUID) -> HttpResponse:
    """Likewise for advice."""
    return _answer_page(request, ADVICE, run_id, "plan_advice.html", _advice_context)


def _answer_page(
    request: Request,
    kind: Kind[Any, Any],
    run_id: UUID,
    template: str,
    context_of: Callable[[Request, KeptAnswer | Run | None], dict[str, Any]],
) -> HttpResponse:
    require_reviewer(request)
    try:
        answer = find_answer(kind, run_id, request.scope, request.cluster)
    except NotFoundError as error:
        return page(request, template, context_of(request, None) | {"problem": str(error)}, 404)
    if request.method == "POST":
        if isinstance(answer, Run):
            cancel_run(answer)
        return redirect(request.path)
    if request.htmx and not (isinstance(answer, Run) and answer.is_unfinished):
        return HttpResponseClientRefresh()
    context: dict[str, Any] = {
        "layout": "static.html",
        "subject": kind.name,
    }  # its answer is about a period that is over
    if isinstance(answer, Run):
        context |= {"run": answer, "standing": standing_of(answer)}
    if request.htmx:
        return page(request, "parts/plan_run.html", context)
    return page(request, template, context | context_of(request, answer))


@reading
def plan_csv(request: Request, run_id: UUID) -> HttpResponseBase:
    answer = find_answer(PLAN, run_id, request.scope, request.cluster)
    if not isinstance(answer, KeptAnswer):
        raise Http404
    return download(request, "plan", plan_rows.COLUMNS, plan_rows.figure_rows(PLAN.result_of(answer)))


def _plan_context(request: Request, answer: KeptAnswer | Run | None) -> dict[str, Any]:
    if answer is None:
        return {}
    question = PLAN.question_of(answer)
    dates = dates_of(Period(question.start, question.end))
    form_address = draft_address(question.steps, dates)
    if question.manifests:
        form_address = f"{reverse('plan-paste')}?{urlencode({'plan': str(answer.pk), **dates})}"
    if isinstance(answer, Run):
        return {"form_address": form_address}
    return {"form_address": form_address, "kept": answer, **_plan_figures(request, question, PLAN.result_of(answer))}


def _plan_figures(request: Request, question: PlanQuestion, result: PlanResult) -> dict[str, Any]:
    before = result.trust.replayed
    resource = before.resource
    queues = outcomes(before.queues, result.after.queues)
    teams = outcomes(before.teams, result.after.teams)
    total = Outcome("", before.total, result.after.total)
    gains = _shifts(queues, -1, resource) or _shifts(teams, -1, resource, named)
    losses = _shifts(queues, 1, resource) or _shifts(teams, 1, resource, named)
    warnings = plans.warnings_of(result, request.scope)
    differences = plan_rows.differences_for(request.scope, result)
    return {
        "result": result,
        "title": plans.plan_title(question, result),
        "answer": plans.answer_words(result),
        "edge": _edge(has_gains=bool(gains), has_losses=bool(losses or warnings)),
        "gains": gains,
        "losses": losses,
        "warnings": warnings,
        "is_pasted": bool(question.manifests),
        "changes": [step_words(made) for made in result.made],
        "notes": plans.notes_of(result),
        "total": plan_tables.cells_of(total, resource, with_cost=plan_tables.has_cost(result)),
        "has_cost": plan_tables.has_cost(result),
        "tables": plan_tables.tables_of(result),
        "bars": wait_bars(queues),
        "waiting": waiting_chart(result),
        "differences": differences,
        "withheld": len(result.differences) - len(differences),
        **_trust_context(request, result.trust),
    }


def _edge(*, has_gains: bool, has_losses: bool) -> str:
    """The class that colours the answer's card."""
    if has_losses:
        return "owner" if has_gains else "admin"
    return "running" if has_gains else ""


def _shifts(rows: list[Outcome], direction: int, resource: str, marker: Marker = queue_name) -> Shifts | None:
    moved = sorted((row for row in rows if row.moved(direction)), key=lambda row: direction * row.saved_hours)
    told = [plans.shift_words(row, direction, resource, marker) for row in moved[:_MOST_SHIFTS]]
    return Shifts(told, len(moved) - len(told)) if moved else None


def _trust_context(request: Request, trust: Trust) -> dict[str, Any]:
    return {
        "period": plans.period_words(trust.period),
        "is_simulated": history_of(request.cluster).simulated,
        "trust": {
            "verdict": trust.verdict,
            "chip": _TRUST_CHIPS[trust.verdict],
            "title": _TRUST_TITLES[trust.verdict],
            "words": replays.verdict_words(trust),
            "rows": replays.comparison_rows(trust),
            "limits": replays.limits_words(trust),
        },
    }


@posting
@naming
def advice(request: Request) -> HttpResponse:
    """Shows the latest advice. A POST asks for advice on a period."""
    require_reviewer(request)
    context = _advice_context(request, latest_advice(request.scope, request.cluster))
    draft = context["draft"]
    try:
        if request.method == "POST" and draft.is_valid():
            run = ask_for_advice(draft.period, request.scope, request.cluster, request.caller)
            return redirect("plan-advice", run.pk)
    except OverloadError as error:
        return overloaded_page(request, "plan_advice.html", context, error)
    except QueuesightError as error:
        context["problem"] = str(error)
    return form_page(request, "plan_advice.html", context)


def _advice_context(request: Request, answer: KeptAnswer | Run | None) -> dict[str, Any]:
    context = {
        "layout": "static.html",
        "obstacle": obstacle_in(request.cluster),
        "draft": DraftForm(sent(request) or request.GET, request, _ADVICE_PERIODS),
    }
    if not isinstance(answer, KeptAnswer):
        return context
    return context | {"kept": answer, **_advice_figures(request, ADVICE.result_of(answer))}


def _advice_figures(request: Request, result: Advice) -> dict[str, Any]:
    is_trusted = result.trust.verdict != "far"
    return {
        "result": result,
        "is_trusted": is_trusted,
        "answer": advice_words.answer_words(result),
        "cut_short": advice_words.cut_short_words(result),
        "search": advice_words.search_words(result),
        "dates": dates_of(result.trust.period),
        "moves": [_move_row(move, result.trust.replayed.resource) for move in result.moves],
        "calm": name_list(result.calm_flavors, flavor_name, most=6),
        "curves": [_curve_card(curve) for curve in result.curves],
        **_trust_context(request, result.trust),
    }


def _move_row(move: Move, resource: str) -> dict[str, Any]:
    return {
        "change": step_words(move.made[0]),
        "saving": advice_words.saving_words(move),
        "gains": _shifts(move.queues, -1, resource),
        "losses": _shifts(move.queues, 1, resource),
        "steps": steps_text([made.step for made in move.made]),
    }


def _curve_card(curve: Curve) -> dict[str, Any]:
    points = [
        {
            "added": figure(curve.resource, point.added),
            "to": advice_words.recipients_words(point.steps),
            "p95_wait": point.p95_wait,
            "cost": cost_words(point.cost),
            "is_best": point == curve.best,
            "steps": steps_text(point.steps),
        }
        for point in curve.points
    ]
    return {
        "flavor": curve.flavor,
        "words": advice_words.curve_words(curve),
        "hardware": hardware_words(curve.hardware) if curve.hardware else "",
        "chart": curve_chart(curve),
        "points": points,
        "has_cost": any(point["cost"] for point in points),
    }


def buying_advice(request: Request, resource: str, flavor: str) -> dict[str, Any] | None:
    """For the Capacity page: what the latest advice says of buying. None for a viewer who gets no advice."""
    if not ADVICE.may_ask(request.scope) or obstacle_in(request.cluster):
        return None
    latest = latest_advice(request.scope, request.cluster)
    if latest is None:
        return {"sentences": []}
    result = ADVICE.result_of(latest)
    return {
        "sentences": advice_words.buying_words(result, resource, flavor),
        "period": plans.period_words(result.trust.period),
        "is_rough": result.trust.verdict == "rough",
    }
