"""Finds the largest size at which a job starts, where a smaller job does not always fare better."""

from bisect import bisect_left
from collections.abc import Callable, Iterable

TRIED_IN_FULL = 8  # so few sizes are all tried


def largest(low: int, high: int, starts: Callable[[int], bool], landmarks: Iterable[int] = ()) -> int | None:
    """The largest size from `low` to `high` that starts, or None. Unless that is `high`, the next size does not.

    The ends and the `landmarks`, at which the rules change, are tried from the top. Sizes between two of them are
    taken to start up to some point, and no further.
    """
    marks = range(low, high + 1) if high - low < TRIED_IN_FULL else {low, high, *landmarks}
    too_large = high + 1
    for mark in sorted(marks, reverse=True):
        if not low <= mark <= high:
            continue
        if starts(mark):
            return mark + bisect_left(range(mark + 1, too_large), True, key=lambda size: not starts(size))
        too_large = mark
    return None
