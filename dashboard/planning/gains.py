"""Tells a real gain from noise. Any change reshuffles who starts when, so some jobs always gain by chance."""

from collections.abc import Sequence

from dashboard.records.periods import Period
from dashboard.replay.results import Replay

PARTS = 10  # of the period
FEWEST_JOBS = 10  # that gain
LEAST_SHARE = 0.05  # of the delay of the queues that feel the change
LEAST_SECONDS = 60  # for one job to count as gaining


def delays(replay: Replay, period: Period) -> list[int]:
    """How long each job was kept from the attempt that counts. That includes attempts that were preempted."""
    found = []
    for job, course in zip(replay.jobs, replay.simulation.courses, strict=True):
        until = period.end if course.gave_up is None else course.gave_up
        if course.attempts and course.attempts[-1].preempted_by is None:
            until = course.attempts[-1].start
        found.append(max(0, min(until, period.end) - max(job.submitted, period.start)))
    return found


def clear_gain(baseline: Replay, before: Sequence[int], after: Sequence[int], period: Period) -> int:
    """The seconds of delay that a change saves in all, or 0 if that may be noise.

    It must help a number of jobs, in twice as many parts of the period as it harms, and still save a share of the
    delay without the part in which it helps most.
    """
    saved_by_part = [0] * PARTS
    felt_in = set()
    gainers = 0
    for job, course, old, new in zip(baseline.jobs, baseline.simulation.courses, before, after, strict=True):
        if old != new:
            part = max(0, job.submitted - period.start) * PARTS // period.seconds
            saved_by_part[min(part, PARTS - 1)] += old - new
            felt_in.add(course.queue)
            gainers += old - new >= LEAST_SECONDS
    felt = sum(old for course, old in zip(baseline.simulation.courses, before, strict=True) if course.queue in felt_in)
    saved = sum(saved_by_part)
    helped = sum(seconds > 0 for seconds in saved_by_part)
    harmed = sum(seconds < 0 for seconds in saved_by_part)
    is_steady = helped >= 2 * harmed and saved - max(saved_by_part) >= LEAST_SHARE * felt
    return saved if gainers >= FEWEST_JOBS and is_steady else 0
