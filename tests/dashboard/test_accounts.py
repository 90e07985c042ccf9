"""A role changes only by an act that is audited, and what is switched off stays off."""

from datetime import timedelta
from urllib.parse import urlsplit

import pytest
from django.test import Client
from django.utils import timezone

from dashboard.access.accounts import admit_first_admin
from dashboard.access.credentials import create_link, create_token
from dashboard.cli import main
from dashboard.models import AuditEntry, Token, User
from tests.dashboard.reading import text
from tests.dashboard.routes import signed_in


def bearer(secret):
    return Client(headers={"Authorization": f"Bearer {secret}"})


def audited(action):
    return list(AuditEntry.objects.filter(action=action).order_by("pk").values_list("actor", "detail"))


def state_of(username):
    return User.objects.values_list("role", "is_active").get(username=username)


@pytest.mark.parametrize("password", ["", "a configured password"])
@pytest.mark.parametrize(("role", "is_active"), [("tenant", False), ("tenant", True), ("admin", False)])
def test_a_restart_leaves_a_demoted_first_admin_as_they_are(db, settings, password, role, is_active):
    settings.FIRST_ADMIN_PASSWORD = password
    User.objects.create_user("admin", password="the old password", role=role, is_active=is_active)
    User.objects.create_user("grace", role="admin")  # who has no password yet

    assert admit_first_admin() is None

    assert state_of("admin") == (role, is_active)
    assert User.objects.get(username="admin").check_password("the old password")


def test_a_link_for_a_tenant_signs_in_a_tenant(db, capsys):
    User.objects.create_user("lin")

    assert main(["link", "--username", "lin"]) == 0

    printed, client = capsys.readouterr(), Client()
    client.post(urlsplit(printed.out.strip()).path)
    assert (client.get("/account/").status_code, client.get("/admin/users/").status_code) == (200, 404)
    assert "lin is a tenant, and stays one" in printed.err


def test_only_a_flag_that_is_audited_makes_an_admin_of_someone_who_exists(db, capsys):
    User.objects.create_user("lin", is_active=False)
    assert main(["link", "--username", "lin"]) == 1
    assert "lin is switched off" in capsys.readouterr().err
    assert state_of("lin") == ("tenant", False)

    assert main(["link", "--username", "lin", "--make-admin"]) == 0
    assert main(["link", "--username", "new"]) == 0

    assert state_of("lin") == state_of("new") == ("admin", True)
    assert audited("user-changed") == [("the command line", "lin: admin, active")]
    assert audited("user-added") == [("the command line", "new, as admin")]


@pytest.mark.parametrize("switched_off_by", ["the page", "an earlier release"])
def test_switching_someone_on_again_brings_back_no_session_link_or_token(admin, switched_off_by):
    session = signed_in("lin", namespaces=["vision"])
    lin = User.objects.get(username="lin")
    link, token = urlsplit(create_link(None, lin)).path, bearer(create_token(None, 9, user=lin))
    assert [each.get("/queues/").status_code for each in (session, token)] == [200, 200]

    if switched_off_by == "the page":
        admin.post(f"/admin/users/{lin.pk}/", {"role": "tenant"})
        assert "Switch it on first" in text(admin.post(f"/admin/users/{lin.pk}/", {"link": ""}, follow=True))
    else:
        User.objects.filter(pk=lin.pk).update(is_active=False)
    admin.post(f"/admin/users/{lin.pk}/", {"role": "tenant", "is_active": "on"})

    assert state_of("lin") == ("tenant", True)
    assert [each.get("/queues/").status_code for each in (session, token, admin)] == [302, 401, 200]
    assert Client().post(link).status_code == 404


def test_a_service_token_is_shown_with_its_maker(admin):
    grace = signed_in("grace", "admin")
    grace.post("/admin/tokens/", {"name": "nightly", "role": "admin", "days": 30})
    pk = User.objects.get(username="grace").pk

    admin.post(f"/admin/users/{pk}/", {"role": "admin"})

    for path in ("/admin/tokens/", f"/admin/users/{pk}/"):
        assert "nightly made by grace, who is switched off" in text(admin.get(path))


def test_a_new_password_ends_a_reset_link(admin):
    link = urlsplit(create_link(None, User.objects.get(username="ada"))).path
    new = "another long password"
    admin.post("/password/", {"old_password": "correct horse", "new_password1": new, "new_password2": new})
    assert Client().post(link).status_code == 404


@pytest.mark.parametrize("path", ["/queues/", "/metrics"])
def test_a_tokens_use_is_shown_and_audited_once_a_day(admin, monkeypatch, path):
    client = bearer(create_token(None, 9, "nightly", role="admin"))
    assert "not seen" in text(admin.get("/admin/tokens/"))
    noon = timezone.now().replace(hour=12, minute=0)
    times = [noon, noon + timedelta(hours=2), noon + timedelta(days=1), noon + timedelta(days=1, hours=3)]

    for time in times:
        with monkeypatch.context() as patch:
            patch.setattr(timezone, "now", lambda time=time: time)
            assert client.get(path).status_code == 200

    assert f"{times[-1]:%Y-%m-%d %H:%M}" in text(admin.get("/admin/tokens/"))
    assert [actor for actor, _ in audited("token-used")] == [str(Token.objects.get())] * 2


@pytest.mark.parametrize("path", ["/view-as/stop/", "/sign-out/"])
def test_the_end_of_viewing_as_a_tenant_is_audited(admin, path):
    admin.post("/view-as/", {"namespaces": "vision"})
    admin.post(path)
    assert audited("view-as-ended") == [("ada", "a tenant of vision")]


@pytest.mark.parametrize("typed", ["LIN", "kim@example.test"])
def test_a_link_makes_no_admin_under_a_name_that_is_nearly_someone_elses(db, capsys, typed):
    User.objects.create_user("lin")
    User.objects.create_user("sso:1", identity="kim@example.test")

    assert main(["link", "--username", typed]) == 1

    assert "choose another --username" in capsys.readouterr().err
    assert not User.objects.filter(role="admin").exists()


def test_a_link_says_when_it_is_for_a_new_admin(db, capsys):
    assert main(["link", "--username", "grace"]) == 0
    assert "this link is for a new admin" in capsys.readouterr().err
