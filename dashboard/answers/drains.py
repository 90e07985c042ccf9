"""A drain as a background run, and the fragmentation of each flavor. Both need the stored snapshot."""

from collections import defaultdict
from operator import attrgetter
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet

from dashboard import models
from dashboard.answers.stored_model import stored_model
from dashboard.records.scope import EVERYTHING
from dashboard.runs.kinds import Kind
from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.objects import NODES
from integrations.cluster.selectors import HOSTNAME
from integrations.node_answers import CAUSES_OF_ROOM, Fragmentation, NodeEffects, flavor_awaited
from integrations.progress import begin_step
from integrations.report import Job
from integrations.schedulers import Schedulers

MAX_JOBS_READ = 500
MAX_SIZES_TRIED = 3  # on each flavor
MAX_FLAVORS = 6


class DrainQuestion(msgspec.Struct):
    selector: str
    submitter_key: str


def _drain(schedulers: Schedulers, question: DrainQuestion) -> NodeEffects:
    begin_step("displaced")
    return schedulers.drain(question.selector, question.submitter_key)


DRAIN = Kind("drain", DrainQuestion, NodeEffects, _drain, ("displaced",), attrgetter("is_admin"))


def selector_of_node(cluster: models.Cluster, name: str) -> str:
    """The selector for one node. Its hostname label need not be its name."""
    with stored_model.use(cluster, ()) as schedulers:
        node = schedulers.snapshot.get(NODES, name)
    if node is None or HOSTNAME not in node.metadata.labels:
        raise QueuesightError(f"No node {one_line(name, 80)} with the label {HOSTNAME} is known. Give a selector.")
    return f"{HOSTNAME}={node.metadata.labels[HOSTNAME]}"


class FragmentedFlavor(NamedTuple):
    """A flavor's jobs that wait only for nodes, told by the longest-waiting one for which enough is free."""

    waiting: int
    is_counted_in_full: bool
    job: Job
    found: Fragmentation


def jobs_without_nodes(cluster: models.Cluster) -> QuerySet[models.Job]:
    """Every team's jobs that wait only for room on nodes."""
    jobs = models.Job.objects.visible_to(EVERYTHING, cluster)
    return jobs.filter(state="waiting", cause__in=CAUSES_OF_ROOM, repeats=False)


def fragmented_flavors(cluster: models.Cluster) -> list[FragmentedFlavor]:
    """It names every team's jobs, so whoever shows it must apply the viewer's scope."""
    jobs = [row.record for row in jobs_without_nodes(cluster).order_by("since", "key")[:MAX_JOBS_READ]]
    by_flavor = defaultdict(list)
    for job in jobs:
        by_flavor[flavor_awaited(job)].append(job)
    flavors = []
    for waiting in list(by_flavor.values())[:MAX_FLAVORS]:
        for job in _first_of_each_size(waiting)[:MAX_SIZES_TRIED]:
            with stored_model.use(cluster, job) as schedulers:
                found = schedulers.fragmentation(job)
            if found:
                flavors.append(FragmentedFlavor(len(waiting), len(jobs) < MAX_JOBS_READ, job, found))
                break
    return flavors


def _first_of_each_size(jobs: list[Job]) -> list[Job]:
    firsts: dict[object, Job] = {}
    for job in jobs:
        firsts.setdefault((job.pod_count, frozenset(job.requests.items())), job)
    return list(firsts.values())
