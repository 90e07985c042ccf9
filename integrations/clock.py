"""The time of a poll, and for how long what is worked out from it will hold."""

from datetime import datetime, timedelta


class Clock:
    """A rule that only asks whether something has grown old lets its answer be kept until that changes."""

    def __init__(self, at: datetime) -> None:
        self.at = at  # for dating an answer. A rule uses the methods
        self._good_for = timedelta.max

    def now(self) -> datetime:
        """The time itself. Nothing that is worked out from this holds at any other."""
        self._good_for = timedelta()
        return self.at

    def is_older(self, since: datetime, limit: timedelta = timedelta()) -> bool:
        """Whether more than so long has passed since then."""
        return self._time_left(since, limit) < timedelta()

    def is_younger(self, since: datetime, limit: timedelta = timedelta()) -> bool:
        """Whether less than so long has passed since then. With no limit, whether that time is yet to come."""
        return self._time_left(since, limit) > timedelta()

    def _time_left(self, since: datetime, limit: timedelta) -> timedelta:
        left = limit - (self.at - since)
        if left >= timedelta():
            self._good_for = min(self._good_for, left)
        return left

    def holds_at(self, later: datetime) -> bool:
        """Whether everything that has been asked so far would get the same answer then."""
        return timedelta() <= later - self.at < self._good_for
