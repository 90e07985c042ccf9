"""The page that ranks running jobs by their idle GPU-hours, and the card about use on one job's page."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.http import HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.usage import UsageFilter, matching_uses
from dashboard.history.use.jobs import present_uses, use_chart
from dashboard.history.use.running import KnownSuccessors, known_successors
from dashboard.models import UseProgress
from dashboard.records.periods import HOUR
from dashboard.records.scope import Scope
from dashboard.views.bars import Segment, segments
from dashboard.views.busy_chart import busy_chart
from dashboard.views.filter_bar import FilterBar, search_box, text_box, tick
from dashboard.views.page import filters_of, is_filtered, naming, no_namespace, page, paginate, reading
from dashboard.wording.gpu_use import SHARED, TURN_ON, UNKNOWN, memory_words
from dashboard.wording.successors import successors_words
from integrations.activity import epoch
from integrations.cluster.quantity import Amounts
from integrations.usage.present import PresentUse
from integrations.usage.resources import gpus_in

PAGE_SIZE = 50


class UseRow(NamedTuple):
    """One running job, as a page shows it."""

    use: PresentUse
    bar: list[Segment]
    memory: str
    idle_hours: float
    why_unknown: str
    successors: str  # empty until they are worked out
    holds_up: bool  # some job would start if it ended


@reading
@naming
def usage(request: Request) -> HttpResponse:
    if not request.scope.sees_jobs:
        return no_namespace(request)
    cluster = request.cluster
    wanted = filters_of(request, UsageFilter)
    if not cluster.measures_use:
        return page(request, "usage.html", {"turn_on": TURN_ON})
    uses = matching_uses(request.scope, cluster, wanted)
    shown = paginate(request, uses, PAGE_SIZE)
    successors = known_successors(cluster)
    context = {
        "is_filtered": is_filtered(wanted),
        "page": shown,
        "rows": [_row(use, successors, request.scope) for use in shown],
        "totals": _totals(uses),
        "successors_as_of": successors.as_of,
        "progress": UseProgress.objects.filter(cluster_id=cluster.pk).only("collected_at", "error").first(),
        "shared_note": SHARED,
        "filters": FilterBar(
            request,
            wanted,
            q=search_box("Job or submitter", 300),
            namespace=text_box("Namespace"),
            queue=text_box("Queue"),
            idle=tick("Only idle"),
        ),
    }
    return page(request, "usage.html", context)


def _row(use: PresentUse, known: KnownSuccessors, scope: Scope) -> UseRow:
    successors = known.by_job.get(use.ref)
    return UseRow(
        use=use,
        bar=segments({"used": round(100 * (use.busy or 0))}, 100),
        memory=memory_words(use),
        idle_hours=use.idle_device_seconds / HOUR,
        why_unknown=UNKNOWN[use.unknown],
        successors=successors_words(successors, scope, use.ref.namespace) if successors else "",
        holds_up=bool(successors and successors.starts),
    )


def _totals(uses: Sequence[PresentUse]) -> dict[str, float]:
    return {
        "devices": sum(use.devices for use in uses),
        "idle": sum(use.devices for use in uses if use.idle_seconds),
        "idle_hours": sum(use.idle_device_seconds for use in uses) / HOUR,
        "unknown": sum(use.devices for use in uses if use.unknown),
    }


def use_card(request: Request, key: str, requests: Amounts, *, has_run: bool, is_running: bool) -> dict[str, Any]:
    """What a job's page shows of its GPUs. Empty for a job that has had none. The viewer must see the job."""
    if not has_run:
        return {}
    cluster = request.cluster
    points = use_chart(cluster, key)
    present = present_uses(cluster, request.scope, key) if is_running and cluster.measures_use else []
    if not (points or present or gpus_in(requests)):
        return {}
    return {
        "chart": busy_chart(points, epoch(cluster.as_of) if is_running else 0) if points else None,
        "row": _row(present[0], known_successors(cluster), request.scope) if present else None,
        "turn_on": "" if cluster.measures_use else TURN_ON,
        "shared_note": SHARED,
    }
