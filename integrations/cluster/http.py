"""A live API server. Every request is a GET, with a deadline and a size limit."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from urllib.parse import quote, urlencode

import urllib3

from integrations.cluster.connecting.credentials import Credentials
from integrations.cluster.connecting.faults import NoAnswerError, network_faults
from integrations.cluster.connecting.session import Link, Session
from integrations.cluster.errors import ClusterError
from integrations.cluster.transport import Query, Traffic, api_error

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
WATCH_GRACE_SECONDS = 10
MAX_REPLY_BYTES = 256 * 2**20
MAX_EVENT_BYTES = 16 * 2**20  # the API server stores no object over 3 MiB
ATTEMPTS = 4
MAX_RETRY_AFTER_SECONDS = 10
PROBE_SECONDS = 10
WRITTEN_OFF_SECONDS = 30
CLOCK_TOLERANCE = timedelta(seconds=5)


class HttpTransport:
    """The `Transport` to a real cluster. Any number of threads may use it."""

    live = True
    frozen = False

    def __init__(self, load_credentials: Callable[[], Credentials]) -> None:
        self._session = Session(load_credentials)
        credentials = self._session.latest.credentials
        self.server = credentials.server
        self.namespace = credentials.namespace
        self.context = credentials.context
        self._skew = timedelta()  # how far the API server's clock is ahead of ours
        self._counting = threading.Lock()
        self.traffic = Traffic()
        self._quiet_until = 0.0  # after a 429, no thread asks for anything until then
        self._due_at: dict[object, float] = {}  # for each request that is under way, when it could have been answered
        self._written_off_until = 0.0  # while the server answers nothing at all
        self._silence = ""  # the error that showed it

    def waited_seconds(self) -> float:
        """For how long the oldest unanswered request has been kept waiting."""
        now = time.monotonic()
        return max(0, now - min(self._due_at.copy().values(), default=now))

    def now(self) -> datetime:
        """The time by the API server's clock, which is also that of the timestamps on its objects."""
        return datetime.now(UTC) + self._skew

    def _set_clock(self, reply: urllib3.BaseHTTPResponse) -> None:
        """Note how far the API server's clock is from this machine's, by a reply's Date header."""
        with suppress(ValueError, TypeError):
            skew = parsedate_to_datetime(reply.headers.get("Date", "")) - datetime.now(UTC)
            if abs(skew - self._skew) > CLOCK_TOLERANCE:
                self._skew = skew if abs(skew) > CLOCK_TOLERANCE else timedelta()

    def get(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> bytes:
        headers = {"Accept": _accept("PartialObjectMetadataList", metadata_only)}
        if self._session.latest.credentials.compress:
            headers["Accept-Encoding"] = "gzip"
        chunks = []
        size = 0
        with self._awaiting():
            for chunk in self._chunks(path, query or {}, headers, REPLY_SECONDS):
                chunks.append(chunk)
                size += len(chunk)
                _check_size(size, MAX_REPLY_BYTES, f"The reply for {path}")
        return b"".join(chunks)

    def watch(self, path: str, query: Query, seconds: int, *, metadata_only: bool = False) -> Iterator[bytes]:
        query = {**query, "watch": "true", "allowWatchBookmarks": "true", "timeoutSeconds": seconds}
        headers = {"Accept": _accept("PartialObjectMetadata", metadata_only)}
        unfinished = bytearray()
        with self._awaiting(lasting_seconds=seconds):
            for chunk in self._chunks(path, query, headers, seconds + WATCH_GRACE_SECONDS):
                unfinished += chunk
                if b"\n" in chunk:
                    *lines, unfinished = unfinished.split(b"\n")
                    yield from map(bytes, filter(None, lines))
                _check_size(len(unfinished), MAX_EVENT_BYTES, f"An event in the watch of {path}")
        if unfinished.strip():
            yield bytes(unfinished)

    @contextmanager
    def _awaiting(self, lasting_seconds: float = 0) -> Iterator[None]:
        """Note that a request is under way. It fails at once if the server has just been found to answer nothing."""
        if time.monotonic() < self._written_off_until:
            raise NoAnswerError(self._silence)
        request = object()
        self._due_at[request] = time.monotonic() + lasting_seconds
        try:
            yield
        except NoAnswerError:
            self._probe()
            raise
        finally:
            del self._due_at[request]

    def _probe(self) -> None:
        """After a time-out, ask something easy. If that stalls too, dozens of kinds need not each wait their turn."""
        if time.monotonic() < self._written_off_until:
            return
        try:
            list(self._chunks("/livez", {}, {}, PROBE_SECONDS))
        except NoAnswerError as error:
            self._silence = str(error)
            self._written_off_until = time.monotonic() + WRITTEN_OFF_SECONDS
        except ClusterError:
            return  # even a refusal is an answer

    def _count(self, requests: int = 0, received_bytes: int = 0) -> None:
        """Add to the totals in `traffic`."""
        with self._counting:
            self.traffic = Traffic(self.traffic.requests + requests, self.traffic.received_bytes + received_bytes)

    def _chunks(self, path: str, query: Query, headers: dict[str, str], seconds: float) -> Iterator[bytes]:
        """The body of a successful reply, piece by piece as it arrives."""
        with network_faults(self.server, self._session.latest.credentials.proxy):
            reply = self._open(f"{quote(path)}?{urlencode(query)}".rstrip("?"), headers, seconds)
            # A socket timeout restarts with every byte, so a reply that trickles needs a deadline too.
            deadline = time.monotonic() + seconds
            try:
                _check_size(reply.length_remaining or 0, MAX_REPLY_BYTES, f"The reply for {path}")
                while chunk := reply.read1(2**20, decode_content=True):
                    if time.monotonic() > deadline:
                        raise TimeoutError
                    yield chunk
            except BaseException:
                reply.close()
                raise
            finally:
                self._count(received_bytes=reply.tell())
                reply.release_conn()

    def _open(self, target: str, headers: dict[str, str], seconds: float) -> urllib3.BaseHTTPResponse:
        """Send a request until it succeeds: once more with new credentials after a 401, and again after a 429."""
        renewed = False
        attempt = 0
        while True:
            attempt += 1
            link = self._session.link()
            reply = self._send(link, target, headers, seconds)
            if reply.status == 200:
                if target == "/version":  # asked once in each poll, before the reads that keep this process busy
                    self._set_clock(reply)
                return reply
            body = self._read_failure(reply)
            if reply.status == 401 and not renewed:
                renewed = True
                self._session.renew(link)
            elif reply.status == 429 and attempt < ATTEMPTS and _retry_after(reply) <= MAX_RETRY_AFTER_SECONDS:
                self._quiet_until = max(self._quiet_until, time.monotonic() + _retry_after(reply))
            else:
                raise api_error(reply.status, body, self.server)

    def _send(self, link: Link, target: str, headers: dict[str, str], seconds: float) -> urllib3.BaseHTTPResponse:
        """Send one GET, once any pause for throttling is over."""
        pause = self._quiet_until - time.monotonic()
        if pause > 0:
            time.sleep(pause)
        self._count(requests=1)
        all_headers = [("User-Agent", "queuesight"), *headers.items(), *link.credentials.headers]
        return link.pool.request(
            "GET",
            self.server + target,
            headers=urllib3.HTTPHeaderDict(all_headers),
            timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=seconds),
            retries=False,
            preload_content=False,
        )

    def _read_failure(self, reply: urllib3.BaseHTTPResponse) -> bytes:
        """Read the start of a failure's body, and close the reply."""
        body = reply.read(2**16)
        self._count(received_bytes=reply.tell())
        reply.close()
        reply.release_conn()
        return body


def _accept(partial_kind: str, metadata_only: bool) -> str:
    """The Accept header, which is how one asks the API server for metadata alone."""
    if metadata_only:
        return f"application/json;as={partial_kind};g=meta.k8s.io;v=v1,application/json"
    return "application/json"


def _retry_after(reply: urllib3.BaseHTTPResponse) -> int:
    """How many seconds a 429 asks us to wait."""
    asked = reply.headers.get("Retry-After", "")
    return int(asked[:9]) if asked.isdecimal() else 1


def _check_size(size: int, limit: int, what: str) -> None:
    if size > limit:
        raise ClusterError(f"{what} is over the limit of {limit // 2**20} MiB. Check any proxy in between.")
