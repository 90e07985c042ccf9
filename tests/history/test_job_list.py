"""The list of jobs on the page, in the API, as CSV and from the command; and `why` for a job that has ended."""

import csv
import io
import json
from types import SimpleNamespace

import msgspec
import pytest
from django.apps import apps
from django.db import connection

from dashboard import models
from dashboard.cli import main, tables
from dashboard.records.job_history import Entry, JobHistory
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.upgrades.job_accounts import fill_account_columns
from dashboard.wording.endings import ending_words
from integrations.kueue import api
from integrations.report import Ref
from tests.clusters import GPU, cluster
from tests.consistency.pages import main_of, rows, words
from tests.dashboard.reading import body, csv_rows, text
from tests.usage.stored import store_use

pytestmark = pytest.mark.slow
BACKOFF = "Job has reached the specified backoff limit"
# Each filter, and the jobs that pass it.
FILTERED = {
    "outcome=succeeded": {"train"},
    "outcome=failed": {"broken"},
    "outcome=preempted": {"victim", "train"},
    "outcome=abandoned": {"given-up"},
    "outcome=deleted": {"cancelled"},
    "state=running": {"urgent"},
    "namespace=speech": {"urgent"},
    "queue=speech": {"urgent"},
    "submitter=ADA": {"train"},
    "q=ada": {"train"},
    "q=vision/tr": {"train"},
    "q=cancelled-0": {"cancelled"},
    "node=gpu-1": {"train", "broken", "cancelled"},
    "node=gpu": set(),
    "to=2026-03-02T12:01:40Z": {"train", "broken", "cancelled", "victim", "given-up"},
    "from=2026-03-02T12:10:00Z": {"train", "urgent"},
}


@pytest.fixture
def past(stage):
    """A job with each outcome. All that have ended but `train` are gone from the cluster."""
    stage.c.node("gpu-1", {GPU: 4, "cpu": 8, "memory": "8Gi"}, {"model": "a100"})
    stage.c.node("gpu-10", {GPU: 64}, {"model": "a100"})
    train = stage.admit(stage.c.job("vision", "train", {GPU: 1, "cpu": "1500m", "memory": "2Gi"}, 2, minutes=0))
    train.owner["metadata"]["annotations"] = {"queuesight/submitter": "Ada"}
    broken, cancelled, victim = (stage.run("vision", name, 1) for name in ("broken", "cancelled", "victim"))
    given_up = stage.submit("vision", "given-up", 50)
    stage.at(60).poll()
    urgent = stage.at(100).run("speech", "urgent", 4)
    for job in (train, victim):
        stage.preempt(job, urgent)
    broken.workload["status"]["conditions"].append(stage.c.condition("Finished", True, "Failed", BACKOFF, minutes=0))
    stage.at(200).admit(train)
    stage.poll()
    for job in (broken, cancelled, victim, given_up):
        stage.at(300).delete(job)
    stage.at(1100).finish(train)
    stage.at(1200).poll()
    return stage


def names_in_api(client, query=""):
    return {row["name"] for row in client.get(f"/api/v1/jobs?{query}").json()["results"]}


def test_each_filter_finds_the_same_jobs_on_the_page_in_the_api_and_in_the_csv(past, admin):
    for query, expected in FILTERED.items():
        section = main_of(admin.get(f"/jobs/?{query}")).find(".//section")
        on_page = {words(row["Job"].find("a")) for row in rows(section)} if expected else set()
        in_csv = {row["name"] for row in csv_rows(admin.get(f"/export/jobs.csv?{query}"))}
        assert on_page == in_csv == names_in_api(admin, query) == expected, query

    for query in ("outcome=won", "from=yesterday", "from=2026-03-03&to=2026-03-02", "nmespace=vision"):
        assert {admin.get(f"{path}?{query}").status_code for path in ("/api/v1/jobs", "/export/jobs.csv")} == {400}
    reversed_period = admin.get("/jobs/?from=2026-03-03&to=2026-03-02", headers={"HX-Request": "true"})
    assert (reversed_period.status_code, "it must end after it starts" in text(reversed_period)) == (200, True)

    seen = []
    address = "/api/v1/jobs?limit=4&sort=name"
    while address:
        document = admin.get(address).json()
        seen += [row["name"] for row in document["results"]]
        address = document["next"]
    assert seen == ["broken", "cancelled", "given-up", "train", "urgent", "victim"]


def test_a_row_has_its_figures_and_the_file_is_a_trace(past, admin, tmp_path, capsys):
    train = models.PastJob.objects.get(name="train")
    price = {"start": 0, "millionths": 3_600_000, "currency": "EUR"}
    models.Price.objects.create(cluster=train.cluster, flavor="a100", resource=GPU, **price)
    store_use(train.cluster, train.key, train.created, train.created + 300, devices=2, busy=0.5)

    by_name = {row["name"]: row for row in csv_rows(admin.get("/export/jobs.csv"))}
    expected = {
        "queue": "main",
        "cluster_queue": "vision",
        "submitted": past.iso(0),
        "submitter": "Ada",
        "seconds": "900",
        "pods": "2",
        GPU: "1",
        "cpu": "1500m",
        "memory": "2Gi",
        "preemptions": "1",
        "gpu_hours": "0.555556",
        "measured_hours": "0.111111",
        "used_hours": "0.055556",
        "busy": "0.5",
        "cost": "2.000000",
        "currency": "EUR",
        "lacks_prices": "true",
        "nodes": "gpu-1",
    }
    assert {column: by_name["train"][column] for column in expected} == expected
    assert [by_name[name]["seconds"] for name in ("given-up", "victim", "urgent", "cancelled")] == ["", "", "", "300"]
    assert [by_name["given-up"][column] for column in ("wait_seconds", "used_hours", "cost")] == ["300", "", ""]
    [row] = rows(main_of(admin.get("/jobs/?q=train")).find(".//section"))
    shown = [words(row[column]) for column in ("GPU-hours", "Busy", "Cost")]
    assert shown == ["0.56", "50% 20% measured", "at least 2.00 EUR"]
    own_page = admin.get("/jobs/vision/Job/train/")
    assert "GPU-hours 0.56 Cost at least 2.00 EUR" in words(main_of(own_page))
    assert 'href="/jobs/?submitter=Ada"' in body(own_page)

    set_up = cluster("a100")
    set_up.team("vision", {"a100": {GPU: 8, "cpu": 8, "memory": "8Gi"}})
    kinds = (api.FLAVORS, api.CLUSTER_QUEUES, api.LOCAL_QUEUES)
    items = [item for kind in kinds for item in set_up.items[kind.name]]
    (tmp_path / "queues.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    (tmp_path / "jobs.csv").write_text(body(admin.get("/export/jobs.csv?namespace=vision")))
    assert main(["simulate", "-f", f"{tmp_path}/queues.json", "--trace", f"{tmp_path}/jobs.csv", "-o", "json"]) == 0
    finished = {job["name"]: job["finished"] for job in json.loads(capsys.readouterr().out)["jobs"]}
    assert [finished[name] for name in ("train", "cancelled", "given-up")] == [past.iso(900), past.iso(300), None]


def test_a_tenant_learns_of_no_node_and_no_other_team_by_a_filter_or_a_hint(past, tenant):
    client = tenant("vision")
    for path in ("/jobs/", "/api/v1/jobs", "/export/jobs.csv"):
        assert "gpu-1" not in body(client.get(path))
        real, made_up = (client.get(f"{path}?node={node}") for node in ("gpu-1", "gpu-2"))
        assert (real.status_code, body(real).replace("gpu-1", "gpu-2")) == (400, body(made_up))
    for query in ("q=gpu-1", "q=urgent", "queue=speech&from=2026-03-01", "namespace=speech"):
        assert names_in_api(client, query) == set()

    def hint(viewer, query):
        return viewer.get(f"/api/v1/why?{query}").json()["detail"].split("managed. ")[1]

    assert hint(client, "name=canceled") == "Did you mean cancelled?"
    assert hint(client, "name=pod/broken") == "Did you mean Job/broken?"
    assert hint(tenant("vision", "speech"), "namespace=vision&name=urgent") == "Try -n speech."
    for query in ("name=urgent", "namespace=speech&name=urgen"):
        assert hint(client, query) == "Check the name and the namespace."


def test_why_says_how_a_job_ended_and_who_stopped_it(past, admin, tenant, capsys):
    def ended(client, name):
        [row] = client.get(f"/api/v1/why?namespace=vision&name={name}").json()["ended"]
        return row

    assert ended(admin, "victim")["summary"].startswith("Kueue preempted it for speech/urgent. It was deleted before")
    assert ended(tenant("vision"), "victim")["summary"].startswith("Kueue preempted it for another team's job.")
    assert "while it ran, after 5 min. Kubernetes does not record who" in ended(admin, "pod/cancelled-0")["summary"]
    assert "without ever starting, after 5 min (last cause: " in ended(admin, "given-up")["summary"]
    assert ended(admin, "train")["summary"] == "It succeeded, after 15 min. Earlier it had been preempted 1 time."
    assert admin.get("/api/v1/why?namespace=speech&name=urgent").json()["ended"] == []

    tables.show_why(tenant("vision").get("/api/v1/why?name=broken").json())
    lines = [line.strip() for line in capsys.readouterr().out.splitlines()]
    expected = ["Job vision/broken: failed 18 min ago", "It failed, after 1 min.", f"The cluster said: {BACKOFF}"]
    assert lines[:3] == expected
    namesake = {
        "namespace": "vision",
        "kind": "Job",
        "name": "broken",
        "verdict": "ignored",
        "rules": [],
        "reasons": [],
    }
    tables.show_why(admin.get("/api/v1/why?namespace=vision&name=broken").json() | {"objects": [namesake]})
    assert capsys.readouterr().out.startswith("Job vision/broken: ignored")
    assert "Kueue preempted it for speech/urgent" in text(admin.get("/jobs/vision/Job/victim/"))


def test_the_command_reads_the_database(past, admin, capsys, settings):
    settings.CLUSTERS = dict(settings.CLUSTERS)  # the command sets them, and this puts them back

    def run(*arguments):
        status = main(["jobs", *arguments])
        captured = capsys.readouterr()
        return captured.err if status else captured.out

    listed = json.loads(run("-n", "vision", "-o", "json"))["jobs"]
    assert listed == admin.get("/api/v1/jobs?namespace=vision").json()["results"]
    exported = csv.DictReader(io.StringIO(run("--outcome", "failed", "-o", "csv").lstrip("\N{BYTE ORDER MARK}")))
    assert list(exported) == csv_rows(admin.get("/export/jobs.csv?outcome=failed"))
    shown = run("--from", "2026-03-02T12:10:00Z")
    *_, total, note = shown.splitlines()
    assert ("vision/train" in shown, total.strip()) == (True, "2 jobs, 0.94 GPU-hours")
    assert "only those in the period" in note
    assert "Write a date like" in run("--from", "yesterday")
    assert "needs --server" in run("--mine")
    assert "There is no cluster east" in run("--cluster", "east")


def test_rows_from_before_the_columns_get_them(both, admin):
    job = both.run("train", 3)
    both.at(100).poll()
    both.complete(job)
    both.at(200).poll()
    both.remove(job.workload, job.owner, *job.pods)
    both.at(300).poll()
    before = csv_rows(admin.get("/export/jobs.csv?outcome=succeeded&q=vision/train&from=2026-03-02"))

    models.Interval.objects.update(job=None)
    for row in models.PastJob.objects.all():
        old = msgspec.json.encode(msgspec.structs.replace(row.record, counterpart=""))
        models.PastJob.objects.filter(pk=row.pk).update(data=old, names="", outcome="", ended=None, counterpart="")
    fill_account_columns(apps, SimpleNamespace(connection=connection))

    assert csv_rows(admin.get("/export/jobs.csv?outcome=succeeded&q=vision/train&from=2026-03-02")) == before
    assert [row["cpu_hours"] for row in before] == ["0.083333"]


@pytest.mark.parametrize(
    ("events", "result", "said"),
    [
        (
            [("evicted", "DeactivatedDueToMaximumExecutionTimeExceeded"), ("deleted", "")],
            "deleted",
            "limit on run time",
        ),
        ([("evicted", "InactiveWorkloadAdmissionCheck"), ("deleted", "")], "deleted", "admission check rejected it"),
        ([("evicted", "Deactivated"), ("deleted", "")], "deleted", "does not say by whom"),
        ([("evicted", "DeactivatedDueToWeather"), ("deleted", "")], "deleted", "evicted it (DeactivatedDueToWeather)"),
        ([("preempted", "Preempted"), ("deleted", "")], "preempted", "could not be identified"),
        ([("evicted", "NodeFailures"), ("admitted", ""), ("deleted", "")], "deleted", "It was deleted while it ran"),
        ([("lost", "")], "unknown", "what happened last is not known"),
    ],
)
def test_an_ending_claims_only_what_was_recorded(events, result, said):
    entries = [Entry(0, "admitted"), *(Entry(1, event, detail) for event, detail in events)]
    job = JobHistory("key", Ref("vision", "Job", "train"), 0, has_run=True, admitted_at=0, ended=1, gone=True)
    job.entries = entries
    assert job.result == result
    assert said in ending_words(job, EVERYTHING)
    assert ending_words(job, Scope(frozenset({"vision"}))) == ending_words(job, EVERYTHING)
