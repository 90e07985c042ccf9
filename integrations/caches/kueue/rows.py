"""Keeps each Workload's row from one poll to the next. Most of a backlog waits for the same reason as it did before.

A row is used again while its Workload and its `RowInputs` are the same. So a rule that looks at something new needs a
field here, or in `analysis.ClusterInputs` if it seldom changes. tests/kueue/test_memory.py compares both ways.
"""

from math import inf

import msgspec

from integrations.cluster.meta import object_key
from integrations.cluster.pods import Pod
from integrations.kueue import labels
from integrations.kueue.api import ClusterQueueSpec, LocalQueueSpec, Workload
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.model.fit import Profile, Room
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.waiting import messages
from integrations.kueue.waiting.ended import early_ending
from integrations.kueue.waiting.holders import Holds
from integrations.kueue.waiting.queued import Explanation
from integrations.kueue.waiting.rows import Rows
from integrations.report import Blocker, CoveredObject, Job, Ref

LocalQueueKey = tuple[str, str]  # its namespace and name


class QueueInputs(msgspec.Struct, frozen=True, gc=False):
    """What a row depends on in its LocalQueue, and in the ClusterQueue behind that."""

    local_queue: LocalQueueSpec | None
    cluster_queue: ClusterQueueSpec | None = None  # if it is missing, the rest is left unset
    fault: Blocker | None = None
    refusal: Blocker | None = None  # of the namespace
    unread_kind: str = ""
    potential: Usage | None = None
    behind_head: Blocker | None = None
    has_orphan: bool = False  # a deleted job holds quota there
    goes_last: bool = False  # the queue orders by usage, and the LocalQueue's weight is 0


class OwnerInputs(msgspec.Struct, frozen=True, gc=False):
    """What a row depends on in its Workload's owner and pods."""

    pods: tuple[Pod, ...]
    kind: str = ""
    top: CoveredObject | Ref | None = None  # with its verdict, if it has one
    is_gone: bool = False


class RowInputs(msgspec.Struct, frozen=True, gc=False):
    """All that a row is worked out from, beside its Workload and what holds for the whole cluster."""

    queues: QueueInputs
    owner: OwnerInputs
    has_quota: bool
    seeks_victims: bool
    preemptor: Ref | None
    has_warnings: bool
    holds: Holds | None  # None unless it is pending in a queue


class CachedRow(msgspec.Struct, gc=False):
    """A Workload's row in the report, with what it was worked out from."""

    key: str
    workload: Workload
    row: Job
    local_queue: LocalQueueKey
    profile: Profile | None  # what it asks for, if it is pending in a queue
    profiled_in: QueueInputs  # a profile names its queue's flavors, so means nothing once they change
    priority: int  # with any boost
    is_evicted: bool
    inputs: RowInputs | None = None
    podless_owner: Live | None = None  # while this very record lasts, its `OwnerInputs` cannot have changed


class _QueueState(msgspec.Struct, frozen=True, gc=False):
    """A LocalQueue's inputs at one poll, and the quota that is available through it."""

    key: LocalQueueKey
    inputs: QueueInputs
    available: Room | None  # None if either queue is missing
    node: Node | None  # the ClusterQueue's, likewise


class RowCache:
    """The Workloads' rows from the last poll."""

    def __init__(self) -> None:
        self.rows: dict[str, CachedRow] = {}  # by the Workload's key
        # No more of a queue is kept, or each poll's tree of quotas would live on until a full collection.
        self.queue_inputs: dict[LocalQueueKey, QueueInputs] = {}

    def renew(self, row_maker: Rows) -> list[Job]:
        """Gives a row for each Workload, and keeps those that the next poll may use."""
        poll = _Poll(row_maker, self)
        jobs = row_maker.of_all_workloads(poll.row_for)
        self.rows = poll.rows
        self.queue_inputs = {key: state.inputs for key, state in poll.queues.items()}
        return jobs


class _Poll:
    """One poll's use of the cache. `row_for` and what it calls run for every Workload, so look up little."""

    def __init__(self, row_maker: Rows, earlier: RowCache) -> None:
        self.rows: dict[str, CachedRow] = {}
        self.queues: dict[LocalQueueKey, _QueueState] = {}
        self._earlier = earlier
        self._row_maker = row_maker
        self._pending = row_maker.pending
        self._queueing = row_maker.queueing
        self._state = row_maker.queueing.state
        self._ownership = self._state.ownership
        self._victim_seekers = self._queueing.victim_seekers
        self._has_events = bool(self._state.events_by_uid)
        self._pod_groups = {object_key(namespace, name) for namespace, name in self._ownership.groups}

    def row_for(self, key: str, workload: Workload) -> Job:
        """Reuses the last poll's row if nothing that it was worked out from has changed."""
        cached = self._earlier.rows.get(key)
        if cached is not None and cached.workload is workload and cached.inputs == self._inputs_of(cached):
            self.rows[key] = cached
            return cached.row
        return self._new_row(key, workload)

    def _new_row(self, key: str, workload: Workload) -> Job:
        row, explanation = self._row_maker.of_workload(workload)
        applicant = explanation.applicant
        local_queue = (workload.metadata.namespace, workload.spec.queue_name)
        queues = self.queues.get(local_queue) or self._add_queues(local_queue)
        cached = CachedRow(
            key=key,
            workload=workload,
            row=row,
            local_queue=queues.key,  # one tuple for all of the queue's rows
            profile=self._queueing.fits.profile(applicant) if applicant else None,
            profiled_in=queues.inputs,
            priority=applicant.priority if applicant else 0,
            is_evicted=workload.status.holds("Evicted"),
        )
        cached.inputs = self._inputs_of(cached)
        if _may_keep(workload, row, explanation, cached.inputs):
            self.rows[key] = cached
        return row

    def _inputs_of(self, cached: CachedRow) -> RowInputs:
        """What a cached row would be worked out from at this poll."""
        queues = self.queues.get(cached.local_queue) or self._add_queues(cached.local_queue)
        profile = cached.profile if queues.inputs is cached.profiled_in else None
        has_quota = False
        holds = None
        if profile and queues.available and queues.node:
            has_quota = queues.available.holds(profile)
            holds = self._pending.holders.facing(queues.node, cached.priority, profile)
        return RowInputs(
            queues=queues.inputs,
            owner=self._owner_inputs(cached),
            has_quota=has_quota,
            seeks_victims=cached.row.key in self._victim_seekers,
            preemptor=self._row_maker.preemptor(cached.workload) if cached.is_evicted else None,
            has_warnings=self._has_events and self._has_warnings(cached),
            holds=holds,
        )

    def _owner_inputs(self, cached: CachedRow) -> OwnerInputs:
        """The inputs from a Workload's owner and pods. They are reused for an unchanged owner with no pods."""
        owner = cached.podless_owner
        is_same_record = owner is not None and self._ownership.by_uid.get(owner.meta.uid) is owner
        if is_same_record and cached.inputs is not None and cached.key not in self._pod_groups:
            return cached.inputs.owner

        owner = self._ownership.owner_of(cached.workload.metadata)
        pods = tuple(self._ownership.pods_of(cached.workload, owner))
        cached.podless_owner = None if pods else owner
        if owner is None:
            return OwnerInputs(pods)
        top = owner.top
        return OwnerInputs(
            pods=pods,
            kind=owner.kind,
            top=self._row_maker.covered.get(top) or top.ref,
            is_gone=self._ownership.is_gone(owner),
        )

    def _has_warnings(self, cached: CachedRow) -> bool:
        if not cached.row.blockers:  # only the row of a waiting job shows them
            return False
        if cached.podless_owner:
            return bool(self._row_maker.events(cached.podless_owner, []))
        owner = self._ownership.owner_of(cached.workload.metadata)
        return bool(self._row_maker.events(owner, self._ownership.pods_of(cached.workload, owner)))

    def _add_queues(self, key: LocalQueueKey) -> _QueueState:
        """Reads the state of a LocalQueue and its ClusterQueue, and keeps it for the rest of this poll."""
        inputs, node = self._read_queues(*key)
        earlier = self._earlier.queue_inputs.get(key)
        if earlier is not None and earlier == inputs:
            inputs = earlier  # the very same record, which each row then compares at once
        available = self._queueing.fits.available(node) if node else None
        self.queues[key] = _QueueState(key, inputs, available, node)
        return self.queues[key]

    def _read_queues(self, namespace: str, name: str) -> tuple[QueueInputs, Node | None]:
        """The inputs from a LocalQueue and its ClusterQueue, and that queue's place in its cohort tree."""
        local_queue = self._state.local_queue(namespace, name)
        if local_queue is None:
            return QueueInputs(None), None
        queue_name = local_queue.spec.cluster_queue
        queue = self._state.cluster_queue(queue_name)
        if queue is None:
            return QueueInputs(local_queue.spec), None

        queueing = self._queueing
        node = queueing.ledger.forest.queues[queue_name]
        head = queueing.heads.get(queue_name)
        standing = queueing.ledger.standings.get(queue_name, {}).get((namespace, name))
        inputs = QueueInputs(
            local_queue=local_queue.spec,
            cluster_queue=queue.spec,
            fault=queueing.ledger.faults.get(queue_name),
            refusal=queueing.refusal(namespace, queue),
            unread_kind=queueing.unread_input(queue),
            potential=queueing.fits.potential(node).amounts,
            behind_head=queueing.held_up_by(head) if head else None,
            has_orphan=queue_name in self._pending.queues_with_orphans,
            goes_last=standing is not None and standing.score == inf,
        )
        return inputs, node


def _may_keep(workload: Workload, row: Job, explanation: Explanation, inputs: RowInputs) -> bool:
    """Whether a row follows from its inputs alone. It does not if the time or a search for victims went into it."""
    if inputs.seeks_victims or inputs.owner.is_gone or row.events:
        return False
    if workload.finished:
        return not early_ending(workload)
    if workload.reservation:
        if workload.status.holds_any(("Evicted", "WaitingForReplacementPods")):
            return False
        return not row.blockers and _pods_have_started(workload, row, inputs.owner.pods)
    if (
        inputs.queues.cluster_queue is None
        or explanation.decision
        or _rests_on_others(workload, row, explanation, inputs)
    ):
        return False
    return not (workload.status.admission or workload.status.requeue_state.requeue_at)


def _rests_on_others(workload: Workload, row: Job, explanation: Explanation, inputs: RowInputs) -> bool:
    """Whether a pending row may follow from the last poll, from nodes, or from its job's other pods or Workloads."""
    if explanation.is_disputed or messages.taints_on_every_node(row.scheduler_says):
        return True
    if row.cause == "deactivated" and row.blockers[0].variant.startswith("retries"):
        return True
    may_be_rolling_out = inputs.owner.kind == "Pod" and row.ref.kind != "Pod"
    if may_be_rolling_out and inputs.holds and inputs.holds.own:
        return True
    return labels.REPLACED_SLICE in workload.metadata.annotations


def _pods_have_started(workload: Workload, row: Job, pods: tuple[Pod, ...]) -> bool:
    all_created = workload.status.holds("PodsReady") or len(pods) >= row.pod_count
    return all_created and all(pod.status.phase != "Pending" and not pod.metadata.deletion_timestamp for pod in pods)
