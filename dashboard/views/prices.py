"""The admin's list of prices."""

from itertools import groupby
from typing import NamedTuple

from django.db import transaction
from django.http import HttpResponse

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.answers.priceable import priceable
from dashboard.history.prices import prices_of, rate_of
from dashboard.models import Price
from dashboard.records.periods import DAY, iso
from dashboard.views.guards import signed_in_admin
from dashboard.views.money_forms import PriceForm
from dashboard.views.page import page
from dashboard.views.posting import done, form_page, not_done, posting, sent
from dashboard.wording.money import price_subject, price_words
from integrations.activity import epoch
from integrations.units import by_importance, counted


class PriceRow(NamedTuple):
    price: Price
    subject: str
    words: str
    last_day: int | None  # on which it holds, if another price follows
    is_in_force: bool


@posting
def prices(request: Request) -> HttpResponse:
    """Lists the prices and what has none, and sets one."""
    signed_in_admin(request)
    cluster = request.cluster
    subjects = priceable(cluster)
    form = PriceForm(sent(request), cluster, subjects)
    if form.is_valid():
        with transaction.atomic():
            for price in form.prices:
                _store(request, price)
        what = _described(form.prices[0]) if len(form.prices) == 1 else counted(len(form.prices), "price")
        return done(request, f"Saved {what}.", "prices")
    now = epoch(cluster.now)
    price_list = prices_of(cluster.pk)
    context = {
        "rows": _rows(list(Price.objects.filter(cluster_id=cluster.pk)), now),
        "unpriced": [price_subject(*subject) for subject in subjects if not price_list.rate_at(*subject, now)],
        "has_subjects": bool(subjects),
        "form": form,
    }
    return form_page(request, "admin/prices.html", context)


def _store(request: Request, price: Price) -> None:
    """Saves a price in place of any that starts on the same day. The audit log has what held on that day before."""
    before = prices_of(price.cluster_id).rate_at(price.flavor, price.resource, price.start)
    Price.objects.update_or_create(
        cluster=price.cluster,
        flavor=price.flavor,
        resource=price.resource,
        start=price.start,
        defaults={"millionths": price.millionths, "currency": price.currency},
    )
    was = price_words(before) if before else "no price"
    audit.record(request, "price-set", f"{request.cluster}: {_described(price)} (was {was})")


def _described(price: Price) -> str:
    subject = price_subject(price.flavor, price.resource)
    return f"{price_words(rate_of(price))} for {subject}, from {iso(price.start)[:10]}"


def _rows(stored: list[Price], now: int) -> list[PriceRow]:
    """The prices by resource and flavor, and of each the oldest first."""
    stored.sort(key=lambda price: (by_importance(price.resource), price.flavor, price.start))
    rows = []
    for subject, group in groupby(stored, lambda price: price_subject(price.flavor, price.resource)):
        in_order = list(group)
        ends = [price.start for price in in_order[1:]]
        for price, end in zip(in_order, [*ends, None], strict=True):
            row = PriceRow(
                price=price,
                subject=subject,
                words=price_words(rate_of(price)),
                last_day=None if end is None else end - DAY,
                is_in_force=price.start <= now and (end is None or now < end),
            )
            rows.append(row)
    return rows


@posting
def remove(request: Request, pk: int) -> HttpResponse:
    """Says what its days would cost without a price, and on a POST removes it."""
    signed_in_admin(request)
    price = Price.objects.filter(cluster_id=request.cluster.pk, pk=pk).first()
    if price is None:
        return not_done(request, "There is no such price. It may have been removed.", "prices")
    if request.method != "POST":
        earlier = prices_of(price.cluster_id).rate_at(price.flavor, price.resource, price.start - 1)
        context = {
            "described": _described(price),
            "earlier": price_words(earlier) if earlier else "",
            "has_begun": price.start <= epoch(request.cluster.now),
        }
        return page(request, "admin/remove_price.html", context)
    with transaction.atomic():
        audit.record(request, "price-removed", f"{request.cluster}: {_described(price)}")
        price.delete()
    return done(request, f"Removed {_described(price)}.", "prices")
