"""Works out what one poll adds to the timeline of changes, and writes it with the baselines that it leaves.

Both are written in the poll's transaction, so each change is stored once.
"""

import zlib
from collections.abc import Iterable, Mapping, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from dashboard.models import Baseline, Cluster, TimelineEntry
from dashboard.records.periods import floor
from integrations.activity import epoch
from integrations.timeline.batches import continued
from integrations.timeline.comparing import Comparison, Standing
from integrations.timeline.inventory import Inventory
from integrations.timeline.nodes import NodeComparison, NodeInventory, NodeStandings
from integrations.timeline.records import NODE, SetupChange


class KnownPart(NamedTuple):
    """One decoded baseline, with the objects that it was made from. It is only a cache."""

    digest: str
    standings: Any
    items: Mapping[str, Any]


class _Stored(NamedTuple):
    digest: str
    read_at: int


class TimelineAdditions:
    """What one poll adds to the timeline. Make it outside any transaction, and call `write` inside one.

    `known` is what an earlier poll's additions left. A part that has no baseline yet gives no changes.
    """

    def __init__(
        self,
        cluster: Cluster,
        inventories: Sequence[Inventory[Any] | NodeInventory],
        known: Mapping[str, KnownPart],
    ) -> None:
        self.known = dict(known)
        self._cluster = cluster
        self._baselines = Baseline.objects.filter(cluster=cluster)
        rows = self._baselines.values_list("part", "digest", "read_at")
        self._stored = {part: _Stored(digest, read_at) for part, digest, read_at in rows}
        self._changes: list[SetupChange] = []
        self._rewritten: list[Baseline] = []
        self._parts_read: list[str] = []
        self._read_at = min((epoch(inventory.read_at) for inventory in inventories), default=0)
        for inventory in inventories:
            self._compare(inventory)

    def _compare(self, inventory: Inventory[Any] | NodeInventory) -> None:
        part = NODE if isinstance(inventory, NodeInventory) else inventory.part
        stored = self._stored.get(part)
        since = stored.read_at if stored else self._read_at
        comparison: Comparison | NodeComparison
        if isinstance(inventory, NodeInventory):
            items: Mapping[str, Any] = inventory.source.items
            last = self._last(part, NodeStandings)
            comparison = NodeComparison(inventory, last.standings, last.items, since)
        else:
            items = inventory.items
            last = self._last(part, dict[str, Standing])
            comparison = Comparison(inventory, last.standings, last.items, since)
        if stored:
            self._changes += comparison.changes
        digest = last.digest
        if comparison.has_changed or not stored:
            data = zlib.compress(msgspec.json.encode(comparison.standings), level=1)
            digest = blake2b(data, digest_size=16).hexdigest()
            self._rewritten.append(
                Baseline(cluster=self._cluster, part=part, read_at=self._read_at, digest=digest, data=data)
            )
        self._parts_read.append(part)
        self.known[part] = KnownPart(digest, comparison.standings, items)

    def _last(self, part: str, shape: Any) -> KnownPart:
        """A part's stored baseline. It is loaded only if another process has written it since this one did."""
        if part not in self._stored:
            return KnownPart("", msgspec.convert({}, shape), {})
        known = self.known.get(part)
        if known and known.digest == self._stored[part].digest:
            return known
        digest, data = self._baselines.values_list("digest", "data").get(part=part)
        return KnownPart(digest, msgspec.json.decode(zlib.decompress(data), type=shape), {})

    def write(self) -> None:
        Baseline.objects.bulk_create(
            self._rewritten, update_conflicts=True, unique_fields=["cluster", "part"], update_fields=["digest", "data"]
        )
        self._baselines.filter(part__in=self._parts_read).update(read_at=self._read_at)
        write_changes(self._cluster, [change for change in self._changes if not self._joins_a_batch(change)])

    def _joins_a_batch(self, change: SetupChange) -> bool:
        """Adds a change of nodes to its flavor's last entry, if it belongs there."""
        if change.kind != NODE:
            return False
        entries = TimelineEntry.objects.filter(cluster=self._cluster, kind=NODE, name=change.name)
        todays = list(entries.filter(at__gte=floor("day", change.at)).order_by("at", "pk"))
        joined = continued([entry.record for entry in todays], change)
        if joined:
            entries.filter(pk=todays[-1].pk).update(**TimelineEntry.columns_of(joined))
        return joined is not None


def write_changes(cluster: Cluster, changes: Iterable[SetupChange]) -> None:
    entries = [TimelineEntry(cluster=cluster, **TimelineEntry.columns_of(change)) for change in changes]
    TimelineEntry.objects.bulk_create(entries, batch_size=200)
