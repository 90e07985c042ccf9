"""The whole answer about a Workload that holds no quota: the model's, held against who is in its way and Kueue's."""

from collections.abc import Iterable

from msgspec.structs import replace

from integrations.absences import Absences
from integrations.causes import rank_of
from integrations.kueue.api import Workload
from integrations.kueue.jobs.ownership import Live, is_confirmed_orphan
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.waiting import agreement, messages
from integrations.kueue.waiting.caveats import UNMODELLED, Caveats
from integrations.kueue.waiting.contention import Contention
from integrations.kueue.waiting.held import stranded
from integrations.kueue.waiting.holders import Holders
from integrations.kueue.waiting.queued import Explanation, Queueing
from integrations.kueue.waiting.remainder import Hold
from integrations.kueue.waiting.rollouts import Rollouts
from integrations.report import Blocker, CoveredObject, Job


class Pending:
    """Explains pending Workloads for the report. Call `follow_holders` first."""

    def __init__(self, queueing: Queueing, absences: Absences) -> None:
        self._queueing = queueing
        self._absences = absences
        self._state = queueing.state
        self._caveats = Caveats(self._state)
        self._contention = Contention(queueing, self._is_refused)
        self._rollouts = Rollouts()
        self.holders = Holders(queueing, ())
        # Those in which a deleted job still holds quota.
        self.queues_with_orphans = {
            name
            for name, holders in queueing.ledger.holders.items()
            if any(is_confirmed_orphan(self._state.ownership, absences, holder.workload.metadata) for holder in holders)
        }

    def follow_holders(self, rows: Iterable[Job]) -> None:
        """Learns from the rows of the Workloads that hold quota which of them will not end."""
        self.holders = Holders(self._queueing, rows)

    def explain(
        self, workload: Workload, owner: Live | None, covered: CoveredObject | None
    ) -> tuple[Explanation, list[str]]:
        """Why a Workload holds no quota, with at least one blocker, and the caveats on that answer."""
        explanation = self._queueing.explain(workload)
        blockers = explanation.blockers
        applicant = explanation.applicant
        caveats = self._caveats.of(applicant)
        if covered and covered.judgement.verdict == "stranded":
            blockers.append(stranded(covered.judgement))
        if self._is_next_after_its_head(explanation):
            blockers.clear()
        if not blockers:
            unmodelled = any(code in UNMODELLED for code in caveats)
            blockers.append(self._about_to_start(explanation, workload, unmodelled))
        if len(blockers) > 1:
            blockers.sort(key=lambda blocker: rank_of(blocker.cause))
        if applicant:
            self._add_holders(blockers, applicant, owner)
            self._add_growth(blockers, workload)
        blockers[0] = self._for_admin_if_stuck(blockers[0], workload)

        if self._state.install.is_down:
            caveats.append("controller-down")
        caveats += self._check_against_kueue(workload, explanation)
        return explanation, caveats

    def _is_next_after_its_head(self, explanation: Explanation) -> bool:
        """Whether only its place in a StrictFIFO queue holds a job, and those ahead are about to start."""
        decision = explanation.decision
        reasons = [(blocker.cause, blocker.variant) for blocker in explanation.blockers]
        if reasons != [("behind-head", "")] or decision is None or not decision.admitted:
            return False
        return self._contention.follows_its_head(decision.applicant)

    def _add_holders(self, blockers: list[Blocker], applicant: Applicant, owner: Live | None) -> None:
        """Adds to the blockers that promise an end to the wait whatever stands against that promise."""
        holds = self.holders.facing(applicant.node, applicant.priority, self._queueing.fits.profile(applicant))
        for index, blocker in enumerate(blockers):
            if blocker.cause == "awaiting-preemption":
                victims = self._queueing.leaving_victims.get(applicant.workload.metadata.uid, ())
                if hold := self.holders.stuck_victims(victims):
                    blockers[index] = _held_by(hold, blocker)
            elif holds.own and blocker.cause == "quota-exhausted" and not blocker.variant:
                blockers[index] = self._behind_holders(holds.own, blocker, applicant, owner)
            elif blocker.cause == "topology-no-fit" and not blocker.variant:
                if hold := self.holders.on_nodes(applicant):
                    blockers[index] = self._behind_holders(hold, blocker, applicant, owner)
            elif holds.head and blocker.cause == "behind-head" and not blocker.variant:
                blockers[index] = _behind_held_head(holds.head, blocker)

    def _behind_holders(self, hold: Hold, blocker: Blocker, applicant: Applicant, owner: Live | None) -> Blocker:
        """The blocker for a job that does not fit beside lasting holders, which may be its own old pods."""
        rollout = self._rollouts.of_new_pod(owner) if hold.kind == "serving" else None
        if rollout is None or not self._clears_without(blocker, applicant, rollout.old_workloads):
            return _held_by(hold, blocker)
        if not rollout.is_halted:
            return blocker
        facts = {**blocker.facts, "own_rollout": True, "replicas": rollout.replicas}
        return replace(blocker, action="owner", facts=facts)

    def _clears_without(self, blocker: Blocker, applicant: Applicant, workload_uids: set[str]) -> bool:
        """Whether a job would get the quota or the nodes that it lacks, if these serving Workloads went."""
        if blocker.cause == "topology-no-fit":
            return self.holders.finds_nodes_without(applicant, workload_uids)
        profile = self._queueing.fits.profile(applicant)
        return self.holders.fits_without(applicant.node, applicant.priority, profile, workload_uids)

    def _add_growth(self, blockers: list[Blocker], workload: Workload) -> None:
        """Notes on the first blocker of an elastic job's next slice how many pods the job runs meanwhile."""
        if running := self._queueing.ledger.replaced_slice(workload):
            pods = sum(pod_set.count for pod_set in running.workload.spec.pod_sets)
            blockers[0] = replace(blockers[0], facts={**blockers[0].facts, "running_pods": pods})

    def _for_admin_if_stuck(self, blocker: Blocker, workload: Workload) -> Blocker:
        """Hands a wait to the admin if time would not end it: a deleted job holds the quota, or Kueue is down."""
        if blocker.cause == "quota-exhausted" and self._state.queue_name_of(workload) in self.queues_with_orphans:
            return replace(blocker, action="admin", facts={**blocker.facts, "orphan": True})
        if blocker.action == "wait" and self._state.install.is_down:
            return replace(blocker, action="admin")
        return blocker

    def _about_to_start(self, explanation: Explanation, workload: Workload, unmodelled: bool) -> Blocker:
        """The blocker for a Workload in whose way the model sees nothing, if it is tried alone.

        If no other job takes its place, and Kueue has looked and still says no, the model is not to be trusted.
        """
        decision = explanation.decision
        if workload.status.holds("BlockedOnPreemptionGates"):
            return Blocker.of("unknown", "preemption-gated", action="wait")
        if decision and decision.victims:
            facts = {"count": len(decision.victims)}
            others = self._queueing.refs(decision.victims)
            return Blocker.of("quota-exhausted", "will-preempt", facts=facts, others=others)
        contended = self._contention.blocker(decision) if decision else None
        if contended and contended.others:
            return contended
        if self._state.install.is_down:
            return Blocker.of("not-yet-evaluated", "controller-down", action="admin")
        return contended or self._fits_by_the_model(workload, unmodelled)

    def _is_refused(self, workload: Workload) -> bool:
        """Whether a Kueue that runs goes on refusing a Workload that the model would admit at once."""
        install = self._state.install
        if install.is_down or install.assume_running or messages.is_passing(messages.scheduler_says(workload)):
            return False
        explanation = self._queueing.explain(workload)
        if explanation.blockers or explanation.decision is None or explanation.decision.victims:
            return False
        return self._absences.confirmed(f"fits {workload.metadata.uid}")

    def _fits_by_the_model(self, workload: Workload, unmodelled: bool) -> Blocker:
        if messages.is_passing(messages.scheduler_says(workload)):
            return Blocker.of("not-yet-evaluated")
        if unmodelled:
            return Blocker.of("unknown", "unmodelled")
        if self._absences.confirmed(f"fits {workload.metadata.uid}"):
            return Blocker.of("unknown", "disagrees")
        return Blocker.of("not-yet-evaluated")

    def _check_against_kueue(self, workload: Workload, explanation: Explanation) -> list[str]:
        """The caveat that Kueue's message calls for, if any. A disagreement also marks the first blocker as doubted."""
        first = explanation.blockers[0]
        if first.variant == "disagrees":
            return ["disagrees"]
        verdict = agreement.compare(self._queueing, workload, explanation)
        if verdict == "agrees":
            return []
        if verdict == "old":
            return ["old-message"]
        explanation.is_disputed = True
        # Kueue may be a moment behind what was read.
        if not self._absences.confirmed(f"disagrees {workload.metadata.uid}"):
            return []
        explanation.blockers[0] = replace(first, facts={**first.facts, "doubted": True})
        return ["disagrees"]


def _held_by(hold: Hold, blocker: Blocker) -> Blocker:
    """A blocker with the lasting holders that are in the way. Only stuck ones call for someone to act."""
    facts = dict(blocker.facts)
    if hold.kind != "serving":
        facts["holder_causes"] = list(hold.causes)
    if hold.kind != "stalled":
        facts["held_for_good"] = hold.kind
    return replace(blocker, action="admin" if hold.kind == "stuck" else blocker.action, facts=facts, others=hold.jobs)


def _behind_held_head(hold: Hold, blocker: Blocker) -> Blocker:
    if hold.kind == "stuck":
        return replace(blocker, variant="behind-stuck", action="admin")
    return replace(blocker, variant="behind-serving") if hold.kind == "serving" else blocker
