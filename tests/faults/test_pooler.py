"""An installation behind a real PgBouncer in transaction mode. Its one worker names no queue, and there is no beat."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.clusters import GPU, job_manifest
from tests.faults.rig import PGBOUNCER, Rig
from tests.running.processes import eventually, fetch, linted_outcomes, output

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not (PGBOUNCER or os.environ.get("CI")), reason="needs the program pgbouncer"),
]

TAKE_THE_LOCK = """
import sys
from dashboard.cli.database import database, exclusively
with database():
    print("asking", flush=True)
    with exclusively():
        print("holding", flush=True)
        sys.stdin.read()
        from dashboard.models import Cluster
        print(Cluster.objects.count())
"""


@pytest.fixture(scope="module")
def installed(_programs, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig"), ["main"], workers=["worker-1"], pooled=True) as rig:
        yield rig


def test_whatever_reads_many_rows_works_for_many_callers_at_once(rig):
    rig.run_a_job()
    rig.poll()
    paths = ["/metrics", "/export/waiting.csv", "/export/coverage.csv", "/export/capacity.csv", "/api/v1/coverage"] * 9
    with ThreadPoolExecutor(6) as callers:
        bodies = callers.map(lambda path: fetch(rig.url + path, rig.token), paths)

    assert [path for path, body in zip(paths, bodies, strict=True) if "vision" not in body] == []


def test_a_worker_that_names_no_queue_does_polls_chores_and_runs(rig):
    def rolled_until():
        return rig.one("SELECT rolled_until FROM dashboard_history")

    rig.run_a_job()
    rig.poll()
    before = rolled_until()
    rig.sql("UPDATE dashboard_history SET rolled_until = rolled_until - 3 * 3600")
    rig.ask_for_chores()

    assert linted_outcomes(rig.url, rig.token, job_manifest("vision", {GPU: 1})) == ["admitted"]
    eventually(lambda: rolled_until() > before - 3 * 3600)
    rig.assert_whole()
    assert "failed" not in (rig.folder / "worker-1.log").read_text()


def test_a_process_that_waits_to_migrate_leaves_the_pool_to_the_one_that_does(rig):
    def start():
        command = ["python", "-c", TAKE_THE_LOCK]
        return subprocess.Popen(command, env=rig.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    with start() as first:
        assert [first.stdout.readline(), first.stdout.readline()] == ["asking\n", "holding\n"]
        with start() as second:
            try:
                assert second.stdout.readline() == "asking\n"
                with pytest.raises(subprocess.TimeoutExpired):
                    second.communicate(timeout=1)

                assert first.communicate(timeout=20)[0] == "1\n"
                assert second.wait(20) == 0
            finally:
                first.kill()
                second.kill()


def test_a_backup_is_made_and_restored_through_it(rig, tmp_path):
    kept = "SELECT id, created_at FROM dashboard_token UNION ALL SELECT NULL, asked_at FROM dashboard_run"
    before = rig.sql(kept)
    output(["queuesight", "backup", tmp_path / "backup"], rig.env)
    rig.kill("worker-1")
    rig.sql("DELETE FROM dashboard_token; DELETE FROM dashboard_run")

    output(["queuesight", "restore", "--replace", tmp_path / "backup"], rig.env)

    assert rig.sql(kept) == before
    assert "too-big" in rig.page("/waiting/")
