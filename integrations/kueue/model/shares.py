"""Fair sharing's measure of how much a queue or cohort borrows."""

import math
from typing import NamedTuple

from integrations.kueue.model.quota import Node


class Share(NamedTuple):
    """Ordered as Kueue orders shares: a borrower of weight zero is above all others."""

    unbounded: bool
    value: float

    @property
    def weighted(self) -> float:
        return math.inf if self.unbounded else self.value


def is_borrowing(node: Node) -> bool:
    return node.parent is not None and node.borrows_any(node.quota)


def share(node: Node, *, precise: bool = True) -> Share:
    """In thousandths: the largest fraction that it borrows of any resource its parent can give, over its weight."""
    borrowed: dict[str, int] = {}
    for key, quota in node.quota.items():
        if (over := node.usage.get(key, 0) - quota) > 0:
            borrowed[key[1]] = borrowed.get(key[1], 0) + over
    if node.parent is None or not borrowed:
        return Share(False, 0.0)
    ratio = 0.0
    for resource, amount in borrowed.items():
        if lendable := sum(node.parent.potential(key) for key in node.root.quota if key[1] == resource):
            ratio = max(ratio, amount * 1000.0 / lendable)
    if node.weight == 0:
        return Share(ratio > 0, ratio if precise else 0.0)
    return Share(False, ratio / node.weight if precise else int(int(ratio) / node.weight))
