"""What the list of jobs, and a job's own page, say of jobs that have ended or were evicted."""

import re
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from dashboard import models
from dashboard.upgrades.job_sorts import fill_sort_columns
from tests.clusters import GPU
from tests.consistency.pages import main_of, rows, with_class, words
from tests.dashboard.reading import body

pytestmark = pytest.mark.slow


def test_each_sort_goes_by_what_the_list_shows_before_and_after_an_upgrade(stage, admin):
    short = stage.run("vision", "short", 1)
    stage.run("vision", "running", 2)
    slow = stage.submit("vision", "slow", 3)
    given_up = stage.submit("vision", "given-up", 4)
    stage.at(60).finish(short)
    stage.at(120).admit(slow)
    stage.at(240).finish(slow)
    stage.submit("vision", "waiting", 50)
    stage.at(300).delete(given_up)
    stage.at(420).poll()

    def order(sort):
        return [
            words(row["Job"].find("a")) for row in rows(main_of(admin.get(f"/jobs/?sort={sort}")).find(".//section"))
        ]

    expected = [["given-up", "waiting", "slow"], ["running", "slow", "short"]]
    assert [order("waited")[:3], order("ran")[:3]] == expected
    models.PastJob.objects.update(waiting_since=None, running_since=None, waited_seconds=None)
    fill_sort_columns(apps, SimpleNamespace(connection=connection))
    assert [order("waited")[:3], order("ran")[:3]] == expected


def test_a_failed_job_is_headed_failed_while_it_is_there_and_after(stage, admin):
    job = stage.run("vision", "broken", 1)
    stage.at(60)
    job.workload["status"]["conditions"].append(stage.c.condition("Finished", True, "Failed", minutes=0))
    stage.poll()
    live = main_of(admin.get("/jobs/vision/Job/broken/"))
    stage.at(120).delete(job)
    stage.poll()
    past = main_of(admin.get("/jobs/vision/Job/broken/"))

    for page in (live, past):
        assert words(with_class(page, "kicker")[0]) == "Failed"
        assert "finished" not in words(page.find(".//section")).lower()


def test_a_job_that_is_first_seen_evicted_waits_from_its_eviction(stage, admin):
    stage.at(3600).poll()
    job = stage.c.job("vision", "victim", {GPU: 20}, minutes=8)
    job.workload["status"]["conditions"] = [
        stage.c.condition("QuotaReserved", False, "Pending", minutes=8),
        stage.c.condition("Evicted", True, "Preempted", minutes=2),
    ]
    stage.at(3601).poll()

    times = re.findall(r'<time datetime="([^"]+)">\d+ Mar', body(admin.get("/jobs/vision/Job/victim/")))
    assert len(times) == 3
    assert times == sorted(times)
    assert stage.figures(admin, 0, 3601)["unmet_quota"] == 20 * 121
