"""Reads a cluster's Prometheus beside its polls, and stores what the GPUs did.

Each turn reads the last minutes first, and then works backwards through whatever has been missed.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import F
from django.utils import timezone

from dashboard.config import prometheus
from dashboard.config.failures import attempt
from dashboard.history.upkeep import is_being_simulated
from dashboard.history.use.days import STEP_SECONDS, day_rows, series_in, write_days
from dashboard.history.use.present import judge_present, write_present
from dashboard.history.use.rollup import unroll_use
from dashboard.models import Cluster, History, HolderPod, UseProgress
from dashboard.records.periods import DAY, HOUR, Period, floor
from dashboard.sync.gpu_pods import pods_in
from integrations.cluster.errors import QueuesightError
from integrations.cluster.garbage import collecting_afterwards
from integrations.usage.queries import Prometheus, Window
from integrations.usage.reading import Reading, read_use
from integrations.usage.remarks import remarks_on
from integrations.usage.series import Series

REREAD_SECONDS = 600  # each turn reads this much again, for late samples and for reservations that a poll dated back
DEVICES_PER_SECOND = 33  # of the pause between turns, so that collection costs a large cluster no greater share
CATCH_UP_SECONDS = 5  # of each turn
POINTS_IN_A_QUERY = 500_000
TURN_SECONDS = 120  # after which one that has stored nothing is taken to have died
ALL_CLUSTERS_SECONDS = 15


class _LostTurnError(Exception):
    """Another process has begun to collect for this cluster."""


def collect_all() -> None:
    """Gives a turn to each cluster that is due, the one that has waited longest first, for a limited time."""
    deadline = time.monotonic() + ALL_CLUSTERS_SECONDS
    names = [name for name, options in settings.CLUSTERS.items() if prometheus.measures_use(options)]
    clusters = Cluster.objects.filter(name__in=names).order_by(F("useprogress__due_at").asc(nulls_first=True))
    for name in clusters.values_list("name", flat=True):
        attempt(partial(collect, name))
        if time.monotonic() > deadline:
            return


def collect(name: str) -> None:
    """Gives one cluster a turn, if it is due. It reads up to the last poll, since later pods are not known."""
    if not prometheus.measures_use(settings.CLUSTERS[name]):
        return
    due_at = UseProgress.objects.filter(cluster__name=name).values_list("due_at", flat=True).first()
    if due_at and not _has_come(due_at):
        return
    histories = History.objects.select_related("cluster").defer("levels", "cluster__doubts", "cluster__summary")
    history = histories.filter(cluster__name=name).first()
    if history is None or is_being_simulated(history):
        return
    if progress := _take_turn(history):
        with suppress(_LostTurnError), collecting_afterwards():
            _Turn(history, progress).run()


def _has_come(due_at: datetime) -> bool:
    """Whether a turn is due. A time that is far ahead is from a clock that has been set back since."""
    return not timedelta() < due_at - timezone.now() < timedelta(hours=1)


def _take_turn(history: History) -> UseProgress | None:
    """The cluster's progress, unless another process was quicker."""
    now = timezone.now()
    first = {"read_until": 0, "rolled_until": floor("hour", max(history.began, _horizon(history))), "due_at": now}
    progress, _ = UseProgress.objects.get_or_create(cluster_id=history.cluster_id, defaults=first)
    if not _has_come(progress.due_at):
        return None
    unchanged = UseProgress.objects.filter(pk=progress.pk, due_at=progress.due_at)
    progress.due_at = now + timedelta(seconds=TURN_SECONDS)
    return progress if unchanged.update(due_at=progress.due_at) else None


def _horizon(history: History) -> int:
    """The earliest time for which use is still read. Its reservations will be kept for at least another day."""
    return floor("day", max(history.exact_from, history.through - settings.HISTORY_DAYS * DAY)) + DAY


class _Turn:
    """One cluster's turn. It reads outside any transaction, and stores each stretch of time in one."""

    def __init__(self, history: History, progress: UseProgress) -> None:
        self._cluster = history.cluster
        self._progress = progress
        self._now = history.through
        self._horizon = _horizon(history)
        end = _step_of(self._now) + STEP_SECONDS
        start = max(_step_of(min(progress.read_until, self._now) - REREAD_SECONDS), end - HOUR)
        self._latest = Window(start, end, STEP_SECONDS)
        self._pods = pods_in(self._cluster.pk, Period(start - HOUR, end))
        self._devices = sum(pod.devices for pod in self._pods if pod.end is None)
        self._series_of = series_in(self._cluster.pk, Period(self._now - DAY, end))

    def run(self) -> None:
        began = time.monotonic()
        reading = None
        error = ""
        try:
            source = prometheus.connect(self._cluster.options, self._pods)
            reading = read_use(source, self._pods, self._latest, present=True)
            self._store_latest(reading)
            self._catch_up()
        except QueuesightError as failure:
            error = str(failure).replace("\0", "")
            if error != self._progress.error:
                logging.getLogger(__name__).warning("%s", error, extra={"cluster": self._cluster.name})
        pause = min(STEP_SECONDS, max(settings.POLL_SECONDS, self._devices / DEVICES_PER_SECOND))
        if error:
            pause = max(pause, time.monotonic() - began)  # a server that stalls must leave time for other work
        elif self._progress.unread_from is not None:
            pause = 0
        self._finish(source if reading else None, reading, error, pause)

    def _store_latest(self, reading: Reading) -> None:
        """Stores the last minutes, and notes what before them has yet to be read."""
        progress = self._progress
        start = self._latest.start
        if not progress.read_until:
            first_pod = HolderPod.objects.filter(cluster=self._cluster).order_by("start").first()
            self._note_unread(first_pod.start if first_pod else start)
        elif progress.read_until - REREAD_SECONDS < start:
            self._note_unread(progress.read_until - REREAD_SECONDS)
        if reading.series and progress.blank_since is not None:
            self._note_unread(progress.blank_since)
            progress.blank_since = None
        elif not reading.series and self._devices and progress.blank_since is None:
            progress.blank_since = min(start, progress.unread_from or start)
        progress.read_until = self._now
        with self._storing(self._latest, reading, self._series_of):
            unroll_use(self._cluster.pk, start)

    def _note_unread(self, since: int) -> None:
        """Adds the time from `since` up to the last minutes to what must still be read."""
        since = max(self._horizon, _step_of(min(since, self._progress.unread_from or since)))
        if since < self._latest.start:
            self._progress.unread_from = since
            self._progress.unread_until = self._latest.start

    def _catch_up(self) -> None:
        """Reads what has been missed, the latest first, for a limited time."""
        progress = self._progress
        deadline = time.monotonic() + CATCH_UP_SECONDS
        began_with = progress.unread_until
        try:
            while progress.unread_from and progress.unread_until and time.monotonic() < deadline:
                self._read_missed(max(progress.unread_from, self._horizon), progress.unread_until)
        except QueuesightError:
            # The rest may never be readable, and what has been read must count.
            if progress.unread_until and (progress.unread_until != began_with or not progress.error):
                with transaction.atomic():
                    unroll_use(self._cluster.pk, max(progress.unread_until, self._horizon))
            raise
        finally:
            if progress.unread_until != began_with:
                self._series_of = series_in(self._cluster.pk, Period(self._now - DAY, self._latest.end))

    def _read_missed(self, first: int, end: int) -> None:
        """Reads and stores the last part of a stretch, within one day. Totals are made again once all is read."""
        most_seconds = max(HOUR, _step_of(POINTS_IN_A_QUERY * STEP_SECONDS // max(1, self._devices)))
        start = min(end, max(first, end - most_seconds, floor("day", end - 1)))
        window = Window(start, end, STEP_SECONDS)
        pods = pods_in(self._cluster.pk, Period(start - HOUR, end))
        reading = Reading({})
        if pods and window.steps:
            reading = read_use(prometheus.connect(self._cluster.options, pods), pods, window)
        self._progress.unread_until = start
        if start <= first:
            self._progress.unread_from = None
            self._progress.unread_until = None
        with self._storing(window, reading, series_in(self._cluster.pk, Period(start, end))):
            if start <= first:
                unroll_use(self._cluster.pk, first)

    @contextmanager
    def _storing(self, window: Window, reading: Reading, stored: dict[str, Series]) -> Iterator[None]:
        """Adds a reading to `stored`, which has the days of its window, and writes those with the progress."""
        changed = {key: stored[key].updated(new) if key in stored else new for key, new in reading.series.items()}
        rows = day_rows(self._cluster.pk, Period(window.start, window.end), changed) if changed else []
        stored |= changed
        with transaction.atomic():
            self._save_progress(TURN_SECONDS)
            write_days(rows)
            yield

    def _finish(self, source: Prometheus | None, reading: Reading | None, error: str, pause: float) -> None:
        """Stores each job's present use and how the turn went, and forgets the pods that have been read for good."""
        progress = self._progress
        uses = judge_present(self._cluster.pk, self._pods, self._series_of, reading, self._now)
        progress.error = error
        if reading:
            progress.collected_at = timezone.now()  # only with the rows, or pages would say that no job has a GPU
        progress.remarks = msgspec.json.encode(remarks_on(source, reading, uses) if source and reading else [])
        needed_from = min(progress.read_until, progress.unread_from or self._now, progress.blank_since or self._now)
        with transaction.atomic():
            self._save_progress(pause)
            write_present(self._cluster.pk, uses)
            HolderPod.objects.filter(cluster=self._cluster, end__lt=needed_from - 2 * HOUR).delete()

    def _save_progress(self, due_in_seconds: float) -> None:
        """Saves all but how far the roll-ups are, provided that this still has the turn."""
        progress = self._progress
        ours = UseProgress.objects.filter(pk=progress.pk, due_at=progress.due_at)
        progress.due_at = timezone.now() + timedelta(seconds=due_in_seconds)
        names = (
            "read_until",
            "unread_from",
            "unread_until",
            "blank_since",
            "due_at",
            "collected_at",
            "error",
            "remarks",
        )
        if not ours.update(**{name: getattr(progress, name) for name in names}):
            raise _LostTurnError


def _step_of(time: int) -> int:
    """The start of the stored step in which a time lies."""
    return time - time % STEP_SECONDS
