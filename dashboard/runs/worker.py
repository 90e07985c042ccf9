"""Takes runs and sees them through. A Celery task and `serve`'s child both call `work_on_next`."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

import msgspec
from django.conf import settings
from django.db import Error, connection, transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from dashboard.config.queues import RUNS
from dashboard.models import KeptAnswer, Run, RunState
from dashboard.models.bulk import storable
from dashboard.models.runs import ANSWERS_KEPT_FOR, NOBODY
from dashboard.runs.asking import clear_out
from dashboard.runs.child import Child, Ending, forked
from dashboard.runs.kinds import FIRST_STEP, Kind
from dashboard.sync.heartbeats import note_worker
from dashboard.sync.snapshots import SnapshotStore
from dashboard.sync.stored_schedulers import load_snapshot, schedulers_of, snapshot_version
from integrations.cluster.errors import QueuesightError
from integrations.cluster.garbage import collecting_afterwards
from integrations.progress import Supervisor, TimeIsUp, supervised_by

REPORT_SECONDS = 1.0  # and so the longest that a cancelled run goes on
GIVE_WAY_AFTER = timedelta(seconds=1.5)  # a free Celery worker looks for runs every second


def work_on_next(kinds: Mapping[str, Kind[Any, Any]]) -> bool:
    """Does the run whose turn it is. Returns False if none waits."""
    note_worker(RUNS)
    clear_out()
    run = _claim_next(list(kinds))
    if run is None:
        return False
    claimed_row = Run.objects.filter(pk=run.pk, attempts=run.attempts, state=RunState.RUNNING)
    if ending := _work_on(run, kinds[run.kind], claimed_row):
        error = storable(ending.error.encode(errors="replace").decode(), longest=None)
        with transaction.atomic():
            is_ours = claimed_row.update(state=ending.state, result=ending.result, error=error, seen_at=timezone.now())
            if is_ours and ending.result and kinds[run.kind].is_kept:
                _keep(run, ending.result)
    return True


def _keep(run: Run, result: bytes) -> None:
    KeptAnswer.objects.filter(asked_at__lt=timezone.now() - ANSWERS_KEPT_FOR).delete()
    KeptAnswer.objects.create(
        pk=run.pk,
        cluster=run.cluster,
        viewer=run.viewer,
        kind=run.kind,
        asked_at=run.asked_at,
        question=run.question,
        result=result,
    )


def _claim_next(kind_names: list[str]) -> Run | None:
    """Of workers that try for the same run, one changes its row and the others go on to the next."""
    for run in _in_fair_order(Run.objects.for_a_worker().filter(kind__in=kind_names)):
        now = timezone.now()
        unclaimed = Run.objects.for_a_worker().filter(pk=run.pk, attempts=run.attempts)
        if unclaimed.update(
            state=RunState.RUNNING,
            attempts=run.attempts + 1,
            began_at=now,
            seen_at=now,
            step=FIRST_STEP,
            snapshot_version=snapshot_version(run.cluster),
            read_at=run.cluster.oldest_read_at,
            was_stale=run.cluster.has_old_rows,
            unread=run.cluster.unread,
        ):
            return Run.objects.select_related("cluster").get(pk=run.pk)
    return None


def _in_fair_order(waiting: QuerySet[Run]) -> list[Run]:
    """Viewers take turns: first come the runs of whoever was served longest ago, the oldest first."""
    runs = list(waiting.only("cluster", "viewer", "attempts").order_by("asked_at"))
    begun = Run.objects.filter(viewer__in={run.viewer for run in runs}, began_at__isnull=False)
    served_at = {viewer: latest.timestamp() for viewer, latest in begun.values_list("viewer").annotate(Max("began_at"))}
    return sorted(runs, key=lambda run: served_at.get(run.viewer, 0))


def _work_on(run: Run, kind: Kind[Any, Any], claimed_row: QuerySet[Run]) -> Ending | None:
    """Loads the snapshot, and has a child work on it. Returns None if the run is cancelled, or is no longer ours."""
    cluster = run.cluster
    question = kind.question_of(run)
    try:
        with collecting_afterwards(), supervised_by(_SignsOfLife(claimed_row)):
            snapshot = load_snapshot(SnapshotStore(), cluster, None if kind.needs_backlog else lambda _: ())
            given = kind.load(cluster, question) if kind.load else question
    except TimeIsUp:
        return Ending(RunState.OUT_OF_TIME)
    except QueuesightError as error:
        return Ending(RunState.REFUSED, error=str(error))

    def work() -> bytes:
        with collecting_afterwards():
            return msgspec.json.encode(kind.work(schedulers_of(cluster, snapshot), given))

    with forked(work, settings.RUN_SECONDS) as child:
        return _follow(child, claimed_row, gives_way=run.viewer == NOBODY)


class _SignsOfLife(Supervisor):
    """Keeps a run's claim while its input is loaded, and stops the loading if it is too long or no longer wanted."""

    def __init__(self, claimed_row: QuerySet[Run]) -> None:
        self._claimed_row = claimed_row
        self._reported_at = time.monotonic()
        self._stop_at = self._reported_at + settings.RUN_SECONDS

    def at_checkpoint(self) -> None:
        now = time.monotonic()
        if now - self._reported_at < REPORT_SECONDS:
            return
        self._reported_at = now
        note_worker(RUNS)
        if now >= self._stop_at or not self._claimed_row.update(seen_at=timezone.now()):
            raise TimeIsUp


def _someone_waits() -> bool:
    """Whether a person's run has waited for so long that no other worker can be free."""
    return (
        Run.objects.for_a_worker().exclude(viewer=NOBODY).filter(asked_at__lt=timezone.now() - GIVE_WAY_AFTER).exists()
    )


def _follow(child: Child, claimed_row: QuerySet[Run], *, gives_way: bool) -> Ending | None:
    """Stores the child's progress until it ends, or until the row shows that nobody wants it to go on."""
    step = FIRST_STEP
    while True:
        news = child.news(REPORT_SECONDS)
        if isinstance(news, Ending):
            return news
        step = news or step
        try:
            if not claimed_row.update(step=step, seen_at=timezone.now()):
                return None
            if gives_way and _someone_waits():
                return Ending(RunState.CANCELLED)
            note_worker(RUNS)
        except Error:  # the database may be back by the next report
            with suppress(Error):
                connection.close()
