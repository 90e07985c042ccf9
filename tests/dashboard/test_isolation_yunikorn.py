"""Every route, as every kind of viewer, in a cluster with YuniKorn alone."""

import html
import json
import re
from datetime import UTC, datetime

import pytest

from dashboard.access.credentials import create_token
from dashboard.demo.jobs import JobBuilder, pod_spec
from dashboard.demo.yunikorn import YuniKorn
from tests.dashboard.routes import (
    ADMIN,
    REVIEWER,
    ROUTES,
    SCOPED,
    TEAMS,
    addresses,
    all_text,
    by_token,
    responses,
    signed_in,
)

pytestmark = pytest.mark.slow


def two_teams_under_yunikorn():
    """They share a queue, and each has a pod in an application of the other's. Rules and ACLs name them both."""
    c = JobBuilder(datetime.now(UTC), release="")
    c.node("hushnode-1", {"cpu": 64}, {})
    limits = [{"limit": "hushlimit", "users": [f"{team}-person"], "maxresources": {"vcore": "4"}} for team in TEAMS]
    limits += [{"limit": "hushlimit", "groups": [f"{team}-crew"], "maxapplications": 9} for team in TEAMS]
    shared = {"name": "shared", "submitacl": " zebra-crew,okapi-crew", "resources": {"max": {"vcore": "10"}}}
    own = [
        {"name": f"{team}-own", "submitacl": f"{team}-person", "resources": {"max": {"vcore": "3"}}} for team in TEAMS
    ]
    rules = [
        {"name": "tag", "value": "hushtag"},
        {"name": "fixed", "value": "root.hushqueue", "filter": {"type": "deny", "users": ["hushuser"]}},
        {"name": "provided", "create": True},
        {"name": "user", "create": True, "parent": {"name": "fixed", "value": "hushqueue"}},
    ]
    queues = [{**shared, "limits": limits}, {"name": "hushqueue", "submitacl": "hushuser"}, *own]
    y = YuniKorn(c, {"placementrules": rules, "queues": [{"name": "root", "queues": queues}]})
    people = {team: {"user": f"{team}-person", "groups": [f"{team}-crew"]} for team in TEAMS}
    there = {"queue": "root.shared", "asks": "root.shared"}
    for number, team in enumerate(TEAMS):
        c.namespace(team)
        y.job(
            team,
            f"{team}-running",
            {"cpu": 4},
            on="hushnode-1",
            app=f"joint-{number}",
            minutes=30,
            **there,
            **people[team],
        )
    for number, team in enumerate(TEAMS):
        y.job(team, f"{team}-joined", {"cpu": 1}, app=f"joint-{1 - number}", **there, **people[team])
        y.job(team, f"{team}-bumped", {"cpu": 3}, says="Not enough queue quota", **there, **people[team])
        home = {"queue": f"root.{team}-own", "asks": f"root.{team}-own", **people[team]}
        y.job(team, f"{team}-ports", {"cpu": 1}, says="node hushnode-1 has no free port", **home)
        refusal = f"failed to place application {team}-x: parent rule returned a leaf queue: root.hushqueue"
        y.job(team, f"{team}-refused", {"cpu": 1}, rejected=refusal, **people[team])
    return c


@pytest.fixture
def yunikorn(serve):
    create_token(None, 1, "someone else's", role="admin")
    return serve(two_teams_under_yunikorn())


def pod_manifest(namespace, user="", **marks):
    notes = {"yunikorn.apache.org/user.info": json.dumps({"user": user, "groups": [user.replace("person", "crew")]})}
    meta = {"name": "probe", "namespace": namespace, "labels": marks, "annotations": notes if user else {}}
    return json.dumps({"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": pod_spec({"cpu": 9})})


def everything_shown(client):
    """Each scoped address, with the team that it is about, and what came back."""
    for who, templates in ROUTES.values():
        queue_pages = ["/queues/root.shared/", "/queues/root.{ns}-own/"] if "/queues/shared/" in templates else []
        for path, about in addresses([*templates, *queue_pages]) if who in (SCOPED, REVIEWER, ADMIN) else ():
            yield from ((path, about, response) for response in responses(client, path))


@pytest.mark.parametrize(("team", "other"), [TEAMS, TEAMS[::-1]])
def test_a_tenant_learns_nothing_of_the_other_teams_users_groups_queues_and_applications(yunikorn, team, other):
    client, seen = by_token(namespaces=[team]), ""
    probes = [pod_manifest(team, applicationId=f"joint-{number}") for number in (0, 1)]
    probes += [pod_manifest(team, user, queue="root.shared") for user in (f"{other}-person", "hushuser", "")]
    answers = [client.post("/api/v1/forecast", {"manifests": each}, "application/json") for each in probes]
    assert {answer.status_code for answer in answers} == {200}
    for path, _, response in (*everything_shown(client), *(("a forecast", None, each) for each in answers)):
        content = all_text(response)
        assert [secret for secret in (other, "hush") if secret in content] == [], path
        assert response.status_code < 500, path
        seen += html.unescape(content) if "openapi" not in path else ""
    for own in (
        f"the user {team}-person already holds 4",
        "its application's user already holds 4",
        "It shares an application with another team's job",
        "no ACL lets this user submit to another queue",
        "leaf queue: (another queue)",
        "YuniKorn says: (Withheld, as it may name nodes or other teams. An admin can read it.)",
        "Only some users or groups may submit",
        "Other teams hold 4 CPUs",
    ):
        assert own in seen
    assert client.get(f"/queues/root.{other}-own/").status_code == 404


def test_a_tenants_forecast_gives_no_figures_for_a_queue_that_they_do_not_use(yunikorn):
    yunikorn.builder.namespace("lemur")
    [y] = (more.__self__ for more in yunikorn.builder.more_replies)
    y.job(
        "lemur",
        "first",
        {"cpu": 1},
        queue="root.shared",
        asks="root.shared",
        user="okapi-person",
        groups=["okapi-crew"],
    )
    yunikorn.poll()
    probe = {"manifests": pod_manifest("lemur", queue="root.okapi-own")}
    theirs, admins = (
        client.post("/api/v1/forecast", probe, "application/json").json()["forecasts"][0]
        for client in (by_token(namespaces=["lemur"]), by_token(role="admin"))
    )
    assert "the maximum of root.okapi-own is 3" in admins["summary"]
    assert (theirs["cause"], theirs["flavors"], theirs["shortfalls"]) == ("exceeds-capacity", [], [])
    assert "3" not in theirs["summary"]


def test_a_reviewer_sees_yunikorns_queues_but_no_person_or_application(yunikorn):
    seen = "".join(all_text(response) for *_, response in everything_shown(by_token(role="reviewer")))
    assert "root.okapi-own" in seen
    secrets = ("-person", "-crew", "-running", "-bumped", "joint-", "hushuser", "hushtag", "hushnode")
    assert [secret for secret in secrets if secret in seen] == []


def test_an_admin_of_a_cluster_without_kueue_sees_everything_and_no_word_of_kueue(yunikorn):
    seen = ""
    for path, _, response in everything_shown(signed_in("viewer", "admin")):
        assert response.status_code < 500, path
        shown = html.unescape(all_text(response))
        if not path.startswith(("/api/", "/export/", "/admin/users/", "/manual/")):
            assert re.findall("[Kk]ueue|ClusterQueue|LocalQueue|Workload|[Cc]ohort", shown) == [], path
        seen += shown
    for marker in ("hushuser", "hushtag", "root.hushqueue", "hushnode-1", "the group okapi-crew", "okapi-person"):
        assert marker in seen
