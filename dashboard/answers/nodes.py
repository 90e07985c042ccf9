"""The stored nodes, as far as a viewer may see them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

import msgspec
from django import forms
from msgspec.structs import replace

from dashboard import models
from dashboard.answers.errors import BadFilterError, NotFoundError
from dashboard.answers.filters import Filters, one_of
from dashboard.models.bulk import storable
from dashboard.records.scope import EVERYTHING, Scope
from integrations.cluster.availability import NodeState
from integrations.report import Node, Ref

NO_FLAVOR = "-"  # as a filter; no object can have this name
UNAVAILABLE = "unavailable"  # as a filter: in any state but "available"
_NODE = msgspec.json.Decoder(Node)


class NodeFilter(forms.Form):
    q = forms.CharField(required=False, max_length=300, help_text="Part of a node's name, or of a job's on it.")
    flavor = forms.CharField(required=False, max_length=253, help_text=f"{NO_FLAVOR} is for nodes in none.")
    state = one_of((*get_args(NodeState), UNAVAILABLE))


def visible_nodes(scope: Scope, cluster: models.Cluster) -> list[Node]:
    """Every node, in order of name. A reviewer gets them with no name but the teams'."""
    if not scope.sees_all_queues:
        raise NotFoundError("Not Found")
    encoded = models.Node.objects.visible_to(EVERYTHING, cluster).values_list("data", flat=True)
    nodes = sorted(map(_NODE.decode, encoded), key=lambda node: node.name)
    return nodes if scope.is_admin else list(_without_names(nodes))


def _without_names(nodes: Sequence[Node]) -> Iterator[Node]:
    """Domains get numbers instead, since a topology's lowest level may name its nodes."""
    numbers: defaultdict[str, dict[str, str]] = defaultdict(dict)  # by level, and then by the label's value
    for node in nodes:
        location = {
            level: numbers[level].setdefault(value, str(len(numbers[level]) + 1))
            for level, value in node.location.items()
        }
        occupants = tuple(
            replace(occupant, ref=Ref(occupant.ref.namespace, "", ""), workload=None) for occupant in node.occupants
        )
        yield replace(node, name="", location=location, occupants=occupants, taints=())


def node_named(scope: Scope, cluster: models.Cluster, name: str) -> Node | None:
    row = models.Node.objects.visible_to(scope, cluster).filter(key=name.replace("\0", "")).first()
    return row.record if row else None


def nodes_with_a_page(scope: Scope, cluster: models.Cluster, names: Iterable[str]) -> dict[str, str]:
    """The states of those of the nodes that are still in the cluster, if the viewer may open them."""
    rows = models.Node.objects.visible_to(scope, cluster).filter(key__in=[storable(name) for name in names if name])
    return {row.key: row.record.state for row in rows}


def check_search(scope: Scope, wanted: Filters) -> None:
    if wanted["q"] and not scope.is_admin:
        raise BadFilterError("The filter “q” is for admins, since only they see the names of nodes.", "q")


def is_in_flavor(node: Node, flavor: str) -> bool:
    """Whether a node passes the filter `flavor`."""
    if flavor == NO_FLAVOR:
        return not node.flavors
    return not flavor or flavor in node.flavors


def matches(node: Node, wanted: Filters) -> bool:
    """Whether a node passes a `NodeFilter`."""
    state = wanted["state"]
    is_in_state = node.state != "available" if state == UNAVAILABLE else state in ("", node.state)
    if not (is_in_state and is_in_flavor(node, wanted["flavor"])):
        return False
    search = wanted["q"].lower()
    return search in node.name or any(search in str(occupant.ref) for occupant in node.occupants)
