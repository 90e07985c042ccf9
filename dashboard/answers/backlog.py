"""Counts of the jobs that wait and run, for the overview and the list of clusters."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, Max, Min, QuerySet, Sum

from dashboard import models
from dashboard.concerns.acknowledged import acknowledged_now
from dashboard.records.scope import Scope


class Totals(NamedTuple):
    """How many jobs wait and run in a cluster, and how many devices they ask for."""

    waiting: int
    needy: int  # those of them that need a person
    running: int
    waiting_devices: int
    running_devices: int
    oldest: datetime | None  # when the longest wait began
    acknowledged: int  # for an admin, those of the needy that are in acknowledged holds

    @property
    def unacknowledged(self) -> int:
        return self.needy - self.acknowledged


@dataclass
class CauseTotal:
    """How many jobs wait for one cause, and how many devices they ask for."""

    cause: str
    example_pk: int  # of the row of one job that has it
    jobs: int = 0
    devices: int = 0


class _Group(NamedTuple):
    """The jobs that are alike in the first four fields."""

    state: str
    cause: str
    action: str
    repeats: bool  # they are counted under another scheduler
    jobs: int
    devices: int
    oldest: datetime
    example_pk: int


class Backlog:
    """Works out all its totals from one query, which reads an index and no row."""

    def __init__(self, scope: Scope, cluster: models.Cluster) -> None:
        alike = _unfinished_jobs(scope, cluster).values_list("state", "cause", "action", "repeats")
        groups = alike.annotate(jobs=Count("*"), asked=Sum("devices"), oldest=Min("since"), example=Max("pk"))
        self._groups = [_Group._make(group) for group in groups.order_by()]
        self._scope = scope
        self._cluster = cluster

    def totals(self) -> Totals:
        """Sums over all causes. A job under two schedulers counts once."""
        waiting = self._counted_once("waiting")
        running = self._counted_once("running")
        return Totals(
            waiting=sum(group.jobs for group in waiting),
            needy=sum(group.jobs for group in waiting if group.action != "wait"),
            running=sum(group.jobs for group in running),
            waiting_devices=sum(group.devices for group in waiting),
            running_devices=sum(group.devices for group in running),
            oldest=min((group.oldest for group in waiting), default=None),
            acknowledged=self._count_acknowledged(),
        )

    def _count_acknowledged(self) -> int:
        if not self._scope.is_admin:
            return 0
        jobs = _unfinished_jobs(self._scope, self._cluster).filter(state="waiting", repeats=False)
        held = jobs.filter(cause__in=self.causes_that_need_a_person(), hold__in=acknowledged_now(self._cluster).keys)
        return held.count()

    def by_cause(self) -> list[CauseTotal]:
        """Sums for each cause, the largest first. They add up to the total."""
        totals: dict[str, CauseTotal] = {}
        for group in self._counted_once("waiting"):
            total = totals.setdefault(group.cause, CauseTotal(group.cause, group.example_pk))
            total.jobs += group.jobs
            total.devices += group.devices
        return sorted(totals.values(), key=lambda total: (-total.jobs, -total.devices, total.cause))

    def causes_that_need_a_person(self) -> set[str]:
        return {group.cause for group in self._groups if group.action != "wait"}

    def _counted_once(self, state: str) -> list[_Group]:
        """The groups of jobs in this state, without the rows that repeat a job under a second scheduler."""
        return [group for group in self._groups if group.state == state and not group.repeats]


def copies_by_state(scope: Scope, cluster: models.Cluster) -> dict[str, int]:
    """How many of the jobs that wait, and of those that run, a MultiKueue manager has sent."""
    copies = _unfinished_jobs(scope, cluster).exclude(origin="")
    return dict(copies.values_list("state").annotate(Count("pk")).order_by())


def _unfinished_jobs(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Job]:
    return models.Job.objects.countable_by(scope, cluster).filter(state__in=("waiting", "running"))
