"""Changes that a job's owner can make. Kubernetes freezes most kinds of job, so many mean submitting it again.

Each proposal takes the waiting job (the `Subject`) and its first blocker, and yields candidate
fixes, the least drastic first. The caller tries them, and offers the first that works.
"""

from bisect import bisect_left
from collections.abc import Callable
from difflib import get_close_matches

from integrations import changes
from integrations.cluster.edits import Fields
from integrations.kinds.jobs import JobObject
from integrations.kueue import api, labels
from integrations.kueue.jobs.frameworks import JOB
from integrations.kueue.releases import Trait
from integrations.kueue.whatif.candidates import Alternatives, Candidate, Proposal, edit_of
from integrations.kueue.whatif.flavor_fixes import flavor_with_nodes, other_flavor, pin_earlier_pod_set
from integrations.kueue.whatif.job_edits import (
    change_pods,
    containers_of,
    editable_roles,
    is_suspended,
    job_edit,
    old_pods_first,
    resubmit,
    roll_out,
)
from integrations.kueue.whatif.priority_fixes import resubmit_for_priority
from integrations.kueue.whatif.rollout import may_be_missing
from integrations.kueue.whatif.trial import Subject
from integrations.report import Blocker
from integrations.units import by_importance

MAX_QUEUES_TRIED = 5
# A job can go without reserving these, but not without its devices.
_OPTIONAL_RESOURCES = {"cpu", "memory", "ephemeral-storage"}
_WHOLE_UNITS = {"cpu": 1000, "memory": 2**30}


def _other_queue(subject: Subject, _: Blocker) -> Alternatives:
    """Tries the namespace's other LocalQueues, those with the most similar names first."""
    submission = subject.submission
    if submission is None:
        return
    current = subject.job.local_queue
    local_queues = subject.state.local_queues_by_namespace.get(subject.job.ref.namespace, [])
    names = [queue.metadata.name for queue in local_queues]
    path = ("metadata", "labels", labels.QUEUE) if submission.framework else ("spec", "queueName")
    for name in get_close_matches(current, names, MAX_QUEUES_TRIED + 1, cutoff=0):
        if name != current:
            yield _move(subject, name, [(path, name)])


def _move(subject: Subject, queue: str, fields: Fields) -> Candidate:
    """A candidate that gives the job another queue, in place if Kueue allows that.

    It does for a bare Workload, for a job while it is suspended, and for a Deployment while none of its pods is ready.
    """
    before = subject.job.local_queue
    if subject.deployment and not subject.running_pods and subject.state.settings.has(Trait.DEPLOYMENT_CHANGES_QUEUE):
        return roll_out(subject, changes.MoveToQueue(before, queue, in_place=True), fields)
    in_place = subject.top is None or is_suspended(subject)
    return Candidate(changes.MoveToQueue(before, queue, in_place), job_edit(subject, fields, in_place=in_place))


def _priority_class(subject: Subject, blocker: Blocker) -> Alternatives:
    """Replaces a missing WorkloadPriorityClass by one with a similar name, or does without the missing class."""
    missing = blocker.facts["name"]
    if blocker.facts["kind"] != api.WORKLOAD_PRIORITIES.kind:
        yield change_pods(subject, changes.DropPodPriorityClass(missing), _without_pod_priority(subject, missing))
        return
    path = ("metadata", "labels", labels.PRIORITY_CLASS)
    existing = subject.state.snapshot.source(api.WORKLOAD_PRIORITIES).items
    in_place = is_suspended(subject) and subject.state.settings.has(Trait.CHANGES_PRIORITY_CLASS)
    for name in get_close_matches(missing, existing, 1):
        edit = job_edit(subject, [(path, name)], in_place=in_place)
        yield Candidate(changes.SetPriorityClass(missing, name, in_place=in_place), edit)
    yield resubmit(subject, changes.SetPriorityClass(missing, None), [(path, None)])  # Kueue lets no job drop it


def _without_pod_priority(subject: Subject, name: str) -> Fields:
    """The fields that take a PriorityClass out of the job's pod templates, and out of a Kubeflow job's run policy."""
    roles = [role for role in editable_roles(subject) if role.template.spec.priority_class_name == name]
    fields: Fields = [((*role.template_path, "spec", "priorityClassName"), None) for role in roles]
    item = subject.submission.item if subject.submission else None
    if isinstance(item, JobObject) and item.spec.run_policy.scheduling_policy.priority_class == name:
        fields.append((("spec", "runPolicy", "schedulingPolicy", "priorityClass"), None))
    return fields


def _reactivate(subject: Subject, blocker: Blocker) -> Alternatives:
    """Sets spec.active again on a Workload that was deactivated. A check that rejected it would only do so again."""
    edit = edit_of(subject, api.WORKLOADS, subject.workload, [(("spec", "active"), True)])
    queue = subject.cluster_queue
    checks = tuple(rule.name for rule in queue.spec.checks) if queue else ()
    if blocker.variant in ("check", "provisioning") and checks:
        yield Candidate(changes.ReactivateOnceSettled(checks), edit, can_be_tried=False)
    else:
        yield Candidate(changes.Reactivate(may_stop_again=bool(blocker.variant)), edit)


def _stop_old_pods_first(subject: Subject, _: Blocker) -> Alternatives:
    """Lets a Deployment stop as few old pods as will make room for a new one."""
    if subject.deployment is None:
        return
    spec = subject.deployment.spec

    def allowing(count: int) -> Candidate:
        return Candidate(changes.StopOldPodsFirst(count), job_edit(subject, old_pods_first(count), in_place=True))

    counts = range(may_be_missing(spec) + 1, spec.replicas + 1)
    yield from _first_that_starts(subject, counts, allowing)


def _scale_back(subject: Subject, blocker: Blocker) -> Alternatives:
    """Takes an elastic job back to the pods that it runs. The model does not follow a job that shrinks."""
    roles = editable_roles(subject)
    if len(roles) == 1 and roles[0].count_path:
        running = blocker.facts["running_pods"]
        edit = job_edit(subject, [(roles[0].count_path, running)], in_place=True)
        yield Candidate(changes.ScaleBack(before=roles[0].pods, after=running), edit, can_be_tried=False)


def _scale_up(subject: Subject, blocker: Blocker) -> Alternatives:
    """Gives a job that was scaled to zero its replicas back."""
    if blocker.variant == "scaled-to-zero":
        replicas = subject.job.pod_count
        edit = job_edit(subject, [(("spec", "replicas"), replicas)], in_place=True)
        yield Candidate(changes.ScaleUp(replicas), edit)


def _within_bounds(subject: Subject, blocker: Blocker) -> Alternatives:
    """Sets the request of the container at fault to the bound that it broke."""
    facts = blocker.facts
    if "part" not in facts:  # the fault is in a device claim
        return
    resource = facts["resource"]
    name = ""
    fields: Fields = []
    for located in containers_of(subject):
        if facts["part"] == f"container {located.container.name}":
            name = located.container.name
            fields += located.with_request(resource, facts["bound"])
    if fields:
        change = changes.RequestWithinBounds(
            container=name, resource=resource, before=facts["amount"], after=facts["bound"]
        )
        yield change_pods(subject, change, fields)


def _without_resource(subject: Subject, blocker: Blocker) -> Alternatives:
    """Drops the requests that the queue has no quota for, if the job can run without them."""
    resources = tuple(blocker.facts["resources"])
    fields: Fields = []
    for located in containers_of(subject):
        for resource in resources:
            fields += located.with_request(resource, None)
    if fields and _OPTIONAL_RESOURCES.issuperset(resources):
        yield change_pods(subject, changes.DropRequests(resources), fields)


def _first_that_starts(subject: Subject, sizes: range, resized: Callable[[int], Candidate]) -> Alternatives:
    """Searches sizes, which go from the least change to the greatest, for the first at which the job starts.

    If none starts now and the job is too large ever to fit, gives the first size that could fit later.
    """

    def starts(size: int) -> bool:
        result = subject.attempt(resized(size).edit)
        if subject.job.cause == "pods-unschedulable":
            return subject.nodes_behind(result) == "free"
        return not result.blockers

    def could_fit(size: int) -> bool:
        return all(blocker.cause != "exceeds-capacity" for blocker in subject.attempt(resized(size).edit).blockers)

    index = bisect_left(sizes, True, key=starts)
    if index == len(sizes) and subject.job.cause == "exceeds-capacity":
        index = bisect_left(sizes, True, key=could_fit)
    if index < len(sizes):
        yield resized(sizes[index])


def _multiples_below(size: int, step: int, *, above: int) -> range:
    """The multiples of `step` that lie between `size` and `above`, the largest first."""
    return range((size - 1) // step * step, above, -step)


def _count_in(annotation: str) -> int:
    """An annotation as a count, or 0 if it is not one."""
    return int(annotation) if annotation.isdecimal() and len(annotation) < 12 else 0


def _fewer_pods(subject: Subject, _: Blocker) -> Alternatives:
    """Cuts the number of pods in the job's largest role."""
    roles = [role for role in editable_roles(subject) if role.count_path]
    if not roles or subject.submission is None:
        return
    largest = max(roles, key=lambda role: role.pods)
    item = subject.submission.item
    count_paths = [largest.count_path]
    is_job = subject.submission.framework is JOB
    if is_job and isinstance(item, JobObject) and item.spec.completions == item.spec.parallelism:
        count_paths.append(("spec", "completions"))  # its pods all run at once, and should go on doing so

    def resized(count: int) -> Candidate:
        change = changes.FewerPods(largest.name, largest.pods, count)
        return change_pods(subject, change, [(path, count) for path in count_paths])

    # Kueue refuses a job that is not above its own minimum, or that is smaller than one slice.
    minimum = _count_in(item.metadata.annotations.get(labels.MIN_PARALLELISM, ""))
    slice_size = _count_in(largest.template.metadata.annotations.get(labels.SLICE_SIZE, "")) or 1
    yield from _first_that_starts(subject, _multiples_below(largest.pods, slice_size, above=minimum), resized)


def _smaller_pods(subject: Subject, _: Blocker) -> Alternatives:
    """Shrinks the scarce resource, in whole devices, cores or GiB, in the container that asks for most of it."""
    resource = _scarce_resource(subject)
    containers = list(containers_of(subject))
    if resource is None or not containers:
        return
    largest = max(containers, key=lambda located: located.request(resource))
    amount = largest.request(resource)

    def resized(size: int) -> Candidate:
        return change_pods(subject, changes.SmallerPods(resource, amount, size), largest.with_request(resource, size))

    sizes = _multiples_below(amount, _WHOLE_UNITS.get(resource, 1), above=0)
    yield from _first_that_starts(subject, sizes, resized)


def _smaller_for_nodes(subject: Subject, blocker: Blocker) -> Alternatives:
    """Shrinks the pods of a job that has quota, if nodes have no room for it as it is and would have then."""
    as_it_is = job_edit(subject, [], in_place=False)
    if as_it_is and subject.nodes_behind(subject.attempt(as_it_is)) in ("busy", "lacking"):
        yield from _smaller_pods(subject, blocker)


def _scarce_resource(subject: Subject) -> str | None:
    """The most important resource of which the job asks for more than some usable flavor has available.

    If it lacks nodes or its turn, and not quota, that is the most important that it asks for.
    """
    queue = subject.ledger.forest.queues.get(subject.job.queue)
    if queue is None:
        return None
    usable = [ask for ask in subject.job.asks if not ask.mismatch]
    short = {
        resource
        for ask in usable
        for resource, amount in ask.amounts.items()
        if amount > queue.available((ask.flavor, resource))
    }
    return min((short or subject.job.requests.keys()) - {"pods"}, key=by_importance, default=None)


def _prefer_topology(subject: Subject, _: Blocker) -> Alternatives:
    """Turns each pod template's required topology level into a preferred one."""
    fields: Fields = []
    for role in editable_roles(subject):
        if level := role.template.metadata.annotations.get(labels.REQUIRED_TOPOLOGY):
            path = (*role.template_path, "metadata", "annotations")
            fields.append(((*path, labels.PREFERRED_TOPOLOGY), level))
            fields.append(((*path, labels.REQUIRED_TOPOLOGY), None))
    if fields:
        yield change_pods(subject, changes.PreferTopology(), fields)


_FOR_TOO_LITTLE_QUOTA = (_other_queue, pin_earlier_pod_set, other_flavor, _fewer_pods, _smaller_pods)
# By cause. Each proposal gives at most one fix, and a cause that an owner cannot fix needs no entry.
_BY_CAUSE: dict[str, tuple[Proposal, ...]] = {
    "priority-class-missing": (_priority_class,),
    "local-queue-missing": (_other_queue,),
    "local-queue-stopped": (_other_queue,),
    "cluster-queue-missing": (_other_queue,),
    "cluster-queue-stopped": (_other_queue,),
    "cluster-queue-inactive": (_other_queue,),
    "deactivated": (_reactivate,),
    "on-hold": (_scale_up,),
    "namespace-not-allowed": (_other_queue,),
    "invalid-request": (_within_bounds,),
    "resource-not-covered": (_other_queue, _without_resource),
    "no-matching-flavor": (_other_queue, other_flavor),
    "exceeds-capacity": _FOR_TOO_LITTLE_QUOTA,
    "quota-exhausted": _FOR_TOO_LITTLE_QUOTA,
    "topology-no-fit": (_other_queue, _prefer_topology, _fewer_pods, _smaller_pods),
    "behind-head": (_other_queue,),
    "reserved-for-other": (_other_queue, _fewer_pods, _smaller_pods),
    "pods-unschedulable": (flavor_with_nodes, _smaller_for_nodes),
}


def owner_proposals(subject: Subject, blocker: Blocker) -> tuple[Proposal, ...]:
    """The proposals for a job's first blocker. Where a small change is enough, none that asks for less is made."""
    if blocker.facts.get("own_rollout"):
        return (_stop_old_pods_first,)
    if blocker.facts.get("running_pods"):
        return (_scale_back,)
    if any(not subject.attempt(candidate.edit).blockers for candidate in resubmit_for_priority(subject, blocker)):
        return (resubmit_for_priority, _other_queue) if is_suspended(subject) else (resubmit_for_priority,)
    return _BY_CAUSE.get(blocker.cause, ())
