"""The pages, the API and history, from polls of a cluster that has only YuniKorn."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from django.test import Client
from django.utils import timezone

from dashboard.access.credentials import create_token
from dashboard.demo.yunikorn import REST
from dashboard.models import Cluster
from integrations.cluster.http import HttpTransport
from integrations.outages import PATIENCE
from tests.clusters import one_team
from tests.dashboard.conftest import admin, demo, serve  # noqa: F401
from tests.dashboard.reading import csv_rows, text
from tests.dashboard.runs import previewed
from tests.yunikorn.clusters import leaf, yunikorn

# ruff: noqa: F811
ROOT = Path(__file__).parents[2]
RULES = [{"name": "provided", "create": True}, {"name": "tag", "value": "namespace", "create": True}]


@pytest.fixture
def served(serve):
    sized = {"name": "default", "resources": {"guaranteed": {"vcore": "2"}, "max": {"vcore": "4"}}}
    y = yunikorn(sized, leaf("idle", 8), rules=RULES, release="1.5.1", now=datetime.now(UTC))
    there = {"injected": "root.default", "queue": "root.default"}
    polled = serve(y.cluster, poll=False)
    y.job("web", "holds", {"cpu": 3}, on="n1", minutes=60, **there)
    y.job("web", "waits", {"cpu": 2}, minutes=30, **there)
    assert polled.poll()
    return polled


def test_the_placement_page_says_in_one_sentence_why_the_tag_rule_never_fires(served, admin):
    shown = text(admin.get("/placement/"))
    assert (
        "Rule 2 (tag namespace) never fires for a pod that names no queue, because YuniKorn 1.5.1 gives such a pod "
        "the queue root.default, which rule 1 (provided) takes first. To fix it: Upgrade"
    ) in shown
    assert re.search("provided Takes .*? 2 pods 2 tag namespace Shadowed", shown)
    assert "No pod matches" in text(admin.get("/placement/?rule=2"))
    assert admin.get("/placement/?rule=x").status_code == 400
    preview = text(previewed(admin, version="1.6.0"))
    assert "web/holds Job · 1 pod root.default Rule 1 root.web Rule 2" in preview


def test_the_api_pages_through_placements(served, admin):
    first = admin.get("/api/v1/placements?limit=1").json()
    rows = first["results"] + admin.get(first["next"]).json()["results"]
    assert [(row["name"], row["queue"], row["rule"]) for row in rows] == [
        ("holds-0", "root.default", 1),
        ("waits-0", "root.default", 1),
    ]


def test_the_tree_shows_guarantees_and_maxima_and_a_job_has_fixes_from_the_stored_snapshot(served, admin):
    assert "3 of at most 4 CPUs , 2 guaranteed" in text(admin.get("/queues/"))
    [row] = admin.get("/api/v1/why?namespace=web&name=waits").json()["waiting"]
    assert "Raise the maximum of root.default from 4 to 5 CPUs." in [fix["summary"] for fix in row["fixes"]]


@pytest.mark.parametrize("path", ["/queues/", "/queues/root.default/"])
def test_the_key_to_the_bars_speaks_of_guarantees_and_not_of_lending(served, admin, path):
    shown = text(admin.get(path))
    assert "Used above its guarantee" in shown
    assert not re.search("lent|borrow", shown, re.I)


def test_health_names_a_failure_while_the_waiting_list_keeps_its_answer(served, admin):
    served.api.intercept = lambda path, *_: (503, {"message": "no endpoints"}) if path.startswith(REST) else None
    assert not served.poll()
    assert "no endpoints. The scheduler may be stopped or starting." in text(admin.get("/health/"))
    assert "1 is free in root.default" in text(admin.get("/waiting/"))

    long_ago = (timezone.now() - PATIENCE).timestamp()
    Cluster.objects.update(lost_since=dict.fromkeys(Cluster.objects.get().lost_since, long_ago))
    assert served.poll()
    assert "no endpoints. The scheduler may be stopped or starting. Its last good data" in text(admin.get("/health/"))
    assert admin.get("/api/v1/waiting").json()["stale"] == ["default"]
    assert "1 is free in root.default" in text(admin.get("/waiting/"))


def test_the_capacity_csv_has_its_queues_with_times_from_the_pods(serve, monkeypatch):
    y = yunikorn({"name": "default", "resources": {"guaranteed": {"vcore": "2"}}}, leaf("idle", 8))
    c, start = y.cluster, y.cluster.now
    monkeypatch.setattr(HttpTransport, "now", lambda _: c.now)
    monkeypatch.setattr(timezone, "now", lambda: c.now)
    served = serve(c)

    def poll_at(minute, change=lambda: None):
        c.now = start + timedelta(minutes=minute)
        change()
        assert served.poll()

    def end():
        stopped = {"state": {"terminated": {"finishedAt": c.ago(3)}}}
        job.pods[0]["status"].update(phase="Succeeded", containerStatuses=[stopped])
        job.app.update(allocations=[], applicationState="Completing")

    c.now = start + timedelta(minutes=2)
    job = y.job("web", "brief", {"cpu": 3}, queue="root.default", on="n1", minutes=0)
    poll_at(5)
    poll_at(11, end)  # its pod ran from minute 2 to 8
    poll_at(12, lambda: job.owner.update(status={"conditions": [{"type": "Complete", "status": "True"}]}))
    viewer = Client(headers={"Authorization": f"Bearer {create_token(None, 1, role='admin')}"})
    rows = csv_rows(viewer.get(f"/export/capacity.csv?from={c.ago(12)}&to={c.ago(0)}"))
    [row] = (each for each in rows if (each["cluster_queue"], each["resource"]) == ("root.default", "cpu"))
    hours = [float(row[f"{name}_hours"]) for name in ("nominal", "reserved", "borrowed")]
    assert (row["cohort"], row["flavor"], hours) == ("root", "YuniKorn", [0.4, 0.3, 0.1])
    assert (row["started"], row["estimated_seconds"]) == ("1", "720")
    assert "Succeeded" in text(viewer.get("/jobs/web/Job/brief/"))


def test_a_tenant_cannot_read_or_probe_the_rule_that_placed_another_teams_application(serve, admin):
    y, shared = yunikorn(leaf("a"), now=datetime.now(UTC)), {"app": "shared", "queue": "root.a", "asks": "root.a"}
    y.cluster.namespace("other")
    y.job("other", "first", {"cpu": 1}, on="n1", minutes=60, **shared)
    y.job("web", "joins", {"cpu": 1}, on="n1", **shared)
    serve(y.cluster)
    tenant = Client(headers={"Authorization": f"Bearer {create_token(None, 1, namespaces=['web'])}"})
    for viewer, rule in ((admin, 1), (tenant, None)):
        assert [row["rule"] for row in viewer.get("/api/v1/placements?namespace=web").json()["results"]] == [rule]
        assert ("joins-0" in text(viewer.get("/placement/?rule=1"))) == bool(rule)
        assert ("Rule 1" in text(viewer.get("/placement/?namespace=web"))) == bool(rule)


def test_the_demo_links_a_jobs_two_explanations(demo, admin):
    first = admin.get("/jobs/feature-store/Job/embed-users/?scheduler=Kueue")
    link = re.search(r'<a href="([^"]+)">YuniKorn has it too', first.text)[1]
    assert "Kueue has it too : It is admitted and holds Kueue's quota" in text(admin.get(link))


def test_a_cluster_with_only_kueue_has_no_placement_page_and_no_word_of_yunikorn(serve, admin):
    serve(one_team())
    assert "No placement rules are known" in text(admin.get("/placement/"))
    for path in ("/", "/waiting/", "/queues/", "/coverage/", "/coverage/preview/", "/check/", "/health/"):
        assert not re.search("yunikorn|placement", text(admin.get(path)), re.I), path


def test_no_view_or_template_but_the_placement_page_names_yunikorn_or_compares_a_scheduler_with_a_name():
    files = [*ROOT.glob("templates/**/*.html"), *ROOT.glob("dashboard/views/*.py")]
    branch = re.compile(r"""yunikorn|scheduler\s*(==|!=|in)\s*[("']""", re.I)
    assert {file.stem for file in files if branch.search(file.read_text())} == {"placement", "placement_table"}
