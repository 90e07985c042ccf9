"""A cluster in a file: gzipped JSON of `{"recordedAt", "replies": {path: {"status", "body"}}}`."""

import gzip
import os
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from integrations.cluster.decoding import UNDECODABLE
from integrations.cluster.errors import ApiError, ClusterError, QueuesightError
from integrations.cluster.snapshot import Malformed, Resource, Snapshot
from integrations.cluster.transport import Query, Traffic, api_error

FORMAT = 1
MAX_RECORDING_BYTES = 2 * 2**30
_NAMESPACED = re.compile(r"(?P<root>.+)/namespaces/(?P<namespace>[^/]+)/(?P<plural>[^/]+)(?:/(?P<name>[^/]+))?")


class Reply(msgspec.Struct):
    """The API server's recorded answer to one request."""

    status: int
    body: msgspec.Raw


class Recording(msgspec.Struct, rename="camel"):
    """A cluster at one moment, as the API server's replies by path."""

    recorded_at: Annotated[datetime, msgspec.Meta(tz=True)]
    replies: dict[str, Reply]
    format: int = FORMAT


class _Listed(msgspec.Struct):
    """The body of a recorded list, with its objects not yet decoded."""

    items: list[msgspec.Raw] | None = None


class _SelectableMeta(msgspec.Struct):
    """What a request can select an object by. Any value decodes, since a recorded object may be malformed."""

    name: Any = ""
    namespace: Any = ""
    labels: Any = None


class _Selectable(msgspec.Struct):
    """A recorded object, with only the fields that a request can select it by."""

    metadata: _SelectableMeta = msgspec.field(default_factory=_SelectableMeta)


def reply(body: object, status: int = 200) -> Reply:
    return Reply(status, msgspec.Raw(msgspec.json.encode(body)))


def load_recording(path: Path) -> Recording:
    try:
        with gzip.open(path) as file:
            text = bytearray()
            while chunk := file.read(2**22):
                text += chunk
                if len(text) > MAX_RECORDING_BYTES:
                    raise QueuesightError(f"{path} unpacks to over {MAX_RECORDING_BYTES // 2**30} GiB, the limit.")
        recording = msgspec.json.decode(text, type=Recording)
    except (gzip.BadGzipFile, EOFError, zlib.error, *UNDECODABLE) as error:
        raise QueuesightError(
            f"{path} is damaged, or is not a gzipped recording. Make it again with queuesight record."
        ) from error
    except OSError as error:
        raise QueuesightError(f"Cannot read the recording {path}: {error.strerror}. Check the path.") from error
    if recording.format > FORMAT:
        raise QueuesightError(f"{path} has format {recording.format}, from a newer Queuesight. Upgrade to read it.")
    return recording


def save_recording(recording: Recording, path: Path) -> None:
    """Write a recording, replacing the file whole or not at all."""
    partial = path.parent / f".{path.name}.{os.getpid()}"
    try:
        partial.write_bytes(gzip.compress(msgspec.json.encode(recording), compresslevel=6))
        partial.replace(path)
    except OSError as error:
        raise QueuesightError(f"Cannot write {path}: {error.strerror}. Choose another place with -o.") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def replies_of(snapshot: Snapshot, resources: Iterable[Resource[Any]]) -> dict[str, Reply]:
    """The replies to discovery and lists that, read again, give this snapshot, failures included."""
    served = [
        resource for resource in resources if resource.key in snapshot.sources and snapshot.source(resource).served
    ]
    return {
        "/version": reply({"gitVersion": snapshot.kubernetes_version}),
        **_list_replies(snapshot, served),
        **_discovery_replies(snapshot, served),
    }


def _version_read(snapshot: Snapshot, resource: Resource[Any]) -> str:
    return snapshot.source(resource).version or resource.versions[0]


def _list_replies(snapshot: Snapshot, resources: list[Resource[Any]]) -> dict[str, Reply]:
    """A reply for each kind's path. Sources that differ only in their label selector are merged into one list."""
    replies = {}
    lists: dict[str, dict[str, Any]] = {}
    for resource in resources:
        source = snapshot.source(resource)
        version = _version_read(snapshot, resource)
        path = resource.path(version)
        if not source.known:
            replies[path] = reply({"message": "it could not be read when recorded"}, source.status or 503)
            continue
        empty = {"apiVersion": resource.api_version(version), "kind": f"{resource.kind}List", "items": {}}
        items_by_key = lists.setdefault(path, empty)["items"]
        items_by_key.update(source.items)
        items_by_key.update({key: _still_malformed(bad) for key, bad in source.malformed.items()})
    for path, body in lists.items():
        replies[path] = reply({**body, "metadata": {"resourceVersion": "1"}, "items": list(body["items"].values())})
    return replies


def _discovery_replies(snapshot: Snapshot, resources: list[Resource[Any]]) -> dict[str, Reply]:
    """The replies for each API root, and for /apis."""
    kinds_by_root: dict[str, dict[str, str]] = {}
    versions_by_group: dict[str, dict[str, None]] = {}  # as ordered sets
    for resource in resources:
        version = _version_read(snapshot, resource)
        kinds_by_root.setdefault(resource.root(version), {})[resource.plural] = resource.kind
        if resource.group:
            versions_by_group.setdefault(resource.group, {})[version] = None
    replies = {}
    for root, kinds in kinds_by_root.items():
        replies[root] = reply({"resources": [{"name": plural, "kind": kind} for plural, kind in kinds.items()]})
    groups = [
        {"name": group, "versions": [{"version": version} for version in versions]}
        for group, versions in versions_by_group.items()
    ]
    return {**replies, "/apis": reply({"groups": groups})}


def _still_malformed(bad: Malformed) -> dict[str, Any]:
    """The object's identity with one field that no record accepts. Its body may hold what must not be saved."""
    return {"metadata": {**msgspec.to_builtins(bad.metadata), "deletionTimestamp": "malformed when recorded"}}


class RecordedTransport:
    """Answers as the recorded API server did. A list comes whole; a field selector is left to the caller."""

    live = False
    traffic = Traffic()
    namespace = "default"
    context = ""

    def __init__(self, recording: Recording, server: str, *, frozen: bool = True) -> None:
        self._recording = recording
        self.frozen = frozen
        self.server = server

    def now(self) -> datetime:
        return self._recording.recorded_at if self.frozen else datetime.now(UTC)

    def waited_seconds(self) -> float:
        return 0

    def get(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> bytes:
        query = query or {}
        # A path within a namespace that was not recorded as such is answered from the cluster-wide list.
        namespaced = None if path in self._recording.replies else _NAMESPACED.fullmatch(path)
        body = self._recorded_body(f"{namespaced['root']}/{namespaced['plural']}" if namespaced else path, path)
        if not (namespaced or "labelSelector" in query or "offset" in query):
            return bytes(body)
        try:
            return _selection(body, path, namespaced, query)
        except UNDECODABLE as error:
            raise ClusterError(f"The recording's reply for {path} is damaged.") from error

    def _recorded_body(self, recorded_path: str, asked_path: str) -> msgspec.Raw:
        """The body of a recorded reply. Raises ApiError if there is none, or it was a failure."""
        recorded = self._recording.replies.get(recorded_path)
        if recorded is None:
            raise _not_recorded(asked_path)
        if recorded.status != 200:
            raise api_error(recorded.status, bytes(recorded.body), self.server)
        return recorded.body

    def watch(self, path: str, query: Query, seconds: int, *, metadata_only: bool = False) -> Iterator[bytes]:
        raise ClusterError("A recording cannot be watched.")


def _not_recorded(path: str) -> ApiError:
    return ApiError(404, f"{path} is not in the recording.")


def _selection(body: msgspec.Raw, path: str, namespaced: re.Match[str] | None, query: Query) -> bytes:
    """The part of a recorded list that a request asks for: a page, the objects that it selects, or one by name."""
    items = msgspec.json.decode(body, type=_Listed).items or []
    if "offset" in query:
        page = items[int(query["offset"]) :][: int(query["limit"])]
        return msgspec.json.encode({"items": page})
    selector = str(query.get("labelSelector", ""))
    selected = [item for item in items if _is_selected(item, namespaced, selector)]
    if not (namespaced and namespaced["name"]):
        return msgspec.json.encode({"items": selected})
    if not selected:
        raise _not_recorded(path)
    return bytes(selected[0])


def _is_selected(item: msgspec.Raw, namespaced: re.Match[str] | None, selector: str) -> bool:
    """Whether an object has the namespace and name in a request's path, and its one `key=value` label."""
    meta = msgspec.json.decode(item, type=_Selectable).metadata
    if namespaced and (meta.namespace != namespaced["namespace"] or namespaced["name"] not in (None, meta.name)):
        return False
    if not selector:
        return True
    key, _, value = selector.partition("=")
    return isinstance(meta.labels, dict) and meta.labels.get(key) == value
