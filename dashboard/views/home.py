"""A tenant's home page: their waiting jobs, their headroom, and whether their namespaces are managed."""

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.findings import matching_findings
from dashboard.answers.listing import list_jobs
from dashboard.answers.queues import visible_queues
from dashboard.answers.tenant import (
    headroom_in,
    jobs_with_quota,
    most_pressing_jobs,
    namespaces_by_coverage,
    on_lost_nodes,
    waiting_totals,
)
from dashboard.records.lines import Lines
from dashboard.views.memory import memory_of
from dashboard.views.page import no_namespace, page
from dashboard.views.room import MAX_QUEUES, headroom_context
from integrations.report import Finding

MAX_JOBS = 15
MAX_FINDINGS = 50
MAX_LOST_JOBS = 5


def tenant_home(request: Request) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    if not scope.namespaces:
        return no_namespace(request)
    queues = [row.record for row in visible_queues(scope, cluster).order_by("name")]
    own_jobs = jobs_with_quota(scope, cluster)
    lost = on_lost_nodes(own_jobs)
    findings = own_findings(request)
    context = {
        "memory": memory_of(request),
        "totals": waiting_totals(scope, cluster),
        "rows": list_jobs(scope, cluster, most_pressing_jobs(scope, cluster)[:MAX_JOBS], Lines(queues)),
        **headroom_context(headroom_in(scope, cluster, queues[:MAX_QUEUES], own_jobs)),
        "lost": lost[:MAX_LOST_JOBS],
        "more_lost": len(lost[MAX_LOST_JOBS:]),
        "findings": findings,
        "has_idle_job": any(finding.code == "idle-holds-quota" for finding in findings),
        "managed": namespaces_by_coverage(scope, cluster),
        "namespaces": sorted(scope.namespaces),
    }
    return page(request, "home.html", context)


def own_findings(request: Request) -> list[Finding]:
    """The findings about the viewer's namespaces. Their notices link to the home page."""
    return [row.record for row in matching_findings(request.scope, request.cluster)[:MAX_FINDINGS]]
