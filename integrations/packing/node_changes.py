"""The nodes as they would be once some Node manifests are applied, and those that a selector matches are cordoned."""

from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import replace as replace_fields
from difflib import get_close_matches
from unicodedata import normalize

from msgspec.structs import replace

from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.manifests import Manifest
from integrations.cluster.meta import Condition
from integrations.cluster.objects import NODES, PODS, Node, NodeSpec
from integrations.cluster.quantity import Quantity, amounts_of
from integrations.cluster.selectors import HOSTNAME, LabelSelector
from integrations.cluster.snapshot import Snapshot
from integrations.packing.selectors import parse_selector
from integrations.units import listing

_CORDON_TAINT = "node.kubernetes.io/unschedulable"
_KUBELET_PODS = 110
_READY = (Condition(type="Ready", status="True"),)


@dataclass(frozen=True)
class NodeChange:
    nodes: dict[str, Node]  # all of them, afterwards
    selector: str = ""
    drained: tuple[str, ...] = ()
    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    has_manifests: bool = False

    def applied_to(self, snapshot: Snapshot) -> Snapshot:
        return snapshot.with_keyed(NODES, self.nodes)


def is_node(manifest: Manifest) -> bool:
    """Whether it is meant as a Node. One whose kind has a slip is then refused, and not passed over."""
    return not manifest.group and normalize("NFKC", manifest.kind).lower().strip(". ") in ("node", "nodes")


def node_change(snapshot: Snapshot, manifests: Sequence[Manifest], drain: str | None) -> NodeChange:
    """Applies the Node manifests, and then cordons what the selector matches. Raises if it matches nothing."""
    selector = None if drain is None else parse_selector(drain)
    if not (snapshot.source(NODES).known and snapshot.source(PODS).known):
        unread = PODS if snapshot.source(NODES).known else NODES
        raise QueuesightError(f"The cluster's {unread.plural} could not be read, so this cannot be previewed.")
    live = snapshot.source(NODES).items
    nodes = with_nodes(live, manifests)
    added = tuple(sorted(nodes.keys() - live.keys()))
    changed = tuple(sorted(name for name, node in live.items() if _essence(nodes[name]) != _essence(node)))
    drained = _matching(nodes, selector) if selector else ()
    for name in drained:
        nodes[name] = replace(nodes[name], spec=replace(nodes[name].spec, unschedulable=True))
    return NodeChange(nodes, (drain or "").strip(), drained, added, changed, has_manifests=bool(manifests))


def _essence(node: Node) -> tuple[object, ...]:
    """All of a node that bears on what it takes."""
    spec = _with_cordon_settled(node.spec)
    return node.metadata.labels, spec, amounts_of(node.status.allocatable), node.status.holds("Ready")


def _matching(nodes: dict[str, Node], selector: LabelSelector) -> tuple[str, ...]:
    names = tuple(sorted(name for name, node in nodes.items() if selector.matches(node.metadata.labels)))
    if not names:
        raise QueuesightError(f"The selector matches no node. {_hint(nodes, selector)}")
    return names


def _hint(nodes: dict[str, Node], selector: LabelSelector) -> str:
    """Points at the first term that no node meets."""
    labels = [node.metadata.labels for node in nodes.values()]
    unmet = next((term for term in selector.requirements if not any(map(term.matches, labels))), None)
    if unmet is None or not nodes:
        return "No one node meets all of its terms." if nodes else "The cluster has none."
    key = one_line(unmet.key, 80)
    if unmet.key in nodes and HOSTNAME in nodes[unmet.key].metadata.labels:
        return f"For that one node, write {HOSTNAME}={nodes[unmet.key].metadata.labels[HOSTNAME]}."
    if values := sorted({each[unmet.key] for each in labels if unmet.key in each}):
        return f"The nodes' values for {key} are {listing(values, most=5)}."
    keys = sorted({name for each in labels for name in each})
    with_prefix = [name for name in keys if name.endswith(f"/{unmet.key}")]
    similar = with_prefix or get_close_matches(unmet.key, keys, 1)
    return f"No node has the label {key}." + (f" Did you mean {similar[0]}?" if similar else "")


def with_nodes(live: dict[str, Node], manifests: Sequence[Manifest]) -> dict[str, Node]:
    """The nodes by name, with those of these Node manifests.

    One that was saved from a cluster is taken whole, so a label or a taint that was deleted from it goes. One that was
    written by hand changes only what it gives.
    """
    nodes = dict(live)
    hosts = {node.metadata.labels.get(HOSTNAME): name for name, node in live.items()}
    for manifest in manifests:
        node = _decoded(manifest)
        name = node.metadata.name
        node = _changed(nodes[name], node, manifest) if name in nodes else _new(node, manifest)
        # A copy of another node may have kept that one's hostname, which its own kubelet would not.
        if hosts.setdefault(node.metadata.labels.get(HOSTNAME), name) != name:
            node = replace(node, metadata=replace(node.metadata, labels={**node.metadata.labels, HOSTNAME: name}))
        nodes[name] = replace(node, spec=_with_cordon_settled(node.spec))
    return nodes


def _decoded(manifest: Manifest) -> Node:
    """Decodes a Node with its status. As in the API server, what it can allocate defaults to its capacity."""
    if manifest.kind != NODES.kind:
        raise manifest.fault(f"write its kind as {NODES.kind}.")
    status = manifest.data.get("status") or {}
    if isinstance(status, dict):
        status = {**status, "allocatable": status.get("allocatable") or status.get("capacity") or {}}
    named = manifest.named(None)
    return replace_fields(named, data={**named.data, "status": status}).decode(Node)


def _new(node: Node, manifest: Manifest) -> Node:
    """Fills in what a hand-written Node leaves out, as its kubelet would."""
    if not node.status.allocatable:
        raise manifest.fault("it has no status.allocatable, so no pod would fit on it.")
    allocatable: dict[str, Quantity] = {"pods": _KUBELET_PODS, **node.status.allocatable}
    status = replace(node.status, allocatable=allocatable, conditions=node.status.conditions or _READY)
    metadata = replace(node.metadata, labels={HOSTNAME: node.metadata.name, **node.metadata.labels})
    return replace(node, metadata=metadata, status=status)


def _changed(live: Node, node: Node, manifest: Manifest) -> Node:
    is_saved = "uid" in manifest.data["metadata"]
    labels = node.metadata.labels
    spec = node.spec
    allocatable = node.status.allocatable or live.status.allocatable
    if not is_saved:
        given = manifest.data.get("spec", {})
        labels = live.metadata.labels | labels
        allocatable = live.status.allocatable | allocatable
        spec = NodeSpec(
            unschedulable=(spec if "unschedulable" in given else live.spec).unschedulable,
            taints=(spec if "taints" in given else live.spec).taints,
        )
    status = replace(node.status, allocatable=allocatable, conditions=node.status.conditions or live.status.conditions)
    return replace(live, metadata=replace(live.metadata, labels=labels), spec=spec, status=status)


def _with_cordon_settled(spec: NodeSpec) -> NodeSpec:
    """Drops the taint that Kubernetes adds to a cordoned node, and takes off again when it is uncordoned."""
    return replace(spec, taints=tuple(taint for taint in spec.taints if taint.key != _CORDON_TAINT))
