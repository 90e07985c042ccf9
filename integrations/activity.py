"""What happened to jobs and quota, in terms that no scheduler owns. History is built from this and the report.

Times are whole seconds since the epoch, by the cluster's clock, and come from the objects wherever they have one.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from integrations.any_flavor import any_of
from integrations.cluster.pods import Pod
from integrations.cluster.quantity import Amounts
from integrations.report import Ask, Job, Queue, Quota, Ref, Row, shortfalls

# Which parts of a job count in this cluster's history.
Role = Literal[
    "own",  # all of it
    "held",  # it is suspended or gated and has no Workload yet, so it is unmet demand and no more
    "delegated",  # on a MultiKueue manager: its wait counts here, and its quota in the cluster that runs it
    "copy",  # on a MultiKueue worker: its quota counts here, and its wait on the manager
]


class Eviction(Row, frozen=True):
    """The scheduler's ending of a job's attempt, by preemption or for another reason."""

    at: int
    reason: str
    preempted: bool
    by: Ref | None = None


class Sighting(Row, frozen=True):
    """One version of one job, as a list or a watch event showed it. Recording the same one twice changes nothing."""

    key: str  # as in the report
    ref: Ref
    created: int
    workload: str | None = None
    role: Role = "own"
    version: int = 0  # rises with each write, if the scheduler has such a number
    queue: str = ""
    submitter: str = ""  # for a job that no report has; otherwise the report's is used
    priority: int = 0
    requests: Amounts = {}
    local_queue: str = ""
    shape: bytes = b""  # all that a replay needs of its pods, as its scheduler encodes that
    limit_seconds: int | None = None  # the longest that its present or next attempt may run
    orphaned: bool = False  # its owner has gone, so `ref` may not be the top-level object any more
    # While it waits:
    cause: str = ""
    guessed: bool = False  # this version was never analysed, so its cause is only what the scheduler said
    wants: tuple[Ask, ...] = ()  # see `wanted`
    short: tuple[str, ...] = ()  # the resources of which too little is free
    # Its present attempt, or once it has finished its last:
    holds: tuple[Ask, ...] = ()
    reserved_at: int | None = None
    admitted_at: int | None = None
    # Its past:
    was_evicted: bool = False
    eviction: Eviction | None = None  # the latest, if its time is known
    released_at: int | None = None  # when it last gave quota back without finishing
    preemptions: int = 0  # as the scheduler counts them
    finished_at: int | None = None
    outcome: str = ""
    deleted_at: int | None = None
    written_at: int | None = None  # when this version was made
    # How the pods of one of YuniKorn's jobs stand with Kueue:
    pod_group: str = ""  # the name of the Workload that they share with other jobs' pods
    without_workload: Amounts | None = None  # where Kueue manages only some of them, what the others use


class QuotaStep(Row, frozen=True):
    """A queue's nominal quota from a moment on. A deleted queue has none."""

    at: int | None
    queue: str
    cohort: str
    nominal: tuple[Ask, ...]
    delegates: bool = False


@dataclass(frozen=True)
class Activity:
    """What one poll learned from one scheduler about the time since the previous poll."""

    at: int | None  # when its jobs were read; None if this poll could not read them
    continuous: bool  # nothing since the previous poll can have been missed
    sighting_of: Callable[[Job], Sighting | None]  # a job's present version; None if it is another scheduler's
    between: Sequence[Sighting] = ()  # versions since the previous poll, oldest first
    quota_steps: Sequence[QuotaStep] = ()  # changes of quota since the previous poll, oldest first
    edited_at: Mapping[str, int] = field(default_factory=dict)  # by queue or cohort
    configuration: str = ""  # changes whenever the scheduler's release or configuration does
    unmanaged: Mapping[str, Amounts] = field(default_factory=dict)  # by flavor: pods on its nodes outside any queue
    unclaimed: Amounts = field(default_factory=dict)  # devices on nodes for which no flavor has quota of them


class Queued(NamedTuple):
    """What Kueue has to do with the pods of one top-level object."""

    pod_group: str = ""  # the name of the Workload that they share with other objects' pods
    unmanaged: Sequence[Pod] = ()  # those that Kueue does not manage, provided that it manages some


def epoch(time: datetime) -> int:
    return int(time.timestamp())


def wanted(requests: Amounts, asks: Sequence[Ask], queue: Queue | None) -> tuple[Ask, ...]:
    """Splits a request by flavor. Each resource goes under the one flavor that could give it, or else `any_of` all."""
    quotas = queue.quotas if queue else ()
    matching = [ask for ask in asks if not ask.mismatch]
    large_enough = _within_potential(matching, quotas)
    by_flavor: dict[str, Amounts] = {}
    for resource, amount in requests.items():
        if asks:
            flavors = _flavors_asked(large_enough, resource) or _flavors_asked(matching, resource)
        else:
            flavors = _flavors_with_quota(quotas, resource)
        flavor = flavors[0] if len(flavors) == 1 else any_of(flavors)
        by_flavor.setdefault(flavor, {})[resource] = amount
    return tuple(Ask(flavor, amounts) for flavor, amounts in by_flavor.items())


def _within_potential(asks: Sequence[Ask], quotas: Sequence[Quota]) -> list[Ask]:
    """The asks that would fit if nothing else ran. A resource that has no quota rules none out."""
    potential = {(quota.flavor, quota.resource): quota.potential for quota in quotas}
    return [
        ask
        for ask in asks
        if all(amount <= potential.get((ask.flavor, resource), amount) for resource, amount in ask.amounts.items())
    ]


def _flavors_asked(asks: Sequence[Ask], resource: str) -> list[str]:
    return [ask.flavor for ask in asks if resource in ask.amounts]


def _flavors_with_quota(quotas: Sequence[Quota], resource: str) -> list[str]:
    return [quota.flavor for quota in quotas if quota.resource == resource]


def short_of(job: Job, queue: Queue | None) -> tuple[str, ...]:
    """The resources of which a job asks for more than is available, on any flavor that it could use."""
    return tuple(sorted({shortfall.resource for shortfall in shortfalls(job.asks, queue)}))
