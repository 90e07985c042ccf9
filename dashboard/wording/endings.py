"""How a job ended, and who stopped it, as far as the cluster recorded that."""

from dashboard.records.job_history import Entry, JobHistory
from dashboard.records.job_states import Result
from dashboard.records.scope import Scope
from dashboard.wording.cause_words import title_in
from dashboard.wording.messages.quoting import Quoter, reason_code
from dashboard.wording.names import job_words
from dashboard.wording.vocabulary import vocabulary_of
from integrations.cluster.meta import EPOCH, Condition
from integrations.report import Job
from integrations.units import counted, duration

# As the filter offers them.
RESULTS: dict[Result, str] = {
    "succeeded": "Succeeded",
    "failed": "Failed",
    "preempted": "Ever preempted",
    "abandoned": "Deleted while waiting",
    "deleted": "Deleted after it started",
    "finished": "Finished in another way",
    "unknown": "Not seen",
}
_WHO_DELETED = "Kubernetes does not record who deleted an object; its audit log may."
# By the reason of Kueue's Evicted condition.
_EVICTIONS = {
    "PodsReadyTimeout": "Kueue evicted it, because its pods were not ready in time.",
    "AdmissionCheck": "Kueue evicted it, because an admission check asked for a retry or rejected it.",
    "ClusterQueueStopped": "Kueue evicted it, because its {term.cluster_queue} was stopped.",
    "LocalQueueStopped": "Kueue evicted it, because its {term.local_queue} was stopped.",
    "NodeFailures": "Kueue evicted it, because a node that it ran on failed.",
    "EvictedOnManagerCluster": "Kueue evicted it, because the cluster that sent it here did.",
}
# By what follows "Deactivated" or "DeactivatedDueTo" in that reason, or in older releases "InactiveWorkload".
_DEACTIVATIONS = {
    "": "Its Workload was deactivated, and the status does not say by whom.",
    "MaximumExecutionTimeExceeded": "Kueue stopped it, because it reached its limit on run time.",
    "RequeuingLimitExceeded": "Kueue stopped it, because its pods had too often not been ready in time.",
    "AdmissionCheck": "Kueue stopped it, because an admission check rejected it.",
}
# By the reason of a Finished condition that is neither Succeeded nor Failed.
_FINISHES = {
    "FailedToStart": "Kueue could not start it.",
    "OutOfSync": "Kueue ended its Workload, which no longer matched the job.",
    "OwnerNotFound": "Kueue ended its Workload, because the job had gone.",
    "WorkloadSliceReplaced": "It was resized, and went on under another Workload.",
    "Rejected": "It was rejected.",
}


def ending_words(job: JobHistory, scope: Scope) -> str:
    """A few sentences on a job that is over: what stopped it, and then how it ended."""
    stop = None if job.result == "succeeded" else job.last_stop
    sentences = [_stop_words(stop, job, scope) if stop else "", _end_words(job, scope)]
    earlier = job.preemptions - (1 if stop and stop.event == "preempted" else 0)
    if earlier > 0:
        sentences.append(f"Earlier it had been preempted {counted(earlier, 'time')}.")
    return " ".join(filter(None, sentences))


def _stop_words(stop: Entry, job: JobHistory, scope: Scope) -> str:
    if stop.event == "preempted":
        if stop.other is None:
            return "Kueue preempted it, for a job that could not be identified."
        return f"Kueue preempted it for {job_words(stop.other, scope.at(stop.at), job.ref.namespace)}."
    for prefix in ("DeactivatedDueTo", "Deactivated", "InactiveWorkload"):
        if stop.detail.startswith(prefix) and (words := _DEACTIVATIONS.get(stop.detail.removeprefix(prefix))):
            return words
    if stop.detail in _EVICTIONS:
        return _EVICTIONS[stop.detail].format(term=vocabulary_of(scope))
    return f"Kueue evicted it ({reason_code(stop.detail, scope)})."


def _end_words(job: JobHistory, scope: Scope) -> str:
    if job.outcome or not job.gone:
        return _finish_words(job, scope)
    if job.role == "copy" and not job.has_run:
        return "This copy of another cluster's job was deleted without starting here, as a manager's spare copies are."
    if job.was_lost:
        return f"{_last_seen_words(job, scope)} It was gone at the next reading, so what happened last is not known."
    if job.role == "held":
        return "It never had a Workload. It was deleted, or ceased to be held."
    if not job.has_run:
        waited = duration(job.waited_seconds or 0)
        return f"It was deleted without ever starting, after {waited}{_last_cause(job, scope)}. {_WHO_DELETED}"
    if job.last_stop or job.admitted_at is None:
        return f"It was deleted before it ran again. {_WHO_DELETED}"
    return f"It was deleted while it ran{_run_time(job)}. {_WHO_DELETED}"


def _finish_words(job: JobHistory, scope: Scope) -> str:
    if job.outcome in _FINISHES:
        return _FINISHES[job.outcome]
    if job.result == "succeeded":
        return f"It succeeded{_run_time(job)}."
    if job.status == "failed":
        return f"It failed{_run_time(job)}."
    reason = "" if job.outcome in ("", "Finished") else f" ({reason_code(job.outcome, scope)})"
    return f"It finished{reason}{_run_time(job)}. Whether it succeeded was not recorded."


def _last_seen_words(job: JobHistory, scope: Scope) -> str:
    if job.admitted_at is not None and not job.last_stop:
        return "It was last seen running."
    return f"It was last seen waiting{_last_cause(job, scope)}."


def _run_time(job: JobHistory) -> str:
    return "" if job.ran_seconds is None else f", after {duration(job.ran_seconds)}"


def _last_cause(job: JobHistory, scope: Scope) -> str:
    """The cause of the wait that its timeline ends with, in brackets."""
    for entry in reversed(job.entries):
        if entry.event == "waiting":
            return f" (last cause: {title_in(vocabulary_of(scope), entry.detail)})"
        if entry.event == "admitted":
            break
    return ""


def closing_message(job: JobHistory, scope: Scope) -> str:
    """What the cluster wrote when the job finished, as the viewer may see it."""
    if not job.closing_message:
        return ""
    finished = Condition(type="Finished", status="True", reason=job.outcome, message=job.closing_message)
    row = Job(
        key=job.key,
        ref=job.ref,
        state="finished",
        created=EPOCH,
        since=EPOCH,
        workload=job.workload,
        conditions=(finished,),
    )
    [quoted] = Quoter(row, None, scope).conditions()
    return quoted.message
