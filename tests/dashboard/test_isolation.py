"""Every route, as every kind of viewer. A route that is not in ROUTES fails the first test."""

import json
import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver

from dashboard.access.credentials import create_token
from dashboard.answers.usage import renew_successors
from dashboard.demo.jobs import JobBuilder
from dashboard.models import Cluster, Job
from integrations.cluster.objects import PRIORITY_CLASSES
from integrations.kueue import labels
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import body, text
from tests.dashboard.routes import (
    ADMIN,
    OPEN,
    PERSON,
    REVIEWER,
    ROUTES,
    SCOPED,
    TEAMS,
    addresses,
    all_text,
    by_token,
    responses,
    signed_in,
    with_hours_of_history,
)
from tests.dashboard.runs import work_off
from tests.history.money import label_teams, set_budget, set_price
from tests.usage.stored import measuring, store_present

ONLY_FOR_ADMINS = ("hushnode", "hushtaint", "hushlabel", "10.9.8.7")


def two_teams():
    """They share a ClusterQueue and a cohort, and every message about one names the other."""
    c = JobBuilder(datetime.now(UTC))
    c.flavor("a100", nodeLabels={"model": "a100"})
    c.node("hushnode-1", {GPU: 64}, {"model": "a100", "rack": "hushlabel"})
    selector = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(TEAMS)}]}
    preemption = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    c.cohort("hushcohort", "hushroot", {"a100": {GPU: (0, 0)}})
    c.cluster_queue(
        "shared",
        {"a100": {GPU: 10}},
        cohort="hushcohort",
        namespaceSelector=selector,
        preemption=preemption,
        queueingStrategy="StrictFIFO",
    )
    running = {}
    for team in TEAMS:
        c.namespace(team, {"cost-centre": f"{team}-budget"})
        c.local_queue(team, "main", "shared")
        c.local_queue(team, "own", f"{team}-own")
        c.cluster_queue(
            f"{team}-own",
            {"a100": {GPU: 1}},
            cohort="hushcohort",
            namespaceSelector={"matchLabels": {"cost-centre": f"{team}-budget"}},
        )
        running[team] = c.job(team, f"{team}-running", {GPU: 4}, on="a100")
    for age, (team, other) in enumerate((TEAMS, TEAMS[::-1])):
        c.local_queue(team, "closed", f"closed-{age}")
        c.cluster_queue(
            f"closed-{age}", {"a100": {GPU: 0}}, namespaceSelector={"matchLabels": {"cost-centre": f"{other}-budget"}}
        )
        c.job(team, f"{team}-refused", {GPU: 1}, queue="closed")
        bumped = c.job(
            team,
            f"{team}-bumped",
            {GPU: 4},
            minutes=30 + age,
            says=f"Blocked in {other}-own by {other}/{other}-running",
        )
        bumped.owner["metadata"]["annotations"] = {"queuesight/submitter": f"{team}-person"}
        c.preempt(bumped, running[other], times=5)
        c.job(team, f"{team}-small", {GPU: 1})
        stuck = c.job(team, f"{team}-stuck", {GPU: 1}, on="a100")
        waiting = {"reason": "CreateContainerError", "message": "dial 10.9.8.7:5000 on hushnode-1 failed"}
        stuck.pods[0]["status"] = {
            "phase": "Pending",
            "containerStatuses": [{"name": "main", "state": {"waiting": waiting}}],
        }
        c.warn(
            stuck.pods[0], "FailedAttachVolume", f"Volume is already used by pod(s) {other}-running-0 on hushnode-1."
        )
        c.warn(
            stuck.pods[0],
            "FailedScheduling",
            "0/1 nodes are available: 1 node(s) had untolerated taint {hushtaint: true}.",
        )
        stuck.pods[0]["spec"]["nodeName"] = "hushnode-gone"
        for message in (
            "Workload eviction triggered due to multiple TAS assigned node failures, including: hush-1, hush-2",
            "Workload was evicted as there was no replacement for unhealthy node(s): hush-3,hush-4",
            'Total nodes: 4; excluded: taint "hushtaint=true:NoSchedule": 2',
            "Cannot reach hushnode-gone",
        ):
            c.warn(stuck.pods[0], "Trouble", message)
        c.warn(stuck.pods[0], "Preempted", f"Preempted by pod {other}-gone on node elsewhere")
        c.held(team, f"{team}-classless", {GPU: 1})["metadata"]["labels"][labels.PRIORITY_CLASS] = f"{team}-class"
    return c


@pytest.fixture
def cluster(serve, settings):
    builder = two_teams()
    builder.add(PRIORITY_CLASSES, "urgent", value=100)
    create_token(None, 1, "someone else's", role="admin")
    label_teams(builder, **{team: f"{team}-crew" for team in TEAMS})
    measuring(settings)
    served = serve(builder)
    with_hours_of_history()
    set_price("a100", GPU, 2)
    for team in TEAMS:
        set_budget(f"{team}-crew", 100)
        store_present(f"{team}-running", busy=0.0, idle_seconds=9000)
    served.poll()
    renew_successors()
    work_off()
    Cluster.objects.update(poll_took_seconds=3600)  # so that it stays current, however long a test takes
    return served


def test_every_route_is_listed():
    def patterns(entries, prefix=""):
        for entry in entries:
            pattern = prefix + str(entry.pattern)
            yield from patterns(entry.url_patterns, pattern) if isinstance(entry, URLResolver) else [pattern]

    assert set(patterns(get_resolver().url_patterns)) == set(ROUTES)


def test_nobody_gets_past_sign_in(cluster, client):
    for who, templates in ROUTES.values():
        for path, _ in addresses(templates):
            for response in (*responses(client, path), client.post(path)):
                assert who == OPEN or response.status_code == 401 or response.url.startswith("/sign-in/?"), path
                assert not any(team in body(response) for team in TEAMS), path


@pytest.mark.slow
@pytest.mark.parametrize("means", ["session", "token", "an admin's view"])
@pytest.mark.parametrize(("team", "other"), [TEAMS, TEAMS[::-1]])
def test_a_tenant_learns_nothing_of_the_other_team(cluster, team, other, means):
    client = (
        by_token(namespaces=[team])
        if means == "token"
        else signed_in("viewer", "admin" if "admin" in means else "tenant", [team])
    )
    if "admin" in means:
        client.post("/view-as/", {"namespaces": team})
    secrets = (other, "hush", "10.9.8.7", *Job.objects.filter(namespace=other).values_list("key", flat=True))
    seen = ""
    for who, templates in ROUTES.values():
        for path, about in addresses(templates):
            for response in responses(client, path):
                content = all_text(response)
                assert [secret for secret in secrets if secret in content] == [], path
                assert response.status_code < 500, path
                if who in (ADMIN, REVIEWER) or (about == other and "?namespace={ns}" not in templates[-1][-15:]):
                    assert response.status_code in (404, 405), path
                has_field_names = re.search("openapi|/api/v1/queues|/export/capacity|^/manual/", path)
                seen += content if who == SCOPED and not has_field_names else ""
            if who in (ADMIN, REVIEWER) or (who == PERSON and means == "token"):
                assert client.post(path).status_code in (404, 405, 409), path
    for own in (
        f"{team}-bumped",
        f"{team}-person",
        f"{team}-crew",
        "another team",
        "An admin can read",
        "FailedAttachVolume",
        "It would preempt",
        "Other teams hold",
        "Idle GPU-hours",
        "have been idle for over 2 h",
    ):
        assert own in seen
    assert "cohort" not in seen.lower()
    assert "kubectl patch clusterqueues" not in seen


def test_what_is_out_of_scope_looks_like_what_does_not_exist(cluster):
    client = by_token(namespaces=["zebra"])
    for template in (
        "/jobs/{}/Job/okapi-small/",
        "/queues/{}-own/",
        "/api/v1/why?namespace={}&name=okapi-small",
        "/api/v1/waiting?namespace={}",
    ):
        theirs, nobodys = client.get(template.format("okapi")), client.get(template.format("nobody"))
        assert (theirs.status_code, body(theirs)) == (nobodys.status_code, body(nobodys))
    answers = [
        client.post("/api/v1/forecast", {"manifests": json.dumps(job_manifest(name, {GPU: 1}))}, "application/json")
        for name in ("okapi", "nobody")
    ]
    assert answers[0].status_code == 400
    assert answers[0].json() == answers[1].json()


@pytest.mark.slow
def test_a_reviewer_sees_every_queue_and_no_job(cluster):
    client = signed_in("viewer", "reviewer")
    names = [name for row in Job.objects.all() for name in (row.name, row.key)]
    for who, templates in ROUTES.values():
        for path, _ in addresses(templates):
            for response in responses(client, path):
                assert [
                    secret for secret in (*names, *ONLY_FOR_ADMINS, "-person") if secret in all_text(response)
                ] == [], path
                assert response.status_code in (404, 405) if who == ADMIN else response.status_code < 500, path
                assert who != REVIEWER or response.status_code in (200, 405), path
    assert {"shared", "zebra-own", "okapi-own", "hushcohort"} <= {
        row["name"] for row in client.get("/api/v1/queues").json()["results"]
    }
    assert "2 jobs running, and 8 waiting" in text(client.get("/queues/shared/"))
    assert "Waiting 10" in text(client.get("/"))


@pytest.mark.slow
def test_an_admin_sees_every_marker(cluster):
    client, seen = signed_in("viewer", "admin"), ""
    for _, templates in ROUTES.values():
        for path, _ in addresses(templates):
            for response in responses(client, path):
                assert response.status_code in (200, 202, 302, 405) or re.search("sign-in|^/api/v1/$", path), path
                seen += body(response)
    for marker in (*TEAMS, "hushnode-1", "hushtaint", "hushcohort", "10.9.8.7", "okapi-budget", "zebra-gone"):
        assert marker in seen


@pytest.mark.slow
@pytest.mark.parametrize("means", ["session", "token"])
def test_a_tenants_scope_costs_a_fixed_number_of_queries(cluster, means):
    tenant, admin = (
        (signed_in("t", namespaces=["zebra"]), signed_in("a", "admin"))
        if means == "session"
        else (by_token(namespaces=["zebra"]), by_token(role="admin"))
    )
    for who, templates in ROUTES.values():
        for path, about in addresses(templates) if who == SCOPED else ():
            counts = []
            for client in (tenant, admin) if about != "okapi" else ():
                body(client.get(path))
                with CaptureQueriesContext(connection) as queries:
                    body(client.get(path))
                counts.append(len(queries))
            extra = 1  # whether their namespaces were made again
            extra += 3 if "capacity.csv" in path else 0  # their queues, and from when the past of each is theirs
            extra += 1 if path.startswith(("/budgets/", "/capacity/")) else 0  # which teams are wholly theirs
            extra += 12 if "capacity.xlsx" in path else 0  # the summary asks about their namespaces, not their queues
            extra += 2 if path.startswith("/queues/") else 0  # the second of those
            extra += 2 if path.startswith(("/capacity/why/", "/api/v1/wait-changes/")) else 0  # queues' pasts
            extra += 2 if "/changes" in path or path.startswith("/capacity/") else 0  # the same, for its changes
            extra += 4 if path.startswith("/queues/") else 0  # and for a queue's list of them and its marks
            assert not counts or counts[0] <= counts[1] + extra, path


def test_names_that_another_team_chooses_do_not_garble_a_message(serve):
    builder, message = two_teams(), "insufficient unused quota for nvidia.com/gpu in flavor a100, 2 more needed"
    lead = "couldn't assign flavors to pod set main: "
    for name in ("gpu", "flavor", "needed"):
        builder.namespace(name)
    for name in ("quota", "2", "train"):
        builder.job("okapi", name, {GPU: 1})
    builder.job("zebra", "reader", {GPU: 4}, says=f"{lead}{message}, behind okapi/train")
    serve(builder)
    [row] = by_token(namespaces=["zebra"]).get("/api/v1/waiting?q=reader").json()["results"]
    assert row["schedulerMessage"] == f"{lead}{message}, […] (An admin can read the rest.)"


def test_an_admin_can_have_teams_named_but_never_their_jobs(cluster, settings):
    settings.SHOW_TEAMS = True
    answer = by_token(namespaces=["zebra"]).get("/api/v1/why?name=zebra-bumped")
    [row] = answer.json()["waiting"]
    assert (row["preemptedBy"], row["othersHold"]) == ("a job of the team okapi", "5 GPUs (okapi)")
    assert "okapi-" not in body(answer)


def test_a_reviewer_is_not_told_that_there_is_nothing(cluster):
    client = by_token(role="reviewer")
    for page in ("waiting", "coverage"):
        assert "A reviewer sees no jobs" in text(client.get(f"/{page}/"))
        assert {client.get(path).status_code for path in (f"/export/{page}.csv", f"/api/v1/{page}")} == {404}
