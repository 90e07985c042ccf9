"""A row for each of a namespace's LocalQueues, flavors and resources."""

from collections.abc import Iterable, Iterator
from functools import cached_property

from msgspec.structs import replace

from integrations.cluster.meta import Meta, StampedMeta
from integrations.kinds.jobs import JobObject
from integrations.kueue import api, labels
from integrations.kueue.api import ClusterQueue, LocalQueue, ResourceFlavor
from integrations.kueue.jobs.frameworks import JOB
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.model.playout import Deadline, OutOfTime
from integrations.kueue.model.quota import Node
from integrations.kueue.reporting.queues import queue_row
from integrations.kueue.room.limits import limit_by_quota, limit_of_size
from integrations.kueue.room.pool import Pool, pool_of
from integrations.kueue.room.probes import Probes
from integrations.kueue.room.sizes import SizeSearch
from integrations.kueue.waiting.caveats import UNMODELLED, caveats_for
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.submission import Submission, workload_of
from integrations.progress import checkpoint
from integrations.quotas import main_quotas
from integrations.report import Quota
from integrations.room import NamespaceRoom, Preempting, Priority, Room, Size
from integrations.searching import largest
from integrations.units import unit_of
from integrations.whatif import Note

SEARCH_SECONDS = 4  # of processor time, for the sizes of one namespace


def room_in(forecaster: Forecaster, namespace: str) -> NamespaceRoom:
    """What one job could take now through each of the namespace's LocalQueues."""
    state = forecaster.state
    local_queues = state.local_queues_by_namespace.get(namespace, [])
    notes = []
    if not state.snapshot.complete(api.LOCAL_QUEUES):
        notes.append(Note("queues-unread"))
    elif not local_queues:
        notes.append(Note("no-queues"))
    rows: list[_Row] = []
    for local_queue in local_queues:
        queue = state.cluster_queue(local_queue.spec.cluster_queue)
        if queue is None or not queue.spec.resource_groups:
            is_unread = state.snapshot.may_hide(api.CLUSTER_QUEUES, local_queue.spec.cluster_queue)
            notes.append(Note("queue-unread" if is_unread else "no-quota", {"queue": local_queue.metadata.name}))
        else:
            rows += _Entrance(forecaster, local_queue, queue).rows()
    deadline = Deadline(SEARCH_SECONDS)
    for row in rows:
        row.add_sizes(deadline)
    for row in rows:  # last, as this is the slowest and the least needed
        row.add_preempting(deadline)
    return NamespaceRoom(tuple(row.room for row in rows), tuple(notes))


class _Entrance:
    """What holds for every job that goes through one LocalQueue."""

    def __init__(self, forecaster: Forecaster, local_queue: LocalQueue, queue: ClusterQueue) -> None:
        self.forecaster = forecaster
        self.local_queue = local_queue
        self.queue = queue
        own = local_queue.metadata
        plain_job = JobObject(Meta("room", own.namespace, labels={labels.QUEUE: own.name}))
        self._plain_job = Submission(JOB.kind, plain_job, JOB)
        self._workload = workload_of(forecaster.state, self._plain_job, own.name, "room")

    def rows(self) -> Iterator["_Row"]:
        quotas = queue_row(self.forecaster.ledger, self.queue).quotas
        main = main_quotas(quotas)
        for quota in quotas:
            checkpoint()
            yield _Row(self, quota, is_sized=quota in main and quota.resource != "pods")

    @cached_property
    def priorities(self) -> list[Priority]:
        """That of a Job which names no class, and then each higher one that a WorkloadPriorityClass gives."""
        usual = self._workload.spec.priority
        classes = self.forecaster.state.snapshot.source(api.WORKLOAD_PRIORITIES).items
        names = {each.value: name for name, each in sorted(classes.items(), reverse=True) if each.value > usual}
        return [Priority(usual), *(Priority(value, names[value]) for value in sorted(names))]

    @cached_property
    def caveats(self) -> tuple[str, ...]:
        applicant = self.forecaster.ledger.applicant(self._workload, self.queue)
        return tuple(caveats_for(self.forecaster.state, applicant))

    @cached_property
    def is_plain_job_managed(self) -> bool:
        return self.forecaster.judge(self._plain_job).verdict == "managed"

    def is_contested(self, flavor: str, deadline: Deadline) -> bool:
        """Whether a waiting job in the cohort tree is about to get this flavor. A forecast does not allow for that."""
        queueing = self.forecaster.queueing
        for node in self.forecaster.ledger.forest.queues[self.queue.metadata.name].root.queues():
            for applicant in self._next_to_be_tried(node):
                deadline.check()
                explanation = queueing.explain(applicant.workload)
                usage = explanation.decision.assignment.usage if explanation.decision else {}
                if not explanation.blockers and any(name == flavor for name, _ in usage):
                    return True
        return False

    def _next_to_be_tried(self, node: Node) -> Iterable[Applicant]:
        """One of each shape, of a queue's waiting jobs that fit its free quota and need not wait for its head."""
        queueing = self.forecaster.queueing
        head = queueing.heads.get(node.name)
        if head is None:
            return ()
        line = [head] if head.queue.spec.strict else queueing.line(node.name)
        return {each.shape: each for each in line if queueing.fits.has_quota_now(each)}.values()


class _Row:
    """Works out one `room`: its totals at once, and its sizes while there is time."""

    def __init__(self, entrance: _Entrance, quota: Quota, *, is_sized: bool) -> None:
        self._entrance = entrance
        self._quota = quota
        forecaster = entrance.forecaster
        flavor = forecaster.ledger.flavors.get(quota.flavor) or ResourceFlavor(StampedMeta(quota.flavor))
        priority = entrance.priorities[0].value
        self._probes = Probes(forecaster, entrance.local_queue, entrance.queue, flavor, quota.resource, priority)
        self._pool = pool_of(self._probes)
        total = largest(1, quota.available, lambda amount: self._probes.by_quota(amount).are_none) or 0
        binds = limit_by_quota(self._probes, quota, self._probes.by_quota(total + 1))
        self.room = Room(
            namespace=entrance.local_queue.metadata.namespace,
            local_queue=entrance.local_queue.metadata.name,
            queue=entrance.queue.metadata.name,
            quota=quota,
            steering=self._probes.steering,
            total=None if binds.code == "unknown" else total,
            per_pod=_per_pod(self._pool, quota.resource),
            binds=binds,
            is_sized=is_sized and binds.code != "unknown",
            notes=tuple(self._notes()),
            caveats=entrance.caveats,
            is_in_doubt=any(code in UNMODELLED for code in entrance.caveats),
        )

    def _notes(self) -> Iterator[Note]:
        entrance = self._entrance
        flavor = self._quota.flavor
        if self._pool.unchecked:
            yield Note(f"nodes-{self._pool.unchecked}")
        if any(not rule.on_flavors or flavor in rule.on_flavors for rule in entrance.queue.spec.checks):
            yield Note("checks")
        if not entrance.is_plain_job_managed:
            yield Note("jobs-unmanaged")

    def add_sizes(self, deadline: Deadline) -> None:
        if not self.room.is_sized:
            return
        self._probes.deadline = deadline
        try:
            self.room = self._with_sizes(self.room, deadline)
        except OutOfTime:
            self.room = replace(self.room, is_sized=False, notes=(*self.room.notes, Note("out-of-time")))

    def _with_sizes(self, room: Room, deadline: Deadline) -> Room:
        probes = self._probes
        total = room.total or 0
        _, unit = unit_of(self._quota.resource)
        sizes = SizeSearch(probes, self._pool, self._quota).without_preempting(total)
        size = sizes[-1] if sizes else None
        binds = room.binds
        if total - (size.total if size else 0) >= unit:
            binds = limit_of_size(probes, self._quota, self._pool, probes.forecast(*_a_little_more(size, total, unit)))
        forecast = probes.forecast(size.pods, size.per_pod) if size else probes.forecast(1, unit)
        notes = list(room.notes)
        if unstated := sorted({refusal.key for refusal in forecast.quota_refusals if refusal.needs is None}):
            notes.append(Note("must-state", {"keys": unstated}))
        if size and size.pods > 1 and probes.flavor.spec.topology_name:
            notes.append(Note("apart"))
        if total and self._entrance.is_contested(self._quota.flavor, deadline):
            notes.append(Note("contested"))
        return replace(
            room,
            sizes=sizes,
            binds=binds,
            notes=tuple(notes),
            caveats=tuple(dict.fromkeys((*room.caveats, *forecast.doubts))),
            is_in_doubt=room.is_in_doubt or bool(forecast.doubts),
        )

    def add_preempting(self, deadline: Deadline) -> None:
        room = self.room
        if not room.is_sized:
            return
        self._probes.deadline = deadline
        search = SizeSearch(self._probes, self._pool, self._quota)
        found: list[Preempting] = []
        try:
            found += search.with_preempting(self._entrance.priorities, room.largest.total if room.largest else 0)
        except OutOfTime:
            room = replace(room, notes=(*room.notes, Note("preempting-out-of-time")))
        self.room = replace(room, preempting=tuple(found))


def _a_little_more(size: Size | None, total: int, unit: int) -> tuple[int, int]:
    """The pods, and the amount in each, of a larger job. It is within the total if any is, to show what else binds."""
    if size is None:
        return 1, unit
    units = size.total // unit
    pods = size.pods + 1
    per_pod = (units // pods + 1) * unit
    return (pods, per_pod) if pods * per_pod <= total else (units + 1, unit)


def _per_pod(pool: Pool, resource: str) -> int | None:
    if not pool.is_known:
        return None
    freest = max((node[resource] for node in pool.free), default=0)
    return min(freest, 1) if resource == "pods" else freest
