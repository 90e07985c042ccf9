"""What measuring the use of 10,000 GPUs adds to a poll. It exits with 1 if that is a quarter or more.

One process polls two copies of a cluster in turn, of which one has a Prometheus. Its clock moves 15 s at each round.
"""

import argparse
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch
from urllib.parse import parse_qsl, urlsplit
from urllib.request import urlopen

import msgspec

from benchmarks import objects
from benchmarks.cluster import Store, path_of, team_name
from benchmarks.measure import environment, free_port
from benchmarks.objects import BatchJob, Json
from benchmarks.server import Served, serving_made
from dashboard.cli.collector import LOOK_SECONDS
from dashboard.demo.builder import Builder
from integrations.cluster.objects import NAMESPACES, NODES
from integrations.kueue.api import CLUSTER_QUEUES, LOCAL_QUEUES

GPUS = 10_000
GPUS_PER_TEAM = 80
POLL_SECONDS = 15
POLLS = 20  # from one collection to the next
POLLS_IN_AN_HOUR = 3600 // POLL_SECONDS
CHANGES = 100
MOST_RISE = 0.25


class Fleet(Store):
    """Full queues, in which as many jobs wait as run, and a Prometheus that has samples of every running pod."""

    def __init__(self, gpus_per_job: int, prometheus_port: int) -> None:
        builder = Builder(datetime.now(UTC))
        builder.flavor(objects.FLAVOR, nodeLabels=objects.NODE_LABELS)
        for namespace in builder.items[NAMESPACES.name]:  # or the two copies would be taken for one cluster
            namespace["metadata"]["uid"] += f"-{prometheus_port}"
        super().__init__(builder)
        self._turns = 0
        for number in range(GPUS // GPUS_PER_TEAM):
            self._add_team(team_name(number), gpus_per_job, builder.ago(36 * 60))
        self.is_watched = True
        threading.Thread(target=_Prometheus(prometheus_port, self).serve_forever, daemon=True).start()

    def _add_team(self, team: str, gpus_per_job: int, at: str) -> None:
        self.put(path_of(NAMESPACES), objects.namespace(team, at))
        self.put(path_of(CLUSTER_QUEUES), objects.cluster_queue(team, "all", GPUS_PER_TEAM, at))
        self.put(path_of(LOCAL_QUEUES), objects.local_queue(team, GPUS_PER_TEAM, at))
        for index in range(GPUS_PER_TEAM // 8):
            self.put(path_of(NODES), objects.node(f"{team}-{index}", at))
        running = GPUS_PER_TEAM // gpus_per_job
        self.teams[team] = []
        for index in range(2 * running):
            node = f"{team}-{index * gpus_per_job // 8}" if index < running else ""
            self.teams[team].append(BatchJob(team, f"train-{index}", gpus_per_job, 100, at, node))
            self.put_job(self.teams[team][-1])

    def churn(self, changes: int) -> BatchJob:
        """In each three, a running job is deleted, a waiting one starts in its place, and a new one is submitted."""
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        for _ in range(changes // 3):
            self._turns += 1
            jobs = self.teams[team_name(self._turns % len(self.teams))]
            ended = jobs.pop(0)
            started = next(job for job in jobs if not job.node)
            started.node = ended.node
            jobs.append(BatchJob(ended.team, f"later-{self._turns}", ended.gpus, 100, now))
            self.put_job(ended, delete=True)
            self.put_job(started)
            self.put_job(jobs[-1])
        return jobs[-1]

    def streams(self, query: str, times: range) -> Iterator[Json]:
        """A tenth of the teams are idle. The others' use varies from step to step."""
        if "__name__" in query:
            return
        for number, jobs in enumerate(self.teams.values()):
            is_idle = number % 10 == 0
            if "max_over_time" in query and not is_idle:
                continue
            values = [(at, "0" if is_idle else str(0.5 + at % 977 / 2931)) for at in times]
            encoded = msgspec.Raw(msgspec.json.encode(values))
            for job in jobs:
                for index in range(job.gpus if job.node else 0):
                    yield {"metric": _labels(job, index), "values": encoded}


def _labels(job: BatchJob, index: int) -> Json:
    return {
        "namespace": "gpu-operator",
        "pod": f"nvidia-dcgm-exporter-{job.node}",
        "exported_namespace": job.team,
        "exported_pod": job.pod_name,
        "Hostname": job.node,
        "UUID": f"GPU-{objects.uid_of(job.team, job.name, str(index))}",
        "gpu": str(index),
    }


class _Prometheus(ThreadingHTTPServer):
    def __init__(self, port: int, fleet: Fleet) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.fleet = fleet
        self.queries = 0


class _Handler(BaseHTTPRequestHandler):
    server: _Prometheus

    def do_GET(self) -> None:
        fields = dict(parse_qsl(urlsplit(self.path).query))
        answer: object = self.server.queries
        if fields:
            self.server.queries += 1
            times = range(int(fields["start"]), int(fields["end"]) + 1, int(fields["step"]))
            answer = {"status": "success", "data": {"result": list(self.server.fleet.streams(fields["query"], times))}}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(msgspec.json.encode(answer))

    def log_message(self, *_: Any) -> None:
        pass


def _cpu_seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


class _Rounds:
    """Polls both copies, and collects for one, by a clock of its own."""

    def __init__(self, served: dict[str, Served], prometheus_url: str) -> None:
        from dashboard.models import Cluster
        from dashboard.sync.poller import Poller
        from integrations.observe import Target

        self.now = datetime.now(UTC)
        self._served = served
        self._prometheus_url = prometheus_url
        self._pollers = {name: Poller(name, Target(str(each.kubeconfig)).connect) for name, each in served.items()}
        self._clusters = Cluster.objects

    def run(self, count: int, seconds: int = POLL_SECONDS) -> tuple[dict[str, float], list[int]]:
        """The mean CPU seconds of each part, and the number of queries in each round."""
        from dashboard.sync.collector import collect

        spent: dict[str, float] = dict.fromkeys((*self._pollers, "collection"), 0)
        queries = []
        for _ in range(count):
            self.now += timedelta(seconds=seconds)
            asked = self._queries()
            for name, poller in self._pollers.items():
                self._served[name].churn(CHANGES)
                spent[name] += _cpu_seconds(poller.poll) / count
            for _ in range(0, POLL_SECONDS, LOOK_SECONDS):
                spent["collection"] += _cpu_seconds(partial(collect, "with")) / count
            queries.append(self._queries() - asked)
        if failed := self._clusters.exclude(error="").first():
            sys.exit(failed.error)
        return spent, queries

    def _queries(self) -> int:
        with urlopen(self._prometheus_url) as reply:
            return int(reply.read())


def _measure(served: dict[str, Served], prometheus_url: str) -> float:
    """Prints the figures, and returns the rise."""
    from django.conf import settings

    from dashboard.history.rollup import roll_up
    from dashboard.history.use.rollup import roll_up_use
    from dashboard.models import History, JobUse, UseProgress
    from dashboard.sync.collector import collect
    from integrations.cluster.http import HttpTransport

    settings.CLUSTERS = {"without": settings.OPTIONS, "with": {**settings.OPTIONS, "prometheus_url": prometheus_url}}
    rounds = _Rounds(served, prometheus_url)
    with (
        patch("django.utils.timezone.now", lambda: rounds.now),
        patch.object(HttpTransport, "now", lambda _: rounds.now),
    ):
        catching_up = rounds.run(1)[0]["collection"]
        while UseProgress.objects.filter(error="").exclude(unread_from=None).exists():
            catching_up += _cpu_seconds(partial(collect, "with"))
        rounds.run(1)
        spent, queries = rounds.run(POLLS)
        rounds.run(1, seconds=3600)
        measured = sum(row.record.devices for row in JobUse.objects.all() if row.record.busy is not None)
        if measured != GPUS:
            sys.exit(f"{measured} GPUs were measured. {UseProgress.objects.get().error}")
        history = History.objects.get(cluster__name="with")
        roll_up(history)
        rolling_up = _cpu_seconds(partial(roll_up_use, history)) / POLLS_IN_AN_HOUR

    rise = (spent["with"] + spent["collection"] + rolling_up) / spent["without"] - 1
    print(f"Polls by their number of queries: {dict(Counter(queries))}")
    print(f"CPU of a poll: {spent['without']:.3f} s without Prometheus, and {spent['with']:.3f} s with")
    print(f"Beside it: {spent['collection']:.3f} s to collect and store, and {rolling_up:.3f} s to roll up")
    print(f"Rise: {rise:.0%}. Reading the first 36 hours took {catching_up:.0f} s of CPU, once")
    return rise


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gpus-per-job", type=int, choices=(1, 2, 4, 8), default=4)
    gpus_per_job = parser.parse_args().gpus_per_job
    ports = {"without": free_port(), "with": free_port()}
    with TemporaryDirectory() as folder, ExitStack() as servers:
        served = {}
        for name, port in ports.items():
            Path(folder, name).mkdir()
            served[name] = servers.enter_context(serving_made(partial(Fleet, gpus_per_job, port), Path(folder, name)))
            served[name].hurry(on=True)
        variables = environment(QUEUESIGHT_DATA_DIR=folder)
        os.environ.clear()
        os.environ.update(variables)
        from dashboard.cli.database import migrated_database

        with migrated_database():
            print(f"{GPUS // gpus_per_job:,} running jobs")
            sys.exit(_measure(served, f"http://127.0.0.1:{ports['with']}") >= MOST_RISE)


if __name__ == "__main__":
    main()
