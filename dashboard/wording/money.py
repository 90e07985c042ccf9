"""Costs and prices in words."""

from dashboard.records.prices import Cost, Rate
from dashboard.wording.capacity import Measure
from integrations.units import noun


def money(amount: float, currency: str) -> str:
    """An amount with its currency: 12.50 EUR, or 1,235 EUR once the cents no longer matter."""
    if 0 < amount < 0.005:
        return f"< 0.01 {currency}"
    places = 0 if round(amount, 2) >= 1000 else 2
    return f"{amount:,.{places}f} {currency}"


def cost_words(cost: Cost) -> str:
    """A cost such as "at least 12.50 EUR + 3.00 USD". It is empty if nothing had a price."""
    parts = " + ".join(money(amount, currency) for currency, amount in sorted(cost.amounts.items()))
    return f"at least {parts}" if parts and cost.lacks_prices else parts


def exactly(amount: float) -> str:
    """An amount as it was entered, with at least two decimals: 2.50 or 0.004237."""
    whole, _, decimals = f"{amount:,.6f}".partition(".")
    return f"{whole}.{decimals.rstrip('0'):0<2}"


def price_words(rate: Rate) -> str:
    """A price such as "2.50 EUR per GPU-hour"."""
    return f"{exactly(rate.per_hour)} {rate.currency} per {Measure(rate.resource, 0).hour_name}"


def price_subject(flavor: str, resource: str) -> str:
    """What a price is of: "GPUs on a100"."""
    return f"{noun(resource)} on {flavor}"
