"""What goes into a simulation, and what comes out. Times are whole seconds, counted from any origin."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from integrations.kueue.api import PodSet
from integrations.kueue.model.quota import Usage
from integrations.kueue.model.topology import Placement
from integrations.kueue.state import State
from integrations.report import Blocker


class Running(NamedTuple):
    """The quota that a job holds already when a simulation begins. It keeps it even if the set-up has too little."""

    since: int
    queue: str  # the ClusterQueue
    usage: Usage
    placement: Placement | None = None  # what it takes of each node, if that is known


class TraceJob(msgspec.Struct, frozen=True, gc=False):
    """A job to play. Jobs that ask for the same should share one `pod_sets` object, as it is looked up by identity."""

    namespace: str
    name: str
    local_queue: str
    submitted: int  # which orders it among jobs of its priority
    seconds: int | None  # of one whole attempt; None if it never ends
    pod_sets: tuple[PodSet, ...]
    priority: int = 0
    flavors: tuple[tuple[str, str], ...] = ()  # resources, each with the only flavor that it may come from
    held_until: int | None = None  # it joins its queue only then, along with all that are held until that second
    gives_up_at: int | None = None  # its owner deletes it then, if it is waiting
    returns: bool = True  # to its queue once preempted, as a lone pod does not
    running: Running | None = None


class Change(NamedTuple):
    """Another set-up, from a moment on. Running jobs keep what they hold."""

    at: int
    state: State


class Attempt(msgspec.Struct, gc=False):
    """One stretch of time in which a job holds quota. One that ends before the scheduler comes to rest is left out."""

    start: int
    queue: str  # the ClusterQueue
    usage: Usage  # shared between attempts, so never to be changed
    end: int | None = None  # None if it still runs when the simulation ends
    preempted_by: int | None = None  # the index of that job in the trace


class Course(msgspec.Struct, gc=False):
    """What became of one job."""

    queue: str = ""  # the ClusterQueue that its LocalQueue last led to
    attempts: list[Attempt] = []
    finished: int | None = None
    gave_up: int | None = None  # when it was deleted while waiting, or preempted never to return
    blockers: tuple[Blocker, ...] = ()  # why it still waits at the end, unless the run only watched for starts

    @property
    def started(self) -> int | None:
        return self.attempts[0].start if self.attempts else None

    @property
    def preemptions(self) -> int:
        return sum(attempt.preempted_by is not None for attempt in self.attempts)


class Loop(NamedTuple):
    """Jobs that kept preempting each other at one moment, until the simulation stopped them."""

    at: int
    jobs: tuple[int, ...]  # their indexes in the trace


@dataclass
class Simulation:
    courses: list[Course]  # in the order of the trace
    ended: int  # when the last thing happened, or the time at which it was told to stop
    loops: list[Loop] = field(default_factory=list)
    unmodelled: list[str] = field(default_factory=list)  # codes for the features in use that were left out

    def with_part(self, part: "Simulation", indexes: Sequence[int]) -> "Simulation":
        """A copy in which the jobs that have these indexes went as in a simulation of them alone, which is used up."""
        courses = list(self.courses)
        for index, course in zip(indexes, part.courses, strict=True):
            courses[index] = course
            for attempt in course.attempts:
                if attempt.preempted_by is not None:
                    attempt.preempted_by = indexes[attempt.preempted_by]
        replaced = set(indexes)
        jobs_by_time: defaultdict[int, list[int]] = defaultdict(list)
        for loop in self.loops:
            jobs_by_time[loop.at] += (index for index in loop.jobs if index not in replaced)
        for loop in part.loops:
            jobs_by_time[loop.at] += (indexes[index] for index in loop.jobs)
        loops = [Loop(at, tuple(sorted(jobs))) for at, jobs in sorted(jobs_by_time.items()) if jobs]
        return Simulation(courses, max(self.ended, part.ended), loops, sorted({*self.unmodelled, *part.unmodelled}))
