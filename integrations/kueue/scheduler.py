"""Kueue's answers to the questions that every scheduler is asked."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, ClassVar, cast

from integrations.activity import Activity, Queued
from integrations.clock import Clock
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.pods import Pod
from integrations.cluster.recording import Reply
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kinds.family import Relative
from integrations.kueue import analysis, api
from integrations.kueue.jobs.frameworks import Framework
from integrations.kueue.jobs.ownership import Live, WorkloadOwnership
from integrations.kueue.packing.layout import KueueLayout
from integrations.kueue.releases import NEWEST, Release, release_named
from integrations.kueue.reporting.activity import activity_of, queued
from integrations.kueue.reporting.health import sources
from integrations.kueue.room.rows import room_in
from integrations.kueue.sources.reading import resources_in
from integrations.kueue.sources.visibility import ORDERS, recorded_replies
from integrations.kueue.state import State
from integrations.kueue.timeline.installation import installation_inventories
from integrations.kueue.timeline.queues import queue_inventories
from integrations.kueue.triage.search import plan
from integrations.kueue.validation.manifests import kueue_problems
from integrations.kueue.whatif.backlog import namespaces_near
from integrations.kueue.whatif.files_only import empty_state
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.insight import insight
from integrations.kueue.whatif.parts import forecast_of
from integrations.kueue.whatif.preview import preview
from integrations.kueue.whatif.review import TreeReview, concerns_kueue
from integrations.kueue.whatif.steering import steering_to
from integrations.kueue.whatif.submission import Submission, submission_of
from integrations.kueue.whatif.successors import successors
from integrations.packing.layout import Layout
from integrations.packing.node_changes import NodeChange
from integrations.problems import Problem
from integrations.report import CoveredObject, Job, Ref, Report, SourceHealth
from integrations.room import NamespaceRoom, Steering
from integrations.scheduler import Change, ClusterKinds, NewJob, Review, example_kinds
from integrations.timeline.inventory import Inventory
from integrations.timeline.nodes import Selectors
from integrations.triage import Triage, Wishes
from integrations.whatif import Forecast, Insight, Preview, Successors

DEFAULT_ORIGIN = "multikueue"


@dataclass(frozen=True)
class ConfiguredKinds:
    """The kinds of object that are read in a cluster, as the `ClusterKinds` protocol describes them.

    They come from here because Kueue's configuration can add job kinds. Without Kueue they are the built-in ones.
    """

    state: State

    @classmethod
    def of(cls, snapshot: Snapshot, now: datetime, kueue_version: str) -> "ConfiguredKinds":
        """Finds the kinds in a snapshot. A `kueue_version` that is not empty overrides the cluster's release."""
        return cls(State.of(snapshot, now, release_named(kueue_version)))

    @property
    def snapshot(self) -> Snapshot:
        return self.state.snapshot

    @property
    def job_kinds(self) -> list[Framework]:
        return self.state.frameworks

    @property
    def ownership(self) -> WorkloadOwnership:
        return self.state.ownership

    def resources(self) -> list[Resource[Any]]:
        """Every kind that may have been read. Queue positions are left out, as they are not objects to list."""
        return [resource for resource in resources_in(self.snapshot) if resource is not ORDERS]

    def sources(self) -> list[SourceHealth]:
        """How the reading of each kind went."""
        return sources(self.state)

    def with_snapshot(self, snapshot: Snapshot) -> "ConfiguredKinds":
        return ConfiguredKinds(self.state.with_snapshot(snapshot))

    def read_job(self, manifest: Manifest, namespace: str, others: Sequence[Manifest] = ()) -> Submission | None:
        """Decodes a job, which goes in `namespace` unless it names its own. None for a kind that is not a job."""
        return submission_of(self.state, manifest, namespace, others)


class KueueScheduler:
    """Kueue as a `Scheduler`, and as the `EarlierScheduler` of whichever scheduler places its pods.

    Both protocols are in integrations/scheduler.py.
    """

    name: ClassVar[str] = "Kueue"
    newest_release: ClassVar[str] = str(Release(NEWEST))
    record_kinds: ClassVar[tuple[str, ...]] = (api.WORKLOADS.kind,)
    needs_whole_backlog: ClassVar[bool] = False

    def __init__(
        self, kinds: ConfiguredKinds, analyse: Callable[[State, set[str] | None], Report], *, files_only: bool = False
    ) -> None:
        """Takes the function that makes the report: `analysis.analyse`, or one that gives the same with caches."""
        self.kinds = kinds
        self._state = kinds.state
        self._analyse = analyse
        self._files_only = files_only

    @staticmethod
    def checks(manifest: Manifest) -> bool:
        return concerns_kueue(manifest)

    @classmethod
    def without_cluster(cls, kinds: ClusterKinds, now: datetime, version: str) -> "KueueScheduler":
        return cls(ConfiguredKinds(empty_state(now, release_named(version))), analysis.analyse, files_only=True)

    @staticmethod
    def is_in(snapshot: Snapshot) -> bool:
        """Whether the snapshot is of a cluster that has Kueue."""
        return api.WORKLOADS.key in snapshot.sources

    @cached_property
    def _forecaster(self) -> Forecaster:
        return Forecaster(self._state)

    def set_time(self, now: datetime) -> None:
        self._state.clock = Clock(now)
        self._forecaster.state.clock = Clock(now)

    def analyse(self, earlier_absences: set[str] | None) -> Report:
        """Makes the report. `earlier_absences` is what seemed to be missing at the previous poll, if there was one."""
        return self._analyse(self._state, earlier_absences)

    def activity(self, report: Report) -> Activity:
        """What history needs to know of this poll."""
        return activity_of(self._state, report)

    def inventories(self) -> list[Inventory[Any]]:
        snapshot = self._state.snapshot
        return [*queue_inventories(snapshot), *installation_inventories(snapshot, self._state.install)]

    def node_selectors(self) -> Selectors | None:
        flavors = self._state.snapshot.source(api.FLAVORS)
        return {name: flavor.spec.node_labels for name, flavor in flavors.items.items()} if flavors.current else None

    def extra_sources(self) -> list[SourceHealth]:
        """How the reading went of what only this scheduler needs."""
        return []  # Kueue's own kinds are among the `ConfiguredKinds`

    def extra_resources(self) -> list[Resource[Any]]:
        return []

    def api_replies(self, discovery: Reply) -> dict[str, Reply]:
        """The visibility API's replies by path, for a recording, with that API added to `discovery`."""
        return recorded_replies(self._state.snapshot, discovery)

    def covered(self, top: Relative, report: Report) -> list[CoveredObject]:
        """Whether Kueue manages a top-level object, and why.

        The object is judged afresh, since a report leaves out most of those that Kueue ignores.
        """
        return [self._forecaster.verdicts.covered(cast(Live, top))]  # as `ConfiguredKinds.ownership` made it

    def insight(self, job: Job, *, admin: bool) -> Insight:
        """The reasons for a job's state, and the fixes that would start it. Only an admin gets an admin's fixes."""
        return insight(self._forecaster, job, admin=admin)

    def successors(self, refs: Sequence[Ref], seconds: float) -> dict[Ref, Successors]:
        """Who would get quota if a top-level object ended, for each of these that has a reservation."""
        return successors(self._forecaster, refs, seconds)

    def triage(self, report: Report, wishes: Wishes, seconds: float) -> Triage:
        """The changes that start the most waiting jobs, each proved on top of those before it."""
        return plan(self._state, report, wishes, seconds)

    def namespaces_near(self, about: Job | Collection[str]) -> set[str]:
        """The namespaces whose waiting jobs can bear on a job, or on new jobs in some namespaces."""
        return namespaces_near(self._state, about)

    def can_forecast(self, job: NewJob) -> bool:
        return True

    def job_problems(self, manifest: Manifest, namespace: str) -> list[Problem]:
        """What Kueue's webhooks would refuse in a job, or its CRD in a bare Workload."""
        return kueue_problems(manifest, self._state, self._state.settings, namespace)

    def forecast(self, job: NewJob, *, admin: bool) -> Forecast:
        """What would happen to the job if it were submitted now."""
        return forecast_of(self._forecaster, cast(Submission, job))  # as `ConfiguredKinds.read_job` made it

    def steerings(self, job: Job) -> dict[str, Steering]:
        """What the pods of a job that was forecast would need in order to get each flavor of its queue."""
        queue = self._state.cluster_queue(job.queue)
        if queue is None:
            return {}
        flavors = filter(None, map(self._forecaster.ledger.flavors.get, queue.spec.flavor_names))
        return {each.metadata.name: steering_to(self._forecaster, queue, each, job.requests) for each in flavors}

    def room(self, namespace: str) -> NamespaceRoom:
        """What one job could take now through each of the namespace's LocalQueues."""
        return room_in(self._forecaster, namespace)

    def not_a_job(self, manifest: Manifest) -> QueuesightError:
        """The error for a manifest that cannot be forecast, with the kinds that can."""
        return manifest.fault(
            f"kind is not a job kind in {manifest.group or 'the core group'}. "
            f"Give a Workload, a CronJob or one of Kueue's kinds, such as {example_kinds(self._state.frameworks)}. "
            "A custom kind needs a queue label on its pods."
        )

    def recognises(self, manifests: Sequence[Manifest], version: str) -> bool:
        """Whether a preview is plainly meant for Kueue, which it is if `version` names a release of Kueue."""
        return release_named(version) is not None

    def preview(self, manifests: Sequence[Manifest], version: str, namespace: str) -> Preview:
        """What would change if these manifests were applied, under the release `version` if one is given."""
        result, _ = preview(self._state, manifests, self._release_named(version), namespace)
        return result

    def layout(self) -> Layout:
        return KueueLayout(self._state)

    def preview_with_nodes(
        self, manifests: Sequence[Manifest], version: str, namespace: str, change: NodeChange
    ) -> tuple[Preview, Layout]:
        """Like `preview`, with other nodes too. A drain alone needs no run of the scheduler, which is the slow part."""
        if manifests or version or change.has_manifests:
            result, after = preview(self._state, manifests, self._release_named(version), namespace, change)
        else:
            result = Preview(release=str(self._state.settings.release), integrations={}, is_compared=False)
            after = self._state.with_snapshot(change.applied_to(self._state.snapshot))
        after.ownership = self._state.ownership
        return result, KueueLayout(after)

    def _release_named(self, version: str) -> Release | None:
        release = release_named(version)
        if version and release is None:
            raise QueuesightError(f"Write the release like {self.newest_release}.")
        return release

    def review(self, change: Change) -> Review:
        """Checks Kueue's own kinds, and also jobs and the other kinds of Kubernetes that bear on them."""
        tree = TreeReview(self._state, change, files_only=self._files_only)
        release = tree.after.settings.release
        return Review(
            remarks=tree.remarks,
            checked=tree.checked,
            release=str(release),
            is_release_assumed=not release.name,
            proposed=KueueScheduler(ConfiguredKinds(tree.after), self._analyse),
            effect=tree.effect(),
            changed=tree.changed(),
        )

    def configuration(self) -> str:
        """The text of Kueue's Configuration, or "" if no ConfigMap was read."""
        config_map = self._state.install.config_map
        return next(iter(config_map.data.values()), "") if config_map else ""

    def origin(self) -> str:
        """The label value with which MultiKueue marks the copies of jobs that this cluster sends to workers."""
        return self._state.settings.config.multi_kueue.origin or DEFAULT_ORIGIN

    def queue_names(self) -> set[str]:
        """The names of all ClusterQueues and cohorts, including cohorts that are named but have no object."""
        snapshot = self._state.snapshot
        names = {cohort.metadata.name for cohort in snapshot.items(api.COHORTS)}
        for queue in snapshot.items(api.CLUSTER_QUEUES):
            names |= {queue.metadata.name, queue.spec.parent_cohort}
        return names - {""}

    def namespaces_with_queues(self) -> set[str]:
        return {queue.metadata.namespace for queue in self._state.snapshot.items(api.LOCAL_QUEUES)}

    def queued(self, pods: Sequence[Pod]) -> Queued:
        """How Kueue has queued these pods, which are of one top-level object."""
        return queued(self._state, pods)
