"""Tries a change on a copy of the cluster, and lets the scheduler run."""

from collections.abc import Iterator, Set
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from integrations.cluster.edits import Edit
from integrations.cluster.meta import Object
from integrations.cluster.pods import Pod
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kinds.jobs import JobObject
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.jobs.frameworks import DEPLOYMENT
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.playout import Deadline, Playout
from integrations.kueue.model.quota import Node
from integrations.kueue.waiting.held import manifest_fault, stranded
from integrations.kueue.waiting.playing import play
from integrations.kueue.waiting.queued import Explanation, Queueing
from integrations.kueue.whatif.backlog import narrowed
from integrations.kueue.whatif.forecast import MAX_REPLICAS, Forecaster
from integrations.kueue.whatif.original import as_submitted
from integrations.kueue.whatif.rollout import Rollout, may_be_missing
from integrations.kueue.whatif.submission import Submission, workload_of
from integrations.report import Blocker, Job
from integrations.whatif import Nodes

TRIAL_SECONDS = 5  # for all the trials of one job


def play_out(
    queueing: Queueing, deadline: Deadline, near: Set[str] | None = None, rollout: Rollout | None = None
) -> Playout:
    """Runs the scheduler until nothing more starts, and leaves the ledger and the queues' heads as it would.

    Given the names of queues as `near`, it runs only in their cohort trees. A `rollout` goes as far as it can.
    """
    queues = _queues_in_play(queueing, near)
    playout = Playout()
    while True:
        play(queueing, queues, deadline, playout)
        has_advanced = rollout is not None and rollout.advance(queueing.ledger, playout)
        queueing.usage_changed()
        if not has_advanced:
            break
    heads = {queue.name: next(_still_waiting(queueing.line(queue.name), playout), None) for queue in queues}
    queueing.heads = {name: head for name, head in heads.items() if head}
    return playout


def _still_waiting(line: Iterator[Applicant], playout: Playout) -> Iterator[Applicant]:
    """A line, without the Workloads that have been admitted or withdrawn so far."""
    for applicant in line:
        uid = applicant.workload.metadata.uid
        if uid not in playout.admitted and uid not in playout.withdrawn:
            yield applicant


def _queues_in_play(queueing: Queueing, near: Set[str] | None) -> list[Node]:
    """The queues in the same cohort tree as any of the queues `near`, or with None every queue."""
    queues = queueing.ledger.forest.queues
    if near is None:
        return list(queues.values())
    roots = {queues[name].root for name in near if name in queues}
    return [queue for queue in queues.values() if queue.root in roots]


@dataclass
class TrialResult:
    """The cluster after one trial, and what then holds the job."""

    forecaster: Forecaster
    blockers: list[Blocker]  # none if the job starts
    uid: str = ""  # of the job's Workload in the trial
    playout: Playout = field(default_factory=Playout)
    queues: frozenset[str] = frozenset()  # the scheduler ran in the cohort trees of these


class Subject:
    """The waiting job that fixes are sought for. It runs their trials, in as much of the cluster as bears on it."""

    def __init__(self, forecaster: Forecaster, job: Job, deadline: Deadline | None = None) -> None:
        self.forecaster = forecaster
        self.state = forecaster.state
        self.job = job
        self.workload = self.state.workloads_by_uid.get(job.key)
        ownership = self.state.ownership
        owner = ownership.owner_of(self.workload.metadata) if self.workload else ownership.by_uid.get(job.key)
        self.top: Live | None = owner.top if owner else None  # the top-level object, unless it is a bare Workload
        self._results: dict[str, TrialResult] = {}
        self._unchanged: dict[frozenset[str], Playout] = {}
        self._deadline = deadline or Deadline(TRIAL_SECONDS)

    @cached_property
    def queueing(self) -> Queueing:
        """The queues that bear on the job, as they stand."""
        return self.forecaster.queueing_of_part(self._snapshot)

    @property
    def ledger(self) -> Ledger:
        return self.queueing.ledger

    @cached_property
    def submission(self) -> Submission | None:
        """The object that the job's owner would change, if it was read."""
        if self.top is None:
            return Submission(api.WORKLOADS.kind, self.workload, None) if self.workload else None
        if self.top.item and self.top.framework:
            return as_submitted(Submission(self.top.kind, self.top.item, self.top.framework), self.workload)
        return None

    @property
    def resource(self) -> Resource[Any]:
        """The kind of the object that the job's owner would change."""
        return self.top.framework.resource if self.top and self.top.framework else api.WORKLOADS

    @property
    def deployment(self) -> JobObject | None:
        """The job's top-level object, if that is a Deployment."""
        if self.submission and self.submission.framework is DEPLOYMENT and isinstance(self.submission.item, JobObject):
            return self.submission.item
        return None

    @cached_property
    def running_pods(self) -> list[Pod]:
        """The pods of the whole job that run, and are not already being deleted."""
        pods = self.top.pods if self.top else []
        return [pod for pod in pods if pod.status.phase == "Running" and not pod.metadata.deletion_timestamp]

    @cached_property
    def explanation(self) -> Explanation | None:
        """How the scheduler would weigh the job now. None unless it has a Workload that waits for quota."""
        if self.workload is None or not self.workload.pending:
            return None
        return self.queueing.explain(self.workload, thorough=True)

    @property
    def cluster_queue(self) -> ClusterQueue | None:
        return self.state.cluster_queue(self.job.queue)

    @property
    def workload_uids(self) -> set[str]:
        """The UIDs of all the job's Workloads. Some kinds have one for each replica."""
        if self.top is None:
            return {self.job.key}
        return {meta.uid for member in self.top.family for meta in member.workloads}

    @cached_property
    def baseline(self) -> TrialResult:
        """What happens if nothing is changed."""
        return self.attempt(None)

    @property
    def tried(self) -> int:
        """How many changes have been tried. The baseline is not one."""
        return len(self._results.keys() - {""})

    def unchanged(self, queues: frozenset[str]) -> Playout:
        """What the scheduler does in the cohort trees of these queues if nothing is changed."""
        if queues not in self._unchanged:
            self._unchanged[queues] = play_out(self._forecaster_of(self._snapshot).queueing, self._deadline, queues)
        return self._unchanged[queues]

    def nodes_behind(self, result: TrialResult) -> Nodes:
        """Whether nodes have room for the job in a trial, after those that left or were admitted before it."""
        playout = result.playout
        decision = playout.admitted.get(result.uid)
        if decision is None:
            return "unknown"
        turn = list(playout.admitted).index(result.uid)
        earlier = list(playout.admitted.values())[:turn]
        own_holders = self.ledger.holders.get(self.job.queue, {})
        withdrawn = [holder for holder in own_holders if holder.workload.metadata.uid in playout.withdrawn]
        gone = [*playout.preempted, *withdrawn]
        return self.forecaster.node_room.room_for(result.forecaster.ledger, decision, gone, earlier)

    def attempt(self, edit: Edit | None) -> TrialResult:
        """Makes the edit and runs the scheduler, once for each distinct edit."""
        key = repr((edit.resource.key, id(edit.before), edit.fields, edit.from_file)) if edit else ""
        if key not in self._results:
            self._results[key] = self._attempt(edit)
        return self._results[key]

    @cached_property
    def _snapshot(self) -> Snapshot:
        return narrowed(self.state, self.job)

    def _attempt(self, edit: Edit | None) -> TrialResult:
        """Makes the edit, if any, in a copy of the snapshot, and says what then becomes of the job."""
        snapshot = edit.apply(self._snapshot) if edit else self._snapshot
        workload = self._workload_in(snapshot)
        if edit and self.submission and edit.before is self.submission.item:
            return self._with_job_edited(snapshot, workload, edit)
        if workload is None:
            return self._submit_again(snapshot, None)
        return self._run(snapshot, workload)

    def _workload_in(self, snapshot: Snapshot) -> Workload | None:
        if self.workload is None:
            return None
        return snapshot.get(api.WORKLOADS, self.workload.metadata.name, self.workload.metadata.namespace)

    def _with_job_edited(self, snapshot: Snapshot, workload: Workload | None, edit: Edit) -> TrialResult:
        """Tries an edit to the job itself, which submits it again, rolls it out, or moves it to another queue."""
        if self.deployment and not edit.from_file:
            return self._with_deployment_edited(snapshot, workload, self.deployment, edit.after)
        if workload is None or edit.from_file or self.job.cause == "on-hold":
            return self._submit_again(snapshot, edit.after)
        if self.top:  # only its queue label was changed, and Kueue copies that to the Workload
            queue_name = self.state.settings.queue_of(edit.after.metadata)
            workload = replace(workload, spec=replace(workload.spec, queue_name=queue_name))
        return self._run(snapshot, workload)

    def _with_deployment_edited(
        self, snapshot: Snapshot, workload: Workload | None, before: JobObject, after: JobObject
    ) -> TrialResult:
        """Tries an edit to a live Deployment, which begins a rollout or changes the pace of the one under way."""
        spec = after.spec
        least_available = spec.replicas - may_be_missing(spec)
        has_new_pods = spec.template != before.spec.template or after.metadata.labels != before.metadata.labels
        if has_new_pods or workload is None:
            is_gradual = spec.strategy.type != "Recreate"
            return self._submit_again(snapshot, after, least_available if is_gradual else None)
        current = self._uids_of_revision(workload)
        copies = _copies(workload, min(spec.replicas, MAX_REPLICAS) - len(current), self.state.now)
        rollout = Rollout(
            old=frozenset(self._unfinished_uids - current),
            new=frozenset(current | {copy.metadata.uid for copy in copies}),
            least_available=least_available,
        )
        return self._run(_with_workloads(snapshot, copies, without=set()), workload, rollout)

    def _uids_of_revision(self, workload: Workload) -> set[str]:
        """The UIDs of the unfinished Workloads whose pods are of the same ReplicaSet as this one's."""
        pod = self.state.ownership.owner_of(workload.metadata)
        members = pod.parent.family if pod and pod.parent else []
        return {meta.uid for member in members for meta in member.workloads} & self._unfinished_uids

    @cached_property
    def _unfinished_uids(self) -> set[str]:
        workloads = self.state.workloads_by_uid
        return {uid for uid in self.workload_uids if uid in workloads and not workloads[uid].finished}

    def _submit_again(self, snapshot: Snapshot, edited: Object | None, keeping: int | None = None) -> TrialResult:
        """Treats the job, or its edited form, as new: Kueue judges it and makes its Workloads afresh.

        The old ones go at once, or in a rollout only as far as `keeping` this many replicas allows.
        """
        forecaster = Forecaster(self.state.with_snapshot(snapshot))
        if self.submission is None:
            return TrialResult(forecaster, list(self.job.blockers))
        submission = Submission(self.submission.kind, edited or self.submission.item, self.submission.framework)
        judgement = forecaster.judge(submission)
        if judgement.verdict != "managed":
            return TrialResult(forecaster, [stranded(judgement)])
        if submission.framework and (fault := manifest_fault(forecaster.state, submission.framework, submission.item)):
            return TrialResult(forecaster, [fault])
        queue_name = forecaster.queue_name(submission, judgement)
        workload = workload_of(forecaster.state, submission, queue_name, "resubmitted")
        if not workload.spec.pod_sets:
            return TrialResult(forecaster, [Blocker.of("unknown", "pods-unknown", action="owner")])
        return self._replace_workloads(snapshot, workload, submission.replicas, keeping)

    def _replace_workloads(
        self, snapshot: Snapshot, workload: Workload, replicas: int, keeping: int | None
    ) -> TrialResult:
        """Runs the scheduler with a new Workload for each replica, in place of the old ones.

        The one that is followed sorts after its copies, so it starts only if they all do.
        """
        copies = _copies(workload, min(replicas, MAX_REPLICAS) - 1, self.state.now)
        old = self._unfinished_uids
        gone = old
        rollout = None
        if keeping is not None:
            waiting = sorted(uid for uid in old if self.state.workloads_by_uid[uid].pending)
            gone = set(waiting[: max(0, len(old) - keeping)])
            new = frozenset(each.metadata.uid for each in (workload, *copies))
            rollout = Rollout(old=frozenset(old - gone), new=new, least_available=keeping)
        result = self._run(_with_workloads(snapshot, copies, without=gone), workload, rollout)
        result.playout.withdrawn |= gone
        return result

    def _forecaster_of(self, snapshot: Snapshot) -> Forecaster:
        """A model of a changed cluster, which uses again what it can of the real one's."""
        same_flavors = snapshot.source(api.FLAVORS) is self.state.snapshot.source(api.FLAVORS)
        forecaster = Forecaster(self.state.with_snapshot(snapshot), self.queueing if same_flavors else None)
        forecaster.state.ownership = self.state.ownership  # who owns what does not change, and is slow to work out
        return forecaster

    def _run(self, snapshot: Snapshot, workload: Workload, rollout: Rollout | None = None) -> TrialResult:
        """Lets the scheduler run with this Workload in the cluster, and says what became of it.

        It runs where the job is now as well as where it goes, since leaving a queue can start others there.
        """
        if snapshot.get(api.WORKLOADS, workload.metadata.key) is not workload:
            snapshot = snapshot.with_object(api.WORKLOADS, workload)
        forecaster = self._forecaster_of(snapshot)
        queues = frozenset((self.job.queue, forecaster.state.queue_name_of(workload)))
        playout = play_out(forecaster.queueing, self._deadline, queues, rollout)
        if snapshot is self._snapshot:
            self._unchanged[queues] = playout
        uid = workload.metadata.uid
        blockers: list[Blocker] = []
        if uid not in playout.admitted:
            explanation = forecaster.queueing.explain(workload, thorough=True)
            blockers = explanation.blockers or [Blocker.of("unknown", "disagrees", action="wait")]
        return TrialResult(forecaster=forecaster, blockers=blockers, uid=uid, playout=playout, queues=queues)


def _copies(workload: Workload, count: int, now: datetime) -> list[Workload]:
    """Workloads like this one, for further replicas that are made now."""
    copies = []
    for index in range(1, count + 1):
        name = f"replica/{index}"
        meta = replace(workload.metadata, name=name, uid=name, creation_timestamp=now)
        copies.append(Workload(meta, workload.spec))
    return copies


def _with_workloads(snapshot: Snapshot, added: list[Workload], *, without: set[str]) -> Snapshot:
    """A copy of the snapshot with more Workloads, and without those that have these UIDs."""
    present = snapshot.source(api.WORKLOADS).items
    workloads = {key: item for key, item in present.items() if item.metadata.uid not in without}
    workloads |= {workload.metadata.key: workload for workload in added}
    return snapshot.with_keyed(api.WORKLOADS, workloads)
