"""Brings a snapshot up to date: paged lists the first time, the change feed after that."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Generic, TypeVar

import msgspec
from msgspec.structs import replace

from integrations.cluster.decoding import UNDECODABLE, decode_object, decode_reply
from integrations.cluster.discovery import Discovery
from integrations.cluster.errors import ApiError, ClusterError
from integrations.cluster.meta import KEPT_ANNOTATIONS, Object, Stamped
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.snapshot import Change, Edits, Malformed, Resource, Snapshot, Source
from integrations.cluster.transport import Status, Transport

T = TypeVar("T", bound=Object)
ItemT = TypeVar("ItemT")
Progress = Callable[[str, int, int | None], None]  # what is being read, objects so far, objects in all

PAGE_SIZE = 500
LISTS_AT_ONCE = 4
LIST_RESTARTS = 2
MAX_OBJECTS = 500_000  # of one kind
MAX_PAGES = 10_000
WATCH_SECONDS = 5  # the API server sends its bookmark 2 s before the end, so a much shorter watch gets none


class _ListMeta(
    msgspec.Struct, rename={"token": "continue", "version": "resourceVersion", "left": "remainingItemCount"}
):
    version: str = ""
    token: str | None = None
    left: int | None = None


class _Page(msgspec.Struct, Generic[ItemT]):
    items: list[ItemT] | None
    metadata: _ListMeta = msgspec.field(default_factory=_ListMeta)


class _Change(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Reader:
    """One pass over a cluster. It fills `snapshot`; what fails keeps its objects from `previous`."""

    def __init__(
        self,
        transport: Transport,
        previous: Snapshot | None = None,
        *,
        watch_seconds: int = WATCH_SECONDS,
        progress: Progress | None = None,
    ) -> None:
        self.transport = transport
        self.discovery = Discovery(transport)
        kept = sorted(KEPT_ANNOTATIONS)
        self.previous = previous or Snapshot()
        if (self.previous.server, self.previous.kept_annotations) != (transport.server, kept):
            self.previous = Snapshot()
        self.snapshot = Snapshot({}, transport.server, self.discovery.kubernetes_version, kept)
        self.snapshot.memo = previous.memo if previous else None
        self.progress: Progress = progress or (lambda *_: None)
        self._watch_seconds = watch_seconds
        if self._identity() != _identity(self.previous):
            self.previous = Snapshot()  # another cluster at the same address: its versions mean nothing here

    def _identity(self) -> str:
        """Where namespaces will be watched, only the one that identifies a cluster is asked for."""
        if not self._can_follow(NAMESPACES):
            self.read([NAMESPACES])
            return _identity(self.snapshot)
        try:
            found, _ = self._list(NAMESPACES, NAMESPACES.path("v1"), {"fieldSelector": "metadata.name=kube-system"})
        except ClusterError:
            return _identity(self.previous)
        return next((each.metadata.uid for each in found if each.metadata.name == "kube-system"), "")

    def read(self, resources: Iterable[Resource[Any]]) -> None:
        """Watches run all at once. Lists follow, a few at a time, so that they are as fresh as the watches' end."""
        wanted = [each for each in dict.fromkeys((NAMESPACES, *resources)) if each.key not in self.snapshot.sources]
        followed = [resource for resource in wanted if self._can_follow(resource)]
        with ThreadPoolExecutor(len(followed) or 1) as pool:
            changed = dict(zip(followed, pool.map(self._follow, followed), strict=True))
        self.snapshot.sources |= {resource.key: source for resource, source in changed.items() if source}
        listed = [resource for resource in wanted if resource.key not in self.snapshot.sources]
        with ThreadPoolExecutor(LISTS_AT_ONCE) as pool:
            for resource, source in zip(listed, pool.map(self._list_any_version, listed), strict=True):
                self.snapshot.sources[resource.key] = source

    def read_one(self, resource: Resource[T], namespace: str, name: str) -> None:
        """Reads a single object as the whole of its source."""
        version = resource.versions[0]
        try:
            body = self.transport.get(f"{resource.path(version, namespace)}/{name}")
            source = self._source(version, [decode_object(decode_reply(body, msgspec.Raw, name), resource.record)])
        except ClusterError as error:
            missing = isinstance(error, ApiError) and error.status == 404
            source = self._source(version, []) if missing else self.failed(resource, error)
        self.snapshot.sources[resource.key] = source

    def read_in(self, resource: Resource[T], namespaces: Iterable[str], field_selector: str) -> None:
        """Reads some namespaces' objects as the whole of their source."""
        version = resource.versions[0]

        def objects_in(namespace: str) -> list[T | Malformed]:
            return self._list(resource, resource.path(version, namespace), {"fieldSelector": field_selector})[0]

        try:
            with ThreadPoolExecutor(LISTS_AT_ONCE) as pool:
                source = self._source(version, [each for found in pool.map(objects_in, namespaces) for each in found])
        except ClusterError as error:
            source = self.failed(resource, error)
        self.snapshot.sources[resource.key] = source

    def failed(self, resource: Resource[T], error: ClusterError) -> Source[T]:
        last = self.previous.source(resource)
        status = error.status if isinstance(error, ApiError) else 0
        return replace(last if last.served else Source[T](), error=str(error), status=status)

    def _source(self, version: str, objects: Iterable[T | Malformed], resource_version: str = "") -> Source[T]:
        source = Source[T](version=version, resource_version=resource_version, read_at=self.transport.now())
        for each in objects:
            _put(source, each)
        return source

    def _list_any_version(self, resource: Resource[T]) -> Source[T]:
        try:
            versions = self.discovery.versions(resource)
            for version in versions:
                try:
                    return self._source(version, *self._list(resource, resource.path(version), _selector(resource)))
                except ApiError as error:
                    # While a conversion webhook is down, only the stored version can be read.
                    if error.status < 500 or version == versions[-1]:
                        raise
        except ClusterError as error:
            return self.failed(resource, error)
        return Source(served=False, read_at=self.transport.now())

    def _list(self, resource: Resource[T], path: str, selectors: dict[str, str]) -> tuple[list[T | Malformed], str]:
        objects: list[T | Malformed] = []
        token, restarts = "", 0
        for _ in range(MAX_PAGES):
            query: dict[str, str | int] = {**selectors, "limit": PAGE_SIZE, **({"continue": token} if token else {})}
            try:
                body = self.transport.get(path, query, metadata_only=resource.record is Object)
            except ApiError as error:
                if error.status != 410 or restarts == LIST_RESTARTS:
                    raise
                objects, token, restarts = [], "", restarts + 1
                continue
            page = _decode_page(body, resource)
            objects += page.items or []
            more, left = page.metadata.token, page.metadata.left
            _check_count(len(objects) + (left or 0), resource)
            self.progress(resource.plural, len(objects), None if more and left is None else len(objects) + (left or 0))
            if not more:
                return objects, page.metadata.version
            if more == token:
                break
            token = more
        raise ClusterError(f"The list of {resource.name} does not advance. Check any proxy in between.")

    def _can_follow(self, resource: Resource[Any]) -> bool:
        return self.transport.live and resource.watched and bool(self.previous.source(resource).resource_version)

    def _follow(self, resource: Resource[T]) -> Source[T] | None:
        """The source with the changes since its version, or None if it has to be listed again."""
        last = self.previous.source(resource)
        source, version, journal = last, last.resource_version, list[Change[T]]()
        try:
            if last.version not in self.discovery.versions(resource):
                return None
            query = {**_selector(resource), "resourceVersion": version}
            partial = resource.record is Object
            for line in self.transport.watch(
                resource.path(last.version), query, self._watch_seconds, metadata_only=partial
            ):
                change = decode_reply(line, _Change, f"a watch of {resource.name}")
                if change.type == "ERROR":
                    status = decode_reply(bytes(change.object), Status, resource.name)
                    raise ApiError(status.code, f"The watch failed ({status.code}): {status.message}.")
                changed = decode_object(change.object, Object if change.type == "BOOKMARK" else resource.record)
                version = changed.metadata.resource_version or version
                if change.type == "BOOKMARK":
                    continue
                if source is last:  # an unchanged kind shares its dictionaries, which tells the store to skip it
                    source = replace(last, items=dict(last.items), malformed=dict(last.malformed))
                    self.snapshot.edits[resource.key] = Edits(last.items, source.items, {})
                self.snapshot.edits[resource.key].keys[changed.metadata.key] = None
                source.items.pop(changed.metadata.key, None)
                source.malformed.pop(changed.metadata.key, None)
                if change.type != "DELETED":
                    _put(source, changed)
                    _check_count(len(source.items) + len(source.malformed), resource)
                if resource.journaled and isinstance(changed, resource.record):
                    journal.append(self._journal_entry(changed, change))
        except ClusterError as error:
            # 410 and 504: the version is too old or too new. 403: the role may allow list without watch.
            relist = isinstance(error, ApiError) and error.status in (403, 404, 410, 500, 504)
            return None if relist else self.failed(resource, error)
        if resource.journaled:
            self.snapshot.journals[resource.key] = journal
        return replace(source, resource_version=version, read_at=self.transport.now(), error="", status=0)

    def _journal_entry(self, item: T, change: _Change) -> Change[T]:
        stamped = decode_object(change.object, Stamped)
        times = (stamped.written_at, stamped.edited_at) if isinstance(stamped, Stamped) else (None, None)
        return Change(item, change.type == "DELETED", self.transport.now(), *times)


def _decode_page(body: bytes, resource: Resource[T]) -> _Page[T | Malformed]:
    """Whole, which is quicker; and if that fails one object at a time, so that an odd one spoils no other."""
    record: Any = resource.record
    try:
        return msgspec.json.decode(body, type=_Page[record])
    except UNDECODABLE:
        page = decode_reply(body, _Page[msgspec.Raw], resource.name)
        return _Page([decode_object(raw, resource.record) for raw in page.items or []], page.metadata)


def _check_count(count: int, resource: Resource[Any]) -> None:
    if count > MAX_OBJECTS:
        raise ClusterError(
            f"There are {count:,} {resource.name}, over the limit of {MAX_OBJECTS:,}. Delete those that have finished."
        )


def _put(source: Source[Any], item: Object | Malformed) -> None:
    if isinstance(item, Malformed):
        source.malformed[item.metadata.key] = item
    else:
        source.items[item.metadata.key] = item


def _selector(resource: Resource[Any]) -> dict[str, str]:
    return {"labelSelector": resource.label_selector} if resource.label_selector else {}


def _identity(snapshot: Snapshot) -> str:
    system = snapshot.get(NAMESPACES, "kube-system")
    return system.metadata.uid if system else ""
