"""The cohort tree and its arithmetic, for each flavor and resource. This follows Kueue's `resource_node.go`."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from integrations.cluster.quantity import NANO, to_amount, to_nanos
from integrations.kueue.api import ClusterQueue, ClusterQueueSpec, Cohort, CohortSpec

Key = tuple[str, str]  # flavor, resource
Usage = dict[Key, int]

MAX_COHORT_DEPTH = 100


@dataclass(eq=False, slots=True)
class Node:
    """A ClusterQueue or a cohort, as a node of the cohort tree."""

    name: str
    is_cohort: bool = False
    weight: float = 1.0  # in fair sharing
    parent: "Node | None" = None
    children: list["Node"] = field(default_factory=list)
    height: int = 0  # the number of levels below it
    nominal: Usage = field(default_factory=dict)
    borrowing_limit: Usage = field(default_factory=dict)
    lending_limit: Usage = field(default_factory=dict)
    quota: Usage = field(default_factory=dict)  # its own, and all that its children lend (Kueue's `SubtreeQuota`)
    kept: Usage = field(default_factory=dict)  # the part of `quota` that its lending limit keeps for itself
    usage: Usage = field(default_factory=dict)  # for a cohort, what its children use beyond what they keep
    # Of a root: the queues that are over their quota, each with the number of keys on which it is.
    borrowers: dict["Node", int] = field(default_factory=dict)
    # Of a root: the queues whose usage has been touched, until whoever keeps figures about them takes them out.
    touched: set["Node"] = field(default_factory=set)

    # A tree can be a hundred cohorts deep, so the ways up are found once, by `find_ways_up`.
    root: "Node" = field(init=False, repr=False)
    ancestors: tuple["Node", ...] = field(default=(), repr=False)  # the cohorts above it, nearest first
    # The nearest cohort above it that has a borrowing or lending limit, or else the root. The cohorts between them
    # pass usage up, and what is available down, unchanged.
    limiter: "Node | None" = field(default=None, repr=False)
    _usages_passed_on: tuple[Usage, ...] = ()  # of those cohorts, and the limiter's too if that is the root
    _draws_freely: bool = True  # no limit stands between it and the root
    _lendable: dict[str, int] | None = None

    def find_ways_up(self) -> None:
        """Fills in the ways up from this node and from all below it. Its parent's must be known."""
        parent = self.parent
        self.root = parent.root if parent else self
        if parent:
            has_limits = parent.borrowing_limit or parent.lending_limit
            self.ancestors = (parent, *parent.ancestors)
            self.limiter = parent if has_limits or parent is self.root else parent.limiter
            if parent is self.root or not has_limits:
                self._usages_passed_on = (parent.usage, *parent._usages_passed_on)
            self._draws_freely = parent._draws_freely and not (self.borrowing_limit or self.lending_limit)
        for child in self.children:
            child.find_ways_up()

    def path_to_root(self) -> list["Node"]:
        """The node itself, then its ancestors."""
        return [self, *self.ancestors]

    def branch_facing(self, other: "Node") -> "Node":
        """The child of the two nodes' lowest common cohort that leads to this one. Itself, if they have the same."""
        if self.parent is other.parent:
            return self
        ours = self.path_to_root()
        theirs = other.path_to_root()
        shared = min(len(ours), len(theirs)) - 1
        # Counted from the root, the two paths are the same up to some depth.
        parting = bisect_left(range(shared), True, key=lambda depth: ours[-1 - depth] is not theirs[-1 - depth])
        return ours[-1 - parting]

    def queues(self) -> list["Node"]:
        """Every ClusterQueue at or below this node."""
        if not self.is_cohort:
            return [self]
        return [queue for child in self.children for queue in child.queues()]

    def use(self, key: Key, amount: int) -> None:
        """Add usage, or with a negative amount remove it. What exceeds the kept quota counts in the parent too."""
        before = self.usage.get(key, 0)
        after = self.usage[key] = before + amount
        limiter = self.limiter
        if limiter is None:
            return
        if kept := self.kept.get(key):
            amount = max(0, after - kept) - max(0, before - kept)
        for usage in self._usages_passed_on:
            usage[key] = usage.get(key, 0) + amount
        if limiter.parent and amount:
            limiter.use(key, amount)
        if self.is_cohort:
            return
        self.root.touched.add(self)
        quota = self.quota.get(key, 0)
        if (after > quota) != (before > quota):
            self._count_borrowed_key(1 if after > quota else -1)

    def _count_borrowed_key(self, step: int) -> None:
        """Tell the root that this queue is over its quota on one key more, or one fewer."""
        borrowers = self.root.borrowers
        if count := borrowers.pop(self, 0) + step:
            borrowers[self] = count

    def use_all(self, usage: Mapping[Key, int], sign: int = 1) -> None:
        for key, amount in usage.items():
            self.use(key, sign * amount)

    def unused_kept(self, key: Key) -> int:
        """The idle part of the quota that it never lends (Kueue's `LocalAvailable`)."""
        return max(0, self.kept.get(key, 0) - self.usage.get(key, 0))

    def room_under_limit(self, key: Key) -> int | None:
        """How much more it may draw from its parent. None if it has no limit, which in Kueue allows any borrowing."""
        if key not in self.borrowing_limit:
            return None
        return self.quota[key] + self.borrowing_limit[key] - max(self.usage.get(key, 0), self.kept.get(key, 0))

    def balance(self, key: Key) -> int:
        """How much more the node can use now, borrowing included. Negative when more is in use than there is."""
        if self._draws_freely or self.limiter is None:
            return self.root.quota.get(key, 0) - self.root.usage.get(key, 0)
        from_parent = self.limiter.balance(key)
        room = self.room_under_limit(key)
        if room is not None:
            from_parent = min(from_parent, room)
        return self.unused_kept(key) + from_parent

    def available(self, key: Key) -> int:
        return max(0, self.balance(key))

    def has_room(self, usage: Usage) -> bool:
        """Whether all of this is available."""
        for key, amount in usage.items():  # noqa: SIM110 (a loop takes half the time)
            if amount and amount > self.balance(key):
                return False
        return True

    def potential(self, key: Key) -> int:
        """What would be available if nothing ran (Kueue's `potentialAvailable`)."""
        if self.limiter is None:
            return self.quota.get(key, 0)
        potential = self.kept.get(key, 0) + self.limiter.potential(key)
        if key in self.borrowing_limit:
            return min(potential, self.quota[key] + self.borrowing_limit[key])
        return potential

    @property
    def lendable(self) -> dict[str, int]:
        """What a cohort could give of each resource if nothing ran, summed over flavors."""
        if self._lendable is None:
            self._lendable = {}
            for key in self.root.quota:
                _, resource = key
                self._lendable[resource] = self._lendable.get(resource, 0) + self.potential(key)
        return self._lendable

    def over_quota(self, key: Key, more: int = 0) -> bool:
        """Whether the node borrows, or would if it used this much more."""
        return self.usage.get(key, 0) + more > self.quota.get(key, 0)

    def borrows_any(self, keys: Iterable[Key]) -> bool:
        for key in keys:  # noqa: SIM110
            if self.usage.get(key, 0) > self.quota.get(key, 0):
                return True
        return False

    def lowest_with_room(self, key: Key, amount: int) -> "Node | None":
        """The first node, going up from here, whose quota has room for the amount."""
        node: Node | None = self
        while node and node.usage.get(key, 0) + amount > node.quota.get(key, 0):
            amount -= node.unused_kept(key) if node.kept else 0
            node = node.parent
        return node

    def borrowing_level(self, key: Key, amount: int) -> int:
        """How far up the tree the amount must be borrowed; 0 within nominal quota."""
        return (self.lowest_with_room(key, amount) or self.root).height


class Forest:
    """All the cohort trees, with no usage yet. A ClusterQueue that has no cohort is a tree by itself."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Iterable[Cohort]) -> None:
        queue_specs = dict(sorted((queue.metadata.name, queue.spec) for queue in queues))
        cohort_specs = _cohort_specs(cohorts, queue_specs.values())
        self.queues = {name: _new_node(name, spec) for name, spec in queue_specs.items()}
        self.cohorts = {name: _new_node(name, spec) for name, spec in cohort_specs.items()}
        # Cohorts that lead to no root. They are left unlinked, with the chain that shows why.
        self.rootless = _rootless(cohort_specs)
        for name, cohort_spec in cohort_specs.items():
            if name not in self.rootless:
                self._link(self.cohorts[name], cohort_spec.parent_cohort)
        for name, queue_spec in queue_specs.items():
            self._link(self.queues[name], queue_spec.parent_cohort)
        for node in (*self.cohorts.values(), *self.queues.values()):
            if node.parent is None:
                _sum_quota(node)
                node.find_ways_up()

    def _link(self, node: Node, parent_name: str) -> None:
        """Put a node under its parent cohort, unless it has none or that cohort reaches no root."""
        if parent_name and parent_name not in self.rootless:
            node.parent = self.cohorts[parent_name]
            node.parent.children.append(node)


def _cohort_specs(cohorts: Iterable[Cohort], queue_specs: Iterable[ClusterQueueSpec]) -> dict[str, CohortSpec]:
    """Every cohort, in order of name. One that is named but has no object exists anyway, with no quota of its own."""
    written = {cohort.metadata.name: cohort.spec for cohort in cohorts}
    names = set(written)
    names.update(spec.parent_cohort for spec in queue_specs)
    names.update(spec.parent_cohort for spec in written.values())
    return {name: written.get(name, CohortSpec()) for name in sorted(names - {""})}


def _new_node(name: str, spec: ClusterQueueSpec | CohortSpec) -> Node:
    """A node with the weight, quotas and limits in a spec, not yet linked to any other."""
    node = Node(name, is_cohort=isinstance(spec, CohortSpec), weight=to_nanos(spec.fair_sharing.weight) / NANO)
    for group in spec.resource_groups:
        for flavor in group.flavors:
            for resource in flavor.resources:
                key = flavor.name, resource.name
                node.nominal[key] = to_amount(resource.name, resource.nominal_quota)
                if resource.borrowing_limit is not None:
                    node.borrowing_limit[key] = to_amount(resource.name, resource.borrowing_limit)
                if resource.lending_limit is not None:
                    node.lending_limit[key] = to_amount(resource.name, resource.lending_limit)
    return node


def _sum_quota(node: Node) -> None:
    """Fill in `quota`, `kept` and `height` for the node and all below it."""
    node.quota = dict(node.nominal)
    for child in node.children:
        _sum_quota(child)
        node.height = max(node.height, child.height + 1)
        for key, amount in child.quota.items():
            node.quota[key] = node.quota.get(key, 0) + amount - child.kept.get(key, 0)
    node.kept = {key: max(0, node.quota[key] - limit) for key, limit in node.lending_limit.items()}


def _rootless(specs: Mapping[str, CohortSpec]) -> dict[str, list[str]]:
    """Each cohort that reaches no root, with the chain of its ancestors."""
    chains = {name: _endless_chain(name, specs) for name in specs}
    return {name: chain for name, chain in chains.items() if chain}


def _endless_chain(name: str, specs: Mapping[str, CohortSpec]) -> list[str]:
    """The cohort and its ancestors, up to the first repeat or past the depth limit. Empty if a root is reached."""
    chain = {name: None}  # an ordered set
    parent = specs[name].parent_cohort
    while parent:
        if parent in chain or len(chain) >= MAX_COHORT_DEPTH:
            return [*chain, parent]
        chain[parent] = None
        parent = specs[parent].parent_cohort
    return []


def is_cycle(chain: list[str]) -> bool:
    """Whether one of `Forest.rootless`'s chains comes back on itself, as against being only too long."""
    return chain[-1] in chain[:-1]
