import os
import re
import signal
import stat
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import requests

from integrations.cluster.objects import NAMESPACES
from tests.clusters import GPU, cluster
from tests.fake_api import FakeApi
from tests.running.processes import environment, eventually, fetch, free_port, output, serving

pytestmark = pytest.mark.slow


def poller_of(server):
    found = subprocess.run(
        ["pgrep", "-f", f"dashboard.cli.pollers {server.pid} "], capture_output=True, text=True, check=False
    )
    return int(found.stdout or 0)


def test_serve_follows_a_cluster_restarts_its_poller_and_stops_cleanly(tmp_path):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    with (
        FakeApi(builder) as api,
        serving(
            tmp_path, "--kubeconfig", api.kubeconfig(tmp_path / "config"), "--poll-seconds", "1", migrates=True
        ) as server,
    ):
        token = output(["queuesight", "token", "--admin", "--name", "test"], server.env)
        assert "Nothing is waiting" in fetch(f"{server.url}/waiting/", token)
        assert f"{server.url}/sign-in/" in server.log.read_text()
        assert stat.S_IMODE(Path(tmp_path, "data/secret-key").stat().st_mode) == 0o600

        os.kill(eventually(lambda: poller_of(server)), signal.SIGKILL)
        builder.job("vision", "too-big", {GPU: 16})
        api.publish()
        eventually(lambda: "too-big" in fetch(f"{server.url}/waiting/", token))

        second = subprocess.run(
            ["queuesight", "serve", "--demo"], env=server.env, capture_output=True, text=True, check=False
        )
        assert (second.returncode, "Choose another with --port" in second.stderr) == (1, True)
        number = output(["queuesight", "token", "--list"], server.env).split()[0]
        output(["queuesight", "token", "--revoke", number], server.env)
        assert fetch(f"{server.url}/waiting/", token) == ""

        server.terminate()
        assert server.wait(30) == 0
        eventually(lambda: not poller_of(server))
        assert "Traceback" not in server.log.read_text()


def api_of(name):
    builder = cluster("a100")
    builder.find(NAMESPACES, "kube-system")["metadata"]["uid"] = name
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", f"job-in-{name}", {GPU: 16})
    return FakeApi(builder)


def test_a_second_server_cannot_take_a_running_ones_cluster_away(tmp_path):
    with api_of("a") as a, api_of("b") as b, serving(tmp_path, "--kubeconfig", a.kubeconfig(tmp_path / "a")) as first:
        command = ["queuesight", "serve", "--kubeconfig", b.kubeconfig(tmp_path / "b"), "--port", str(free_port())]

        second = subprocess.run(command, env=first.env, capture_output=True, text=True, timeout=60, check=False)

        assert (second.returncode, "--data-dir" in second.stderr) == (1, True)
        token = output(["queuesight", "token", "--namespace", "vision"], first.env)
        assert "job-in-a" in fetch(f"{first.url}/api/v1/waiting", token)


def test_a_namespace_made_again_while_the_server_was_stopped_is_closed_from_the_start(tmp_path):
    with api_of("a") as api:
        arguments = ("--kubeconfig", api.kubeconfig(tmp_path / "config"))
        with serving(tmp_path, *arguments) as server:
            admin = output(["queuesight", "token", "--admin"], server.env)
        api.builder.find(NAMESPACES, "vision")["metadata"]["uid"] = "again"
        api.publish()
        new_team = output(["queuesight", "token", "--namespace", "vision"], server.env)
        first_poll = threading.Event()

        def stall_watches(_path, query, _headers):
            if "watch" in query:
                first_poll.wait(60)

        api.intercept = stall_watches
        with serving(tmp_path, *arguments) as server:
            seen = ["job-in-a" in fetch(f"{server.url}/api/v1/waiting", token) for token in (admin, new_team)]
            first_poll.set()

    assert seen == [True, False]


def test_one_folder_serves_another_cluster_from_the_moment_that_it_is_ready(tmp_path):
    tokens, seen = {}, []
    with api_of("a") as a, api_of("b") as b:
        for name, api in (("a", a), ("b", b), ("a", a)):
            with serving(tmp_path, "--kubeconfig", api.kubeconfig(tmp_path / "config")) as server:
                if name not in tokens:
                    tokens[name] = output(["queuesight", "token", "--namespace", "vision"], server.env)
                lists = {owner: fetch(f"{server.url}/api/v1/waiting", token) for owner, token in tokens.items()}
                seen.append({owner: set(re.findall(r'"(job-in-.)"', found)) for owner, found in lists.items()})
    assert seen == [{"a": {"job-in-a"}}, {"a": set(), "b": {"job-in-b"}}, {"a": {"job-in-a"}, "b": set()}]


def test_production_settings_pass_djangos_deployment_check(tmp_path):
    env = environment(QUEUESIGHT_URL="https://queuesight.example.com", QUEUESIGHT_DATA_DIR=str(tmp_path))
    env |= {"QUEUESIGHT_OIDC_ISSUER": "https://id.example.com", "QUEUESIGHT_OIDC_CLIENT_ID": "queuesight"}
    manage = [sys.executable, Path(__file__).parents[2] / "manage.py"]
    assert "no issues" in output([*manage, "check", "--deploy", "--fail-level", "WARNING"], env)
    assert "No changes" in output([*manage, "makemigrations", "dashboard", "--check", "--dry-run"], env)


def test_behind_a_tls_proxy_sign_in_works_and_plain_http_is_sent_to_https(tmp_path):
    site, password = "queuesight.example.com", "a long enough one"
    with serving(tmp_path, "--demo", QUEUESIGHT_URL=f"https://{site}", QUEUESIGHT_ADMIN_PASSWORD=password) as server:
        proxied = {
            "Host": site,
            "X-Forwarded-Proto": "https",
            "X-Forwarded-For": "192.0.2.7",
            "Origin": f"https://{site}",
        }

        def send(method, path, headers, **more):
            return requests.request(
                method, server.url + path, headers=headers, allow_redirects=False, timeout=30, **more
            )

        assert send("GET", "/waiting/", {"Host": site}).headers["Location"] == f"https://{site}/waiting/"
        assert send("GET", "/sign-in/", {**proxied, "Host": "other.example"}).status_code == 400
        csrf = re.search("queuesight_csrf=([^;]+)", send("GET", "/sign-in/", proxied).headers["Set-Cookie"])
        form = {"username": "admin", "password": password, "csrfmiddlewaretoken": csrf[1]}
        signed_in = send("POST", "/sign-in/", {**proxied, "Cookie": csrf[0]}, data=form)
        session = re.search("(queuesight_session=[^;]+).*HttpOnly.*Secure", signed_in.headers["Set-Cookie"])
        audit = send("GET", "/admin/audit/", {**proxied, "Cookie": session[1]})
        assert "192.0.2.7" in audit.text
        assert "max-age" in audit.headers["Strict-Transport-Security"]
        assert "Traceback" not in server.log.read_text()


@pytest.mark.parametrize(
    ("variables", "named"),
    [
        ({"DATABASE_URL": "mysql://user:hunter2@db/name"}, "DATABASE_URL"),
        ({"QUEUESIGHT_URL": "queuesight.example.com"}, "QUEUESIGHT_URL"),
        ({"QUEUESIGHT_URL": "https://user:hunter2@example.com"}, "QUEUESIGHT_URL"),
        ({"QUEUESIGHT_URL": "https://example.com:port"}, "QUEUESIGHT_URL"),
        ({"QUEUESIGHT_HOST": "127.0.0.1:8000"}, "QUEUESIGHT_HOST"),
        ({"DATABASE_URL_FILE": "no-such-file"}, "DATABASE_URL_FILE"),
        ({"QUEUESIGHT_GROUP_LABEL": "group=vision"}, "QUEUESIGHT_GROUP_LABEL"),
        ({"QUEUESIGHT_OIDC_ISSUER": "https://[", "QUEUESIGHT_OIDC_CLIENT_ID": "x"}, "QUEUESIGHT_OIDC_ISSUER"),
        ({"QUEUESIGHT_SECRET_KEY": "hunter2"}, "QUEUESIGHT_SECRET_KEY"),
        ({"QUEUESIGHT_PASSWORDS": "false"}, "QUEUESIGHT_PASSWORDS"),
        ({"QUEUESIGHT_OIDC_ISSUER": "https://id.example.com"}, "QUEUESIGHT_OIDC_CLIENT_ID"),
        (
            {"QUEUESIGHT_OIDC_ISSUER": "http://id.example.com", "QUEUESIGHT_OIDC_CLIENT_ID": "x"},
            "QUEUESIGHT_OIDC_ISSUER",
        ),
    ],
)
def test_a_wrong_setting_stops_start_up_with_its_name(tmp_path, variables, named):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path), **variables)
    done = subprocess.run(["queuesight", "migrate"], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.startswith(f"queuesight: {named} ")) == (1, True)
    assert "hunter2" not in done.stderr


@pytest.mark.parametrize(
    ("name", "value"),
    [("REDIS_URL", "hunter2"), ("REDIS_URL", "redis://:hunter2@127.0.0.1:port"), ("QUEUESIGHT_POLL_SECONDS", "x")],
)
def test_a_wrong_setting_stops_celery_with_its_name(tmp_path, name, value):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path), **{name: value})
    command = ["celery", "--app", "dashboard.celery", "report"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.startswith(f"queuesight: {name} ")) == (1, True)
    assert "hunter2" not in done.stderr


def test_a_secret_may_begin_with_a_dollar_sign(tmp_path):
    secret = "$" + "generated" * 4
    (tmp_path / "token").write_text(f"{secret}\n")
    given = {"QUEUESIGHT_METRICS_TOKEN_FILE": str(tmp_path / "token"), "QUEUESIGHT_ADMIN_PASSWORD": secret}
    with serving(tmp_path, "--demo", **given) as server:
        assert "queuesight_poll_ok" in fetch(f"{server.url}/metrics", secret)
        assert "one-time link" not in server.log.read_text()
