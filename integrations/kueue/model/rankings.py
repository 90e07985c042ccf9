"""Under fair sharing, each cohort's children in the order in which they give up victims.

Every head in a tree starts its search from the same order. So it is kept, and mended where usage has changed.
"""

from bisect import bisect_left, insort
from collections.abc import Set
from typing import Any, NamedTuple

from integrations.kueue.model.candidates import Reach, lineup_of
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.roster import place_of
from integrations.kueue.model.shares import Share, share, share_if_borrowing
from integrations.kueue.releases import Trait

MAX_RANKINGS_KEPT = 16  # for each tree


class Rank(NamedTuple):
    """A child's place among its siblings. The least gives up a victim first (Kueue's `TargetClusterQueueOrdering`)."""

    order: tuple[Any, ...]
    node: Node
    share: Share


def cohort_rank(cohort: Node, cohort_share: Share) -> Rank:
    """The highest share is first, and a cohort wins a tie with a queue."""
    return Rank((not cohort_share.unbounded, -cohort_share.value, False, cohort.name), cohort, cohort_share)


def queue_rank(first: Holder, queue_share: Share, doomed: Set[Holder], *, is_own: bool = False) -> Rank:
    """Of two queues with the same share, the one whose first candidate would be evicted first wins."""
    place = place_of(first, doomed)
    order = (not queue_share.unbounded, -queue_share.value, True, place.is_staying, is_own, place, first.node.name)
    return Rank(order, first.node, queue_share)


class Ranking:
    """The members of one tree that may give up a victim to applicants of one reach, with no search under way."""

    def __init__(self, ledger: Ledger, root: Node, reach: Reach) -> None:
        self._reach = reach
        self._is_precise = ledger.settings.has(Trait.PRECISE_SHARES)
        self.stale = set(root.borrowers)  # queues that are yet to be ranked as they stand now
        self.candidates: dict[Node, list[Holder]] = {}  # of each queue that borrows what is short
        self._ranks: dict[Node, Rank] = {}
        self._children: dict[Node, list[Rank]] = {}  # by cohort, first to last
        self._best_final_shares: dict[Node, Share] = {}

    def children_of(self, cohort: Node) -> list[Rank]:
        return self._children.get(cohort, [])

    def best_final_share(self, rank: Rank) -> Share:
        """At least the highest share that a member could be left with by losing one candidate. It must be as ranked."""
        queue = rank.node
        if queue.is_cohort:
            return rank.share
        if queue not in self._best_final_shares:
            distinct = {frozenset(holder.usage.items()): holder for holder in self.candidates[queue]}
            shares = (share_without(queue, holder, precise=self._is_precise) for holder in distinct.values())
            self._best_final_shares[queue] = max(shares)
        return self._best_final_shares[queue]

    def mend(self, ledger: Ledger) -> None:
        """Rank the stale queues again, and the cohorts above them."""
        cohorts: set[Node] = set()
        for queue in self.stale:
            self._best_final_shares.pop(queue, None)
            borrows = queue.borrows_any(self._reach.short)
            self.candidates[queue] = lineup_of(ledger, queue, self._reach).holders if borrows else []
            self._rank_again(queue)
            for cohort in queue.ancestors:
                if cohort in cohorts:
                    break
                cohorts.add(cohort)
                self._rank_again(cohort)
        self.stale.clear()

    def _rank_again(self, node: Node) -> None:
        if node.parent is None:
            return
        siblings = self._children.setdefault(node.parent, [])
        if earlier := self._ranks.pop(node, None):
            del siblings[bisect_left(siblings, earlier)]
        node_share = share_if_borrowing(node, precise=self._is_precise)
        if node_share is None or not (node.is_cohort or self.candidates[node]):
            return
        if node.is_cohort:
            self._ranks[node] = cohort_rank(node, node_share)
        else:
            self._ranks[node] = queue_rank(self.candidates[node][0], node_share, doomed=frozenset())
        insort(siblings, self._ranks[node])


def share_without(branch: Node, holder: Holder, *, precise: bool) -> Share:
    """The share that a queue or cohort would have if one of the holders in it went."""
    holder.node.use_all(holder.usage, -1)
    final_share = share(branch, precise=precise)
    holder.node.use_all(holder.usage)
    return final_share


class _Contents(NamedTuple):
    """What a queue's rank follows from."""

    usage: Usage
    holders: list[Holder]


class Rankings:
    """One tree's rankings, by reach."""

    def __init__(self, ledger: Ledger, root: Node) -> None:
        self._root = root
        self._by_reach: dict[Reach, Ranking] = {}
        self._contents = {queue: _contents_of(ledger, queue) for queue in root.queues()}
        root.touched.clear()

    def current(self, ledger: Ledger, reach: Reach) -> Ranking:
        self._follow_changes(ledger)
        if reach not in self._by_reach:
            if len(self._by_reach) >= MAX_RANKINGS_KEPT:
                del self._by_reach[next(iter(self._by_reach))]
            self._by_reach[reach] = Ranking(ledger, self._root, reach)
        ranking = self._by_reach[reach]
        ranking.mend(ledger)
        return ranking

    def _follow_changes(self, ledger: Ledger) -> None:
        """Most of the queues that were touched have been put back as they were, and keep their ranks."""
        for queue in self._root.touched:
            contents = _contents_of(ledger, queue)
            if contents != self._contents[queue]:
                self._contents[queue] = contents
                for ranking in self._by_reach.values():
                    ranking.stale.add(queue)
        self._root.touched.clear()


def _contents_of(ledger: Ledger, queue: Node) -> _Contents:
    usage = {key: amount for key, amount in queue.usage.items() if amount}
    return _Contents(usage, list(ledger.holders.get(queue.name, ())))


def ranking_in(ledger: Ledger, root: Node, reach: Reach) -> Ranking:
    """The ranking of a tree as its usage stands now."""
    if root not in ledger.rankings:
        ledger.rankings[root] = Rankings(ledger, root)
    return ledger.rankings[root].current(ledger, reach)
