"""What a new job's pods need in order to get one flavor."""

from collections.abc import Collection

from integrations.cluster.objects import NODES
from integrations.cluster.selectors import Taint, Toleration, untolerated
from integrations.kueue.api import ClusterQueue, ResourceFlavor
from integrations.kueue.model.matching import implies_topology
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.releases import Trait
from integrations.kueue.whatif.forecast import Forecaster
from integrations.room import Steering


def steering_to(
    forecaster: Forecaster, queue: ClusterQueue, flavor: ResourceFlavor, resources: Collection[str]
) -> Steering:
    """The flavor's node labels, and tolerations for its taints.

    Of its nodes' other taints, only one that is named after a resource that the pods ask for is theirs to tolerate.
    """
    ledger = forecaster.ledger
    nodes = flavor_nodes(forecaster.state.snapshot.items(NODES), flavor)
    for_resources = [taint for node in nodes for taint in node.spec.taints if taint.key in resources]
    added_by_kueue = flavor.spec.tolerations if ledger.settings.has(Trait.FLAVOR_TOLERATIONS) else ()
    taints = untolerated((*flavor.spec.node_taints, *for_resources), added_by_kueue)
    levels = ledger.topologies.levels(flavor)
    return Steering(
        node_selector=flavor.spec.node_labels,
        tolerations=tuple(dict.fromkeys(map(_toleration_for, taints))),
        topology_level=levels[0] if levels and not implies_topology(ledger, queue) else "",
    )


def _toleration_for(taint: Taint) -> Toleration:
    return Toleration(taint.key, "Equal" if taint.value else "Exists", taint.value, taint.effect)
