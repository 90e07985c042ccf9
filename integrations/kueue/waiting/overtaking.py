"""A large job that starves: a BestEffortFIFO queue admits later jobs that fit, so its room may never come free."""

from msgspec.structs import replace

from integrations.kueue.model.fit import Fits, Room
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.report import Blocker


def with_overtakers(ledger: Ledger, fits: Fits, head: Applicant, blockers: list[Blocker]) -> list[Blocker]:
    """A queue's head's blockers, with a note if it would fit but for jobs that were behind it in line."""
    if head.queue.spec.strict or not blockers or (blockers[0].cause, blockers[0].variant) != ("quota-exhausted", ""):
        return blockers
    if head.workload.status.holds("Evicted") or ledger.standings.get(head.node.name):
        return blockers  # they may have been admitted beside it, or have gone first for their low usage
    overtakers = [
        holder
        for holder in ledger.holders.get(head.node.name, ())
        if holder.priority <= head.priority and holder.queued_at > head.queued_at and not holder.evicted
    ]
    if not overtakers:
        return blockers
    keys = fits.potential(head.node).amounts
    with ledger.without(overtakers):
        room = Room({key: head.node.available(key) for key in keys})
    if not room.holds(fits.profile(head)):
        return blockers
    first, *rest = blockers
    return [replace(first, facts={**first.facts, "overtaken": True}), *rest]
