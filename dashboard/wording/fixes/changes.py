"""The sentence for each kind of change in integrations/changes.py, and what making it costs."""

from functools import singledispatch
from typing import NamedTuple

from dashboard.wording.names import flavor_name, job_name, name_list, named, queue_name
from integrations import changes
from integrations.report import Ref
from integrations.units import counted, figure, listing, words

_BACK_OF_LINE = "Resubmitting loses its place in line."


class ChangeWords(NamedTuple):
    summary: str
    cost: str = ""  # what else follows from it, that the model cannot show
    how: str = ""  # of a change to a job's pods: the words that follow "Resubmit"


@singledispatch
def change_words(change: changes.FixChange) -> ChangeWords:
    """Calls the function that is registered for this kind of change."""
    raise NotImplementedError(type(change).__name__)


def _resubmit(how: str, cost: str = "") -> ChangeWords:
    return ChangeWords(f"Resubmit {how}.", f"{cost} {_BACK_OF_LINE}".lstrip(), how)


def from_to(resource: str, before: int, after: int) -> str:
    return f"from {figure(resource, before)} to {words(resource, after)}"


# By the owner of a job that Kueue holds


@change_words.register
def _move_to_queue(change: changes.MoveToQueue) -> ChangeWords:
    if change.in_place:
        return ChangeWords(f"Move it to the queue {named(change.after)}.")
    return _resubmit(f"to the queue {named(change.after)}")


@change_words.register
def _set_priority_class(change: changes.SetPriorityClass) -> ChangeWords:
    if change.after is None:
        return _resubmit("without its priority class")
    if change.in_place:
        return ChangeWords(f"Give it the priority class {named(change.after)}.")
    return _resubmit(f"with the priority class {named(change.after)}")


@change_words.register
def _resubmit_unchanged(change: changes.ResubmitUnchanged) -> ChangeWords:
    return _resubmit(f"it unchanged, which gives it the priority {change.after} instead of {change.before}")


@change_words.register
def _drop_pod_priority_class(_: changes.DropPodPriorityClass) -> ChangeWords:
    return _resubmit("without priorityClassName")


@change_words.register
def _reactivate(change: changes.Reactivate) -> ChangeWords:
    cost = "It will be stopped again if what stopped it has not changed." if change.may_stop_again else ""
    return ChangeWords("Reactivate it.", cost)


@change_words.register
def _reactivate_once_settled(change: changes.ReactivateOnceSettled) -> ChangeWords:
    return ChangeWords(
        "First settle what the admission check refused, and only then reactivate it.",
        f"Reactivating alone sends it back to {name_list(change.checks)}, to be rejected again for the same reason.",
    )


@change_words.register
def _roll_out(change: changes.RollOut) -> ChangeWords:
    inner = change_words(change.change)
    summary = f"Roll it out {inner.how}." if inner.how else inner.summary
    cost = f"{inner.cost.removesuffix(_BACK_OF_LINE)}The Deployment is changed in place, and replaces its pods."
    if change.max_unavailable is None:
        return ChangeWords(summary, cost)
    return ChangeWords(
        f"{summary.removesuffix('.')}, and set {_strategy(change.max_unavailable)}.",
        f"{cost} Without that strategy, its new pods would wait for its old ones.",
    )


@change_words.register
def _stop_old_pods_first(change: changes.StopOldPodsFirst) -> ChangeWords:
    missing = counted(change.max_unavailable, "replica")
    return ChangeWords(
        f"Set {_strategy(change.max_unavailable)}, so that an old pod stops before a new one starts.",
        f"In this rollout and every later one, it is {missing} short until the new pods are ready.",
    )


def _strategy(max_unavailable: int) -> str:
    return f"maxSurge to 0 and maxUnavailable to {max_unavailable}"


@change_words.register
def _scale_back(change: changes.ScaleBack) -> ChangeWords:
    return ChangeWords(
        f"Scale it back from {change.before} to {counted(change.after, 'pod')}.",
        "That ends the wait by giving up the growth. The pods that run are left alone.",
    )


@change_words.register
def _scale_up(change: changes.ScaleUp) -> ChangeWords:
    return ChangeWords(f"Scale it up to {counted(change.replicas, 'replica')}.")


@change_words.register
def _request_within_bounds(change: changes.RequestWithinBounds) -> ChangeWords:
    return _resubmit(f"with {words(change.resource, change.after)} for its container {named(change.container)}")


@change_words.register
def _drop_requests(change: changes.DropRequests) -> ChangeWords:
    return _resubmit(f"without asking for {' or '.join(map(named, change.resources))}")


@change_words.register
def _match_flavor(change: changes.MatchFlavor) -> ChangeWords:
    return _resubmit(f"for {flavor_name(change.flavor)}, with {resizing_words(change)}")


def resizing_words(change: changes.Resizing) -> str:
    """What the job then has, to follow "with"."""
    match change:
        case changes.FewerPods():
            noun = "pod" if change.pod_set == "main" else f"{named(change.pod_set)} pod"
            return f"{counted(change.after, noun)} instead of {change.before:,}"
        case changes.SmallerPods():
            return f"{words(change.resource, change.after)} a pod instead of {figure(change.resource, change.before)}"
        case changes.MatchFlavor():
            return " and ".join(map(_flavor_need, change.needs))


def _flavor_need(need: changes.Tolerate | changes.SelectNodes) -> str:
    if isinstance(need, changes.Tolerate):
        return f"a toleration for {named(need.taint_key)}"
    return "the node selector " + named(f"{need.key}={need.value}")


@change_words.register
def _pin_to_flavor(change: changes.PinToFlavor) -> ChangeWords:
    selector = name_list([f"{key}={value}" for key, value in change.selector.items()])
    pods = f"its {named(change.pod_set)} pods" if change.pod_set else "its pods"
    return _resubmit(f"with {pods} pinned to {flavor_name(change.flavor)}, by the node selector {selector}")


@change_words.register
def _smaller_job(change: changes.FewerPods | changes.SmallerPods) -> ChangeWords:
    return _resubmit(f"with {resizing_words(change)}")


@change_words.register
def _prefer_topology(_: changes.PreferTopology) -> ChangeWords:
    return _resubmit(
        "with its topology level preferred rather than required", "Its pods may be further apart, and so slower."
    )


# By an admin of Kueue


@change_words.register
def _label_namespace(change: changes.LabelNamespace) -> ChangeWords:
    labels = [f"no {named(key)}" if value is None else named(f"{key}={value}") for key, value in change.labels.items()]
    if change.selector_of == "Configuration":
        cost = (
            "Kueue then manages every new job there that it would elsewhere. "
            "It notices a job that is already held only when that job changes, as by an annotation."
        )
    else:
        cost = "Every queue and policy that selects on that label then applies to it."
    return ChangeWords(f"Label the namespace {named(change.namespace)} with {listing(labels)}.", cost)


@change_words.register
def _open_queue(change: changes.OpenQueue) -> ChangeWords:
    return ChangeWords(f"Open {queue_name(change.queue)} to the namespace {named(change.namespace)}.")


@change_words.register
def _create_priority_class(change: changes.CreatePriorityClass) -> ChangeWords:
    return ChangeWords(
        f"Create the WorkloadPriorityClass {named(change.name)}, with the value {change.value}.",
        "Choose the value that it deserves. Unless a job changes, Kueue can take 17 minutes to try it again.",
    )


@change_words.register
def _create_local_queue(change: changes.CreateLocalQueue) -> ChangeWords:
    target = queue_name(change.cluster_queue)
    return ChangeWords(
        f"Create the LocalQueue {named(change.name)} in {named(change.namespace)}, pointing at {target}.",
        "Jobs there with no queue label then go to it too." if change.is_default else "",
    )


@change_words.register
def _repoint_local_queue(change: changes.RepointLocalQueue) -> ChangeWords:
    target = queue_name(change.after)
    return ChangeWords(
        f"Recreate the LocalQueue {named(change.name)} in {named(change.namespace)}, pointing at {target}."
    )


@change_words.register
def _weigh_local_queue(change: changes.WeighLocalQueue) -> ChangeWords:
    return ChangeWords(
        f"Give the LocalQueue {named(change.name)} in {named(change.namespace)} a weight of {change.weight} "
        "instead of 0.",
        "All its jobs are then ordered by its usage, and no longer last.",
    )


@change_words.register
def _resume_queue(change: changes.ResumeQueue) -> ChangeWords:
    where = f" in {named(change.queue.namespace)}" if change.queue.namespace else ""
    return ChangeWords(f"Resume the {change.queue.kind} {named(change.queue.name)}{where}.")


@change_words.register
def _create_flavor(change: changes.CreateFlavor) -> ChangeWords:
    return ChangeWords(
        f"Create the ResourceFlavor {named(change.name)}.", "Add nodeLabels to it, or its jobs may land on any node."
    )


@change_words.register
def _remove_flavor(change: changes.RemoveFlavor) -> ChangeWords:
    return ChangeWords(f"Take the flavor {flavor_name(change.flavor)} out of {queue_name(change.queue)}.")


@change_words.register
def _try_flavor_last(change: changes.TryFlavorLast) -> ChangeWords:
    return ChangeWords(
        f"Reorder the flavors of {queue_name(change.queue)}, so that {flavor_name(change.flavor)} is tried last.",
        "From then on every job in the queue tries the others first.",
    )


@change_words.register
def _remove_admission_check(change: changes.RemoveAdmissionCheck) -> ChangeWords:
    return ChangeWords(
        f"Take the admission check {named(change.check)} out of {queue_name(change.queue)}.",
        "Its jobs then start without that check.",
    )


@change_words.register
def _break_cohort_cycle(change: changes.BreakCohortCycle) -> ChangeWords:
    return ChangeWords(
        f"Make {named(change.cohort)} a root cohort, which breaks the cycle.",
        "If a queue under it still admits nothing, restart Kueue's controller: "
        "it loads a queue only in part during a cycle.",
    )


@change_words.register
def _delete_orphan(change: changes.DeleteOrphan) -> ChangeWords:
    return ChangeWords(
        f"Delete the Workload {named(change.workload)}, whose job has gone.", "Check first that its pods have gone too."
    )


@change_words.register
def _deactivate_holder(change: changes.DeactivateHolder) -> ChangeWords:
    why = "whose GPUs are idle" if change.reason == "idle" else "which holds quota and cannot run"
    return ChangeWords(
        f"Deactivate {job_name(change.job)}, {why}.",
        "Its pods are deleted, with any work that they have not saved. It queues again once it is reactivated.",
    )


@change_words.register
def _correct_name(change: changes.CorrectName) -> ChangeWords:
    return ChangeWords(
        f"Give {job_name(change.job)} the {change.kind} {named(change.after)}, as there is no {named(change.before)}."
    )


@change_words.register
def _recreate_workload(change: changes.RecreateWorkload) -> ChangeWords:
    return ChangeWords(
        f"Delete its Workload, so that Kueue makes one with the priority {change.after} instead of {change.before}.",
        "The job itself stays.",
    )


@change_words.register
def _force_delete_pods(change: changes.ForceDeletePods) -> ChangeWords:
    pods = f"pod {named(change.pods[0])}" if len(change.pods) == 1 else f"pods {name_list(change.pods)}"
    of_holder = f" of {job_name(change.holder)}" if change.holder else ""
    return ChangeWords(
        f"Force-delete the stuck {pods}{of_holder}.",
        "Make sure first that the node is off: if it is only cut off, the containers go on running, and can write "
        "to the same data as their replacements. A pod that has a finalizer stays until that is lifted too. "
        + _after_stuck_pods(change.holder),
    )


@change_words.register
def _end_pod_group(change: changes.EndPodGroup) -> ChangeWords:
    stops = f"It also deletes the group's {counted(change.live_pods, 'other pod')}. " if change.live_pods else ""
    return ChangeWords(
        f"Delete the Workload {named(change.workload)}, so that Kueue lets its deleted pods go and frees their quota.",
        f"{stops}Pods that an owner creates again are queued as a new group.",
    )


@change_words.register
def _mark_out_of_service(change: changes.MarkOutOfService) -> ChangeWords:
    return ChangeWords(
        f"Mark the node {named(change.node)} out of service.",
        f"Kubernetes then deletes the {counted(change.pods, 'pod')} on it, and detaches their volumes. Make sure first "
        "that the node is off, or data can be corrupted, and remove the taint when it is back. "
        + _after_stuck_pods(change.holder),
    )


def _after_stuck_pods(holder: Ref | None) -> str:
    if holder is None:
        return "Once the pods have gone, the job can replace them or fail."
    return (
        f"Once the pods have gone, {job_name(holder)} can replace them or fail. Its quota comes free only when it ends."
    )


@change_words.register
def _allow_preemption(change: changes.AllowPreemption) -> ChangeWords:
    if change.field == "reclaimWithinCohort":
        victims = "any job" if change.after == "Any" else "jobs of lower priority"
        summary = f"Let {queue_name(change.queue)} take back lent quota from {victims}."
    elif change.field == "withinClusterQueue":
        summary = f"Let jobs in {queue_name(change.queue)} preempt its jobs of lower priority."
    else:
        summary = f"Let {queue_name(change.queue)} preempt borrowers of lower priority even while it borrows."
    return ChangeWords(summary, "From then on it applies to every job in the queue.")


@change_words.register
def _relax_order(change: changes.RelaxOrder) -> ChangeWords:
    return ChangeWords(
        f"Make {queue_name(change.queue)} BestEffortFIFO, so that a job that does not fit holds up no other.",
        "Its large jobs can then be overtaken for ever.",
    )


@change_words.register
def _deactivate_head(change: changes.DeactivateHead) -> ChangeWords:
    return ChangeWords(f"Deactivate {job_name(change.job)}, which can never fit.", "Its owner must then correct it.")


@change_words.register
def _raise_quota(change: changes.RaiseQuota) -> ChangeWords:
    name = queue_name(change.target.name) if change.target.kind == "ClusterQueue" else named(change.target.name)
    what, cost = {
        "nominalQuota": ("the quota", "This adds quota, not hardware."),
        "borrowingLimit": ("the borrowing limit", "Others in the cohort have that much less to borrow."),
        "lendingLimit": ("the lending limit", f"{name} keeps that much less for itself."),
    }[change.field]
    amounts = []
    last_flavor = ""
    for quota in change.amounts:
        where = "" if quota.flavor == last_flavor else f"on {flavor_name(quota.flavor)} "
        amounts.append(where + from_to(quota.resource, quota.before, quota.after))
        last_flavor = quota.flavor
    return ChangeWords(f"Raise {what} of {name} {listing(amounts)}.", cost)


@change_words.register
def _cover_resources(change: changes.CoverResources) -> ChangeWords:
    amounts = listing([words(resource, amount) for resource, amount in change.amounts.items()])
    return ChangeWords(
        f"Give {queue_name(change.queue)} a quota of {amounts} on {name_list(change.flavors, flavor_name)}.",
        "That is enough for this job alone.",
    )
