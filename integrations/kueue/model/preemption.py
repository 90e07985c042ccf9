"""Which Workloads Kueue would evict to make room, without fair sharing. Kueue calls this classical preemption."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from enum import IntEnum
from operator import itemgetter

import msgspec

from integrations.kueue.model.candidates import Lineup, Reach, evictable_in_own_queue, lineup_of
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.model.roster import Place
from integrations.kueue.releases import Trait


class Variant(IntEnum):
    """Why a holder may be evicted (Kueue's `preemptionVariant`). Candidates are tried in this order."""

    HIERARCHICAL_RECLAIM = 0  # the applicant's branch of the tree has room, and the holder's is over its quota
    RECLAIM = 1  # the holder's branch is over its quota
    WITHIN_QUEUE = 2


class Candidate(msgspec.Struct, frozen=True):
    """A holder of quota that might be evicted."""

    holder: Holder
    variant: Variant
    common_cohort: Node | None = None  # the lowest above both its queue and the applicant's, if those differ


class _Source(msgspec.Struct, frozen=True):
    """A queue that has candidates, which are all of one variant."""

    lineup: Lineup
    variant: Variant
    common_cohort: Node | None = None

    def in_order(self) -> Iterator[tuple[tuple[bool, Variant, Place], Candidate]]:
        """Each candidate after its sort key. Those that are leaving anyway come first, and then the variant counts."""
        for holder, place in zip(self.lineup.holders, self.lineup.places, strict=True):
            order = (place.is_staying, self.variant, place)
            yield order, Candidate(holder, self.variant, self.common_cohort)


class Search:
    """The steps that classical and fair preemption share. A search leaves the ledger's usage as it found it.

    `usage` is what the applicant needs, and `short` the part of it that must be freed.
    """

    def __init__(
        self,
        ledger: Ledger,
        applicant: Applicant,
        usage: Usage,
        short: Collection[Key],
        fits_nodes: Callable[[], bool] | None,
    ) -> None:
        self.ledger = ledger
        self.applicant = applicant
        self.usage = usage
        self.short = short
        self._fits_nodes = fits_nodes  # None if it needs no nodes
        self.node = applicant.node
        self.policy = applicant.queue.spec.preemption
        self.own_reach = Reach.of(applicant, self.policy.within_cluster_queue, short)
        self.reach = Reach.of(applicant, self.policy.reclaim_within_cohort, short)  # into other queues
        self.evicted: list[Holder] = []

    def fits(self, *, borrowing: bool = True) -> bool:
        """Whether the applicant fits after the evictions so far (Kueue's `workloadFits`)."""
        for key, amount in self.usage.items():
            if amount and amount > self.node.balance(key):
                return False
            if not borrowing and self.node.over_quota(key, amount):
                return False
        return self.fits_nodes()

    def fits_nodes(self) -> bool:
        return self._fits_nodes is None or self._fits_nodes()

    def lineup(self, queue: Node) -> Lineup:
        """The queue's holders that hold something short, and that policy lets go."""
        reach = self.own_reach if queue is self.node else self.reach
        return lineup_of(self.ledger, queue, reach, self.ledger.doomed)

    def evict(self, holder: Holder) -> None:
        """Free a holder's quota and nodes, until `restore` gives them back."""
        self.evicted.append(holder)
        self.ledger.charge(holder, -1)

    def restore(self) -> list[Holder]:
        """Undo the evictions so far, and return their victims."""
        victims = self.evicted
        self.evicted = []
        for holder in victims:
            self.ledger.charge(holder)
        return victims

    def spare_and_restore(self, *, borrowing: bool = True) -> list[Holder]:
        """Spare each victim that is not needed, latest first, and return the rest (Kueue's `fillBackWorkloads`)."""
        for holder in reversed(self.evicted[:-1]):
            self.ledger.charge(holder)
            if self.fits(borrowing=borrowing):
                self.evicted.remove(holder)
            else:
                self.ledger.charge(holder, -1)
        return self.restore()


class ClassicalSearch(Search):
    """A search for victims when fair sharing is off."""

    def victims(self) -> list[Holder]:
        """Whom to evict; empty if no evictions would do (Kueue's `classicalPreemptions`).

        The candidates may be gone through twice: with the applicant allowed to end above its quota, and not.
        """
        under_nominal = all(self.node.usage.get(key, 0) < self.node.nominal.get(key, 0) for key in self.short)
        may_reclaim = under_nominal or self.policy.while_borrowing
        own = evictable_in_own_queue(self.ledger, self.applicant)
        least = {key: amount - own.get(key, 0) for key, amount in self.usage.items()}  # that it adds to its queue
        if not self.policy.while_borrowing and any(self.node.over_quota(*each) for each in least.items()):
            may_reclaim = False  # it would have to end within its quota, and cannot
        sources = self._sources(may_reclaim=may_reclaim)
        variants = {source.variant for source in sources}
        if not sources or (variants == {Variant.WITHIN_QUEUE} and not self._has_balance_for(least)):
            return []
        if variants <= {Variant.WITHIN_QUEUE} or not may_reclaim:
            return self._evict_until_fit(_merged(sources), borrowing=True)
        if self.policy.while_borrowing and not self.ledger.settings.has(Trait.BRANCH_RECLAIM):
            return self._evict_in_one_pass(_merged(sources), under_nominal=under_nominal)
        borrowing_first = self.policy.while_borrowing or Variant.HIERARCHICAL_RECLAIM in variants
        victims = self._evict_until_fit(_merged(sources), borrowing=borrowing_first)
        return victims or self._evict_until_fit(_merged(sources), borrowing=not borrowing_first)

    def _has_balance_for(self, least: Usage) -> bool:
        return all(amount <= self.node.balance(key) for key, amount in least.items() if self.usage[key])

    def _evict_until_fit(self, candidates: Iterable[Candidate], *, borrowing: bool) -> list[Holder]:
        """Evict candidates in order until the applicant fits, and return those needed; none if it never fits."""
        for candidate in candidates:
            if borrowing and not self._allowed_while_borrowing(candidate):
                continue
            if self._still_over_quota(candidate):
                self.evict(candidate.holder)
                if self.fits(borrowing=borrowing):
                    return self.spare_and_restore(borrowing=borrowing)
        self.restore()
        return []

    def _evict_in_one_pass(self, candidates: Iterable[Candidate], *, under_nominal: bool) -> list[Holder]:
        """Search as older releases do: they may borrow until they take a victim outside borrowWithinCohort."""
        if not under_nominal:
            candidates = filter(self._allowed_while_borrowing, candidates)
        borrowing = True
        for candidate in candidates:
            if not self._still_over_quota(candidate):
                continue
            borrowing = borrowing and self._allowed_while_borrowing(candidate)
            self.evict(candidate.holder)
            if self.fits(borrowing=borrowing):
                return self.spare_and_restore(borrowing=borrowing)
        self.restore()
        return []

    def _sources(self, *, may_reclaim: bool) -> list[_Source]:
        """Every queue with a holder that might be evicted."""
        sources = [_Source(self.lineup(self.node), Variant.WITHIN_QUEUE)]
        variants = self._variants_by_cohort(may_reclaim=may_reclaim) if self.node.root.borrowers else {}
        for queue in self.node.root.borrowers if variants else ():
            cohort = queue.branch_facing(self.node).parent
            if queue is not self.node and cohort in variants and self._borrows_up_to(queue, cohort):
                sources.append(_Source(self.lineup(queue), variants[cohort], cohort))
        return [source for source in sources if source.lineup.holders]

    def _variants_by_cohort(self, *, may_reclaim: bool) -> dict[Node, Variant]:
        """Climb the tree, and find the cohorts in whose other branches the applicant may evict, and on what ground."""
        if self.policy.reclaim_within_cohort == "Never":
            return {}
        hierarchical = self.ledger.settings.has(Trait.BRANCH_RECLAIM)
        variants = {}
        branch = self.node
        has_room = False  # whether the applicant fits the quota of its branch, or of any part of that
        remaining = self.usage
        for cohort in self.node.ancestors:
            has_room = has_room or not any(branch.over_quota(key, amount) for key, amount in remaining.items())
            remaining = {key: max(0, amount - branch.unused_kept(key)) for key, amount in remaining.items()}
            if has_room and hierarchical:
                variants[cohort] = Variant.HIERARCHICAL_RECLAIM
            elif may_reclaim:
                variants[cohort] = Variant.RECLAIM
            branch = cohort
        return variants

    def _borrows_up_to(self, queue: Node, cohort: Node) -> bool:
        """Whether the queue, and each cohort on the way up to this one, is over its quota."""
        node: Node | None = queue
        while node and node is not cohort:
            if not node.borrows_any(self.short):
                return False
            node = node.parent
        return True

    def _allowed_while_borrowing(self, candidate: Candidate) -> bool:
        """Whether the candidate may be evicted for an applicant that ends above its own nominal quota."""
        if candidate.variant is not Variant.RECLAIM:
            return True
        priority = candidate.holder.priority
        threshold = self.policy.borrow_within_cohort.max_priority_threshold
        return (
            self.policy.while_borrowing
            and priority < self.applicant.priority
            and (threshold is None or priority <= threshold)
        )

    def _still_over_quota(self, candidate: Candidate) -> bool:
        """Whether the candidate may still go: not once its queue, or a cohort on the way up, is back within quota."""
        cohort = candidate.common_cohort
        return cohort is None or self._borrows_up_to(candidate.holder.node, cohort)


def _merged(sources: list[_Source]) -> Iterator[Candidate]:
    """All their candidates, in the order in which they are tried. A search seldom needs more than the first few."""
    in_order = heapq.merge(*(source.in_order() for source in sources), key=itemgetter(0))
    return map(itemgetter(1), in_order)
