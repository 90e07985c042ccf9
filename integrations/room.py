"""What a namespace could start now, in terms that no scheduler owns."""

from integrations.cluster.quantity import Amounts
from integrations.cluster.selectors import Toleration
from integrations.report import Quota, Row
from integrations.whatif import Note


class Size(Row, frozen=True):
    """A job that would start at once: so many pods, each with so much of one resource."""

    pods: int
    per_pod: int
    beside: Amounts = {}  # the whole cores and GiB that each pod could also ask for
    lands_on: str = ""  # another flavor, which the scheduler tries first and the job cannot rule out

    @property
    def total(self) -> int:
        return self.pods * self.per_pod


class Priority(Row, frozen=True):
    value: int
    class_name: str = ""  # empty for that of a job which names no class


class Preempting(Row, frozen=True):
    """A job that is larger than what is free, and would start by preempting or by going before others."""

    size: Size
    priority: Priority
    stops: int  # how many jobs
    stops_own: int  # how many of them are in its own namespace


class Steering(Row, frozen=True):
    """What a pod template needs in order to get one flavor."""

    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()
    topology_level: str = ""  # to prefer, if the flavor takes only pods that ask for a topology


class Room(Row, frozen=True):
    """What one job could take now of one flavor's resource, through one of a namespace's queues."""

    namespace: str
    local_queue: str
    queue: str
    quota: Quota
    steering: Steering
    total: int | None  # by quota; None if that is not known
    per_pod: int | None  # by the freest node; None if the nodes say nothing about it
    binds: Note  # what keeps a larger job from starting
    is_sized: bool = False  # whether `sizes` and `preempting` were sought, which they are for a flavor's main resources
    sizes: tuple[Size, ...] = ()  # the one with the largest pods; and then, if it is another, the one with most in all
    preempting: tuple[Preempting, ...] = ()  # by rising priority and size
    notes: tuple[Note, ...] = ()
    caveats: tuple[str, ...] = ()  # as a forecast has them
    is_in_doubt: bool = False  # a caveat could change the figures

    @property
    def largest(self) -> Size | None:
        return self.sizes[-1] if self.sizes else None


class NamespaceRoom(Row, frozen=True):
    """All the room that a namespace has. The notes say what has no row, and why."""

    rows: tuple[Room, ...] = ()
    notes: tuple[Note, ...] = ()
