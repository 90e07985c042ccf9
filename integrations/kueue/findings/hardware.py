"""The finding about quota that no nodes stand behind."""

from collections.abc import Iterator, Sequence
from typing import Any

from integrations.cluster.availability import KARPENTER_POOL_LABEL, is_autoscaled
from integrations.cluster.objects import NODES
from integrations.evidence import cases, named
from integrations.kueue import api
from integrations.kueue.jobs.frameworks import BY_NAME
from integrations.kueue.labels import PROVISIONING
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.topology import flavor_nodes
from integrations.report import Finding, Flavor, Job


def quota_beyond_nodes(ledger: Ledger, flavors: Sequence[Flavor], stalled: Sequence[Job]) -> Iterator[Finding]:
    """Finds flavors that have more quota than all their nodes can allocate, and are not known to grow on demand.

    A flavor that lacks only its unavailable nodes is left to `nodes-unavailable`.
    """
    snapshot = ledger.state.snapshot
    node_resources = {resource for node in snapshot.items(NODES) for resource in node.status.allocatable}
    excesses = {flavor.name: list(_excesses(flavor, node_resources)) for flavor in flavors}
    short = [flavor for flavor in flavors if excesses[flavor.name] and not _grows_on_demand(ledger, flavor)]
    if not short:
        return
    # Cluster Autoscaler marks no busy node, and a pool that it has emptied looks like a flavor with a wrong label.
    may_grow = _has_cluster_autoscaler(ledger) or not any(flavor.node_count for flavor in short)
    names = [flavor.name for flavor in short]
    without_nodes = {held.flavor for job in stalled if job.cause == "pods-unschedulable" for held in job.holds}
    yield Finding(
        "quota-exceeds-nodes",
        "note" if may_grow and without_nodes.isdisjoint(names) else "warning",
        facts=named(names),
        details=cases([excess for name in names for excess in excesses[name]]),
    )


def _excesses(flavor: Flavor, node_resources: set[str]) -> Iterator[dict[str, Any]]:
    """Yields each resource of which a flavor has more quota than its nodes can allocate."""
    if flavor.node_count is None:
        return
    for resource, quota in flavor.nominal.items():
        if flavor.node_count and resource not in node_resources:
            continue  # no node has any, so it may be a transformation's output or a device class
        allocatable = flavor.allocatable.get(resource, 0)
        if quota > allocatable:
            yield {
                "flavor": flavor.name,
                "resource": resource,
                "quota": quota,
                "nodes": flavor.node_count,
                "allocatable": allocatable,
                "unavailable": flavor.unavailable.get(resource, 0),
                "states": flavor.unavailable_nodes,
            }


def _grows_on_demand(ledger: Ledger, flavor: Flavor) -> bool:
    """Whether a ProvisioningRequest or an autoscaler is seen to add this flavor's nodes."""
    if KARPENTER_POOL_LABEL in flavor.labels or "joining" in flavor.unavailable_nodes:
        return True
    snapshot = ledger.state.snapshot
    if any(map(is_autoscaled, flavor_nodes(snapshot.items(NODES), ledger.flavors[flavor.name]))):
        return True
    return any(
        ledger.check_controller(rule.name) == PROVISIONING and flavor.name in (rule.on_flavors or _flavors_of(queue))
        for queue in snapshot.items(api.CLUSTER_QUEUES)
        for rule in queue.spec.checks
    )


def _flavors_of(queue: api.ClusterQueue) -> list[str]:
    return [flavor.name for group in queue.spec.resource_groups for flavor in group.flavors]


def _has_cluster_autoscaler(ledger: Ledger) -> bool:
    """Whether it runs in the cluster, under its usual name. Where a provider runs it, it cannot be seen."""
    deployments = ledger.state.snapshot.source(BY_NAME["deployment"].resource).metadata()
    return any("cluster-autoscaler" in deployment.name for deployment in deployments)
