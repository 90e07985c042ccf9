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
    period_before,
    preset_period,
    question_of,
    queue_history_from,
)
from dashboard.answers.capacity_figures import (
    largest_first,
    queue_changes,
    resources_in,
    stepped_totals,
    totals_for,
    totals_of_every_resource,
)
from dashboard.answers.filters import Filters, given
from dashboard.answers.multikueue import capacity_elsewhere
from dashboard.answers.quotas import main_quotas
from dashboard.history.figures import Only, evidence_for
from dashboard.records.periods import Period, iso
from dashboard.records.tally import Key, Tallies, Tally, total_of
from dashboard.views.bars import Segment, segments
from dashboard.views.charts import unmet_chart, use_chart, waits_chart
from dashboard.views.page import filters_of, no_namespace, page, paginate, reading
from dashboard.wording.capacity import Measure, Review, change_words, conclusions, number
from integrations.activity import ANY_FLAVOR
from integrations.causes import UNMET_QUOTA
from integrations.report import Queue
from integrations.units import by_importance

PAGE_SIZE = 30
MAX_CAUSES = 8
MAX_CHANGES = 30
# How many of the table's columns are about use, by grouping. A row for "any flavor" has one note across them.
_USE_COLUMNS = {"namespace": 5, "queue": 9, "flavor": 11}
# The fields of a Tally that the table gives in hours.
_IN_HOURS = (
    "nominal",
    "reserved",
    "borrowed",
    "unused",
    "idle",
    "elsewhere",
    "unmet_quota",
    "unmet_other",
    "allocatable",
    "unmanaged",
)


class _Earlier(NamedTuple):
    """The period that the page compares with."""

    period: Period
    measure: Measure


@reading
def capacity(request: Request) -> HttpResponse:
    scope = request.scope
    if not (scope.sees_jobs or scope.reviews):
        return no_namespace(request)
    wanted = filters_of(request, CapacityFilter)
    if not scope.sees_all_queues:
        wanted["by"] = "namespace"
    question = question_of(scope, request.cluster, wanted)
    period = question.period
    evidence = evidence_for(question.history, period)
    covered = evidence.covered(*period)
    estimated = evidence.estimated(*period)
    present = totals_of_every_resource(question)
    resources = resources_in(present)
    resource = wanted["resource"] or next(iter(resources), "")
    csv_filters = {"from": iso(period.start), "to": iso(period.end), "by": question.by}
    context = {
        **_form(request, {**wanted, "by": question.by, "resource": resource}, resources, present),
        "period": period,
        "history": question.history,
        "evidence": {"observed": covered - estimated, "estimated": estimated, "gap": period.seconds - covered},
        "csv": urlencode(csv_filters | given(wanted, "queue", "namespace", "flavor")),
        "team_label": settings.TEAM_LABEL,
        **capacity_elsewhere(scope, request.cluster, request.polled_clusters),
    }
    if covered and resource in resources:
        of_one_resource = replace(question, only=question.only.narrowed(resource=resource))
        context |= _figures(request, of_one_resource, Measure(resource, covered))
    return page(request, "capacity.html", context)


def _form(request: Request, chosen: Filters, resources: list[str], present: Tallies) -> dict[str, Any]:
    """What the form offers. What was chosen is offered even if the period has none of it."""
    resource = chosen["resource"]
    flavors = {key.flavor for key in present if key.resource == resource}
    if chosen["flavor"]:
        flavors.add(chosen["flavor"])
    return {
        "wanted": {**chosen, "period": chosen["period"] or DEFAULT_PRESET},
        "dates": {name: request.GET.get(name, "") for name in ("from", "to")},
        "presets": PRESETS,
        "resources": dict.fromkeys([*resources, resource] if resource else resources),
        "flavors": sorted(flavors),
    }


def _figures(request: Request, question: Question, measure: Measure) -> dict[str, Any]:
    """The conclusions, the charts and the table."""
    stepped = stepped_totals(question.history, question.whole, question.period, question.only)
    earlier = _comparable_period(question, measure.resource)
    previous = None
    if earlier:
        previous = Review(earlier.measure, totals_for(replace(question, by=question.whole, period=earlier.period)))
    totals = totals_for(question)
    by_queue = _totals_by_queue(question, totals)
    shown = paginate(request, largest_first(totals), PAGE_SIZE)
    return {
        "measure": measure,
        "earlier": earlier.period if earlier else None,
        "conclusions": list(conclusions(Review(measure, stepped.by_key), previous, by_queue, request.scope)),
        "use": use_chart(stepped, measure.resource, quota=by_queue is not None),
        "waits": waits_chart(stepped),
        "unmet": unmet_chart(stepped, measure.resource),
        "causes": _cause_rows(total_of(stepped.by_key.values()), measure),
        "use_columns": _USE_COLUMNS[question.by] + (1 if earlier else 0),
        "page": shown,
        "rows": _table_rows(question, {key: totals[key] for key in shown}, measure, earlier),
    }


def _comparable_period(question: Question, resource: str) -> _Earlier | None:
    """The period before, if at least half of it is known."""
    period = period_before(question.history, question.period)
    covered = evidence_for(question.history, period).covered(*period)
    if covered < period.seconds / 2:
        return None
    return _Earlier(period, Measure(resource, covered))


def _totals_by_queue(question: Question, totals: Tallies) -> Tallies | None:
    """The same totals by queue. None if only some namespaces are asked about, since they have no quota."""
    if question.whole == "namespace":
        return None
    return totals if question.by == "queue" else totals_for(replace(question, by="queue"))


def _cause_rows(total: Tally, measure: Measure) -> list[tuple[str, str, list[Segment]]]:
    """The causes of most unmet demand, each with its hours and a bar that is measured against the first's."""
    causes = sorted(total.causes, key=lambda cause: -total.causes[cause])[:MAX_CAUSES]
    rows = []
    for cause in causes:
        share = total.causes[cause] / total.causes[causes[0]]
        kind = "used" if cause in UNMET_QUOTA else "other"
        rows.append((cause, measure.hours(total.causes[cause]), segments({kind: round(1000 * share)}, 1000)))
    return rows


def _table_rows(question: Question, shown: Tallies, measure: Measure, earlier: _Earlier | None) -> list[dict[str, Any]]:
    """The rows of one page. Percentiles, and the earlier period, are loaded only for its queues."""
    if question.by != "flavor":
        question = replace(question, only=replace(question.only, queue={key.queue for key in shown}))
    detailed = totals_for(question, detail=True)
    earlier_totals = totals_for(replace(question, period=earlier.period)) if earlier else {}
    rows = []
    for key, brief in shown.items():
        total = detailed.get(key, brief)
        change = ""
        if earlier:
            mean_before = earlier.measure.mean(earlier_totals.get(key, Tally()).reserved)
            change = change_words(measure.mean(total.reserved), mean_before)
        rows.append(_table_row(key, total, measure, change))
    return rows


def _table_row(key: Key, total: Tally, measure: Measure, change: str) -> dict[str, Any]:
    within_quota = total.reserved - total.borrowed
    parts = {"used": within_quota, "other": total.occupied, "idle": total.idle, "borrowed": total.borrowed}
    return {
        "key": key,
        "total": total,
        "any": key.flavor == ANY_FLAVOR,
        "segments": segments({kind: round(amount) for kind, amount in parts.items()}, round(sum(parts.values()))),
        **{name: measure.hours(getattr(total, name)) for name in _IN_HOURS},
        "nodes_known": total.node_seconds == measure.covered,
        "change": change,
        "peak": number(measure.amount(total.peak)).removesuffix(".0"),
        "p95": number(measure.amount(total.high_level(measure.covered))).removesuffix(".0"),
        "waits": total.usual_and_long_wait,
    }


def queue_history(request: Request, queue: Queue) -> dict[str, Any]:
    """For a queue's page: its latest changes, and a chart of 30 days of its main resource."""
    history = history_of(request.cluster)
    if history.through == history.began:
        return {}
    since = queue_history_from(request.scope, request.cluster)
    changes = queue_changes(request.scope, request.cluster, queue.name, since, MAX_CHANGES)
    resource = min((quota.resource for quota in main_quotas(queue.quotas)), key=by_importance, default="")
    only = Only(queue={queue.name}, resource={resource}, since=since)
    stepped = stepped_totals(history, "queue", preset_period(history, "30d"), only)
    chart = None
    if resource and not queue.delegates:
        chart = use_chart(stepped, resource, quota=True, marks=dict(changes))
    return {"history": history, "changes": changes, "use": chart}
