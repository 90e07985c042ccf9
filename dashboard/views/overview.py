"""A cluster's home page: what to do first, the backlog by cause, and the use of each flavor."""

from typing import Any

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.overview import Overview, overview_of
from dashboard.answers.queues import node_pool, visible_flavors
from dashboard.answers.triage import latest_plan
from dashboard.views.bars import flavor_bars, nodes_bars, segments
from dashboard.views.home import own_findings, tenant_home
from dashboard.views.memory import memory_of
from dashboard.views.page import naming, page, reading
from dashboard.views.triage import plan_card

MAX_FINDINGS = 5
MAX_FINDINGS_BESIDE_A_PLAN = 2
MAX_FLAVORS = 12


@reading
@naming
def overview(request: Request) -> HttpResponse:
    if not request.scope.sees_all_queues:
        return tenant_home(request)
    latest = latest_plan(request.cluster)
    in_plan = latest.plan.dealt_with if latest else set()
    answer = overview_of(request.scope, request.cluster, in_plan)
    flavors = visible_flavors(request.scope, request.cluster)[:MAX_FLAVORS]
    findings = answer.other_findings[: MAX_FINDINGS_BESIDE_A_PLAN if in_plan else MAX_FINDINGS]
    context = {
        "memory": memory_of(request),
        "totals": answer.totals,
        "triage": plan_card(request, latest) if answer.totals.waiting else None,
        "urgent": answer.urgent,
        "backlog": _backlog_rows(answer),
        "findings": findings if request.scope.is_admin else own_findings(request),
        "use": [bar for row in flavors for bar in flavor_bars(row.record)],
        "nodes": nodes_bars(node_pool(request.scope, request.cluster)),
    }
    return page(request, "overview.html", context)


def _backlog_rows(answer: Overview) -> list[dict[str, Any]]:
    """A row for each cause, whose bar is measured against that of the commonest."""
    return [
        {
            "cause": total.cause,
            "jobs": total.jobs,
            "example": answer.examples.get(total.cause),
            "segments": segments({"used": total.jobs}, answer.causes[0].jobs),
        }
        for total in answer.causes
    ]
