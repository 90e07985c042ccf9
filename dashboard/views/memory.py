"""The forms by which an admin acknowledges a finding or a hold, and by which a page says that it was seen."""

from datetime import UTC, date, datetime, time, timedelta

import msgspec
from django import forms
from django.db import transaction
from django.http import HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect
from django.utils import timezone
from django.utils.http import url_has_allowed_host_and_scheme

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.answers.memory import Memory, present_concerns
from dashboard.concerns.visits import last_looked, note_look
from dashboard.models import Acknowledgement, Concern, User
from dashboard.views.guards import signed_in_admin, signed_in_user
from dashboard.views.posting import done, form_page, not_done, posting, sent
from dashboard.wording.concerns import concern_words, limits_words
from integrations.cluster.errors import one_line

USUAL_DAYS = 14
MOST_DAYS = 366
_GONE = "That finding or hold has gone, so there is nothing to acknowledge."


def memory_of(request: Request) -> Memory:
    """A token has none of its own, and an admin in another's view is shown neither person's."""
    if not isinstance(request.user, User) or request.viewing_as:
        return Memory(request.scope, request.cluster)
    return Memory(request.scope, request.cluster, last_looked(request.user, request.cluster), is_in_person=True)


class AcknowledgementForm(forms.Form):
    note = forms.CharField(
        max_length=500,
        help_text="Why it can wait. Only admins see this, and channels that have no namespaces.",
        widget=forms.Textarea({"rows": 3}),
    )
    until = forms.DateField(
        label="Until the start of",
        help_text="In UTC, and at most a year ahead.",
        input_formats=["%Y-%m-%d"],
        widget=forms.DateInput({"type": "date"}, "%Y-%m-%d"),
    )

    def clean_until(self) -> datetime:
        day: date = self.cleaned_data["until"]
        today = timezone.now().date()
        if not today < day <= today + timedelta(days=MOST_DAYS):
            raise forms.ValidationError("Choose a day from tomorrow to a year from now.")
        return datetime.combine(day, time.min, UTC)


@posting
def acknowledge(request: Request, key: str) -> HttpResponse:
    """Acknowledges a concern as it is now, in place of any earlier acknowledgement."""
    signed_in_admin(request)
    concern = present_concerns(request.scope, request.cluster).filter(key=key).first()
    if concern is None:
        return not_done(request, _GONE, "overview")
    earlier = Acknowledgement.objects.filter(concern=concern).first()
    in_force = earlier if earlier and not earlier.ended_at else None
    until = in_force.until if in_force else timezone.now() + timedelta(days=USUAL_DAYS)
    form = AcknowledgementForm(sent(request), initial={"note": earlier.note if earlier else "", "until": until.date()})
    if form.is_valid():
        saved = _store(request, concern, form)
        return done(request, f"Acknowledged until {saved.until:%-d %b %Y}.", "overview")
    context = {
        "form": form,
        "concern": concern,
        "in_force": in_force,
        "limits": limits_words(concern.record.extent),
    }
    return form_page(request, "admin/acknowledge.html", context)


def _store(request: Request, concern: Concern, form: AcknowledgementForm) -> Acknowledgement:
    columns = {
        **form.cleaned_data,
        "by": request.actor,
        "made_at": timezone.now(),
        "extent": msgspec.json.encode(concern.record.extent),
        "worse_at": None,
        "worse": None,
    }
    with transaction.atomic():
        saved, _ = Acknowledgement.objects.update_or_create(concern=concern, defaults=columns)
        audit.record(request, "acknowledged", _described(request, saved))
    return saved


def _described(request: Request, acknowledgement: Acknowledgement) -> str:
    what = one_line(concern_words(acknowledgement.concern.record), 350)
    return f"{request.cluster}: {what} Until {acknowledgement.until:%Y-%m-%d}: {acknowledgement.note}"


@posting
def withdraw(request: Request, key: str) -> HttpResponse:
    signed_in_admin(request)
    if request.method != "POST":
        return redirect("overview")
    of_cluster = Acknowledgement.objects.filter(Acknowledgement.is_unended(), concern__cluster_id=request.cluster.pk)
    acknowledgement = of_cluster.filter(concern__key=key).order_by("pk").last()
    if acknowledgement is None:
        return not_done(request, "There is no such acknowledgement. It may have ended.", "overview")
    with transaction.atomic():
        audit.record(request, "acknowledgement-withdrawn", _described(request, acknowledgement))
        acknowledgement.delete()
    return done(request, "Withdrew the acknowledgement.", "overview")


class _SeenForm(forms.Form):
    shown = forms.DateTimeField()  # when the page's data was read
    back_to = forms.CharField(required=False)  # sent by the button, and not by static/seen.js


@posting
def seen(request: Request) -> HttpResponse:
    """Notes that someone is looking at a page. Its button also clears the marks."""
    user = signed_in_user(request)
    if request.method != "POST":
        return redirect("overview")
    form = _SeenForm(request.POST)
    if not form.is_valid():
        return HttpResponseBadRequest("The field “shown” must be a time.\n", "text/plain; charset=utf-8")
    back_to = form.cleaned_data["back_to"]
    note_look(user, request.cluster, form.cleaned_data["shown"], clear_marks=bool(back_to))
    if not back_to:
        return HttpResponse(status=204)
    is_ours = back_to.startswith("/") and url_has_allowed_host_and_scheme(back_to, None)
    return done(request, "Marked as seen.", back_to if is_ours else "overview")
