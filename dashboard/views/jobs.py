"""The page that lists every job that history knows: waiting, running, finished and deleted."""

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.past_jobs import SORTS, STATES, JobsFilter, matching_past_jobs, times_of
from dashboard.views.filter_bar import FilterBar, menu, search_box, text_box
from dashboard.views.page import filters_of, is_filtered, no_namespace, page, paginate_large, reading
from integrations.activity import epoch

PAGE_SIZE = 50
MAX_LISTED = 10_000  # of those that match. To count a month of jobs takes longer than all the rest


@reading
def jobs(request: Request) -> HttpResponse:
    if not request.scope.sees_jobs:
        return no_namespace(request)
    wanted = filters_of(request, JobsFilter)
    shown = paginate_large(request, matching_past_jobs(request.scope, request.cluster, wanted), PAGE_SIZE, MAX_LISTED)
    now = epoch(request.cluster.as_of)
    context = {
        "wanted": wanted,
        "is_filtered": is_filtered(wanted),
        "page": shown,
        "rows": [times_of(row.record, now) for row in shown],
        "most": MAX_LISTED,
        "filters": FilterBar(
            request,
            wanted,
            q=search_box("Part of a name", 300),
            namespace=text_box("Namespace"),
            queue=text_box("Queue"),
            state=menu("State", "Any", [(state, state.capitalize()) for state in STATES]),
            sort=menu("Sort by", None, SORTS.items()),
        ),
    }
    return page(request, "jobs.html", context)
