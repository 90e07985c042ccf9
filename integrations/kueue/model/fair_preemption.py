"""Which Workloads Kueue would evict under fair sharing: always from whoever borrows most."""

from collections import deque
from collections.abc import Iterable

from integrations.kueue.model.ledger import Holder
from integrations.kueue.model.preemption import Search
from integrations.kueue.model.quota import Node
from integrations.kueue.model.shares import Share, is_borrowing, share
from integrations.kueue.releases import Trait

Lines = dict[Node, deque[Holder]]


class FairSearch(Search):
    def victims(self) -> list[Holder]:
        queues = {self.node, *(each for each in self.node.root.borrowers if each.borrows_any(self.short))}
        candidates = sorted((holder for queue in queues for holder in self.eligible(queue)), key=self.order)
        if not candidates:
            return []
        first, *second = self.ledger.settings.fair_strategies
        # Shares are compared as they would be with the applicant admitted.
        self.node.use_all(self.usage)
        refused: list[Holder] = []
        found = self._first_pass(candidates, first, refused) or (bool(second) and self._second_pass(refused))
        self.node.use_all(self.usage, -1)
        if found:
            return self.spare_and_restore()
        self.restore()
        return []

    def _first_pass(self, candidates: list[Holder], strategy: str, refused: list[Holder]) -> bool:
        within_nominal = self.ledger.settings.gate("FairSharingPreemptWithinNominal") and not self.node.borrows_any(
            self.short
        )
        lines = self._line_up(candidates)
        while queue := self._next_queue(self.node.root, lines):
            if queue is self.node or within_nominal:
                if self._evict_and_test(lines[queue].popleft()):
                    return True
                continue
            ours, theirs = self._branches(queue)
            our_share, their_share = self._share(ours), self._share(theirs)
            while lines[queue]:
                holder = lines[queue].popleft()
                with self.ledger.without([holder]):
                    after = self._share(theirs)
                if our_share < their_share if strategy == "LessThanInitialShare" else our_share <= after:
                    if self._evict_and_test(holder):
                        return True
                    break
                refused.append(holder)
        return False

    def _second_pass(self, candidates: list[Holder]) -> bool:
        """At most one more victim from each queue whose share is above ours."""
        lines = self._line_up(candidates)
        while queue := self._next_queue(self.node.root, lines):
            ours, theirs = self._branches(queue)
            holder = lines.pop(queue)[0]
            if self._share(ours) < self._share(theirs) and self._evict_and_test(holder):
                return True
        return False

    def _evict_and_test(self, holder: Holder) -> bool:
        self.evict(holder)
        self._turns.clear()
        self.node.use_all(self.usage, -1)
        fits = self.fits()
        self.node.use_all(self.usage)
        return fits

    def _share(self, node: Node) -> Share:
        return share(node, precise=self.ledger.settings.has(Trait.PRECISE_SHARES))

    def _branches(self, other: Node) -> tuple[Node, Node]:
        """The two children of the lowest common cohort that lead to the applicant and to `other`."""
        ours, theirs = [self.node, *self.node.ancestors()], [other, *other.ancestors()]
        return next(each for each in reversed(ours) if each not in theirs), next(
            each for each in reversed(theirs) if each not in ours
        )

    def _next_queue(self, node: Node, lines: Lines) -> Node | None:
        """Descends to the highest share that still has a candidate. A cohort wins a tie with a queue."""
        if not node.is_cohort:
            return node if lines.get(node) else None
        if node not in self._turns:
            self._turns[node] = deque(self._by_share(node, lines))
        turns = self._turns[node]
        while turns:
            if found := self._next_queue(turns[0], lines):
                return found
            turns.popleft()
        return None

    def _by_share(self, cohort: Node, lines: Lines) -> list[Node]:
        own_path = {self.node, *self.node.ancestors()}
        open_ = [
            each
            for each in cohort.children
            if (each.is_cohort or lines.get(each)) and (each in own_path or is_borrowing(each))
        ]
        queues = sorted((each for each in open_ if not each.is_cohort), key=lambda each: self.order(lines[each][0]))
        return sorted([*(each for each in open_ if each.is_cohort), *queues], key=self._share, reverse=True)

    def _line_up(self, holders: Iterable[Holder]) -> Lines:
        # Each cohort's children in turn. A queue leaves only with its line empty, so this holds until an eviction.
        self._turns: dict[Node, deque[Node]] = {}
        lines: Lines = {}
        for holder in holders:
            lines.setdefault(holder.node, deque()).append(holder)
        return lines
