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
    return _Tournament(ledger, heads).winners(heads[0].applicant.node.root)


class _Entrant(NamedTuple):
    """A child of a cohort, with its best head. The least wins, and its name settles a tie."""

    order: _FairOrder
    name: tuple[str, bool]
    child: Node
    head: Decision
    later: Iterator[Decision]


class _Tournament:
    """In each cohort, each child's best head competes on that child's share (Kueue's `runTournament`)."""

    def __init__(self, ledger: Ledger, heads: list[Decision]) -> None:
        self._ledger = ledger
        self._heads = {head.applicant.node: head for head in heads}
        self._children: defaultdict[Node, list[Node]] = defaultdict(list)  # by cohort, those that lead to a head
        for queue in self._heads:
            for child, cohort in pairwise(queue.path_to_root()):
                self._children[cohort].append(child)
                if len(self._children[cohort]) > 1:
                    break  # the way up from here is known

    def winners(self, node: Node) -> Iterator[Decision]:
        """The heads at or below a node. A child's share is measured again once one of its heads has had its turn."""
        if not node.is_cohort:
            yield self._heads[node]
            return
        children = self._children[node]
        if len(children) == 1:
            yield from self.winners(children[0])
            return
        entrants: list[_Entrant] = []
        for child in children:
            self._enter_next(entrants, child, self.winners(child))
        while entrants:
            winner = heappop(entrants)
            yield winner.head
            self._enter_next(entrants, winner.child, winner.later)

    def _enter_next(self, entrants: list[_Entrant], child: Node, heads: Iterator[Decision]) -> None:
        if head := next(heads, None):
            order = Turn(self._ledger, head).order_in(child)
            heappush(entrants, _Entrant(order, (child.name, child.is_cohort), child, head, heads))
