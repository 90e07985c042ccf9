import json
from pathlib import Path

import pytest
import yaml

from dashboard.cli import main, printing
from integrations.cluster.yamltext import dump
from tests.clusters import GPU, cluster, job_manifest
from tests.fake_api import FakeApi


@pytest.fixture
def run(capsys):
    def call(*arguments):
        try:
            code = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        captured = capsys.readouterr()
        return code, captured.out, captured.err

    return call


@pytest.fixture
def kubeconfig(tmp_path):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "first", {GPU: 6}, on="a100")
    builder.job("vision", "second", {GPU: 4}, says="[bold]not markup\x1b[2J")
    with FakeApi(builder) as api:
        yield api.kubeconfig(tmp_path / "kubeconfig", namespace="vision")


def test_inspect_prints_one_json_document(run, kubeconfig):
    code, out, err = run("inspect", "--kubeconfig", kubeconfig, "--output", "json")
    [row] = json.loads(out)["waiting"]
    assert (code, err) == (0, "")
    assert (row["name"], row["cause"], row["position"], row["fixes"]) == ("second", "quota-exhausted", 1, [])
    assert row["shortfalls"] == [{"flavor": "a100", "resource": GPU, "missing": 2}]


def test_inspect_works_out_fixes_on_request(run, kubeconfig):
    [row] = json.loads(run("inspect", "--kubeconfig", kubeconfig, "--fixes", "-o", "json")[1])["waiting"]
    assert {fix["who"] for fix in row["fixes"]} == {"owner", "admin"}


@pytest.mark.parametrize("output", ["text", "json"])
def test_inspect_says_when_the_search_for_fixes_was_cut_short(run, kubeconfig, monkeypatch, output):
    command = ("inspect", "--kubeconfig", kubeconfig, "--fixes", "-o", output)
    assert "ran out of time" not in run(*command)[1]
    monkeypatch.setattr("integrations.kueue.whatif.trial.TRIAL_SECONDS", 0)
    assert "ran out of time" in run(*command)[1]


def test_inspect_prints_tables(run):
    code, out, _ = run("inspect", "--demo")
    assert code == 0
    for expected in (
        "Waiting: 38",
        "Kueue v0.19.2 and YuniKorn 1.5.1",
        "language/pretrain-70b",
        "Owner must act",
        "PyTorchJob ads/legacy-ranker",
        "critical: objects-stranded",
    ):
        assert expected in out


def test_a_recording_stands_in_for_the_cluster(run, kubeconfig, tmp_path):
    file = tmp_path / "cluster.json.gz"
    assert run("record", "--kubeconfig", kubeconfig, "-o", file)[0] == 0
    live, recorded = (
        json.loads(run("inspect", *source, "-o", "json")[1])
        for source in (("--kubeconfig", kubeconfig), ("--recording", file))
    )
    assert {**live, "readAt": ""} == {**recorded, "readAt": ""}


def test_why_uses_the_contexts_namespace_and_keeps_cluster_text_from_the_terminal(run, kubeconfig):
    code, out, _ = run("why", "--kubeconfig", kubeconfig, "job/second")
    assert code == 0
    assert "Needs 4 GPUs on a100; 2 are free" in out
    assert "[bold]not markup" in out
    assert "\x1b" not in out


@pytest.mark.parametrize(
    ("namespace", "name", "expected"),
    [
        ("assistant", "chat-api", "Needs 4 GPUs on l4"),
        ("assistant", "po/chat-api-7d9c5b-0", "It is admitted on l4."),
        ("vision", "jobs.batch/detector-v9", "Why this flavor"),
        ("ads", "legacy-ranker", "Runs at once, outside quota."),
        ("cert-manager", "cert-manager-webhook-5f6d-0", "Deployment cert-manager/cert-manager-webhook: ignored"),
    ],
)
def test_why_finds_a_job_by_any_of_its_names(run, namespace, name, expected):
    assert expected in run("why", "--demo", "-n", namespace, name)[1]


def test_forecast_and_preview_print_sentences(run, kubeconfig, tmp_path):
    file = tmp_path / "job.yaml"
    file.write_text(dump(job_manifest("vision", {GPU: 2})))
    assert "It would be admitted to vision on a100" in run("forecast", "--kubeconfig", kubeconfig, "-f", file)[1]
    assert "would refuse to start" in run("preview", "--demo", "--to-version", "0.14.8")[1]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["inspect"], "There is no kubeconfig"),
        (["serve"], "There is no kubeconfig"),
        (["inspect", "--recording", __file__], "is damaged"),
        (["inspect", "--demo", "--in-cluster"], "not allowed with"),
        (["inspect", "--demo", "--kueue-version", "latest"], "such as 0.19.2"),
        (["serve", "--demo", "--port", "http"], "--port: must be a whole number"),
        (["why", "--demo", "rlhf-13b"], "Try -n language."),
        (["why", "--demo", "-n", "language", "rlhf13b"], "Did you mean rlhf-13b?"),
        (["forecast", "--demo", "-f", "missing.yaml"], "Cannot read missing.yaml"),
        (["preview", "--demo"], "nothing to preview"),
        (["record", "--demo", "-o", "/no/such/folder/x.gz"], "Cannot write"),
        (["token"], "--admin"),
        (["token", "--admin", "--name", "\udcff"], "not UTF-8"),
        (["token", "--namespace", "a,b"], "must be one namespace's name"),
    ],
)
def test_bad_input_gets_a_short_message(run, arguments, expected):
    code, out, err = run(*arguments)
    assert (code != 0, out) == (True, "")
    assert expected in err
    assert len(err.splitlines()) <= 2


def test_a_wrong_variable_is_named(run, monkeypatch):
    monkeypatch.setenv("QUEUESIGHT_POLL_SECONDS", "soon")
    assert "QUEUESIGHT_POLL_SECONDS must be a whole number" in run("serve", "--demo")[2]


def test_the_shipped_role_is_the_readers_own_and_only_reads(run):
    printed = run("rbac")[1]
    assert printed == (Path(__file__).parents[1] / "deploy/rbac.yaml").read_text()
    [rules] = [each["rules"] for each in yaml.safe_load_all(printed) if each["kind"] == "ClusterRole"]
    assert {verb for rule in rules for verb in rule["verbs"]} == {"get", "list", "watch"}
    assert not {"*", "secrets"} & {name for rule in rules for name in (*rule["resources"], *rule["apiGroups"])}


def test_a_secret_in_a_bundle_is_not_sent_to_the_server(run, tmp_path, monkeypatch):
    sent, bundle = [], tmp_path / "bundle.yaml"
    secret = {"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "hunter2"}}
    secret["metadata"] = {"name": "db", "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "hunter2"}}
    bundle.write_text(f"{dump(secret)}---\n{dump(job_manifest('vision', {GPU: 1}))}")
    monkeypatch.setattr("dashboard.cli.remote.ask", lambda *_, body: sent.append(body["manifests"]) or {})
    run("forecast", "--server", "http://127.0.0.1", "-n", "vision", "-f", str(bundle), "-o", "json")
    assert ("probe" in sent[0], "hunter2" in sent[0]) == (True, False)


@pytest.mark.parametrize("part", ["config", "proxy"])
def test_yunikorns_roles_are_shipped_apart_and_only_one_opens_the_proxy(run, part):
    printed = run("rbac", "--yunikorn", part)[1]
    assert printed == (Path(__file__).parents[1] / f"deploy/rbac-yunikorn-{part}.yaml").read_text()
    assert ("services/proxy" in printed) == (part == "proxy")
    assert "services/proxy" not in run("rbac")[1]


def test_an_answer_of_unknown_age_is_given_only_as_json(run, monkeypatch):
    monkeypatch.setenv("QUEUESIGHT_TOKEN", "qs_any")
    with FakeApi(cluster()) as older_server:
        older_server.intercept = lambda *_: (200, {"waiting": [], "others": []})
        question = ("why", "train", "-n", "vision", "--server", older_server.url)

        code, _, error = run(*question)
        assert (code, "Upgrade it" in error) == (1, True)
        assert run(*question, "-o", "json")[0] == 0


@pytest.mark.parametrize("count", [0, 1, printing.JSON_ROWS_AT_ONCE, printing.JSON_ROWS_AT_ONCE + 1])
def test_rows_that_are_made_one_by_one_are_printed_as_a_list(capsys, count):
    printing.print_json({"rows": iter(range(count)), "after": {}})
    assert json.loads(capsys.readouterr().out) == {"rows": list(range(count)), "after": {}}
