"""How an admin sets and removes prices."""

import pytest
from django.forms import ValidationError

from dashboard import models
from dashboard.history.prices import prices_of
from dashboard.records.periods import iso
from dashboard.views.money_forms import AmountField
from tests.clusters import GPU
from tests.dashboard.reading import text
from tests.history.money import default_cluster


@pytest.mark.parametrize(
    ("typed", "millionths"),
    [
        ("2.50", 2_500_000),
        (" 2,5 ", 2_500_000),
        ("0,004", 4000),
        (",5", 500_000),
        ("0.000001", 1),
        ("1,2340", 1_234_000),
        ("1234,567", 1_234_567_000),
        ("0", 0),
        ("999999999999.999999", 10**18 - 1),
    ],
)
def test_an_amount_may_have_a_decimal_point_or_comma(typed, millionths):
    assert AmountField("").clean(typed) == millionths


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("1,234", "Write 1234 if it has thousands, or 1,2340 if it has decimals"),
        ("50.000", "Write 50000 if"),
        *((typed, "such as 2.50 or 2,50") for typed in ("1.234,56", "1 000", "-1", "1e3", "NaN", "€2", "2.", "٢")),
        *((typed, "at most twelve digits and six decimals") for typed in ("0.0000001", "1" * 13)),
    ],
)
def test_an_amount_that_could_be_misread_is_refused(typed, advice):
    with pytest.raises(ValidationError, match=advice):
        AmountField("").clean(typed)


def send(admin, **changes):
    typed = {"resource": GPU, "flavor": "a100", "amount": "2,50", "currency": "eur", "start": "2026-01-01"}
    return admin.post("/admin/prices/", typed | changes, follow=True)


def stored():
    return [
        (rate.flavor, iso(rate.start)[:10], rate.per_hour, rate.currency) for rate in prices_of(default_cluster().pk)
    ]


def audited():
    return list(
        models.AuditEntry.objects.filter(action__startswith="price").values_list("actor", "detail").order_by("pk")
    )


def test_a_past_day_keeps_its_price_unless_that_is_corrected_on_purpose(stage, admin):
    assert "Saved 2.50 EUR per GPU-hour for GPUs on a100, from 2026-01-01" in text(send(admin))
    assert "2.50 EUR per GPU-hour 1 Jan 2026 to 1 Mar 2026" in text(send(admin, amount="3", start="2026-03-02"))

    refused = send(admin, amount="9", start="2026-02-01")
    assert (refused.status_code, "was 2.50 EUR per GPU-hour" in text(refused)) == (400, True)
    send(admin, amount="2.4", corrects="on")
    assert stored() == [("a100", "2026-01-01", 2.4, "EUR"), ("a100", "2026-03-02", 3, "EUR")]

    removal = f"/admin/prices/{models.Price.objects.latest('start').pk}/remove/"
    assert "Its days get the price before it, 2.40 EUR" in text(admin.get(removal))
    admin.post(removal)
    assert stored() == [("a100", "2026-01-01", 2.4, "EUR")]
    assert audited()[2:] == [
        ("ada", "default: 2.40 EUR per GPU-hour for GPUs on a100, from 2026-01-01 (was 2.50 EUR per GPU-hour)"),
        ("ada", "default: 3.00 EUR per GPU-hour for GPUs on a100, from 2026-03-02"),
    ]


def test_every_flavor_can_be_priced_at_once_and_bad_input_stores_nothing(stage, admin):
    stage.c.flavor("l4")
    stage.written(stage.c.team("search", {"l4": {GPU: 2, "cpu": 8}}))
    stage.poll()
    faults = [
        {"currency": "€"},
        {"currency": "EURO"},
        {"start": "01/02/2026"},
        {"start": "0026-01-01"},
        {"flavor": "nowhere"},
        {"resource": "cpu"},
        {"amount": ""},
    ]
    assert [send(admin, **fault).status_code for fault in faults] == [400] * len(faults)
    assert (stored(), audited()) == ([], [])

    assert "No price today: CPUs on l4." in text(send(admin, flavor="*"))
    assert [flavor for flavor, *_ in stored()] == ["a100", "l4"]
