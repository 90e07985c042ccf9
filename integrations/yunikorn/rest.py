"""Reads YuniKorn's REST API into a snapshot, through the cluster's proxy or at an address of its own."""

import zlib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from integrations.cluster.decoding import UNDECODABLE, decode_object, without_nulls
from integrations.cluster.errors import ApiError, ClusterError
from integrations.cluster.meta import Meta
from integrations.cluster.reader import LISTS_AT_ONCE, Reader
from integrations.cluster.snapshot import Malformed, Snapshot, Source
from integrations.cluster.transport import Transport
from integrations.yunikorn import api

T = TypeVar("T", bound=api.Reply)

MAX_DEPTH = 200  # of a reply's JSON; each level of queues takes two
SINGLE_RECORDS = (api.CONFIG, api.QUEUES, api.HEALTH)  # every other endpoint answers with a list
_UNHEALTHY = "Scheduler is not healthy"  # how 1.4 answers, with a 503, when one of its own checks fails
# Keys of the configuration that hold maps and not sections, so that the keys within them keep their case.
_MAP_KEYS = ("guaranteed", "max", "maxresources", "properties", "resourceweights", "extra")


class Service(NamedTuple):
    """The Kubernetes Service in front of the REST API."""

    namespace: str
    name_and_port: str

    @property
    def proxy_path(self) -> str:
        return f"/api/v1/namespaces/{self.namespace}/services/{self.name_and_port}/proxy/ws/v1"


def queue_path(queue: str) -> str:
    """The path under /ws/v1 of one queue's applications."""
    return f"{api.PARTITION}/queue/{queue}/applications"


def leaf_queues(snapshot: Snapshot) -> list[str]:
    return [queue.queuename for root in snapshot.items(api.QUEUES) for queue in root.subtree if queue.is_leaf]


class RestReader:
    """Fills a snapshot's sources from the REST API, for one poll."""

    def __init__(self, reader: Reader, service: Service, direct: Transport | None, ended_pods: Sequence[Meta]) -> None:
        self._reader = reader
        self._snapshot = reader.snapshot
        self._service = service
        self._direct = direct
        self._ended_pods = ended_pods

    def read(self) -> None:
        """Read every endpoint. One that fails keeps its last data, with the error."""
        sources = self._snapshot.sources
        try:
            sources[api.CLUSTERS.key] = self._fetch(api.CLUSTERS)
        except ClusterError as error:  # every other path would fail in the same way, perhaps as slowly
            cause = self._explained(api.CLUSTERS, error)
            sources |= {part.key: self._reader.failed(part, cause) for part in api.ENDPOINTS}
            return
        plain: tuple[api.Part[Any], ...] = (api.CONFIG, api.QUEUES, api.NODES, api.USERS, api.GROUPS)
        for part in plain:
            self._store(part, self._fetch)
        self._store(api.HEALTH, self._fetch_health)
        self._store(api.ACTIVE, self._fetch_active)
        if sources[api.ACTIVE.key].version:  # it was read queue by queue, so the other lists do not exist either
            unlisted = Source[Any](served=False, read_at=self._reader.transport.now())
            sources |= {api.REJECTED.key: unlisted, api.COMPLETED.key: unlisted}
        else:
            self._store(api.REJECTED, self._fetch)
            self._store(api.COMPLETED, self._fetch_completed)

    def _store(self, part: api.Part[T], fetch: Callable[[api.Part[T]], Source[T]]) -> None:
        """Fetch one endpoint into the snapshot. If that fails, keep its last data with the error."""
        try:
            source = fetch(part)
        except ClusterError as error:
            source = self._reader.failed(part, self._explained(part, error))
        self._snapshot.sources[part.key] = source

    def _explained(self, part: api.Part[Any], error: ClusterError) -> ClusterError:
        """The error with a message that says what to check."""
        if isinstance(error, ApiError):
            return ApiError(error.status, self._advice(part, error))
        return error

    def _advice(self, part: api.Part[Any], error: ApiError) -> str:
        """Say what failed and what to check, for a failure status from the REST API or its proxy."""
        if self._direct:
            address = f"{self._direct.server}/ws/v1{part.part}"
            return f"{address} answered {error.status}. Check the address and the scheduler."
        said = str(error).partition(": ")[2]
        service = f"{self._service.namespace}/{self._service.name_and_port}"
        if error.status == 403:
            return (
                f"The proxy to {service} is forbidden (403). Grant the role in deploy/rbac-yunikorn-proxy.yaml, "
                "or give --yunikorn-url."
            )
        if error.status == 404 and part is api.CLUSTERS:  # every release has that path
            return f"The proxy finds no YuniKorn at {service} (404): {said} Check the Service, or give --yunikorn-url."
        if error.status == 404:
            return f"{service} has no path /ws/v1{part.part} (404): {said} Check the Service, and the release."
        if error.status in (502, 503):
            return f"{service} does not answer ({error.status}): {said} The scheduler may be stopped or starting."
        return str(error)

    def _get(self, path: str) -> bytes:
        """The body at a path under /ws/v1, asked for directly or through the cluster's proxy."""
        if self._direct:
            return self._direct.get(f"/ws/v1{path}")
        return self._reader.transport.get(self._service.proxy_path + path)

    def _source(self, records: Iterable[T | Malformed], **fields: Any) -> Source[T]:
        """A source with these records, sorted by key, since YuniKorn's order changes at every call."""
        source = Source[T](read_at=self._reader.transport.now(), **fields)
        for index, record in enumerate(records):
            if isinstance(record, Malformed):
                source.malformed[str(index)] = record
            else:
                source.items[record.key] = record
        return replace(source, items=dict(sorted(source.items.items())))

    def _fetch(self, part: api.Part[T]) -> Source[T]:
        return self._source(_decode(part, self._get(part.part)))

    def _fetch_health(self, part: api.Part[api.Health]) -> Source[api.Health]:
        """Read the scheduler's health checks. Some releases answer 503 when one fails, which counts as a result."""
        try:
            return self._fetch(part)
        except ApiError as error:
            if error.status == 404:  # it has not run its first check
                return self._source(())
            if error.status != 503 or _UNHEALTHY not in str(error):
                raise
        failed = api.HealthCheck(
            name=_UNHEALTHY, succeeded=False, diagnosis_message="this release says only in its log which check fails"
        )
        return self._source([api.Health(checks=(failed,))])

    def _fetch_active(self, part: api.Part[api.Application]) -> Source[api.Application]:
        """Read the applications. 1.4 has no list of them, so each leaf is asked; the source's version marks that."""
        try:
            return self._fetch(part)
        except ApiError as error:
            if error.status != 404 or not self._snapshot.source(api.QUEUES).current:
                raise
        with ThreadPoolExecutor(LISTS_AT_ONCE) as pool:
            by_queue = pool.map(self._applications_in, leaf_queues(self._snapshot))
            return self._source((app for apps in by_queue for app in apps), version=api.BY_QUEUE)

    def _applications_in(self, queue: str) -> list[api.Application | Malformed]:
        try:
            return _decode(api.ACTIVE, self._get(queue_path(queue)))
        except ApiError as error:
            if error.status == 400:  # a dynamic queue that has just gone
                return []
            raise

    def _fetch_completed(self, part: api.Part[api.Application]) -> Source[api.Application]:
        """Read the applications that have ended, unless the last poll's will do.

        YuniKorn keeps three days of them. They matter only to pods that have ended, so they are read again only when
        those pods change, or an application is about to end.
        """
        stamp = self._completion_stamp()
        if not self._ended_pods:
            return self._source((), resource_version=stamp)
        last = self._reader.previous.source(part)
        if last.current and last.resource_version == stamp:
            return self._source(last.items.values(), resource_version=stamp)
        oldest = min(pod.creation_timestamp for pod in self._ended_pods)
        completed = self._fetch(part).items.values()
        recent = [app for app in completed if api.time_of(app.finished_time) >= oldest]
        return self._source(recent, resource_version=stamp)

    def _completion_stamp(self) -> str:
        """A checksum of the pods that have ended, and of the active applications that have no pods left."""
        uids = sorted(pod.uid for pod in self._ended_pods)
        empty = [app.key for app in self._snapshot.items(api.ACTIVE) if not (app.allocations or app.requests)]
        return str(zlib.crc32(" ".join([*uids, *empty]).encode()))


def _decode(part: api.Part[T], body: bytes) -> list[T | Malformed]:
    """The records in an endpoint's reply. Raises ClusterError if it is not what YuniKorn sends."""
    try:
        if part in SINGLE_RECORDS:
            plain = _normalised(msgspec.json.decode(body), lower_keys=part is api.CONFIG)
            return [msgspec.convert(without_nulls(plain), part.record)]
        listed = msgspec.json.decode(body, type=list[msgspec.Raw] | None) or []
        return [decode_object(raw, part.record) for raw in listed]
    except UNDECODABLE as error:
        raise ClusterError(
            f"The reply for /ws/v1{part.part} is not what YuniKorn sends. "
            "Check that the address is its REST port, usually 9080."
        ) from error


def _normalised(value: Any, *, lower_keys: bool, depth: int = 0) -> Any:
    """Copy decoded JSON, refusing what is nested too deeply.

    `lower_keys` is for the configuration, whose JSON has Go's field names, and whose YAML the same in lower case.
    """
    if depth > MAX_DEPTH:
        raise ClusterError(f"A reply of YuniKorn's is nested more than {MAX_DEPTH} levels deep, the limit.")
    if isinstance(value, list):
        return [_normalised(item, lower_keys=lower_keys, depth=depth + 1) for item in value]
    if not isinstance(value, dict):
        return value
    copy = {}
    for key, item in value.items():
        name = key.lower() if lower_keys else key
        copy[name] = _normalised(item, lower_keys=lower_keys and name not in _MAP_KEYS, depth=depth + 1)
    return copy
