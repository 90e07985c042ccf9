import json
import shutil
import subprocess
import sys
from functools import cache
from importlib import metadata

import pytest
import requests.certs
import yaml

from dashboard.config.clusters import configured
from dashboard.config.options import from_environment
from dashboard.config.prometheus import endpoint_of
from dashboard.config.queues import CHORES, POLLS, RUNS
from deploy import chart_rules
from tests.deploy.programs import CHART, ROOT, run, succeed
from tests.running.processes import environment

EVERYTHING = f"--values={ROOT}/tests/deploy/everything.yaml"
BOTH_MODES = pytest.mark.parametrize("flags", [(), (EVERYTHING,)], ids=["default", "everything"])


@cache
def rendered(*flags):
    text = succeed("helm", "template", "queuesight", CHART, "--namespace=tools", *flags)
    return [each for each in yaml.load_all(text, yaml.CSafeLoader) if each]


def of_kind(kind, *flags):
    return [each for each in rendered(*flags) if each["kind"] == kind]


def pods(*flags):
    templates = [each["spec"]["template"] for kind in ("Deployment", "Job") for each in of_kind(kind, *flags)]
    return {each["metadata"]["labels"]["app.kubernetes.io/component"]: each["spec"] for each in templates}


def secret_files(pod):
    sources = pod["volumes"][0]["projected"]["sources"]
    return {item["path"] for source in sources if "secret" in source for item in source["secret"]["items"]}


@BOTH_MODES
def test_lint_passes(flags):
    succeed("helm", "lint", "--strict", CHART, *flags)


def test_the_chart_has_the_programs_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == metadata.version("queuesight")


def test_the_rules_follow_what_is_read():
    assert chart_rules.PATH.read_text() == chart_rules.text(), "Run: python deploy/chart_rules.py"


def test_by_default_there_is_only_the_cluster_role():
    [role] = of_kind("ClusterRole")
    assert role["rules"] == yaml.safe_load(chart_rules.text())["cluster"]
    assert of_kind("Role") == []
    [config] = of_kind("Role", "--set=rbac.yunikorn.enabled=true")
    assert "services/proxy" not in json.dumps(config)


def test_every_role_only_reads_and_never_a_secret():
    roles = of_kind("ClusterRole", EVERYTHING) + of_kind("Role", EVERYTHING)
    rules = [rule for role in roles for rule in role["rules"]]
    resources = {name for rule in rules for name in rule["resources"]}
    assert {"rolebindings", "trainings", "services/proxy"} <= resources
    assert ("secrets" in resources, "*" in json.dumps(rules)) == (False, False)
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert all(rule.get("resourceNames") for rule in rules if {"configmaps", "services/proxy"} & {*rule["resources"]})


@BOTH_MODES
def test_pods_are_restricted_and_leave_the_uid_open(flags):
    assert len(pods(*flags)) == (6 if flags else 1)
    for pod in pods(*flags).values():
        wanted = {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}, "fsGroup": 10001}
        assert (pod["securityContext"], pod["enableServiceLinks"]) == (wanted, False)
        for container in (*pod.get("initContainers", ()), *pod["containers"]):
            assert container["securityContext"] == {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            }


def test_openshift_chooses_the_group():
    assert "fsGroup" not in pods("--api-versions=security.openshift.io/v1")["web"]["securityContext"]


def test_only_the_pod_that_polls_has_credentials_for_a_cluster():
    found = pods(EVERYTHING)
    assert [name for name, pod in found.items() if pod["automountServiceAccountToken"]] == ["worker"]
    assert {name: secret_files(pod) for name, pod in found.items()} == {
        "web": {"admin-password", "database-url", "metrics-token", "oidc-ca", "oidc-client-secret", "secret-key"},
        "worker": {"database-url", "redis-url", "secret-key", "kubeconfigs/east"},
        "runs": {"database-url", "redis-url"},
        "chores": {"database-url", "redis-url", "secret-key", "prometheus/east/token"},
        "beat": {"redis-url"},
        "migration": {"database-url", "secret-key"},
    }
    assert pods()["web"]["automountServiceAccountToken"]


def test_a_new_image_gets_a_new_job_for_which_the_others_wait():
    digest = f"sha256:{'0' * 64}"
    [before], [after] = of_kind("Job", EVERYTHING), of_kind("Job", EVERYTHING, f"--set=image.digest={digest}")
    assert before["metadata"]["name"] != after["metadata"]["name"]
    assert after["spec"]["template"]["spec"]["containers"][0]["image"] == f"queuesight@{digest}"
    for name in ("web", "worker", "runs", "chores"):
        assert pods(EVERYTHING)[name]["initContainers"][0]["command"] == ["queuesight", "migrate", "--wait"]


def test_each_queue_has_workers_of_its_own_even_with_the_values_of_an_earlier_release():
    for flags in ((), ("--set=runs=null,chores=null",)):
        commands = {name: pod["containers"][0]["command"] for name, pod in pods(EVERYTHING, *flags).items()}
        queues = {name: words[words.index("--queues") + 1] for name, words in commands.items() if "--queues" in words}
        assert queues == {"worker": POLLS, "runs": RUNS, "chores": CHORES}


def test_the_migration_job_waits_for_postgres_and_never_gives_up():
    [job] = of_kind("Job", EVERYTHING)
    pod = job["spec"]["template"]["spec"]
    assert pod["containers"][0]["command"] == ["queuesight", "migrate", "--wait-for-database"]
    assert job["spec"]["backoffLimit"] == 2**31 - 1
    assert "activeDeadlineSeconds" not in job["spec"]
    assert pod["restartPolicy"] == "OnFailure"  # or each try would leave a pod behind


def test_the_url_gives_both_routes_their_host_and_path():
    [ingress], [route] = of_kind("Ingress", EVERYTHING), of_kind("HTTPRoute", EVERYTHING)
    [rule] = ingress["spec"]["rules"]
    assert [rule["host"]] == route["spec"]["hostnames"] == ["tools.example.com"]
    assert rule["http"]["paths"][0]["path"] == route["spec"]["rules"][0]["matches"][0]["path"]["value"] == "/queuesight"


SHOW_SETTINGS = """
from dashboard import settings as s
import json
print(json.dumps([
    s.PATH_PREFIX, s.POLL_SECONDS, s.HISTORY_DAYS, s.HISTORY_MONTHS, s.REQUESTS_PER_MINUTE, s.TEAM_LABEL, s.SHOW_TEAMS,
    s.ADMIN_CONTACT, s.CLUSTER_NAME, s.IDLE_MINUTES,
    s.CONVENTIONS.role_bindings, s.CONVENTIONS.group_label, s.CONVENTIONS.submitter_key,
    s.FIRST_ADMIN_PASSWORD, s.METRICS_TOKEN, s.SECRET_KEY, s.DATABASES["default"]["NAME"], vars(s.PROVIDER),
    {name: [each[key] for key in ("in_cluster", "kubeconfig", "kueue_version", "multikueue_name")]
     for name, each in s.CLUSTERS.items()},
]))
"""


def test_the_program_reads_each_value_as_it_was_given(tmp_path):
    pod = pods(EVERYTHING)["web"]
    files = {name: text for each in of_kind("ConfigMap", EVERYTHING) for name, text in each["data"].items()}
    (tmp_path / "clusters.yaml").write_text(files["clusters.yaml"])
    for name in secret_files(pod):
        (tmp_path / name).write_text("postgres://db/stored\n" if name == "database-url" else f"{name * 5}\n")
    shutil.copy(requests.certs.where(), tmp_path / "oidc-ca")
    env = {
        each["name"]: each["value"].replace("$$", "$").replace("/etc/queuesight", str(tmp_path))
        for each in pod["containers"][0]["env"]
    }
    shown = subprocess.check_output([sys.executable, "-c", SHOW_SETTINGS], env=environment(**env), cwd=ROOT)

    *plain, provider, clusters = json.loads(shown)
    assert plain == [
        *("/queuesight", 2, 7, 13, 2000000, "example.com/team", True, 'the "platform" team: #help, $(HOME)', "hub"),
        *(90, True, "example.com/group", "example.com/user"),
        *("admin-password" * 5, "metrics-token" * 5, "secret-key" * 5, "stored"),
    ]
    assert [*provider.values()] == [
        *("https://id.example.com", "12345", "oidc-client-secret" * 5, "Example", ["openid", "groups"], "sub", "teams"),
        *([], ["finance", "capacity planning", "CN=R&D,DC=example,DC=com"], "oidc:", "oidc:"),
        *("oid", str(tmp_path / "oidc-ca")),
    ]
    assert clusters == {
        "hub": [True, "", "0.19.2", "hub"],
        "east": [False, "/etc/queuesight/kubeconfigs/east", "", "worker-east"],
    }


def test_a_clusters_prometheus_is_read_as_it_was_given(tmp_path):
    files = {name: text for each in of_kind("ConfigMap", EVERYTHING) for name, text in each["data"].items()}
    (tmp_path / "clusters.yaml").write_text(files["clusters.yaml"])
    clusters = configured({**from_environment(), "clusters": str(tmp_path / "clusters.yaml")}, "")
    east = endpoint_of(clusters["east"])
    assert (east.url, east.matchers) == ("https://mimir.example.com/prometheus", ('cluster="east"',))
    assert east.extra_headers == {"X-Scope-Orgid": "research", "X-Team": "ops"}
    assert (east.token.file, clusters["hub"]["prometheus_url"]) == ("/etc/queuesight/prometheus/east/token", "")


def refusal(settings):
    done = run("helm", "template", "queuesight", CHART, f"--set={settings}")
    assert done.returncode == 1
    return done.stderr


def test_the_schema_names_each_wrong_value():
    wrong = {
        "mode=mysql": "/mode",
        "url=tools.example.com": "/url",
        "replicaCount=2": "replicaCount",
        "settings.pollSecs=5": "pollSecs",
        "settings.pollSeconds=0": "/settings/pollSeconds",
        "settings.groupLabel=group=vision": "/settings/groupLabel",
        "image.repository=queuesight:1": "/image/repository",
        "clusters[0].name=East": "/clusters/0/name",
        "secrets.adminPassword=hunter2": "/secrets/adminPassword",
        "secrets.secretKey=null": "secretKey",
        "persistence.size=ten": "/persistence/size",
        "web.resources.limits.memory=4GB": "/web/resources/limits/memory",
        "podSecurityContext.runAsUser=0": "/podSecurityContext/runAsUser",
        "rbac.extraResources[0].apiGroup=": "/rbac/extraResources/0/apiGroup",
        "rbac.extraResources[0].resource=*": "/rbac/extraResources/0/resource",
    }
    said = refusal(",".join(wrong))
    assert [name for name in wrong.values() if name not in said] == []
    assert "hunter2" not in said


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ("mode=postgres", "secrets.databaseUrl.name must"),
        ("secrets.databaseUrl.name=postgres", "mode must"),
        ("ingress.enabled=true", "url must"),
        ("url=http://example.com,ingress.tlsSecret=tls", "url must start with https"),
        ("url=http://example.com,httpRoute.enabled=true", "httpRoute.parentRefs"),
        ("serviceMonitor.enabled=true", "secrets.metricsToken.name"),
        ("oidc.clientId=queuesight", "oidc.issuer"),
        ("secrets.oidcCa.name=corp-ca", "oidc.issuer"),
        ("settings.passwords=false", "settings.passwords"),
        ("serviceAccount.create=false", "serviceAccount.name"),
        ("rbac.yunikorn.proxy=true", "rbac.yunikorn.enabled"),
        ("clusters[0].name=east", "clusters[0] must"),
        ("clusters[0].name=a,clusters[0].inCluster=true,clusters[0].context=b", "clusters[0].context"),
        ("clusters[0].name=a,clusters[0].inCluster=true,clusters[1].name=a", "clusters[1].name"),
    ],
)
def test_values_that_are_wrong_together_are_named(settings, named):
    assert named in refusal(settings)


def test_the_release_workflow_passes_actionlint():
    succeed("actionlint", ".github/workflows/release.yml")
