"""Fair sharing's measure of how much a queue or cohort borrows: Kueue's dominant resource share."""

import math
from typing import NamedTuple

from integrations.kueue.model.quota import Node


class Share(NamedTuple):
    """A weighted share. These compare as Kueue's do: a borrower of weight zero is above all others."""

    unbounded: bool
    value: float

    @property
    def weighted(self) -> float:
        return math.inf if self.unbounded else self.value


NO_SHARE = Share(unbounded=False, value=0.0)


def share(node: Node, *, precise: bool = True) -> Share:
    return share_if_borrowing(node, precise=precise) or NO_SHARE


def share_if_borrowing(node: Node, *, precise: bool) -> Share | None:
    """The largest fraction that a node borrows of any resource its parent can lend, over its weight, in thousandths.

    Older releases are not `precise`: they round down to whole thousandths.
    """
    borrowed = _borrowed(node)
    if node.parent is None or not borrowed:
        return None
    ratio = 0.0
    for resource, amount in borrowed.items():
        if lendable := node.parent.lendable.get(resource):
            ratio = max(ratio, amount * 1000.0 / lendable)
    if node.weight == 0:
        return Share(ratio > 0, ratio if precise else 0.0)
    return Share(False, ratio / node.weight if precise else int(int(ratio) / node.weight))


def _borrowed(node: Node) -> dict[str, int]:
    """A node's usage above its quota, by resource, summed over flavors."""
    borrowed: dict[str, int] = {}
    for key, quota in node.quota.items():
        excess = node.usage.get(key, 0) - quota
        if excess > 0:
            _, resource = key
            borrowed[resource] = borrowed.get(resource, 0) + excess
    return borrowed
