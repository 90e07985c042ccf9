"""The snapshot in the database: a blob for each kind. Process memory is only a cache of them."""

from dataclasses import fields
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from dashboard.models import Cluster, StoredSource
from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Malformed, Snapshot, Source
from integrations.observe import RESOURCES

# Raise this when a record gains a field. Older blobs are then set aside, and their kinds are listed again.
SCHEMA = 3
_RECORDS = {resource.key: resource.record for resource in RESOURCES}


def digest_of(data: bytes) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class _Decoded(NamedTuple):
    digest: str
    items: dict[str, Any]
    malformed: dict[str, Malformed]


class SnapshotStore:
    def __init__(self) -> None:
        self._decoded: dict[str, _Decoded] = {}

    @property
    def digests(self) -> dict[str, str]:
        return {key: decoded.digest for key, decoded in self._decoded.items()}

    def load(self, cluster: Cluster) -> Snapshot:
        rows = StoredSource.objects.filter(cluster=cluster, schema=SCHEMA)
        listed = list(rows.values_list("key", "digest", "state"))
        known, states = self.digests, {key: state for key, _, state in listed}
        for row in rows.filter(key__in=[key for key, digest, _ in listed if known.get(key) != digest]).iterator(1):
            record: Any = _RECORDS.get(row.key, Object)
            try:
                items, malformed = msgspec.msgpack.decode(
                    row.items, type=tuple[dict[str, record], dict[str, Malformed]]
                )
            except msgspec.DecodeError:
                del states[row.key]
                continue
            self._decoded[row.key], states[row.key] = _Decoded(row.digest, items, malformed), row.state
        self._decoded = {key: decoded for key, decoded in self._decoded.items() if key in states}
        sources: dict[str, Source[Any]] = {
            key: replace(msgspec.convert(states[key], Source[Object]), items=decoded.items, malformed=decoded.malformed)
            for key, decoded in self._decoded.items()
        }
        return Snapshot(sources, **cluster.snapshot_header)

    def save(self, cluster: Cluster, snapshot: Snapshot) -> None:
        """Rewrites the blob only of a kind whose objects changed."""
        rows = StoredSource.objects.filter(cluster=cluster)
        stored = {row.key: row for row in rows.defer("items")}
        unchanged = []
        for key, source in snapshot.sources.items():
            state = msgspec.to_builtins(replace(source, items={}, malformed={}, error=source.error.replace("\0", "")))
            last, row, blob = self._decoded.get(key), stored.get(key), b""
            if not (last and row and last.items is source.items and last.digest == row.digest):
                blob = msgspec.msgpack.encode((source.items, source.malformed))
                last = self._decoded[key] = _Decoded(digest_of(blob), source.items, source.malformed)
            if row and (row.digest, row.schema) == (last.digest, SCHEMA):
                row.state = state
                unchanged.append(row)
            else:
                values = {"schema": SCHEMA, "state": state, "digest": last.digest, "items": blob}
                StoredSource(pk=row.pk if row else None, cluster=cluster, key=key, **values).save()
        StoredSource.objects.bulk_update(unchanged, ["state"])
        rows.exclude(key__in=list(snapshot.sources)).delete()


def header_of(snapshot: Snapshot) -> dict[str, Any]:
    return {
        each.name: getattr(snapshot, each.name)
        for each in fields(snapshot)
        if each.name not in ("sources", "journals", "memo")
    }
