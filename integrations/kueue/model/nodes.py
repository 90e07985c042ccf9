"""Whether real nodes stand behind an admission. Kueue itself counts only quota, unless a flavor has a topology."""

from collections.abc import Iterable

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import untolerated
from integrations.kueue.model.ledger import Holder, Ledger
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.model.topology import pod_usage, pods_that_fit
from integrations.kueue.multikueue import MultiKueue
from integrations.kueue.state import State
from integrations.whatif import Nodes


class NodeRoom:
    def __init__(self, state: State) -> None:
        self._state, snapshot = state, state.snapshot
        self._known = snapshot.complete(NODES) and snapshot.source(PODS).known
        self._nodes = [node for node in snapshot.items(NODES) if node.schedulable]
        self._allocatable = {node.metadata.name: amounts_of(node.status.allocatable) for node in self._nodes}
        self._running = pod_usage(snapshot.items(PODS))

    def behind(
        self, ledger: Ledger, decision: Decision, victims: Iterable[Holder] = (), earlier: Iterable[Decision] = ()
    ) -> Nodes:
        """After the victims' pods have gone and the `earlier` admissions have taken theirs."""
        if not self._known or MultiKueue(self._state).delegates(decision.applicant.queue):
            return "unknown"
        if not self._pack(ledger, decision, {name: dict(room) for name, room in self._allocatable.items()}):
            return "lacking"
        freed = pod_usage(pod for victim in victims for pod in self._state.ownership.pods_of(victim.workload))
        free = {
            name: add_into(add_into(dict(room), self._running.get(name, {}), -1), freed.get(name, {}))
            for name, room in self._allocatable.items()
        }
        for other in earlier:
            self._pack(ledger, other, free)
        return "free" if self._pack(ledger, decision, free) else "busy"

    def _pack(self, ledger: Ledger, decision: Decision, free: dict[str, Amounts]) -> bool:
        assignment = decision.assignment
        for demand, left in zip(decision.applicant.shape.demands, assignment.counts, strict=True):
            flavors = [ledger.flavors[name].spec for name in set(assignment.flavors_of(demand).values())]
            tolerations = (*demand.spec.tolerations, *(each for flavor in flavors for each in flavor.tolerations))
            for node in self._nodes:
                name, labels = node.metadata.name, node.metadata.labels
                if not left:
                    break
                matches = all(
                    flavor.node_labels.items() <= labels.items() for flavor in flavors
                ) and demand.spec.selects(name, labels)
                if matches and not untolerated(node.spec.taints, tolerations):
                    pods = min(left, pods_that_fit(free[name], demand.on_node))
                    add_into(free[name], {**demand.on_node, "pods": 1}, -pods)
                    left -= pods
            if left:
                return False
        return True
