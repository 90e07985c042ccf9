"""The Placement page: the rules in order, and how each pod came to its queue."""

from typing import Any

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.placement import VIA_CHOICES, PlacementFilter, matching_placements, placement_totals
from dashboard.records.scope import Scope
from dashboard.views.filter_bar import FilterBar, menu, search_box
from dashboard.views.page import filters_of, is_filtered, naming, no_namespace, page, paginate, reading
from dashboard.wording.placement import as_seen, headline, trace_words, user_of, via_words, worded_rule
from integrations.report import Placement

PAGE_SIZE = 50


@reading
@naming
def placement(request: Request) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    if not scope.sees_jobs:
        return no_namespace(request)
    if not cluster.about.rules:
        return page(request, "no_placement.html", {})
    wanted = filters_of(request, PlacementFilter)
    shown = paginate(request, matching_placements(scope, cluster, wanted).order_by("-surprising", "key"), PAGE_SIZE)
    # The rules name other teams' users and queues.
    rules = [worded_rule(rule) for rule in cluster.about.rules] if scope.is_admin else []
    totals = placement_totals(scope, cluster)
    context = {
        "wanted": wanted,
        "is_filtered": is_filtered(wanted),
        "filters": FilterBar(
            request, wanted, q=search_box("Namespace or pod", 300), via=menu("Show", "All pods", VIA_CHOICES.items())
        ),
        "rules": rules,
        "shadowed": next((rule for rule in rules if rule.shadowed), None),
        "headline": headline(totals["pods"], totals["surprises"]),
        "surprises": totals["surprises"],
        "page": shown,
        "rows": [_pod_row(row.record, scope) for row in shown],
    }
    return page(request, "placement.html", context)


def _pod_row(stored: Placement, scope: Scope) -> dict[str, Any]:
    visible = as_seen(stored, scope)
    return {
        "placed": visible,
        "via": via_words(visible),
        "user": user_of(visible, scope),
        "trace": trace_words(visible, scope),
    }
