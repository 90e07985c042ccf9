"""Drains and fragmentation on the pages and in the API, for each role."""

import json

import pytest

from dashboard.api import runs
from dashboard.models import Job, Run
from integrations.cluster import objects
from integrations.cluster.selectors import HOSTNAME
from tests.clusters import GPU
from tests.dashboard.reading import text
from tests.dashboard.routes import by_token, signed_in
from tests.dashboard.runs import previewed, work_off
from tests.packing.clusters import put, racks, running, unschedulable


@pytest.fixture
def fragmented(serve):
    """vision's `waits` needs 8 GPUs. On the node a1, its `mine` and speech's Deployment `hush` are in the way."""
    builder = racks([8, 8])
    running(builder, "mine", 2, "a1", team="vision").owner["metadata"]["annotations"] = {"queuesight/submitter": "ada"}
    put(builder.start(builder.deployment("speech", "hush", {GPU: 2}, 1)[0], "h100"), "a1")
    for number in range(3):
        running(builder, f"hush-{number}", 1, "a2")
    unschedulable(builder, "waits", 8)
    builder.find(objects.NODES, "a1")["metadata"]["labels"][HOSTNAME] = "host-of-a1"
    return serve(builder)


def test_each_role_sees_its_part_of_a_fragmentation(fragmented, admin, tenant):
    figures = "9 h100 GPUs are free, but at most 5 on one node; each pod needs 8."
    advice = f"/advice/{Job.objects.get(name='waits').key}/"
    why = "/api/v1/why?namespace=vision&name=waits"

    [row] = admin.get(why).json()["waiting"]
    named = [(job["kind"], job["name"], job["to"]) for job in row["fragmentation"]["jobs"]]
    assert named == [("Deployment", "hush", ["a2"]), ("Job", "mine", ["a2"])]
    for path in (advice, "/fragmentation/"):
        assert f"{figures} There would be room if speech/hush and vision/mine ended" in text(admin.get(path))

    page = text(tenant("vision").get(advice))
    assert figures in page
    assert "vision/mine" in page
    for answer in (page, json.dumps(tenant("vision").get(why).json()["waiting"][0]["fragmentation"])):
        assert not any(word in answer for word in ("hush", "speech", "a1", "a2"))

    reviewer = signed_in("rita", "reviewer")
    assert all(path in admin.get("/nodes/").text for path in ("/fragmentation/", 'action="/drain/"'))
    assert "/drain/" not in reviewer.get("/nodes/").text
    page = text(reviewer.get("/fragmentation/"))
    assert figures in page
    assert not any(word in page for word in ("hush", "mine", "waits", "a1"))


def test_a_drain_is_previewed_from_a_selector_or_a_node(fragmented, admin):
    assert 'name="node" value="a1"' in admin.get("/nodes/a1/").text
    started = admin.post("/drain/", {"node": "a1"})
    assert admin.post("/drain/", {"selector": f"{HOSTNAME}=host-of-a1"}).url == started.url
    unmatched = admin.post("/drain/", {"selector": "rack=z"})
    malformed = admin.post("/drain/", {"selector": "rack in <b>"})
    work_off()

    page = text(admin.get(started.url))
    assert "Draining a1 (8 GPUs) would displace 2 jobs in 2 namespaces" in page
    assert "Job, by ada" in page
    assert "matches no node" in text(admin.get(unmatched.url))
    assert (malformed.status_code, "is malformed" in text(malformed), "<b>" in malformed.text) == (400, True, False)
    assert Run.objects.count() == 2

    cordon = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a2"}, "spec": {"unschedulable": True}}
    assert "The manifests change 1 node (a2)." in text(previewed(admin, manifests=json.dumps(cordon)))


def test_the_api_previews_a_drain(fragmented, monkeypatch):
    monkeypatch.setattr(runs, "PATIENCE_SECONDS", 0)
    client = by_token(role="admin")

    def ask(selector):
        return client.post("/api/v1/drain", {"selector": selector}, "application/json")

    started = ask("rack=a")
    unmatched = ask("rack=z")
    assert (started.status_code, unmatched.status_code, ask("rack in").status_code) == (202, 202, 400)
    work_off()

    document = client.get(started["Location"]).json()
    assert {job["outcome"] for job in document["displaced"]} == {"never"}
    assert (len(document["noPlace"]), [job["name"] for job in document["neverFit"]]) == (5, ["waits"])
    refusal = client.get(unmatched["Location"])
    assert (refusal.status_code, "matches no node" in refusal.json()["detail"]) == (400, True)
