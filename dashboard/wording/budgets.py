"""A team's spending against its budget, in words."""

from dashboard.records.budgets import Spending, State
from dashboard.records.periods import moment
from dashboard.wording.capacity import Measure, number
from dashboard.wording.money import money
from dashboard.wording.names import named
from integrations.units import listing

STATES: dict[State, str] = {
    "over": "Over",
    "heading-over": "Heading over",
    "within": "Within",
    "within-as-counted": "Within, as far as counted",
    "unknown": "Unknown",
}


def budget_amount(amount: float, resource: str, currency: str) -> str:
    """Money, or hours of a resource."""
    return money(amount, currency) if currency else f"{number(amount)} {Measure(resource, 0).hours_name}"


def spent_words(spending: Spending, amount: float | None) -> str:
    """What was spent, or will be. It is empty if that is unknown."""
    if amount is None:
        return ""
    words = budget_amount(amount, spending.resource, spending.currency)
    return f"at least {words}" if spending.is_partial else words


def left_out_words(spending: Spending) -> str:
    """Says what the team reserved that is not counted, if anything."""
    sentences = []
    if spending.lacks_prices:
        sentences.append("Some of what it reserved has no price.")
    if spending.other_currencies:
        sentences.append(f"Its costs in {listing(spending.other_currencies)} are not counted.")
    return " ".join(sentences)


def budget_notice(spending: Spending) -> str:
    """The sentence for a team that is over its budget, or heading over it."""
    team = named(spending.team)
    limit = budget_amount(spending.limit, spending.resource, spending.currency)
    budget = f"its {moment(spending.month.so_far.start):%B} budget of {limit}"
    spent = spent_words(spending, spending.spent)
    if spending.state == "over":
        return f"The team {team} is over {budget}: it has spent {spent}."
    heading = spent_words(spending, spending.heading)
    return f"The team {team} is heading over {budget}: it has spent {spent}, and at this rate will spend {heading}."
