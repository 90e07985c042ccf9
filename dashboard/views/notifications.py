"""An admin's channels, and anyone's request to be told when a job starts."""

from typing import Any

from django import forms
from django.db.models import Count, Q, QuerySet
from django.http import Http404, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_http_methods, require_POST
from msgspec.structs import asdict

from dashboard import models
from dashboard.access import audit
from dashboard.access.forms import NamespacesField, problem_of
from dashboard.access.middleware import Request
from dashboard.access.views import person
from dashboard.links import job_url
from dashboard.models import Channel, StartRequest
from dashboard.notify.delivery import send, service_of
from dashboard.notify.events import EVENTS, channels_for
from dashboard.views.page import page, require_admin
from integrations.activity import epoch

MAX_CHANNELS = 200
MAX_REQUESTS = 100  # for each person


class ChannelForm(forms.ModelForm):  # type: ignore[type-arg]  # it is generic only in the stubs
    url = forms.CharField(max_length=2000)
    namespaces = NamespacesField(max_length=5000, required=False)
    events = forms.MultipleChoiceField(choices=list(EVENTS.items()), required=False)
    wait_minutes = forms.IntegerField(min_value=1, max_value=60 * 24 * 30)

    class Meta:
        model = Channel
        fields = ["name", "url", "namespaces", "events", "wait_minutes", "on_request"]

    def clean_url(self) -> str:
        self.instance.service = service_of(self.cleaned_data["url"])
        if not self.instance.service:
            raise forms.ValidationError(
                "apprise cannot use it. Write it like slack://TOKEN/#channel or jsons://HOST/PATH."
            )
        return str(self.cleaned_data["url"])

    def clean(self) -> dict[str, Any]:
        if not (self.cleaned_data.get("events") or self.cleaned_data.get("on_request")):
            self.add_error("events", "Choose at least one, or the channel would never be used.")
        return self.cleaned_data


def channels_with_counts() -> QuerySet[Channel]:
    unsent = Q(notice__state="due", notice__cleared_at=None)
    lost = Q(notice__state__in=("unconfirmed", "dropped"))
    return Channel.objects.annotate(due=Count("notice", filter=unsent), lost=Count("notice", filter=lost)).order_by(
        "name"
    )


@require_http_methods(["GET", "HEAD", "POST"])
def channels(request: Request) -> HttpResponse:
    require_admin(request)
    person(request)
    problem = ""
    if request.method == "POST":
        form = ChannelForm(request.POST)
        full = Channel.objects.count() >= MAX_CHANNELS
        if not (problem := f"There are {MAX_CHANNELS} channels, the limit." if full else problem_of(form)):
            audit.record(request, "channel-added", form.save())
            return redirect("channels")
    return _page(request, problem, sent=request.POST)


def _page(request: Request, problem: str = "", **more: Any) -> HttpResponse:
    context = {"channels": channels_with_counts(), "events": EVENTS, "problem": problem, **more}
    return page(request, "admin/channels.html", context, 400 if problem else 200)


@require_POST
def channel(request: Request, pk: int) -> HttpResponse:
    require_admin(request)
    person(request)
    chosen = get_object_or_404(Channel, pk=pk)
    if "remove" in request.POST:
        audit.record(request, "channel-removed", chosen)
        chosen.delete()
        return redirect("channels")
    error = send(chosen, "Queuesight: a test", f"{request.user} is testing the channel {chosen}.")
    return _page(request, f"The test failed: {error}" if error else "", tested=None if error else chosen)


@require_POST
def tell_me(request: Request, key: str) -> HttpResponse:
    user = person(request)
    row = models.Job.objects.visible_to(request.scope, request.cluster).filter(key=key.replace("\0", "")).first()
    if row is None:
        raise Http404
    asked: dict[str, Any] = {"cluster": request.cluster, "user": user, "job": row.key}
    if "cancel" in request.POST:
        StartRequest.objects.filter(**asked).delete()
        return redirect(job_url(row.record))
    chosen = next(
        (each for each in channels_for(row.namespace, request.cluster) if str(each.pk) == request.POST.get("channel")),
        None,
    )
    if chosen is None:
        raise Http404
    if StartRequest.objects.filter(user=user).count() >= MAX_REQUESTS:
        problem = f"You are already waiting to hear of {MAX_REQUESTS} jobs, the limit."
        return page(request, "400.html", {"problem": problem, "back": job_url(row.record)}, 400)
    StartRequest.objects.update_or_create(
        **asked,
        defaults={
            "channel": chosen,
            "ref": asdict(row.record.ref),
            "asked_at": epoch(request.cluster.read_at or row.since),
        },
    )
    return redirect(job_url(row.record))
