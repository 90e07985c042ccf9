"""Ways to be rid of pods that are stuck terminating. The model has no nodes that die, so it cannot try them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from integrations import changes
from integrations.cluster.edits import APPEND, Fields
from integrations.cluster.objects import NODES, PODS, Node
from integrations.cluster.pods import Pod
from integrations.kueue.api import WORKLOADS, Workload
from integrations.kueue.waiting.pod_groups import kept_by_finalizer, missing_replacements
from integrations.kueue.waiting.terminating import stuck_terminating
from integrations.kueue.whatif.candidates import edit_of
from integrations.kueue.whatif.reasons import holders_in_the_way
from integrations.kueue.whatif.trial import Subject
from integrations.report import Ref
from integrations.whatif import Fix, Holding

MAX_OFFERED = 3  # nodes, and jobs
_OUT_OF_SERVICE = {"key": "node.kubernetes.io/out-of-service", "value": "nodeshutdown", "effect": "NoExecute"}


def stuck_pod_fixes(subject: Subject, holders: Iterable[Holding]) -> Iterator[Fix]:
    """An admin's fixes for the job's own stuck pods, or for those of the jobs that hold what it needs."""
    uids = [subject.job.key, *(holder.key for holder in holders), *_ahead_of(subject)]
    yield from islice(_end_groups(subject, uids), MAX_OFFERED)
    stuck = _stuck_by_job(subject, uids)
    for ref, pods in list(stuck.items())[:MAX_OFFERED]:
        yield _force_delete(subject, ref, pods)
    for name, ref in list(_lost_nodes(subject, stuck).items())[:MAX_OFFERED]:
        yield _mark_out_of_service(subject, name, ref)


def _ahead_of(subject: Subject) -> list[str]:
    """The UIDs of the Workloads that keep a job from its turn: they hold what its head needs, or are not ready."""
    job = subject.job
    queueing = subject.queueing
    if job.cause == "behind-head" and (head := queueing.heads.get(job.queue)):
        explanation = queueing.explain(head.workload, thorough=True)
        return [holder.key for holder in holders_in_the_way(queueing.ledger, explanation)]
    if job.cause == "waiting-for-pods-ready":
        workloads = (holder.workload for held in queueing.ledger.holders.values() for holder in held)
        return [workload.metadata.uid for workload in workloads if not workload.status.holds("PodsReady")]
    return []


def _end_groups(subject: Subject, uids: list[str]) -> Iterator[Fix]:
    """Deletes each of these Workloads whose deleted pods Kueue's finalizer keeps."""
    state = subject.state
    for workload in filter(None, map(state.workloads_by_uid.get, dict.fromkeys(uids))):
        pods = state.ownership.pods_of(workload)
        blocker = missing_replacements(state, workload, pods) if workload.reservation else None
        if blocker and blocker.variant == "group":
            live = [pod for pod in pods if not (pod.ended or pod.metadata.deletion_timestamp)]
            change = changes.EndPodGroup(workload=workload.metadata.key, live_pods=len(live))
            yield Fix(who="admin", change=change, edit=edit_of(subject, WORKLOADS, workload, None), tried=False)


def _stuck_by_job(subject: Subject, uids: list[str]) -> dict[Ref, list[Pod]]:
    """The stuck pods of these Workloads, by their top-level object."""
    state = subject.state
    stuck: dict[Ref, list[Pod]] = {}
    for uid in dict.fromkeys(uids):
        workload = state.workloads_by_uid.get(uid)
        if workload and (pods := _stuck_pods(subject, workload)):
            stuck.setdefault(state.ownership.ref_of(workload.metadata), []).extend(pods)
    return stuck


def _stuck_pods(subject: Subject, workload: Workload) -> list[Pod]:
    """A Workload's pods that are stuck terminating. It has none that matter if others run in their place."""
    state = subject.state
    pods = state.ownership.pods_of(workload)
    wanted = sum(map(workload.pods_needed, workload.spec.pod_sets))
    if not workload.status.holds("Evicted") and not stuck_terminating(state, pods, wanted):
        return []
    kept = kept_by_finalizer(workload, pods)
    return [pod for pod in pods if pod not in kept and stuck_terminating(state, [pod], wanted=1)]


def _lost_nodes(subject: Subject, stuck: dict[Ref, list[Pod]]) -> dict[str, Ref]:
    """The nodes under these pods that could be marked out of service, each with a job that is stuck there."""
    lost: dict[str, Ref] = {}
    for ref, pods in stuck.items():
        for pod in pods:
            node = subject.state.snapshot.get(NODES, pod.spec.node_name)
            if node and _is_lost(node):
                lost.setdefault(node.metadata.name, ref)
    return lost


def _is_lost(node: Node) -> bool:
    """Whether a node is not ready and has no mark yet. Kubernetes clears the pods of no node that is ready."""
    is_marked = any(taint.key == _OUT_OF_SERVICE["key"] for taint in node.spec.taints)
    return not (node.status.holds("Ready") or is_marked)


def _force_delete(subject: Subject, ref: Ref, pods: list[Pod]) -> Fix:
    names = tuple(pod.metadata.name for pod in pods)
    edit = replace(edit_of(subject, PODS, pods[0], None), force=True, along_with=names[1:])
    change = changes.ForceDeletePods(pods=names, holder=_unless_own(subject, ref))
    return Fix(who="admin", change=change, edit=edit, tried=False)


def _mark_out_of_service(subject: Subject, name: str, ref: Ref) -> Fix:
    fields: Fields = [(("spec", "taints", APPEND), _OUT_OF_SERVICE)]
    edit = edit_of(subject, NODES, subject.state.snapshot.get(NODES, name), fields)
    on_node = [pod for pod in subject.state.snapshot.items(PODS) if pod.spec.node_name == name and not pod.ended]
    change = changes.MarkOutOfService(node=name, pods=len(on_node), holder=_unless_own(subject, ref))
    return Fix(who="admin", change=change, edit=edit, tried=False)


def _unless_own(subject: Subject, ref: Ref) -> Ref | None:
    return None if ref == subject.job.ref else ref
