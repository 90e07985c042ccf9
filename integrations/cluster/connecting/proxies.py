"""Which proxy leads to a server, by Go's rules, and a pool of connections that goes through it."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address, ip_network
from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

import urllib3
from urllib3.contrib.socks import SOCKSProxyManager

from integrations.cluster.connecting.tls import Tls
from integrations.cluster.errors import ClusterError

CONNECTIONS = 48
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}


@dataclass(frozen=True)
class Proxy:
    scheme: str
    address: str  # host and port
    username: str = ""
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{self.address}"


def split_url(url: str) -> SplitResult | None:
    """The parts of an address, or None if it has no host or a wrong port."""
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.hostname and parts.port != 0:
            return parts
    return None


def proxy_for(server: str, proxy_url: str = "") -> Proxy | None:
    """The kubeconfig's `proxy_url`, whatever NO_PROXY says; or else the environment's proxy for this server."""
    if proxy_url:
        return _parsed(proxy_url, "proxy-url in the kubeconfig")
    target = urlsplit(server)
    variable = f"{target.scheme.upper()}_PROXY"
    url = _variable(variable)
    if not url or _is_exempt(target):
        return None
    return _parsed(url if "://" in url else f"http://{url}", variable)


def is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def make_pool(server: str, tls: Tls, proxy: Proxy | None) -> urllib3.PoolManager:
    """Makes a pool of connections to a server. None is opened until a request is sent."""
    options: dict[str, Any] = {"maxsize": CONNECTIONS}
    if urlsplit(server).scheme == "https":  # loading the system's authorities takes as long as a small poll
        context = tls.context()
        options |= {
            "ssl_context": context,
            "cert_reqs": context.verify_mode,
            "server_hostname": tls.server_name or None,
        }
    if not tls.verify:
        urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
    if proxy is None:
        return urllib3.PoolManager(**options)
    if proxy.scheme.startswith("socks"):
        # Go always leaves it to the proxy to look up the host, which urllib3 does only for socks5h.
        return SOCKSProxyManager(f"socks5h://{proxy.address}", proxy.username, proxy.password, **options)
    if proxy.username:
        login = f"{proxy.username}:{proxy.password}".encode().decode("latin-1")  # so that it is sent as UTF-8
        options["proxy_headers"] = urllib3.make_headers(proxy_basic_auth=login)
    if proxy.scheme == "https":  # kubectl checks it against the cluster's authority, and a public one will do too
        options["proxy_ssl_context"] = tls.context()
        options["proxy_ssl_context"].load_default_certs()
    return urllib3.ProxyManager(str(proxy), **options)


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parsed(url: str, origin: str) -> Proxy:
    """The error does not quote the address, since it may hold a password."""
    parts = split_url(url)
    # With an @ beyond the host, a password had a / or # in it, and its start was taken for the port.
    if parts is None or parts.scheme not in _DEFAULT_PORTS or url.count("@") != parts.netloc.count("@"):
        raise ClusterError(
            f"{origin} is not the address of a proxy. It must start with http://, https:// or socks5://, "
            "and any / # ? or % in its password must be percent-encoded."
        )
    address = parts.netloc.rpartition("@")[2]
    if parts.port is None:
        address = f"{address.rstrip(':')}:{_DEFAULT_PORTS[parts.scheme]}"
    return Proxy(parts.scheme, address, unquote(parts.username or ""), unquote(parts.password or ""))


def _is_exempt(target: SplitResult) -> bool:
    """Whether a server is reached directly, whatever proxy the environment names."""
    host = target.hostname or ""
    port = str(target.port or _DEFAULT_PORTS[target.scheme])
    entries = [entry.strip() for entry in _variable("NO_PROXY").lower().split(",")]
    return is_loopback(host) or any(_exempts(entry, host, port) for entry in entries if entry)


def _exempts(entry: str, host: str, port: str) -> bool:
    """Whether an entry of NO_PROXY covers a host: *, a network, or an address or a domain with an optional port."""
    if entry == "*":
        return True
    name = entry
    if entry.count(":") == 1 or "]:" in entry:
        name, _, entry_port = entry.rpartition(":")
        if entry_port not in ("", port):
            return False
    with suppress(ValueError):
        network = ip_network(name.strip("[]"), strict=False)
        return ip_address(host) in network
    if name.startswith((".", "*.")):  # subdomains only
        return host.endswith(name.removeprefix("*"))
    return host == name or host.endswith(f".{name}")
