"""Loads a cluster's prices. Cost is never stored, so a price that is entered late applies from its own date."""

from dashboard.models import Price
from dashboard.records.prices import MILLION, PriceList, Rate


def prices_of(cluster_id: int) -> PriceList:
    return PriceList(map(rate_of, Price.objects.filter(cluster_id=cluster_id)))


def rate_of(price: Price) -> Rate:
    return Rate(price.flavor, price.resource, price.start, price.millionths / MILLION, price.currency)
