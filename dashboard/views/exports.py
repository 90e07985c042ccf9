"""CSV that a spreadsheet opens as it is. The column names are a contract."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from django.http import HttpResponse, HttpResponseBase, StreamingHttpResponse

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.history.questions import CapacityFilter, question_of
from dashboard.history.table import COLUMNS, capacity_rows
from dashboard.views import coverage as coverage_page
from dashboard.views import waiting as waiting_page
from dashboard.views.listing import lines_for
from dashboard.views.page import filters, reading, refuse_unknown, require_jobs
from dashboard.wording.coverage import rule_words
from dashboard.wording.rows import waiting_row
from integrations.units import listing

ROWS_PER_CHUNK = 500
# Each column, and the field of the JSON row that fills it.
_WAITING = {
    **{
        name: name
        for name in ("namespace", "kind", "name", "workload", "cause", "action", "summary", "position", "behind")
    },
    "preempted_by": "preemptedBy",
    "shortfalls": "shortfalls",
    "local_queue": "localQueue",
    **{name: name for name in ("queue", "priority", "submitter", "since", "requests", "caveats")},
    "scheduler_message": "schedulerMessage",
}
_COVERAGE = ("namespace", "integration", "labelled", "unlabelled", "installed", "labelled_rules", "unlabelled_rules")


def _as_text(value: Any) -> Any:
    """A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe."""
    dangerous = isinstance(value, str) and (
        value.lstrip().startswith(("=", "+", "-", "@")) or value.startswith(("\t", "\r"))
    )
    return f"'{value}" if dangerous else value


def _unavailable(text: str) -> HttpResponse:
    return HttpResponse(f"{text} An empty file would say that there is nothing.\n", "text/plain; charset=utf-8", 503)


def _csv(request: Request, name: str, columns: Iterable[str], rows: Iterable[Sequence[Any]]) -> HttpResponseBase:
    cluster = request.cluster
    if cluster.read_at is None:
        return _unavailable("The cluster has not been read yet.")
    read_at = cluster.read_at.strftime("%Y-%m-%dT%H:%M:%SZ")
    return _download(request, name, ("cluster", *columns, "read_at"), ((cluster.name, *row, read_at) for row in rows))


def _download(request: Request, name: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> HttpResponseBase:
    audit.record(request, "exported", request.get_full_path())
    lines = chain([columns], rows)

    def chunks() -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}"
        while batch := list(islice(lines, ROWS_PER_CHUNK)):
            text = io.StringIO()
            csv.writer(text).writerows(map(_as_text, line) for line in batch)
            yield text.getvalue()

    headers = {"Content-Disposition": f'attachment; filename="{name}.csv"'}
    return StreamingHttpResponse(chunks(), content_type="text/csv; charset=utf-8", headers=headers)


@reading
def waiting(request: Request) -> HttpResponseBase:
    require_jobs(request)
    refuse_unknown(request, waiting_page.WaitingFilter.base_fields)
    jobs = waiting_page.filtered(request, filters(waiting_page.WaitingFilter, request).cleaned_data)
    unread = request.cluster.about.unread
    if unread and not jobs.exists():
        return _unavailable(f"{listing(unread)} objects could not be read.")
    lines, now = lines_for(request), request.cluster.now

    def rows() -> Iterator[list[Any]]:
        for stored in jobs.iterator():
            row = waiting_row(stored.record, lines, request.scope, now)
            row["shortfalls"] = "; ".join(
                f"{each['flavor']} {each['resource']}={each['missing']}" for each in row["shortfalls"]
            )
            row["requests"] = "; ".join(f"{resource}={amount}" for resource, amount in row["requests"].items())
            row["caveats"] = " ".join(row["caveats"])
            yield [row[field] for field in _WAITING.values()]

    return _csv(request, "waiting", _WAITING, rows())


@reading
def coverage(request: Request) -> HttpResponseBase:
    require_jobs(request)
    refuse_unknown(request, coverage_page.CoverageFilter.base_fields)
    wanted = filters(coverage_page.CoverageFilter, request).cleaned_data
    rows = (
        (
            row.namespace,
            cell.integration,
            *(side.verdict for side in sides),
            str(cell.installed).lower(),
            *(" ".join(rule_words(side)) for side in sides),
        )
        for row in coverage_page.namespaces(request, wanted).iterator()
        for cell in coverage_page.matching(row.record.cells, wanted)
        for sides in [(cell.labelled, cell.unlabelled)]
    )
    return _csv(request, "coverage", _COVERAGE, rows)


@reading
def capacity(request: Request) -> HttpResponseBase:
    refuse_unknown(request, CapacityFilter.base_fields)
    wanted, cluster = filters(CapacityFilter, request).cleaned_data, request.cluster
    question = question_of(request.scope, cluster, wanted)
    if cluster.read_at is None:
        return _unavailable("The cluster has not been read yet.")
    rows = capacity_rows(question, cluster.name, wanted["step"] or "total", cohorts=request.scope.sees_all_queues)
    name = "capacity-simulated" if question.history.simulated else "capacity"
    return _download(request, name, COLUMNS[question.by], rows)
