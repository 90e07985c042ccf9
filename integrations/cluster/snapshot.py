"""What was read from a cluster, kind by kind, and what could not be."""

from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from integrations.cluster.meta import EPOCH, Meta, Object, object_key

T = TypeVar("T", bound=Object)


@dataclass(frozen=True)
class Resource(Generic[T]):
    """A kind that is read: where it is served, and the record that it is decoded into."""

    kind: str
    group: str
    plural: str
    record: type[T]
    versions: tuple[str, ...] = ("v1",)  # the most wanted first
    watched: bool = False  # kinds that grow with jobs or teams are watched; the rest are listed at each poll
    verbs: tuple[str, ...] = ("list",)
    label_selector: str = ""
    journaled: bool = False  # history needs every version of its objects, and when each was written

    @cached_property
    def name(self) -> str:
        """The kind's name as kubectl and RBAC spell it."""
        return f"{self.plural}.{self.group}" if self.group else self.plural

    @cached_property
    def key(self) -> str:
        """What a snapshot keeps its source under."""
        return f"{self.name}?{self.label_selector}" if self.label_selector else self.name

    @property
    def metadata_only(self) -> bool:
        """Whether its record has nothing else, so that the API server need send no more."""
        return self.record.__struct_fields__ == ("metadata",)

    @property
    def needed_verbs(self) -> tuple[str, ...]:
        return (*self.verbs, "watch") if self.watched else self.verbs

    def root(self, version: str) -> str:
        return f"/apis/{self.group}/{version}" if self.group else f"/api/{version}"

    def path(self, version: str, namespace: str = "") -> str:
        if namespace:
            return f"{self.root(version)}/namespaces/{namespace}/{self.plural}"
        return f"{self.root(version)}/{self.plural}"

    def api_version(self, version: str) -> str:
        return f"{self.group}/{version}" if self.group else version


class Malformed(msgspec.Struct, frozen=True):
    """An object that did not decode."""

    metadata: Meta
    error: str


class Source(msgspec.Struct, Generic[T], frozen=True):
    """One kind's objects by `Meta.key`. After a failure it keeps the last objects read, and their time."""

    items: dict[str, T] = {}
    malformed: dict[str, Malformed] = {}
    version: str = ""  # of the API
    resource_version: str = ""
    read_at: datetime | None = None
    served: bool = True  # False if the cluster has no such kind
    error: str = ""  # why the last poll could not read it
    status: int = 0  # the HTTP status of that failure, if it had one
    listed_at: datetime | None = None  # when all of its objects were last listed, or compared with a list
    unchecked_polls: int = 0  # for how many it has only been watched
    namespaces: tuple[str, ...] = ()  # of a kind that is read in some only: which, the longest ago first

    @property
    def known(self) -> bool:
        """Whether it has ever been read."""
        return self.read_at is not None

    @property
    def current(self) -> bool:
        """Whether this poll read it. Older objects can be shown, but do not prove that a newer one is absent."""
        return self.known and not self.error

    def metadata(self) -> list[Meta]:
        """The metadata of every object, decoded or not."""
        return [item.metadata for item in self.items.values()] + [bad.metadata for bad in self.malformed.values()]


class Change(msgspec.Struct, Generic[T], frozen=True):
    """One version of an object, from a watch."""

    item: T
    deleted: bool
    received_at: datetime
    written_at: datetime | None  # by its managed fields: the last write
    edited_at: datetime | None  # and the last that was not to its status


class Edits(NamedTuple):
    """The keys that a watch touched on the way from one of a kind's dictionaries to the next."""

    before: dict[str, Any]
    after: dict[str, Any]
    keys: dict[str, None]


_UNREAD: Source[Any] = Source()


@dataclass
class Snapshot:
    """Everything that one poll knows of a cluster: a `Source` for each kind, by `Resource.key`."""

    sources: dict[str, Source[Any]] = field(default_factory=dict)
    server: str = ""
    kubernetes_version: str = ""
    kept_annotations: list[str] = field(default_factory=list)
    plurals: dict[str, str] = field(default_factory=dict)  # of kinds that are known only by configuration
    # For each journaled kind that was followed without a break, every change since the previous snapshot. Not stored.
    journals: dict[str, list[Change[Any]]] = field(default_factory=dict)
    # What one poll's analysis leaves for the next, or None for a single read. Only a cache, and not stored.
    memo: dict[Hashable, Any] | None = field(default=None, compare=False, repr=False)
    edits: dict[str, Edits] = field(default_factory=dict, compare=False, repr=False)  # likewise
    out_of_step: str = ""  # a kind whose watch had missed changes, so that all were listed again. Not stored

    def source(self, resource: Resource[T]) -> Source[T]:
        return self.sources.get(resource.key, _UNREAD)

    def items(self, resource: Resource[T]) -> Collection[T]:
        return self.source(resource).items.values()

    def get(self, resource: Resource[T], name: str, namespace: str = "") -> T | None:
        # This runs several times for every job, so `source` and `object_key` are written out.
        return self.sources.get(resource.key, _UNREAD).items.get(f"{namespace}/{name}" if namespace else name)

    def changed_since(self, kind: str, before: dict[str, Any]) -> Collection[str]:
        """The keys whose records may not be the very ones in `before`, an earlier snapshot's items of that kind."""
        now = self.sources.get(kind, _UNREAD).items
        edits = self.edits.get(kind)
        if now is before:
            return ()
        if not before:
            return now
        if edits and edits.before is before and edits.after is now:
            return edits.keys
        new = [key for key, item in now.items() if before.get(key) is not item]
        return dict.fromkeys([*new, *before.keys() - now.keys()])

    def complete(self, resource: Resource[Any]) -> bool:
        """Whether every object of the kind was read, so that not finding one means that there is none."""
        source = self.source(resource)
        return source.known and not source.malformed

    def may_hide(self, resource: Resource[Any], name: str, namespace: str = "", *, named_at: datetime = EPOCH) -> bool:
        """Whether this object could exist although it was not read. `named_at` is when something referred to it."""
        source = self.source(resource)
        if source.read_at is None or object_key(namespace, name) in source.malformed:
            return True
        return not source.current and named_at >= source.read_at

    def with_items(self, resource: Resource[T], items: Iterable[T]) -> "Snapshot":
        """A copy in which these are all the objects of the kind."""
        return self.with_keyed(resource, {item.metadata.key: item for item in items})

    def with_keyed(self, resource: Resource[T], items: dict[str, T]) -> "Snapshot":
        """A copy in which these, by `Meta.key`, are all the objects of the kind."""
        source = msgspec.structs.replace(self.source(resource), items=items)
        return replace(self, sources={**self.sources, resource.key: source}, memo=None)

    def with_object(self, resource: Resource[T], item: T) -> "Snapshot":
        """A copy in which this object is added, or replaces its namesake."""
        return self.with_keyed(resource, {**self.source(resource).items, item.metadata.key: item})
