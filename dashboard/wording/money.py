"""Costs and prices in words."""

from dashboard.records.prices import Cost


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
