"""The two things that a reader asks of a cluster. There is no way to write to one."""

from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import NamedTuple, Protocol

import msgspec

from integrations.cluster.errors import ApiError, one_line

Query = Mapping[str, str | int]


class Traffic(NamedTuple):
    """Requests sent, retries included, and the bytes of their replies' bodies as they came over the network."""

    requests: int = 0
    received_bytes: int = 0

    def since(self, earlier: "Traffic") -> "Traffic":
        return Traffic(self.requests - earlier.requests, self.received_bytes - earlier.received_bytes)


class Transport(Protocol):
    """A cluster to read from: a live one, a recording or the demo."""

    server: str  # names the cluster in messages
    namespace: str  # the context's own
    context: str  # the name of that kubeconfig context, if there is one
    live: bool  # whether it can be watched
    frozen: bool  # whether its time stands still
    traffic: Traffic  # since it was made

    def now(self) -> datetime: ...

    def waited_seconds(self) -> float:
        """For how long the oldest unanswered request has been kept waiting. Any thread may ask."""
        ...

    def get(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> bytes:
        """The body of a successful reply. Raises ClusterError."""
        ...

    def watch(self, path: str, query: Query, seconds: int, *, metadata_only: bool = False) -> Iterator[bytes]:
        """Each event of a watch that lasts `seconds`. Raises ClusterError."""
        ...


class Status(msgspec.Struct):
    """The body with which the API server reports a failure."""

    code: int = 500
    message: str = ""


def api_error(status: int, body: bytes, server: str) -> ApiError:
    """The error for a failed reply, with what the API server said and what to do about it."""
    try:
        said = msgspec.json.decode(body, type=Status).message
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        said = body.decode(errors="replace")
    said = one_line(said).rstrip(".")
    match status:
        case 401:
            text = f"{server} rejected the credentials (401): they are wrong or expired. Renew them, as for kubectl."
        case 403:
            text = f"Forbidden (403): {said}. Grant the read-only role in deploy/rbac.yaml."
        case 407:
            text = f"The proxy on the way to {server} wants another user name or password. Check those in its address."
        case 429:
            text = f"The API server is throttling requests (429): {said}. Try again later."
        case _:
            text = f"The API server answered {status}: {said}."
    return ApiError(status, text)
