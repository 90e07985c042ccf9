"""The queue tree: what the scheduler reports, with the ACLs, limits and templates that only its configuration has."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from integrations.cluster.meta import Meta
from integrations.cluster.quantity import Amounts
from integrations.yunikorn import api
from integrations.yunikorn.access import Acl, Person
from integrations.yunikorn.config import ROOT, ChildTemplate, Limit, Partition, QueueConfig, parse_amounts, parse_counts
from integrations.yunikorn.releases import Release, Trait
from integrations.yunikorn.settings import GUARANTEED, MAX_APPS, QUOTA, annotated_counts

DEFAULT_QUEUE, RECOVERY_QUEUE = "root.default", "root.@recovery@"
SORT_POLICY = "application.sort.policy"


def _if_positive(counts: api.Counts) -> Amounts:
    """A maximum in which every amount is zero, or any is negative, is taken for none."""
    return api.amounts(counts) if any(counts.values()) and min(counts.values()) >= 0 else {}


@dataclass(eq=False, slots=True)
class QueueNode:
    name: str  # in full
    parent: "QueueNode | None"
    leaf: bool
    managed: bool = False  # False for a queue that a rule created
    draining: bool = False
    guaranteed: Amounts = field(default_factory=dict)
    maximum: Amounts = field(default_factory=dict)  # for root, all the nodes
    max_apps: int = 0
    properties: dict[str, str] = field(default_factory=dict)
    used: Amounts = field(default_factory=dict)
    pending: Amounts = field(default_factory=dict)
    running: int = 0  # applications, with `counted`
    config: QueueConfig | None = None
    acls: tuple[Acl, ...] = ()
    chain: tuple["QueueNode", ...] = ()  # itself, then each queue above it
    limits: tuple[Limit, ...] = ()  # those of its configuration that take effect
    counted: Collection[str] = ()  # those in `running` that have only reserved a node, or had a placeholder placed

    def __post_init__(self) -> None:
        self.chain = (self, *(self.parent.chain if self.parent else ()))

    def admits(self, person: Person) -> bool:
        return self.name != RECOVERY_QUEUE and any(acl.admits(person) for each in self.chain for acl in each.acls)

    @property
    def is_open(self) -> bool:
        return any(acl.everyone for each in self.chain for acl in each.acls)

    @property
    def sort_policy(self) -> str:
        return self.properties.get(SORT_POLICY, "fifo").lower()

    def set_up(self, source: QueueConfig | ChildTemplate, inherited: dict[str, str]) -> None:
        self.guaranteed, self.max_apps = parse_amounts(source.resources.guaranteed), source.max_applications
        self.properties = inherited | source.properties
        if self.parent:
            self.maximum = _if_positive(parse_counts(source.resources.max))


def needs_restart(queue: QueueNode, release: Release) -> bool:
    """Whether the scheduler reads its maxapplications only when it first makes the queue."""
    return queue.parent is None or not release.has(Trait.RELOADS_MAX_APPS)


class Tree:
    def __init__(
        self, config: Partition, live: api.Queue | None, release: Release, *, reconfigured: bool = False
    ) -> None:
        """`reconfigured` gives the tree as it would be once the scheduler had loaded this configuration."""
        self.queues: dict[str, QueueNode] = {}
        for each in live.family if live else ():
            name = each.queuename.lower()
            self.queues[name] = QueueNode(
                name,
                self.queues.get(name.rpartition(".")[0]),
                each.is_leaf,
                each.is_managed,
                each.status == "Draining",
                api.amounts(each.guaranteed_resource),
                api.amounts(each.max_resource),
                each.max_running_apps,
                each.properties,
                api.amounts(each.allocated_resource),
                api.amounts(each.pending_resource),
                each.running_apps + len(each.allocating_accepted_apps),
                counted=frozenset(each.allocating_accepted_apps),
            )
        for name, written, _ in config.walk():
            node, parent = self.queues.get(name), self.queues.get(name.rpartition(".")[0])
            if node is None or reconfigured:
                node = self.queues.setdefault(name, QueueNode(name, parent, leaf=True))
                node.leaf, node.managed, node.draining = not (written.parent or written.queues), True, False
                node.set_up(written, parent.properties if parent else {})
            node.config, node.acls = written, (Acl.parse(written.submit_acl), Acl.parse(written.admin_acl))
            # YuniKorn files limits under the path as it is written, and looks them up in lower case.
            if all(each.config and each.config.name == each.config.name.lower() for each in node.chain):
                node.limits = written.limits
        for node in list(self.queues.values()) if reconfigured else ():
            node.draining = node.config is None and (node.managed or any(each.draining for each in node.chain[1:]))
            if node.draining and not any((*node.used.values(), *node.pending.values())):
                del self.queues[node.name]
        self.root = self.queues[ROOT]
        if not release.has(Trait.PARTITION_LIMITS):
            self.root.limits = config.queues[0].limits if config.has_root else ()

    def get(self, name: str) -> QueueNode | None:
        return self.queues.get(name.lower())

    def nearest(self, name: str, find: Callable[[str], QueueNode | None] | None = None) -> QueueNode | None:
        """The queue, or else the lowest above it that exists. From the top, since a pod may name any depth."""
        found, path = None, ""
        for part in name.split("."):
            path = f"{path}.{part}" if path else part
            if (queue := (find or self.get)(path)) is None:
                break
            found = queue
        return found

    def as_created(self, name: str, namespace: Meta, release: Release) -> QueueNode:
        """The leaf for a new application of this namespace. The tree is not changed."""
        node = self.nearest(name) or self.root
        if node.name != name.lower():  # the queues that would be created between them have no limits
            templates = (each.config.child_template for each in node.chain if each.config)
            node = QueueNode(name.lower(), node, leaf=True)
            if node.name != RECOVERY_QUEUE:
                node.set_up(next((each for each in templates if each != ChildTemplate()), ChildTemplate()), {})
                node.max_apps *= release.has(Trait.TEMPLATE_MAX_APPS)
        if node.managed or node.name == RECOVERY_QUEUE:
            return node
        copy = QueueNode(node.name, node.parent, True, properties=node.properties, used=node.used, running=node.running)
        copy.counted = node.counted
        copy.maximum, copy.guaranteed = (_if_positive(annotated_counts(namespace, key)) for key in (QUOTA, GUARANTEED))
        if not (release.has(Trait.PAIRS_ANNOTATIONS) and (copy.maximum or copy.guaranteed)):
            copy.maximum, copy.guaranteed = copy.maximum or node.maximum, copy.guaranteed or node.guaranteed
        copy.max_apps = (release.has(Trait.NAMESPACE_MAX_APPS) and namespace.count(MAX_APPS)) or node.max_apps
        return copy
