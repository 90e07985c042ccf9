import pytest

from dashboard.history.evidence import Evidence
from dashboard.records.periods import DAY, HOUR, Period
from dashboard.records.prices import Cost, PriceList, Rate
from dashboard.records.spans import Span
from dashboard.wording.money import cost_words
from tests.clusters import GPU

PRICES = PriceList(
    [
        Rate("a100", GPU, 2 * DAY, 3, "EUR"),
        Rate("a100", GPU, DAY, 2, "EUR"),
        Rate("a100", "cpu", DAY, 0.05, "EUR"),
        Rate("a100", "memory", DAY, 0.01, "EUR"),
        Rate("t4", GPU, 0, 0, "USD"),
    ]
)
AN_HOUR = Period(DAY, DAY + HOUR)


def test_each_second_has_the_price_that_held_then():
    across_the_change = Period(2 * DAY - HOUR, 2 * DAY + HOUR // 2)
    assert PRICES.cost("a100", {GPU: 4}, across_the_change) == Cost({"EUR": 4 * 2 + 2 * 3})


def test_cpu_is_priced_by_the_core_and_memory_by_the_gibibyte():
    assert PRICES.cost("a100", {"cpu": 2000, "memory": 2**32}, AN_HOUR).amount == pytest.approx(0.14)


def test_seconds_that_are_not_known_cost_nothing():
    evidence = Evidence([Span(kind="observed", start=DAY, end=DAY + HOUR // 4)])
    assert PRICES.cost("a100", {GPU: 4}, AN_HOUR, evidence.covered) == Cost({"EUR": 2})


def test_no_price_is_not_a_price_of_zero():
    unpriced = PRICES.cost("h100", {GPU: 1}, AN_HOUR)
    free = PRICES.cost("t4", {GPU: 1}, AN_HOUR)
    assert (unpriced.amount, unpriced.currency, cost_words(unpriced)) == (None, "", "")
    assert (free.amount, free.currency, cost_words(free)) == (0, "USD", "0.00 USD")


def test_a_cost_that_began_before_the_first_price_says_so():
    assert cost_words(PRICES.cost("a100", {GPU: 1}, Period(0, DAY + HOUR))) == "at least 2.00 EUR"


def test_currencies_are_never_added():
    both = Cost({"USD": 1234.5}) + Cost({"EUR": 2}) + Cost({"USD": 1.1})
    assert (both.amount, both.currency, cost_words(both)) == (None, "EUR USD", "2.00 EUR + 1,236 USD")
