"""Whether a pod set may use a flavor at all: topology, taints and node labels."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from integrations.cluster.pods import PodSpec
from integrations.cluster.selectors import untolerated
from integrations.kueue.api import ClusterQueue, ResourceFlavor, ResourceGroup
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.requests import Demand
from integrations.kueue.releases import Trait


class Mismatch(NamedTuple):
    code: str
    detail: str = ""


def implies_topology(ledger: Ledger, queue: ClusterQueue) -> bool:
    """A queue whose flavors all have a topology places every pod set, asked or not."""
    flavors = [ledger.flavors.get(name) for name in queue.spec.flavor_names]
    return ledger.settings.has(Trait.IMPLIED_TOPOLOGY) and all(
        each and ledger.topologies.levels(each) for each in flavors
    )


def mismatch(ledger: Ledger, queue: ClusterQueue, group: ResourceGroup, name: str, demand: Demand) -> Mismatch | None:
    flavor, settings = ledger.flavors.get(name), ledger.settings
    if flavor is None:
        return Mismatch("flavor-missing")
    if settings.gate("TopologyAwareScheduling") and (found := _topology_mismatch(ledger, queue, group, flavor, demand)):
        return found
    added = flavor.spec.tolerations if settings.has(Trait.FLAVOR_TOLERATIONS) else ()
    if taints := untolerated(flavor.spec.node_taints, (*demand.spec.tolerations, *added)):
        return Mismatch("taint", str(taints[0]))
    keys: Collection[str] = flavor.spec.node_labels
    if not settings.has(Trait.AFFINITY_BY_OWN_KEYS):
        siblings = [ledger.flavors[each.name] for each in group.flavors if each.name in ledger.flavors]
        keys = {key for sibling in siblings for key in sibling.spec.node_labels}
    return _label_mismatch(demand.spec, flavor.spec.node_labels, keys)


def _topology_mismatch(
    ledger: Ledger, queue: ClusterQueue, group: ResourceGroup, flavor: ResourceFlavor, demand: Demand
) -> Mismatch | None:
    request, levels = demand.topology, ledger.topologies.levels(flavor)
    if not request.explicit:
        return Mismatch("topology-only") if levels and not implies_topology(ledger, queue) else None
    if not levels:
        quota_only = demand.on_node.keys().isdisjoint(group.covered_resources)
        allowed = quota_only and ledger.settings.has(Trait.QUOTA_ONLY_FLAVORS)
        return None if allowed else Mismatch("no-topology")
    wanted = (request.required, request.preferred, *(layer.topology for layer in request.slices))
    return next((Mismatch("topology-level", level) for level in wanted if level and level not in levels), None)


def _label_mismatch(spec: PodSpec, offered: Mapping[str, str], keys: Collection[str]) -> Mismatch | None:
    """Only the given label keys count. An affinity term left empty by that lets every flavor through."""
    for key, value in spec.node_selector.items():
        if key in keys and offered.get(key) != value:
            return Mismatch("selector", f"{key}={value}")
    terms = [[each for each in term.match_expressions if each.key in keys] for term in spec.required_terms]
    if terms and not any(all(each.matches(offered) for each in term) for term in terms):
        return Mismatch("affinity", next(str(each) for each in terms[0] if not each.matches(offered)))
    return None
