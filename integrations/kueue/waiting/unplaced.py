"""Admitted jobs that run on a topology's nodes, though their own flavor has no topology.

Kueue counts their pods as it does any stranger's, and so never preempts them to make room in that topology.
"""

from itertools import chain

from integrations.kueue.model.ledger import Holder, Ledger


class UnplacedHolders:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._by_flavor: dict[str, list[Holder]] = {}

    def usage_changed(self) -> None:
        self._by_flavor.clear()

    def on_nodes_of(self, flavor: str) -> list[Holder]:
        """The holders that Kueue did not place, and that have a pod on a node of this flavor's topology."""
        if flavor not in self._by_flavor:
            tree = self._ledger.topologies.tree(self._ledger.flavors[flavor])
            nodes = {node.metadata.name for node in tree.nodes}
            holders = chain.from_iterable(self._ledger.holders.values())
            self._by_flavor[flavor] = [each for each in holders if not each.placement and self._runs_on(each, nodes)]
        return self._by_flavor[flavor]

    def _runs_on(self, holder: Holder, nodes: set[str]) -> bool:
        pods = self._ledger.state.ownership.pods_of(holder.workload)
        return any(pod.spec.node_name in nodes and not pod.ended for pod in pods)
