"""Where moves are tried, and refused if a plan may not make them."""

from collections.abc import Collection

from integrations.changes import RaiseQuota
from integrations.kueue.model.playout import Deadline
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.triage.options import Move, Option
from integrations.kueue.triage.world import World
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.trial import Subject
from integrations.report import Job, Ref


class Bench:
    def __init__(self, world: World, leave_alone: Collection[Ref], not_stopping: Collection[Job]) -> None:
        """`not_stopping` are the jobs whose pods are stuck terminating. The model would have them leave at once."""
        self.world = world
        self.deadline = Deadline(0)  # the search sets it for each piece of work
        self.met_unmodelled = False
        self.met_stuck_victim = False
        self._leave_alone = set(leave_alone)
        self._staying = {job.key for job in not_stopping}  # by UID, with the Workloads that the plan has started
        self._uncertain = {  # each queue and flavor whose free quota the model would overstate
            (queue, ask.flavor)
            for job in not_stopping
            if is_evicted(job)
            for queue in world.trees_of([job.queue])
            for ask in job.holds
        }
        self._raised: set[tuple[object, ...]] = set()  # each quota or limit that it has given a value

    def subject(self, job: Job) -> Subject:
        """The job as the proposals of fixes need it, in the cluster as the plan has left it."""
        return Subject(self.world.forecaster(job.queue, self.deadline), job, self.deadline)

    def allows(self, move: Move) -> bool:
        return self._leave_alone.isdisjoint(move.touches) and self._raised.isdisjoint(_quotas_set_by(move))

    def attempt(self, move: Move) -> Option | None:
        """None if the move is not allowed, or would undo what the plan has promised, or its outcome is a guess."""
        if not self.allows(move):
            return None
        trial = self.world.attempt(move.edit, move.queue, move.newcomers, self.deadline)
        if any(holder.workload.metadata.uid in self._staying for holder in trial.victims):
            return None
        queueing = trial.queueing
        admissions = list(trial.playout.admitted.values())
        option = Option(move, trial, self.world.room.verdicts(queueing.ledger, admissions, trial.stopped))
        if any(self._is_a_guess(each.decision, queueing) for each in option.admitted):
            return None
        self.met_unmodelled |= option.is_in_doubt
        return option

    def _is_a_guess(self, decision: Decision, queueing: Queueing) -> bool:
        applicant = decision.applicant
        used = {(applicant.node.name, flavor) for flavor, _ in decision.assignment.usage}
        if used & self._uncertain:
            self.met_stuck_victim = True
            return True
        return bool(queueing.unread_input(applicant.queue))

    def keep(self, option: Option) -> None:
        self.world.keep(option.trial)
        self._staying.update(option.trial.playout.admitted)
        self._raised.update(_quotas_set_by(option.move))


def is_evicted(job: Job) -> bool:
    return any(condition.type == "Evicted" and condition.status == "True" for condition in job.conditions)


def _quotas_set_by(move: Move) -> list[tuple[object, ...]]:
    change = move.change
    if not isinstance(change, RaiseQuota):
        return []
    return [(change.target, change.field, quota.flavor, quota.resource) for quota in change.amounts]
