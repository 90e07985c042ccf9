"""What each scheduling cycle sets aside for the heads that cannot start, and whom that keeps waiting."""

from collections.abc import Iterable
from typing import NamedTuple

from integrations.cluster.quantity import add_into
from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.cycle import nodes_set_aside
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.model.scheduler import Decision, set_aside
from integrations.kueue.model.topology import Placement
from integrations.kueue.model.turns import Turn
from integrations.kueue.releases import Trait


class _Reservation(NamedTuple):
    """A queue's head that cannot start, and what is set aside for it."""

    turn: Turn
    usage: Usage


class _KeptNodes(NamedTuple):
    """A queue's head that cannot start, and the room in a topology that is set aside for it."""

    turn: Turn
    placement: Placement


class Reservations:
    """It is good only until the ledger's usage changes."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_root: dict[Node, list[_Reservation]] = {}
        self._kept_nodes: list[_KeptNodes] | None = None

    def rival_of(self, decision: Decision, heads: Iterable[Decision]) -> Decision | None:
        """The head in another queue for which each cycle sets aside what this Workload needs.

        `heads` are those of its tree that are tried in every cycle. They are read only once for each tree.
        """
        node = decision.applicant.node
        own_turn = Turn(self._ledger, decision)
        ahead = [
            reservation
            for reservation in self._in_tree(node.root, heads)
            if reservation.turn.head.applicant.node is not node and reservation.turn.is_before(own_turn)
        ]
        if not ahead:
            return None
        lacking = self._lacking_after(ahead, decision)
        return next((turn.head for turn, usage in ahead if any(usage.get(key) for key in lacking)), None)

    def rival_for_nodes(self, decision: Decision, heads: Iterable[Decision]) -> Decision | None:
        """The head in another queue for which each cycle sets aside the nodes that this Workload would get.

        `heads` are those of every tree, since trees share nodes. They are read only once.
        """
        if not (decision.admitted and decision.assignment.placement):
            return None
        own_turn = Turn(self._ledger, decision)
        ahead = [kept for kept in self._all_kept_nodes(heads) if self._always_precedes(kept.turn, own_turn)]
        if not ahead or self._has_nodes_beside(ahead, decision):
            return None
        wanted = decision.assignment.placement.keys()
        return next((turn.head for turn, placement in ahead if not wanted.isdisjoint(placement)), None)

    def _all_kept_nodes(self, heads: Iterable[Decision]) -> list[_KeptNodes]:
        if self._kept_nodes is None:
            ledger = self._ledger
            kept = ((head, nodes_set_aside(ledger, head, head.victims)) for head in heads if set_aside(ledger, head))
            self._kept_nodes = [_KeptNodes(Turn(ledger, head), placement) for head, placement in kept if placement]
        return self._kept_nodes

    def _always_precedes(self, turn: Turn, other: Turn) -> bool:
        """Whether a head of another queue is taken first in every cycle. Fair sharing takes the trees at random."""
        queue = turn.head.applicant.node
        other_queue = other.head.applicant.node
        if queue is other_queue or (self._ledger.settings.fair_strategies and queue.root is not other_queue.root):
            return False
        return turn.is_before(other)

    def _has_nodes_beside(self, kept: list[_KeptNodes], decision: Decision) -> bool:
        """Whether a Workload still has its nodes, or on newer releases finds others, with these set aside."""
        ledger = self._ledger
        assigner = Assigner(ledger, decision.applicant)
        with ledger.without({victim for turn, _ in kept for victim in turn.head.victims}):
            for _, placement in kept:
                ledger.occupancy.use(placement)
            has_nodes = assigner.has_its_nodes(decision.assignment)
            if not has_nodes and ledger.settings.has(Trait.PLACES_AGAIN_IN_CYCLE):
                has_nodes = assigner.place(decision.assignment, ledger.occupancy) is not None
            for _, placement in kept:
                ledger.occupancy.use(placement, -1)
        return has_nodes

    def _in_tree(self, root: Node, heads: Iterable[Decision]) -> list[_Reservation]:
        if root not in self._by_root:
            kept = ((head, set_aside(self._ledger, head)) for head in heads)
            self._by_root[root] = [_Reservation(Turn(self._ledger, head), usage) for head, usage in kept if usage]
        return self._by_root[root]

    def _lacking_after(self, reservations: list[_Reservation], decision: Decision) -> set[Key]:
        """The flavors and resources that a Workload would lack, with these set aside and everyone's victims gone."""
        node = decision.applicant.node
        victims = {*decision.victims, *(victim for turn, _ in reservations for victim in turn.head.victims)}
        changes: dict[Node, Usage] = {}
        for victim in victims:
            add_into(changes.setdefault(victim.node, {}), victim.usage, -1)
        for turn, usage in reservations:
            add_into(changes.setdefault(turn.head.applicant.node, {}), usage)
        for queue, usage in changes.items():
            queue.use_all(usage)
        lacking = {key for key, amount in decision.assignment.usage.items() if amount > node.available(key)}
        for queue, usage in changes.items():
            queue.use_all(usage, -1)
        return lacking
