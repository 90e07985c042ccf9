"""The demo's past: its teams' habits, played on its own queues so that they lead up to today's jobs."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from dashboard.demo.builder import resource_groups
from dashboard.demo.cluster import build, cpus, gpu_quota
from dashboard.demo.habits import KUEUE_FAMILIES, YUNIKORN_CORES, YUNIKORN_FAMILIES
from dashboard.demo.people import submitter_of
from dashboard.demo.playback import Playback, state_of
from dashboard.demo.workload import made_up_jobs
from dashboard.records.periods import DAY, Period, moment
from integrations.activity import Sighting
from integrations.causes import WITH_ESTIMATE
from integrations.cluster.objects import PODS
from integrations.kueue import api
from integrations.kueue.simulation.records import Change, Course, TraceJob
from integrations.kueue.simulation.shapes import decode_shape, pod_sets_of_totals
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State
from integrations.yunikorn.api import FLAVOR as YUNIKORN_FLAVOR

GROWN_QUEUE = "vision"  # has two thirds of its quota at first
_LAST_SECONDS = 5 * DAY  # all of today's running jobs started in these, with time to spare


def play_month(period: Period, grown_at: int, todays_jobs: Sequence[Sighting]) -> Playback:
    """The made-up jobs of a period. All have gone by its end, and none keeps one of today's from what it has."""
    before, after = _set_ups(period.end)
    todays = list(_as_trace(todays_jobs))
    made_up = made_up_jobs([*KUEUE_FAMILIES, *YUNIKORN_FAMILIES], period, seed=1)
    # Nearly all that must be left out is found by playing the last days alone, which is quicker.
    earlier = [job for job in made_up if job.submitted < period.end - _LAST_SECONDS]
    later, _ = _play_around(Simulator(after), (), made_up[len(earlier) :], todays, period.end)
    changes = [Change(grown_at, after)]
    made_up, courses = _play_around(Simulator(before), changes, [*earlier, *later], todays, period.end)
    return Playback(after, [*made_up, *todays], courses, _dressed)


def _set_ups(now: int) -> tuple[State, State]:
    """The demo without its jobs, before and after one queue grew."""
    cluster = build(moment(now))
    cluster.items[api.WORKLOADS.name] = []
    cluster.items[PODS.name] = []
    cluster.flavor(YUNIKORN_FLAVOR)
    for queue, cores in YUNIKORN_CORES.items():
        cluster.cluster_queue(queue, {YUNIKORN_FLAVOR: cpus(cores)})
    for namespace, queue in {(family.namespace, family.local_queue) for family in YUNIKORN_FAMILIES}:
        cluster.local_queue(namespace, queue, queue)
    after = state_of(cluster)
    grown = cluster.find(api.CLUSTER_QUEUES, GROWN_QUEUE) or {}
    grown["spec"]["resourceGroups"] = resource_groups({"h100": gpu_quota(16), "a100": gpu_quota(16, borrow=8)})
    return state_of(cluster), after


def _as_trace(todays_jobs: Sequence[Sighting]) -> Iterator[TraceJob]:
    """Those of today's jobs that hold quota, which name the flavors that they must get, or wait for it."""
    for job in sorted(todays_jobs, key=lambda job: not job.holds):  # of two in one second, the holder came first
        if not (job.holds or job.cause in WITH_ESTIMATE):
            continue
        totals = job.holds[0].amounts if job.holds else job.requests
        yield TraceJob(
            namespace=job.ref.namespace,
            name=job.ref.name,
            local_queue=job.local_queue or job.queue,
            submitted=job.reserved_at or job.created,
            seconds=None,
            pod_sets=decode_shape(job.shape) if job.shape else pod_sets_of_totals(totals),
            priority=job.priority,
            flavors=tuple((resource, held.flavor) for held in job.holds for resource in held.amounts),
        )


def _play_around(
    simulator: Simulator, changes: Sequence[Change], made_up: list[TraceJob], todays: list[TraceJob], end: int
) -> tuple[list[TraceJob], list[Course]]:
    """Plays again and again, each time without the made-up jobs that were in the way, until none is."""
    while True:
        courses = simulator.run([*made_up, *todays], changes=changes, until=end - 1).courses
        ours = courses[: len(made_up)]
        unwanted = {index for index, course in enumerate(ours) if not (course.finished or course.gave_up)}
        for job, course in zip(todays, courses[len(made_up) :], strict=True):
            if job.flavors:
                unwanted |= _in_the_way(job, course, made_up, ours)
        if not unwanted:
            return made_up, ours
        made_up = [job for index, job in enumerate(made_up) if index not in unwanted]


def _in_the_way(job: TraceJob, course: Course, made_up: list[TraceJob], courses: list[Course]) -> set[int]:
    """The made-up jobs that preempted one of today's, or that delayed it: those of its own queue, if there are any."""
    if course.started == job.submitted:
        preemptors = {attempt.preempted_by for attempt in course.attempts}
        return {index for index in preemptors if index is not None and index < len(made_up)}
    needed = {(flavor, resource) for resource, flavor in job.flavors}
    in_its_queue = set()
    on_its_flavor = set()
    for index, other in enumerate(courses):
        if made_up[index].submitted <= job.submitted < (other.finished or other.gave_up or job.submitted + 1):
            if other.queue == course.queue:
                in_its_queue.add(index)
            if any(needed & attempt.usage.keys() for attempt in other.attempts):
                on_its_flavor.add(index)
    return in_its_queue & on_its_flavor or on_its_flavor or in_its_queue


def _dressed(job: Sighting) -> Sighting:
    """Gives a job a submitter. One of YuniKorn's gets the key that those have, and loses its Workload."""
    job = replace(job, submitter=submitter_of(job.ref.namespace, job.key))
    if job.queue not in YUNIKORN_CORES:
        return job
    return replace(job, key=f"yunikorn-{job.key}", workload=None, local_queue="", shape=b"")
