"""Certificates as plain as those of older clusters, and an API server that uses them."""

import json
import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from integrations.observe import Target
from tests.clusters import cluster
from tests.fake_api import FakeApi

HOST = "cluster.test"  # it is only ever given to a proxy, and never looked up


def version(target):
    return json.loads(target.connect().get("/version"))["gitVersion"]


class Keys:
    """NAME.crt and NAME.key in one folder. None has key identifiers or a key usage, so strict checks refuse them."""

    def __init__(self, folder):
        self.folder = folder
        self._keys = {}
        self._issue("root", by="root")
        self._issue("stranger", by="stranger")
        self._issue("authority", by="root")
        self._issue("client", by="authority", names=[x509.DNSName("client")])
        names = [x509.IPAddress(ip_address("127.0.0.1")), x509.DNSName(HOST)]
        self._issue("server", by="authority", names=names)
        self._issue("expired", by="authority", names=names, days=-1)

    def _issue(self, name, by, names=(), days=2):
        key = self._keys[name] = ec.generate_private_key(ec.SECP256R1())
        now = datetime.now(UTC)
        extension = x509.SubjectAlternativeName(names) if names else x509.BasicConstraints(ca=True, path_length=None)
        certificate = (
            x509.CertificateBuilder()
            .subject_name(x509.Name.from_rfc4514_string(f"CN={name}"))
            .issuer_name(x509.Name.from_rfc4514_string(f"CN={by}"))
            .public_key(key.public_key())
            .serial_number(x509.random_serial_number())
            .not_valid_before(now - timedelta(days=2))
            .not_valid_after(now + timedelta(days=days))
            .add_extension(extension, critical=False)
            .sign(self._keys[by], hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        (self.folder / f"{name}.crt").write_bytes(certificate.public_bytes(pem))
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        (self.folder / f"{name}.key").write_bytes(private)

    def path(self, name):
        return str(self.folder / name)

    def text(self, name):
        return (self.folder / name).read_text()

    def serving(self, name="server"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_verify_locations(cadata=self.text("root.crt") + self.text("authority.crt"))
        context.load_cert_chain(self.path(f"{name}.crt"), self.path(f"{name}.key"))
        return context


class SecureApi(FakeApi):
    """Serves over TLS. `headers` has those of each request."""

    def __init__(self, keys, path, certificate="server"):
        self.tls = keys.serving(certificate)
        super().__init__(cluster(), self.tls)
        self.keys, self.path, self.headers = keys, path, []
        self.intercept = lambda _, __, headers: self.headers.append(headers)

    def target(self, user=None, **settings):
        """Writes a kubeconfig that trusts this server. In `settings` for its cluster, _ stands for -."""
        settings = {"certificate_authority": self.keys.path("authority.crt"), **settings}
        fields = {name.replace("_", "-"): value for name, value in settings.items()}
        return Target(self.kubeconfig(self.path, user, **fields))

    def authorization_for(self, user):
        version(self.target(user))
        return self.headers[-1]["Authorization"]
