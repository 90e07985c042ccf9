"""The page that lists every job that history knows, and the same list as CSV."""

from django.http import HttpResponse, HttpResponseBase

from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, refuse_unknown, require_jobs
from dashboard.answers.freshness import NOT_READ_YET
from dashboard.answers.job_accounts import Accountant
from dashboard.answers.job_list import SORTS, JobList, JobsFilter
from dashboard.answers.job_rows import JobTable
from dashboard.records.job_states import STATES
from dashboard.views.filter_bar import FilterBar, date_box, menu, search_box, text_box, tick
from dashboard.views.page import filters_of, is_filtered, no_namespace, page, paginate_large, reading
from dashboard.views.spreadsheets import download, unavailable
from dashboard.wording.endings import RESULTS

PAGE_SIZE = 50
MAX_LISTED = 10_000  # of those that match. To count a month of jobs takes longer than all the rest


@reading
def jobs(request: Request) -> HttpResponse:
    if not request.scope.sees_jobs:
        return no_namespace(request)
    wanted = filters_of(request, JobsFilter)
    context = {"is_filtered": is_filtered(wanted), "filters": _filter_bar(request, wanted)}
    try:
        job_list = JobList(request.scope, request.cluster, wanted)
    except BadFilterError as error:  # htmx would show nothing of a 400
        return page(request, "jobs.html", context | {"problem": str(error)}, status=200 if request.htmx else 400)
    shown = paginate_large(request, job_list.rows(), PAGE_SIZE, MAX_LISTED)
    accounts = list(Accountant(job_list).accounts(shown))
    context |= {
        "page": shown,
        "accounts": accounts,
        "most": MAX_LISTED,
        "has_period": job_list.has_period,
        "has_gpus": any(account.gpu_hours for account in accounts),
        "has_use": any(account.use.measured for account in accounts),
        "has_cost": any(account.cost.amounts for account in accounts),
    }
    return page(request, "jobs.html", context)


def _filter_bar(request: Request, wanted: Filters) -> FilterBar:
    times = {name: request.GET.get(name, "") for name in ("from", "to")}  # as they were written
    controls = {
        "q": search_box("Job, pod or submitter", 300),
        "namespace": text_box("Namespace"),
        "queue": text_box("Queue"),
        "state": menu("State", "Any", [(state, state.capitalize()) for state in STATES]),
        "outcome": menu("Outcome", "Any", RESULTS.items()),
        "sort": menu("Sort by", None, SORTS.items()),
        "from": date_box("From (UTC)", times["from"]),
        "to": date_box("Before", times["to"]),
        "submitter": text_box("Submitter"),
    }
    if request.scope.is_admin:
        controls["node"] = text_box("Node")
    if request.scope.submitters:
        controls["mine"] = tick("My jobs")
    return FilterBar(request, {**wanted, **times}, **controls).fold("from", "to", "submitter", "node")


@reading
def jobs_csv(request: Request) -> HttpResponseBase:
    """Sends the jobs of every cluster that has been read. The file's name says if one was left out."""
    requests = each_cluster(request)
    require_jobs(asked.scope for asked in requests)
    refuse_unknown(request.GET, JobsFilter.base_fields)
    wanted = filters_of(request, JobsFilter)
    lists = [JobList(asked.scope, asked.cluster, wanted) for asked in requests if asked.cluster.read_at]
    if not lists:
        return unavailable(NOT_READ_YET)
    left_out = [asked.cluster.name for asked in requests if not asked.cluster.read_at]
    name = "jobs-simulated" if any(job_list.history.simulated for job_list in lists) else "jobs"
    if left_out:
        name = f"{name}-without-{'-'.join(left_out)[:200]}"
    table = JobTable(lists)
    return download(request, name, table.columns, table.rows())
