"""When each person last looked at a cluster.

A page's script reports that someone is at it, and a refresh does not. All through a visit, "new" means since the
end of the one before, so that marks outlast refreshes and moves between pages.
"""

from datetime import datetime, timedelta

from django.db import transaction
from django.utils import timezone

from dashboard.models import Cluster, User, Visit

PAUSE = timedelta(hours=4)  # that ends a visit: longer than a meeting, and shorter than a night


def last_looked(user: User, cluster: Cluster) -> datetime | None:
    """The time after which things are new to this person, or None if they have never looked."""
    visit = Visit.objects.filter(user=user, cluster_id=cluster.pk or 0).first()
    return _new_since(visit) if visit else None


def _new_since(visit: Visit) -> datetime:
    has_ended = timezone.now() - visit.active_at > PAUSE
    return visit.seen_through if has_ended else visit.new_since


def note_look(user: User, cluster: Cluster, shown: datetime, *, clear_marks: bool = False) -> None:
    """Notes that a person is looking at a page whose data was read at the time `shown`."""
    if cluster.read_at is None:
        return
    shown = min(shown, cluster.read_at)
    first = {"active_at": timezone.now(), "new_since": shown, "seen_through": shown}
    with transaction.atomic():
        visit, _ = Visit.objects.select_for_update().get_or_create(user=user, cluster=cluster, defaults=first)
        new_since = max(_new_since(visit), shown) if clear_marks else _new_since(visit)
        # Neither stays ahead of a cluster whose clock was put back.
        visit.new_since = min(new_since, cluster.read_at)
        visit.seen_through = min(max(visit.seen_through, shown), cluster.read_at)
        visit.active_at = timezone.now()
        visit.save()
