"""A likely wait, by playing a queue forward many times with run times drawn from its past.

One resource is followed: the one that the waiting jobs lack. Each play keeps the queue's order and its strategy,
lets new jobs arrive as they lately have, and ends each job by a run time of jobs like it.
"""

import heapq
import random
from bisect import bisect_right, insort
from collections import defaultdict
from collections.abc import Mapping, Sequence
from math import exp, inf, log
from typing import NamedTuple

PLAYS = 60
LEAST_RUNS = 10  # in the queue, for any estimate
LEAST_LIKE_RUNS = 5  # of a family, for its own run times to be used
LEAST_ERRORS = 50  # of earlier estimates, to correct by
MAX_LINE = 200
MAX_STEPS = 1500  # in one play
SHARE = 0.8
_TAIL = (1 - SHARE) / 2
_BLUR_SECONDS = 60  # keeps a ratio of two very short waits from counting as a large error


class Claim(NamedTuple):
    """A job, as far as a play needs it."""

    key: str
    family: str
    priority: int
    amount: int
    flavors: tuple[str, ...]  # that it could use, or the one that it holds
    elapsed: int = 0
    limit: int | None = None
    endless: bool = False  # it serves, rather than runs to an end


class Line(NamedTuple):
    free: Mapping[str, int]  # by flavor
    owed: Mapping[str, int]  # what comes back to this queue as other queues' jobs end
    strict: bool
    waiting: Sequence[Claim]  # in order
    running: Sequence[Claim]
    borrowers: Sequence[Claim]
    runs: Sequence[tuple[str, int]]  # past jobs' families and run times
    arrivals: Sequence[Claim]  # lately
    arrivals_per_second: float


class Range(NamedTuple):
    shortest: float
    longest: float  # inf if no end is in sight


class _RunTimes:
    def __init__(self, runs: Sequence[tuple[str, int]], rng: random.Random) -> None:
        self._rng, self._all = rng, sorted(seconds for _, seconds in runs)
        self._like: defaultdict[str, list[int]] = defaultdict(list)
        for family, seconds in sorted(runs):
            self._like[family].append(seconds)

    def remaining(self, job: Claim) -> float:
        """Drawn from the runs that lasted at least as long as this one has."""
        like = self._like.get(job.family, ())
        for runs in (like if len(like) >= LEAST_LIKE_RUNS else (), self._all):
            # One more than there are: this may be the longest yet.
            index = self._rng.randint(bisect_right(runs, job.elapsed), len(runs))
            if index < len(runs):
                total: float = runs[index]
                break
        else:
            total = max(job.elapsed, self._all[-1], 1) / (1 - self._rng.random())
        return max(1, min(inf if job.endless else total, inf if job.limit is None else job.limit) - job.elapsed)


def likely_waits(line: Line, seed: str) -> dict[str, Range]:
    """For each of the first jobs in line; nothing if the queue has too little past."""
    if len(line.runs) < LEAST_RUNS:
        return {}
    rng = random.Random(seed)  # noqa: S311  # the same line always gives the same answer
    times, waiting = _RunTimes(line.runs, rng), line.waiting[:MAX_LINE]
    plays = [_play(line, waiting, times, rng) for _ in range(PLAYS)]
    ranges = {}
    for job in waiting:
        starts = sorted(play.get(job.key, inf) for play in plays)
        ranges[job.key] = Range(_quantile(starts, _TAIL), _quantile(starts, 1 - _TAIL))
    return ranges


def _quantile(ordered: Sequence[float], share: float) -> float:
    return ordered[min(len(ordered) - 1, int(share * len(ordered)))]


def _play(line: Line, waiting: Sequence[Claim], times: _RunTimes, rng: random.Random) -> dict[str, float]:
    free, owed, starts = dict(line.free), dict(line.owed), dict[str, float]()
    ends = [(times.remaining(job), job.flavors[0], job.amount) for job in line.running]
    for end, flavor, amount in sorted((times.remaining(job), job.flavors[0], job.amount) for job in line.borrowers):
        if back := min(amount, owed.get(flavor, 0)):
            owed[flavor] -= back
            ends.append((end, flavor, back))
    heapq.heapify(ends)
    queued = [(-job.priority, place, job) for place, job in enumerate(waiting)]
    queued.sort(key=lambda entry: entry[:2])
    now, rate = 0.0, line.arrivals_per_second if line.arrivals else 0
    arrival = rng.expovariate(rate) if rate else inf
    for step in range(len(waiting), len(waiting) + MAX_STEPS):
        most, left = max(free.values(), default=0), list[tuple[int, int, Claim]]()
        for entry in queued:
            job, blocked = entry[2], line.strict and bool(left)
            fits = not blocked and job.amount <= most
            flavor = next((name for name in job.flavors if free.get(name, 0) >= job.amount), "") if fits else ""
            if not flavor:
                left.append(entry)
                continue
            free[flavor] -= job.amount
            heapq.heappush(ends, (now + times.remaining(job), flavor, job.amount))
            if entry[1] < len(waiting):
                starts[job.key] = now
        queued = left
        if len(starts) == len(waiting) or not ends or ends[0][0] == inf:
            break
        if arrival < ends[0][0]:
            now, arrival, job = arrival, arrival + rng.expovariate(rate), rng.choice(line.arrivals)
            if len(queued) < 2 * MAX_LINE:
                insort(queued, (-job.priority, step, job), key=lambda entry: entry[:2])
        else:
            now, flavor, amount = heapq.heappop(ends)
            free[flavor] = free.get(flavor, 0) + amount
    return starts


class Correction:
    """Moves each end of a range by as much as would have made a tenth of earlier waits fall outside it."""

    def __init__(self, earlier: Sequence[tuple[Range, int]]) -> None:
        """`earlier` has uncorrected ranges, with the wait that followed."""
        early = sorted(_scale(found.shortest) - _scale(waited) for found, waited in earlier)
        late = sorted(_scale(waited) - _scale(found.longest) for found, waited in earlier)
        enough = len(earlier) >= LEAST_ERRORS
        self._early, self._late = (_quantile(errors, 1 - _TAIL) if enough else 0 for errors in (early, late))

    def apply(self, found: Range) -> Range:
        shortest = max(0, exp(_scale(found.shortest) - self._early) - _BLUR_SECONDS)
        longest = exp(_scale(found.longest) + self._late) - _BLUR_SECONDS
        return Range(shortest, max(longest, shortest + _BLUR_SECONDS))


def _scale(seconds: float) -> float:
    return log(seconds + _BLUR_SECONDS)
