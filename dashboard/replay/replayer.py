"""Replays one period of history: as it was, and under any number of changes."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property

from dashboard.records.replays import Trust
from dashboard.replay.accounting import Books, main_resource
from dashboard.replay.past import Past
from dashboard.replay.results import Replay
from dashboard.replay.rewinding import Rewinder, quota_spans
from dashboard.replay.routing import routed_jobs
from dashboard.replay.trees import reached_queues
from dashboard.replay.trust import ON_TIME_SECONDS, far_teams, start_errors, verdict_on
from integrations.kueue.simulation.records import Change, Simulation, TraceJob
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State


class Replayer:
    """Takes today's set-up. `on_progress` is told how many jobs the replay under way has submitted, and of how many."""

    def __init__(self, state: State, past: Past, on_progress: Callable[[int, int], None] | None = None) -> None:
        self._state = state
        self._past = past
        self._on_progress = on_progress
        self._rewinder = Rewinder(state, past)
        self.jobs = list(routed_jobs(past.jobs, state, self._rewinder))
        self._stages = self._rewinder.stages(state)
        self._books = Books(
            jobs=self.jobs,
            teams=[recorded.team for recorded in past.jobs],
            period=past.period,
            evidence=past.evidence,
            resource=self._main_resource(),
            prices=past.prices,
            started_before=frozenset(index for index, recorded in enumerate(past.jobs) if recorded.has_started),
            check_seconds={index: each.check_seconds for index, each in enumerate(past.jobs) if each.check_seconds},
        )

    @cached_property
    def baseline(self) -> Replay:
        """The period with no change."""
        return Replay.of(self._books, self._play(self._stages, self.jobs), quota_spans(self._stages))

    def replay(self, changed: State) -> Replay:
        """The period under a changed copy of today's set-up."""
        stages = self._rewinder.stages(changed)
        queues = reached_queues(self._stages, stages)
        simulation = self._play(stages, self.jobs) if queues is None else self._play_only(stages, queues)
        return Replay.of(self._books, simulation, quota_spans(stages))

    @cached_property
    def trust(self) -> Trust:
        past = self._past
        baseline = self.baseline
        actual = self._books.summary([recorded.real for recorded in past.jobs], past.totals, past.quota)
        errors = start_errors(past, baseline.simulation.courses)
        return Trust(
            period=past.period,
            actual=actual,
            replayed=baseline.summary,
            verdict=verdict_on(actual, baseline.summary),
            far_teams=far_teams(actual, baseline.summary),
            really_started=len(errors),
            on_time=sum(error is not None and error <= ON_TIME_SECONDS for error in errors),
            assumed=past.assumed,
            unmodelled=[*baseline.simulation.unmodelled, *self._rewinder.unknowns()],
            unknown_seconds=past.period.seconds - past.evidence.covered(*past.period),
            estimated_seconds=past.evidence.estimated(*past.period),
            quota_changes=len(self._rewinder.moments),
            policy_changes=sum(change.topic in ("policy", "configuration") for change in past.alterations),
        )

    def _play(self, stages: Sequence[Change], jobs: Sequence[TraceJob]) -> Simulation:
        def report(done: int) -> None:
            if self._on_progress:
                self._on_progress(done, len(jobs))

        first, *later = stages
        return Simulator(first.state).run(jobs, changes=later, until=self._past.period.end, on_progress=report)

    def _play_only(self, stages: Sequence[Change], queues: set[str]) -> Simulation:
        """Plays the jobs of these ClusterQueues. All others go as they do with no change."""
        indexes = [index for index, recorded in enumerate(self._past.jobs) if recorded.real.queue in queues]
        part = self._play(stages, [self.jobs[index] for index in indexes])
        return self.baseline.simulation.with_part(part, indexes)

    def _main_resource(self) -> str:
        amounts: Counter[str] = Counter()
        for tallies in self._past.totals:
            for key, total in tallies.items():
                amounts[key.resource] += round(total.reserved + total.unmet_quota)
        return main_resource(amounts)
