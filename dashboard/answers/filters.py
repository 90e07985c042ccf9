"""What the filters of every list have in common."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from django import forms

from dashboard.answers.errors import BadFilterError, NotFoundError
from dashboard.records.periods import moment, parse_moment
from dashboard.records.scope import Scope
from integrations.cluster.errors import one_line

# The checked value of each field of a filter form. One that was not given is empty.
Filters = Mapping[str, Any]

_SWITCH_WORDS = {
    **dict.fromkeys(("true", "1", "yes", "on"), True),
    **dict.fromkeys(("false", "0", "no", "off"), False),
}


class SwitchField(forms.TypedChoiceField):
    """A filter that is on or off. Unlike Django's BooleanField, it refuses a word that means neither."""

    def __init__(self, help_text: str) -> None:
        choices = [(word, word) for word in _SWITCH_WORDS]
        super().__init__(required=False, choices=choices, coerce=_SWITCH_WORDS.get, help_text=help_text)


def one_of(values: Iterable[str]) -> forms.ChoiceField:
    """Makes an optional filter that takes any of these values."""
    return forms.ChoiceField(required=False, choices=[(value, value) for value in values])


def checked_filters(form_class: type[forms.Form], values: Mapping[str, Any]) -> dict[str, Any]:
    """Checks filters that came as text with a form, and returns their values."""
    form = form_class(values)
    if not form.is_valid():
        name, problems = next(iter(form.errors.items()))
        raise BadFilterError(f"The filter “{name}” is wrong. {problems[0]}")
    return form.cleaned_data


def checked_time(name: str, text: str) -> datetime:
    """The value of a filter that is a date or a time."""
    try:
        return moment(parse_moment(text))
    except ValueError as error:
        raise BadFilterError(f"The filter “{name}” is wrong. It {error}.") from error


def given(wanted: Filters, *names: str) -> dict[str, Any]:
    """The named filters that have a value."""
    return {name: wanted[name] for name in names if wanted[name]}


def refuse_unknown(names: Iterable[str], known: Collection[str]) -> None:
    """Raises if a filter's name is not known, since a misspelt filter would otherwise return everything."""
    unknown = sorted(set(names) - {*known, "cluster"})
    if unknown:
        raise BadFilterError(f"There is no filter “{one_line(unknown[0], 60)}”. Use: {', '.join(known)}.")


def require_jobs(scopes: Iterable[Scope]) -> None:
    """Refuses a list of jobs to a reviewer who has no namespace in any of the clusters that they ask about.

    A reviewer's totals cover every team, so an empty list would tell them that there is nothing.
    """
    if all(scope.reviews and not scope.sees_jobs for scope in scopes):
        raise NotFoundError("Not Found")
