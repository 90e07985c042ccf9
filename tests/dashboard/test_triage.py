"""The action plan on Overview, on a job's page, in the API and as a command."""

import json
import re
from datetime import timedelta

import msgspec
import pytest
from django.db.models import F
from django.utils import timezone

from dashboard.answers.triage import renew_plans
from dashboard.models import Acknowledgement, Concern, Run
from dashboard.records.concerns import Hold
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.routes import signed_in
from tests.dashboard.runs import work_off
from tests.fake_api import FakeApi
from tests.kueue.test_triage import full_team, orphan, site, sweep
from tests.test_commands import run  # noqa: F401


def messy():
    builder = site()
    builder.team("stopped", {"a100": {GPU: 4}}, stopPolicy="Hold")
    builder.job("stopped", "paused-job", {GPU: 1})
    builder.team("haunted", {"a100": {GPU: 4}})
    orphan(builder, "haunted", 4)
    builder.job("haunted", "kept-out", {GPU: 4})
    full_team(builder)
    sweep(builder, "vision", 1)
    return builder


def plan_now():
    renew_plans()
    work_off()


def age_runs(seconds):
    earlier = {name: F(name) - timedelta(seconds=seconds) for name in ("asked_at", "began_at", "seen_at")}
    Run.objects.update(**earlier)


def test_each_role_gets_its_own_part_of_the_plan(serve, admin, tenant):
    serve(messy()).poll()  # the second poll confirms the orphan
    assert "has not been worked out yet" in admin.get("/").text
    assert admin.get("/api/v1/triage").status_code == 503
    assert not Run.objects.exists()
    plan_now()

    plan, below = admin.get("/").text.split("Also needs a person")
    needs_a_person = below.partition("</section>")[0]
    assert "paused-job" in plan
    assert "kubectl patch" in plan
    assert "3 actions would start 3 of 3 waiting jobs, on 7 GPUs, and stop none." in plan
    assert "Starts 1 job, on 4 GPUs" in plan
    assert "paused-job" not in needs_a_person
    assert "job-gone" not in below
    starts = [action["starts"] for action in admin.get("/api/v1/triage").json()["actions"]]
    assert starts == [["stopped/paused-job"], ["haunted/kept-out"], ["vision/vision-0"]]
    job_page = admin.get("/jobs/vision/Job/vision-0/").text
    assert "step 3 of the plan" in job_page
    assert "That assumes the steps before it." in job_page
    assert "Just wait" not in job_page

    reviewer = signed_in("rita", "reviewer")
    for address in ("/", "/api/v1/triage"):
        text = reviewer.get(address).text
        assert "would start 3 of 3 waiting jobs" in text
        assert "/acknowledge/" not in text
        assert "Delete a Workload whose job has gone." in text
        assert not [name for name in ("paused-job", "kept-out", "job-gone", "vision-0", "kubectl") if name in text]

    vision = tenant("vision")
    assert vision.get("/api/v1/triage").status_code == 404
    assert "What to do first" not in vision.get("/").text
    job_page = vision.get("/jobs/vision/Job/vision-0/").text
    assert "An admin could start it sooner" in job_page
    assert "Raise the quota" not in job_page


def test_the_last_plan_stays_while_the_next_is_made_and_a_slow_one_is_made_seldom(serve, admin):
    cluster = serve(messy())
    plan_now()
    Run.objects.update(began_at=F("seen_at") - timedelta(seconds=30))
    cluster.builder.find(api.CLUSTER_QUEUES, "stopped")["spec"]["stopPolicy"] = "None"
    cluster.poll()
    age_runs(200)
    renew_plans()
    assert Run.objects.count() == 1
    age_runs(100)
    renew_plans()
    assert Run.objects.count() == 2
    assert "Resume the ClusterQueue" in admin.get("/").text
    work_off()
    assert "Resume the ClusterQueue" not in admin.get("/").text


def test_a_queue_that_is_acknowledged_as_stopped_is_left_alone(serve, admin):
    serve(messy())
    plan_now()
    assert "Resume the ClusterQueue" in admin.get("/").text
    concern = Concern.objects.get(key=Hold("cluster-queue-stopped", "stopped", "").key)
    now = timezone.now()
    extent = msgspec.json.encode(concern.record.extent)
    Acknowledgement.objects.create(concern=concern, made_at=now, until=now + timedelta(days=1), extent=extent)
    assert "Resume the ClusterQueue" not in admin.get("/").text
    plan_now()
    plan = admin.get("/api/v1/triage").json()
    assert {action["purpose"] for action in plan["actions"]} == {"raise"}
    assert "cluster-queue-stopped" not in {group["cause"] for group in plan["groups"]}


def test_a_local_queue_that_was_stopped_on_purpose_is_acknowledged_from_its_step(serve, admin):
    builder = site()
    builder.team("interns", {"a100": {GPU: 4}})
    builder.local_queue("interns", "summer", "interns", stopPolicy="Hold")
    builder.job("interns", "poster", {GPU: 1}, queue="summer")
    serve(builder)
    plan_now()
    [action] = admin.get("/api/v1/triage").json()["actions"]
    assert action["summary"] == "Resume the LocalQueue summer in interns."
    step = admin.get("/").text.partition('id="step-1"')[2].partition("</li>")[0]
    [address] = re.findall(r'href="(/acknowledge/\w+/)"', step)
    admin.post(address, {"note": "Until June", "until": timezone.now().date() + timedelta(days=9)})
    plan_now()
    plan = admin.get("/api/v1/triage").json()
    assert (plan["actions"], plan["summary"], plan["waitingCount"]) == ([], "", 1)


def test_with_nothing_waiting_no_plan_is_made(serve, admin):
    builder = site()
    full_team(builder)
    serve(builder)
    renew_plans()
    assert not Run.objects.exists()
    assert admin.get("/api/v1/triage").json()["actions"] == []
    assert "What to do first" not in admin.get("/").text


@pytest.fixture
def triage(run, tmp_path):  # noqa: F811
    def call(builder, *flags):
        with FakeApi(builder) as server:
            return run("triage", "--kubeconfig", server.kubeconfig(tmp_path / "kubeconfig"), *flags)

    return call


def test_the_command_prints_the_plan_and_fails_on_what_is_broken(triage):
    code, out, _ = triage(messy(), "-o", "json", "--fail-on", "critical")
    first = json.loads(out)["actions"][0]
    assert (code, first["who"], first["starts"], first["preempts"], first["gpus"]) == (
        1,
        "admin",
        ["stopped/paused-job"],
        [],
        1,
    )
    code, out, _ = triage(messy(), "--diff")
    assert code == 0
    assert out.startswith("3 actions would start 3 of 3 waiting jobs, on 7 GPUs, and stop none.")
    assert first["command"] in out
    assert "-  stopPolicy: Hold" in out


def test_the_command_says_when_time_ran_out(triage, monkeypatch):
    monkeypatch.setattr("dashboard.cli.triage.SEARCH_SECONDS", 0)
    code, out, _ = triage(messy(), "--fail-on", "warning")
    assert code == 1
    assert "may not be the best" in out
    assert "No change" not in out


def test_a_full_queue_is_a_warning_and_an_empty_one_is_nothing(triage):
    builder = site()
    full_team(builder)
    assert triage(builder, "--fail-on", "note")[:2] == (0, "Nothing is waiting.\n")
    sweep(builder, "vision", 1)
    assert [triage(builder, "--fail-on", level)[0] for level in ("error", "warning")] == [0, 1]
