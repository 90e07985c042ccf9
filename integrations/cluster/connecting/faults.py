"""The errors of sockets, TLS, proxies and urllib3, as sentences that say what to check."""

import http.client
import re
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

import socks
import urllib3

from integrations.cluster.connecting.proxies import Proxy
from integrations.cluster.errors import ClusterError, one_line, with_causes

E = TypeVar("E", bound=BaseException)

_TUNNEL_REFUSED = re.compile(r"Tunnel connection failed: (\d+)")  # http.client gives the status only in its message


class NoAnswerError(ClusterError):
    """A server, or the way to it, has stalled."""


@contextmanager
def network_faults(server: str, proxy: Proxy | None) -> Iterator[None]:
    """Raises a ClusterError in place of any error of the network. No library's own message is passed on."""
    try:
        yield
    except (urllib3.exceptions.HTTPError, http.client.HTTPException, OSError) as error:
        raise _explained(error, server, proxy) from error


def _explained(error: Exception, server: str, proxy: Proxy | None) -> ClusterError:
    where = f"{server} (through the proxy {proxy})" if proxy else server
    if proxy and (fault := _proxy_fault(error)):
        return ClusterError(f"Cannot reach {server}: the proxy {proxy} {fault}.")
    if _cause(error, TimeoutError):
        return NoAnswerError(f"{where} did not answer in time. Check its health, and your network.")
    if untrusted := _cause(error, ssl.SSLCertVerificationError):
        return ClusterError(
            f"{where} is not trusted: {_distrust(untrusted)}. "
            "Check certificate-authority and tls-server-name in the kubeconfig."
        )
    if refusal := _cause(error, ssl.SSLError):
        return ClusterError(
            f"{where} failed the TLS handshake: {_tls_reason(refusal)}. "
            "Check the address and the client certificate in the kubeconfig."
        )
    if isinstance(error, urllib3.exceptions.NewConnectionError):
        return ClusterError(
            f"Cannot reach {where}: {_system_reason(error)}. Check the address, and your network or VPN."
        )
    if isinstance(error, urllib3.exceptions.LocationValueError):
        return ClusterError(f"{where} is not a valid address. Check the kubeconfig.")
    if isinstance(error, urllib3.exceptions.DecodeError):
        return ClusterError(f"A reply from {where} cannot be unpacked. Check any proxy in between.")
    if _cause(error, http.client.BadStatusLine) and not _cause(error, ConnectionError):
        return ClusterError(f"{where} does not speak HTTP. Check the address, its port, and http:// or https://.")
    return ClusterError(
        f"The connection to {where} broke before the reply was complete. Check its health, and any proxy in between."
    )


def _proxy_fault(error: Exception) -> str:
    """What the proxy did wrong, to follow its name; or "" if the fault is not known to be its."""
    tunnel = _TUNNEL_REFUSED.search(str(error))
    if _cause(error, socks.SOCKS5AuthError) or (tunnel and tunnel[1] == "407"):
        return "wants another user name or password. Check those in its address"
    if tunnel:
        return f"answered {tunnel[1]}. Check that it allows and can reach that server"
    if refusal := _cause(error, socks.SOCKS5Error):
        return f"answered: {one_line(refusal.msg.partition(': ')[2])}. Check that it allows and can reach that server"
    if not (isinstance(error, urllib3.exceptions.ProxyError) or _cause(error, socks.ProxyConnectionError)):
        return ""
    if untrusted := _cause(error, ssl.SSLCertVerificationError):
        return f"is not trusted: {_distrust(untrusted)}. Add its authority to certificate-authority in the kubeconfig"
    if refusal_of_tls := _cause(error, ssl.SSLError):
        return f"failed the TLS handshake: {_tls_reason(refusal_of_tls)}. Check http:// or https:// in its address"
    return f"cannot be reached: {_system_reason(error)}. Check its address, and that it is running"


def _cause(error: Exception, kind: type[E]) -> E | None:
    return next((cause for cause in with_causes(error) if isinstance(cause, kind)), None)


def _system_reason(error: Exception) -> str:
    """The operating system's words, such as "Connection refused"."""
    reasons = (cause.strerror for cause in with_causes(error) if isinstance(cause, OSError) and cause.strerror)
    return next(reasons, "no usable answer came")


def _distrust(error: ssl.SSLCertVerificationError) -> str:
    return one_line(error.verify_message).rstrip(".")


def _tls_reason(error: ssl.SSLError) -> str:
    if error.reason in ("WRONG_VERSION_NUMBER", "RECORD_LAYER_FAILURE"):
        return "it does not speak TLS on that port"
    return (error.reason or "it hung up").lower().replace("_", " ")
