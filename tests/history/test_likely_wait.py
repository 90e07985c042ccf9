"""Likely waits from end to end: polled over HTTP, made by the chore, shown, and scored."""

import re

import pytest

from dashboard import models
from dashboard.config.queues import RUNS
from dashboard.records.estimates import METHOD
from dashboard.sync.heartbeats import note_worker
from dashboard.waits import chore
from dashboard.waits.chore import estimate_all
from integrations.cluster.yamltext import dump
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import body, text
from tests.dashboard.routes import HTMX, by_token
from tests.dashboard.runs import work_off

HOUR = 3600
NOW = 12 * HOUR


def with_a_past(stage, runs=12):
    """Jobs of 30 minutes and a little have come hourly. Now one has just started, and one waits for it."""
    for index in range(runs):
        job = stage.at(index * HOUR).run("vision", f"train-{index}", 8)
        stage.at(index * HOUR + 1800 + 20 * index).finish(job)
        stage.delete(job)
    stage.at(NOW).run("speech", "borrower", 4)
    holder = stage.run("vision", "train-99", 8)
    holder.workload["spec"]["maximumExecutionTimeSeconds"] = 2200
    waiter = stage.submit("vision", "train-100", 8)
    stage.poll()
    return holder, waiter


def likely_waits(client):
    return {row["name"]: row["likelyWait"] for row in client.get("/api/v1/waiting").json()["results"]}


def health_row(admin):
    return re.search(r"Likely waits (OK|Note|Problem) [^.]*", text(admin.get("/health/"))).group()


def test_an_estimate_is_shown_stored_and_scored(stage, admin):
    holder, waiter = with_a_past(stage)
    assert "not been estimated yet" in likely_waits(admin)["train-100"]["summary"]
    estimate_all()

    likely = likely_waits(admin)["train-100"]
    assert 1800 <= likely["shortestSeconds"] < 1900 < likely["longestSeconds"] <= 2200
    for path in ("/jobs/vision/Job/train-100/", "/waiting/", "/queues/vision/"):
        assert "Likely to start in 30 min to " in text(admin.get(path))
    assert admin.get("/api/v1/why?namespace=vision&name=train-100").json()["waiting"][0]["likelyWait"] == likely

    stage.at(NOW + 1900).finish(holder)
    stage.admit(waiter)
    stage.poll()
    estimate_all()
    assert list(models.Estimate.objects.values_list("waited", "held")) == [(1900, True)]
    assert health_row(admin) == "Likely waits Note Of the last 1 likely wait decided, 100% held; the aim is 80%"


def test_an_overdue_estimate_counts_as_a_miss_at_once(stage, admin):
    with_a_past(stage)
    estimate_all()
    stage.at(NOW + 2 * HOUR).poll()
    assert "longer than was estimated" in likely_waits(admin)["train-100"]["summary"]
    estimate_all()

    assert list(models.Estimate.objects.order_by("pk").values_list("held", flat=True)) == [False, None]


def test_a_job_that_ran_and_waits_again_is_scored_by_its_start(stage, admin):
    holder, waiter = with_a_past(stage)
    estimate_all()
    stage.at(NOW + 1900).finish(holder)
    stage.admit(waiter)
    urgent = stage.at(NOW + 2000).submit("vision", "urgent", 8, priority=100)
    stage.preempt(waiter, urgent)
    stage.admit(urgent)
    stage.at(NOW + HOUR).poll()
    assert "not been estimated yet" in likely_waits(admin)["train-100"]["summary"]
    estimate_all()

    assert models.Estimate.objects.earliest("made_at").held is True


def test_a_change_of_quota_renews_an_estimate_at_once(stage):
    with_a_past(stage)
    estimate_all()
    stage.at(NOW + 20).poll()
    estimate_all()
    assert models.Estimate.objects.count() == 1

    stage.at(NOW + 40).set_quota(stage.vision, 9)
    stage.poll()
    estimate_all()
    assert models.Estimate.objects.count() == 2


def test_health_and_each_estimate_say_so_while_estimates_miss(stage, admin):
    with_a_past(stage)
    estimate_all()
    made = models.Estimate.objects.values().get()

    def decide(count, **outcome):
        first = models.Estimate.objects.count()
        rows = ({**made, "id": None, "job": f"{first + n}", "settled": True, **outcome} for n in range(count))
        models.Estimate.objects.bulk_create(models.Estimate(**row) for row in rows)

    decide(16, held=True)
    decide(4, held=False)
    decide(50, held=False, method=METHOD - 1)
    assert health_row(admin).startswith("Likely waits OK Of the last 20 likely waits decided, 80% held")
    assert "Only" not in likely_waits(admin)["train-100"]["summary"]

    decide(12, held=False)
    assert health_row(admin).startswith("Likely waits Problem")
    assert "Only 50% of recent estimates have held." in text(admin.get("/waiting/"))


def test_the_demos_estimates_are_replaced_and_never_scored(stage, admin):
    with_a_past(stage)
    models.History.objects.update(simulated=True)
    estimate_all()
    stage.at(NOW + 2 * HOUR).poll()
    estimate_all()

    assert list(models.Estimate.objects.values_list("held", flat=True)) == [None]
    assert "not scored" in health_row(admin)
    assert "not scored" in likely_waits(admin)["train-100"]["basis"]


def test_a_chore_that_begins_during_another_stores_nothing(stage, monkeypatch):
    with_a_past(stage)
    stored_state = chore.stored_state
    stored_meanwhile = []

    def load_while_another_chore_runs(cluster):
        monkeypatch.setattr(chore, "stored_state", stored_state)
        estimate_all()
        stored_meanwhile.append(models.Estimate.objects.count())
        return stored_state(cluster)

    monkeypatch.setattr(chore, "stored_state", load_while_another_chore_runs)
    estimate_all()

    assert (stored_meanwhile, models.Estimate.objects.count()) == ([0], 1)


def test_each_job_without_an_estimate_is_told_its_own_reason(stage, admin, monkeypatch):
    monkeypatch.setattr("dashboard.waits.situations.MAX_WAITING", 4)
    stage.submit("vision", "huge", 100)
    with_a_past(stage)
    stage.submit("speech", "newcomer", 4)
    for number in (101, 102):
        stage.at(NOW + number).submit("vision", f"train-{number}", 8)
    stage.poll()
    estimate_all()

    summaries = {name: likely["summary"] for name, likely in likely_waits(admin).items()}
    assert summaries["huge"].startswith("Waiting will not start it")
    assert summaries["newcomer"].startswith("There is too little history")
    assert summaries["train-100"].startswith("Likely to start")
    assert summaries["train-101"].startswith("Likely to start in 1 h")
    assert summaries["train-102"].startswith("So many jobs like it are ahead of it")

    monkeypatch.setattr("dashboard.waits.situations.MAX_RUNNING", 1)
    stage.at(NOW + 900).poll()
    estimate_all()
    assert likely_waits(admin)["train-102"]["summary"].startswith("Too many jobs share its quota")


def test_under_yunikorn_it_says_that_waits_are_not_modelled(both, admin):
    both.pod("pod-0", {"cpu": 1})
    both.poll()
    estimate_all()

    assert "YuniKorn's scheduling over time is not modelled" in likely_waits(admin)["pod-0"]["summary"]


@pytest.fixture
def manifests(stage):
    """A job that would wait behind the waiting one, and one that can never start."""
    with_a_past(stage)
    return "---\n".join(dump(job_manifest("vision", {GPU: gpus}, name=f"probe-{gpus}")) for gpus in (8, 99))


def test_a_forecast_that_waits_has_a_likely_wait(manifests, admin, monkeypatch):
    def forecast():
        reply = admin.post("/api/v1/forecast", {"manifests": manifests}, "application/json")
        return [row["likelyWait"] for row in reply.json()["forecasts"]]

    assert "nothing is working on background runs" in forecast()[0]["summary"]

    note_worker(RUNS)
    monkeypatch.setattr("dashboard.answers.runs.time.sleep", lambda _: work_off())
    behind_two, hopeless = forecast()
    assert 3600 <= behind_two["shortestSeconds"] < 4000
    assert "Waiting will not start it" in hopeless["summary"]


def test_check_a_job_fills_in_the_wait_for_those_who_may_see_it(manifests):
    note_worker(RUNS)
    vision = by_token(namespaces=["vision"])
    [address] = re.findall(r'hx-get="(/check/wait/[^"]*)"', body(vision.post("/check/", {"manifests": manifests})))
    assert "being worked out" in body(vision.get(address, headers=HTMX))

    work_off()
    assert "Likely to start in 1 h" in text(vision.get(address))
    assert "hx-get" not in body(vision.get(address, headers=HTMX))
    assert by_token(namespaces=["speech"]).get(address).status_code == 404
