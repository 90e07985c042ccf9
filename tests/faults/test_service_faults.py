"""Whatever happens to the workers, Redis or Postgres, polling recovers unaided and counts everything once."""

import json
import os
import subprocess
import threading
from contextlib import contextmanager

import psycopg
import pytest

from tests.clusters import GPU
from tests.faults.rig import WORKERS
from tests.running.processes import eventually, fetch
from tests.webhook import Webhook

pytestmark = pytest.mark.slow


def recovers(rig):
    rig.await_fresh()
    rig.await_fresh()
    rig.assert_whole()


def test_two_workers_at_once_never_overlap(rig):
    inside, most, lock = [], [], threading.Lock()

    def count(path, *_):
        with lock:
            if path == "/apis":
                inside.append(path)
                most.append(len(inside))
            elif path.endswith("/events"):
                inside.pop()

    rig.api.intercept = count
    for _ in range(10):
        rig.run_a_job()
        for _ in WORKERS:
            rig.ask_for_poll()
        eventually(lambda: len(most) > rig.ran - 1 or rig.ask_for_poll())
    rig.api.intercept = lambda *_: None
    eventually(
        lambda: (
            rig.one("SELECT count(*) FROM dashboard_pastjob WHERE name LIKE 'ran-%%'") == rig.ran or rig.ask_for_poll()
        )
    )

    assert set(most) == {1}
    rig.assert_whole()


@contextmanager
def halted_while_writing(rig):
    """The poll's transaction has written the snapshot and the report, and waits to write history."""
    with psycopg.connect(rig.env["DATABASE_URL"]) as blocker:
        blocker.execute("LOCK dashboard_interval IN EXCLUSIVE MODE")
        rig.run_a_job()
        rig.ask_for_poll()
        eventually(lambda: rig.one("SELECT 1 FROM pg_locks WHERE NOT granted"))
        yield
        blocker.close()


def test_kill_9_in_the_middle_of_a_poll_and_of_a_notice_loses_neither(rig):
    with Webhook() as hook:
        columns = "name, url, service, namespaces, events, wait_minutes, on_request, error, failures"
        columns += ", created_at, confirmed_at"
        values = """'hook', %s, '', '["main/vision"]', '["owner"]', 60, false, '', 0, now(), now()"""
        rig.sql(f"INSERT INTO dashboard_channel ({columns}) VALUES ({values})", hook.url)
        hook.open.clear()  # so that its sender is killed before it learns that the notice arrived
        with halted_while_writing(rig):
            rig.ask_for_chores()
            eventually(lambda: hook.messages)
            for name in WORKERS:
                rig.kill(name)
        hook.open.set()
        assert "too-big" in rig.page("/waiting/")
        assert "ran-" + str(rig.ran) not in rig.page("/jobs/")

        for name in WORKERS:
            rig.start(name)
        rig.sql("UPDATE dashboard_channel SET lease_until = now()")  # rather than wait for it to run out
        rig.api.builder.job("vision", "later", {GPU: 32})
        rig.api.publish()
        with rig.beating():
            recovers(rig)
            eventually(lambda: "vision/later" in hook.messages[-1])
        rig.sql("DELETE FROM dashboard_notice; DELETE FROM dashboard_channel")

    assert ["".join(hook.messages).count(f"vision/{name}:") for name in ("too-big", "later")] == [2, 1]


def test_redis_is_restarted(rig):
    with rig.beating():
        rig.await_fresh()
        rig.kill("redis")
        rig.run_a_job()
        assert "too-big" in rig.page("/waiting/")
        rig.start("redis")
        recovers(rig)


def test_postgres_is_restarted_in_the_middle_of_a_poll(rig):
    with halted_while_writing(rig):
        rig.postgres("stop", "-m", "immediate")
    with rig.beating():
        assert (fetch(f"{rig.url}/healthz"), fetch(f"{rig.url}/readyz")) == ("ok\n", "")
        assert rig.page("/waiting/") == ""
        rig.start_postgres()
        eventually(lambda: "too-big" in rig.page("/waiting/"))
        recovers(rig)


def test_the_disk_fills_up(rig):
    disk = rig.data / "small"
    disk.mkdir()
    if (
        os.geteuid()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "small", disk], check=False).returncode
    ):
        pytest.skip("needs to mount a small file system")
    try:
        rig.own(disk)
        rig.sql(f"CREATE TABLESPACE small LOCATION '{disk}'")
        rig.sql("ALTER TABLE dashboard_job SET TABLESPACE small")
        with pytest.raises(OSError, match="No space"):
            (disk / "filler").write_bytes(bytes(2**25))
        for index in range(100):
            rig.api.builder.job("vision", f"zz-{index}", {GPU: 16}, minutes=1)
        rig.run_a_job()
        rig.poll()

        page = rig.page("/waiting/")
        assert ("too-big" in page, "zz-" in page, "No space left" in page) == (True, False, True)
        (disk / "filler").unlink()
        rig.poll()
        assert "zz-" in rig.page("/waiting/")
        rig.assert_whole()
    finally:
        (disk / "filler").unlink(missing_ok=True)
        rig.sql("ALTER TABLE dashboard_job SET TABLESPACE pg_default")
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_on_sigterm_a_worker_finishes_its_poll_and_the_webs_log_is_json(rig):
    entered, release, codes = threading.Event(), threading.Event(), []
    rig.api.intercept = lambda path, *_: (entered.set(), release.wait())[:0] or None
    rig.run_a_job()
    rig.ask_for_poll()
    assert entered.wait(30)
    stopping = [threading.Thread(target=lambda name=name: codes.append(rig.terminate(name))) for name in WORKERS]
    for each in stopping:
        each.start()
    eventually(lambda: codes)  # the idle one
    release.set()
    for each in stopping:
        each.join()

    assert codes == [0, 0]
    rig.assert_whole()
    assert rig.terminate("web") == 0
    log = (rig.folder / "web.log").read_text()
    assert {json.loads(line)["level"] for line in log.splitlines()} >= {"info"}
    assert "/sign-in/" not in log
