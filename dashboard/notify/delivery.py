"""Sends the outbox. A notice is marked as sent only after the service has taken it, so it arrives at least once."""

import logging
from collections.abc import Sequence
from datetime import timedelta
from functools import partial
from itertools import islice

from django.conf import settings
from django.db import transaction
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from dashboard.config.failures import attempt
from dashboard.models import Channel, Cluster, Notice, encryption
from dashboard.models.bulk import batches
from dashboard.notify import digest
from dashboard.notify.events import FOUND_EVENTS, gather
from dashboard.notify.messages import messages_for
from dashboard.notify.sending import TIME_LIMIT_SECONDS, Failure, Target
from dashboard.notify.starts import gather_starts
from integrations.units import counted

FIRST_RETRY_SECONDS = 10
LONGEST_RETRY_SECONDS = 900
GIVE_UP_AFTER = timedelta(days=1)
GIVE_UP_A_START_AFTER = timedelta(days=7)  # someone is waiting to hear of it
MESSAGES_PER_TURN = 20
LEASE = timedelta(seconds=TIME_LIMIT_SECONDS + 30)
SENDER_LACKS_KEY = (
    "The process that sends notices cannot decrypt the address, since it has another secret key than the web. "
    "Give every process the same QUEUESIGHT_SECRET_KEY."
)

logger = logging.getLogger(__name__)


def notify() -> None:
    """Puts each cluster's news in the outbox, and gives each channel a turn at sending."""
    if not Channel.objects.exists():
        return
    for cluster in Cluster.objects.filter(name__in=list(settings.CLUSTERS)).defer("doubts"):
        _gather_news(cluster)
    for channel in Channel.objects.order_by("pk"):
        attempt(partial(_deliver, channel))


def send_test(channel: Channel, url: str, tester: str) -> Failure | None:
    failure = Target(url).send("Queuesight: a test", f"{tester} is testing the channel {channel}.")
    _record_on_channel(channel, failure)
    return failure


def _gather_news(cluster: Cluster) -> None:
    """Gathers notices from current data alone: old data cannot say that something is so, or that it no longer is."""
    if not cluster.is_current:
        return
    for channel in Channel.objects.all():
        if digest.EVENT in channel.events:
            attempt(partial(digest.gather_digest, cluster, channel))
    if cluster.has_old_rows:  # some source is failing, and a finding may be about that
        attempt(partial(gather, cluster, ["finding"]))
        return
    attempt(partial(gather, cluster, FOUND_EVENTS))
    attempt(partial(gather_starts, cluster))


def _deliver(channel: Channel) -> None:
    """Sends a limited number of messages to one channel, and stops at the first that fails."""
    url = _usable_address(channel)
    if url is None or not _due(channel).exists():
        return
    lease = _Lease(channel)
    if not lease.take():
        return
    try:
        target = Target(url)
        notices = list(_due(channel).select_related("cluster").defer("cluster__summary", "cluster__doubts"))
        for message in islice(messages_for(notices, target.fits, timezone.now()), MESSAGES_PER_TURN):
            if not lease.renew():
                return
            failure = target.send(message.title, message.body)
            with transaction.atomic():
                _record_on_channel(channel, failure)
                _record_on_notices(channel, message.notices, failure)
            if failure:
                return
    finally:
        lease.release()


def _usable_address(channel: Channel) -> str | None:
    """Decrypts the address, and keeps Health told of whether this process can."""
    url = channel.url
    row = Channel.objects.filter(pk=channel.pk, stored_url=channel.stored_url)  # unless it was entered again meanwhile
    if url is None:
        if channel.error != SENDER_LACKS_KEY:
            row.update(error=SENDER_LACKS_KEY)
        return None
    if channel.error == SENDER_LACKS_KEY:
        row.update(error="")
    if not encryption.uses_present_key(channel.stored_url) and encryption.is_safe_to_encrypt(channel.created_at):
        row.update(stored_url=encryption.encrypt(url))
    return url


def _due(channel: Channel) -> QuerySet[Notice]:
    """The notices to send now. The pause after a failure applies only to those that have failed."""
    is_paused = Q(failed_at__isnull=False, channel__next_try_at__gt=timezone.now())
    return Notice.objects.filter(Notice.is_owed(), channel=channel).exclude(is_paused)


class _Lease:
    """The sole right to send to a channel. If its holder is killed it runs out, and another sends what is still due."""

    def __init__(self, channel: Channel) -> None:
        self._row = Channel.objects.filter(pk=channel.pk)
        self._until = timezone.now()

    def take(self) -> bool:
        """Takes the lease if it is free or has run out, and returns whether it did."""
        return self._extend(Q(lease_until=None) | Q(lease_until__lt=timezone.now()))

    def renew(self) -> bool:
        """Extends the lease, and returns whether it was still ours."""
        return self._extend(Q(lease_until=self._until))

    def release(self) -> None:
        self._row.filter(lease_until=self._until).update(lease_until=None)

    def _extend(self, condition: Q) -> bool:
        until = timezone.now() + LEASE
        is_ours = bool(self._row.filter(condition).update(lease_until=until))
        if is_ours:
            self._until = until
        return is_ours


def _record_on_channel(channel: Channel, failure: Failure | None) -> None:
    """Stores on the channel how its latest message fared, for Health and for the pause before the next try."""
    now = timezone.now()
    if failure:
        pause = min(LONGEST_RETRY_SECONDS, FIRST_RETRY_SECONDS * 2 ** min(channel.failures, 10))
        channel.failures += 1
        outcome = {"error": failure.reason, "next_try_at": now + timedelta(seconds=pause)}
    else:
        channel.failures = 0
        outcome = {"error": "", "next_try_at": None, "sent_at": now}
    Channel.objects.filter(pk=channel.pk).update(failures=channel.failures, **outcome)


def _record_on_notices(channel: Channel, notices: Sequence[Notice], failure: Failure | None) -> None:
    """Marks the notices as sent, or else notes the failure and gives up those that have failed too long."""
    for batch in batches([notice.pk for notice in notices]):
        rows = Notice.objects.filter(pk__in=batch)
        if failure is None:
            rows.update(state="sent")
            continue
        now = timezone.now()
        rows.filter(first_failed_at=None).update(first_failed_at=now)
        rows.update(failed_at=now, refusals=F("refusals") + int(failure.blames_message))
        _give_up_the_oldest(channel, rows)


def _give_up_the_oldest(channel: Channel, failed: QuerySet[Notice]) -> None:
    """Drops the notices that have failed for too long. Time counts from the first failure, so each has been tried."""
    now = timezone.now()
    starts = Q(event="started", first_failed_at__lt=now - GIVE_UP_A_START_AFTER)
    others = ~Q(event="started") & Q(first_failed_at__lt=now - GIVE_UP_AFTER)
    if count := failed.filter(starts | others).update(state="dropped"):
        channel.count_given_up(count)
        logger.warning("Gave up %s for the channel %s.", counted(count, "notice"), channel)
