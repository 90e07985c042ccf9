"""Writes a poll's snapshot, rows and history in one transaction, and remembers what it wrote for the next poll."""

from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.utils import timezone

from dashboard.concerns.following import follow_concerns
from dashboard.history.changed_jobs import JobDigests
from dashboard.history.recorder import Additions
from dashboard.history.timeline import KnownPart, TimelineAdditions
from dashboard.models import Cluster, Finding, Job, Queue
from dashboard.records.concerns import concerns_in
from dashboard.sync.clocks import Clocks
from dashboard.sync.gpu_pods import KnownPods, pod_changes
from dashboard.sync.outcome import Attempt
from dashboard.sync.rows import Changes, StoredRecords, changes_for
from dashboard.sync.snapshots import SnapshotStore
from dashboard.sync.statistics import Statistics
from dashboard.sync.survey import Survey
from dashboard.sync.tenancies import follow_tenancies, teams_by_namespace
from integrations.cluster.snapshot import Snapshot
from integrations.cluster.transport import Transport


@dataclass
class _LastWrite:
    """What this process's latest stored poll left in the database. It is only a cache."""

    polled_at: datetime
    records: StoredRecords
    job_digests: JobDigests | None
    pods: KnownPods | None
    baselines: dict[str, KnownPart]


class Store:
    """The database, as one poller uses it. Each poll calls `load_snapshot`, and then `save`."""

    def __init__(self) -> None:
        self._statistics = Statistics()
        self._cluster_id: int | None = None  # the cluster that the two caches below are of
        self._snapshots = SnapshotStore()
        self._last_write: _LastWrite | None = None

    def load_snapshot(self, cluster: Cluster) -> Snapshot:
        if self._cluster_id != cluster.pk:
            self._cluster_id = cluster.pk
            self._snapshots = SnapshotStore()
            self._last_write = None
        return self._snapshots.load(cluster)

    def save(self, attempt: Attempt, transport: Transport, analysis: Survey, clocks: Clocks) -> bool:
        """Works out what changed, and then writes it. Returns False, having written nothing, if the lease was lost."""
        cluster = attempt.cluster
        report = analysis.report
        job_digests = self._take_job_digests(clocks)
        changes = changes_for(cluster, report, self._known_records(cluster))
        job_changes = next(table for table in changes if table.model is Job)
        teams = teams_by_namespace(analysis.snapshot)
        additions = Additions(cluster, report, clocks.activities, teams, _with_changed_jobs(job_digests, job_changes))
        pods = pod_changes(cluster, analysis, self._last_write.pods if self._last_write else None, job_changes.touched)
        concerns = concerns_in(report) if _may_change_concerns(changes) else None
        baselines = self._last_write.baselines if self._last_write else {}
        timeline = TimelineAdditions(cluster, analysis.inventories, baselines)

        polled_at = timezone.now()
        with transaction.atomic():
            if not attempt.record_success(
                transport, analysis, polled_at=polled_at, clock_ahead_seconds=clocks.ahead_seconds
            ):
                return False
            self._snapshots.save(cluster, analysis.snapshot)
            for table in changes:
                table.write()
            additions.write()
            pods.write()
            timeline.write()
            if concerns is not None:
                follow_concerns(cluster, concerns, report.at)
            follow_tenancies(cluster, analysis.snapshot)
            self._statistics.note(jobs_written=len(job_changes.rows), job_count=len(report.jobs))

        records = {table.model: table.records for table in changes}
        self._last_write = _LastWrite(polled_at, records, additions.job_digests, pods.known, timeline.known)
        return True

    def _known_records(self, cluster: Cluster) -> StoredRecords | None:
        """What the report's tables hold, unless another process has stored a poll since this one did."""
        if self._last_write and self._last_write.polled_at == cluster.polled_at:
            return self._last_write.records
        return None

    def _take_job_digests(self, clocks: Clocks) -> JobDigests | None:
        """Removes history's digests from the cache. Using them changes them, so a poll that fails must leave none."""
        if self._last_write is None:
            return None
        job_digests = self._last_write.job_digests
        self._last_write.job_digests = None
        return None if clocks.has_rewound else job_digests  # rewinding clears the stored digests


def _may_change_concerns(changes: list[Changes]) -> bool:
    """Whether a job, a queue or a finding has changed, or may have."""
    return any(table.touched != [] for table in changes if table.model in (Job, Queue, Finding))


def _with_changed_jobs(job_digests: JobDigests | None, job_changes: Changes) -> JobDigests | None:
    """Tells history which jobs' rows have changed. If that is not known, the digests are of no use."""
    if job_digests is None or job_changes.touched is None:
        return None
    job_digests.to_check.update(job.key for job in job_changes.touched)
    return job_digests
