"""The API's shapes, from which its OpenAPI description is made. Quantities are cores, bytes or units.

A class's name is published there, and so would its docstring be.
"""

from typing import Any, Generic, Literal, TypeVar

from ninja import Field, Schema
from pydantic import ConfigDict
from pydantic.alias_generators import to_camel

from dashboard.api.filters import Text
from dashboard.records.job_states import Result
from integrations.causes import Action
from integrations.dispatch import CopyState
from integrations.report import Severity, Status, Verdict
from integrations.usage.present import Unknown
from integrations.whatif import Uncertainty

RowT = TypeVar("RowT")
Number = int | float


class Shape(Schema):
    model_config = ConfigDict(alias_generator=to_camel)


class Problem(Shape):
    detail: str


class Dated(Shape):
    read_at: str = Field(description="When the oldest of what the answer rests on was read.")
    stale: list[str] = Field(description="Clusters whose answers are old: the last poll failed or is overdue.")
    unread: list[str] = Field(description="Kinds that could not be read, so that answers may be old or missing.")


class Page(Dated, Generic[RowT]):
    results: list[RowT]
    next: str | None


class Shortfall(Shape):
    flavor: str
    resource: str
    missing: Number


class Fix(Shape):
    who: Literal["owner", "admin"]
    summary: str
    command: str
    diff: str
    resubmit: bool
    tried: bool = Field(description="False if the model cannot try it. Nothing is then promised.")
    starts: bool
    next_cause: str | None
    preempts: list[str] = Field(description="Like the next three, only what would not happen anyway.")
    also_starts: list[str] = Field(description="Other jobs that then start.")
    delays: list[str] = Field(description="Jobs that would have started, and then do not.")
    spares: list[str] = Field(description="Jobs that would have been preempted, and then are not.")
    pods_stopped: int = Field(description="The job's own running pods that it stops.")
    nodes: str
    effect: str


class Blocker(Shape):
    cause: str
    summary: str


class Identity(Shape):
    namespace: str
    kind: str
    name: str


class Placement(Shape):
    namespace: str
    name: str = Field(description="Of the pod.")
    requested_queue: str | None
    queue: str | None = Field(description="Null if it was rejected.")
    rule: int | None = Field(description="From 1. Null unless `via` is rule.")
    via: Literal["rule", "fall-back", "recovery", "rejected", "unknown"]
    owner: Identity
    application: str
    user: str | None
    injected_queue: str | None = Field(description="What the scheduler asked for in the pod's name.")
    observed: bool = Field(description="False where the scheduler has no record of it, and this is the replay alone.")
    differs: bool = Field(description="The rules of today give another queue.")
    trace: list[str]


class Placed(Placement):
    cluster: str


class Job(Identity):
    workload: str | None
    state: Literal["waiting", "running", "finished"]
    cause: str | None
    action: Action
    summary: str
    position: int | None
    behind: str | None
    preempted_by: str | None
    shortfalls: list[Shortfall]
    fixes: list[Fix] = Field(description="Worked out only by /why.")
    local_queue: str | None
    queue: str | None
    priority: int
    submitter: str | None
    since: str
    requests: dict[str, Number]
    next_step: str | None
    also_blocked_by: list[Blocker]
    caveats: list[str]
    scheduler_message: str | None
    runs_on: str | None = Field(description="The MultiKueue worker that took it.")
    origin: str | None = Field(description="Of a copy on a MultiKueue worker. The manager has a row for the same job.")
    scheduler: str
    placement: Placement | None


class LikelyWait(Shape):
    summary: str
    shortest_seconds: int | None = Field(description="From now. Four starts in five should fall in the range.")
    longest_seconds: int | None
    basis: str | None


class Waiting(Job):
    cluster: str
    sweep: str = Field(description="Its name, with * for each number, hash or generated part.")
    likely_wait: LikelyWait


class PastJob(Identity):
    workload: str | None
    team: str | None
    submitter: str | None
    local_queue: str | None
    queue: str | None
    flavors: list[str] = Field(description="Of its present or last attempt.")
    priority: int
    requests: dict[str, Number] = Field(description="Of all its pods together.")
    state: Literal["waiting", "running", "finished", "deleted"]
    outcome: Result | None
    summary: str | None = Field(description="Once it has ended: how, and what stopped it.")
    message: str | None = Field(description="What the cluster wrote when it finished.")
    submitted: str
    started: str | None = Field(description="Its first admission, if that was seen.")
    ended: str | None
    wait_seconds: int | None = Field(description="Its present wait, or else the one before its first start.")
    run_seconds: int | None = Field(description="Of its present or last attempt.")
    preemptions: int
    gpu_hours: float | None = Field(description="Reserved in the period. Null on a MultiKueue manager.")
    reserved_hours: dict[str, float] = Field(description="Likewise, by resource: of cores, GiB or units.")
    measured_hours: float | None = Field(description="The GPU-hours that had samples. Null if none had.")
    used_hours: float | None
    busy: float | None = Field(description="Used over measured, from 0 to 1.")
    cost: float | None = Field(description="Null if nothing had a price, or if there were several currencies.")
    currency: str | None
    lacks_prices: bool = Field(description="Some of what it reserved had no price, and is not in `cost`.")
    nodes: list[str] | None = Field(description="That its pods were seen on. Null unless the caller is an admin.")
    scheduler: str
    multikueue: Literal["manager", "worker"] | None = Field(description="The worker's row has the hours and the cost.")


class Account(PastJob):
    cluster: str


class IfEnded(Shape):
    starts: list[str] = Field(description="The waiting jobs that would get quota, of those that the caller may see.")
    starts_of_others: int
    preemptions: int = Field(description="How many more running jobs those would preempt.")
    uncertainty: Uncertainty | None = Field(description="Why other jobs might start too.")
    summary: str


class Usage(Identity):
    cluster: str
    devices: int
    busy: float | None = Field(description="From 0 to 1, since its pods started and over at most 24 hours.")
    idle_seconds: int | None = Field(description="For how long all its GPUs have been under 5%. Null is unknown.")
    idle_since: str | None
    memory_bytes: int | None
    memory_total_bytes: int | None
    shared: bool = Field(description="Other pods may use the same GPUs.")
    unknown: Unknown | None = Field(description="Why `idleSeconds` is null.")
    queue: str | None
    submitter: str | None
    if_ended: IfEnded | None = Field(description="Null until it has been worked out.")


class UsagePage(Page[Usage]):
    unmeasured: list[str] = Field(description="Clusters that have no Prometheus, or one that is not answering.")


class Coverage(Shape):
    cluster: str
    namespace: str
    integration: str
    labelled: Verdict
    unlabelled: Verdict
    installed: bool = True
    labelled_rules: list[str]
    unlabelled_rules: list[str]


class Quota(Shape):
    flavor: str
    resource: str
    nominal: Number
    used: Number
    available: Number
    borrowed: Number
    lent: Number
    borrowing_limit: Number | None
    lending_limit: Number | None
    maximum: Number = Field(description="What would be available if nothing ran.")


class Queue(Shape):
    cluster: str
    name: str
    type: Literal["queue", "cohort"]
    cohort: str | None
    problem: str | None
    fair_share: float | None
    weight: float
    quotas: list[Quota]
    policies: list[str]
    scheduler: str
    waiting: int | None = Field(description="A tenant's own jobs only. Null for a cohort.")
    running: int | None


class JobFinding(Shape):
    code: str
    severity: Severity
    summary: str
    fix: str | None
    evidence: list[str]
    namespace: str | None


class FlavorLine(Shape):
    flavor: str
    resource: str = ""
    asks: str = ""
    free: str = ""
    at_most: str = ""
    limit: str


class Holder(Shape):
    job: str
    queue: str
    priority: int
    holds: str
    reason: str


class Pod(Shape):
    name: str
    state: str
    message: str


class Worker(Shape):
    name: str
    connected: bool | None = Field(description="Whether the manager can use it. Null if that could not be read.")
    state: CopyState
    cause: str | None
    action: Action | None
    summary: str
    next_step: str | None
    cluster: str | None = Field(description="Its name in Queuesight, for a caller who has a grant there.")
    path: str | None = Field(description="Of the copy's page, likewise.")


class Manager(Shape):
    origin: str
    summary: str
    cluster: str | None = Field(description="If it is known, and the caller has a grant there.")
    path: str | None


class Explained(Job):
    status: Status = Field(description="A finer `state`.")
    workers: list[Worker] = Field([], description="On a MultiKueue manager: how it stands on each worker.")
    manager: Manager | None = Field(None, description="On a MultiKueue worker: where this copy comes from.")
    likely_wait: LikelyWait | None
    flavors: list[FlavorLine]
    choices: list[str]
    holders: list[Holder]
    others_hold: str | None
    fragmentation: dict[str, Any] | None = Field(None, description="If enough is free for it, but not together.")
    fixes_note: str | None = Field(None, description="Why there are no fixes, or may be more.")
    admin_has_fix: bool = Field(False, description="True only for a caller who is not shown an admin's fixes.")
    pods: list[Pod]
    events: list[str]


class CoveredObject(Identity):
    verdict: Verdict
    rules: list[str]
    reasons: list[str]
    scheduler: str


class Why(Dated):
    waiting: list[Explained]
    others: list[Explained]
    ended: list[PastJob] = Field([], description="If nothing of the name waits or runs: its latest runs, newest first.")
    objects: list[CoveredObject]
    findings: list[JobFinding] = Field([], description="Those that are about this object, or about what it waits for.")


class Submission(Schema):
    manifests: str = Field(description="YAML or JSON, as for kubectl.")
    namespace: Text = Field("", description="For manifests that have none.")
    filename: Text = Field("", description="What to call the text in error messages.")


class PodSet(Shape):
    name: str
    count: int
    flavors: dict[str, str]


class ResourceQuotaRefusal(Shape):
    name: str = Field(description="Of the ResourceQuota, which is in the job's namespace.")
    resource: str = Field(description="As the quota spells it, such as limits.cpu.")
    needs: Number | None = Field(description="Null if a container does not state it, which the quota demands.")
    used: Number
    hard: Number


class Alternative(Shape):
    change: Literal["fewer-pods", "smaller-pods", "other-flavor"]
    pod_set: str | None
    pods: int | None
    resource: str | None
    per_pod: Number | None
    node_selector: dict[str, str] | None
    tolerates: list[str] | None
    flavors: list[str]
    nodes: str
    summary: str


class Forecast(Identity):
    outcome: Literal["admitted", "preempts", "waits"] | Verdict
    severity: Severity | None = Field(description="Critical if someone must act, and null if it would simply start.")
    queue: str | None
    pod_sets: list[PodSet]
    preempts: list[str]
    cause: str | None
    shortfalls: list[Shortfall]
    summary: str
    borrows: bool
    nodes: str
    caveats: list[str]
    rules: list[str]
    notes: list[str]
    scheduler: str
    placement: Placement | None
    flavors: list[FlavorLine]
    expected: str | None = Field(None, description="If a caveat makes the outcome unknown: the model's own outcome.")
    resource_quotas: list[ResourceQuotaRefusal] = Field([], description="The limits under which its pods are refused.")
    alternatives: list[Alternative] = Field([], description="If it would wait: changes after which it would not.")


class ManifestProblem(Shape):
    file: str
    line: int
    kind: str | None
    name: str | None
    namespace: str | None
    code: str
    severity: Literal["error", "warning", "note"]
    summary: str
    fix: str
    path: list[str | int] = Field(description="The keys and indexes that lead to the field at fault.")


class ForecastWithWait(Forecast):
    likely_wait: LikelyWait | None = Field(description="Null unless it waits.")


class Forecasts(Dated):
    forecasts: list[ForecastWithWait]
    skipped: list[str]
    problems: list[ManifestProblem] = Field(description="A manifest that has an error gets no forecast.")


class Refused(Forecasts, Problem):
    pass


class Tree(Shape):
    manifests: str = Field(description="YAML or JSON: manifests, Helm values, or a queues.yaml.")
    base: str = Field("", description="The same as they were. What only this has is deleted.")
    namespace: Text = Field("", description="For manifests that have none.")
    unread_names: list[Text] = Field([], description="Of objects that a broken file may have, so that none is missed.")


class CheckedFor(Shape):
    name: str
    release: str
    assumed: bool


class ForecastInFile(Forecast):
    file: str
    line: int


class Unfinished(Shape):
    detail: str = Field(description="What the run is doing.")
    run: str = Field(description="Its ID.")
    url: str = Field(description="The path to GET for its answer, or to DELETE to cancel it.")
    state: Literal["waiting", "running"]
    steps_done: int
    step_count: int


class Linted(Dated):
    problems: list[ManifestProblem]
    checked: int = Field(description="How many manifests are of kinds that are checked.")
    schedulers: list[CheckedFor]
    effects: list[dict[str, Any]] = Field(description="For each scheduler, what preview --output json prints.")
    forecasts: list[ForecastInFile]
