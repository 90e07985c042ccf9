"""A whole installation on loopback: its own Postgres and Redis, Celery workers, the web, and some clusters."""

import csv
import glob
import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import psycopg
from celery import Celery

from tests.clusters import GPU, cluster
from tests.fake_api import FakeApi
from tests.running.processes import environment, eventually, fetch, free_port, migrate_quickly, output, started

POSTGRES = max(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), default=shutil.which("pg_ctl"))
PGBOUNCER = shutil.which("pgbouncer", path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
NAMES = ("main", "east", "west")
WORKERS = ("worker-1", "worker-2")
CELERY = ["celery", "-A", "dashboard.celery"]


def built(release="v0.14.8", version="v1beta1"):
    builder = cluster("a100", release=release, version=version)
    builder.now = datetime.now(UTC)
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "too-big", {GPU: 16})
    builder.held("vision", "stuck", {GPU: 1})  # so that events are read
    return builder


class Rig:
    def __init__(self, folder, names=NAMES, workers=WORKERS, *, pooled=False):
        self._pooled = pooled
        self._names = names
        self._workers = workers
        self.folder, self._stack, self._running, self.ran = folder, ExitStack(), {}, 0
        self._pg_port, self._redis_port, port = free_port(), free_port(), free_port()
        self.url, self._database = f"http://127.0.0.1:{port}", f"postgres://qs@127.0.0.1:{self._pg_port}/postgres"
        self.env = environment(
            DATABASE_URL=self._database,
            REDIS_URL=f"redis://127.0.0.1:{self._redis_port}/0",
            QUEUESIGHT_CLUSTERS=str(folder / "clusters.yaml"),
            QUEUESIGHT_DATA_DIR=str(folder / "data"),
            QUEUESIGHT_PORT=str(port),
            QUEUESIGHT_POLL_SECONDS="2",
            QUEUESIGHT_LOG_FORMAT="json",
        )

    def __enter__(self):
        with ExitStack() as stack:
            self.apis = {name: stack.enter_context(FakeApi(built())) for name in self._names}
            self.api = self.apis["main"]
            entries = [
                {"name": name, "kubeconfig": api.kubeconfig(self.folder / name)} for name, api in self.apis.items()
            ]
            (self.folder / "clusters.yaml").write_text(json.dumps(entries))
            self.data = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            self.own(self.data)
            self.postgres("initdb", "-o", "-U qs -A trust -E UTF8 --no-locale --no-sync")
            self.start_postgres()
            stack.callback(self.postgres, "stop", "-m", "immediate")
            stack.callback(lambda: [self.kill(name) for name in list(self._running)])
            self.start("redis")
            if self._pooled:
                self._start_pooler()
            else:
                migrate_quickly(self.env)
            self.token = output(["queuesight", "token", "--admin"], self.env)
            for name in ("web", *self._workers):
                self.start(name)
            self._celery = stack.enter_context(Celery(broker=self.env["REDIS_URL"], set_as_current=False, fixups=[]))
            self._await_first_polls()
            eventually(lambda: fetch(f"{self.url}/readyz"))
            self.began = self.one("SELECT max(began) FROM dashboard_history")
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def _await_first_polls(self):
        """There is no beat yet: each worker asks for a round as it starts."""
        for name in self._workers:
            eventually((self.folder / f"{name}.alive").exists)
        eventually(self._has_ended_round)

    def _has_ended_round(self):
        """Turns expire while one worker polls many clusters, so this asks again, as beat would."""
        turns = self.sql("SELECT due_since IS NOT NULL, running FROM dashboard_turn")
        if any(running for _, running in turns):
            return False
        if any(is_due for is_due, _ in turns):
            self._celery.send_task("dashboard.turn")
            return False
        return len(turns) == len(self._names)

    def _start_pooler(self):
        """Puts PgBouncer before Postgres, at its least forgiving: two sessions, each wiped after every transaction."""
        port = free_port()
        self.sql("ALTER DATABASE postgres SET timezone = 'Asia/Tokyo'")  # so that Django has to set its own
        (self.data / "pgbouncer.ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={self._pg_port} user=qs\n"
            f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            "pool_mode = transaction\ndefault_pool_size = 2\nserver_reset_query_always = 1\nlog_connections = 0\n"
        )
        self.start("pgbouncer")
        self.env["DATABASE_URL"] = f"postgres://qs@127.0.0.1:{port}/postgres"
        eventually(lambda: "process up" in (self.folder / "pgbouncer.log").read_text())

    @staticmethod
    def own(path):
        if os.geteuid() == 0:  # Postgres refuses to run as root
            shutil.chown(path, "postgres")

    def postgres(self, *arguments):
        user = {"user": "postgres"} if os.geteuid() == 0 else {}
        subprocess.run([POSTGRES, "-s", "-w", "-D", self.data / "pg", *arguments], cwd="/", check=True, **user)

    def start_postgres(self):
        self.postgres("start", "-l", self.data / "log", "-o", f"-h 127.0.0.1 -p {self._pg_port} -k {self.data} -F")

    def start(self, name):
        not_as_root = ["--user", "postgres"] if os.geteuid() == 0 else []
        command = {
            "pgbouncer": [PGBOUNCER, *not_as_root, self.data / "pgbouncer.ini"],
            "redis": ["redis-server", "--bind", "127.0.0.1", "--port", str(self._redis_port), "--save", ""],
            "web": ["queuesight", "serve", "--no-poller"],
            "beat": [*CELERY, "beat"],
        }.get(
            name, [*CELERY, "worker", "--concurrency=1", f"--hostname={name}", "--without-mingle", "--without-gossip"]
        )
        stack = ExitStack()
        env = {**self.env, "QUEUESIGHT_ALIVE_FILE": str(self.folder / f"{name}.alive")}
        self._running[name] = stack, stack.enter_context(started(command, env, self.folder / f"{name}.log"))

    def kill(self, name):
        """With SIGKILL, and its children too."""
        self._running.pop(name)[0].close()

    def terminate(self, name):
        process = self._running[name][1]
        process.send_signal(signal.SIGTERM)
        code = process.wait(30)
        self.kill(name)
        return code

    @contextmanager
    def beating(self):
        self.start("beat")
        try:
            yield
        finally:
            self.kill("beat")

    def sql(self, query, *values):
        with psycopg.connect(self._database, autocommit=True) as connection:
            cursor = connection.execute(query, values or None)
            return cursor.fetchall() if cursor.description else []

    def one(self, query, *values):
        with suppress(psycopg.OperationalError):
            return next((row[0] for row in self.sql(query, *values)), None)
        return None

    def ask_for_chores(self):
        """As beat does."""
        self._celery.send_task("dashboard.chores", queue="chores")

    def ask_for_poll(self, name="main"):
        """Make this cluster due and no other, so that a test decides when each poll happens."""
        self.sql("UPDATE dashboard_turn SET due_since = NULL WHERE name != %s", name)
        self.sql(
            "INSERT INTO dashboard_turn (name, asked_at, due_since, running, recent_delays)"
            " VALUES (%s, now(), now(), false, '[]') ON CONFLICT (name) DO UPDATE SET due_since = now()",
            name,
        )
        self._celery.send_task("dashboard.turn")

    def poll(self, name="main"):
        """One whole poll that begins from now on, whether or not it succeeds."""
        query = "SELECT lease_number FROM dashboard_cluster WHERE name = %s AND lease_until IS NULL"
        known = self.one("SELECT 1 FROM dashboard_cluster WHERE name = %s", name)
        before = eventually(lambda: self.one(query, name)) if known else 0
        self.ask_for_poll(name)
        deadline = time.monotonic() + 90
        while (self.one(query, name) or 0) <= before:
            assert time.monotonic() < deadline, "the poll never ended"
            time.sleep(0.02)

    def page(self, path, name="main"):
        return fetch(f"{self.url}/clusters/{name}{path}", self.token)

    def polled_at(self, name="main"):
        return self.one("SELECT polled_at FROM dashboard_cluster WHERE name = %s", name)

    def await_fresh(self, name="main"):
        since = datetime.now(UTC)
        eventually(lambda: (self.polled_at(name) or since) > since, 90)

    def run_a_job(self):
        """It holds two GPUs for one second. It stays, finished, so that even a new list shows it."""
        eventually(lambda: time.time() > self.began + 2)
        builder = self.api.builder
        builder.now, self.ran = datetime.now(UTC), self.ran + 1
        job = builder.admit(builder.job("vision", f"ran-{self.ran}", {GPU: 2}, minutes=2 / 60), "a100", 2 / 60)
        job.workload["status"]["conditions"].append(builder.condition("Finished", True, minutes=1 / 60))
        self.api.publish()

    def assert_whole(self):
        """Everything is read, and every job that has run is counted once."""
        rows = csv.DictReader(self.page("/export/capacity.csv").splitlines())
        [row] = [each for each in rows if each["cluster_queue"] == "vision"]
        assert (int(row["started"]), round(float(row["reserved_hours"]) * 3600)) == (self.ran, 2 * self.ran)
        page = self.page("/waiting/")
        assert "too-big" in page
        assert "banner" not in page.partition('id="live"')[2]
