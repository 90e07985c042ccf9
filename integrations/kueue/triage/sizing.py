"""Gives a quota or a limit one value for a whole queue: the least that starts as many jobs as nodes have room for."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from integrations.changes import RaiseQuota
from integrations.cluster.quantity import add_into
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.triage.bench import Bench
from integrations.kueue.triage.options import Move, Option
from integrations.kueue.whatif.quota_fixes import amounts_of_field, raise_by
from integrations.kueue.whatif.shortfall import demand_on
from integrations.kueue.whatif.trial import Subject

MAX_STEPS = 14


@dataclass(frozen=True)
class Sizing:
    """One field of one ClusterQueue or Cohort, whose raise was proposed for the job `subject`."""

    bench: Bench
    subject: Subject
    change: RaiseQuota

    def best(self) -> Option | None:
        """Grows the raise by the next jobs in line, twice as many after a step that gains, and half after one that
        does not. Then takes back what none of them used.
        """
        best = self._attempt(_added_by(self.change))
        if best is None or not best.admitted:
            return None
        more_jobs = 0 if best.short_of_nodes == len(best.admitted) else 1  # in a full cluster, more is no better
        for _ in range(MAX_STEPS):
            lacking = self._lacking(best, more_jobs)
            if not lacking:
                break
            larger = self._attempt(add_into(_added_in(best), lacking))
            if larger and _is_better(larger, best):
                best = larger
                more_jobs *= 2
            else:
                more_jobs //= 2
        return self._trimmed(best)

    @property
    def _node(self) -> Node:
        forest = self.subject.ledger.forest
        return (forest.cohorts if self.change.target.kind == "Cohort" else forest.queues)[self.change.target.name]

    def _attempt(self, added: Usage) -> Option | None:
        candidate = raise_by(self.subject, self._node, self.change.field, added)
        if candidate is None or candidate.edit is None:
            return None
        is_quota = self.change.field == "nominalQuota"
        move = Move(
            "admin", "raise" if is_quota else "loosen", candidate.change, candidate.edit, self.subject.job.queue
        )
        return self.bench.attempt(move)

    def _lacking(self, option: Option, jobs: int) -> Usage:
        """What this field would need on top of an option, for so many more of the queue's jobs."""
        wanted: Usage = {}
        for demand in islice(self._demands_left(option), jobs):
            add_into(wanted, demand)
        queue = option.trial.queueing.ledger.forest.queues[self.subject.job.queue]
        settable = amounts_of_field(self._node, self.change.field)
        lacking = {key: amount - queue.balance(key) for key, amount in wanted.items() if key in settable}
        return {key: amount for key, amount in lacking.items() if amount > 0}

    def _demands_left(self, option: Option) -> Iterator[Usage]:
        """What each job that still waits would take of the job's flavors that are raised, or that are beside them."""
        queueing = option.trial.queueing
        flavors = {quota.flavor for quota in self.change.amounts}
        raised = {quota.resource for quota in self.change.amounts}
        flavors |= {ask.flavor for ask in self.subject.job.asks if not ask.mismatch and raised.isdisjoint(ask.amounts)}
        for applicant in queueing.line(self.subject.job.queue):
            is_waiting = applicant.workload.metadata.uid not in option.trial.playout.admitted
            if is_waiting and (demand := demand_on(queueing, applicant, flavors)):
                yield demand

    def _trimmed(self, option: Option) -> Option:
        """The option without the part of its raise that is left over, if the same jobs then start."""
        queue = option.trial.queueing.ledger.forest.queues[self.subject.job.queue]
        added = _added_in(option)
        needed = {key: amount - queue.available(key) for key, amount in added.items() if amount > queue.available(key)}
        smaller = self._attempt(needed) if needed and needed != added else None
        if smaller and smaller.trial.playout.admitted.keys() == option.trial.playout.admitted.keys():
            return smaller if len(smaller.trial.stopped) <= len(option.trial.stopped) else option
        return option


def _is_better(larger: Option, smaller: Option) -> bool:
    """Whether more jobs run, and no more are admitted only to wait for nodes."""
    return larger.gain_on_paper > smaller.gain_on_paper and larger.short_of_nodes <= smaller.short_of_nodes


def _added_by(change: RaiseQuota) -> Usage:
    return {(quota.flavor, quota.resource): quota.after - quota.before for quota in change.amounts}


def _added_in(option: Option) -> Usage:
    change = option.move.change
    return _added_by(change) if isinstance(change, RaiseQuota) else {}
