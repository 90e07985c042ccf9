"""Capacity's downloads: its rows as CSV or as a workbook, and each team's cost. All take the page's filters."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from django.http import HttpResponse, HttpResponseBase

from dashboard import models
from dashboard.access import audit
from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.capacity import CapacityFilter, Question, question_of
from dashboard.answers.capacity_summary import summary_of
from dashboard.answers.capacity_table import COST_COLUMNS, capacity_rows, columns_for, cost_rows
from dashboard.answers.filters import Filters, given, refuse_unknown
from dashboard.answers.freshness import NOT_READ_YET
from dashboard.records.periods import DAY, moment
from dashboard.records.scope import Scope
from dashboard.views.page import filters_of, reading
from dashboard.views.spreadsheets import download, unavailable
from dashboard.views.workbook import CONTENT_TYPE, workbook

_LONGEST_NAME_PART = 30  # so that a file's whole name is within what file systems take


class _Part(NamedTuple):
    """What is asked of one cluster."""

    cluster: models.Cluster
    scope: Scope
    question: Question


class _Export:
    """A request for figures. A cluster that is no longer polled is included for the periods in which it was."""

    def __init__(self, request: Request, wanted: Filters) -> None:
        self.wanted = wanted
        self.step: str = wanted["step"] or "total"
        requests = [request] if request.names_cluster else each_cluster(request, request.clusters or [request.cluster])
        self._asked = [
            _Part(asked.cluster, asked.scope, question_of(asked.scope, asked.cluster, wanted)) for asked in requests
        ]
        self.parts = [part for part in self._asked if len(requests) == 1 or _reaches_period(part)]
        self.is_available = any(asked.cluster.read_at for asked in requests)
        self.columns = columns_for([part.question for part in self._asked])

    def rows(self) -> Iterator[Sequence[Any]]:
        for cluster, scope, question in self.parts:
            yield from capacity_rows(question, cluster.name, self.step, self.columns, cohorts=scope.sees_all_queues)

    def filename(self, subject: str) -> str:
        """A name that tells one download from another: capacity-east-by-queue-h100-2026-03-01-to-2026-04-01."""
        cluster, _, question = self._asked[0]
        start, end = (moment(edge).strftime("%Y-%m-%d-%H%M" if edge % DAY else "%Y-%m-%d") for edge in question.period)
        parts = [
            subject,
            "simulated" if question.history.simulated else "",
            cluster.name[:_LONGEST_NAME_PART] if len(self._asked) == 1 else "",
            f"by-{question.by}",
            *(value[:_LONGEST_NAME_PART] for value in _narrowing(self.wanted).values()),
            f"{start}-to-{end}",
            "" if self.step == "total" else f"each-{self.step}",
        ]
        return re.sub(r"[^A-Za-z0-9]+", "-", " ".join(parts)).strip("-")


def _reaches_period(part: _Part) -> bool:
    """Whether a cluster is still polled, or was until after the period began."""
    return part.cluster.is_polled or part.question.history.through > part.question.period.start


def _narrowing(wanted: Filters) -> dict[str, str]:
    return given(wanted, "namespace", "team", "queue", "flavor", "resource")


def _checked_filters(request: Request, but: str = "") -> Filters:
    refuse_unknown(request.GET, [name for name in CapacityFilter.base_fields if name != but])
    return filters_of(request, CapacityFilter)


@reading
def capacity_csv(request: Request) -> HttpResponseBase:
    export = _Export(request, _checked_filters(request))
    if not export.is_available:
        return unavailable(NOT_READ_YET)
    return download(request, export.filename("capacity"), export.columns, export.rows())


@reading
def cost_csv(request: Request) -> HttpResponseBase:
    """Sends each team's total, over every resource."""
    export = _Export(request, {**_checked_filters(request, but="by"), "by": "team"})
    if not export.is_available:
        return unavailable(NOT_READ_YET)
    rows = (row for part in export.parts for row in cost_rows(part.question, part.cluster.name, export.step))
    return download(request, export.filename("cost"), COST_COLUMNS, rows)


@reading
def capacity_workbook(request: Request) -> HttpResponseBase:
    """Sends the CSV's rows with a summary of each cluster, and the definitions."""
    export = _Export(request, _checked_filters(request))
    if not export.is_available:
        return unavailable(NOT_READ_YET)
    summaries = []
    for cluster, scope, question in export.parts:
        if question.shared:  # a tenant's summary is of their own namespaces, and not of the queues that they share
            question = replace(question_of(scope, cluster, {**export.wanted, "by": "team"}), period=question.period)
        summaries.append(summary_of(question, _narrowing(export.wanted)))
    content = workbook(summaries, export.columns, export.rows())
    audit.record(request, "exported", request.get_full_path())
    headers = {"Content-Disposition": f'attachment; filename="{export.filename("capacity")}.xlsx"'}
    return HttpResponse(content, CONTENT_TYPE, headers=headers)
