"""Puts the picture together: a section for each flavor, with its summary and its groups of nodes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from django.utils.html import format_html
from django.utils.safestring import SafeString

from dashboard.answers.filters import Filters
from dashboard.answers.nodes import NO_FLAVOR, is_in_flavor, matches
from dashboard.views.node_map import overview
from dashboard.views.node_map.cells import Strip, Totals, drawn_resources, main_resources, strip_of, totals_of
from dashboard.views.node_map.colours import Colours
from dashboard.views.node_map.layout import Group, domains, levels_of, natural, nodes_by_flavor, overview_groups
from dashboard.wording.nodes import STATES, states_words
from integrations.cluster.availability import LOST, NodeState
from integrations.report import Flavor, Node
from integrations.units import amounts_words, device_count, is_device, listing

# Up to both of these, each node is drawn with its name and its link. A group of the overview is always within them.
MOST_NODES_IN_FULL = 128
MOST_CELLS_IN_FULL = 2048
MOST_CELLS_ON_A_NODE = 64  # more become a bar
MOST_CELLS_IN_A_ROW = 16
WIDE_GROUP = 8  # nodes. One with more takes the whole width
_LONGEST_LABEL = 13
_MOST_RESOURCES = 3  # in a summary


class Tile(NamedTuple):
    """One node, drawn in full."""

    node: Node
    label: str
    holders: str  # who is on it and what is free, in words
    strip: Strip

    @property
    def tooltip(self) -> str:
        return " · ".join(filter(None, (self.node.name, self.badge, self.holders)))

    @property
    def cells(self) -> SafeString:
        """Its cells as HTML. A template's loop would take longer than all the rest of the page."""
        cells: list[str] = []
        for run in self.strip.runs:
            classes = f"{run.colour} slice" if run.is_slice else run.colour
            cells.append(format_html('<i class="{}">{}</i>', classes, run.mark))
            cells.append(format_html('<i class="{}"></i>', classes) * (run.size - 1))
        return SafeString("".join(cells))

    @property
    def classes(self) -> str:
        state = self.node.state
        shape = "whole" if self.strip.is_bar else "many" if self.strip.size > MOST_CELLS_IN_A_ROW else ""
        trouble = "lost" if state in LOST else "" if state == "available" else "closed"
        return " ".join(filter(None, ("node", shape, trouble)))

    @property
    def badge(self) -> str:
        return "" if self.node.state == "available" else STATES[self.node.state]


class Box(NamedTuple):
    """One group of nodes, with either its tiles or its small picture."""

    group: Group
    trouble: str  # its nodes that are not available
    tiles: Sequence[Tile] = ()
    picture: SafeString | None = None

    @property
    def has_lost_nodes(self) -> bool:
        return any(node.state in LOST for node in self.group.nodes)

    @property
    def is_wide(self) -> bool:
        return len(self.tiles) > WIDE_GROUP or not self.group.title


@dataclass(frozen=True)
class Section:
    """One flavor. Its figures are of all the nodes that it selects, whichever of them are drawn."""

    name: str
    node_count: int
    totals: list[Totals]
    trouble: str
    has_lost_nodes: bool
    drawn_elsewhere: int  # of its nodes, under another flavor
    shares_gpus: bool  # so its count of them is one of shares
    undrawn_devices: list[str]  # it has quota of these, but no node lists them
    boxes: list[Box]


def tile_of(node: Node, flavor: Flavor | None, colours: Colours) -> Tile:
    resources = drawn_resources(node, flavor.nominal if flavor else ())
    strip = strip_of(node, resources, colours, MOST_CELLS_ON_A_NODE)
    return Tile(node, _short_name(node.name), _holders_words(node, resources), strip)


def _short_name(name: str) -> str:
    """The end of a name's first part, which is where nodes of one pool differ."""
    host = name if name[:1].isdecimal() else name.partition(".")[0]  # an address is kept whole
    return host if len(host) <= _LONGEST_LABEL else f"…{host[1 - _LONGEST_LABEL :]}"


def _holders_words(node: Node, resources: Sequence[str]) -> str:
    holders = [str(each.ref) if each.ref.name else each.ref.namespace for each in node.occupants]
    free = amounts_words({name: amount for name, amount in node.free.items() if name in resources})
    if not node.pods_known:
        return "pods not read"
    parts = (listing(list(dict.fromkeys(holders)), most=2), f"{free} free" if free else "")
    return "; ".join(filter(None, parts)) or "no jobs"


def _trouble(nodes: Sequence[Node]) -> str:
    return states_words(Counter(node.state for node in nodes if node.state != "available"))


class Picture:
    """The nodes that pass the page's filters, sorted into flavors and groups."""

    def __init__(self, nodes: Sequence[Node], flavors: Mapping[str, Flavor], wanted: Filters) -> None:
        self._all_nodes = nodes
        self._flavors = flavors
        self._by_flavor = nodes_by_flavor(nodes, flavors)
        if wanted["flavor"]:
            self._by_flavor = {wanted["flavor"]: [node for node in nodes if is_in_flavor(node, wanted["flavor"])]}
        self._levels = {name: levels_of(flavors.get(name), members) for name, members in self._by_flavor.items()}
        self._groups = {name: self._passing_groups(name, wanted) for name in self._by_flavor}
        self.nodes = [node for groups in self._groups.values() for group in groups for node in group.nodes]
        self.is_in_full = len(self.nodes) <= MOST_NODES_IN_FULL and self._cell_count() <= MOST_CELLS_IN_FULL

    def _passing_groups(self, name: str, wanted: Filters) -> list[Group]:
        """Groups are made before they are filtered, so that a link to one means the same under any filter."""
        members = self._by_flavor[name]
        share = len(members) / max(1, sum(map(len, self._by_flavor.values())))
        groups = (
            group._replace(nodes=[node for node in group.nodes if matches(node, wanted)])
            for group in overview_groups(name, members, self._levels[name], share)
            if wanted["group"] in ("", group.key)
        )
        return [group for group in groups if group.nodes]

    def _cell_count(self) -> int:
        devices = (device_count(node.allocatable) for node in self.nodes)
        return sum(min(count, MOST_CELLS_ON_A_NODE) for count in devices)

    @property
    def flavors_not_drawn(self) -> list[Flavor]:
        """Those that have no node, or only nodes that stand under other flavors."""
        return [flavor for name, flavor in self._flavors.items() if name not in self._by_flavor]

    def sections(self, colours: Colours) -> list[Section]:
        return [self._section(name, groups, colours) for name, groups in self._groups.items() if groups]

    def _section(self, name: str, groups: Sequence[Group], colours: Colours) -> Section:
        flavor = self._flavors.get(name)
        with_quota = flavor.nominal if flavor else {}
        selected = self._by_flavor[name]
        if name != NO_FLAVOR:
            selected = [node for node in self._all_nodes if name in node.flavors]
        listed = {resource for node in selected for resource in node.allocatable}
        resources = main_resources(listed, with_quota)
        draw = self._full_boxes if self.is_in_full else self._small_boxes
        return Section(
            name=name,
            node_count=len(selected),
            totals=[totals_of(selected, resource) for resource in resources[:_MOST_RESOURCES]],
            trouble=_trouble(selected),
            has_lost_nodes=any(node.state in LOST for node in selected),
            drawn_elsewhere=len(selected) - len(self._by_flavor[name]),
            shares_gpus=any(node.shares_gpus for node in selected),
            undrawn_devices=list(filter(is_device, with_quota)) if resources == ["cpu"] else [],
            boxes=draw(name, groups, colours),
        )

    def _full_boxes(self, name: str, groups: Sequence[Group], colours: Colours) -> list[Box]:
        flavor = self._flavors.get(name)
        nodes = sorted((node for group in groups for node in group.nodes), key=lambda node: natural(node.name))
        return [
            Box(group, _trouble(group.nodes), tiles=[tile_of(node, flavor, colours) for node in group.nodes])
            for group in domains(nodes, self._levels[name])
        ]

    def _small_boxes(self, name: str, groups: Sequence[Group], colours: Colours) -> list[Box]:
        with_quota = self._flavors[name].nominal if name in self._flavors else {}

        def line(node: Node) -> tuple[NodeState, Strip]:
            strip = strip_of(node, drawn_resources(node, with_quota), colours, overview.MOST_CELLS)
            return node.state, strip

        return [
            Box(group, _trouble(group.nodes), picture=overview.small_picture([line(node) for node in group.nodes]))
            for group in groups
        ]
