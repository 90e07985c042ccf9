"""Why a Workload that holds no quota is not admitted, or that it is about to be."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from integrations.cluster.objects import NODES, PODS
from integrations.kueue import api
from integrations.kueue.api import Workload
from integrations.kueue.model.assignment import Assigner, Mode
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Node
from integrations.kueue.model.scheduler import Decision, attempts, decide, goes_first, set_aside
from integrations.kueue.releases import Trait
from integrations.kueue.state import State
from integrations.kueue.visibility import ORDERS
from integrations.kueue.waiting import messages
from integrations.kueue.waiting.fit import Fits, smallest_size
from integrations.kueue.waiting.unqueued import unqueued, unread
from integrations.report import Action, Ask, Blocker, Ref

MAX_OTHERS = 10
_TOPOLOGY_ACTIONS: dict[str, Action] = {"no-nodes": "admin", "never": "owner"}


@dataclass
class Explanation:
    """No blockers means that Kueue would admit it, or preempt for it, at its next pass."""

    blockers: list[Blocker]
    asks: tuple[Ask, ...] = ()
    applicant: Applicant | None = None
    decision: Decision | None = None


class Queueing:
    def __init__(self, state: State) -> None:
        self.state, self.ledger = state, Ledger(state)
        self.fits = Fits(self.ledger)
        self._decisions: dict[tuple[object, ...], Decision] = {}
        self._refusals: dict[tuple[str, str], Blocker | None] = {}
        self._standing: dict[Node, list[Decision]] = {}

    def usage_changed(self) -> None:
        """Forgets what was worked out from the ledger's usage."""
        self.fits.usage_changed()
        self._decisions.clear()
        self._standing.clear()

    def explain(self, workload: Workload, *, thorough: bool = False) -> Explanation:
        """Victims are sought only for heads, unless `thorough`."""
        blockers = unqueued(self.ledger, workload)
        queue = self.state.cluster_queue(self.state.queue_name_of(workload))
        if queue is None or any(
            each.cause == "cluster-queue-inactive" or each.variant == "too-deep" for each in blockers
        ):
            return Explanation(blockers)
        applicant, queued = self.ledger.applicant(workload, queue), not blockers
        if refusal := self._refusal(applicant):
            blockers.append(refusal)
        if missing := self._unread_input(applicant):
            return Explanation([*blockers, unread(missing)])
        blockers += self.fits.never(applicant)
        explanation = Explanation(blockers, self.fits.profile(applicant).asks, applicant)
        if not blockers:
            self._weigh(explanation, applicant, thorough)
        elif not queued and not self.fits.never(applicant) and not self.fits.has_quota_now(applicant):
            blockers.append(Blocker("quota-exhausted", "wait"))
        return explanation

    def _refusal(self, applicant: Applicant) -> Blocker | None:
        namespace, selector = applicant.workload.metadata.namespace, applicant.queue.spec.namespace_selector
        key = namespace, applicant.node.name
        if key not in self._refusals:
            labels, found = self.state.namespace_labels(namespace), None
            if selector is None:
                found = Blocker("namespace-not-allowed", "admin", "no-selector")
            elif labels is None and selector.requirements:
                found = unread("Namespace")
            elif unmet := selector.unmet(labels or {}):
                found = Blocker("namespace-not-allowed", "admin", facts={"unmet": [str(each) for each in unmet]})
            self._refusals[key] = found
        return self._refusals[key]

    def _unread_input(self, applicant: Applicant) -> str:
        """A kind without which the arithmetic would be a guess."""
        snapshot = self.state.snapshot
        for name in applicant.queue.spec.flavor_names:
            flavor = self.ledger.flavors.get(name)
            if flavor is None:
                return api.FLAVORS.kind
            if flavor.spec.topology_name and self.state.settings.gate("TopologyAwareScheduling"):
                if not self.ledger.topologies.levels(flavor):
                    return api.TOPOLOGIES.kind
                if not (snapshot.source(NODES).known and snapshot.source(PODS).known):
                    return PODS.kind if snapshot.source(NODES).known else NODES.kind
        if any(snapshot.may_hide(api.COHORTS, cohort.name) for cohort in applicant.node.ancestors()):
            return api.COHORTS.kind
        return "" if snapshot.source(api.WORKLOADS).known else api.WORKLOADS.kind

    def _weigh(self, explanation: Explanation, applicant: Applicant, thorough: bool) -> None:
        blockers, head = explanation.blockers, self.head_before(applicant)
        leaving = self._evicted_for.get(applicant.workload.metadata.uid, [])
        has_quota = self.fits.has_quota_now(applicant)
        decision = self.decision(applicant) if has_quota or thorough or leaving or head is None else None
        # Only a StrictFIFO head, or one whose victims are on their way out, keeps others from being tried.
        blocked = head is not None and (applicant.queue.spec.strict or head.workload.metadata.uid in self._evicted_for)
        explanation.decision = decision
        if (
            decision
            and decision.victims
            and not leaving
            and "Pending the preemption" in messages.scheduler_says(applicant.workload)
        ):
            leaving = [victim for victim in decision.victims if victim.evicted]
        if leaving and not (decision and decision.admitted):
            blockers.append(
                Blocker("awaiting-preemption", "wait", facts={"count": len(leaving)}, others=self.refs(leaving))
            )
        elif decision is None or not (decision.admitted or (decision.victims and not blocked)):
            blockers += self._does_not_fit(applicant, decision, has_quota)
        if head and blocked:
            stuck = bool(self.fits.never(head))
            variant = "stuck" if stuck else "" if applicant.queue.spec.strict else "preemptor"
            others = (self.state.ownership.ref_of(head.workload.metadata),)
            blockers.append(Blocker("behind-head", "admin" if stuck else "wait", variant, others=others))
        if decision and not blockers:
            self._take_turn(explanation, decision)

    def _does_not_fit(self, applicant: Applicant, decision: Decision | None, has_quota: bool) -> list[Blocker]:
        if decision and decision.false_fit:
            return [Blocker("quota-exhausted", "wait", "false-fit")]
        free = decide(self.ledger, applicant, preempting=False).assignment if has_quota else None
        short = Blocker("quota-exhausted", "wait", "greedy" if has_quota else "", smallest_size(applicant.shape))
        found = [] if free and free.no_room else [short]
        tried = free if free and free.no_room else decision.assignment if decision else None
        if tried and tried.no_room:
            only_flavor = all(len(flavors) == 1 for _, flavors in self.fits.profile(applicant).choices)
            variant = ""
            if not tried.no_room.nodes:
                variant = "no-nodes"
            elif tried.mode is Mode.NO_FIT and only_flavor:
                variant = "occupied" if Assigner(self.ledger, applicant).fits_vacated_nodes(tried) else "never"
            found.append(
                Blocker("topology-no-fit", _TOPOLOGY_ACTIONS.get(variant, "wait"), variant, tried.no_room._asdict())
            )
        return found

    def _take_turn(self, explanation: Explanation, decision: Decision) -> None:
        if keeper := self._kept_for(decision):
            later = (
                attempts(self.ledger, decision.applicant) if self.state.settings.has(Trait.KEEPS_SCAN_PROGRESS) else ()
            )
            explanation.decision = next(
                (each for each in later if each.succeeds and not self._kept_for(each)), decision
            )
            if explanation.decision is decision:
                ref = self.state.ownership.ref_of(keeper.applicant.workload.metadata)
                cause = "reserved-for-other" if decision.admitted else "quota-exhausted"
                explanation.blockers.append(Blocker(cause, "wait", "" if decision.admitted else "kept", others=(ref,)))
                return
        if self._not_ready and decision.admitted:
            explanation.blockers.append(Blocker("waiting-for-pods-ready", "wait", others=self.refs(self._not_ready)))

    def _kept_for(self, decision: Decision) -> Decision | None:
        """The head in another queue for which each cycle sets aside what this Workload needs."""
        node, usage = decision.applicant.node, decision.assignment.usage
        rivals = [head for head in self._standing_heads(node.root) if head.applicant.node is not node]
        earlier = [(head, set_aside(self.ledger, head)) for head in rivals if goes_first(self.ledger, head, decision)]
        with self.ledger.without(
            {victim for each in (decision, *(head for head, _ in earlier)) for victim in each.victims}
        ):
            for head, kept in earlier:
                head.applicant.node.use_all(kept)
            short = {key for key, amount in usage.items() if amount > node.available(key)}
            for head, kept in earlier:
                head.applicant.node.use_all(kept, -1)
        return next((head for head, kept in earlier if any(kept.get(key) for key in short)), None)

    def _standing_heads(self, root: Node) -> list[Decision]:
        """Heads that come up in every cycle. A BestEffortFIFO head that fails is parked instead."""
        if root not in self._standing:
            heads = [self.heads[queue.name] for queue in root.queues() if queue.name in self.heads]
            standing = [
                each for each in heads if each.queue.spec.strict or each.workload.metadata.uid in self._evicted_for
            ]
            self._standing[root] = [self.decision(head) for head in standing if not self.fits.never(head)]
        return self._standing[root]

    def decision(self, applicant: Applicant) -> Decision:
        key = applicant.node, applicant.shape, applicant.priority, applicant.queued_at
        if key not in self._decisions:
            self._decisions[key] = decide(self.ledger, applicant)
        return replace(self._decisions[key], applicant=applicant)

    def head_before(self, applicant: Applicant) -> Applicant | None:
        """The head of its queue, unless that is the Workload itself, or would be."""
        head = self.heads.get(applicant.node.name)
        if head is None or head.workload.metadata.uid == applicant.workload.metadata.uid:
            return None
        known = applicant.workload.metadata.uid in self.state.workloads_by_uid
        return head if known or self._line_order(head) <= self._line_order(applicant) else None

    def _line_order(self, applicant: Applicant) -> tuple[bool, int, datetime]:
        sticky = not applicant.queue.spec.strict and applicant.workload.metadata.uid in self._evicted_for
        return not sticky, -applicant.priority, applicant.queued_at

    @cached_property
    def heads(self) -> dict[str, Applicant]:
        """The first Workload that each queue tries."""
        return {name: head for name in self.pending if (head := next(self.line(name), None))}

    @cached_property
    def pending(self) -> dict[str, list[Workload]]:
        by_queue = defaultdict(list)
        for workload in self.state.snapshot.items(api.WORKLOADS):
            if workload.pending:
                by_queue[self.state.queue_name_of(workload)].append(workload)
        return dict(by_queue)

    def line(self, name: str) -> Iterator[Applicant]:
        """The Workloads that a queue tries, in order. Kueue's own positions settle ties and usage-based order."""
        queue, order = self.state.cluster_queue(name), self.state.snapshot.get(ORDERS, name)
        if queue is None or name in self.ledger.faults:
            return
        positions = {key: position for position, key in enumerate(order.workloads)} if order else {}

        def place(each: Applicant) -> tuple[int, tuple[bool, int, datetime], int, str]:
            meta = each.workload.metadata
            position = positions.get(meta.key, len(positions))
            return position if queue.spec.orders_by_usage else 0, self._line_order(each), position, meta.uid

        for applicant in sorted((self.ledger.applicant(each, queue) for each in self.pending.get(name, [])), key=place):
            if not unqueued(self.ledger, applicant.workload) and not self._refusal(applicant):
                yield applicant

    @cached_property
    def _evicted_for(self) -> dict[str, list[Holder]]:
        """Victims that still hold their quota, by the UID of the Workload that they were evicted for."""
        found = defaultdict(list)
        for holders in self.ledger.holders.values():
            for holder in holders:
                if holder.evicted and (uid := messages.preemptor_uids(holder.workload)[0]):
                    found[uid].append(holder)
        return dict(found)

    @cached_property
    def _not_ready(self) -> list[Holder]:
        holders = self.ledger.holders.values() if self.state.settings.blocks_admission else []
        return [holder for each in holders for holder in each if not holder.workload.status.holds("PodsReady")]

    def refs(self, holders: list[Holder]) -> tuple[Ref, ...]:
        return tuple(sorted({self.state.ownership.ref_of(holder.workload.metadata) for holder in holders}))[:MAX_OTHERS]
