"""The row of filters above a list. Every filter that is in force shows in it, whether or not it has a control."""

from collections.abc import Collection, Iterable
from datetime import date
from typing import Any, NamedTuple

from django import forms
from django.forms.utils import flatatt
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from dashboard.answers.filters import Filters

Choices = Iterable[tuple[str, str]]  # each value, and its label


class LinkedFilter(NamedTuple):
    """A filter that only a link can set."""

    label: str
    value: Any
    address_without: str


class FilterBar(forms.Form):
    """Shows the filters that a view has already checked. `controls` has a field for those that a reader can set."""

    def __init__(self, request: HttpRequest, wanted: Filters, **controls: forms.Field) -> None:
        values = {**wanted, "cluster": request.GET.get("cluster")}
        super().__init__(values, auto_id="filter-%s")
        self.fields.update(controls)
        self.from_link = []
        self._folded: Collection[str] = ()
        for name, value in values.items():
            if name in controls:
                _offer(controls[name], value)
            elif value:
                self.fields[name] = forms.Field(widget=forms.HiddenInput)
                if name != "cluster":  # which the page's frame shows
                    label = name.replace("_", " ").capitalize()
                    self.from_link.append(LinkedFilter(label, value, _address_without(name, request)))

    def fold(self, *names: str) -> "FilterBar":
        """Puts these controls under "More filters", which is open if any of them is in force."""
        self._folded = names
        return self

    @property
    def in_view(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name not in self._folded]

    @property
    def folded(self) -> list[forms.BoundField]:
        return [field for field in self.visible_fields() if field.name in self._folded]

    @property
    def is_unfolded(self) -> bool:
        return any(field.value() for field in self.folded)


def _offer(control: forms.Field, value: str) -> None:
    """Adds a value that is in force to a menu that lacks it, as one from another cluster may."""
    if value and isinstance(control, forms.ChoiceField) and not control.valid_value(value):
        control.choices = [*control.widget.choices, (value, value)]


def _address_without(name: str, request: HttpRequest) -> str:
    query = request.GET.copy()
    query.pop(name, None)
    query.pop("page", None)
    return f"?{query.urlencode()}"


def search_box(placeholder: str, max_length: int = 253) -> forms.Field:
    widget = forms.SearchInput({"placeholder": placeholder})
    return forms.CharField(label="Search", required=False, max_length=max_length, widget=widget)


def text_box(label: str, placeholder: str = "All") -> forms.Field:
    widget = forms.TextInput({"placeholder": placeholder})
    return forms.CharField(label=label, required=False, max_length=253, widget=widget)


def date_box(label: str, value: str) -> forms.Field:
    """A date picker; or a plain box where that would drop the value's time, or all of a value that is no date."""
    try:
        is_date = not value or date.fromisoformat(value).isoformat() == value
    except ValueError:
        is_date = False
    return forms.CharField(label=label, required=False, widget=forms.TextInput({"type": "date" if is_date else "text"}))


class _Menu(forms.Select):
    """Django's renders two templates for each option, which for hundreds costs more than the rest of a refresh."""

    def render(self, name: str, value: Any, attrs: dict[str, Any] | None = None, renderer: Any = None) -> SafeString:
        options = format_html_join(
            "",
            '<option value="{}"{}>{}</option>',
            ((choice, " selected" if choice == value else "", label) for choice, label in self.choices),
        )
        return format_html('<select name="{}"{}>{}</select>', name, flatatt(self.attrs | (attrs or {})), options)


def menu(label: str, blank: str | None, choices: Choices) -> forms.Field:
    """`blank` is the label of choosing nothing, unless the choices have one."""
    nothing = [] if blank is None else [("", blank)]
    return forms.ChoiceField(label=label, required=False, choices=[*nothing, *choices], widget=_Menu)


def tick(label: str) -> forms.Field:
    return forms.BooleanField(label=label, required=False)
