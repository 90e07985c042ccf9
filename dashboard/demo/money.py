"""The demo's prices and budgets. The prices are made up, near what it costs to own and run such hardware."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dashboard.records.periods import DAY, floor
from dashboard.records.prices import Rate
from integrations.report import Queue
from integrations.units import is_device

CURRENCY = "USD"
_DEVICE_PRICES = {"gb200": 6.8, "h100": 2.9, "mi300": 2.1, "a100": 1.4}  # by flavor
_OTHER_DEVICE_PRICE = 0.55
_PRICES = {"cpu": 0.018, "memory": 0.0024}  # by resource, on any flavor
_CUT_FLAVOR = "h100"
_CUT_PRICE = 2.45
_CUT_DAYS_AGO = 12


class Allowance(NamedTuple):
    """A team's budget for a month, in hours of the resource if it names one."""

    team: str
    amount: int
    resource: str = ""


BUDGETS = (
    Allowance("research", 155_000),
    Allowance("products", 20_000),
    Allowance("platform", 15_000, "nvidia.com/gpu"),
)


def rates(queues: Iterable[Queue], now: int) -> Iterator[Rate]:
    """A price since long ago for all that has quota, and a recent cut in one."""
    today = floor("day", now)
    long_ago = floor("month", today - 365 * DAY)
    for flavor, resource in sorted({(quota.flavor, quota.resource) for queue in queues for quota in queue.quotas}):
        price = _DEVICE_PRICES.get(flavor, _OTHER_DEVICE_PRICE) if is_device(resource) else _PRICES.get(resource, 0)
        yield Rate(flavor, resource, long_ago, price, CURRENCY)
        if flavor == _CUT_FLAVOR and is_device(resource):
            yield Rate(flavor, resource, today - _CUT_DAYS_AGO * DAY, _CUT_PRICE, CURRENCY)
