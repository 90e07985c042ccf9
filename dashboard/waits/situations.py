"""Loads a cohort tree as it stands, with its recent past. However large the backlog, only so much of it is loaded."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import msgspec
from django.db.models import QuerySet
from msgspec.structs import replace

from dashboard import models
from dashboard.history.jobs import family_of
from dashboard.history.shapes import load_shapes
from dashboard.models.bulk import batches
from dashboard.records.estimates import LEAST_RUNS
from dashboard.records.job_history import JobHistory
from dashboard.records.periods import DAY
from dashboard.replay.recorded import observed_flavors, usage_of
from dashboard.waits.estimator import Known, Situation
from dashboard.waits.run_times import Likeness, Run, RunTimes
from integrations.causes import CAUSES, stage_of
from integrations.kueue.api import CLUSTER_QUEUES, PodSet
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.simulation.records import Running, TraceJob
from integrations.kueue.simulation.shapes import pod_sets_of_totals
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State

MAX_WAITING = 5000  # in one tree, like the next three
MAX_RUNNING = 5000
RECENT_ARRIVALS = 3000
RECENT_RUNS = 10_000
SERVING_KINDS = ("Deployment", "StatefulSet", "LeaderWorkerSet", "RayCluster", "RayService")
_ARRIVAL_SECONDS = 14 * DAY
_LEAVING_SECONDS = 30  # that an evicted job is taken to need, which is a pod's default grace period
# A job that can never fit is in its line too, and under StrictFIFO holds it up.
_IN_LINE = [code for code in CAUSES if stage_of(code) in ("cannot-fit", "does-not-fit-now", "not-its-turn")]
_STUCK = ("pods-stuck-terminating", "eviction-stuck")


class TooLargeError(Exception):
    """A tree has too many running jobs, or too many kinds of waiting job, to be played."""


class Tree(NamedTuple):
    """A cohort tree that is ready to be played."""

    simulator: Simulator
    situation: Situation
    indexes: dict[str, int]  # of the waiting jobs among the present ones, by key
    cut_queues: set[str]  # of which some waiting jobs were left out


class _Waiter(NamedTuple):
    """What jobs must share to start strictly in the order of their age."""

    queue: str
    namespace: str
    priority: int
    shape: str
    devices: int  # which with `millicores` stands in for a shape that was not stored
    millicores: int


def past_runs(cluster: models.Cluster, queue: str) -> QuerySet[models.PastJob]:
    """The queue's jobs that ran to an end, and for which it is known how long that took."""
    jobs = models.PastJob.objects.filter(cluster=cluster, queue=queue, ran_seconds__isnull=False)
    return jobs.exclude(kind__in=SERVING_KINDS)


class TreeLoader:
    """Loads a cluster's trees from its history, as of the latest poll. `state` gives the set-up and holders' nodes."""

    def __init__(self, history: models.History, state: State) -> None:
        self._cluster = history.cluster
        self._now = history.through
        self._began = max(history.began, history.exact_from)
        self._state = state
        self._simulator = Simulator(state)
        holders = Ledger(state).holders.values()
        self._placements = {each.workload.metadata.uid: each.placement for in_queue in holders for each in in_queue}
        self._shapes = load_shapes(history.cluster_id)
        self._made_up_shapes: dict[bytes, tuple[PodSet, ...]] = {}

    def trees_of(self, queues: Collection[str]) -> list[set[str]]:
        """The queues of each tree that has any of these."""
        trees = defaultdict(set)
        for queue in self._state.snapshot.source(CLUSTER_QUEUES).items:
            trees[self._simulator.tree_of_queue(queue)].add(queue)
        return [tree for tree in trees.values() if not tree.isdisjoint(queues)]

    def load(self, queues: Collection[str]) -> Tree:
        """The tree that these queues make up. Raises TooLargeError."""
        jobs = models.Job.objects.filter(cluster=self._cluster, queue__in=queues)
        holding = list(jobs.filter(holds_quota=True).values_list("key", flat=True)[: MAX_RUNNING + 1])
        if len(holding) > MAX_RUNNING:
            raise TooLargeError
        in_line = jobs.filter(state="waiting", holds_quota=False, cause__in=_IN_LINE)
        kept, cut = _front_of_lines(self._waiters(queues, in_line))
        waiting = self._histories(kept)
        indexes = {job.key: index for index, job in enumerate(waiting)}
        running = [known for job in self._histories(holding) for known in self._holder(job)]
        arrivals, arrivals_since = self._arrivals(queues)
        situation = Situation(
            now=self._now,
            present=[*map(self._waiter, waiting), *running],
            last_of_cut=[indexes[key] for key in cut.values() if key in indexes],
            arrivals=arrivals,
            arrivals_since=arrivals_since,
            run_times=RunTimes(self._runs(queues, running)),
        )
        return Tree(self._simulator.narrowed(queues), situation, indexes, {waiter.queue for waiter in cut})

    def _waiters(self, queues: Collection[str], in_line: QuerySet[models.Job]) -> list[tuple[str, _Waiter]]:
        """The keys of the jobs in line, oldest first."""
        rows = models.PastJob.objects.filter(cluster=self._cluster, queue__in=queues, gone_at=None, state="waiting")
        columns = rows.values_list("key", "namespace", "queue", "shape", "devices", "millicores")
        described = {row[0]: row for row in columns}
        waiters = []
        for key, priority in in_line.order_by("created", "key").values_list("key", "priority"):
            if key in described:
                _, namespace, queue, shape, devices, millicores = described[key]
                waiters.append((key, _Waiter(queue, namespace, priority, shape, devices, millicores)))
        return waiters

    def _histories(self, keys: list[str]) -> list[JobHistory]:
        by_key: dict[str, JobHistory] = {}
        for batch in batches(keys):
            rows = models.PastJob.objects.filter(cluster=self._cluster, key__in=batch)
            by_key |= {key: _decoded(data) for key, data in rows.values_list("key", "data")}
        return [by_key[key] for key in keys if key in by_key]

    def _waiter(self, job: JobHistory) -> Known:
        known = self._known(job)
        return known._replace(job=replace(known.job, held_until=self._now))

    def _holder(self, job: JobHistory) -> Iterator[Known]:
        """A job that holds quota. One that is evicted gives it back in a moment, and then waits again."""
        if job.reserved_at is None or job.ended is not None:
            return
        known = self._known(job)
        since = min(job.reserved_at, self._now)
        usage = usage_of(job.holds)
        running = replace(known.job, running=Running(since, job.queue, usage, self._placements.get(job.key)))
        ran_seconds = self._now - since
        if job.cause in _STUCK:
            yield Known(running, known.likeness, serves=True)
        elif job.status == "evicted":
            yield Known(replace(running, seconds=ran_seconds + _LEAVING_SECONDS, returns=False), known.likeness)
            if known.job.returns:
                yield known._replace(job=replace(known.job, held_until=self._now + _LEAVING_SECONDS))
        else:
            yield known._replace(job=running, ran_seconds=ran_seconds)

    def _arrivals(self, queues: Collection[str]) -> tuple[list[Known], int]:
        """The jobs that came lately, oldest first, and the time from which these are all.

        Those that serve are left out: a new replica mostly takes the place of one that the plays never end.
        """
        since = max(self._now - _ARRIVAL_SECONDS, self._began)
        rows = models.PastJob.objects.filter(cluster=self._cluster, queue__in=queues, created__gte=since)
        latest = rows.exclude(kind__in=SERVING_KINDS).order_by("-created", "key").values_list("data", flat=True)
        jobs = [_decoded(data) for data in latest[:RECENT_ARRIVALS]]
        if len(jobs) == RECENT_ARRIVALS:
            since = jobs[-1].created
        return [self._arrival(job) for job in reversed(jobs) if _got_in_line(job)], since

    def _arrival(self, job: JobHistory) -> Known:
        known = self._known(job)
        if job.ran_seconds is not None:
            return known._replace(job=replace(known.job, seconds=max(1, job.ran_seconds)))
        if job.ended is not None and not job.has_run:
            return known._replace(job=replace(known.job, gives_up_at=job.ended))
        if job.ended is None and job.reserved_at is not None:
            return known._replace(ran_seconds=max(0, self._now - job.reserved_at))
        return known

    def _runs(self, queues: Collection[str], running: Iterable[Known]) -> Iterator[tuple[Likeness, Run]]:
        """The latest runs that have ended, and those that go on. Each queue has its share, however busy the others."""
        most = max(2 * LEAST_RUNS, RECENT_RUNS // len(queues))
        for queue in queues:
            latest = past_runs(self._cluster, queue).order_by("-created")
            for family, shape, seconds in latest.values_list("family", "shape", "ran_seconds")[:most]:
                yield Likeness(queue, family, shape), Run(seconds or 0, has_ended=True)
        for known in running:
            if known.ran_seconds and not known.serves:
                yield known.likeness, Run(known.ran_seconds, has_ended=False)

    def _known(self, job: JobHistory) -> Known:
        """A job as it was submitted. One whose shape was not stored asks for its totals, on the flavors that it had."""
        pod_sets = self._shapes.get(job.shape)
        trace_job = TraceJob(
            namespace=job.ref.namespace,
            name=job.workload or job.ref.name,
            local_queue=job.local_queue or self._local_queue_of(job),
            submitted=job.created,
            seconds=None,
            pod_sets=pod_sets or self._pod_sets_of_totals(job),
            priority=job.priority,
            flavors=() if pod_sets else observed_flavors(job.holds or job.wants),
            returns=job.ref.kind != "Pod",
        )
        likeness = Likeness(job.queue, family_of(job.ref), job.shape)
        return Known(trace_job, likeness, limit_seconds=job.limit_seconds, serves=job.ref.kind in SERVING_KINDS)

    def _pod_sets_of_totals(self, job: JobHistory) -> tuple[PodSet, ...]:
        totals = msgspec.json.encode(job.requests)
        if totals not in self._made_up_shapes:
            self._made_up_shapes[totals] = pod_sets_of_totals(job.requests)
        return self._made_up_shapes[totals]

    def _local_queue_of(self, job: JobHistory) -> str:
        queues = self._state.local_queues_by_namespace.get(job.ref.namespace, ())
        return next((queue.metadata.name for queue in queues if queue.spec.cluster_queue == job.queue), "")


def _decoded(data: bytes | memoryview) -> JobHistory:
    return msgspec.json.decode(data, type=JobHistory)


def _got_in_line(job: JobHistory) -> bool:
    """Whether a job has had a Workload that competed for quota."""
    if job.role == "held":
        return False
    causes = [entry.detail for entry in job.entries if entry.event == "waiting"]
    return job.has_run or not causes or causes[-1] in _IN_LINE


def _front_of_lines(waiters: list[tuple[str, _Waiter]]) -> tuple[list[str], dict[_Waiter, str]]:
    """The keys of the oldest jobs of each kind, as many as there is room for; and of the last, for each kind with more.

    Until that last one has started, those behind it can make no difference.
    """
    sizes = Counter(waiter for _, waiter in waiters)
    if len(sizes) > MAX_WAITING:
        raise TooLargeError
    depth = _greatest_depth(sorted(sizes.values()))
    taken: Counter[_Waiter] = Counter()
    kept = []
    cut = {}
    for key, waiter in waiters:
        taken[waiter] += 1
        if taken[waiter] <= depth:
            kept.append(key)
            if sizes[waiter] > depth:
                cut[waiter] = key
    return kept, cut


def _greatest_depth(sizes: list[int]) -> int:
    """How many of each kind there is room for, given how many there are of each, from the fewest up."""
    room = MAX_WAITING
    for index, size in enumerate(sizes):
        share = room // (len(sizes) - index)
        if size > share:
            return share
        room -= size
    return MAX_WAITING
