"""Why waits changed between two periods: the question and its answer. docs/changes.md defines the figures."""

from typing import Literal

import msgspec

from dashboard.records.periods import Period

Factor = Literal["arrivals", "job-size", "run-time", "quota", "others-quota", "others-demand", "nodes"]
Direction = Literal["longer", "shorter", "same"]
Match = Literal["close", "rough", "far"]


class Subject(msgspec.Struct, frozen=True):
    """Whose waits are asked about. With nothing set, the whole cluster's."""

    queue: str = ""
    team: str = ""
    namespace: str = ""
    within: tuple[str, ...] | None = None  # a tenant's namespaces, outside which no job counts

    @property
    def is_cluster(self) -> bool:
        return self == Subject()

    def has(self, queue: str, team: str, namespace: str) -> bool:
        is_named = self.queue in ("", queue) and self.team in ("", team) and self.namespace in ("", namespace)
        return is_named and (self.within is None or namespace in self.within)


class WaitQuestion(msgspec.Struct, frozen=True):
    subject: Subject
    earlier: Period
    later: Period  # of the same length
    resource: str = ""  # by default the one that Capacity shows first


class Waits(msgspec.Struct):
    """In seconds. The percentiles are Capacity's, and so are of the jobs that started in the period."""

    median: int | None
    p95: int | None
    mean: int  # of the jobs submitted in the period, each until it started or gave up, or the period ended


class PeriodFigures(msgspec.Struct):
    """One period of the subject. Amounts are of the resource, and those of queues and nodes are means over time."""

    waits: Waits
    jobs: int
    backlog: int  # the jobs that were waiting at its start
    mean_size: float
    mean_run_seconds: int | None
    mean_unplaced_seconds: int | None  # for which an admitted job's pods found no node
    submitters: int | None  # None if no job names one
    quota: float
    borrowed: float
    lent: float
    others_demand: float  # what the other jobs that compete for the same quota would hold, if none waited
    nodes: float | None  # what the available nodes of its flavors have


class Owned(msgspec.Struct, frozen=True):
    """A name that only those may see who see the namespace's jobs."""

    namespace: str
    name: str


class Movement(msgspec.Struct):
    """How a factor differs between the periods, in just the jobs, queues or flavors in which it does."""

    factor: Factor
    before: float
    after: float
    queues: list[str] = []
    cohorts: list[str] = []
    flavors: list[str] = []
    family: Owned | None = None  # if it is only in jobs of one name
    submitter: Owned | None = None  # if one person sent most of the jobs that there were more of
    is_partial: bool = False  # the figures are of only some of those queues' jobs


class Reason(msgspec.Struct):
    movement: Movement
    mean_wait: int  # in the later period, replayed with this put back
    share: float  # of the change in the mean wait


class QueueWaits(msgspec.Struct):
    queue: str
    before: int  # its mean wait
    after: int


class WaitChange(msgspec.Struct):
    resource: str
    earlier: PeriodFigures
    later: PeriodFigures
    direction: Direction
    reasons: list[Reason]  # the largest share first
    moved: list[Factor]  # all that differ by more than chance, whether or not that matters
    replayed_mean: int  # of the later period, with nothing put back
    match: Match
    queues: list[QueueWaits]  # if the subject has several, those that count most in the change
    unmodelled: list[str]  # codes

    @property
    def unexplained(self) -> float:
        return max(0.0, 1 - sum(reason.share for reason in self.reasons))
