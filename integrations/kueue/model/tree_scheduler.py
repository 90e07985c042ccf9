"""Kueue's scheduler for one cohort tree, kept between events. Causes, fixes, previews and simulations all run on it.

It follows Kueue cycle by cycle, since who gets contested quota depends on the cycle in which each Workload reaches
its queue's head. A victim is taken to leave as soon as its cycle ends.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import count
from typing import Protocol

from integrations.kueue.model.cycle import Cycle, take_turns
from integrations.kueue.model.fit import Fits
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.line import Entry, Group, Likeness, Line, Turn
from integrations.kueue.model.local_usage import LocalQueueKey, Standing, after_admission, local_queue_of
from integrations.kueue.model.prospects import Least, Prospects, least_asks
from integrations.kueue.model.quota import Node
from integrations.kueue.model.remembered import Memories, Memory, RememberingAssigner, memory_for
from integrations.kueue.model.scheduler import Decision, all_victims, attempt, holds_nothing
from integrations.kueue.releases import Trait

MAX_REPEATS = 3  # of one Workload evicting one other in one run, beyond which they are taken to be in a loop
_FIRST_SERIAL = 1 << 40  # after those of any backlog
_FEW_GROUPS = 16


class Observer(Protocol):
    """Whoever runs a scheduler."""

    def step(self) -> None:
        """Is called at each cycle and each attempt, and may raise to stop them."""

    def admitted(self, decision: Decision, holder: Holder) -> None: ...

    def preempted(self, victim: Holder, preemptor: Applicant) -> Applicant | None:
        """Gives the victim as it waits again, or None if it does not."""

    def looped(self, preemptor: Applicant) -> None:
        """It would go on preempting, and being preempted, for ever. It is left to wait."""


@dataclass(eq=False, slots=True)
class _Queue:
    """A ClusterQueue's line, with what is known of the groups in it."""

    line: Line
    standings: dict[LocalQueueKey, Standing]
    memory: Memory
    bears_on_others: bool  # whether a head of it that fails can change what becomes of other queues' heads
    groups: dict[Hashable, Group] = field(default_factory=dict)  # also those that are empty now
    likenesses: dict[Hashable, Likeness] = field(default_factory=dict)  # by shape and priority
    least: list[Least] | None = None  # None once a new group has come
    groups_gone: int = 0  # since then
    may_stall: bool = False  # it has had a Workload that Kueue might retry for ever


class TreeScheduler:
    """Tell it of each event, and then `run` it. The ledger must change only through it."""

    def __init__(
        self,
        ledger: Ledger,
        fits: Fits,
        observer: Observer,
        standings: Mapping[str, dict[LocalQueueKey, Standing]],
        memories: Memories,
    ) -> None:
        """`standings` are those of the queues that order by usage. Each admission is added to them."""
        self._ledger = ledger
        self._fits = fits
        self._observer = observer
        self._standings = standings
        self._memories = memories
        self._prospects = Prospects(ledger)
        self._parks_alike = ledger.settings.gate("SchedulingEquivalenceHashing")
        self._batches_retries = ledger.settings.has(Trait.BATCHES_RETRIES)
        self._keeps_scan = ledger.settings.has(Trait.KEEPS_SCAN_PROGRESS)
        self._queues: dict[Node, _Queue] = {}
        self._waiting: dict[_Queue, None] = {}  # an ordered set of those in which anything waits
        self._active: dict[_Queue, None] = {}  # and of those that may have a head
        self._serials = count(_FIRST_SERIAL)
        self._retry_is_due = False
        self._has_retried = False  # in this run
        self._repeats: Counter[tuple[str, str]] = Counter()  # in this run, by the preemptor's UID and the victim's

    def submit(self, applicant: Applicant) -> None:
        queue = self._queue_of(applicant)
        lane = local_queue_of(applicant.workload) if queue.standings else None
        entry = Entry(-applicant.priority, applicant.queued_at, next(self._serials), applicant.workload)
        queue.line.add(entry, self._group_of(queue, applicant, lane))
        if queue.may_stall:  # one that was parked untried may in truth be at the head
            queue.line.unpark()
        self._waiting[queue] = self._active[queue] = None

    def submit_backlog(self, sample: Applicant, entries: list[Entry]) -> None:
        """Takes in Workloads of one LocalQueue that are like the sample, in order, as if they had been parked."""
        queue = self._queue_of(sample)
        queue.line.add_parked(entries, self._group_of(queue, sample, local_queue_of(sample.workload)))
        self._waiting[queue] = None
        if queue.line.is_strict:
            queue.line.unpark()
            self._active[queue] = None

    def withdraw(self, applicant: Applicant) -> None:
        """Takes out a Workload that waits."""
        queue = self._queues[applicant.node]
        for group in queue.line.groups:
            if group.sample.shape is applicant.shape and group.sample.priority == applicant.priority:
                for entry in group.entries:
                    if entry.workload is applicant.workload:
                        self._remove(queue, entry, group)
                        return

    def finish(self, holder: Holder) -> None:
        self._ledger.leave(holder)
        self._retry_is_due |= bool(self._waiting)

    def retry(self) -> None:
        """Gives parked Workloads another try in the next run."""
        self._retry_is_due = True

    def run(self, now: datetime | None = None) -> None:
        """Runs cycles until nothing more happens. Workloads are admitted at `now`, or after all that hold quota."""
        self._ledger.admits_at = now
        self._repeats.clear()
        self._has_retried = self._retry_is_due
        while self._active or self._retry_is_due:
            # Kueue may take a second to return to parked Workloads, in which the others get what has come free.
            if self._active and (self._batches_retries or not self._retry_is_due):
                self._run_cycles()
            if not self._retry_is_due:
                return
            self._retry_is_due = False
            self._has_retried = True
            self._unpark()

    def heads(self) -> list[Applicant]:
        """The Workloads that Kueue would go on trying, to no end, after a run."""
        turns = (queue.line.head for queue in self._active if queue.line.turns)
        return [group.applicant(entry) for entry, group in turns]

    def _queue_of(self, applicant: Applicant) -> _Queue:
        node = applicant.node
        queue = self._queues.get(node)
        if queue is None:
            standings = self._standings.get(node.name, {})
            # Under fair sharing only a cohort's best head competes above it, so even one that takes nothing counts.
            sways_order = bool(self._ledger.settings.fair_strategies) and node.root.height > 1
            queue = self._queues[node] = _Queue(
                line=Line(is_strict=applicant.queue.spec.strict, standings=standings),
                standings=standings,
                memory=memory_for(self._memories, self._ledger.settings, applicant.queue.spec),
                bears_on_others=sways_order or not holds_nothing(self._ledger, applicant),
            )
        return queue

    def _group_of(self, queue: _Queue, applicant: Applicant, lane: LocalQueueKey | None) -> Group:
        key = applicant.shape, applicant.priority, lane
        group = queue.groups.get(key)
        if group is None:
            likeness = queue.likenesses.setdefault((applicant.shape, applicant.priority), Likeness())
            likeness.groups += 1
            profile = None if self._fits.never(applicant) else self._fits.profile(applicant)
            spec = applicant.queue.spec
            has_one_scan = profile is None or (
                len(profile.choices) == 1 and not spec.flavor_fungibility.stops_to_preempt
            )
            has_no_choice = all(len(each.flavors) == 1 for each in spec.resource_groups)
            group = queue.groups[key] = Group(applicant, profile, has_one_scan or has_no_choice, likeness)
            queue.may_stall |= len(applicant.shape.demands) > 1 and not group.fails_in_one_cycle
        if not group.entries:
            queue.least = None
        if applicant.queued_at < group.sample.queued_at:
            group.sample = applicant  # the oldest may evict most
        return group

    def _remove(self, queue: _Queue, entry: Entry, group: Group) -> None:
        line = queue.line
        line.remove(entry, group)
        if group.entries:
            return
        # What the groups ask for at least stays a lower bound, so in a long line it is not worked out again at once.
        queue.groups_gone += 1
        if queue.groups_gone * _FEW_GROUPS > len(line.groups):
            queue.least = None
        if not line.groups:
            del self._waiting[queue]

    def _unpark(self) -> None:
        """Returns parked Workloads to their lines, unless they would all fail."""
        if any(map(self._is_awake, self._waiting)):
            self._active = self._waiting.copy()
        for queue in self._active:
            if not queue.line.is_strict:  # which parks nothing
                queue.line.unpark()

    def _is_awake(self, queue: _Queue) -> bool:
        """Whether anything in a queue might start."""
        if queue.least is None:
            queue.least = least_asks(queue.line.groups)
            queue.groups_gone = 0
        for least in queue.least:  # noqa: SIM110 (this is the hottest loop)
            if self._prospects.could_start(least.sample, least.profile):
                return True
        return False

    def _run_cycles(self) -> None:
        """Runs cycles until no Workload is left to try, or until they only repeat themselves."""
        seen: set[tuple[object, ...]] = set()
        as_of = self._ledger.changes
        while heads := {queue: queue.line.head for queue in self._active if queue.line.turns}:
            self._observer.step()
            if as_of != self._ledger.changes:
                as_of = self._ledger.changes
                if self._retry_is_due and not self._batches_retries:
                    return
                if not any(map(self._is_awake, heads)):
                    self._park_all(heads)
                    break
            scans = tuple([queue.line.scan and queue.line.starts_of(heads[queue][0]) for queue in heads])
            if scans in seen:
                break
            seen.add(scans)
            if self._cycle(heads):
                seen.clear()
        self._active = {queue: None for queue in self._active if queue.line.turns}

    def _park_all(self, heads: dict[_Queue, Turn]) -> None:
        for queue, (entry, _) in heads.items():
            if not (queue.line.is_strict or (queue.may_stall and queue.line.starts_of(entry))):
                queue.line.park_all(with_their_like=self._parks_alike)

    def _cycle(self, heads: dict[_Queue, Turn]) -> bool:
        """Runs one cycle, and says whether it did more than move scans of flavors on."""
        is_alone = len(heads) == 1 and not self._has_retried  # a newcomer, which mostly starts, needs no test first
        decisions = []
        doomed = []  # queues whose heads are sure to fail
        for queue, (entry, group) in heads.items():
            if (is_alone and group.profile) or self._has_a_chance(group):
                decisions.append(self._attempt(queue, entry, group))
            else:
                doomed.append(queue)
        is_contested = bool(doomed) and any(decision.succeeds for decision in decisions)
        has_moved = False
        for queue in doomed:
            entry, group = heads[queue]
            if is_contested and queue.bears_on_others and group.profile:
                decisions.append(self._attempt(queue, entry, group))
            else:
                has_moved |= self._fail(queue, entry, group, ())
        if decisions:
            has_moved |= self._follow(take_turns(self._ledger, decisions), heads)
        elif len(heads) == 1:
            self._skip_the_doomed(doomed[0])
        return has_moved

    def _has_a_chance(self, group: Group) -> bool:
        """Whether an attempt might do more than park one of a group."""
        if group.profile is None:
            return False
        return not group.fails_in_one_cycle or self._prospects.could_start(group.sample, group.profile)

    def _skip_the_doomed(self, queue: _Queue) -> None:
        """With no other queue's heads to race, it does not matter how many cycles its failures take."""
        if not (queue.line.is_strict or queue.standings):
            queue.line.park_up_to(self._has_a_chance, with_their_like=self._parks_alike)

    def _attempt(self, queue: _Queue, entry: Entry, group: Group) -> Decision:
        self._observer.step()
        applicant = group.applicant(entry)
        decision = attempt(RememberingAssigner(self._ledger, applicant, queue.memory), queue.line.starts_of(entry))
        if not decision.victims:
            return decision
        if all(self._repeats[_pair(applicant, victim)] >= MAX_REPEATS for victim in decision.victims):
            self._observer.looped(applicant)
            return Decision(applicant, decision.assignment)
        return decision

    def _follow(self, cycle: Cycle, heads: dict[_Queue, Turn]) -> bool:
        """Moves each line on by what became of its head, and says whether any head has changed or any quota moved."""
        has_moved = bool(cycle.admitted or cycle.preempting)
        for decision in cycle.failed:
            queue = self._queues[decision.applicant.node]
            has_moved |= self._fail(queue, *heads[queue], decision.next_starts)
        for decision in cycle.outrun if self._keeps_scan else ():
            queue = self._queues[decision.applicant.node]
            queue.line.scan_on(heads[queue][0], decision.next_starts)
        for decision, holder in cycle.admitted:
            queue = self._queues[holder.node]
            self._remove(queue, *heads[queue])
            if queue.standings:
                self._add_entry_penalty(queue, holder)
            self._observer.admitted(decision, holder)
        if cycle.preempting:
            self._preempt(cycle.preempting, heads)
        return has_moved

    def _fail(self, queue: _Queue, entry: Entry, group: Group, next_starts: tuple[int, ...]) -> bool:
        """Parks a head, unless its queue is strict or it has flavors left to try. Says whether it was parked."""
        line = queue.line
        line.scan_on(entry, next_starts)
        if line.is_strict or next_starts:
            return False
        if self._parks_alike:
            line.park_with_its_like(entry, group)
        else:
            line.park(entry, group)
        return True

    def _add_entry_penalty(self, queue: _Queue, holder: Holder) -> None:
        """Counts an admission against its LocalQueue."""
        key = local_queue_of(holder.workload)
        if standing := queue.standings.get(key):
            queue.standings[key] = after_admission(self._ledger.state, standing, holder.usage)

    def _preempt(self, decisions: list[Decision], heads: dict[_Queue, Turn]) -> None:
        """Evicts the victims, and returns them to their queues. Each preemptor is then tried afresh."""
        preemptors: dict[Holder, Applicant] = {}
        for decision in decisions:
            applicant = decision.applicant
            queue = self._queues[applicant.node]
            queue.line.keep_first(*heads[queue])
            self._repeats.update(_pair(applicant, victim) for victim in decision.victims)
            for victim in all_victims(self._ledger, decision) if len(decisions) == 1 else decision.victims:
                preemptors.setdefault(victim, applicant)
        for victim, preemptor in preemptors.items():
            self.finish(victim)
            if returning := self._observer.preempted(victim, preemptor):
                self.submit(returning)


def _pair(preemptor: Applicant, victim: Holder) -> tuple[str, str]:
    return preemptor.workload.metadata.uid, victim.workload.metadata.uid
