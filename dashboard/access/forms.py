"""The forms of the account and admin pages. templates/parts/field.html shows each field."""

import re
from typing import Any

from django import forms
from django.contrib.auth.forms import UsernameField

from dashboard.access.accounts import namesake_of
from dashboard.access.grants import why_not_grantable
from dashboard.access.namespaces import missing_among, missing_words
from dashboard.models import Role, User

MAX_TOKEN_DAYS = 365
# A person's groups are refreshed only when they sign in, so their token must not outlast that for long.
MAX_PROVIDER_TOKEN_DAYS = 30
_MISSING_NAMED = 3


def example(text: str) -> forms.TextInput:
    """A box that shows an example while it is empty."""
    return forms.TextInput({"placeholder": text})


class NamespacesField(forms.CharField):
    """Names separated by commas or spaces."""

    def __init__(self, **options: Any) -> None:
        super().__init__(max_length=5000, widget=example("vision, speech"), **options)

    def prepare_value(self, value: Any) -> Any:
        return ", ".join(value) if isinstance(value, list) else value

    def clean(self, value: Any) -> list[str]:
        words = re.split(r"[,\s]+", super().clean(value))
        names = list(dict.fromkeys(word for word in words if word))
        if self.required and not names:
            raise forms.ValidationError("Name at least one.")
        for name in names:
            if fault := why_not_grantable(name):
                raise forms.ValidationError(fault)
        return names


class NamespacesForm(forms.Form):
    """Takes namespaces. One that does not exist is refused, with a box to tick if it is meant all the same."""

    namespaces = NamespacesField()
    even_if_missing = forms.BooleanField(label="That is the name I mean", required=False, widget=forms.HiddenInput)

    def namespaces_given(self) -> list[str]:
        return list(self.cleaned_data.get("namespaces", ()))

    def clean(self) -> dict[str, Any]:
        if missing := missing_among(self.namespaces_given()):
            self.fields["even_if_missing"].widget = forms.CheckboxInput()
            if not self.cleaned_data.get("even_if_missing"):
                faults = [missing_words(place) for place in missing[:_MISSING_NAMED]]
                if unnamed := missing[_MISSING_NAMED:]:
                    faults.append(f"Nor is there {', '.join(unnamed)}.")
                self.add_error("namespaces", " ".join(faults))
        return self.cleaned_data


class NewUserForm(NamespacesForm):
    username = UsernameField(max_length=150, validators=[User.username_validator])
    role = forms.ChoiceField(choices=Role.choices)
    namespaces = NamespacesField(required=False)
    field_order = ["username", "role"]

    def clean_username(self) -> str:
        username: str = self.cleaned_data["username"]
        if namesake := namesake_of(username):
            raise forms.ValidationError(f"The user “{namesake}” already exists.")
        return username


class UserForm(forms.Form):
    role = forms.ChoiceField(choices=Role.choices)
    is_active = forms.BooleanField(
        label="May sign in and use tokens",
        required=False,
        help_text="Switching an account off ends its sessions, links and own tokens for good. "
        "Tokens that it made for a service go on until you revoke them.",
    )


def _days_field(initial: int, most: int) -> forms.IntegerField:
    return forms.IntegerField(label="Days until it expires", initial=initial, min_value=1, max_value=most)


class TokenForm(forms.Form):
    """For a token that has its maker's rights."""

    name = forms.CharField(label="What it is for", max_length=100, widget=example("my laptop"))

    def __init__(self, data: Any, most_days: int) -> None:
        super().__init__(data)
        self.fields["days"] = _days_field(30, most_days)


class ServiceTokenForm(NamespacesForm):
    """For a token that belongs to nobody, and has a role and namespaces of its own."""

    name = forms.CharField(label="What it is for", max_length=100, widget=example("nightly report"))
    role = forms.ChoiceField(choices=Role.choices)
    namespaces = NamespacesField(label="Namespaces, for a tenant", required=False)
    days = _days_field(90, MAX_TOKEN_DAYS)
    field_order = ["name", "role"]

    def clean(self) -> dict[str, Any]:
        role = self.cleaned_data.get("role")
        namespaces = self.cleaned_data.get("namespaces")  # None if the field itself was refused
        if role == Role.TENANT and namespaces == []:
            self.add_error("namespaces", "A tenant's token needs at least one.")
        if role == Role.ADMIN and namespaces:
            self.add_error("namespaces", "An admin's token sees every namespace. To limit it, choose Tenant.")
        return super().clean()
