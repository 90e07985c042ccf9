"""Asks a Queuesight server, for people who cannot read the whole cluster."""

import os
import re
from collections.abc import Iterator, Mapping
from time import sleep
from typing import Any
from urllib.parse import parse_qsl, quote, urlsplit

import msgspec
import requests

from integrations.cluster.errors import QueuesightError, one_line

TIMEOUT_SECONDS = 60
PATIENCE_SECONDS = 60  # with a server that says to try again later


def ask(
    server: str, path: str, query: Mapping[str, str] | None = None, body: Mapping[str, Any] | None = None
) -> dict[str, Any]:
    """Calls an endpoint of the server's API, with a POST if there is a body, and returns its document."""
    path = f"api/v1/{path}"
    reply = _send_patiently(server, path, query, body)
    document = _document_in(reply)
    while reply.status_code == 202 and "run" in document:  # the server ends every run, one way or another
        sleep(_retry_seconds(reply) or 1)
        reply = _send_patiently(server, f"{path}/{quote(str(document['run']), safe='')}", None, None)
        document = _document_in(reply)
    is_our_answer = any(key in document for key in ("waiting", "forecasts", "actions", "room"))
    if reply.status_code in (200, 400) and is_our_answer:  # with 400, it says why some manifests are refused
        return document
    raise _refusal(server, reply)


def pages(server: str, path: str, query: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    """Yields each page of one of the API's lists."""
    while True:
        reply = _send_patiently(server, f"api/v1/{path}", query, None)
        document = _document_in(reply)
        if reply.status_code != 200 or "results" not in document:
            raise _refusal(server, reply)
        yield document
        if not document["next"]:
            return
        # Only its query is used, so that the token goes nowhere but to the server that was named.
        query = dict(parse_qsl(urlsplit(document["next"]).query))


def export(server: str, name: str, query: Mapping[str, str]) -> bytes:
    """Downloads one of the server's CSV files."""
    reply = _send_patiently(server, f"export/{name}", query, None)
    if reply.status_code != 200 or not reply.headers.get("Content-Type", "").startswith("text/csv"):
        raise _refusal(server, reply)
    return reply.content


def _refusal(server: str, reply: requests.Response) -> QueuesightError:
    """The error for a reply that is no answer, in the server's own words if it gave any."""
    is_text = reply.headers.get("Content-Type", "").startswith("text/plain") and reply.status_code >= 400
    said = reply.text.strip() if is_text else _document_in(reply).get("detail")
    return QueuesightError(one_line(said or _not_queuesight_words(server, reply), 600))


def _document_in(reply: requests.Response) -> dict[str, Any]:
    try:
        return msgspec.json.decode(reply.content, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError):
        return {}


def _send_patiently(
    server: str, path: str, query: Mapping[str, str] | None, body: Mapping[str, Any] | None
) -> requests.Response:
    """Sends the request again whenever an overloaded server says to, within reason."""
    waited_seconds = 0
    while True:
        reply = _send(server, path, query, body)
        seconds = _retry_seconds(reply)
        if reply.status_code not in (429, 503) or seconds is None or waited_seconds + seconds > PATIENCE_SECONDS:
            return reply
        sleep(seconds)
        waited_seconds += seconds


def _retry_seconds(reply: requests.Response) -> int | None:
    value = reply.headers.get("Retry-After", "")
    return max(1, int(value)) if re.fullmatch("[0-9]{1,6}", value) else None


def _token(server: str) -> str:
    token = os.environ.get("QUEUESIGHT_TOKEN", "").strip()
    if not (token and token.isascii() and token.isprintable()):
        raise QueuesightError(f"Set QUEUESIGHT_TOKEN to a token. Make one at {server.rstrip('/')}/account/.")
    return token


def _send(server: str, path: str, query: Mapping[str, str] | None, body: Mapping[str, Any] | None) -> requests.Response:
    """Makes one request with the token, and words any failure to connect."""
    if not server.lower().startswith(("http://", "https://")):
        raise QueuesightError(f"--server must look like https://queuesight.example.com, not {server!r}.")
    token = _token(server)

    def sign(request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {token}"
        return request

    url = f"{server.rstrip('/')}/{path}"
    try:
        # As `auth`, the token is not overridden by a .netrc; and it follows no redirect.
        return requests.request(
            "POST" if body else "GET",
            url,
            params=query,
            json=body,
            auth=sign,
            timeout=TIMEOUT_SECONDS,
            allow_redirects=False,
        )
    except requests.exceptions.SSLError as error:
        raise QueuesightError(
            f"{server} is not trusted. Name its certificate authority's file in REQUESTS_CA_BUNDLE."
        ) from error
    except requests.RequestException as error:
        raise QueuesightError(
            f"Cannot reach {server} ({type(error).__name__}). Check the address, and your network or VPN."
        ) from error


def _not_queuesight_words(server: str, reply: requests.Response) -> str:
    moved = f" It redirects to {reply.headers['Location']}." if reply.is_redirect else ""
    return f"{server} answered {reply.status_code}, and not as Queuesight does.{moved} Check the address."
