"""All that a request to a cluster needs, from a kubeconfig's context or from a pod's service account."""

import base64
import os
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.parse import quote, unquote

from integrations.cluster.connecting import oidc
from integrations.cluster.connecting.kubeconfig import AuthProvider, Context, Plugin, User, load_context
from integrations.cluster.connecting.plugins import run_plugin
from integrations.cluster.connecting.proxies import Proxy, is_loopback, proxy_for, split_url
from integrations.cluster.connecting.tls import Tls, read_pem
from integrations.cluster.errors import ClusterError, one_line

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
TOKEN_FILE_LASTS = timedelta(minutes=1)  # then it is read again, since tokens in files are rotated


@dataclass(frozen=True)
class Credentials:
    """A cluster's address, the way to it and who we are there; and the context and namespace that they came with."""

    server: str
    tls: Tls = field(default_factory=Tls)
    proxy: Proxy | None = None
    authorization: str = field(default="", repr=False)
    impersonation: tuple[tuple[str, str], ...] = ()  # headers
    expires_at: datetime | None = None  # when they must be loaded again
    compress: bool = True
    namespace: str = "default"
    context: str = ""

    @property
    def headers(self) -> list[tuple[str, str]]:
        """The headers that say who asks. A name may come more than once."""
        authorization = [("Authorization", self.authorization)] if self.authorization else []
        return [*authorization, *self.impersonation]


def address_credentials(url: str, origin: str, proxy_url: str = "") -> Credentials:
    """For a server that is told nothing but any user and password in its address. `origin` is where that was given."""
    parts = split_url(url if "://" in url else f"http://{url}")
    if parts is None or parts.scheme not in ("http", "https"):
        raise ClusterError(f"{origin} is not an address such as https://host:port.")
    server = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}".rstrip("/")
    authorization = _basic(unquote(parts.username), unquote(parts.password or "")) if parts.username else ""
    return Credentials(server, proxy=proxy_for(server, proxy_url), authorization=authorization)


def in_cluster_credentials() -> Credentials:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    advice = "Outside a pod, use --kubeconfig instead."
    if not (host and port):
        raise ClusterError(f"There are no in-cluster credentials: KUBERNETES_SERVICE_HOST is not set. {advice}")
    try:
        token = (SERVICE_ACCOUNT / "token").read_text(errors="replace")
        authority = (SERVICE_ACCOUNT / "ca.crt").read_bytes()
    except OSError as error:
        raise ClusterError(
            f"There are no in-cluster credentials: {error.filename}: {error.strerror}. {advice}"
        ) from error
    address = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return replace(
        address_credentials(f"https://{address}", "KUBERNETES_SERVICE_HOST"),
        tls=Tls(authority),
        authorization=_bearer(token),
        expires_at=datetime.now(UTC) + TOKEN_FILE_LASTS,
    )


def kubeconfig_credentials(
    kubeconfig: str = "", context: str = "", last_context: str = "", *, attended: bool = False
) -> Credentials:
    """Load the credentials of `context`; or else of `last_context`, if it still exists; or else of the current one.

    `attended` says that a person is waiting, whom a credential plugin may ask to sign in.
    """
    chosen = load_context(kubeconfig, context, last_context)
    cluster = chosen.cluster
    if not cluster.server:
        raise ClusterError(f"The cluster of context {chosen.name!r} has no server address. Add it to the kubeconfig.")
    credentials = replace(
        address_credentials(cluster.server, f"The server of context {chosen.name!r}", cluster.proxy_url),
        impersonation=_impersonation(chosen.user),
        compress=not cluster.disable_compression,
        namespace=chosen.namespace or "default",
        context=chosen.name,
    )
    if credentials.server.startswith("https://"):
        credentials = replace(credentials, tls=_tls_of(chosen))
    elif not _stays_on_this_machine(credentials):
        return credentials  # kubectl sends no secret in the clear
    return _signed_in(credentials, chosen, attended=attended)


def _stays_on_this_machine(credentials: Credentials) -> bool:
    parts = split_url(credentials.server)
    return credentials.proxy is None and parts is not None and is_loopback(parts.hostname or "")


def _tls_of(context: Context) -> Tls:
    cluster = context.cluster
    user = context.user
    return Tls(
        authority=read_pem(
            "certificate-authority",
            cluster.certificate_authority_data,
            cluster.certificate_authority,
            context.cluster_file,
        ),
        server_name=cluster.tls_server_name,
        verify=not cluster.insecure_skip_tls_verify,
        certificate=read_pem(
            "client-certificate", user.client_certificate_data, user.client_certificate, context.user_file
        ),
        key=read_pem("client-key", user.client_key_data, user.client_key, context.user_file),
    )


def _signed_in(credentials: Credentials, context: Context, *, attended: bool) -> Credentials:
    """Adds the first of the user's means of signing in, in kubectl's order."""
    user = context.user
    if user.token_file:
        expires_at = datetime.now(UTC) + TOKEN_FILE_LASTS
        return replace(credentials, authorization=_bearer(_token_in_file(context)), expires_at=expires_at)
    if user.token:
        return replace(credentials, authorization=_bearer(user.token))
    if user.username:
        return replace(credentials, authorization=_basic(user.username, user.password))
    if user.auth_provider:
        return _by_provider(credentials, context, user.auth_provider)
    if user.plugin and not credentials.tls.certificate:
        return _by_plugin(credentials, context, user.plugin, attended=attended)
    return credentials


def _token_in_file(context: Context) -> str:
    """The token in the user's tokenFile; or, if that cannot be read, the one beside it in the kubeconfig."""
    user = context.user
    path = context.user_file.parent / user.token_file
    try:
        return path.read_text(errors="replace").strip() or user.token
    except OSError as error:
        if user.token:
            return user.token
        raise ClusterError(f"The kubeconfig's tokenFile, {path}, cannot be read: {error.strerror}.") from error


def _by_provider(credentials: Credentials, context: Context, provider: AuthProvider) -> Credentials:
    if provider.name != "oidc":
        raise ClusterError(
            f"The auth-provider {one_line(provider.name, 40)!r} is not supported, here or by kubectl since 1.26. "
            "Use an exec plugin, such as gke-gcloud-auth-plugin or kubelogin."
        )
    token = oidc.id_token(context, provider.config)
    return replace(credentials, authorization=_bearer(token.text), expires_at=token.expires_at)


def _by_plugin(credentials: Credentials, context: Context, plugin: Plugin, *, attended: bool) -> Credentials:
    issued = run_plugin(plugin, context, credentials.tls.authority, attended=attended)
    certificate = issued.client_certificate_data or ""
    key = issued.client_key_data or ""
    return replace(
        credentials,
        tls=replace(credentials.tls, certificate=certificate.encode(), key=key.encode()),
        authorization=_bearer(issued.token or ""),
        expires_at=issued.expiration_timestamp,
    )


def _bearer(token: str) -> str:
    # A token file usually ends with a newline. http.client refuses one, in an error that quotes the token.
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise ClusterError("The token has a line break or another character that cannot be sent. Paste it again.")
    return f"Bearer {token}" if token else ""


def _basic(username: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def _impersonation(user: User) -> tuple[tuple[str, str], ...]:
    """The headers with which the user acts as someone else."""
    headers = [("Impersonate-Uid", user.as_uid)] if user.as_uid else []
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        headers += [(f"Impersonate-Extra-{quote(key, safe='')}", value) for value in values]
    if user.as_user:
        headers.insert(0, ("Impersonate-User", user.as_user))
    elif headers:
        raise ClusterError("The kubeconfig has as-uid, as-groups or as-user-extra without as. Name the user to act as.")
    if not all(value.isprintable() for _, value in headers):
        raise ClusterError("A name to act as has a line break or another character that cannot be sent.")
    return tuple((name, value.encode().decode("latin-1")) for name, value in headers)  # so that it is sent as UTF-8
