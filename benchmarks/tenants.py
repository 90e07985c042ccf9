"""Times one tenant's page and `why`, alone and while another tenant keeps 24 large forecasts in flight.

docs/performance.md has the figures. The exit status is 1 if the load makes either take over three times as long.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import cycle
from multiprocessing.connection import Connection
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import urllib3

from benchmarks.cluster import PER_TEAM, RUNNING, TEAMS_PER_COHORT, team_name
from benchmarks.measure import QUEUESIGHT, ROOT, environment, free_port
from benchmarks.server import serving
from integrations.cluster.yamltext import dump

WORKLOADS = 2_000
IN_FLIGHT = 24
DEPLOYMENTS = 50
REPLICAS = 200
MOST_TIMES = 3
ROUNDS = 3  # each is timed alone and then under load, so that a change in the machine's own load affects both
SAMPLES = 10  # in each round
PAUSE_SECONDS = 0.05  # between two of the quiet tenant's requests
RAMP_SECONDS = 3
HEAVY_TOKENS = 4  # which must not multiply its share
QUIET, HEAVY = team_name(1), team_name(2)  # in one cohort

Timings = defaultdict[str, list[float]]


def deployment(number: int) -> dict[str, Any]:
    """All of its replicas fit, so each one is weighed."""
    labels = {"app": f"api-{number}"}
    container = {"name": "main", "image": "api", "resources": {"requests": {"cpu": f"{number + 1}m"}}}
    return {
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": f"api-{number}", "namespace": HEAVY, "labels": {"kueue.x-k8s.io/queue-name": "main"}},
        "spec": {
            "replicas": REPLICAS,
            "selector": {"matchLabels": dict(labels)},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }


def request(url: str, token: str, body: dict[str, str] | None = None) -> urllib3.BaseHTTPResponse:
    headers = {"Authorization": f"Bearer {token}", "Connection": "close"}
    return urllib3.request("POST" if body else "GET", url, json=body, headers=headers, retries=False, timeout=120)


def _send_forecasts(url: str, tokens: list[str], is_patient: bool, control: Connection) -> None:
    """Keeps forecasts in flight until it is told to stop, and then reports how many got each status."""
    body = {"manifests": "---\n".join(dump(deployment(number)) for number in range(DEPLOYMENTS))}

    def client(number: int) -> Counter[int]:
        statuses: Counter[int] = Counter()
        while not control.poll():
            reply = request(f"{url}/api/v1/forecast", tokens[number % len(tokens)], body)
            statuses[reply.status] += 1
            if reply.status == 200:
                assert [row["outcome"] for row in reply.json()["forecasts"]] == ["admitted"] * DEPLOYMENTS
            elif is_patient:
                control.poll(int(reply.headers["Retry-After"]))
        return statuses

    control.send("begun")
    with ThreadPoolExecutor(IN_FLIGHT) as clients:
        control.send(sum(clients.map(client, range(IN_FLIGHT)), Counter()))


@contextmanager
def under_load(url: str, tokens: list[str], statuses: Counter[int], *, is_patient: bool) -> Iterator[None]:
    """The load comes from another process, so that it does not slow the timing."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=_send_forecasts, args=(url, tokens, is_patient, theirs), daemon=True)
    process.start()
    theirs.close()
    ours.recv()
    time.sleep(RAMP_SECONDS)
    yield
    ours.send("stop")
    statuses.update(ours.recv())
    process.join()


def time_quiet_tenant(url: str, token: str, jobs: Iterator[str], timings: Timings) -> None:
    for _ in range(SAMPLES):
        why = f"/api/v1/why?name={next(jobs)}"
        # One connection, so that the question is asked again of the web process that has kept its answer.
        with urllib3.PoolManager(headers={"Authorization": f"Bearer {token}"}, retries=False, timeout=120) as browser:
            for what, path in (("page", "/waiting/"), ("why", why), ("why, asked again", why)):
                time.sleep(PAUSE_SECONDS)
                began = time.perf_counter()
                status = browser.request("GET", url + path).status
                timings[what].append(time.perf_counter() - began)
                if status != 200:
                    raise SystemExit(f"Missed: {path} answered {status}.")


@contextmanager
def dashboard(folder: Path) -> Iterator[tuple[str, list[str]]]:
    """Runs `queuesight serve`. Yields its address, and the quiet tenant's token followed by the heavy one's."""
    port = free_port()
    env = environment(QUEUESIGHT_DATA_DIR=str(folder / "data"))
    tokens = [
        subprocess.check_output(
            [*QUEUESIGHT, "token", "--namespace", team], cwd=ROOT, env=env, text=True, stderr=subprocess.DEVNULL
        ).strip()
        for team in (QUIET, *[HEAVY] * HEAVY_TOKENS)
    ]
    with serving(WORKLOADS, TEAMS_PER_COHORT, folder) as served:
        command = [*QUEUESIGHT, "serve", f"--kubeconfig={served.kubeconfig}", f"--port={port}"]
        server = subprocess.Popen(command, cwd=ROOT, env=env, stdout=subprocess.DEVNULL)
        try:
            _wait_until_ready(f"http://127.0.0.1:{port}")
            yield f"http://127.0.0.1:{port}", tokens
        finally:
            server.terminate()
            server.wait()


def _wait_until_ready(url: str) -> None:
    for _ in range(240):
        with suppress(urllib3.exceptions.HTTPError):
            if request(f"{url}/readyz", "").status == 200:
                return
        time.sleep(0.5)
    raise SystemExit("The server never became ready.")


def report(alone: Timings, loaded: Timings, statuses: Counter[int]) -> bool:
    """Prints the figures, and returns whether the targets are met."""
    ratios = []
    for what in alone:
        quiet, busy = statistics.median(alone[what]), statistics.median(loaded[what])
        ratios.append(busy / quiet)
        print(
            f"{what:<18}{quiet * 1000:6.0f} ms alone {busy * 1000:6.0f} ms under load {busy / quiet:5.1f} times; "
            f"slowest {max(alone[what]) * 1000:.0f} ms and {max(loaded[what]) * 1000:.0f} ms"
        )
    print(f"The heavy tenant's replies, by status: {dict(sorted(statuses.items()))}")
    return max(ratios) <= MOST_TIMES and statuses[200] > 0 and statuses.keys() <= {200, 429, 503}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--impatient", action="store_true", help="the load ignores Retry-After, and resends at once")
    is_patient = not parser.parse_args().impatient
    alone: Timings = defaultdict(list)
    loaded: Timings = defaultdict(list)
    statuses: Counter[int] = Counter()
    # Each is another job than lately, so that its fixes have to be worked out.
    jobs = cycle(f"train-{number}" for number in range(RUNNING, PER_TEAM))
    with (
        TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        dashboard(Path(folder)) as (url, (token, *heavy_tokens)),
    ):
        time_quiet_tenant(url, token, jobs, defaultdict(list))  # to warm both web processes up
        for _ in range(ROUNDS):
            time_quiet_tenant(url, token, jobs, alone)
            with under_load(url, heavy_tokens, statuses, is_patient=is_patient):
                time_quiet_tenant(url, token, jobs, loaded)
    is_met = report(alone, loaded, statuses)
    print("Every target is met." if is_met else "A target is missed.")
    return 0 if is_met else 1


if __name__ == "__main__":
    sys.exit(main())
