"""The jobs of both periods on one clock, and in groups of like jobs that can be compared."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from dashboard.records.periods import Period
from dashboard.records.wait_changes import Subject
from dashboard.replay.recorded import RecordedJob
from integrations.kueue.simulation.records import Course, TraceJob

FEWEST_JOBS = 20  # of the subject, in each period
_BATCH_SECONDS = 600
_BATCHES_OF_A_FAMILY = 8  # in each period, for it to be a group of its own


class Job(msgspec.Struct, frozen=True, gc=False):
    """A job to replay. Its times are on the later period's clock, whichever period it is from."""

    traced: TraceJob  # whose own run time is replaced by the two below
    recorded: RecordedJob
    run_seconds: int
    unplaced_seconds: int
    size: int  # of the resource, or else of CPU
    has_resource: bool
    is_new: bool  # it was submitted in its period
    is_counted: bool  # its wait is one of those that are asked about
    real_wait: int

    @property
    def queue(self) -> str:
        return self.recorded.real.queue

    @property
    def has_run(self) -> bool:
        """Otherwise its run time is a guess."""
        return bool(self.recorded.real.attempts)

    @property
    def work(self) -> int:
        return self.size * self.run_seconds

    def to_play(self) -> TraceJob:
        return replace(self.traced, seconds=self.run_seconds + self.unplaced_seconds)

    def submitted_at(self, time: int) -> "Job":
        return replace(self, traced=_delayed(self.traced, time - self.traced.submitted))


def is_counted(recorded: RecordedJob, subject: Subject, resource: str, period: Period) -> bool:
    is_subjects = subject.has(recorded.real.queue, recorded.traits.team_label, recorded.job.namespace)
    return is_subjects and _is_new(recorded, period) and bool(recorded.traits.requests.get(resource))


def _is_new(recorded: RecordedJob, period: Period) -> bool:
    return recorded.job.submitted >= period.start and not recorded.has_started


def job_of(
    recorded: RecordedJob, traced: TraceJob, subject: Subject, resource: str, period: Period, offset: int
) -> Job:
    requests = recorded.traits.requests
    seconds = traced.seconds or 1
    unplaced_seconds = min(recorded.traits.unplaced_seconds, seconds - 1)
    return Job(
        traced=_delayed(traced, offset),
        recorded=recorded,
        run_seconds=seconds - unplaced_seconds,
        unplaced_seconds=unplaced_seconds,
        size=requests.get(resource) or requests.get("cpu") or 1,
        has_resource=bool(requests.get(resource)),
        is_new=_is_new(recorded, period),
        is_counted=is_counted(recorded, subject, resource, period),
        real_wait=wait_of(traced, recorded.real, recorded.check_seconds, period.end),
    )


def _delayed(job: TraceJob, seconds: int) -> TraceJob:
    return replace(
        job,
        submitted=job.submitted + seconds,
        held_until=None if job.held_until is None else job.held_until + seconds,
        gives_up_at=None if job.gives_up_at is None else job.gives_up_at + seconds,
    )


def wait_of(job: TraceJob, course: Course, check_seconds: int, end: int) -> int:
    """Until it was first admitted or gave up, or else until the end."""
    waited_until = course.gave_up if course.started is None else course.started + check_seconds
    return min(end, end if waited_until is None else waited_until) - job.submitted


def mean_real_wait(jobs: Iterable[Job]) -> int:
    return round(fmean(job.real_wait for job in jobs))


def batches_of(jobs: Iterable[Job]) -> list[list[Job]]:
    """Jobs that were submitted together, as in a sweep, and so are one piece of evidence."""
    by_time: defaultdict[int, list[Job]] = defaultdict(list)
    for job in jobs:
        by_time[job.traced.submitted // _BATCH_SECONDS].append(job)
    return list(by_time.values())


class GroupKey(NamedTuple):
    queue: str
    is_counted: bool
    has_resource: bool
    family: str  # or "" for all those that are too rare to stand alone


class Group(NamedTuple):
    """Like jobs that were submitted in each period."""

    earlier: list[Job]
    later: list[Job]


class Groups:
    def __init__(self, earlier: Sequence[Job], later: Sequence[Job]) -> None:
        families = _grouped(earlier, later, _family_key)
        self._common = {
            key
            for key, group in families.items()
            if all(len(batches_of(jobs)) >= _BATCHES_OF_A_FAMILY for jobs in group)
        }
        self.by_key = _grouped(earlier, later, self.key_of)

    def key_of(self, job: Job) -> GroupKey | None:
        """None for a job that was there before its period, and is never altered."""
        key = _family_key(job)
        return key if key is None or key in self._common else key._replace(family="")


def _family_key(job: Job) -> GroupKey | None:
    return GroupKey(job.queue, job.is_counted, job.has_resource, job.recorded.traits.family) if job.is_new else None


def _grouped(
    earlier: Sequence[Job], later: Sequence[Job], key_of: Callable[[Job], GroupKey | None]
) -> dict[GroupKey, Group]:
    groups: defaultdict[GroupKey, Group] = defaultdict(lambda: Group([], []))
    for job in earlier:
        if key := key_of(job):
            groups[key].earlier.append(job)
    for job in later:
        if key := key_of(job):
            groups[key].later.append(job)
    return dict(groups)
