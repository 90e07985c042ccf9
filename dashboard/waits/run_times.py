"""Draws how long a job will run, from how long jobs like it have."""

import random
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

LEAST_LIKE_RUNS = 5  # in a group of like jobs, for it to be drawn from


class Likeness(NamedTuple):
    """What jobs may have in common, from the least telling to the most."""

    queue: str
    family: str
    shape: str


class Run(NamedTuple):
    """How long a job ran. One that has not ended will run for longer than that."""

    seconds: int
    has_ended: bool


class RunTimes:
    """The run times in one cohort tree, grouped by each degree of likeness."""

    def __init__(self, runs: Iterable[tuple[Likeness, Run]]) -> None:
        self._groups: defaultdict[tuple[str, ...], list[Run]] = defaultdict(list)
        for likeness, run in runs:
            for depth in range(len(likeness) + 1):
                self._groups[likeness[:depth]].append(run)
        for group in self._groups.values():
            group.sort()
        self._ended = {key: sum(run.has_ended for run in group) for key, group in self._groups.items()}

    def ended_in(self, queue: str) -> int:
        return self._ended.get((queue,), 0)

    def draw(self, likeness: Likeness, ran_seconds: int, rng: random.Random) -> int:
        """A whole run time for a job that has run so long already.

        If it outlasts the jobs that are most like it, a wider group is asked. If it outlasts all, it is as likely as
        not to run as long again.
        """
        groups = [likeness[:depth] for depth in range(len(likeness), -1, -1)]
        seconds = ran_seconds
        last_size = 0
        for key in groups:
            group = self._groups.get(key, [])
            if self._ended.get(key, 0) >= LEAST_LIKE_RUNS and len(group) > last_size:
                seconds, has_ended = _draw_longer(group, seconds, rng)
                if has_ended:
                    return seconds
                last_size = len(group)
        return int((seconds + 1) / (1 - rng.random()))


def _draw_longer(group: list[Run], seconds: int, rng: random.Random) -> Run:
    """One of the runs that lasted longer, or with the same chance as each of them, a run that is the longest yet.

    Drawing a run that goes on says only that this one lasts as long, so the draw is repeated from there. That is the
    Kaplan-Meier estimate. Without it, the long jobs that have yet to end would make all seem short.
    """
    while True:
        index = rng.randint(bisect_right(group, (seconds, True)), len(group))
        if index == len(group):
            return Run(max(seconds, group[-1].seconds), has_ended=False)
        if group[index].has_ended:
            return group[index]
        seconds = group[index].seconds
