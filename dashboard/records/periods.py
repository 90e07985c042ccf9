"""Periods as people ask for them, and the calendar by which totals are kept. All in UTC."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from integrations.activity import epoch
from integrations.units import timestamp

HOUR = 3600
DAY = 86400
GRAINS = ("month", "day", "hour")  # the lengths for which totals are stored, the longest first
STEPS = ("total", "hour", "day", "week", "month")  # the lengths into which someone may have a period divided
_FIRST_MONDAY = 4 * DAY  # the epoch was a Thursday
_LONGEST_SECONDS = {"hour": HOUR, "day": DAY, "week": 7 * DAY, "month": 31 * DAY}


class Period(NamedTuple):
    """The seconds from `start` up to, but not including, `end`."""

    start: int
    end: int

    @property
    def seconds(self) -> int:
        return self.end - self.start

    def edges(self, step: str) -> list[int]:
        """The start of each of its steps, and then its end. The first and last steps may be partial."""
        if step == "total":
            return [self.start, self.end]
        edges = [self.start]
        while (following := after(step, edges[-1])) < self.end:
            edges.append(following)
        return [*edges, self.end]

    def before(self) -> "Period":
        """The period just before: of as many calendar months if this is made of whole ones, or else as many seconds."""
        if floor("month", self.start) == self.start and floor("month", self.end) == self.end:
            months = len(self.edges("month")) - 1
            return Period(months_before(self.start, months), self.start)
        return Period(self.start - self.seconds, self.start)


class Piece(NamedTuple):
    """A part of a period, and the grain of the stored totals that cover it."""

    grain: str  # "" if none do
    period: Period


def moment(time: int) -> datetime:
    """Converts seconds since the epoch to a datetime in UTC."""
    return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=time)


def iso(time: int) -> str:
    return timestamp(moment(time))


def parse_moment(text: str) -> int:
    """A date or a time in ISO 8601, in UTC unless it says otherwise. Raises ValueError for anything else."""
    try:
        given = datetime.fromisoformat(text)
        if 1970 <= given.year < 9000:
            return epoch(given if given.tzinfo else given.replace(tzinfo=UTC))
    except (ValueError, OverflowError):
        pass
    raise ValueError("must be a date like 2026-03-01, or a time like 2026-03-01T14:30:00Z")


def floor(unit: str, time: int) -> int:
    """The start of the hour, day, week or month in which a time lies."""
    if unit == "month":
        return time - time % DAY - (moment(time).day - 1) * DAY
    return time - (time - _FIRST_MONDAY) % _LONGEST_SECONDS[unit]


def after(unit: str, time: int) -> int:
    """The start of the next hour, day, week or month."""
    return floor(unit, floor(unit, time) + _LONGEST_SECONDS[unit])


def months_before(time: int, months: int) -> int:
    """The start of the month so many before that of `time`."""
    date = moment(time)
    year, month_from_zero = divmod(date.year * 12 + date.month - 1 - months, 12)
    return epoch(datetime(year, month_from_zero + 1, 1, tzinfo=UTC))


def pieces(period: Period, rolled_until: int, grains: tuple[str, ...] = GRAINS) -> Iterator[Piece]:
    """Cuts a period so that as few stored totals as possible cover it. The pieces are in order of time."""
    if period.seconds <= 0:
        return
    if not grains:
        yield Piece("", period)
        return
    grain = grains[0]
    finer = grains[1:]
    whole = Period(after(grain, period.start - 1), floor(grain, min(period.end, rolled_until)))
    if whole.seconds <= 0:
        yield from pieces(period, rolled_until, finer)
        return
    yield from pieces(Period(period.start, whole.start), rolled_until, finer)
    yield Piece(grain, whole)
    yield from pieces(Period(whole.end, period.end), rolled_until, finer)
