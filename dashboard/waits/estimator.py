"""Likely waits in one cohort tree, from many plays of its future on the simulator. It reads and stores nothing.

Plays differ in how long each job runs, and in which stretch of the recent past supplies the jobs that come next.
"""

import random
import time
from bisect import bisect_left
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, islice
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.records.estimates import Doubt, Outlook
from dashboard.records.periods import DAY, HOUR
from dashboard.waits.run_times import Likeness, RunTimes
from integrations.kueue.simulation.records import Simulation, TraceJob
from integrations.kueue.simulation.simulator import Simulator
from integrations.progress import Supervisor, TimeIsUp, checkpoint, supervised_by

# One more play would fall between the 4th and the 36th of 39 four times in five, and so between the 2nd and 18th of 19.
PLAYS = 39
LEAST_PLAYS = 19  # if time runs out
MOST_SECONDS = 20  # of processor time, for one tree
HORIZON_SECONDS = 7 * DAY
MAX_JOBS = 1000  # that come in one play, and that finish in it
_TIME_OF_DAY_SLACK = 2 * HOUR


class Known(NamedTuple):
    """What is known of a job. Unless it has ended, `job.seconds` is None, and each play draws it."""

    job: TraceJob
    likeness: Likeness
    ran_seconds: int = 0  # that its attempt has lasted so far
    limit_seconds: int | None = None
    serves: bool = False  # it runs until someone stops it


@dataclass(frozen=True)
class Situation:
    """One cohort tree as it stands."""

    now: int
    present: Sequence[Known]  # the jobs that run or wait
    last_of_cut: Sequence[int]  # indexes of those behind which more like them wait, and were left out
    arrivals: Sequence[Known]  # all that came since `arrivals_since`, in that order
    arrivals_since: int
    run_times: RunTimes


class _Wait(NamedTuple):
    """How long a job waited in one play. With a doubt, it was still waiting when nothing more could be told."""

    seconds: int
    doubt: Doubt | None = None
    follows_preemption: bool = False  # it started at once, on a kind of quota that a victim gave up at that moment


class _TimeLimit(Supervisor):
    def __init__(self) -> None:
        self._stop_at = time.thread_time() + MOST_SECONDS

    def at_checkpoint(self) -> None:
        if time.thread_time() > self._stop_at:
            raise TimeIsUp


def likely_waits(simulator: Simulator, situation: Situation, wanted: Collection[int]) -> dict[int, Outlook]:
    """The outlook of each job in `wanted`, which are indexes of the present ones. The same situation gives the same."""
    rng = random.Random(situation.now)  # noqa: S311
    waits: dict[int, list[_Wait]] = {index: [] for index in wanted}
    watched = set(wanted)
    plays = 0
    unmodelled: tuple[str, ...] = ()
    with suppress(TimeIsUp), supervised_by(_TimeLimit()):
        while watched and plays < PLAYS:
            checkpoint()
            simulation, end = _play(simulator, situation, watched, rng)
            plays += 1
            unmodelled = tuple(simulation.unmodelled)
            for index, wait in _waits_in(simulation, situation, watched, end):
                waits[index].append(wait)
            # A job whose range can no longer have an end would make every play run to the horizon.
            watched = {index for index in watched if _count_unstarted(waits[index]) < _tail(PLAYS)}
    outlooks = {}
    for index in wanted:
        if plays < LEAST_PLAYS and index in watched:
            outlooks[index] = Outlook(doubt="too-large")
        else:
            outlooks[index] = replace(_outlook(waits[index]), unmodelled=unmodelled)
    return outlooks


def _play(
    simulator: Simulator, situation: Situation, watched: Collection[int], rng: random.Random
) -> tuple[Simulation, _Wait]:
    """Plays one future. Also returns the wait of a job that does not start in it."""
    now = situation.now
    present = [_with_run_time(known, situation.run_times, rng) for known in situation.present]
    arrivals = list(islice(_future_arrivals(situation, rng), MAX_JOBS))
    end = _Wait(HORIZON_SECONDS, "no-end")
    if len(arrivals) == MAX_JOBS:
        end = _Wait(arrivals[-1].submitted - now, "too-far")
    simulation = simulator.run([*present, *arrivals], until=now + end.seconds, watched=watched, most_finished=MAX_JOBS)
    if sum(course.finished is not None for course in simulation.courses) >= MAX_JOBS:
        end = _Wait(simulation.ended - now, "too-far")
    return simulation, end


def _with_run_time(known: Known, run_times: RunTimes, rng: random.Random) -> TraceJob:
    if known.job.seconds is not None:
        return known.job
    seconds = known.limit_seconds
    if not known.serves:
        drawn = run_times.draw(known.likeness, known.ran_seconds, rng)
        seconds = drawn if seconds is None else min(drawn, seconds)
    return known.job if seconds is None else replace(known.job, seconds=max(seconds, known.ran_seconds + 1))


def _future_arrivals(situation: Situation, rng: random.Random) -> Iterator[TraceJob]:
    """The recent arrivals again, from a random point on and round and round. That keeps their bursts and their lulls.

    Given two days or more of them, the point is at about the present time of day.
    """
    now = situation.now
    span = max(now - situation.arrivals_since, HOUR)
    if span >= 2 * DAY:
        span -= span % DAY
        back = (rng.randrange(0, span, DAY) + rng.randint(-_TIME_OF_DAY_SLACK, _TIME_OF_DAY_SLACK)) % span
    else:
        back = rng.randrange(span)
    arrivals = situation.arrivals[_first_from(situation.arrivals, now - span) :]
    if not arrivals:
        return
    for position in count(_first_from(arrivals, now - back + 1)):
        rounds, index = divmod(position, len(arrivals))
        job = _with_run_time(arrivals[index], situation.run_times, rng)
        shift = back + rounds * span
        if job.submitted + shift > now + HORIZON_SECONDS:
            return
        gives_up_at = None if job.gives_up_at is None else job.gives_up_at + shift
        yield replace(job, submitted=job.submitted + shift, gives_up_at=gives_up_at)


def _first_from(arrivals: Sequence[Known], at: int) -> int:
    return bisect_left(arrivals, at, key=lambda known: known.job.submitted)


def _waits_in(
    simulation: Simulation, situation: Situation, watched: Collection[int], end: _Wait
) -> Iterator[tuple[int, _Wait]]:
    """Each watched job's wait. Once a job has started whose like were left out, one of those might have been next."""

    def seconds_of(index: int) -> int:
        started = simulation.courses[index].started
        return end.seconds if started is None else started - situation.now

    freed = _freed_by_preemption(simulation, situation.now)
    first_cuts = sorted(situation.last_of_cut, key=seconds_of)[:2]
    for index in watched:
        cuts = [_Wait(seconds_of(other), "too-far") for other in first_cuts if other != index]
        trusted = min([end, *cuts], key=lambda wait: wait.seconds)
        seconds = seconds_of(index)
        if seconds >= trusted.seconds:
            yield index, trusted
        else:
            usage = simulation.courses[index].attempts[0].usage
            yield index, _Wait(seconds, follows_preemption=seconds == 0 and not freed.isdisjoint(usage))


def _freed_by_preemption(simulation: Simulation, at: int) -> set[tuple[str, str]]:
    """The flavors and resources of the jobs that were preempted at that second."""
    attempts = (attempt for course in simulation.courses for attempt in course.attempts)
    return {key for each in attempts if each.end == at and each.preempted_by is not None for key in each.usage}


def _count_unstarted(waits: list[_Wait]) -> int:
    return sum(wait.doubt is not None for wait in waits)


def _tail(plays: int) -> int:
    """The rank, from either end, of the plays that bound a range."""
    return max(1, (plays + 1) // 10)


def _outlook(waits: list[_Wait]) -> Outlook:
    tail = _tail(len(waits))
    shortest = max(0, sorted(wait.seconds for wait in waits)[tail - 1])
    longest = sorted(waits, key=lambda wait: inf if wait.doubt else wait.seconds)[-tail]
    if longest.doubt:
        return Outlook(shortest=shortest, doubt=longest.doubt)
    if longest.seconds == 0:  # yet it waits: for victims to stop, or for something that the plays lack
        return Outlook(doubt="after-preemption" if longest.follows_preemption else "starts-at-once")
    return Outlook(shortest=shortest, longest=longest.seconds)
