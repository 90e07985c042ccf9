"""A kubeconfig's `auth-provider: oidc`. As kubectl does, it renews the ID token and saves what it gets.

Many providers accept a refresh token only once. So one is spent only if its successor can be saved.
"""

import base64
import fcntl
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import quote_plus, urlencode

import msgspec
import urllib3

from integrations.cluster.connecting.faults import network_faults
from integrations.cluster.connecting.kubeconfig import Context, read_document
from integrations.cluster.connecting.proxies import make_pool, proxy_for, split_url
from integrations.cluster.connecting.tls import Tls, read_pem
from integrations.cluster.decoding import UNDECODABLE
from integrations.cluster.errors import ClusterError, one_line
from integrations.cluster.yamltext import dump

EARLY = timedelta(seconds=10)  # a token counts as expired this long before it is
REPLY_SECONDS = 15
LOCK_SECONDS = 60
MAX_REPLY_BYTES = 2**20


class IdToken(NamedTuple):
    text: str
    expires_at: datetime


class _Claims(msgspec.Struct):
    exp: float


class _Reply(msgspec.Struct):
    """The fields that are used of a provider's discovery document, its tokens and its refusals."""

    token_endpoint: str | None = None
    id_token: str | None = None
    refresh_token: str | None = None
    error: str | None = None


def id_token(context: Context, config: Mapping[str, str]) -> IdToken:
    """The user's ID token, renewed and saved if it has expired."""
    if token := _unexpired(config.get("id-token", "")):
        return token
    with _locked(context.user_file):
        # Another process may have renewed it while this one waited for the lock.
        config = _config_in(read_document(context.user_file), context)
        if token := _unexpired(config.get("id-token") or ""):
            return token
        tokens = _refresh(config, context)
        _save(tokens, context)
    if token := _unexpired(tokens.id_token or ""):
        return token
    raise ClusterError(f"The identity provider gave user {context.user_name!r} no valid id-token. Sign in again.")


def _unexpired(text: str) -> IdToken | None:
    with suppress(ValueError, OverflowError, OSError, *UNDECODABLE):
        _, payload, _ = text.split(".")
        claims = msgspec.json.decode(base64.urlsafe_b64decode(payload + "=="), type=_Claims)
        expires_at = datetime.fromtimestamp(claims.exp, UTC) - EARLY
        if expires_at > datetime.now(UTC):
            return IdToken(text, expires_at)
    return None


@contextmanager
def _locked(path: Path) -> Iterator[None]:
    """Makes sure that a kubeconfig can be written, and keeps Queuesight's other processes from renewing meanwhile."""
    try:
        file = path.open("r+b")
    except OSError as error:
        raise ClusterError(
            f"The id-token in {path} has expired, and is not renewed because new tokens could not be saved there "
            f"({error.strerror}). Make the file writable, or renew it with kubectl."
        ) from error
    with file:
        _await_lock(file)
        yield


def _await_lock(file: BinaryIO) -> None:
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        time.sleep(0.05)
    raise ClusterError(f"Another process has been renewing the id-token in {file.name} for too long. Try again.")


def _config_in(document: Any, context: Context) -> dict[str, str]:
    """The user's provider settings, as the very dictionary that is in a kubeconfig's data."""
    with suppress(KeyError, TypeError):
        for entry in document["users"]:
            if entry.get("name") == context.user_name:
                return entry["user"]["auth-provider"]["config"] or {}
    return {}


def _refresh(config: Mapping[str, str], context: Context) -> _Reply:
    """Spends the refresh token."""
    for setting in ("refresh-token", "idp-issuer-url", "client-id"):
        if not config.get(setting):
            raise ClusterError(
                f"User {context.user_name!r} has no valid id-token, and no {setting} to renew it with. Sign in again."
            )
    setting = "idp-certificate-authority"
    tls = Tls(read_pem(setting, config.get(f"{setting}-data", ""), config.get(setting, ""), context.user_file))
    issuer = config["idp-issuer-url"].rstrip("/")
    _, discovery = _ask(f"{issuer}/.well-known/openid-configuration", tls)
    if not discovery.token_endpoint:
        raise ClusterError("The identity provider names no token endpoint. Check idp-issuer-url in the kubeconfig.")
    grant = {"grant_type": "refresh_token", "refresh_token": config["refresh-token"]}
    client = {"client_id": config["client-id"], "client_secret": config.get("client-secret") or ""}
    # Providers differ in where they take the client's secret, so kubectl tries the header and then the form.
    login = ":".join(map(quote_plus, client.values()))
    status, reply = _ask(discovery.token_endpoint, tls, grant, urllib3.make_headers(basic_auth=login))
    if status != 200:
        given = {name: value for name, value in client.items() if value}
        status, reply = _ask(discovery.token_endpoint, tls, grant | given)
    if status != 200:
        raise ClusterError(
            f"The identity provider would not renew the id-token of user {context.user_name!r} "
            f"({one_line(reply.error or status, 80)}). Sign in again."
        )
    return reply


def _ask(
    url: str, tls: Tls, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> tuple[int, _Reply]:
    """Sends the provider a GET, or a POST of a form."""
    parts = split_url(url)
    if parts is None or parts.scheme not in ("http", "https"):
        raise ClusterError("The identity provider's address is not a URL. Check idp-issuer-url in the kubeconfig.")
    proxy = proxy_for(url)
    provider = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]} (the identity provider)"
    with make_pool(url, tls, proxy) as pool, network_faults(provider, proxy):
        reply = pool.request(
            "POST" if form else "GET",
            url,
            body=urlencode(form) if form else None,
            headers={"Content-Type": "application/x-www-form-urlencoded", **(headers or {})},
            timeout=REPLY_SECONDS,
            retries=False,
            preload_content=False,
        )
        with reply:
            body = reply.read(MAX_REPLY_BYTES)
    try:
        return reply.status, msgspec.json.decode(body, type=_Reply)
    except UNDECODABLE:
        return reply.status, _Reply()


def _save(tokens: _Reply, context: Context) -> None:
    """Writes the new tokens into the kubeconfig as it is now. A refresh token is saved even without an ID token."""
    path = context.user_file
    document = read_document(path)
    config = _config_in(document, context)
    if tokens.id_token:
        config["id-token"] = tokens.id_token
    if tokens.refresh_token:
        config["refresh-token"] = tokens.refresh_token
    content = dump(document).encode()
    try:
        # In place, as kubectl does, since the file may be a link or a mount. It is cut only once it has been written.
        with path.open("r+b") as file:
            file.write(content)
            file.truncate()
            os.fsync(file)
    except OSError as error:
        raise ClusterError(f"New tokens could not be saved in {path}: {error.strerror}. Sign in again.") from error
