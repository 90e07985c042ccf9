"""Whether the answers can be trusted: the poll, each source, the scheduler's own parts, and every finding."""

from django.conf import settings
from django.http import HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.answers.findings import matching_findings
from dashboard.answers.runs import background_workers
from dashboard.answers.use_health import use_checks
from dashboard.sync.workforce import current_workforce
from dashboard.views.guards import require_admin
from dashboard.views.memory import memory_of
from dashboard.views.notifications import channels_with_counts
from dashboard.views.page import naming, page, paginate, reading
from dashboard.waits.scoring import track_record

PAGE_SIZE = 50


@reading
@naming
def health(request: Request) -> HttpResponse:
    require_admin(request)
    sources = request.cluster.sources
    context = {
        "memory": memory_of(request),
        "page": paginate(request, matching_findings(request.scope, request.cluster), PAGE_SIZE),
        "sources": sorted(sources, key=lambda source: not source.error),
        "missing_rules": "".join(dict.fromkeys(source.missing_rule for source in sources)),
        "channels": channels_with_counts(),
        "history": models.History.objects.filter(cluster_id=request.cluster.pk).defer("levels").first(),
        "estimates": track_record(request.cluster),
        "checks": [*request.cluster.about.checks, *use_checks(request.cluster)],
        "poll_seconds": settings.POLL_SECONDS,
        "workforce": current_workforce(),
        "background_workers": background_workers(),
    }
    return page(request, "health.html", context)
