"""Rows kept from one poll to the next. Most of a backlog waits for the same reason as it did before.

A row is kept only if neither the time nor a search for victims went into it, and is used again only while all else
that went into it is the same. A rule that looks at something new must be added here, or to `analysis.Memory`.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

import msgspec

from integrations.cluster.pods import Pod
from integrations.kueue.api import WORKLOADS, Workload
from integrations.kueue.ownership import Live
from integrations.kueue.waiting.fit import Profile, Room
from integrations.kueue.waiting.queued import Explanation, Queueing
from integrations.report import CoveredObject, EventSummary, Job, Ref


class RowMaker(Protocol):
    def of_workload(self, workload: Workload) -> tuple[Job, Explanation]: ...

    def events(self, owner: Live | None, pods: list[Pod]) -> tuple[EventSummary, ...]: ...

    def preemptor(self, workload: Workload) -> Ref | None: ...


class _Lane(NamedTuple):
    """A LocalQueue, and the ClusterQueue behind it."""

    facts: tuple[object, ...]  # the same object as at the last poll, if they are equal
    available: Room | None  # None if either queue is missing


class _Kept(msgspec.Struct, frozen=True, gc=False):
    workload: Workload
    footing: tuple[object, ...]
    job: Job
    evicted: bool
    profile: Profile | None  # and whether there was quota for it:
    had_quota: bool


class KeptRows:
    def __init__(self) -> None:
        self._rows: dict[str, _Kept] = {}
        self._facts: dict[tuple[str, str], tuple[object, ...]] = {}

    def renew(
        self, queueing: Queueing, objects: Mapping[Live, CoveredObject], orphaned: Collection[str], maker: RowMaker
    ) -> list[Job]:
        """A row for each Workload. `orphaned` names the queues in which a deleted job holds quota."""
        state, foremost = queueing.state, queueing.foremost
        ownership, has_events = state.ownership, bool(state.events_by_uid)
        lanes: dict[tuple[str, str], _Lane] = {}
        jobs, rows = [], {}
        for key, workload in state.snapshot.source(WORKLOADS).items.items():
            meta = workload.metadata
            way = meta.namespace, workload.spec.queue_name
            lane = lanes.get(way) or lanes.setdefault(way, self._lane(queueing, way, orphaned))
            owner = ownership.owner_of(meta)
            pods = ownership.pods_of(workload, owner)
            footing = (
                lane.facts,
                tuple(pods),
                owner and owner.kind,
                owner and (objects.get(owner) or objects.get(owner.top) or owner.top.ref),
            )
            last = self._rows.get(key)
            if (
                last
                and last.workload is workload
                and last.footing == footing
                and meta.uid not in foremost
                and (last.profile is None or (lane.available and lane.available.holds(last.profile)) == last.had_quota)
                and (not last.evicted or maker.preemptor(workload) == last.job.preempted_by)
                and not (last.job.blockers and has_events and maker.events(owner, pods))
            ):
                rows[key], job = last, last.job
            else:
                job, explanation = maker.of_workload(workload)
                if _is_settled(workload, job, explanation, pods, lane) and not (owner and ownership.is_gone(owner)):
                    profile = queueing.fits.profile(explanation.applicant) if explanation.applicant else None
                    had_quota = bool(profile and lane.available and lane.available.holds(profile))
                    rows[key] = _Kept(workload, footing, job, workload.status.holds("Evicted"), profile, had_quota)
            jobs.append(job)
        self._rows, self._facts = rows, {way: lane.facts for way, lane in lanes.items()}
        return jobs

    def _lane(self, queueing: Queueing, way: tuple[str, str], orphaned: Collection[str]) -> _Lane:
        local = queueing.state.local_queue(*way)
        queue = queueing.state.cluster_queue(local.spec.cluster_queue) if local else None
        if local is None or queue is None:
            return _Lane((local and local.spec,), None)
        name = queue.metadata.name
        node, head = queueing.ledger.forest.queues[name], queueing.heads.get(name)
        facts = (
            local.spec,
            queue.spec,
            queueing.ledger.faults.get(name),
            queueing.refusal(way[0], queue),
            queueing.unread_input(queue),
            queueing.fits.potential(node).amounts,
            head and queueing.held_up_by(head),
            name in orphaned,
        )
        last = self._facts.get(way)
        return _Lane(last if last == facts else facts, queueing.fits.available(node))


def _is_settled(workload: Workload, job: Job, explanation: Explanation, pods: list[Pod], lane: _Lane) -> bool:
    status = workload.status
    if workload.finished:
        return True
    if workload.reservation:
        made = status.holds("PodsReady") or len(pods) >= job.pod_count
        return made and not job.blockers and all(pod.status.phase != "Pending" for pod in pods)
    passing = explanation.decision or job.events or status.admission or status.requeue_state.requeue_at
    return lane.available is not None and not passing
