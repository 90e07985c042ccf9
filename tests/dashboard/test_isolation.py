"""Every route, as every kind of viewer. A route that is not in ROUTES fails the first test."""

import html
import json
import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from django.urls import URLResolver, get_resolver

from dashboard.access.credentials import create_token
from dashboard.demo.jobs import JobBuilder, pod_spec
from dashboard.demo.yunikorn import YuniKorn
from dashboard.models import Channel, Grant, Job, Token, User
from integrations.cluster.objects import PRIORITY_CLASSES
from integrations.cluster.yamltext import dump
from integrations.kueue import labels
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import body, text

OPEN, PERSON, SCOPED, ADMIN = "open", "any person, but no token", "anyone signed in", "admins"
HTMX = {"HX-Request": "true"}
# By the route's pattern: who may use it, and the addresses to try. {ns} and {key} are tried for each team.
ROUTES = {
    "": (SCOPED, ["/"]),
    "waiting/": (SCOPED, ["/waiting/", "/waiting/?q=-", "/waiting/?mine=true&sort=queue", "/waiting/?queue=shared"]),
    "manual/<slug:name>/": (SCOPED, ["/manual/commands/"]),
    "clusters/": (SCOPED, ["/clusters/"]),
    "jobs/": (SCOPED, ["/jobs/", "/jobs/?q=-"]),
    "tell-me/<path:key>/": (PERSON, ["/tell-me/{key}/"]),
    "capacity/": (SCOPED, ["/capacity/", "/capacity/?by=namespace"]),
    "export/capacity.csv": (SCOPED, ["/export/capacity.csv", "/export/capacity.csv?by=namespace"]),
    "placement/": (SCOPED, ["/placement/", "/placement/?via=surprises&q=-"]),
    "admin/notifications/": (ADMIN, ["/admin/notifications/"]),
    "admin/notifications/<int:pk>/": (ADMIN, ["/admin/notifications/{channel}/"]),
    "api/v1/placements": (SCOPED, ["/api/v1/placements"]),
    "jobs/<str:namespace>/<str:kind>/<path:name>/": (SCOPED, ["/jobs/{ns}/Job/{name}/"]),
    "advice/<path:key>/": (SCOPED, ["/advice/{key}/"]),
    "queues/": (SCOPED, ["/queues/", "/queues/?q=-"]),
    "queues/<path:name>/": (SCOPED, ["/queues/shared/", "/queues/{ns}-own/"]),
    "flavors/<path:name>/": (SCOPED, ["/flavors/a100/"]),
    "coverage/": (SCOPED, ["/coverage/", "/coverage/?verdict=managed"]),
    "coverage/rules/": (SCOPED, ["/coverage/rules/?namespace={ns}&integration=pod"]),
    "coverage/preview/": (ADMIN, ["/coverage/preview/"]),
    "check/": (SCOPED, ["/check/"]),
    "health/": (ADMIN, ["/health/"]),
    "export/waiting.csv": (SCOPED, ["/export/waiting.csv", "/export/waiting.csv?namespace={ns}"]),
    "export/coverage.csv": (SCOPED, ["/export/coverage.csv"]),
    "sign-in/": (OPEN, ["/sign-in/"]),
    "^sign-in/(?P<provider_id>oidc)/$": (OPEN, ["/sign-in/oidc/"]),
    "^sign-in/(?P<provider_id>oidc)/callback/$": (OPEN, ["/sign-in/oidc/callback/"]),
    "sign-in/<str:secret>/": (OPEN, ["/sign-in/guess/"]),
    "sign-out/": (PERSON, ["/sign-out/"]),
    "password/": (PERSON, ["/password/"]),
    "account/": (PERSON, ["/account/"]),
    "tokens/<int:pk>/revoke/": (ADMIN, ["/tokens/{token}/revoke/"]),
    "admin/users/": (ADMIN, ["/admin/users/"]),
    "admin/users/add/": (ADMIN, ["/admin/users/add/"]),
    "admin/users/<int:pk>/": (ADMIN, ["/admin/users/{user}/"]),
    "admin/tokens/": (ADMIN, ["/admin/tokens/"]),
    "admin/audit/": (ADMIN, ["/admin/audit/"]),
    "view-as/": (ADMIN, ["/view-as/"]),
    "view-as/stop/": (PERSON, ["/view-as/stop/"]),
    "api/v1/": (SCOPED, ["/api/v1/"]),
    "api/v1/openapi.json": (SCOPED, ["/api/v1/openapi.json"]),
    "api/v1/waiting": (SCOPED, ["/api/v1/waiting", "/api/v1/waiting?namespace={ns}"]),
    "api/v1/coverage": (SCOPED, ["/api/v1/coverage?limit=1000"]),
    "api/v1/queues": (SCOPED, ["/api/v1/queues"]),
    "api/v1/findings": (SCOPED, ["/api/v1/findings"]),
    "api/v1/why": (SCOPED, ["/api/v1/why?namespace={ns}&name={name}"]),
    "api/v1/forecast": (SCOPED, ["/api/v1/forecast"]),
}
TEAMS = ("zebra", "okapi")  # each team's name is in everything that is theirs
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


def signed_in(name, role="tenant", namespaces=()):
    user, client = User.objects.create_user(name, role=role), Client()
    Grant.objects.bulk_create(Grant(user=user, namespace=each) for each in namespaces)
    client.force_login(user)
    return client


def by_token(**scope):
    return Client(headers={"Authorization": f"Bearer {create_token(None, 1, **scope)}"})


def addresses(templates):
    """With the team that each is about, if any."""
    ids = {"user": User.objects.get_or_create(username="someone")[0].pk, "token": Token.objects.order_by("pk")[0].pk}
    ids["channel"] = Channel.objects.get_or_create(name="someone's")[0].pk
    jobs = Job.objects.order_by("name").values_list("namespace", "name", "key")
    found = {
        each.format(ns=ns, name=name, key=key, **ids): ns if re.search("{ns|{key", each) else None
        for each in templates
        for ns, name, key in jobs
    }
    return found.items()


def responses(client, path):
    """The page, its fragment, and what a POST of a manifest for each team gives."""
    yield client.get(path)
    yield client.get(path, headers=HTMX)
    for team in TEAMS if path in ("/check/", "/api/v1/forecast") else ():
        manifests = "---\n".join(
            dump(job_manifest(team, {GPU: count}, queue=queue, priorityClassName=priority))
            for count, queue, priority in (
                (4, "main", ""),
                (4, "main", "urgent"),
                (1, "own", ""),
                (9, "own", ""),
                (1, "closed", ""),
            )
        )
        sent = {"manifests": manifests}
        yield client.post(path, sent) if path == "/check/" else client.post(path, sent, "application/json")


def all_text(response):
    """Without the viewer's own input, which a form shows back."""
    return re.sub(r"<textarea.*?</textarea>", "", body(response), flags=re.S) + str(response.headers)


@pytest.fixture
def cluster(serve):
    builder = two_teams()
    builder.add(PRIORITY_CLASSES, "urgent", value=100)
    create_token(None, 1, "someone else's", role="admin")
    return serve(builder)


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
                if who == ADMIN or (about == other and "?namespace={ns}" not in templates[-1][-15:]):
                    assert response.status_code in (404, 405), path
                has_field_names = re.search("openapi|/api/v1/queues|capacity.csv|^/manual/", path)
                seen += content if who == SCOPED and not has_field_names else ""
            if who == ADMIN or (who == PERSON and means == "token"):
                assert client.post(path).status_code in (404, 405), path
    for own in (
        f"{team}-bumped",
        f"{team}-person",
        "another team",
        "(a node)",
        "FailedAttachVolume",
        "It would preempt",
        "Other teams hold",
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
    assert {"shared", "zebra-own", "okapi-own", "hushcohort"} <= {
        row["name"] for row in client.get("/api/v1/queues").json()["results"]
    }
    assert "2 jobs running, and 8 waiting" in text(client.get("/queues/shared/"))
    assert "Waiting 10" in text(client.get("/"))


def test_an_admin_sees_every_marker(cluster):
    client, seen = signed_in("viewer", "admin"), ""
    for _, templates in ROUTES.values():
        for path, _ in addresses(templates):
            for response in responses(client, path):
                assert response.status_code in (200, 405) or re.search("sign-in|^/placement|^/api/v1/$", path), path
                seen += body(response)
    for marker in (*TEAMS, "hushnode-1", "hushtaint", "hushcohort", "10.9.8.7", "okapi-budget", "zebra-gone"):
        assert marker in seen


@pytest.mark.parametrize("means", ["session", "token"])
def test_a_tenants_page_costs_no_more_queries_than_an_admins(cluster, means):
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
            extra = "capacity.csv" in path  # a tenant's queues are looked up once
            assert not counts or counts[0] <= counts[1] + extra, path


def test_names_that_another_team_chooses_do_not_garble_a_message(serve):
    builder, message = two_teams(), "insufficient unused quota for nvidia.com/gpu in flavor a100, 2 more needed"
    builder.namespace("gpu")
    for name in ("quota", "2", "train"):
        builder.job("okapi", name, {GPU: 1})
    builder.job("zebra", "reader", {GPU: 4}, says=f"{message}, behind okapi/train")
    serve(builder)
    [row] = by_token(namespaces=["zebra"]).get("/api/v1/waiting?q=reader").json()["results"]
    assert row["schedulerMessage"] == f"{message}, behind (another team)/(another team's)"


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
        for path, about in addresses([*templates, *queue_pages]) if who in (SCOPED, ADMIN) else ():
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
        "(a node) has no free port",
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
