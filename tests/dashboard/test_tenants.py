import re
from datetime import UTC, datetime

import pytest
from django.test import Client

from dashboard.access.accounts import admit_first_admin
from dashboard.access.credentials import create_token
from dashboard.config.identity import Provider
from dashboard.demo.cluster import build
from dashboard.models import AuditEntry, Grant, Token, User
from integrations.cluster.bindings import BINDINGS, CLUSTER_BINDINGS, CLUSTER_ROLES, ROLES
from integrations.cluster.errors import QueuesightError
from integrations.kueue.jobs.frameworks import JOB
from integrations.members import Conventions
from tests.clusters import GPU, cluster
from tests.dashboard.reading import body, csv_rows, text


def session_of(user):
    client = Client()
    client.force_login(user)
    return client


def from_provider(identity="grace@example.com", groups=()):
    return User.objects.create_user(f"sso:{identity}", identity=identity, provider_groups=list(groups))


def namespaces_of(client):
    return {row["namespace"] for row in client.get("/api/v1/coverage?integration=pod").json()["results"]}


@pytest.fixture
def provider(settings):
    settings.PROVIDER = Provider(
        "https://id.example", "queuesight", admin_groups=("ops",), reviewer_groups=("finance",), group_prefix="oidc:"
    )


@pytest.mark.slow
def test_home_says_what_is_happening_who_acts_and_how_much_room_there_is(demo, tenant, settings):
    settings.ADMIN_CONTACT = "#gpu-help"
    shown = text(tenant("language", "compilers").get("/"))
    assert "4 jobs are waiting. 2 jobs will not start until their owners change something." in shown
    assert "1 job needs an admin. Ask #gpu-help." in shown
    assert "language GPUs on h100 32 16 0 0" in shown
    assert "A job here is queued if it has the label" in shown


def test_a_tenant_is_told_only_that_an_admin_must_act(demo, tenant):
    [row] = tenant("compilers").get("/api/v1/why?name=rocm-kernels").json()["waiting"]
    assert row["summary"] == "compilers admits nothing, because its hardware type mi300 does not exist."
    assert (row["nextStep"].endswith("Ask an admin."), row["fixes"]) == (True, [])


def test_someone_with_no_namespace_is_told_whom_to_ask(demo, settings):
    settings.ADMIN_CONTACT = "#gpu-help"
    assert "Ask #gpu-help to grant you one" in text(session_of(User.objects.create_user("new")).get("/"))


def test_a_removed_grant_stops_working_on_the_next_request_for_tokens_too(demo, admin):
    user = User.objects.create_user("lin")
    clients = [session_of(user), Client(headers={"Authorization": f"Bearer {create_token(None, 1, user=user)}"})]
    admin.post(f"/admin/users/{user.pk}/", {"namespaces": "vision, speech"})
    assert [namespaces_of(client) for client in clients] == [{"vision", "speech"}] * 2

    admin.post(f"/admin/users/{user.pk}/", {"remove": "speech"})
    assert [namespaces_of(client) for client in clients] == [{"vision"}] * 2

    admin.post(f"/admin/users/{user.pk}/", {"role": "tenant"})  # and not active
    assert [client.get("/api/v1/waiting").status_code for client in clients] == [401, 401]


@pytest.mark.usefixtures("provider")
def test_groups_give_namespaces_by_label_and_roles_by_setting(demo):
    assert namespaces_of(session_of(from_provider("a", ["vision", "no-such"]))) == {"vision"}
    assert session_of(from_provider("b", ["ops"])).get("/health/").status_code == 200
    assert session_of(from_provider("c", ["finance"])).get("/flavors/h100/").status_code == 200
    assert namespaces_of(session_of(User.objects.create_user("local", provider_groups=["vision"]))) == set()


def with_bindings():
    builder = cluster("a100")
    lists = {"apiGroups": ["kueue.x-k8s.io"], "resources": ["workloads"], "verbs": ["list"]}
    builder.add(CLUSTER_ROLES, "viewer", rules=[lists])
    builder.add(CLUSTER_ROLES, "everything", rules=[{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}])
    cases = {
        "by-group": ("ClusterRole", "viewer", "Group", "oidc:ml"),
        "by-user": ("Role", "own", "User", "grace@example.com"),
        "without-prefix": ("ClusterRole", "viewer", "Group", "ml"),
        "get-only": ("Role", "own", "Group", "oidc:ml"),
        "one-object": ("Role", "own", "Group", "oidc:ml"),
        "no-role": ("Role", "viewer", "Group", "oidc:ml"),
        "account": ("ClusterRole", "viewer", "ServiceAccount", "grace@example.com"),
    }
    for name, (kind, role, subject, who) in cases.items():
        builder.namespace(name)
        changed = {"get-only": {"verbs": ["get"]}, "one-object": {"resourceNames": ["x"]}}.get(name, {})
        builder.add(ROLES, "own", name, rules=[{**lists, **changed}])
        builder.add(
            BINDINGS, "binding", name, roleRef={"kind": kind, "name": role}, subjects=[{"kind": subject, "name": who}]
        )
    subjects = [{"kind": "User", "name": name} for name in ("system:admin", "root@example.com")]
    builder.add(CLUSTER_BINDINGS, "admins", roleRef={"kind": "ClusterRole", "name": "everything"}, subjects=subjects)
    return builder


@pytest.mark.usefixtures("provider")
def test_role_bindings_give_namespaces_only_when_switched_on_and_readable(serve, settings):
    served, grace = serve(with_bindings()), session_of(from_provider(groups=["ml"]))
    assert namespaces_of(grace) == set()
    assert not any("rbac.authorization" in path for _, path, _ in served.api.requests)

    settings.CONVENTIONS = Conventions(role_bindings=True)
    served.poll()
    assert namespaces_of(grace) == {"by-group", "by-user"}
    assert "kube-system" in namespaces_of(session_of(from_provider("root@example.com")))
    assert namespaces_of(session_of(from_provider("system:admin"))) == set()

    served.api.fail("/rolebindings", 403)
    served.poll()
    assert namespaces_of(grace) == set()


@pytest.mark.usefixtures("provider")
def test_my_jobs_are_those_marked_with_my_name_by_label_or_annotation(serve, settings):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 0}})
    marks = {
        "by-label": ("labels", "Grace"),
        "by-annotation": ("annotations", "grace@example.com"),
        "theirs": ("labels", "lin"),
    }
    for name, (field, value) in marks.items():
        builder.job("vision", name, {GPU: 1}).owner["metadata"].setdefault(field, {})["corp.example/owner"] = value
    served, user = serve(builder), from_provider()
    Grant.objects.create(user=user, namespace="vision")
    settings.CONVENTIONS = Conventions(submitter_key="corp.example/owner")

    served.poll()

    assert {row["name"] for row in csv_rows(session_of(user).get("/export/waiting.csv?mine=true"))} == {
        "by-label",
        "by-annotation",
    }
    assert "Only mine (2)" in text(session_of(user).get("/"))


def test_an_admin_adds_a_user_who_signs_in_by_link(demo, admin, client):
    added = admin.post("/admin/users/add/", {"username": "lin", "role": "tenant", "namespaces": "ads"}, follow=True)
    client.post(added.context["secret"].removeprefix("http://127.0.0.1:8000"))
    assert namespaces_of(client) == {"ads"}


@pytest.mark.parametrize(
    ("path", "sent", "expected"),
    [
        ("/admin/users/add/", {"username": "sso:x", "role": "admin"}, "Enter a valid username"),
        ("/admin/users/add/", {"username": "ada", "role": "tenant"}, "already exists"),
        ("/admin/users/{me}/", {"namespaces": "<b>Vision</b>"}, "“<b>Vision</b>” is not a namespace's name"),
        ("/admin/users/{me}/", {"role": "tenant", "is_active": "on"}, "Another admin must change your own role"),
        ("/admin/tokens/", {"name": "x", "days": 1, "role": "tenant"}, "needs at least one"),
        ("/account/", {"name": "x", "days": 9999}, "Ensure this value is less than or equal to 365"),
    ],
)
def test_a_wrong_form_names_the_fault_and_changes_nothing(admin, path, sent, expected):
    response = admin.post(path.format(me=User.objects.get().pk), sent)
    assert (response.status_code, expected in text(response), "<b>" in body(response)) == (400, True, False)
    assert (User.objects.get().role, Token.objects.count(), Grant.objects.count()) == ("admin", 0, 0)


def test_anyone_makes_and_revokes_their_own_tokens_only(demo):
    lin, other = (session_of(User.objects.create_user(name)) for name in ("lin", "other"))
    secret = lin.post("/account/", {"name": "laptop", "days": 7}, follow=True).context["secret"]
    script, revoke = Client(headers={"Authorization": f"Bearer {secret}"}), f"/tokens/{Token.objects.get().pk}/revoke/"
    assert secret not in body(lin.get("/account/"))
    assert (other.post(revoke).status_code, script.post(revoke).status_code) == (404, 404)
    assert script.get("/api/v1/queues").status_code == 200
    lin.post(revoke)
    assert script.get("/api/v1/queues").status_code == 401


def test_an_admin_views_as_a_user_under_a_banner_and_comes_back(demo, admin):
    user = User.objects.create_user("lin")
    Grant.objects.create(user=user, namespace="ads")
    admin.post("/view-as/", {"user": user.pk})
    assert "You are seeing what lin sees." in text(admin.get("/"))
    assert namespaces_of(admin) == {"ads"}
    admin.post("/view-as/stop/")
    assert admin.get("/health/").status_code == 200


def test_the_audit_log_has_sign_ins_grants_tokens_and_exports(serve, admin, client):
    serve(build(datetime.now(UTC)))
    client.post("/sign-in/", {"username": "my secret password", "password": "x"})
    client.post("/sign-in/", {"username": "ada", "password": "correct horse"})
    client.post(f"/admin/users/{User.objects.get().pk}/", {"namespaces": "ads"})
    secret = client.post("/account/", {"name": "<i>ci</i>", "days": 1}, follow=True).context["secret"]
    Client(headers={"Authorization": f"Bearer {secret}"}).get("/export/waiting.csv?namespace=ads")

    entries = list(AuditEntry.objects.order_by("pk").values_list("action", "actor"))
    assert [action for action, _ in entries] == [
        "sign-in-failed",
        "signed-in",
        "granted",
        "token-made",
        "token-used",
        "exported",
    ]
    assert (entries[0][1], entries[-1][1].startswith("ada, by token")) == ("someone", True)
    shown = admin.get("/admin/audit/?action=exported")
    assert "/export/waiting.csv?namespace=ads" in text(shown)
    assert "<i>" not in body(shown)


@pytest.mark.django_db
def test_the_first_admin_can_be_given_by_setting_and_is_set_only_once(settings):
    settings.FIRST_ADMIN_PASSWORD = "short"
    with pytest.raises(QueuesightError, match="QUEUESIGHT_ADMIN_PASSWORD"):
        admit_first_admin()
    for settings.FIRST_ADMIN_PASSWORD in ("a long enough one", "a later, different one"):
        assert admit_first_admin() is None
    assert User.objects.get(username="admin", role="admin").check_password("a long enough one")


def test_a_token_is_never_wider_than_it_looks(demo, admin):
    limited = admin.post("/admin/tokens/", {"name": "x", "days": 1, "role": "admin", "namespaces": "search"})
    admin.post("/view-as/", {"namespaces": "search"})
    borrowed = admin.post("/account/", {"name": "x", "days": 1})
    assert (limited.status_code, borrowed.status_code, Token.objects.count()) == (400, 409, 0)


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("/export/waiting.csv?namspace=ads", "namspace"),
        ("/export/waiting.csv?mine=banana", "mine"),
        ("/export/coverage.csv?integration=nope", "integration"),
        ("/api/v1/coverage?integration=nope", "integration"),
    ],
)
def test_a_mistaken_filter_is_named(demo, admin, path, named):
    response = admin.get(path)
    assert (response.status_code, named in body(response)) == (400, True)


def test_mine_can_be_switched_off(demo, admin):
    assert body(admin.get("/export/waiting.csv?mine=0")) == body(admin.get("/export/waiting.csv"))


def test_with_several_namespaces_one_must_be_named(demo, tenant):
    response = tenant("search", "speech").get("/api/v1/why?name=embed-refresh")
    assert (response.status_code, "You have search and speech" in response.json()["detail"]) == (400, True)


def test_a_queue_that_only_borrows_gpus_shows_them(serve, tenant):
    builder = cluster("a100")
    builder.team("owners", {"a100": {GPU: 8, "cpu": 8}}, cohort="all")
    builder.team("guests", {"a100": {GPU: 0, "cpu": 8}}, cohort="all")
    serve(builder)
    assert re.search("guests GPUs on a100 [^0-9]*0 0 0 8", text(tenant("guests").get("/")))


@pytest.mark.parametrize("owner_exists", [True, False])
def test_an_owner_in_another_namespace_joins_nothing_of_the_two_teams(serve, tenant, owner_exists):
    builder = cluster("a100")
    for team in ("vision", "speech"):
        builder.team(team, {"a100": {GPU: 8}})
    own, other = builder.job("vision", "okapi", {GPU: 16}), builder.job("speech", "zebra", {GPU: 16})
    served = serve(builder)
    [reference] = own.workload["metadata"]["ownerReferences"]
    other.workload["metadata"]["ownerReferences"] = [reference | {"name": "zebra"}]
    if not owner_exists:
        builder.items[JOB.resource.name].remove(own.owner)

    for _ in range(2):  # the second poll builds on the first
        served.poll()
        for team, name in (("vision", "okapi"), ("speech", "zebra")):
            rows = tenant(team).get("/api/v1/waiting").json()["results"]
            assert {(row["namespace"], row["name"]) for row in rows} == {(team, name)}
            assert [name in row["workload"] for row in rows if row["workload"]] == [True]
