"""Who may do what, worked out from RBAC objects rather than by one access review for each namespace."""

from collections.abc import Iterator

from integrations.cluster.meta import Object, Record
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.snapshot import Resource, Snapshot

_RBAC = "rbac.authorization.k8s.io"


class PolicyRule(Record, frozen=True):
    verbs: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()
    resource_names: tuple[str, ...] = ()


class Role(Object, frozen=True):
    """Or a ClusterRole, whose aggregated rules Kubernetes has already written out."""

    rules: tuple[PolicyRule, ...] = ()

    def lets_list(self, group: str, plural: str) -> bool:
        return any(
            not rule.resource_names
            and all(
                {value, "*"} & set(given)
                for value, given in (("list", rule.verbs), (group, rule.api_groups), (plural, rule.resources))
            )
            for rule in self.rules
        )


class Subject(Record, frozen=True):
    """Also a roleRef."""

    kind: str = ""
    name: str = ""


class Binding(Object, frozen=True):
    role_ref: Subject = Subject()
    subjects: tuple[Subject, ...] = ()


ROLES = Resource("Role", _RBAC, "roles", Role, watched=True)
CLUSTER_ROLES = Resource("ClusterRole", _RBAC, "clusterroles", Role, watched=True)
BINDINGS = Resource("RoleBinding", _RBAC, "rolebindings", Binding, watched=True)
CLUSTER_BINDINGS = Resource("ClusterRoleBinding", _RBAC, "clusterrolebindings", Binding, watched=True)
RBAC_RESOURCES = (ROLES, CLUSTER_ROLES, BINDINGS, CLUSTER_BINDINGS)


def who_may_list(snapshot: Snapshot, group: str, plural: str) -> Iterator[tuple[str, Subject]]:
    """Each namespace with each user or group. Access is not given on old data: a kind that failed to read gives none.

    Names under system: are Kubernetes' own, and no identity provider may claim them.
    """
    for resource in (BINDINGS, CLUSTER_BINDINGS):
        for binding in () if snapshot.source(resource).error else snapshot.items(resource):
            namespace, roles = (
                binding.metadata.namespace,
                ROLES if binding.role_ref.kind == ROLES.kind else CLUSTER_ROLES,
            )
            role = snapshot.get(roles, binding.role_ref.name, namespace if roles is ROLES else "")
            if role and not snapshot.source(roles).error and role.lets_list(group, plural):
                people = [
                    each
                    for each in binding.subjects
                    if each.kind in ("User", "Group") and not each.name.startswith("system:")
                ]
                for name in [namespace] if resource is BINDINGS else snapshot.source(NAMESPACES).items:
                    yield from ((name, subject) for subject in people)
