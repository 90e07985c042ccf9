"""Who sees which changes, the filters, and the marks on charts."""

import html
import re
from types import SimpleNamespace

import msgspec
import pytest
from django.apps import apps
from django.db import connection
from django.test import Client

from dashboard import models
from dashboard.access.credentials import create_token
from dashboard.history.timeline import write_changes
from dashboard.records.levels import Alteration
from dashboard.upgrades.past_changes import begin_timeline
from integrations.cluster.objects import NAMESPACES
from integrations.kueue import api
from tests.changes.editing import configure, listed, recorded, set_quota, wrote
from tests.clusters import GPU
from tests.dashboard.reading import body, text
from tests.history.test_tenancy import make_again

PAGES = ("/changes/", "/api/v1/changes", "/queues/vision/", "/capacity/", "/changes/?queue=vision")


@pytest.fixture
def busy(stage):
    """Both teams' queues have changed, as has all that is round them."""
    set_quota(stage.at(10), stage.vision, "jane-doe", nominalQuota="6")
    stage.at(15).vision["spec"] |= {
        "cohortName": "skunkworks",
        "namespaceSelector": {"matchLabels": {"by": "jane-doe"}},
    }
    wrote(stage, stage.vision, "jane-doe", "spec", "cohortName")
    set_quota(stage.at(20), stage.c.find(api.CLUSTER_QUEUES, "speech"), "argocd", nominalQuota="5")
    stage.c.find(NAMESPACES, "vision")["metadata"]["labels"]["owner"] = "jane-doe"
    stage.c.local_queue("speech", "jane-doe", "vision")
    stage.c.local_queue("vision", "second", "vision")
    stage.c.node("gpu-17", {GPU: 8}, {"model": "a100"})
    configure(stage, "helm", managedJobsNamespaceSelector={"matchLabels": {"by": "jane-doe"}})
    stage.at(30).poll()
    return stage


def names_on_pages(client, *names):
    everything = "".join(body(client.get(page)) for page in PAGES)
    return [name for name in names if name in everything]


def test_a_tenant_sees_their_own_queues_and_a_reviewer_no_person_or_node(busy, admin, tenant):
    private = ("jane-doe", "gpu-17", "argocd", "skunkworks", "speech")
    reviewer = Client(headers={"Authorization": f"Bearer {create_token(None, 1, role='reviewer')}"})
    vision = tenant("vision")

    assert names_on_pages(admin, *private) == list(private)
    assert names_on_pages(reviewer, *private) == ["skunkworks", "speech"]
    assert names_on_pages(vision, *private) == []
    assert {row["kind"] for row in listed(reviewer)} == {"ClusterQueue", "Node", "Configuration"}
    assert sorted(row["summary"] for row in listed(vision)) == [
        "Queue vision/second: It was made.",
        "Queue vision: The namespaces that may submit changed.",
        "Queue vision: The quota of GPUs on a100 went from 8 GPUs to 6 GPUs.",
        "Queue vision: The shared pool changed.",
    ]
    assert listed(vision, "queue=speech") == []


@pytest.mark.parametrize("resource", [NAMESPACES, api.CLUSTER_QUEUES], ids=["namespace", "queue"])
def test_a_tenant_sees_no_change_from_before_it_was_theirs(stage, tenant, resource):
    set_quota(stage.at(10), stage.vision, "alice", nominalQuota="6")
    make_again(stage.at(20), resource)
    stage.at(30).poll()
    set_quota(stage.at(40), stage.c.find(api.CLUSTER_QUEUES, "vision"), "alice", nominalQuota="5")
    stage.at(50).poll()

    assert [(row["before"], row["after"]) for row in listed(tenant("vision"))] == [(6, 5)]


def test_filters_and_paging(busy, admin):
    everything = listed(admin)
    pages = [admin.get("/api/v1/changes?limit=4").json()]
    while pages[-1]["next"]:
        pages.append(admin.get(pages[-1]["next"]).json())

    assert [row for page in pages for row in page["results"]] == everything
    assert [row["at"] for row in everything] == sorted((row["at"] for row in everything), reverse=True)
    assert [row["after"] for row in listed(admin, f"from={busy.iso(10)}&to={busy.iso(15)}")] == [6]
    assert {row["name"] for row in listed(admin, "queue=speech")} == {"speech", "a100", "Kueue"}
    assert "2 changes" in text(admin.get("/changes/?topic=quota&period=24h"))
    assert "No change matches" in text(admin.get("/changes/?from=2026-03-03"))
    for query in ("from=soon", "from=2026-03-02&to=2026-03-01", "topic=weather", "queue=%00"):
        assert [admin.get(f"{path}?{query}").status_code for path in PAGES[:2]] == [400, 400]


def test_many_changes_share_few_marks_and_each_mark_leads_to_its_own(stage, admin):
    set_quota(stage.at(10), stage.vision, "alice", nominalQuota="6")
    stage.at(3000).poll()
    [first] = recorded()
    later = [msgspec.structs.replace(first, at=first.at + seconds) for seconds in range(1000, 2900, 10)]
    write_changes(models.Cluster.objects.get(), later)

    marks = re.findall(r'<a href="([^"]+)" aria-label="([^"]+)">\s*<title>', body(admin.get("/queues/vision/")))
    counts = [len(listed(admin, html.unescape(address).partition("?")[2])) for address, _ in marks]
    assert marks[0][1] == "2 Mar 12:00, Queue vision: The quota of GPUs on a100 went from 8 GPUs to 6 GPUs."
    assert [label for _, label in marks[1:]] == [f"{count} changes, 2 Mar" for count in counts[1:]]
    assert sum(counts) == 1 + len(later)
    assert len(marks) <= 12
    assert marks[0][1] in body(admin.get("/capacity/"))


def test_an_upgrade_brings_along_the_past_changes_of_quota_that_are_sure(stage):
    stage.at(100).poll()
    history = models.History.objects.get()
    start = history.began
    for alteration in (
        Alteration(start + 50, "vision", "nominal", "a100", GPU, before=4, after=8),
        Alteration(start + 900, "vision", "cohort", before="", after="research"),
        Alteration(start + 900, "vision", "borrowing_limit", "a100", GPU, after=2),
        Alteration(start + 900, "root.a", "nominal", "YuniKorn", GPU, after=0),
        Alteration(start + 950, "vision", "created"),
    ):
        history.cluster.queuechange_set.create(
            queue=alteration.queue, at=alteration.at, data=msgspec.json.encode(alteration)
        )

    begin_timeline(apps, SimpleNamespace(connection=connection))

    assert [(each.earliest - start, each.at - start, each.before, each.after) for each in recorded()] == [
        (50, 50, 4, 8),
        (100, 900, None, "research"),
    ]
