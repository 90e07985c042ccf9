"""The page that shows every cluster that the viewer may see, side by side."""

from typing import Any

from django.http import HttpResponse, HttpResponseBase

from dashboard.access.middleware import Request, each_cluster
from dashboard.answers.backlog import Backlog, copies_by_state
from dashboard.answers.findings import serious_findings
from dashboard.answers.queues import node_pool, visible_flavors
from dashboard.history.recorder import jobs_read_at
from dashboard.links.addresses import root_of
from dashboard.models import Cluster
from dashboard.records.scope import Scope
from dashboard.views.bars import Bar, flavor_bars
from dashboard.views.overview import overview
from dashboard.views.page import page, reading
from integrations.units import is_device

MAX_BARS = 3


@reading
def home(request: Request) -> HttpResponseBase:
    """Shows the list of clusters if there is a choice to make, and otherwise the one cluster's overview."""
    if request.names_cluster or len(request.polled_clusters) < 2:
        return overview(request)
    return fleet(request)


@reading
def fleet(request: Request) -> HttpResponse:
    rows = [_cluster_row(asked.scope, asked.cluster) for asked in each_cluster(request, request.clusters)]
    context = {
        "rows": rows,
        "fleet": True,
        "has_copies": any(row.get("copies") for row in rows),
    }
    return page(request, "fleet.html", context)


def _cluster_row(scope: Scope, cluster: Cluster) -> dict[str, Any]:
    """A cluster's figures. One that was never read, or is no longer polled, has only its name and state."""
    row = {"cluster": cluster, "root": root_of(cluster.name), "scope": scope}
    if not (cluster.polled_at and cluster.is_polled):
        return row
    totals = Backlog(scope, cluster).totals()
    return {
        **row,
        **totals._asdict(),
        "needy": totals.unacknowledged,
        "copies": copies_by_state(scope, cluster) if cluster.about.has_copies else {},
        "jobs_read_at": jobs_read_at(cluster),
        "findings": serious_findings(scope, cluster).count(),
        "use": _bars_devices_first(scope, cluster)[:MAX_BARS],
    }


def _bars_devices_first(scope: Scope, cluster: Cluster) -> list[Bar]:
    flavors = [row.record for row in visible_flavors(scope, cluster)]
    if not flavors and (nodes := node_pool(scope, cluster)):
        flavors = [nodes]
    bars = [bar for flavor in flavors for bar in flavor_bars(flavor) if bar.segments]
    return sorted(bars, key=lambda bar: (not is_device(bar.resource), bar.flavor))
