"""Why waits changed, as a viewer asks and meets it. A tenant's question is confined to their namespaces."""

from dataclasses import replace
from uuid import UUID

from django import forms

from dashboard import models
from dashboard.answers.capacity import MomentField, history_of, preset_period, queue_history_from
from dashboard.answers.changes import entries
from dashboard.answers.errors import BadFilterError, NotFoundError
from dashboard.answers.filters import Filters, one_of
from dashboard.answers.plans import period_of
from dashboard.answers.queues import visible_queues
from dashboard.answers.run_kinds import WAIT_CHANGE
from dashboard.answers.runs import ask, find_run
from dashboard.records.periods import DAY, Period
from dashboard.records.scope import Scope
from dashboard.records.wait_changes import Movement, Subject, WaitQuestion
from dashboard.wording import wait_changes as words

PERIOD_DAYS = {"7d": 7, "24h": 1, "14d": 14}  # whole days, so that both periods have the same times of day
DEFAULT_PERIOD = "7d"
_MOST_ENTRIES = 3  # beside one reason
_MOST_ENTRIES_READ = 100
_NO_SUCH_RUN = "There is no such run. Each is kept for an hour."


class WaitFilter(forms.Form):
    queue = forms.CharField(required=False, max_length=253)
    team = forms.CharField(required=False, max_length=253)
    namespace = forms.CharField(required=False, max_length=253)
    resource = forms.CharField(required=False, max_length=320)
    period = one_of(PERIOD_DAYS)
    to = MomentField(required=False, max_length=40)
    earlier = MomentField(required=False, max_length=40)


# `from` is a keyword, so that field cannot be declared with the others.
WaitFilter.base_fields["from"] = MomentField(required=False, max_length=40)


def ask_why(wanted: Filters, scope: Scope, cluster: models.Cluster, viewer: str) -> models.Run:
    """Takes the values of a `WaitFilter`."""
    within = None if scope.sees_all_queues else tuple(sorted(scope.namespaces or ()))
    subject = Subject(wanted["queue"], wanted["team"], wanted["namespace"], within)
    later = _later_period(wanted, scope, cluster)
    start = later.start - later.seconds if wanted["earlier"] is None else wanted["earlier"]
    earlier = Period(start, start + later.seconds)
    if earlier.end > later.start:
        raise BadFilterError(words.OVERLAP, "earlier")
    question = WaitQuestion(subject, earlier, later, wanted["resource"])
    _check_scope(question, scope, cluster)
    return ask(WAIT_CHANGE, question, scope, cluster, viewer)


def latest_period(cluster: models.Cluster, name: str) -> Period:
    """It ends where Capacity's periods do."""
    end = preset_period(history_of(cluster), "24h").end
    return Period(end - PERIOD_DAYS[name] * DAY, end)


def _later_period(wanted: Filters, scope: Scope, cluster: models.Cluster) -> Period:
    start = wanted["from"]
    end = wanted["to"]
    name = wanted["period"] or DEFAULT_PERIOD
    if start is None and end is None:
        return latest_period(cluster, name)
    return period_of(scope, cluster, "", end - PERIOD_DAYS[name] * DAY if start is None else start, end)


def _check_scope(question: WaitQuestion, scope: Scope, cluster: models.Cluster) -> None:
    if scope.sees_all_queues:
        return
    subject = question.subject
    namespaces = {subject.namespace} if subject.namespace else set(subject.within or ())
    if subject.within is None or not all(map(scope.sees, {*namespaces, *subject.within})):
        raise NotFoundError("You have no such namespace.")
    if subject.queue and not visible_queues(scope, cluster).filter(name=subject.queue).exists():
        raise NotFoundError("You have no such queue.")
    of_queues = queue_history_from(replace(scope, namespaces=frozenset(namespaces)), cluster)
    beginnings = [time for queue, time in of_queues.items() if subject.queue in ("", queue)]
    beginnings += (scope.history_from.get(name, 0) for name in namespaces)
    if question.earlier.start < max(beginnings, default=0):
        raise BadFilterError(words.before_your_time(max(beginnings)))


def find_comparison(run_id: UUID, scope: Scope, cluster: models.Cluster) -> models.Run:
    """A run whose question the viewer could have asked."""
    run = find_run(WAIT_CHANGE, run_id, scope, cluster)
    try:
        _check_scope(WAIT_CHANGE.question_of(run), scope, cluster)
    except (NotFoundError, BadFilterError) as error:
        raise NotFoundError(_NO_SUCH_RUN) from error
    return run


def entries_behind(
    movement: Movement, question: WaitQuestion, resource: str, scope: Scope, cluster: models.Cluster
) -> list[models.TimelineEntry]:
    """The latest of the Changes page's entries that made a factor move, as far as the viewer may see them."""
    rows = entries(scope, cluster, start=question.earlier.start, end=question.later.end)
    if movement.factor == "nodes":
        return list(rows.filter(topic="nodes", name__in=movement.flavors)[:_MOST_ENTRIES])
    if movement.factor not in ("quota", "others-quota"):
        return []
    names = [*movement.queues, *movement.cohorts]
    found = list(rows.filter(topic__in=("quota", "existence"), name__in=names)[:_MOST_ENTRIES_READ])
    of_resource = [entry for entry in found if entry.record.resource in ("", resource)]
    return (of_resource or found)[:_MOST_ENTRIES]


def choices_of(scope: Scope, cluster: models.Cluster) -> dict[str, list[str]]:
    """The names that the viewer may ask about, by field."""
    queues = visible_queues(scope, cluster).filter(is_group=False).values_list("name", flat=True)
    entrances = models.Entrance.objects.filter(cluster_id=cluster.pk)
    namespaces = set(entrances.values_list("namespace", flat=True) if scope.sees_all_queues else scope.namespaces or ())
    tenancies = models.Tenancy.objects.filter(cluster_id=cluster.pk, kind=models.Tenancy.Kind.NAMESPACE)
    teams = {team for name, team in tenancies.values_list("name", "team") if team and name in namespaces}
    return {"queue": sorted(queues), "team": sorted(teams), "namespace": sorted(namespaces)}
