"""What would happen to a job that is submitted now."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from msgspec.structs import replace

from integrations.causes import stage_of
from integrations.cluster.objects import PRIORITY_CLASSES
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import labels
from integrations.kueue.api import WORKLOAD_PRIORITIES, Workload
from integrations.kueue.coverage.live import LiveVerdicts
from integrations.kueue.coverage.rules import Rules
from integrations.kueue.jobs.frameworks import JOB, POD, Hold
from integrations.kueue.jobs.ownership import group_name
from integrations.kueue.model.anti_affinity import PodLabels
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.nodes import NodeRoom
from integrations.kueue.model.scheduler import Decision, all_victims, as_holder, depends_on_timing
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.reporting.queues import queue_row
from integrations.kueue.setup.understood import has_unknown_annotation
from integrations.kueue.simulation.shapes import encode_shape
from integrations.kueue.state import State
from integrations.kueue.waiting.caveats import UNMODELLED, caveats_for
from integrations.kueue.waiting.held import manifest_fault
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.reasons import choices, holding
from integrations.kueue.whatif.resource_quotas import NamespaceQuotas, PodGroup
from integrations.kueue.whatif.submission import Submission, workload_of
from integrations.progress import checkpoint
from integrations.report import Blocker, Job, Judgement, Ref
from integrations.whatif import Forecast, Note, Outcome, Placed

MAX_REPLICAS = 200  # weighed one by one; more are not simulated
MAX_ROUNDS = 5  # of preemption for one Workload
_JOB_NAME_LABELS = ("job-name", "batch.kubernetes.io/job-name")


class _Admissions:
    """Admits a Workload once for each replica, preempting as Kueue would. It changes the ledger until `undo`."""

    def __init__(self, queueing: Queueing, workload: Workload, replicas: int) -> None:
        self._queueing = queueing
        self._ledger = queueing.ledger
        self._workload = workload
        self._wanted = min(max(1, replicas), MAX_REPLICAS)
        self._entered: list[Holder] = []
        self.explanation = queueing.explain(workload, thorough=True)  # of the replica that was weighed last
        self.started: list[Decision] = []
        self.victims: list[Holder] = []
        self.victims_race = False  # who is preempted depends on timing
        applicant = self.explanation.applicant
        self.may_be_held_up = False  # by a job ahead that Kueue retries for ever
        if applicant and not self.explanation.blockers:
            self.may_be_held_up = queueing.may_never_be_tried(applicant)

    def run(self) -> None:
        """Stops when every replica has started, or one cannot. The last one is not entered in the ledger."""
        for _ in range(self._wanted * MAX_ROUNDS):
            checkpoint()
            decision = self.explanation.decision
            if self.explanation.blockers or decision is None:
                return
            self._preempt_for(decision)
            if decision.admitted:
                self.started.append(decision)
                if len(self.started) == self._wanted:
                    return
                holder = as_holder(self._ledger, decision)
                self._entered.append(holder)
                self._ledger.enter(holder)
            # A preemptor is not tied to its flavor: once its victims have gone it is weighed afresh.
            self._queueing.usage_changed()
            self.explanation = self._queueing.explain(self._workload, thorough=True)

    def enter_last(self) -> None:
        """Enters the last replica in the ledger too, if they all started."""
        if len(self.started) == self._wanted:
            holder = as_holder(self._ledger, self.started[-1])
            self._entered.append(holder)
            self._ledger.enter(holder)
            self._queueing.usage_changed()

    def undo(self) -> None:
        for holder in self.victims:
            self._ledger.enter(holder)
        for holder in self._entered:
            self._ledger.leave(holder)
        if self._entered or self.victims:
            self._queueing.usage_changed()

    @property
    def outcome(self) -> Outcome:
        if self.victims:
            return "preempts"
        return "admitted" if len(self.started) == self._wanted else "waits"

    def _preempt_for(self, decision: Decision) -> None:
        victims = all_victims(self._ledger, decision)
        if not self.victims_race and depends_on_timing(self._ledger, decision.applicant, victims):
            self.victims_race = True
        for victim in victims:
            self._ledger.leave(victim)
            self.victims.append(victim)


class Forecaster:
    """Answers questions about jobs that do not exist yet.

    It changes its ledger while it works and puts it back, so it serves one thread at a time.
    """

    def __init__(self, state: State, like: Queueing | None = None) -> None:
        """`like` is the queueing of a similar state, whose work on requests can be used again."""
        self.state = state.with_snapshot(state.snapshot)  # a copy that takes the scheduler to be running
        self._like = like

    @cached_property
    def queueing(self) -> Queueing:
        return Queueing(self.state, self._like)

    def queueing_of_part(self, part: Snapshot) -> Queueing:
        """The queues in a part of this cluster. What the first part learns of requests serves the later ones."""
        state = self.state.with_snapshot(part)
        state.ownership = self.state.ownership
        queueing = Queueing(state, self._like)
        self._like = self._like or queueing
        return queueing

    @property
    def ledger(self) -> Ledger:
        return self.queueing.ledger

    @cached_property
    def verdicts(self) -> LiveVerdicts:
        return LiveVerdicts(self.state, Rules(self.state))

    @cached_property
    def node_room(self) -> NodeRoom:
        return NodeRoom(self.state)

    def judge(self, submission: Submission) -> Judgement:
        """Whether Kueue would manage the job. It always manages a bare Workload."""
        if submission.framework is None:
            return Judgement("managed")
        return self.verdicts.as_new(submission.framework, submission.item)

    def queue_name(self, submission: Submission, judgement: Judgement) -> str:
        """The LocalQueue that the job would go to."""
        item = submission.item
        if isinstance(item, Workload):
            return item.spec.queue_name
        if "default-queue" in judgement.rules:
            return labels.DEFAULT_QUEUE
        if "judged-as-pods" in judgement.rules:
            return self.state.settings.queue_of(submission.roles[0].template.metadata)
        return self.state.settings.queue_of(item.metadata)

    def forecast(self, submission: Submission) -> Forecast:
        state = self.state
        meta = submission.item.metadata
        judgement = self.judge(submission)
        job = Job(
            key="",
            ref=Ref(meta.namespace, submission.kind, meta.name),
            state="waiting",
            created=state.now,
            since=state.now,
            local_queue=self.queue_name(submission, judgement),
        )
        if judgement.verdict != "managed":
            return Forecast(judgement.verdict, job, judgement)
        if submission.framework and (fault := manifest_fault(state, submission.framework, submission.item)):
            return Forecast("waits", replace(job, blockers=(fault,)), judgement)
        workload = workload_of(state, submission, job.local_queue, "forecast")
        if not workload.spec.pod_sets:
            blocker = Blocker.of("unknown", "pods-unknown", action="owner")
            return Forecast("unknown", replace(job, blockers=(blocker,)), judgement)
        shape = self.ledger.requests.shape(workload)
        job = replace(
            job,
            queue=state.queue_name_of(workload),
            priority=workload.spec.priority,
            pod_count=sum(demand.count for demand in shape.demands),
            requests=shape.total,
        )
        admissions = _Admissions(self.queueing, workload, submission.replicas)
        try:
            forecast = self._weigh(submission, job, judgement, admissions)
        finally:
            admissions.undo()
        forecast = _with_resource_quotas(state, forecast, submission, workload, admissions.victims)
        if forecast.outcome == "waits":
            with suppress(OverflowError, UnicodeEncodeError):  # what only a hand-written manifest can hold
                forecast = replace(forecast, shape=encode_shape(workload.spec.pod_sets))
        return forecast.in_doubt(_doubts(forecast.job))

    @contextmanager
    def having_started(self, submission: Submission, queue: str) -> Iterator[None]:
        """Lets the job take its quota in the LocalQueue `queue`, so that forecasts in this context come after it."""
        workload = workload_of(self.state, submission, queue, f"earlier-{id(submission)}")
        admissions = _Admissions(self.queueing, workload, submission.replicas)
        try:
            admissions.run()
            admissions.enter_last()
            yield
        finally:
            admissions.undo()

    def _weigh(self, submission: Submission, job: Job, judgement: Judgement, admissions: _Admissions) -> Forecast:
        """Runs the admissions, and describes how they ended while the ledger still shows it."""
        first_decision = admissions.explanation.decision
        flavor_choices = tuple(choices(self.ledger, first_decision)) if first_decision else ()
        admissions.run()
        explanation = admissions.explanation
        codes = _admission_caveats(self.state, admissions) + _manifest_caveats(self.state, submission)
        caveats = tuple(dict.fromkeys(codes))
        cluster_queue = self.state.cluster_queue(job.queue)
        forecast = Forecast(
            outcome=admissions.outcome,
            job=replace(job, asks=explanation.asks, blockers=tuple(explanation.blockers), caveats=caveats),
            judgement=judgement,
            queue=queue_row(self.ledger, cluster_queue) if cluster_queue else None,
            victims=tuple(holding(self.ledger, victim) for victim in admissions.victims),
            choices=flavor_choices,
            replicas=submission.replicas,
            replicas_started=len(admissions.started),
        )
        if forecast.job.cause == "unknown":
            return replace(forecast, outcome="unknown")
        started = admissions.started
        if not started:
            return forecast
        outlook = self.node_room.outlook(self.ledger, started, admissions.victims, _pod_labels(submission))
        if outlook.nodes == "free":  # which is said only where the pods' anti-affinity has been followed in full
            caveats = tuple(code for code in caveats if code != "pod-affinity")
        return replace(
            forecast,
            job=replace(forecast.job, caveats=caveats),
            pod_sets=_placed(started[0]),
            borrows=any(decision.assignment.level for decision in started),
            nodes=outlook.nodes,
            nodes_note=outlook.note,
        )


def _doubts(job: Job) -> list[str]:
    """The job's caveats that could change its outcome. None can if it never gets as far as being weighed."""
    if stage_of(job.cause) in ("not-managed", "not-queued") or job.cause == "namespace-not-allowed":
        return []
    return [code for code in job.caveats if code in UNMODELLED]


def _pod_labels(submission: Submission) -> PodLabels:
    """The labels that each pod set's pods are known to get: their template's, and those with a Job's name."""
    added = dict.fromkeys(_JOB_NAME_LABELS, submission.item.metadata.name) if submission.kind == JOB.kind else {}
    return {role.name: role.template.metadata.labels | added for role in submission.roles}


def _with_resource_quotas(
    state: State, forecast: Forecast, submission: Submission, workload: Workload, victims: list[Holder]
) -> Forecast:
    """Adds what the namespace's ResourceQuotas would refuse: now if the job starts, and otherwise at any time."""
    if MultiKueue(state).delegates(state.cluster_queue(forecast.job.queue)):  # its pods are made in another cluster
        return forecast
    quotas = NamespaceQuotas(state, workload.metadata.namespace)
    pods = _pod_groups(forecast, workload)
    # A kind that is not suspended has its pods before Kueue sees it, and so before any victim has gone.
    pods_come_first = submission.framework is not None and submission.framework.hold is not Hold.SUSPEND
    note = Note("unread") if quotas.has_unread else None
    if pods_come_first:
        refusals = quotas.refusals(pods, leaving=[])
        note = Note("created-first") if refusals else note
    elif forecast.replicas_started:
        leaving = [pod for victim in victims for pod in state.ownership.pods_of(victim.workload)]
        refusals = quotas.refusals(pods, leaving)
    else:
        refusals = [refusal for refusal in quotas.refusals(pods, leaving=[]) if refusal.is_lasting]
    return replace(forecast, quota_refusals=tuple(refusals), quota_note=note)


def _pod_groups(forecast: Forecast, workload: Workload) -> list[PodGroup]:
    """The pods that all the job's replicas would have: as many as are admitted, or else the fewest that could be."""
    admitted = {placed.name: placed.count for placed in forecast.pod_sets}
    groups = []
    for pod_set in workload.spec.pod_sets:
        pods = admitted.get(pod_set.name, pod_set.min_count or pod_set.count)
        groups.append(PodGroup(pod_set.template.spec, pods * forecast.replicas))
    return groups


def _placed(decision: Decision) -> tuple[Placed, ...]:
    assignment = decision.assignment
    return tuple(
        Placed(name=demand.name, count=count, asked=demand.count, flavors=assignment.flavors_of(demand))
        for demand, count in zip(decision.applicant.shape.demands, assignment.counts, strict=True)
    )


def _admission_caveats(state: State, admissions: _Admissions) -> list[str]:
    """The codes for what could make Kueue decide otherwise, or later."""
    caveats = list(caveats_for(state, admissions.explanation.applicant))
    if admissions.may_be_held_up:
        caveats.append("never-parked")
    if admissions.victims_race:
        caveats.append("victims-race")
    if admissions.started:
        first = admissions.started[0]
        if first.checks:
            caveats.append("checks-follow")
        if any(need.may_not_resume for need in first.assignment.needs):
            caveats.append("later-flavor")
    return caveats


def _manifest_caveats(state: State, submission: Submission) -> list[str]:
    """The codes for what had to be assumed in making a Workload of the manifest."""
    caveats = []
    knows_priorities = state.snapshot.complete(PRIORITY_CLASSES) and state.snapshot.complete(WORKLOAD_PRIORITIES)
    if submission.framework and not knows_priorities:
        caveats.append("priority-unread")
    if submission.framework is POD and group_name(submission.item.metadata):
        caveats.append("group-assumed")
    if submission.replicas > MAX_REPLICAS:
        caveats.append("replicas-capped")
    if any(has_unknown_annotation(role.template.metadata.annotations) for role in submission.roles):
        caveats.append("unknown-annotation")
    return caveats
