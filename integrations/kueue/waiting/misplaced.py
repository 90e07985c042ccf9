"""Admitted pods that get no node because of what Kueue chose for them: a flavor, a domain, or quota with no nodes."""

from collections.abc import Callable
from functools import cached_property
from itertools import combinations

from integrations.cluster.objects import NODES, Node
from integrations.cluster.pods import Pod, PodSpec, request_amounts
from integrations.cluster.quantity import amounts_of
from integrations.cluster.selectors import HOSTNAME, untolerated
from integrations.kueue.api import Admission, ClusterQueue, ResourceFlavor, ResourceGroup, Workload
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.matching import mismatch
from integrations.kueue.model.quota import Key, Usage
from integrations.kueue.model.requests import Demand
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.waiting.unschedulable import NodeChecks, NoNode

# The variants that say that the selected nodes are of the wrong sort, and not merely busy.
_WRONG_NODES = ("no-node", "taint", "too-big", "none-has")
# What each variant becomes for a pod that may use only the one domain which Kueue chose, whatever the others have.
_WHEN_TIED = {
    "": "tied-refused",
    "no-node": "tied-closed",
    "closed": "tied-closed",
    "taint": "tied-closed",
    "full": "tied-full",
    "fragmented": "tied-full",
}


def conflicting_key(first: ResourceFlavor, second: ResourceFlavor) -> str:
    """A node label to which the two flavors give different values, or "" if there is none."""
    others = second.spec.node_labels
    return min((key for key, value in first.spec.node_labels.items() if others.get(key, value) != value), default="")


class Misplacements:
    """Traces what the nodes say of an unschedulable pod back to its Workload's admission."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._checks = NodeChecks(ledger.state.snapshot)
        self._nodes: dict[str, list[Node]] = {}  # by flavor

    def explain(self, pod: Pod, workload: Workload, admission: Admission) -> NoNode:
        """Why a pod gets no node. The admission may give a closer reason than the nodes do."""
        no_node = self._checks.why_no_node(pod)
        if no_node.variant in _WRONG_NODES and (conflict := self._conflicting_flavors(admission)):
            return conflict
        if no_node.variant == "no-node" and (wrong_flavor := self._wrong_flavor(workload, admission)):
            return wrong_flavor
        level = self._level_tied_at(pod, admission)
        if no_node.variant == "taint" and self._is_placed_above_hosts(admission):
            return NoNode("tainted-domain", no_node.facts)
        if level and no_node.variant in _WHEN_TIED:
            return NoNode(_WHEN_TIED[no_node.variant], {**no_node.facts, "level": level})
        if no_node.variant not in ("full", "fragmented"):
            return no_node
        resource = str(no_node.facts["resource"])
        facts = no_node.facts | self._idle_flavor(resource, pod, workload, admission)
        unbacked = self._unbacked(resource, admission, facts) if no_node.variant == "full" else None
        return unbacked or NoNode(no_node.variant, facts)

    def _nodes_of(self, flavor: ResourceFlavor) -> list[Node]:
        name = flavor.metadata.name
        if name not in self._nodes:
            self._nodes[name] = flavor_nodes(self._ledger.state.snapshot.items(NODES), flavor)
        return self._nodes[name]

    def _conflicting_flavors(self, admission: Admission) -> NoNode | None:
        """The reason for a pod set with two flavors that no node has both of. Kueue merges their labels unchecked."""
        flavors = self._ledger.flavors
        for assigned in admission.pod_set_assignments:
            names = sorted(flavors.keys() & assigned.flavors.values())
            for first, second in combinations(names, 2):
                if key := conflicting_key(flavors[first], flavors[second]):
                    return NoNode("flavors-conflict", {"names": [first, second], "key": key})
                if self._are_disjoint(flavors[first], flavors[second]):
                    return NoNode("flavors-disjoint", {"names": [first, second]})
        return None

    def _are_disjoint(self, first: ResourceFlavor, second: ResourceFlavor) -> bool:
        """Whether each flavor has nodes, and none is the other's. An empty one may be waiting for an autoscaler."""
        nodes = self._nodes_of(first)
        return bool(nodes and self._nodes_of(second)) and not flavor_nodes(nodes, second)

    def _lowest_levels(self, admission: Admission) -> list[str]:
        """The lowest level of each topology in which Kueue has placed a pod set."""
        placed = [assigned for assigned in admission.pod_set_assignments if assigned.topology_assignment]
        flavors = (self._ledger.flavors.get(name) for assigned in placed for name in assigned.flavors.values())
        levels = (self._ledger.topologies.levels(flavor) for flavor in flavors if flavor)
        return [labels[-1] for labels in levels if labels]

    def _is_placed_above_hosts(self, admission: Admission) -> bool:
        """Whether Kueue chose a domain in a topology with no host level, where it does not look at single nodes."""
        return any(level != HOSTNAME for level in self._lowest_levels(admission))

    def _level_tied_at(self, pod: Pod, admission: Admission) -> str:
        """The level of the one domain that Kueue has written into a pod's selector, or "" if it has written none."""
        return next((level for level in self._lowest_levels(admission) if level in pod.spec.node_selector), "")

    def _idle_flavor(self, resource: str, pod: Pod, workload: Workload, admission: Admission) -> dict[str, object]:
        """Facts on another flavor of the queue that has both quota and a node for the pod. Empty if none has."""
        queue = self._ledger.state.cluster_queue(admission.cluster_queue)
        request = request_amounts(pod.spec)
        demand = next((each for each in self._ledger.requests.shape(workload).demands if each.on_node == request), None)
        if queue is None or demand is None:
            return {}
        available = self._ledger.forest.queues[queue.metadata.name].available
        for group in queue.spec.resource_groups:
            names = [flavor.name for flavor in group.flavors] if resource in group.covered_resources else []
            for name in names:
                nodes = self._nodes_for(queue, group, name, demand) if _has_room(available, group, name, demand) else []
                if self._checks.have_room(nodes, request):
                    return {"idle_flavor": name}
        return {}

    def _unbacked(self, resource: str, admission: Admission, facts: dict[str, object]) -> NoNode | None:
        """The reason for full nodes, if jobs hold more of a flavor's quota than all its nodes have."""
        for assigned in admission.pod_set_assignments:
            flavor = self._ledger.flavors.get(assigned.flavors.get(resource, ""))
            if flavor is None:
                continue
            name = flavor.metadata.name
            capacity = sum(amounts_of(node.status.allocatable).get(resource, 0) for node in self._nodes_of(flavor))
            if self._reserved.get((name, resource), 0) > capacity:
                return NoNode("unbacked", {**facts, "flavor": name, "bound": capacity})
        return None

    @cached_property
    def _reserved(self) -> Usage:
        """The quota that is held in all queues together."""
        total: Usage = {}
        for queue in self._ledger.forest.queues.values():
            for key, amount in queue.usage.items():
                total[key] = total.get(key, 0) + amount
        return total

    def _wrong_flavor(self, workload: Workload, admission: Admission) -> NoNode | None:
        """The reason for a pod set that selects by a label which Kueue ignored, as its flavor does not name it."""
        queue = self._ledger.state.cluster_queue(admission.cluster_queue)
        if queue is None:
            return None
        assigned_to = {assigned.name: assigned.flavors.values() for assigned in admission.pod_set_assignments}
        for demand in self._ledger.requests.shape(workload).demands:
            for name in sorted(set(assigned_to.get(demand.name, ()))):
                flavor = self._ledger.flavors.get(name)
                if flavor and (keys := self._ignored_keys(demand.spec, flavor)):
                    facts = {"flavor": name, "keys": keys, **self._other_flavor(queue, demand, name)}
                    return NoNode("other-flavor", facts) if "other" in facts else None
        return None

    def _ignored_keys(self, spec: PodSpec, flavor: ResourceFlavor) -> list[str]:
        """The label keys, unknown to the flavor, by which the pods rule out every one of its nodes."""
        nodes = self._nodes_of(flavor)
        if not nodes or any(spec.selects(node.metadata.name, node.metadata.labels) for node in nodes):
            return []
        unmet: set[str] = set()
        for node in nodes:
            labels = node.metadata.labels
            unmet.update(key for key, value in spec.node_selector.items() if labels.get(key) != value)
            for term in spec.required_terms:
                unmet.update(wanted.key for wanted in term.match_expressions if not wanted.matches(labels))
        return sorted(unmet - flavor.spec.node_labels.keys())

    def _other_flavor(self, queue: ClusterQueue, demand: Demand, chosen: str) -> dict[str, object]:
        """Facts on a flavor beside the chosen one that would do, and has quota free if any has. Empty if none would."""
        node = self._ledger.forest.queues[queue.metadata.name]
        has_quota = {}
        for group in queue.spec.resource_groups:
            names = [flavor.name for flavor in group.flavors]
            if chosen not in names:
                continue
            for name in names:
                if _has_room(node.potential, group, name, demand) and self._nodes_for(queue, group, name, demand):
                    has_quota[name] = _has_room(node.available, group, name, demand)
        if not has_quota:
            return {}
        best = max(has_quota, key=has_quota.__getitem__)
        return {"other": best, "other_has_quota": has_quota[best]}

    def _nodes_for(self, queue: ClusterQueue, group: ResourceGroup, name: str, demand: Demand) -> list[Node]:
        """The named flavor's nodes that would take a pod set's pods. None do if Kueue would not give it that flavor."""
        if name not in self._ledger.flavors or mismatch(self._ledger, queue, group, name, demand):
            return []
        flavor = self._ledger.flavors[name]
        tolerations = (*demand.spec.tolerations, *flavor.spec.tolerations)
        return [
            node
            for node in self._nodes_of(flavor)
            if node.schedulable
            and demand.spec.selects(node.metadata.name, node.metadata.labels)
            and not untolerated(node.spec.taints, tolerations)
        ]


def _has_room(room: Callable[[Key], int], group: ResourceGroup, flavor: str, demand: Demand) -> bool:
    """Whether all that a pod set asks of a resource group is within the room on one flavor."""
    asked = demand.total()
    return all(asked.get(resource, 0) <= room((flavor, resource)) for resource in group.covered_resources)
