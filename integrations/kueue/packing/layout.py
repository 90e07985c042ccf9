"""The pods on the nodes, with what Kueue knows: which are one Workload, and where it places those of a topology."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property
from itertools import chain

from integrations.cluster.objects import NODES
from integrations.cluster.pod_room import pod_usage
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import add_into
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api, labels
from integrations.kueue.api import Workload
from integrations.kueue.jobs.ownership import group_name
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.occupancy import is_placed_by_kueue
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.model.requests import Demand
from integrations.kueue.model.topology import Domain, LeafId, NoRoom, Placement
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.packing.demands import (
    placed_groups,
    pods_of_groups,
    pods_on,
)
from integrations.kueue.packing.empty_nodes import EmptyNodes
from integrations.kueue.packing.puzzles import failing_placements, topology_puzzle
from integrations.kueue.state import State
from integrations.node_answers import flavor_awaited
from integrations.packing.layout import Gang, Layout, Recovery, Shortage
from integrations.packing.space import AlikePods, ByNode, NodeSpace
from integrations.progress import checkpoint
from integrations.report import Job, Ref


class KueueLayout(Layout):
    """It keeps two counts in step: what pods take from nodes, and what Kueue takes to be used in each topology."""

    def __init__(self, state: State) -> None:
        super().__init__(state.snapshot, state.ownership)
        self._state = state
        self._ledger = Ledger(state)
        self._holders: dict[Gang, Holder] = {}  # filled with `gangs`

    @cached_property
    def space(self) -> NodeSpace:
        space = NodeSpace(self.snapshot.items(NODES), self.running)
        for gang in self.gangs:
            if not gang.pods:
                space.use(gang.usage)
        return space

    @cached_property
    def gangs(self) -> list[Gang]:
        """One for each Workload that holds quota, and then those of the other pods."""
        ownership = self._state.ownership
        unclaimed = {pod.metadata.uid: pod for pod in self.running}
        for holder in chain.from_iterable(self._ledger.holders.values()):
            uids = [pod.metadata.uid for pod in ownership.pods_of(holder.workload)]
            pods = [unclaimed.pop(uid) for uid in uids if uid in unclaimed]
            if pods or holder.placement:
                gang = Gang(ownership.ref_of(holder.workload.metadata), pods, is_queued=True)
                self._holders[gang] = holder
                if not pods:  # they are about to come to the nodes that Kueue chose
                    gang.usage = self._on_nodes(holder.placement)
        return [*self._holders, *self._gangs_of(unclaimed.values())]

    @cached_property
    def _leaves(self) -> dict[LeafId, Domain]:
        topologies = self._ledger.topologies
        trees = [topologies.tree(flavor) for flavor in self._ledger.flavors.values() if topologies.levels(flavor)]
        return {leaf.leaf_id: leaf for tree in trees for leaf in tree.leaves}

    @cached_property
    def _leaves_by_node(self) -> dict[str, list[LeafId]]:
        by_node = defaultdict(list)
        for leaf_id, leaf in self._leaves.items():
            for node in leaf.nodes:
                by_node[node.metadata.name].append(leaf_id)
        return dict(by_node)

    def _in_leaves(self, usage: ByNode) -> Placement:
        placement: Placement = {}
        for node, amounts in usage.items():
            for leaf_id in self._leaves_by_node.get(node, ()):
                add_into(placement.setdefault(leaf_id, {}), amounts)
        return placement

    def _on_nodes(self, placement: Placement) -> ByNode:
        """The part of a placement that is in domains of one node."""
        leaves = ((self._leaves.get(leaf_id), amounts) for leaf_id, amounts in placement.items())
        return {leaf.nodes[0].metadata.name: amounts for leaf, amounts in leaves if leaf and len(leaf.nodes) == 1}

    @cached_property
    def _held(self) -> dict[Gang, Placement]:
        return {gang: placement for gang in self.gangs if (placement := self._counted_by_kueue(gang))}

    def _counted_by_kueue(self, gang: Gang) -> Placement:
        """What a gang takes from topologies. Kueue counts the pods that it placed by their Workload."""
        holder = self._holders.get(gang)
        placement = self._in_leaves(pod_usage(pod for pod in gang.pods if not is_placed_by_kueue(pod)))
        for leaf_id, amounts in holder.placement.items() if holder else ():
            add_into(placement.setdefault(leaf_id, {}), amounts)
        return placement

    def _charge(self, gang: Gang, sign: int) -> None:
        super()._charge(gang, sign)
        if self._leaves:
            self._ledger.occupancy.use(self._counted_by_kueue(gang), sign)

    def _use(self, plan: ByNode, sign: int) -> None:
        super()._use(plan, sign)
        self._ledger.occupancy.use(self._in_leaves(plan), sign)

    def _placed_groups(self, gang: Gang) -> list[PodSetGroup]:
        holder = self._holders.get(gang)
        return placed_groups(self._ledger, holder) if holder and holder.placement else []

    def recovery(self, gang: Gang, evicted: list[Pod]) -> Recovery:
        """A Workload keeps its quota and flavors while its pods are replaced, unless it is one pod's and ends with it.

        Where Kueue has tied pods to nodes, it looks for a substitute for one lost node, and evicts the Workload if it
        finds none or loses a second (its `nodeReconciler` and `findReplacementAssignment`).
        """
        plain = super().recovery(gang, evicted)
        if gang not in self._holders:
            return plain
        groups = self._placed_groups(gang)
        if self._is_of_one_pod(gang):
            substitutes = None if groups else plain.substitutes
            return Recovery(substitutes, may_restart=bool(groups), queues_again=True, note="requeued")
        tied_nodes = {pod.spec.node_name for pod in evicted if is_placed_by_kueue(pod)}
        if not (tied_nodes and any(self._ledger.topologies.levels(group.flavor)[-1] == HOSTNAME for group in groups)):
            return plain
        gate = self._state.settings.gate
        if not (gate("TASFailedNodeReplacement") and gate("TASReplaceNodeOnNodeTaints")):
            return Recovery(None, note="pinned")
        if len(tied_nodes) > 1:
            return Recovery(None, may_restart=True, queues_again=True, note="node-replacement")
        may_restart = gate("TASFailedNodeReplacementFailFast")
        if len(evicted) == len(gang.pods):
            return Recovery(None, may_restart, note="node-replacement", moves_whole=True)
        return Recovery(self._substitutes(gang, groups, evicted), may_restart, note="node-replacement")

    def _is_of_one_pod(self, gang: Gang) -> bool:
        owner = self._state.ownership.owner_of(self._holders[gang].workload.metadata)
        return owner is not None and owner.kind == "Pod" and not group_name(owner.meta)

    def _substitutes(self, gang: Gang, groups: list[PodSetGroup], evicted: list[Pod]) -> list[AlikePods]:
        """The pods that replace those of one node. They must stay in any domain that binds them to the others."""
        flavors = {member.demand: group.flavor for group in groups for member in group.members}
        node = self.snapshot.get(NODES, next(filter(is_placed_by_kueue, evicted)).spec.node_name)
        node_labels = node.metadata.labels if node else {}
        totals = Counter(_demand_of(pod, flavors) for pod in gang.pods)
        substitutes = self.alike(pod for pod in evicted if _demand_of(pod, flavors) is None)
        for demand, pods in Counter(_demand_of(pod, flavors) for pod in evicted).items():
            if demand is None:
                continue
            levels = self._ledger.topologies.levels(flavors[demand])
            binding = [layer.topology for layer in demand.topology.slices if pods % max(1, layer.size)]
            if demand.topology.required and pods < totals[demand]:
                binding.append(demand.topology.required)
            depth = max((levels.index(level) + 1 for level in binding), default=0)
            domain = {level: node_labels.get(level, "") for level in levels[:depth]}
            substitutes.append(pods_on(demand, pods, [flavors[demand]], domain))
        return substitutes

    def plan_whole(self, gang: Gang) -> ByNode | None:
        groups = self._placed_groups(gang)
        if not groups:
            return super().plan_whole(gang)
        plan = self._plan_in_topology(groups)
        others = self.alike(pod for pod in gang.pods if not is_placed_by_kueue(pod))
        if plan is None or not others:
            return plan
        return self.space.plan(others, beside=plan)

    def _plan_in_topology(self, groups: list[PodSetGroup]) -> ByNode | None:
        """The nodes that Kueue would choose. Where it chooses only a rack, say, the pods are packed within that."""
        placement = Placer(self._ledger.topologies, groups).place(self._ledger.occupancy)
        if isinstance(placement, NoRoom):
            return None
        plan = self._on_nodes(placement)
        if len(plan) == len(placement):
            return plan if self.space.has_room(plan) else None
        nodes = [node.metadata.name for leaf_id in placement for node in self._leaves[leaf_id].nodes]
        return self.space.plan(pods_of_groups(groups), within=nodes)

    @cached_property
    def _empty_nodes(self) -> EmptyNodes:
        return EmptyNodes(self._ledger, self.emptied)

    def could_ever_hold(self, gang: Gang) -> bool:
        groups = self._placed_groups(gang)
        return self._empty_nodes.hold(groups, pods_of_groups(groups)) if groups else super().could_ever_hold(gang)

    def ever_fitting(self, only: Collection[Ref] | None = None) -> dict[Ref, bool]:
        """Adds the Workloads that wait for quota, whose pods must all fit at once, on flavors that they could get."""
        fitting = super().ever_fitting(only)
        for workload in self.snapshot.items(api.WORKLOADS):
            if not workload.pending:
                continue
            checkpoint()
            ref = self._state.ownership.ref_of(workload.metadata)
            if only is not None and ref not in only:
                continue
            fits = self._empty_nodes.could_start(workload)
            if fits is not None:
                fitting[ref] = fits and fitting.get(ref, True)
        return fitting

    def gaps(self) -> Iterator[str]:
        yield from super().gaps()
        yield from self._gap_in(api.WORKLOADS)
        if any(map(MultiKueue(self._state).delegates, self.snapshot.items(api.CLUSTER_QUEUES))):
            yield "workers-left-out"

    def shortages(self, job: Job) -> list[Shortage]:
        """For a Workload that waits for a topology, one for each flavor that has quota. Else its pending pods'."""
        workload = self._state.workloads_by_uid.get(job.key)
        if workload is None:
            return super().shortages(job)
        if workload.reservation:
            return self._shortages_of_admitted(job, workload)
        queue = self._state.cluster_queue(job.queue)
        if queue is None:
            return []
        failing = failing_placements(self._ledger, self._ledger.applicant(workload, queue))
        return [self._shortage_in_topology(groups, no_room) for groups, no_room in failing]

    def _shortages_of_admitted(self, job: Job, workload: Workload) -> list[Shortage]:
        uids = {pod.metadata.uid for pod in self._state.ownership.pods_of(workload)}
        groups = self.alike(pod for pod in self.pending.get(job.ref, ()) if pod.metadata.uid in uids)
        if not groups or self.space.plan(groups) is not None:
            return []
        return [self._shortage_of(groups, flavor_awaited(job))]

    def _shortage_in_topology(self, groups: list[PodSetGroup], no_room: NoRoom) -> Shortage:
        return Shortage(
            flavor=no_room.flavor,
            level=no_room.level,
            puzzle=topology_puzzle(self._ledger, groups, no_room, self._held),
            groups=pods_of_groups(groups),
            plan=lambda: self._plan_in_topology(groups),
        )


def _demand_of(pod: Pod, demands: Collection[Demand]) -> Demand | None:
    """A pod's pod set, by the label that Kueue gives it, or else by its size."""
    if name := pod.metadata.labels.get(labels.POD_SET):
        return next((demand for demand in demands if demand.name == name), None)
    request = request_amounts(pod.spec)
    return next((demand for demand in demands if demand.on_node == request), None)
