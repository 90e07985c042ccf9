"""A Prometheus over HTTP. Every request is a GET with a deadline and a size limit, and no redirect is followed."""

import http.client
import re
import ssl
import threading
from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode

import msgspec
import urllib3

from integrations.cluster.connecting.proxies import make_pool, proxy_for
from integrations.cluster.connecting.tls import Tls
from integrations.cluster.errors import ClusterError, one_line, with_causes
from integrations.usage.endpoint import Endpoint, PrometheusError
from integrations.usage.queries import OverLimitError, Query, Stream, Window

REPLY_SECONDS = 20
MAX_REPLY_BYTES = 256 * 2**20
_OVER_LIMIT = re.compile(r"too many|limit|exceeded (the )?max", re.IGNORECASE)  # as Prometheus, Thanos and Mimir say it
_PARTIAL = re.compile(r"partial|unavailable|no storeapis|fetch series|receive series|remote.read", re.IGNORECASE)


class _Matrix(msgspec.Struct):
    result: list[Stream] | None = None


class _Reply(msgspec.Struct):
    status: str
    data: _Matrix | None = None
    error: str = ""
    warnings: list[str] | None = None


_REPLY = msgspec.json.Decoder(_Reply, strict=False)  # which reads the values, that are sent as text, as numbers


class HttpPrometheus:
    """The `Prometheus` at an endpoint, with the credentials that it had when this was made."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.name = f"Prometheus at {endpoint.url}"
        self.matchers: Sequence[str] = endpoint.matchers
        self._url = endpoint.url
        self._headers = endpoint.headers()
        self._secrets = [endpoint.password.read(), *_with_words(self._headers.values())]
        self._pool = _pool_for(endpoint)

    def ask(self, query: Query, window: Window) -> list[Stream]:
        fields = {"query": query.promql, "start": window.start + window.step, "end": window.end, "step": window.step}
        status, body = self._get(f"/api/v1/query_range?{urlencode(fields)}&timeout={REPLY_SECONDS}")
        reply = _decoded(body)
        if status != 200 or reply is None or reply.status != "success" or reply.data is None:
            raise self._refusal(status, reply.error if reply else "")
        if partial := next(filter(_PARTIAL.search, reply.warnings or ()), None):
            raise PrometheusError(
                f"{self.name} gave only part of an answer: {self._cleaned(partial)}. Check its stores."
            )
        return reply.data.result or []

    def _get(self, target: str) -> tuple[int, bytes]:
        """The status and the body. It waits in another thread, since a socket's time-out restarts with every byte."""
        outcome: Future[tuple[int, bytes]] = Future()
        given_up = threading.Event()

        def fetch() -> None:
            try:
                outcome.set_result(self._fetch(target, given_up))
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=fetch, daemon=True).start()
        try:
            return outcome.result(REPLY_SECONDS)
        except (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError) as error:
            raise PrometheusError(f"{self.name} {_network_fault(error)}") from None
        finally:
            given_up.set()

    def _fetch(self, target: str, given_up: threading.Event) -> tuple[int, bytes]:
        reply = self._pool.request(
            "GET",
            self._url + target,
            headers={"User-Agent": "queuesight", "Accept-Encoding": "gzip", **self._headers},
            timeout=REPLY_SECONDS,
            retries=False,
            redirect=False,
            preload_content=False,
        )
        body = bytearray()
        with reply:
            while not given_up.is_set() and (chunk := reply.read1(2**20, decode_content=True)):
                body += chunk
                if len(body) > MAX_REPLY_BYTES:
                    raise OverLimitError(
                        f"{self.name} sent over {MAX_REPLY_BYTES // 2**20} MiB. Set --prometheus-selector."
                    )
        return reply.status, bytes(body)

    def _refusal(self, status: int, error: str) -> PrometheusError:
        """Only Prometheus's own `error` is passed on, since a proxy's page may repeat the request's headers."""
        said = f": {self._cleaned(error)}" if error else ""
        if 300 <= status < 400:
            return PrometheusError(
                f"{self.name} answered with a redirect ({status}), which is never followed. "
                "Give the address that it leads to, or the credentials that spare a sign-in page."
            )
        if status in (401, 403):
            return PrometheusError(
                f"{self.name} refused the request ({status}). Check the token, password and headers."
            )
        if status in (400, 413, 422, 500) and _OVER_LIMIT.search(error):
            return OverLimitError(
                f"{self.name} is over its sample limit{said}. Raise --query.max-samples, or set --prometheus-selector."
            )
        if status == 404 or (status == 200 and not error):
            return PrometheusError(
                f"{self.name} does not answer as its API does ({status}). Check the address and path."
            )
        return PrometheusError(f"{self.name} answered {status}{said}. Check its health.")

    def _cleaned(self, text: str) -> str:
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            text = text.replace(secret, "[removed]")
        return one_line(text.replace("\0", ""), 200).rstrip(".")


def _with_words(values: Iterable[str]) -> list[str]:
    """The values of headers, and what follows a scheme such as Bearer."""
    return [part for value in values for part in (value, value.partition(" ")[2]) if len(part) > 3]


def _decoded(body: bytes) -> _Reply | None:
    with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _REPLY.decode(body)
    return None


def _pool_for(endpoint: Endpoint) -> urllib3.PoolManager:
    proxy = proxy_for(endpoint.url)
    try:
        authority = Path(endpoint.ca_file).expanduser().read_bytes() if endpoint.ca_file else b""
        return make_pool(endpoint.url, Tls(authority), proxy)
    except OSError as error:
        raise PrometheusError(f"The file that --prometheus-ca-file names cannot be read: {error.strerror}.") from None
    except ClusterError:
        raise PrometheusError("The file that --prometheus-ca-file names is not a PEM certificate.") from None


def _network_fault(error: Exception) -> str:
    """What went wrong, to follow the server's name. No library's own message is passed on."""
    causes = list(with_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return f"is not trusted: {one_line(cause.verify_message).rstrip('.')}. Check --prometheus-ca-file."
    if any(isinstance(cause, TimeoutError) for cause in causes):
        return f"is too slow: it timed out after {REPLY_SECONDS} s. Check its load, and the network."
    if any(isinstance(cause, ssl.SSLError) for cause in causes):
        return "failed the TLS handshake. Check the port, and http:// or https://."
    reasons = (cause.strerror for cause in causes if isinstance(cause, OSError) and cause.strerror)
    return f"cannot be reached: {next(reasons, 'no usable answer came')}. Check the address, and that it is running."
