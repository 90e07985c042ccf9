"""Waiting jobs' likely waits, or why they have none. It only reads what the chore has stored."""

from collections.abc import Collection, Sequence
from functools import cached_property

from msgspec.structs import replace

from dashboard import models
from dashboard.answers.rows import JsonRow, no_estimate
from dashboard.models.bulk import batches
from dashboard.records.estimates import METHOD, Obstacle, Outlook
from dashboard.waits.scoring import TrackRecord, track_record
from dashboard.wording import likely_waits as words
from integrations.activity import epoch
from integrations.kueue.waiting.caveats import UNMODELLED
from integrations.report import Job


def likely_wait(cluster: models.Cluster, job: Job) -> JsonRow:
    return LikelyWaits(cluster).of_jobs([job])[job.key]


def why_never_estimated(cluster: models.Cluster, job: Job) -> str:
    """Why a job that waits as this one does has no likely wait, whatever history there is. Empty if it may have."""
    return words.why_not_played(job) or ("" if cluster.is_current else words.STALE)


class LikelyWaits:
    """Words one cluster's likely waits. What all of them share is loaded once, and only if one needs it."""

    def __init__(self, cluster: models.Cluster) -> None:
        self._cluster = cluster

    def of_jobs(self, jobs: Sequence[Job]) -> dict[str, JsonRow]:
        """By key, each waiting job's latest estimate, less the time that has passed since it was made."""
        reasons = {job.key: why_never_estimated(self._cluster, job) for job in jobs}
        estimates = self._latest_estimates([key for key, reason in reasons.items() if not reason])
        rows = {}
        for job in jobs:
            estimate = estimates.get(job.key)
            if estimate and estimate.made_at >= epoch(job.since):  # and not before it last ran
                rows[job.key] = self.row(estimate.outlook, estimate.made_at, job.caveats)
            else:
                rows[job.key] = no_estimate(reasons[job.key] or self._why_missing(job))
        return rows

    def row(self, outlook: Outlook, made_at: int, caveats: Collection[str]) -> JsonRow:
        seconds_passed = max(0, epoch(self._cluster.now) - made_at)
        outlook = replace(outlook, shortest=max(0, outlook.shortest - seconds_passed))
        if outlook.longest is None:
            return no_estimate(words.outlook_words(outlook))
        if outlook.longest < seconds_passed:
            return no_estimate(words.OVERDUE)
        outlook = replace(outlook, longest=outlook.longest - seconds_passed)
        return {
            "summary": " ".join([words.outlook_words(outlook), *self._warnings(caveats)]),
            "shortestSeconds": outlook.shortest,
            "longestSeconds": outlook.longest,
            "basis": f"{words.basis_words(outlook.unmodelled)} {self._record_words}",
        }

    def _latest_estimates(self, keys: Collection[str]) -> dict[str, models.Estimate]:
        pending = models.Estimate.objects.filter(cluster_id=self._cluster.pk, settled=False, method=METHOD)
        return {row.job: row for batch in batches(keys) for row in pending.filter(job__in=batch).order_by("made_at")}

    def _why_missing(self, job: Job) -> str:
        obstacle = self._obstacles.get(job.queue)
        if obstacle is None or (obstacle.doubt == "too-deep" and obstacle.at < epoch(job.since)):
            return words.NOT_YET
        return words.outlook_words(Outlook(doubt=obstacle.doubt))

    def _warnings(self, caveats: Collection[str]) -> list[str]:
        """What must stand beside a range wherever it is shown."""
        warnings = [] if set(caveats).isdisjoint(UNMODELLED) else [words.HAS_CAVEAT]
        if self._record.is_telling and self._record.is_poor:
            warnings.append(words.warning_words(*self._record))
        return warnings

    @cached_property
    def _obstacles(self) -> dict[str, Obstacle]:
        return models.Estimating.obstacles_in(self._cluster)

    @cached_property
    def _record(self) -> TrackRecord:
        return track_record(self._cluster)

    @cached_property
    def _record_words(self) -> str:
        if models.History.objects.filter(cluster_id=self._cluster.pk, simulated=True).exists():
            return words.NOT_SCORED
        return words.track_record_words(*self._record, is_telling=self._record.is_telling)
