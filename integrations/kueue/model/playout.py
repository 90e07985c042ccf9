"""Runs scheduling cycles on a ledger until nothing more happens."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from time import thread_time
from typing import Protocol

from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.line import Line
from integrations.kueue.model.local_usage import LocalQueueKey, Standing, after_admission
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.scheduler import (
    Decision,
    all_victims,
    as_holder,
    decide,
    holds_nothing,
    is_retried_for_ever,
    one_attempt,
    set_aside,
)
from integrations.kueue.model.turns import in_turn
from integrations.kueue.model.usage_turns import local_queue_of, with_penalties
from integrations.kueue.releases import Trait
from integrations.progress import checkpoint

MAX_PREEMPTIONS_EACH = 5
MAX_PACED_ATTEMPTS = 150  # in one cohort tree


class OutOfTime(Exception):
    """The cycles had not ended by the deadline, so nothing follows from the ledger."""


class Deadline:
    """In this thread's processor time, so that a busy machine gives the same answers as an idle one."""

    def __init__(self, seconds: float) -> None:
        self._at = thread_time() + seconds

    def check(self) -> None:
        checkpoint()
        if thread_time() >= self._at:
            raise OutOfTime


@dataclass
class Playout:
    """By Workload UID. A victim is taken to leave at once. It then waits again, and may preempt others in turn."""

    admitted: dict[str, Decision] = field(default_factory=dict)  # of those that held no quota at first
    victims: dict[str, list[Holder]] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)  # deleted by their own job, as in a rollout
    penalised: dict[LocalQueueKey, Standing] = field(default_factory=dict)  # under usage-based order, by admissions
    never_parked: dict[str, Applicant] = field(default_factory=dict)  # by queue, a head that is retried for ever

    @property
    def preempted(self) -> list[Holder]:
        return [victim for victims in self.victims.values() for victim in victims]


class Screen(Protocol):
    """Rules out, without a search, Workloads that would neither be admitted nor find victims."""

    def usage_changed(self) -> None: ...

    def is_dormant(self, node: Node) -> bool: ...

    def is_hopeless(self, applicant: Applicant) -> bool: ...

    def may_start(self, applicant: Applicant) -> bool: ...


def play(
    ledger: Ledger,
    lines: Mapping[Node, Iterator[Applicant]],
    screen: Screen,
    deadline: Deadline,
    so_far: Playout | None = None,
) -> Playout:
    """Runs the cycles, and gives what happens, added to `so_far` if given. The ledger is left as they leave it.

    `lines` holds each queue's Workloads in order.
    """
    playout = so_far or Playout()
    trees: dict[Node, dict[Node, Line]] = {}
    for node, line in lines.items():
        in_order = with_penalties(ledger, line, playout.penalised) if node.name in ledger.standings else line
        trees.setdefault(node.root, {})[node] = Line(in_order)
    for tree_lines in trees.values():
        if ledger.settings.has(Trait.BATCHES_RETRIES) and (early := _strict_among_others(tree_lines)):
            _Tree(ledger, early, playout, screen, deadline).run()
        _Tree(ledger, tree_lines, playout, screen, deadline).run()
    return playout


def _strict_among_others(lines: dict[Node, Line]) -> dict[Node, Line]:
    """A tree's StrictFIFO lines, if it has others too.

    Their heads are never parked, so they get what comes free in the second before Kueue returns to those that are.
    """
    strict = {node: line for node, line in lines.items() if line.head and line.head.queue.spec.strict}
    return strict if len(strict) < len(lines) else {}


class _Tree:
    """The cycles of one cohort tree.

    Where queues compete, it matters how many cycles each takes to reach a Workload that fits. So cycles are then
    paced as Kueue's are, with one attempt for each head. Otherwise, to save time, a head has all its attempts at once.
    """

    def __init__(
        self, ledger: Ledger, lines: dict[Node, Line], playout: Playout, screen: Screen, deadline: Deadline
    ) -> None:
        self.ledger = ledger
        self.playout = playout
        self.screen = screen
        self.deadline = deadline
        self.lines = {node: line for node, line in lines.items() if line.head}
        self._returned: set[Applicant] = set()  # victims that wait again, of which the screen knows nothing
        self._untried: set[Applicant] = set()  # those of them that have not failed since quota was last freed
        self._retry_is_due = False  # victims have just gone, and parked Workloads are yet to return
        self.rounds: dict[str, int] = {}
        self._fitting: dict[Applicant, tuple[Decision, list[int]]] = {}
        self._attempts_left = MAX_PACED_ATTEMPTS
        self._paced: dict[Applicant, Decision] = {}  # each head's attempt in this cycle, if it is a paced one

    def run(self) -> None:
        self.screen.usage_changed()
        while self._untried or not all(map(self.screen.is_dormant, self.lines)):
            heads = [line.head for line in self.lines.values() if line.head]
            if self._retry_is_due:
                self._retry_is_due = self._cycle([head for head in heads if self._is_tried_at_once(head)])
            elif not self._cycle(heads):
                return
            self.deadline.check()

    def _is_tried_at_once(self, head: Applicant) -> bool:
        """Whether a head is tried as soon as victims have gone, without waiting for parked Workloads to return."""
        return head.queue.spec.strict or head.workload.metadata.uid in self.rounds or head in self._returned

    def _cycle(self, firsts: list[Applicant]) -> bool:
        """Runs one cycle with these heads, and says whether anything changed."""
        self._paced = self._paced_attempts(firsts)
        decided = {first: self._decide(first) for first in firsts if self._may_start(first)}
        if not any(head.succeeds for head in decided.values()):
            return any([self._park(first) for first in firsts])  # noqa: C419 (every head is parked)
        idle = {first for first in firsts if first not in decided and self._bears_on_no_other(first)}
        heads = [decided.get(first) or self._decide(first) for first in firsts if first not in idle]
        heads = [self._with_all_victims(head) if head.victims else head for head in heads]
        kept: list[tuple[Node, Usage]] = []
        leaving: list[Holder] = []
        moved = any([self._park(first) for first in idle])  # noqa: C419
        for head in in_turn(self.ledger, heads):
            if head.succeeds and not self._still_fits(head, leaving):
                if self.ledger.settings.has(Trait.KEEPS_SCAN_PROGRESS):
                    moved |= self._scan_on(head.applicant)
                continue
            if head.admitted:
                self._admit(head)
                moved = True
                continue
            kept.append((head.applicant.node, set_aside(self.ledger, head)))
            head.applicant.node.use_all(kept[-1][1])
            moved |= self._preempt(head, leaving) if head.victims else self._park(head.applicant)
        for node, usage in kept:
            node.use_all(usage, -1)
        self._release(leaving)
        self.screen.usage_changed()
        return moved

    def _may_start(self, head: Applicant) -> bool:
        if head in self._returned:
            return not self.screen.is_hopeless(head)
        return self.screen.may_start(head)

    def _admit(self, head: Decision) -> None:
        applicant = head.applicant
        self.ledger.enter(as_holder(self.ledger, head))
        if not applicant.workload.reservation:
            self.playout.admitted[applicant.workload.metadata.uid] = head
        self.playout.never_parked.pop(applicant.node.name, None)
        self._returned.discard(applicant)
        self._untried.discard(applicant)
        self._add_entry_penalty(head)
        self.lines[applicant.node].advance()

    def _paced_attempts(self, heads: list[Applicant]) -> dict[Applicant, Decision]:
        """The next attempt of each head, if several queues may start something and few enough have been made."""
        if len(heads) > self._attempts_left or sum(not self.screen.is_dormant(head.node) for head in heads) < 2:
            return {}
        self._attempts_left -= len(heads)
        attempts = {}
        for head in heads:
            self.deadline.check()
            attempts[head] = one_attempt(self.ledger, head, self.lines[head.node].starts)
        return attempts

    def _scan_on(self, head: Applicant) -> bool:
        """Notes where a head's next attempt starts, in a paced cycle. Says whether that is anywhere else."""
        line = self.lines[head.node]
        before = line.starts
        line.starts = self._paced[head].next_starts if self._paced else ()
        return line.starts != before

    def _bears_on_no_other(self, head: Applicant) -> bool:
        """Whether a head that cannot start can be left out of the cycle."""
        if self.screen.is_hopeless(head):
            return True
        # Under fair sharing heads are compared in pairs, so even one that takes nothing can change the order.
        return not self.ledger.settings.fair_strategies and holds_nothing(self.ledger, head)

    def _add_entry_penalty(self, admitted: Decision) -> None:
        """Counts an admission against its LocalQueue, if its queue orders by usage."""
        key = local_queue_of(admitted.applicant)
        standings = self.ledger.standings.get(admitted.applicant.node.name, {})
        if standing := self.playout.penalised.get(key) or standings.get(key):
            self.playout.penalised[key] = after_admission(self.ledger.state, standing, admitted.assignment.usage)

    def _decide(self, head: Applicant) -> Decision:
        """Heads that fit but lose their turn come up again and again, mostly to the same end."""
        if self._paced:
            return self._paced[head]
        self.deadline.check()
        if (last := self._fitting.get(head)) and last[0].borrowing_levels == last[1]:
            return last[0]
        decision = decide(self.ledger, head)
        if levels := decision.borrowing_levels:
            self._fitting[head] = decision, levels
        return decision

    def _with_all_victims(self, head: Decision) -> Decision:
        self.deadline.check()
        return replace(head, victims=all_victims(self.ledger, head))

    def _still_fits(self, head: Decision, leaving: list[Holder]) -> bool:
        """Earlier heads of this cycle may have taken its quota, its victims or its nodes."""
        if any(victim in leaving for victim in head.victims):
            return False
        with self.ledger.without([*leaving, *head.victims] if head.victims else []):
            fits = all(amount <= head.applicant.node.available(key) for key, amount in head.assignment.usage.items())
        placed = (
            not head.assignment.placement
            or decide(self.ledger, head.applicant).assignment.placement == head.assignment.placement
        )
        return fits and placed

    def _preempt(self, head: Decision, leaving: list[Holder]) -> bool:
        uid = head.applicant.workload.metadata.uid
        self.rounds[uid] = self.rounds.get(uid, 0) + 1
        if self.rounds[uid] > MAX_PREEMPTIONS_EACH:
            self.lines[head.applicant.node].advance()
            return True
        self.lines[head.applicant.node].starts = ()
        self.playout.victims.setdefault(uid, []).extend(head.victims)
        leaving += head.victims
        return True

    def _park(self, head: Applicant) -> bool:
        """A BestEffortFIFO queue moves on to its next Workload, once the head has no flavors left to try."""
        line = self.lines[head.node]
        has_moved = self._scan_on(head)
        if head.queue.spec.strict:
            return has_moved
        if self._paced and line.starts:
            return True
        if not self._paced and is_retried_for_ever(self.ledger, head):
            self.playout.never_parked[head.node.name] = head
            return False
        self.playout.never_parked.pop(head.node.name, None)
        self._untried.discard(head)
        line.park(head, with_its_like=self.ledger.settings.gate("SchedulingEquivalenceHashing"))
        return True

    def _release(self, leaving: list[Holder]) -> None:
        """Frees the victims' quota, which gives parked Workloads another try, and returns them to their queues."""
        if not leaving:
            return
        for victim in leaving:
            self.ledger.leave(victim)
            self.playout.admitted.pop(victim.workload.metadata.uid, None)
        for line in self.lines.values():
            line.unpark(self.rounds)
        for victim in leaving:
            if applicant := _waiting_again(self.ledger, victim):
                self._returned.add(applicant)
                self.lines.setdefault(victim.node, Line(iter(()))).put_back(applicant, self.rounds)
        self._untried = set(self._returned)
        self._retry_is_due = self.ledger.settings.has(Trait.BATCHES_RETRIES)


def _waiting_again(ledger: Ledger, victim: Holder) -> Applicant | None:
    """A victim as it is back in its queue. None if it does not return, as a lone pod does not, or is not tried."""
    state = ledger.state
    workload = victim.workload
    owner = state.ownership.owner_of(workload.metadata)
    if owner is None or owner.top.kind == "Pod":
        return None
    queue = state.cluster_queue(victim.node.name)
    local_queue = state.local_queue(workload.metadata.namespace, workload.spec.queue_name)
    if queue is None or victim.node.name in ledger.faults or local_queue is None or local_queue.spec.stopped:
        return None
    return ledger.applicant(workload, queue)
