"""One entry of the timeline. Times are whole seconds since the epoch, by the cluster's clock."""

from typing import Literal

from integrations.cluster.quantity import Amounts
from integrations.report import Row

Topic = Literal["quota", "policy", "existence", "configuration", "release", "labels", "nodes"]
Value = bool | int | float | str | None  # None is not set. An amount is in millicores or whole units
NodeMove = Literal[
    "added",
    "removed",
    "cordoned",
    "uncordoned",
    "not-ready",
    "ready",
    "relabelled-in",
    "relabelled-out",
    "gained-devices",
    "lost-devices",
]

# The kinds that are not Kueue's own.
NAMESPACE = "Namespace"
NODE = "Node"
CONFIGURATION = "Configuration"  # its name is the scheduler's, as is the next one's
SCHEDULER = "Scheduler"
QUEUE = "Queue"  # one of YuniKorn's

QUEUE_KINDS = ("ClusterQueue", QUEUE)
EXISTS = "exists"  # the field and the setting of an object that was made or deleted
LONGEST_PRECISE_SECONDS = 120  # a change that cannot be dated more closely is told as between two times


class MovedNodes(Row, frozen=True):
    """How many nodes one thing happened to, and the names of the first few."""

    count: int
    names: tuple[str, ...] = ()


class NodeBatch(Row, frozen=True):
    """What happened to the nodes of one flavor within a stretch of time."""

    moves: dict[NodeMove, MovedNodes]
    until: int  # when the last move was seen
    fewest: int  # of the nodes that were available at one time
    most: int
    flavors: tuple[str, ...] = ()  # all that select any of the nodes that moved
    amounts_before: Amounts = {}  # on the available nodes
    amounts_after: Amounts = {}


class SetupChange(Row, frozen=True):
    """One field of one object that changed, between `earliest` and `at`. For nodes, how many were available."""

    at: int
    earliest: int
    topic: Topic
    kind: str
    name: str  # NAMESPACE/NAME if it has a namespace; for nodes, their flavor's, or "" if they have none
    field: str  # as the object spells it
    setting: str  # picks the wording
    before: Value = None
    after: Value = None
    manager: str = ""  # the field manager, only if it is sure to have made the change
    flavor: str = ""  # of an amount
    resource: str = ""
    queue: str = ""  # the queue that it is of, or that its LocalQueue leads to
    is_withheld: bool = False  # the values are left out
    nodes: NodeBatch | None = None

    @property
    def is_precise(self) -> bool:
        return self.at - self.earliest <= LONGEST_PRECISE_SECONDS
