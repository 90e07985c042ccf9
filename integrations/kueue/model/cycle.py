"""One scheduling cycle: the heads of a tree's queues, each with its decision, take their turns at the quota."""

from dataclasses import dataclass, replace

from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.scheduler import Decision, as_holder, set_aside
from integrations.kueue.model.turns import in_turn
from integrations.kueue.releases import Trait


@dataclass(slots=True)
class Cycle:
    """What became of the heads."""

    admitted: list[tuple[Decision, Holder]]  # and entered in the ledger
    preempting: list[Decision]  # whose victims are still in the ledger
    outrun: list[Decision]  # an earlier head took their quota, victims or nodes
    failed: list[Decision]


def take_turns(ledger: Ledger, heads: list[Decision]) -> Cycle:
    """Admits each head, preempts for it, or keeps quota for it from the later ones (Kueue's `processEntry`)."""
    cycle = Cycle(admitted=[], preempting=[], outrun=[], failed=[head for head in heads if not head.succeeds])
    kept: list[tuple[Node, Usage]] = []
    leaving: list[Holder] = []
    hopefuls = len(heads) - len(cycle.failed)
    in_order = in_turn(ledger, heads)
    while hopefuls:  # the order of those that come after them all does not matter
        head = next(in_order)
        hopefuls -= head.succeeds
        if head.succeeds and (kept or cycle.admitted):
            still = _as_it_still_fits(ledger, head, leaving)
            if still is None:
                cycle.outrun.append(head)
                continue
            head = still
        if head.admitted:
            holder = as_holder(ledger, head)
            ledger.enter(holder)
            cycle.admitted.append((head, holder))
            continue
        if head.victims:
            cycle.preempting.append(head)
            leaving += head.victims
        if hopefuls and (usage := set_aside(ledger, head)):
            kept.append((head.applicant.node, usage))
            head.applicant.node.use_all(usage)
    for node, usage in kept:
        node.use_all(usage, -1)
    return cycle


def _as_it_still_fits(ledger: Ledger, head: Decision, leaving: list[Holder]) -> Decision | None:
    """A head's decision after those of the earlier heads, perhaps on other nodes. None if it no longer holds."""
    if not (leaving or head.victims):
        has_quota = head.applicant.node.has_room(head.assignment.usage)
    elif any(victim in leaving for victim in head.victims):
        return None
    else:
        with ledger.without([*leaving, *head.victims]):
            has_quota = head.applicant.node.has_room(head.assignment.usage)
    if not has_quota:
        return None
    if not head.assignment.placement:
        return head
    assigner = Assigner(ledger, head.applicant)
    if assigner.has_its_nodes(head.assignment):
        return head
    if not ledger.settings.has(Trait.PLACES_AGAIN_IN_CYCLE):
        return None
    placement = assigner.place(head.assignment)
    return replace(head, assignment=replace(head.assignment, placement=placement)) if placement else None
