"""A job and its copies are one job: it is told of once, and can be counted once."""

import re

import pytest
from prometheus_client.parser import text_string_to_metric_families

from dashboard.access.credentials import create_token
from dashboard.models import Channel
from dashboard.notify.delivery import notify
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.reading import csv_rows, text
from tests.webhook import Webhook


@pytest.fixture
def told(db):
    """Adds a channel, and gives a function that lists the cluster of each line that it has been sent."""
    with Webhook() as hook:

        def listen(event, *namespaces):
            Channel.objects.create(name="team", url=hook.url, events=[event], namespaces=namespaces, wait_minutes=5)

            def clusters():
                notify()
                return sorted(re.findall(r"- In (\w+):", "".join(hook.messages)))

            return clusters

        yield listen


@pytest.mark.slow
@pytest.mark.parametrize("event", ["owner", "slow"])
@pytest.mark.parametrize(
    ("namespaces", "clusters"),
    [
        ([], ["manager"]),
        (["*/vision"], ["manager"]),
        (["east/vision"], ["east"]),
        (["east/vision", "manager/speech"], ["east"]),
    ],
)
def test_a_channel_hears_of_the_job_or_else_of_its_copy(fleet, told, event, namespaces, clusters):
    heard = told(event, *namespaces)
    fleet.poll()
    fleet.submit("train", 16)
    for seconds in (0, 600):
        for name in ("east", "west", "manager"):  # the copies are found before the job is
            fleet.at(seconds).poll(name)
            heard()

    assert heard() == clusters


def test_an_owner_is_not_told_to_act_while_another_worker_could_take_the_job(fleet, told):
    heard = told("owner")
    fleet.fill("east")
    fleet.west.find(api.LOCAL_QUEUES, "main", "vision")["metadata"]["name"] = "other"
    fleet.submit("train", 4)
    fleet.poll()

    assert heard() == []


def test_a_workers_own_jobs_and_another_managers_copies_are_still_told(serve_fleet, told):
    fleet, heard = serve_fleet(multiKueue={"origin": "ours"}), told("owner")
    fleet.submit("train", 16, origin="ours")
    fleet.submit("theirs", 16, to=["west"], origin="theirs")
    fleet.east.job("vision", "local", {GPU: 16})
    fleet.poll()

    assert heard() == ["east", "manager", "west"]


def test_every_count_marks_the_copies(fleet, admin, client):
    fleet.submit("train", 16)
    fleet.east.job("vision", "local", {GPU: 9})
    fleet.poll()

    scraped = client.get("/metrics", headers={"Authorization": f"Bearer {create_token(None, 1, role='admin')}"}).text
    samples = [sample for family in text_string_to_metric_families(scraped) for sample in family.samples]
    for name, sent, local in (("queuesight_waiting_jobs", 1, 1), ("queuesight_waiting_resources", 16, 9)):
        assert {(s.labels["cluster"], s.labels["manager"]): s.value for s in samples if s.name == name} == {
            ("manager", ""): sent,
            ("east", ""): local,
            ("east", "manager"): sent,
            ("west", "manager"): sent,
        }
    for rows in (admin.get("/api/v1/waiting").json()["results"], csv_rows(admin.get("/export/waiting.csv"))):
        assert (len(rows), sorted(row["name"] for row in rows if not row["origin"])) == (4, ["local", "train"])
    assert re.search(r"east .* 2 \(1 copy\) .* west .* 1 \(1 copy\) .* counts on its MultiKueue", text(admin.get("/")))


def test_only_the_worker_that_ran_a_job_has_its_hours(fleet, admin):
    job = fleet.submit("train", 4)
    fleet.poll()
    fleet.at(100).take(job, "east")
    fleet.poll()
    fleet.at(1000).finish(job)
    fleet.poll()

    rows = csv_rows(admin.get("/export/jobs.csv"))
    assert {row["cluster"]: (row["multikueue"], row["outcome"], row["gpu_hours"]) for row in rows} == {
        "manager": ("manager", "succeeded", ""),
        "east": ("worker", "succeeded", "1.000000"),
        "west": ("worker", "deleted", "0.000000"),
    }
