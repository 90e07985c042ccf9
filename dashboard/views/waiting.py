"""The page that lists waiting jobs."""

from django import forms
from django.conf import settings
from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.filters import Filters
from dashboard.answers.sweeps import Folded
from dashboard.answers.waiting import (
    DEFAULT_SORT,
    SORTS,
    WaitingFilter,
    hidden_from_reviewer,
    matching_jobs,
    once_each,
    values_in_use,
)
from dashboard.views.filter_bar import FilterBar, menu, search_box, text_box, tick
from dashboard.views.memory import memory_of
from dashboard.views.page import filters_of, is_filtered, naming, no_namespace, page, paginate, reading
from dashboard.views.sweeps import entries_for
from dashboard.wording.causes import ACTIONS, cause_title
from dashboard.wording.terms import terms_of
from integrations.causes import rank_of

PAGE_SIZE = 50
MAX_SUGGESTIONS = 300


@reading
@naming
def waiting(request: Request) -> HttpResponse:
    if not request.scope.sees_jobs:
        return no_namespace(request)
    wanted = filters_of(request, WaitingFilter)
    jobs = once_each(matching_jobs(request.scope, request.cluster, wanted), request.cluster, wanted["queue"])
    folded = Folded(request.cluster, jobs, wanted["sort"], folds=not wanted["sweep"])
    shown = paginate(request, folded, PAGE_SIZE)
    memory = memory_of(request)
    context = {
        "memory": memory,
        "wanted": wanted,
        "is_filtered": is_filtered(wanted),
        "submitter_key": settings.CONVENTIONS.submitter_key,
        "marks": sorted(request.scope.submitters),
        "page": shown,
        "hidden": hidden_from_reviewer(request.scope, request.cluster),
        "entries": entries_for(request, folded, list(shown), memory.since),
        "job_count": folded.job_count,
        "sweeps": len(folded.sizes),
        "in_sweeps": sum(folded.sizes.values()),
        "filters": _filter_bar(request, wanted),
    }
    return page(request, "waiting.html", context)


def _filter_bar(request: Request, wanted: Filters) -> FilterBar:
    """The filters, whose menus offer the values that waiting jobs have."""
    scope = request.scope

    def in_use(column: str) -> set[str]:
        return {*values_in_use(scope, request.cluster, column, MAX_SUGGESTIONS), wanted[column]} - {""}

    causes = [(code, cause_title(code, scope)) for code in sorted(in_use("cause"), key=rank_of)]
    sorts = [(name, sort.label) for name, sort in SORTS.items() if name != DEFAULT_SORT]
    controls = {
        "q": search_box(terms_of(request.cluster.about.scheduler).searched, 300),
        "namespace": _names_control("Namespace", "All namespaces", in_use("namespace")),
        "queue": _names_control("Queue", "All queues", in_use("queue")),
        "cause": menu("Cause", "All causes", causes),
        "action": menu("Who acts", "Anyone or no one", [("person", "Someone must act"), *ACTIONS.items()]),
        "sort": menu("Sort by", SORTS[DEFAULT_SORT].label, sorts),
    }
    if scope.submitters:
        controls["mine"] = tick("My jobs")
    sort = "" if wanted["sort"] == DEFAULT_SORT else wanted["sort"]
    return FilterBar(request, {**wanted, "sort": sort}, **controls)


def _names_control(label: str, blank: str, names: set[str]) -> forms.Field:
    """A menu, or a box to type in if there are too many names for one."""
    if len(names) >= MAX_SUGGESTIONS:
        return text_box(label, blank)
    return menu(label, blank, [(name, name) for name in sorted(names)])
