"""Compares Queuesight's answers with what a running Kueue then does.

    python -m benchmarks.agreement --kubeconfig FILE SUITE... [--seed N] [--cases N] [--save FOLDER]

It WRITES to the cluster, which must be a scratch one that runs Kueue and has no queues. Its nodes are only API
objects, so something else must play their kubelet: mark bound pods Running, and remove those that are deleted.
Case i has the seed N + i, so `--seed S --cases 1` builds one case again.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from benchmarks.agreement.cluster import Cluster
from benchmarks.agreement.scoring import score_lines
from benchmarks.agreement.suite import Bench, Case, Comparison, Suite
from benchmarks.agreement.suites import SUITES
from integrations.cluster.errors import QueuesightError


def parse_arguments(words: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.agreement",
        description=__doc__,
        epilog="suites:\n" + "\n".join(f"  {suite.name:14}{suite.about}" for suite in SUITES.values()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE")
    parser.add_argument("--kubeconfig", type=Path, required=True, help="of the scratch cluster")
    parser.add_argument("--seed", type=int, default=1, help="of the first case")
    parser.add_argument("--cases", type=int, default=50, help="for each suite")
    parser.add_argument("--save", type=Path, help="a folder in which to keep the recordings and manifests")
    arguments = parser.parse_args(words)
    if arguments.seed < 0 or arguments.cases < 1:
        parser.error("--seed must be 0 or more, and --cases 1 or more")
    return arguments


def run_suite(cluster: Cluster, suite: Suite, seeds: range, folder: Path) -> bool:
    """Prints the suite's score, and says whether every case was scored and agreed."""
    cases = [Case(suite.name, seed) for seed in seeds]
    comparisons: list[Comparison] = []
    for start in range(0, len(cases), suite.batch):
        batch = cases[start : start + suite.batch]
        batch_folder = folder / f"{suite.name}-{batch[0].seed}"
        batch_folder.mkdir(parents=True, exist_ok=True)
        cluster.clear()
        comparisons += suite.run(Bench(cluster, batch, batch_folder))
    print("\n".join(score_lines(cases, comparisons)), flush=True)
    return all(each.agrees or each.left_out for each in comparisons) and not any(case.fault for case in cases)


def run(arguments: argparse.Namespace, folder: Path) -> bool:
    cluster = Cluster(arguments.kubeconfig)
    cluster.require_scratch()
    settings = cluster.settings()
    seeds = range(arguments.seed, arguments.seed + arguments.cases)
    passed = True
    for suite in (SUITES[name] for name in arguments.suites):
        unmet = [need.what for need in suite.needs if not need.is_met(settings)]
        if unmet:
            print(f"Skipped {suite.name}. It needs {' and '.join(unmet)}.", flush=True)
            passed = False
            continue
        print(f"Running {suite.name} on Kueue {settings.release}, seeds {seeds[0]} to {seeds[-1]}.", flush=True)
        passed &= run_suite(cluster, suite, seeds, folder)
    cluster.clear()
    return passed


def main(words: list[str] | None = None) -> int:
    """Exits with 0 if all ran and agreed, 1 if not, and 2 if it could not compare."""
    arguments = parse_arguments(words)
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return 0 if run(arguments, arguments.save or Path(scratch)) else 1
    except QueuesightError as error:
        print(error, file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
