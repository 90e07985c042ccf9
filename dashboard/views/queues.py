"""The pages of the cohort tree, of one queue, and of one flavor."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from django.http import Http404, HttpResponse

from dashboard.access.middleware import Request
from dashboard.answers.flavor_users import largest_holders, queues_on
from dashboard.answers.memory import queue_acknowledged_until
from dashboard.answers.nodes import nodes_with_a_page
from dashboard.answers.queues import (
    SORTS,
    QueueFilter,
    entrance_names,
    entrances_by_rank,
    first_in_line,
    flavor_named,
    job_counts,
    largest_running,
    load_queues,
    node_pool,
    queue_named,
    queue_tree,
    visible_flavors,
)
from dashboard.records.quotas import flavor_quotas
from dashboard.views.bars import Bar, flavor_bar, flavor_bars, main_bars, nodes_bars, quota_bar
from dashboard.views.capacity import queue_history
from dashboard.views.filter_bar import FilterBar, menu, search_box
from dashboard.views.memory import memory_of
from dashboard.views.page import filters_of, naming, page, paginate, reading
from dashboard.wording.flavors import is_flavor
from dashboard.wording.nodes import STATES, capacity_words
from dashboard.wording.queues import limit_cells, policies_words
from dashboard.wording.terms import terms_of
from integrations.report import Domain, Flavor, Queue, Quota
from integrations.units import amounts_words, by_importance

PAGE_SIZE = 60
MAX_INDENT = 6
MAX_LISTED = 50  # in each list on a queue's page
MAX_DOMAINS = 100
MAX_FLAVOR_USERS = 12  # queues, and jobs


class QueueRow(NamedTuple):
    depth: int
    queue: Queue
    bars: list[Bar]
    counts: Mapping[str, Any]  # of jobs, by state


@reading
@naming
def queues(request: Request) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    wanted = filters_of(request, QueueFilter)
    shown = paginate(request, queue_tree(scope, cluster, wanted), PAGE_SIZE)
    loaded = load_queues(list(shown))
    counts = job_counts(scope, cluster, [queue.name for _, queue in loaded])
    rows = [
        QueueRow(
            depth=min(depth, MAX_INDENT),
            queue=queue,
            bars=main_bars(queue.quotas),
            counts={} if queue.is_group else counts.get(queue.name, {}),
        )
        for depth, queue in loaded
    ]
    searched = f"Queue or {terms_of(cluster.about.scheduler).group}" if scope.sees_all_queues else "Queue"
    context = {
        "filters": FilterBar(request, wanted, q=search_box(searched), sort=menu("Sort by", "Tree", SORTS.items())),
        "search": wanted["q"],
        "sort": wanted["sort"],
        "page": shown,
        "rows": rows,
        "fair": any(row.queue.share is not None for row in rows),
        "flavors": [(row.record, flavor_bars(row.record)) for row in visible_flavors(scope, cluster)],
        "nodes": nodes_bars(node_pool(scope, cluster)),
    }
    return page(request, "queues.html", context)


@reading
@naming
def queue(request: Request, name: str) -> HttpResponse:
    scope = request.scope
    cluster = request.cluster
    row = queue_named(scope, cluster, name)
    if row is None:
        raise Http404
    queue = row.record
    local_queues = entrances_by_rank(scope, cluster, row, MAX_LISTED)
    memory = memory_of(request)
    context = {
        "memory": memory,
        "concerns": memory.of_queue(row.name),
        "acknowledged_until": queue_acknowledged_until(cluster, row.name),
        "queue": queue,
        "quotas": [(quota, quota_bar(quota), limit_cells(quota, queue)) for quota in _ordered_quotas(queue)],
        "policies": policies_words(queue, scope),
        "terms": terms_of(queue.scheduler),
        "rows": first_in_line(scope, cluster, row, MAX_LISTED),
        "counts": job_counts(scope, cluster, [row.name]).get(row.name, {}),
        "running": largest_running(scope, cluster, row, MAX_LISTED),
        "entrances": entrance_names(scope, cluster, row, MAX_LISTED),
        "ranked": [entrance for entrance in local_queues if entrance.rank],
        "not_understood": [entrance for entrance in local_queues if entrance.unknown_fields],
    }
    return page(request, "queue.html", context | queue_history(request, queue))


def _ordered_quotas(queue: Queue) -> list[Quota]:
    """Keeps the queue's own order of flavors, and within each puts devices first."""
    flavors = list(dict.fromkeys(quota.flavor for quota in queue.quotas))
    return sorted(queue.quotas, key=lambda quota: (flavors.index(quota.flavor), by_importance(quota.resource)))


@reading
def flavor(request: Request, name: str) -> HttpResponse:
    flavor = flavor_named(request.scope, request.cluster, name)
    if flavor is None:
        raise Http404
    resources = sorted(flavor.nominal, key=by_importance)
    levels = _topology_levels(flavor, resources) if request.scope.is_admin else []  # they name nodes
    listed = [domain.name for level in levels for domain, _ in level["rows"] if domain.level == "node"]
    states = nodes_with_a_page(request.scope, request.cluster, listed)
    for level in levels:
        level["rows"] = [(domain, cells, _badge(domain, states)) for domain, cells in level["rows"]]
    context: dict[str, Any] = {
        "flavor": flavor,
        "totals": [_total(flavor, quota) for quota in flavor_quotas(flavor)],
        "resources": resources,
        "levels": levels,
        "nodes": states,
    }
    if resources and is_flavor(flavor.name):
        context |= _users_of(request, flavor.name, resources[0])
    return page(request, "flavor.html", context)


def _badge(domain: Domain, states: dict[str, str]) -> str:
    """Why a node has nothing free, if it is unavailable."""
    state = states.get(domain.name, "available") if domain.level == "node" else "available"
    return "" if state == "available" else STATES[state]


def _total(flavor: Flavor, quota: Quota) -> dict[str, Any]:
    """One resource's quota and use, beside what the flavor's available nodes have."""
    installed = flavor.allocatable.get(quota.resource, 0)
    unavailable = flavor.unavailable.get(quota.resource, 0)
    return {
        "bar": flavor_bar(flavor, quota),
        "nodes_have": capacity_words(quota.resource, installed, unavailable, flavor.unavailable_nodes),
        "is_short": quota.nominal > installed - unavailable,
    }


def _users_of(request: Request, flavor: str, resource: str) -> dict[str, Any]:
    queues = queues_on(request.scope, request.cluster, flavor, resource)
    in_use = [queue.name for queue in queues if queue.quota.used]
    jobs = largest_holders(request.scope, request.cluster, flavor, in_use, MAX_FLAVOR_USERS)
    return {
        "queues": [(queue.name, quota_bar(queue.quota)) for queue in queues[:MAX_FLAVOR_USERS]],
        "queue_count": len(queues),
        "holders": [
            (job, amounts_words(held.amounts, most=1)) for job in jobs for held in job.holds if held.flavor == flavor
        ],
    }


def _topology_levels(flavor: Flavor, resources: list[str]) -> list[dict[str, Any]]:
    """A table for each level, such as rack or node, with the domains that have most room first."""
    by_level: dict[str, list[Domain]] = {}
    for domain in flavor.domains:
        by_level.setdefault(domain.level, []).append(domain)
    tables = []
    for level, domains in by_level.items():
        domains.sort(key=lambda domain: [-domain.free.get(resource, 0) for resource in resources])
        rows = [(domain, _free_of_allocatable(domain, resources)) for domain in domains[:MAX_DOMAINS]]
        tables.append({"name": level.rpartition("/")[2], "count": len(domains), "largest": domains[0], "rows": rows})
    return tables


def _free_of_allocatable(domain: Domain, resources: list[str]) -> list[tuple[str, int, int]]:
    return [(resource, domain.free.get(resource, 0), domain.allocatable.get(resource, 0)) for resource in resources]
