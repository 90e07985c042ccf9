"""The nodes behind a flavor, and more like them."""

from collections import Counter
from collections.abc import Iterator
from itertools import count, islice

from msgspec.structs import replace

from integrations.cluster.availability import is_available
from integrations.cluster.meta import Meta
from integrations.cluster.objects import NODES, Node
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import HOSTNAME
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.model.topology import flavor_nodes


class Pool:
    """A flavor's nodes that can take pods, with those of its largest topology domains first."""

    def __init__(self, snapshot: Snapshot, flavor_name: str) -> None:
        flavor = snapshot.get(api.FLAVORS, flavor_name)
        topology = snapshot.get(api.TOPOLOGIES, flavor.spec.topology_name) if flavor else None
        self._snapshot = snapshot
        self._flavor_labels = flavor.spec.node_labels if flavor else {}
        self.levels = [level.node_label for level in topology.spec.levels] if topology else []
        own = flavor_nodes(snapshot.items(NODES), flavor) if flavor else []
        usable = [node for node in own if is_available(node) and node.metadata.labels.keys() >= set(self.levels)]
        self.unavailable_count = sum(not is_available(node) for node in own)
        sizes = Counter(map(self._domain_of, usable))
        self.nodes = sorted(
            usable, key=lambda node: (-sizes[self._domain_of(node)], self._domain_of(node), node.metadata.name)
        )

    def _domain_of(self, node: Node) -> tuple[str, ...]:
        return tuple(node.metadata.labels[level] for level in self.levels if level != HOSTNAME)

    @property
    def allocatable(self) -> Amounts:
        total: Amounts = {}
        for node in self.nodes:
            add_into(total, amounts_of(node.status.allocatable))
        return total

    def allocatable_beside(self, resource: str) -> Amounts:
        """All that the nodes which have this resource have."""
        total: Amounts = {}
        for node in self.nodes:
            if _amount_on(node, resource):
                add_into(total, amounts_of(node.status.allocatable))
        return total

    def usual_amount(self, resource: str) -> int:
        """What most of the nodes that have a resource have of it, or 0."""
        counts = Counter(filter(None, (_amount_on(node, resource) for node in self.nodes)))
        return max(counts, key=counts.__getitem__, default=0)

    def nodes_for(self, resource: str, amount: int) -> int:
        """How many new nodes it takes to have this much more. Some node must have the resource."""
        rounds, left = divmod(amount, self.allocatable[resource])
        needed = rounds * len(self.nodes)
        for node in self.nodes:
            if left <= 0:
                break
            left -= _amount_on(node, resource)
            needed += 1
        return needed

    def grown(self, number: int) -> Snapshot:
        """The snapshot with more nodes. They are laid out as today's are, in domains of their own."""
        added = islice(self._copies(), number)
        return self._snapshot.with_items(NODES, [*self._snapshot.items(NODES), *added])

    def shrunk(self, number: int) -> Snapshot:
        """The snapshot without some nodes, from the smallest domains."""
        gone = {node.metadata.name for node in self.nodes[-number:]}
        kept = (node for node in self._snapshot.items(NODES) if node.metadata.name not in gone)
        return self._snapshot.with_items(NODES, kept)

    def _copies(self) -> Iterator[Node]:
        renamed = {HOSTNAME, *self.levels} - self._flavor_labels.keys()
        for serial in count(len(self._snapshot.items(NODES))):  # which no earlier copy has
            suffix = f"-new{serial}"
            for node in self.nodes:
                labels = node.metadata.labels
                new_labels = {key: value + suffix if key in renamed else value for key, value in labels.items()}
                yield replace(node, metadata=Meta(name=node.metadata.name + suffix, labels=new_labels))


def _amount_on(node: Node, resource: str) -> int:
    return amounts_of(node.status.allocatable).get(resource, 0)
