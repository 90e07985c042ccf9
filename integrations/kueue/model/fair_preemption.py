"""Which Workloads Kueue would evict under fair sharing: always from whoever borrows most."""

import heapq
from bisect import bisect_left
from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from integrations.kueue.model.ledger import Holder
from integrations.kueue.model.preemption import Search
from integrations.kueue.model.quota import Node
from integrations.kueue.model.rankings import Rank, Ranking, cohort_rank, queue_rank, ranking_in, share_without
from integrations.kueue.model.shares import NO_SHARE, Share, share_if_borrowing
from integrations.kueue.releases import Trait

_BY_INITIAL_SHARE = "LessThanInitialShare"


class FairSearch(Search):
    """A search for victims under fair sharing, which takes them from the queues with the highest shares."""

    def victims(self) -> list[Holder]:
        """Whom to evict; empty if no evictions would do (Kueue's `fairPreemptions`)."""
        tree = _Tree(self, ranking_in(self.ledger, self.node.root, self.reach))
        # Shares are compared as they would be with the applicant admitted.
        self.node.use_all(self.usage)
        fits = any(map(self._evict_and_test, self._in_order(tree)))
        self.node.use_all(self.usage, -1)
        if fits:
            return self.spare_and_restore()
        self.restore()
        return []

    def _in_order(self, tree: "_Tree") -> Iterator[Holder]:
        """The victims of the first strategy, and then those of the second. Each must be evicted before the next."""
        first_strategy, *more_strategies = self.ledger.settings.fair_strategies
        gate_is_on = self.ledger.settings.gate("FairSharingPreemptWithinNominal")
        if gate_is_on and not self.node.borrows_any(self.short):
            yield from _Round(tree, strategy=None).victims()
            return
        first_round = _Round(tree, first_strategy)
        yield from first_round.victims()
        if more_strategies:
            for queue, refused in first_round.refused.items():
                tree.candidates[queue].extendleft(reversed(refused))
            yield from _Round(tree, _BY_INITIAL_SHARE, one_from_each=True).victims()

    def _evict_and_test(self, holder: Holder) -> bool:
        """Evict a holder, and say whether the applicant fits now. Its own usage is counted already."""
        self.evict(holder)
        has_quota = all(self.node.balance(key) >= 0 for key, amount in self.usage.items() if amount)
        return has_quota and self.fits_nodes()


class _Tree:
    """The tree as one search sees it: the ranking that all searches share, and where this one departs from it."""

    def __init__(self, search: Search, ranking: Ranking) -> None:
        self.ranking = ranking
        self.own_queue = search.node
        self.doomed = search.ledger.doomed
        self.is_precise = search.ledger.settings.has(Trait.PRECISE_SHARES)
        self.own_branches = {cohort: child for child, cohort in pairwise(search.node.path_to_root())}  # by cohort
        # What is left in each queue that has been looked into. Any other has all that the ranking gives it.
        self.candidates = {search.node: deque(search.lineup(search.node).holders)}
        # By cohort, the children other than the applicant's branch for which the ranking may no longer hold.
        self.moved: defaultdict[Node, set[Node]] = defaultdict(set)
        for queue in {holder.node for holder in self.doomed} - {search.node}:
            if queue.parent and ranking.candidates.get(queue):
                self.candidates[queue] = deque(search.lineup(queue).holders)
                self.moved[queue.parent].add(queue)

    def candidates_in(self, queue: Node) -> deque[Holder]:
        if queue not in self.candidates:
            self.candidates[queue] = deque(self.ranking.candidates[queue])
        return self.candidates[queue]

    def rank(self, node: Node, node_share: Share) -> Rank | None:
        """A member's rank now. None for a queue that has no candidates left."""
        if node.is_cohort:
            return cohort_rank(node, node_share)
        candidates = self.candidates_in(node)
        return queue_rank(candidates[0], node_share, self.doomed, is_own=node is self.own_queue) if candidates else None


class _Rivalry(NamedTuple):
    """The two children of one cohort that lead to the applicant and to a candidate."""

    our_share: Share
    theirs: Rank


@dataclass(slots=True)
class _Progress:
    """How far a round has got among one cohort's children."""

    own_branch: Node | None  # None unless the applicant is below the cohort
    our_share: Share = NO_SHARE  # of that branch
    passed: int = 0  # how many of the ranking's children have had their turn
    moved: list[Rank] = field(default_factory=list)  # a heap of the children that were ranked afresh
    unranked: list[Node] = field(default_factory=list)  # those that are yet to be


class _Round:
    """One strategy's way through the candidates, from the highest share down. With no strategy, any may go."""

    def __init__(self, tree: _Tree, strategy: str | None, *, one_from_each: bool = False) -> None:
        self._tree = tree
        self._strategy = strategy
        self._one_from_each = one_from_each
        self._progress: dict[Node, _Progress] = {}  # by cohort
        self.refused: defaultdict[Node, list[Holder]] = defaultdict(list)  # those that were looked at, and spared

    def victims(self) -> Iterator[Holder]:
        while victim := self._take_from(self._tree.own_queue.root, None):
            yield victim

    def _take_from(self, node: Node, rivalry: _Rivalry | None) -> Holder | None:
        """Follow the highest shares down to a candidate that may go. None if there is no more to be had here."""
        if not node.is_cohort:
            return self._take_from_queue(node, rivalry)
        progress = self._progress.get(node) or self._begin(node)
        self._rank_afresh(progress)
        while rank := self._next_child(node, progress):
            if progress.own_branch and rank.node is not progress.own_branch:
                victim = self._take_from(rank.node, _Rivalry(progress.our_share, rank))
            else:
                victim = self._take_from(rank.node, None if progress.own_branch else rivalry)
            if victim:
                progress.unranked.append(rank.node)  # the eviction will change its share
                return victim
        return None

    def _take_from_queue(self, queue: Node, rivalry: _Rivalry | None) -> Holder | None:
        """Take a queue's candidates until the strategy allows one to be evicted. The applicant's own all may be."""
        candidates = self._tree.candidates_in(queue)
        while candidates:
            holder = candidates.popleft()
            if self._one_from_each:
                candidates.clear()
            if rivalry is None or self._allows(rivalry, holder):
                return holder
            self.refused[queue].append(holder)
        return None

    def _allows(self, rivalry: _Rivalry, holder: Holder) -> bool:
        if self._strategy is None:
            return True
        if self._strategy == _BY_INITIAL_SHARE:
            return rivalry.our_share < rivalry.theirs.share
        return rivalry.our_share <= share_without(rivalry.theirs.node, holder, precise=self._tree.is_precise)

    def _begin(self, cohort: Node) -> _Progress:
        own_branch = self._tree.own_branches.get(cohort)
        progress = _Progress(own_branch, unranked=list(self._tree.moved.get(cohort, ())))
        if own_branch:
            progress.unranked.append(own_branch)
        self._progress[cohort] = progress
        return progress

    def _rank_afresh(self, progress: _Progress) -> None:
        """Rank the children that have changed. One that no longer borrows drops out, unless it is the applicant's."""
        for child in progress.unranked:
            child_share = share_if_borrowing(child, precise=self._tree.is_precise)
            if child is progress.own_branch:
                progress.our_share = child_share = child_share or NO_SHARE
            if child_share and (rank := self._tree.rank(child, child_share)):
                heapq.heappush(progress.moved, rank)
        progress.unranked.clear()

    def _next_child(self, cohort: Node, progress: _Progress) -> Rank | None:
        """The child whose turn it is: the next in the ranking, unless one that was ranked afresh comes before it."""
        ranked = self._tree.ranking.children_of(cohort)
        end = bisect_left(ranked, progress.moved[0], progress.passed) if progress.moved else len(ranked)
        moved = self._tree.moved[cohort]
        for position in range(progress.passed, end):
            rank = ranked[position]
            if progress.own_branch and self._is_too_low(rank.share, progress.our_share):
                break  # so are all that follow
            if rank.node in moved or rank.node is progress.own_branch:
                continue
            if progress.own_branch and self._refuses_all(rank, progress.our_share):
                continue
            progress.passed = position + 1
            moved.add(rank.node)
            return rank
        progress.passed = end
        return heapq.heappop(progress.moved) if progress.moved else None

    def _is_too_low(self, their_share: Share, our_share: Share) -> bool:
        """Whether the strategy spares every holder in a branch that has this share."""
        if self._strategy is None:
            return False
        return their_share <= our_share if self._strategy == _BY_INITIAL_SHARE else their_share < our_share

    def _refuses_all(self, rank: Rank, our_share: Share) -> bool:
        """Whether each candidate in a branch would leave it with too low a share, if that is what counts."""
        return self._strategy not in (None, _BY_INITIAL_SHARE) and self._tree.ranking.best_final_share(rank) < our_share
