"""The form that adds a notification channel or changes one."""

from typing import Any

from django import forms
from django.db import transaction
from django.http import QueryDict
from django.utils import timezone

from dashboard.access.confirmations import unconfirmed
from dashboard.access.forms import NamespacesField, NamespacesForm, example
from dashboard.access.sealing import seal_typed, unseal_typed
from dashboard.models import Channel, Notice
from dashboard.notify.events import EVENTS
from dashboard.notify.sending import service_of

MAX_CHANNELS = 200
_SETTINGS = ("name", "namespaces", "events", "wait_minutes", "on_request")
_AS_IF_NEVER_USED = {"error": "", "failures": 0, "next_try_at": None, "sent_at": None}


class _NeverFilledInput(forms.TextInput):
    def format_value(self, value: Any) -> None:
        return None


class ChannelForm(NamespacesForm):
    name = forms.CharField(max_length=100, widget=example("#vision-jobs"))
    url = forms.CharField(
        label="Address, as an apprise URL",
        help_text="It is not shown again.",
        max_length=2000,
        widget=_NeverFilledInput({"placeholder": "slack://TOKEN/#vision-jobs", "autocomplete": "off"}),
    )
    kept_url = forms.CharField(required=False, widget=forms.HiddenInput)  # sealed, while another field is corrected
    namespaces = NamespacesField(
        required=False, help_text="With none, it hears what an admin sees, and only admins are offered it."
    )
    events = forms.MultipleChoiceField(
        label="Tell it when",
        choices=list(EVENTS.items()),
        required=False,
        widget=forms.CheckboxSelectMultiple,
    )
    on_request = forms.BooleanField(label="People may ask to hear there that a job has started", required=False)
    wait_minutes = forms.IntegerField(label="Minutes of waiting that are too long", min_value=1, max_value=60 * 24 * 30)
    field_order = ["name", "url"]

    def __init__(self, data: QueryDict | None, channel: Channel) -> None:
        """`channel` is the one to change, or one that is not saved yet."""
        super().__init__(
            None if data is None else _with_kept_address(data),
            initial={name: getattr(channel, name) for name in _SETTINGS},
        )
        self.channel = channel
        if channel.pk:
            self._offer_to_keep("the present one")
        if self.data.get("kept_url"):
            self._offer_to_keep("the one that you entered")

    def _offer_to_keep(self, which: str) -> None:
        address = self.fields["url"]
        address.required = False
        address.help_text = f"Leave this empty to keep {which}, which is never shown."
        address.widget.attrs["placeholder"] = "Kept"

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        others = Channel.objects.exclude(pk=self.channel.pk)
        if name != self.channel.name and (namesake := others.filter(name__iexact=name).first()):
            raise forms.ValidationError(f"The channel “{namesake}” already exists.")
        return name

    def clean_url(self) -> str:
        address: str = self.cleaned_data["url"]
        if address and not service_of(address):
            raise forms.ValidationError(
                "apprise cannot use it. Write it like slack://TOKEN/#channel or jsons://HOST/PATH."
            )
        return address

    def namespaces_given(self) -> list[str]:
        """To add one is to give them all anew, since a channel has one time for them all."""
        namespaces = super().namespaces_given()
        return [] if set(namespaces) <= set(self.channel.namespaces) else namespaces

    def clean(self) -> dict[str, Any]:
        if not self.channel.pk and Channel.objects.count() >= MAX_CHANNELS:
            self.add_error(None, f"There are {MAX_CHANNELS} channels, the limit.")
        if not (self.cleaned_data.get("events") or self.cleaned_data.get("on_request")):
            self.add_error("events", "Choose at least one, or the channel would never be used.")
        if remade := self._would_confirm_unseen():
            fault = f"“{remade}” has been made again. Take it out, or first confirm it under Access, “To confirm”."
            self.add_error("namespaces", fault)
        return super().clean()

    def _would_confirm_unseen(self) -> str:
        """The name of a namespace that waits for an admin, and that saving would open."""
        given = {place.rpartition("/")[2] for place in self.namespaces_given()}
        waiting = [access for access in unconfirmed() if access.holder == self.channel]
        return next((tenancy.name for access in waiting for tenancy in access.tenancies if tenancy.name in given), "")

    @transaction.atomic
    def save(self) -> None:
        channel = self.channel
        changes = {name: self.cleaned_data[name] for name in _SETTINGS}
        if self.namespaces_given():
            changes["confirmed_at"] = timezone.now()
        if address := self.cleaned_data["url"]:
            channel.url = address
            changes |= {"stored_url": channel.stored_url, "service": service_of(address), **_AS_IF_NEVER_USED}
        if channel.pk and _is_narrower(changes["namespaces"], channel.namespaces):
            _withhold_what_is_due(channel)
        for name, value in changes.items():
            setattr(channel, name, value)
        channel.save(update_fields=list(changes) if channel.pk else None)  # a sender may be writing the rest


def _with_kept_address(sent: QueryDict) -> QueryDict:
    """What was sent, with the address both as it was last entered and, if it can be used, sealed."""
    data = sent.copy()
    address = sent.get("url", "").strip() or unseal_typed(sent.get("kept_url", ""))
    data["url"] = address
    data["kept_url"] = seal_typed(address) if address and service_of(address) else ""
    return data


def _is_narrower(after: list[str], before: list[str]) -> bool:
    """Whether a channel loses sight of something. With no namespaces, it sees them all."""
    return bool(after) and not (before and set(before) <= set(after))


def _withhold_what_is_due(channel: Channel) -> None:
    """Sends nothing that was worded for a wider audience. What is still so is told anew; a start is given up."""
    due = Notice.objects.filter(channel=channel, state="due")
    if starts := due.filter(event="started").update(state="dropped"):
        channel.count_given_up(starts)
    due.delete()
