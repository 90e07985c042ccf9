"""What each of a node's cells shows. A cell is a GPU, or on a node that has none a part of its CPUs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from dashboard.views.node_map.colours import OUTSIDE, Colours
from integrations.report import Node
from integrations.units import is_device
from integrations.usage.resources import SHARED_SUFFIX, is_gpu

FREE = "free"
UNUSABLE = "shut"  # nothing is on it, but its node takes no pods
UNKNOWN = "unread"
BAR_CELLS = 16


class Run(msgspec.Struct, frozen=True, gc=False):
    """Cells in a row that are alike."""

    colour: str
    size: int
    mark: str = ""
    is_slice: bool = False  # each cell is a part of a GPU


class Strip(msgspec.Struct, frozen=True, gc=False):
    """All the cells of one node."""

    runs: list[Run]
    size: int
    is_bar: bool = False  # its cells are equal parts of a whole, and not one for each device


def drawn_resources(node: Node, with_quota: Collection[str]) -> list[str]:
    """What a node's cells count. A device that has failed is no longer listed, but its pod goes on holding it."""
    listed = set(node.allocatable)
    for occupant in node.occupants:
        listed.update(occupant.amounts)
    return main_resources(listed, with_quota)


def main_resources(listed: Collection[str], with_quota: Collection[str]) -> list[str]:
    """The GPUs among some resources, or else the other devices that a flavor has quota of, or else CPU."""
    gpus = list(filter(is_gpu, listed))
    return sorted(gpus or [name for name in listed if is_device(name) and name in with_quota]) or ["cpu"]


def strip_of(node: Node, resources: Sequence[str], colours: Colours, most_cells: int) -> Strip:
    runs: list[Run] = []
    for resource in resources:
        runs += _runs_of(node, resource, colours)
    size = sum([run.size for run in runs])
    if resources == ["cpu"] or size > most_cells:
        return Strip(_scaled(runs, BAR_CELLS), BAR_CELLS, is_bar=True)
    return Strip(runs, size)


def _runs_of(node: Node, resource: str, colours: Colours) -> list[Run]:
    is_slice = resource != "cpu" and (node.shares_gpus or "/mig-" in resource or resource.endswith(SHARED_SUFFIX))
    runs = []
    left = node.allocatable.get(resource, 0)
    for occupant in node.occupants:
        if amount := occupant.amounts.get(resource):
            runs.append(Run(colours.colour(occupant), amount, colours.mark(occupant), is_slice))
            left -= amount
    if amount := node.others.get(resource):
        runs.append(Run(OUTSIDE, amount))
        left -= amount
    if left > 0:
        runs.append(Run(_colour_of_unused(node), left, "", is_slice))
    return runs


def _colour_of_unused(node: Node) -> str:
    if not node.pods_known:
        return UNKNOWN
    return FREE if node.state == "available" else UNUSABLE


def _scaled(runs: Sequence[Run], cells: int) -> list[Run]:
    """The runs in proportion, in this many cells. One of under half a cell may be left out."""
    total = sum(run.size for run in runs)
    scaled = []
    so_far = 0
    drawn = 0
    for run in runs:
        so_far += run.size
        end = round(cells * so_far / total)
        if end > drawn:
            scaled.append(Run(run.colour, end - drawn, run.mark if end - drawn > 1 else ""))
        drawn = end
    return scaled


class Totals(NamedTuple):
    """How much of one resource some nodes have, and what becomes of it."""

    resource: str
    installed: int
    used: int
    free: int


def totals_of(nodes: Sequence[Node], resource: str) -> Totals:
    installed = 0
    used = 0
    free = 0
    for node in nodes:
        has = node.allocatable.get(resource, 0)
        taken = node.others.get(resource, 0)
        for occupant in node.occupants:
            taken += occupant.amounts.get(resource, 0)
        installed += max(has, taken)
        used += taken
        if node.state == "available":
            free += max(0, has - taken)
    return Totals(resource, installed, used, free)
