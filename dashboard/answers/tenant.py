"""What a tenant should know first: their waiting jobs, the room in their queues, and what is managed."""

from collections import Counter
from typing import NamedTuple

from django.db.models import Case, Count, Q, QuerySet, When

from dashboard import models
from dashboard.answers.waiting import once_each, waiting_jobs
from dashboard.records.scope import Scope
from dashboard.wording.coverage import tenant_words
from integrations.quotas import main_quotas
from integrations.report import Job, Queue, Quota

MAX_NAMESPACES = 200


class Headroom(NamedTuple):
    """How one quota of a queue is shared out, as a tenant sees it."""

    queue: Queue
    quota: Quota
    mine: int
    others: int
    free: int  # of the queue's own quota
    borrowable: int
    closed_by: str  # the cause for which none of the viewer's jobs could start there, if there is one


def waiting_totals(scope: Scope, cluster: models.Cluster) -> dict[str, int]:
    """How many jobs wait: in all, of the viewer's own, and by who must act."""
    jobs = once_each(waiting_jobs(scope, cluster), cluster)
    by_action = {action: Count("pk", filter=Q(action=action)) for action in ("owner", "admin", "wait")}
    return jobs.aggregate(waiting=Count("pk"), mine=Count("pk", filter=_submitted_by(scope)), **by_action)


def most_pressing_jobs(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Job]:
    """The waiting jobs: the viewer's own first, then those that need a person, then the oldest."""
    return once_each(waiting_jobs(scope, cluster), cluster).order_by(
        Case(When(_submitted_by(scope), then=0), default=1),
        Case(When(action="owner", then=0), When(action="admin", then=1), default=2),
        "since",
    )


def _submitted_by(scope: Scope) -> Q:
    return Q(submitter__in=["\n", *scope.submitters])  # the filler cannot be "", which unmarked jobs have


def namespaces_by_coverage(scope: Scope, cluster: models.Cluster) -> dict[str, list[str]]:
    """The viewer's namespaces, grouped by the sentence that says which of their jobs are managed."""
    groups: dict[str, list[str]] = {}
    for row in models.Namespace.objects.visible_to(scope, cluster).order_by("namespace")[:MAX_NAMESPACES]:
        groups.setdefault(tenant_words(row.record.cells), []).append(row.namespace)
    return groups


def jobs_with_quota(scope: Scope, cluster: models.Cluster) -> list[Job]:
    """The jobs in the viewer's namespaces that hold quota."""
    return [row.record for row in models.Job.objects.visible_to(scope, cluster).filter(holds_quota=True).only("data")]


def on_lost_nodes(jobs: list[Job]) -> list[Job]:
    """Those that seem to run, but have a pod on a lost node. One that two schedulers have is given once."""
    by_ref = {job.ref: job for job in jobs if job.status == "node-lost"}
    return [by_ref[ref] for ref in sorted(by_ref)]


def headroom_in(scope: Scope, cluster: models.Cluster, queues: list[Queue], own_jobs: list[Job]) -> list[Headroom]:
    """How each main quota of these queues is shared out between the viewer's `own_jobs` and others."""
    reserved = _reserved_by(own_jobs)
    closed_by = closed_queues(scope, cluster, [queue.name for queue in queues])
    return [
        _headroom(queue, quota, reserved[queue.name, quota.flavor, quota.resource], closed_by.get(queue.name, ""))
        for queue in queues
        for quota in main_quotas(queue.quotas)
    ]


def closed_queues(scope: Scope, cluster: models.Cluster, queues: list[str]) -> dict[str, str]:
    """Those of the queues to which every way from the viewer's namespaces is closed, each with a cause."""
    entrances = [row.record for row in models.Entrance.objects.visible_to(scope, cluster).filter(queue__in=queues)]
    open_queues = {entrance.queue for entrance in entrances if not entrance.closed_by}
    return {entrance.queue: entrance.closed_by for entrance in entrances if entrance.queue not in open_queues}


def _reserved_by(jobs: list[Job]) -> Counter[tuple[str, str, str]]:
    """The quota that these jobs have, by queue, flavor and resource."""
    reserved: Counter[tuple[str, str, str]] = Counter()
    for job in jobs:
        for reservation in job.holds:
            for resource, amount in reservation.amounts.items():
                reserved[job.queue, reservation.flavor, resource] += amount
    return reserved


def _headroom(queue: Queue, quota: Quota, mine: int, closed_by: str) -> Headroom:
    usable = 0 if queue.problem or closed_by else quota.available
    has_no_guarantee = quota.is_guarantee and not quota.nominal  # so there is no line to borrow beyond
    free = usable if has_no_guarantee else min(usable, max(0, quota.nominal - quota.used))
    others = max(0, quota.used - mine) + quota.lent
    return Headroom(
        queue=queue, quota=quota, mine=mine, others=others, free=free, borrowable=usable - free, closed_by=closed_by
    )
