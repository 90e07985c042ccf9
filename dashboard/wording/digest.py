"""The sentences in which the weekly digest compares a week with the one before."""

from typing import NamedTuple

from dashboard.records.periods import DAY, Period, moment
from dashboard.records.tally import Tally
from dashboard.wording.capacity import Measure, change_words
from integrations.units import counted, duration

LEAST_KNOWN_SECONDS = 5 * DAY  # of a week, for it to be compared with another


class WeekOf(NamedTuple):
    """One resource's totals over a week."""

    resource: str
    total: Tally
    known_seconds: int

    @property
    def measure(self) -> Measure:
        return Measure(self.resource, self.known_seconds)


def heading_words(week: Period, known_seconds: int) -> str:
    text = f"The week of {moment(week.start):%-d %b} to {moment(week.end - 1):%-d %b %Y}, in UTC."
    if known_seconds < 0.99 * week.seconds:
        return f"{text} Only {duration(known_seconds)} of it is known."
    return text


def waits_words(now: WeekOf, then: WeekOf) -> str:
    text = f"Waits for {now.measure.units}: {_starts_words(now.total)}."
    return f"{text} The week before: {_starts_words(then.total)}." if _can_be_compared(now, then) else text


def _starts_words(total: Tally) -> str:
    usual, long = total.usual_and_long_wait
    if usual is None or long is None:
        return f"no start, and {total.still_waiting:,} left waiting"
    starts = counted(total.started, "start")
    return f"{starts}, median {duration(usual)}, p95 {duration(long)}, and {total.still_waiting:,} left waiting"


def use_words(now: WeekOf, then: WeekOf) -> str:
    measure = now.measure
    reserved = now.total.reserved
    text = f"Reserved: {measure.hours(reserved)} {measure.hours_name}, or {measure.on_average(reserved)}"
    if not _can_be_compared(now, then):
        return f"{text}. Too little is known to compare this week with the one before."
    change = change_words(measure.mean(reserved), then.measure.mean(then.total.reserved))
    return f"{text} (against the week before: {change})."


def _can_be_compared(now: WeekOf, then: WeekOf) -> bool:
    return min(now.known_seconds, then.known_seconds) >= LEAST_KNOWN_SECONDS
