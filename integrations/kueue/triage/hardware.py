"""What nodes have for the jobs that a plan starts, and for the quota that it adds."""

from collections.abc import Iterable, Iterator, Sequence

from integrations.cluster.availability import is_available
from integrations.cluster.objects import NODES
from integrations.cluster.quantity import amounts_of
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.model.anti_affinity import Spacing
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.nodes import ByNode, NodeRoom, unmodelled_fields
from integrations.kueue.model.quota import Forest, Key
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.state import State
from integrations.triage import Excess
from integrations.whatif import Nodes


class RoomLeft(NodeRoom):
    """The nodes' free room, as one admission after another takes it."""

    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._free_by_flavor: dict[Key, int | None] = {}

    def may_hold(self, key: Key, amount: int) -> bool:
        """False if a flavor's nodes, all together, are known to have less than this free."""
        if key not in self._free_by_flavor:
            self._free_by_flavor[key] = self._free_on(*key)
        free = self._free_by_flavor[key]
        return free is None or amount <= free

    def _free_on(self, flavor_name: str, resource: str) -> int | None:
        """None if no node of the flavor is known to list the resource, as with devices that are claimed."""
        flavor = self._state.snapshot.get(api.FLAVORS, flavor_name)
        nodes = flavor_nodes(self._nodes.values(), flavor) if flavor and self.is_known else []
        rooms = [self._free[node.metadata.name] for node in nodes if resource in node.status.allocatable]
        return sum(max(0, room[resource]) for room in rooms) if rooms else None

    def verdicts(self, ledger: Ledger, admissions: Sequence[Decision], gone: Iterable[Holder]) -> list[Nodes]:
        """Whether nodes have room for each admission in turn, once the pods of some holders have gone."""
        return self._place(ledger, admissions, self._free_after(gone))

    def take(self, ledger: Ledger, admissions: Sequence[Decision], gone: Iterable[Holder]) -> None:
        """The same, but the room stays taken."""
        self._free = self._free_after(gone)
        self._place(ledger, admissions, self._free)
        self._free_by_flavor.clear()

    def _free_after(self, gone: Iterable[Holder]) -> ByNode:
        return self._free_without(pod for holder in gone for pod in self._state.ownership.pods_of(holder.workload))

    def _place(self, ledger: Ledger, admissions: Sequence[Decision], free: ByNode) -> list[Nodes]:
        verdicts: list[Nodes] = []
        shortages: dict[object, Nodes] = {}  # room only shrinks, so a like job need not look again
        for decision in admissions:
            likeness = (decision.applicant.shape, decision.assignment.counts, frozenset(decision.assignment.usage))
            verdict = shortages.get(likeness) or self._place_one(ledger, decision, free)
            if verdict in ("busy", "lacking"):
                shortages[likeness] = verdict
            verdicts.append(verdict)
        return verdicts

    def _place_one(self, ledger: Ledger, decision: Decision, free: ByNode) -> Nodes:
        if self._why_unchecked(decision):
            return "unknown"
        demands = decision.applicant.shape.demands
        spacing = Spacing(demands, {})
        if self._pack_all(ledger, [decision], free, spacing) == [0]:
            namespace = decision.applicant.workload.metadata.namespace
            may_be_repelled = any(spacing.is_repelled_by(pod, namespace) for pod in self._repelling)
            return "unknown" if may_be_repelled or unmodelled_fields(decision, spacing) else "free"
        fits_idle_nodes = self._pack_all(ledger, [decision], dict(self._allocatable), Spacing(demands, {})) == [0]
        return "busy" if fits_idle_nodes else "lacking"


def quota_beyond_nodes(snapshot: Snapshot, keys: Iterable[Key]) -> Iterator[Excess]:
    """Those of these flavors' resources of which all queues together have more quota than available nodes have."""
    if not snapshot.complete(NODES):
        return
    forest = Forest(snapshot.items(api.CLUSTER_QUEUES), snapshot.items(api.COHORTS))
    owners = [*forest.queues.values(), *forest.cohorts.values()]
    available = list(filter(is_available, snapshot.items(NODES)))
    for name, resource in keys:
        flavor = snapshot.get(api.FLAVORS, name)
        if flavor is None:
            continue
        quota = sum(owner.nominal.get((name, resource), 0) for owner in owners)
        on_nodes = sum(amounts_of(node.status.allocatable).get(resource, 0) for node in flavor_nodes(available, flavor))
        if quota > on_nodes:
            yield Excess(flavor=name, resource=resource, quota=quota, on_nodes=on_nodes)
