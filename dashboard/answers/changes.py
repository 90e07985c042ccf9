"""What changed in a cluster's set-up, within the viewer's scope."""

from collections.abc import Collection, Mapping

from django import forms
from django.db.models import Q, QuerySet

from dashboard import models
from dashboard.answers.capacity import MomentField, queue_history_from
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, one_of
from dashboard.answers.queues import visible_queues
from dashboard.answers.rows import JsonRow
from dashboard.records.periods import iso
from dashboard.records.scope import Scope
from dashboard.wording.changes import TOPICS, change_sentence, seen_by
from dashboard.wording.flavors import is_flavor
from integrations.cluster.quantity import to_units
from integrations.timeline.records import CONFIGURATION, NAMESPACE, NODE, QUEUE, QUEUE_KINDS, SCHEDULER, Value

Entries = QuerySet[models.TimelineEntry]

_LOCAL_QUEUE = "LocalQueue"
KINDS = (*QUEUE_KINDS, "Cohort", _LOCAL_QUEUE, "ResourceFlavor", CONFIGURATION, SCHEDULER, NAMESPACE, NODE)


class ChangesFilter(forms.Form):
    to = MomentField(required=False, max_length=40, help_text="Changes before this date or time.")
    queue = forms.CharField(required=False, max_length=253, help_text="Changes to this queue, and what bears on it.")
    topic = one_of(TOPICS)
    kind = one_of(KINDS)


# `from` is a keyword, so that field cannot be declared with the others.
ChangesFilter.base_fields["from"] = MomentField(required=False, max_length=40, help_text="Changes at or after this.")


def matching_entries(scope: Scope, cluster: models.Cluster, wanted: Filters) -> Entries:
    """The entries that pass a `ChangesFilter`."""
    start = wanted["from"]
    end = wanted["to"]
    if start is not None and end is not None and end <= start:
        raise BadFilterError("The period is reversed or empty: it must end after it starts.", "to")
    queues = [wanted["queue"]] if wanted["queue"] else []
    return entries(scope, cluster, start=start, end=end, queues=queues, topic=wanted["topic"], kind=wanted["kind"])


def entries(
    scope: Scope,
    cluster: models.Cluster,
    *,
    start: int | None = None,
    end: int | None = None,
    queues: Collection[str] = (),
    topic: str = "",
    kind: str = "",
) -> Entries:
    """The entries that a viewer may see, newest first. Their records must still go through `seen_by`."""
    rows = models.TimelineEntry.objects.filter(_visible_to(scope, cluster), cluster_id=cluster.pk or 0)
    if start is not None:
        rows = rows.filter(at__gte=start)
    if end is not None:
        rows = rows.filter(at__lt=end)
    if queues:
        rows = rows.filter(_bearing_on(scope, cluster, queues))
    if topic:
        rows = rows.filter(topic=topic)
    if kind:
        rows = rows.filter(kind=kind)
    return rows.order_by("-at", "-pk")


def _visible_to(scope: Scope, cluster: models.Cluster) -> Q:
    """A tenant sees their own queues, for as long as they were theirs.

    A reviewer sees all but other teams' namespaces and LocalQueues, whose labels and names may be people's.
    """
    if scope.is_admin:
        return Q()
    local_queues = Q(kind=_LOCAL_QUEUE, namespace__in=scope.namespaces) & _only_since("namespace", scope.history_from)
    if scope.reviews:
        return ~Q(kind__in=(NAMESPACE, _LOCAL_QUEUE)) | local_queues
    queues = Q(kind__in=QUEUE_KINDS, name__in=visible_queues(scope, cluster).values("name"))
    return (queues & _only_since("name", queue_history_from(scope, cluster))) | local_queues


def _only_since(column: str, since: Mapping[str, int]) -> Q:
    """Leaves out the entries of these names that may be older than each name's time."""
    matches = Q()
    for name, time in since.items():
        matches &= ~Q(earliest__lte=time, **{column: name})
    return matches


def _bearing_on(scope: Scope, cluster: models.Cluster, names: Collection[str]) -> Q:
    """Matches the queues' own entries, and those of what they have now: groups above, flavors, nodes and namespaces."""
    visible = visible_queues(scope, cluster)
    queues = [row.record for row in visible.filter(is_group=False, name__in=names)]
    parents = dict(visible.filter(is_group=True).values_list("name", "parent"))
    groups = {name for name in names if name in parents}
    for group in (queue.parent for queue in queues):
        while group and group not in groups:
            groups.add(group)
            group = parents.get(group, "")
    flavors = {quota.flavor for queue in queues for quota in queue.quotas}
    entrances = models.Entrance.objects.visible_to(scope, cluster).filter(queue__in=names)
    matches = (
        Q(queue__in=names)
        | Q(kind__in=("Cohort", QUEUE), name__in=groups)
        | Q(kind="ResourceFlavor", name__in=flavors)
        | Q(kind=NAMESPACE, name__in=entrances.values("namespace"))
        | Q(kind__in=(CONFIGURATION, SCHEDULER), name__in={queue.scheduler for queue in queues})
    )
    for flavor in flavors:
        matches |= Q(kind=NODE, flavors__contains=f" {flavor} ") if is_flavor(flavor) else Q(kind=NODE)
    return matches


def change_row(scope: Scope, entry: models.TimelineEntry) -> JsonRow:
    change = seen_by(entry.record, scope)
    moves = change.nodes.moves if change.nodes else {}
    return {
        "at": iso(change.at),
        "kind": change.kind,
        "name": change.name,
        "field": change.field,
        "before": _in_units(change.resource, change.before),
        "after": _in_units(change.resource, change.after),
        "manager": change.manager or None,
        "earliest": iso(change.earliest),
        "latest": iso(entry.latest),
        "topic": change.topic,
        "summary": change_sentence(change, scope),
        "flavor": change.flavor if is_flavor(change.flavor) else None,
        "resource": change.resource or None,
        "withheld": change.is_withheld,
        "nodes": [{"move": move, "count": moved.count, "names": moved.names} for move, moved in moves.items()],
    }


def _in_units(resource: str, value: Value) -> Value:
    return to_units(resource, value) if resource and isinstance(value, int) else value
