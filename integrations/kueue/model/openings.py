"""Which of a topology's nodes a pod set may use, by their taints and labels."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass

from integrations.cluster.objects import Node
from integrations.cluster.pods import PodSpec
from integrations.cluster.selectors import HOSTNAME, Taint, untolerated
from integrations.kueue.model.topology import Tree


@dataclass(frozen=True)
class Openings:
    """The lowest domains that are closed to some pods, and why. The fields after the first are as in `NoRoom`."""

    closed: frozenset[int] = frozenset()  # by their index
    tainted: int = 0
    taint: str = ""
    unselected: int = 0
    selector: str = ""


def openings_key(spec: PodSpec) -> Hashable:
    """What is equal for pods that have the same openings in every tree."""
    return spec.tolerations, tuple(spec.node_selector.items()), spec.required_terms


def find_openings(tree: Tree, spec: PodSpec) -> Openings:
    """Close each node whose taints the pods do not tolerate, or whose labels they do not select."""
    if tree.levels[-1] != HOSTNAME:  # then Kueue does not look at single nodes
        return Openings()
    tolerations = (*spec.tolerations, *tree.flavor.spec.tolerations)
    is_selective = bool(spec.node_selector or spec.required_terms)
    closed = []
    taints: Counter[Taint] = Counter()  # of each node that a taint rules out, the first such taint
    unselected = []
    for leaf in tree.leaves:
        node = leaf.nodes[0]
        if node.spec.taints and (in_the_way := untolerated(node.spec.taints, tolerations)):
            taints[in_the_way[0]] += 1
            closed.append(leaf.index)
        elif is_selective and not spec.selects(node.metadata.name, node.metadata.labels):
            unselected.append(node)
            closed.append(leaf.index)
    return Openings(
        closed=frozenset(closed),
        tainted=taints.total(),
        taint="".join(str(taint) for taint, _ in taints.most_common(1)),
        unselected=len(unselected),
        selector=_unmet_terms(spec, unselected),
    )


def _unmet_terms(spec: PodSpec, nodes: list[Node]) -> str:
    """The parts of the node selector and of the required affinity that any of these nodes fails, as text."""
    unmet = [
        f"{key}={value}"
        for key, value in spec.node_selector.items()
        if any(node.metadata.labels.get(key) != value for node in nodes)
    ]
    affinity_only = PodSpec(affinity=spec.affinity)
    if not all(affinity_only.selects(node.metadata.name, node.metadata.labels) for node in nodes):
        terms = [(*term.match_expressions, *term.match_fields) for term in spec.required_terms]
        unmet.append(" or ".join(" and ".join(map(str, term)) for term in terms))
    return ", ".join(unmet)
