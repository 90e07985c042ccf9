"""One queue's holders, indexed for the search for victims and mended as they come and go."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Set
from datetime import timedelta
from typing import TYPE_CHECKING

import msgspec

from integrations.cluster.meta import EPOCH
from integrations.cluster.quantity import add_into
from integrations.kueue.model.quota import Usage

if TYPE_CHECKING:
    from integrations.kueue.model.ledger import Holder


class Place(msgspec.Struct, frozen=True, order=True, gc=False):
    """A holder's place in the order of eviction. The least goes first (Kueue's `CandidatesOrdering`)."""

    is_staying: bool  # not on its way out anyway
    priority: int
    seniority: timedelta  # the greater, the longer it has had its quota
    uid: str


def place_of(holder: "Holder", doomed: Set["Holder"] = frozenset()) -> Place:
    is_staying = not (holder.evicted or holder in doomed)
    return Place(is_staying, holder.priority, EPOCH - holder.reserved_at, holder.workload.metadata.uid)


class Roster:
    def __init__(self, holders: Iterable["Holder"]) -> None:
        self.holders = sorted(holders, key=place_of)
        self.places = [place_of(holder) for holder in self.holders]
        self._by_priority: dict[int, Usage] = {}
        for holder in self.holders:
            add_into(self._by_priority.setdefault(holder.priority, {}), holder.usage)

    def add(self, holder: "Holder") -> None:
        place = place_of(holder)
        position = bisect_right(self.places, place)
        self.places.insert(position, place)
        self.holders.insert(position, holder)
        add_into(self._by_priority.setdefault(holder.priority, {}), holder.usage)

    def remove(self, holder: "Holder") -> None:
        position = self.holders.index(holder, bisect_left(self.places, place_of(holder)))
        del self.places[position]
        del self.holders[position]
        add_into(self._by_priority[holder.priority], holder.usage, -1)

    def usage_below(self, priority: int) -> Usage:
        """What the holders of lower priorities hold in all."""
        total: Usage = {}
        for theirs, usage in self._by_priority.items():
            if theirs < priority:
                add_into(total, usage)
        return total
