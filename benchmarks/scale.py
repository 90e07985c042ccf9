"""Runs Queuesight beside kubectl and a bare read, on clusters that it makes. docs/performance.md has the figures.

It needs kubectl on the PATH. With DATABASE_URL, pages are also timed on a scratch database on that Postgres server.
The exit status is 1 if a target is missed.
"""

import argparse
import os
import shutil
import statistics
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks import pages
from benchmarks.cluster import PER_TEAM, RUNNING, TEAMS_PER_COHORT, gpus_of
from benchmarks.measure import QUEUESIGHT, Cost, measure
from benchmarks.objects import GPU
from benchmarks.pages import Answer, Page
from benchmarks.polls import run_polls
from benchmarks.server import Served, serving

STAGES = ("kubectl", "inspect", "polls", "pages", "cohort", "memory")
JUDGED_AT = 50_000  # Workloads; in a smaller cluster kubectl's time is too short to take shares of
LATER_POLLS = 5
MEMORY_POLLS = 200
MEMORY_WORKLOADS = 5_000


class _Waiting(msgspec.Struct):
    name: str
    cause: str
    shortfalls: list[dict[str, object]]


class _Inspection(msgspec.Struct):
    waiting: list[_Waiting]


class Run:
    def __init__(self, stages: list[str], folder: Path, largest: int, paths: str = "") -> None:
        self.stages = stages
        self.folder = folder
        self.paths = paths  # a part of the path of every page to time
        self.largest = largest  # of the sizes
        self.targets: list[tuple[str, float, float]] = []  # what, the figure, and the most that it may be
        self.costs: dict[tuple[str, int], Cost] = {}

    def cost(self, what: str, size: int, command: list[str | Path]) -> Cost:
        cost = self.costs[what, size] = measure(command, self.folder / "output")
        print(f"  {what:<24}{cost.seconds:7.2f} s {cost.cpu_seconds:7.2f} s CPU {cost.peak_mb:7.0f} MB")
        return cost

    def against_kubectl(self, what: str, size: int, figure: float, measure: str, most: float) -> None:
        if kubectl := self.costs.get(("kubectl", size)):
            share = figure / getattr(kubectl, measure)
            print(f"    {what}: {share:.4f} of kubectl's")
            self.targets += [(f"{what}, over kubectl's", share, most)] if size == JUDGED_AT else []

    def read(self, served: Served, size: int) -> None:
        config = served.kubeconfig
        if "kubectl" in self.stages:
            flags = [f"--kubeconfig={config}", f"--cache-dir={self.folder / 'kube'}"]
            self.cost("kubectl", size, ["kubectl", *flags, "get", "workloads", "-A", "-o", "json"])
        if "inspect" in self.stages:
            bare = self.cost("bare read", size, [sys.executable, "-m", "benchmarks.bare", config])
            ours = self.inspect("inspect", served, size)
            print(f"    inspect's time: {ours.seconds / bare.seconds:.2f} times the bare read's")
            self.against_kubectl("inspect's time", size, ours.seconds, "seconds", 1 / 4)
            self.against_kubectl("inspect's memory", size, ours.peak_mb, "peak_mb", 1 / 8)

    def inspect(self, what: str, served: Served, size: int) -> Cost:
        cost = self.cost(what, size, [*QUEUESIGHT, "inspect", "--output=json", f"--kubeconfig={served.kubeconfig}"])
        if served.url:
            rows = msgspec.json.decode((self.folder / "output").read_bytes(), type=_Inspection).waiting
            right = sum(
                (row.cause, row.shortfalls)
                == ("quota-exhausted", [{"flavor": "l4", "resource": GPU, "missing": gpus_of(row.name)}])
                for row in rows
            )
            expected = size // PER_TEAM * (PER_TEAM - RUNNING)
            self.targets.append((f"{what} at {size:,}: wrong or missing rows", max(expected, len(rows)) - right, 0))
        return cost

    def poll(self, served: Served, size: int, label: str = "") -> None:
        with TemporaryDirectory(dir=self.folder) as name:
            (first, *later), cost = run_polls(served, Path(name), 1 + LATER_POLLS)
            [handed_over], _ = run_polls(served, Path(name), 1)
            stored = sum(file.stat().st_size for file in Path(name, "data").iterdir()) / 1e6
        usual = sorted(later, key=lambda poll: poll.cpu_seconds)[len(later) // 2]
        for what, poll in (("first poll", first), ("later poll", usual), ("poll by a new worker", handed_over)):
            print(
                f"  {what:<24}{poll.seconds:7.2f} s {poll.cpu_seconds:7.2f} s CPU {poll.resident_mb:7.0f} MB"
                f"{poll.requests:6} requests {poll.received_mb:7.1f} MB read {poll.rows_written:7} rows written"
            )
        print(f"    peak {cost.peak_mb:.0f} MB; {stored:.0f} MB on disk")
        self.costs[f"first poll{label}", size] = Cost(first.seconds, first.cpu_seconds, first.resident_mb)
        self.costs[f"later poll{label}", size] = Cost(usual.seconds, usual.cpu_seconds, cost.peak_mb)
        where = f" at {size:,}" if served.url else ""
        relisted = {kind for poll in (*later, handed_over) for kind in poll.relisted}
        self.targets.append((f"kinds listed again{where}{label}{sorted(relisted) or ''}", len(relisted), 0))
        self.against_kubectl(f"a later poll's CPU time{label}", size, usual.cpu_seconds, "seconds", 1 / 20)

    def pages(self, served: Served, size: int, database: str, url: str) -> None:
        timings = pages.time_pages(
            served, self.folder / f"{database}-{size}", url, fresh=size == self.largest, containing=self.paths
        )
        print(f"  pages on {database}: ready after {timings.ready_seconds:.1f} s")
        print(f"    the action plan: {timings.plan_seconds:.1f} s and {timings.polls_until_plan} polls later")
        for page, answers in timings.pages.items():
            fresh = timings.fresh.get(page)
            nothing_kept = f", {pages.median_seconds(fresh) * 1000:5.0f} ms with nothing kept" if fresh else ""
            print(
                f"    {pages.median_seconds(answers) * 1000:6.0f} ms{nothing_kept}"
                f"{answers[-1].size / 1000:7.0f} kB  {answers[-1].status} {page.role:<7}{page.path}"
            )
        shown = {page: answers for page, answers in timings.pages.items() if not pages.is_export(page)}
        p95 = statistics.quantiles([answer.seconds for answer in timings.refreshes], n=20)[-1]
        timed = (*timings.fresh.values(), *timings.pages.values())
        answers = [*timings.refreshes, *(answer for each in timed for answer in each)]
        print(f"    {pages.BROWSERS} browsers during polls: p95 {p95 * 1000:.0f} ms of {len(timings.refreshes)}")
        print(f"    the server's children: {', '.join(f'{mb:.0f}' for mb in timings.resident_mb)} MB")
        self._slowest_pages(shown, size, database)
        if timings.fresh:
            self._slowest_with_nothing_kept(timings.fresh, size, database)
        where = f"on {database} at {size:,}"
        self.targets += [
            (f"the largest page {where}, in kB", max(each[-1].size for each in shown.values()) / 1000, 200),
            (f"p95 of refreshes {where}, in s", p95, 1),
            (f"failed requests {where}", sum(answer.status != 200 for answer in answers), 0),
            (f"polls until a new job is shown {where}", timings.polls_until_shown, 2),
            (f"polls until there is an action plan {where}", timings.polls_until_plan, 4),
        ]

    def _slowest_pages(self, shown: dict[Page, list[Answer]], size: int, database: str) -> None:
        for what, advice in (("page", False), ("advice", True)):
            times = [pages.median_seconds(each) for page, each in shown.items() if pages.is_advice(page) == advice]
            if times:
                label = f"the slowest {what}'s median time on {database}"
                self.against_kubectl(label, size, max(times), "seconds", 1 / 400)

    def _slowest_with_nothing_kept(self, fresh: dict[Page, list[Answer]], size: int, database: str) -> None:
        page = max(fresh, key=lambda page: pages.median_seconds(fresh[page]))
        seconds = pages.median_seconds(fresh[page])
        print(f"    the slowest with nothing kept: {seconds * 1000:.0f} ms, {page.role} {page.path}")
        self.against_kubectl(f"the slowest page with nothing kept on {database}", size, seconds, "seconds", 1 / 100)

    def size(self, size: int) -> None:
        print(f"{size:,} Workloads")
        with serving(size, TEAMS_PER_COHORT, self.folder) as served, ExitStack() as stack:
            self.read(served, size)
            if "polls" in self.stages:
                served.hurry(on=True)
                self.poll(served, size)
                served.hurry(on=False)
            if "pages" in self.stages:
                self.pages(served, size, "SQLite", "")
                if url := os.environ.get("DATABASE_URL"):
                    self.pages(served, size, "Postgres", stack.enter_context(pages.scratch_database(url)))

    def one_cohort(self, size: int) -> None:
        print(f"{size // PER_TEAM:,} queues in one cohort")
        with serving(size, size, self.folder) as served:
            self.inspect("inspect in one cohort", served, size)
            served.hurry(on=True)
            self.poll(served, size, " in one cohort")

    def memory(self, size: int) -> None:
        with serving(size, TEAMS_PER_COHORT, self.folder) as served, TemporaryDirectory(dir=self.folder) as name:
            served.hurry(on=True)
            used = [poll.resident_mb for poll in run_polls(served, Path(name), MEMORY_POLLS)[0]]
        print(
            f"{MEMORY_POLLS} polls at {size:,} Workloads, every 20th: {' '.join(f'{mb:.0f}' for mb in used[19::20])} MB"
        )
        self.targets.append(
            (
                f"memory in the last 20 of {MEMORY_POLLS} polls, over the second 20",
                max(used[-20:]) / max(used[20:40]),
                1.05,
            )
        )

    def judge(self) -> bool:
        for (what, size), cost in self.costs.items():
            if (tenth := self.costs.get((what, size // 10))) and what not in ("kubectl", "bare read"):
                growth = f"{what}, {size // 10:,} to {size:,}: growth in"
                self.targets.append((f"{growth} CPU time", cost.cpu_seconds / tenth.cpu_seconds, 12))
                self.targets.append((f"{growth} memory", cost.peak_mb / tenth.peak_mb, 12))
        print("Targets")
        for what, figure, most in self.targets:
            print(f"  {'met   ' if figure <= most else 'MISSED'} {what}: {figure:.3g} (at most {most:.3g})")
        return all(figure <= most for _, figure, most in self.targets)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5_000, JUDGED_AT], metavar="WORKLOADS")
    parser.add_argument("--only", nargs="+", choices=STAGES, default=list(STAGES), help="the stages to run")
    parser.add_argument("--paths", default="", metavar="TEXT", help="time only the pages whose path has this")
    parser.add_argument("--memory-at", type=int, default=MEMORY_WORKLOADS, metavar="WORKLOADS", help="for that stage")
    parser.add_argument("--kubeconfig", type=Path, help="read this cluster instead: kubectl, inspect and polls only")
    arguments = parser.parse_args()
    if "kubectl" in arguments.only and not shutil.which("kubectl"):
        parser.error("kubectl is not on the PATH. Install it, or leave that stage out with --only")
    if any(size < 2 * PER_TEAM or size % PER_TEAM for size in (*arguments.sizes, arguments.memory_at)):
        parser.error(f"a size is a multiple of {PER_TEAM}, from {2 * PER_TEAM}")
    if not any(map(pages.is_refreshed, pages.listed_pages(arguments.paths))):
        parser.error(f"no page in benchmarks/paths.txt that shows the cluster has {arguments.paths} in its path")
    return arguments


def _measure_given_cluster(run: Run, kubeconfig: Path) -> None:
    served = Served(kubeconfig.absolute())
    run.read(served, 1)
    if "polls" in run.stages:
        run.poll(served, 1)


def _measure_made_clusters(run: Run, sizes: list[int], memory_at: int) -> None:
    if {"kubectl", "inspect", "polls", "pages"} & set(run.stages):
        for size in sizes:
            run.size(size)
    if "cohort" in run.stages:
        for size in sizes[-2:]:
            run.one_cohort(size)
    if "memory" in run.stages:
        run.memory(memory_at)


def main() -> int:
    arguments = _parse_arguments()
    with TemporaryDirectory() as folder:
        run = Run(arguments.only, Path(folder), max(arguments.sizes), arguments.paths)
        if arguments.kubeconfig:
            _measure_given_cluster(run, arguments.kubeconfig)
        else:
            _measure_made_clusters(run, arguments.sizes, arguments.memory_at)
        return 0 if run.judge() else 1


if __name__ == "__main__":
    sys.exit(main())
