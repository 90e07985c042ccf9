"""Changes that an admin can make to queues, policies and namespaces. Quota and limits are in quota_fixes.

Each function in `ADMIN_PROPOSALS` takes the waiting job (the `Subject`) and its first blocker, and yields candidate
fixes, the least drastic first. The caller tries them, and offers the first that works.
"""

from integrations import changes
from integrations.cluster.edits import Edit, Fields, Path
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.selectors import NAMESPACE_NAME_LABEL, LabelSelector, Requirement
from integrations.kueue import api, labels
from integrations.kueue.api import ClusterQueue
from integrations.kueue.jobs.frameworks import POD, Hold
from integrations.kueue.whatif.backlog import open_queues
from integrations.kueue.whatif.candidates import Alternatives, Candidate, Proposal, edit_of, nudge_of
from integrations.kueue.whatif.flavor_fixes import reorder_flavors
from integrations.kueue.whatif.priority_fixes import recreate_workload
from integrations.kueue.whatif.quota_fixes import cover_resource, raise_limit, raise_quota
from integrations.kueue.whatif.trial import Subject
from integrations.report import Blocker, Ref

_NEW_PRIORITY = 1
_DEFAULT_WEIGHT = 1
_RESUMED: Fields = [(("spec", "stopPolicy"), "None")]


def _queue_change(subject: Subject, queue: ClusterQueue, change: changes.FixChange, fields: Fields) -> Candidate:
    return Candidate(change, edit_of(subject, api.CLUSTER_QUEUES, queue, fields))


def _nudge_job(subject: Subject) -> Edit | None:
    """An edit that makes Kueue look at the job again, or None where it reconciles the job's pods instead."""
    job = subject.submission
    if job and job.framework and (job.framework is POD or job.framework.hold is Hold.SUSPEND):
        return nudge_of(subject, job.framework.resource, job.item)
    return None


def _labels_to_match(subject: Subject, selector: LabelSelector) -> dict[str, str | None]:
    """The labels that the job's namespace needs, or with None must lose. Empty if labelling cannot help."""
    present = subject.state.namespace_labels(subject.job.ref.namespace)
    if present is None:
        return {}
    unmet = selector.unmet(present)
    if any(requirement.key == NAMESPACE_NAME_LABEL for requirement in unmet):
        return {}  # that label cannot be changed
    return {requirement.key: _value_that_meets(requirement) for requirement in unmet}


def _value_that_meets(requirement: Requirement) -> str | None:
    if requirement.operator == "In":
        return requirement.values[0]
    return "true" if requirement.operator == "Exists" else None


def _label_edit(subject: Subject, change: changes.LabelNamespace) -> Edit:
    namespace = subject.state.snapshot.get(NAMESPACES, change.namespace)
    fields: Fields = [(("metadata", "labels", key), value) for key, value in change.labels.items()]
    return edit_of(subject, NAMESPACES, namespace, fields)


def _select_namespace(subject: Subject, _: Blocker) -> Alternatives:
    """Labels the namespace so that Kueue manages its jobs."""
    if wanted := _labels_to_match(subject, subject.state.settings.selector):
        change = changes.LabelNamespace(subject.job.ref.namespace, wanted, "Configuration")
        yield Candidate(change, _label_edit(subject, change), _nudge_job(subject))


def _allow_namespace(subject: Subject, _: Blocker) -> Alternatives:
    """Labels the namespace to match the ClusterQueue's selector, or widens the selector."""
    queue = subject.cluster_queue
    if queue is None:
        return
    namespace = subject.job.ref.namespace
    selector = queue.spec.namespace_selector
    if selector is not None and (wanted := _labels_to_match(subject, selector)):
        change = changes.LabelNamespace(namespace, wanted, "ClusterQueue")
        yield Candidate(change, _label_edit(subject, change))
    if fields := _widened(selector, namespace):
        yield _queue_change(subject, queue, changes.OpenQueue(subject.job.queue, namespace), fields)


def _widened(selector: LabelSelector | None, namespace: str) -> Fields:
    """The fields that add a namespace to a selector, if that is unset or only lists namespaces by name."""
    path = ("spec", "namespaceSelector")
    if selector is None:
        return [(path, {"matchLabels": {NAMESPACE_NAME_LABEL: namespace}})]
    if len(selector.requirements) != 1:
        return []
    [requirement] = selector.requirements
    if requirement.key != NAMESPACE_NAME_LABEL or requirement.operator != "In":
        return []
    expression = {"key": NAMESPACE_NAME_LABEL, "operator": "In", "values": [*requirement.values, namespace]}
    fields: Fields = [((*path, "matchExpressions"), [expression])]
    if selector.match_labels:
        fields.append(((*path, "matchLabels"), None))
    return fields


def _create_priority_class(subject: Subject, blocker: Blocker) -> Alternatives:
    """Creates the WorkloadPriorityClass that the job names."""
    if blocker.facts["kind"] != api.WORKLOAD_PRIORITIES.kind:
        return
    change = changes.CreatePriorityClass(blocker.facts["name"], _NEW_PRIORITY)
    fields: Fields = [(("metadata", "name"), change.name), (("value",), change.value)]
    yield Candidate(change, edit_of(subject, api.WORKLOAD_PRIORITIES, None, fields), _nudge_job(subject))


def _create_local_queue(subject: Subject, _: Blocker) -> Alternatives:
    """Creates the LocalQueue that the job names, trying a few ClusterQueues that admit its namespace."""
    namespace = subject.job.ref.namespace
    name = subject.job.local_queue
    if not name:
        return
    for target in open_queues(subject.state, namespace, name):
        change = changes.CreateLocalQueue(
            namespace=namespace, name=name, cluster_queue=target, is_default=name == labels.DEFAULT_QUEUE
        )
        fields: Fields = [
            (("metadata", "name"), name),
            (("metadata", "namespace"), namespace),
            (("spec", "clusterQueue"), target),
        ]
        yield Candidate(change, edit_of(subject, api.LOCAL_QUEUES, None, fields))


def _repoint_local_queue(subject: Subject, _: Blocker) -> Alternatives:
    """Makes the LocalQueue again, since its clusterQueue is immutable."""
    job = subject.job
    local_queue = subject.state.local_queue(job.ref.namespace, job.local_queue)
    for target in open_queues(subject.state, job.ref.namespace, job.queue):
        change = changes.RepointLocalQueue(
            namespace=job.ref.namespace, name=job.local_queue, before=job.queue, after=target
        )
        fields: Fields = [(("spec", "clusterQueue"), target)]
        yield Candidate(change, edit_of(subject, api.LOCAL_QUEUES, local_queue, fields, recreate=True))


def _resume_local_queue(subject: Subject, _: Blocker) -> Alternatives:
    ref = Ref(subject.job.ref.namespace, api.LOCAL_QUEUES.kind, subject.job.local_queue)
    local_queue = subject.state.local_queue(ref.namespace, ref.name)
    yield Candidate(changes.ResumeQueue(ref), edit_of(subject, api.LOCAL_QUEUES, local_queue, _RESUMED))


def _resume_cluster_queue(subject: Subject, _: Blocker) -> Alternatives:
    if queue := subject.cluster_queue:
        change = changes.ResumeQueue(Ref("", api.CLUSTER_QUEUES.kind, subject.job.queue))
        yield _queue_change(subject, queue, change, _RESUMED)


def _repair_queue(subject: Subject, blocker: Blocker) -> Alternatives:
    """Mends whatever keeps the ClusterQueue inactive."""
    queue = subject.cluster_queue
    if queue is None:
        return
    name = blocker.facts.get("name", "")
    if blocker.variant == "flavor":
        yield from _remove_flavor(subject, queue, name)
        yield Candidate(changes.CreateFlavor(name), edit_of(subject, api.FLAVORS, None, [(("metadata", "name"), name)]))
    elif blocker.variant.startswith("check-"):
        change = changes.RemoveAdmissionCheck(queue.metadata.name, name)
        yield _queue_change(subject, queue, change, _without_check(queue, name))
    elif blocker.variant == "cycle":
        yield from _break_cycle(subject, queue)


def _remove_flavor(subject: Subject, queue: ClusterQueue, flavor: str) -> Alternatives:
    """Takes a flavor out of the ClusterQueue, unless it is the only one in its resource group."""
    if any(flavor in rule.on_flavors for rule in queue.spec.checks):
        return  # Kueue refuses to drop a flavor that an admission check names
    for group_index, group in enumerate(queue.spec.resource_groups):
        names = [listed.name for listed in group.flavors]
        if flavor in names and len(names) > 1:
            path = ("spec", "resourceGroups", group_index, "flavors", names.index(flavor))
            yield _queue_change(subject, queue, changes.RemoveFlavor(queue.metadata.name, flavor), [(path, None)])


def _without_check(queue: ClusterQueue, check: str) -> Fields:
    """The fields that take an admission check out of the queue's plain list and out of its strategy.

    A strategy that has no other check goes whole.
    """
    spec = queue.spec
    paths: list[Path] = []
    if check in spec.admission_checks:
        paths.append(("spec", "admissionChecks", spec.admission_checks.index(check)))
    in_strategy = [rule.name for rule in spec.admission_checks_strategy.admission_checks]
    if in_strategy == [check]:
        paths.append(("spec", "admissionChecksStrategy"))
    elif check in in_strategy:
        paths.append(("spec", "admissionChecksStrategy", "admissionChecks", in_strategy.index(check)))
    return [(path, None) for path in paths]


def _break_cycle(subject: Subject, queue: ClusterQueue) -> Alternatives:
    """Takes the parent away from the cohort that closes the cycle above the queue."""
    chain = subject.ledger.forest.rootless[queue.spec.parent_cohort]
    name = chain[-2]  # the chain ends with the first name that repeats, so this cohort closes the cycle
    if cohort := subject.state.snapshot.get(api.COHORTS, name):
        field = "parentName" if cohort.spec.parent_name else "parent"
        edit = edit_of(subject, api.COHORTS, cohort, [(("spec", field), None)])
        yield Candidate(changes.BreakCohortCycle(name), edit, nudge_of(subject, api.CLUSTER_QUEUES, queue))


def _delete_orphans(subject: Subject, _: Blocker) -> Alternatives:
    """Tries deleting each Workload that holds quota in the job's queue although its own job has gone."""
    for holder in subject.ledger.holders.get(subject.job.queue, []):
        workload = holder.workload
        if subject.state.ownership.is_orphan(workload.metadata):
            deletion = edit_of(subject, api.WORKLOADS, workload, None)
            yield Candidate(changes.DeleteOrphan(workload.metadata.key), deletion)


def allow_preemption(subject: Subject, _: Blocker) -> Alternatives:
    """Tries widening each of the ClusterQueue's preemption policies."""
    queue = subject.cluster_queue
    if queue is None:
        return
    policy = queue.spec.preemption
    reclaim = policy.reclaim_within_cohort
    if queue.spec.parent_cohort:
        if reclaim == "Never":
            yield _set_policy(subject, queue, "reclaimWithinCohort", reclaim, "LowerPriority")
        if reclaim in ("Never", "LowerPriority"):
            yield _set_policy(subject, queue, "reclaimWithinCohort", reclaim, "Any")
    if policy.within_cluster_queue == "Never":
        yield _set_policy(subject, queue, "withinClusterQueue", "Never", "LowerPriority")
    # Kueue accepts borrowWithinCohort only where reclaiming is on, and ignores it under fair sharing.
    if reclaim != "Never" and not policy.while_borrowing and not subject.state.settings.fair_strategies:
        yield _set_policy(subject, queue, "borrowWithinCohort", "Never", "LowerPriority")


def _set_policy(
    subject: Subject, queue: ClusterQueue, field: changes.PreemptionField, before: str, after: str
) -> Candidate:
    """A candidate that changes one of the ClusterQueue's preemption policies."""
    change = changes.AllowPreemption(queue=queue.metadata.name, field=field, before=before, after=after)
    path: Path = ("spec", "preemption", field)
    if field == "borrowWithinCohort":
        path = (*path, "policy")
    return _queue_change(subject, queue, change, [(path, after)])


def relax_order(subject: Subject, blocker: Blocker) -> Alternatives:
    """Ends strict order in the job's own queue, or in the queue whose head keeps the quota from it."""
    for head in subject.queueing.heads.values():
        if head.queue.spec.strict and subject.state.ownership.ref_of(head.workload.metadata) in blocker.others:
            fields: Fields = [(("spec", "queueingStrategy"), "BestEffortFIFO")]
            yield _queue_change(subject, head.queue, changes.RelaxOrder(head.node.name), fields)


def _give_weight(subject: Subject, blocker: Blocker) -> Alternatives:
    """Gives the default weight to a LocalQueue whose weight of 0 puts its jobs last."""
    local_queue = subject.state.local_queue(subject.job.ref.namespace, subject.job.local_queue)
    if local_queue and blocker.facts.get("usage_order") == "weight-zero":
        change = changes.WeighLocalQueue(subject.job.ref.namespace, subject.job.local_queue, _DEFAULT_WEIGHT)
        fields: Fields = [(("spec", "fairSharing", "weight"), str(change.weight))]
        yield Candidate(change, edit_of(subject, api.LOCAL_QUEUES, local_queue, fields))


def deactivate_head(subject: Subject, blocker: Blocker) -> Alternatives:
    """Deactivates the Workload at the head of the queue, if it is stuck there."""
    head = subject.queueing.heads.get(subject.job.queue)
    if head and blocker.variant == "stuck":
        edit = edit_of(subject, api.WORKLOADS, head.workload, [(("spec", "active"), False)])
        yield Candidate(changes.DeactivateHead(blocker.others[0]), edit)


# By cause. Each proposal gives at most one fix, and a cause that an admin cannot fix needs no entry.
ADMIN_PROPOSALS: dict[str, tuple[Proposal, ...]] = {
    "stranded": (_select_namespace,),
    "priority-class-missing": (_create_priority_class,),
    "local-queue-missing": (_create_local_queue,),
    "local-queue-stopped": (_resume_local_queue,),
    "cluster-queue-missing": (_repoint_local_queue,),
    "cluster-queue-stopped": (_resume_cluster_queue,),
    "cluster-queue-inactive": (_repair_queue,),
    "namespace-not-allowed": (_allow_namespace,),
    "resource-not-covered": (cover_resource,),
    "exceeds-capacity": (raise_limit, raise_quota),
    "quota-exhausted": (
        recreate_workload,
        _delete_orphans,
        reorder_flavors,
        raise_limit,
        allow_preemption,
        raise_quota,
    ),
    "topology-no-fit": (
        recreate_workload,
        allow_preemption,
    ),
    "behind-head": (recreate_workload, _give_weight, deactivate_head, relax_order),
    "reserved-for-other": (recreate_workload, relax_order, raise_quota),
}
