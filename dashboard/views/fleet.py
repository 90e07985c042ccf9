"""Every cluster that the viewer may see, side by side."""

from typing import Any

from django.db.models import Count, Min, Q, Sum
from django.http import HttpResponse, HttpResponseBase

from dashboard import models
from dashboard.access.middleware import Request, each_cluster
from dashboard.addresses import root_of
from dashboard.views.bars import flavor_quotas, main_bars
from dashboard.views.overview import overview
from dashboard.views.page import page, reading
from integrations.units import is_device

MOST_BARS = 3


@reading
def home(request: Request) -> HttpResponseBase:
    return overview(request) if request.names_cluster or len(request.polled_clusters) < 2 else fleet(request)


@reading
def fleet(request: Request) -> HttpResponse:
    rows = [_row(each) for each in each_cluster(request, request.clusters)]
    return page(
        request, "fleet.html", {"layout": "bare.html" if request.htmx else "frame.html", "rows": rows, "fleet": True}
    )


def _row(request: Request) -> dict[str, Any]:
    scope, cluster, waits = request.scope, request.cluster, Q(state="waiting")
    row = {"cluster": cluster, "root": root_of(cluster.name), "scope": scope}
    if not (cluster.polled_at and cluster.is_polled):
        return row
    totals = models.Job.objects.countable_by(scope, cluster).aggregate(
        waiting=Count("pk", filter=waits),
        needy=Count("pk", filter=waits & ~Q(action="wait")),
        running=Count("pk", filter=Q(state="running")),
        asked=Sum("devices", filter=waits),
        oldest=Min("since", filter=waits),
    )
    flavors = (each.record for each in models.Flavor.objects.visible_to(scope, cluster))
    bars = [bar for flavor in flavors for bar in main_bars(flavor_quotas(flavor)) if bar.segments]
    return {
        **row,
        **totals,
        "findings": models.Finding.objects.visible_to(scope, cluster).filter(rank__lt=2).count(),
        "use": sorted(bars, key=lambda bar: (not is_device(bar.resource), bar.flavor))[:MOST_BARS],
    }
