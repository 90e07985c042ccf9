"""A refused form keeps what was entered, and what an admin can do to users and channels."""

from urllib.parse import urlsplit

import pytest
from django.utils import timezone

from dashboard import models
from dashboard.access.accounts import admit_first_admin
from dashboard.access.credentials import create_link, create_token
from dashboard.access.lockout import FAILURES_PER_USERNAME
from dashboard.cli import main
from tests.dashboard.browsing import Browser, faults_in, form_on
from tests.dashboard.reading import body, text

ADDRESS = "json://127.0.0.1/s3cret"  # nothing is sent to it
CHANNELS = "/admin/notifications/"


@pytest.fixture
def namespaces(db):
    cluster = models.Cluster.objects.create(name="default", read_at=timezone.now())
    for name in ("vision", "speech"):
        models.Tenancy.objects.create(cluster=cluster, kind="namespace", name=name, uid=name)


@pytest.fixture
def lin(db):
    return models.User.objects.create_user("lin", password="correct horse")


def add_channel(ada, **typed):
    ada.press("Add the channel", CHANNELS, name="team", url=ADDRESS, **typed)
    return models.Channel.objects.get()


@pytest.mark.parametrize(
    ("page", "button", "typed", "at_fault"),
    [
        ("/account/", "Make a token", {"name": "<laptop>", "days": 999}, "days"),
        (
            "/admin/tokens/",
            "Make a token",
            {"name": "ci", "role": "admin", "namespaces": "vision", "days": 7},
            "namespaces",
        ),
        ("/admin/users/", "Add, and make a sign-in link", {"username": "LIN", "role": "reviewer"}, "username"),
        ("/admin/users/", "View", {"namespaces": "Vision, speech"}, "namespaces"),
        ("/admin/users/{lin}/", "Grant", {"namespaces": ", ,"}, "namespaces"),
        (CHANNELS, "Add the channel", {"name": "b", "url": "", "events": ["slow"], "on_request": False}, "url"),
    ],
)
def test_a_refused_form_comes_back_as_it_was_sent_with_the_fault_at_its_field(ada, lin, page, button, typed, at_fault):
    sent = form_on(ada.get(page.format(lin=lin.pk)), button, **typed)

    refused = ada.send(sent)

    kept = form_on(refused, button, csrfmiddlewaretoken=sent.values["csrfmiddlewaretoken"])
    assert (refused.status_code, list(faults_in(refused))) == (400, [at_fault])
    assert (kept.values, kept.action) == (sent.values, sent.action)


def test_a_channels_name_in_use_is_refused_and_its_address_kept_unseen(ada):
    add_channel(ada)

    refused = ada.press("Add the channel", CHANNELS, name="Team", url=f"{ADDRESS}2")
    ada.press("Add the channel", refused, name="other")

    assert faults_in(refused) == {"name": "The channel “team” already exists."}
    assert "s3cret" not in body(refused)
    assert models.Channel.objects.get(name="other").url == f"{ADDRESS}2"


@pytest.mark.parametrize(
    ("page", "button", "typed"),
    [
        ("/admin/users/{lin}/", "Grant", {}),
        ("/admin/users/", "Add, and make a sign-in link", {"username": "kim"}),
        ("/admin/tokens/", "Make a token", {"name": "ci"}),
        (CHANNELS, "Add the channel", {"name": "team", "url": ADDRESS}),
    ],
)
def test_a_namespace_that_does_not_exist_is_given_only_on_purpose(namespaces, ada, lin, page, button, typed):
    refused = ada.press(button, page.format(lin=lin.pk), namespaces="speech, visoin", **typed)
    assert faults_in(refused) == {"namespaces": "There is no namespace “visoin”. Did you mean “vision”?"}
    assert "That is the name I mean" in text(refused)

    taken = ada.press(button, refused, even_if_missing="on")

    assert (taken.status_code, "visoin" in text(taken)) == (200, True)
    assert "tokens" in page or "There is no" in text(taken)


def test_the_token_command_notes_a_namespace_that_does_not_exist(namespaces, capsys):
    assert main(["token", "--namespace", "visoin"]) == 0
    assert "There is no namespace “visoin”" in capsys.readouterr().err


def test_a_channel_is_edited_without_its_address(ada):
    channel = add_channel(ada, namespaces="vision")
    page = ada.get(f"{CHANNELS}{channel.pk}/")

    ada.press("Save", page, name="renamed", events=["slow"], wait_minutes=5, on_request=False)

    changed = models.Channel.objects.get()
    assert "s3cret" not in body(page)
    assert (changed.name, changed.events, changed.wait_minutes, changed.on_request) == ("renamed", ["slow"], 5, False)
    assert (changed.url, changed.namespaces, changed.confirmed_at) == (ADDRESS, ["vision"], channel.confirmed_at)


@pytest.mark.parametrize(
    ("before", "after", "is_withheld"),
    [
        ("", "vision", True),
        ("vision, speech", "vision", True),
        ("vision", "vision, speech", False),
        ("vision", "", False),
    ],
)
def test_a_channel_that_is_narrowed_is_sent_nothing_that_was_worded_before(namespaces, ada, before, after, is_withheld):
    channel = add_channel(ada, namespaces=before)
    for event in ("owner", "started"):
        channel.notice_set.create(cluster=models.Cluster.objects.get(), event=event, made_at=timezone.now())

    ada.press("Save", f"{CHANNELS}{channel.pk}/", namespaces=after)

    owed = channel.notice_set.filter(models.Notice.is_owed()).count()
    assert (owed, models.Channel.objects.get().given_up) == ((0, 1) if is_withheld else (2, 0))


def test_editing_a_channel_confirms_no_namespace_that_was_made_again(namespaces, ada):
    channel = add_channel(ada, namespaces="vision")
    models.Tenancy.objects.filter(name="vision").update(replaced_at=timezone.now())

    ada.press("Save", f"{CHANNELS}{channel.pk}/", wait_minutes=5)
    refused = ada.press("Save", f"{CHANNELS}{channel.pk}/", namespaces="vision, speech")

    assert "has been made again" in faults_in(refused)["namespaces"]
    assert "The channel team" in text(ada.get("/admin/confirm/"))


def test_a_deleted_user_loses_everything_and_their_service_tokens_keep_their_name(ada):
    models.User.objects.create_user("grace", password="correct horse", role="admin")
    grace = Browser()
    grace.sign_in("grace")
    grace.press("Make a token", "/account/", name="own")
    grace.press("Make a token", "/admin/tokens/", name="nightly", role="admin")
    user = models.User.objects.get(username="grace")
    page = f"/admin/users/{user.pk}/delete/"
    assert "Another admin must delete you" in text(grace.get(page, follow=True))
    second_tab = ada.get(page)

    ada.press("Delete the user", page)

    assert (grace.get("/").status_code, models.Token.objects.get().name) == (302, "nightly")
    assert "made by grace, who has been deleted" in text(ada.get("/admin/tokens/"))
    assert "may have been deleted" in text(ada.press("Delete the user", second_tab))


@pytest.mark.parametrize(("existing", "typed"), [("tina", "Tina"), ("émile", "Émile")])
def test_usernames_differ_by_more_than_case(ada, existing, typed):
    models.User.objects.create_user(existing)
    refused = ada.press("Add, and make a sign-in link", "/admin/users/", username=typed)
    assert faults_in(refused) == {"username": f"The user “{existing}” already exists."}


def test_the_first_admin_gets_no_namesake(db):
    models.User.objects.create_user("Admin", role="admin")
    assert admit_first_admin()
    assert models.User.objects.count() == 1


def signs_in_as(username, password):
    return str(Browser().sign_in(username, password).wsgi_request.user)


def test_namesakes_from_before_both_sign_in_and_anyone_else_in_any_case(lin):
    for name in ("tina", "Tina"):
        models.User.objects.create_user(name, password=f"that of {name}")

    assert [signs_in_as(name, f"that of {name}") for name in ("tina", "Tina")] == ["tina", "Tina"]
    assert signs_in_as("tina", "that of Tina") == "AnonymousUser"
    assert signs_in_as("LIN", "correct horse") == "lin"


def lock_out(username):
    for _ in range(FAILURES_PER_USERNAME):
        Browser().sign_in(username, "a guess")


def test_one_namesake_neither_shares_nor_lifts_the_others_lockout(db):
    for name in ("tina", "Tina"):
        models.User.objects.create_user(name, password="correct horse")
    lock_out("tina")
    assert [signs_in_as(name, "correct horse") for name in ("Tina", "tina")] == ["Tina", "AnonymousUser"]


def test_a_reset_lifts_the_lockout(lin):
    lock_out("lin")
    link = urlsplit(create_link(None, lin)).path
    assert signs_in_as("lin", "correct horse") == "lin"

    lock_out("lin")
    browser = Browser()
    browser.press("Save", browser.press("Sign in", link), new_password1="a longer one", new_password2="a longer one")
    assert signs_in_as("lin", "a longer one") == "lin"


def test_whoever_puts_off_choosing_a_password_is_told_that_the_link_is_spent(db):
    browser = Browser()
    asked = browser.press("Sign in", urlsplit(create_link(None, models.User.objects.create_user("kim"))).path)
    assert "you cannot sign in again without a new link" in text(asked)
    assert "your sign-in link is spent" in text(browser.get("/"))

    saved = browser.press("Save", asked, new_password1="a longer one", new_password2="a longer one")

    assert "spent" not in text(saved)


def test_viewing_as_someone_shows_their_account(ada, lin):
    lin.grant_set.create(namespace="vision")
    create_token(None, 1, "of-lin", user=lin)
    ada.press("Make a token", "/account/", name="of-ada")

    ada.press("View as this user", f"/admin/users/{lin.pk}/")

    shown = text(ada.get("/account/"))
    assert [words in shown for words in ("lin, tenant", "vision granted", "of-lin")] == [True] * 3
    assert [words in shown for words in ("of-ada", "An admin sees", "Make a token")] == [False] * 3


def test_a_refresh_leaves_a_message_for_the_tab_that_it_is_for(ada):
    ada.send(form_on(ada.get(CHANNELS), "Add the channel", name="team", url=ADDRESS), follow=False)
    assert "Added the channel" not in text(ada.get("/", headers={"HX-Request": "true"}))
    assert "Added the channel" in text(ada.get(CHANNELS))
