"""The intervals from which every figure is worked out. Times are whole seconds since the epoch."""

from typing import Literal

from integrations.cluster.quantity import Amounts
from integrations.report import Row

OPEN = 2**40  # the end of a span that has not ended

Kind = Literal[
    "quota",
    "ceiling",  # the quota of a queue whose jobs run in other clusters, where the real quota is counted
    "nodes",  # what a flavor's nodes can allocate
    "unavailable",  # the part of that which is on nodes that take no pods. It is in no total
    "unmanaged",  # what pods outside any queue request on those nodes
    "reserved",
    "waiting",
    "held",  # suspended or gated, with no Workload yet
    "observed",  # time in which no change can have been missed
    "estimated",  # time that was rebuilt from the objects' timestamps
    # These are events, and have no length.
    "started",
    "abandoned",
    "preempted",
]
EVIDENCE = ("observed", "estimated")


class Overlap(Row, frozen=True):
    """A part of one of YuniKorn's spans that Kueue's spans count already."""

    start: int
    end: int
    amounts: Amounts


class Span(Row, frozen=True):
    """A stretch of time in which some amounts stayed the same. Its owner is a job, a queue, a cohort or a flavor."""

    kind: Kind
    flavor: str = ""
    amounts: Amounts = {}
    queue: str = ""
    cohort: str = ""  # of quota
    namespace: str = ""
    team: str = ""
    submitter: str = ""  # in lower case
    cause: str = ""  # of a wait
    short: tuple[str, ...] = ()  # the resources of which too little was free during a wait
    seconds: int = 0  # the wait before a start, or the run before a preemption
    start: int = 0
    end: int = OPEN
    without_workload: Amounts | None = None  # see `Sighting`
    overlaps: tuple[Overlap, ...] = ()  # in order of time


def span_key(owner: str, span: Span) -> str:
    return f"{owner}/{span.kind}/{span.flavor}/{span.start}"


def owner_of(key: str) -> str:
    """The key of the job that a span or an event with this key belongs to."""
    return key.partition("/")[0]
