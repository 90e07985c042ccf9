"""Answers that are worked out on demand: forecasts, fixes and previews. Like the report, they name no scheduler."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec.structs import replace

from integrations.causes import CAUSES
from integrations.changes import FixChange, Resizing
from integrations.cluster.edits import Edit, FileEdit
from integrations.cluster.errors import QueuesightError
from integrations.cluster.quantity import Amounts
from integrations.node_answers import Fragmentation, NodeEffects
from integrations.problems import REFUSED
from integrations.remarks import Remark, errors_among
from integrations.report import (
    SEVERITIES,
    Blocker,
    Cell,
    Finding,
    Job,
    Judgement,
    Placement,
    Queue,
    Ref,
    Row,
    Severity,
    Verdict,
)

Nodes = Literal["free", "busy", "lacking", "unknown"]  # whether real nodes stand behind the quota
Who = Literal["owner", "admin"]
Outcome = Literal["admitted", "preempts", "waits"]  # of a job that its scheduler queues


def worst(severities: Iterable[Severity | None]) -> Severity | None:
    return min(filter(None, severities), key=SEVERITIES.index, default=None)


class Note(Row, frozen=True):
    """A remark on an answer. `code` picks its wording, and `facts` fill it."""

    code: str
    facts: dict[str, Any] = {}


class Placed(Row, frozen=True):
    """A pod set as it would be admitted: `count` of the pods that it `asked` for, and each resource's flavor."""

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
    """How one flavor stood for one pod set. `result` and `detail` pick and fill the wording."""

    pod_set: str
    flavor: str
    result: str
    detail: str = ""
    chosen: bool = False


class QuotaRefusal(Row, frozen=True):
    """One limit of a namespace's ResourceQuota, under which some of a job's pods could not be created."""

    quota: str
    key: str  # as the quota spells it, such as limits.cpu
    resource: str  # that the key counts, such as cpu
    needs: int | None  # None if a container does not state the amount, which the quota demands
    used: int
    hard: int

    @property
    def is_lasting(self) -> bool:
        """Whether the pods would be refused even if the namespace had no others."""
        return self.needs is None or self.needs > self.hard


class Alternative(Row, frozen=True):
    """A change to a job that would wait, after which it would be admitted at once, to these flavors."""

    change: Resizing
    flavors: tuple[str, ...]
    nodes: Nodes
    has_checks: bool  # admission checks would follow


class Forecast(Row, frozen=True):
    """What would happen to a job that is submitted now."""

    outcome: Outcome | Verdict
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
    expected: Outcome | Verdict | None = None  # the model's own outcome, where `doubts` make it unknown
    doubts: tuple[str, ...] = ()  # the codes of the job's caveats that could change the outcome
    nodes_note: Note | None = None  # why nothing is said of nodes, or what besides their size limits them
    quota_refusals: tuple[QuotaRefusal, ...] = ()
    quota_note: Note | None = None  # on the namespace's ResourceQuotas
    remarks: tuple[Remark, ...] = ()  # on its manifest, none of which keeps it from being applied
    shape: bytes = b""  # as history stores it, if the job waits and its scheduler can be played forward
    alternatives: tuple[Alternative, ...] = ()  # if it or its pods would wait

    @property
    def severity(self) -> Severity | None:
        """Critical if the job would never run unless someone acts; None if it would simply start; else a warning."""
        return worst([self._own_severity(), self.also.severity if self.also else None])

    def _own_severity(self) -> Severity | None:
        waits_for_a_person = self.outcome == "waits" and self.job.action != "wait"
        pods_are_refused = any(refusal.is_lasting for refusal in self.quota_refusals)
        if waits_for_a_person or pods_are_refused or self.outcome == "stranded":
            return "critical"
        if self.outcome != "admitted" or self.quota_refusals or self.nodes in ("busy", "lacking"):
            return "warning"
        return None

    def in_doubt(self, caveats: Sequence[str]) -> "Forecast":
        """The forecast with its outcome unknown, if there are any of these caveats, which could change it."""
        if not caveats or self.outcome == "unknown":
            return self
        return replace(self, outcome="unknown", expected=self.outcome, doubts=tuple(caveats))


class Refusal(QueuesightError):
    """Some manifests would be refused, and so get no answer. The other jobs of their file still have forecasts."""

    def __init__(
        self, remarks: Sequence[Remark], forecasts: Sequence[Forecast] = (), skipped: Sequence[str] = ()
    ) -> None:
        fields = ", ".join(".".join(map(str, remark.path)) for remark in errors_among(remarks)[:3])
        super().__init__(f"{remarks[0].manifest.where} would be refused: see {fields}.")
        self.remarks = remarks
        self.forecasts = forecasts
        self.skipped = skipped


class Fix(Row, frozen=True):
    """A change, the edit that makes it, and what the model saw happen after it that would not happen anyway."""

    who: Who
    change: FixChange
    edit: Edit | FileEdit
    nudge: Edit | None = None  # run after the edit, only to make the scheduler look again
    resubmit: bool = False  # the job is deleted and submitted again from its owner's manifest
    needs_restart: bool = False  # the scheduler takes it up only once it is restarted
    then: Blocker | None = None  # what still stands in the way, if anything
    preempts: tuple[Ref, ...] = ()
    also_starts: tuple[Ref, ...] = ()
    replicas_left: int = 0  # of the same job, that go on waiting
    nodes: Nodes = "unknown"
    tried: bool = True  # False where the model cannot try it, so that nothing is promised
    delays: tuple[Ref, ...] = ()  # other jobs that would have started, and then do not
    spares: tuple[Ref, ...] = ()  # jobs that would have been preempted, and then are not
    pods_stopped: int = 0  # the job's own running pods that making the change stops


class Insight(Row, frozen=True):
    """What the model adds about one job when someone opens it."""

    choices: tuple[FlavorChoice, ...] = ()
    holders: tuple[Holding, ...] = ()
    fixes: tuple[Fix, ...] = ()
    tried: int = 0  # changes, whether or not they worked
    cut_short: bool = False  # time ran out with changes still to try
    no_fix: str = ""  # the code of why no change was tried, if none was
    admin_has_fix: bool = False  # for a viewer who is not shown an admin's fixes
    fragmentation: Fragmentation | None = None


# Why other jobs might start than those that the model names.
Uncertainty = Literal["", "unmodelled", "unread", "out-of-time", "outside-quota", "scheduler"]


class Successors(Row, frozen=True):
    """The waiting jobs that would get quota if one running job ended, and that would not get it anyway."""

    starts: tuple[Ref, ...] = ()
    preempts: tuple[Ref, ...] = ()  # running jobs that those would preempt, for the rest of what they need
    uncertainty: Uncertainty = ""


class CellChange(Row, frozen=True):
    """New jobs of one kind, in one namespace, that would get another verdict."""

    namespace: str
    platform: bool
    before: Cell
    after: Cell


class ObjectChange(Row, frozen=True):
    """A live object that would get another verdict."""

    ref: Ref
    platform: bool
    before: Verdict
    after: Judgement
    when: Literal["at-once", "on-restart"]

    @property
    def is_held(self) -> bool:
        return self.after.verdict in ("managed", "stranded")


class Suspension(Row, frozen=True):
    """A job that runs outside the scheduler now, and that it would stop on taking it over."""

    ref: Ref
    platform: bool
    pods: int  # that would be deleted
    local_queue: str  # in which it would then wait; empty if it names none


class CauseChange(Row, frozen=True):
    """A job that would wait for another reason."""

    ref: Ref
    before: str
    after: str
    queue: str = ""  # in which it is now

    @property
    def is_blocked(self) -> bool:
        """Whether it would then wait for something that time does not clear."""
        return not CAUSES[self.after].time_clears


class Move(Row, frozen=True):
    """A pod that would be placed elsewhere, if it were submitted again."""

    before: Placement
    after: Placement


class Preview(Row, frozen=True):
    """What would change under another configuration or release."""

    release: str
    integrations: dict[str, str]
    refusals: tuple[str, ...] = ()
    cells: tuple[CellChange, ...] = ()
    objects: tuple[ObjectChange, ...] = ()
    starts: tuple[Ref, ...] = ()
    preempted: tuple[Ref, ...] = ()
    causes: tuple[CauseChange, ...] = ()
    findings: tuple[Finding, ...] = ()  # that are new, the most severe first
    replacement_selector: str = ""  # as YAML
    assumptions: tuple[Note, ...] = ()
    scheduler: str = "Kueue"
    moves: tuple[Move, ...] = ()
    cut_short: bool = False  # time ran out, so who starts or is preempted is not known
    suspended: tuple[Suspension, ...] = ()
    await_checks: tuple[Ref, ...] = ()  # those in `starts` that get quota, and must then pass admission checks
    delayed: tuple[Ref, ...] = ()  # that are about to start, and then would not
    spared: tuple[Ref, ...] = ()  # that are about to be preempted, and then would not be
    release_modelled: bool = True  # if not, whether the scheduler would accept the configuration is not known
    doubts: tuple[Note, ...] = ()  # why the change may do other things than these
    steps: tuple[Note, ...] = ()  # in order, if the release changes
    remarks: tuple[Remark, ...] = ()  # what validation found in the manifests
    nodes: NodeEffects | None = None  # if there is a drain, or Nodes among the manifests
    is_compared: bool = True  # if not, the scheduler was not run, and `nodes` is the whole answer

    @property
    def cannot_be_applied(self) -> bool:
        """Whether the API server would refuse a manifest. Nothing else is then worked out."""
        return any(remark.code == REFUSED for remark in self.remarks)

    @property
    def accepted(self) -> bool | None:
        """Whether the scheduler would run with the configuration. None is unknown."""
        if self.refusals or self.cannot_be_applied:
            return False
        return True if self.release_modelled else None

    @property
    def platform_services_held(self) -> int:
        """How many of the platform's own services the scheduler would begin to hold back."""
        return sum(change.platform and change.is_held for change in self.objects)

    @property
    def is_harmful(self) -> bool:
        """Whether the change would be refused, or would stop what runs."""
        return bool(self.accepted is False or self.suspended or self.platform_services_held)

    @property
    def severity(self) -> Severity | None:
        """The worst of what the change would do. What cannot be told is a warning."""
        return worst([self.severity_in_queues, self.nodes.severity if self.nodes else None])

    @property
    def severity_in_queues(self) -> Severity | None:
        """The same, without what becomes of the pods on any nodes that change."""
        severities = [finding.severity for finding in self.findings]
        if self.is_harmful:
            severities.append("critical")
        blocks_jobs = any(change.is_blocked for change in self.causes)
        rejects_pods = any(not move.after.queue for move in self.moves)
        if self.preempted or blocks_jobs or rejects_pods or self.doubts or self.cut_short:
            severities.append("warning")
        return worst(severities)

    def preparations(self) -> Iterator[Note]:
        """The steps that must come before a new release is installed, because of what it would do."""
        if self.replacement_selector:
            yield Note("replace-selector")
        if self.accepted is False:
            yield Note("mend-refusals")
        if self.suspended or self.platform_services_held:
            yield Note("spare-running")
        if self.moves:
            yield Note("mend-placement")
