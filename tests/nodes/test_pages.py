"""Nodes on pages, in the API and in storage."""

import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.demo.jobs import JobBuilder, pod_spec
from dashboard.demo.outages import cordon, fail
from dashboard.models import Node
from integrations.cluster.objects import PODS
from tests.clusters import GPU
from tests.dashboard.reading import body, text
from tests.dashboard.routes import signed_in
from tests.usage.stored import measuring, store_present


@pytest.fixture
def site(serve):
    c = JobBuilder(datetime.now(UTC))
    c.flavor("a100", nodeLabels={"model": "a100"})
    for number in range(1, 5):
        c.node(f"hush-{number}", {GPU: 4}, {"model": "a100", "topology.kubernetes.io/zone": f"hushzone-{number // 3}"})
    for team in ("vision", "speech"):
        c.team(team, {"a100": {GPU: 8}})
    c.job("vision", "stricken", {GPU: 4}, on="a100")
    c.job("speech", "carrying-on", {GPU: 3}, on="a100")
    c.add(PODS, "notebook", "speech", spec=pod_spec({GPU: 1}, nodeName="hush-3"), status={"phase": "Running"})
    fail(c, "hush-1")
    cordon(c, "hush-2")
    return serve(c)


def cells(response):
    """The first class of each cell, for each node."""
    strips = re.findall(r'<span role="img"[^>]*>(.*?)</span>', body(response))
    return [re.findall(r'<i class="(\w+)', strip) for strip in strips]


def test_an_admin_sees_each_gpu_and_can_follow_a_node_to_its_jobs(site, admin, settings):
    page = admin.get("/nodes/")
    assert cells(page) == [["t1"] * 4, ["t0"] * 3 + ["shut"], ["outside"] + ["free"] * 3, ["free"] * 4]
    assert "8 of 16 GPUs in use, 7 free 4 nodes: 1 cordoned, 1 NotReady" in text(page)
    assert cells(admin.get("/nodes/?state=unavailable&q=carrying&team=vision")) == [["rest"] * 3 + ["shut"]]
    assert "No node matches" in text(admin.get("/nodes/?flavor=h100"))
    assert admin.get("/nodes/?colour=pink").status_code == 400

    assert 'href="/nodes/hush-1/"' in body(page)
    assert 'href="/jobs/vision/Job/stricken/' in body(admin.get("/nodes/hush-1/"))
    assert admin.get("/nodes/hush-9/").status_code == 404

    flavor = admin.get("/flavors/a100/")
    assert "nodes have 8 of 16: 1 cordoned, 1 NotReady" in text(flavor)
    assert re.findall(r"hush-\d (cordoned|NotReady)", text(flavor)) == ["NotReady", "cordoned"]
    for address in ("/nodes/?flavor=a100", "/queues/speech/", "/jobs/speech/Job/carrying-on/"):
        assert f'href="{address}' in body(flavor)

    measuring(settings)
    store_present("carrying-on", busy=0.8, idle_seconds=0)
    assert [strip[0] for strip in cells(admin.get("/nodes/?colour=use"))] == ["rest", "u3", "rest", "free"]


def test_a_tenant_is_told_of_a_lost_node_and_only_an_admin_of_its_name(site, tenant):
    vision = tenant("vision")
    for path in ("/", "/jobs/vision/Job/stricken/", "/jobs/", "/queues/vision/"):
        page = vision.get(path)
        assert "Node lost" in text(page), path
        assert "hush" not in body(page)
    [why] = vision.get("/api/v1/why?name=stricken").json()["others"]
    assert why["status"] == "node-lost"
    assert why["summary"].startswith("Its pod is on a node that is NotReady or unreachable")
    assert "stricken may have stopped working" in text(vision.get("/"))
    speech = tenant("speech")
    for path in ("/", "/jobs/speech/Job/carrying-on/"):
        assert "Node lost" not in text(speech.get(path))

    reviewer = signed_in("rita", role="reviewer")
    picture = reviewer.get("/nodes/")
    assert len(cells(picture)) == 4
    assert not re.search("hush|stricken|carrying-on|notebook", body(picture))
    assert reviewer.get("/nodes/?q=hush").status_code == 400
    for path in ("/nodes/hush-1/", "/api/v1/nodes"):
        assert (reviewer.get(path).status_code, vision.get(path).status_code) == (404, 404)
    assert vision.get("/nodes/").status_code == 404


def test_the_api_pages_through_the_nodes_that_match(site, admin):
    first = admin.get("/api/v1/nodes?state=unavailable&limit=1").json()
    second = admin.get(first["next"]).json()
    assert (first["results"][0]["state"], second["next"]) == ("not-ready", None)
    [node] = second["results"]
    assert (node["name"], node["requested"], node["free"]) == ("hush-2", {GPU: 3}, {GPU: 0})
    assert [(job["name"], job["queue"]) for job in node["jobs"]] == [("carrying-on", "speech")]


def test_a_quiet_poll_touches_no_node_and_an_admission_only_its_own(site):
    with CaptureQueriesContext(connection) as queries:
        site.poll()
    assert not [query for query in queries if "dashboard_node" in query["sql"]]
    before = set(Node.objects.values_list("key", "digest"))
    site.builder.job("speech", "next", {GPU: 4}, on="a100")
    site.poll()
    assert [key for key, _ in set(Node.objects.values_list("key", "digest")) - before] == ["hush-4"]
