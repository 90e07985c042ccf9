"""What a namespace could start now, from the stored snapshot."""

import threading
import time
from datetime import datetime
from typing import NamedTuple

from dashboard import models
from dashboard.answers.errors import NotFoundError
from dashboard.answers.stored_model import stored_model
from dashboard.records.scope import Scope
from integrations.room import NamespaceRoom

# A page is refreshed at every poll. It may show an answer for so many times as long as that took to work out.
REUSE_FACTOR = 30
MOST_SECONDS_KEPT = 60


class DatedRoom(NamedTuple):
    room: NamespaceRoom
    read_at: datetime | None


class _Kept(NamedTuple):
    answer: DatedRoom
    polled_at: datetime | None
    made_at: float
    reusable_seconds: float


_lock = threading.Lock()
_kept: dict[tuple[int, str], _Kept] = {}  # by cluster and namespace


def room_of(scope: Scope, cluster: models.Cluster, namespace: str, *, may_be_older: bool = False) -> DatedRoom:
    """The namespace's room at the last poll. With `may_be_older`, one that was costly may be of a recent poll."""
    if not scope.sees(namespace):
        raise NotFoundError("That namespace is not one of yours.")
    key = (cluster.pk, namespace)
    with _lock:
        kept = _kept.get(key)
    if kept:
        is_recent = time.monotonic() - kept.made_at < kept.reusable_seconds
        if kept.polled_at == cluster.polled_at or (may_be_older and is_recent):
            return kept.answer
    began = time.thread_time()
    with stored_model.use(cluster, [namespace]) as schedulers:
        answer = DatedRoom(schedulers.room(namespace), cluster.read_at)
    reusable_seconds = min(MOST_SECONDS_KEPT, REUSE_FACTOR * (time.thread_time() - began))
    _keep(key, _Kept(answer, cluster.polled_at, time.monotonic(), reusable_seconds))
    return answer


def _keep(key: tuple[int, str], newest: _Kept) -> None:
    with _lock:
        for old_key in [each for each, kept in _kept.items() if newest.made_at - kept.made_at > MOST_SECONDS_KEPT]:
            del _kept[old_key]
        _kept[key] = newest
