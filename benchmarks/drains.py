"""Times the preview of a drain, and the search for the jobs that fragment a flavor. docs/performance.md has figures."""

import argparse
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import process_time

from benchmarks.cluster import Cluster, Store
from benchmarks.server import serving_made
from benchmarks.shapes.clusters import large
from integrations.cluster.garbage import keeping_everything
from integrations.cluster.objects import NODES
from integrations.cluster.selectors import HOSTNAME
from integrations.node_answers import may_be_fragmented
from integrations.observe import Target, read_cluster
from integrations.schedulers import Schedulers

MOST_SECONDS = 5.0  # of processor time, for one answer from a snapshot that has been read
JOBS_SEARCHED = 12


def read(make: Callable[[], Store]) -> Schedulers:
    with tempfile.TemporaryDirectory() as folder, serving_made(make, Path(folder)) as served:
        transport = Target(kubeconfig=str(served.kubeconfig)).connect()
        return Schedulers(read_cluster(transport), transport.now())


def time_drains(cluster: Schedulers) -> list[float]:
    """Of one node, a tenth of them and all, each on a model of its own, as a run has."""
    names = sorted(cluster.snapshot.source(NODES).items)
    times = []
    for selector in (f"{HOSTNAME}={names[0]}", f"{HOSTNAME} in ({','.join(names[::10])})", HOSTNAME):
        began = process_time()
        effects = Schedulers(cluster.snapshot, cluster.now).drain(selector, "")
        times.append(process_time() - began)
        print(
            f"Draining {len(effects.drained):,}: {times[-1]:.1f} s. {len(effects.displaced):,} jobs displaced, "
            f"and {len(effects.never_fit):,} waiting ones could never fit"
        )
    return times


def time_searches(cluster: Schedulers) -> list[float]:
    """The first also finds out who is on which node."""
    times = []
    for job in list(filter(may_be_fragmented, cluster.analyse().jobs))[:JOBS_SEARCHED]:
        began = process_time()
        found = cluster.fragmentation(job)
        times.append(process_time() - began)
        if found:
            proof = "cut short" if found.cut_short else "the fewest"
            print(f"{found.pods} pods of {found.per_pod}: {times[-1]:.2f} s. {len(found.obstacles)} named, {proof}")
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", type=int, default=50_000)
    parser.add_argument("--nodes", type=int, default=2_000, help="of the cluster that has a topology")
    arguments = parser.parse_args()
    keeping_everything()
    print(f"{arguments.workloads:,} Workloads, with no topology")
    times = time_drains(read(partial(Cluster, arguments.workloads)))
    print(f"{arguments.nodes:,} nodes in a topology")
    racked = read(partial(large, arguments.nodes))
    times += time_drains(racked) + time_searches(racked)
    return 0 if max(times) <= MOST_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())
