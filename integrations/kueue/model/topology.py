"""Topology-aware scheduling: a flavor's nodes as a tree of domains."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from integrations.cluster.objects import Node
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.kueue.api import ResourceFlavor

LeafId = tuple[str, ...]  # names a lowest domain: the flavor ("" where flavors share nodes), then its label values
Placement = dict[LeafId, Amounts]  # what pods take from each


class NoRoom(NamedTuple):
    """Why a pod set found no nodes."""

    flavor: str
    pod_set: str
    level: str  # the level that must hold every pod, or ""
    fitting: int  # how many of the pods would fit
    pods: int
    nodes: int  # that the flavor has in its topology, ready and not cordoned
    tainted: int = 0  # of those, how many have a taint that the pods do not tolerate
    taint: str = ""  # the commonest such taint
    unselected: int = 0  # of the rest, how many the node selector or the required affinity rules out
    selector: str = ""  # the terms that those nodes do not meet
    unready: int = 0  # further nodes of the flavor, which are not ready or are cordoned
    unlabelled: int = 0  # further nodes of the flavor, which lack the label of one of the topology's levels


@dataclass(eq=False)
class Domain:
    """The nodes that share their first few topology labels: a block, a rack or a single host, say."""

    values: tuple[str, ...]  # of those labels, from the top level down; empty for the root, which has every node
    parent: "Domain | None"
    index: int  # among the tree's domains of the same depth
    first_leaf: int  # the index of its first lowest domain. The others follow that one
    end_leaf: int = 0  # the index after its last
    children: list["Domain"] = field(default_factory=list)
    leaf_id: LeafId = ()  # empty unless it is a lowest domain
    nodes: list[Node] = field(default_factory=list)  # of a lowest domain
    capacity: Amounts = field(default_factory=dict)  # of a lowest domain, less the pods that Kueue did not place


class Tree:
    """A flavor's schedulable nodes, grouped into domains. It does not change once it is built."""

    def __init__(
        self,
        flavor: ResourceFlavor,
        levels: tuple[str, ...],
        nodes: Iterable[Node],
        other_pods: Mapping[str, Amounts],
        leaf_id: Callable[[tuple[str, ...]], LeafId],
    ) -> None:
        """`other_pods` is what the pods that Kueue did not place take from each node."""
        self.flavor = flavor
        self.levels = levels
        self.root = Domain((), None, index=0, first_leaf=0)
        self.domains: list[list[Domain]] = [[self.root], *([] for _ in levels)]  # by depth, in order of their values
        self.leaves = self.domains[-1]
        self.leaves_by_id: dict[LeafId, list[Domain]] = {}
        own_nodes = flavor_nodes(nodes, flavor)
        labelled = [node for node in own_nodes if all(level in node.metadata.labels for level in levels)]
        self.nodes = [node for node in labelled if node.schedulable]
        self.unlabelled = len(own_nodes) - len(labelled)  # left out for lack of a level's label
        self.unready = len(labelled) - len(self.nodes)  # left out as not ready or cordoned

        by_values: defaultdict[tuple[str, ...], list[Node]] = defaultdict(list)
        for node in self.nodes:
            by_values[tuple(node.metadata.labels[level] for level in levels)].append(node)
        for values in sorted(by_values):
            leaf = self._add_leaf(values)
            leaf.leaf_id = leaf_id(values)
            leaf.nodes = by_values[values]
            self.leaves_by_id.setdefault(leaf.leaf_id, []).append(leaf)
            for node in leaf.nodes:
                add_into(leaf.capacity, amounts_of(node.status.allocatable))
                add_into(leaf.capacity, other_pods.get(node.metadata.name, {}), -1)

    def _add_leaf(self, values: tuple[str, ...]) -> Domain:
        """Add a lowest domain after all the others, and any domain above it that is new."""
        position = len(self.leaves)
        domain = self.root
        domain.end_leaf = position + 1
        for depth in range(1, len(values) + 1):
            if not domain.children or domain.children[-1].values != values[:depth]:
                child = Domain(values[:depth], domain, index=len(self.domains[depth]), first_leaf=position)
                domain.children.append(child)
                self.domains[depth].append(child)
            domain = domain.children[-1]
            domain.end_leaf = position + 1
        return domain


def flavor_nodes(nodes: Iterable[Node], flavor: ResourceFlavor) -> list[Node]:
    """The nodes that have all of the flavor's labels."""
    wanted = flavor.spec.node_labels.items()
    return [node for node in nodes if wanted <= node.metadata.labels.items()]
