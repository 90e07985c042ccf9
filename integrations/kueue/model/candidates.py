"""The holders that a policy lets an applicant evict from one queue, in the order in which Kueue would evict them."""

from collections.abc import Collection, Iterable, Set
from datetime import datetime, timedelta
from operator import itemgetter
from typing import NamedTuple

from integrations.cluster.meta import EPOCH
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.model.roster import Place, place_of
from integrations.kueue.releases import Trait

MAX_LINEUPS_KEPT = 16  # for each queue
_TIMESTAMP_BUFFER = timedelta(minutes=5)


class Reach(NamedTuple):
    """Whom an applicant may evict. It has only what the policy looks at, so is equal for as many as can be."""

    policy: str
    priority: int
    queued_at: datetime
    short: frozenset[Key]  # a holder of none of these is spared

    @classmethod
    def of(cls, applicant: Applicant, policy: str, short: Collection[Key]) -> "Reach":
        return cls(
            policy=policy,
            priority=0 if policy in ("Never", "Any") else applicant.priority,
            queued_at=applicant.queued_at if policy == "LowerOrNewerEqualPriority" else EPOCH,
            short=frozenset(short),
        )


class Lineup(NamedTuple):
    """One queue's candidates for eviction, first to last."""

    holders: list[Holder]
    places: list[Place]  # which they take among other queues' candidates. Under usage-based order, not their own


_NOBODY = Lineup([], [])


def may_evict(ledger: Ledger, applicant: Applicant | Reach, policy: str, holder: Holder) -> bool:
    """Whether a preemption policy, such as LowerPriority, lets the applicant evict the holder."""
    if policy == "LowerOrNewerEqualPriority" and holder.priority == applicant.priority:
        buffered = ledger.settings.gate("SchedulerTimestampPreemptionBuffer")
        return holder.queued_at - applicant.queued_at > (_TIMESTAMP_BUFFER if buffered else timedelta())
    return policy == "Any" or (policy != "Never" and holder.priority < applicant.priority)


def evictable_in_own_queue(ledger: Ledger, applicant: Applicant) -> Usage:
    """At least as much as the holders have that the applicant may evict from its own queue."""
    policy = applicant.queue.spec.preemption.within_cluster_queue
    if policy == "Never":
        return {}
    spared_from = applicant.priority if policy == "LowerPriority" else applicant.priority + 1
    return ledger.roster(applicant.node).usage_below(spared_from)


def lineup_of(ledger: Ledger, queue: Node, reach: Reach, doomed: Set[Holder] = frozenset()) -> Lineup:
    """A queue's candidates, if the `doomed` count as leaving. An inactive queue has none. Do not change the lists."""
    if reach.policy == "Never" or queue.name in ledger.faults:
        return _NOBODY
    if doomed and any(holder.node is queue for holder in doomed):
        return _line_up(ledger, queue, reach, doomed)
    kept = ledger.lineups.setdefault(queue, {})
    if reach not in kept:
        if len(kept) >= MAX_LINEUPS_KEPT:
            del kept[next(iter(kept))]
        kept[reach] = _line_up(ledger, queue, reach, frozenset())
    return kept[reach]


def _line_up(ledger: Ledger, queue: Node, reach: Reach, doomed: Set[Holder]) -> Lineup:
    roster = ledger.roster(queue)
    ranked: Iterable[tuple[Place, Holder]] = zip(roster.places, roster.holders, strict=True)
    if doomed:
        ranked = sorted(((place_of(holder, doomed), holder) for holder in roster.holders), key=itemgetter(0))
    takes_any = reach.policy == "Any"
    holders = []
    in_order = []
    for place, holder in ranked:
        if not takes_any and place.is_staying and place.priority > reach.priority:
            break
        if not reach.short.isdisjoint(holder.usage) and (takes_any or may_evict(ledger, reach, reach.policy, holder)):
            holders.append(holder)
            in_order.append(place)
    if ledger.standings.get(queue.name) and ledger.settings.has(Trait.VICTIMS_BY_USAGE):
        leaving = sum(not place.is_staying for place in in_order)
        holders = [*_by_usage(ledger, holders[:leaving]), *_by_usage(ledger, holders[leaving:])]
    return Lineup(holders, in_order)


def _by_usage(ledger: Ledger, holders: list[Holder]) -> list[Holder]:
    """In a queue that orders by usage, the LocalQueue that has used most loses first, whatever the priorities."""
    # Kueue compares usage only between LocalQueues of different names, even if their namespaces differ.
    if len({holder.workload.spec.queue_name for holder in holders}) <= 1:
        return holders
    return sorted(holders, key=lambda holder: -ledger.usage_score(holder.workload, holder.node.name))
