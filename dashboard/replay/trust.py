"""Judges how well a replay with no change matches what really happened."""

from collections.abc import Sequence
from typing import NamedTuple

from dashboard.records.replays import Figures, Summary, Verdict
from dashboard.replay.past import Past
from integrations.kueue.simulation.records import Course

FEWEST_JOBS = 20
ON_TIME_SECONDS = 300


class _Margins(NamedTuple):
    """Two figures agree if they differ by no more than a share of the larger, or by no more than a small amount."""

    wait_share: float
    wait_seconds: int
    use_share: float
    preemption_share: float
    preemptions: int


CLOSE = _Margins(wait_share=0.2, wait_seconds=120, use_share=0.05, preemption_share=0.25, preemptions=3)
ROUGH = _Margins(wait_share=0.5, wait_seconds=600, use_share=0.2, preemption_share=0.6, preemptions=10)


def verdict_on(actual: Summary, replayed: Summary) -> Verdict:
    if not _agree(actual.total, replayed.total, ROUGH):
        return "far"
    if actual.total.jobs < FEWEST_JOBS:
        return "too-few"
    is_close = _agree(actual.total, replayed.total, CLOSE) and not far_teams(actual, replayed)
    return "close" if is_close else "rough"


def far_teams(actual: Summary, replayed: Summary) -> list[str]:
    """The teams whose own waits are far apart, which the total can hide."""
    return [
        team
        for team, figures in actual.teams.items()
        if not _waits_agree(figures, replayed.teams.get(team, Figures()), ROUGH)
    ]


def start_errors(past: Past, courses: Sequence[Course]) -> list[int | None]:
    """For each job that first started in the period, how far off the replay is. None if it does not start there."""
    errors = []
    for recorded, course in zip(past.jobs, courses, strict=True):
        really = recorded.real.started
        if really is not None and really < past.period.end and not recorded.has_started:
            errors.append(None if course.started is None else abs(course.started - really))
    return errors


def _agree(actual: Figures, replayed: Figures, margins: _Margins) -> bool:
    return (
        _waits_agree(actual, replayed, margins)
        and is_near(actual.used_hours, replayed.used_hours, margins.use_share)
        and is_near(actual.preemptions, replayed.preemptions, margins.preemption_share, margins.preemptions)
    )


def _waits_agree(actual: Figures, replayed: Figures, margins: _Margins) -> bool:
    pairs = ((actual.median_wait, replayed.median_wait), (actual.p95_wait, replayed.p95_wait))
    return all(is_near(one or 0, other or 0, margins.wait_share, margins.wait_seconds) for one, other in pairs)


def is_near(one: float, other: float, share: float, amount: float = 0) -> bool:
    return abs(one - other) <= max(amount, share * max(one, other))
