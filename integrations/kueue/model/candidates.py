"""The holders that a policy lets an applicant evict from one queue, in the order in which Kueue would evict them."""

from collections.abc import Collection, Set
from datetime import datetime, timedelta
from typing import NamedTuple

from integrations.cluster.meta import EPOCH
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.quota import Key, Node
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


class Place(NamedTuple):
    """A holder's place in the order of eviction. The least goes first (Kueue's `CandidatesOrdering`)."""

    is_staying: bool  # not on its way out anyway
    priority: int
    seniority: timedelta  # the greater, the longer it has had its quota
    uid: str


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


def place_of(holder: Holder, doomed: Set[Holder]) -> Place:
    is_staying = not (holder.evicted or holder in doomed)
    return Place(is_staying, holder.priority, EPOCH - holder.reserved_at, holder.workload.metadata.uid)


def lineup_of(ledger: Ledger, queue: Node, reach: Reach, doomed: Set[Holder] = frozenset()) -> Lineup:
    """A queue's candidates, if the `doomed` count as leaving. An inactive queue has none. Do not change the lists."""
    if reach.policy == "Never" or queue.name in ledger.faults:
        return _NOBODY
    if any(holder.node is queue for holder in doomed):
        return _line_up(ledger, queue, reach, doomed)
    kept = ledger.lineups.setdefault(queue, {})
    if reach not in kept:
        if len(kept) >= MAX_LINEUPS_KEPT:
            del kept[next(iter(kept))]
        kept[reach] = _line_up(ledger, queue, reach, doomed)
    return kept[reach]


def _line_up(ledger: Ledger, queue: Node, reach: Reach, doomed: Set[Holder]) -> Lineup:
    weakest = ledger.weakest_in(queue)
    if weakest is None or not may_evict(ledger, reach, reach.policy, weakest):
        return _NOBODY
    places = {
        holder: place_of(holder, doomed)
        for holder in ledger.holders[queue.name]
        if not reach.short.isdisjoint(holder.usage) and may_evict(ledger, reach, reach.policy, holder)
    }
    holders = sorted(places, key=places.__getitem__)
    in_order = [places[holder] for holder in holders]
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
