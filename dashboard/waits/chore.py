"""Scores and renews every cluster's likely waits: beside the polls, for a limited time, and never twice at once."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from functools import partial

import msgspec
from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.config.failures import attempt
from dashboard.history.upkeep import histories, is_being_simulated
from dashboard.models import Cluster, Estimating, History
from dashboard.sync.snapshots import SnapshotStore
from dashboard.sync.stored_schedulers import load_snapshot
from dashboard.waits.estimates import Estimator, due_queues
from dashboard.waits.scoring import score
from integrations.cluster.garbage import collecting_afterwards
from integrations.kueue.releases import release_named
from integrations.kueue.state import State

ROUND_SECONDS = 3  # of processor time, after which a round begins no further tree
REST_FACTOR = 3  # a round that took longer is followed by a rest of so many times its length
_LEASE = timedelta(minutes=5)


def estimate_all() -> None:
    for history in histories():
        if not history.simulated:  # the demo's jobs never start, so its estimates would all miss
            attempt(partial(score, history.cluster, history.through))
        if not is_being_simulated(history):
            attempt(partial(_estimate, history))


def _estimate(history: History) -> None:
    """One round for one cluster. It writes nothing unless a job is due."""
    is_busy = Estimating.objects.filter(_busy_at(timezone.now()), cluster=history.cluster).exists()
    if is_busy or not due_queues(history, Estimating.obstacles_in(history.cluster)):
        return
    with _turn(history.cluster) as estimating, collecting_afterwards():
        if estimating is None:
            return
        started = time.thread_time()
        obstacles = Estimating.obstacles_in(history.cluster)
        state = stored_state(history.cluster)
        history.refresh_from_db(fields=["through"])
        estimator = Estimator(history, state, obstacles)
        for queues in estimator.trees_of(due_queues(history, obstacles)):
            estimator.renew(queues)
            estimating.update(obstacles=msgspec.json.encode(obstacles))
            if time.thread_time() - started > ROUND_SECONDS:
                return


def _busy_at(now: datetime) -> Q:
    """Matches a cluster that a chore has, or that rests. A time far beyond any lease is from a clock set back."""
    return Q(busy_until__gt=now, busy_until__lte=now + 2 * _LEASE)


@contextmanager
def _turn(cluster: Cluster) -> Iterator[QuerySet[Estimating] | None]:
    """The cluster's row, for as long as the turn is ours. None if another chore has it, or it is time for a rest."""
    now = timezone.now()
    ours_until = now + _LEASE
    Estimating.objects.get_or_create(cluster=cluster, defaults={"busy_until": now})
    rows = Estimating.objects.filter(cluster=cluster)
    if not rows.exclude(_busy_at(now)).update(busy_until=ours_until):
        yield None
        return
    ours = rows.filter(busy_until=ours_until)
    started = time.thread_time()
    try:
        yield ours
    finally:
        seconds = time.thread_time() - started
        rest = timedelta(seconds=REST_FACTOR * seconds if seconds > ROUND_SECONDS else 0)
        ours.update(busy_until=timezone.now() + rest)


def stored_state(cluster: Cluster) -> State:
    """Kueue's set-up as the latest poll stored it. The backlog, which is most of a snapshot, is not loaded."""
    snapshot = load_snapshot(SnapshotStore(), cluster, lambda _: ())
    return State.of(snapshot, cluster.as_of, release_named(cluster.options["kueue_version"]))
