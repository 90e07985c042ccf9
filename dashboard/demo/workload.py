"""Makes up jobs for the simulator: families of like jobs, which come more often by day and on weekdays."""

import random
from collections.abc import Iterable, Iterator
from math import log, pi, sin
from typing import Any, NamedTuple

import msgspec

from dashboard.demo.jobs import Requests, pod_spec
from dashboard.records.periods import DAY, HOUR, Period, moment
from integrations.kueue.api import PodSet
from integrations.kueue.simulation.records import TraceJob

_WEEKEND_PACE = 0.6
_MEAN_PACE = 0.7 * (5 + 2 * _WEEKEND_PACE) / 7
_SHORTEST_SECONDS = 30


class Family(NamedTuple):
    """Jobs that differ only in their number and their run time."""

    namespace: str
    name: str
    pod_sets: tuple[PodSet, ...]
    per_day: float  # on average
    median_hours: float
    spread: float = 0.4  # of the logarithm of the run time
    priority: int = 0
    batch: int = 1  # how many are submitted together, as in a sweep
    patience_hours: float = 60  # about how long an owner waits before deleting one
    local_queue: str = "main"


def pods(count: int, requests: Requests, *, rack: str = "", **spec: Any) -> tuple[PodSet, ...]:
    """The pod sets of a Job. `rack` is a topology level that it requires."""
    pod_set = {"count": count, "template": {"spec": pod_spec(requests, **spec)}, "topologyRequest": {"required": rack}}
    return (msgspec.json.decode(msgspec.json.encode(pod_set), type=PodSet),)


def made_up_jobs(families: Iterable[Family], period: Period, seed: int) -> list[TraceJob]:
    """The jobs that these families submit in a period, in that order."""
    jobs = [job for family in families for job in _jobs_of(family, period, seed)]
    return sorted(jobs, key=lambda job: job.submitted)


def _jobs_of(family: Family, period: Period, seed: int) -> Iterator[TraceJob]:
    rng = random.Random(f"{seed} {family.namespace} {family.name}")  # noqa: S311
    for number, submitted in enumerate(_submissions(family, period, rng), start=100):
        seconds = rng.lognormvariate(log(family.median_hours * HOUR), family.spread)
        patience_seconds = rng.uniform(0.4, 1.6) * family.patience_hours * HOUR
        yield TraceJob(
            namespace=family.namespace,
            name=f"{family.name}-{number}",
            local_queue=family.local_queue,
            submitted=submitted,
            seconds=max(_SHORTEST_SECONDS, int(seconds)),
            pod_sets=family.pod_sets,
            priority=family.priority,
            gives_up_at=submitted + int(patience_seconds),
        )


def _submissions(family: Family, period: Period, rng: random.Random) -> Iterator[int]:
    """Draws batches at the rate of the busiest hour, and keeps as many as the pace of their own hour allows."""
    busiest_rate = family.per_day / family.batch / DAY / _MEAN_PACE
    time = period.start + rng.expovariate(busiest_rate)
    while time + family.batch < period.end:
        if rng.random() < _pace(int(time)):
            yield from range(int(time), int(time) + family.batch)
        time += rng.expovariate(busiest_rate)


def _pace(time: int) -> float:
    """How busy people are, as a share of a weekday afternoon."""
    by_hour = 0.7 + 0.3 * sin(2 * pi * (time % DAY / DAY - 0.33))
    return by_hour * (_WEEKEND_PACE if moment(time).weekday() > 4 else 1)
