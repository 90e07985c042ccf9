"""The report's flavors: the quota given out on each, and the nodes behind it."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from integrations.cluster.availability import is_available, state_of
from integrations.cluster.objects import NODES, PODS, Node
from integrations.cluster.pod_room import pod_usage
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import Usage
from integrations.kueue.model.topology import flavor_nodes
from integrations.report import Domain, Flavor


def flavor_rows(ledger: Ledger) -> list[Flavor]:
    snapshot = ledger.state.snapshot
    queues = ledger.forest.queues.values()
    nominal = _sum_by_flavor([node.nominal for node in (*queues, *ledger.forest.cohorts.values())])
    used = _sum_by_flavor([queue.usage for queue in queues])
    running = pod_usage(snapshot.items(PODS)) if snapshot.source(PODS).known else None
    rows = []
    for name, flavor in sorted(ledger.flavors.items()):
        nodes = flavor_nodes(snapshot.items(NODES), flavor)
        levels = ledger.topologies.levels(flavor)
        resources = list(nominal[name])
        machines = [_measured(node, resources, running or {}) for node in nodes]
        unavailable = [machine for machine in machines if not is_available(machine.node)]
        states = Counter(state_of(machine.node, ledger.state.clock) for machine in unavailable)
        rows.append(
            Flavor(
                name=name,
                nominal=nominal[name],
                used=used[name],
                labels=flavor.spec.node_labels,
                taints=tuple(map(str, flavor.spec.node_taints)),
                node_count=len(nodes) if snapshot.complete(NODES) else None,
                allocatable=_total([machine.allocatable for machine in machines], resources),
                levels=levels,
                domains=() if running is None else tuple(_domains(levels, machines, resources)),
                unavailable=_total([machine.allocatable for machine in unavailable], resources) if unavailable else {},
                unavailable_nodes=dict(sorted(states.items())),
            )
        )
    return rows


def _sum_by_flavor(usages: list[Usage]) -> defaultdict[str, Amounts]:
    totals: defaultdict[str, Amounts] = defaultdict(dict)
    for usage in usages:
        for (flavor, resource), amount in usage.items():
            add_into(totals[flavor], {resource: amount})
    return totals


class _Machine(NamedTuple):
    """A node, with how much it has of each of a flavor's resources."""

    node: Node
    allocatable: list[int]
    free: list[int]  # a node that takes no pods has nothing free


def _measured(node: Node, resources: list[str], running: dict[str, Amounts]) -> _Machine:
    has = amounts_of(node.status.allocatable)
    taken = running.get(node.metadata.name, {})
    allocatable = [has.get(resource, 0) for resource in resources]
    if not is_available(node):
        return _Machine(node, allocatable, [0] * len(resources))
    return _Machine(node, allocatable, [max(0, has.get(name, 0) - taken.get(name, 0)) for name in resources])


def _domains(levels: tuple[str, ...], machines: list[_Machine], resources: list[str]) -> Iterator[Domain]:
    """The domains at each level of a flavor's topology, then each of its nodes."""
    above_hosts = [level for level in levels if level != HOSTNAME]
    for depth, level in enumerate([*above_hosts, "node"], 1):
        groups = _by_name(machines) if level == "node" else _by_labels(machines, above_hosts[:depth])
        for name in sorted(groups):
            members = groups[name]
            yield Domain(
                level=level,
                name=name,
                nodes=len(members),
                allocatable=_total([member.allocatable for member in members], resources),
                free=_total([member.free for member in members], resources),
            )


def _by_name(machines: list[_Machine]) -> dict[str, list[_Machine]]:
    return {machine.node.metadata.name: [machine] for machine in machines}


def _by_labels(machines: list[_Machine], keys: list[str]) -> dict[str, list[_Machine]]:
    """Group nodes under names such as "block-1/rack-2". A node that lacks one of the labels is left out."""
    groups = defaultdict(list)
    for machine in machines:
        values = [machine.node.metadata.labels.get(key, "") for key in keys]
        if all(values):
            groups["/".join(values)].append(machine)
    return groups


def _total(rows: list[list[int]], resources: list[str]) -> Amounts:
    """Add up rows that each have an amount for each of these resources."""
    return {resource: sum([row[column] for row in rows]) for column, resource in enumerate(resources)}
