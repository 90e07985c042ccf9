"""Answers that are worked out on demand: forecasts, fixes and previews. Like the report, they name no scheduler."""

from typing import Literal

from integrations.cluster.quantity import Amounts
from integrations.report import Blocker, Cell, Finding, Job, Judgement, Placement, Queue, Ref, Row, Verdict

Nodes = Literal["free", "busy", "lacking", "unknown"]  # whether real nodes stand behind the quota


class Placed(Row, frozen=True):
    name: str
    count: int
    asked: int
    flavors: dict[str, str]


class Holding(Row, frozen=True):
    """A job that holds quota which another wants, and why it is or is not preempted for it."""

    ref: Ref
    key: str
    workload: str
    queue: str
    priority: int
    amounts: Amounts
    reason: str = "victim"


class FlavorChoice(Row, frozen=True):
    pod_set: str
    flavor: str
    outlook: str
    detail: str = ""
    chosen: bool = False


class Forecast(Row, frozen=True):
    outcome: Literal["admitted", "preempts", "waits"] | Verdict
    job: Job
    judgement: Judgement
    queue: Queue | None = None  # as it stands when the job, or its first replica that does not start, is weighed
    pod_sets: tuple[Placed, ...] = ()
    borrows: bool = False
    victims: tuple[Holding, ...] = ()
    choices: tuple[FlavorChoice, ...] = ()
    nodes: Nodes = "unknown"
    replicas: int = 1  # that are admitted one by one
    replicas_started: int = 0
    also: "Forecast | None" = None  # by another scheduler that it must pass too


class Fix(Row, frozen=True):
    """A change that the model has tried. `then` is what still stands in the way after it, if anything."""

    who: Literal["owner", "admin"]
    summary: str
    command: str
    diff: str
    resubmit: bool = False
    cost: str = ""
    then: Blocker | None = None
    preempts: tuple[Ref, ...] = ()
    also_starts: tuple[Ref, ...] = ()
    nodes: Nodes = "unknown"


class Insight(Row, frozen=True):
    choices: tuple[FlavorChoice, ...] = ()
    holders: tuple[Holding, ...] = ()
    fixes: tuple[Fix, ...] = ()
    tried: int = 0  # changes, whether or not they worked
    cut_short: bool = False  # time ran out with changes still to try


class CellChange(Row, frozen=True):
    namespace: str
    platform: bool
    before: Cell
    after: Cell


class ObjectChange(Row, frozen=True):
    ref: Ref
    platform: bool
    before: Verdict
    after: Judgement
    when: Literal["at-once", "on-restart"]


class CauseChange(Row, frozen=True):
    ref: Ref
    before: str
    after: str


class Move(Row, frozen=True):
    """A pod that would be placed elsewhere, if it were submitted again."""

    before: Placement
    after: Placement


class Preview(Row, frozen=True):
    release: str
    integrations: dict[str, str]
    refusals: tuple[str, ...] = ()
    cells: tuple[CellChange, ...] = ()
    objects: tuple[ObjectChange, ...] = ()
    starts: tuple[Ref, ...] = ()
    preempted: tuple[Ref, ...] = ()
    causes: tuple[CauseChange, ...] = ()
    findings: tuple[Finding, ...] = ()  # that are new
    replacement_selector: str = ""  # as YAML
    assumptions: tuple[str, ...] = ()
    scheduler: str = "Kueue"
    moves: tuple[Move, ...] = ()
    cut_short: bool = False  # time ran out, so who starts or is preempted is not known
