import base64
import socket
import ssl

import pytest

from integrations.cluster.errors import QueuesightError
from tests.connecting.servers import HOST, SecureApi, version


def test_certificates_that_only_strict_checks_refuse_are_accepted(secure, keys, tmp_path):
    """Python's default from 3.13 has those checks, and kubectl has not."""
    (tmp_path / "both").write_text(keys.text("root.crt") + keys.text("authority.crt"))
    strict = ssl.create_default_context(cafile=tmp_path / "both")
    strict.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection(secure.server_address) as plain, pytest.raises(ssl.SSLCertVerificationError):
        strict.wrap_socket(plain, server_hostname=HOST)

    assert version(secure.target(certificate_authority="both")) == "v1.34.1"


@pytest.mark.parametrize(
    "settings",
    [{}, {"tls_server_name": HOST}, {"certificate_authority": "", "insecure_skip_tls_verify": True}],
    ids=["an authority that is no root", "another name", "no check"],
)
def test_what_kubectl_trusts_is_trusted(secure, settings):
    assert version(secure.target(**settings)) == "v1.34.1"


@pytest.mark.parametrize(
    ("certificate", "authority", "name", "message"),
    [
        ("server", "stranger.crt", "", "is not trusted: .*certificate.*certificate-authority"),
        ("server", "authority.crt", "other.test", "is not trusted: Hostname mismatch"),
        ("expired", "authority.crt", "", "is not trusted: certificate has expired"),
        ("server", "authority.key", "", "not a PEM certificate"),
        ("server", "absent.crt", "", "certificate-authority.*No such file"),
    ],
)
def test_a_server_is_still_verified(keys, tmp_path, certificate, authority, name, message):
    with SecureApi(keys, tmp_path / "config", certificate) as api, pytest.raises(QueuesightError, match=message):
        version(api.target(certificate_authority=keys.path(authority), tls_server_name=name))
    assert api.requests == []


def test_a_client_certificate_is_presented_from_a_file_or_inline(secure, keys, tmp_path):
    secure.tls.verify_mode = ssl.CERT_REQUIRED
    (tmp_path / "beside.crt").write_text(keys.text("client.crt"))
    key = base64.b64encode(keys.text("client.key").encode()).decode()
    assert version(secure.target({"client-certificate": "beside.crt", "client-key-data": key})) == "v1.34.1"


@pytest.mark.parametrize(
    ("certificate", "key", "message"),
    [
        # Under TLS 1.3 the server's alert races with its closing of the connection.
        ("stranger.crt", "stranger.key", "failed the TLS handshake|broke"),
        ("client.crt", "stranger.key", "must be PEM, a pair"),
        ("absent.crt", "client.key", "client-certificate.*No such file"),
    ],
)
def test_a_wrong_client_certificate_says_what_to_check(secure, keys, certificate, key, message):
    secure.tls.verify_mode = ssl.CERT_REQUIRED
    with pytest.raises(QueuesightError, match=message):
        version(secure.target({"client-certificate": keys.path(certificate), "client-key": keys.path(key)}))
