"""The snapshot in the database. Process memory is only a cache of it.

Each kind has a head row, which names its parts, and a row for each part. A poll rewrites only the parts that changed.
The backlog is parted by namespace, so that a web process can load only what bears on one answer.

A head's key is the kind's. A part's key is KIND|NAMESPACE/N in the backlog, and KIND|/N outside it.
"""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from hashlib import blake2b
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
from django.db.models import QuerySet
from msgspec.structs import replace

from dashboard.models import Cluster, StoredSource
from dashboard.models.bulk import batches
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import NAMESPACE_NAME, Object
from integrations.cluster.snapshot import Malformed, Snapshot, Source
from integrations.kueue.whatif.backlog import backlog_test
from integrations.observe import RESOURCES

# Raise this when a record gains a field. The next poll then sets older blobs aside, and lists their kinds again.
SCHEMA = 9
OLDEST_DECODABLE_SCHEMA = 5  # until that poll, which may never come, answers are made from the older blobs
PART_SIZE = 32  # objects, about
BATCH = 200
LOAD_ATTEMPTS = 3
_SEPARATOR = "|"  # between a kind's key and a part's name
_RECORDS = {resource.key: resource.record for resource in RESOURCES}

Items = dict[str, Any]  # objects, by namespace and name
Needed = Callable[[Snapshot], Collection[str]]  # the namespaces whose backlog is needed, given all but the backlog


def digest_of(data: bytes | memoryview) -> str:
    return blake2b(data, digest_size=16).hexdigest()


class _Head(msgspec.Struct):
    """What a kind's head row holds."""

    parts: dict[str, str]  # the digest of each, by name
    malformed: dict[str, Malformed]


class _Part(NamedTuple):
    """Some of a kind's objects, which are stored together in one row."""

    digest: str
    items: Items


@dataclass
class _Kind:
    """What this process has of one kind."""

    digest: str = ""  # of its head
    head: _Head = field(default_factory=lambda: _Head(parts={}, malformed={}))
    parts: dict[str, _Part] = field(default_factory=dict)
    loaded: dict[str, str] = field(default_factory=dict)  # the parts that make up `items`, with their digests
    items: Items = field(default_factory=dict)

    def has_part(self, name: str, digest: str) -> bool:
        return name in self.parts and self.parts[name].digest == digest

    def parts_for(self, namespaces: Collection[str] | None) -> dict[str, str]:
        """The digests of the parts outside the backlog and of those in these namespaces, or with None of all."""
        if namespaces is None:
            return dict(self.head.parts)
        return {
            name: digest
            for name, digest in self.head.parts.items()
            if name.startswith("/") or _group_of_part(name) in namespaces
        }


class SnapshotStore:
    """Loads and saves one cluster's snapshot, and keeps the decoded parts so that only changed ones are read again."""

    def __init__(self) -> None:
        self._kinds: dict[str, _Kind] = {}
        self._memo: dict[Hashable, Any] = {}

    @property
    def digests(self) -> dict[str, object]:
        """A value that is equal after two loads only if they gave the same objects."""
        return {key: (kind.loaded, kind.head.malformed) for key, kind in self._kinds.items()}

    def load(self, cluster: Cluster) -> Snapshot:
        """Loads the snapshot for a poll. A kind that is damaged is left out, and so is listed again."""
        rows = StoredSource.objects.filter(cluster=cluster, schema=SCHEMA)
        sources = self._load_sources(rows, self._load_heads(rows), namespaces=None)
        self._keep_only(sources)
        return Snapshot(sources, **cluster.snapshot_header, memo=self._memo)

    def load_for(self, cluster: Cluster, needed: Needed | None) -> Snapshot:
        """Loads the snapshot for an answer, with only the backlog that is needed, or with None all of it."""
        rows = StoredSource.objects.filter(cluster=cluster, schema__range=(OLDEST_DECODABLE_SCHEMA, SCHEMA))
        for _ in range(LOAD_ATTEMPTS):  # a poll may be stored between two queries
            states = self._load_heads(rows)
            namespaces = None
            if needed:
                without_backlog = self._load_sources(rows, states, namespaces=())
                namespaces = needed(Snapshot(without_backlog, **cluster.snapshot_header))
            sources = self._load_sources(rows, states, namespaces)
            if len(sources) == len(states):
                self._keep_only(sources)
                return Snapshot(sources, **cluster.snapshot_header)
        raise QueuesightError("The stored copy of the cluster is incomplete. Try again after the next poll.")

    def save(self, cluster: Cluster, snapshot: Snapshot) -> None:
        """Writes what has changed since `load`, which must have been called under the same lease.

        Should the transaction fail, the next load sees that the digests differ.
        """
        writer = _RowWriter(cluster)
        for key, source in snapshot.sources.items():
            loaded = self._kinds.get(key)
            if loaded and loaded.items is source.items and loaded.head.malformed == source.malformed:
                kind = loaded
            else:
                kind = _divided_again(key, snapshot, loaded or _Kind())
            self._kinds[key] = kind
            # A kind that did not load may have a damaged row under the right digest.
            writer.add(key, kind, source, rewrite_all=loaded is None)
        writer.write()

    def _load_heads(self, rows: QuerySet[StoredSource]) -> dict[str, Any]:
        """Loads the heads that have changed, and returns each kind's state.

        One query gives a row's state with its digest, so the two always belong together.
        """
        heads = list(rows.exclude(key__contains=_SEPARATOR).values_list("key", "digest", "state"))
        states = {key: state for key, _, state in heads}
        self._kinds = {key: self._kinds.get(key) or _Kind() for key in states}
        changed = [key for key, digest, _ in heads if self._kinds[key].digest != digest]
        for key, digest, state, blob in rows.filter(key__in=changed).values_list("key", "digest", "state", "items"):
            try:
                self._kinds[key].head = msgspec.msgpack.decode(blob, type=_Head)
            except msgspec.DecodeError:
                del states[key]
                del self._kinds[key]
            else:
                self._kinds[key].digest = digest
                states[key] = state
        return states

    def _load_sources(
        self, rows: QuerySet[StoredSource], states: dict[str, Any], namespaces: Collection[str] | None
    ) -> dict[str, Source[Any]]:
        """Loads the parts that have changed, and returns the kinds that have all of theirs."""
        sources: dict[str, Source[Any]] = {}
        for key, state in states.items():
            kind = self._kinds[key]
            if _load_parts(rows, key, kind, kind.parts_for(namespaces)):
                source = msgspec.convert(state, Source[Object])
                sources[key] = replace(source, items=kind.items, malformed=kind.head.malformed)
        return sources

    def _keep_only(self, keys: Collection[str]) -> None:
        """Forgets all other kinds, and the parts that the latest load did not use."""
        self._kinds = {key: kind for key, kind in self._kinds.items() if key in keys}
        for kind in self._kinds.values():
            kind.parts = {name: kind.parts[name] for name in kind.loaded}


class _RowWriter:
    """Makes a cluster's rows those of the kinds that are added to it. All other rows are deleted."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._rows = StoredSource.objects.filter(cluster=cluster)
        self._unused_ids: dict[str, int] = {}  # by key, the stored rows that no kind has needed so far
        self._stored_digests: dict[str, str] = {}  # by key, of the rows that have the present schema
        for key, pk, digest, schema in self._rows.values_list("key", "pk", "digest", "schema"):
            self._unused_ids[key] = pk
            if schema == SCHEMA:
                self._stored_digests[key] = digest
        self._whole_rows: list[StoredSource] = []
        self._new_states: list[StoredSource] = []

    def add(self, key: str, kind: _Kind, source: Source[Any], *, rewrite_all: bool) -> None:
        """Notes which of a kind's rows must be written: the changed parts, and the head or only its state."""
        for name, part in kind.parts.items():
            part_key = f"{key}{_SEPARATOR}{name}"
            self._unused_ids.pop(part_key, None)
            if rewrite_all or self._stored_digests.get(part_key) != part.digest:
                self._add_whole_row(part_key, part.digest, part.items, state={})
        state = msgspec.to_builtins(replace(source, items={}, malformed={}, error=source.error.replace("\0", "")))
        self._unused_ids.pop(key, None)
        if rewrite_all or self._stored_digests.get(key) != kind.digest:
            self._add_whole_row(key, kind.digest, kind.head, state=state)
        else:
            self._new_states.append(StoredSource(cluster_id=self._cluster.pk, key=key, schema=SCHEMA, state=state))

    def write(self) -> None:
        StoredSource.objects.bulk_create(
            self._whole_rows,
            batch_size=BATCH,
            update_conflicts=True,
            unique_fields=["cluster", "key"],
            update_fields=["schema", "state", "digest", "items"],
        )
        # All of these rows exist. Django takes ten times as long over `bulk_update`, and this runs in every poll.
        StoredSource.objects.bulk_create(
            self._new_states, update_conflicts=True, unique_fields=["cluster", "key"], update_fields=["state"]
        )
        for batch in batches(self._unused_ids.values()):
            self._rows.filter(pk__in=batch).delete()

    def _add_whole_row(self, key: str, digest: str, content: Items | _Head, state: dict[str, Any]) -> None:
        blob = msgspec.msgpack.encode(content)
        row = StoredSource(cluster_id=self._cluster.pk, key=key, schema=SCHEMA, state=state, digest=digest, items=blob)
        self._whole_rows.append(row)


def _load_parts(rows: QuerySet[StoredSource], key: str, kind: _Kind, wanted: dict[str, str]) -> bool:
    """Makes a kind's items those of the wanted parts. Returns False if one is damaged, or has changed meanwhile."""
    if wanted == kind.loaded:
        return True
    missing = {name: digest for name, digest in wanted.items() if not kind.has_part(name, digest)}
    kind.parts |= _fetch_parts(rows, key, missing)
    if not all(kind.has_part(name, digest) for name, digest in missing.items()):
        return False
    kind.loaded = wanted
    kind.items = {}
    for name in wanted:
        kind.items |= kind.parts[name].items
    return True


def _fetch_parts(rows: QuerySet[StoredSource], key: str, digests: dict[str, str]) -> Iterator[tuple[str, _Part]]:
    """Yields the named parts that are undamaged, and still have these digests."""
    record: Any = _RECORDS.get(key, Object)
    for part_keys in batches([f"{key}{_SEPARATOR}{name}" for name in digests]):
        for part_key, blob in rows.filter(key__in=part_keys).values_list("key", "items"):
            name = part_key.partition(_SEPARATOR)[2]
            with suppress(msgspec.DecodeError):
                if digest_of(blob) == digests[name]:
                    yield name, _Part(digests[name], msgspec.msgpack.decode(blob, type=dict[str, record]))


def _group_of_part(name: str) -> str:
    """The namespace whose backlog a part belongs to, or "" for the group of all other objects."""
    return name.rpartition("/")[0]


def _divided_again(key: str, snapshot: Snapshot, last: _Kind) -> _Kind:
    """Divides a kind's objects into parts. Only the groups in which something changed are divided anew."""
    source = snapshot.sources[key]
    changed_groups = _changed_groups(key, snapshot, last)
    parts = {name: part for name, part in last.parts.items() if _group_of_part(name) not in changed_groups}
    for group, group_items in changed_groups.items():
        for index, items in enumerate(_split(group_items)):
            name = f"{group}/{index}"
            parts[name] = _part_with(items, last.parts.get(name))
    head = _Head(parts={name: parts[name].digest for name in sorted(parts)}, malformed=source.malformed)
    head_digest = digest_of(msgspec.msgpack.encode(head))
    return _Kind(digest=head_digest, head=head, parts=parts, loaded=head.parts, items=source.items)


def _changed_groups(key: str, snapshot: Snapshot, last: _Kind) -> dict[str, Items]:
    """All the present objects of each group in which one has come, gone or changed."""
    before = last.items
    now = snapshot.sources[key].items
    is_in_backlog = backlog_test(key)

    def group_of(item: Object) -> str:
        namespace = item.metadata.namespace  # only a made-up recording has one that is not fit for a key
        return namespace if is_in_backlog(item) and NAMESPACE_NAME.fullmatch(namespace) else ""

    groups: dict[str, Items] = {}
    outdated = set()
    for name in snapshot.changed_since(key, before):
        if name in before:
            outdated.add(name)
            groups.setdefault(group_of(before[name]), {})
        if name in now:
            groups.setdefault(group_of(now[name]), {})[name] = now[name]
    for part_name, part in last.parts.items():
        group = groups.get(_group_of_part(part_name))
        if group is not None:
            group |= {name: item for name, item in part.items.items() if name not in outdated}
    return groups


def _part_with(items: Items, last: _Part | None) -> _Part:
    """A part that has these objects. It keeps the digest of `last` if they have not changed."""
    if last and last.items == items:  # comparing is much cheaper than encoding
        return _Part(last.digest, items)
    return _Part(digest_of(msgspec.msgpack.encode(items)), items)


def _split(group: Items) -> list[Items]:
    """Splits a group by a hash of each name, so that a change moves nothing else until the group doubles or halves."""
    if not group:
        return []
    doublings = (len(group) // (2 * PART_SIZE)).bit_length()
    parts: list[Items] = [{} for _ in range(2**doublings)]
    for name in sorted(group):
        parts[crc32(name.encode()) % len(parts)][name] = group[name]
    return parts


def stored_states(cluster: Cluster) -> dict[str, Source[Object]]:
    """How each kind stood at the last poll. It leaves out the objects, and so works whichever schema those have."""
    heads = StoredSource.objects.filter(cluster=cluster).exclude(key__contains=_SEPARATOR)
    return {key: msgspec.convert(state, Source[Object]) for key, state in heads.values_list("key", "state")}


def header_of(snapshot: Snapshot) -> dict[str, Any]:
    """The fields of a snapshot that are stored on the cluster's own row."""
    unstored = ("sources", "journals", "memo", "edits", "out_of_step")
    names = [snapshot_field.name for snapshot_field in fields(snapshot)]
    return {name: getattr(snapshot, name) for name in names if name not in unstored}
