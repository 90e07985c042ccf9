"""Sorts nodes under flavors, and each flavor's into groups by topology domain."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from dashboard.answers.nodes import NO_FLAVOR
from dashboard.wording.flavors import is_flavor
from integrations.cluster.selectors import HOSTNAME
from integrations.report import Flavor, Node
from integrations.units import device_count

GROUP_SIZE = 32  # nodes, in the overview of a large cluster
MOST_DOMAINS = 200  # there. With more, their lowest level is left out


class Group(NamedTuple):
    """The nodes of one domain, or some of a large one's."""

    key: str  # for a link to it
    title: str
    nodes: list[Node]


def nodes_by_flavor(nodes: Sequence[Node], flavors: Mapping[str, Flavor]) -> dict[str, list[Node]]:
    """Puts each node under one of its flavors, so that no GPU is drawn twice. The flavors with most devices lead."""
    by_flavor = defaultdict(list)
    rank = {name: _closeness(flavor) for name, flavor in flavors.items()}
    for node in nodes:
        known = [name for name in node.flavors if name in rank]  # a poll may be stored between the two queries
        by_flavor[max(known, key=rank.__getitem__, default=NO_FLAVOR)].append(node)
    order = sorted(by_flavor, key=lambda name: (name == NO_FLAVOR, -_devices_of(flavors.get(name)), name))
    return {name: by_flavor[name] for name in order}


def _closeness(flavor: Flavor) -> tuple[bool, bool, int, bool]:
    """Of several flavors that select a node, the one for which this is greatest says most about it."""
    return is_flavor(flavor.name), bool(flavor.nominal), len(flavor.labels), bool(_devices_of(flavor))


def _devices_of(flavor: Flavor | None) -> int:
    return device_count(flavor.allocatable) if flavor else 0


def levels_of(flavor: Flavor | None, nodes: Sequence[Node]) -> list[str]:
    """The labels to group by: those of the flavor's topology, or else any by which its nodes are located."""
    if flavor and (levels := [level for level in flavor.levels if level != HOSTNAME]):
        return levels
    return list(dict.fromkeys(level for node in nodes for level in node.location))


def domains(nodes: Sequence[Node], levels: Sequence[str]) -> list[Group]:
    """A group for each domain, in natural order. Nodes that lack a label stand together."""
    by_values = defaultdict(list)
    for node in nodes:
        by_values[tuple([node.location.get(level, "") for level in levels])].append(node)
    ordered = sorted(by_values, key=lambda values: [(not value, natural(value)) for value in values])
    return [Group("/".join(values), _title(levels, values), by_values[values]) for values in ordered]


def _title(levels: Sequence[str], values: Sequence[str]) -> str:
    """Such as "block b1 · rack r2". A value that begins with its level's name stands alone."""
    parts = []
    for level, value in zip(levels, values, strict=True):
        name = re.split(r"[/-]", level)[-1]
        parts.append(value if value.startswith(name) else f"{name} {value}" if value else f"no {name}")
    return " · ".join(parts)


def natural(name: str) -> list[str]:
    """A sort key that puts r2 before r10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def overview_groups(flavor: str, nodes: Sequence[Node], levels: Sequence[str], share: float) -> Iterator[Group]:
    """Groups that are neither too many nor too large to draw. `share` is the flavor's, of all nodes on the page."""
    depth = len(levels)
    while len(found := domains(nodes, levels[:depth])) > max(1, share * MOST_DOMAINS):
        depth -= 1
    for domain in found:
        key = f"{flavor}/{domain.key}".rstrip("/")
        if len(domain.nodes) <= GROUP_SIZE:
            yield domain._replace(key=key)
            continue
        for part, start in enumerate(range(0, len(domain.nodes), GROUP_SIZE), 1):
            members = domain.nodes[start : start + GROUP_SIZE]
            span = f"{start + 1:,} to {start + len(members):,}"
            yield Group(f"{key}:{part}", f"{domain.title} · {span}" if domain.title else f"nodes {span}", members)
