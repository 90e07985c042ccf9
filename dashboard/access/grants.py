"""A person's role and namespaces. They are worked out for every request, so a change takes effect at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, TextField, Value

from dashboard.access.scope import Scope
from dashboard.models import Cluster, Grant, Member, Role, User
from integrations.cluster.meta import NAMESPACE_NAME


class Access(NamedTuple):
    namespace: str  # as in `Rights`
    source: str  # "grant", "label" or "binding"
    through: str  # the group or user that the cluster names


@dataclass(frozen=True)
class Rights:
    """Namespaces are written CLUSTER/NAME, or */NAME for every cluster.

    A name alone is in the cluster that there was before there were several, so adding one widens no grant.
    """

    role: str
    namespaces: Iterable[str] = ()
    submitters: frozenset[str] = frozenset()

    def scope(self, cluster: str) -> Scope:
        places = (each.rpartition("/") for each in self.namespaces)
        own = frozenset(name for where, _, name in places if (where or settings.CLUSTER_NAME) in ("*", cluster))
        seen = None if self.role == Role.ADMIN else own
        return Scope(seen, self.role == Role.REVIEWER, self.submitters, settings.ADMIN_CONTACT, settings.SHOW_TEAMS)

    def sees(self, cluster: str) -> bool:
        scope = self.scope(cluster)
        return scope.sees_jobs or scope.reviews


def role_of(user: User) -> str:
    provider, groups = settings.PROVIDER, set(user.provider_groups)
    if user.role == Role.ADMIN or (provider and groups.intersection(provider.admin_groups)):
        return Role.ADMIN
    return Role.REVIEWER if provider and groups.intersection(provider.reviewer_groups) else user.role


def access_of(user: User) -> list[Access]:
    """In one query. Only the provider's names are matched against a cluster: a local name proves nothing there."""
    blanks = {name: Value("", TextField()) for name in ("through", "place")}
    found = Grant.objects.filter(user=user).annotate(**blanks).values_list("namespace", Value("grant"), *blanks)
    provider, groups = settings.PROVIDER, user.provider_groups
    if provider and user.identity:
        named = Q(source="label", name__in=groups)
        if settings.CONVENTIONS.role_bindings:
            named |= Q(source="binding", kind="Group", name__in=[provider.group_prefix + group for group in groups])
            named |= Q(source="binding", kind="User", name=provider.user_prefix + user.identity)
        members = Member.objects.filter(named, cluster__name__in=list(settings.CLUSTERS))
        found = found.union(members.values_list("namespace", "source", "name", "cluster__name"))
    alone = list(settings.CLUSTERS) == [settings.CLUSTER_NAME]
    return sorted(
        Access(f"{cluster}/{namespace}" if cluster and not alone else namespace, source, through)
        for namespace, source, through, cluster in found
    )


def rights_of(user: User) -> Rights:
    """A label's value cannot hold an @, so a job may be marked with the part of an address before it."""
    names = {name.lower() for name in (str(user), user.email) if name}
    marks = {mark for name in names for mark in (name, name.partition("@")[0])}
    return Rights(role_of(user), {each.namespace for each in access_of(user)}, frozenset(marks - {""}))


def fault_in(place: str) -> str:
    """Why this cannot be granted, if it cannot."""
    cluster, _, namespace = place.rpartition("/")
    if not NAMESPACE_NAME.fullmatch(namespace) or place.startswith("/"):
        return f"“{place[:70]}” is not a namespace's name."
    if not cluster and (len(settings.CLUSTERS) > 1 or settings.CLUSTER_NAME not in settings.CLUSTERS):
        return f"Say in which cluster, like {next(iter(settings.CLUSTERS))}/{namespace}, or */{namespace} for all."
    if cluster not in ("", "*", *settings.CLUSTERS) and not Cluster.objects.filter(name=cluster).exists():
        return f"There is no cluster “{cluster[:70]}”."
    return ""
