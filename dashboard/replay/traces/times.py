"""The times of a trace, which are all seconds or all dates, and how to write results in the same way."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import NamedTuple

from dashboard.replay.traces.numbers import number, shown
from dashboard.replay.traces.table import plain
from integrations.cluster.meta import EPOCH

LATEST = 10**10  # in the year 2286
_SPREADSHEET_DAYS = range(36_526, 73_051)  # its numbers for the years 2000 to 2099
_STARTS_LIKE_A_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d|\d\d?[-/.]\d\d?[-/.]\d\d|\d{8}T|(\d\d?[ -])?[A-Za-z]{3,9}[ -]\d"
)
_DATE_AND_TIME = re.compile(
    r"(?P<date>.+?)(?:(?:,? +|T)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?)"
    r" ?(?P<half>[AP]M)? ?(?P<zone>Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|\d\d)\b")
_WITH_MONTH_NAMES = ("%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y", "%B %d, %Y")
_ISO_ADVICE = "Write it like 2026-03-01T14:30:00Z."


class Notation(NamedTuple):
    """How a trace writes its times."""

    has_dates: bool = False
    zone: timezone | None = UTC  # None if they name none

    def write(self, seconds: int | None) -> int | str | None:
        if seconds is None or not self.has_dates:
            return seconds
        moment = (EPOCH + timedelta(0, seconds)).astimezone(self.zone or UTC)
        return moment.replace(tzinfo=self.zone).isoformat().replace("+00:00", "Z")


class TimeReader:
    """Reads the cells of one column, each as its first is written. It raises a ValueError that says what is wrong."""

    def __init__(self, cells: Sequence[str], separator: str) -> None:
        self._separator = separator
        self._has_dates = bool(cells and _STARTS_LIKE_A_DATE.match(plain(cells[0])))
        self._day_is_first = _day_is_first(cells) if self._has_dates else None
        self._offsets: set[timedelta | None] = set()
        self._may_be_days = not self._has_dates and self._are_spreadsheet_days(cells)

    @property
    def notation(self) -> Notation:
        """That of the cells that have been read. Dates with several offsets are written in UTC."""
        if len(self._offsets) != 1:
            return Notation(self._has_dates)
        [offset] = self._offsets
        return Notation(self._has_dates, None if offset is None else timezone(offset))

    def seconds(self, cell: str) -> int:
        if self._has_dates:
            return self._date_seconds(plain(cell))
        if len(cell) <= 10 and cell.isdecimal() and not self._may_be_days:  # as nearly all are
            return int(cell)
        if _STARTS_LIKE_A_DATE.match(plain(cell)):
            raise ValueError(f"{shown(cell)} is a date, but the first row has seconds. Write all in one way.")
        if self._may_be_days:
            raise ValueError(f"{shown(cell)} looks like a spreadsheet's number for a date, not seconds. {_ISO_ADVICE}")
        value = number(cell, self._separator)
        if not 0 <= value < LATEST:
            hint = " If it is in milliseconds, divide it by 1000." if value > 0 else ""
            raise ValueError(f"{shown(cell)} must be seconds from 0 to {LATEST:,}, or an ISO time.{hint}")
        return int(value)

    def _are_spreadsheet_days(self, cells: Iterable[str]) -> bool:
        has_fractions = False
        for cell in cells:
            try:
                value = number(cell, self._separator)
            except ValueError:
                return False
            if int(value) not in _SPREADSHEET_DAYS:
                return False
            has_fractions |= value != int(value)
        return has_fractions

    def _date_seconds(self, text: str) -> int:
        if not _STARTS_LIKE_A_DATE.match(text):
            raise ValueError(f"{shown(text)} is not a date, and the first row has one. {_ISO_ADVICE}")
        try:
            moment = datetime.fromisoformat(text)
        except ValueError:
            moment = self._other_spelling(text)
        offset = moment.utcoffset()
        if self._offsets and (offset is None) != (None in self._offsets):
            raise ValueError(f"of {shown(text)} and the first row, only one has a time zone. Give all one, or none.")
        self._offsets.add(offset)
        seconds = (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        if not 0 <= seconds < LATEST:
            raise ValueError(f"{shown(text)} must be in the years from 1970 to 2285.")
        return int(seconds)

    def _other_spelling(self, text: str) -> datetime:
        year_last = _YEAR_LAST.match(text)
        if year_last and self._day_is_first is None and int(year_last[1]) != int(year_last[3]):
            raise ValueError(f"{shown(text)} could have its day or its month first. {_ISO_ADVICE}")
        parts = _DATE_AND_TIME.fullmatch(text.upper()[:100])
        with suppress(ValueError):
            if parts:
                return datetime.combine(self._date(parts["date"]), _time_of_day(parts))
        raise ValueError(f"{shown(text)} is not a time. {_ISO_ADVICE}")

    def _date(self, text: str) -> date:
        if parts := _YEAR_FIRST.fullmatch(text):
            return date(*map(int, parts.groups()))
        if parts := _YEAR_LAST.fullmatch(text):
            day, month = (parts[1], parts[3]) if self._day_is_first else (parts[3], parts[1])
            return date(int(parts[4]) + (2000 if len(parts[4]) == 2 else 0), int(month), int(day))
        for layout in _WITH_MONTH_NAMES:
            with suppress(ValueError):
                return datetime.strptime(text, layout).replace(tzinfo=UTC).date()
        raise ValueError(text)


def _time_of_day(parts: re.Match[str]) -> time:
    if not parts["hour"]:
        return time()
    hour = int(parts["hour"])
    if parts["half"]:
        hour = hour % 12 + (12 if parts["half"] == "PM" else 0)
    zone = "Z" if parts["zone"] in ("UTC", "GMT") else parts["zone"] or ""
    return time.fromisoformat(f"{hour:02}{parts['rest']}{zone}")


def _day_is_first(cells: Iterable[str]) -> bool | None:
    """Of dates like 03/04/2026, by the first that leaves no doubt. With points between, the day always is."""
    for cell in cells:
        if parts := _YEAR_LAST.match(cell.strip()):
            if parts[2] == "." or int(parts[1]) > 12:
                return True
            if int(parts[3]) > 12:
                return False
    return None
