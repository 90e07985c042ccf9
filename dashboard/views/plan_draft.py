"""What a plan or advice is asked about, as forms and addresses carry it: the period, and the changes so far."""

from collections.abc import Sequence
from typing import Any

import msgspec
from django import forms
from django.http import QueryDict
from django.urls import reverse
from django.utils.http import urlencode

from dashboard.access.middleware import Request
from dashboard.answers.capacity import PRESETS, MomentField
from dashboard.answers.errors import BadFilterError
from dashboard.answers.plans import PERIODS, period_of
from dashboard.records.periods import DAY, Period, iso
from dashboard.views.filter_bar import date_box, menu
from integrations.kueue.planning.steps import Step

LONGEST_ADDRESS = 3800  # the web server takes a request line of 4,094 bytes


class StepsField(forms.CharField):
    widget = forms.HiddenInput

    def clean(self, value: Any) -> list[Step]:
        try:
            return msgspec.json.decode(super().clean(value) or "[]", type=list[Step])
        except msgspec.MsgspecError as error:
            raise forms.ValidationError("The changes in this address cannot be read. Start the plan again.") from error


class DraftForm(forms.Form):
    """`period` has the period once the form is valid."""

    steps = StepsField(required=False)

    def __init__(self, data: QueryDict, request: Request, periods: dict[str, str] | None = None) -> None:
        super().__init__(data)
        self._request = request
        choices = periods or {name: PRESETS[name] for name in PERIODS}
        self._default = next(iter(choices))
        self.fields["period"] = menu(
            "Period", "These dates" if data.get("from") or data.get("to") else None, choices.items()
        )
        for name, label in (("from", "Or from"), ("to", "Until the start of")):
            widget = date_box(label, data.get(name, "")).widget
            self.fields[name] = MomentField(label=label, required=False, max_length=40, widget=widget)

    def clean(self) -> None:
        if self.errors:
            return
        values = self.cleaned_data
        request = self._request
        try:
            preset = values["period"] or self._default
            self.period = period_of(request.scope, request.cluster, preset, values["from"], values["to"])
        except BadFilterError as error:
            self.add_error(error.field if error.field in self.fields else None, str(error))

    @property
    def period_fields(self) -> list[forms.BoundField]:
        return [self[name] for name in ("period", "from", "to")]

    @property
    def period_query(self) -> dict[str, str]:
        return {field.name: field.value() for field in self.period_fields if field.value()}


def steps_text(steps: Sequence[Step]) -> str:
    return msgspec.json.encode(steps).decode() if steps else ""


def dates_of(period: Period) -> dict[str, str]:
    """A period as a form's fields have it. Midnight is a plain date."""
    start, end = (iso(time).removesuffix(":00Z") if time % DAY else iso(time)[:10] for time in period)
    return {"from": start, "to": end}


def draft_address(steps: Sequence[Step], period_query: dict[str, str], queue: str = "") -> str:
    """The form with these changes in it, open at a queue: by default the last that they name."""
    named = [name for step in steps if (name := getattr(step, "queue", ""))]
    query = {"queue": queue or next(reversed(named), ""), "steps": steps_text(steps), **period_query}
    return f"{reverse('plan')}?{urlencode({name: value for name, value in query.items() if value})}"
