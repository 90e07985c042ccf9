"""A cluster's queues and nodes with nothing running on them, and what a simulation leaves out of them."""

from dataclasses import replace

from integrations.cluster.objects import NODES, PODS
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue
from integrations.kueue.model.quota import Node
from integrations.kueue.model.remembered import Memories
from integrations.kueue.multikueue.api import CONTROLLER as MULTIKUEUE
from integrations.kueue.setup.understood import unknown_gates
from integrations.kueue.state import State
from integrations.kueue.waiting.caveats import unknown_queue_fields
from integrations.kueue.waiting.queued import Queueing

SHARING_NODES = "/topology"  # stands for all the trees that place pods on nodes, since they may take each other's


class Setup:
    """All that runs under one set-up can share."""

    def __init__(self, state: State) -> None:
        flavors = state.snapshot.items(api.FLAVORS)
        self._topology_flavors = {flavor.metadata.name for flavor in flavors if flavor.spec.topology_name}
        self._knows_nodes = bool(state.snapshot.items(NODES))
        self.state = _emptied(state, has_topology=bool(self._topology_flavors))
        if self._topology_flavors and not self._knows_nodes:
            self.state = _without_topology(self.state)
        self.empty = Queueing(self.state)
        self.memories: Memories = {}
        queues = self.empty.ledger.forest.queues
        self._roots_on_nodes = {
            queues[queue.metadata.name].root.name
            for queue in self.state.snapshot.items(api.CLUSTER_QUEUES)
            if self._knows_nodes and self._has_topology(queue)
        }

    def _has_topology(self, queue: ClusterQueue) -> bool:
        return not self._topology_flavors.isdisjoint(queue.spec.flavor_names)

    def shares_nodes(self, root: Node) -> bool:
        return root.name in self._roots_on_nodes

    def tree_of(self, namespace: str, local_queue: str) -> str:
        return self.tree_of_queue(self.state.local_queue_targets.get((namespace, local_queue), ""))

    def tree_of_queue(self, name: str) -> str:
        node = self.empty.ledger.forest.queues.get(name)
        if node is None:
            return ""
        if self.shares_nodes(node.root):
            return SHARING_NODES
        return f"cohort/{node.root.name}" if node.parent else f"queue/{name}"

    def unmodelled(self, queue_names: set[str]) -> list[str]:
        """The codes of what bears on jobs in these ClusterQueues, and is left out."""
        ledger = self.empty.ledger
        settings = self.state.settings
        queues = list(filter(None, map(self.state.cluster_queue, sorted(queue_names))))
        controllers = {ledger.check_controller(rule.name) for queue in queues for rule in queue.spec.checks}
        has_unknown_fields = any(
            unknown_queue_fields(self.state, queue, ledger.forest.queues[queue.metadata.name])
            or queue.spec.concurrent_admission_policy is not None
            for queue in queues
        )
        applies = {
            "admission-checks": controllers - {MULTIKUEUE},
            "multikueue": MULTIKUEUE in controllers,
            "pods-ready": settings.blocks_admission,
            "nodes-unknown": not self._knows_nodes and any(map(self._has_topology, queues)),
            "unknown-fields": has_unknown_fields or settings.config.unknown_fields or unknown_gates(settings),
            "unknown-release": not settings.release.supported or settings.release.predates_the_rules,
        }
        return [code for code, reason in applies.items() if reason]


def _emptied(state: State, *, has_topology: bool) -> State:
    """The state without its Workloads, nor their pods, which would take room on the nodes for ever."""
    snapshot = state.snapshot.with_keyed(api.WORKLOADS, {})
    if has_topology:
        workloads = state.snapshot.items(api.WORKLOADS)
        owners = filter(None, (state.ownership.owner_of(each.metadata) for each in workloads if each.reservation))
        managed = {pod.metadata.key for top in {owner.top for owner in owners} for pod in top.pods}
        others = {key: pod for key, pod in snapshot.source(PODS).items.items() if key not in managed}
        snapshot = snapshot.with_keyed(PODS, others)
    return state.with_snapshot(snapshot)


def _without_topology(state: State) -> State:
    gates = {**state.settings.set_gates, "TopologyAwareScheduling": False}
    settings = replace(state.settings, flag_gates=gates)
    return State(state.snapshot, state.now, replace(state.install, settings=settings))
