"""Keeps two polls of one cluster from overlapping."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta

from django.db import DatabaseError, connection
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.models import Cluster

LEASE = timedelta(seconds=30)  # renewed while the poll lives, so this is how long a killed one blocks the next


@contextmanager
def lease(cluster: Cluster, *, seize: bool = False) -> Iterator[QuerySet[Cluster] | None]:
    """Takes the sole right to poll a cluster for the length of the block. With `seize`, even from another poll.

    Yields a queryset that matches the cluster for as long as the lease is ours, or None if another poll has it.
    """
    now = timezone.now()
    our_number = cluster.lease_number + 1
    is_free = Q() if seize else Q(lease_until=None) | Q(lease_until__lt=now)
    claimable_row = Cluster.objects.filter(is_free, pk=cluster.pk, lease_number=cluster.lease_number)
    if not claimable_row.update(lease_number=our_number, lease_until=now + LEASE):
        yield None
        return
    leased_row = Cluster.objects.filter(pk=cluster.pk, lease_number=our_number)
    try:
        # The poll's final write checks that the lease is still ours, so a renewal may fail.
        with every(LEASE / 3, lambda: leased_row.update(lease_until=timezone.now() + LEASE)):
            yield leased_row
    finally:
        leased_row.update(lease_until=None)


@contextmanager
def every(interval: timedelta, write: Callable[[], object]) -> Iterator[None]:
    """Repeats a write in a thread, for the length of the block. One that the database refuses is passed over."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(interval.total_seconds()):
            with suppress(DatabaseError):
                write()
            connection.close()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
