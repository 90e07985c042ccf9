"""An admin's channels, and anyone's request to be told when a job starts."""

from django.db import transaction
from django.db.models import Count, OuterRef, Prefetch, QuerySet, Subquery
from django.db.models.functions import Coalesce
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from msgspec.structs import asdict

from dashboard.access import audit
from dashboard.access.middleware import Request
from dashboard.access.namespaces import missing_among
from dashboard.answers.job import job_by_key
from dashboard.links.jobs import job_url
from dashboard.models import Channel, Notice, StartRequest
from dashboard.notify.delivery import send_test
from dashboard.notify.events import EVENTS
from dashboard.notify.offers import channels_for
from dashboard.views.channel_form import ChannelForm
from dashboard.views.guards import signed_in_admin, signed_in_user
from dashboard.views.page import page
from dashboard.views.posting import done, form_page, not_done, posting, sent
from integrations.activity import epoch
from integrations.units import counted

MAX_REQUESTS = 100  # for each person
MAX_LOST_STARTS = 10  # shown for each channel


def channels_with_counts() -> QuerySet[Channel]:
    """Every channel, with `due`, how many of its notices wait, and `lost_starts`, the latest that were given up."""
    owed = Notice.objects.filter(Notice.is_owed(), channel=OuterRef("pk"))
    due = owed.values("channel").annotate(count=Count("pk")).values("count")
    lost_starts = Notice.objects.filter(Notice.is_lost_start()).order_by("-pk")[:MAX_LOST_STARTS]
    channels = Channel.objects.annotate(due=Coalesce(Subquery(due), 0))
    return channels.prefetch_related(Prefetch("notice_set", lost_starts, to_attr="lost_starts")).order_by("name")


def _described(channel: Channel) -> str:
    """A channel and its scope, for the audit log. The namespaces come last, since a long entry is cut short."""
    events = [*channel.events, *(["started"] if channel.on_request else [])]
    namespaces = ", ".join(channel.namespaces)
    scope = f"{counted(len(channel.namespaces), 'namespace')}: {namespaces}" if namespaces else "every namespace"
    return f"{channel} ({channel.service}); events: {', '.join(events)}; {scope}"


@posting
def channels(request: Request) -> HttpResponse:
    """Lists the channels, and adds one."""
    signed_in_admin(request)
    form = ChannelForm(sent(request), Channel(events=list(EVENTS), on_request=True))
    if form.is_valid():
        form.save()
        audit.record(request, "channel-added", _described(form.channel))
        return done(request, f"Added the channel {form.channel}.", "channels")
    listed = list(channels_with_counts())
    context = {
        "channels": listed,
        "missing": missing_among({place for channel in listed for place in channel.namespaces}),
        "events": EVENTS,
        "form": form,
    }
    return form_page(request, "admin/channels.html", context)


def _no_such_channel(request: Request) -> HttpResponse:
    return not_done(request, "There is no such channel. It may have been removed.", "channels")


@posting
def channel(request: Request, pk: int) -> HttpResponse:
    """Shows one channel's settings, and acts on it. Its forms are told apart by their fields."""
    signed_in_admin(request)
    channel = Channel.objects.filter(pk=pk).first()
    if channel is None:
        return _no_such_channel(request)
    if "test" in request.POST:
        return _send_test_notice(request, channel)
    if "dismiss" in request.POST:
        return _dismiss_given_up(channel)
    form = ChannelForm(sent(request), channel)
    if not form.is_valid():
        return form_page(request, "admin/channel.html", {"channel": channel, "form": form})
    form.save()
    readdressed = "a new address for " if form.cleaned_data["url"] else ""
    audit.record(request, "channel-changed", readdressed + _described(channel))
    return done(request, f"Saved the channel {channel}.", "channels")


def _dismiss_given_up(channel: Channel) -> HttpResponse:
    with transaction.atomic():
        Channel.objects.filter(pk=channel.pk).update(given_up=0, given_up_at=None)
        Notice.objects.filter(Notice.is_lost_start(), channel=channel).delete()
    return redirect("channels")


def _send_test_notice(request: Request, channel: Channel) -> HttpResponse:
    url = channel.url
    if url is None:
        return not_done(request, "The test was not sent, since the address cannot be decrypted.", "channels")
    if failure := send_test(channel, url, str(request.user)):
        return not_done(request, f"The test failed: {failure.reason}", "channels")
    return done(request, f"The test reached {channel}.", "channels")


@posting
def remove(request: Request, pk: int) -> HttpResponse:
    """Says what would go with a channel, and on a POST removes it."""
    signed_in_admin(request)
    channel = channels_with_counts().filter(pk=pk).first()
    if channel is None:
        return _no_such_channel(request)
    if request.method != "POST":
        context = {"channel": channel, "requests": channel.startrequest_set.count()}
        return page(request, "admin/remove_channel.html", context)
    audit.record(request, "channel-removed", _described(channel))
    channel.delete()
    return done(request, f"Removed the channel {channel}.", "channels")


@posting
def tell_me(request: Request, key: str) -> HttpResponse:
    """Records, or cancels, a person's wish to be told when a job starts."""
    user = signed_in_user(request)
    row = job_by_key(request.scope, request.cluster, key)
    if row is None:
        raise Http404
    job_page = job_url(row.record)
    if request.method != "POST":
        return redirect(job_page)
    if "cancel" in request.POST:
        StartRequest.objects.filter(cluster=request.cluster, user=user, job=row.key).delete()
        return redirect(job_page)
    offered = {str(channel.pk): channel for channel in channels_for(request.rights, row.namespace, request.cluster)}
    channel = offered.get(request.POST.get("channel", ""))
    if channel is None:
        raise Http404
    if StartRequest.objects.filter(user=user).count() >= MAX_REQUESTS:
        return not_done(request, f"You are already waiting to hear of {MAX_REQUESTS} jobs, the limit.", job_page)
    StartRequest.objects.update_or_create(
        cluster=request.cluster,
        user=user,
        job=row.key,
        defaults={
            "channel": channel,
            "ref": asdict(row.record.ref),
            "asked_at": epoch(request.cluster.read_at or row.since),
        },
    )
    return redirect(job_page)
