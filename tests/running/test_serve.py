import os
import signal
import stat
import subprocess
from pathlib import Path

from tests.clusters import GPU, cluster
from tests.fake_api import FakeApi
from tests.running.processes import environment, eventually, fetch, output, serving


def poller_of(server):
    found = subprocess.run(
        ["pgrep", "-f", f"dashboard.sync.loop {server.pid}$"], capture_output=True, text=True, check=False
    )
    return int(found.stdout or 0)


def test_serve_follows_a_cluster_restarts_its_poller_and_stops_cleanly(tmp_path):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    with (
        FakeApi(builder) as api,
        serving(tmp_path, "--kubeconfig", api.kubeconfig(tmp_path / "config"), "--poll-seconds", "1") as server,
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


def test_a_wrong_database_url_stops_start_up_with_its_name(tmp_path):
    env = environment(DATABASE_URL="mysql://user:hunter2@db/name", QUEUESIGHT_DATA_DIR=str(tmp_path))
    done = subprocess.run(["queuesight", "migrate"], env=env, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr.startswith("queuesight: DATABASE_URL must")) == (1, True)
    assert "hunter2" not in done.stderr
