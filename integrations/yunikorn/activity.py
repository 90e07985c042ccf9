"""YuniKorn's jobs as history needs them. There is no watch, so each poll sees them as they are then."""

from collections.abc import Callable, Sequence
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from integrations.activity import Activity, Queued, Sighting, epoch, short_of
from integrations.cluster.objects import PODS
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Ask, Job, Report
from integrations.yunikorn import api
from integrations.yunikorn.jobs import ended_at, has_failed, started_at
from integrations.yunikorn.state import State
from integrations.yunikorn.waiting import without_pod_count


def activity_of(state: State, report: Report, queued: Callable[[Sequence[Pod]], Queued] | None = None) -> Activity:
    """What history records of this poll. `queued` says what Kueue has of some pods, in a cluster that has both."""
    queues = {queue.name: queue for queue in report.queues if not queue.is_group}

    def sighting_of(job: Job) -> Sighting | None:
        if job.key not in state.owners_and_pods:
            return None
        sighting = _sighting(state, job)
        if queued:
            _, pods = state.owners_and_pods[job.key]
            sighting = _with_kueues_part(sighting, queued(pods))
        if sighting.cause:
            sighting = replace(sighting, short=short_of(job, queues.get(job.queue)))
        return sighting

    configuration = msgspec.json.encode([state.release.name, state.known_config], order="sorted")
    return Activity(
        at=_read_at(state),
        continuous=False,
        sighting_of=sighting_of,
        configuration=blake2b(configuration, digest_size=8).hexdigest(),
        unmanaged={} if state.unread else {api.FLAVOR: _occupied(state)},
    )


def _read_at(state: State) -> int | None:
    """When the pods were read, or None if this poll could not read them or the scheduler."""
    pods = state.snapshot.source(PODS)
    if pods.read_at and pods.current and not state.is_stale:
        return epoch(pods.read_at)
    return None


def _occupied(state: State) -> Amounts:
    """What pods of other schedulers use on YuniKorn's nodes."""
    occupied: Amounts = {}
    for node in state.snapshot.items(api.NODES):
        add_into(occupied, without_pod_count(api.amounts(node.occupied)))
    return occupied


def _with_kueues_part(sighting: Sighting, queued: Queued) -> Sighting:
    unmanaged = _total([pod for pod in queued.unmanaged if pod.spec.node_name and not pod.ended])
    return replace(sighting, pod_group=queued.pod_group, without_workload=unmanaged.amounts or None)


def _total(pods: list[Pod]) -> Ask:
    """What these pods request together."""
    total: Amounts = {}
    for pod in pods:
        add_into(total, request_amounts(pod.spec))
    return Ask(api.FLAVOR, total)


def _sighting(state: State, job: Job) -> Sighting:
    """A job as it is now, with times from its pods.

    Between two pods, a job that will make more holds nothing, and has not ended.
    """
    owner, pods = state.owners_and_pods[job.key]
    sighting = Sighting(
        job.key, job.ref, epoch(job.created), queue=job.queue, priority=job.priority, requests=job.requests
    )
    if job.cause == "rejected":
        return replace(sighting, finished_at=epoch(max(map(ended_at, pods))), outcome="Rejected")
    placed = [pod for pod in pods if pod.spec.node_name]
    if placed:
        sighting = _with_placed_pods(sighting, job, placed)
    elif job.holds:
        sighting = _with_placeholders(sighting, job, state.app_of[pods[0].metadata.uid].record)
    if job.state == "waiting":
        return replace(sighting, cause=job.cause, wants=(_total(_unplaced(pods)),))
    if job.state == "running" or owner.unfinished:
        return sighting
    return _finished(sighting, pods, placed)


def _unplaced(pods: list[Pod]) -> list[Pod]:
    return [pod for pod in pods if not (pod.spec.node_name or pod.ended)]


def _with_placed_pods(sighting: Sighting, job: Job, placed: list[Pod]) -> Sighting:
    """Add when the job started and what it holds, from its pods that have been given a node."""
    starts = [started_at(pod) for pod in placed]
    ends = [ended_at(pod) for pod in placed if pod.ended]
    began = epoch(min(starts))
    return replace(
        sighting, reserved_at=began, admitted_at=began, holds=job.holds, written_at=epoch(max(starts + ends))
    )


def _with_placeholders(sighting: Sighting, job: Job, record: api.Application | None) -> Sighting:
    """Add what a gang's placeholders hold, which counts from the application's start."""
    began = epoch(api.time_of(record.placed_nanos)) if record else sighting.created
    return replace(sighting, reserved_at=began, holds=job.holds)


def _finished(sighting: Sighting, pods: list[Pod], placed: list[Pod]) -> Sighting:
    """Mark a job as ended. What it held last is what those pods held that still ran when the last one started."""
    holds: tuple[Ask, ...] = ()
    if placed:
        last_start = max(map(started_at, placed))
        last_pods = placed if len(placed) == 1 else [pod for pod in placed if ended_at(pod) > last_start]
        holds = (_total(last_pods),)
    outcome = "Failed" if has_failed(pods) else "Succeeded"
    return replace(sighting, holds=holds, finished_at=epoch(max(map(ended_at, pods))), outcome=outcome)
