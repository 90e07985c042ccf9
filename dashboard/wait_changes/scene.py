"""The two periods made ready for the simulator, and the later one played with things put back."""

from collections.abc import Collection, Iterable, Sequence
from random import Random
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.replay.past import Past
from dashboard.replay.rewinding import Rewinder
from dashboard.replay.routing import routed_jobs
from dashboard.wait_changes.jobs import GroupKey, Groups, Job, job_of, wait_of
from dashboard.wait_changes.periods import Periods
from dashboard.wait_changes.putting_back import PutBack, everything
from dashboard.wait_changes.set_ups import AsBefore, SetUps
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State

_DRAWS = 3  # of a replay that has chance in it
_JOBS_FOR_ONE_DRAW = 20_000  # with which chance matters less, and time more
_NUDGE = 0.02  # of a run time


class Undoing(NamedTuple):
    """What puts one factor back."""

    set_up: AsBefore = AsBefore()
    groups: frozenset[GroupKey] = frozenset()
    put_back: PutBack = everything  # for the jobs of those groups


class Scene:
    """Takes today's set-up. It keeps only the jobs that can bear on the subject's."""

    def __init__(self, today: State, periods: Periods) -> None:
        self.periods = periods
        self.period = periods.later.past.period
        rewinder = Rewinder(today, periods.later.past)
        earlier = self._jobs_of(periods.earlier.past, periods.offset, today, rewinder)
        later = self._jobs_of(periods.later.past, 0, today, rewinder)
        own_queues = {job.queue for job in (*earlier, *later) if job.is_counted}
        earlier_stages = Rewinder(today, periods.earlier.past).stages(today)
        self.set_ups = SetUps(periods, earlier_stages, rewinder.stages(today), own_queues)
        self.earlier = [job for job in earlier if job.queue in self.set_ups.queues]
        self.later = [job for job in later if job.queue in self.set_ups.queues]
        self.groups = Groups(self.earlier, self.later)
        self.unmodelled = set(rewinder.unknowns())  # each replay adds to it
        self._draws = _DRAWS if len(self.later) < _JOBS_FOR_ONE_DRAW else 1

    def _jobs_of(self, past: Past, offset: int, today: State, rewinder: Rewinder) -> list[Job]:
        subject = self.periods.subject
        pairs = zip(past.jobs, routed_jobs(past.jobs, today, rewinder), strict=True)
        return [job_of(*pair, subject, self.periods.resource, past.period, offset) for pair in pairs]

    def mean_nodes(self, flavors: Collection[str]) -> tuple[float, float]:
        """What the available nodes of these flavors had on average, in the earlier period and in the later."""
        nodes = self.periods.nodes
        before = sum(nodes.mean(flavor, self.periods.earlier.past.period) for flavor in flavors)
        after = sum(nodes.mean(flavor, self.period) for flavor in flavors)
        return before, after

    def mean_wait(self, undoings: Sequence[Undoing] = ()) -> float:
        """The subject's, in the later period, with these things put back."""
        as_before = AsBefore()
        for undoing in undoings:
            as_before = as_before.joined(undoing.set_up)
        draws = self._draws if any(undoing.groups for undoing in undoings) else 1
        return fmean(self._play(self._jobs_after(undoings, Random(draw)), as_before) for draw in range(draws))  # noqa: S311

    def nudged_mean_waits(self) -> list[float]:
        """The same with nothing put back, but each run time a little off. Any change reshuffles who starts when."""
        return [self._play(_nudged(self.later, Random(draw)), AsBefore()) for draw in range(self._draws)]  # noqa: S311

    def _jobs_after(self, undoings: Sequence[Undoing], rng: Random) -> list[Job]:
        """Jobs that are not altered keep their order, which decides within a second."""
        jobs = self.later
        for undoing in undoings:
            kept = []
            by_group: dict[GroupKey, list[Job]] = {key: [] for key in sorted(undoing.groups)}
            for job in jobs:
                key = self.groups.key_of(job)
                if key and key in by_group:
                    by_group[key].append(job)
                else:
                    kept.append(job)
            for key, members in by_group.items():
                kept += undoing.put_back(members, self.groups.by_key[key].earlier, rng)
            jobs = kept
        return jobs

    def _play(self, jobs: Sequence[Job], as_before: AsBefore) -> float:
        first, *changes = self.set_ups.stages(as_before)
        trace = [job.to_play() for job in jobs]
        simulation = Simulator(first.state).run(trace, changes=changes, until=self.period.end)
        self.unmodelled.update(simulation.unmodelled)
        waits = [
            wait_of(job.traced, course, job.recorded.check_seconds, self.period.end)
            for job, course in zip(jobs, simulation.courses, strict=True)
            if job.is_counted
        ]
        return fmean(waits) if waits else 0


def _nudged(jobs: Iterable[Job], rng: Random) -> list[Job]:
    def nudged(job: Job) -> Job:
        return replace(job, run_seconds=round(job.run_seconds * rng.uniform(1 - _NUDGE, 1 + _NUDGE)))

    return [nudged(job) if job.is_new else job for job in jobs]
