"""Whether waiting can bring a job its quota and nodes: who holds what it needs, and whether they can end.

Most holders end by themselves. The others are *lasting*, and a job that does not fit beside them waits in vain.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import cached_property
from itertools import chain, islice
from typing import Literal, NamedTuple

from integrations.kueue import api
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Forest, Key, Node
from integrations.kueue.model.requests import Shape
from integrations.kueue.model.scheduler import decide
from integrations.kueue.model.topology import LeafId
from integrations.kueue.waiting.endings import has_time_limit, serves, will_time_out
from integrations.kueue.waiting.fit import Profile, Room
from integrations.kueue.waiting.queued import MAX_OTHERS, Queueing
from integrations.report import Job, Ref

# serving: it runs until someone removes it. stuck: it runs nothing, and nothing will end it.
# stalled: it runs nothing, but has only just begun to wait, a time limit will stop it, or a check may yet pass.
Lasting = Literal["serving", "stuck", "stalled"]

STALLED_FOR_GOOD = timedelta(minutes=10)  # before then, an autoscaler or a retry may still help
_LASTING: tuple[Lasting, ...] = ("serving", "stuck", "stalled")
_CHECK_PENDING = "admission-check-pending"
_NOT_STOPPING = ("pods-stuck-terminating", "eviction-stuck")  # no time limit helps with these causes


class Hold(NamedTuple):
    """The lasting holders beside which a job does not fit."""

    kind: Lasting
    jobs: tuple[Ref, ...]  # the first few
    causes: tuple[str, ...]  # of those that run nothing


class Holds(NamedTuple):
    """What stands in the way of a job, and of the head of its queue if it must wait for that."""

    own: Hold | None = None
    head: Hold | None = None


_NO_HOLDS = Holds()


class _LastingHolder(NamedTuple):
    holder: Holder
    row: Job
    kind: Lasting


class Holders:
    """The lasting holders of every queue, and what they leave for the jobs that wait."""

    def __init__(self, queueing: Queueing, rows: Iterable[Job]) -> None:
        """`rows` are those of the Workloads that hold quota. One with no row is taken to end by itself."""
        self._queueing = queueing
        self._state = queueing.state
        self._lasting = sorted(self._find_lasting(rows), key=lambda lasting: lasting.holder.workload.metadata.key)
        self._kinds_in_tree = {(lasting.holder.node.root, lasting.kind) for lasting in self._lasting}
        self._kinds_on_nodes = {lasting.kind for lasting in self._lasting if lasting.holder.placement}
        roots = {root for root, _ in self._kinds_in_tree}
        self._affected = {queue for root in roots for queue in root.queues()}
        self._remainders: dict[Lasting, _Remainder] = {}
        self._holds: dict[tuple[Node, int, Profile], Holds] = {}

    def _find_lasting(self, rows: Iterable[Job]) -> Iterator[_LastingHolder]:
        row_of = {row.key: row for row in rows}
        for holder in chain.from_iterable(self._queueing.ledger.holders.values()):
            row = row_of.get(holder.workload.metadata.uid)
            if row and (kind := self._kind_of(holder, row)):
                yield _LastingHolder(holder, row, kind)

    def _kind_of(self, holder: Holder, row: Job) -> Lasting | None:
        """Why a holder does not end by itself, or None if it does."""
        workload = holder.workload
        if any(blocker.cause in _NOT_STOPPING for blocker in row.blockers):
            return "stuck"
        if holder.evicted:
            return None
        has_limit = has_time_limit(self._state, workload)
        if row.action != "wait" and row.cause != "unknown":
            is_new = self._state.clock.is_younger(self._stalled_since(holder), STALLED_FOR_GOOD)
            return "stalled" if is_new or has_limit or will_time_out(self._state.settings, workload) else "stuck"
        owner = self._state.ownership.owner_of(workload.metadata)
        if not has_limit and serves(owner):
            return "serving"
        return "stalled" if row.cause == _CHECK_PENDING and row.dispatch is None else None

    def _stalled_since(self, holder: Holder) -> datetime:
        """The earliest that a holder's trouble can have begun: not before its admission, nor its oldest pending pod."""
        times = [holder.reserved_at]
        admitted = holder.workload.status.condition("Admitted", "True")
        if admitted and admitted.last_transition_time:
            times.append(admitted.last_transition_time)
        pods = self._state.ownership.pods_of(holder.workload)
        if created := [pod.metadata.creation_timestamp for pod in pods if pod.status.phase == "Pending"]:
            times.append(min(created))
        return max(times)

    def facing(self, queue: Node, priority: int, profile: Profile) -> Holds:
        """What stands in the way of a pending job. This runs for the whole backlog, so each answer is kept."""
        if queue not in self._affected:
            return _NO_HOLDS
        key = (queue, priority, profile)
        holds = self._holds.get(key)
        if holds is None:
            holds = self._holds[key] = Holds(self._hold_on(queue, priority, profile), self._hold_on_head(queue))
        return holds

    def _hold_on_head(self, queue: Node) -> Hold | None:
        head = self._queueing.heads.get(queue.name)
        if head is None or not head.queue.spec.strict:
            return None
        return self._hold_on(queue, head.priority, self._queueing.fits.profile(head))

    def _hold_on(self, queue: Node, priority: int, profile: Profile) -> Hold | None:
        """Adds the kinds of lasting holder one by one, and blames the first with which the job no longer fits."""
        for kind in _LASTING:
            if (queue.root, kind) in self._kinds_in_tree:
                remainder = self._remainder(kind)
                if not remainder.room(queue.name, priority).holds(profile):
                    return remainder.hold_on(queue.name, priority, profile)
        return None

    def _remainder(self, kind: Lasting) -> "_Remainder":
        if kind not in self._remainders:
            kinds = _LASTING[: _LASTING.index(kind) + 1]
            staying = [lasting for lasting in self._lasting if lasting.kind in kinds]
            self._remainders[kind] = _Remainder(self._queueing, kind, staying)
        return self._remainders[kind]

    def fits_without(self, queue: Node, priority: int, profile: Profile, workload_uids: set[str]) -> bool:
        """Whether a job would fit beside the holders that serve, if these Workloads of its own queue went."""
        remainder = self._remainder("serving")
        return remainder.room_without(queue.name, priority, workload_uids).holds(profile)

    def on_nodes(self, applicant: Applicant) -> Hold | None:
        """The lasting holders, of any queue, beside which a job finds no place in its flavors' topologies."""
        for kind in _LASTING:
            if kind in self._kinds_on_nodes and (hold := self._remainder(kind).hold_on_nodes(applicant)):
                return hold
        return None

    def finds_nodes_without(self, applicant: Applicant, workload_uids: set[str]) -> bool:
        """Whether a job would find nodes beside the holders that serve, if these Workloads went."""
        return self._remainder("serving").admits_without(applicant, workload_uids)

    def stuck_victims(self, preemptor_victims: Iterable[Holder]) -> Hold | None:
        """Those of a preemptor's victims whose pods do not stop."""
        victims = set(preemptor_victims)
        stuck = [lasting for lasting in self._lasting if lasting.holder in victims and lasting.holder.evicted]
        return _hold_of("stuck", stuck) if stuck else None


class _Remainder:
    """The cohort trees as they would be once every holder had ended, but for some lasting ones."""

    def __init__(self, queueing: Queueing, kind: Lasting, staying: list[_LastingHolder]) -> None:
        """`kind` is that of the holders that are blamed if a job does not fit."""
        snapshot = queueing.state.snapshot
        self._queueing = queueing
        self._kind = kind
        self._queues = Forest(snapshot.items(api.CLUSTER_QUEUES), snapshot.items(api.COHORTS)).queues
        self._staying: defaultdict[str, list[_LastingHolder]] = defaultdict(list)  # by queue
        self._to_blame: defaultdict[Node, list[_LastingHolder]] = defaultdict(list)  # by the root of their tree
        for lasting in staying:
            queue = self._queues[lasting.holder.node.name]
            queue.use_all(lasting.holder.usage)
            self._staying[queue.name].append(lasting)
            if lasting.kind == kind:
                self._to_blame[queue.root].append(lasting)
        self._rooms: dict[tuple[str, int], Room] = {}
        self._shared_rooms: dict[tuple[tuple[Key, int], ...], Room] = {}
        self._holds: dict[tuple[str, int, frozenset[Key]], Hold | None] = {}
        self._on_nodes = [lasting for lasting in staying if lasting.holder.placement]
        self._holds_on_nodes: dict[tuple[Node, int, Shape], Hold | None] = {}

    def room(self, name: str, priority: int) -> Room:
        """What a job of this priority could take in the named queue, by preempting too."""
        if (name, priority) not in self._rooms:
            self._rooms[name, priority] = self.room_without(name, priority, set())
        return self._rooms[name, priority]

    def room_without(self, name: str, priority: int, workload_uids: set[str]) -> Room:
        """The same, if these Workloads of that queue went too."""
        queue = self._queues[name]
        gone = set(self._evictable(name, priority))
        gone.update(holder for holder, row, _ in self._staying[name] if row.key in workload_uids)
        keys = self._queueing.fits.potential(self._queueing.ledger.forest.queues[name]).amounts
        with self._without(gone):
            amounts = tuple((key, queue.available(key)) for key in keys)
        if amounts not in self._shared_rooms:
            self._shared_rooms[amounts] = Room(dict(amounts))
        return self._shared_rooms[amounts]

    def hold_on(self, name: str, priority: int, profile: Profile) -> Hold | None:
        """The holders of what the job lacks: those in its own queue, or else those in the rest of its tree."""
        room = self.room(name, priority).amounts
        lacking = frozenset(
            (flavor, resource)
            for amounts, flavors in profile.choices
            for flavor in flavors
            for resource, amount in amounts.items()
            if amount > room[flavor, resource] or len(profile.choices) > 1
        )
        key = (name, priority, lacking)
        if key not in self._holds:
            self._holds[key] = self._find_hold(name, priority, lacking)
        return self._holds[key]

    def _find_hold(self, name: str, priority: int, lacking: frozenset[Key]) -> Hold | None:
        evictable = set(self._evictable(name, priority))

        def is_in_the_way(lasting: _LastingHolder) -> bool:
            holder = lasting.holder
            return lasting.kind == self._kind and holder not in evictable and not lacking.isdisjoint(holder.usage)

        for holders in (self._staying[name], self._to_blame[self._queues[name].root]):
            if in_the_way := list(islice(filter(is_in_the_way, holders), MAX_OTHERS)):
                return _hold_of(self._kind, in_the_way)
        return None

    def hold_on_nodes(self, applicant: Applicant) -> Hold | None:
        """The holders of the nodes that a job lacks. None if it fits beside them, or would not fit without them."""
        key = (applicant.node, applicant.priority, applicant.shape)
        if key not in self._holds_on_nodes:
            self._holds_on_nodes[key] = self._find_hold_on_nodes(applicant)
        return self._holds_on_nodes[key]

    def _find_hold_on_nodes(self, applicant: Applicant) -> Hold | None:
        if self.admits_without(applicant, set()):
            return None
        evictable = set(self._evictable(applicant.node.name, applicant.priority))
        domains = self._domains_open_to(applicant)
        in_the_way = [
            lasting
            for lasting in self._on_nodes
            if lasting.kind == self._kind
            and lasting.holder not in evictable
            and not domains.isdisjoint(lasting.holder.placement)
        ]
        if not self.admits_without(applicant, {lasting.row.key for lasting in in_the_way}):
            return None
        return _hold_of(self._kind, in_the_way)

    def _domains_open_to(self, applicant: Applicant) -> set[LeafId]:
        """The lowest topology domains of the flavors that a job could use."""
        topologies = self._ledger.topologies
        choices = self._queueing.fits.profile(applicant).choices
        flavors = [self._ledger.flavors[name] for choice in choices for name in choice.flavors]
        trees = [topologies.tree(flavor) for flavor in flavors if topologies.levels(flavor)]
        return {leaf_id for tree in trees for leaf_id in tree.leaves_by_id}

    def admits_without(self, applicant: Applicant, workload_uids: set[str]) -> bool:
        """Whether the model admits a job once these Workloads, and those that it may preempt, have gone too."""
        evictable = self._evictable(applicant.node.name, applicant.priority)
        gone = workload_uids | {holder.workload.metadata.uid for holder in evictable}
        with self._ledger.without(self._in_ledger[uid] for uid in gone if uid in self._in_ledger):
            in_remainder = self._ledger.applicant(applicant.workload, applicant.queue)
            return decide(self._ledger, in_remainder, preempting=False).admitted

    @cached_property
    def _ledger(self) -> Ledger:
        """A whole ledger with only the holders that stay. Only jobs that lack nodes need one."""
        ledger = Ledger(self._queueing.state, self._queueing.ledger)
        staying = {lasting.row.key for lasting in chain.from_iterable(self._staying.values())}
        for holder in list(chain.from_iterable(ledger.holders.values())):
            if holder.workload.metadata.uid not in staying:
                ledger.leave(holder)
        return ledger

    @cached_property
    def _in_ledger(self) -> dict[str, Holder]:
        """That ledger's holders, by the UID of their Workload."""
        return {holder.workload.metadata.uid: holder for holder in chain.from_iterable(self._ledger.holders.values())}

    def _evictable(self, name: str, priority: int) -> Iterator[Holder]:
        """The holders that the queue's policies may let a job preempt. In doubt, a holder is among them."""
        queue = self._queueing.state.cluster_queue(name)
        if queue is None:
            return
        preemption = queue.spec.preemption
        policies = {borrower.name: preemption.reclaim_within_cohort for borrower in self._queues[name].root.borrowers}
        policies[name] = preemption.within_cluster_queue
        for holding_queue, policy in policies.items():
            if policy == "Never":
                continue
            for holder, _, _ in self._staying[holding_queue]:
                if not holder.evicted and _policy_reaches(policy, priority, holder):
                    yield holder

    @contextmanager
    def _without(self, holders: set[Holder]) -> Iterator[None]:
        for holder in holders:
            self._queues[holder.node.name].use_all(holder.usage, -1)
        try:
            yield
        finally:
            for holder in holders:
                self._queues[holder.node.name].use_all(holder.usage)


def _policy_reaches(policy: str, priority: int, holder: Holder) -> bool:
    """Whether a policy other than Never could let a job of this priority evict the holder, whatever their ages."""
    if policy == "LowerPriority":
        return holder.priority < priority
    return policy == "Any" or holder.priority <= priority


def _hold_of(kind: Lasting, holders: list[_LastingHolder]) -> Hold:
    jobs = sorted({lasting.row.ref for lasting in holders})
    blockers = (blocker for lasting in holders for blocker in lasting.row.blockers)
    causes = {blocker.cause for blocker in blockers if blocker.action != "wait" or blocker.cause == _CHECK_PENDING}
    return Hold(kind, tuple(jobs[:MAX_OTHERS]), tuple(sorted(causes)))
