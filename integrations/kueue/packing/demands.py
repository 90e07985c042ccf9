"""A Workload's pod sets as pods to pack, on the flavors that it has or could get."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from integrations.kueue.api import ResourceFlavor
from integrations.kueue.model.assignment import Assignment
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.placement import PodSetGroup
from integrations.kueue.model.requests import Demand, Member
from integrations.packing.space import AlikePods


def pods_on(
    demand: Demand, pods: int, flavors: Sequence[ResourceFlavor], labels: Mapping[str, str] | None = None
) -> AlikePods:
    """A pod set's pods once Kueue has added its flavors' labels and tolerations, and with any further `labels`."""
    selector = dict(demand.spec.node_selector)
    tolerations = demand.spec.tolerations
    for flavor in flavors:
        selector |= flavor.spec.node_labels
        tolerations += flavor.spec.tolerations
    spec = replace(demand.spec, node_selector={**selector, **(labels or {})}, tolerations=tolerations)
    request = {resource: amount for resource, amount in demand.on_node.items() if resource not in demand.from_devices}
    return AlikePods(spec, request, pods)


def pods_of_groups(groups: Sequence[PodSetGroup]) -> list[AlikePods]:
    return [pods_on(demand, pods, [group.flavor]) for group in groups for demand, pods in group.members if pods]


def pods_of_assignment(ledger: Ledger, applicant: Applicant, assignment: Assignment) -> list[AlikePods]:
    groups = []
    for demand, pods in zip(applicant.shape.demands, assignment.counts, strict=True):
        flavors = [ledger.flavors[name] for name in sorted(set(assignment.flavors_of(demand).values()))]
        groups.append(pods_on(demand, pods, flavors))
    return groups


def placed_groups(ledger: Ledger, holder: Holder) -> list[PodSetGroup]:
    """The pod sets of an admitted Workload that Kueue placed, as it would place them again on the same flavors."""
    admission = holder.workload.status.admission
    demands = {demand.name: demand for demand in ledger.requests.shape(holder.workload).demands}
    groups: dict[str | int, PodSetGroup] = {}
    for index, assigned in enumerate(admission.pod_set_assignments if admission else ()):
        flavor = ledger.topology_flavor(assigned)
        demand = demands.get(assigned.name)
        if not (assigned.topology_assignment and flavor and demand):
            continue
        pods = demand.count if assigned.count is None else min(demand.count, assigned.count)
        levels = ledger.topologies.levels(flavor)
        if pods and all(level in levels for level in demand.topology.named_levels):
            key = demand.topology.pod_set_group_name or index
            groups.setdefault(key, PodSetGroup(flavor, [])).members.append(Member(demand, pods))
    return list(groups.values())
