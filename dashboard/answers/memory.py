"""What is new to a viewer, what admins have acknowledged, and what has come back."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from django.db.models import Q, QuerySet

from dashboard import models
from dashboard.answers.changes import entries
from dashboard.answers.waiting import once_each, waiting_jobs
from dashboard.concerns.acknowledged import ended_lately, in_force
from dashboard.records.concerns import finding_key, hold_key
from dashboard.records.scope import Scope
from integrations.activity import epoch
from integrations.report import Finding, Job

MOST_LISTED = 50


class Standing(NamedTuple):
    """What is remembered of one concern."""

    key: str
    is_new: bool = False
    acknowledgement: models.Acknowledgement | None = None  # even one that has ended. Only an admin gets it

    @property
    def is_acknowledged(self) -> bool:
        return self.acknowledgement is not None and self.acknowledgement.ended_at is None


def present_concerns(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Concern]:
    return models.Concern.objects.visible_to(scope, cluster).filter(cleared_at=None)


@dataclass
class Memory:
    """One viewer's memory of one cluster. Each part is read when a page first asks for it."""

    scope: Scope
    cluster: models.Cluster
    since: datetime | None = None  # when they last looked
    is_in_person: bool = False  # and not by a token, or in someone else's view

    @property
    def may_acknowledge(self) -> bool:
        return self.is_in_person and self.scope.is_admin

    @property
    def has_news(self) -> bool:
        return bool(self.new_findings or self.new_holds or self.new_jobs or self.new_changes)

    def standing_of(self, item: Finding | Job | models.Concern) -> Standing:
        """That of a finding, or of a job's hold."""
        if isinstance(item, models.Concern):
            key = item.key
        else:
            key = finding_key(item) if isinstance(item, Finding) else hold_key(item)
        return Standing(key, key in self._new_keys, self._acknowledgements.get(key))

    @cached_property
    def _new_keys(self) -> set[str]:
        return set(self._new().values_list("key", flat=True))

    @cached_property
    def _acknowledgements(self) -> dict[str, models.Acknowledgement]:
        if not self.scope.is_admin:
            return {}
        rows = present_concerns(self.scope, self.cluster).exclude(acknowledgement=None).defer("data")
        return {row.key: row.acknowledgement for row in rows.select_related("acknowledgement")}

    def _new(self) -> QuerySet[models.Concern]:
        present = present_concerns(self.scope, self.cluster)
        return present.filter(first_seen__gt=self.since) if self.since else present.none()

    def _news(self) -> QuerySet[models.Concern]:
        """The new concerns, but for those that an admin has dealt with already."""
        return self._new().exclude(acknowledgement__in=in_force(self.cluster)) if self.scope.is_admin else self._new()

    @cached_property
    def new_concerns(self) -> list[models.Concern]:
        return list(self._news().order_by("-first_seen", "key")[:MOST_LISTED])

    @cached_property
    def new_findings(self) -> int:
        return self._news().filter(is_hold=False).count()

    @cached_property
    def new_holds(self) -> int:
        return self._news().filter(is_hold=True).count()

    @cached_property
    def new_jobs(self) -> int:
        """How many of the jobs that wait have begun to since."""
        if self.since is None:
            return 0
        return once_each(waiting_jobs(self.scope, self.cluster), self.cluster).filter(since__gt=self.since).count()

    @cached_property
    def new_changes(self) -> int:
        return entries(self.scope, self.cluster, start=epoch(self.since) + 1).count() if self.since else 0

    @cached_property
    def acknowledged(self) -> list[models.Concern]:
        """Those that end soonest come first."""
        return self._concerns_of(in_force(self.cluster).order_by("until", "pk"))

    @cached_property
    def back(self) -> list[models.Concern]:
        return self._concerns_of(ended_lately(self.cluster).order_by("-pk"))

    def _concerns_of(self, acknowledgements: QuerySet[models.Acknowledgement]) -> list[models.Concern]:
        return [each.concern for each in acknowledgements] if self.scope.is_admin else []

    def of_queue(self, queue: str) -> list[models.Concern]:
        """For an admin, a queue's holds, and the findings about it that were acknowledged."""
        if not self.scope.is_admin:
            return []
        rows = present_concerns(self.scope, self.cluster).filter(
            Q(is_hold=True) | ~Q(acknowledgement=None), queue=queue
        )
        return list(rows.order_by("namespace", "first_seen", "key")[:MOST_LISTED])


def queue_acknowledged_until(cluster: models.Cluster, queue: str) -> datetime | None:
    """Until when a queue's own hold is acknowledged. Whoever sees the queue may know that much."""
    own = in_force(cluster).filter(concern__is_hold=True, concern__queue=queue, concern__namespace="")
    return own.values_list("until", flat=True).first()
