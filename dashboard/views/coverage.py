"""The Coverage page: the matrix for new objects, and the live objects that escape or are stuck."""

from collections.abc import Mapping
from typing import Any

from django.http import Http404, HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.coverage import (
    AlikeNamespaces,
    CoverageFilter,
    group_alike,
    matching_cells,
    matching_namespaces,
    object_counts,
    objects_to_show,
)
from dashboard.answers.filters import Filters
from dashboard.views.filter_bar import FilterBar, menu, search_box
from dashboard.views.page import filters_of, layout_of_part, naming, no_namespace, page, paginate, reading
from dashboard.wording.coverage import VERDICTS

GROUPS_PER_PAGE = 12
NAMES_SHOWN = 8
MAX_OBJECTS = 100


@reading
def coverage(request: Request) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    if not scope.sees_jobs:
        return no_namespace(request)
    wanted = filters_of(request, CoverageFilter)
    kinds = cluster.about.integrations
    groups = group_alike(matching_namespaces(scope, cluster, wanted, request.clusters))
    any_cells = groups[0].cells if groups else ()  # what is installed is the same in every namespace
    context = {
        "wanted": wanted,
        "filters": FilterBar(
            request,
            wanted,
            q=search_box("Namespace"),
            integration=menu("Kind", "All kinds", kinds.items()),
            verdict=menu("Verdict", "All verdicts", [(name, name.capitalize()) for name in VERDICTS]),
        ),
        "page": paginate(request, _matrix_rows(groups, wanted, kinds), GROUPS_PER_PAGE),
        "absent": [kinds.get(cell.integration) for cell in any_cells if not cell.installed],
        "verdicts": VERDICTS,
        "counts": object_counts(scope, cluster, wanted),
        "objects": objects_to_show(scope, cluster, wanted, MAX_OBJECTS),
        "most": MAX_OBJECTS,
    }
    return page(request, "coverage.html", context)


def _matrix_rows(groups: list[AlikeNamespaces], wanted: Filters, kinds: Mapping[str, str]) -> list[dict[str, Any]]:
    """The groups that have the wanted verdict, the largest first. Each shows its other verdicts too."""
    rows = []
    for group in sorted(groups, key=lambda group: -len(group.names)):
        installed = [cell for cell in group.cells if cell.installed]
        if not matching_cells(installed, wanted):
            continue
        cells = matching_cells(installed, {**wanted, "verdict": ""})
        rows.append(
            {
                "names": group.names[:NAMES_SHOWN],
                "more": group.names[NAMES_SHOWN:],
                "cells": [(kinds.get(cell.integration), cell) for cell in cells],
            }
        )
    return rows


@reading
@naming
def rules(request: Request) -> HttpResponse:
    """Shows the rules that decided one cell of the matrix."""
    wanted = filters_of(request, CoverageFilter)
    if not (wanted["namespace"] and wanted["integration"]):
        raise Http404
    namespace = matching_namespaces(request.scope, request.cluster, wanted, request.clusters).first()
    cells = matching_cells(namespace.record.cells, wanted) if namespace else []
    if not cells:
        raise Http404
    cell = cells[0]
    context = {
        "layout": layout_of_part(request),
        "namespace": wanted["namespace"],
        "kind": request.cluster.about.integrations.get(cell.integration),
        "cell": cell,
        "sides": [("With a queue label", cell.labelled), ("Without one", cell.unlabelled)],
    }
    return page(request, "rules.html", context)
