"""The questions that every scheduler answers, and what schedulers are told of each other and of job kinds."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Protocol

from integrations.activity import Activity, Queued
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.meta import Object
from integrations.cluster.pods import Pod
from integrations.cluster.recording import Reply
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kinds.family import Relative
from integrations.kinds.jobs import JobKind, Role
from integrations.kinds.ownership import Ownership
from integrations.packing.layout import Layout
from integrations.packing.node_changes import NodeChange
from integrations.problems import Problem
from integrations.remarks import Remark
from integrations.report import Blocker, CoveredObject, Job, Ref, Report, SourceHealth
from integrations.room import NamespaceRoom, Steering
from integrations.timeline.inventory import Inventory
from integrations.timeline.nodes import Selectors
from integrations.triage import Triage, Wishes
from integrations.whatif import Forecast, Insight, Preview, Successors


class NewJob(Protocol):
    """A job that has been read from a manifest, and not yet submitted."""

    @property
    def kind(self) -> str: ...

    @property
    def item(self) -> Object: ...

    @property
    def framework(self) -> JobKind | None:
        """The job's kind, or None for a scheduler's own record, such as a bare Workload, which makes no pods."""

    @property
    def roles(self) -> list[Role]: ...

    @property
    def written_roles(self) -> list[Role]:
        """The roles whose pod templates stand in its manifest, with the paths from that manifest's top."""

    @property
    def replicas(self) -> int:
        """How many times over it makes the pods of its roles."""

    @property
    def has_steps(self) -> bool:
        """Whether its roles are steps, which need not run at the same time."""

    @property
    def runtime_fault(self) -> Blocker | None:
        """Why the runtime that would give its pods could not be had, if that is so."""

    @property
    def caveats(self) -> tuple[str, ...]:
        """The codes for what had to be assumed about its roles."""


class ClusterKinds(Protocol):
    """The kinds of Kubernetes object that are read in one cluster. Its schedulers share them."""

    @property
    def snapshot(self) -> Snapshot: ...

    @property
    def job_kinds(self) -> Sequence[JobKind]: ...

    @property
    def ownership(self) -> Ownership[Any]: ...

    def resources(self) -> list[Resource[Any]]:
        """Every kind that may have been read, whether of jobs or not."""

    def sources(self) -> list[SourceHealth]:
        """How the reading of each kind went."""

    def with_snapshot(self, snapshot: Snapshot) -> "ClusterKinds":
        """The same kinds, in a snapshot that a change would lead to."""

    def read_job(self, manifest: Manifest, namespace: str, others: Sequence[Manifest] = ()) -> NewJob | None:
        """Reads a job, which goes in `namespace` unless it names its own. None for a kind that is not a job.

        `others` are the manifests in the same file, which the job may refer to.
        """


class EarlierScheduler(Protocol):
    """What a scheduler of pods needs to know about one that queues whole jobs before they reach it."""

    def queue_names(self) -> set[str]: ...

    def namespaces_with_queues(self) -> set[str]: ...

    def queued(self, pods: Sequence[Pod]) -> Queued:
        """How this scheduler has queued these pods, which are of one top-level object."""


@dataclass(frozen=True)
class Change:
    """A tree of manifests that is about to be applied."""

    manifests: Sequence[Manifest]
    namespace: str  # for those that name none
    base: Sequence[Manifest] = ()  # the tree as it was: what only this has is deleted
    unread_names: Collection[str] = ()  # of objects that a broken file may describe


@dataclass(frozen=True)
class Review:
    """What one scheduler makes of a `Change`."""

    remarks: Sequence[Remark]
    checked: Sequence[Manifest]  # those of the kinds that it knows
    release: str  # whose rules were used
    is_release_assumed: bool
    proposed: "Scheduler"  # as it would then be
    effect: Preview | None = None  # on the cluster's jobs, if there is a cluster and the set-up has any part in it
    changed: Sequence[Manifest] = ()  # that may have caused the effect, the likeliest first


class Scheduler(Protocol):
    """One scheduler, as a snapshot shows it. It serves one thread at a time."""

    name: ClassVar[str]
    newest_release: ClassVar[str]
    record_kinds: ClassVar[tuple[str, ...]]  # the kinds of object in which it keeps its own record of a job
    needs_whole_backlog: ClassVar[bool]  # whether any namespace's jobs may be in the way of one of its own

    @staticmethod
    def is_in(snapshot: Snapshot) -> bool:
        """Whether the snapshot is of a cluster that has this scheduler."""

    @staticmethod
    def checks(manifest: Manifest) -> bool:
        """Whether `review` has any rules for a manifest."""

    @classmethod
    def without_cluster(cls, kinds: ClusterKinds, now: datetime, version: str) -> "Scheduler":
        """The scheduler with nothing known of it but a release, which may be empty. It can only `review`."""

    @property
    def kinds(self) -> ClusterKinds: ...

    def set_time(self, now: datetime) -> None: ...

    def analyse(self, earlier_absences: set[str] | None) -> Report:
        """Makes the report.

        `earlier_absences` is what seemed to be missing at the previous poll, or None for a single read.
        """

    def activity(self, report: Report) -> Activity:
        """What history needs to know of this poll."""

    def inventories(self) -> list[Inventory[Any]]:
        """Its queues, configuration and release, for the timeline of changes. Only what this poll read is there."""

    def node_selectors(self) -> Selectors | None:
        """The labels by which each of its flavors selects nodes, or None if this poll could not read them."""

    def extra_sources(self) -> list[SourceHealth]:
        """How the reading went of whatever this scheduler needs beyond the `ClusterKinds`."""

    def extra_resources(self) -> list[Resource[Any]]:
        """The kinds beyond the `ClusterKinds` that a recording must list."""

    def api_replies(self, discovery: Reply) -> dict[str, Reply]:
        """The replies of its own API, by path, for a recording. They may include an amended `discovery`."""

    def covered(self, top: Relative, report: Report) -> list[CoveredObject]:
        """The scheduler's verdicts on whether it manages a top-level object."""

    def insight(self, job: Job, *, admin: bool) -> Insight:
        """Reasons and fixes for one of its own jobs."""

    def successors(self, refs: Sequence[Ref], seconds: float) -> dict[Ref, Successors]:
        """Who would start if a top-level object ended, for each of these that holds any of its quota.

        Each is judged alone, in this order, until so many seconds of processor time are spent.
        """

    def triage(self, report: Report, wishes: Wishes, seconds: float) -> Triage:
        """The changes that start the most of its waiting jobs, as found in so many seconds of processor time."""

    def namespaces_near(self, about: Job | Collection[str]) -> set[str]:
        """The namespaces whose backlog can bear on a job, or on new jobs in some namespaces."""

    def can_forecast(self, job: NewJob) -> bool:
        """Whether this scheduler would have anything to do with such a job."""

    def job_problems(self, manifest: Manifest, namespace: str) -> list[Problem]:
        """What this scheduler would refuse in a job, beyond the API server's own rules for Kubernetes's kinds."""

    def forecast(self, job: NewJob, *, admin: bool) -> Forecast:
        """What would happen to the job if it were submitted now."""

    def steerings(self, job: Job) -> dict[str, Steering]:
        """What the pods of a job that was forecast would need in order to get each flavor of its queue."""

    def room(self, namespace: str) -> NamespaceRoom:
        """What one job could take now in each of the namespace's queues, or why that is not worked out."""

    def not_a_job(self, manifest: Manifest) -> QueuesightError:
        """The error for a manifest that cannot be forecast, with the kinds that can."""

    def recognises(self, manifests: Sequence[Manifest], version: str) -> bool:
        """Whether a change to preview is plainly meant for this scheduler."""

    def preview(self, manifests: Sequence[Manifest], version: str, namespace: str) -> Preview:
        """What would change if these manifests were applied, under the release `version` if one is given."""

    def layout(self) -> Layout:
        """The pods on the nodes, with whatever this scheduler knows of how they stop and are placed."""

    def preview_with_nodes(
        self, manifests: Sequence[Manifest], version: str, namespace: str, change: NodeChange
    ) -> tuple[Preview, Layout]:
        """Like `preview`, with other nodes too. Also gives the layout that all of this would lead to."""

    def review(self, change: Change) -> Review:
        """Checks the manifests that concern it. A fault in one is a remark, and the rest are still checked."""

    def configuration(self) -> str:
        """The text of its configuration, to start a preview from."""

    def origin(self) -> str:
        """The mark that it puts on the copies of jobs that it sends to other clusters. Empty if it never does."""


def example_kinds(job_kinds: Sequence[JobKind]) -> str:
    """Names the commonest kinds, for an error message."""
    return ", ".join(job_kind.kind for job_kind in job_kinds[:7])
