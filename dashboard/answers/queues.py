"""The tree of cohorts and queues, the jobs in one queue, and the flavors."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from django import forms
from django.db.models import Count, Q, QuerySet

from dashboard import models
from dashboard.answers.filters import Filters, one_of
from dashboard.answers.listing import ListedJob, list_jobs
from dashboard.answers.queue_order import InQueueOrder
from dashboard.answers.waiting import waiting_jobs
from dashboard.records.scope import Scope
from integrations.report import Entrance, Flavor, Job, Queue
from integrations.yunikorn.api import FLAVOR as YUNIKORN

SORTS = {"waiting": "Most waiting", "fullest": "Fullest", "emptiest": "Emptiest"}
COUNTED_STATES = ("waiting", "running")


class QueueFilter(forms.Form):
    q = forms.CharField(required=False, max_length=253)
    sort = one_of(SORTS)


class Node(NamedTuple):
    """The columns of a queue or a cohort that decide its place in the list. Only those on the page are read whole."""

    pk: int
    name: str
    is_group: bool
    parent: str
    fullness: float


class TreeRow(NamedTuple):
    depth: int
    node: Node


def visible_queues(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Queue]:
    """The queues, and for those who see every queue the cohorts too."""
    return models.Queue.objects.visible_to(scope, cluster)


def queue_named(scope: Scope, cluster: models.Cluster, name: str) -> models.Queue | None:
    return visible_queues(scope, cluster).filter(is_group=False, name=name.replace("\0", "")).first()


def queue_tree(scope: Scope, cluster: models.Cluster, wanted: Filters) -> list[TreeRow]:
    """The queues that pass a `QueueFilter`: as a tree, or with a sort as a flat list without the cohorts."""
    nodes = [Node._make(columns) for columns in visible_queues(scope, cluster).values_list(*Node._fields)]
    tree = list(_depth_first(nodes, wanted["q"].lower()))
    if not wanted["sort"]:
        return tree
    queues = [row.node for row in tree if not row.node.is_group]
    return [TreeRow(0, node) for node in _sorted(scope, cluster, queues, wanted["sort"])]


def _depth_first(nodes: list[Node], search: str) -> Iterator[TreeRow]:
    """Walks the tree. A search keeps the matches, all below them, and the cohorts above them."""
    groups = {node.name for node in nodes if node.is_group}
    children: defaultdict[str, list[Node]] = defaultdict(list)
    for node in sorted(nodes, key=lambda node: (not node.is_group, node.name)):
        children[node.parent if node.parent in groups else ""].append(node)

    def below(parent: str, depth: int, parent_matches: bool) -> Iterator[TreeRow]:
        for node in children[parent]:
            matches = parent_matches or search in node.name
            descendants = list(below(node.name, depth + 1, matches)) if node.is_group else []
            if matches or descendants:
                yield TreeRow(depth, node)
                yield from descendants

    return below(parent="", depth=0, parent_matches=False)


def _sorted(scope: Scope, cluster: models.Cluster, queues: list[Node], sort: str) -> list[Node]:
    """Sorts queues by how many jobs wait in them, or by how full they are."""
    if sort != "waiting":
        return sorted(queues, key=lambda queue: queue.fullness, reverse=sort == "fullest")
    waiting = models.Job.objects.countable_by(scope, cluster).filter(state="waiting")
    counts = dict(waiting.values_list("queue").annotate(Count("pk")).order_by())
    return sorted(queues, key=lambda queue: -counts.get(queue.name, 0))


def load_queues(rows: list[TreeRow]) -> list[tuple[int, Queue]]:
    """Reads some rows of `queue_tree` whole, each with its depth. One that a poll has just removed is left out."""
    stored = models.Queue.objects.in_bulk([row.node.pk for row in rows])
    return [(row.depth, stored[row.node.pk].record) for row in rows if row.node.pk in stored]


def job_counts(scope: Scope, cluster: models.Cluster, queues: Iterable[str]) -> dict[str, Mapping[str, Any]]:
    """How many jobs wait and run, by queue and then by state. A queue with neither is left out."""
    jobs = models.Job.objects.countable_by(scope, cluster).filter(state__in=COUNTED_STATES, queue__in=["", *queues])
    counts = {state: Count("pk", filter=Q(state=state)) for state in COUNTED_STATES}
    return {row["queue"]: row for row in jobs.values("queue").annotate(**counts).order_by()}


def first_in_line(scope: Scope, cluster: models.Cluster, queue: models.Queue, most: int) -> list[ListedJob]:
    """A queue's waiting jobs in the scheduler's order. Those with no position follow, by priority and age."""
    waiting = waiting_jobs(scope, cluster).filter(queue=queue.name)
    return list_jobs(scope, cluster, InQueueOrder(cluster, waiting)[:most])


def largest_running(scope: Scope, cluster: models.Cluster, queue: models.Queue, most: int) -> list[Job]:
    running = models.Job.objects.visible_to(scope, cluster).filter(queue=queue.name, state="running")
    return [row.record for row in running.order_by("-devices", "-millicores", "key")[:most]]


def entrance_names(scope: Scope, cluster: models.Cluster, queue: models.Queue, most: int) -> list[str]:
    """How jobs reach a queue: as NAMESPACE/LOCALQUEUE, or the namespace alone where they use the queue's own name."""
    entrances = models.Entrance.objects.visible_to(scope, cluster).filter(queue=queue.name)
    return [
        row.key.removesuffix(f"/{queue.name}") if row.record.name == queue.name else row.key
        for row in entrances.order_by("key")[:most]
    ]


def entrances_by_rank(scope: Scope, cluster: models.Cluster, queue: models.Queue, most: int) -> list[Entrance]:
    """The viewer's ways into a queue. Where it orders by usage, the one whose jobs go first comes first."""
    rows = models.Entrance.objects.visible_to(scope, cluster).filter(queue=queue.name).order_by("key")
    if queue.record.policy("usage-order") != "on":
        return [row.record for row in rows[:most]]
    return sorted((row.record for row in rows), key=lambda entrance: entrance.rank or 0)[:most]


def visible_flavors(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Flavor]:
    return models.Flavor.objects.visible_to(scope, cluster).exclude(key=YUNIKORN).order_by("key")


def node_pool(scope: Scope, cluster: models.Cluster) -> Flavor | None:
    """All the nodes on which YuniKorn may put pods. The report has them in the shape of a flavor."""
    return flavor_named(scope, cluster, YUNIKORN)


def flavor_named(scope: Scope, cluster: models.Cluster, name: str) -> Flavor | None:
    row = models.Flavor.objects.visible_to(scope, cluster).filter(key=name.replace("\0", "")).first()
    return row.record if row else None
