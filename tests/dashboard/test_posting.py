"""Every form, sent twice, reloaded, and sent after the session has changed. One that is not in FORMS fails a test."""

from collections.abc import Callable
from datetime import timedelta
from types import SimpleNamespace
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
from django.contrib.sessions.models import Session
from django.core import serializers
from django.db import connection
from django.urls import resolve
from django.utils import timezone

from dashboard import models
from dashboard.access import repeats
from dashboard.access.credentials import create_link, create_token
from tests.clusters import GPU, cluster
from tests.dashboard.browsing import Browser, address_of, form_on
from tests.dashboard.reading import body, text
from tests.dashboard.routes import ROUTES, addresses, with_hours_of_history
from tests.history.money import set_budget, set_price
from tests.memory.acknowledging import acknowledge
from tests.webhook import Webhook

pytestmark = pytest.mark.slow

NEW_PASSWORD = {"old_password": "correct horse", "new_password1": "a longer one", "new_password2": "a longer one"}
ADDRESS = "json://127.0.0.1/s3cret"  # nothing is sent to it
COHORT = "{apiVersion: kueue.x-k8s.io/v1beta2, kind: Cohort, metadata: {name: lab}}"


def audited(action):
    return lambda: models.AuditEntry.objects.filter(action=action).count()


class Case(NamedTuple):
    page: str
    button: str
    times_done: Callable[[], int]
    typed: dict = {}


# What an admin can send from inside the site.
FORMS = {
    "token": Case("/account/", "Make a token", audited("token-made"), {"name": "laptop"}),
    "revoke": Case("/admin/tokens/", "Revoke", audited("token-revoked")),
    "service token": Case("/admin/tokens/", "Make a token", audited("token-made"), {"name": "ci", "role": "admin"}),
    "password": Case("/password/", "Save", audited("password-set"), NEW_PASSWORD),
    "user": Case("/admin/users/", "Add, and make a sign-in link", audited("link-made"), {"username": "kim"}),
    "reset": Case("/admin/users/{lin}/", "Make a link to reset the password", audited("link-made")),
    "grant": Case("/admin/users/{lin}/", "Grant", audited("granted"), {"namespaces": "speech"}),
    "ungrant": Case("/admin/users/{lin}/", "Remove", audited("grant-removed")),
    "role": Case("/admin/users/{lin}/", "Save", audited("user-changed"), {"role": "reviewer"}),
    "delete": Case("/admin/users/{lin}/delete/", "Delete the user", audited("user-deleted")),
    "view as": Case("/admin/users/{lin}/", "View as this user", lambda: viewed_as("lin")),
    "confirm": Case("/admin/confirm/", "Confirm", audited("confirmed")),
    "join": Case("/admin/clusters/", "Join them", audited("cluster-continued"), {"understood": "on"}),
    "channel": Case(
        "/admin/notifications/", "Add the channel", audited("channel-added"), {"name": "b", "url": ADDRESS}
    ),
    "edit": Case("/admin/notifications/{channel}/", "Save", audited("channel-changed"), {"name": "renamed"}),
    "remove": Case("/admin/notifications/{channel}/remove/", "Remove the channel", audited("channel-removed")),
    "price": Case(
        "/admin/prices/", "Set the price", audited("price-set"), {"resource": GPU, "flavor": "a100", "amount": "2,50"}
    ),
    "unprice": Case("/admin/prices/{price}/remove/", "Remove the price", audited("price-removed")),
    "budget": Case("/budgets/", "Set the budget", audited("budget-set"), {"team": "research", "amount": "900"}),
    "unbudget": Case("/budgets/", "Remove", audited("budget-removed")),
    "preview": Case("/coverage/preview/", "Preview", lambda: models.Run.objects.count()),
    "drain": Case("/drain/", "Preview the drain", lambda: models.Run.objects.count(), {"selector": "model"}),
    "plan": Case("/plan/", "Replay", lambda: models.Run.objects.count(), {f"add:a100:{GPU}": "8"}),
    "pasted plan": Case("/plan/paste/", "Replay", lambda: models.Run.objects.count(), {"manifests": COHORT}),
    "advice": Case("/plan/advice/", "Work it out", lambda: models.Run.objects.count()),
    "acknowledge": Case("/acknowledge/{concern}/", "Acknowledge", audited("acknowledged"), {"note": "Known"}),
    "withdraw": Case("/", "Withdraw", audited("acknowledgement-withdrawn")),
    "why waits": Case("/capacity/why/", "Compare", lambda: models.Run.objects.count()),
    "tell me": Case("/jobs/vision/Job/train/", "team", lambda: models.StartRequest.objects.count()),
}
# Those that begin or end a session or a view have tests of their own below, as has the one that changes nothing.
# What marks a page as seen may be repeated, and is tried in tests/memory.
OTHER_FORMS = {"sign-in", "sign-in-link", "sign-out", "stop-viewing", "check", "seen"}


def viewed_as(whom):
    return models.AuditEntry.objects.filter(action="viewed-as", detail=whom).count()


@pytest.fixture
def site(serve, ada):
    """A site on which every form is offered. `form(case)` opens one, and fills it in."""
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.namespace("speech")
    builder.job("vision", "holder", {GPU: 8}, on="a100")
    builder.job("vision", "train", {GPU: 8})
    builder.team("closed", {"a100": {GPU: 0}}, stopPolicy="Hold")
    serve(builder)
    with_hours_of_history()
    lin = models.User.objects.create_user("lin")
    lin.grant_set.create(namespace="vision")
    models.Tenancy.objects.filter(name="vision", kind="namespace").update(replaced_at=timezone.now())
    models.Tenancy.objects.filter(name="vision", kind="namespace").update(team="research")
    price = set_price("a100", GPU, 2)
    set_budget("research", 800)
    models.Cluster.objects.create(name="earlier", polled_at=timezone.now(), set_aside_at=timezone.now())
    channel = models.Channel.objects.create(name="team", url=ADDRESS, on_request=True)
    create_token(None, 1, role="admin")
    concern = models.Concern.objects.get(is_hold=True)
    acknowledge(ada, concern)
    models.AuditEntry.objects.all().delete()

    def form(case):
        return form_on(
            ada.get(case.page.format(lin=lin.pk, channel=channel.pk, price=price.pk, concern=concern.key)),
            case.button,
            **case.typed,
        )

    return SimpleNamespace(form=form)


@pytest.fixture
def each_form(site, ada):
    """Yields every form afresh, in a site that is as it was at first. That is cheaper than a poll for each."""

    def forms():
        cookies = ada.cookies.output(header="", sep=";")
        for name, case in FORMS.items():
            savepoint = connection.savepoint()
            yield name, case, site.form(case)
            connection.savepoint_rollback(savepoint)
            ada.cookies.clear()
            ada.cookies.load(cookies)

    return forms()


def test_every_route_that_takes_a_post_is_tried_here_and_can_be_opened(ada, each_form):
    tried = set()
    for name, case, form in each_form:
        tried.add(resolve(urlsplit(form.action).path).url_name)
        assert (name, ada.get(form.action, follow=True).status_code, case.times_done()) == (name, 200, 0)
    takers = set()
    for _, templates in ROUTES.values():
        path = urlsplit(next(iter(addresses(templates)))[0]).path
        if not path.startswith("/api/") and ada.options(path).get("Allow", "").count("POST"):
            takers.add(resolve(path).url_name)
    assert takers == tried | OTHER_FORMS


def test_a_double_click_acts_once_and_a_reload_not_again(ada, each_form):
    for name, case, form in each_form:
        ada.send_and_lose_the_answer(form)
        ada.send(form, follow=False)  # the browser may or may not have taken the cookies

        shown = ada.send(form)
        reloaded = ada.get(address_of(shown))

        assert (name, shown.status_code, len(shown.redirect_chain), reloaded.status_code) == (name, 200, 1, 200)
        assert (name, case.times_done()) == (name, 1)
        assert (name, "banner critical" in body(shown), "Sign out" in text(reloaded)) == (name, False, True)
        assert (name, "Copy this now" in text(shown)) == (name, name in ("token", "service token", "user", "reset"))
        assert "Copy this now" not in text(reloaded)


def test_a_form_outlasts_its_session(ada, each_form):
    for name, case, form in each_form:
        Session.objects.all().delete()

        stopped = ada.send(form)

        assert (name, case.times_done()) == (name, 0)
        assert "s3cret" not in body(stopped)
        assert "correct horse" not in body(stopped)
        if name in ("password", "delete", "remove", "unprice", "unbudget", "withdraw"):  # nothing may be kept
            assert "Your session had ended" in text(stopped)
            back = ada.press("Sign in", stopped, username="ada", password="correct horse")
            assert (name, address_of(back), back.status_code) == (name, form.page, 200)
            continue
        ada.sign_in()
        stale = ada.press("Send it again", stopped)  # with scripts, this is the last press
        assert (name, ada.press("Send it again", stale).status_code, case.times_done()) == (name, 200, 1)


def test_a_page_that_a_borrowed_view_hides_offers_the_way_back(ada):
    assert "admin view" not in text(ada.get("/nothing/"))
    ada.press("View", "/admin/users/", namespaces="vision")

    hidden = ada.get("/admin/audit/")
    assert hidden.status_code == 404
    ada.press("Back to the admin view", hidden)
    assert ada.get("/admin/audit/").status_code == 200


def test_a_form_outlasts_viewing_as_a_tenant_in_another_tab(ada, each_form):
    for name, case, form in each_form:
        ada.press("View", "/admin/users/", namespaces="vision")

        stopped = ada.send(form)

        assert (name, stopped.status_code, case.times_done()) == (name, 409, 0)
        shown = ada.press(
            "Go back to the admin view, and send it", stopped, **NEW_PASSWORD if name == "password" else {}
        )
        assert (name, shown.status_code, case.times_done()) == (name, 200, 1)
        assert audited("view-as-ended")() == 1


def link_for(username):
    return urlsplit(create_link(None, models.User.objects.get(username=username))).path


@pytest.mark.parametrize("first_answer", ["lost", "taken"])
@pytest.mark.parametrize("means", ["link", "password"])
def test_a_double_click_signs_in_once(ada, means, first_answer):
    browser = Browser()
    if means == "link":
        form = form_on(browser.get(link_for("ada")), "Sign in")
    else:
        form = form_on(browser.get("/sign-in/"), "Sign in", username="ada", password="correct horse")

    (browser.send_and_lose_the_answer if first_answer == "lost" else browser.send)(form)

    assert browser.send(form).status_code == browser.get("/account/").status_code == 200
    assert Session.objects.count() == 2  # with the fixture's


def test_a_spent_link_is_repeated_only_for_the_same_page_in_the_same_browser_and_only_at_once(ada, monkeypatch):
    link = link_for("ada")
    browser = Browser()
    form, other_tab = (form_on(browser.get(link), "Sign in") for _ in range(2))
    browser.send_and_lose_the_answer(form)
    assert browser.send(other_tab).status_code == 404

    with monkeypatch.context() as patch:
        later = timezone.now() + repeats.REPEAT_WITHIN + timedelta(seconds=1)
        patch.setattr(timezone, "now", lambda: later)
        assert browser.send(form).status_code == 404

    victim = Browser()
    victim.get("/sign-in/")
    form = form_on(browser.get(link_for("ada")), "Sign in")
    browser.send(form)
    victim.send(form)
    assert victim.get("/account/").status_code == 302


def test_a_new_token_is_in_no_table_address_or_cookie_and_opens_for_no_other_session(ada):
    answer = ada.send(form_on(ada.get("/account/"), "Make a token", name="laptop"), follow=False)
    other = Browser()
    other.sign_in()
    other.cookies["queuesight_shown_once"] = answer.cookies["queuesight_shown_once"].value
    assert other.get("/account/").context["secret"] is None

    secret = ada.get(answer.url).context["secret"]

    rows = [*models.Submission.objects.all(), *models.Token.objects.all(), *models.AuditEntry.objects.all()]
    stored = serializers.serialize("json", rows) + str([session.get_decoded() for session in Session.objects.all()])
    assert secret.startswith("qs_")
    assert secret not in stored + answer.url + answer.cookies.output()
    assert answer.cookies["queuesight_shown_once"].value not in stored


def test_signing_in_from_a_second_tab_leads_on(ada):
    browser = Browser()
    second_tab = form_on(browser.get("/account/", follow=True), "Sign in", username="ada", password="correct horse")
    browser.sign_in()

    shown = browser.send(second_tab)

    assert (address_of(shown), "already signed in, as ada" in text(shown)) == ("/account/", True)


@pytest.mark.parametrize("button", ["Sign out", "Back to the admin view"])
@pytest.mark.parametrize("trouble", ["double click", "ended session"])
def test_leaving_always_ends_well(ada, button, trouble):
    form = form_on(ada.press("View", "/admin/users/", namespaces="vision"), button)
    if trouble == "double click":
        ada.send_and_lose_the_answer(form)
    else:
        Session.objects.all().delete()

    shown = ada.send(form)

    if "Sign in" in text(shown):
        shown = ada.press("Sign in", shown, username="ada", password="correct horse")
    assert (address_of(shown), shown.status_code, "You are seeing" in text(shown)) == ("/", 200, False)


def test_a_manifest_outlasts_its_session(site, ada):
    form = form_on(ada.get("/check/"), "Check", namespace="vision")
    Session.objects.all().delete()
    stopped = ada.send(form)
    ada.sign_in()

    checked = ada.press("Send it again", ada.press("Send it again", stopped))

    assert [result["forecast"].job.ref.name for result in checked.context["results"]] == ["my-job"]
    assert form_on(checked, "Check").values["manifests"] == form.values["manifests"]
    assert 'id="refresh"' not in body(checked)  # which would put the empty form in the answer's place


@pytest.mark.parametrize("referrer", ["http://elsewhere.example/", ""])
def test_another_sites_form_is_never_offered_for_sending(ada, referrer):
    sent = {"csrfmiddlewaretoken": "x" * 64, "username": "mallory", "role": "admin"}
    for browser in (ada, Browser()):
        refused = browser.post("/admin/users/add/", sent, headers={"Referer": referrer})
        assert (refused.status_code, "mallory" in body(refused)) == (403, False)


def test_a_repeat_waits_for_the_first_to_end(ada, monkeypatch):
    form = form_on(ada.get("/account/"), "Make a token", name="laptop")
    ada.send_and_lose_the_answer(form)
    [answer] = models.Submission.objects.order_by("-pk").values_list("answer", flat=True)[:1]
    models.Submission.objects.update(answer="")  # as it is until the first has ended
    monkeypatch.setattr(repeats.time, "sleep", lambda _: models.Submission.objects.update(answer=answer))

    assert "Copy this now" in text(ada.send(form))
    assert models.Token.objects.count() == 1


def test_a_channel_is_tested_once(ada):
    with Webhook() as hook:
        listed = ada.press("Add the channel", "/admin/notifications/", name="team", url=hook.url)
        form = form_on(listed, "Test")
        ada.send_and_lose_the_answer(form)
        assert ("The test reached team" in text(ada.send(form)), len(hook.messages)) == (True, 1)
