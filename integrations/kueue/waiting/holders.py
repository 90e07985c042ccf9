"""Whether waiting can bring a job its quota and nodes: who holds what it needs, and whether they can end.

Most holders end by themselves. The others are *lasting*, and a job that does not fit beside them waits in vain.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import chain
from typing import NamedTuple

from integrations.kueue.model.fit import Profile
from integrations.kueue.model.ledger import Applicant, Holder
from integrations.kueue.model.quota import Node
from integrations.kueue.waiting.endings import has_time_limit, serves, will_time_out
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.waiting.remainder import CHECK_PENDING, Hold, Lasting, LastingHolder, Remainder, hold_of
from integrations.report import Job

STALLED_FOR_GOOD = timedelta(minutes=10)  # before then, an autoscaler or a retry may still help
_LASTING: tuple[Lasting, ...] = ("serving", "stuck", "stalled")
_NOT_STOPPING = ("pods-stuck-terminating", "eviction-stuck")  # no time limit helps with these causes


class Holds(NamedTuple):
    """What stands in the way of a job, and of the head of its queue if it must wait for that."""

    own: Hold | None = None
    head: Hold | None = None


_NO_HOLDS = Holds()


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
        self._remainders: dict[Lasting, Remainder] = {}
        self._holds: dict[tuple[Node, int, Profile], Holds] = {}

    def _find_lasting(self, rows: Iterable[Job]) -> Iterator[LastingHolder]:
        row_of = {row.key: row for row in rows}
        for holder in chain.from_iterable(self._queueing.ledger.holders.values()):
            row = row_of.get(holder.workload.metadata.uid)
            if row and (kind := self._kind_of(holder, row)):
                yield LastingHolder(holder, row, kind)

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
        return "stalled" if row.cause == CHECK_PENDING and row.dispatch is None else None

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
                if not remainder.has_room(queue.name, priority, profile):
                    return remainder.hold_on(queue.name, priority, profile)
        return None

    def _remainder(self, kind: Lasting) -> Remainder:
        if kind not in self._remainders:
            kinds = _LASTING[: _LASTING.index(kind) + 1]
            staying = [lasting for lasting in self._lasting if lasting.kind in kinds]
            self._remainders[kind] = Remainder(self._queueing, kind, staying)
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
        return hold_of("stuck", stuck) if stuck else None
