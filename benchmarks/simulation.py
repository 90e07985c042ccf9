"""Times `simulate` beside plain first fit, on that program's own traces. docs/performance.md has the figures."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import QUEUESIGHT, Cost, environment, measure

RUNS = 3
MOST_TIMES = 20  # as long as first fit
MOST_MB = 1000
MOST_GROWTH = 12  # for ten times the jobs


def costs(first_fit: Path, jobs: int, folder: Path) -> tuple[Cost, Cost]:
    """The median cost of first fit and of `simulate`, which take turns so that they meet the same machine."""
    output = folder / "output.json"
    measure([sys.executable, first_fit, "make", str(jobs), folder], output)
    arguments = ["simulate", "-f", f"{folder}/queues.yaml", "--trace", f"{folder}/trace.csv", "--output", "json"]
    with_bytecode = environment(PYTHONDONTWRITEBYTECODE="")  # as an installed package has it
    floors = []
    ours = []
    for _ in range(RUNS):
        floors.append(measure([sys.executable, first_fit, *arguments], output))
        ours.append(measure([*QUEUESIGHT, *arguments], output, with_bytecode))
    finished = sum(job["finished"] is not None for job in json.loads(output.read_bytes())["jobs"])
    if finished != jobs:
        sys.exit(f"Only {finished:,} of {jobs:,} jobs finished.")
    return _median(floors), _median(ours)


def _median(runs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*runs, strict=True)))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first_fit", type=Path, help="the program first_fit.py, which comes with the recordings")
    parser.add_argument("--jobs", type=int, default=100_000)
    arguments = parser.parse_args()
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for jobs in (arguments.jobs // 10, arguments.jobs):
            floor, ours = costs(arguments.first_fit.absolute(), jobs, Path(folder))
            print(
                f"{jobs:,} jobs: {ours.seconds:.1f} s ({ours.cpu_seconds:.1f} s of CPU) and {ours.peak_mb:.0f} MB; "
                f"first fit {floor.seconds:.2f} s; {ours.seconds / floor.seconds:.1f} times, "
                f"or {ours.cpu_seconds / floor.cpu_seconds:.1f} in CPU time"
            )
            results.append(ours)
    growth = results[1].seconds / results[0].seconds
    print(f"Ten times the jobs take {growth:.1f} times as long.")
    return 0 if ours.seconds <= MOST_TIMES * floor.seconds and ours.peak_mb < MOST_MB and growth <= MOST_GROWTH else 1


if __name__ == "__main__":
    sys.exit(main())
