"""Against a provider that misbehaves on request. tests/running has the sign-in through a real one."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import jwt
import pytest

from dashboard.access.identity import Provider
from dashboard.models import User
from tests.dashboard.reading import text

pytestmark = pytest.mark.django_db


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, url = self.server, self.server.url
        claims = {"iss": url, "aud": "queuesight", "sub": "1", "exp": time.time() + 60, **server.claims}
        replies = {
            "/.well-known/openid-configuration": {
                "issuer": server.claims_to_be or url,
                **{f"{name}_endpoint": f"{url}/{name}" for name in ("authorization", "token", "userinfo")},
                "jwks_uri": f"{url}/keys",
            },
            "/token": {"access_token": "a", "id_token": jwt.encode(claims, "k" * 32)} | server.tokens,
            "/userinfo": {"sub": "1", "email": "grace@example.com", **server.info},
        }
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(500 if self.path in server.broken else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(replies[self.path]).encode())

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def provider(settings):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.claims, server.info, server.tokens, server.broken, server.claims_to_be = {}, {}, {}, (), ""
        settings.PROVIDER = Provider(server.url, "queuesight", "secret", admin_groups=("ops",))
        settings.SOCIALACCOUNT_PROVIDERS = settings.PROVIDER.for_allauth()
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield server
        server.shutdown()


def sign_in(client, query="", **answer):
    sent = client.get(f"/sign-in/oidc/{query}")
    if sent.status_code != 302:
        return sent
    asked = dict(parse_qsl(urlsplit(sent.url).query))
    assert asked["code_challenge_method"] == "S256"
    return client.get("/sign-in/oidc/callback/", {"state": asked["state"], "code": "c", **answer})


def test_groups_come_from_the_token_and_the_user_info_and_are_refreshed(provider, client):
    provider.claims, provider.info = {"groups": ["ops"]}, {"groups": "vision"}
    assert sign_in(client, "?next=/waiting/").url == "/waiting/"
    assert User.objects.get().provider_groups == ["ops", "vision"]
    assert client.get("/health/").status_code == 200
    assert 11 * 3600 < client.session.get_expiry_age() <= 12 * 3600

    provider.claims = {}
    assert sign_in(client, "?next=https://elsewhere.example/").url == "/"
    assert client.get("/health/").status_code == 404


def test_a_name_at_the_provider_never_takes_over_a_local_account(provider, admin, client):
    provider.info = {"email": "ada"}
    sign_in(client, "?process=connect")
    assert (User.objects.count(), client.get("/health/").status_code) == (2, 404)


@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ({"claims": {"aud": "another-site"}}, "not for this site, or has expired: Audience"),
        ({"claims": {"iss": "https://other.example"}}, "Invalid issuer"),
        (
            {"claims": {"iss": "https://other.example"}, "claims_to_be": "https://other.example"},
            "from the configured issuer",
        ),
        ({"claims": {"exp": 1}}, "expired"),
        ({"tokens": {"id_token": None}}, "no ID token"),
        ({"info": {"sub": "2"}}, "different people"),
        ({"info": {"email_verified": False}}, "not verified"),
        ({"info": {"email": None}}, "sent no email claim"),
        ({"broken": ["/.well-known/openid-configuration"]}, "does not answer"),
        ({"broken": ["/userinfo"]}, "does not answer"),
        ({"broken": ["/token"]}, "did not accept this site's client ID or secret"),
    ],
)
def test_a_bad_answer_gives_a_clear_page_and_no_session(provider, client, fault, expected):
    vars(provider).update(fault)
    response = sign_in(client)
    assert response.status_code in (401, 502)
    assert expected in text(response)
    assert (client.get("/").status_code, User.objects.count()) == (302, 0)


def test_a_provider_that_is_down_gives_a_clear_page(provider, client):
    provider.shutdown()
    provider.server_close()
    assert "The identity provider does not answer" in text(sign_in(client))


def test_a_refusal_a_foreign_state_and_a_closed_account_give_no_session(provider, client):
    assert "refused: access_denied" in text(sign_in(client, error="access_denied"))
    assert "in another browser" in text(sign_in(client, state="guess"))
    sign_in(client)
    User.objects.update(is_active=False)
    assert "has been switched off" in text(sign_in(client))
    assert client.get("/").status_code == 302


def test_passwords_can_be_switched_off(provider, admin, client, settings):
    settings.PASSWORDS = False
    assert "Password" not in text(client.get("/sign-in/"))
    client.post("/sign-in/", {"username": "ada", "password": "correct horse"})
    assert client.get("/").status_code == 302
