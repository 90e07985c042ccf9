"""The cohort tree and its arithmetic, for each flavor and resource."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from integrations.cluster.quantity import NANO, to_amount, to_nanos
from integrations.kueue.api import ClusterQueue, ClusterQueueSpec, Cohort, CohortSpec

Key = tuple[str, str]  # flavor, resource
Usage = dict[Key, int]

MAX_COHORT_DEPTH = 100


@dataclass(eq=False)
class Node:
    """A ClusterQueue or a cohort."""

    name: str
    is_cohort: bool = False
    weight: float = 1.0
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    height: int = 0
    nominal: Usage = field(default_factory=dict)
    borrowing_limit: Usage = field(default_factory=dict)
    lending_limit: Usage = field(default_factory=dict)
    quota: Usage = field(default_factory=dict)  # its own, and all that its children lend
    kept: Usage = field(default_factory=dict)  # the part that it never lends
    usage: Usage = field(default_factory=dict)  # for a cohort, what its children use beyond what they keep
    # The queues below it that are over their quota, each with the number of keys on which it is.
    borrowers: dict["Node", int] = field(default_factory=dict)

    def ancestors(self) -> Iterator["Node"]:
        node = self.parent
        while node:
            yield node
            node = node.parent

    @property
    def root(self) -> "Node":
        return self.parent.root if self.parent else self

    def queues(self) -> list["Node"]:
        return [queue for child in self.children for queue in child.queues()] if self.is_cohort else [self]

    def use(self, key: Key, amount: int) -> None:
        """Adds usage, or with a negative amount removes it."""
        before, kept = self.usage.get(key, 0), self.kept.get(key, 0)
        self.usage[key] = before + amount
        if self.parent is None:
            return
        if spilled := max(0, before + amount - kept) - max(0, before - kept):
            self.parent.use(key, spilled)
        quota = self.quota.get(key, 0)
        if not self.is_cohort and (step := (before + amount > quota) - (before > quota)):
            for cohort in self.ancestors():
                if count := cohort.borrowers.pop(self, 0) + step:
                    cohort.borrowers[self] = count

    def use_all(self, usage: Mapping[Key, int], sign: int = 1) -> None:
        for key, amount in usage.items():
            self.use(key, sign * amount)

    def unused_kept(self, key: Key) -> int:
        return max(0, self.kept.get(key, 0) - self.usage.get(key, 0))

    def room_under_limit(self, key: Key) -> int | None:
        """How much more it may draw from its parent. In Kueue an unset limit allows any borrowing."""
        if key not in self.borrowing_limit:
            return None
        return self.quota[key] + self.borrowing_limit[key] - max(self.usage.get(key, 0), self.kept.get(key, 0))

    def balance(self, key: Key) -> int:
        """What is available, negative when over quota."""
        if self.parent is None:
            return self.quota.get(key, 0) - self.usage.get(key, 0)
        pooled, room = self.parent.balance(key), self.room_under_limit(key)
        return self.unused_kept(key) + (pooled if room is None else min(pooled, room))

    def available(self, key: Key) -> int:
        return max(0, self.balance(key))

    def potential(self, key: Key) -> int:
        """What would be available if nothing ran."""
        if self.parent is None:
            return self.quota.get(key, 0)
        reach = self.kept.get(key, 0) + self.parent.potential(key)
        return min(reach, self.quota[key] + self.borrowing_limit[key]) if key in self.borrowing_limit else reach

    def over_quota(self, key: Key, more: int = 0) -> bool:
        return self.usage.get(key, 0) + more > self.quota.get(key, 0)

    def borrows_any(self, keys: Iterable[Key]) -> bool:
        return any(self.over_quota(key) for key in keys)

    def lowest_with_room(self, key: Key, amount: int) -> "Node | None":
        """The first node, going up from here, whose quota has room for the amount."""
        for node in (self, *self.ancestors()):
            if not node.over_quota(key, amount):
                return node
            amount -= node.unused_kept(key)
        return None

    def borrowing_level(self, key: Key, amount: int) -> int:
        """0 within nominal quota; otherwise how far up the tree the amount must be borrowed."""
        return (self.lowest_with_room(key, amount) or self.root).height


def _node(name: str, spec: ClusterQueueSpec | CohortSpec) -> Node:
    node = Node(name, isinstance(spec, CohortSpec), to_nanos(spec.fair_sharing.weight) / NANO)
    for group in spec.resource_groups:
        for flavor in group.flavors:
            for each in flavor.resources:
                key = flavor.name, each.name
                node.nominal[key] = to_amount(each.name, each.nominal_quota)
                if each.borrowing_limit is not None:
                    node.borrowing_limit[key] = to_amount(each.name, each.borrowing_limit)
                if each.lending_limit is not None:
                    node.lending_limit[key] = to_amount(each.name, each.lending_limit)
    return node


def _total(node: Node) -> None:
    node.quota = dict(node.nominal)
    for child in node.children:
        _total(child)
        node.height = max(node.height, child.height + 1)
        for key, amount in child.quota.items():
            node.quota[key] = node.quota.get(key, 0) + amount - child.kept.get(key, 0)
    node.kept = {key: max(0, node.quota[key] - limit) for key, limit in node.lending_limit.items()}


class Forest:
    """All cohort trees. A cohort that has no object exists anyway, with no quota of its own."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> None:
        queue_specs = dict(sorted((queue.metadata.name, queue.spec) for queue in queues))
        specs = {cohort.metadata.name: cohort.spec for cohort in cohorts}
        named = {spec.parent_cohort for spec in queue_specs.values()} | {spec.parent_cohort for spec in specs.values()}
        specs = {name: specs.get(name, CohortSpec()) for name in sorted({*specs, *named} - {""})}
        self.queues = {name: _node(name, spec) for name, spec in queue_specs.items()}
        self.cohorts = {name: _node(name, spec) for name, spec in specs.items()}
        # Cohorts that lead to no root. They are left unlinked, with the chain that shows why.
        self.rootless = {name: chain for name in specs if (chain := _endless_chain(name, specs))}
        links = [(self.cohorts[name], spec.parent_cohort) for name, spec in specs.items() if name not in self.rootless]
        links += [(self.queues[name], spec.parent_cohort) for name, spec in queue_specs.items()]
        for node, parent in links:
            if parent and parent not in self.rootless:
                node.parent = self.cohorts[parent]
                node.parent.children.append(node)
        for node in (*self.cohorts.values(), *self.queues.values()):
            if node.parent is None:
                _total(node)


def _endless_chain(name: str, specs: Mapping[str, CohortSpec]) -> list[str]:
    """The names up to the first repeat (a cycle) or past the depth limit; empty if a root is reached."""
    chain = {name: None}
    while name := specs[name].parent_cohort:
        if name in chain or len(chain) >= MAX_COHORT_DEPTH:
            return [*chain, name]
        chain[name] = None
    return []


def is_cycle(chain: list[str]) -> bool:
    return chain[-1] in chain[:-1]
