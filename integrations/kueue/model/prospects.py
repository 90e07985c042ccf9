"""A quick test that spares the scheduler's model the Workloads that plainly cannot start, which is most of them.

What a Workload needs of its own queue changes only when that queue's holders do. So it is worked out once, as the
least that the rest of the tree must have free, and each later test only compares a few numbers.
"""

from collections.abc import Iterable
from dataclasses import dataclass

import msgspec

from integrations.kueue.model.candidates import evictable_in_own_queue, may_evict
from integrations.kueue.model.fit import Choice, Profile
from integrations.kueue.model.ledger import Applicant, Holder, Ledger, weakness
from integrations.kueue.model.line import Group
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.shares import Share, share
from integrations.kueue.releases import Trait


class Outlook(msgspec.Struct, frozen=True, gc=False):
    """What would let a request start, for as long as its queue's holders stay the same."""

    ways: list[
        list[Usage]
    ]  # for each of its choices, what the queue's limiter must have free, on one flavor or another
    may_reclaim: bool  # or else evicting in other queues cannot help


@dataclass(eq=False, slots=True)
class Least:
    """The least that any of several groups asks for, which have the same priority, resources and flavors."""

    sample: Applicant
    profile: Profile


class Prospects:
    """It never rules out a Workload that would be admitted or find victims."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._is_fair = bool(ledger.settings.fair_strategies)
        self._as_of = -1  # the ledger's count of changes, for which the next two hold
        self._weakest: dict[Node, Holder | None] = {}  # in each tree, the borrower that is easiest to evict
        self._highest: dict[Node, Share] = {}

    def could_start(self, applicant: Applicant, profile: Profile) -> bool:
        """Whether a Workload of this priority and profile might, whatever its age."""
        node = applicant.node
        outlooks = self._ledger.outlooks[node]
        outlook = outlooks.get((profile, applicant.priority))
        if outlook is None:
            outlook = outlooks[profile, applicant.priority] = self._outlook(applicant, profile)
        limiter = node.limiter or node
        for ways in outlook.ways:
            for needs in ways:
                for key, least in needs.items():
                    if limiter.balance(key) < least:
                        break
                else:
                    break  # this flavor will do, so on to the next choice
            else:
                return outlook.may_reclaim and self._has_claim(applicant, profile)
        return True

    def _outlook(self, applicant: Applicant, profile: Profile) -> Outlook:
        node = applicant.node
        policy = applicant.queue.spec.preemption
        evictable = evictable_in_own_queue(self._ledger, applicant)
        ways = [_ways(node, options, evictable) for options in profile.options]
        if policy.reclaim_within_cohort == "Never" or node.parent is None:
            return Outlook(ways, may_reclaim=False)
        if self._is_fair or policy.while_borrowing or node.parent is not node.root:
            return Outlook(ways, may_reclaim=True)
        # Directly under the root, a queue reclaims only what ends up within its own quota.
        return Outlook(ways, all(_may_end_within_quota(node, options, evictable) for options in profile.options))

    def _has_claim(self, applicant: Applicant, profile: Profile) -> bool:
        """Whether, as the whole tree stands now, there is anyone in another queue whom it might evict."""
        node = applicant.node
        if self._as_of != self._ledger.changes:
            self._as_of = self._ledger.changes
            self._weakest.clear()
            self._highest.clear()
        if not self._may_evict_a_borrower(applicant):
            return False
        if not self._is_fair or node.parent is not node.root or len(profile.options) != 1:
            return True
        evictable = evictable_in_own_queue(self._ledger, applicant)
        return any(self._has_fair_claim(node, usage, evictable) for usage in profile.options[0])

    def _has_fair_claim(self, node: Node, asked: Usage, evictable: Usage) -> bool:
        """What it lacks is within its own quota, or its share could be no higher than the highest there is."""
        usage = {key: amount for key, amount in asked.items() if key[1] != "pods"}  # as some releases leave it out
        if any(evictable.get(key) for key in node.quota):
            return True
        if not any(amount > node.available(key) and node.over_quota(key, amount) for key, amount in usage.items()):
            return True
        root = node.root
        precise = self._ledger.settings.has(Trait.PRECISE_SHARES)
        if root not in self._highest:
            self._highest[root] = max(share(child, precise=precise) for child in root.children)
        node.use_all(usage)
        ours = share(node, precise=precise)
        node.use_all(usage, -1)
        return ours <= self._highest[root]

    def _may_evict_a_borrower(self, applicant: Applicant) -> bool:
        root = applicant.node.root
        rule = applicant.queue.spec.preemption.reclaim_within_cohort
        if rule == "Any":
            return bool(root.borrowers)
        if root not in self._weakest:
            holders = filter(None, map(self._ledger.weakest_in, root.borrowers))
            self._weakest[root] = max(holders, key=weakness, default=None)
        weakest = self._weakest[root]
        return weakest is not None and may_evict(self._ledger, applicant, rule, weakest)


def _ways(node: Node, options: list[Usage], evictable: Usage) -> list[Usage]:
    """For each option that the queue's own limits allow, what its limiter must have free."""
    if not (evictable or node.kept or node.borrowing_limit):
        return options
    needs = (_needs(node, usage, evictable) for usage in options)
    return [each for each in needs if each is not None]


def _needs(node: Node, usage: Usage, evictable: Usage) -> Usage | None:
    needs = {}
    for key, amount in usage.items():
        needs[key] = amount - evictable.get(key, 0)
        if node.parent and (node.kept or node.borrowing_limit):
            needs[key] -= node.unused_kept(key)
            room = node.room_under_limit(key)
            if room is not None and needs[key] > room:
                return None
    return needs


def _may_end_within_quota(node: Node, options: list[Usage], evictable: Usage) -> bool:
    for usage in options:
        for key, amount in usage.items():
            if node.over_quota(key, amount - evictable.get(key, 0)) and key[1] != "pods":
                break
        else:
            return True
    return False


def least_asks(groups: Iterable[Group]) -> list[Least]:
    """Stands for many groups by a few requests. If none of these could start, none of the groups could."""
    found: dict[object, Least] = {}
    for group in groups:
        profile = group.profile
        if profile is None:
            continue
        kind = group.sample.priority, profile.layout
        least = found.get(kind)
        if least is None:
            found[kind] = Least(group.sample, profile)
        elif not _is_at_most(least.profile, profile):
            least.profile = profile if _is_at_most(profile, least.profile) else _least_of(least.profile, profile)
    return list(found.values())


def _is_at_most(profile: Profile, other: Profile) -> bool:
    return all(map(int.__le__, profile.sizes, other.sizes))


def _least_of(profile: Profile, other: Profile) -> Profile:
    choices = [
        Choice({name: min(amount, theirs.amounts[name]) for name, amount in ours.amounts.items()}, ours.flavors)
        for ours, theirs in zip(profile.choices, other.choices, strict=True)
    ]
    return Profile((), choices, ())
