"""The forms that set a price and a budget."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from decimal import Decimal
from typing import Any

from django import forms
from django.core.validators import RegexValidator
from django.http import QueryDict

from dashboard.access.forms import example
from dashboard.history.prices import prices_of
from dashboard.models import Cluster, Price
from dashboard.records.periods import floor
from dashboard.records.prices import MILLION, Rate
from dashboard.wording.capacity import Measure
from dashboard.wording.money import price_subject, price_words
from integrations.activity import epoch
from integrations.units import noun

EVERY_FLAVOR = "*"  # no flavor can have that name
_UNCHOSEN = ("", "Choose one")
_NUMBER = re.compile(r"[0-9]{1,12}([.,][0-9]{1,6})?|[.,][0-9]{1,6}")
_THOUSANDS_OR_DECIMALS = re.compile(r"(?P<whole>[1-9][0-9]{0,2})(?P<mark>[.,])(?P<rest>[0-9]{3})")


class AmountField(forms.CharField):
    """A number with a decimal point or a decimal comma. Its value is in millionths."""

    def __init__(self, placeholder: str, **options: Any) -> None:
        widget = forms.TextInput({"placeholder": placeholder, "inputmode": "decimal", "autocomplete": "off"})
        super().__init__(max_length=40, widget=widget, **options)

    def clean(self, value: Any) -> int:
        text = super().clean(value)
        if not _NUMBER.fullmatch(text):
            raise forms.ValidationError(
                "Write a number such as 2.50 or 2,50: with no sign, currency or separator of thousands, "
                "and with at most twelve digits and six decimals."
            )
        if unclear := _THOUSANDS_OR_DECIMALS.fullmatch(text):
            raise forms.ValidationError(
                f"{text} can be read in two ways. Write {unclear['whole']}{unclear['rest']} if it has thousands, "
                f"or {text}0 if it has decimals."
            )
        return int(Decimal(text.replace(",", ".")) * MILLION)


class CurrencyField(forms.CharField):
    """A currency's code, such as EUR. Its value is in capitals."""

    def __init__(self, **options: Any) -> None:
        is_code = RegexValidator(r"\A[A-Za-z]{3}\Z", "Write the currency's three letters, such as EUR or USD.")
        super().__init__(widget=example("EUR"), validators=[is_code], **options)

    def clean(self, value: Any) -> str:
        return str(super().clean(value)).upper()


def _usual_currency(cluster: Cluster) -> str:
    """That of the price which was entered last."""
    prices = Price.objects.filter(cluster_id=cluster.pk).order_by("-pk")
    return prices.values_list("currency", flat=True).first() or ""


class PriceForm(forms.Form):
    """Sets the price of one resource, on one flavor or on all that have it. Once valid, `prices` are those to store."""

    resource = forms.ChoiceField()
    flavor = forms.ChoiceField()
    amount = AmountField(
        "2.50", label="Price for one hour", help_text="Of one device, core or GiB. Write 0 for what is free."
    )
    currency = CurrencyField()
    start = forms.DateField(
        label="From the start of",
        help_text="In UTC. It holds until the next price begins, and earlier days keep theirs.",
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )
    corrects = forms.BooleanField(label="This is a correction, which may change what past days cost", required=False)

    def __init__(self, data: QueryDict | None, cluster: Cluster, priceable: Sequence[tuple[str, str]]) -> None:
        """`priceable` has each flavor and resource that may be chosen."""
        super().__init__(data, initial={"currency": _usual_currency(cluster), "start": cluster.now.date()})
        self.prices: list[Price] = []
        self._cluster = cluster
        self._priceable = priceable
        resources = dict.fromkeys(resource for _, resource in priceable)
        flavors = [(flavor, flavor) for flavor in sorted({flavor for flavor, _ in priceable})]
        self.fields["resource"] = forms.ChoiceField(choices=[_UNCHOSEN, *((name, noun(name)) for name in resources)])
        self.fields["flavor"] = forms.ChoiceField(
            choices=[_UNCHOSEN, *flavors, (EVERY_FLAVOR, "Every flavor that has it")]
        )

    def clean_start(self) -> int:
        day: date = self.cleaned_data["start"]
        if not 2000 <= day.year <= self._cluster.now.year + 10:
            raise forms.ValidationError("Give a date from the year 2000 on, and at most ten years ahead.")
        return epoch(datetime(day.year, day.month, day.day, tzinfo=UTC))

    def clean(self) -> None:
        if self.errors:
            return
        chosen = self.cleaned_data
        self.prices = [
            Price(
                cluster=self._cluster,
                flavor=flavor,
                resource=resource,
                start=chosen["start"],
                millionths=chosen["amount"],
                currency=chosen["currency"],
            )
            for flavor, resource in self._priceable
            if resource == chosen["resource"] and chosen["flavor"] in (flavor, EVERY_FLAVOR)
        ]
        if not self.prices:
            self.add_error("flavor", f"{chosen['flavor']} has never had quota of {noun(chosen['resource'])}.")
        elif not chosen["corrects"] and (past := self._past_price_that_would_change()):
            self.add_error(
                "corrects",
                f"On that day the price of {price_subject(past.flavor, past.resource)} was {price_words(past)}, and "
                "cost may have been reported by it. Start today or later, or tick this.",
            )

    def _past_price_that_would_change(self) -> Rate | None:
        """A different price that held on the first day, if that day is over."""
        stored = prices_of(self._cluster.pk)
        today = floor("day", epoch(self._cluster.now))
        for price in self.prices:
            held = stored.rate_at(price.flavor, price.resource, price.start)
            is_the_same = held and (held.per_hour, held.currency) == (price.millionths / MILLION, price.currency)
            if held and price.start < today and not is_the_same:
                return held
        return None


class BudgetForm(forms.Form):
    """Sets what a team may spend in a month. Once valid, exactly one of `resource` and `currency` has a value."""

    team = forms.ChoiceField()
    resource = forms.ChoiceField()
    amount = AmountField("5000", label="For each month")
    currency = CurrencyField(required=False, help_text="Only for a budget in money.")

    def __init__(
        self, data: QueryDict | None, cluster: Cluster, teams: Sequence[str], resources: Sequence[str]
    ) -> None:
        super().__init__(data, initial={"currency": _usual_currency(cluster)})
        hours = [(resource, Measure(resource, 0).hours_name) for resource in resources]
        self.fields["team"] = forms.ChoiceField(choices=[_UNCHOSEN, *((team, team) for team in teams)])
        self.fields["resource"] = forms.ChoiceField(label="Counted in", required=False, choices=[("", "Money"), *hours])

    def clean_amount(self) -> int:
        amount: int = self.cleaned_data["amount"]
        if not amount:
            raise forms.ValidationError("Give more than 0. For a team that has no limit, remove its budget.")
        return amount

    def clean(self) -> None:
        if self.errors:
            return
        if self.cleaned_data["resource"]:
            self.cleaned_data["currency"] = ""
        elif not self.cleaned_data["currency"]:
            self.add_error("currency", "A budget in money needs a currency, such as EUR or USD.")
