"""Loads a period of a cluster's history for a replay."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from django.db.models import Q, QuerySet

from dashboard.history.figures import Only, evidence_for, figures, spans_in
from dashboard.history.overlaps import YUNIKORN_PREFIX
from dashboard.history.prices import prices_of
from dashboard.history.shapes import load_shapes
from dashboard.models import Cluster, History, Interval, PastJob, QueueChange
from dashboard.records.job_history import JobHistory
from dashboard.records.periods import Period, iso
from dashboard.records.spans import Span, owner_of
from dashboard.records.tally import Tallies
from dashboard.replay.accounting import price_edges
from dashboard.replay.past import Past
from dashboard.replay.recorded import Recorder, StoredJob, groups_of, usage_of
from dashboard.replay.run_times import RunTimes
from dashboard.wording.replays import YUNIKORN_NOT_MODELLED
from integrations.cluster.errors import QueuesightError
from integrations.kueue.model.quota import Usage
from integrations.kueue.scheduler import KueueScheduler
from integrations.report import Ask
from integrations.yunikorn.api import FLAVOR as YUNIKORN_FLAVOR

MAX_JOBS = 500_000
_JOB = msgspec.json.Decoder(JobHistory)


def history_to_replay(cluster: Cluster) -> History:
    """Raises QueuesightError if the cluster has none."""
    if cluster.polled_at and cluster.about.scheduler != KueueScheduler.name:
        raise QueuesightError(YUNIKORN_NOT_MODELLED)
    history = History.objects.filter(cluster=cluster).defer("levels").first()
    if history is None:
        raise QueuesightError("There is no history to replay yet. Try again once the cluster has been polled.")
    return history


def load_past(cluster: Cluster, wanted: Period) -> Past:
    """As much of the period as is stored in full. Raises QueuesightError if there is nothing to replay."""
    history = history_to_replay(cluster)
    period = _stored_part(history, wanted)
    quota = spans_in(cluster.pk, period, ("quota", "ceiling"))
    rows = PastJob.objects.filter(cluster=cluster, created__lt=period.end).exclude(gone_at__lt=period.start)
    yunikorns = Q(key__startswith=YUNIKORN_PREFIX)
    recorder = Recorder(period, history.through, load_shapes(cluster.pk), _usage_at(cluster, period.start))
    kueues = rows.exclude(yunikorns)
    if (count := kueues.count()) > MAX_JOBS:
        raise QueuesightError(f"The period has {count:,} jobs, and at most {MAX_JOBS:,} are replayed. Shorten it.")
    jobs = recorder.jobs_of(_stored_jobs(kueues), _run_times(kueues))
    recorder.assumed.under_yunikorn = rows.filter(yunikorns, repeats=False).count()

    prices = prices_of(cluster.pk)
    changes = QueueChange.objects.filter(cluster=cluster, at__gt=period.start).order_by("at", "pk")
    totals = figures(history, "namespace", price_edges(period, prices), Only(), detail=False)
    return Past(
        period=period,
        jobs=jobs,
        assumed=recorder.assumed,
        quota=[span for span in quota if span.flavor != YUNIKORN_FLAVOR],
        alterations=[change.record for change in changes],
        evidence=evidence_for(history, period),
        prices=prices,
        totals=list(map(_without_yunikorn, totals)),
    )


def _stored_part(history: History, wanted: Period) -> Period:
    if wanted.seconds <= 0:
        raise QueuesightError("The period must end after it starts.")
    stored = Period(max(history.began, history.exact_from), history.through)
    period = Period(max(wanted.start, stored.start), min(wanted.end, stored.end))
    if period.seconds <= 0:
        raise QueuesightError(
            f"No jobs are stored for that period. They are from {iso(stored.start)} to {iso(stored.end)}."
        )
    return period


def _stored_jobs(rows: QuerySet[PastJob]) -> Iterator[StoredJob]:
    """The histories of Workloads, oldest first. Within one second, the order is that in which they were stored."""
    for data, family in rows.order_by("created", "pk").values_list("data", "family").iterator(5000):
        history = _JOB.decode(data)
        if history.role != "held":
            yield StoredJob(history, family)


def _run_times(rows: QuerySet[PastJob]) -> RunTimes:
    finished = rows.filter(state="finished").values_list("family", "namespace", "ran_seconds")
    return RunTimes(
        (groups_of(family, namespace), seconds) for family, namespace, seconds in finished if seconds is not None
    )


def _usage_at(cluster: Cluster, time: int) -> dict[str, Usage]:
    """The quota that each job held at a moment, by its key. Its history has only that of its last attempt."""
    rows = Interval.objects.filter(cluster=cluster, kind="reserved", start__lte=time, end__gt=time)
    usage: defaultdict[str, Usage] = defaultdict(dict)
    for key, data in rows.values_list("key", "data"):
        span = msgspec.json.decode(data, type=Span)
        usage[owner_of(key)] |= usage_of([Ask(span.flavor, span.amounts)])
    return dict(usage)


def _without_yunikorn(totals: Tallies) -> Tallies:
    return {key: total for key, total in totals.items() if key.flavor != YUNIKORN_FLAVOR}
