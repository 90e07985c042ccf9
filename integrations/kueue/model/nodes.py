"""Whether real nodes stand behind an admission. Kueue itself counts only quota, unless a flavor has a topology."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from integrations.cluster.availability import is_available
from integrations.cluster.objects import NODES, PODS, Node
from integrations.cluster.pod_room import pod_usage, pods_that_fit
from integrations.cluster.pods import Pod
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import Toleration, untolerated
from integrations.kueue.api import FlavorSpec
from integrations.kueue.model.anti_affinity import PodLabels, Spacing, terms_of
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.requests import Demand
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.model.unbound import bind_arrivals
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.state import State
from integrations.whatif import Nodes, Note

ByNode = dict[str, Amounts]


class Outlook(NamedTuple):
    """Whether nodes have room; and why that is unknown, or what besides their size limits them."""

    nodes: Nodes
    note: Note | None = None


class Host(NamedTuple):
    """A node, with what it has in all and free."""

    name: str
    allocatable: Amounts
    free: Amounts


class NodeRoom:
    """What each available node has, in all and free."""

    def __init__(self, state: State) -> None:
        snapshot = state.snapshot
        self._state = state
        self.is_known = snapshot.complete(NODES) and snapshot.source(PODS).known
        # Pods are packed in this order, which must not depend on whether the snapshot was listed, watched or stored.
        in_order = sorted(snapshot.items(NODES), key=lambda node: node.metadata.name)
        self._nodes = {node.metadata.name: node for node in in_order if is_available(node)}
        self._allocatable = {name: amounts_of(node.status.allocatable) for name, node in self._nodes.items()}
        self._running = [pod for pod in snapshot.items(PODS) if pod.spec.node_name and not pod.ended]
        self._repelling = [pod for pod in self._running if terms_of(pod.spec)]
        used = pod_usage(self._running)
        self._free = {name: add_into(dict(room), used.get(name, {}), -1) for name, room in self._allocatable.items()}
        self._arriving = bind_arrivals(snapshot.items(PODS), self._nodes, self._free)

    def hosts_for(self, demand: Demand, flavor: FlavorSpec) -> list[Host]:
        """The nodes that would take these pods on this flavor, if they had room."""
        tolerations = (*demand.spec.tolerations, *flavor.tolerations)
        names = (name for name, node in self._nodes.items() if _accepts(node, demand, [flavor], tolerations))
        return [Host(name, self._allocatable[name], self._free[name]) for name in names]

    def room_for(
        self, ledger: Ledger, decision: Decision, victims: Iterable[Holder] = (), earlier: Sequence[Decision] = ()
    ) -> Nodes:
        """The same as `outlook`, for pods whose labels are not known, and without the reason."""
        return self.outlook(ledger, [*earlier, decision], victims, {}).nodes

    def outlook(
        self, ledger: Ledger, admissions: Sequence[Decision], victims: Iterable[Holder], pod_labels: PodLabels
    ) -> Outlook:
        """Whether nodes have room for the last admitted Workload's pods now, only once others end, or never.

        That is after the victims' pods have gone and the earlier admissions have taken their nodes. With `pod_labels`,
        they must all be replicas of one job.
        """
        decision = admissions[-1]
        demands = decision.applicant.shape.demands
        if note := self._why_unchecked(decision):
            return Outlook("unknown", note)
        spacing = Spacing(demands, pod_labels)
        # Replicas that keep apart can never share a domain, so even idle nodes must hold them all.
        together = admissions if spacing.keys else [decision]
        if shortage := self._shortage("lacking", ledger, together, self._allocatable, spacing):
            return shortage

        leaving = [pod for victim in victims for pod in self._state.ownership.pods_of(victim.workload)]
        return self._outlook_now(ledger, admissions, leaving, Spacing(demands, pod_labels))

    def _outlook_now(
        self, ledger: Ledger, admissions: Sequence[Decision], leaving: list[Pod], spacing: Spacing
    ) -> Outlook:
        """The outlook for pods that idle nodes would have room for, among the pods that run and are not leaving."""
        decision = admissions[-1]
        namespace = decision.applicant.workload.metadata.namespace
        if spacing.keys:
            neighbours = [pod for pod in self._running if pod.metadata.namespace == namespace]
            spacing.avoid(_without(neighbours, leaving), self._nodes)
        if shortage := self._shortage("busy", ledger, admissions, self._free_without(leaving), spacing):
            return shortage
        if fields := unmodelled_fields(decision, spacing):
            return Outlook("unknown", Note("constraints", {"fields": fields}))
        if any(spacing.is_repelled_by(pod, namespace) for pod in _without(self._repelling, leaving)):
            return Outlook("unknown", Note("repelled"))
        return Outlook("free")

    def _why_unchecked(self, decision: Decision) -> Note | None:
        """Why not even a lack of room could be told from what this cluster's nodes list."""
        if not self.is_known:
            return Note("unread")
        if MultiKueue(self._state).delegates(decision.applicant.queue):
            return Note("delegated")
        if any(demand.from_devices for demand in decision.applicant.shape.demands):
            return Note("devices")
        return None

    def _free_without(self, pods: Iterable[Pod]) -> ByNode:
        """What each node would have free once these pods had gone."""
        free = dict(self._free)
        for name, freed in pod_usage(self._arriving.get(pod.metadata.uid, pod) for pod in pods).items():
            if name in free:
                free[name] = add_into(dict(free[name]), freed)
        return free

    def _shortage(
        self, verdict: Nodes, ledger: Ledger, admissions: Sequence[Decision], room: ByNode, spacing: Spacing
    ) -> Outlook | None:
        """The verdict, if some of the last admission's pods find no node. It says so if anti-affinity alone is why."""
        smallest = _smallest_request(admissions)
        # In a busy cluster this leaves few nodes to try.
        useful = {name: amounts for name, amounts in room.items() if pods_that_fit(amounts, smallest)}
        unplaced = self._pack_all(ledger, admissions, dict(useful), spacing)
        if not unplaced[-1]:
            return None
        no_spacing = Spacing((), {})
        if not spacing.keys or self._pack_all(ledger, admissions, dict(useful), no_spacing)[-1]:
            return Outlook(verdict)
        pods = sum(sum(decision.assignment.counts) for decision in admissions)
        return Outlook(verdict, Note("one-per-domain", {"keys": spacing.keys, "unplaced": sum(unplaced), "pods": pods}))

    def _pack_all(self, ledger: Ledger, admissions: Sequence[Decision], free: ByNode, spacing: Spacing) -> list[int]:
        """Take room from `free` for each admission's pod sets in turn, and say how many of its pods found no node."""
        unplaced = []
        for decision in admissions:
            assignment = decision.assignment
            left = 0
            for demand, count in zip(decision.applicant.shape.demands, assignment.counts, strict=True):
                flavors = [ledger.flavors[name].spec for name in set(assignment.flavors_of(demand).values())]
                left += self._pack_pod_set(demand, count, flavors, free, spacing)
            unplaced.append(left)
        return unplaced

    def _pack_pod_set(
        self, demand: Demand, count: int, flavors: list[FlavorSpec], free: ByNode, spacing: Spacing
    ) -> int:
        """Fill each node that will have the pods before going on to the next. Gives the number that are left over."""
        tolerations = demand.spec.tolerations
        for flavor in flavors:
            tolerations += flavor.tolerations
        left = count
        for name, room in free.items():
            if not left:
                break
            node = self._nodes[name]
            if _accepts(node, demand, flavors, tolerations):
                pods = spacing.place(demand, node, min(left, pods_that_fit(room, demand.on_node)))
                free[name] = add_into(dict(room), {**demand.on_node, "pods": 1}, -pods)
                left -= pods
        return left


def _without(pods: list[Pod], leaving: list[Pod]) -> list[Pod]:
    uids = {pod.metadata.uid for pod in leaving}
    return [pod for pod in pods if pod.metadata.uid not in uids]


def unmodelled_fields(decision: Decision, spacing: Spacing) -> list[str]:
    """The fields of the pods that may keep them off a node that has room, and that packing does not follow."""
    fields = {name for demand in decision.applicant.shape.demands for name in demand.spec.other_constraints}
    # With a topology Kueue picks the nodes itself, and takes no notice of anti-affinity.
    if spacing.is_whole and not decision.assignment.placement:
        fields.discard("podAntiAffinity")
    return sorted(fields)


def _accepts(node: Node, demand: Demand, flavors: list[FlavorSpec], tolerations: tuple[Toleration, ...]) -> bool:
    """Whether the node has the flavors' labels, and the pods select it and tolerate its taints."""
    labels = node.metadata.labels
    return (
        all(flavor.node_labels.items() <= labels.items() for flavor in flavors)
        and demand.spec.selects(node.metadata.name, labels)
        and not untolerated(node.spec.taints, tolerations)
    )


def _smallest_request(decisions: Sequence[Decision]) -> Amounts:
    """The least of each resource that any of their pods asks for. A node with less is of no use to them."""
    requests = [demand.on_node for decision in decisions for demand in decision.applicant.shape.demands]
    if not requests:
        return {}
    return {resource: min(request.get(resource, 0) for request in requests) for resource in requests[0]}
