"""Draws two weeks of history, with one planted cause or none. The simulator's play of them is taken for the truth."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from random import Random
from statistics import fmean

import msgspec

from benchmarks.wait_changes.sites import GPUS_OF_A_NODE, START, Site, Team, gpu_hours_a_day, random_site
from dashboard.demo.workload import Family, made_up_jobs
from dashboard.records.periods import DAY, HOUR, Period
from dashboard.records.wait_changes import Factor, Subject
from dashboard.wait_changes.jobs import wait_of
from integrations.kueue.simulation.records import Attempt, Change, Course, TraceJob
from integrations.kueue.simulation.setups import Setup
from integrations.kueue.simulation.simulator import Run

CAUSES = ("quota cut", "burst", "longer runs", "larger jobs", "lender", "lost nodes")
EARLIER = Period(START + 2 * DAY, START + 9 * DAY)
LATER = Period(EARLIER.end, EARLIER.end + 7 * DAY)
WHOLE = Period(START, LATER.end + HOUR)
_FEWEST_JOBS = 40  # of the subject, in a week
_LEAST_RISE = 1.5, 600  # of the mean wait, as a factor and in seconds, for a cause to be one


@dataclass
class Plan:
    """What is to happen: `altered` holds `during` a stretch of time, and `usual` otherwise."""

    usual: Site
    altered: Site
    during: Period
    how: str
    factor: Factor | None  # that should be ranked first
    burst: tuple[Family, ...] = ()  # come on top, in that time

    def sites(self) -> list[tuple[int, Site]]:
        """Each, with the time from which it holds."""
        starts = {WHOLE.start: self.usual, self.during.start: self.altered, self.during.end: self.usual}
        return [(time, site) for time, site in starts.items() if time < WHOLE.end]

    def jobs(self, seed: int) -> list[TraceJob]:
        """A team whose habits do not change submits the same jobs as it would with no cause."""

        def is_during(job: TraceJob) -> bool:
            return self.during.start <= job.submitted < self.during.end

        usual, altered = (made_up_jobs(_families(site), WHOLE, seed) for site in (self.usual, self.altered))
        jobs = [job for job in usual if not is_during(job)] + list(filter(is_during, altered))
        jobs += made_up_jobs(self.burst, self.during, seed + 1)
        jobs.sort(key=lambda job: job.submitted)
        return [_numbered(job, number) for number, job in enumerate(jobs)]


def _families(site: Site) -> list[Family]:
    return [family for team in site.teams for family in team.families]


def _numbered(job: TraceJob, number: int) -> TraceJob:
    return msgspec.structs.replace(job, name=f"{job.name.rpartition('-')[0]}-{number}")


@dataclass
class History:
    plan: Plan
    subject: Subject
    jobs: list[TraceJob]
    courses: list[Course] = field(default_factory=list)
    unplaced: dict[int, int] = field(default_factory=dict)  # by index, how long a job's pods found no node

    def waits(self, period: Period) -> list[int]:
        return [
            wait_of(job, course, 0, period.end)
            for job, course in zip(self.jobs, self.courses, strict=True)
            if period.start <= job.submitted < period.end and self.subject.has(course.queue, job.namespace, "")
        ]


def random_history(seed: int, cause: str | None) -> History:
    """Draws again until there are enough jobs, and the cause has really lengthened the waits of its week."""
    rng = Random(seed)
    while True:
        has_topology = rng.random() < (0.5 if cause == "lost nodes" else 0.15)
        # The truth for pods that find no node is simple only if nothing is preempted.
        preempts = rng.random() < 0.6 and (has_topology or cause != "lost nodes")
        site = random_site(rng, has_lender=cause == "lender", has_topology=has_topology, preempts=preempts)
        first = site.teams[0].name
        subjects = [Subject(queue=first), Subject(team=first)] + ([] if cause == "lender" else [Subject()])
        subject = rng.choice(subjects)
        week, other_week = (LATER, EARLIER) if rng.random() < 0.75 else (EARLIER, LATER)
        plan = _planted(rng, site, cause, week) if cause else _harmless(rng, site)
        draw = rng.randrange(10**9)
        history = played(plan, subject, draw)
        if min(len(history.waits(week)), len(history.waits(other_week))) < _FEWEST_JOBS:
            continue
        if cause is None:
            return history
        without = played(replace(plan, altered=site, burst=()), subject, draw)
        usual_wait = max(fmean(history.waits(other_week)), fmean(without.waits(week)))
        factor, seconds = _LEAST_RISE
        if fmean(history.waits(week)) >= max(factor * usual_wait, usual_wait + seconds):
            return history


def _harmless(rng: Random, site: Site) -> Plan:
    """In half of the histories with no cause, someone sets a lending limit that cannot bind."""
    during = Period(LATER.start + rng.randrange(5 * DAY), WHOLE.end)
    if site.has_cohort and rng.random() < 0.5:
        return Plan(site, site.with_team(1, lending_limit=site.teams[1].quota), during, "an idle limit", None)
    return Plan(site, site, during, "nothing", None)


def _planted(rng: Random, site: Site, cause: str, week: Period) -> Plan:
    """It begins in the week's first three days. In the earlier week it ends with a day to spare."""
    start = week.start + rng.randrange(3 * DAY)
    during = Period(start, WHOLE.end if week == LATER else week.end - DAY)
    team, lender = site.teams[:2]
    match cause:
        case "quota cut":
            quota = max(8, round(team.quota * rng.uniform(0.5, 0.8)))
            return Plan(site, site.with_team(0, quota=quota), during, f"quota {team.quota} to {quota}", "quota")
        case "burst":
            hours = rng.choice([2, 12, 48])
            extra = rng.uniform(0.4, 1.2)  # of a week's jobs
            burst = tuple(each._replace(per_day=each.per_day * extra * 7 * 24 / hours) for each in team.families)
            during = Period(start, start + hours * HOUR)
            return Plan(site, site, during, f"{extra:.0%} more jobs in {hours} h", "arrivals", burst)
        case "longer runs":
            times = rng.uniform(1.5, 2.5)
            chosen, whose = _some_families(rng, team)
            longer = tuple(
                each._replace(median_hours=each.median_hours * times) if each in chosen else each
                for each in team.families
            )
            return Plan(site, site.with_team(0, families=longer), during, f"{whose} x{times:.1f}", "run-time")
        case "larger jobs":
            chosen, whose = _some_families(rng, team)
            larger = tuple(_doubled(each) if each in chosen else each for each in team.families)
            return Plan(site, site.with_team(0, families=larger), during, f"{whose} x2", "job-size")
        case "lender" if rng.random() < 0.5:
            limit = rng.choice([0, lender.quota // 4])
            return Plan(site, site.with_team(1, lending_limit=limit), during, f"lends {limit}", "others-quota")
        case "lender":
            times = rng.uniform(0.8, 1.1) * lender.quota * 24 / sum(map(gpu_hours_a_day, lender.families))
            busier = tuple(each._replace(per_day=each.per_day * times) for each in lender.families)
            return Plan(site, site.with_team(1, families=busier), during, f"submits x{times:.1f}", "others-demand")
        case _:
            lost = round(site.nodes * rng.uniform(0.2, 0.45))
            how = rng.choice(["removed", "not ready"])
            fewer = replace(site, nodes=site.nodes - lost) if how == "removed" else replace(site, unready_nodes=lost)
            topology = "with" if site.has_topology else "no"
            return Plan(site, fewer, during, f"{lost} of {site.nodes} {how}, {topology} topology", "nodes")


def _some_families(rng: Random, team: Team) -> tuple[Sequence[Family], str]:
    if rng.random() < 0.5:
        return team.families, "all jobs"
    return [max(team.families, key=gpu_hours_a_day)], "one family"


def _doubled(family: Family) -> Family:
    [pod_set] = family.pod_sets
    return family._replace(pod_sets=(msgspec.structs.replace(pod_set, count=2 * pod_set.count),))


def played(plan: Plan, subject: Subject, seed: int) -> History:
    jobs = plan.jobs(seed)
    first, *changes = (Change(time, site.state()) for time, site in plan.sites())
    run = _RunOnNodes(plan, Setup(first.state), jobs, changes)
    run.play(WHOLE.end, float("inf"), None)
    return History(plan, subject, jobs, run.result().courses, run.unplaced)


class _RunOnNodes(Run):
    """Where Kueue admits by quota alone, a job's pods wait in turn for free GPUs while it holds its quota."""

    def __init__(self, plan: Plan, setup: Setup, jobs: Sequence[TraceJob], changes: Sequence[Change]) -> None:
        self.unplaced: dict[int, int] = {}
        self._plan = plan
        self._trace = list(jobs)
        self._on_nodes: list[tuple[int, int]] = []  # a heap of each job's end, and its GPUs
        self._last_placed = 0
        super().__init__(setup, self._trace, changes, ())

    def begin(self, index: int, attempt: Attempt) -> None:
        if self._plan.factor == "nodes" and not self._plan.usual.has_topology:
            job = self._trace[index]
            seconds = job.seconds or 0
            self.unplaced[index] = self._place(attempt.start, sum(attempt.usage.values()), seconds) - attempt.start
            self._trace[index] = msgspec.structs.replace(job, seconds=seconds + self.unplaced[index])
        super().begin(index, attempt)

    def _place(self, admitted: int, gpus: int, seconds: int) -> int:
        time = max(admitted, self._last_placed)
        while self._on_nodes and (self._on_nodes[0][0] <= time or gpus > self._free_at(time)):
            time = max(time, heapq.heappop(self._on_nodes)[0])
        heapq.heappush(self._on_nodes, (time + seconds, gpus))
        self._last_placed = time
        return time

    def _free_at(self, time: int) -> int:
        plan = self._plan
        site = plan.altered if plan.during.start <= time < plan.during.end else plan.usual
        return (site.nodes - site.unready_nodes) * GPUS_OF_A_NODE - sum(gpus for _, gpus in self._on_nodes)
