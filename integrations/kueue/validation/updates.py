"""What Kueue refuses, or lets pass, because an object of that name is already in the cluster."""

from collections.abc import Iterator
from typing import Any

from integrations.cluster.manifests import Manifest
from integrations.cluster.meta import Object
from integrations.cluster.selectors import HOSTNAME, Taint, Toleration
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kueue import api
from integrations.kueue.labels import GROUP
from integrations.kueue.releases import Span
from integrations.kueue.setup.config import Settings
from integrations.kueue.validation.dialects import Dialect
from integrations.kueue.validation.flavors import LEVEL_RULES
from integrations.kueue.validation.queue_rules import CHECK_ON_OTHER_FLAVOR
from integrations.problems import Problem
from integrations.validation.fields import Field
from integrations.validation.shapes import with_rules

# The releases in which each field of a flavor is fixed once the flavor has a topology.
_FIXED_BY_TOPOLOGY = {
    "topologyName": Span("0.10"),
    "nodeLabels": Span("0.10", before="0.20"),
    "tolerations": Span("0.10", before="0.20"),
    "nodeTaints": Span("0.10", before="0.17"),
}
_LEVELS_ABOVE_HOSTS_CHANGE = Span("0.20")  # in v1beta2
_STORED: dict[str, Resource[Any]] = {
    resource.kind: resource
    for resource in (api.CLUSTER_QUEUES, api.LOCAL_QUEUES, api.ADMISSION_CHECKS, api.FLAVORS, api.TOPOLOGIES)
}


def live_object(manifest: Manifest, snapshot: Snapshot, namespace: str) -> Object | None:
    """The object that a manifest would update, of the kinds for which that matters. `namespace` is the default."""
    resource = _STORED.get(manifest.kind) if manifest.group == GROUP else None
    if resource is None:
        return None
    metadata = Field(manifest.data)["metadata"]
    namespace = (metadata["namespace"].text or namespace) if resource is api.LOCAL_QUEUES else ""
    live: Object | None = snapshot.get(resource, metadata["name"].text, namespace)
    return live


def as_an_update(problems: list[Problem], manifest: Field, settings: Settings, live: Object) -> list[Problem]:
    """The problems of a manifest that updates `live`, given those that it has on its own."""
    dialect = Dialect(manifest["apiVersion"].text.rpartition("/")[2], settings.release)
    spec = manifest["spec"]
    changes: Iterator[Problem] = iter(())
    match live:
        case api.ClusterQueue():
            problems = _without_old_faults(problems, spec, live, settings)
            changes = _cluster_queue_changes(spec, live, dialect)
        case api.LocalQueue():
            changes = _changed_text(spec["clusterQueue"], live.spec.cluster_queue, "LocalQueue")
        case api.AdmissionCheck():
            changes = _changed_text(spec["controllerName"], live.spec.controller_name, "AdmissionCheck")
        case api.ResourceFlavor() if spec.is_set:  # the rules are on the spec, so removing all of it escapes them
            changes = _flavor_changes(spec, live.spec, dialect)
        case api.Topology():
            changes = _level_changes(spec["levels"], live.spec, dialect)
    return with_rules(problems, changes)


def _changed_text(field: Field, live: str, kind: str) -> Iterator[Problem]:
    """Such a field may be set where it was not, or be removed."""
    if field.text and live and field.text != live:
        yield field.refused("immutable", kind=kind, live=live)


def _cluster_queue_changes(spec: Field, live: api.ClusterQueue, dialect: Dialect) -> Iterator[Problem]:
    """A snapshot holds only whether a queue has a concurrentAdmissionPolicy, so a change within one is not seen."""
    policy = spec["concurrentAdmissionPolicy"]
    had_policy = live.spec.concurrent_admission_policy is not None
    if dialect.is_v1beta2 and policy.is_set != had_policy:
        yield policy.refused("immutable", kind="ClusterQueue", live="one" if had_policy else "none")


def _without_old_faults(
    problems: list[Problem], spec: Field, live: api.ClusterQueue, settings: Settings
) -> list[Problem]:
    """Kueue lets a check go on naming a flavor that the queue lacks, while neither it nor the flavors change."""
    flavors = {flavor["name"].text for group in spec["resourceGroups"].items() for flavor in group["flavors"].items()}
    if settings.gate("RejectUpdatesToCQWithInvalidOnFlavors") or flavors != set(live.spec.flavor_names):
        return problems
    live_checks = {check.name: set(check.on_flavors) for check in live.spec.checks}
    unchanged = {
        check.path
        for check in spec["admissionChecksStrategy"]["admissionChecks"].items()
        if live_checks.get(check["name"].text) == {flavor.text for flavor in check["onFlavors"].items()}
    }
    return [each for each in problems if not (each.rule == CHECK_ON_OTHER_FLAVOR and each.path[:-2] in unchanged)]


def _flavor_changes(spec: Field, live: api.FlavorSpec, dialect: Dialect) -> Iterator[Problem]:
    if not live.topology_name:
        return
    taints = [Taint(*_texts(taint, "key", "value", "effect")) for taint in spec["nodeTaints"].items()]
    tolerations = [
        Toleration(*_texts(toleration, "key", "operator", "value", "effect"))
        for toleration in spec["tolerations"].items()
    ]
    is_same = {
        "topologyName": spec["topologyName"].text == live.topology_name,
        "nodeLabels": spec["nodeLabels"].texts() == live.node_labels,
        "tolerations": tuple(tolerations) == live.tolerations,
        "nodeTaints": tuple(taints) == live.node_taints,
    }
    for name, span in _FIXED_BY_TOPOLOGY.items():
        if dialect.has(span) and not is_same[name]:
            yield spec[name].refused("fixed-by-topology", topology=live.topology_name)


def _texts(field: Field, *names: str) -> list[str]:
    return [field[name].text for name in names]


def _level_changes(levels: Field, live: api.TopologySpec, dialect: Dialect) -> Iterator[Problem]:
    written = [level["nodeLabel"].text for level in levels.items()]
    present = [level.node_label for level in live.levels]
    both_end_in_hosts = written[-1:] == present[-1:] == [HOSTNAME]
    may_change = both_end_in_hosts and dialect.is_v1beta2 and dialect.has(_LEVELS_ABOVE_HOSTS_CHANGE)
    if written and written != present and dialect.has(LEVEL_RULES) and not may_change:
        yield levels.refused("immutable", kind="Topology", live=present)
