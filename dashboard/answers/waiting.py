"""The jobs that wait, filtered and sorted alike for the page, the CSV and the API."""

from typing import NamedTuple, TypeVar

from django import forms
from django.db.models import QuerySet

from dashboard import models
from dashboard.answers.filters import Filters, SwitchField, checked_time, given, one_of
from dashboard.records.scope import Scope
from dashboard.wording.causes import ACTIONS
from integrations.causes import CAUSES

RowT = TypeVar("RowT", models.Job, models.PastJob)

PEOPLE = ("owner", "admin")  # the actions for which waiting is not enough


class Sort(NamedTuple):
    """One order in which the list can be shown."""

    label: str
    columns: tuple[str, ...]


DEFAULT_SORT = "waited"
SORTS = {
    "waited": Sort("Longest wait", ("since",)),
    "newest": Sort("Newest", ("-since",)),
    "size": Sort("Largest", ("-devices", "-millicores")),
    "queue": Sort("Queue order", ("queue", "-priority", "created")),  # pages and the CSV use `InQueueOrder`
    "name": Sort("Name", ("name", "namespace")),
    "cause": Sort("Cause", ("cause", "since")),
}


class WaitingFilter(forms.Form):
    q = forms.CharField(required=False, max_length=300, help_text="Part of the name of a job, a pod or a Workload.")
    namespace = forms.CharField(required=False, max_length=300)
    queue = forms.CharField(required=False, max_length=300)
    sweep = forms.CharField(required=False, max_length=300, help_text="The whole of a job's `sweep`, such as tune-*.")
    cause = one_of(CAUSES)
    action = one_of([*ACTIONS, "person"])
    submitter = forms.CharField(required=False, max_length=300)
    mine = SwitchField("Only jobs marked with the name of the token's owner.")
    new_since = forms.CharField(
        required=False, max_length=40, help_text="Only jobs that began to wait after this time."
    )
    sort = one_of(SORTS)


def waiting_jobs(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Job]:
    return models.Job.objects.visible_to(scope, cluster).filter(state="waiting")


def once_each(jobs: QuerySet[RowT], cluster: models.Cluster, queue: str = "") -> QuerySet[RowT]:
    """Leaves out the second row of a job under two schedulers, as totals do. A single queue has only one of the two."""
    return jobs.filter(repeats=False) if cluster.about.others and not queue else jobs


def hidden_from_reviewer(scope: Scope, cluster: models.Cluster) -> int:
    """How many waiting jobs are in the viewer's totals, but not in their lists."""
    if scope.is_admin or not scope.reviews:
        return 0
    counted = once_each(models.Job.objects.countable_by(scope, cluster).filter(state="waiting"), cluster)
    return counted.count() - once_each(waiting_jobs(scope, cluster), cluster).count()


def matching_jobs(scope: Scope, cluster: models.Cluster, wanted: Filters) -> QuerySet[models.Job]:
    """The waiting jobs that pass a `WaitingFilter`, in its order."""
    jobs = waiting_jobs(scope, cluster).filter(**given(wanted, "namespace", "queue", "cause", "sweep"))
    if wanted["action"]:
        jobs = jobs.filter(action__in=PEOPLE if wanted["action"] == "person" else [wanted["action"]])
    if wanted["submitter"]:
        jobs = jobs.filter(submitter=wanted["submitter"].lower())
    if wanted["mine"]:
        jobs = jobs.filter(submitter__in=scope.submitters)
    if wanted["new_since"]:
        jobs = jobs.filter(since__gt=checked_time("new_since", wanted["new_since"]))
    if wanted["q"]:
        jobs = jobs.filter(names__contains=wanted["q"].lower())
    sort = SORTS[wanted["sort"] or DEFAULT_SORT]
    return jobs.order_by(*sort.columns, "key")


def values_in_use(scope: Scope, cluster: models.Cluster, column: str, most: int) -> set[str]:
    """The first distinct values that waiting jobs have in a column, to offer as filters."""
    jobs = waiting_jobs(scope, cluster)
    if column != "queue":
        jobs = once_each(jobs, cluster)
    values = jobs.order_by(column).values_list(column, flat=True)
    return set(values.distinct()[:most])
