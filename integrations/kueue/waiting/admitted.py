"""Why a Workload that holds quota is not running."""

from collections import Counter
from datetime import datetime, timedelta
from functools import cached_property

from integrations.absences import Absences
from integrations.causes import Action
from integrations.cluster.objects import PODS
from integrations.cluster.pods import STARTING, VOLUME_FAULTS, Pod
from integrations.kinds.jobs import JobObject
from integrations.kueue import labels
from integrations.kueue.api import WORKLOADS, Admission, Workload
from integrations.kueue.coverage.live import is_suspended
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.waiting.checks import PendingChecks
from integrations.kueue.waiting.evictions import stuck_eviction
from integrations.kueue.waiting.misplaced import Misplacements
from integrations.kueue.waiting.pod_groups import has_unadmitted_role, kept_by_finalizer, missing_replacements
from integrations.kueue.waiting.terminating import stuck_terminating
from integrations.kueue.waiting.unqueued import unread
from integrations.report import Blocker, PodSummary

SLOW_START = timedelta(minutes=10)
_IMAGE_FAULTS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull", "ImageInspectError")
_START_FAULT_EVENTS = (*VOLUME_FAULTS, "FailedCreatePodSandBox")
# By the variant of `pods-unschedulable`. For any other it is the admin.
_WHO_FINDS_A_NODE: dict[str, Action] = {
    "fragmented": "wait",
    "full": "wait",
    "unbacked": "wait",
    "tied-full": "wait",
    "other-flavor": "owner",
    "tied-refused": "owner",
}
_ELASTIC_GATE = labels.ELASTIC_JOB  # the gate has the annotation's name


def pod_summary(pod: Pod) -> PodSummary:
    state, message = _pod_state(pod)
    return PodSummary(name=pod.metadata.name, state=state, node=pod.spec.node_name, message=message)


def _pod_state(pod: Pod) -> tuple[str, str]:
    """A word for how far a pod has come, and the message that goes with it."""
    phase = pod.status.phase
    if pod.metadata.deletion_timestamp and not pod.ended:
        return "Terminating", ""
    if pod.spec.gates and not pod.ended:
        return "Gated", ", ".join(pod.spec.gates)
    unscheduled = None if pod.spec.node_name else pod.status.condition("PodScheduled", "False")
    if unscheduled:
        return unscheduled.reason or phase, unscheduled.message
    waiting = next(iter(pod.waits_on), None)
    if waiting and not pod.ended:
        return waiting.reason or phase, waiting.message
    return phase, ""


def admitted_counts(admission: Admission) -> dict[str, int]:
    """How many pods were admitted, for each pod set whose assignment says."""
    assignments = admission.pod_set_assignments
    return {assignment.name: assignment.count for assignment in assignments if assignment.count is not None}


class Admitted:
    """Finds what keeps Workloads that hold quota from running: their admission checks, or their pods."""

    def __init__(self, ledger: Ledger, absences: Absences) -> None:
        self._ledger = ledger
        self._state = ledger.state
        self._absences = absences
        self._multikueue = MultiKueue(ledger.state)
        self._misplacements = Misplacements(ledger)
        self._checks = PendingChecks(ledger.state)

    def blockers(self, workload: Workload, admission: Admission, pods: list[Pod]) -> list[Blocker]:
        """What keeps a Workload that holds quota from running or, once it is evicted, from leaving."""
        status = workload.status
        if status.holds("Evicted"):
            stuck = stuck_terminating(self._state, pods, wanted=len(pods))
            if stuck is None and not self._multikueue.is_delegated(workload):
                stuck = stuck_eviction(self._state, workload, pods)
            return [stuck] if stuck else []
        if not status.holds("Admitted"):
            return [self._checks.blocker(workload, admission)]
        owner = self._state.ownership.owner_of(workload.metadata)
        if self._multikueue.is_delegated(workload) or owner is None or self._state.ownership.is_gone(owner):
            return []
        if _is_refused_by_operator(owner):
            return [Blocker.of("pods-not-created", "invalid", action="owner")]
        if suspended := self._still_suspended(workload, owner):
            return [suspended]
        if not self._state.snapshot.source(PODS).known:
            return [unread(PODS.kind)] if status.condition("PodsReady", "False") else []
        return self._pod_blockers(workload, admission, owner, pods)

    def _still_suspended(self, workload: Workload, owner: Live) -> Blocker | None:
        """The blocker for an admitted job that Kueue has not resumed. Its operator is right to make no pods."""
        if not is_suspended(owner.item):
            return None
        if not self._absences.confirmed(f"resumption {workload.metadata.uid}", self._admitted_at(workload)):
            return None
        variant = "controller-down" if self._state.install.is_down else "suspended"
        return Blocker.of("pods-not-created", variant, action="admin")

    def _pod_blockers(self, workload: Workload, admission: Admission, owner: Live, pods: list[Pod]) -> list[Blocker]:
        """A blocker for each stage at which some of an admitted Workload's pods are stuck."""
        admitted_at = self._admitted_at(workload)
        gated, without_node, on_node = _pending_by_stage(pods)
        not_created = self._not_created(workload, admission, owner, pods, admitted_at)
        kept = kept_by_finalizer(workload, pods)
        stoppable = [pod for pod in pods if pod not in kept] if kept else pods
        blockers = (
            not_created or missing_replacements(self._state, workload, pods),
            self._gated(workload, self._less_growth(workload, owner, gated), admitted_at),
            self._unschedulable(workload, admission, without_node),
            self._not_starting(on_node),
            stuck_terminating(self._state, stoppable, _pods_wanted(workload, admission)),
            unread(PODS.kind) if self._has_malformed_pod(owner) else None,
        )
        return [blocker for blocker in blockers if blocker]

    def _admitted_at(self, workload: Workload) -> datetime:
        condition = workload.status.condition("Admitted")
        if condition and condition.last_transition_time:
            return condition.last_transition_time
        return self._state.now

    def _has_malformed_pod(self, owner: Live) -> bool:
        malformed = self._state.snapshot.source(PODS).malformed
        if not malformed:
            return False
        return any(member.kind == PODS.kind and member.meta.key in malformed for member in owner.family)

    def _not_created(
        self, workload: Workload, admission: Admission, owner: Live, pods: list[Pod], admitted_at: datetime
    ) -> Blocker | None:
        """The blocker for a job that has made too few pods, if it has."""
        wanted = _pods_wanted(workload, admission)
        if not _has_too_few_pods(workload, owner, pods, wanted) or self._pods_may_be_hidden(owner):
            return None
        if not self._absences.confirmed(f"pods {workload.metadata.uid}", admitted_at):
            return None
        facts = {"made": len(pods), "pods": wanted}
        refusal = self._creation_refusal(owner)
        if "quota" in refusal:
            return Blocker.of("pods-not-created", "resource-quota", facts=facts, action="admin")
        if refusal:
            return Blocker.of("pods-not-created", "refused", facts=facts, action="owner")
        return Blocker.of("pods-not-created", facts=facts, action="admin")

    def _creation_refusal(self, owner: Live) -> str:
        """What the API server said when it refused to create a job's pods, if it did."""
        for member in owner.family:
            for event in self._state.events_by_uid.get(member.meta.uid, []):
                if event.reason == "FailedCreate":
                    return event.message
        return ""

    def _pods_may_be_hidden(self, owner: Live) -> bool:
        """Whether pods were not read, or were cut off from their job: a JobSet's, say, when Jobs are forbidden."""
        source = self._state.snapshot.source(PODS)
        namespace = owner.meta.namespace
        if not source.current or any(pod.metadata.namespace == namespace for pod in source.malformed.values()):
            return True
        return namespace in self._namespaces_with_unread_owners and owner.kind != "Job"

    @cached_property
    def _namespaces_with_unread_owners(self) -> set[str]:
        """Namespaces with something whose owner is of a job kind, but was not read."""
        tops = self._state.ownership.tops
        return {top.meta.namespace for top in tops if top.framework and top.item is None and top.children}

    def _less_growth(self, workload: Workload, owner: Live, gated: list[Pod]) -> list[Pod]:
        """The gated pods, less those that wait for an elastic job's next slice, whose own row says why."""
        if not gated:
            return gated
        for meta in owner.workloads:
            other = self._state.snapshot.get(WORKLOADS, meta.name, meta.namespace)
            replaced = self._ledger.replaced_slice(other) if other and other.pending else None
            if replaced and replaced.workload is workload:
                return [pod for pod in gated if _ELASTIC_GATE not in pod.spec.gates]
        return gated

    def _gated(self, workload: Workload, pods: list[Pod], admitted_at: datetime) -> Blocker | None:
        """The blocker for pods with another controller's scheduling gate, or with one that Kueue is slow to lift."""
        gates = sorted({gate for pod in pods for gate in pod.spec.gates})
        foreign = [gate for gate in gates if not gate.startswith(f"{labels.GROUP}/")]
        if foreign:
            return Blocker.of("pods-gated", facts={"names": foreign, "count": len(pods)})
        if has_unadmitted_role(workload, pods):
            return Blocker.of("pods-gated", "other-role", facts={"count": len(pods)}, action="owner")
        if gates == [labels.TOPOLOGY_GATE] and (left_out := _left_out_of_slices(workload)):
            return Blocker.of("pods-gated", "slices", facts={"count": len(pods), **left_out}, action="owner")
        if gates and self._absences.confirmed(f"gates {workload.metadata.uid}", admitted_at):
            return Blocker.of("pods-gated", "own-gate", facts={"names": gates, "count": len(pods)}, action="admin")
        return None

    def _unschedulable(self, workload: Workload, admission: Admission, pods: list[Pod]) -> Blocker | None:
        """The blocker for pods that have no node, if the scheduler has refused them or is slow to try."""
        refused = [pod for pod in pods if pod.status.condition("PodScheduled", "False")]
        if refused:
            variant, facts = self._misplacements.explain(refused[0], workload, admission)
            action = _WHO_FINDS_A_NODE.get(variant, "admin")
            return Blocker.of("pods-unschedulable", variant, facts={**facts, "count": len(refused)}, action=action)
        if pods and self._is_slow(pods[0]):
            return Blocker.of("pods-unschedulable", "untried", facts={"count": len(pods)})
        return None

    def _not_starting(self, pods: list[Pod]) -> Blocker | None:
        """The blocker for pods that have a node and do not start, with their commonest reason."""
        reasons = Counter(reason for pod in pods if (reason := self._start_fault(pod)) is not None)
        if not reasons:
            return None
        [(commonest, _)] = reasons.most_common(1)
        variant = ""
        if commonest in _IMAGE_FAULTS:
            variant = "image"
        elif commonest in VOLUME_FAULTS:
            variant = "volume"
        return Blocker.of("pods-not-starting", variant, facts={"name": commonest, "count": reasons.total()})

    def _start_fault(self, pod: Pod) -> str | None:
        """Why a pod that has a node does not start, or None if it may yet do so by itself."""
        reasons = [waiting.reason for waiting in pod.waits_on]
        for reason in reasons:
            if reason not in STARTING:
                return reason
        for event in self._state.events_by_uid.get(pod.metadata.uid, []):
            if event.reason in _START_FAULT_EVENTS:
                return event.reason
        if "ContainerCreating" in reasons and self._is_slow(pod):
            return "ContainerCreating"
        return None

    def _is_slow(self, pod: Pod) -> bool:
        return self._state.clock.is_older(pod.metadata.creation_timestamp, SLOW_START)


def _is_refused_by_operator(owner: Live) -> bool:
    """Whether KubeRay has found a RayJob invalid. Older releases of Kueue leave its quota with it."""
    return isinstance(owner.item, JobObject) and owner.item.status.job_deployment_status == "ValidationFailed"


def _pending_by_stage(pods: list[Pod]) -> tuple[list[Pod], list[Pod], list[Pod]]:
    """The pending pods that are gated, those that wait for a node, and those that have one."""
    pending = [pod for pod in pods if pod.status.phase == "Pending" and not pod.metadata.deletion_timestamp]
    gated = [pod for pod in pending if pod.spec.gates]
    without_node = [pod for pod in pending if not (pod.spec.gates or pod.spec.node_name)]
    on_node = [pod for pod in pending if pod.spec.node_name]
    return gated, without_node, on_node


def _left_out_of_slices(workload: Workload) -> dict[str, int] | None:
    """Facts on a pod set that Kueue has admitted whole, but placed only as far as it makes whole slices."""
    sliced = {pod_set.name for pod_set in workload.spec.pod_sets if pod_set.topology_request.slices}
    for assigned in workload.reservation.pod_set_assignments if workload.reservation else ():
        if assigned.name in sliced and assigned.topology_assignment and assigned.count:
            placed = sum(count for _, count in assigned.topology_assignment.counts())
            if placed < assigned.count:
                return {"placed": placed, "pods": assigned.count}
    return None


def _pods_wanted(workload: Workload, admission: Admission) -> int:
    counts = admitted_counts(admission)
    pod_sets = workload.spec.pod_sets
    return sum(min(workload.pods_needed(pod_set), counts.get(pod_set.name, pod_set.count)) for pod_set in pod_sets)


def _has_too_few_pods(workload: Workload, owner: Live, pods: list[Pod], wanted: int) -> bool:
    """Whether a job has fewer pods than its kind should have by now. Of an external kind that cannot be told."""
    framework = owner.framework
    if framework is None or framework.external:
        return False
    if workload.status.holds("PodsReady") or any(pod.ended for pod in pods):
        return False
    expected = wanted if framework.counts_pods else min(wanted, 1)
    return len(pods) < expected
