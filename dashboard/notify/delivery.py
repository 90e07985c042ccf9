"""Sends the outbox: one message for each channel, with all that is due."""

import logging
import threading
from collections.abc import Iterator, Sequence
from datetime import timedelta
from functools import partial
from itertools import groupby

from django.conf import settings
from django.db.models import F, Q
from django.utils import timezone

from dashboard.addresses import absolute
from dashboard.models import Channel, Cluster, Notice
from dashboard.notify.events import EVENTS, gather
from dashboard.sync.loop import attempt
from integrations.cluster.errors import one_line
from integrations.units import counted

LINES_PER_EVENT = 10
FIRST_RETRY_SECONDS = 10
LONGEST_RETRY_SECONDS = 900
GIVE_UP = timedelta(days=1)
SENDING = timedelta(minutes=5)
_HEADINGS = {**EVENTS, "started": "A job that someone asked about"}
# Chat services read these as mentions and links, and some of the text is the cluster's.
_PLAIN = str.maketrans({"<": "\u2039", ">": "\u203a", "[": "(", "]": ")", "@": "@\u200b"})


def notify() -> None:
    if not Channel.objects.exists():
        return
    for cluster in Cluster.objects.filter(name__in=list(settings.CLUSTERS), polled_at__isnull=False).defer("doubts"):
        attempt(partial(gather, cluster))
    deliver()


def deliver() -> None:
    """A notice is claimed before it is sent. If the sender then dies it may have arrived, so it is not sent again."""
    now = timezone.now()
    Notice.objects.filter(state="sending", claimed_at__lt=now - SENDING).update(state="unconfirmed")
    due = Notice.objects.filter(Q(cleared_at=None) | Q(event="started"), state="due")
    due.filter(made_at__lt=now - GIVE_UP).update(state="dropped")
    for channel in Channel.objects.filter(Q(next_try_at=None) | Q(next_try_at__lte=now), pk__in=due.values("channel")):
        claim = timezone.now()
        if not due.filter(channel=channel).update(state="sending", claimed_at=claim):
            continue
        ours = Notice.objects.filter(channel=channel, state="sending", claimed_at=claim)
        notices = list(
            ours.select_related("cluster").defer("cluster__summary", "cluster__doubts").order_by("event", "pk")
        )
        failed = bool(notices) and bool(send(channel, *_message(notices)))
        ours.update(state="due" if failed else "sent")


def send(channel: Channel, title: str, body: str) -> str:
    """Why it failed, if it did. The channel keeps the outcome, for Health."""
    import apprise  # it loads some 150 plugins, which most processes never need

    said, here = list[str](), threading.get_ident()

    def capture(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING and record.thread == here:
            said.append(record.getMessage())
        return False

    logger, targets = logging.getLogger("apprise"), apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False))
    logger.addFilter(capture)
    try:
        sent = targets.add(channel.url) and targets.notify(body, title, body_format=apprise.NotifyFormat.TEXT)
    finally:
        logger.removeFilter(capture)
    now, row = timezone.now(), Channel.objects.filter(pk=channel.pk)
    if sent:
        row.update(sent_at=now, error="", failures=0, next_try_at=None)
        return ""
    error = one_line(next(iter(said), "The target refused it.")).replace("\0", "").replace(channel.url, "its address")
    pause = min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2 ** min(channel.failures, 10))
    row.update(error=error, failures=F("failures") + 1, next_try_at=now + timedelta(seconds=pause))
    return error


def service_of(url: str) -> str:
    """Its name, or nothing if apprise cannot use the address."""
    import apprise

    logging.getLogger("apprise").setLevel(logging.CRITICAL)  # it would log the address
    try:
        target = apprise.Apprise.instantiate(url)
    finally:
        logging.getLogger("apprise").setLevel(logging.NOTSET)
    return str(target.service_name) if target else ""


def _message(notices: Sequence[Notice]) -> tuple[str, str]:
    events = {notice.event for notice in notices}
    title = _HEADINGS[notices[0].event] if len(events) == 1 else counted(len(notices), "event")
    return f"Queuesight: {title[0].lower()}{title[1:]}", "\n".join(_lines(notices, headed=len(events) > 1)).strip()


def _lines(notices: Sequence[Notice], *, headed: bool) -> Iterator[str]:
    for event, group in groupby(notices, lambda notice: notice.event):
        distinct = list({(notice.cluster_id, notice.text): notice for notice in group}.values())
        shown = distinct if event == "started" else distinct[:LINES_PER_EVENT]
        if headed:
            yield f"\n{_HEADINGS[event]}:"
        for notice in shown:
            where = f"In {notice.cluster}: " if len(settings.CLUSTERS) > 1 else ""
            text = one_line(notice.text, 500).translate(_PLAIN)
            yield f"- {where}{text} {absolute(notice.path, notice.cluster.name)}"
        if len(distinct) > len(shown):
            yield f"- And {len(distinct) - len(shown):,} more: {settings.PUBLIC_URL}/"
