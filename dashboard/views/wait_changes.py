"""The page "Why did waits change?": its form, a run's progress, and the answer."""

from collections.abc import Mapping, Sequence
from typing import Any
from uuid import UUID

from django import forms
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse
from django.utils.http import urlencode
from django_htmx.http import HttpResponseClientRefresh

from dashboard.access.middleware import Request
from dashboard.answers.capacity import history_of
from dashboard.answers.errors import NotFoundError, OverloadError
from dashboard.answers.filters import Filters, given
from dashboard.answers.run_kinds import WAIT_CHANGE
from dashboard.answers.runs import standing_of
from dashboard.answers.wait_changes import (
    DEFAULT_PERIOD,
    PERIOD_DAYS,
    WaitFilter,
    ask_why,
    choices_of,
    entries_behind,
    find_comparison,
    latest_period,
)
from dashboard.models import Run, RunState, TimelineEntry
from dashboard.records.periods import Period
from dashboard.records.wait_changes import Reason, WaitChange, WaitQuestion
from dashboard.runs.asking import cancel_run
from dashboard.views.bars import segments
from dashboard.views.changes import change_rows
from dashboard.views.filter_bar import date_box, menu
from dashboard.views.overload import overloaded_page
from dashboard.views.page import naming, no_namespace, page
from dashboard.views.plan_draft import dates_of
from dashboard.views.posting import form_page, posting, sent
from dashboard.wording import wait_changes as words
from dashboard.wording.plans import period_words
from integrations.cluster.errors import QueuesightError
from integrations.units import percent

_TEMPLATE = "wait_changes.html"
_PERIODS = {"7d": "Last 7 days", "24h": "Last 24 hours", "14d": "Last 14 days"}
_DATES = {"from": "Or from", "to": "Until the start of", "earlier": "Against the period from"}


class CompareForm(WaitFilter):
    """Its menus only offer names. What may be asked is checked when it is."""

    def __init__(self, values: Mapping[str, Any], request: Request) -> None:
        has_dates = bool(values.get("from") or values.get("to"))
        super().__init__({**values, "period": values.get("period") or ("" if has_dates else DEFAULT_PERIOD)})
        for name, names in choices_of(request.scope, request.cluster).items():
            offered = dict.fromkeys(filter(None, [*names, values.get(name)]))
            self.fields[name].widget = menu("", "All", [(each, each) for each in offered]).widget
        self.fields["resource"].widget = forms.HiddenInput()
        self.fields["period"] = menu("Period", "These dates" if has_dates else None, _PERIODS.items())
        for name, label in _DATES.items():
            self.fields[name].label = label
            self.fields[name].widget = date_box(label, values.get(name, "")).widget
        self.order_fields(["queue", "team", "namespace", "period", *_DATES])


@posting
@naming
def why_waits(request: Request) -> HttpResponse:
    """Shows the form, filled in from the address. A POST starts the comparison."""
    if not WAIT_CHANGE.may_ask(request.scope):
        return no_namespace(request)
    form = CompareForm((sent(request) or request.GET).dict(), request)
    context: dict[str, Any] = {"layout": "static.html", "form": form}
    try:
        if request.method == "POST" and form.is_valid():
            return redirect("why-waits", ask_why(form.cleaned_data, request.scope, request.cluster, request.caller).pk)
    except OverloadError as error:
        return overloaded_page(request, _TEMPLATE, context, error)
    except NotFoundError as error:
        return page(request, _TEMPLATE, context | {"problem": str(error)}, 404)
    except QueuesightError as error:
        context["problem"] = str(error)
    return form_page(request, _TEMPLATE, context)


@posting
@naming
def comparison(request: Request, run_id: UUID) -> HttpResponse:
    """Shows a comparison's progress or its answer. A POST cancels it."""
    context: dict[str, Any] = {"layout": "static.html", "subject": "comparison"}
    try:
        run = find_comparison(run_id, request.scope, request.cluster)
    except NotFoundError as error:
        return page(request, _TEMPLATE, context | {"form": CompareForm({}, request), "problem": str(error)}, 404)
    if request.method == "POST":
        cancel_run(run)
        return redirect(request.path)
    if request.htmx and not run.is_unfinished:
        return HttpResponseClientRefresh()
    if run.state != RunState.DONE:
        context |= {"run": run, "standing": standing_of(run)}
    if request.htmx:
        return page(request, "parts/run.html", context)
    question = WAIT_CHANGE.question_of(run)
    context["form"] = CompareForm(_values_of(request, question), request)
    return page(request, _TEMPLATE, context | (_answer(request, run) if run.state == RunState.DONE else {}))


def why_address(wanted: Filters) -> str:
    """The form, for what the Capacity page was asked about. Its longer periods reach past the jobs that are stored."""
    query = given(wanted, "queue", "team", "namespace", "resource")
    if wanted["from"] is not None and wanted["to"] is not None:
        query |= dates_of(Period(wanted["from"], wanted["to"]))
    elif wanted["period"] in PERIOD_DAYS:
        query["period"] = wanted["period"]
    return _address("why-waits", query)


def _address(page_name: str, query: Mapping[str, str]) -> str:
    filled = urlencode({name: value for name, value in query.items() if value})
    return f"{reverse(page_name)}?{filled}".removesuffix("?")


def _names_of(question: WaitQuestion) -> dict[str, str]:
    subject = question.subject
    return {"queue": subject.queue, "team": subject.team, "namespace": subject.namespace}


def _values_of(request: Request, question: WaitQuestion) -> dict[str, str]:
    """What the form has that asks this."""
    presets = (name for name in PERIOD_DAYS if latest_period(request.cluster, name) == question.later)
    preset = next(presets, "")
    values = {**_names_of(question), "resource": question.resource}
    values |= {"period": preset} if preset else dates_of(question.later)
    if question.earlier.end != question.later.start:
        values["earlier"] = dates_of(question.earlier)["from"]
    return values


def _answer(request: Request, run: Run) -> dict[str, Any]:
    question = WAIT_CHANGE.question_of(run)
    result = WAIT_CHANGE.result_of(run)
    scope = request.scope
    values = _values_of(request, question)
    of_capacity = {**_names_of(question), "resource": result.resource}
    both = dates_of(Period(question.earlier.start, question.later.end))
    return {
        "result": result,
        "is_simulated": history_of(request.cluster).simulated,
        "earlier": period_words(question.earlier),
        "later": period_words(question.later),
        "earlier_address": _address("capacity", of_capacity | dates_of(question.earlier)),
        "later_address": _address("capacity", of_capacity | dates_of(question.later)),
        "changes_address": _address("changes", {"queue": question.subject.queue, **both}),
        "answer": words.answer_words(result, question.subject),
        "no_reason": words.no_reason_words(result),
        "match": words.match_words(result),
        "waits": words.wait_rows(result),
        "reasons": [_reason_row(request, reason, question, result) for reason in result.reasons],
        "unexplained": _share(result.unexplained, "idle"),
        "rows": words.comparison_rows(result, question.subject, scope),
        "queues": [(row, _address("why-waits", values | {"queue": row.queue})) for row in result.queues],
        "limits": words.limits_words(result, scope),
    }


def _reason_row(request: Request, reason: Reason, question: WaitQuestion, result: WaitChange) -> dict[str, Any]:
    movement = reason.movement
    scope = request.scope
    entries = entries_behind(movement, question, result.resource, scope, request.cluster)
    return {
        "title": words.title_of(movement, result),
        "text": f"{words.movement_words(movement, result, scope)} {words.put_back_words(reason.mean_wait, result)}",
        "share": _share(reason.share, "used"),
        "changes": change_rows(scope, entries),
        "changes_address": _address_of(entries, question) if entries else "",
    }


def _address_of(entries: Sequence[TimelineEntry], question: WaitQuestion) -> str:
    """The Changes page, from the latest of these back. They may be another queue's, so it has no filter of that."""
    latest = entries[0]
    query = {"topic": latest.topic, **dates_of(Period(question.earlier.start, latest.at + 60))}
    return f"{_address('changes', query)}#change-{latest.pk}"


def _share(share: float, kind: str) -> dict[str, Any]:
    return {"figure": percent(share), "segments": segments({kind: round(100 * share)}, 100)}
