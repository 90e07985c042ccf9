"""Nodes gained and lost between two polls: one change for each flavor, however many of its nodes moved."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from integrations.activity import epoch
from integrations.clock import Clock
from integrations.cluster.availability import LOST, state_of
from integrations.cluster.field_sets import path_of
from integrations.cluster.objects import NODES, Node
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.snapshot import Snapshot, Source
from integrations.report import Row
from integrations.timeline.comparing import changed_names
from integrations.timeline.managers import sole_owner
from integrations.timeline.records import NODE, MovedNodes, NodeBatch, NodeMove, SetupChange
from integrations.units import device_count, is_device

Selectors = dict[str, dict[str, str]]  # the labels that each flavor asks of a node

MAX_NAMES = 10  # for each move in a batch
LOSSES: tuple[NodeMove, ...] = ("removed", "cordoned", "not-ready", "relabelled-out", "lost-devices")
_OUTSIDE = ("joining", "leaving")  # a node counts as added once it has joined, and as removed once it begins to leave


class NodeStanding(Row, frozen=True):
    state: str  # a NodeState, in which unreachable counts as not ready
    flavors: tuple[str, ...] = ()  # those that select it, the most particular first
    amounts: Amounts = {}  # of devices, CPU and memory

    @property
    def flavor(self) -> str:
        return self.flavors[0] if self.flavors else ""


class NodeStandings(Row, frozen=True):
    selectors: Selectors = {}
    nodes: dict[str, NodeStanding] = {}


@dataclass(frozen=True)
class NodeInventory:
    read_at: datetime
    source: Source[Node]
    selectors: Selectors


def node_inventories(snapshot: Snapshot, selectors: Sequence[Selectors | None]) -> list[NodeInventory]:
    """The nodes' inventory, given each scheduler's flavors; or none unless this poll read both."""
    source = snapshot.source(NODES)
    if not (source.read_at and source.current) or None in selectors:
        return []
    merged = {flavor: labels for each in selectors for flavor, labels in (each or {}).items()}
    return [NodeInventory(source.read_at, source, merged)]


class _Move(NamedTuple):
    name: str
    move: NodeMove
    node: NodeStanding


class NodeComparison:
    """As `Comparison`, for nodes."""

    def __init__(
        self, inventory: NodeInventory, standings: NodeStandings, last_items: Mapping[str, Node], since: int
    ) -> None:
        self._inventory = inventory
        self._now = epoch(inventory.read_at)
        self._since = min(since, self._now)
        self._clock = Clock(inventory.read_at)
        self._selectors = sorted(inventory.selectors.items(), key=lambda flavor: (-len(flavor[1]), flavor[0]))
        has_same_flavors = standings.selectors == inventory.selectors
        self._before = standings.nodes if has_same_flavors else self._under_new_flavors(standings.nodes)
        self._after = dict(self._before)

        source = inventory.source
        moves: list[_Move] = []
        for name in changed_names(source.items, last_items):
            self._after[name] = self._standing_of(source.items[name], self._before.get(name))
            moves += _moves(name, self._before.get(name), self._after[name])
        for name in self._before.keys() - source.items.keys() - source.malformed.keys():
            moves += _moves(name, self._after.pop(name), None)

        self.standings = NodeStandings(inventory.selectors, self._after)
        self.has_changed = self.standings != standings
        by_flavor = defaultdict(list)
        for move in sorted(moves, key=lambda move: move.name):
            by_flavor[move.node.flavor].append(move)
        self.changes = [self._change(flavor, by_flavor[flavor]) for flavor in sorted(by_flavor)]

    def _flavors_of(self, node: Node) -> tuple[str, ...]:
        labels = node.metadata.labels.items()
        return tuple(flavor for flavor, wanted in self._selectors if wanted.items() <= labels)

    def _under_new_flavors(self, standings: Mapping[str, NodeStanding]) -> dict[str, NodeStanding]:
        """A flavor that selects other nodes is a change to the flavor, and not to them."""
        nodes = self._inventory.source.items
        return {
            name: replace(standing, flavors=self._flavors_of(nodes[name])) if name in nodes else standing
            for name, standing in standings.items()
        }

    def _standing_of(self, node: Node, before: NodeStanding | None) -> NodeStanding:
        state = state_of(node, self._clock)
        if state in LOST or state == "joining":
            has_joined = before.state != "joining" if before else state in LOST
            state = "not-ready" if has_joined else "joining"
        if before and before.state == "leaving" and state != "available":
            state = "leaving"
        quantities = node.status.allocatable
        wanted = {name: quantities[name] for name in quantities if is_device(name) or name in ("cpu", "memory")}
        amounts = {name: amount for name, amount in amounts_of(wanted).items() if amount}
        return NodeStanding(state, self._flavors_of(node), amounts)

    def _change(self, flavor: str, moves: Sequence[_Move]) -> SetupChange:
        before = _available(self._before, flavor)
        after = _available(self._after, flavor)
        names: defaultdict[NodeMove, list[str]] = defaultdict(list)
        for move in moves:
            names[move.move].append(move.name)
        batch = NodeBatch(
            moves={move: MovedNodes(len(moved), tuple(moved[:MAX_NAMES])) for move, moved in names.items()},
            until=self._now,
            fewest=min(len(before), len(after)),
            most=max(len(before), len(after)),
            flavors=tuple(sorted({name for move in moves for name in move.node.flavors})),
            amounts_before=_total(before),
            amounts_after=_total(after),
        )
        managers = {self._cordoner_of(move) for move in moves}
        return SetupChange(
            at=self._now,
            earliest=self._since,
            topic="nodes",
            kind=NODE,
            name=flavor,
            field="available",
            setting="nodes",
            before=len(before),
            after=len(after),
            manager=managers.pop() if len(managers) == 1 else "",
            nodes=batch,
        )

    def _cordoner_of(self, move: _Move) -> str:
        """Of all moves, only a cordon leaves a field that somebody owns."""
        if move.move != "cordoned":
            return ""
        writes = self._inventory.source.items[move.name].metadata.managed_fields
        owner = sole_owner(writes, [path_of("spec", "unschedulable")])
        return owner.manager if owner else ""


def _moves(name: str, before: NodeStanding | None, after: NodeStanding | None) -> Iterator[_Move]:
    if before is None or before.state in _OUTSIDE:
        if after and after.state not in _OUTSIDE:
            yield _Move(name, "added", after)
    elif after is None or after.state in _OUTSIDE:
        yield _Move(name, "removed", before)
    elif before.flavor != after.flavor:
        yield _Move(name, "relabelled-out", before)
        yield _Move(name, "relabelled-in", after)
    elif before.state != after.state:
        yield _Move(name, _move_between(before.state, after.state), after)
    elif after.state == "available" and _devices(before) != _devices(after):
        yield _Move(name, "gained-devices" if _devices(after) > _devices(before) else "lost-devices", after)


def _move_between(before: str, after: str) -> NodeMove:
    if after == "available":
        return "uncordoned" if before == "cordoned" else "ready"
    return "cordoned" if after == "cordoned" else "not-ready"


def _devices(node: NodeStanding) -> int:
    return device_count(node.amounts)


def _available(nodes: Mapping[str, NodeStanding], flavor: str) -> list[NodeStanding]:
    """The available nodes that a flavor selects, or with "" that none does."""
    available = (node for node in nodes.values() if node.state == "available")
    return [node for node in available if flavor in (node.flavors or ("",))]


def _total(nodes: Sequence[NodeStanding]) -> Amounts:
    total: Amounts = {}
    for node in nodes:
        add_into(total, node.amounts)
    return total
