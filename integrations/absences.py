"""Kinds are not read at one instant, so something that seems missing may only be new."""

from datetime import datetime, timedelta

from integrations.clock import Clock

SETTLED_AFTER = timedelta(minutes=2)


class Absences:
    """What seems to be missing at this poll, for the next poll to confirm."""

    def __init__(self, clock: Clock, earlier: set[str] | None = None) -> None:
        """Starts a poll.

        `earlier` is what the previous poll raised, or None for a single read, which has nothing to wait for.
        """
        self._clock = clock
        self._earlier = earlier
        self.raised: set[str] = set()

    def confirmed(self, key: str, since: datetime | None = None) -> bool:
        """Notes that something seems to be missing, and says whether that can be believed.

        It can once two polls agree, or when it has been so for too long to be a matter of timing.
        """
        self.raised.add(key)
        if self._earlier is None or key in self._earlier:
            return True
        return since is not None and self._clock.is_older(since, SETTLED_AFTER)
