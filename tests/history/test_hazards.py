"""Odd clocks, sizes and orders of events, none of which may give a wrong figure or stop the books."""

import random
import string
from datetime import timedelta

import pytest

from dashboard import models
from dashboard.history.upkeep import roll_up_all
from integrations.activity import Activity, epoch
from integrations.cluster.objects import NAMESPACES
from integrations.kueue import api
from integrations.schedulers import Schedulers
from tests.clusters import GPU
from tests.dashboard.reading import text

pytestmark = pytest.mark.slow

HOUR = 3600
DAY = 86400
LONG = "".join(random.Random(1).choices(string.ascii_lowercase, k=6000))


def test_huge_amounts_and_names_are_stored_and_rolled_up(stage, admin):
    stage.written(stage.c.team("big", {"a100": {"memory": "7Ei"}}))
    job = stage.c.job("vision", "odd", {f"example.com/{LONG}": "9E"}, 2_000_000_000, minutes=0)
    job.workload["metadata"]["ownerReferences"][0] |= {"name": LONG, "kind": LONG, "uid": "unread"}
    assert stage.poll()
    assert stage.at(3 * HOUR).poll()
    roll_up_all()

    assert not models.History.objects.get().lags
    assert models.Total.objects.filter(queue="big", grain="hour").count() == 2
    assert stage.figures(admin, 0, 2 * HOUR, "big")["nominal"] == 7 * 2**30 * 2 * HOUR


def test_a_clock_that_jumps_ahead_and_comes_back_leaves_no_false_zeros(stage, admin):
    stage.run("vision", "long", 1)
    stage.at(10).poll()
    stage.at(20 * HOUR).skew = timedelta(hours=-20, seconds=20)
    stage.poll()
    roll_up_all()
    stage.skew = timedelta()
    stage.at(30).poll()
    job = stage.at(1000).run("vision", "after", 4)
    stage.at(4600).finish(job)
    stage.at(3 * HOUR).poll()
    roll_up_all()

    figures = stage.figures(admin, 0, 2 * HOUR)
    assert (figures["reserved"], figures["nominal"], figures["started"]) == (2 * HOUR + 4 * HOUR, 8 * 2 * HOUR, "2")
    assert (figures["estimated_seconds"], figures["gap_seconds"]) == ("20", "0")


def test_one_clock_that_falls_behind_erases_nothing(stage, admin):
    stage.run("vision", "long", 1)
    stage.at(5 * HOUR).poll()
    stage.at(-DAY).skew = timedelta(days=1, hours=5)
    stage.poll()
    stage.skew = timedelta()
    stage.at(6 * HOUR).poll()

    assert stage.figures(admin, 0, 6 * HOUR)["reserved"] == 6 * HOUR


@pytest.mark.parametrize(("hours", "reserved"), [(12, 800), (72, 80)])
def test_one_schedulers_outage_is_not_charged_while_the_other_is_read(stage, admin, monkeypatch, hours, reserved):
    real = Schedulers.activities

    def with_another(schedulers, report):
        return [*real(schedulers, report), Activity(epoch(stage.c.now), False, lambda _: None)]

    monkeypatch.setattr(Schedulers, "activities", with_another)
    job = stage.run("vision", "short", 8)
    stage.at(10).poll()
    stage.api.fail("/workloads", 503)
    stage.at(100).finish(job)
    for hour in range(6, hours + 1, 6):
        stage.at(hour * HOUR).poll()
        roll_up_all()
    stage.api.intercept = lambda *_: None
    stage.poll()

    assert stage.figures(admin, 0, hours * HOUR)["reserved"] == reserved


def test_a_finalizer_takes_back_no_hours(stage, admin):
    job = stage.run("vision", "stuck", 8)
    job.workload["metadata"]["deletionTimestamp"] = stage.at(100).c.ago(0)
    stage.at(600).poll()
    stage.at(605).delete(job, stamped=False)
    stage.at(610).poll()

    assert stage.figures(admin, 0, 600)["reserved"] == 8 * 600


def test_deleting_a_namespace_rewrites_none_of_its_past(stage, admin):
    namespace = stage.c.find(NAMESPACES, "vision")
    namespace["metadata"]["labels"]["queuesight/team"] = "cv"
    jobs = stage.run("vision", "runs", 8), stage.submit("vision", "waits", 8)
    for job in jobs:
        stage.written(job.workload)
    stage.at(500).poll()
    for job in jobs:
        stage.at(505).delete(job)
    stage.c.items[api.LOCAL_QUEUES.name].remove(stage.c.find(api.LOCAL_QUEUES, "main", "vision"))
    stage.c.items[NAMESPACES.name].remove(namespace)
    stage.at(510).poll()

    rows = stage.rows(admin, 0, 510, by="namespace")
    assert [(row["team"], row["cluster_queue"], row["abandoned"]) for row in rows] == [("cv", "vision", "1")]


def test_preemptions_in_a_gap_are_not_moved_into_observed_time(stage, admin):
    job = stage.run("vision", "victim", 8)
    other = stage.submit("speech", "other", 4)
    stage.at(10).poll()
    stage.at(5000).preempt(job, other, times=3)
    stage.at(3 * DAY).expire_watches()
    stage.at(3 * DAY + 100).poll()

    assert stage.figures(admin, 3 * DAY, 3 * DAY + 100)["preemptions"] == "0"


def test_waiting_behind_a_head_that_lacks_quota_is_not_said_to_be_beyond_help(stage, admin):
    stage.vision["spec"] |= {"queueingStrategy": "StrictFIFO", "cohortName": ""}
    stage.run("vision", "holder", 4)
    stage.submit("vision", "head", 8, priority=1)
    stage.submit("vision", "small", 4)
    stage.at(HOUR).poll()

    assert "For 4.0 of it, more capacity may still have helped" in text(admin.get("/capacity/"))


def test_a_tenant_does_not_learn_what_another_asked_a_shared_queue_for(stage, tenant):
    stage.c.local_queue("speech", "shared", "vision")
    stage.c.job("speech", "other", {"example.com/secret": 1}, queue="shared", minutes=0)
    stage.at(100).poll()

    assert [row["resource"] for row in stage.rows(tenant("vision"), 0, 100)] == [GPU]


def test_without_the_schedulers_count_history_finds_repeated_preemption(stage, admin):
    job = stage.submit("vision", "victim", 8)
    other = stage.submit("speech", "other", 4)
    for attempt in range(5):
        stage.at(20 * attempt).admit(job)
        stage.at(20 * attempt + 10).preempt(job, other, times=0)
    stage.poll()
    stage.poll()

    [finding] = admin.get("/api/v1/findings?code=preempted-repeatedly").json()["results"]
    assert finding["summary"] == "Job vision/victim has been preempted 5 times."
