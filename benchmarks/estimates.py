"""How often likely waits hold, beside the queue's own percentiles. docs/validation.md has the method and the figures.

    python -m benchmarks.estimates [--seeds N ...] [--waits N]
    python -m benchmarks.estimates -f MANIFESTS --trace FILE.csv [--waits N]

The simulator plays a whole trace, which is taken for the truth. Polls then show it to the real history, on a scratch
SQLite database, so the estimator has only what had happened by then.
"""

import argparse
import os
import random
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from math import exp
from pathlib import Path
from typing import NamedTuple

from django.db import transaction
from msgspec.structs import replace

from dashboard.demo.builder import Builder
from dashboard.demo.cluster import GPU
from dashboard.demo.playback import Playback, key_of, state_of
from dashboard.demo.workload import Family, made_up_jobs, pods
from dashboard.records.periods import DAY, Period, moment
from dashboard.replay.set_up import from_manifests
from dashboard.replay.traces.reading import read_trace
from dashboard.replay.traces.site import Site
from integrations.cluster.manifests import load_manifests
from integrations.kueue.simulation.records import Course, TraceJob
from integrations.kueue.simulation.simulator import Simulator
from integrations.kueue.state import State
from integrations.report import Report, Summary
from integrations.schedulers import Schedulers

START = 1_767_225_600
DAYS = 42
SEEN_AFTER_SECONDS = 60  # from when a job begins to wait, to the poll after which it is estimated
SCORED_PART = (0.25, 0.9)  # of a trace: before it there is little history, and after it arrivals stop
POLICIES = ("no preemption", "preemption", "fair sharing")  # a seed's is its remainder by three


class Wait(NamedTuple):
    """One stretch in which a job waited: after it was submitted, or after it was preempted."""

    key: str
    queue: str
    began: int
    ended: int


class Judged(NamedTuple):
    """One estimate, the rival's for the same job at the same moment, and the wait that was left. All in seconds."""

    ours: tuple[int, int] | None  # None if it had no end
    theirs: tuple[float, float]
    waited: int
    is_first: bool  # for one of the waits that were drawn


def random_trace(seed: int) -> tuple[State, list[TraceJob]]:
    """Six queues, of which four share a cohort, each 55 to 90% busy with four families of jobs."""
    rng = random.Random(seed)
    policy = POLICIES[seed % 3]
    config = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}}
    cluster = Builder(moment(START), **(config if policy == "fair sharing" else {}))  # type: ignore[arg-type]
    cluster.flavor("a")
    cluster.flavor("b")
    preemption = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
    families = []
    for index in range(6):
        quota = rng.choice([8, 16, 24, 32])
        quotas = {"a": quota, "b": quota // 2} if rng.random() < 0.3 else {"a": quota}
        cluster.team(
            f"team-{index}",
            {flavor: {GPU: amount} for flavor, amount in quotas.items()},
            cohort="shared" if index < 4 else "",
            queueingStrategy="StrictFIFO" if rng.random() < 0.3 else "BestEffortFIFO",
            preemption=preemption if policy != "no preemption" and rng.random() < 0.8 else {},
        )
        busy_gpus = rng.uniform(0.55, 0.9) * sum(quotas.values())
        families += _random_families(rng, f"team-{index}", quota // 2, busy_gpus)
    return state_of(cluster), made_up_jobs(families, Period(START, START + DAYS * DAY), seed)


def _random_families(rng: random.Random, namespace: str, largest: int, busy_gpus: float) -> list[Family]:
    families = []
    gpu_hours = 0.0
    for name in ("train", "tune", "evaluate", "embed"):
        size = rng.choice([size for size in (1, 2, 4, 8, 16) if size <= largest])
        family = Family(
            namespace=namespace,
            name=name,
            pod_sets=pods(1, {GPU: size}),
            per_day=rng.uniform(0.3, 2),
            median_hours=rng.choice([0.3, 1, 2, 4]),
            spread=rng.uniform(0.2, 1.1),
            priority=rng.choice([0, 0, 0, 100]),
            batch=rng.choice([1, 1, 1, 4]),
            patience_hours=24 * 1000,
        )
        families.append(family)
        gpu_hours += family.per_day * size * family.median_hours * exp(family.spread**2 / 2)
    return [family._replace(per_day=family.per_day * busy_gpus * 24 / gpu_hours) for family in families]


def given_trace(manifests: Path, trace: Path) -> tuple[State, list[TraceJob]]:
    """A set-up and a trace as `queuesight simulate` takes them, with the first job moved to START."""
    state = from_manifests(load_manifests(manifests.read_bytes(), manifests.name), None, moment(START)).state
    jobs = read_trace(trace.read_bytes(), trace.name, Site.of(state)).jobs
    shift = START - min(job.submitted for job in jobs)
    return state, [replace(job, submitted=job.submitted + shift) for job in jobs]


def waits_in(jobs: Sequence[TraceJob], courses: Sequence[Course]) -> Iterator[Wait]:
    for job, course in zip(jobs, courses, strict=True):
        began = job.submitted
        for attempt in course.attempts:
            if attempt.start > began + SEEN_AFTER_SECONDS:
                yield Wait(key_of(job), course.queue, began, attempt.start)
            began = attempt.end or 0


def estimate(state: State, playback: Playback, first_poll: int, drawn: Sequence[Wait]) -> float:
    """Polls just after each of these waits has begun, and renews its tree's estimates. Returns the time that took."""
    from dashboard import models
    from dashboard.history.recorder import Additions
    from dashboard.sync.rows import changes_for
    from dashboard.waits.estimates import Estimator
    from dashboard.waits.scoring import score

    models.Cluster.objects.all().delete()
    cluster = models.Cluster.objects.create(name="simulated")
    queues = Schedulers(state.snapshot, state.now).analyse().queues
    queues_at = defaultdict(set, {first_poll: set[str]()})
    for wait in drawn:
        queues_at[wait.began + SEEN_AFTER_SECONDS].add(wait.queue)
    seconds = 0.0
    for now, due in sorted(queues_at.items()):
        jobs, activity = playback.poll(now)
        report = Report(moment(now), Summary(), jobs, queues)
        with transaction.atomic():
            for changes in changes_for(cluster, report):
                changes.write()
            Additions(cluster, report, [activity], {}).write()
            score(cluster, now)
            started = time.process_time()
            estimator = Estimator(models.History.objects.get(cluster=cluster), state, obstacles={})
            for tree in estimator.trees_of(due):
                estimator.renew(tree)
            seconds += time.process_time() - started
    return seconds


def judge(waits: Sequence[Wait], drawn: Sequence[Wait]) -> Iterator[Judged]:
    from dashboard.models import Estimate

    firsts = {(wait.key, wait.began + SEEN_AFTER_SECONDS) for wait in drawn}
    by_job = defaultdict(list)
    by_queue = defaultdict(list)
    for wait in sorted(waits, key=lambda wait: wait.ended):
        by_job[wait.key].append(wait)
        by_queue[wait.queue].append(wait)
    for row in Estimate.objects.all():
        for wait in by_job[row.job]:
            if wait.began <= row.made_at < wait.ended:
                ours = None if row.longest is None else (row.shortest, row.longest)
                theirs = _percentiles(by_queue[wait.queue], row.made_at, row.made_at - wait.began)
                yield Judged(ours, theirs, wait.ended - row.made_at, (row.job, row.made_at) in firsts)


def _percentiles(in_queue: Sequence[Wait], now: int, so_far: int) -> tuple[float, float]:
    """The 10th and 90th percentile of what was left of the queue's last 500 waits that lasted as long as this one."""
    lengths = [wait.ended - wait.began for wait in in_queue if wait.ended <= now]
    left = [length - so_far for length in lengths if length > so_far][-500:]
    if len(left) < 2:
        return 0, max([so_far, *left])
    tenths = statistics.quantiles(left, n=10, method="inclusive")
    return tenths[0], tenths[-1]


def interval_score(estimated: tuple[float, float], waited: float) -> float:
    """A range's width, plus ten times the distance by which it missed: the proper score for an 80% range."""
    shortest, longest = estimated
    return longest - shortest + 10 * (max(0, shortest - waited) + max(0, waited - longest))


def summary(judged: Sequence[Judged]) -> str:
    """An estimate that had no end is given the rival's score, so nothing is gained by withholding one."""
    ranged = [(each.ours, each.waited) for each in judged if each.ours]
    if not ranged:
        return "no ranges"
    early = statistics.mean(waited < shortest for (shortest, _), waited in ranged)
    late = statistics.mean(waited > longest for (_, longest), waited in ranged)
    theirs_held = statistics.mean(each.theirs[0] <= each.waited <= each.theirs[1] for each in judged)
    ours = statistics.mean(interval_score(each.ours or each.theirs, each.waited) for each in judged)
    theirs = statistics.mean(interval_score(each.theirs, each.waited) for each in judged)
    return (
        f"{len(judged):,}, of which {len(judged) - len(ranged):,} had no end. In range {1 - early - late:.1%} "
        f"({early:.1%} earlier, {late:.1%} later), score {ours / 60:,.0f} min. "
        f"The queue's percentiles: {theirs_held:.1%}, {theirs / 60:,.0f} min."
    )


def report_on(name: str, state: State, jobs: list[TraceJob], count: int) -> None:
    courses = Simulator(state).run(jobs).courses
    waits = list(waits_in(jobs, courses))
    first = min(job.submitted for job in jobs)
    length = max(job.submitted for job in jobs) - first
    scored = [wait for wait in waits if SCORED_PART[0] <= (wait.began - first) / length <= SCORED_PART[1]]
    drawn = random.Random(1).sample(scored, min(count, len(scored)))
    seconds = estimate(state, Playback(state, jobs, courses), first - 1, drawn)
    judged = list(judge(waits, drawn))
    preemptions = sum(course.preemptions for course in courses)
    print(f"{name}: {len(jobs):,} jobs, {preemptions:,} preemptions, {len(drawn):,} of {len(scored):,} waits drawn")
    print(f"  First estimates: {summary([each for each in judged if each.is_first])}")
    print(f"  All estimates: {summary(judged)}")
    print(f"  {seconds / max(1, len(drawn)):.2f} s of processor time for each.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seeds", type=int, nargs="+", default=[201, 202], help="1 to 9 are for tuning")
    parser.add_argument("--waits", type=int, default=100, help="how many to draw from each trace")
    parser.add_argument("-f", "--manifests", type=Path)
    parser.add_argument("--trace", type=Path)
    arguments = parser.parse_args()
    if bool(arguments.manifests) != bool(arguments.trace):
        parser.error("-f and --trace go together")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.pop("DATABASE_URL", None)
        os.environ["QUEUESIGHT_DATA_DIR"] = folder
        from dashboard.cli.database import migrated_database

        with migrated_database():
            if arguments.trace:
                report_on(str(arguments.trace), *given_trace(arguments.manifests, arguments.trace), arguments.waits)
            for seed in () if arguments.trace else arguments.seeds:
                report_on(f"Seed {seed}, {POLICIES[seed % 3]}", *random_trace(seed), arguments.waits)


if __name__ == "__main__":
    main()
