"""TLS that accepts the certificates that kubectl accepts."""

import base64
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile

from integrations.cluster.errors import ClusterError


@dataclass(frozen=True)
class Tls:
    """Whom to trust, and which certificate to present. Certificates and the key are PEM."""

    authority: bytes = b""  # without one, the system's are trusted
    server_name: str = ""
    verify: bool = True
    certificate: bytes = b""
    key: bytes = field(default=b"", repr=False)

    def context(self) -> ssl.SSLContext:
        """A context that verifies the chain, its dates and the host name, unless `verify` is off.

        It is not Python's default one, which from 3.13 has VERIFY_X509_STRICT. That refuses the authorities of many
        older clusters, for lack of extensions that Go does not ask for.
        """
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts a named authority even if it is not a root
        context.hostname_checks_common_name = False
        if self.verify:
            self._trust(context)
        else:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if self.certificate:
            self._present(context)
        return context

    def _trust(self, context: ssl.SSLContext) -> None:
        if not self.authority:
            context.load_default_certs()
            return
        try:
            context.load_verify_locations(cadata=self.authority.decode("ascii", errors="ignore"))
        except (ssl.SSLError, ValueError) as error:
            raise ClusterError("The certificate authority is not a PEM certificate. Check the kubeconfig.") from error

    def _present(self, context: ssl.SSLContext) -> None:
        try:
            with NamedTemporaryFile(buffering=0) as file:  # ssl reads a key only from a file
                file.write(self.certificate + b"\n" + self.key)
                context.load_cert_chain(file.name, password="")  # without one, OpenSSL would prompt
        except ssl.SSLError as error:
            raise ClusterError(
                "The client certificate and its key cannot be used. They must be PEM, a pair, and not encrypted."
            ) from error
        except OSError as error:
            raise ClusterError(
                f"The client certificate needs a temporary file: {error.strerror}. Set TMPDIR to a writable folder."
            ) from error


def read_pem(setting: str, data: str, filename: str, kubeconfig: Path) -> bytes:
    """What a kubeconfig gives either inline, as SETTING-data, or in a file. It is empty if neither is set."""
    if data or not filename:
        try:
            return base64.b64decode(data)
        except ValueError as error:
            raise ClusterError(f"{setting}-data in {kubeconfig} is not base64. Paste it again.") from error
    path = kubeconfig.parent / filename
    try:
        return path.read_bytes()
    except OSError as error:
        raise ClusterError(f"The kubeconfig's {setting}, {path}, cannot be read: {error.strerror}.") from error
