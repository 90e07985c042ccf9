"""The likely wait of a job that has yet to be submitted. It is the work of a background run."""

import dataclasses
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dashboard.models import Cluster, History
from dashboard.records.estimates import Outlook
from dashboard.waits.chore import stored_state
from dashboard.waits.estimator import Known, Situation, likely_waits
from dashboard.waits.run_times import Likeness
from dashboard.waits.scoring import Correction
from dashboard.waits.situations import TooLargeError, Tree, TreeLoader
from integrations.cluster.errors import QueuesightError
from integrations.kueue.simulation.records import TraceJob
from integrations.kueue.simulation.shapes import decode_shape
from integrations.schedulers import Schedulers


class NewJob(msgspec.Struct, frozen=True):
    """All that bears on a job's wait. Its name and its manifest are not kept."""

    namespace: str
    local_queue: str
    queue: str
    priority: int
    shape: bytes
    replicas: int  # that are admitted one by one; the wait is that of the last
    serves: bool
    caveats: tuple[str, ...]


class NewJobsWait(msgspec.Struct, frozen=True):
    made_at: int
    outlook: Outlook


class Prepared(NamedTuple):
    """All that is needed from the database. There is no tree if it is too large to play."""

    now: int
    job: NewJob
    tree: Tree | None
    correction: Correction


def prepare(cluster: Cluster, job: NewJob) -> Prepared:
    history = History.objects.defer("levels").get(cluster=cluster)
    loader = TreeLoader(history, stored_state(cluster))
    trees = loader.trees_of([job.queue])
    if not trees:
        raise QueuesightError("Its queue has been deleted.")
    try:
        tree = loader.load(trees[0])
    except TooLargeError:
        tree = None
    return Prepared(history.through, job, tree, Correction.of(cluster))


def _with_job(situation: Situation, job: NewJob) -> Situation:
    trace_job = TraceJob(
        namespace=job.namespace,
        name="new",
        local_queue=job.local_queue,
        submitted=situation.now,
        seconds=None,
        pod_sets=decode_shape(job.shape),
        priority=job.priority,
    )
    likeness = Likeness(job.queue, family="", shape="")
    replicas = [
        Known(replace(trace_job, name=f"new-{number}"), likeness, serves=job.serves) for number in range(job.replicas)
    ]
    return dataclasses.replace(situation, present=[*situation.present, *replicas])


def wait_of(_: Schedulers, prepared: Prepared) -> NewJobsWait:
    if prepared.tree is None:
        return NewJobsWait(prepared.now, Outlook(doubt="too-large"))
    situation = _with_job(prepared.tree.situation, prepared.job)
    last = len(situation.present) - 1
    outlook = likely_waits(prepared.tree.simulator, situation, [last])[last]
    return NewJobsWait(prepared.now, prepared.correction.apply(outlook))
