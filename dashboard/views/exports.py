"""CSV that a spreadsheet opens as it is. The column names, and their order, are a contract."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from django.http import HttpResponseBase

from dashboard import models
from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.coverage import (
    CoverageFilter,
    matching_cells,
    matching_namespaces,
    matching_objects,
    refuse_unknown_integration,
)
from dashboard.answers.filters import Filters, refuse_unknown, require_jobs
from dashboard.answers.freshness import NOT_READ_YET, freshness, why_jobs_may_be_missing
from dashboard.answers.listing import lines_for
from dashboard.answers.queue_order import InQueueOrder
from dashboard.answers.rows import waiting_row
from dashboard.answers.waiting import WaitingFilter, matching_jobs
from dashboard.records.scope import Scope
from dashboard.views.page import filters_of, reading
from dashboard.views.spreadsheets import Rows, download, unavailable
from dashboard.wording.coverage import deciding_rule, rule_words

# Each column, and the field of the JSON row that fills it.
_WAITING_FIELDS = {
    "namespace": "namespace",
    "kind": "kind",
    "name": "name",
    "workload": "workload",
    "cause": "cause",
    "action": "action",
    "summary": "summary",
    "position": "position",
    "behind": "behind",
    "preempted_by": "preemptedBy",
    "shortfalls": "shortfalls",
    "local_queue": "localQueue",
    "queue": "queue",
    "priority": "priority",
    "submitter": "submitter",
    "since": "since",
    "requests": "requests",
    "caveats": "caveats",
    "scheduler_message": "schedulerMessage",
    "scheduler": "scheduler",
    "origin": "origin",
    "sweep": "sweep",
}
_COVERAGE_COLUMNS = (
    "namespace",
    "integration",
    "labelled",
    "unlabelled",
    "installed",
    "labelled_rules",
    "unlabelled_rules",
)
_OBJECT_COLUMNS = ("namespace", "kind", "name", "scheduler", "queue", "verdict", "deciding_rule", "rules")


@reading
def waiting(request: Request) -> HttpResponseBase:
    requests = each_cluster(request)
    require_jobs(asked.scope for asked in requests)
    refuse_unknown(request.GET, WaitingFilter.base_fields)
    wanted = filters_of(request, WaitingFilter)
    reason = why_jobs_may_be_missing([asked.cluster for asked in requests])
    if reason and not any(matching_jobs(asked.scope, asked.cluster, wanted).exists() for asked in requests):
        return unavailable(reason)

    def rows_of(scope: Scope, cluster: models.Cluster) -> Rows:
        return _waiting_rows(scope, cluster, wanted)

    return _report_csv(
        request, "waiting", list(_WAITING_FIELDS), rows_of, columns_after_read_at=3, columns_at_the_end=1
    )


def _waiting_rows(scope: Scope, cluster: models.Cluster, wanted: Filters) -> Rows:
    """The API's rows, with each list flattened into one cell."""
    lines = lines_for(scope, cluster)
    now = cluster.as_of
    jobs = matching_jobs(scope, cluster, wanted).only("data", "sweep")
    for stored in InQueueOrder(cluster, jobs) if wanted["sort"] == "queue" else jobs.iterator():
        row = waiting_row(stored.record, lines, scope, now)
        row["shortfalls"] = "; ".join(
            f"{short['flavor']} {short['resource']}={short['missing']}" for short in row["shortfalls"]
        )
        row["requests"] = "; ".join(f"{resource}={amount}" for resource, amount in row["requests"].items())
        row["sweep"] = stored.sweep
        row["caveats"] = " ".join(row["caveats"])
        yield [row[field] for field in _WAITING_FIELDS.values()]


@reading
def coverage(request: Request) -> HttpResponseBase:
    wanted = _coverage_filters(request)

    def rows_of(scope: Scope, cluster: models.Cluster) -> Rows:
        return _coverage_rows(matching_namespaces(scope, cluster, wanted, request.clusters).iterator(), wanted)

    return _report_csv(request, "coverage", _COVERAGE_COLUMNS, rows_of)


def _coverage_filters(request: Request) -> Filters:
    require_jobs(asked.scope for asked in each_cluster(request))
    refuse_unknown(request.GET, CoverageFilter.base_fields)
    return filters_of(request, CoverageFilter)


def _coverage_rows(namespaces: Iterable[models.Namespace], wanted: Filters) -> Rows:
    for row in namespaces:
        for cell in matching_cells(row.record.cells, wanted):
            yield (
                row.namespace,
                cell.integration,
                cell.labelled.verdict,
                cell.unlabelled.verdict,
                str(cell.installed).lower(),
                " ".join(rule_words(cell.labelled)),
                " ".join(rule_words(cell.unlabelled)),
            )


@reading
def objects(request: Request) -> HttpResponseBase:
    wanted = _coverage_filters(request)

    def rows_of(scope: Scope, cluster: models.Cluster) -> Rows:
        refuse_unknown_integration(wanted, request.clusters)
        return _object_rows(matching_objects(scope, cluster, wanted).iterator())

    return _report_csv(request, "objects", _OBJECT_COLUMNS, rows_of)


def _object_rows(objects: Iterable[models.CoveredObject]) -> Rows:
    for row in objects:
        covered = row.record
        yield (
            covered.ref.namespace,
            covered.ref.kind,
            covered.ref.name,
            covered.scheduler,
            covered.local_queue,
            covered.judgement.verdict,
            deciding_rule(covered.judgement),
            " ".join(rule_words(covered.judgement)),
        )


def _report_csv(
    request: Request,
    filename: str,
    columns: Sequence[str],
    rows_of: Callable[[Scope, models.Cluster], Rows],
    columns_after_read_at: int = 0,
    columns_at_the_end: int = 0,  # of those
) -> HttpResponseBase:
    """Sends the rows of every cluster that has been read, each with its cluster's name and freshness.

    `rows_of` must check its filters when it is called, while a 400 is still possible, and make its rows as they are
    sent.
    """
    requests = each_cluster(request)
    parts = [(asked.cluster, rows_of(asked.scope, asked.cluster)) for asked in requests if asked.cluster.read_at]
    if not parts:
        return unavailable(NOT_READ_YET)
    left_out = [asked.cluster.name for asked in requests if not asked.cluster.read_at]
    if left_out:
        filename = f"{filename}-without-{'-'.join(left_out)[:200]}"
    split = len(columns) - columns_after_read_at
    end = len(columns) - columns_at_the_end

    def all_rows() -> Iterator[Sequence[Any]]:
        for cluster, rows in parts:
            age = freshness([cluster])
            stale = "true" if age["stale"] else "false"
            unread = "; ".join(age["unread"])
            for row in rows:
                yield cluster.name, *row[:split], age["readAt"], *row[split:end], stale, unread, *row[end:]

    header = ("cluster", *columns[:split], "read_at", *columns[split:end], "stale", "unread", *columns[end:])
    return download(request, filename, header, all_rows())
