"""The Capacity page, and the history on a queue's page. Both show one resource at a time."""

from dataclasses import replace
from typing import Any, NamedTuple

from django.conf import settings
from django.http import HttpResponse
from django.utils.http import urlencode

from dashboard.access.middleware import Request
from dashboard.answers.capacity import (
    DEFAULT_PRESET,
    PRESETS,
    CapacityFilter,
    Question,
    history_of,
    keeps_hours,
    period_before,
    preset_period,
    question_of,
    queue_history_from,
)
from dashboard.answers.capacity_figures import (
    accounts_for,
    grouped_rows,
    stepped_totals,
    team_bills,
    totals_for,
    totals_of_every_resource,
)
from dashboard.answers.changes import entries
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, given
from dashboard.answers.multikueue import capacity_elsewhere
from dashboard.history.budgets import spendings
from dashboard.history.figures import Only, evidence_for
from dashboard.records.periods import Period, iso
from dashboard.records.prices import Bill, PriceList
from dashboard.records.review import Review
from dashboard.records.scope import Scope
from dashboard.records.tally import BY_OWNER, By, Key, Tallies, resources_in, total_of
from dashboard.views.capacity_tables import Row, Tables, team_totals
from dashboard.views.change_marks import change_marks
from dashboard.views.changes import change_rows
from dashboard.views.charts import unmet_chart, use_chart, waits_chart
from dashboard.views.filter_bar import FilterBar, date_box, menu
from dashboard.views.page import naming, no_namespace, page, paginate, reading
from dashboard.views.plan_results import buying_advice
from dashboard.views.wait_changes import why_address
from dashboard.wording.budgets import budget_notice
from dashboard.wording.capacity import Measure, flavor_words
from dashboard.wording.conclusions import Conclusions
from dashboard.wording.gpu_use import TURN_ON
from dashboard.wording.use_and_cost import use_and_cost_cards
from dashboard.wording.vocabulary import vocabulary_of
from integrations.any_flavor import flavors_in, is_any
from integrations.quotas import main_quotas
from integrations.report import Queue
from integrations.units import by_importance, noun
from integrations.usage.resources import is_gpu

PAGE_SIZE = 30  # groups, such as queues, each with all its rows
MAX_CHANGES = 12  # on a queue's page
MAX_BUDGET_NOTICES = 2
_DATES = ("from", "to")
# How many of the table's columns are about use, by grouping. A row of shared demand has one note across them.
_USE_COLUMNS = {"namespace": 5, "team": 4, "submitter": 5, "queue": 9, "flavor": 11}


class _Earlier(NamedTuple):
    """The period that the page compares with."""

    period: Period
    review: Review


@reading
@naming
def capacity(request: Request) -> HttpResponse:
    scope = request.scope
    if not (scope.sees_jobs or scope.reviews):
        return no_namespace(request)
    form = CapacityFilter(request.GET)
    if not form.is_valid():
        problems = {name: f"The filter “{name}” is wrong. {errors[0]}" for name, errors in form.errors.items()}
        return _form_with_problems(request, problems)
    wanted = form.cleaned_data
    if not scope.sees_all_queues and wanted["by"] not in BY_OWNER:
        wanted["by"] = "namespace"
    try:
        question = question_of(scope, request.cluster, wanted)
    except BadFilterError as error:
        return _form_with_problems(request, {error.field: str(error)})
    return page(request, "capacity.html", _answer(request, question, wanted))


def _form_with_problems(request: Request, problems: dict[str, str]) -> HttpResponse:
    """The page with its form as it was sent, and no figures. `problems` is by the name of the field."""
    sent = {name: request.GET.get(name, "") for name in CapacityFilter.base_fields}
    unfiltered = question_of(request.scope, request.cluster, {**dict.fromkeys(sent), "by": "namespace"})
    present = totals_of_every_resource(unfiltered)  # for the menus
    resource = sent["resource"] or next(iter(resources_in(present)), "")
    context = _form(request, {**sent, "resource": resource}, present)
    for name in problems.keys() & _DATES:
        context["filters"].add_error(name, problems[name])
    context["problems"] = problems
    context["other_problems"] = [problem for name, problem in problems.items() if name not in _DATES]
    return page(request, "capacity.html", context, status=400)


def _answer(request: Request, question: Question, wanted: Filters) -> dict[str, Any]:
    period = question.period
    evidence = evidence_for(question.history, period)
    covered = evidence.covered(*period)
    estimated = evidence.estimated(*period)
    present = totals_of_every_resource(question)
    resources = resources_in(present)
    resource = wanted["resource"] or next(iter(resources), "")
    chosen = {**wanted, "by": question.by, "resource": resource}
    context = {
        **_form(request, chosen, present),
        "period": period,
        "history": question.history,
        "evidence": {"observed": covered - estimated, "estimated": estimated, "gap": period.seconds - covered},
        **_download_queries(period, chosen),
        **_budget_notices(request),
        "buying": buying_advice(request, resource, wanted["flavor"]),
        "why_address": why_address(wanted),
        "keeps_hours": keeps_hours(question.history, period),
        "team_label": settings.TEAM_LABEL,
        **capacity_elsewhere(request.scope, request.cluster, request.polled_clusters),
    }
    if covered and resource in resources:
        of_one_resource = replace(question, only=question.only.narrowed(resource=resource))
        of_every_resource = replace(question, only=replace(question.only, resource=None))
        whole_bill = None
        if question.prices:
            whole_bill = total_of(total for _, total in of_every_resource.only.within(present)).bill
        context |= _figures(request, of_one_resource, Measure(resource, covered), whole_bill, wanted["queue"])
        if question.prices and question.by == "team":
            context["team_totals"] = team_totals(team_bills(of_every_resource))
    return context


def _download_queries(period: Period, chosen: Filters) -> dict[str, str]:
    """The query string of each download. Those that have a team's total cost are of every resource."""
    filters = {
        "from": iso(period.start),
        "to": iso(period.end),
        **given(chosen, "queue", "namespace", "team", "flavor"),
    }
    return {
        "csv": urlencode(filters | given(chosen, "by", "resource")),
        "workbook": urlencode(filters | given(chosen, "by")),
        "cost_csv": urlencode(filters),
    }


def _budget_notices(request: Request) -> dict[str, Any]:
    """The first few teams that are over this month's budget or heading over it, whatever period the page has."""
    troubled = [spending for spending in spendings(request.scope, request.cluster) if spending.needs_notice]
    troubled.sort(key=lambda spending: spending.state != "over")
    return {
        "budget_notices": list(map(budget_notice, troubled[:MAX_BUDGET_NOTICES])),
        "more_budget_notices": len(troubled[MAX_BUDGET_NOTICES:]),
    }


def _form(request: Request, chosen: Filters, present: Tallies) -> dict[str, Any]:
    """What the form offers. What was chosen is offered even if the period has none of it."""
    flavors = {chosen["flavor"]}
    for key in present:
        if key.resource == chosen["resource"]:
            flavors.update(flavors_in(key.flavor) if is_any(key.flavor) else [key.flavor])
    vocabulary = vocabulary_of(request.scope)
    names = {
        flavor: flavor if is_any(flavor) else flavor_words(flavor, vocabulary) for flavor in sorted(flavors - {""})
    }
    resources = [name for name in dict.fromkeys([*resources_in(present), chosen["resource"]]) if name]
    return {
        "wanted": {**chosen, "period": chosen["period"] or DEFAULT_PRESET},
        "filters": _filter_bar(request, chosen, resources, names),
        "flavor_name": names.get(chosen["flavor"], ""),
    }


def _filter_bar(request: Request, chosen: Filters, resources: list[str], flavors: dict[str, str]) -> FilterBar:
    dates = {name: request.GET.get(name, "") for name in _DATES}
    has_dates = any(dates.values())
    controls = {
        "period": menu("Period", "These dates" if has_dates else None, PRESETS.items()),
        "from": date_box("Or from", dates["from"]),
        "to": date_box("Until the start of", dates["to"]),
        "resource": menu("Resource", None, [(name, noun(name)) for name in resources]),
        "flavor": menu(vocabulary_of(request.scope).flavor.capitalize(), "All", flavors.items()),
    }
    groupings = _groupings(request.scope, chosen)
    controls["by"] = menu("Group by", None, [(name, name.capitalize()) for name in groupings])
    shown = {name: chosen[name] for name in (*controls, "queue", "namespace", "team")}
    period = "" if has_dates else chosen["period"] or DEFAULT_PRESET
    return FilterBar(request, {**shown, **dates, "period": period}, **controls)


def _groupings(scope: Scope, chosen: Filters) -> list[By]:
    """Those that the viewer may have, and that go with the other filters."""
    by_owner = [by for by in BY_OWNER if by != "submitter" or scope.sees_jobs]
    if not scope.sees_all_queues or chosen["namespace"] or chosen["team"]:
        return by_owner
    return ["queue", *by_owner] if chosen["queue"] else ["queue", *by_owner, "flavor"]


def _figures(
    request: Request, question: Question, measure: Measure, whole_bill: Bill | None, queue: str
) -> dict[str, Any]:
    """The conclusions, the charts and the tables. `whole_bill` is for every resource, if there are prices."""
    stepped = stepped_totals(question.history, question.whole, question.period, question.only, question.prices)
    now = Review(question.by, stepped.by_key, measure.covered, is_one_queue=question.whole == "queue")
    earlier = _comparable_period(question, now)
    tables = Tables(now, earlier.review if earlier else None, measure, request.scope)
    totals = totals_for(question)
    groups = grouped_rows(totals, question.by)
    shown = paginate(request, groups, max(1, len(groups)) if request.GET.get("rows") == "all" else PAGE_SIZE)
    shows_use = bool(now.total.measured)
    shows_cost = bool(question.prices)
    marks = change_marks(request, question.period, queue)
    return {
        "measure": measure,
        "has_quota": now.has_quota,
        "shows_use": shows_use,
        "shows_cost": shows_cost,
        "why_unmeasured": _why_unmeasured(request, measure.resource),
        "use_and_cost": use_and_cost_cards(now.total, whole_bill, measure),
        "earlier": earlier.period if earlier else None,
        "is_scaled": earlier is not None and earlier.review.covered != now.covered,
        "conclusions": Conclusions(now, tables.earlier, totals, measure, request.scope).cards(),
        "flavor_totals": tables.flavor_totals(),
        "grand_totals": tables.grand_totals(),
        "shows_taken": not now.is_one_queue or any(review.total.occupied for review in (now, tables.earlier or now)),
        "shows_nodes": now.has_quota and question.whole == "flavor",
        "use": use_chart(stepped, measure.resource, quota=question.whole != "namespace", marks=marks),
        "waits": waits_chart(stepped, marks),
        "unmet": unmet_chart(stepped, measure.resource, marks),
        "causes": tables.causes(),
        "use_columns": _USE_COLUMNS[question.by] + sum([earlier is not None, shows_use, shows_cost]),
        "page": shown,
        "rows": _table_rows(question, list(shown), totals, tables, earlier),
    }


def _why_unmeasured(request: Request, resource: str) -> str:
    """What to say if the page has no use of a resource. Only that of GPUs is ever measured."""
    if not is_gpu(resource):
        return ""
    return "No use was measured for them in this period." if request.cluster.measures_use else TURN_ON


def _comparable_period(question: Question, now: Review) -> _Earlier | None:
    """The period before, if at least half of it is known."""
    period = period_before(question.history, question.period)
    covered = evidence_for(question.history, period).covered(*period)
    if covered < period.seconds / 2:
        return None
    totals = totals_for(replace(question, by=question.whole, period=period))
    return _Earlier(period, replace(now, tallies=totals, covered=covered))


def _table_rows(
    question: Question, groups: list[list[Key]], totals: Tallies, tables: Tables, earlier: _Earlier | None
) -> list[Row]:
    """The rows of one page. Percentiles, and the earlier period, are loaded only for what is on it."""
    only = question.only
    in_these_queues = only
    if question.by != "flavor":
        names: dict[str, Any] = {question.by: {getattr(keys[0], question.by) for keys in groups}}
        only = replace(only, **names)  # in the period before, a namespace may have used other queues
        in_these_queues = replace(only, queue={key.queue for keys in groups for key in keys})
    detailed = accounts_for(replace(question, only=in_these_queues), detail=True)
    before = totals_for(replace(question, only=only, period=earlier.period)) if earlier else {}
    rows = []
    for keys in groups:
        rows += tables.group({key: detailed.get(key, totals[key]) for key in keys}, before)
    return rows


def queue_history(request: Request, queue: Queue) -> dict[str, Any]:
    """For a queue's page: its latest changes, and a chart of 30 days of its main resource."""
    history = history_of(request.cluster)
    if history.through == history.began:
        return {}
    since = queue_history_from(request.scope, request.cluster)
    of_set_up = entries(request.scope, request.cluster, queues=[queue.name]).exclude(topic="nodes")  # which churn daily
    changes = change_rows(request.scope, of_set_up[:MAX_CHANGES])
    resource = min((quota.resource for quota in main_quotas(queue.quotas)), key=by_importance, default="")
    only = Only(queue={queue.name}, resource={resource}, since=since)
    period = preset_period(history, "30d")
    stepped = stepped_totals(history, "queue", period, only, PriceList(), with_use=False)
    chart = None
    if resource and not queue.delegates:
        chart = use_chart(stepped, resource, quota=True, marks=change_marks(request, period, queue.name))
    return {"history": history, "changes": changes, "use": chart}
