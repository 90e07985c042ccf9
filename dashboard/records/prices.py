"""Prices over time, and what reserved amounts cost by them."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from itertools import chain, pairwise
from typing import NamedTuple

import msgspec

from dashboard.records.periods import HOUR, Period
from integrations.units import unit_of

MILLION = 1_000_000


class Cost(msgspec.Struct, frozen=True, gc=False):
    """Money, with each currency apart. With no amounts it is unknown, which is not zero."""

    amounts: Mapping[str, float] = {}  # by currency
    lacks_prices: bool = False  # some of what it is the cost of had no price

    def __add__(self, more: "Cost") -> "Cost":
        if not (more.amounts or more.lacks_prices):
            return self
        amounts = dict(self.amounts)
        for currency, amount in more.amounts.items():
            amounts[currency] = amounts.get(currency, 0) + amount
        return Cost(amounts, self.lacks_prices or more.lacks_prices)

    @property
    def amount(self) -> float | None:
        """The cost as one number. None if nothing had a price, or if there are several currencies."""
        return self.amount_in(self.currency)

    def amount_in(self, currency: str) -> float | None:
        """The part in one currency. A zero beside something that has no price would read as free, so it is None."""
        amount = self.amounts.get(currency)
        return None if self.lacks_prices and not amount else amount

    @property
    def currency(self) -> str:
        """Its currency, such as "EUR". Several are all named: "EUR USD"."""
        return " ".join(sorted(self.amounts))


class Bill(msgspec.Struct, frozen=True, gc=False):
    """What some reservations cost, and how much of that bought nothing. The two kinds of waste may overlap."""

    reserved: Cost = Cost()
    idle: Cost = Cost()  # of the measured time in which the devices were not busy
    preempted: Cost = Cost()  # of the attempts that were interrupted
    unpriced: float = 0  # what was reserved with no price, in amount-seconds

    def __add__(self, more: "Bill") -> "Bill":
        return Bill(
            reserved=self.reserved + more.reserved,
            idle=self.idle + more.idle,
            preempted=self.preempted + more.preempted,
            unpriced=self.unpriced + more.unpriced,
        )


class Rate(NamedTuple):
    """The price of one unit (a core, a GiB or a device) of a flavor's resource for an hour, from `start` on."""

    flavor: str
    resource: str
    start: int
    per_hour: float
    currency: str

    def cost_of(self, amount_seconds: float) -> Cost:
        _, unit_size = unit_of(self.resource)
        return Cost({self.currency: amount_seconds / unit_size / HOUR * self.per_hour})


class PriceList:
    """One cluster's prices. It needs no database, and is false if there are none."""

    def __init__(self, rates: Iterable[Rate] = ()) -> None:
        by_subject: defaultdict[tuple[str, str], list[Rate]] = defaultdict(list)
        for rate in sorted(rates):
            by_subject[rate.flavor, rate.resource].append(rate)
        self._rates = dict(by_subject)  # by flavor and resource, in order of time

    def __iter__(self) -> Iterator[Rate]:
        """By flavor and resource, and then in order of time."""
        return chain.from_iterable(self._rates.values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PriceList) and self._rates == other._rates

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __bool__(self) -> bool:
        return bool(self._rates)

    def rate_at(self, flavor: str, resource: str, time: int) -> Rate | None:
        rates = self._rates.get((flavor, resource), [])
        started = bisect_right(rates, time, key=lambda rate: rate.start)
        return rates[started - 1] if started else None

    def changes_within(self, period: Period, resources: Collection[str] | None = None) -> list[int]:
        """The times inside a period at which a price of these resources, or of any, changes."""
        starts = {
            rate.start
            for (_, resource), rates in self._rates.items()
            if resources is None or resource in resources
            for rate in rates
        }
        return sorted(start for start in starts if period.start < start < period.end)

    def cost(
        self,
        flavor: str,
        amounts: Mapping[str, float],
        period: Period,
        covered: Callable[[int, int], int] | None = None,
    ) -> Cost:
        """What it cost to hold these amounts (millicores, bytes, devices) of a flavor throughout a period.

        Each second has the price that held then. With `covered`, such as `Evidence.covered`, only known seconds count.
        """
        total = Cost()
        edges = [period.start, *self.changes_within(period, amounts), period.end]
        for start, end in pairwise(edges):
            seconds = covered(start, end) if covered else end - start
            for resource, amount in amounts.items():
                if seconds > 0 and amount:
                    rate = self.rate_at(flavor, resource, start)
                    total += rate.cost_of(amount * seconds) if rate else Cost(lacks_prices=True)
        return total
