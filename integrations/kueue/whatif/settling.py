"""Where a whole cluster would come to rest if the scheduler ran until it had nothing more to do."""

from dataclasses import dataclass, field

from integrations.causes import rank_of, stage_of
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.playout import Deadline
from integrations.kueue.state import State
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.trial import play_out
from integrations.progress import checkpoint
from integrations.report import Job, Ref, Report


@dataclass(frozen=True)
class Settled:
    """What the scheduler would do from one state. Each is by the job's key, which is its Workload's UID."""

    started: dict[str, Ref] = field(default_factory=dict)
    awaiting_checks: dict[str, Ref] = field(default_factory=dict)  # those of them that have admission checks to pass
    evicted: dict[str, Ref] = field(default_factory=dict)
    causes: dict[str, str] = field(default_factory=dict)  # why each of the others would then wait


def settle(state: State, report: Report, deadline: Deadline) -> Settled:
    """Drains the queues that are set to drain, and runs the scheduler. `report` is the one on this state."""
    queueing = Queueing(state)
    drained = _drained(state, queueing.ledger)
    for holder in drained:
        queueing.ledger.leave(holder)
    playout = play_out(queueing, deadline)
    ref_of = state.ownership.ref_of
    started = {uid: ref_of(decision.applicant.workload.metadata) for uid, decision in playout.admitted.items()}
    evicted = [holder.workload.metadata for holder in (*drained, *playout.preempted)]
    return Settled(
        started=started,
        awaiting_checks={uid: ref for uid, ref in started.items() if playout.admitted[uid].checks},
        evicted={meta.uid: ref_of(meta) for meta in evicted},
        causes={job.key: _cause(queueing, job) for job in report.jobs if job.cause and job.key not in started},
    )


def _drained(state: State, ledger: Ledger) -> list[Holder]:
    """The running jobs that Kueue evicts because their ClusterQueue or LocalQueue is set to HoldAndDrain."""
    drained = []
    for name, holders in ledger.holders.items():
        cluster_queue = state.cluster_queue(name)
        for holder in holders:
            local_queue = state.local_queue(holder.workload.metadata.namespace, holder.workload.spec.queue_name)
            if any(queue and queue.spec.stop_policy == "HoldAndDrain" for queue in (cluster_queue, local_queue)):
                drained.append(holder)
    return drained


def _cause(queueing: Queueing, job: Job) -> str:
    """Why a job waits once others have started.

    For a Workload in a queue the model alone decides, since Kueue's last message is about a state that has passed.
    """
    workload = queueing.state.workloads_by_uid.get(job.key)
    if workload is None or workload.reservation or stage_of(job.cause) == "not-managed":
        return job.cause
    checkpoint()
    causes = (blocker.cause for blocker in queueing.explain(workload).blockers)
    return min(causes, key=rank_of, default="not-yet-evaluated")
