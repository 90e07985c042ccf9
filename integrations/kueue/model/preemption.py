"""Which Workloads Kueue would evict to make room, without fair sharing."""

from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timedelta
from enum import IntEnum
from typing import NamedTuple

from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.releases import Trait

_TIMESTAMP_BUFFER = timedelta(minutes=5)


class Claim(IntEnum):
    """On what ground a holder may be evicted. Stronger grounds are tried first."""

    BRANCH = 0  # the applicant's branch of the tree has room, and the holder's is over its quota
    RECLAIM = 1
    OWN_QUEUE = 2


class Candidate(NamedTuple):
    holder: Holder
    claim: Claim
    meets_at: Node | None = None  # the lowest cohort above both


def may_evict(ledger: Ledger, applicant: Applicant, policy: str, holder: Holder) -> bool:
    if policy == "LowerOrNewerEqualPriority" and holder.priority == applicant.priority:
        buffered = ledger.settings.gate("SchedulerTimestampPreemptionBuffer")
        return holder.queued_at - applicant.queued_at > (_TIMESTAMP_BUFFER if buffered else timedelta())
    return policy == "Any" or (policy != "Never" and holder.priority < applicant.priority)


class Search:
    """One search for victims. `short` is what must be freed; `placed` tests the nodes."""

    def __init__(
        self, ledger: Ledger, applicant: Applicant, usage: Usage, short: Collection[Key], placed: Callable[[], bool]
    ) -> None:
        self.ledger, self.applicant, self.usage, self.short, self.placed = ledger, applicant, usage, short, placed
        self.node, self.policy = applicant.node, applicant.queue.spec.preemption
        self.evicted: list[Holder] = []

    def fits(self, *, borrowing: bool = True) -> bool:
        for key, amount in self.usage.items():
            if amount > self.node.available(key) or (not borrowing and self.node.over_quota(key, amount)):
                return False
        return self.placed()

    def allows(self, policy: str, holder: Holder) -> bool:
        return may_evict(self.ledger, self.applicant, policy, holder)

    def eligible(self, queue: Node) -> list[Holder]:
        """The queue's holders that policy allows, and that hold something short. An inactive queue's are safe."""
        policy = self.policy.within_cluster_queue if queue is self.node else self.policy.reclaim_within_cohort
        if policy == "Never" or queue.name in self.ledger.faults:
            return []
        holders = self.ledger.holders.get(queue.name, [])
        return [each for each in holders if not each.usage.keys().isdisjoint(self.short) and self.allows(policy, each)]

    def order(self, holder: Holder) -> tuple[bool, bool, int, timedelta, str]:
        now: datetime = self.ledger.state.now
        uid, leaving = holder.workload.metadata.uid, holder.evicted or holder in self.ledger.doomed
        return not leaving, holder.node is self.node, holder.priority, now - holder.reserved_at, uid

    def evict(self, holder: Holder) -> None:
        self.evicted.append(holder)
        self.ledger.charge(holder, -1)

    def restore(self) -> list[Holder]:
        victims, self.evicted = self.evicted, []
        for holder in victims:
            self.ledger.charge(holder)
        return victims

    def spare_and_restore(self, *, borrowing: bool = True) -> list[Holder]:
        """The victims, after sparing, latest first, each one that is not needed."""
        for holder in reversed(self.evicted[:-1]):
            self.ledger.charge(holder)
            if self.fits(borrowing=borrowing):
                self.evicted.remove(holder)
            else:
                self.ledger.charge(holder, -1)
        return self.restore()


class ClassicalSearch(Search):
    def victims(self) -> list[Holder]:
        under_nominal = all(self.node.usage.get(key, 0) < self.node.nominal.get(key, 0) for key in self.short)
        candidates = [
            *self._in_other_queues(may_reclaim=under_nominal or self.policy.while_borrowing),
            *(Candidate(each, Claim.OWN_QUEUE) for each in self.eligible(self.node)),
        ]
        candidates.sort(key=lambda each: ((order := self.order(each.holder))[0], each.claim, order))
        claims = {candidate.claim for candidate in candidates}
        if claims <= {Claim.OWN_QUEUE} or not (self.policy.while_borrowing or under_nominal):
            passes = [True]
        elif self.policy.while_borrowing and not self.ledger.settings.has(Trait.BRANCH_RECLAIM):
            return self._single_pass([each for each in candidates if under_nominal or self._while_borrowing(each)])
        elif self.policy.while_borrowing or Claim.BRANCH in claims:
            passes = [True, False]
        else:
            passes = [False, True]
        for borrowing in passes:
            for candidate in candidates:
                if (not borrowing or self._while_borrowing(candidate)) and self._still_over(candidate):
                    self.evict(candidate.holder)
                    if self.fits(borrowing=borrowing):
                        return self.spare_and_restore(borrowing=borrowing)
            self.restore()
        return []

    def _single_pass(self, candidates: list[Candidate]) -> list[Holder]:
        """Older releases may borrow until they take a victim that borrowWithinCohort does not cover."""
        borrowing = True
        for candidate in filter(self._still_over, candidates):
            borrowing = borrowing and self._while_borrowing(candidate)
            self.evict(candidate.holder)
            if self.fits(borrowing=borrowing):
                return self.spare_and_restore(borrowing=borrowing)
        self.restore()
        return []

    def _in_other_queues(self, *, may_reclaim: bool) -> Iterator[Candidate]:
        if self.policy.reclaim_within_cohort == "Never":
            return
        below, has_room, left = self.node, False, dict(self.usage)
        for cohort in self.node.ancestors():
            has_room = has_room or not any(below.over_quota(key, amount) for key, amount in left.items())
            left = {key: max(0, amount - below.unused_kept(key)) for key, amount in left.items()}
            claim = Claim.BRANCH if has_room and self.ledger.settings.has(Trait.BRANCH_RECLAIM) else Claim.RECLAIM
            for queue in cohort.borrowers if may_reclaim or claim is Claim.BRANCH else ():
                if queue is not below and queue not in below.borrowers and self._borrows_up_to(queue, cohort):
                    yield from (Candidate(holder, claim, cohort) for holder in self.eligible(queue))
            below = cohort

    def _borrows_up_to(self, queue: Node, cohort: Node) -> bool:
        """Whether the queue, and each cohort on the way up to this one, is over its quota."""
        node: Node | None = queue
        while node and node is not cohort:
            if not node.borrows_any(self.short):
                return False
            node = node.parent
        return True

    def _while_borrowing(self, candidate: Candidate) -> bool:
        """Whether it may be evicted for an applicant that ends above its own nominal quota."""
        if candidate.claim is not Claim.RECLAIM:
            return True
        priority, threshold = candidate.holder.priority, self.policy.borrow_within_cohort.max_priority_threshold
        return (
            self.policy.while_borrowing
            and priority < self.applicant.priority
            and (threshold is None or priority <= threshold)
        )

    def _still_over(self, candidate: Candidate) -> bool:
        """Eviction stops once the holder's queue, or a cohort on the way up, is back within its quota."""
        return candidate.meets_at is None or self._borrows_up_to(candidate.holder.node, candidate.meets_at)
