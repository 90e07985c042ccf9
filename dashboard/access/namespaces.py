"""Whether a namespace that is being given to someone exists. One that is misspelt would open to whoever made it."""

from collections.abc import Collection
from difflib import get_close_matches

from django.conf import settings
from django.db.models import QuerySet

from dashboard.access.grants import Access
from dashboard.models import Tenancy


def _namespaces() -> QuerySet[Tenancy]:
    return Tenancy.objects.filter(kind=Tenancy.Kind.NAMESPACE, deleted_at=None)


def missing_among(places: Collection[str]) -> list[str]:
    """Returns the places (see `Access`) that name no namespace. Of a cluster that was never read, nothing is said."""
    if not places:
        return []
    wanted = [Access(place) for place in places]
    read = set(_namespaces().values_list("cluster__name", flat=True).distinct())
    named = _namespaces().filter(name__in={access.namespace for access in wanted})
    present = set(named.values_list("cluster__name", "name"))
    missing = []
    for access in wanted:
        clusters = [cluster for cluster in read if access.reaches(cluster)]
        if clusters and not any((cluster, access.namespace) in present for cluster in clusters):
            missing.append(access.place)
    return missing


def missing_words(place: str) -> str:
    """Says that there is no such namespace, and which may be meant."""
    access = Access(place)
    clusters = [name for name in settings.CLUSTERS if access.reaches(name)]
    names = _namespaces().filter(cluster__name__in=clusters).values_list("name", flat=True)
    near = get_close_matches(access.namespace, set(names), n=1, cutoff=0.75)
    guess = f" Did you mean “{place.removesuffix(access.namespace)}{near[0]}”?" if near else ""
    return f"There is no namespace “{place}”.{guess}"
