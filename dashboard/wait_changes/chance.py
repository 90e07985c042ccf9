"""Tells which groups of jobs differ between two periods by more than two draws of one workload would."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from math import log, sqrt
from statistics import NormalDist, fmean
from typing import NamedTuple

from dashboard.wait_changes.jobs import Group, GroupKey, Job, batches_of

FALSE_ALARMS = 0.03  # how often a factor may seem to have moved somewhere, when it has nowhere
_FEWEST_BATCHES = 5  # in each period, to tell how much jobs vary
_LEAST_SPREAD = 0.02  # of a mean logarithm: a few percent are no change, however alike the jobs are
_SCORE_OF_A_FOLLOWER = 1.5  # with which the rest of a queue has moved too, once a part of it clearly has


class Difference(NamedTuple):
    """Later less earlier, weighted so that those of several groups add up."""

    amount: float = 0
    variance: float = 0

    @property
    def score(self) -> float:
        """In standard errors."""
        return self.amount / sqrt(self.variance) if self.variance else 0


Test = Callable[[Group], Difference]


def in_arrivals(group: Group) -> Difference:
    """Batches come at random. The quieter period says how large they are, or a burst would excuse itself."""
    quieter = min(group, key=len)
    sizes = [len(batch) for batch in batches_of(quieter)]
    if len(sizes) < _FEWEST_BATCHES:
        all_sizes = sorted(len(batch) for jobs in group for batch in batches_of(jobs))
        sizes = all_sizes[:-1] or [1]
    variance_per_job = sum(size**2 for size in sizes) / sum(sizes)
    return Difference(len(group.later) - len(group.earlier), variance_per_job * sum(map(len, group)))


def in_size(group: Group) -> Difference:
    return _in_mean(group, lambda job: log(job.size))


def in_run_time(group: Group) -> Difference:
    ran = Group(*([job for job in jobs if job.has_run] for jobs in group))
    return _in_mean(ran, lambda job: log(job.run_seconds))


def _in_mean(group: Group, value_of: Callable[[Job], float]) -> Difference:
    earlier, later = ([list(map(value_of, batch)) for batch in batches_of(jobs)] for jobs in group)
    fewer_batches = min(len(earlier), len(later))
    if fewer_batches < _FEWEST_BATCHES:
        return Difference()
    mean_before, variance_before = _mean_and_its_variance(earlier)
    mean_after, variance_after = _mean_and_its_variance(later)
    rise = mean_after - mean_before
    # This term turns Student's t into a normal score, near enough.
    for_few_batches = rise**2 / (2 * (len(earlier) + len(later) - 2))
    variance = variance_before + variance_after + for_few_batches + _LEAST_SPREAD**2
    return Difference(fewer_batches * rise, fewer_batches**2 * variance)


def _mean_and_its_variance(batches: Sequence[Sequence[float]]) -> tuple[float, float]:
    values = [value for batch in batches for value in batch]
    mean = fmean(values)
    squares = sum((sum(batch) - mean * len(batch)) ** 2 for batch in batches)
    return mean, squares / len(values) ** 2 * len(batches) / (len(batches) - 1)


def moved_groups(groups: Mapping[GroupKey, Group], test: Test, false_alarms: float = FALSE_ALARMS) -> set[GroupKey]:
    """Tries each group, then what is left of each queue, and then all that is left."""
    differences = {key: test(group) for key, group in groups.items()}
    by_queue: defaultdict[str, list[GroupKey]] = defaultdict(list)
    for key in groups:
        by_queue[key.queue].append(key)
    levels = [[[key] for key in groups], list(by_queue.values()), [list(groups)]] if groups else []

    moved: set[GroupKey] = set()
    for level in levels:
        least_score = -NormalDist().inv_cdf(false_alarms / len(levels) / len(level) / 2)
        for keys in level:
            rest = [key for key in keys if key not in moved]
            of_rest = _together(differences[key] for key in rest).score
            of_moved = _together(differences[key] for key in keys if key in moved).score
            is_one_queue = len({key.queue for key in keys}) == 1
            follows = is_one_queue and of_rest * of_moved > 0 and abs(of_rest) >= _SCORE_OF_A_FOLLOWER
            if follows or abs(of_rest) >= least_score:
                moved.update(rest)
    return moved


def _together(differences: Iterable[Difference]) -> Difference:
    parts = list(differences)
    return Difference(sum(part.amount for part in parts), sum(part.variance for part in parts))
