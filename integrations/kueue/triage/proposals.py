"""The changes that are worth trying for one root cause. They are the fixes for one of its jobs, judged on all."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from msgspec.structs import replace

from integrations import changes
from integrations.causes import TOO_BIG
from integrations.kueue import api
from integrations.kueue.api import Workload
from integrations.kueue.jobs.frameworks import Hold
from integrations.kueue.model.quota import Node
from integrations.kueue.triage.bench import Bench
from integrations.kueue.triage.options import Move, Option
from integrations.kueue.triage.sizing import Sizing
from integrations.kueue.whatif.admin_fixes import ADMIN_PROPOSALS, allow_preemption, deactivate_head, relax_order
from integrations.kueue.whatif.candidates import Candidate, Proposal, edit_of, nudge_of
from integrations.kueue.whatif.job_edits import is_suspended
from integrations.kueue.whatif.owner_fixes import owner_proposals
from integrations.kueue.whatif.quota_fixes import cover_resource, raise_limit, raise_quota
from integrations.kueue.whatif.trial import Subject
from integrations.report import Job
from integrations.triage import Purpose
from integrations.units import device_count

MAX_QUEUES = 3  # of one root cause, for which fixes are proposed
MAX_NUDGED = 20  # jobs, in one command

_CLOSED = ("local-queue-stopped", "cluster-queue-stopped", "cluster-queue-inactive")
_POINTS_NOWHERE = ("local-queue-missing", "cluster-queue-missing")
_MAY_BE_A_TYPO = ("priority-class-missing", "local-queue-missing")
SHORT_OF_QUOTA = ("quota-exhausted", TOO_BIG)

# Given the jobs of one root cause, in the order of their line. Of options that gain the same, the first is taken.
Proposer = Callable[[Bench, Sequence[Job]], Iterator[Option | None]]


def _mend(bench: Bench, jobs: Sequence[Job]) -> Iterator[Option | None]:
    first = jobs[0]
    may_be_a_typo = first.cause in _MAY_BE_A_TYPO and len(jobs) == 1
    if may_be_a_typo and (correction := next(_correct_job(bench, first), None)):
        yield correction
    elif first.cause == "priority-class-missing":
        yield from _create_priority_class(bench, jobs)
    elif first.cause in _POINTS_NOWHERE:
        # Only the likeliest queue is tried. Another might start more, but on some other team's quota.
        yield from islice(_by_admin(bench, "mend", first, ADMIN_PROPOSALS[first.cause], blocked=jobs), 1)
    elif first.cause in _CLOSED:
        first_of_each_queue = {job.queue: job for job in reversed(jobs)}
        for job in islice(first_of_each_queue.values(), MAX_QUEUES):
            yield from _by_admin(bench, "mend", job, ADMIN_PROPOSALS[job.cause], blocked=jobs)
    elif follower := next((job for job in jobs if job.cause == "behind-head"), None):
        yield from _by_admin(bench, "mend", follower, [deactivate_head])


def _loosen(bench: Bench, jobs: Sequence[Job]) -> Iterator[Option | None]:
    first = jobs[0]
    if first.cause == "namespace-not-allowed":
        yield from _by_admin(bench, "loosen", first, ADMIN_PROPOSALS[first.cause])
    for job in _first_and_smallest(jobs):
        queue = bench.world.at_rest(job.queue, bench.deadline).ledger.forest.queues[job.queue]
        if _is_kept_from_idle_quota(queue):
            yield from _sized(bench, job, raise_limit)


def _raise(bench: Bench, jobs: Sequence[Job]) -> Iterator[Option | None]:
    if jobs[0].cause == "resource-not-covered":
        yield from _by_admin(bench, "raise", jobs[0], [cover_resource])
    for job in _first_and_smallest(jobs):
        yield from _sized(bench, job, raise_quota)


def _change_policy(bench: Bench, jobs: Sequence[Job]) -> Iterator[Option | None]:
    if follower := next((job for job in jobs if job.behind), None):
        yield from _by_admin(bench, "policy", follower, [relax_order])
    if jobs[0].cause in ("quota-exhausted", "topology-no-fit"):
        yield from _by_admin(bench, "policy", jobs[0], [allow_preemption])


PROPOSERS: dict[Purpose, Proposer] = {"mend": _mend, "loosen": _loosen, "raise": _raise, "policy": _change_policy}


def free(bench: Bench, holder: Job, reason: changes.WhyStopped | None) -> Iterator[Option | None]:
    """Takes the quota from a job that is idle or stuck, or with no `reason` from a Workload whose job has gone."""
    subject = bench.subject(holder)
    workload = subject.workload
    if workload is None or not workload.reservation or workload.status.holds("Evicted"):
        return
    if reason is None and subject.state.ownership.is_orphan(workload.metadata):
        deletion = edit_of(subject, api.WORKLOADS, workload, None)
        change = changes.DeleteOrphan(workload.metadata.key)
        yield bench.attempt(Move("admin", "free", change, deletion, holder.queue, job=holder.ref))
    elif reason and _can_be_suspended(subject):
        edit = edit_of(subject, api.WORKLOADS, workload, [(("spec", "active"), False)])
        stop = changes.DeactivateHolder(holder.ref, reason)
        yield bench.attempt(Move("owner", "free", stop, edit, holder.queue, job=holder.ref))


def _can_be_suspended(subject: Subject) -> bool:
    """Whether the job stays stopped once its Workload is deactivated. A Deployment would only make another pod."""
    framework = subject.top.framework if subject.top else None
    return framework is not None and framework.hold is Hold.SUSPEND and len(subject.workload_uids) == 1


def _by_admin(
    bench: Bench, purpose: Purpose, job: Job, proposals: Sequence[Proposal], blocked: Sequence[Job] = ()
) -> Iterator[Option | None]:
    subject = bench.subject(job)
    for propose in proposals:
        for candidate in propose(subject, job.blockers[0]):
            if candidate.edit:
                change = candidate.change
                move = Move(
                    who="admin",
                    purpose=purpose,
                    change=change,
                    edit=candidate.edit,
                    queue=job.queue,
                    nudges=(candidate.nudge,) if candidate.nudge else (),
                    job=change.job if isinstance(change, changes.DeactivateHead) else None,
                    blocked=blocked,
                )
                yield bench.attempt(move)


def _correct_job(bench: Bench, job: Job) -> Iterator[Option | None]:
    """Has the owner of the only job that names something missing name the likest thing that exists."""
    subject = bench.subject(job)
    if not is_suspended(subject):
        return
    blocker = job.blockers[0]
    for propose in owner_proposals(subject, blocker):
        for candidate in islice(propose(subject, blocker), 1):
            edit = candidate.edit
            if edit and not edit.from_file and (workload := _workload_after(subject, candidate)):
                change = _correction(job, candidate.change)
                yield bench.attempt(
                    Move("owner", "mend", change, edit, job.queue, newcomers=(workload,), blocked=[job])
                )


def _correction(job: Job, change: changes.FixChange) -> changes.FixChange:
    """The same change, in a form that says which job it is to."""
    if isinstance(change, changes.MoveToQueue):
        return changes.CorrectName(job.ref, api.LOCAL_QUEUES.kind, change.before, change.after)
    if isinstance(change, changes.SetPriorityClass) and change.after:
        return changes.CorrectName(job.ref, api.WORKLOAD_PRIORITIES.kind, change.before, change.after)
    return change


def _create_priority_class(bench: Bench, jobs: Sequence[Job]) -> Iterator[Option | None]:
    """Creates the class, and nudges every job that names it, since Kueue would take minutes to try them again."""
    subjects = [bench.subject(job) for job in jobs[: MAX_NUDGED + 1]]
    if len(subjects) > MAX_NUDGED or not all(map(is_suspended, subjects)):
        return
    [propose] = ADMIN_PROPOSALS["priority-class-missing"]
    for candidate in propose(subjects[0], jobs[0].blockers[0]):
        workloads = tuple(filter(None, (_workload_after(subject, candidate) for subject in subjects)))
        nudges = tuple(nudge_of(each, each.resource, each.submission.item) for each in subjects if each.submission)
        if candidate.edit:
            move = Move("admin", "mend", candidate.change, candidate.edit, jobs[0].queue, nudges, workloads, None, jobs)
            yield bench.attempt(move)


def _workload_after(subject: Subject, candidate: Candidate) -> Workload | None:
    """The job's Workload as Kueue would make or rewrite it after a fix, under the key of the job's row."""
    result = subject.attempt(candidate.edit)
    workload = result.forecaster.state.workloads_by_uid.get(result.uid)
    return replace(workload, metadata=replace(workload.metadata, uid=subject.job.key)) if workload else None


def _first_and_smallest(jobs: Sequence[Job]) -> list[Job]:
    """Of the jobs that lack quota, the first in line, and the smallest, which may be helped where the first is not."""
    short = [job for job in jobs if job.cause in SHORT_OF_QUOTA and job.workload]
    if not short:
        return []
    smallest = min(short, key=lambda job: (device_count(job.requests), job.requests.get("cpu", 0)))
    return [short[0]] if smallest.requests == short[0].requests else [short[0], smallest]


def _is_kept_from_idle_quota(queue: Node) -> bool:
    """Whether any limit binds. It is quick to ask, and spares most queues their trials."""
    others = [other for other in queue.root.queues() if other is not queue and other.kept]
    return any(
        queue.balance(key) < queue.root.balance(key) + queue.unused_kept(key)
        or any(other.unused_kept(key) for other in others)
        for key in queue.nominal
    )


def _sized(bench: Bench, job: Job, propose: Proposal) -> Iterator[Option | None]:
    """Sizes each quota or limit that is proposed for one job, for all the jobs in its queue."""
    subject = bench.subject(job)
    if subject.workload is None or not subject.workload.pending:
        return  # it starts anyway
    sized = set()
    for candidate in propose(subject, job.blockers[0]):
        change = candidate.change
        if not isinstance(change, changes.RaiseQuota):
            continue
        field = (change.target, change.field, frozenset(quota.flavor for quota in change.amounts))
        if field not in sized and (option := Sizing(bench, subject, change).best()):
            sized.add(field)
            yield option
