"""What each job reserved, used and cost. It is counted from the same intervals as Capacity, so that the two agree."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import msgspec
from django.db.models import Q

from dashboard import models
from dashboard.answers.job_list import JobList, whole_list
from dashboard.answers.past_jobs import times_of
from dashboard.history.counting import overlaps_end_to_end
from dashboard.history.figures import evidence_for
from dashboard.history.prices import prices_of
from dashboard.history.use.counting import known_parts, uses_of_job
from dashboard.history.use.days import series_in
from dashboard.models.bulk import batches
from dashboard.records.job_history import JobHistory
from dashboard.records.periods import HOUR, Period
from dashboard.records.prices import Cost
from dashboard.records.scope import Scope
from dashboard.records.spans import Span
from integrations.activity import epoch
from integrations.cluster.quantity import add_into
from integrations.usage.resources import gpus_in
from integrations.usage.series import Series, Use

_JOBS_AT_ONCE = 400
_SPAN = msgspec.json.Decoder(Span)


@dataclass
class Account:
    """One job. Its times are of its whole life, and its hours, use and cost of a period."""

    job: JobHistory
    waited: int | None
    ran: int | None
    reserved: Counter[str] = field(default_factory=Counter)  # amount-seconds, by resource
    use: Use = field(default_factory=Use)
    cost: Cost = field(default_factory=Cost)

    @property
    def gpu_hours(self) -> float:
        return gpus_in(self.reserved) / HOUR

    @property
    def measured_share(self) -> float:
        """The part of its GPU-hours that had samples, from 0 to 1."""
        return min(1, self.use.measured / HOUR / self.gpu_hours) if self.gpu_hours else 0


class Accountant:
    """Works out the accounts of some of a list's jobs, for that list's period and queue."""

    def __init__(self, jobs: JobList) -> None:
        self._jobs = jobs
        self._cluster = jobs.cluster
        self._now = epoch(jobs.cluster.as_of)
        self._period = Period(jobs.period.start, min(jobs.period.end, jobs.history.through))
        self._evidence = evidence_for(jobs.history, self._period)
        self._known_parts = known_parts(self._period, self._evidence)
        self._prices = prices_of(jobs.cluster.pk)

    def accounts(self, rows: Iterable[models.PastJob]) -> Iterator[Account]:
        """An account for each row, in the same order."""
        for batch in batches(rows, _JOBS_AT_ONCE):
            accounts = {row.key: Account(*times_of(row.record, self._now)) for row in batch}
            charged_to = accounts | self._of_repeats(accounts)
            for keys in batches(charged_to):
                reservations = self._reservations_of(keys)
                series = series_in(self._cluster.pk, self._period, Q(job__in=list(reservations)))
                for key, spans in reservations.items():
                    self._charge(charged_to[key], spans, series.get(key))
            yield from accounts.values()

    def _of_repeats(self, accounts: dict[str, Account]) -> dict[str, Account]:
        """By the key of each row that is not listed, the account of the row that stands for it.

        Such a row can have hours of its own, as when pods run on after Kueue has freed their quota.
        """
        if not self._jobs.joins_schedulers:
            return {}
        repeats = self._jobs.repeats().filter(counterpart__in=list(accounts))
        return {key: accounts[counterpart] for key, counterpart in repeats.values_list("key", "counterpart")}

    def _reservations_of(self, keys: Sequence[str]) -> dict[str, list[Span]]:
        rows = models.Interval.objects.filter(cluster_id=self._cluster.pk, job__in=keys)
        rows = rows.filter(end__gt=self._period.start, start__lt=self._period.end)
        if self._jobs.queue:
            rows = rows.filter(queue=self._jobs.queue)
        spans = defaultdict(list)
        for key, data in rows.values_list("job", "data"):
            spans[str(key)].append(_SPAN.decode(data))
        return spans

    def _charge(self, account: Account, spans: list[Span], series: Series | None) -> None:
        """Adds reservations to an account, without the seconds that are unknown or that another scheduler counts."""
        for span in spans:
            for part in overlaps_end_to_end(span):
                period = Period(max(part.start, self._period.start), min(part.end, self._period.end))
                seconds = self._evidence.covered(*period) if period.seconds > 0 else 0
                if not seconds:
                    continue
                amounts = add_into(dict(span.amounts), part.amounts, -1)
                account.reserved.update({name: amount * seconds for name, amount in amounts.items() if amount})
                account.cost += self._prices.cost(span.flavor, amounts, period, self._evidence.covered)
        if series is not None:
            for _, use in uses_of_job(spans, series, self._known_parts):
                account.use = account.use.plus(use)


def account_of(scope: Scope, cluster: models.Cluster, row: models.PastJob) -> Account:
    """One job's account, for as far back as history is kept."""
    [account] = Accountant(whole_list(scope, cluster)).accounts([row])
    return account
