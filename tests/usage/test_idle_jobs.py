"""The Usage page and its API, a job's chart, and the finding and the notice about idle GPUs."""

import re

import pytest

from dashboard import models
from dashboard.answers.usage import renew_successors
from dashboard.history.use.jobs import Point
from dashboard.notify.delivery import notify
from dashboard.records.periods import HOUR, Period
from dashboard.views.busy_chart import busy_chart
from integrations.activity import epoch
from tests.clusters import GPU
from tests.consistency.pages import main_of, rows, words
from tests.dashboard.reading import body, text
from tests.dashboard.runs import work_off
from tests.usage.stored import measuring, store_present, store_present_of, store_use
from tests.webhook import Webhook

pytestmark = pytest.mark.slow


def table(client, query=""):
    listed = rows(main_of(client.get(f"/usage/?{query}")).find(".//section"))
    return {words(row["Job"].find("a")): {name: words(cell) for name, cell in row.items()} for row in listed}


def test_jobs_are_ranked_by_idle_gpu_hours_and_a_tenant_gets_only_a_count_of_others(stage, admin, tenant, settings):
    for name, gpus in (("notebook", 4), ("train", 3), ("dark", 1)):
        stage.run("vision", name, gpus)
    for replica in stage.c.deployment("speech", "serve", {GPU: 2}, 2, minutes=0):
        stage.c.start(replica, "a100", 0)
    stage.at(10).submit("vision", "next", 2)
    stage.at(20).submit("speech", "borrower", 2)
    stage.at(4 * HOUR).poll()
    for path in ("/usage/", "/jobs/vision/Job/train/"):
        assert "An admin can turn it on with --prometheus-url." in text(admin.get(path))
    assert admin.get("/api/v1/usage").json()["unmeasured"] == ["default"]

    measuring(settings)
    store_present("notebook", busy=0.01, idle_seconds=HOUR, memory_bytes=2**30, shared=True)
    store_present("train", busy=0.9, idle_seconds=0)
    store_present("dark", unknown="unnamed")
    first, second = models.Job.objects.filter(name="serve")
    store_present_of(first, busy=0.0, idle_seconds=3 * HOUR)
    store_present_of(second, busy=0.2, idle_seconds=2 * HOUR)
    assert table(admin)["notebook"]["Would start if it ended"] == "Not worked out yet"
    assert not models.Run.objects.exists()
    for _ in range(2):
        renew_successors()
        work_off()
    assert models.Run.objects.count() == 1

    shown = table(admin)
    assert [(name, row["Idle GPU-hours"], row["Busy on average"]) for name, row in shown.items()] == [
        ("serve", "8.0", "10%"),
        ("notebook", "4.0", "1%"),
        ("train", "", "90%"),
        ("dark", "", "not measured"),
    ]
    assert (shown["notebook"]["GPUs"], shown["dark"]["Would start if it ended"]) == ("4 shared", "No waiting job")
    assert shown["notebook"]["Would start if it ended"] == "next and speech/borrower"
    assert list(table(admin, "idle=true&namespace=vision")) == ["notebook"]

    own = table(tenant("vision"))
    assert (list(own), own["notebook"]["Would start if it ended"]) == (
        ["notebook", "train", "dark"],
        "next and 1 job of another team",
    )
    page = tenant("vision").get("/api/v1/usage?limit=1").json()
    if_ended = page["results"][0]["ifEnded"]
    assert (if_ended["starts"], if_ended["startsOfOthers"]) == (["vision/next"], 1)
    rest = tenant("vision").get(page["next"].replace("limit=1", "limit=5")).json()["results"]
    assert [(row["name"], row["idleSeconds"]) for row in rest] == [("train", 0), ("dark", None)]

    store_present_of(second, unknown="no-samples")
    assert table(admin)["serve"]["Idle for"] == "Unknown. Only some of its GPUs have samples."


def test_a_jobs_chart_leaves_time_without_samples_as_a_gap(stage, admin, settings):
    measuring(settings)
    job = stage.run("vision", "train", 2)
    stage.at(4 * HOUR).poll()
    row = models.PastJob.objects.get()
    store_use(row.cluster, row.key, row.created, row.created + HOUR, devices=2, busy=0.75)

    page = body(admin.get("/jobs/vision/Job/train/"))
    [outline] = re.findall(r'<path class="load" d="([^"]*)"', page)
    assert (outline[:15], outline[-10:]) == ("M0.0 100V25.0H2", "H250.0V100")
    assert re.findall(r'-gap\)" x="([^"]*)" width="([^"]*)"', page) == [("25.00%", "75.00%")]
    stage.delete(job)
    stage.poll()
    assert '<path class="load"' in body(admin.get("/jobs/vision/Job/train/"))


def test_a_running_jobs_chart_ends_now():
    points = [Point(Period(start, start + HOUR), 0.5) for start in (0, HOUR)]
    assert busy_chart(points, running_until=HOUR + 600).times[-1] == "1 Jan 01:10"


def test_a_team_that_waits_beside_its_own_idle_job_is_not_told_to_do_nothing(stage, tenant, settings):
    measuring(settings)
    stage.run("vision", "notebook", 8)
    stage.submit("vision", "next", 12)
    stage.at(3 * HOUR).poll()
    vision = tenant("vision")
    assert "You need do nothing" in text(vision.get("/"))

    store_present("notebook", idle_seconds=3 * HOUR)
    stage.poll()

    home = text(vision.get("/"))
    assert "You need do nothing" not in home
    assert "holds GPUs that it is not using. See what would start if it ended." in home


def test_an_idle_spell_is_told_once_and_never_from_missing_or_stale_samples(stage, admin, settings):
    measuring(settings)
    settings.IDLE_MINUTES = 60
    stage.run("vision", "notebook", 8)
    stage.submit("speech", "large", 12)
    start = epoch(stage.start)

    def look(hours, **figures):
        """How many findings there are, and how many messages there have been."""
        stage.at(int(hours * HOUR)).poll()
        if figures:
            store_present("notebook", **figures)
            stage.poll()
        notify()
        return len(admin.get("/api/v1/findings?code=idle-holds-quota").json()["results"]), len(hook.messages)

    with Webhook() as hook:
        for namespace in ("vision", "speech"):
            events = ["idle-holds-quota", "finding"]
            models.Channel.objects.create(name=namespace, url=hook.url, events=events, namespaces=[namespace])
        assert look(0.9, idle_seconds=int(0.9 * HOUR)) == (0, 0)
        store_present("notebook", idle_seconds=HOUR)
        assert look(1.5) == (0, 0)  # those samples are stale by now
        renew_successors()
        work_off()
        assert look(1.5, idle_seconds=int(1.5 * HOUR)) == (1, 1)
        expected = "vision/notebook holds 8 GPUs, idle for 1 h 30 min. If it ended, these would start: 1 job of another"
        assert expected in hook.messages[0]
        assert "have been idle for over 1 h" in text(admin.get("/jobs/vision/Job/notebook/"))

        assert look(3, unknown="no-samples") == (0, 1)
        assert look(6, idle_seconds=2 * HOUR) == (1, 1)  # after a gap, with no sign of work between

        row = models.PastJob.objects.get(name="notebook")
        store_use(row.cluster, row.key, start + 6 * HOUR, start + 6 * HOUR + 300, devices=8, busy=0.8)
        assert look(8, idle_seconds=2 * HOUR - 300) == (1, 2)
