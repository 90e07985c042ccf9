"""Answers about pods and nodes that are worked out on demand: fragmentation, and what a change to nodes would do."""

from typing import Literal

from integrations.cluster.quantity import Amounts
from integrations.report import Job, Ref, Row, Severity
from integrations.units import is_device

# What becomes of evicted pods.
Fate = Literal[
    "ending",  # they are being deleted already
    "moves",  # their replacements have room
    "requeued",  # they have room too, but must be admitted again
    "deleted",  # nothing owns them, so nothing replaces them
    "crowded",  # they have room only if other displaced jobs go without
    "full",  # they have room only once running jobs end
    "pinned",  # their replacements are tied to the drained nodes
    "never",  # they would not fit on the other nodes even if those were empty
]
FATES: tuple[Fate, ...] = (
    "never",
    "pinned",
    "full",
    "crowded",
    "deleted",
    "requeued",
    "moves",
    "ending",
)  # worst first
WITHOUT_PLACE: tuple[Fate, ...] = ("never", "pinned", "full", "crowded")

CAUSES_OF_ROOM = ("topology-no-fit", "pods-unschedulable")


def may_be_fragmented(job: Job) -> bool:
    """Whether a job has quota, and waits only for room on nodes."""
    return job.cause in CAUSES_OF_ROOM and not job.dispatch


def flavor_awaited(job: Job) -> str:
    """The flavor on whose nodes such a job waits for room: that of its devices, if it holds several. May be empty."""
    held = sorted(job.holds, key=lambda ask: not any(map(is_device, ask.amounts)))
    return held[0].flavor if held else str(job.blockers[0].facts.get("flavor", ""))


class Obstacle(Row, frozen=True):
    """A job whose end or move would help to make room."""

    ref: Ref
    pods: int  # that would have to stop
    holds: Amounts  # those pods' requests
    nodes: tuple[str, ...]
    to: tuple[str, ...] = ()  # the nodes that have room for them, beside the waiting job. Empty if none has
    unchecked: tuple[str, ...] = ()  # fields of its pods that may keep them off those nodes


class Fragmentation(Row, frozen=True):
    """Enough is free for a job, but not together. The amounts are of `resource`, on the nodes that it may use."""

    flavor: str
    resource: str
    free: int
    most_on_node: int
    per_pod: int
    pods: int  # that are alike, and lack room
    fitting: int  # how many of them would fit
    level: str = ""  # the label of the domain that must hold them all, if there is one
    most_in_domain: int = 0
    obstacles: tuple[Obstacle, ...] = ()  # that would make room together. Empty if no such jobs were found
    cut_short: bool = False  # so there may be fewer, or some although none were found
    unchecked: tuple[str, ...] = ()  # fields of the job's pods that may keep them out of that room


class Displaced(Row, frozen=True):
    """A top-level object with a pod on a drained node."""

    ref: Ref
    submitter: str
    is_queued: bool
    pods: int  # on those nodes
    holds: Amounts  # those pods' requests
    nodes: tuple[str, ...]
    lost_seconds: Amounts  # for each device, how many times how long its whole run has had them
    fate: Fate  # the worst, where its replicas differ
    pods_without_place: int = 0
    to: tuple[str, ...] = ()
    unchecked: tuple[str, ...] = ()  # fields of its pods that may keep them off those nodes


class NodeEffects(Row, frozen=True):
    """What draining some nodes, or applying Node manifests, would do to the jobs that need nodes."""

    selector: str = ""  # of the drain, if there is one
    drained: tuple[str, ...] = ()
    drained_devices: Amounts = {}
    displaced: tuple[Displaced, ...] = ()  # the worst first
    staying_pods: int = 0  # of DaemonSets, and mirror pods
    never_fit: tuple[Ref, ...] = ()  # waiting jobs that empty nodes could hold now, and then could not
    given_room: tuple[Ref, ...] = ()  # jobs whose pods have no node now, and then would have
    added: tuple[str, ...] = ()  # by the manifests
    changed: tuple[str, ...] = ()  # likewise
    notes: tuple[str, ...] = ()  # the codes of what was assumed
    gaps: tuple[str, ...] = ()  # the codes of what the answer may lack

    @property
    def without_place(self) -> list[Displaced]:
        return [job for job in self.displaced if job.fate in WITHOUT_PLACE]

    @property
    def severity(self) -> Severity | None:
        if self.without_place or self.never_fit:
            return "critical"
        return "warning" if self.displaced or self.gaps else None
