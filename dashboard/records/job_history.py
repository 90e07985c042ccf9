"""What is stored of one job's past: its state at the last poll, and its timeline."""

from typing import Literal

import msgspec

from dashboard.records.job_states import Result
from dashboard.records.spans import Span
from integrations.activity import Role
from integrations.cluster.quantity import Amounts
from integrations.report import FAILURES, Ask, Ref, Row, Status

# A job is "lost" if it went while the cluster was not watched.
Event = Literal["created", "waiting", "reserved", "admitted", "preempted", "evicted", "finished", "deleted", "lost"]


class Entry(Row, frozen=True):
    """One line of a job's timeline."""

    at: int
    event: Event
    detail: str = ""  # a cause, flavors, a reason or an outcome
    other: Ref | None = None  # the job that preempted it


class Standing(Row, frozen=True):
    """How the report has a job. The accounting may differ: to it, a job that YuniKorn rejected has ended."""

    state: str
    status: Status
    since: int


class JobHistory(msgspec.Struct, omit_defaults=True):
    """One job as one scheduler has seen it. The fields that `Sighting` has too are explained there."""

    key: str
    ref: Ref
    created: int
    workload: str | None = None
    role: Role = "own"
    version: int = 0
    queue: str = ""
    team: str = ""  # its namespace's team label
    submitter: str = ""  # the last that it was seen to have
    priority: int = 0
    requests: Amounts = {}
    local_queue: str = ""
    shape: str = ""  # the key of a JobShape, unless the job is older than those
    limit_seconds: int | None = None
    cause: str = ""
    guessed: bool = False  # the cause stands in until one is found
    wants: tuple[Ask, ...] = ()
    short: tuple[str, ...] = ()
    holds: tuple[Ask, ...] = ()  # in its present or last attempt
    reserved_at: int | None = None  # of the present attempt
    admitted_at: int | None = None
    started: int | None = None  # its first admission, if that was seen
    has_run: bool = False
    ran_seconds: int | None = None  # how long its last attempt had quota, once it has ended
    evicted_at: int | None = None
    preemptions: int = 0
    ended: int | None = None  # when it finished or went
    outcome: str = ""
    gone: bool = False  # it is no longer in the cluster
    moved: int = 0  # the time of the latest transition, before which no later one is dated
    open: list[Span] = []  # its spans that have not ended
    entries: list[Entry] = []
    pod_group: str = ""
    without_workload: Amounts | None = None
    reported: Standing | None = None  # at the last poll that found it
    repeats: bool = False  # another scheduler's history of the same object is the one to list
    counterpart: str = ""  # the key of the latest such history
    pod_count: int = 0  # that `requests` is the sum over
    pods: list[str] = []  # the names of those that a poll has seen, the latest last
    nodes: list[str] = []  # that they were on, likewise
    closing_message: str = ""  # of its Finished condition, as the cluster wrote it
    # In its present or last attempt, it may hold quota while its pods find no node:
    unplaced_since: int | None = None
    unplaced_seconds: int = 0  # before that

    @property
    def standing(self) -> Standing | None:
        """How the other pages show the job, for as long as they do."""
        return None if self.gone else self.reported

    @property
    def status(self) -> str:
        if self.standing:
            return self.standing.status
        return "failed" if self.outcome in FAILURES else self.state

    @property
    def waiting_since(self) -> int | None:
        if self.state != "waiting":
            return None
        return self.standing.since if self.standing else self.created

    @property
    def running_since(self) -> int | None:
        if self.state != "running":
            return None
        return self.standing.since if self.standing else self.admitted_at

    @property
    def waited_seconds(self) -> int | None:
        """From its creation until it first started, or ended without. None while it waits, or if that is unknown."""
        wait_ended = self.started if self.has_run else self.ended
        return None if self.state == "waiting" or wait_ended is None else wait_ended - self.created

    @property
    def state(self) -> str:
        if self.standing:
            return self.standing.state
        if self.ended is not None:
            return "finished" if self.outcome else "deleted"
        return "running" if self.admitted_at is not None and not self.cause else "waiting"

    @property
    def is_over(self) -> bool:
        return self.state in ("finished", "deleted")

    @property
    def last_stop(self) -> Entry | None:
        """The eviction or preemption after which it never got quota again, if there was one."""
        for entry in reversed(self.entries):
            if entry.event in ("reserved", "admitted"):
                return None
            if entry.event in ("preempted", "evicted"):
                return entry
        return None

    @property
    def was_lost(self) -> bool:
        """Whether it went between two polls that no watch joined, so that its last moments were not seen."""
        return self.gone and self.entries[-1].event == "lost"

    @property
    def result(self) -> Result | None:
        """How it ended, or None if it has not."""
        if not self.is_over:
            return None
        if self.outcome == "Succeeded":
            return "succeeded"
        if not self.outcome and not self.has_run:
            return "deleted" if self.role == "copy" else "abandoned"  # a manager takes back its spare copies
        if not self.outcome and self.was_lost:
            return "unknown"
        if self.last_stop and self.last_stop.event == "preempted":
            return "preempted"
        if self.status == "failed":
            return "failed"
        return "finished" if self.outcome else "deleted"
