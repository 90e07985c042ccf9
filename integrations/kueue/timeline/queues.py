"""The settings of Kueue's queues, cohorts and flavors. They are named as in v1beta2, whichever version was read."""

from collections.abc import Iterable, Iterator
from typing import Any

from integrations.cluster.field_sets import path_of
from integrations.cluster.quantity import NANO, to_amount, to_nanos
from integrations.cluster.selectors import LabelSelector, Requirement, Toleration
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.queue_parts import FairSharing
from integrations.timeline.inventory import Description, Inventory, Setting, of_kind
from integrations.timeline.records import Value

QUOTA_FIELDS = {"nominal": "nominalQuota", "borrowing_limit": "borrowingLimit", "lending_limit": "lendingLimit"}
_GROUPS = (path_of("spec", "resourceGroups"),)  # an atomic list


def queue_inventories(snapshot: Snapshot) -> list[Inventory[Any]]:
    return [
        *of_kind(snapshot, api.FLAVORS, _flavor),
        *of_kind(snapshot, api.COHORTS, _cohort),
        *of_kind(snapshot, api.CLUSTER_QUEUES, _cluster_queue),
        *of_kind(snapshot, api.LOCAL_QUEUES, _local_queue),
    ]


def _policy(field: str, code: str, value: Value, *, formerly: str = "", is_part: bool = False) -> Setting:
    """A field of the spec, with its name in older versions. An empty text is not set."""
    paths = tuple(path_of("spec", *name.split(".")) for name in (field, formerly) if name)
    return Setting("policy", f"spec.{field}", code, None if value == "" else value, paths, is_part)


def _cluster_queue(queue: api.ClusterQueue) -> Description:
    spec = queue.spec
    preemption = spec.preemption
    borrowing = preemption.borrow_within_cohort
    fungibility = spec.flavor_fungibility
    checks = _as_set(_check_text(rule.name, rule.on_flavors) for rule in spec.checks)
    settings = [
        *_quotas(spec.resource_groups),
        _policy("cohortName", "cohort", spec.parent_cohort, formerly="cohort"),
        _policy("namespaceSelector", "selector", selector_text(spec.namespace_selector), is_part=True),
        _policy("queueingStrategy", "strategy", spec.queueing_strategy),
        _policy("stopPolicy", "stop", spec.stop_policy or "None"),
        _policy("preemption.withinClusterQueue", "preempt-own", preemption.within_cluster_queue),
        _policy("preemption.reclaimWithinCohort", "reclaim", preemption.reclaim_within_cohort),
        _policy("preemption.borrowWithinCohort.policy", "preempt-to-borrow", borrowing.policy),
        _policy("preemption.borrowWithinCohort.maxPriorityThreshold", "threshold", borrowing.max_priority_threshold),
        _policy("flavorFungibility.whenCanBorrow", "when-can-borrow", _search(stops=fungibility.stops_to_borrow)),
        _policy("flavorFungibility.whenCanPreempt", "when-can-preempt", _search(stops=fungibility.stops_to_preempt)),
        _policy("flavorFungibility.preference", "preference", fungibility.preference),
        _policy("admissionChecksStrategy", "checks", checks, formerly="admissionChecks", is_part=True),
        _policy("admissionScope.admissionMode", "admission-mode", spec.admission_scope.admission_mode),
        _weight(spec.fair_sharing),
        _flavor_order(spec.resource_groups),
    ]
    return Description(settings, queue.metadata, queue=queue.metadata.name)


def _cohort(cohort: api.Cohort) -> Description:
    settings = [
        *_quotas(cohort.spec.resource_groups),
        _policy("parentName", "cohort", cohort.spec.parent_cohort, formerly="parent"),
        _weight(cohort.spec.fair_sharing),
    ]
    return Description(settings, cohort.metadata)


def _local_queue(queue: api.LocalQueue) -> Description:
    """Its ClusterQueue cannot be changed."""
    settings = [_policy("stopPolicy", "stop", queue.spec.stop_policy or "None"), _weight(queue.spec.fair_sharing)]
    return Description(settings, queue.metadata, queue=queue.spec.cluster_queue)


def _flavor(flavor: api.ResourceFlavor) -> Description:
    spec = flavor.spec
    labels = _as_set(f"{key}={value}" for key, value in spec.node_labels.items())
    settings = [
        _policy("nodeLabels", "node-labels", labels, is_part=True),
        _policy("nodeTaints", "node-taints", _as_set(map(str, spec.node_taints)), is_part=True),
        _policy("tolerations", "tolerations", _as_set(map(_toleration_text, spec.tolerations)), is_part=True),
        _policy("topologyName", "topology", spec.topology_name),
    ]
    return Description(settings, flavor.metadata)


def _quotas(groups: Iterable[api.ResourceGroup]) -> Iterator[Setting]:
    for group in groups:
        for flavor in group.flavors:
            for resource in flavor.resources:
                yield from _amounts(flavor.name, resource)


def _amounts(flavor: str, resource: api.ResourceQuota) -> Iterator[Setting]:
    quantities = (resource.nominal_quota, resource.borrowing_limit, resource.lending_limit)
    for code, quantity in zip(QUOTA_FIELDS, quantities, strict=True):
        if quantity is not None:
            field = quota_field(flavor, resource.name, code)
            amount = to_amount(resource.name, quantity)
            yield Setting("quota", field, code, amount, _GROUPS, is_part=True, flavor=flavor, resource=resource.name)


def quota_field(flavor: str, resource: str, code: str) -> str:
    """An amount goes by the names of its flavor and resource, and not by their places, which a reordering changes."""
    return f"spec.resourceGroups.flavors[{flavor}].resources[{resource}].{QUOTA_FIELDS[code]}"


def _flavor_order(groups: Iterable[api.ResourceGroup]) -> Setting:
    """Flavors are tried in order. The order of groups, and of resources, means nothing."""
    orders = sorted(", ".join(flavor.name for flavor in group.flavors) for group in groups if len(group.flavors) > 1)
    order = "; ".join(orders) or None
    return Setting("policy", "spec.resourceGroups.flavors", "flavor-order", order, _GROUPS, is_part=True)


def _weight(fair_sharing: FairSharing) -> Setting:
    nanos = to_nanos(fair_sharing.weight)
    return _policy("fairSharing.weight", "weight", nanos / NANO if nanos % NANO else nanos // NANO)


def _search(*, stops: bool) -> str:
    """v1beta1 has Borrow and Preempt for the first."""
    return "MayStopSearch" if stops else "TryNextFlavor"


def selector_text(selector: LabelSelector | None) -> str | None:
    if selector is None:
        return None
    requirements = (Requirement(each.key, each.operator, tuple(sorted(each.values))) for each in selector.requirements)
    return _as_set(map(str, requirements)) or "everything"


def _check_text(name: str, flavors: Iterable[str]) -> str:
    on_flavors = " and ".join(sorted(flavors))
    return f"{name} on {on_flavors}" if on_flavors else name


def _toleration_text(toleration: Toleration) -> str:
    value = "" if toleration.operator == "Exists" else f"={toleration.value}"
    effect = f":{toleration.effect}" if toleration.effect else ""
    return f"{toleration.key or '*'}{value}{effect}"


def _as_set(texts: Iterable[str]) -> str:
    return ", ".join(sorted(set(texts)))
