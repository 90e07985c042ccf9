"""What is managed: the verdict on a new object in each namespace, and on the objects that exist."""

from collections.abc import Iterable
from typing import NamedTuple

from django import forms
from django.db.models import Count, Q, QuerySet

from dashboard import models
from dashboard.answers.errors import BadFilterError
from dashboard.answers.filters import Filters, given, one_of
from dashboard.records.scope import Scope
from dashboard.wording.coverage import VERDICTS
from integrations.report import Cell, CoveredObject
from integrations.yunikorn.api import INTEGRATIONS as YUNIKORNS_INTEGRATIONS
from integrations.yunikorn.api import NAME as YUNIKORN


class CoverageFilter(forms.Form):
    q = forms.CharField(required=False, max_length=300, help_text="Part of a namespace's name.")
    namespace = forms.CharField(required=False, max_length=300)
    integration = forms.CharField(required=False, max_length=300)
    verdict = one_of(VERDICTS)


class AlikeNamespaces(NamedTuple):
    """Namespaces in which every kind of job gets the same verdicts."""

    names: list[str]
    cells: tuple[Cell, ...]


def refuse_unknown_integration(wanted: Filters, visible_clusters: Iterable[models.Cluster]) -> None:
    """Raises unless the wanted integration is one that some cluster has."""
    integrations = dict.fromkeys(name for visible in visible_clusters for name in visible.about.integrations)
    if integrations and wanted["integration"] not in ("", *integrations):
        raise BadFilterError(f"The filter “integration” is wrong. Use one of: {', '.join(integrations)}.")


def matching_namespaces(
    scope: Scope, cluster: models.Cluster, wanted: Filters, visible_clusters: Iterable[models.Cluster]
) -> QuerySet[models.Namespace]:
    """The namespaces that pass a `CoverageFilter`, by name."""
    refuse_unknown_integration(wanted, visible_clusters)
    return models.Namespace.objects.visible_to(scope, cluster).filter(_in_namespaces(wanted)).order_by("namespace")


def matching_cells(cells: Iterable[Cell], wanted: Filters) -> list[Cell]:
    """The cells of one namespace that are of the wanted integration, and have the wanted verdict on a side."""
    return [
        cell
        for cell in cells
        if wanted["integration"] in ("", cell.integration)
        and wanted["verdict"] in ("", cell.labelled.verdict, cell.unlabelled.verdict)
    ]


def group_alike(namespaces: QuerySet[models.Namespace]) -> list[AlikeNamespaces]:
    """Groups namespaces by their verdicts, in the order of each group's first. Only that one is read whole."""
    names_by_pattern: dict[str, list[str]] = {}
    for pattern, name in namespaces.values_list("pattern", "namespace"):
        names_by_pattern.setdefault(pattern, []).append(name)
    firsts = namespaces.filter(namespace__in=["", *(names[0] for names in names_by_pattern.values())])
    return [
        AlikeNamespaces(names_by_pattern[row.pattern], row.record.cells)
        for row in firsts
        if row.pattern in names_by_pattern  # a poll may have come between the two queries
    ]


def object_counts(scope: Scope, cluster: models.Cluster, wanted: Filters) -> list[tuple[str, int]]:
    """Each verdict, with the number of objects that have it and pass the other filters."""
    objects = matching_objects(scope, cluster, {**wanted, "verdict": ""})
    return list(objects.values_list("verdict").annotate(Count("pk")).order_by("-verdict"))


def matching_objects(scope: Scope, cluster: models.Cluster, wanted: Filters) -> QuerySet[models.CoveredObject]:
    """The live objects that pass a `CoverageFilter`."""
    objects = models.CoveredObject.objects.visible_to(scope, cluster).filter(_in_namespaces(wanted))
    if wanted["integration"]:
        objects = objects.filter(_of_kind(cluster, wanted["integration"]))
    return objects.filter(**given(wanted, "verdict")).order_by("-verdict", "key")


def objects_to_show(scope: Scope, cluster: models.Cluster, wanted: Filters, most: int) -> list[CoveredObject]:
    """The objects that have the wanted verdict, or if none is given those that are not managed."""
    objects = matching_objects(scope, cluster, wanted)
    if not wanted["verdict"]:
        objects = objects.exclude(verdict="managed")
    return [row.record for row in objects[:most]]


def _of_kind(cluster: models.Cluster, integration: str) -> Q:
    """Matches by an object's key, which ends with its kind, and then with its scheduler unless that is Kueue."""
    if integration in YUNIKORNS_INTEGRATIONS:  # they are about the pods of any kind
        return Q(key__endswith=f"/{YUNIKORN}")
    kind = cluster.about.integrations.get(integration, "")
    return Q(key__endswith=f"/{kind}") | Q(key__endswith=f"/{kind}/{YUNIKORN}")


def _in_namespaces(wanted: Filters) -> Q:
    condition = Q(**given(wanted, "namespace"))
    if wanted["q"]:
        condition &= Q(namespace__icontains=wanted["q"])
    return condition
