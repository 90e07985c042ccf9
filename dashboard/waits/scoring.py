"""Scores each estimate against what then happened, and widens new ones by as much as earlier ones missed."""

from collections.abc import Iterable, Sequence
from math import exp, log
from typing import NamedTuple

from django.db.models import Exists, F, OuterRef, QuerySet
from msgspec.structs import replace

from dashboard import models
from dashboard.records.estimates import METHOD, Outlook
from dashboard.records.job_history import Entry

RECENT = 1000  # estimates, by which they are judged and corrected
LEAST_DECIDED = 20  # to judge by
LEAST_ERRORS = 50  # to correct by
LEAST_SHARE_HELD = 0.7  # below which they count as missing
_BLUR_SECONDS = 60  # which Kueue may take to act, and below which a ratio of two waits means nothing
_TOLERATED_SHARE = 0.15  # of waits beyond one end. Jobs in one line miss together, so chance alone gives as many
_BATCH = 500


class TrackRecord(NamedTuple):
    """How many of the latest estimates came true, of those whose outcome is known."""

    right: int
    decided: int

    @property
    def is_telling(self) -> bool:
        return self.decided >= LEAST_DECIDED

    @property
    def is_poor(self) -> bool:
        return self.right < LEAST_SHARE_HELD * self.decided


def _latest(cluster: models.Cluster) -> QuerySet[models.Estimate]:
    return models.Estimate.objects.filter(cluster_id=cluster.pk or 0, method=METHOD).order_by("-made_at")


def track_record(cluster: models.Cluster) -> TrackRecord:
    outcomes = list(_latest(cluster).filter(held__isnull=False).values_list("held", flat=True)[:RECENT])
    return TrackRecord(right=outcomes.count(True), decided=len(outcomes))


def score(cluster: models.Cluster, now: int) -> None:
    """Notes whether each estimate came true, once its job has left the line or the estimate is overdue."""
    pending = models.Estimate.objects.filter(cluster=cluster, settled=False)
    in_line = models.Job.objects.filter(cluster=cluster, key=OuterRef("job"), state="waiting", holds_quota=False)
    histories = models.PastJob.objects.filter(cluster=cluster, key=OuterRef("job"))
    # A job that is in line again after a preemption has had the start that an earlier estimate was about.
    is_back = Exists(histories.filter(waiting_since__gt=OuterRef("made_at")))
    while batch := list(pending.filter(~Exists(in_line) | is_back)[:_BATCH]):
        jobs = models.PastJob.objects.filter(cluster=cluster, key__in={row.job for row in batch})
        timelines = {job.key: job.record.entries for job in jobs}
        for row in batch:
            _settle(row, timelines.get(row.job, ()))
        models.Estimate.objects.bulk_update(batch, ["settled", "waited", "held"])
    # One that is overdue has missed already. Waiting for its job to start would flatter the record.
    pending.filter(held=None, longest__lt=now - F("made_at")).update(held=False)


def _settle(row: models.Estimate, timeline: Iterable[Entry]) -> None:
    """Compares an estimate with the first time after it at which its job got quota, if it did."""
    row.settled = True
    starts = [entry.at for entry in timeline if entry.event in ("reserved", "admitted") and entry.at >= row.made_at]
    if starts and row.longest is not None:
        row.waited = starts[0] - row.made_at
        row.held = row.shortest <= row.waited <= row.longest


class Correction:
    """Moves each end of a range outwards, by as much as would have left a tenth of earlier waits beyond it.

    It never narrows one: the first estimates to be decided are those of short waits, which would make all seem good.
    """

    def __init__(self, earlier: Sequence[tuple[Outlook, int]]) -> None:
        """`earlier` has ranges as the plays gave them, with the wait that followed."""
        self._early = _excess([_scale(played.shortest) - _scale(waited) for played, waited in earlier])
        self._late = _excess([_scale(waited) - _scale(played.longest or 0) for played, waited in earlier])

    @classmethod
    def of(cls, cluster: models.Cluster) -> "Correction":
        scored = _latest(cluster).filter(waited__isnull=False)
        recent = scored.values_list("simulated_shortest", "simulated_longest", "waited")[:RECENT]
        return cls([(Outlook(shortest, longest), waited or 0) for shortest, longest, waited in recent])

    def apply(self, played: Outlook) -> Outlook:
        shortest = max(0, round(exp(_scale(played.shortest) - self._early)) - _BLUR_SECONDS)
        if played.longest is None:
            return replace(played, shortest=shortest)
        longest = round(exp(_scale(played.longest) + self._late)) - _BLUR_SECONDS
        return replace(played, shortest=shortest, longest=max(longest, shortest + _BLUR_SECONDS))


def _excess(errors: list[float]) -> float:
    """The error that a tenth exceed, if there are enough to tell and clearly more than a tenth are misses."""
    misses = sum(error > 0 for error in errors)
    if len(errors) < LEAST_ERRORS or misses <= _TOLERATED_SHARE * len(errors):
        return 0
    return sorted(errors)[len(errors) * 9 // 10]


def _scale(seconds: int) -> float:
    return log(seconds + _BLUR_SECONDS)
