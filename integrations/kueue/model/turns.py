"""The order in which one scheduling cycle takes the heads of a cohort tree."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from heapq import heappop, heappush
from itertools import pairwise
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
            self._by_branch[branch] = self.order_in(branch)
        return self._by_branch[branch]

    def order_in(self, branch: Node) -> _FairOrder:
        """Its place among the heads that come from the siblings of a node above it."""
        applicant = self.head.applicant
        usage = self.head.assignment.usage
        applicant.node.use_all(usage)
        requested = (key for key, amount in usage.items() if amount)
        borrows = self._settings.gate("FairSharingPrioritizeNonBorrowing") and branch.borrows_any(requested)
        branch_share = share(branch, precise=self._settings.has(Trait.PRECISE_SHARES))
        applicant.node.use_all(usage, -1)
        return _FairOrder(borrows, branch_share, -self._priority, applicant.queued_at)


def in_turn(ledger: Ledger, heads: list[Decision]) -> Iterator[Decision]:
    """The heads of one cohort tree, as a cycle takes them. Enter each one's usage before drawing the next."""
    if len(heads) <= 1:
        return iter(heads)
    if not ledger.settings.fair_strategies:
        return iter(sorted(heads, key=lambda head: Turn(ledger, head).classical_order))
    entrants: defaultdict[Node, list[Node]] = defaultdict(list)  # by cohort, its children that lead to a head
    for head in heads:
        for child, cohort in pairwise(head.applicant.node.path_to_root()):
            is_known = cohort in entrants
            entrants[cohort].append(child)
            if is_known:
                break
    by_queue = {head.applicant.node: head for head in heads}

    def winners(node: Node) -> Iterator[Decision]:
        """Each child's best head competes on that child's share, as it is by then (Kueue's `runTournament`)."""
        if not node.is_cohort:
            yield by_queue[node]
            return
        if len(entrants[node]) == 1:
            yield from winners(entrants[node][0])
            return
        rivals: list[tuple[_FairOrder, str, bool, Decision, Node, Iterator[Decision]]] = []

        def enter_next(child: Node, rest: Iterator[Decision]) -> None:
            if head := next(rest, None):
                heappush(rivals, (Turn(ledger, head).order_in(child), child.name, child.is_cohort, head, child, rest))

        for child in entrants[node]:
            enter_next(child, winners(child))
        while rivals:
            *_, head, child, rest = heappop(rivals)
            yield head
            enter_next(child, rest)

    return winners(heads[0].applicant.node.root)
