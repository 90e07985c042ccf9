"""Brings a snapshot up to date: paged lists the first time, the change feed after that."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from integrations.cluster.census import census_if_due
from integrations.cluster.decoding import decode_object, decode_reply
from integrations.cluster.discovery import Discovery
from integrations.cluster.errors import ApiError, ClusterError
from integrations.cluster.lists import check_count, pages, selector_of
from integrations.cluster.meta import KEPT_ANNOTATIONS, Meta, Object, WriteTime, last_edit, last_write
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.snapshot import Change, Edits, Malformed, Resource, Snapshot, Source
from integrations.cluster.transport import Query, Status, Transport

T = TypeVar("T", bound=Object)
Progress = Callable[[str, int, int | None], None]  # what is being read, objects so far, objects in all

LISTS_AT_ONCE = 4
LIST_RESTARTS = 2  # of a list that expires between its pages
NAMESPACES_PER_POLL = 50  # of a kind that is read in some only
WATCH_SECONDS = 5  # the API server sends its bookmark 2 s before the end, so a much shorter watch gets none


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _TimedMeta(Meta, frozen=True):
    managed_fields: tuple[WriteTime, ...] = ()


class _Timed(Object, frozen=True):
    """Any object, with only the times of its writes."""

    metadata: _TimedMeta


class Reader:
    """One pass over a cluster. It fills `snapshot`; what fails keeps its objects from `previous`.

    The caller must make sure that `previous` is of the same cluster.
    """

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
        self.snapshot = Snapshot(
            server=transport.server, kubernetes_version=self.discovery.kubernetes_version, kept_annotations=kept
        )
        self.snapshot.memo = previous.memo if previous else None
        self.progress: Progress = progress or (lambda *_: None)
        self._watch_seconds = watch_seconds

    def read(self, resources: Iterable[Resource[Any]]) -> None:
        """Read these kinds and the namespaces, but none that this pass has already read.

        Watches run all at once. Lists follow, a few at a time, so that they are as fresh as the watches' end.
        """
        wanted = self._not_yet_read(dict.fromkeys((NAMESPACES, *resources)))
        self._follow_all([resource for resource in wanted if self._can_follow(resource)])
        listed = self._not_yet_read(wanted)
        with ThreadPoolExecutor(LISTS_AT_ONCE) as pool:
            for resource, source in zip(listed, pool.map(self._list_any_version, listed), strict=True):
                self.snapshot.sources[resource.key] = source

    def _not_yet_read(self, resources: Iterable[Resource[Any]]) -> list[Resource[Any]]:
        return [resource for resource in resources if resource.key not in self.snapshot.sources]

    def read_one(self, resource: Resource[T], namespace: str, name: str) -> None:
        """Read a single object as the whole of its source."""
        version = resource.versions[0]
        try:
            body = self.transport.get(f"{resource.path(version, namespace)}/{name}")
            item = decode_object(decode_reply(body, msgspec.Raw, name), resource.record)
            source = self._source(version, [item])
        except ClusterError as error:
            source = self._source(version, []) if _status_of(error) == 404 else self.failed(resource, error)
        self.snapshot.sources[resource.key] = source

    def read_in(self, resource: Resource[T], namespaces: Collection[str], field_selector: str) -> None:
        """Read some namespaces' objects as the whole of their source.

        If they are many, those that were read longest ago are read again, and the others keep their objects.
        """
        last = self.previous.source(resource)
        wanted = set(namespaces)
        unread = sorted(wanted.difference(last.namespaces))
        oldest_first = [*unread, *(name for name in last.namespaces if name in wanted)]
        lists_all = len(unread) > NAMESPACES_PER_POLL  # none may go without, so one list of the cluster serves them
        due = oldest_first if lists_all else oldest_first[:NAMESPACES_PER_POLL]
        try:
            fresh = self._list_in(resource, [""] if lists_all else due, field_selector)
        except ClusterError as error:
            self.snapshot.sources[resource.key] = self.failed(resource, error)
            return
        postponed = oldest_first[len(due) :]
        earlier: list[T | Malformed] = [*last.items.values(), *last.malformed.values()]
        source = self._source(resource.versions[0], [*_within(postponed, earlier), *_within(due, fresh)])
        self.snapshot.sources[resource.key] = replace(source, namespaces=(*postponed, *due))

    def _list_in(self, resource: Resource[T], namespaces: Iterable[str], field_selector: str) -> list[T | Malformed]:
        """List a kind in each of these namespaces, several at once."""

        def objects_in(namespace: str) -> list[T | Malformed]:
            path = resource.path(resource.versions[0], namespace)
            objects, _ = self._list(resource, path, {"fieldSelector": field_selector})
            return objects

        with ThreadPoolExecutor(LISTS_AT_ONCE) as pool:
            return [item for objects in pool.map(objects_in, namespaces) for item in objects]

    def failed(self, resource: Resource[T], error: ClusterError) -> Source[T]:
        """The source of a kind that could not be read: its last objects, with the error."""
        last = self.previous.source(resource)
        return replace(last if last.served else Source[T](), error=str(error), status=_status_of(error))

    def _source(self, version: str, objects: Iterable[T | Malformed], resource_version: str = "") -> Source[T]:
        """A source that holds these objects, marked as read just now."""
        now = self.transport.now()
        source = Source[T](version=version, resource_version=resource_version, read_at=now, listed_at=now)
        for item in objects:
            _put(source, item)
        return source

    def _list_any_version(self, resource: Resource[T]) -> Source[T]:
        """List a kind in the first of its served versions that answers."""
        try:
            versions = self.discovery.versions(resource)
            for version in versions:
                try:
                    objects, resource_version = self._list(resource, resource.path(version), selector_of(resource))
                    return self._source(version, objects, resource_version)
                except ApiError as error:
                    # While a conversion webhook is down, only the stored version can be read.
                    if error.status < 500 or version == versions[-1]:
                        raise
        except ClusterError as error:
            return self.failed(resource, error)
        return Source(served=False, read_at=self.transport.now())

    def _list(
        self, resource: Resource[T], path: str, selectors: Query, restarts: int = LIST_RESTARTS
    ) -> tuple[list[T | Malformed], str]:
        """The objects, and the resourceVersion of their list."""
        objects: list[T | Malformed] = []
        try:
            for page in pages(self.transport, resource, path, selectors):
                objects += page.items or []
                remaining = page.metadata.remaining
                total = None if remaining is None else len(objects) + remaining
                self.progress(resource.plural, len(objects), total)
        except ApiError as error:
            if error.status != 410 or not restarts:
                raise
            objects.clear()
            return self._list(resource, path, selectors, restarts - 1)
        return objects, page.metadata.version

    def _follow_all(self, resources: list[Resource[Any]]) -> None:
        """Watch these kinds at once, and store the sources of those that need no list."""
        with ThreadPoolExecutor(len(resources) or 1) as pool:
            sources = list(pool.map(self._follow, resources))
        if self.snapshot.out_of_step:  # what has happened to one kind will have happened to all
            self.snapshot.journals.clear()
            return
        for resource, source in zip(resources, sources, strict=True):
            if source:
                self.snapshot.sources[resource.key] = source

    def _can_follow(self, resource: Resource[Any]) -> bool:
        """Whether a watch can bring the kind up to date from the previous snapshot."""
        watchable = self.transport.live and resource.watched and not self.snapshot.out_of_step
        return watchable and bool(self.previous.source(resource).resource_version)

    def _follow(self, resource: Resource[T]) -> Source[T] | None:
        """The source with the changes since its version, or None if it has to be listed again."""
        try:
            if self.previous.source(resource).version not in self.discovery.versions(resource):
                return None
            source = self._watch_and_check(resource)
        except ClusterError as error:
            # 410 and 504: the version is too old or too new. 403: the role may allow list without watch.
            relist = _status_of(error) in (403, 404, 410, 500, 504)
            return None if relist else self.failed(resource, error)
        if source is None:
            self.snapshot.out_of_step = resource.name
        return source

    def _watch_and_check(self, resource: Resource[T]) -> Source[T] | None:
        """Watch a kind, and now and then compare it with a list. None if that shows that changes were missed."""
        last = self.previous.source(resource)
        census = census_if_due(self.transport, resource, last)
        if census and census.is_behind(last):
            return None
        source = self._watch(resource)
        if census is None:
            return replace(source, unchecked_polls=last.unchecked_polls + 1)
        edits = self.snapshot.edits.get(resource.key)
        if census.contradicts(last, edits.keys if edits else ()):
            return None
        listed_at = last.listed_at if census.versions is None else source.read_at
        return replace(source, unchecked_polls=0, listed_at=listed_at)

    def _watch(self, resource: Resource[T]) -> Source[T]:
        """Apply a watch's events to the previous source, and note them in the snapshot's edits and journals."""
        last = self.previous.source(resource)
        source = last  # an unchanged kind shares its dictionaries, which tells the store to skip it
        version = last.resource_version
        journal: list[Change[T]] = []
        for event in self._watch_events(resource, last):
            is_bookmark = event.type == "BOOKMARK"
            item = decode_object(event.object, Object if is_bookmark else resource.record)
            version = item.metadata.resource_version or version
            if is_bookmark:
                continue
            if source is last:
                source = replace(last, items=dict(last.items), malformed=dict(last.malformed))
                self.snapshot.edits[resource.key] = Edits(last.items, source.items, {})
            key = item.metadata.key
            self.snapshot.edits[resource.key].keys[key] = None
            source.items.pop(key, None)
            source.malformed.pop(key, None)
            if event.type != "DELETED":
                _put(source, item)
                check_count(len(source.items) + len(source.malformed), resource)
            if resource.journaled and isinstance(item, resource.record):
                journal.append(self._journal_entry(item, event))
        if resource.journaled:
            self.snapshot.journals[resource.key] = journal
        return replace(source, resource_version=version, read_at=self.transport.now(), error="", status=0)

    def _watch_events(self, resource: Resource[T], last: Source[T]) -> Iterator[_WatchEvent]:
        """The events since a source was read. Raises ApiError if the API server sends an error among them."""
        query = {**selector_of(resource), "resourceVersion": last.resource_version}
        path = resource.path(last.version)
        for line in self.transport.watch(path, query, self._watch_seconds, metadata_only=resource.metadata_only):
            event = decode_reply(line, _WatchEvent, f"a watch of {resource.name}")
            if event.type == "ERROR":
                status = decode_reply(bytes(event.object), Status, resource.name)
                raise ApiError(status.code, f"The watch failed ({status.code}): {status.message}.")
            yield event

    def _journal_entry(self, item: T, event: _WatchEvent) -> Change[T]:
        """The version of an object that a watch event showed, with when it was written and received."""
        timed = decode_object(event.object, _Timed)
        writes = timed.metadata.managed_fields if isinstance(timed, _Timed) else ()
        return Change(
            item=item,
            deleted=event.type == "DELETED",
            received_at=self.transport.now(),
            written_at=last_write(writes),
            edited_at=last_edit(writes),
        )


def _status_of(error: ClusterError) -> int:
    """The HTTP status of a failure, or 0 if the API server did not answer with one."""
    return error.status if isinstance(error, ApiError) else 0


def _put(source: Source[Any], item: Object | Malformed) -> None:
    """Store an object in the source, among the malformed ones if it did not decode."""
    if isinstance(item, Malformed):
        source.malformed[item.metadata.key] = item
    else:
        source.items[item.metadata.key] = item


def _within(namespaces: Iterable[str], objects: Iterable[T | Malformed]) -> list[T | Malformed]:
    """The objects that are in one of these namespaces."""
    wanted = set(namespaces)
    return [item for item in objects if item.metadata.namespace in wanted]
