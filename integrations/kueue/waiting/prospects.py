"""A quick test that spares the scheduler's model the Workloads that plainly cannot start, which is most of them."""

from typing import NamedTuple

from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.model.candidates import may_evict
from integrations.kueue.model.ledger import Applicant, Holder, Ledger, weakness
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.shares import Share, share
from integrations.kueue.releases import Trait
from integrations.kueue.waiting.fit import Choice, Fits, Profile


class _Summary(NamedTuple):
    """Of a line: the least that anything in it asks for, if they compare, and which of them may evict most."""

    groups: object
    line: list[Workload]
    least: Profile | None
    strongest: Workload


class Prospects:
    """It never rules out a Workload that would be admitted or find victims. Tell it whenever usage changes."""

    def __init__(self, ledger: Ledger, fits: Fits, like: "Prospects | None" = None) -> None:
        self._ledger, self._fits = ledger, fits
        self._summed: dict[str, _Summary] = like._summed if like else {}
        self._least: dict[Node, tuple[Profile, Applicant]] = {}
        self._dormant: dict[Node, bool] = {}
        self._weakest: dict[Node, Holder | None] = {}  # in each tree, the borrower that is easiest to evict
        self._highest: dict[Node, Share] = {}

    def expect(self, queue: ClusterQueue, line: list[Workload]) -> None:
        """Notes what waits in a queue, so that it can be ruled out as a whole."""
        name = queue.metadata.name
        summary = self._summed.get(name)
        if summary is None or summary.line is not line or summary.groups is not queue.spec.resource_groups:
            summary = self._summed[name] = self._sum_up(queue, line)
        if summary.least:
            strongest = self._ledger.applicant(summary.strongest, queue)
            self._least[strongest.node] = summary.least, strongest

    def _sum_up(self, queue: ClusterQueue, line: list[Workload]) -> _Summary:
        ledger = self._ledger
        strongest = min(line, key=lambda workload: (-ledger.priority(workload), ledger.queued_at(workload)))
        choices = [self._fits.profile(ledger.applicant(workload, queue)).choices for workload in line]
        if any(len(each) != 1 for each in choices):
            return _Summary(queue.spec.resource_groups, line, None, strongest)
        # An ask of another resource group shares no name, so rules nothing out.
        asks = [choice for [choice] in choices]
        names = set(asks[0].amounts).intersection(*(ask.amounts for ask in asks))
        amounts = {name: min([ask.amounts[name] for ask in asks]) for name in names}
        flavors = list({flavor for ask in asks for flavor in ask.flavors})
        return _Summary(queue.spec.resource_groups, line, Profile((), [Choice(amounts, flavors)], ()), strongest)

    def usage_changed(self) -> None:
        self._fits.usage_changed()
        self._dormant.clear()
        self._weakest.clear()
        self._highest.clear()

    def is_dormant(self, node: Node) -> bool:
        """Whether nothing in the queue can start."""
        if node not in self._dormant:
            self._dormant[node] = node in self._least and not self._may_start(*self._least[node])
        return self._dormant[node]

    def may_start(self, applicant: Applicant) -> bool:
        """For one of a line that is expected."""
        return not self.is_dormant(applicant.node) and not self.is_hopeless(applicant) and self.could_start(applicant)

    def is_hopeless(self, applicant: Applicant) -> bool:
        """Whether it could not start even if nothing else ran."""
        return bool(self._fits.never(applicant))

    def could_start(self, applicant: Applicant) -> bool:
        return self._may_start(self._fits.profile(applicant), applicant)

    def _may_start(self, profile: Profile, applicant: Applicant) -> bool:
        ledger, node, policy = self._ledger, applicant.node, applicant.queue.spec.preemption
        if self._fits.available(node).holds(profile):
            return True
        weakest = ledger.weakest_in(node)
        if weakest and may_evict(ledger, applicant, policy.within_cluster_queue, weakest):
            return self._fits.potential(node).holds(profile)
        if policy.reclaim_within_cohort == "Never" or not self._may_evict_a_borrower(applicant):
            return False
        fair = ledger.settings.fair_strategies
        if node.parent is not node.root or len(profile.choices) != 1 or (policy.while_borrowing and not fair):
            return self._fits.potential(node).holds(profile)
        [(amounts, flavors)] = profile.choices
        asked = {name: amount for name, amount in amounts.items() if amount and name != "pods"}  # as some releases do
        ways = ({(flavor, name): amount for name, amount in asked.items()} for flavor in flavors)
        if fair:
            return any(self._has_fair_claim(node, usage) for usage in ways)
        # Directly under the root, a queue reclaims only what fits in its own quota.
        return any(not any(node.over_quota(*each) for each in usage.items()) for usage in ways)

    def _has_fair_claim(self, node: Node, usage: Usage) -> bool:
        """What it lacks is within its own quota, or its share would be no higher than the highest there is."""
        root, precise = node.root, self._ledger.settings.has(Trait.PRECISE_SHARES)
        if not any(amount > node.available(key) and node.over_quota(key, amount) for key, amount in usage.items()):
            return True
        if root not in self._highest:
            self._highest[root] = max(share(child, precise=precise) for child in root.children)
        node.use_all(usage)
        ours = share(node, precise=precise)
        node.use_all(usage, -1)
        return ours <= self._highest[root]

    def _may_evict_a_borrower(self, applicant: Applicant) -> bool:
        root, ledger = applicant.node.root, self._ledger
        if root not in self._weakest:
            holders = filter(None, map(ledger.weakest_in, root.borrowers))
            self._weakest[root] = max(holders, key=weakness, default=None)
        weakest, rule = self._weakest[root], applicant.queue.spec.preemption.reclaim_within_cohort
        return weakest is not None and may_evict(ledger, applicant, rule, weakest)
