"""Gives the use of a cluster to the one that was built in its place."""

from django.db.models import Exists, OuterRef
from django.utils import timezone

from dashboard.models import UseDay, UseProgress, UseTotal


def join_use(old_id: int, new_id: int) -> None:
    """Call it in a transaction. A total may span both clusters, so the new one's are rolled up again."""
    earlier = UseProgress.objects.select_for_update().filter(cluster_id=old_id).first()
    if earlier is None:
        return
    restart = {"rolled_until": earlier.rolled_until, "due_at": timezone.now()}  # which also ends a turn
    UseProgress.objects.update_or_create(
        cluster_id=new_id, defaults=restart, create_defaults={**restart, "read_until": earlier.read_until}
    )
    UseTotal.objects.filter(cluster_id=new_id).delete()
    UseTotal.objects.filter(cluster_id=old_id).update(cluster_id=new_id)
    taken = UseDay.objects.filter(cluster_id=new_id, job=OuterRef("job"), day=OuterRef("day"))
    UseDay.objects.filter(cluster_id=old_id).exclude(Exists(taken)).update(cluster_id=new_id)
