"""Turns the histories of jobs into the jobs of a trace, each beside what really became of it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dashboard.records.job_history import JobHistory
from dashboard.records.periods import Period
from dashboard.records.replays import Assumed
from dashboard.replay.run_times import Groups, RunTimes
from dashboard.replay.timelines import RealAttempt, Timeline
from integrations.any_flavor import is_any
from integrations.cluster.quantity import Amounts
from integrations.kueue.api import PodSet
from integrations.kueue.model.quota import Usage
from integrations.kueue.simulation.records import Attempt, Course, Running, TraceJob
from integrations.kueue.simulation.shapes import pod_sets_of_totals
from integrations.report import Ask

_UNKNOWN_PREEMPTOR = -1
_GONE_WITH_ITS_PODS_SECONDS = 120  # a Workload that ends this soon after a preemption was not going to run again


class Traits(NamedTuple):
    """What tells one period's jobs from another's, although a replay needs none of it."""

    family: str
    team_label: str
    submitter: str
    requests: Amounts
    unplaced_seconds: int  # the part of its run time in which its pods found no node


class RecordedJob(NamedTuple):
    job: TraceJob
    real: Course  # its attempts have no usage: the stored totals have that
    team: str
    check_seconds: int  # from getting quota until it was admitted
    has_started: bool  # before the period, or at a time that is not known
    has_shape: bool
    traits: Traits


class StoredJob(NamedTuple):
    history: JobHistory
    family: str


@dataclass
class Recorder:
    """Makes the jobs of one period, and counts what it has to assume."""

    period: Period
    now: int  # how far history reaches
    shapes: Mapping[str, tuple[PodSet, ...]]
    usage_at_start: Mapping[str, Usage]  # by the job's key

    def __post_init__(self) -> None:
        self.assumed = Assumed()
        self._made_up_shapes: dict[tuple[object, ...], tuple[PodSet, ...]] = {}

    def jobs_of(self, stored_jobs: Iterable[StoredJob], run_times: RunTimes) -> list[RecordedJob]:
        """Those of the jobs that waited for quota or held it in the period. `run_times` go by `groups_of`."""
        jobs = []
        for stored in stored_jobs:
            timeline = Timeline.of(stored.history)
            if self._takes_part(stored.history, timeline):
                jobs.append(self._recorded(stored, timeline, run_times))
        return jobs

    def _takes_part(self, job: JobHistory, timeline: Timeline) -> bool:
        start, end = self.period
        if job.created < start and job.ended is not None and job.ended <= start:
            return False
        if job.role == "delegated":
            self.assumed.delegated += 1
            return False
        is_held_to_the_end = timeline.held_since is not None and (
            not timeline.has_queued or timeline.held_since <= start
        )
        if is_held_to_the_end or (timeline.released_at(start) or start) >= end:
            self.assumed.always_held += 1
            return False
        return True

    def _recorded(self, stored: StoredJob, timeline: Timeline, run_times: RunTimes) -> RecordedJob:
        job = stored.history
        start = self.period.start
        first = timeline.attempts[0] if timeline.attempts else None
        gives_up_at = _gives_up_at(job, timeline)
        released_at = timeline.released_at(start) or job.created
        running = self._running_at_start(job, timeline)
        has_shape = job.shape in self.shapes
        self.assumed.held += released_at > max(start, job.created)
        self.assumed.from_totals += not has_shape
        self.assumed.evicted += any(attempt.ending == "evicted" for attempt in timeline.attempts)
        traced = TraceJob(
            namespace=job.ref.namespace,
            name=job.ref.name,
            local_queue=job.local_queue,
            submitted=job.created,
            seconds=self._run_time(stored, timeline, run_times),
            pod_sets=self.shapes[job.shape] if has_shape else self._made_up_shape(job),
            priority=job.priority,
            flavors=() if has_shape else observed_flavors(job.holds or job.wants),
            held_until=None if running else max(start, released_at),
            gives_up_at=gives_up_at,
            returns=job.ref.kind != "Pod" and not _went_when_preempted(job, timeline),
            running=running,
        )
        start_is_unknown = job.has_run and job.started is None
        return RecordedJob(
            job=traced,
            real=Course(queue=job.queue, attempts=_real_attempts(job, timeline), gave_up=gives_up_at),
            team=job.team or job.ref.namespace,
            check_seconds=first.admitted - first.start if first and first.admitted else 0,
            has_started=start_is_unknown or min(job.started or start, first.start if first else start) < start,
            has_shape=has_shape,
            traits=Traits(stored.family, job.team, job.submitter.lower(), job.requests, self._unplaced_seconds(job)),
        )

    def _unplaced_seconds(self, job: JobHistory) -> int:
        going_on = 0 if job.unplaced_since is None else self.now - job.unplaced_since
        return job.unplaced_seconds + going_on

    def _running_at_start(self, job: JobHistory, timeline: Timeline) -> Running | None:
        attempt = timeline.attempt_at(self.period.start)
        if attempt is None:
            return None
        usage = self.usage_at_start.get(job.key) or usage_of(job.holds)
        return Running(since=attempt.start, queue=job.queue, usage=usage)

    def _run_time(self, stored: StoredJob, timeline: Timeline, run_times: RunTimes) -> int:
        """How long a whole attempt takes: as long as its last, unless that was cut short or another was longer."""
        job = stored.history
        groups = groups_of(stored.family, job.ref.namespace)
        if not timeline.attempts:
            self.assumed.never_ran += 1
            return _within_limit(job, run_times.guess(groups), at_least=1)
        *earlier, last = timeline.attempts
        longest = max(map(self._length, timeline.attempts))
        ran_to_its_end = last.ending in ("finished", "deleted", "evicted")
        if ran_to_its_end and all(self._length(attempt) < self._length(last) for attempt in earlier):
            return longest
        self.assumed.lower_bound += 1
        if last.ending == "lost":
            return longest
        if ran_to_its_end or _went_when_preempted(job, timeline):
            # The rest of its work was done from a checkpoint, or by another Workload that is in the trace as well.
            return longest + 1
        return _within_limit(job, run_times.guess(groups, longer_than=longest), at_least=longest + 1)

    def _length(self, attempt: RealAttempt) -> int:
        return (self.now if attempt.end is None else attempt.end) - attempt.start

    def _made_up_shape(self, job: JobHistory) -> tuple[PodSet, ...]:
        held_pods = sum(ask.amounts.get("pods", 0) for ask in job.holds)
        key = (held_pods, *sorted(job.requests.items()))
        if key not in self._made_up_shapes:
            self._made_up_shapes[key] = pod_sets_of_totals(job.requests, held_pods)
        return self._made_up_shapes[key]


def usage_of(asks: Iterable[Ask]) -> Usage:
    return {(ask.flavor, resource): amount for ask in asks for resource, amount in ask.amounts.items()}


def groups_of(family: str, namespace: str) -> Groups:
    return ("family", family), ("namespace", namespace), "all"


def _within_limit(job: JobHistory, seconds: int, at_least: int) -> int:
    return max(at_least, min(seconds, job.limit_seconds or seconds))


def _gives_up_at(job: JobHistory, timeline: Timeline) -> int | None:
    """When the job was taken out of its queue for good, if it was waiting then."""
    if timeline.held_since is not None:
        return timeline.held_since
    ended_running = timeline.attempts and timeline.attempts[-1].ending in ("finished", "deleted", "lost")
    return None if ended_running else job.ended


def _went_when_preempted(job: JobHistory, timeline: Timeline) -> bool:
    """Whether a preemption was the end of it, as it is of a pod's own Workload."""
    last = timeline.attempts[-1] if timeline.attempts else None
    if last is None or last.ending != "preempted" or last.end is None or job.ended is None:
        return False
    return job.ended - last.end <= _GONE_WITH_ITS_PODS_SECONDS


def observed_flavors(asks: Iterable[Ask]) -> tuple[tuple[str, str], ...]:
    return tuple((resource, ask.flavor) for ask in asks if not is_any(ask.flavor) for resource in ask.amounts)


def _real_attempts(job: JobHistory, timeline: Timeline) -> list[Attempt]:
    return [
        Attempt(
            start=attempt.start,
            queue=job.queue,
            usage={},
            end=attempt.end,
            preempted_by=_UNKNOWN_PREEMPTOR if attempt.ending == "preempted" else None,
        )
        for attempt in timeline.attempts
    ]
