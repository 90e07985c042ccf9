"""One scheduling cycle: the heads of a tree's queues, each with its decision, take their turns at the quota."""

from dataclasses import dataclass

from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.scheduler import Decision, as_holder, set_aside, with_victims
from integrations.kueue.model.topology import Placement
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
    """Admits each head, preempts for it, or keeps room for it from the later ones (Kueue's `processEntry`)."""
    cycle = Cycle(admitted=[], preempting=[], outrun=[], failed=[head for head in heads if not head.succeeds])
    kept: list[tuple[Node, Usage, Placement]] = []
    leaving: list[Holder] = []
    hopefuls = len(heads) - len(cycle.failed)
    in_order = in_turn(ledger, heads)
    while hopefuls:  # the order of those that come after them all does not matter
        head = next(in_order)
        hopefuls -= head.succeeds
        if head.succeeds and (kept or cycle.admitted):
            still = _as_it_still_fits(ledger, head, leaving, cycle)
            if still is None:
                cycle.outrun.append(head)
                continue
            head = still
            if not head.succeeds:
                cycle.failed.append(head)
        if head.admitted:
            holder = as_holder(ledger, head)
            ledger.enter(holder)
            cycle.admitted.append((head, holder))
            continue
        if head.victims:
            cycle.preempting.append(head)
            leaving += head.victims
        if hopefuls and (usage := set_aside(ledger, head)):
            nodes = nodes_set_aside(ledger, head, leaving)
            kept.append((head.applicant.node, usage, nodes))
            head.applicant.node.use_all(usage)
            if nodes:
                ledger.occupancy.use(nodes)
    for node, usage, nodes in kept:
        node.use_all(usage, -1)
        if nodes:
            ledger.occupancy.use(nodes, -1)
    return cycle


def nodes_set_aside(ledger: Ledger, head: Decision, leaving: list[Holder]) -> Placement:
    """Where it will go once its victims have. With none, where it would if nothing ran (`updateAssignmentForTAS`)."""
    if not ledger.topologies.are_in_use:
        return {}
    occupancy = ledger.occupancy if head.victims else ledger.topologies.unoccupied
    with ledger.without(leaving if head.victims else ()):
        return Assigner(ledger, head.applicant).place(head.assignment, occupancy) or {}


def _as_it_still_fits(ledger: Ledger, head: Decision, leaving: list[Holder], cycle: Cycle) -> Decision | None:
    """A head's decision after those of the earlier heads. None if it is skipped, to be tried in the next cycle."""
    if not (leaving or head.victims or head.assignment.placement):
        return head if head.applicant.node.has_room(head.assignment.usage) else None
    if any(victim in leaving for victim in head.victims):
        return None
    with ledger.without([*leaving, *head.victims]):
        if not head.applicant.node.has_room(head.assignment.usage):
            return None
        if not ledger.topologies.are_in_use or _has_nodes(ledger, head):
            return head
    if not ledger.settings.has(Trait.PLACES_AGAIN_IN_CYCLE):
        return None
    return _placed_again(ledger, head, leaving, cycle)


def _has_nodes(ledger: Ledger, head: Decision) -> bool:
    assigner = Assigner(ledger, head.applicant)
    if head.victims:
        return assigner.place(head.assignment, ledger.occupancy) is not None
    return assigner.has_its_nodes(head.assignment)


def _placed_again(ledger: Ledger, head: Decision, leaving: list[Holder], cycle: Cycle) -> Decision | None:
    """A head whose nodes were taken looks for others, or for victims. If it finds neither it fails, and is parked."""
    assigner = Assigner(ledger, head.applicant)
    decision = with_victims(assigner, assigner.placed_again(head.assignment))
    if any(holder in decision.victims for _, holder in cycle.admitted):  # who are not yet candidates
        return Decision(head.applicant, decision.assignment)
    return None if any(victim in leaving for victim in decision.victims) else decision
