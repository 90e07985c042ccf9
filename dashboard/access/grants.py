"""A person's role and namespaces. They are worked out for every request, so a change takes effect at once."""

from collections.abc import Iterable
from typing import NamedTuple

from django.conf import settings
from django.db.models import Q, TextField, Value

from dashboard.access.scope import Scope
from dashboard.models import Grant, Member, Role, User


class Access(NamedTuple):
    namespace: str
    source: str  # "grant", "label" or "binding"
    through: str  # the group or user that the cluster names


def role_of(user: User) -> str:
    provider, groups = settings.PROVIDER, set(user.provider_groups)
    if user.role == Role.ADMIN or (provider and groups.intersection(provider.admin_groups)):
        return Role.ADMIN
    return Role.REVIEWER if provider and groups.intersection(provider.reviewer_groups) else user.role


def access_of(user: User) -> list[Access]:
    """In one query. Only the provider's names are matched against the cluster: a local name proves nothing there."""
    direct = Grant.objects.filter(user=user).values_list("namespace", Value("grant"), Value("", TextField()))
    provider, groups = settings.PROVIDER, user.provider_groups
    if provider is None or not user.identity:
        return sorted(map(Access._make, direct))
    named = Q(source="label", name__in=groups)
    if settings.CONVENTIONS.role_bindings:
        named |= Q(source="binding", kind="Group", name__in=[provider.group_prefix + group for group in groups])
        named |= Q(source="binding", kind="User", name=provider.user_prefix + user.identity)
    members = Member.objects.filter(named, cluster__name=settings.CLUSTER_NAME)
    return sorted(map(Access._make, direct.union(members.values_list("namespace", "source", "name"))))


def scope_for(role: str, namespaces: Iterable[str], submitters: Iterable[str] = ()) -> Scope:
    seen = None if role == Role.ADMIN else frozenset(namespaces)
    return Scope(seen, role == Role.REVIEWER, frozenset(submitters), settings.ADMIN_CONTACT, settings.SHOW_TEAMS)


def scope_of_user(user: User) -> Scope:
    """A label's value cannot hold an @, so a job may be marked with the part of an address before it."""
    names = {name.lower() for name in (str(user), user.email) if name}
    marks = {mark for name in names for mark in (name, name.partition("@")[0])}
    return scope_for(role_of(user), {each.namespace for each in access_of(user)}, marks - {""})
