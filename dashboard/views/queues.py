"""The cohort tree, one queue, and one flavor."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from django import forms
from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import Http404, HttpResponse

from dashboard import models
from dashboard.access.middleware import Request
from dashboard.views.bars import flavor_quotas, main_bars, quota_bar
from dashboard.views.capacity import queue_history
from dashboard.views.listing import listed
from dashboard.views.page import filters, page, reading
from dashboard.views.waiting import waiting_jobs
from dashboard.wording.queues import limit_cells, policies_words
from dashboard.wording.terms import terms_of
from integrations.report import Domain
from integrations.units import by_importance

PAGE_SIZE = 60
MAX_INDENT = 6
MAX_JOBS = 50
MAX_DOMAINS = 100
SORTS = {"waiting": "Most waiting", "fullest": "Fullest", "emptiest": "Emptiest"}


class QueueFilter(forms.Form):
    q = forms.CharField(required=False, max_length=253)
    sort = forms.ChoiceField(required=False, choices=list(SORTS.items()))


class _Node(NamedTuple):
    """A queue, as far as it takes to place it. Only those on the page are read whole."""

    pk: int
    name: str
    is_group: bool
    parent: str
    fullness: float


def _tree(queues: list[_Node], search: str) -> Iterator[tuple[int, _Node]]:
    """Depth first. A search keeps the matches, all below them, and the cohorts above them."""
    groups = {queue.name for queue in queues if queue.is_group}
    children: defaultdict[str, list[_Node]] = defaultdict(list)
    for queue in sorted(queues, key=lambda queue: (not queue.is_group, queue.name)):
        children[queue.parent if queue.parent in groups else ""].append(queue)

    def below(parent: str, depth: int, matched: bool) -> Iterator[tuple[int, _Node]]:
        for queue in children[parent]:
            matches = matched or search in queue.name
            inside = list(below(queue.name, depth + 1, matches)) if queue.is_group else []
            if matches or inside:
                yield min(depth, MAX_INDENT), queue
                yield from inside

    return below("", 0, False)


def job_counts(request: Request, names: list[str]) -> dict[str, Mapping[str, Any]]:
    """How many wait and run in each of these queues."""
    jobs = models.Job.objects.countable_by(request.scope, request.cluster)
    states = {state: Count("pk", filter=Q(state=state)) for state in ("waiting", "running")}
    jobs = jobs.filter(state__in=list(states), queue__in=["", *names])
    return {row["queue"]: row for row in jobs.values("queue").annotate(**states).order_by()}


def _ranked(request: Request, queues: list[_Node], sort: str) -> list[_Node]:
    if sort != "waiting":
        return sorted(queues, key=lambda queue: queue.fullness, reverse=sort == "fullest")
    waiting = models.Job.objects.countable_by(request.scope, request.cluster).filter(state="waiting")
    counts = dict(waiting.values_list("queue").annotate(Count("pk")).order_by())
    return sorted(queues, key=lambda queue: -counts.get(queue.name, 0))


@reading
def queues(request: Request) -> HttpResponse:
    scope, cluster, wanted = request.scope, request.cluster, filters(QueueFilter, request).cleaned_data
    visible = models.Queue.objects.visible_to(scope, cluster)
    rows = list(_tree(list(map(_Node._make, visible.values_list(*_Node._fields))), wanted["q"].lower()))
    if wanted["sort"]:
        rows = [(0, each) for each in _ranked(request, [each for _, each in rows if not each.is_group], wanted["sort"])]
    shown = Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
    whole = models.Queue.objects.in_bulk([node.pk for _, node in shown])
    records = [(depth, whole[node.pk].record) for depth, node in shown if node.pk in whole]
    counts = job_counts(request, [queue.name for _, queue in records])
    flavors = [row.record for row in models.Flavor.objects.visible_to(scope, cluster).order_by("key")]
    context = {
        "search": wanted["q"],
        "sort": wanted["sort"],
        "sorts": SORTS,
        "page": shown,
        "rows": [
            (depth, queue, main_bars(queue.quotas), {} if queue.is_group else counts.get(queue.name, {}))
            for depth, queue in records
        ],
        "fair": any(queue.share is not None for _, queue in records),
        "flavors": [(flavor, main_bars(flavor_quotas(flavor))) for flavor in flavors],
    }
    return page(request, "queues.html", context)


@reading
def queue(request: Request, name: str) -> HttpResponse:
    scope, cluster = request.scope, request.cluster
    row = models.Queue.objects.visible_to(scope, cluster).filter(is_group=False, name=name.replace("\0", "")).first()
    if row is None:
        raise Http404
    record, waiting = row.record, waiting_jobs(request).filter(queue=row.name)
    positions = {key: position for position, key in enumerate(record.order)}
    keys = sorted(
        waiting.order_by("-priority", "created").values_list("key", flat=True),
        key=lambda key: positions.get(key, len(positions)),
    )
    line = sorted(
        listed(request, waiting.filter(key__in=["", *keys[:MAX_JOBS]])), key=lambda each: keys.index(each.job.key)
    )
    running = (
        models.Job.objects.visible_to(scope, cluster)
        .filter(queue=row.name, state="running")
        .order_by("-devices", "-millicores", "key")
    )
    flavors = list(dict.fromkeys(quota.flavor for quota in record.quotas))
    quotas = sorted(record.quotas, key=lambda quota: (flavors.index(quota.flavor), by_importance(quota.resource)))
    context = {
        "queue": record,
        "quotas": [(quota, quota_bar(quota), limit_cells(quota, record)) for quota in quotas],
        "policies": policies_words(record, scope),
        "terms": terms_of(record.scheduler),
        "rows": line,
        "counts": job_counts(request, [row.name]).get(row.name, {}),
        "running": [each.record for each in running[:MAX_JOBS]],
        "entrances": [
            each.key.removesuffix(f"/{row.name}") if each.record.name == row.name else each.key
            for each in models.Entrance.objects.visible_to(scope, cluster)
            .filter(queue=row.name)
            .order_by("key")[:MAX_JOBS]
        ],
    }
    return page(request, "queue.html", context if request.htmx else context | queue_history(request, record))


@reading
def flavor(request: Request, name: str) -> HttpResponse:
    row = models.Flavor.objects.visible_to(request.scope, request.cluster).filter(key=name.replace("\0", "")).first()
    if row is None:
        raise Http404
    record = row.record
    resources = sorted(record.nominal, key=by_importance)
    by_level: dict[str, list[Domain]] = {}
    for domain in record.domains if request.scope.is_admin else ():  # they name nodes
        by_level.setdefault(domain.level, []).append(domain)
    levels: list[dict[str, Any]] = []
    for level, domains in by_level.items():
        domains.sort(key=lambda domain: [-domain.free.get(resource, 0) for resource in resources])
        rows = [
            (each, [(name, each.free.get(name, 0), each.allocatable.get(name, 0)) for name in resources])
            for each in domains[:MAX_DOMAINS]
        ]
        levels.append({"name": level.rpartition("/")[2], "count": len(domains), "largest": domains[0], "rows": rows})
    totals = [(quota, quota_bar(quota), record.allocatable.get(quota.resource, 0)) for quota in flavor_quotas(record)]
    return page(request, "flavor.html", {"flavor": record, "totals": totals, "resources": resources, "levels": levels})
