"""The nodes that could take a probe's pods."""

from dataclasses import dataclass

from integrations.cluster.objects import NODES
from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.quantity import Amounts, to_amount
from integrations.kueue.model.nodes import Host
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.room.probes import Probes


@dataclass(frozen=True)
class Pool:
    """What each of those nodes has free, and what it has in all."""

    free: list[Amounts]
    idle: list[Amounts]
    # Why the nodes that are there set no limit: "unread", "delegated", "provisioned" or "devices".
    unchecked: str = ""
    is_absent: bool = False  # no node has the resource, as in a pool that an autoscaler grows from zero

    @property
    def is_known(self) -> bool:
        return not (self.unchecked or self.is_absent)


def pool_of(probes: Probes) -> Pool:
    forecaster = probes.forecaster
    resource = probes.resource
    if reason := _why_unchecked(probes):
        return Pool([], [], unchecked=reason)
    installed = flavor_nodes(forecaster.state.snapshot.items(NODES), probes.flavor)
    if not any(to_amount(resource, node.status.allocatable.get(resource, 0)) for node in installed):
        return Pool([], [], is_absent=True)
    smallest_pod = probes.demand(1)
    hosts = _within_topology(probes, forecaster.node_room.hosts_for(smallest_pod, probes.flavor.spec))
    return Pool(
        free=[host.free for host in hosts if pods_that_fit(host.free, smallest_pod.on_node)],
        idle=[host.allocatable for host in hosts],
    )


def _why_unchecked(probes: Probes) -> str:
    forecaster = probes.forecaster
    if MultiKueue(forecaster.state).delegates(probes.queue):
        return "delegated"
    for rule in probes.queue.spec.checks:
        applies = not rule.on_flavors or probes.flavor.metadata.name in rule.on_flavors
        if applies and forecaster.ledger.check_controller(rule.name).endswith("/provisioning-request"):
            return "provisioned"
    if not forecaster.node_room.is_known:
        return "unread"
    return "devices" if probes.demand(1).from_devices else ""


def _within_topology(probes: Probes, hosts: list[Host]) -> list[Host]:
    """Under a topology: the hosts that are in it, with no more free than Kueue has left in their lowest domains."""
    ledger = probes.forecaster.ledger
    if not ledger.topologies.levels(probes.flavor):
        return hosts
    tree = ledger.topologies.tree(probes.flavor)
    vacancies = ledger.occupancy.vacancies(tree)
    unassigned = {node.metadata.name: vacancies.free_in(leaf) for leaf in tree.leaves for node in leaf.nodes}
    return [host._replace(free=_least(host.free, unassigned[host.name])) for host in hosts if host.name in unassigned]


def _least(first: Amounts, second: Amounts) -> Amounts:
    return {resource: min(amount, second.get(resource, 0)) for resource, amount in first.items()}
