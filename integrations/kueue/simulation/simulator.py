"""The clock of a simulation. Every decision is the scheduler's."""

import heapq
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timedelta
from math import inf
from typing import cast

from integrations.cluster.meta import EPOCH
from integrations.kueue.api import CLUSTER_QUEUES
from integrations.kueue.model.ledger import Applicant, Holder
from integrations.kueue.model.quota import Node
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.simulation.records import Attempt, Change, Course, Loop, Running, Simulation, TraceJob
from integrations.kueue.simulation.setups import Setup
from integrations.kueue.simulation.stage import Stage
from integrations.kueue.simulation.workloads import Workloads, index_of
from integrations.kueue.state import State
from integrations.progress import checkpoint

# What happens in one second happens in this order.
_CHANGE, _END, _GIVING_UP, _RELEASE, _ARRIVAL = range(5)
_EVENTS_BETWEEN_REPORTS = 500
_TICK = timedelta(microseconds=1)

_Event = tuple[int, int, int]  # its time, its kind, and the index of its job or change


class Simulator:
    """Plays jobs under one set-up. What it learns of the set-up in one run makes the next quicker."""

    def __init__(self, state: State) -> None:
        """The state's Workloads are left out, and so are the pods that Kueue manages."""
        self._setup = Setup(state)

    def tree_of(self, namespace: str, local_queue: str) -> str:
        """What is equal for the LocalQueues whose jobs can bear on each other."""
        return self._setup.tree_of(namespace, local_queue)

    def tree_of_queue(self, name: str) -> str:
        """Likewise for a ClusterQueue."""
        return self._setup.tree_of_queue(name)

    def narrowed(self, queue_names: Collection[str]) -> "Simulator":
        """The same with only these ClusterQueues, which must be whole trees. Each of its runs then starts sooner."""
        state = self._setup.state
        queues = state.snapshot.source(CLUSTER_QUEUES).items
        kept = {name: queue for name, queue in queues.items() if name in queue_names}
        return Simulator(state.with_snapshot(state.snapshot.with_keyed(CLUSTER_QUEUES, kept)))

    def run(
        self,
        jobs: Sequence[TraceJob],
        *,
        changes: Sequence[Change] = (),
        until: int | None = None,
        watched: Collection[int] = (),
        most_finished: float = inf,
        on_progress: Callable[[int], None] | None = None,
    ) -> Simulation:
        """Plays until nothing more can happen, or to the second `until`, or until the `watched` jobs have started.

        It also stops after the second in which so many jobs have finished.
        `on_progress` is told now and then how many jobs have been submitted.
        """
        run = Run(self._setup, jobs, changes, watched)
        run.play(inf if until is None else until, most_finished, on_progress)
        return run.result()


class Run:
    """One simulation. Jobs go by their index in the trace."""

    def __init__(
        self, setup: Setup, jobs: Sequence[TraceJob], changes: Sequence[Change], watched: Collection[int]
    ) -> None:
        self._jobs = jobs
        self._changes = changes
        self._unstarted = set(watched)
        self._watched = frozenset(watched)
        self._courses = [Course() for _ in jobs]
        self._workloads = Workloads(jobs)
        self._stage = Stage(setup, self)
        self._unmodelled: set[str] = set()  # in the set-ups before the present one
        self._waiting: dict[int, Applicant | None] = {}  # None for one that is in no queue
        self._holders: dict[int, Holder] = {}
        self._loops: dict[int, set[int]] = {}  # by time
        self._preemptions: list[tuple[int, int]] = []  # each preemptor and victim in the scheduler's present run
        self._submitted = 0
        self._finished = 0
        self._unscheduled: dict[Node, None] = {}  # the roots of trees to which held jobs have just been released
        # Arrivals are known beforehand, so the heap has only the next, and stays as small as the cluster.
        self._arrivals = sorted(
            (_arrival(job, index) for index, job in enumerate(jobs) if not job.running), reverse=True
        )
        self._events: list[_Event] = [(change.at, _CHANGE, index) for index, change in enumerate(changes)]
        heapq.heapify(self._events)
        self._expect_arrival()
        running = sorted((job.running.since, index) for index, job in enumerate(jobs) if job.running)
        first_event_at = self._events[0][0] if self._events else 0
        self._now = running[-1][0] if running else first_event_at
        self._last_run = EPOCH + timedelta(seconds=self._now)
        for _, index in running:
            self._resume(index)

    def play(self, until: float, most_finished: float, on_progress: Callable[[int], None] | None) -> None:
        events = self._events
        handled = 0
        while events and events[0][0] <= until and (self._unstarted or not self._watched):
            at, kind, index = heapq.heappop(events)
            if kind == _END:
                self._end(at, index)
                if self._finished >= most_finished:
                    until = at
            elif kind == _ARRIVAL:
                self._arrive(at, index)
            elif kind == _RELEASE:
                self._release(at, index)
            elif kind == _GIVING_UP:
                self._give_up(at, index)
            else:
                self._change(self._changes[index])
            handled += 1
            if handled % _EVENTS_BETWEEN_REPORTS == 0:
                checkpoint()
                if on_progress:
                    on_progress(self._submitted)
        if events and events[0][0] > until:
            self._now = int(until)

    def result(self) -> Simulation:
        if not self._watched:
            waiting = ((self._workloads.of(index), applicant) for index, applicant in self._waiting.items())
            for index, blockers in zip(self._waiting, self._stage.blockers_of(waiting), strict=True):
                self._courses[index].blockers = blockers
        loops = [Loop(at, tuple(sorted(indexes))) for at, indexes in self._loops.items()]
        unmodelled = self._unmodelled.union(self._stage.unmodelled())
        return Simulation(self._courses, self._now, loops, sorted(unmodelled))

    def _expect_arrival(self) -> None:
        if self._arrivals:
            heapq.heappush(self._events, self._arrivals.pop())

    def _arrive(self, at: int, index: int) -> None:
        if node := self._submit(at, index):
            self._stage.run(node, self._now, self._tick())

    def _release(self, at: int, index: int) -> None:
        """Jobs that were held until the same second join their queues together, as a backlog."""
        if node := self._submit(at, index):
            self._unscheduled[node.root] = None
        if not self._events or self._events[0][:2] > (at, _RELEASE):
            for root in self._unscheduled:
                self._stage.run(root, self._now, self._tick())
            self._unscheduled.clear()

    def _submit(self, at: int, index: int) -> Node | None:
        """Puts a new job in its queue, and gives that queue, unless it is in none."""
        self._now = at
        self._submitted += 1
        self._expect_arrival()
        applicant = self._wait(index)
        if applicant is None:
            return None
        gives_up_at = self._jobs[index].gives_up_at
        if gives_up_at is not None and gives_up_at < at:  # while it was held
            self._waiting[index] = None
            return None
        self._stage.scheduler_of(applicant.node).submit(applicant)
        return applicant.node

    def _wait(self, index: int) -> Applicant | None:
        """Notes that a job waits, and gives it as its queue sees it, unless it is in none."""
        job = self._jobs[index]
        queue_name, applicant = self._stage.applicant(self._workloads.of(index), job)
        self._courses[index].queue = queue_name
        self._waiting[index] = applicant
        if job.gives_up_at is not None:
            heapq.heappush(self._events, (job.gives_up_at, _GIVING_UP, index))
        return applicant

    def _end(self, at: int, index: int) -> None:
        course = self._courses[index]
        attempt = course.attempts[-1] if course.attempts else None
        if attempt is None or attempt.end is not None or at - attempt.start != self._jobs[index].seconds:
            return  # this is the end of an attempt that was preempted
        self._now = course.finished = attempt.end = at
        self._finished += 1
        self._workloads.forget(index)
        holder = self._holders.pop(index, None)
        if holder:
            self._stage.scheduler_of(holder.node).finish(holder)
            self._note_release(holder)
            self._stage.run(holder.node, self._now, self._tick())

    def _give_up(self, at: int, index: int) -> None:
        if index not in self._waiting:
            return
        self._courses[index].gave_up = at
        self._now = max(self._now, at)
        applicant = self._waiting.pop(index)
        self._unstarted.discard(index)
        if applicant:
            self._stage.scheduler_of(applicant.node).withdraw(applicant)
            self._stage.run(applicant.node, self._now, self._tick())

    def _change(self, change: Change) -> None:
        """Carries every job over to another set-up."""
        self._now = max(self._now, change.at)
        earlier = self._stage
        self._unmodelled.update(earlier.unmodelled())
        self._stage = Stage(Setup(change.state), self)
        self._stage.decay.go_on_from(earlier.decay)
        holders = self._holders
        self._holders = {}
        for index, holder in holders.items():
            self._note_holder(index, self._stage.carry_over(holder))
        for index in list(self._waiting):
            if applicant := self._wait(index):
                self._stage.scheduler_of(applicant.node).submit(applicant)
        self._stage.run_all(self._now, self._tick())

    def _resume(self, index: int) -> None:
        """Enters a job that runs already."""
        running = cast(Running, self._jobs[index].running)
        self._courses[index].queue = running.queue
        self.begin(index, Attempt(running.since, running.queue, running.usage))
        self._note_holder(index, self._stage.hold(self._workloads.of(index), running))

    def _note_holder(self, index: int, holder: Holder | None) -> None:
        if holder:
            self._holders[index] = holder
            if self._stage.decay.applies:
                self._stage.decay.note(holder, 1, self._now)

    def _note_release(self, holder: Holder) -> None:
        if holder.placement:
            self._stage.nodes_freed()
        if self._stage.decay.applies:
            self._stage.decay.note(holder, -1, self._now)

    def begin(self, index: int, attempt: Attempt) -> None:
        """Starts an attempt, and sets the time of its end."""
        self._courses[index].attempts.append(attempt)
        self._unstarted.discard(index)
        seconds = self._jobs[index].seconds
        if seconds is not None:
            heapq.heappush(self._events, (attempt.start + seconds, _END, index))

    def _tick(self) -> datetime:
        """The time for the next run of a scheduler. Of two runs in one second, the later admits later."""
        self._preemptions.clear()
        self._last_run = max(self._last_run + _TICK, EPOCH + timedelta(0, self._now))
        return self._last_run

    def step(self) -> None:
        """The scheduler always comes to rest, so nothing need stop it."""

    def admitted(self, decision: Decision, holder: Holder) -> None:
        index = index_of(holder.workload)
        del self._waiting[index]
        self._note_holder(index, holder)
        self.begin(index, Attempt(self._now, holder.node.name, holder.usage))

    def preempted(self, victim: Holder, preemptor: Applicant) -> Applicant | None:
        index = index_of(victim.workload)
        course = self._courses[index]
        self._preemptions.append((index_of(preemptor.workload), index))
        if victim.reserved_at == self._last_run:  # it lost its quota before any pod could start
            course.attempts.pop()
            if index in self._watched and not course.attempts:
                self._unstarted.add(index)
        else:
            course.attempts[-1].end = self._now
            course.attempts[-1].preempted_by = index_of(preemptor.workload)
        del self._holders[index]
        self._note_release(victim)
        job = self._jobs[index]
        if not job.returns or (job.gives_up_at is not None and job.gives_up_at <= self._now):
            course.gave_up = self._now
            return None
        return self._wait(index)

    def looped(self, preemptor: Applicant) -> None:
        """Notes the preemptor, with its victims and whoever has preempted it."""
        index = index_of(preemptor.workload)
        self._loops.setdefault(self._now, set()).update(*(pair for pair in self._preemptions if index in pair))


def _arrival(job: TraceJob, index: int) -> _Event:
    if job.held_until is None or job.held_until < job.submitted:
        return job.submitted, _ARRIVAL, index
    return job.held_until, _RELEASE, index
