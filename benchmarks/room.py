"""Times `room` in the shapes that cost it most, in processor time. docs/performance.md has the figures."""

import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from time import thread_time

from benchmarks.cluster import Store, team_name
from benchmarks.server import serving_made
from benchmarks.shapes import clusters
from integrations.observe import Target, read_cluster
from integrations.schedulers import Schedulers

NAMESPACES = 5
SHAPES: dict[str, Callable[[], Store]] = {
    "100 queues under fair sharing": partial(clusters.fair_sharing, 100),
    "250 queues under fair sharing, on 2,000 nodes with a topology": partial(clusters.large, 2000),
}


def time_rooms(make: Callable[[], Store]) -> str:
    """The first answer also builds the model."""
    with TemporaryDirectory() as folder, serving_made(make, Path(folder)) as served:
        transport = Target(kubeconfig=str(served.kubeconfig)).connect()
        schedulers = Schedulers(read_cluster(transport), transport.now())
    took = []
    cut_short = 0
    for number in range(NAMESPACES):
        began = thread_time()
        rows = schedulers.room(team_name(number)).rows
        took.append(thread_time() - began)
        cut_short += any(note.code.endswith("out-of-time") for row in rows for note in row.notes)
    return f"first {took[0]:.2f} s, median of the rest {statistics.median(took[1:]):.2f} s, {cut_short} cut short"


def main() -> None:
    for name, make in SHAPES.items():
        print(f"{name}: {time_rooms(make)}", flush=True)


if __name__ == "__main__":
    main()
