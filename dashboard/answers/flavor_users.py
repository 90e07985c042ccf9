"""The queues and the jobs that use one flavor."""

from itertools import islice
from typing import NamedTuple

from dashboard import models
from dashboard.answers.queues import visible_queues
from dashboard.records.scope import Scope
from integrations.report import Job, Quota


class FlavorQueue(NamedTuple):
    name: str
    quota: Quota


def queues_on(scope: Scope, cluster: models.Cluster, flavor: str, resource: str) -> list[FlavorQueue]:
    """The queues that have quota of a flavor's resource, those that use most first."""
    queues = (row.record for row in visible_queues(scope, cluster).filter(is_group=False).only("data"))
    found = [FlavorQueue(queue.name, quota) for queue in queues if (quota := queue.quota(flavor, resource))]
    return sorted(found, key=lambda queue: (-queue.quota.used, queue.name))


def largest_holders(scope: Scope, cluster: models.Cluster, flavor: str, queues: list[str], most: int) -> list[Job]:
    """The largest jobs in these queues that hold quota of a flavor."""
    holders = models.Job.objects.visible_to(scope, cluster).filter(state="running", queue__in=queues)
    jobs = (row.record for row in holders.order_by("-devices", "-millicores", "key").iterator(most))
    return list(islice((job for job in jobs if any(held.flavor == flavor for held in job.holds)), most))
