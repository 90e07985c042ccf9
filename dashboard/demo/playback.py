"""Tells what the simulator made of some jobs as polls of a real cluster would have, so that history can record it."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from msgspec.structs import replace

from dashboard.demo.builder import Builder
from dashboard.records.periods import moment
from integrations.activity import Activity, Eviction, Sighting, wanted
from integrations.cluster.meta import Meta
from integrations.cluster.recording import RecordedTransport
from integrations.kueue.api import Workload, WorkloadSpec
from integrations.kueue.simulation.records import Course, TraceJob
from integrations.kueue.simulation.shapes import encode_shape
from integrations.kueue.state import State
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.waiting.rows import by_flavor
from integrations.observe import read_cluster
from integrations.report import Blocker, Job, Ref
from integrations.units import by_importance

_FAILING_PERCENT = 8


class Poll(NamedTuple):
    """What one poll finds."""

    jobs: list[Job]  # that wait or run
    activity: Activity


def state_of(cluster: Builder) -> State:
    """Reads a made-up cluster as a real one is read."""
    return State(read_cluster(RecordedTransport(cluster.recording(), "a made-up cluster"), None), cluster.now)


def key_of(job: TraceJob) -> str:
    """What stands for a made-up job's UID."""
    return f"simulated-{job.namespace}-{job.name}"


class Playback:
    """Each version of each job, to be taken by polls in the order of time.

    `courses` are those of the first of `jobs`; the other jobs appear only as preemptors. `state` has no Workloads.
    `dress` may change each job's first version, such as to give it a submitter.
    """

    def __init__(
        self,
        state: State,
        jobs: Sequence[TraceJob],
        courses: Sequence[Course],
        dress: Callable[[Sighting], Sighting] = lambda sighting: sighting,
    ) -> None:
        self._state = state
        self._queueing = Queueing(state)
        self._jobs = jobs
        self._patterns: dict[tuple[str, str, int], Sighting] = {}  # by namespace, LocalQueue and pod sets
        self._line_ends: dict[str, float] = {}  # by StrictFIFO queue, when the jobs so far have all left its line
        versions = []
        for job, course in zip(jobs, courses, strict=False):
            versions += self._versions(dress(self._first_version(job, course)), course)
        self._all = sorted(versions, key=_written_at)
        self._taken = 0
        self._live: dict[str, Sighting] = {}

    def poll(self, at: int, *, continuous: bool = True) -> Poll:
        """Unless `continuous`, what has happened since the previous poll is lost."""
        between = self._all[self._taken : bisect_right(self._all, at, key=_written_at)]
        self._taken += len(between)
        for sighting in between:
            self._live[sighting.key] = sighting
            if sighting.deleted_at is not None:
                del self._live[sighting.key]
        live = dict(self._live)
        activity = Activity(at, continuous, lambda job: live.get(job.key), between if continuous else ())
        return Poll([_report_row(sighting) for sighting in live.values()], activity)

    def _first_version(self, job: TraceJob, course: Course) -> Sighting:
        """The job as it waits, before anything has happened to it."""
        key = (job.namespace, job.local_queue, id(job.pod_sets))
        if key not in self._patterns:
            self._patterns[key] = self._pattern(job)
        pattern = self._patterns[key]
        is_behind = self._is_behind_another(pattern.queue, job, course) and pattern.short
        return replace(
            pattern,
            key=key_of(job),
            ref=_ref(job),
            created=job.submitted,
            written_at=job.submitted,
            workload=f"job-{job.name}",
            priority=job.priority,
            cause="behind-head" if is_behind else pattern.cause,
            short=() if is_behind else pattern.short,
        )

    def _pattern(self, job: TraceJob) -> Sighting:
        """What waiting jobs like this one have in common. One that could ever fit lacks its main resource."""
        spec = WorkloadSpec(queue_name=job.local_queue, pod_sets=job.pod_sets)
        workload = Workload(metadata=Meta(namespace=job.namespace), spec=spec)
        requests = self._queueing.ledger.requests.shape(workload).total
        explanation = self._queueing.explain(workload)
        return Sighting(
            key="",
            ref=_ref(job),
            created=0,
            queue=self._state.queue_name_of(workload),
            local_queue=job.local_queue,
            shape=encode_shape(job.pod_sets),
            requests=requests,
            cause=explanation.blockers[0].cause if explanation.blockers else "quota-exhausted",
            wants=wanted(requests, explanation.asks, None),
            short=() if explanation.blockers else (min(requests, key=by_importance),),
        )

    def _is_behind_another(self, queue_name: str, job: TraceJob, course: Course) -> bool:
        """Whether the job finds an earlier one waiting in a StrictFIFO queue. Jobs must be asked about in order."""
        queue = self._state.cluster_queue(queue_name)
        if queue is None or queue.spec.queueing_strategy != "StrictFIFO":
            return False
        line_ends = self._line_ends.get(queue_name, 0)
        self._line_ends[queue_name] = max(line_ends, course.started or course.gave_up or float("inf"))
        return line_ends > job.submitted

    def _versions(self, waiting: Sighting, course: Course) -> list[Sighting]:
        versions = enumerate(self.steps(waiting, course), start=1)
        return [replace(sighting, version=version) for version, sighting in versions]

    def steps(self, waiting: Sighting, course: Course) -> Iterator[Sighting]:
        """The versions of one job, in order."""
        if course.started != waiting.created:
            yield waiting
        for attempt in course.attempts:
            start = attempt.start
            running = replace(waiting, holds=by_flavor(attempt.usage), reserved_at=start, admitted_at=start)
            running = replace(running, cause="", eviction=None, written_at=start)
            yield running
            end = attempt.end
            if end is not None and attempt.preempted_by is not None:
                waiting = _preempted(waiting, end, _ref(self._jobs[attempt.preempted_by]))
                yield waiting
            elif end is not None:
                has_failed = crc32(waiting.key.encode()) % 100 < _FAILING_PERCENT
                outcome = "Failed" if has_failed else "Succeeded"
                yield replace(running, finished_at=end, outcome=outcome, deleted_at=end, written_at=end)
        if course.gave_up is not None:
            yield replace(waiting, deleted_at=course.gave_up, written_at=course.gave_up)


def _preempted(waiting: Sighting, at: int, preemptor: Ref) -> Sighting:
    return replace(
        waiting,
        written_at=at,
        released_at=at,
        was_evicted=True,
        eviction=Eviction(at=at, reason="Preempted", preempted=True, by=preemptor),
        preemptions=waiting.preemptions + 1,
    )


def _ref(job: TraceJob) -> Ref:
    return Ref(job.namespace, "Job", job.name)


def _written_at(sighting: Sighting) -> int:
    return sighting.written_at or 0


def _report_row(sighting: Sighting) -> Job:
    return Job(
        key=sighting.key,
        ref=sighting.ref,
        state="running" if sighting.holds else "waiting",
        created=moment(sighting.created),
        since=moment(_written_at(sighting)),
        workload=sighting.workload,
        local_queue=sighting.local_queue,
        queue=sighting.queue,
        priority=sighting.priority,
        requests=sighting.requests,
        holds=sighting.holds,
        blockers=(Blocker.of(sighting.cause),) if sighting.cause else (),
        preemptions=sighting.preemptions,
        submitter=sighting.submitter,
    )
