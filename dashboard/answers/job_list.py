"""Every job that history knows, filtered and sorted alike for the page, the CSV, the API and the command."""

from typing import Any, get_args

from django import forms
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Coalesce

from dashboard import models
from dashboard.answers.capacity import MomentField, history_of
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, SwitchField, checked_filters, given, one_of
from dashboard.records.job_states import STATES, Result
from dashboard.records.periods import Period, iso
from dashboard.records.scope import Scope
from dashboard.records.spans import OPEN
from integrations.activity import epoch

SORTS = {
    "": "Newest",
    "oldest": "Oldest",
    "size": "Largest",
    "waited": "Longest wait",
    "ran": "Longest run",
    "name": "Name",
}


class JobsFilter(forms.Form):
    q = forms.CharField(
        required=False, max_length=300, help_text="Part of NAMESPACE/NAME, or of a pod, a Workload or a submitter."
    )
    namespace = forms.CharField(required=False, max_length=253)
    queue = forms.CharField(required=False, max_length=253, help_text="A ClusterQueue, or a queue of YuniKorn's.")
    submitter = forms.CharField(required=False, max_length=300)
    mine = SwitchField("Only jobs marked with the name of the token's owner.")
    node = forms.CharField(required=False, max_length=253, help_text="One of its pods was on it. For admins.")
    state = one_of(STATES)
    outcome = one_of(get_args(Result))
    to = MomentField(required=False, max_length=40, help_text="An ISO date or time, which is not included.")
    sort = one_of(SORTS)


# `from` is a keyword, so that field cannot be declared with the others.
JobsFilter.base_fields["from"] = MomentField(
    required=False, max_length=40, help_text="An ISO date or time. Hours, use and cost are cut to the period."
)


class JobList:
    """The jobs of one cluster that pass a `JobsFilter`. Making it raises if the filters cannot be answered."""

    def __init__(self, scope: Scope, cluster: models.Cluster, wanted: Filters) -> None:
        if wanted["node"] and not scope.is_admin:
            raise BadFilterError("The filter “node” is for admins, since only they see the names of nodes.", "node")
        self.scope = scope
        self.cluster = cluster
        self.history = history_of(cluster)
        self.period = _period(self.history, wanted["from"], wanted["to"])
        self.queue: str = wanted["queue"]
        self.has_period = wanted["from"] is not None or wanted["to"] is not None
        # A job under two schedulers has a row for each. A single queue has only one of the two.
        self.joins_schedulers = bool(cluster.about.others) and not self.queue
        self._wanted = wanted
        # A row in the state "replaced" is of the time for which a job was held. Its Workload's row carries on.
        self._visible = models.PastJob.objects.visible_to(scope, cluster).exclude(state="replaced")

    def rows(self) -> QuerySet[models.PastJob]:
        """The jobs, in order."""
        rows = self._visible.filter(self._in_queue_and_period(), _other_filters(self.scope, self._wanted))
        if self.joins_schedulers:
            stand_in = models.PastJob.objects.filter(cluster_id=self.cluster.pk, key=OuterRef("counterpart"))
            rows = rows.filter(Q(repeats=False) | ~Exists(stand_in.exclude(state="replaced")))
        return rows.order_by(*_order(self._wanted["sort"], epoch(self.cluster.as_of)), "-pk")

    def repeats(self) -> QuerySet[models.PastJob]:
        """The rows that another scheduler's stand for."""
        return self._visible.filter(repeats=True)

    def _in_queue_and_period(self) -> Q:
        """Matches the jobs that waited or ran there and then, and so all that Capacity has hours of."""
        in_queue = Q(queue=self.queue) if self.queue else Q()
        if not self.has_period:
            return in_queue
        start, end = self.period
        existed = in_queue & Q(created__lt=end) & (Q(ended=None) | Q(ended__gte=start))
        # A job may have moved to another queue since, and a release that was seen late is dated late.
        reservations = models.Interval.objects.filter(
            in_queue, cluster_id=self.cluster.pk, kind="reserved", end__gt=start, start__lt=end
        )
        reserved = Q(key__in=reservations.values("job"))
        if self.joins_schedulers:
            return existed | reserved | Q(key__in=self.repeats().filter(reserved).values("counterpart"))
        return existed | reserved


def whole_list(scope: Scope, cluster: models.Cluster) -> JobList:
    return JobList(scope, cluster, checked_filters(JobsFilter, {}))


def _period(history: models.History, start: int | None, end: int | None) -> Period:
    """The period that was asked for. Without a start it is all that is kept, and without an end it runs on."""
    if start is not None and end is not None and end <= start:
        raise BadFilterError("The period is reversed or empty: it must end after it starts.", "to")
    period = Period(history.exact_from if start is None else start, OPEN if end is None else end)
    has_pruned = history.began < history.exact_from
    if has_pruned and (period.start < history.exact_from or period.end <= history.exact_from):
        raise BadFilterError(
            f"Jobs are kept from {iso(history.exact_from)[:10]} on, so the period cannot be earlier. "
            "Capacity has older totals.",
            "to" if start is None else "from",
        )
    return period


def _other_filters(scope: Scope, wanted: Filters) -> Q:
    condition = Q(**given(wanted, "namespace", "state"))
    if wanted["submitter"]:
        condition &= Q(submitter=wanted["submitter"].lower())
    if wanted["mine"]:
        condition &= Q(submitter__in=scope.submitters)
    if wanted["node"]:
        condition &= Q(nodes__contains=f" {wanted['node'].lower()} ")
    if wanted["outcome"] == "preempted":  # a victim returns to its queue, so most of them end in another way
        condition &= Q(was_preempted=True)
    elif wanted["outcome"]:
        condition &= Q(outcome=wanted["outcome"])
    if text := wanted["q"].lower():
        condition &= Q(names__contains=text) | Q(submitter__contains=text)
    return condition


def _order(sort: str, now: int) -> tuple[Any, ...]:
    """What to order by, for a name in `SORTS`. The times are those of `times_of`."""
    orders: dict[str, tuple[Any, ...]] = {
        "": ("-created",),
        "oldest": ("created",),
        "size": ("-devices", "-millicores"),
        "waited": (Coalesce(now - F("waiting_since"), "waited_seconds").desc(nulls_last=True),),
        "ran": (Coalesce(now - F("running_since"), "ran_seconds").desc(nulls_last=True),),
        "name": ("name", "namespace"),
    }
    return orders[sort]
