"""Polls in a process of their own, on a new SQLite database. Each prints a line of JSON."""

import sys
import time
from pathlib import Path

import msgspec

from benchmarks.measure import QUEUESIGHT, Cost, environment, measure, resident_mb
from benchmarks.server import Served


class Poll(msgspec.Struct):
    seconds: float
    cpu_seconds: float
    requests: int
    received_mb: float
    relisted: list[str]  # watched kinds that were listed
    rows_written: int
    resident_mb: float


def run_polls(served: Served, folder: Path, count: int, changes: int = 100) -> tuple[list[Poll], Cost]:
    """If the folder has a database already, the first of them takes over from what is stored.

    Before each poll but a new database's first, so many Workloads are changed.
    """
    env = environment(QUEUESIGHT_KUBECONFIG=str(served.kubeconfig), QUEUESIGHT_DATA_DIR=str(folder / "data"))
    output = folder / "polls.json"
    measure([*QUEUESIGHT, "migrate"], output, env)
    command: list[str | Path] = [
        sys.executable,
        "-m",
        __name__,
        served.kubeconfig,
        served.url,
        str(count),
        str(changes),
    ]
    cost = measure(command, output, env)
    return [msgspec.json.decode(line, type=Poll) for line in output.read_bytes().splitlines()], cost


def _main(served: Served, count: int, changes: int) -> None:
    from django.conf import settings
    from django.db import connection

    from dashboard.cli.database import migrated_database
    from integrations.cluster.connecting.credentials import kubeconfig_credentials
    from integrations.cluster.http import HttpTransport
    from integrations.cluster.transport import Query
    from integrations.observe import RESOURCES

    watched = {each.path(version): each.name for each in RESOURCES if each.watched for version in each.versions}
    listed: set[str] = set()

    class Observed(HttpTransport):
        def get(self, path: str, query: Query | None = None, *, metadata_only: bool = False) -> bytes:
            is_narrow = query and ("labelSelector" in query or "fieldSelector" in query or query.get("limit") == 1)
            if path in watched and not is_narrow:
                listed.add(watched[path])
            return super().get(path, query, metadata_only=metadata_only)

    with migrated_database():
        from dashboard.models import Cluster
        from dashboard.sync.poller import Poller

        transport = Observed(lambda: kubeconfig_credentials(str(served.kubeconfig)))
        poller = Poller(settings.CLUSTER_NAME, lambda: transport)
        for _ in range(count):
            if Cluster.objects.exists() and served.url and changes:
                served.churn(changes)
            listed.clear()
            traffic = transport.traffic
            rows = connection.connection.total_changes
            began = time.perf_counter()
            cpu = time.process_time()
            if not poller.poll():
                sys.exit(f"The poll failed: {Cluster.objects.get().error}")
            took = time.perf_counter() - began, time.process_time() - cpu
            traffic = transport.traffic.since(traffic)
            rows = connection.connection.total_changes - rows
            poll = Poll(*took, traffic.requests, traffic.received_bytes / 1e6, sorted(listed), rows, resident_mb()[0])
            print(msgspec.json.encode(poll).decode())


if __name__ == "__main__":
    _main(Served(Path(sys.argv[1]), sys.argv[2]), int(sys.argv[3]), int(sys.argv[4]))
