"""docker-compose.yml's own commands and health checks, run as processes on real Postgres and Redis."""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import yaml

from tests.clusters import GPU, cluster, job_manifest
from tests.fake_api import FakeApi
from tests.running.processes import environment, eventually, fetch, free_port, linted_outcomes, output, started

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not {"DATABASE_URL", "REDIS_URL"} <= set(os.environ), reason="needs DATABASE_URL and REDIS_URL"),
]

SERVICES = yaml.safe_load((Path(__file__).parents[2] / "docker-compose.yml").read_text())["services"]
LONG_RUNNING = ("web", "worker", "runs", "chores", "beat")


@pytest.fixture
def empty_database():
    url, name = os.environ["DATABASE_URL"], f"queuesight_compose_{os.getpid()}"
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        yield urlsplit(url)._replace(path=f"/{name}").geturl()
        server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def is_healthy(service, env):
    form, *command = (part.replace("$$", "$") for part in SERVICES[service]["healthcheck"]["test"])
    return subprocess.run(command, shell=form == "CMD-SHELL", env=env, capture_output=True, check=False).returncode == 0


def test_the_services_poll_a_cluster_and_lint_against_it_and_their_checks_can_fail(tmp_path, empty_database):
    builder, port = cluster("a100"), free_port()
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "too-big", {GPU: 16})
    with FakeApi(builder) as api, ExitStack() as running:
        env = environment(
            DATABASE_URL=empty_database,
            KUBECONFIG=api.kubeconfig(tmp_path / "kubeconfig"),
            QUEUESIGHT_DATA_DIR=str(tmp_path / "data"),
            QUEUESIGHT_PORT=str(port),
            QUEUESIGHT_POLL_SECONDS="1",
        )
        # Each container has a /tmp of its own.
        envs = {name: {**env, "QUEUESIGHT_ALIVE_FILE": str(tmp_path / f"{name}.alive")} for name in LONG_RUNNING}

        def start(service):
            running.enter_context(started(SERVICES[service]["command"], envs[service], tmp_path / f"{service}.log"))

        def unhealthy():
            return [service for service in LONG_RUNNING if not is_healthy(service, envs[service])]

        output(SERVICES["migrate"]["command"], env)
        assert unhealthy() == list(LONG_RUNNING)
        for service in ("web", "worker", "runs", "chores"):
            start(service)
        token, url = output(["queuesight", "token", "--admin"], env), f"http://127.0.0.1:{port}"
        eventually(lambda: 'worker_up{work="chores"} 1' in fetch(f"{url}/metrics", token))  # before beat's first call
        start("beat")

        eventually(lambda: "can never give more than 8" in fetch(f"{url}/waiting/", token))
        builder.job("vision", "typo", {GPU: 1}, queue="mian")
        api.publish()
        eventually(lambda: "no queue named mian" in fetch(f"{url}/api/v1/waiting", token))

        eventually(lambda: not unhealthy())
        assert linted_outcomes(url, token, job_manifest("vision", {GPU: 1})) == ["admitted"]
        eventually(lambda: "as there is no mian" in fetch(f"{url}/api/v1/triage", token))
        lists = [query for _, path, query in api.requests if path.endswith("/workloads") and "watch" not in query]
        assert len([query for query in lists if query["limit"] != "1"]) == 1  # the others only check the watch

        running.close()
        os.utime(tmp_path / "worker.alive", (0, time.time() - 61))
        assert not is_healthy("worker", envs["worker"])
