"""The marks on what is new since a person last looked."""

import re

from django.test import Client

from dashboard import models
from dashboard.records.periods import DAY, HOUR
from integrations.kueue import api
from tests.dashboard.browsing import form_on
from tests.dashboard.reading import body, csv_rows, text
from tests.dashboard.routes import HTMX, by_token, signed_in


def look(client, path="/"):
    """Opens a page, and sends what its script does."""
    page = client.get(path)
    [shown] = re.findall(r'name="shown" value="([^"]+)"', body(page))
    assert client.post("/seen/", {"shown": shown}).status_code == 204
    return page


def marked_jobs(page):
    return re.findall(r'>([\w-]+)</a> <span class="chip new">', body(page))


def test_marks_outlast_a_weekend_refreshes_and_another_browser_and_go_with_the_visit(stage, admin):
    stage.submit("vision", "friday", 9)
    stage.at(60).poll()
    assert "New since" not in text(look(admin))
    stage.at(DAY).submit("speech", "saturday", 4)
    stage.c.find(api.CLUSTER_QUEUES, "speech")["spec"]["stopPolicy"] = "Hold"
    stage.at(DAY + 60).poll()
    admin.get("/", headers=HTMX)  # a tab was left open
    stage.at(3 * DAY).poll()
    laptop = Client()
    laptop.force_login(models.User.objects.get(username="ada"))

    assert "New since Mon 2 Mar, 12:01 UTC: 1 hold, 1 waiting job , 1 change" in text(look(laptop))
    stage.at(3 * DAY + HOUR).poll()
    assert marked_jobs(look(laptop, "/waiting/")) == ["saturday"]
    assert marked_jobs(admin.get("/waiting/", headers=HTMX)) == ["saturday"]
    assert "Queue speech New " in text(admin.get("/changes/"))
    since = f"new_since={stage.iso(60)}"
    assert [row["name"] for row in csv_rows(admin.get(f"/export/waiting.csv?{since}"))] == ["saturday"]
    assert [row["queue"] for row in admin.get(f"/api/v1/concerns?{since}").json()["results"]] == ["speech"]
    assert admin.get("/api/v1/waiting?new_since=Friday").status_code == 400

    stage.at(4 * DAY).poll()
    assert marked_jobs(admin.get("/waiting/")) == []


def test_each_person_has_their_own_which_no_token_or_borrowed_view_moves(stage, admin):
    vera = signed_in("vera", namespaces=["vision"])
    look(vera)
    look(admin)
    stage.at(60).submit("vision", "ours", 9)
    stage.submit("speech", "theirs", 20)
    stage.at(120).poll()
    before = list(models.Visit.objects.values())
    seen = {"shown": stage.iso(120), "back_to": "/"}

    assert by_token(role="admin").post("/seen/", seen).status_code == 404
    admin.post("/view-as/", {"namespaces": "vision"})
    assert "/seen/" not in body(admin.get("/"))
    admin.post("/seen/", seen)
    admin.post("/view-as/stop/")
    assert list(models.Visit.objects.values()) == before

    button = form_on(admin.get("/waiting/"), "Mark as seen")
    stage.at(180).submit("vision", "after-the-page-was-made", 9)
    stage.at(240).poll()
    assert marked_jobs(admin.post(button.action, button.values, follow=True)) == ["after-the-page-was-made"]
    home = vera.get("/")
    assert sorted(marked_jobs(home)) == ["after-the-page-was-made", "ours"]
    assert "2 waiting jobs" in text(home)
    assert "speech" not in text(home)
    assert vera.post("/seen/", {**seen, "back_to": "//elsewhere.example/"}).url == "/"
