"""How a team stands against its budget for the month."""

from dataclasses import dataclass
from typing import Literal

from dashboard.records.periods import DAY, Period, after

# With less of the month known, one busy day would decide where it is heading.
LEAST_KNOWN_SECONDS = 3 * DAY

State = Literal["over", "heading-over", "within", "within-as-counted", "unknown"]


@dataclass(frozen=True)
class Month:
    """A calendar month, as far as it has been added up."""

    so_far: Period
    known_seconds: int  # of `so_far`

    @property
    def rest(self) -> Period:
        return Period(self.so_far.end, after("month", self.so_far.start))

    @property
    def gap_seconds(self) -> int:
        return self.so_far.seconds - self.known_seconds

    @property
    def has_a_trend(self) -> bool:
        return self.known_seconds >= LEAST_KNOWN_SECONDS


@dataclass(frozen=True)
class Spending:
    """One budget in one month. Its amounts are hours of `resource`, or else money in `currency`."""

    budget_id: int
    team: str
    resource: str
    currency: str
    limit: float
    month: Month
    spent: float | None  # None is unknown
    heading: float | None  # for this much by the month's end
    lacks_prices: bool = False
    other_currencies: tuple[str, ...] = ()  # in which the team also had costs, which are not counted

    @property
    def state(self) -> State:
        if self.spent is None:
            return "unknown"
        if round(self.spent, 6) > self.limit:
            return "over"
        if self.heading is not None and round(self.heading, 6) > self.limit:
            return "heading-over"
        return "within-as-counted" if self.is_partial else "within"

    @property
    def needs_notice(self) -> bool:
        return self.state in ("over", "heading-over")

    @property
    def is_partial(self) -> bool:
        """Whether the team reserved something that is not in `spent`."""
        return self.lacks_prices or bool(self.other_currencies)
