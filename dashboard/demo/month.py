"""The demo's past: its teams' habits, played on its own queues so that they lead up to today's jobs."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from dashboard.demo.cluster import build, cpus
from dashboard.demo.habits import KUEUE_FAMILIES, YUNIKORN_CORES, YUNIKORN_FAMILIES
from dashboard.demo.people import submitter_of
from dashboard.demo.playback import Playback, state_of
from dashboard.demo.workload import made_up_jobs
from dashboard.records.periods import DAY, HOUR, Period, floor, moment
from integrations.activity import Sighting
from integrations.causes import WITH_ESTIMATE
from integrations.cluster.objects import PODS
from integrations.cluster.quantity import to_amount, to_quantity
from integrations.kueue import api
from integrations.kueue.simulation.records import Change, Course, TraceJob
from integrations.kueue.simulation.shapes import decode_shape, pod_sets_of_totals
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State
from integrations.yunikorn.api import FLAVOR as YUNIKORN_FLAVOR

_LAST_SECONDS = 5 * DAY  # all of today's running jobs started in these, with time to spare


class Resizing(NamedTuple):
    """A queue gets today's quota."""

    queue: str
    at: int
    before: Fraction  # of today's


def resizings(end: int) -> list[Resizing]:
    """In order of time. The second is the incident, which lies between the last week and the one before."""
    return [
        Resizing("vision", floor("day", end) - 16 * DAY + 10 * HOUR, Fraction(2, 3)),
        Resizing("genomics", floor("hour", end) - 7 * DAY - 3 * HOUR, Fraction(2)),
    ]


def play_month(period: Period, todays_jobs: Sequence[Sighting]) -> Playback:
    """The made-up jobs of a period. All have gone by its end, and none keeps one of today's from what it has."""
    before, changes = _set_ups(period.end)
    after = changes[-1].state
    todays = list(_as_trace(todays_jobs))
    made_up = made_up_jobs([*KUEUE_FAMILIES, *YUNIKORN_FAMILIES], period, seed=1)
    # Nearly all that must be left out is found by playing the last days alone, which is quicker.
    earlier = [job for job in made_up if job.submitted < period.end - _LAST_SECONDS]
    later, _ = _play_around(Simulator(after), (), made_up[len(earlier) :], todays, period.end)
    made_up, courses = _play_around(Simulator(before), changes, [*earlier, *later], todays, period.end)
    return Playback(after, [*made_up, *todays], courses, _dressed)


def _set_ups(now: int) -> tuple[State, list[Change]]:
    """The demo without its jobs: as it was at first, and from each resizing on."""
    cluster = build(moment(now))
    cluster.items[api.WORKLOADS.name] = []
    cluster.items[PODS.name] = []
    cluster.flavor(YUNIKORN_FLAVOR)
    for queue, cores in YUNIKORN_CORES.items():
        cluster.cluster_queue(queue, {YUNIKORN_FLAVOR: cpus(cores)})
    for namespace, queue in {(family.namespace, family.local_queue) for family in YUNIKORN_FAMILIES}:
        cluster.local_queue(namespace, queue, queue)
    state = state_of(cluster)
    changes: list[Change] = []
    for resizing in reversed(resizings(now)):
        changes.insert(0, Change(resizing.at, state))
        state = _before(resizing, state)
    return state, changes


def _before(resizing: Resizing, state: State) -> State:
    def resized(quota: api.ResourceQuota) -> api.ResourceQuota:
        amount = int(to_amount(quota.name, quota.nominal_quota) * resizing.before)
        return replace(quota, nominal_quota=to_quantity(quota.name, amount))

    queues = dict(state.snapshot.source(api.CLUSTER_QUEUES).items)
    queue = queues[resizing.queue]
    [group] = queue.spec.resource_groups
    flavors = tuple(replace(flavor, resources=tuple(map(resized, flavor.resources))) for flavor in group.flavors)
    queues[resizing.queue] = replace(
        queue, spec=replace(queue.spec, resource_groups=(replace(group, flavors=flavors),))
    )
    return state.with_snapshot(state.snapshot.with_keyed(api.CLUSTER_QUEUES, queues))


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
