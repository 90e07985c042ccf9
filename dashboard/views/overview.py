"""The home page: what needs a person, the backlog by cause, and the use of each flavor."""

from django.http import HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.views.backlog import Backlog
from dashboard.views.bars import flavor_quotas, main_bars, segments
from dashboard.views.home import tenant_home
from dashboard.views.listing import Listed, listed
from dashboard.views.page import page, reading
from dashboard.views.waiting import waiting_jobs
from integrations.report import Finding
from integrations.units import is_device

MOST_URGENT = 7
MOST_FINDINGS = 5
MOST_BARS = 12


def _holds_up(item: Listed | Finding) -> tuple[bool, int, int]:
    """A critical finding about the whole cluster holds up everything."""
    amounts = item.holds if isinstance(item, Finding) else item.job.requests
    everything = isinstance(item, Finding) and not item.holds
    return everything, sum(amount for name, amount in amounts.items() if is_device(name)), amounts.get("cpu", 0)


@reading
def overview(request: Request) -> HttpResponse:
    scope, cluster = request.scope, request.cluster
    if not scope.sees_all_queues:
        return tenant_home(request)
    jobs, counted = waiting_jobs(request), Backlog(request)
    backlog = counted.by_cause()
    examples = {
        each.job.cause: each for each in listed(request, jobs.filter(pk__in=[0, *(row["example"] for row in backlog)]))
    }
    findings = [
        row.record
        for row in models.Finding.objects.visible_to(scope, cluster).filter(rank__lt=2).order_by("rank", "key")[:200]
    ]
    blocking = [each for each in findings if each.holds or (each.severity == "critical" and not each.namespace)]
    stuck = jobs.filter(cause__in=["", *counted.needy_causes], action__in=("owner", "admin"))
    needy = listed(request, stuck.order_by("-devices", "-millicores", "since")[:MOST_URGENT])
    urgent: list[Listed | Finding] = [*blocking, *needy]
    flavors = models.Flavor.objects.visible_to(scope, cluster).order_by("key")
    context = {
        "totals": counted.totals(),
        "urgent": sorted(urgent, key=_holds_up, reverse=True)[:MOST_URGENT],
        "backlog": [
            {
                **row,
                "example": examples.get(row["cause"]),
                "segments": list(segments([("used", row["jobs"])], backlog[0]["jobs"])),
            }
            for row in backlog
        ],
        "findings": [each for each in findings if each not in blocking][:MOST_FINDINGS],
        "use": [bar for row in flavors[:MOST_BARS] for bar in main_bars(flavor_quotas(row.record))],
    }
    return page(request, "overview.html", context)
