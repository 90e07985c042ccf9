"""A year of history for 1,000 queues on Postgres: the export, the page and the disk.

    DATABASE_URL=postgres://... python -m benchmarks.history [--queues N] [--keep]

The database must be empty. Ten simulated queues go through the real accounting and roll-up for a year; their rows
are then copied under other names, and each flavor's totals are scaled to match. Then `queuesight serve` is timed.
"""

import argparse
import os
import random
import statistics
import subprocess
import time
import urllib.request
from datetime import datetime
from pathlib import Path

import msgspec
from django.db import connection, transaction
from django.db.models import Model
from django.utils import timezone

from benchmarks.measure import QUEUESIGHT, free_port
from dashboard.cli.database import database
from dashboard.cli.migrating import apply_migrations
from dashboard.demo.builder import Builder
from dashboard.demo.cluster import gpu_quota, gpus
from dashboard.demo.playback import Playback, state_of
from dashboard.demo.workload import Family, made_up_jobs, pods
from dashboard.records.periods import DAY, Period, floor, iso, moment, months_before
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State
from integrations.report import Report, Summary
from integrations.schedulers import Schedulers

SIMULATED = 10
FLAVORS = ("h100", "a100", "l4", "gb200")


def _teams(now: datetime) -> tuple[State, list[Family]]:
    """Queues of 16 GPUs in one cohort, and the jobs that keep each of them 40 to 90% busy."""
    rng = random.Random(1)
    cluster = Builder(now)
    families = []
    for flavor in FLAVORS:
        cluster.flavor(flavor)
    for number in range(SIMULATED):
        team = f"team-{number}"
        cluster.namespace(team)
        cluster.local_queue(team, "main", f"queue-{number}")
        cluster.cluster_queue(f"queue-{number}", {FLAVORS[number % 4]: gpu_quota(16)}, cohort="pool")
        per_day = 13.5 * rng.uniform(0.4, 0.9)
        families += [
            Family(team, "train", pods(1, gpus(8)), 0.3 * per_day, median_hours=6, spread=0.8),
            Family(team, "tune", pods(1, gpus(2)), per_day, median_hours=3, spread=0.6),
            Family(team, "test", pods(1, gpus(1)), per_day, median_hours=1, spread=0.6),
        ]
    return state_of(cluster), families


def simulate(start: int, end: int) -> None:
    from dashboard import models
    from dashboard.history.recorder import Additions
    from dashboard.history.rollup import prune, roll_up

    state, families = _teams(moment(start))
    jobs = made_up_jobs(families, Period(start, end), seed=1)
    playback = Playback(state, jobs, Simulator(state).run(jobs, until=end).courses)
    queues = [queue for queue in Schedulers(state.snapshot, state.now).analyse().queues if not queue.is_group]
    cluster = models.Cluster.objects.create(name="default", polled_at=timezone.now(), read_at=moment(end), frozen=True)
    for now in (*range(start, end, 10 * DAY), end):
        live, activity = playback.poll(now)
        report = Report(moment(now), Summary(), live, queues)
        with transaction.atomic():
            Additions(cluster, report, [activity], {}).write()
        history = models.History.objects.get()
        roll_up(history)
        prune(history)


def multiply(times: int) -> None:
    """Makes the history that of `times` as many queues."""
    from dashboard import models

    _copy_rows(models.Total, times, where="grouping <> 'flavor'", order='"end", grain')
    _copy_rows(models.Interval, times, where="queue <> ''", order="start")
    _copy_rows(models.PastJob, times, where="true", order="created")
    _scale_flavor_totals(times)
    with connection.cursor() as cursor:
        cursor.execute("VACUUM ANALYZE")


def _copy_rows(model: type[Model], times: int, *, where: str, order: str) -> None:
    """Inserts copies of the rows, numbered from 2 to `times`."""
    columns = [field.column or "" for field in model._meta.concrete_fields if field.name != "id"]
    table = model._meta.db_table
    names = ", ".join(f'"{column}"' for column in columns)
    values = ", ".join(_value_in_copy(column) for column in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({names}) SELECT {values} "
            f"FROM {table}, generate_series(2, %s) n WHERE {where} ORDER BY {order}",
            [times],
        )


def _value_in_copy(column: str) -> str:
    """The SQL for a column of copy number `n`. A name gets that number as a suffix, unless it is empty."""
    if column in ("queue", "namespace", "key", "job"):
        return f"""CASE WHEN "{column}" = '' THEN '' ELSE "{column}" || '-' || n END"""
    return f'"{column}"'


def _scale_flavor_totals(times: int) -> None:
    from dashboard import models
    from dashboard.records.tally import SUMS

    figures = (*SUMS, "peak", "still_waiting")
    rng = random.Random(1)
    rows = list(models.Total.objects.filter(grouping="flavor"))
    for row in rows:
        row.detail = _scaled_detail(row.detail, times, rng)
        for name in figures:
            setattr(row, name, getattr(row, name) * times)
    models.Total.objects.bulk_update(rows, ["detail", *figures], 200)


def _scaled_detail(detail: bytes | memoryview, times: int, rng: random.Random) -> bytes:
    """A hundred times the jobs have many more distinct waits and levels, which is what a flavor's rows cost."""
    levels, waits, causes = msgspec.msgpack.decode(
        detail, type=tuple[dict[float, int], dict[int, int], dict[str, float]]
    )
    spread_levels = {
        level * times + step: seconds // times for level, seconds in levels.items() for step in range(times)
    }
    scaled_causes = {cause: amount * times for cause, amount in causes.items()}
    return msgspec.msgpack.encode((spread_levels, _spread_waits(waits, times, rng), scaled_causes))


def _spread_waits(waits: dict[int, int], times: int, rng: random.Random) -> dict[int, int]:
    """Counts each wait `times` over, each time within half of its length. Jobs that did not wait stay together."""
    spread: dict[int, int] = {}
    for wait, count in waits.items():
        for _ in range(times if wait else 1):
            near = int(float(f"{wait * rng.uniform(0.5, 1.5):.3g}"))
            spread[near] = spread.get(near, 0) + (count if wait else count * times)
    return spread


def disk() -> None:
    from dashboard import models

    with connection.cursor() as cursor:
        for model in (models.Total, models.Interval, models.PastJob):
            cursor.execute("SELECT pg_total_relation_size(%s)", [model._meta.db_table])
            size = cursor.fetchone()[0]
            rows = model._default_manager.count()
            print(f"{model.__name__}: {rows:,} rows, {size / 1e6:,.0f} MB with indexes, {size / rows:.0f} bytes each")


def peak_megabytes(parent: int) -> float:
    workers = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
    lines = (line for pid in workers for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return max(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) * 1024 / 1e6


def time_pages(end: int) -> None:
    from dashboard.access.credentials import create_token

    port = free_port()
    headers = {"Authorization": f"Bearer {create_token(None, 1, role='admin')}"}
    command = [*QUEUESIGHT, "serve", "--no-poller", "--port", str(port)]
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    year = f"from={iso(months_before(end, 12))}&to={iso(floor('month', end))}"
    paths = [f"/export/capacity.csv?{year}&step=month&by={by}" for by in ("queue", "namespace", "flavor")]
    paths += [
        f"/capacity/?{query}"
        for query in (year, "period=12m", "period=12m&by=namespace", "period=90d", "period=30d", "period=7d")
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout and server.stdout.readline()  # noqa: PT018
            for path in (*paths, "/jobs/", "/jobs/?q=train-77"):
                seconds = []
                for _ in range(3 if "export" in path else 5):
                    began = time.perf_counter()
                    with opener.open(
                        urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
                    ) as reply:
                        size = len(reply.read())
                    seconds.append(time.perf_counter() - began)
                memory = peak_megabytes(server.pid)
                print(
                    f"{statistics.median(seconds):6.2f} s {size / 1e3:8,.0f} kB, worker at most {memory:.0f} MB  {path}"
                )
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--queues", type=int, default=1000)
    parser.add_argument("--keep", action="store_true", help="measure what an earlier run left in the database")
    arguments = parser.parse_args()
    if not os.environ.get("DATABASE_URL"):
        parser.error("set DATABASE_URL to an empty Postgres database")
    with database():
        apply_migrations()
        from dashboard.models import Cluster, History

        if not arguments.keep:
            if Cluster.objects.exists():
                parser.error("the database is in use; give an empty one, or --keep")
            now = int(time.time())
            simulate(months_before(now, 12), now)
            multiply(arguments.queues // SIMULATED)
        disk()
        time_pages(History.objects.get().through)


if __name__ == "__main__":
    main()
