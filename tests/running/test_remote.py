"""The API of a running server, as the commands and schemathesis use it."""

import json
import subprocess

import pytest

from integrations.cluster.yamltext import dump
from tests.clusters import GPU, job_manifest
from tests.lint.manifests import JOB, LOCAL_QUEUE, SECRET, SETUP, joined, line_with, slipped
from tests.running.processes import eventually, fetch, free_port, output, serving

pytestmark = pytest.mark.slow
GONE = LOCAL_QUEUE.replace("vision", "search")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("remote"), "--demo") as process:
        process.token = output(["queuesight", "token", "--namespace", "search"], process.env)
        yield process


def run(server, *command, **variables):
    env = {**server.env, "QUEUESIGHT_SERVER": server.url, "QUEUESIGHT_TOKEN": server.token, **variables}
    return subprocess.run(command, env=env, cwd=server.log.parent, capture_output=True, text=True, check=False)


def test_why_and_forecast_ask_the_server_also_as_a_kubectl_plugin(server):
    said = run(server, "kubectl-queuesight", "why", "embed-refresh").stdout
    assert "Needs 4 GPUs on l4; 2 are free" in said
    assert "Other teams hold 14 GPUs in all." in said
    assert "Admin:" not in said
    (server.log.parent / "job.yaml").write_text(dump(job_manifest("search", {GPU: 2})))
    done = run(
        server, "queuesight", "forecast", "-f", "job.yaml", "--server", server.url, "-o", "json", QUEUESIGHT_SERVER=""
    )
    assert json.loads(done.stdout)["forecasts"][0]["outcome"] == "admitted"
    assert run(server, "kubectl-queuesight", "--help").stdout.startswith("usage: kubectl queuesight")


@pytest.mark.parametrize(("gpus", "status"), [(2, 0), (640, 1)])
def test_fail_on_goes_by_the_answer_of_the_server(server, gpus, status):
    (server.log.parent / "job.yaml").write_text(dump(job_manifest("search", {GPU: gpus})))
    done = run(server, "queuesight", "forecast", "-f", "job.yaml", "--fail-on", "error")
    assert (done.returncode, done.stderr) == (status, "")


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "You can see no job"),
        ({"QUEUESIGHT_TOKEN": "qs_wrong"}, "wrong, expired or revoked"),
        ({"QUEUESIGHT_TOKEN": ""}, "Set QUEUESIGHT_TOKEN"),
        ({"QUEUESIGHT_SERVER": "queuesight.example"}, "must look like"),
        ({"QUEUESIGHT_SERVER": "http://["}, "Check the address"),
        ({"QUEUESIGHT_SERVER": "http://127.0.0.1:{closed}"}, "Cannot reach"),
        ({"QUEUESIGHT_SERVER": "{url}/elsewhere"}, "not as Queuesight does"),
    ],
)
def test_a_failure_is_one_line(server, variables, expected):
    filled = {name: value.format(closed=free_port(), url=server.url) for name, value in variables.items()}
    done = run(server, "queuesight", "why", "-n", "vision", "ablation-depth", **filled)
    assert (done.returncode, len(done.stderr.splitlines()), expected in done.stderr) == (1, 1, True)


def test_the_api_keeps_to_its_description_and_never_fails(server):
    token = output(["queuesight", "token", "--admin"], server.env)
    checks = "not_a_server_error,status_code_conformance,response_schema_conformance,content_type_conformance"
    options = ("--checks", checks, "--max-examples", "40", "--generation-deterministic", "--no-color")
    options += ("--request-timeout", "60")  # a lint waits its turn behind the plans that this asks for
    done = run(
        server,
        "schemathesis",
        "run",
        f"{server.url}/api/v1/openapi.json",
        "-H",
        f"Authorization: Bearer {token}",
        *options,
    )
    assert done.returncode == 0, done.stdout[-6000:]
    paths = json.loads(fetch(f"{server.url}/api/v1/openapi.json", token))["paths"]
    assert f"Tested: {sum(map(len, paths.values()))}" in done.stdout


def test_a_servers_refusal_is_put_at_the_line_of_the_file(server):
    text = "# Two jobs.\n" + joined(JOB, slipped(JOB, "resources", "resouces")).replace("vision", "search")
    (server.log.parent / "job.yaml").write_text(text)
    done = run(server, "queuesight", "forecast", "-f", "job.yaml")
    assert (done.returncode, done.stdout.count("Job search/train")) == (1, 1)
    assert done.stderr.startswith(f"queuesight: job.yaml, line {line_with(text, 'resouces')} ")


def test_lint_gets_from_a_server_what_it_would_work_out_itself(server):
    team = joined(SETUP, JOB, SECRET).replace("vision", "new").replace("speech", "newer")
    silenced = slipped(team, "768Gi", "768  # queuesight: ignore memory-without-unit")
    files = {"new/team.yaml": slipped(silenced, "768Gi", "768"), "new/broken.yaml": "a: [", "old/gone.yaml": GONE}
    for name, text in files.items():
        (server.log.parent / name).parent.mkdir(exist_ok=True)
        (server.log.parent / name).write_text(text)
    command = ("queuesight", "lint", "new", "--base", "old", "-o", "json")
    admin = output(["queuesight", "token", "--admin"], server.env)
    remote = json.loads(run(server, *command, "--server", server.url, QUEUESIGHT_TOKEN=admin).stdout)
    local = json.loads(run(server, *command, "--demo").stdout)

    def places(document, section):
        return [(row["file"], row["line"], row.get("code")) for row in document[section]]

    assert places(remote, "problems") == places(local, "problems")
    assert {"unreadable", "memory-without-unit", "blocks-jobs"} <= {row["code"] for row in remote["problems"]}
    assert (places(remote, "forecasts"), remote["silenced"]) == (places(local, "forecasts"), 1)

    refused = run(server, *command, "--server", server.url)
    assert (refused.returncode, "needs an admin's token" in refused.stderr) == (2, True)


def test_jobs_lists_only_the_tokens_own(server):
    eventually(lambda: "embed-refresh" in fetch(f"{server.url}/api/v1/jobs?state=waiting", server.token))
    listed = json.loads(run(server, "queuesight", "jobs", "--state", "waiting", "-o", "json").stdout)["jobs"]
    assert {row["namespace"] for row in listed} == {"search"}
    assert "embed-refresh" in run(server, "queuesight", "jobs", "--state", "waiting", "-o", "csv").stdout
    refused = run(server, "queuesight", "jobs", "--node", "any", "-o", "csv")
    assert (refused.returncode, refused.stdout, "is for admins" in refused.stderr) == (1, "", True)
