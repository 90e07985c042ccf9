"""The order in which one scheduling cycle takes the heads of a cohort tree."""

from datetime import datetime
from functools import cmp_to_key
from typing import NamedTuple

from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import Node
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.model.shares import Share, share
from integrations.kueue.releases import Trait


class _FairOrder(NamedTuple):
    """Not borrowing comes first, then the lowest share, then priority and age (Kueue's `fairSharingIterator`)."""

    borrows: bool
    share: Share
    minus_priority: int
    queued_at: datetime


class Turn:
    """A head's claim to be taken early in a cycle. It is good only until the ledger's usage changes."""

    def __init__(self, ledger: Ledger, head: Decision) -> None:
        self.head = head
        self._settings = ledger.settings
        self._priority = head.applicant.priority if ledger.settings.gate("PrioritySortingWithinCohort") else 0
        self._by_branch: dict[Node, _FairOrder] = {}

    def is_before(self, rival: "Turn") -> bool:
        """Whether a cycle takes this head before another in the same tree. A tie goes to this one."""
        if self._settings.fair_strategies:
            return self._fair_order(rival) <= rival._fair_order(self)
        return self.classical_order <= rival.classical_order

    @property
    def classical_order(self) -> tuple[int, int, datetime]:
        """The least borrowing comes first, then the highest priority, then the oldest (Kueue's `classicalIterator`)."""
        return self.head.assignment.level, -self._priority, self.head.applicant.queued_at

    def _fair_order(self, rival: "Turn") -> _FairOrder:
        """Borrowing and share are those of the head's branch where it meets the rival's, with the head admitted."""
        branch = self.head.applicant.node.branch_facing(rival.head.applicant.node)
        if branch not in self._by_branch:
            self._by_branch[branch] = self._order_of(branch)
        return self._by_branch[branch]

    def _order_of(self, branch: Node) -> _FairOrder:
        applicant = self.head.applicant
        usage = self.head.assignment.usage
        applicant.node.use_all(usage)
        requested = (key for key, amount in usage.items() if amount)
        borrows = self._settings.gate("FairSharingPrioritizeNonBorrowing") and branch.borrows_any(requested)
        branch_share = share(branch, precise=self._settings.has(Trait.PRECISE_SHARES))
        applicant.node.use_all(usage, -1)
        return _FairOrder(borrows, branch_share, -self._priority, applicant.queued_at)


def in_turn(ledger: Ledger, heads: list[Decision]) -> list[Decision]:
    """Sort the heads of one cohort tree into the order in which a cycle takes them."""

    def compare(turn: Turn, rival: Turn) -> int:
        return 1 if rival.is_before(turn) else -1

    turns = [Turn(ledger, head) for head in heads]
    if ledger.settings.fair_strategies:  # a head's place depends on whom it is compared with, so there is no sort key
        turns.sort(key=cmp_to_key(compare))
    else:
        turns.sort(key=lambda turn: turn.classical_order)
    return [turn.head for turn in turns]
