import base64
import errno
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qsl

import pytest
import yaml

from integrations.cluster.errors import QueuesightError
from tests.connecting.servers import version


def id_token(seconds):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": int(time.time()) + seconds}).encode())
    return f"e30.{claims.decode().rstrip('=')}.c2ln"


class _Provider(BaseHTTPRequestHandler):
    """It takes each refresh token once. The client's secret must be where the server's `secret_in` says."""

    def do_GET(self):
        self._send(200, {"token_endpoint": f"{self.server.url}/token"})

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        given = {
            "header": self.headers["Authorization"] == f"Basic {base64.b64encode(b'app:s%2Bt').decode()}",
            "form": (form.get("client_id"), form.get("client_secret")) == ("app", "s+t"),
        }
        if not given[self.server.secret_in]:
            self._send(401, {"error": "invalid_client"})
        elif form["refresh_token"] != f"refresh-{self.server.spent}":
            self._send(400, {"error": "invalid_grant"})
        else:
            self.server.spent += 1
            refresh = f"refresh-{self.server.spent}"
            self._send(200, {"access_token": "a", "id_token": self.server.id_token, "refresh_token": refresh})

    def _send(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(json.dumps(body))))
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(keys):
    with HTTPServer(("127.0.0.1", 0), _Provider) as server:
        server.socket = keys.serving().wrap_socket(server.socket, server_side=True)
        server.url = f"https://127.0.0.1:{server.server_port}"
        server.spent, server.secret_in, server.id_token = 0, "header", id_token(600)
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def config(provider, keys):
    return {
        "idp-issuer-url": provider.url,
        "idp-certificate-authority": keys.path("authority.crt"),
        "client-id": "app",
        "client-secret": "s+t",
        "id-token": id_token(-60),
        "refresh-token": "refresh-0",
    }


def user(config):
    return {"auth-provider": {"name": "oidc", "config": config}}


def saved(secure):
    return yaml.safe_load(secure.path.read_text())["users"][0]["user"]["auth-provider"]["config"]


def test_a_valid_token_is_used_as_it_is(secure, provider, config):
    config["id-token"] = id_token(300)
    assert secure.authorization_for(user(config)) == f"Bearer {config['id-token']}"
    assert provider.spent == 0


@pytest.mark.parametrize("secret_in", ["header", "form"])
def test_an_expired_token_is_renewed_and_both_new_tokens_are_saved(secure, provider, config, secret_in):
    provider.secret_in = secret_in
    target = secure.target(user(config))
    secure.path.chmod(0o640)

    version(target)
    version(target)

    assert secure.headers[-1]["Authorization"] == f"Bearer {provider.id_token}"
    assert saved(secure) == config | {"id-token": provider.id_token, "refresh-token": "refresh-1"}
    assert secure.path.stat().st_mode & 0o777 == 0o640


def test_pollers_that_share_a_kubeconfig_renew_once(secure, provider, config):
    target = secure.target(user(config))
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(version, [target] * 4)) == {"v1.34.1"}
    assert provider.spent == 1


def test_a_refresh_token_is_not_spent_if_the_next_could_not_be_saved(secure, provider, config, monkeypatch):
    target = secure.target(user(config))
    real_open = Path.open

    def read_only(path, mode="r", *args, **options):  # root, who may run the tests, ignores a file's mode
        if mode not in ("r", "rb"):
            raise OSError(errno.EROFS, "Read-only file system")
        return real_open(path, mode, *args, **options)

    monkeypatch.setattr(Path, "open", read_only)
    with pytest.raises(QueuesightError, match=r"is not renewed.*Read-only file system"):
        target.connect()
    assert provider.spent == 0


def test_a_new_refresh_token_is_saved_even_if_no_id_token_comes_with_it(secure, provider, config):
    provider.id_token = None
    with pytest.raises(QueuesightError, match="no valid id-token"):
        secure.target(user(config)).connect()
    assert saved(secure)["refresh-token"] == "refresh-1"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"refresh-token": "hunter2"}, "would not renew.*Sign in again"),
        ({"refresh-token": ""}, "no refresh-token"),
        ({"idp-certificate-authority": ""}, r"identity provider\) is not trusted"),
    ],
)
def test_a_failed_renewal_says_why_and_changes_nothing(secure, provider, config, change, message):
    with pytest.raises(QueuesightError, match=message) as caught:
        version(secure.target(user(config | change)))
    assert "hunter2" not in str(caught.value)
    assert (saved(secure), provider.spent, secure.requests) == (config | change, 0, [])
