"""The weekly digest. Each of its lines is a notice, so that it is split, retried and given up as any others are."""

from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from dashboard.access.grants import rights_of_channel
from dashboard.answers.digest import digest_of
from dashboard.models import Channel, Cluster, History, Notice
from dashboard.models.bulk import storable
from dashboard.records.periods import DAY, HOUR, Period, floor
from integrations.activity import epoch

EVENT = "digest"
SENT_AFTER_SECONDS = 6 * HOUR  # from the week's end, at midnight on Sunday
KEPT = timedelta(weeks=5)


def last_week(cluster: Cluster) -> Period:
    """The latest week whose digest is due."""
    end = floor("week", epoch(cluster.now) - SENT_AFTER_SECONDS)
    return Period(end - 7 * DAY, end)


def gather_digest(cluster: Cluster, channel: Channel) -> None:
    """Puts last week's digest in the outbox, unless it has been there. A subject is WEEK/LINE."""
    week = last_week(cluster)
    columns = {"cluster": cluster, "channel": channel, "event": EVENT}
    posted = Notice.objects.filter(**columns)
    first_subject = f"{week.start}/0"
    if posted.filter(subject=first_subject).exists():
        return
    scope = rights_of_channel(channel).scope(cluster)
    if not (scope.sees_jobs and History.objects.filter(cluster=cluster, began__lt=week.end).exists()):
        return
    now = timezone.now()
    first, *rest = (
        {"subject": f"{week.start}/{number}", "text": storable(text, longest=None), "path": path, "made_at": now}
        for number, (text, path) in enumerate(digest_of(scope, cluster, week))
    )
    with transaction.atomic():
        # Of two workers, only the one that stores the first line stores the others.
        _, is_ours = Notice.objects.get_or_create(subject=first_subject, defaults=first, **columns)
        if is_ours:
            Notice.objects.bulk_create([Notice(**line, **columns) for line in rest], ignore_conflicts=True)
            posted.filter(made_at__lt=now - KEPT).delete()
