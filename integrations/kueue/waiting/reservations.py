"""What each scheduling cycle sets aside for the heads that cannot start, and whom that keeps waiting."""

from collections.abc import Iterable
from typing import NamedTuple

from integrations.cluster.quantity import add_into
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.model.scheduler import Decision, set_aside
from integrations.kueue.model.turns import Turn


class _Reservation(NamedTuple):
    """A queue's head that cannot start, and what is set aside for it."""

    turn: Turn
    usage: Usage


class Reservations:
    """It is good only until the ledger's usage changes."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_root: dict[Node, list[_Reservation]] = {}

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
