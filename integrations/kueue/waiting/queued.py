"""Why a Workload that holds no quota is not admitted, or that it is about to be."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from itertools import chain, takewhile

from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.model.assignment import Assigner, Assignment
from integrations.kueue.model.fit import Fits, smallest_size
from integrations.kueue.model.fungibility import Mode, avoids_borrowing
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.prospects import Prospects
from integrations.kueue.model.quota import Node
from integrations.kueue.model.scheduler import Decision, attempts, decide, is_retried_for_ever
from integrations.kueue.releases import Trait
from integrations.kueue.state import State
from integrations.kueue.waiting import messages
from integrations.kueue.waiting.lines import Lines
from integrations.kueue.waiting.overtaking import with_overtakers
from integrations.kueue.waiting.queue_checks import namespace_refusal, unread_kind
from integrations.kueue.waiting.reservations import Reservations
from integrations.kueue.waiting.unplaced import UnplacedHolders
from integrations.kueue.waiting.unqueued import is_plain, unqueued, unread
from integrations.kueue.waiting.usage_order import with_usage_order
from integrations.report import Ask, Blocker, Ref

MAX_OTHERS = 10
FRONT_OF_LINE = 3  # how many of a queue's first Workloads look for victims when they lack only nodes
_PREEMPTING = "Pending the preemption"


@dataclass(slots=True)
class Explanation:
    """Why a Workload waits. No blockers means that Kueue would admit it, or preempt for it, at its next pass."""

    blockers: list[Blocker]
    asks: tuple[Ask, ...] = ()
    applicant: Applicant | None = None  # None if it has no queue that could weigh it
    decision: Decision | None = None  # None unless the scheduler's model was run for it
    is_disputed: bool = False  # Kueue's current message is at odds with it


class Queueing:
    """Every queue's line of pending Workloads, and the reason for which each of them waits."""

    def __init__(self, state: State, like: "Queueing | None" = None) -> None:
        """Builds the ledger and the lines.

        `like` differs at most in its Workloads, queues and namespaces, so what it knows of requests holds here.
        """
        self.state = state
        self.ledger: Ledger = Ledger(state, like.ledger if like else None)
        self.fits: Fits = Fits(self.ledger, like.fits if like else None)
        self.lines: Lines = Lines(self.ledger, like.lines if like else None)
        self.prospects: Prospects = Prospects(self.ledger)
        self._unplaced_holders = UnplacedHolders(self.ledger)
        self._open_queues: dict[tuple[str, str], ClusterQueue | None] = {}  # by namespace and LocalQueue
        self._refusals: dict[tuple[str, str], Blocker | None] = {}  # by namespace and ClusterQueue
        self._unread: dict[str, str] = {}  # by ClusterQueue
        self._decisions: dict[tuple[object, ...], Decision] = {}
        self._fronts: dict[Node, set[str]] = {}
        self._reservations = Reservations(self.ledger)

    def usage_changed(self) -> None:
        """Forgets what was worked out from the ledger's usage."""
        self.fits.usage_changed()
        self._unplaced_holders.usage_changed()
        self._decisions.clear()
        self._reservations = Reservations(self.ledger)

    def explain(self, workload: Workload, *, thorough: bool = False) -> Explanation:
        """Finds why a Workload that holds no quota waits. Victims are sought only near the head, unless `thorough`."""
        blockers: list[Blocker] = []
        queue = self._open_queue(workload)
        if queue is None:
            blockers = unqueued(self.ledger, workload)
            queue = self.state.cluster_queue(self.state.queue_name_of(workload))
            if queue is None or any(map(_leaves_quota_unknown, blockers)):
                return Explanation(blockers)
        is_queued = not blockers
        applicant = self.ledger.applicant(workload, queue)
        if refusal := self.refusal(workload.metadata.namespace, queue):
            blockers.append(refusal)
        if kind := self.unread_input(queue):
            return Explanation([*blockers, unread(kind)])

        never_fits = self.fits.never(applicant)
        blockers += never_fits
        explanation = Explanation(blockers, self.fits.profile(applicant).asks, applicant)
        if not blockers:
            self._weigh(explanation, applicant, thorough)
            explanation.blockers = with_usage_order(self.ledger, applicant, explanation.blockers)
            if self.head_before(applicant) is None:
                explanation.blockers = with_overtakers(self.ledger, self.fits, applicant, explanation.blockers)
        elif not (is_queued or never_fits or self.fits.has_quota_now(applicant)):
            blockers.append(Blocker.of("quota-exhausted"))  # which it would meet next, once in its queue
        return explanation

    def _open_queue(self, workload: Workload) -> ClusterQueue | None:
        """A Workload's queue, in the usual case that nothing keeps it out. None means that it needs a closer look."""
        if workload.status.admission or not is_plain(workload):
            return None
        key = (workload.metadata.namespace, workload.spec.queue_name)
        if key not in self._open_queues:
            name = "" if unqueued(self.ledger, workload) else self.state.queue_name_of(workload)
            self._open_queues[key] = self.state.cluster_queue(name)
        return self._open_queues[key]

    def refusal(self, namespace: str, queue: ClusterQueue) -> Blocker | None:
        """Why a queue's namespace selector refuses this namespace, if it does."""
        key = (namespace, queue.metadata.name)
        if key not in self._refusals:
            self._refusals[key] = namespace_refusal(self.state, namespace, queue)
        return self._refusals[key]

    def unread_input(self, queue: ClusterQueue) -> str:
        """A kind that was not read, and without which a queue's arithmetic would be a guess. Empty if none is."""
        if queue.metadata.name not in self._unread:
            self._unread[queue.metadata.name] = unread_kind(self.ledger, queue)
        return self._unread[queue.metadata.name]

    def _weigh(self, explanation: Explanation, applicant: Applicant, thorough: bool) -> None:
        """Adds the blockers of a Workload that is in its queue, and could fit if nothing else ran."""
        head = self.head_before(applicant)
        has_quota = self.fits.has_quota_now(applicant)
        leaving = self.leaving_victims.get(applicant.workload.metadata.uid, [])
        # Running the scheduler's model is slow, and for most of a backlog it could only confirm the lack of quota.
        decision = None
        if has_quota and not (thorough or leaving) and self._lacks_nodes_far_back(applicant):
            decision = self.decision(applicant, preempting=False)
        elif has_quota or thorough or leaving or (head is None and self._is_worth_trying(applicant)):
            decision = self.decision(applicant)
        explanation.decision = decision

        behind_head = self.held_up_by(head) if head else None
        if decision is None:
            explanation.blockers += self._does_not_fit(applicant, None, has_quota)
        elif not decision.admitted:
            explanation.blockers += self._not_admitted(decision, leaving, has_quota, is_behind_head=bool(behind_head))
        if behind_head:
            explanation.blockers.append(behind_head)
        if decision and not explanation.blockers:
            self._take_turn(explanation, decision)

    def _lacks_nodes_far_back(self, applicant: Applicant) -> bool:
        """Whether a Workload that has quota finds no nodes, and is too far from its turn for victims to be sought."""
        if not self._has_topology(applicant.queue):
            return False
        if applicant.node not in self._fronts:
            line = self.lines.in_order(applicant.queue, self.leaving_victims)
            self._fronts[applicant.node] = {workload.metadata.uid for workload in line[:FRONT_OF_LINE]}
        if applicant.workload.metadata.uid in self._fronts[applicant.node] or self.head_before(applicant) is None:
            return False
        if _PREEMPTING in messages.scheduler_says(applicant.workload):
            return False
        decision = self.decision(applicant, preempting=False)
        return not decision.admitted and decision.assignment.no_room is not None

    def _is_worth_trying(self, head: Applicant) -> bool:
        """Whether trying a head that lacks quota could show more than that: victims, nodes or a false fit."""
        return (
            self.prospects.could_start(head, self.fits.profile(head))
            or avoids_borrowing(self.ledger.settings, head.queue.spec.flavor_fungibility)
            or self._has_topology(head.queue)
        )

    def _has_topology(self, queue: ClusterQueue) -> bool:
        return any(self.ledger.flavors[name].spec.topology_name for name in queue.spec.flavor_names)

    def _not_admitted(
        self, decision: Decision, leaving: list[Holder], has_quota: bool, *, is_behind_head: bool
    ) -> list[Blocker]:
        """The blockers of a Workload that the model did not admit. It has none if it is about to preempt."""
        leaving = leaving or _victims_already_evicted(decision)
        if leaving:
            return [Blocker.of("awaiting-preemption", facts={"count": len(leaving)}, others=self.refs(leaving))]
        if decision.victims and not is_behind_head:
            return []
        return self._does_not_fit(decision.applicant, decision, has_quota)

    def held_up_by(self, head: Applicant) -> Blocker | None:
        """The blocker for those behind a head, if it keeps them from being tried.

        Only a StrictFIFO head does, or one whose victims are on their way out.
        """
        strict = head.queue.spec.strict
        if not strict and head.workload.metadata.uid not in self.leaving_victims:
            return None
        others = (self.state.ownership.ref_of(head.workload.metadata),)
        if self.fits.never(head):
            return Blocker.of("behind-head", "stuck", others=others, action="admin")
        return Blocker.of("behind-head", "" if strict else "preemptor", others=others, action="wait")

    def _does_not_fit(self, applicant: Applicant, decision: Decision | None, has_quota: bool) -> list[Blocker]:
        """Whether it lacks quota, or nodes in the right topology, or both."""
        if decision and decision.false_fit:
            return [Blocker.of("quota-exhausted", "false-fit")]
        if has_quota:
            without_preempting = self.decision(applicant, preempting=False).assignment
            if no_nodes := self._topology_blocker(applicant, without_preempting):
                return [no_nodes]
        blockers = [Blocker.of("quota-exhausted", "greedy" if has_quota else "", facts=smallest_size(applicant.shape))]
        if decision and (no_nodes := self._topology_blocker(applicant, decision.assignment)):
            blockers.append(no_nodes)
        return blockers

    def _topology_blocker(self, applicant: Applicant, assignment: Assignment) -> Blocker | None:
        """The blocker for an assignment that found no nodes in the right topology, or None if it found them."""
        if not assignment.no_room:
            return None
        no_room = assignment.no_room
        facts = no_room._asdict()
        if not no_room.nodes:
            return Blocker.of("topology-no-fit", "no-nodes", facts=facts, action="admin")
        has_one_flavor = all(len(choice.flavors) == 1 for choice in self.fits.profile(applicant).choices)
        has_no_node = no_room.tainted + no_room.unselected == no_room.nodes
        if not has_one_flavor or not (has_no_node or assignment.mode is Mode.NO_FIT):
            return Blocker.of("topology-no-fit", facts=facts, action="wait")
        if not has_no_node and Assigner(self.ledger, applicant).fits_vacated_nodes(assignment):
            jobs = self.refs(self._unplaced_holders.on_nodes_of(no_room.flavor))
            variant = "occupied-by-jobs" if jobs else "occupied"
            return Blocker.of("topology-no-fit", variant, facts=facts, others=jobs, action="wait")
        if no_room.unselected > no_room.tainted:
            return Blocker.of("topology-no-fit", "unselected", facts=facts, action="owner")
        if no_room.tainted:
            return Blocker.of("topology-no-fit", "tainted", facts=facts, action="admin")
        return Blocker.of("topology-no-fit", "never", facts=facts, action="owner")

    def _take_turn(self, explanation: Explanation, decision: Decision) -> None:
        """Adds what still stops a Workload that would start if it were tried alone."""
        if lost := self._lost_to_rival(decision):
            later_attempt = self._attempt_without_rival(decision.applicant)
            if later_attempt is None:
                explanation.blockers.append(lost)
                return
            explanation.decision = later_attempt
        if self._not_ready and decision.admitted:
            explanation.blockers.append(Blocker.of("waiting-for-pods-ready", others=self.refs(self._not_ready)))

    def _attempt_without_rival(self, applicant: Applicant) -> Decision | None:
        """The first of its later attempts that succeeds, on releases that go on to the next flavor each time."""
        if not self.state.settings.has(Trait.KEEPS_SCAN_PROGRESS):
            return None
        for attempt in attempts(self.ledger, applicant):
            if attempt.succeeds and not self._lost_to_rival(attempt):
                return attempt
        return None

    def _lost_to_rival(self, decision: Decision) -> Blocker | None:
        """The blocker for a Workload whose quota or nodes each cycle sets aside for the head of another queue."""
        in_tree = self._lasting_heads(decision.applicant.node.root.queues())
        placing = self._lasting_heads(self.ledger.forest.queues[name] for name in self._heads_that_place())
        if rival := self._reservations.rival_of(decision, in_tree):
            cause, variant = ("reserved-for-other", "") if decision.admitted else ("quota-exhausted", "kept")
        elif rival := self._reservations.rival_for_nodes(decision, placing):
            cause, variant = "reserved-for-other", "nodes"
        else:
            return None
        others = (self.state.ownership.ref_of(rival.applicant.workload.metadata),)
        return Blocker.of(cause, variant, others=others, action="wait")

    def _heads_that_place(self) -> Iterator[str]:
        """The names of the queues that have a head, and a flavor with a topology."""
        yield from (name for name, head in self.heads.items() if self._has_topology(head.queue))

    def _lasting_heads(self, queues: Iterable[Node]) -> Iterator[Decision]:
        """The heads that may set something aside in every cycle. A BestEffortFIFO head that fails is parked instead."""
        for queue in queues:
            head = self.heads.get(queue.name)
            if head is None or not (head.queue.spec.strict or head.workload.metadata.uid in self.leaving_victims):
                continue
            if not self.fits.never(head):
                yield self.decision(head)

    def decision(self, applicant: Applicant, *, preempting: bool = True) -> Decision:
        """What the scheduler would do with a Workload that it tried now. It is worked out once for all alike."""
        key: tuple[object, ...] = (applicant.node, applicant.shape)
        if preempting:
            policy = applicant.queue.spec.preemption
            age_matters = "LowerOrNewerEqualPriority" in (policy.within_cluster_queue, policy.reclaim_within_cohort)
            key += (applicant.priority, applicant.queued_at if age_matters else None)
        if key not in self._decisions:
            self._decisions[key] = decide(self.ledger, applicant, preempting=preempting)
        return replace(self._decisions[key], applicant=applicant)

    def head_before(self, applicant: Applicant) -> Applicant | None:
        """The head of a Workload's queue. None if that is the Workload itself, or would be once it is submitted."""
        head = self.heads.get(applicant.node.name)
        if head is None or head.workload.metadata.uid == applicant.workload.metadata.uid:
            return None
        exists = applicant.workload.metadata.uid in self.state.workloads_by_uid
        return head if exists or self._line_order(head) <= self._line_order(applicant) else None

    def may_never_be_tried(self, newcomer: Applicant) -> bool:
        """Whether a Workload ahead of a new one would be retried for ever. It may be parked, which nothing shows."""
        name = newcomer.node.name
        if not any(len(workload.spec.pod_sets) > 1 for workload in self.lines.pending.get(name, ())):
            return False
        ahead = takewhile(lambda other: self._line_order(other) <= self._line_order(newcomer), self.line(name))
        distinct = {(other.shape, other.priority): other for other in ahead}
        return any(is_retried_for_ever(self.ledger, other) for other in distinct.values())

    def _line_order(self, applicant: Applicant) -> tuple[float, bool, int, datetime]:
        stays_first = not applicant.queue.spec.strict and applicant.workload.metadata.uid in self.leaving_victims
        usage = self.ledger.usage_score(applicant.workload, applicant.node.name)
        return usage, not stays_first, -applicant.priority, applicant.queued_at

    @cached_property
    def heads(self) -> dict[str, Applicant]:
        """The first Workload that each queue tries."""
        return {name: head for name in self.lines.pending if (head := next(self.line(name), None))}

    def line(self, name: str) -> Iterator[Applicant]:
        """The Workloads that a queue tries, in order."""
        queue = self.state.cluster_queue(name)
        if queue is None or name in self.ledger.faults:
            return
        for workload in self.lines.in_order(queue, self.leaving_victims):
            if self.is_tried(workload, queue):
                yield self.ledger.applicant(workload, queue)

    def is_tried(self, workload: Workload, queue: ClusterQueue) -> bool:
        """Whether nothing keeps a pending Workload from its queue's head."""
        is_queued = self._open_queue(workload) or not unqueued(self.ledger, workload)
        return bool(is_queued) and not self.refusal(workload.metadata.namespace, queue)

    @cached_property
    def victim_seekers(self) -> set[str]:
        """The UIDs of the Workloads for which victims are sought: heads, and those whose victims are leaving."""
        return {*(head.workload.metadata.uid for head in self.heads.values()), *self.leaving_victims}

    @cached_property
    def leaving_victims(self) -> dict[str, list[Holder]]:
        """Victims that still hold their quota, by the UID of the Workload that they were evicted for."""
        victims = defaultdict(list)
        for holder in chain.from_iterable(self.ledger.holders.values()):
            if holder.evicted:
                preemptor_uid, _ = messages.preemptor_uids(holder.workload)
                if preemptor_uid:
                    victims[preemptor_uid].append(holder)
        return dict(victims)

    @cached_property
    def _not_ready(self) -> list[Holder]:
        """The Workloads whose pods must be ready before any other is admitted, under `blockAdmission`."""
        if not self.state.settings.blocks_admission:
            return []
        holders = chain.from_iterable(self.ledger.holders.values())
        return [holder for holder in holders if not holder.workload.status.holds("PodsReady")]

    def refs(self, holders: list[Holder]) -> tuple[Ref, ...]:
        """The first few of the jobs that these Workloads are for."""
        refs = {self.state.ownership.ref_of(holder.workload.metadata) for holder in holders}
        return tuple(sorted(refs)[:MAX_OTHERS])


def _leaves_quota_unknown(blocker: Blocker) -> bool:
    """Whether the queue is so broken that nothing can be said of whether a job would fit in it."""
    return blocker.cause == "cluster-queue-inactive" or blocker.variant == "too-deep"


def _victims_already_evicted(decision: Decision) -> list[Holder]:
    """Those of the model's victims that are leaving, if Kueue says that the Workload waits for a preemption."""
    if not decision.victims or _PREEMPTING not in messages.scheduler_says(decision.applicant.workload):
        return []
    return [victim for victim in decision.victims if victim.evicted]
