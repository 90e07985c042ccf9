"""A change that has been tried on the plan so far, and what it gains."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import msgspec

from integrations.changes import CoverResources, CreateFlavor, DeactivateHolder, FixChange, RaiseQuota
from integrations.cluster.edits import Edit
from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.api import Workload
from integrations.kueue.model.quota import Key, Usage
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.triage.hardware import quota_beyond_nodes
from integrations.kueue.triage.world import Trial
from integrations.kueue.waiting.caveats import UNMODELLED, Caveats
from integrations.report import Job, Ref
from integrations.triage import Action, Excess, Purpose, each_once
from integrations.units import device_count
from integrations.whatif import Nodes, Who

_WORST_FIRST: tuple[Nodes, ...] = ("lacking", "busy", "unknown", "free")


@dataclass(frozen=True)
class Move:
    """A change that has not been tried yet."""

    who: Who
    purpose: Purpose
    change: FixChange
    edit: Edit
    queue: str  # for whose jobs it is meant
    nudges: tuple[Edit, ...] = ()  # run after the edit, only to make Kueue look again
    newcomers: tuple[Workload, ...] = ()  # that Kueue then makes or rewrites
    job: Ref | None = None  # that the edited object is part of
    blocked: Sequence[Job] = ()  # the jobs whose fault it is to clear

    @property
    def touches(self) -> tuple[Ref, ...]:
        meta = (self.edit.before or self.edit.after).metadata
        edited = Ref(meta.namespace, self.edit.resource.kind, meta.name)
        return each_once([edited, self.job] if self.job else [edited])

    def unproved(self) -> Action:
        """The move as an action that promises nothing."""
        return Action(
            who=self.who,
            purpose=self.purpose,
            change_kind=type(self.change).__name__,
            change_fields=msgspec.to_builtins(self.change),
            touches=self.touches,
            command=" && ".join(edit.command() for edit in (self.edit, *self.nudges)),
            diff=self.edit.diff(),
            is_proved=False,
        )


class Gain(NamedTuple):
    """What starts, less what is preempted or held back. The greater is the better."""

    devices: int
    jobs: int
    millicores: int


NO_GAIN = Gain(0, 0, 0)


class Admitted(NamedTuple):
    uid: str
    decision: Decision
    nodes: Nodes

    @property
    def lacks_nodes(self) -> bool:
        return self.nodes in ("busy", "lacking")


@dataclass(frozen=True)
class Option:
    move: Move
    trial: Trial
    verdicts: list[Nodes]  # for each of the trial's admissions

    @cached_property
    def admitted(self) -> list[Admitted]:
        """The Workloads that get quota because of it, but for those that use what the model does not follow."""
        caveats = Caveats(self.trial.queueing.state)
        admissions = zip(self.trial.playout.admitted.items(), self.verdicts, strict=True)
        return [
            Admitted(uid, decision, nodes)
            for (uid, decision), nodes in admissions
            if uid not in self.trial.admitted_anyway
            and not any(code in UNMODELLED for code in caveats.of(decision.applicant))
        ]

    @property
    def is_in_doubt(self) -> bool:
        playout = self.trial.playout
        caused = playout.admitted.keys() - self.trial.admitted_anyway.keys()
        return len(self.admitted) < len(caused) or bool(playout.never_parked)

    @cached_property
    def gain(self) -> Gain:
        """Counts only the jobs that would then run."""
        return self._net([each for each in self.admitted if not (each.lacks_nodes or each.decision.checks)])

    @cached_property
    def gain_on_paper(self) -> Gain:
        """Counts all that get quota."""
        return self._net(self.admitted)

    @property
    def short_of_nodes(self) -> int:
        return sum(each.lacks_nodes for each in self.admitted)

    @cached_property
    def unblocked(self) -> tuple[Ref, ...]:
        """Those of the jobs that it is meant for that get past their fault without getting quota."""
        queueing = self.trial.queueing
        refs = []
        for job in self.move.blocked:
            workload = queueing.state.workloads_by_uid.get(job.key)
            if workload is None or job.key in self.trial.playout.admitted:
                continue
            if all(blocker.cause != job.cause for blocker in queueing.explain(workload).blockers):
                refs.append(job.ref)
        return each_once(refs)

    def action(self, rows: Mapping[str, Job]) -> Action:
        """`rows` are the report's jobs, by key."""

        def refs(admitted: Iterable[Admitted]) -> tuple[Ref, ...]:
            return each_once(rows[each.uid].ref for each in admitted)

        starting = [each for each in self.admitted if not each.decision.checks]
        gained = [each for each in starting if rows[each.uid].state == "waiting" and not each.lacks_nodes]
        ownership = self.trial.queueing.state.ownership
        preempted = [ownership.ref_of(victim.workload.metadata) for victim in self.trial.victims]
        settings = self.trial.queueing.state.settings
        change = self.move.change
        deactivated = [change.job] if isinstance(change, DeactivateHolder) else []
        held_back = (decision.applicant.workload.metadata for decision in self.trial.held_back)
        return msgspec.structs.replace(
            self.move.unproved(),
            is_proved=True,
            starts=refs(starting),
            amounts=_amounts(each.decision.assignment.usage for each in starting),
            put_to_work=_amounts(each.decision.assignment.usage for each in gained),
            lack_nodes=refs(each for each in starting if each.lacks_nodes),
            nodes=min((each.nodes for each in self.admitted), key=_WORST_FIRST.index, default="unknown"),
            await_checks=refs(each for each in self.admitted if each.decision.checks),
            preempts=each_once([*deactivated, *preempted]),
            victims_may_differ=bool(preempted) and (len(self.admitted) > 1 or bool(settings.fair_strategies)),
            holds_back=each_once(map(ownership.ref_of, held_back)),
            unblocks=self.unblocked,
            beyond_nodes=self._beyond_nodes(),
        )

    def _net(self, admitted: list[Admitted]) -> Gain:
        lost = [victim.usage for victim in self.trial.victims]
        lost += [decision.assignment.usage for decision in self.trial.held_back]
        started = _amounts(each.decision.assignment.usage for each in admitted)
        net = add_into(started, _amounts(lost), -1)
        return Gain(device_count(net), len(admitted) - len(lost), net.get("cpu", 0))

    def _beyond_nodes(self) -> tuple[Excess, ...]:
        """Nodes say nothing of a worker cluster's quota. Nor do they list a device class, or a transformation's output,
        so to have none of a resource counts only if a job then lacks them.
        """
        multikueue = MultiKueue(self.trial.queueing.state)
        if any(multikueue.delegates(each.decision.applicant.queue) for each in self.admitted):
            return ()
        excesses = quota_beyond_nodes(self.trial.setup, self._quota_added())
        return tuple(excess for excess in excesses if excess.on_nodes or self.short_of_nodes)

    def _quota_added(self) -> list[Key]:
        change = self.move.change
        if isinstance(change, RaiseQuota) and change.field == "nominalQuota":
            return [(quota.flavor, quota.resource) for quota in change.amounts]
        if isinstance(change, CoverResources):
            return [(flavor, resource) for flavor in change.flavors for resource in change.amounts]
        if isinstance(change, CreateFlavor):
            queues = self.trial.queueing.ledger.forest.queues.values()
            return sorted({key for queue in queues for key in queue.nominal if key[0] == change.name})
        return []


def _amounts(usages: Iterable[Usage]) -> Amounts:
    amounts: Amounts = {}
    for usage in usages:
        for (_, resource), amount in usage.items():
            add_into(amounts, {resource: amount})
    return amounts
