"""Measures how `inspect` and polls grow with topology and fair sharing. docs/performance.md has the figures.

The exit status is 1 if a target is missed.
"""

import argparse
import json
import statistics
import sys
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import NamedTuple

from benchmarks.measure import measure
from benchmarks.polls import Poll, run_polls
from benchmarks.server import Served, serving_made
from benchmarks.shapes import clusters
from benchmarks.shapes.site import Site

LATER_POLLS = 5
LARGE_NODES = 5_000


class Shape(NamedTuple):
    make: Callable[[int], Site]
    size: int  # the smaller of the two
    unit: str
    cause: str  # of every waiting job
    waiting: int  # at that size


SHAPES = {
    "topology": Shape(clusters.topology, 100, "nodes", "topology-no-fit", 50),
    "fair": Shape(clusters.fair_sharing, 50, "queues", "quota-exhausted", 250),
    "chain": Shape(clusters.chain, 10, "cohorts", "quota-exhausted", 250),
}


class Target(NamedTuple):
    what: str
    figure: float
    most: float


def _serve(stack: ExitStack, make: Callable[[int], Site], size: int) -> Served:
    folder = Path(stack.enter_context(TemporaryDirectory()))
    served = stack.enter_context(serving_made(partial(make, size), folder))
    served.hurry(on=True)
    return served


def _polls(served: Served, changes: int) -> tuple[Poll, Poll, float]:
    """The first poll, the median of the later ones, and the peak memory in MB."""
    folder = Path(mkdtemp(dir=served.kubeconfig.parent))
    (first, *later), cost = run_polls(served, folder, 1 + LATER_POLLS, changes)
    return first, sorted(later, key=lambda poll: poll.cpu_seconds)[len(later) // 2], cost.peak_mb


def _inspect_seconds(small: Served, large: Served) -> list[float]:
    """The median CPU time on each, of runs that take turns, so that a busy spell weighs on both."""
    output = small.kubeconfig.parent / "times.json"
    measure([sys.executable, "-m", "benchmarks.shapes.warm", small.kubeconfig, large.kubeconfig], output)
    return [statistics.median(times) for times in zip(*json.loads(output.read_bytes()), strict=True)]


def _wrong_rows(served: Served, cause: str, expected: int) -> int:
    causes = Counter(row["cause"] for row in json.loads(Path(f"{served.kubeconfig}.json").read_bytes())["waiting"])
    return max(expected, causes.total()) - causes[cause]


def measure_shape(name: str, shape: Shape) -> list[Target]:
    with ExitStack() as stack:
        small = _serve(stack, shape.make, shape.size)
        large = _serve(stack, shape.make, 10 * shape.size)
        small_inspect, large_inspect = _inspect_seconds(small, large)
        wrong = _wrong_rows(small, shape.cause, shape.waiting) + _wrong_rows(large, shape.cause, 10 * shape.waiting)
        small_first, _, _ = _polls(small, changes=0)
        first, unchanged, _ = _polls(large, changes=0)
    print(f"{name}, {shape.size:,} and {10 * shape.size:,} {shape.unit}, in seconds of CPU")
    print(f"  inspect {small_inspect:.2f} and {large_inspect:.2f}")
    print(f"  first poll {small_first.cpu_seconds:.2f} and {first.cpu_seconds:.2f}")
    print(f"  poll of the larger with no change {unchanged.cpu_seconds:.2f}")
    return [
        Target(f"{name}: wrong or missing rows", wrong, 0),
        Target(f"{name}: growth of inspect", large_inspect / small_inspect, 12),
        Target(f"{name}: growth of the first poll", first.cpu_seconds / small_first.cpu_seconds, 12),
        Target(f"{name}: a poll with no change, over the first", unchanged.cpu_seconds / first.cpu_seconds, 0.1),
    ]


def measure_large() -> list[Target]:
    with ExitStack() as stack:
        served = _serve(stack, clusters.large, LARGE_NODES)
        first, unchanged, _ = _polls(served, changes=0)
        _, changed, peak_mb = _polls(served, changes=100)
    print(f"large, {LARGE_NODES:,} nodes and {2 * LARGE_NODES:,} waiting jobs, in seconds of CPU")
    print(f"  first poll {first.cpu_seconds:.2f}, with no change {unchanged.cpu_seconds:.2f}")
    print(f"  after 100 changes {changed.cpu_seconds:.2f}; peak memory {peak_mb:.0f} MB")
    return [
        Target("large: the first poll, in s of CPU", first.cpu_seconds, 15),
        Target("large: a poll after changes, in s of CPU", changed.cpu_seconds, 15),
        Target("large: a poll with no change, over the first", unchanged.cpu_seconds / first.cpu_seconds, 0.1),
        Target("large: peak memory, in MB", peak_mb, 1000),
    ]


def main() -> int:
    names = [*SHAPES, "large"]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shapes", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="the shapes to measure")
    targets = []
    for name in parser.parse_args().only:
        targets += measure_shape(name, SHAPES[name]) if name in SHAPES else measure_large()
    print("Targets")
    for what, figure, most in targets:
        print(f"  {'met   ' if figure <= most else 'MISSED'} {what}: {figure:.3g} (at most {most:g})")
    return 0 if all(target.figure <= target.most for target in targets) else 1


if __name__ == "__main__":
    sys.exit(main())
