"""What analysis found, in terms that no scheduler owns.

Explanations are data (codes, amounts and references) and are worded when shown, for whoever is looking.
One admission moves every position and shortfall in its cohort, so a `Job` holds what it asks for, its `Queue`
holds the order and what is available, and the two are compared on demand.
Amounts are millicores for cpu and whole units otherwise.
"""

from datetime import datetime
from typing import Any, Literal

import msgspec

from integrations.causes import CAUSES, Action, stage_of
from integrations.cluster.availability import NodeState
from integrations.cluster.meta import Condition
from integrations.cluster.quantity import Amounts, add_into
from integrations.dispatch import Dispatch, Worker

# What a scheduler does with an object. stranded: it is held, but will never be started. leaking: it takes quota, but
# its pods do not wait for it.
Verdict = Literal["managed", "ignored", "stranded", "leaking", "unknown"]
Severity = Literal["critical", "warning", "note"]
Status = Literal["waiting", "running", "evicted", "node-lost", "finished", "failed"]

SEVERITIES = ("critical", "warning", "note")
FAILURES = ("Failed", "FailedToStart", "Rejected")  # of the reasons for which a job finishes


class Row(msgspec.Struct, omit_defaults=True, frozen=True, gc=False):
    """The base of every record. They are stored as JSON, so a change to their fields needs a migration."""


class Ref(Row, frozen=True, order=True):
    """Names a Kubernetes object."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Blocker(Row, frozen=True):
    """One reason why a job waits. `variant` picks the wording, and `facts` and `others` fill it."""

    cause: str
    action: Action
    variant: str = ""
    facts: dict[str, Any] = {}
    others: tuple[Ref, ...] = ()

    @classmethod
    def of(
        cls,
        cause: str,
        variant: str = "",
        *,
        facts: dict[str, Any] | None = None,
        others: tuple[Ref, ...] = (),
        action: Action | None = None,
    ) -> "Blocker":
        """Makes a blocker whose action is its cause's default, unless another is given."""
        return cls(cause, action or CAUSES[cause].default_action, variant, facts or {}, others)


class Ask(Row, frozen=True):
    """What a job would take from one flavor, or why it cannot use it."""

    flavor: str
    amounts: Amounts
    mismatch: str = ""  # the code of why it cannot use the flavor
    detail: str = ""  # what does not match


class PodSummary(Row, frozen=True):
    """One of a job's pods, as the job's page shows it."""

    name: str
    state: str
    node: str = ""
    message: str = ""
    is_lost: bool = False  # its node is NotReady or unreachable, so `state` may be out of date


class EventSummary(Row, frozen=True):
    """A Kubernetes Event about a job or one of its parts."""

    at: datetime
    about: str
    reason: str
    message: str


class Excess(Row, frozen=True):
    """A resource of which a gang asks for more than a queue's maximum."""

    resource: str
    amount: int
    maximum: int


class Step(Row, frozen=True):
    """What one placement rule made of an application. `outcome` picks the wording."""

    rule: int  # from 1; 0 is what follows the rules
    name: str
    outcome: str
    queue: str = ""
    by_parent: bool = False  # the outcome is that of its parent rule
    excess: Excess | None = None  # of a gang that is rejected for its size


class Placement(Row, frozen=True):
    """How a pod came to its queue."""

    namespace: str
    name: str
    owner: Ref
    application: str
    via: Literal["rule", "fall-back", "recovery", "rejected", "unknown"]
    queue: str = ""
    rule: int | None = None
    requested: str = ""  # by the pod's author
    injected: str = ""  # the name that the scheduler put in its place
    observed: bool = True  # False where the scheduler has no record of it, so that this is the replay alone
    trace: tuple[Step, ...] = ()
    replayed: str | None = None  # where the rules put it today, if that is elsewhere; "" is a rejection
    user: str = ""
    groups: tuple[str, ...] = ()
    follows: Ref | None = None  # the pod that started its application, and so chose the queue

    @property
    def ignored(self) -> bool:
        """Whether the pod asked for a queue, and is in another."""
        asked = self.requested.lower()
        if not asked or not self.queue:
            return False
        return self.queue != asked and not self.queue.endswith(f".{asked}")


class RuleNote(Row, frozen=True):
    """Something to say of a placement rule. `variant` picks the wording, and `facts` and `details` fill it.

    Both are plain JSON, and become a finding's if the note tells of a fault.
    """

    variant: str
    facts: dict[str, Any] = {}  # what its sentence says, and no more
    details: dict[str, Any] = {}  # the rest, for its fix


class RuleUse(Row, frozen=True):
    """A placement rule, and how many pods it placed. Number 0 is an ending that no rule gives, such as rejection."""

    number: int
    description: RuleNote  # what it does
    title: str = ""  # a rule's kind and value, as its configuration has them. An ending goes by `via`
    pods: int = 0
    via: str = "rule"
    shadowed: RuleNote | None = None  # why it does not fire
    traps: tuple[RuleNote, ...] = ()  # how it does not do what it seems to


class Job(Row, frozen=True):
    """A Workload, a held object that has none, or a top-level object whose pods are scheduled one by one."""

    key: str
    ref: Ref  # the top-level object
    state: Literal["waiting", "running", "finished"]
    created: datetime
    since: datetime  # when it entered this state
    workload: str | None = None
    local_queue: str = ""
    queue: str = ""
    priority: int = 0
    pod_count: int = 0
    pods_left_out: int = 0  # of `pod_count`, when it was admitted with fewer
    requests: Amounts = {}
    asks: tuple[Ask, ...] = ()  # what it would take of each flavor
    holds: tuple[Ask, ...] = ()  # the quota that it has reserved
    blockers: tuple[Blocker, ...] = ()  # why it waits; the first gives its cause
    caveats: tuple[str, ...] = ()  # codes of what may make that explanation wrong
    scheduler_says: str = ""  # the scheduler's own message
    preempted_by: Ref | None = None
    preemptions: int = 0
    conditions: tuple[Condition, ...] = ()
    pods: tuple[PodSummary, ...] = ()
    events: tuple[EventSummary, ...] = ()
    submitter: str = ""
    scheduler: str = "Kueue"
    placement: Placement | None = None  # of the pod that speaks for it
    counterpart: str = ""  # the key of the same object's row under another scheduler
    repeats: bool = False  # that row is in the same state, so totals leave this one out
    dispatch: Dispatch | None = None  # on a manager, once it may go to a worker cluster
    origin: str = ""  # of a copy on a worker cluster: its manager's mark
    pods_failed: bool = False  # it has finished in failure, and has no Workload to say so

    @property
    def status(self) -> Status:
        """Its state as it is told, which sets apart a job that is evicted, has lost a node, or ended badly."""
        if self.state == "waiting":
            return self.state
        reasons = {condition.type: condition.reason for condition in self.conditions if condition.status == "True"}
        if self.state == "running" and "Evicted" in reasons:
            return "evicted"
        if self.state == "running":
            return "node-lost" if self.lost_pods else self.state
        return "failed" if self.pods_failed or reasons.get("Finished") in FAILURES else self.state

    @property
    def lost_pods(self) -> int:
        return sum(pod.is_lost for pod in self.pods)

    @property
    def cause(self) -> str:
        return self.blockers[0].cause if self.blockers else ""

    @property
    def action(self) -> Action:
        """Who must act. A job in back-off, say, still needs whoever a later blocker needs."""
        if stage_of(self.cause) == "does-not-fit-now":
            return self.blockers[0].action
        return next((blocker.action for blocker in self.blockers if blocker.action != "wait"), "wait")

    @property
    def behind(self) -> Ref | None:
        """The job that this one waits behind, if that is its cause."""
        if self.cause in ("behind-head", "reserved-for-other") and self.blockers[0].others:
            return self.blockers[0].others[0]
        return None


BindingLimit = Literal["nominal", "borrowing-limit", "cohort-limit", "lending-limit", "cohort", "maximum", "nodes"]


class Quota(Row, frozen=True):
    """One resource of one flavor, in a queue or a cohort."""

    flavor: str
    resource: str
    nominal: int
    used: int
    available: int
    potential: int  # available if nothing else ran
    binds: BindingLimit = "nominal"  # the limit that decides what is available
    binds_at: str = ""  # the cohort whose limit or pool binds
    binding_amount: int = 0  # that borrowing limit, or the idle quota that others will not lend
    lent: int = 0  # this queue's idle share of what others borrow
    borrowing_limit: int | None = None
    lending_limit: int | None = None

    @property
    def is_guarantee(self) -> bool:
        """Whether `nominal` is a floor, often zero, and not a limit. What limits use is then `potential`."""
        return self.binds in ("maximum", "nodes")

    @property
    def limit(self) -> int:
        """What its use is shown against."""
        return self.potential if self.is_guarantee else self.nominal

    @property
    def borrowed(self) -> int:
        return max(0, self.used - self.nominal)


class Policy(Row, frozen=True):
    """A rule of a queue, by topic. `value` picks the wording."""

    topic: str
    value: str
    facts: dict[str, Any] = {}


class Queue(Row, frozen=True):
    """A queue, or with `is_group` a cohort of them."""

    name: str
    is_group: bool = False
    parent: str = ""
    problem: str = ""  # why it admits nothing
    problem_name: str = ""  # the object at fault
    quotas: tuple[Quota, ...] = ()
    policies: tuple[Policy, ...] = ()
    order: tuple[str, ...] = ()  # job keys by position; "" where the scheduler lists a job that was not read
    share: float | None = None  # under fair sharing
    weight: float = 1.0
    scheduler: str = "Kueue"
    delegates: bool = False  # its jobs run in other clusters, so its quota stands for no hardware here
    workers: tuple[Worker, ...] = ()

    def quota(self, flavor: str, resource: str) -> Quota | None:
        for quota in self.quotas:  # a plain loop, since this is asked several times for each waiting job
            if quota.resource == resource and quota.flavor == flavor:
                return quota
        return None

    def policy(self, topic: str) -> str:
        return next((policy.value for policy in self.policies if policy.topic == topic), "")


class Shortfall(Row, frozen=True):
    """How much more of a resource a job asks for than its queue has available."""

    flavor: str
    resource: str
    missing: int


def shortfalls(asks: tuple[Ask, ...], queue: Queue | None) -> list[Shortfall]:
    """Returns, for each flavor that a job could use, each resource of which it asks for more than is available."""
    if queue is None:
        return []
    lacking = []
    for ask in asks:
        if ask.mismatch:
            continue
        for resource, amount in ask.amounts.items():
            quota = queue.quota(ask.flavor, resource)
            if quota and amount > quota.available:
                lacking.append(Shortfall(ask.flavor, resource, amount - quota.available))
    return lacking


class Entrance(Row, frozen=True):
    """What lets a namespace submit to a queue: for Kueue, a LocalQueue."""

    namespace: str
    name: str
    queue: str
    scheduler: str = "Kueue"
    # Where its queue orders by usage: what it has used lately, its weight, and its place, counted from 1.
    usage: float | None = None
    weight: float | None = None
    rank: int | None = None
    unknown_fields: tuple[str, ...] = ()  # its settings that are not modelled
    closed_by: str = ""  # the cause for which no job gets through it, such as namespace-not-allowed


class Member(Row, frozen=True, order=True):
    """A user or a group that the cluster places in a namespace."""

    namespace: str
    source: Literal["label", "binding"]  # "label" is also the namespace's annotation
    kind: str
    name: str


class Domain(Row, frozen=True):
    """A node, or a rack or block of them."""

    level: str
    name: str
    nodes: int
    allocatable: Amounts
    free: Amounts


class Flavor(Row, frozen=True):
    """A kind of hardware: its quota and use over all queues, and the nodes that it stands for."""

    name: str
    nominal: Amounts = {}
    used: Amounts = {}
    labels: dict[str, str] = {}
    taints: tuple[str, ...] = ()
    node_count: int | None = None  # None when nodes could not be read
    allocatable: Amounts = {}  # of all its nodes, whatever their state
    levels: tuple[str, ...] = ()  # of its topology
    domains: tuple[Domain, ...] = ()
    unavailable: Amounts = {}  # the part of `allocatable` that is on nodes which take no new pods
    unavailable_nodes: dict[str, int] = {}  # how many those are, by state

    @property
    def available(self) -> Amounts:
        """Its capacity: what those of its nodes that take new pods have, in use or not."""
        return {name: amount - self.unavailable.get(name, 0) for name, amount in self.allocatable.items()}


class Occupant(Row, frozen=True):
    """One job's pods on one node."""

    key: str  # the job's, unless it has no row in the report
    ref: Ref
    amounts: Amounts
    pods: int = 1
    queue: str = ""
    workload: str | None = None
    is_queued: bool = True


class Node(Row, frozen=True):
    """A machine, and who is on it. Its amounts are only of devices, CPU and memory."""

    name: str
    state: NodeState
    allocatable: Amounts
    flavors: tuple[str, ...] = ()  # all that select it
    location: dict[str, str] = {}  # its zone, and its label for each level of any topology
    occupants: tuple[Occupant, ...] = ()
    others: Amounts = {}  # what pods outside any queue request, of those that hold no device
    pods_known: bool = True
    is_cordoned: bool = False  # whatever its state
    unready_since: datetime | None = None
    taints: tuple[str, ...] = ()
    shares_gpus: bool = False  # each unit of its GPUs is a share of one

    @property
    def requested(self) -> Amounts:
        total = dict(self.others)
        for occupant in self.occupants:
            add_into(total, occupant.amounts)
        return total

    @property
    def unused(self) -> Amounts:
        requested = self.requested
        return {name: max(0, amount - requested.get(name, 0)) for name, amount in self.allocatable.items()}

    @property
    def free(self) -> Amounts:
        """What new pods could take."""
        return self.unused if self.state == "available" else dict.fromkeys(self.allocatable, 0)


class Judgement(Row, frozen=True):
    """A verdict and the codes of the rules that led to it, in order."""

    verdict: Verdict
    rules: tuple[str, ...] = ()


class Cell(Row, frozen=True):
    """What would become of a new job of one kind in one namespace, with a queue label and without."""

    integration: str
    labelled: Judgement
    unlabelled: Judgement
    installed: bool = True  # the cluster has this kind


class NamespaceCoverage(Row, frozen=True):
    """A namespace's row of the coverage table, with a cell for each kind of job."""

    namespace: str
    cells: tuple[Cell, ...]


class CoveredObject(Row, frozen=True):
    """A top-level object that exists, and what its scheduler does with it."""

    ref: Ref
    integration: str
    judgement: Judgement
    local_queue: str = ""
    scheduler: str = "Kueue"


class Finding(Row, frozen=True):
    """A set-up that is broken, or that does not do what was meant. `code` and `variant` pick its words.

    `facts` and `details` fill them. Both are stored as JSON, so they hold lists, never tuples or records.
    """

    code: str
    severity: Severity
    variant: str = ""
    facts: dict[str, Any] = {}  # what its summary says, and no more
    details: dict[str, Any] = {}  # the rest, for its fix and its evidence, which only admins see
    namespace: str = ""  # whose tenants see it; set only when it tells nothing about any other
    holds: Amounts = {}  # the capacity that it keeps from use
    jobs: tuple[Ref, ...] = ()  # all on whose pages it is shown, to whoever sees both; never worded

    @property
    def identity(self) -> bytes:
        """Equal for two findings that have the same summary, whatever their evidence."""
        return msgspec.json.encode([self.code, self.variant, self.namespace, self.facts], order="sorted")


class SourceHealth(Row, frozen=True):
    """How the last reading of one kind of object, or of one endpoint, went."""

    name: str
    count: int = 0
    read_at: datetime | None = None
    error: str = ""
    missing_rule: str = ""  # RBAC, as YAML
    kind: str = ""  # of its objects


class Check(Row, frozen=True):
    """The state of one part of the scheduler's installation."""

    name: str
    state: Literal["ok", "note", "problem", "unknown"]
    text: str


class Summary(Row, frozen=True):
    """What a report says of the cluster as a whole."""

    scheduler: str = ""
    release: str = ""
    kubernetes: str = ""
    integrations: dict[str, str] = {}  # the short name of each
    checks: tuple[Check, ...] = ()
    sources: tuple[SourceHealth, ...] = ()
    unread: tuple[str, ...] = ()  # kinds without which the waiting list may be incomplete
    others: dict[str, str] = {}  # the release of each further scheduler
    rules: tuple[RuleUse, ...] = ()  # empty where no scheduler places by rule
    dispatches: bool = False  # it is a MultiKueue manager
    workers: tuple[str, ...] = ()
    has_copies: bool = False  # of another cluster's jobs
    disagreements: int = 0  # waiting jobs of which the scheduler's current message is at odds with our answer

    @property
    def releases(self) -> dict[str, str]:
        return {self.scheduler: self.release, **self.others} if self.scheduler else {}


class Report(msgspec.Struct):
    """All that analysis makes of one snapshot of a cluster."""

    at: datetime
    summary: Summary
    jobs: list[Job] = []
    queues: list[Queue] = []
    entrances: list[Entrance] = []
    members: list[Member] = []
    flavors: list[Flavor] = []
    coverage: list[NamespaceCoverage] = []
    objects: list[CoveredObject] = []
    findings: list[Finding] = []
    absences: set[str] = set()  # what seemed to be missing, for the next poll to confirm
    placements: list[Placement] = []
    nodes: list[Node] = []
