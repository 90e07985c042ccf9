"""What Kueue's scheduler does with a Workload once it is the head of its queue.

In each cycle Kueue takes the head of every queue, finds it flavors and victims (`decide`), and puts the heads in
order (`turns.py`). It then admits each one, preempts for it, or keeps quota for it from the later ones (`set_aside`).
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from integrations.kueue.model.assignment import Assigner, Assignment
from integrations.kueue.model.fungibility import Mode
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Usage
from integrations.kueue.releases import Trait

MAX_ATTEMPTS = 32
MAX_RACES_TRIED = 8


@dataclass(slots=True)
class Decision:
    """The flavors and victims that one attempt finds for a Workload. Kueue calls this an entry of the cycle."""

    applicant: Applicant
    assignment: Assignment
    victims: list[Holder] = field(default_factory=list)
    frees_too_little: bool = False  # Kueue found victims, but evicts none, as its final check would still fail

    @property
    def admitted(self) -> bool:
        return self.assignment.fits

    @property
    def succeeds(self) -> bool:
        """Whether the Workload gets quota, now or once its victims have gone."""
        return self.assignment.fits or bool(self.victims)

    @property
    def false_fit(self) -> bool:
        """Whether Kueue believes that it has found room, and then fails its final check without evicting anybody."""
        return self.frees_too_little or (self.assignment.mode is Mode.FIT and bool(self.assignment.short))

    @property
    def ends_search(self) -> bool:
        """Whether partial admission tries no smaller size."""
        return self.succeeds or self.false_fit

    @property
    def next_starts(self) -> tuple[int, ...]:
        """For each need, the flavor at which the next attempt starts. Empty once every list has ended."""
        return self.assignment.next_starts

    @property
    def checks(self) -> list[str]:
        """The admission checks that the Workload must pass on the chosen flavors."""
        used = {flavor for flavor, _ in self.assignment.usage}
        rules = self.applicant.queue.spec.checks
        return [rule.name for rule in rules if not rule.on_flavors or used.intersection(rule.on_flavors)]


def decide(ledger: Ledger, applicant: Applicant, *, preempting: bool = True) -> Decision:
    """The first attempt that succeeds, or else the first of all."""
    decisions = attempts(ledger, applicant, preempting=preempting)
    first = next(decisions)
    if first.succeeds:
        return first
    return next((decision for decision in decisions if decision.succeeds), first)


def attempts(ledger: Ledger, applicant: Applicant, *, preempting: bool = True) -> Iterator[Decision]:
    """Kueue's attempts in order. After a failure it at once tries the flavors that follow, until every list ends."""
    assigner = Assigner(ledger, applicant, preempting=preempting)
    starts: tuple[int, ...] = ()
    for _ in range(MAX_ATTEMPTS):
        decision = attempt(assigner, starts)
        yield decision
        starts = decision.next_starts
        if not starts:
            return


def is_retried_for_ever(ledger: Ledger, applicant: Applicant) -> bool:
    """Whether a Workload's attempts all fail, and yet always leave some pod set a flavor to try.

    Kueue then never parks it, so it holds up even a BestEffortFIFO queue.
    """
    if len(applicant.shape.demands) < 2:
        return False
    seen = set()
    for decision in attempts(ledger, applicant):
        if decision.succeeds:
            return False
        if decision.next_starts in seen:
            return True
        seen.add(decision.next_starts)
    return False


def attempt(assigner: Assigner, starts: Sequence[int]) -> Decision:
    """What one cycle finds for a Workload, given the `next_starts` of its attempt in the cycle before.

    It tries the whole Workload, and then with partial admission fewer pods (Kueue's `getInitialAssignments`).
    """
    shape = assigner.applicant.shape
    whole = _attempt_at_size(assigner, shape.counts, starts)
    if not shape.optional_pods or whole.ends_search:
        return whole
    return _attempt_in_part(assigner, starts) or whole


def _attempt_in_part(assigner: Assigner, starts: Sequence[int]) -> Decision | None:
    demands = assigner.applicant.shape.demands
    optional_pods = assigner.applicant.shape.optional_pods

    def attempt_without(pods: int) -> Decision:
        """Try with so many pods fewer. Each pod set gives up its part of them, rounded down."""
        counts = [demand.count - (demand.count - demand.min_count) * pods // optional_pods for demand in demands]
        return _attempt_at_size(assigner, counts, starts)

    # The same binary search as in Kueue's `PodSetReducer`, which matters where success is not monotonic.
    dropped = bisect_left(range(optional_pods + 1), True, key=lambda pods: attempt_without(pods).ends_search)
    return attempt_without(dropped) if dropped <= optional_pods else None


def _attempt_at_size(assigner: Assigner, counts: Sequence[int], starts: Sequence[int]) -> Decision:
    """Assign flavors for this many pods of each pod set, and find victims if they need any."""
    return with_victims(assigner, assigner.assign(counts, starts))


def with_victims(assigner: Assigner, assignment: Assignment) -> Decision:
    """The decision for these flavors, with the victims that they need, if there are any."""
    if assignment.mode is not Mode.PREEMPT or not assigner.preempting:
        return Decision(assigner.applicant, assignment)
    ignored = "pods" if assigner.settings.has(Trait.SEARCH_FORGETS_PODS) else ""
    sought = {
        (flavor, resource): amount
        for (flavor, resource), amount in assignment.usage.items()
        if amount and resource != ignored
    }
    victims = assigner.victims(sought, assignment.short, assignment)
    if victims and len(sought) < len(assignment.usage):
        with assigner.ledger.without(victims):
            if not assigner.node.has_room(assignment.usage):
                return Decision(assigner.applicant, assignment, frees_too_little=True)
    return Decision(assigner.applicant, assignment, victims)


def all_victims(ledger: Ledger, decision: Decision) -> list[Holder]:
    """The decision's victims, and any more that Kueue evicts while those are stopping.

    Kueue goes on trying a preemptor meanwhile. It then takes those victims first, which can lead it to others.
    """
    if len(decision.assignment.short) == 1 and not (ledger.settings.fair_strategies or decision.assignment.no_room):
        return decision.victims  # the same search would find them first, and need no others
    victims: list[Holder] = []
    newest = decision.victims
    try:
        while newest:
            victims += newest
            ledger.doomed.update(newest)
            retried = decide(ledger, decision.applicant)
            newest = [victim for victim in retried.victims if victim not in ledger.doomed]
    finally:
        ledger.doomed.clear()
    return victims


def depends_on_timing(ledger: Ledger, applicant: Applicant, victims: list[Holder]) -> bool:
    """Whether Kueue would evict others too if one of the victims stopped before the rest."""
    if len(victims) <= 1:
        return False
    for first_to_stop in victims[:MAX_RACES_TRIED]:
        ledger.leave(first_to_stop)
        ledger.doomed.update(victims)
        try:
            if not ledger.doomed.issuperset(decide(ledger, applicant).victims):
                return True
        finally:
            ledger.doomed.clear()
            ledger.enter(first_to_stop)
    return False


def holds_nothing(ledger: Ledger, head: Applicant) -> bool:
    """Whether nothing is set aside for a head that has no victims, because it can reclaim whatever others borrow."""
    reclaims_any = head.queue.spec.preemption.reclaim_within_cohort == "Any"
    return reclaims_any and ledger.settings.has(Trait.RECLAIMERS_HOLD_NOTHING)


def set_aside(ledger: Ledger, head: Decision) -> Usage:
    """What a head that was not admitted keeps from later heads in the cycle (Kueue's `resourcesToReserve`)."""
    assignment = head.assignment
    if assignment.mode is not Mode.PREEMPT or head.false_fit:
        return {}
    if head.victims:
        return dict(assignment.usage)
    if holds_nothing(ledger, head.applicant):
        return {}
    node = head.applicant.node
    borrows = assignment.level > 0
    reserved = {}
    for key, amount in assignment.usage.items():
        may_borrow = node.borrowing_limit.get(key) if borrows else 0  # None is no limit
        room = amount if may_borrow is None else node.nominal.get(key, 0) + may_borrow - node.usage.get(key, 0)
        reserved[key] = max(0, min(amount, room))
    return reserved


def as_holder(ledger: Ledger, decision: Decision) -> Holder:
    """The Workload as it would stand in the ledger if it were admitted now."""
    applicant = decision.applicant
    return Holder(
        workload=applicant.workload,
        node=applicant.node,
        usage=decision.assignment.usage,
        placement=decision.assignment.placement,
        priority=applicant.priority,
        queued_at=applicant.queued_at,
        reserved_at=ledger.time_of_admission(),
        evicted=False,
    )
