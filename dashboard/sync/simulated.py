"""The demo's past: thirty simulated days, recorded as polls of a real cluster are."""

from collections.abc import Mapping, Sequence
from fractions import Fraction

from django.db import transaction
from msgspec.structs import replace

from dashboard import models
from dashboard.demo import money
from dashboard.demo.month import play_month, resizings
from dashboard.history.recorder import Additions
from dashboard.records.periods import DAY, HOUR, Period, floor
from dashboard.records.prices import MILLION
from integrations.activity import Activity, Sighting, epoch
from integrations.report import Queue, Report

DAYS = 30
_HISTORY_MODELS = models.History, models.Interval, models.Total, models.PastJob, models.QueueChange, models.Estimate


def simulate_history(
    cluster: models.Cluster, report: Report, activities: Sequence[Activity], teams: Mapping[str, str]
) -> None:
    """Makes up and stores a past that leads to this report. A real history is never replaced.

    An earlier simulation is, since the demo's objects are dated anew at each start.
    """
    if models.History.objects.filter(cluster=cluster, simulated=False).exists():
        return
    past = _SimulatedPast(cluster, report, activities, teams)
    with transaction.atomic():
        for model in _HISTORY_MODELS:
            model._default_manager.filter(cluster=cluster).delete()
    past.record()
    _set_prices_and_budgets(cluster, report)


def _set_prices_and_budgets(cluster: models.Cluster, report: Report) -> None:
    """Stores the demo's, unless an earlier start did: someone may have changed them since."""
    if cluster.price_set.exists() or cluster.budget_set.exists():
        return
    with transaction.atomic():
        for flavor, resource, start, per_hour, currency in money.rates(report.queues, epoch(report.at)):
            price = {"millionths": round(per_hour * MILLION), "currency": currency}
            cluster.price_set.create(flavor=flavor, resource=resource, start=start, **price)
        for team, amount, resource in money.BUDGETS:
            currency = "" if resource else money.CURRENCY
            cluster.budget_set.create(team=team, resource=resource, currency=currency, millionths=amount * MILLION)


class _SimulatedPast:
    """Polls the simulated month a few times. The last poll also finds the report's own jobs."""

    def __init__(
        self, cluster: models.Cluster, report: Report, activities: Sequence[Activity], teams: Mapping[str, str]
    ) -> None:
        self._cluster = cluster
        self._report = report
        self._team_labels = teams
        self._configuration = " ".join(activity.configuration for activity in activities)
        self._unmanaged = {flavor: amounts for activity in activities for flavor, amounts in activity.unmanaged.items()}
        self._end = epoch(report.at) - 1
        self._start = floor("day", self._end) - DAYS * DAY
        self._resizings = resizings(self._end)
        self._todays_jobs = _sightings_by_age(report, activities)
        self._playback = play_month(Period(self._start, self._end), self._todays_jobs)

    def record(self) -> None:
        """Stores the whole simulated past, with two outages and two changes of quota in it."""
        start = self._start
        self._poll(start)
        self._poll(start + 8 * DAY + 15 * HOUR)
        self._poll(start + 10 * DAY + 9 * HOUR, continuous=False)  # too long an outage to estimate
        self._poll(start + 13 * DAY)
        self._poll(start + 13 * DAY + 3 * HOUR, continuous=False)
        self._poll(self._end)

    def _poll(self, at: int, *, continuous: bool = True) -> None:
        """Stores what a poll at that time would add to history."""
        jobs, seen = self._playback.poll(at, continuous=continuous)
        between = list(seen.between)
        if at == self._end:
            between += [replace(sighting, written_at=sighting.created) for sighting in self._todays_jobs]
            jobs += self._report.jobs
        activity = Activity(
            at=at,
            continuous=continuous,
            sighting_of=seen.sighting_of,
            between=between,
            edited_at={resizing.queue: resizing.at for resizing in self._resizings},
            configuration=self._configuration,
            unmanaged=self._unmanaged,
        )
        report = replace(self._report, queues=self._queues(at), jobs=jobs)
        if at < self._end:  # today's nodes have only just become unavailable
            report.flavors = [replace(flavor, unavailable={}, unavailable_nodes={}) for flavor in report.flavors]
        additions = Additions(self._cluster, report, [activity], self._team_labels)
        with transaction.atomic():
            additions.write()
            models.History.objects.filter(cluster=self._cluster).update(simulated=True)

    def _queues(self, at: int) -> list[Queue]:
        """While a resizing is still to come, cohorts are emptied, or the difference would seem their own."""
        scales = {resizing.queue: resizing.before for resizing in self._resizings if at < resizing.at}
        if scales:
            scales |= {queue.name: Fraction(0) for queue in self._report.queues if queue.is_group}
        return [_scaled(queue, scales[queue.name]) if queue.name in scales else queue for queue in self._report.queues]


def _sightings_by_age(report: Report, activities: Sequence[Activity]) -> list[Sighting]:
    sightings = (activity.sighting_of(job) for job in report.jobs for activity in activities)
    return sorted(filter(None, sightings), key=lambda sighting: sighting.created)


def _scaled(queue: Queue, scale: Fraction) -> Queue:
    return replace(queue, quotas=tuple(replace(quota, nominal=int(quota.nominal * scale)) for quota in queue.quotas))
