"""Ways to make some of the later period's jobs like the earlier period's in one respect, and leave the rest."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from operator import attrgetter
from random import Random

from msgspec.structs import replace

from dashboard.wait_changes.jobs import Job

# Takes the jobs of a group, and those that it had in the earlier period.
PutBack = Callable[[Sequence[Job], Sequence[Job], Random], list[Job]]


def arrivals(jobs: Sequence[Job], earlier: Sequence[Job], rng: Random) -> list[Job]:
    """Thins or thickens them, to one at each time at which one came in the earlier period."""
    drawn = cycle(rng.sample(jobs, len(jobs)) if jobs else earlier)
    return [next(drawn).submitted_at(job.traced.submitted) for job in earlier]


def sizes(jobs: Sequence[Job], earlier: Sequence[Job], rng: Random) -> list[Job]:
    resized = []
    for job, model in _by_quantile(jobs, earlier, attrgetter("size"), rng):
        traced = replace(job.traced, pod_sets=model.traced.pod_sets, flavors=model.traced.flavors)
        resized.append(job if job.size == model.size else replace(job, traced=traced, size=model.size))
    return resized


def run_times(jobs: Sequence[Job], earlier: Sequence[Job], rng: Random) -> list[Job]:
    pairs = _by_quantile(jobs, earlier, attrgetter("run_seconds"), rng)
    return [replace(job, run_seconds=model.run_seconds) for job, model in pairs]


def times_without_nodes(jobs: Sequence[Job], earlier: Sequence[Job], _rng: Random) -> list[Job]:
    """Nodes are short for a spell, so each job takes after the next that came at that point of the earlier period."""
    models = sorted([job for job in earlier if job.has_run] or jobs, key=lambda job: job.traced.submitted)
    times = [model.traced.submitted for model in models]
    indexes = (min(bisect_left(times, job.traced.submitted), len(times) - 1) for job in jobs)
    return [
        replace(job, unplaced_seconds=models[index].unplaced_seconds) for job, index in zip(jobs, indexes, strict=True)
    ]


def everything(_jobs: Sequence[Job], earlier: Sequence[Job], _rng: Random) -> list[Job]:
    return list(earlier)


def _by_quantile(
    jobs: Sequence[Job], earlier: Sequence[Job], value_of: Callable[[Job], int], rng: Random
) -> Iterator[tuple[Job, Job]]:
    """Each job with the earlier one that had the same rank, or with itself if there was none. Ties fall at random."""
    ranked = sorted(rng.sample(jobs, len(jobs)), key=value_of)
    models = sorted(earlier, key=value_of) or ranked
    for rank, job in enumerate(ranked):
        yield job, models[int((rank + 0.5) / len(ranked) * len(models))]
