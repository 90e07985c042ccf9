"""The changes that a plan is made of. They are stored, and are part of the API and of addresses.

Amounts are millicores for cpu and whole units otherwise. dashboard/wording/plan_steps.py has the sentence for each.
"""

from typing import Literal

import msgspec

from integrations.cluster.quantity import Amounts

LimitField = Literal["borrowingLimit", "lendingLimit"]
PolicyField = Literal[
    "queueingStrategy", "withinClusterQueue", "reclaimWithinCohort", "borrowWithinCohort", "whenCanBorrow"
]
# The values of each policy. The first is Kueue's default.
POLICY_VALUES: dict[PolicyField, tuple[str, ...]] = {
    "queueingStrategy": ("BestEffortFIFO", "StrictFIFO"),
    "withinClusterQueue": ("Never", "LowerPriority", "LowerOrNewerEqualPriority"),
    "reclaimWithinCohort": ("Never", "LowerPriority", "Any"),
    "borrowWithinCohort": ("Never", "LowerPriority"),
    "whenCanBorrow": ("MayStopSearch", "TryNextFlavor"),
}


class _Step(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True, tag_field="do"):
    pass


class AddQuota(_Step, frozen=True, tag="add"):
    """Give a queue more quota, or with a negative amount less."""

    queue: str
    flavor: str
    resource: str
    amount: int
    alone: bool = False  # without the CPU and memory that go with it


class MoveQuota(_Step, frozen=True, tag="move"):
    """Give a queue some of another's quota."""

    queue: str
    flavor: str
    resource: str
    amount: int
    source: str
    alone: bool = False


class SetLimit(_Step, frozen=True, tag="limit"):
    queue: str
    flavor: str
    resource: str
    field: LimitField
    amount: int | None  # None is no limit
    alone: bool = False


class SetPolicy(_Step, frozen=True, tag="policy"):
    queue: str
    field: PolicyField
    value: str


class SetWeight(_Step, frozen=True, tag="weight"):
    queue: str
    weight: str  # a quantity


class SetCohort(_Step, frozen=True, tag="cohort"):
    queue: str
    cohort: str  # "" is none


class SetFairSharing(_Step, frozen=True, tag="fair-sharing"):
    on: bool


class AddNodes(_Step, frozen=True, tag="nodes"):
    """Give a flavor that has a topology more nodes like those that it has, or with a negative count fewer."""

    flavor: str
    count: int


Step = AddQuota | MoveQuota | SetLimit | SetPolicy | SetWeight | SetCohort | SetFairSharing | AddNodes


class Made(msgspec.Struct, frozen=True, omit_defaults=True):
    """A step, with what making it came to."""

    step: Step
    before: int | str | None = None  # the value that it changed. None for no limit, or a flavor that the queue lacked
    source_before: int = 0  # for a move, in the other queue
    along: Amounts = {}  # the other resources whose quota or limit changed with it, and by or to how much
    lending_cut: bool = False  # a lending limit had to come down with the quota
    limits_dropped: bool = False  # as a queue with no cohort may have none


class Hardware(msgspec.Struct, frozen=True):
    """How a flavor's added quota compares with what its nodes have."""

    flavor: str
    resource: str
    added: int
    lacking: int | None  # the part of that which no node has today. None if the flavor has no known nodes
    nodes: int  # how many more nodes like today's would have it
    is_modelled: bool  # those nodes were added, since the flavor has a topology
    unavailable_nodes: int = 0  # of the flavor's, which take no pods today and so were not counted


def merged(steps: list[Step], more: list[Step]) -> list[Step]:
    """The steps with more added. One that sets a value replaces any earlier one that set it."""
    replaced = {_subject(step) for step in more} - {None}
    return [*(step for step in steps if _subject(step) not in replaced), *more]


def _subject(step: Step) -> tuple[str, ...] | None:
    """What a step sets. None for one that adds to whatever there is."""
    match step:
        case SetLimit():
            return step.field, step.queue, step.flavor, step.resource
        case SetPolicy():
            return step.field, step.queue
        case SetWeight():
            return "weight", step.queue
        case SetCohort():
            return "cohort", step.queue
        case SetFairSharing():
            return ("fair sharing",)
    return None
