"""Guesses how long a job would have run, from the jobs most like it that ran to their end."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence

from dashboard.records.periods import HOUR

Groups = Sequence[Hashable]  # those that a job belongs to, the narrowest first


class RunTimes:
    def __init__(self, known: Iterable[tuple[Groups, int]]) -> None:
        """Takes each finished job's groups, and its run time."""
        self._by_group: defaultdict[Hashable, list[int]] = defaultdict(list)
        for groups, seconds in known:
            for group in groups:
                self._by_group[group].append(seconds)
        for run_times in self._by_group.values():
            run_times.sort()

    def guess(self, groups: Groups, longer_than: int = 0) -> int:
        """The median of the longer runs in the narrowest group that has any. With none, twice as long, or an hour."""
        for group in groups:
            run_times = self._by_group.get(group, [])
            first_longer = bisect_right(run_times, longer_than)
            if first_longer < len(run_times):
                return run_times[(first_longer + len(run_times) - 1) // 2]
        return 2 * longer_than or HOUR
