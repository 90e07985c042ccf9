from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from dashboard.access.accounts import add_admin, admin_exists
from dashboard.access.credentials import create_link, create_token
from dashboard.access.lockout import FAILURES_PER_USERNAME
from dashboard.models import FailedSignIn, SignInLink, Token, User

pytestmark = pytest.mark.django_db
NEW_PASSWORD = {"new_password1": "a long enough one", "new_password2": "a long enough one"}


def link_path(username="admin"):
    user = User.objects.filter(username=username).first() or add_admin(username)
    return urlsplit(create_link(None, user)).path


def test_the_link_works_once_and_leads_to_a_password(client):
    path = link_path()
    assert client.get(path).status_code == 200
    assert client.get("/").status_code == 302  # looking at it does not use it

    assert client.post(path).url == "/password/"
    assert not admin_exists()
    client.post("/password/", NEW_PASSWORD)

    assert admin_exists()
    assert client.get("/health/").status_code == 200
    assert Client().post(path).status_code == 404
    assert Client().post("/sign-in/", {"username": "admin", "password": "a long enough one"}).url == "/"


def test_in_the_demo_only_an_admins_link_skips_the_password(client, settings):
    settings.DEMO = True
    User.objects.create(username="tina", role="tenant")

    assert client.post(link_path()).url == "/"
    assert Client().post(link_path("tina")).url == "/password/"


def test_a_link_ends_when_it_is_replaced_or_old(client):
    first, second = link_path(), link_path()
    assert client.post(first).status_code == 404
    SignInLink.objects.update(expires_at=timezone.now())
    assert client.post(second).status_code == 404
    assert client.get("/").status_code == 302


def test_changing_a_password_needs_the_old_one_unless_a_link_was_used(admin):
    assert admin.post("/password/", NEW_PASSWORD).status_code == 200
    assert User.objects.get().check_password("correct horse")
    admin.post(link_path("ada"))
    admin.post("/password/", NEW_PASSWORD)
    assert User.objects.get().check_password("a long enough one")


def test_guessing_is_stopped_even_with_the_right_password_at_last(admin, client):
    for _ in range(FAILURES_PER_USERNAME):
        assert client.post("/sign-in/", {"username": "ada", "password": "guess"}).status_code == 200
    right = {"username": "ada", "password": "correct horse"}
    assert client.post("/sign-in/", right).status_code == 429
    FailedSignIn.objects.update(at=timezone.now() - timedelta(hours=1))
    assert client.post("/sign-in/", right).status_code == 302


def test_sign_in_never_redirects_to_another_site(admin, client):
    sent = {"username": "ada", "password": "correct horse", "next": "https://elsewhere.example/"}
    assert client.post("/sign-in/", sent).url == "/"


def test_signing_out_ends_the_session_and_a_refresh_is_sent_to_sign_in(admin):
    admin.post("/sign-out/")
    response = admin.get(
        "/waiting/", headers={"HX-Request": "true", "HX-Current-URL": "http://testserver/waiting/?q=a"}
    )
    assert response["HX-Redirect"] == "/sign-in/?next=/waiting/%3Fq%3Da"


@pytest.mark.parametrize(
    "change", [{"expires_at": timezone.now()}, {"revoked_at": timezone.now()}, {"digest": "other"}]
)
def test_a_token_is_stored_hashed_and_stops_working(admin, change):
    secret = create_token(None, 1, role="admin")
    headers = {"Authorization": f"Bearer {secret}"}
    assert secret not in str(Token.objects.values().get())
    assert Client().get("/health/", headers=headers).status_code == 200
    Token.objects.update(**change)
    assert admin.get("/health/", headers=headers).status_code == 401  # a session does not stand in for it


def test_signing_in_removes_the_sessions_that_have_ended(admin):
    Session.objects.create(session_key="ended", expire_date=timezone.now() - timedelta(minutes=1))
    Client().post("/sign-in/", {"username": "ada", "password": "correct horse"})

    assert (Session.objects.count(), Session.objects.filter(pk="ended").exists()) == (2, False)
