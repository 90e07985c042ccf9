"""Joins what happens to a flavor's nodes over several polls into few entries."""

from collections.abc import Sequence

from msgspec.structs import replace

from integrations.timeline.nodes import LOSSES, MAX_NAMES
from integrations.timeline.records import MovedNodes, NodeBatch, SetupChange

BATCH_SECONDS = 15 * 60
MAX_BATCHES_A_DAY = 4  # for one flavor. The last takes in all the rest of that day, as an autoscaler's churn


def continued(todays: Sequence[SetupChange], change: SetupChange) -> SetupChange | None:
    """The last of a flavor's entries of the day with this change in it, or None if the change starts a new one."""
    last = todays[-1] if todays else None
    if last is None or last.nodes is None or change.nodes is None:
        return None
    follows_on = change.at - last.nodes.until <= BATCH_SECONDS and _directions(change.nodes) <= _directions(last.nodes)
    if not follows_on and len(todays) < MAX_BATCHES_A_DAY:
        return None
    manager = last.manager if last.manager == change.manager else ""
    return replace(last, after=change.after, manager=manager, nodes=_joined(last.nodes, change.nodes))


def _directions(batch: NodeBatch) -> set[str]:
    return {"lost" if move in LOSSES else "gained" for move in batch.moves}


def _joined(first: NodeBatch, second: NodeBatch) -> NodeBatch:
    moves = dict(first.moves)
    for move, later in second.moves.items():
        earlier = moves.get(move, MovedNodes(0))
        names = list(dict.fromkeys([*earlier.names, *later.names]))
        moves[move] = MovedNodes(earlier.count + later.count, tuple(names[:MAX_NAMES]))
    return NodeBatch(
        moves=moves,
        until=max(first.until, second.until),
        fewest=min(first.fewest, second.fewest),
        most=max(first.most, second.most),
        flavors=tuple(sorted({*first.flavors, *second.flavors})),
        amounts_before=first.amounts_before,
        amounts_after=second.amounts_after,
    )
