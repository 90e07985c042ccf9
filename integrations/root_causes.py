"""Groups waiting jobs by the thing that would have to change: a stopped queue, a missing flavor, a limit."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence, Set

from integrations.causes import stage_of
from integrations.cluster.quantity import Amounts, add_into
from integrations.report import Job, Queue, Ref, Report, shortfalls
from integrations.triage import STUCK_HOLDER, Group, Root, each_once
from integrations.units import by_importance, device_count

MAX_EXAMPLES = 3
_OF_THE_QUEUE = ("does-not-fit-now", "not-its-turn", "application")  # stages


def groups_in(report: Report, leave_alone: Set[Ref]) -> list[Group]:
    """Each root cause in a report, those that hold up the most devices first."""
    waiting = [job for job in report.jobs if job.state == "waiting" and job.blockers and not job.repeats]
    waiting = [job for job in waiting if job.ref not in leave_alone]
    queues = {queue.name: queue for queue in report.queues if not queue.is_group}
    groups = [_group(root, jobs) for root, jobs in by_root(waiting, queues).items()]
    return sorted(groups, key=lambda group: (-device_count(group.amounts), -group.jobs, group.root))


def by_root(waiting: Sequence[Job], queues: Mapping[str, Queue]) -> dict[Root, list[Job]]:
    """The jobs of each root cause, in the same order. Without `queues`, a lack of quota is laid to the job's queue."""
    by_ref = {job.ref: job for job in reversed(waiting)}
    roots: dict[str, Root] = {}
    grouped = defaultdict(list)
    for job in waiting:
        head = _head_of(job, by_ref)
        if head.key not in roots:
            roots[head.key] = _own_root(head, queues.get(head.queue))
        grouped[roots[head.key]].append(job)
    return grouped


def total_of(jobs: Iterable[Job]) -> Amounts:
    total: Amounts = {}
    for job in jobs:
        add_into(total, job.requests)
    return total


def _group(root: Root, jobs: list[Job]) -> Group:
    refs = each_once(job.ref for job in sorted(jobs, key=lambda job: (_ahead_of(job) is not None, job.since)))
    return Group(
        root=root,
        jobs=len(jobs),
        amounts=total_of(jobs),
        examples=refs[:MAX_EXAMPLES],
        needs_a_person=any(job.action != "wait" for job in jobs),
    )


def _head_of(job: Job, by_ref: Mapping[Ref, Job]) -> Job:
    """The job that this one waits behind, through any that stand between. Itself, if it waits behind none."""
    passed = {job.ref}
    while (ahead := _ahead_of(job)) and ahead in by_ref and ahead not in passed:
        passed.add(ahead)
        job = by_ref[ahead]
    return job


def _ahead_of(job: Job) -> Ref | None:
    """A job that is behind a head must wait for that head, whatever quota it lacks too."""
    if stage_of(job.cause) not in _OF_THE_QUEUE:
        return None
    for blocker in job.blockers:
        if blocker.others and (blocker.cause in ("behind-head", "reserved-for-other") or blocker.variant == "kept"):
            return blocker.others[0]
    return None


def _own_root(job: Job, queue: Queue | None) -> Root:
    blocker = job.blockers[0]
    if blocker.facts.get("held_for_good") == "stuck" and blocker.others:
        return Root(STUCK_HOLDER, blocker.others[0])
    if job.cause == "quota-exhausted" and queue and "at" not in blocker.facts:
        return _binding_limit(job, queue)
    return Root(job.cause, _subject(job))


def _subject(job: Job) -> Ref:
    """The object at fault. For a fault in the job itself that is its namespace, so that like jobs are grouped."""
    blocker = job.blockers[0]
    facts = blocker.facts
    if job.cause in ("local-queue-missing", "local-queue-stopped") and job.local_queue:
        return Ref(job.ref.namespace, "LocalQueue", job.local_queue)
    if job.cause == "priority-class-missing":
        return Ref("", facts["kind"], facts["name"])
    if job.cause == "cluster-queue-inactive" and blocker.variant == "flavor":
        return Ref("", "ResourceFlavor", facts["name"])
    if job.cause == "cluster-queue-inactive" and blocker.variant.startswith("check-") and "name" in facts:
        return Ref("", "AdmissionCheck", facts["name"])
    if "at" in facts:
        return Ref("", "Queue", facts["at"])
    is_of_the_queue = job.cause.startswith("cluster-queue-") or job.cause == "exceeds-capacity"
    if job.queue and (is_of_the_queue or stage_of(job.cause) in _OF_THE_QUEUE):
        return Ref("", "ClusterQueue" if job.workload else "Queue", job.queue)
    return Ref("", "Namespace", job.ref.namespace)


def _binding_limit(job: Job, queue: Queue) -> Root:
    """The limit on the scarcest kind of resource that the job lacks, on the flavor where it lacks the least."""
    own_queue = Ref("", "ClusterQueue" if job.workload else "Queue", queue.name)
    lacking = shortfalls(job.asks, queue)
    nearest = min(lacking, key=lambda each: (by_importance(each.resource), each.missing), default=None)
    quota = queue.quota(nearest.flavor, nearest.resource) if nearest else None
    if quota is None:
        return Root(job.cause, own_queue)
    is_the_cohorts = quota.binds_at and quota.binds in ("cohort", "cohort-limit", "lending-limit")
    return Root(
        job.cause, Ref("", "Cohort", quota.binds_at) if is_the_cohorts else own_queue, quota.binds, quota.flavor
    )
