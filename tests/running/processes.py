"""Runs the product's real processes on loopback."""

import json
import os
import signal
import socket
import sqlite3
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path

import urllib3

DATABASE_FILE = "queuesight.sqlite3"
_FIRST_PORT = 20_000 + 500 * int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = iter(range(_FIRST_PORT, _FIRST_PORT + 500))


def free_port():
    """From this worker's own range. One that the kernel picks may go to any other socket before it is used."""
    for port in _PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise RuntimeError(f"No port is left of the 500 from {_FIRST_PORT}.")


def environment(**more):
    """With the installed programs on PATH, and none of the test run's own settings."""
    kept = {name: value for name, value in os.environ.items() if name not in ("DATABASE_URL", "DJANGO_SETTINGS_MODULE")}
    return {**kept, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", **more}


def eventually(check, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result


def fetch(url, token=""):
    """The body of a 200, or else nothing."""
    request = urllib.request.Request(url, headers={"Authorization": f"Bearer {token}"} if token else {})
    with (
        suppress(OSError),
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=30) as reply,
    ):
        return reply.read().decode()
    return ""


def linted_outcomes(url, token, manifest):
    """The forecasts of a server's lint, which is a background run."""
    body, headers = {"manifests": json.dumps(manifest)}, {"Authorization": f"Bearer {token}"}
    reply = urllib3.request("POST", f"{url}/api/v1/lint", json=body, headers=headers, timeout=60)
    assert reply.status == 200, reply.data
    return [row["outcome"] for row in reply.json()["forecasts"]]


def output(command, env):
    return subprocess.run(command, env=env, check=True, capture_output=True, text=True).stdout.strip()


@contextmanager
def started(command, env, log):
    with log.open("w") as file:
        process = subprocess.Popen(command, env=env, cwd=log.parent, stdout=file, stderr=file, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        print(log.read_text())


def migrate_quickly(env):
    output([sys.executable, "-m", "tests.lazy_models"], {**env, "PYTHONPATH": str(Path(__file__).parents[2])})


@cache
def _migrated_database():
    """The bytes of an empty SQLite database. To migrate one takes as long as the rest of a server's start."""
    with tempfile.TemporaryDirectory() as folder:
        migrate_quickly(environment(QUEUESIGHT_DATA_DIR=folder))
        with closing(sqlite3.connect(Path(folder, DATABASE_FILE))) as database:
            return database.serialize()


@contextmanager
def serving(folder, *arguments, migrates=False, **variables):
    """`queuesight serve`, once it is ready. The process has `url`, `env` and `log`."""
    if not (migrates or (folder / "data").exists()):
        (folder / "data").mkdir(mode=0o700)
        (folder / "data" / DATABASE_FILE).write_bytes(_migrated_database())
    variables.setdefault("QUEUESIGHT_DAILY_ADVICE", "false")
    port = free_port()
    env = environment(QUEUESIGHT_DATA_DIR=str(folder / "data"), QUEUESIGHT_PORT=str(port), **variables)
    with started(["queuesight", "serve", *arguments], env, folder / "serve.log") as process:
        process.url, process.env, process.log = f"http://127.0.0.1:{port}", env, folder / "serve.log"
        eventually(lambda: process.poll() is not None or fetch(f"{process.url}/readyz"))
        assert process.poll() is None
        yield process
