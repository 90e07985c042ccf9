"""Works out what one poll adds to history, and writes it.

The additions are written in the same transaction as the snapshot's new version, so each event counts once.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec

from dashboard.history.changed_jobs import ChangedJobs, JobDigests, PastJobRow
from dashboard.history.charging import Charging
from dashboard.history.levels import LevelsUpdate, extend_evidence
from dashboard.history.shapes import write_shapes
from dashboard.history.span_changes import SpanChanges
from dashboard.history.withdrawal import withdraw
from dashboard.models import Cluster, History, Interval, PastJob, QueueChange
from dashboard.models.bulk import storable, write_rows
from dashboard.records.levels import Levels
from dashboard.records.periods import floor, moment
from dashboard.records.spans import EVIDENCE, Span, owner_of
from integrations.activity import Activity
from integrations.report import Report

# A late event may be dated this far before the previous poll. Only what is older is rolled up.
SETTLING_SECONDS = 600
_INTERVAL_COLUMNS = ("cluster_id", "key", "kind", "queue", "namespace", "start", "end", "data", "job")
_QUEUE_CHANGE_COLUMNS = ("cluster_id", "queue", "at", "data")
_UNIQUE = ("cluster_id", "key")


class Additions:
    """What one poll adds to history. Make it outside any transaction, and call `write` inside one.

    `teams` has each namespace's value of the team label. `job_digests` are those that the previous poll's additions
    left, and can be used only once. Without them, every job is compared with the database.
    """

    def __init__(
        self,
        cluster: Cluster,
        report: Report,
        activities: Sequence[Activity],
        teams: Mapping[str, str],
        job_digests: JobDigests | None = None,
    ) -> None:
        self.job_digests: JobDigests | None = None  # for the next poll, once these additions are written
        self._cluster = cluster
        self._history: History | None = None
        read_times = [activity.at for activity in activities if activity.at is not None]
        if not read_times:
            return  # nothing is known of these seconds yet; the watch may still deliver them

        read_at = min(read_times)
        history = _stored_or_new_history(cluster, read_at)
        self._history = history
        self._changes = _no_changes_yet(history, read_at)
        continuous = all(activity.continuous for activity in activities if activity.at is not None)
        # While one of two schedulers cannot be read, the other is followed, but no time counts as observed or settled.
        self._through = self._changes.now if len(read_times) == len(activities) else history.through
        if self._through > history.through:
            extend_evidence(self._evidence_ending_at(history.through), self._changes, continuous=continuous)

        levels = msgspec.json.decode(history.levels, type=Levels)
        # The poll that finds one of two schedulers gone must still end what the two had in common.
        has_two_schedulers = max(len(activities), levels.schedulers) > 1
        self._alterations = LevelsUpdate(levels, self._changes).apply(report, activities)
        self._encoded_levels = msgspec.json.encode(levels)

        jobs = ChangedJobs(cluster, report, activities, teams, job_digests)
        jobs.update(self._changes, is_first_poll=not history.pk, continuous=continuous)
        self._recharged: list[PastJob] = []  # jobs that did not change, but whose overlap with another did
        if has_two_schedulers:
            self._recharged = Charging(cluster, jobs.histories, self._changes).charge_once()
        self._job_rows = jobs.rows(self._changes.now)
        self._shapes = jobs.shapes
        self.job_digests = jobs.digests()

    def write(self) -> None:
        """Stores the poll's intervals, jobs and queue changes, and how far history now reaches."""
        if self._history is None:
            return
        cluster_id = self._cluster.pk
        self._save_progress(self._history)
        withdraw(cluster_id, self._changes.withdrawn)
        intervals = (_interval_row(cluster_id, key, span) for key, span in self._changes.written.items())
        write_rows(Interval, _INTERVAL_COLUMNS, intervals, unique=_UNIQUE)
        write_shapes(cluster_id, self._shapes, self._changes.now)
        write_rows(PastJob, PastJobRow._fields, self._job_rows, unique=_UNIQUE)
        if self._recharged:
            PastJob.objects.bulk_update(self._recharged, ["data"], batch_size=200)
        queue_changes = (
            (cluster_id, storable(alteration.queue), alteration.at, msgspec.json.encode(alteration))
            for alteration in self._alterations
        )
        write_rows(QueueChange, _QUEUE_CHANGE_COLUMNS, queue_changes)

    def _evidence_ending_at(self, time: int) -> Span | None:
        """The stored span of observed or estimated time that ends just then, if there is one."""
        rows = Interval.objects.filter(cluster=self._cluster, kind__in=EVIDENCE, end=time)
        data = rows.values_list("data", flat=True).first()
        return msgspec.json.decode(data, type=Span) if data else None

    def _save_progress(self, history: History) -> None:
        changed_fields = ["through"]
        if bytes(history.levels) != self._encoded_levels:
            changed_fields.append("levels")
        history.through = self._through
        history.levels = self._encoded_levels
        history.save(update_fields=changed_fields if history.pk else None)


def _stored_or_new_history(cluster: Cluster, read_at: int) -> History:
    stored = History.objects.filter(cluster=cluster).first()
    return stored or History(cluster=cluster, began=read_at, through=read_at, rolled_until=floor("hour", read_at))


def _no_changes_yet(history: History, read_at: int) -> SpanChanges:
    """An empty set of changes, with the times between which this poll may date them."""
    return SpanChanges(
        history_began=history.began,
        earliest=max(history.began, history.through - SETTLING_SECONDS),
        previous_poll=history.through,
        now=max(read_at, history.through),
    )


def _interval_row(cluster_id: int, key: str, span: Span) -> tuple[Any, ...]:
    """The values of `_INTERVAL_COLUMNS`."""
    data = msgspec.json.encode(span)
    return (
        cluster_id,
        storable(key),
        span.kind,
        storable(span.queue),
        storable(span.namespace),
        span.start,
        span.end,
        data,
        storable(owner_of(key)) if span.kind == "reserved" else None,
    )


def jobs_read_at(cluster: Cluster) -> datetime:
    """When the cluster's jobs were last read. A wait is known only up to then: the job may have started since."""
    through = History.objects.filter(cluster=cluster).values_list("through", flat=True).first()
    if through:
        return moment(through)
    return cluster.read_at or cluster.now
