"""The Changes page: one timeline of the set-up, by day."""

from collections.abc import Iterable
from datetime import datetime
from itertools import groupby
from typing import NamedTuple

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.capacity import history_of
from dashboard.answers.changes import ChangesFilter, matching_entries
from dashboard.answers.filters import Filters, one_of
from dashboard.answers.queues import visible_queues
from dashboard.models import TimelineEntry
from dashboard.records.periods import DAY, moment
from dashboard.records.scope import Scope
from dashboard.views.filter_bar import FilterBar, date_box, menu
from dashboard.views.memory import memory_of
from dashboard.views.page import filters_of, is_filtered, naming, no_namespace, page, paginate, reading
from dashboard.wording.changes import TOPICS, change_words, seen_by, timing_words
from integrations.activity import epoch
from integrations.timeline.records import SetupChange
from integrations.units import by_importance

PAGE_SIZE = 100
_PERIOD_DAYS = {"24h": 1, "7d": 7, "30d": 30}
_PERIODS = {"24h": "Last 24 hours", "7d": "Last 7 days", "30d": "Last 30 days"}
_TENANTS_TOPICS = ("quota", "policy", "existence")


class PageFilter(ChangesFilter):
    period = one_of(_PERIODS)


PageFilter.base_fields["from"] = ChangesFilter.base_fields["from"]


class Line(NamedTuple):
    what: str
    field: str  # "" where the words have it, or the object has none


class ChangeRow(NamedTuple):
    """What one edit changed in one object."""

    id: int
    at: datetime
    is_precise: bool
    subject: str
    topics: str
    lines: list[Line]
    timing: str
    manager: str


@reading
@naming
def changes(request: Request) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    if not (scope.sees_jobs or scope.reviews):
        return no_namespace(request)
    wanted = filters_of(request, PageFilter)
    if wanted["from"] is not None or wanted["to"] is not None:
        wanted["period"] = ""
    elif wanted["period"]:
        wanted["from"] = epoch(cluster.now) - _PERIOD_DAYS[wanted["period"]] * DAY
    shown = paginate(request, matching_entries(scope, cluster, wanted), PAGE_SIZE)
    history = history_of(cluster)
    context = {
        "memory": memory_of(request),
        "filters": _filter_bar(request, wanted),
        "is_filtered": is_filtered(wanted),
        "queue": wanted["queue"],
        "page": shown,
        "rows": change_rows(scope, shown),
        "history": history,
        "kept_from": moment(max(history.began, history.exact_from)),
    }
    return page(request, "changes.html", context)


def change_rows(scope: Scope, entries: Iterable[TimelineEntry]) -> list[ChangeRow]:
    edits = groupby(entries, key=lambda entry: (entry.at, entry.earliest, entry.kind, entry.name, entry.record.manager))
    return [_row(scope, list(of_one_edit)) for _, of_one_edit in edits]


def _row(scope: Scope, entries: list[TimelineEntry]) -> ChangeRow:
    changes = [seen_by(entry.record, scope) for entry in reversed(entries)]
    changes.sort(key=lambda change: (not change.resource, by_importance(change.resource)))
    first = changes[0]
    return ChangeRow(
        id=entries[0].pk,
        at=moment(first.at),
        is_precise=first.is_precise,
        subject=change_words(first, scope).subject,
        topics=", ".join(dict.fromkeys(TOPICS[change.topic] for change in changes)),
        lines=[Line(change_words(change, scope).what, _raw_field(change)) for change in changes],
        timing=timing_words(first),
        manager=first.manager,
    )


def _raw_field(change: SetupChange) -> str:
    return change.field if change.topic in ("quota", "policy", "labels") else ""


def _filter_bar(request: Request, wanted: Filters) -> FilterBar:
    scope = request.scope
    dates = {name: request.GET.get(name, "") for name in ("from", "to")}
    queues = visible_queues(scope, request.cluster).filter(is_group=False).order_by("name")
    controls = {
        "period": menu("Period", "These dates" if any(dates.values()) else "All that is kept", _PERIODS.items()),
        "from": date_box("Or from", dates["from"]),
        "to": date_box("Until the start of", dates["to"]),
        "topic": menu("Kind of change", "All", _topics_for(scope)),
        "queue": menu("Queue", "All", queues.values_list("name", "name")),
    }
    return FilterBar(request, {**wanted, **dates}, **controls)


def _topics_for(scope: Scope) -> list[tuple[str, str]]:
    if not scope.sees_all_queues:
        return [(topic, title) for topic, title in TOPICS.items() if topic in _TENANTS_TOPICS]
    return [(topic, title) for topic, title in TOPICS.items() if scope.is_admin or topic != "labels"]
