"""Every route with who may use it, and the means to try them all as one viewer."""

import re
from uuid import uuid4

import msgspec
from django.db.models import F
from django.test import Client

from dashboard.access.credentials import create_token
from dashboard.answers.capacity import history_of
from dashboard.answers.drains import DRAIN, DrainQuestion
from dashboard.answers.plans import obstacle_in
from dashboard.answers.run_kinds import (
    ADVICE,
    LIKELY_WAIT,
    LINT,
    PLAN,
    PREVIEW,
    WAIT_CHANGE,
    LintQuestion,
    PreviewQuestion,
)
from dashboard.answers.runs import ask
from dashboard.answers.stored_model import stored_model
from dashboard.answers.triage import renew_plans
from dashboard.models import Channel, Cluster, Concern, Grant, History, Job, KeptAnswer, Node, Token, User
from dashboard.records.periods import Period
from dashboard.records.plans import AdviceQuestion, PlanQuestion
from dashboard.records.scope import EVERYTHING
from dashboard.records.wait_changes import Subject, WaitQuestion
from dashboard.waits.new_jobs import NewJob
from integrations.cluster.yamltext import dump
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import body
from tests.dashboard.runs import work_off

OPEN, PERSON, SCOPED, ADMIN = "open", "any person, but no token", "anyone signed in", "admins"
REVIEWER = "admins and reviewers"
HTMX = {"HX-Request": "true"}
# By the route's pattern: who may use it, and the addresses to try. {ns} and {key} are tried for each team.
ROUTES = {
    "": (SCOPED, ["/"]),
    "waiting/": (SCOPED, ["/waiting/", "/waiting/?q=-", "/waiting/?mine=true&sort=queue", "/waiting/?queue=shared"]),
    "seen/": (PERSON, ["/seen/"]),
    "acknowledge/<slug:key>/": (ADMIN, ["/acknowledge/{concern}/"]),
    "acknowledge/<slug:key>/withdraw/": (ADMIN, ["/acknowledge/{concern}/withdraw/"]),
    "api/v1/concerns": (SCOPED, ["/api/v1/concerns"]),
    "manual/<slug:name>/": (SCOPED, ["/manual/commands/"]),
    "clusters/": (SCOPED, ["/clusters/"]),
    "jobs/": (SCOPED, ["/jobs/", "/jobs/?q=-", "/jobs/?outcome=preempted&from=2020-01-01"]),
    "export/jobs.csv": (SCOPED, ["/export/jobs.csv", "/export/jobs.csv?namespace={ns}"]),
    "usage/": (SCOPED, ["/usage/", "/usage/?q=-&idle=true"]),
    "api/v1/usage": (SCOPED, ["/api/v1/usage", "/api/v1/usage?namespace={ns}"]),
    "api/v1/jobs": (SCOPED, ["/api/v1/jobs", "/api/v1/jobs?namespace={ns}"]),
    "tell-me/<path:key>/": (PERSON, ["/tell-me/{key}/"]),
    "capacity/": (SCOPED, ["/capacity/", "/capacity/?by=namespace", "/capacity/?by=team", "/capacity/?by=submitter"]),
    "changes/": (SCOPED, ["/changes/", "/changes/?queue=shared&period=7d"]),
    "api/v1/changes": (SCOPED, ["/api/v1/changes", "/api/v1/changes?queue=shared"]),
    "export/capacity.csv": (SCOPED, [f"/export/capacity.csv?by={by}" for by in ("", "namespace", "team", "submitter")]),
    "export/capacity.xlsx": (SCOPED, ["/export/capacity.xlsx"]),
    "export/cost.csv": (SCOPED, ["/export/cost.csv"]),
    "capacity/why/": (SCOPED, ["/capacity/why/"]),
    "capacity/why/<uuid:run_id>/": (SCOPED, ["/capacity/why/{comparison}/"]),
    "api/v1/wait-changes": (SCOPED, ["/api/v1/wait-changes"]),
    "api/v1/wait-changes/<uuidstr:run_id>": (SCOPED, ["/api/v1/wait-changes/{comparison}"]),
    "budgets/": (SCOPED, ["/budgets/"]),
    "budgets/<int:pk>/remove/": (ADMIN, ["/budgets/1/remove/"]),
    "admin/prices/": (ADMIN, ["/admin/prices/"]),
    "admin/prices/<int:pk>/remove/": (ADMIN, ["/admin/prices/1/remove/"]),
    "plan/": (REVIEWER, ["/plan/?queue=shared"]),
    "plan/paste/": (REVIEWER, ["/plan/paste/?plan={plan}"]),
    "plan/<uuid:run_id>/": (REVIEWER, ["/plan/{plan}/"]),
    "plan/advice/": (REVIEWER, ["/plan/advice/"]),
    "plan/advice/<uuid:run_id>/": (REVIEWER, ["/plan/advice/{advice}/"]),
    "export/plans/<uuid:run_id>.csv": (REVIEWER, ["/export/plans/{plan}.csv"]),
    "api/v1/triage": (REVIEWER, ["/api/v1/triage"]),
    "api/v1/plans": (REVIEWER, ["/api/v1/plans"]),
    "api/v1/plans/<uuidstr:run_id>": (REVIEWER, ["/api/v1/plans/{plan}"]),
    "placement/": (SCOPED, ["/placement/", "/placement/?via=surprises&q=-"]),
    "admin/notifications/": (ADMIN, ["/admin/notifications/"]),
    "admin/notifications/<int:pk>/": (ADMIN, ["/admin/notifications/{channel}/"]),
    "admin/notifications/<int:pk>/remove/": (ADMIN, ["/admin/notifications/{channel}/remove/"]),
    "api/v1/placements": (SCOPED, ["/api/v1/placements"]),
    "jobs/<str:namespace>/<str:kind>/<path:name>/": (SCOPED, ["/jobs/{ns}/Job/{name}/"]),
    "advice/<path:key>/": (SCOPED, ["/advice/{key}/"]),
    "queues/": (SCOPED, ["/queues/", "/queues/?q=-"]),
    "queues/<path:name>/": (SCOPED, ["/queues/shared/", "/queues/{ns}-own/"]),
    "flavors/<path:name>/": (SCOPED, ["/flavors/a100/"]),
    "nodes/": (REVIEWER, ["/nodes/", "/nodes/?colour=use&state=unavailable"]),
    "nodes/<path:name>/": (ADMIN, ["/nodes/{node}/"]),
    "api/v1/nodes": (ADMIN, ["/api/v1/nodes"]),
    "coverage/": (SCOPED, ["/coverage/", "/coverage/?verdict=managed"]),
    "coverage/rules/": (SCOPED, ["/coverage/rules/?namespace={ns}&integration=pod"]),
    "coverage/preview/": (ADMIN, ["/coverage/preview/"]),
    "coverage/preview/<uuid:run_id>/": (ADMIN, ["/coverage/preview/{preview}/"]),
    "drain/": (ADMIN, ["/drain/"]),
    "drain/<uuid:run_id>/": (ADMIN, ["/drain/{drain}/"]),
    "fragmentation/": (REVIEWER, ["/fragmentation/"]),
    "api/v1/drain": (ADMIN, ["/api/v1/drain"]),
    "api/v1/drain/<uuidstr:run_id>": (ADMIN, ["/api/v1/drain/{drain}"]),
    "check/": (SCOPED, ["/check/"]),
    "room/": (SCOPED, ["/room/", "/room/?namespace={ns}"]),
    "api/v1/room": (SCOPED, ["/api/v1/room?namespace={ns}"]),
    "check/wait/<uuid:run_id>/": (SCOPED, ["/check/wait/{wait}/"]),
    "health/": (ADMIN, ["/health/"]),
    "export/waiting.csv": (SCOPED, ["/export/waiting.csv", "/export/waiting.csv?namespace={ns}"]),
    "export/coverage.csv": (SCOPED, ["/export/coverage.csv"]),
    "export/objects.csv": (SCOPED, ["/export/objects.csv"]),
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
    "admin/users/<int:pk>/delete/": (ADMIN, ["/admin/users/{user}/delete/"]),
    "admin/tokens/": (ADMIN, ["/admin/tokens/"]),
    "admin/confirm/": (ADMIN, ["/admin/confirm/"]),
    "admin/clusters/": (ADMIN, ["/admin/clusters/"]),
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
    "api/v1/lint": (ADMIN, ["/api/v1/lint"]),
    "api/v1/lint/<uuidstr:run_id>": (ADMIN, ["/api/v1/lint/{lint}"]),
    "api/v1/forecast": (SCOPED, ["/api/v1/forecast"]),
}
TEAMS = ("zebra", "okapi")  # each team's name is in everything that is theirs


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
    ids["node"] = Node.objects.values_list("key", flat=True).first() or "none"
    ids["channel"] = Channel.objects.get_or_create(name="someone's")[0].pk
    ids["concern"] = Concern.objects.values_list("key", flat=True).first()
    if any(f"{{{kind.name}}}" in each for each in templates for kind in (PREVIEW, DRAIN, LINT)):
        ids |= _finished_runs()
    if any(f"{{{kind.name}}}" in each for each in templates for kind in (PLAN, ADVICE)):
        ids |= _kept_answers()
    if "/" in templates or "/api/v1/triage" in templates:  # so that Overview, and jobs' pages, have their action plan
        renew_plans()
        work_off()
    if any("{wait}" in each for each in templates):
        return _waits_being_worked_out(templates[0]).items()
    if any("{comparison}" in each for each in templates):
        return _comparisons_being_worked_out(templates[0]).items()
    jobs = Job.objects.order_by("name").values_list("namespace", "name", "key")
    found = {
        each.format(ns=ns, name=name, key=key, **ids): ns if re.search("{ns|{key", each) else None
        for each in templates
        for ns, name, key in jobs
    }
    return found.items()


def _finished_runs():
    questions = {PREVIEW: PreviewQuestion("", "0.19.2"), LINT: LintQuestion("", "", "", [])}
    questions[DRAIN] = DrainQuestion("kubernetes.io/hostname", "")
    cluster = Cluster.objects.earliest("pk")
    ids = {kind.name: ask(kind, question, EVERYTHING, cluster, "someone").pk for kind, question in questions.items()}
    work_off()
    return ids


def with_hours_of_history():
    """As a plan needs, after one poll."""
    History.objects.update(began=F("began") - 7200, exact_from=0)


def _kept_answers():
    """An admin's plan that leaves no job able to start, and advice. Where nothing can be replayed, ids of nothing."""
    cluster = Cluster.objects.earliest("pk")
    if not obstacle_in(cluster) and not KeptAnswer.objects.exists():
        history = history_of(cluster)
        flavor = {"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "ResourceFlavor", "metadata": {"name": "a100"}}
        flavor["spec"] = {"nodeTaints": [{"key": "hushtaint", "effect": "NoSchedule"}]}
        period = history.began, history.through
        questions = {PLAN: PlanQuestion(*period, manifests=dump(flavor)), ADVICE: AdviceQuestion(*period, seconds=0)}
        with stored_model.use(cluster) as schedulers:
            for kind, question in questions.items():
                KeptAnswer.objects.create(
                    id=uuid4(),
                    cluster=cluster,
                    kind=kind.name,
                    asked_at=cluster.now,
                    question=msgspec.json.encode(question),
                    result=msgspec.json.encode(kind.work(schedulers, kind.load(cluster, question))),
                )
    return {"plan": uuid4(), "advice": uuid4(), **dict(KeptAnswer.objects.values_list("kind", "pk"))}


def _waits_being_worked_out(template):
    cluster = Cluster.objects.earliest("pk")
    questions = {team: NewJob(team, "main", "shared", 0, b"[]", 1, serves=False, caveats=()) for team in TEAMS}
    runs = {team: ask(LIKELY_WAIT, question, EVERYTHING, cluster, team) for team, question in questions.items()}
    return {template.format(wait=run.pk): team for team, run in runs.items()}


def _comparisons_being_worked_out(template):
    """tests/wait_changes has those that have ended."""
    cluster = Cluster.objects.earliest("pk")
    questions = {team: WaitQuestion(Subject(within=(team,)), Period(0, 1), Period(1, 2)) for team in TEAMS}
    runs = {team: ask(WAIT_CHANGE, question, EVERYTHING, cluster, team) for team, question in questions.items()}
    return {template.format(comparison=run.pk): team for team, run in runs.items()}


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
