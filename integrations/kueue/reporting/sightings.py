"""Turns one version of a Workload, or of a job that has none yet, into a `Sighting` for history."""

from functools import cached_property

from msgspec.structs import replace

from integrations.activity import Eviction, Role, Sighting, epoch, short_of, wanted
from integrations.causes import rank_of
from integrations.cluster.meta import Condition, Meta
from integrations.cluster.quantity import Amounts
from integrations.cluster.snapshot import Change
from integrations.dispatch import REMOTE
from integrations.kueue import api
from integrations.kueue.api import Workload
from integrations.kueue.model.ledger import reserved_usage
from integrations.kueue.model.requests import Requests
from integrations.kueue.multikueue.api import ORIGIN
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.reporting.deletions import DeletionClock, version_of
from integrations.kueue.simulation.shapes import encode_shape
from integrations.kueue.state import State
from integrations.kueue.waiting import messages
from integrations.kueue.waiting.rows import by_flavor
from integrations.report import Job, Ref, Report


class Sightings:
    """Makes the sightings of one poll."""

    def __init__(self, state: State, report: Report, multikueue: MultiKueue) -> None:
        self._state = state
        self._requests = Requests(state)
        self._multikueue = multikueue
        self._queues = {queue.name: queue for queue in report.queues if not queue.is_group}
        self._shapes: dict[int, bytes] = {}  # by the id of the pod sets, which the snapshot keeps alive

    def of_job(self, job: Job) -> Sighting | None:
        """A job of the report as it is now, with the cause that was worked out for it. None if it is not Kueue's."""
        workload = self._state.workloads_by_uid.get(job.key)
        if workload:
            sighting = self._of_workload(workload, job.ref, job.requests)
            if self._state.ownership.is_orphan(workload.metadata):
                sighting = replace(sighting, orphaned=True)
        elif self._is_held(job):
            sighting = Sighting(
                key=job.key,
                ref=job.ref,
                created=epoch(job.created),
                role="held",
                queue=job.queue,
                requests=job.requests,
            )
        else:
            return None
        if job.state != "waiting":
            return replace(sighting, cause="", guessed=False)
        queue = self._queues.get(job.queue)
        wants = job.holds or wanted(job.requests, job.asks, queue)
        facts = job.blockers[0].facts
        short = tuple(facts.get("short", ())) if REMOTE in facts else short_of(job, queue)
        return replace(sighting, cause=job.cause, guessed=False, wants=wants, short=short)

    def _is_held(self, job: Job) -> bool:
        """Whether the job waits without a Workload, and not only because Kueue has yet to get to it."""
        return job.workload is None and job.key in self._state.ownership.by_uid and job.cause != "not-yet-evaluated"

    def of_change(self, change: Change[Workload], clock: DeletionClock) -> Sighting:
        """A version of a Workload from between two polls. Its cause is guessed from Kueue's message."""
        workload = change.item
        written_at = epoch(change.written_at or change.received_at)
        requests = self._requests.shape(workload).total
        sighting = self._of_workload(workload, self._job_ref(workload.metadata), requests, written_at)
        message = messages.scheduler_says(workload)
        return replace(
            sighting,
            cause="admission-check-pending" if sighting.holds else _guess_cause(message),
            guessed=True,
            wants=sighting.holds or wanted(sighting.requests, (), self._queues.get(sighting.queue)),
            short=tuple(resource for resource in sighting.requests if f"quota for {resource} " in message),
            written_at=written_at,
            deleted_at=clock.deleted_at(change) if change.deleted else None,
        )

    def _of_workload(self, workload: Workload, ref: Ref, requests: Amounts, written_at: int | None = None) -> Sighting:
        """All that the Workload itself says."""
        meta = workload.metadata
        status = workload.status
        created = epoch(meta.creation_timestamp)
        reserved = status.condition("QuotaReserved", "True")
        finished = status.condition("Finished", "True")
        admission = status.admission if reserved else None
        eviction = self._eviction(workload)
        evicted_at = eviction.at if eviction else None
        # The conditions of the next attempt replace that of the release; the eviction's time is then the nearest.
        released_at = _time(status.condition("QuotaReserved", "False")) or evicted_at
        return Sighting(
            key=meta.uid,
            ref=ref,
            created=created,
            workload=meta.name,
            role=self._role(workload),
            version=version_of(meta),
            queue=self._state.queue_name_of(workload),
            priority=workload.spec.priority,
            requests=requests,
            local_queue=workload.spec.queue_name,
            shape=self._shape(workload),
            limit_seconds=workload.seconds_left,
            holds=by_flavor(reserved_usage(workload, admission)) if admission else (),
            reserved_at=(_time(reserved) or created) if admission else None,
            admitted_at=self._admitted_at(workload, written_at) if admission else None,
            was_evicted=bool(status.condition("Evicted") or status.scheduling_stats.evictions),
            eviction=eviction,
            released_at=released_at,
            preemptions=workload.preemptions,
            finished_at=(_time(finished) or epoch(self._state.now)) if finished else None,
            outcome=finished.reason if finished else "",
        )

    def _shape(self, workload: Workload) -> bytes:
        """The encoded pod sets. Equal ones are nearly always one object, so few are encoded."""
        pod_sets = workload.spec.pod_sets
        if id(pod_sets) not in self._shapes:
            self._shapes[id(pod_sets)] = encode_shape(pod_sets)
        return self._shapes[id(pod_sets)]

    def _job_ref(self, meta: Meta) -> Ref:
        """The job behind a Workload, which may have been deleted since."""
        ownership = self._state.ownership
        if current := self._state.workloads_by_uid.get(meta.uid):
            return ownership.ref_of(current.metadata)
        if not meta.owner_references:
            return Ref(meta.namespace, "Workload", meta.name)
        owner = meta.owner_references[0]
        live = ownership.by_uid.get(owner.uid)
        if live and live.meta.namespace == meta.namespace:
            return live.top.ref
        return Ref(meta.namespace, owner.kind, owner.name)

    def _role(self, workload: Workload) -> Role:
        """Whether the Workload is sent to a MultiKueue worker, is a copy that a manager sent here, or is neither."""
        if self._multikueue.is_delegated(workload):
            return "delegated"
        return "copy" if ORIGIN in workload.metadata.labels else "own"

    def _admitted_at(self, workload: Workload, written_at: int | None) -> int | None:
        """When the Workload was admitted, here or on a worker, or None if it is not."""
        status = workload.status
        created = epoch(workload.metadata.creation_timestamp)
        if status.holds("Admitted"):
            return _time(status.condition("Admitted")) or created
        if status.admission_checks and self._multikueue.taken_by(workload):  # an older release never admits it here
            return written_at or _time(status.condition("QuotaReserved")) or created
        return None

    def _eviction(self, workload: Workload) -> Eviction | None:
        """The eviction that the Workload's Evicted condition tells of, if that holds."""
        evicted = workload.status.condition("Evicted", "True")
        if evicted is None or evicted.last_transition_time is None:
            return None
        return Eviction(
            at=epoch(evicted.last_transition_time),
            reason=evicted.reason,
            preempted=evicted.reason == "Preempted",
            by=self._preemptor(workload),
        )

    def _preemptor(self, victim: Workload) -> Ref | None:
        """The job for which the victim was evicted, if Kueue's message names one that we can find."""
        workload_uid, job_uid = messages.preemptor_uids(victim)
        preemptor = self._state.workloads_by_uid.get(workload_uid) or self._seen_between_polls.get(workload_uid)
        if preemptor:
            return self._job_ref(preemptor.metadata)
        job = self._state.ownership.by_uid.get(job_uid)
        return job.top.ref if job and job_uid else None

    @cached_property
    def _seen_between_polls(self) -> dict[str, Workload]:
        """The Workloads that changed since the previous poll, by UID. A preemptor may have come and gone."""
        journal = self._state.snapshot.journals.get(api.WORKLOADS.key, [])
        return {change.item.metadata.uid: change.item for change in journal}


def _guess_cause(message: str) -> str:
    causes = messages.causes_in(message) - {"awaiting-preemption"}
    return min(causes, key=rank_of, default="not-yet-evaluated")


def _time(condition: Condition | None) -> int | None:
    return epoch(condition.last_transition_time) if condition and condition.last_transition_time else None
