"""Plays a trace to its end, under one set-up."""

import os
from collections import Counter
from collections.abc import Callable, Sequence

from dashboard.history.evidence import Evidence
from dashboard.records.periods import Period
from dashboard.records.spans import Span
from dashboard.replay.accounting import Books, main_resource
from dashboard.replay.parallel import play_trace
from dashboard.replay.results import Replay
from dashboard.replay.rewinding import quota_spans
from dashboard.replay.traces.reading import Trace
from integrations.kueue.simulation.records import Change, Course
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State

MAX_PROCESSES = 8


def replay_trace(state: State, trace: Trace, on_progress: Callable[[int], None] = lambda _: None) -> Replay:
    simulation = play_trace(Simulator(state), trace.jobs, min(os.cpu_count() or 1, MAX_PROCESSES), on_progress)
    start = min((job.submitted for job in trace.jobs), default=0)
    period = Period(start, max(start, simulation.ended) + 1)  # with its last second, in which a job may yet start
    books = Books(
        jobs=trace.jobs,
        teams=trace.teams,
        period=period,
        evidence=Evidence([Span("observed", start=period.start, end=period.end)]),
        resource=_main_resource(simulation.courses),
        is_whole=True,
    )
    return Replay.of(books, simulation, quota_spans([Change(start, state)], until=period.end - 1))


def _main_resource(courses: Sequence[Course]) -> str:
    usages = {id(attempt.usage): attempt.usage for course in courses for attempt in course.attempts}
    amounts: Counter[str] = Counter()
    for usage in usages.values():
        for (_, resource), amount in usage.items():
            amounts[resource] += amount
    return main_resource(amounts)
