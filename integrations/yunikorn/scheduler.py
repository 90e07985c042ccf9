"""YuniKorn's answers to the questions that every scheduler is asked.

The modules of its model are imported only when first needed, so that a cluster without YuniKorn never loads them.
"""

from collections.abc import Collection, Sequence
from dataclasses import replace as replace_fields
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from msgspec.structs import replace

from integrations.absences import Absences
from integrations.activity import Activity
from integrations.clock import Clock
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.pods import Pod
from integrations.cluster.recording import Reply
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kinds.family import Relative
from integrations.kinds.gangs import ray_roles_for_yunikorn
from integrations.kinds.jobs import JobObject
from integrations.packing.layout import Layout
from integrations.packing.node_changes import NodeChange
from integrations.problems import Problem
from integrations.remarks import remarks_on, without_errors
from integrations.report import CoveredObject, Job, Ref, Report, SourceHealth
from integrations.room import NamespaceRoom, Steering
from integrations.scheduler import Change, ClusterKinds, EarlierScheduler, NewJob, Review, example_kinds
from integrations.timeline.inventory import Inventory
from integrations.timeline.nodes import Selectors
from integrations.triage import Triage, Wishes
from integrations.validation.objects import object_problems
from integrations.whatif import Forecast, Insight, Note, Preview, Successors
from integrations.yunikorn import api, reading
from integrations.yunikorn.releases import NEWEST, Release, release_named

if TYPE_CHECKING:
    from integrations.yunikorn.analysis import Model
    from integrations.yunikorn.state import Owner


class YuniKornScheduler:
    """YuniKorn as a `Scheduler`, which is the protocol in integrations/scheduler.py."""

    name: ClassVar[str] = api.NAME
    newest_release: ClassVar[str] = str(Release(NEWEST))
    record_kinds: ClassVar[tuple[str, ...]] = ()
    needs_whole_backlog: ClassVar[bool] = True

    def __init__(self, kinds: ClusterKinds, now: datetime, version: str, earlier: EarlierScheduler | None) -> None:
        self.kinds = kinds
        self._snapshot = kinds.snapshot
        self._now = now
        self._version = version
        self._earlier = earlier
        self._owners: dict[str, Owner] = {}  # by UID

    @staticmethod
    def is_in(snapshot: Snapshot) -> bool:
        """Whether the snapshot is of a cluster that has YuniKorn."""
        return reading.was_read(snapshot)

    @staticmethod
    def checks(manifest: Manifest) -> bool:
        from integrations.yunikorn.preview import is_yunikorn_manifest
        from integrations.yunikorn.review import is_misnamed

        return is_yunikorn_manifest(manifest) or is_misnamed(manifest)

    @classmethod
    def without_cluster(cls, kinds: ClusterKinds, now: datetime, version: str) -> "YuniKornScheduler":
        return cls(kinds.with_snapshot(Snapshot()), now, version, earlier=None)

    @cached_property
    def model(self) -> "Model":
        return self._new_model(Absences(Clock(self._now)))

    def _new_model(self, absences: Absences) -> "Model":
        from integrations.yunikorn.analysis import Model
        from integrations.yunikorn.install import find_install
        from integrations.yunikorn.state import State

        earlier = self._earlier
        state = State(
            self._snapshot,
            self._now,
            find_install(self._snapshot, release_named(self._version)),
            self._owner_of,
            earlier.queue_names() if earlier else set(),
            earlier.namespaces_with_queues() if earlier else set(),
            alone=earlier is None,
        )
        return Model(state, absences.confirmed)

    def _owner_of(self, pod: Pod) -> "Owner":
        """The top-level object above a pod, described once for all of its pods."""
        top: Relative = self.kinds.ownership.by_uid[pod.metadata.uid].top
        if top.meta.uid not in self._owners:
            self._owners[top.meta.uid] = _as_owner(top)
        return self._owners[top.meta.uid]

    def set_time(self, now: datetime) -> None:
        self._now = now
        if "model" in vars(self):  # it has been built
            self.model.state.now = now

    def analyse(self, earlier_absences: set[str] | None) -> Report:
        """Makes the report. `earlier_absences` is what seemed to be missing at the previous poll, if there was one."""
        absences = Absences(Clock(self._now), earlier_absences)
        self.model = self._new_model(absences)
        report = self.model.report
        if self._earlier is None:  # then no other report speaks of the kinds that schedulers share
            sources = (*self.kinds.sources(), *self.extra_sources())
            report = replace(report, summary=replace(report.summary, sources=sources))
        return replace(report, absences=absences.raised)

    def activity(self, report: Report) -> Activity:
        """What history needs to know of this poll."""
        from integrations.yunikorn.activity import activity_of

        return activity_of(self.model.state, report, self._earlier.queued if self._earlier else None)

    def inventories(self) -> list[Inventory[Any]]:
        from integrations.yunikorn.timeline import inventories_of

        return inventories_of(self.model.state)

    def node_selectors(self) -> Selectors:
        return {}  # it has no flavors

    def extra_sources(self) -> list[SourceHealth]:
        """How the reading went of what only YuniKorn needs."""
        from integrations.yunikorn.health import sources

        return list(sources(self.model.state))

    def extra_resources(self) -> list[Resource[Any]]:
        """The kinds that a recording must list for YuniKorn alone."""
        return [resource for resource in api.OBJECTS if resource not in api.CONFIG_MAPS]

    def api_replies(self, discovery: Reply) -> dict[str, Reply]:
        """The replies of YuniKorn's own sources by path, for a recording."""
        return reading.recorded_replies(self._snapshot)

    def covered(self, top: Relative, report: Report) -> list[CoveredObject]:
        """The report's verdicts on whether YuniKorn schedules a top-level object."""
        ref = top.ref
        return [covered for covered in report.objects if covered.ref == ref and covered.scheduler == self.name]

    def insight(self, job: Job, *, admin: bool) -> Insight:
        """Who is in a waiting job's way, and the fixes that would start it. Only an admin gets an admin's fixes."""
        from integrations.yunikorn.fixes import insight

        return insight(self.model, job, admin=admin)

    def successors(self, refs: Sequence[Ref], seconds: float) -> dict[Ref, Successors]:
        """For each of these that has pods here: that none would start if no pod waits, and otherwise no answer.

        The model cannot take pods out of the scheduler's own figures for queues, users and nodes.
        """
        state = self.model.state
        pods_by_ref = {owner.ref: pods for owner, pods in state.owners_and_pods.values()}
        has_waiting = any(not (pod.spec.node_name or pod.ended) for pods in pods_by_ref.values() for pod in pods)
        answer = Successors(uncertainty="scheduler" if has_waiting else "")
        return {ref: answer for ref in refs if ref in pods_by_ref}

    def triage(self, report: Report, wishes: Wishes, seconds: float) -> Triage:
        """The one change to a limit that starts the most waiting jobs."""
        from integrations.yunikorn.fixes.triage import plan

        return plan(self.model, wishes, seconds)

    def namespaces_near(self, about: Job | Collection[str]) -> set[str]:
        """The namespaces whose backlog can bear on a job or on some namespaces, which is only their own.

        The pods that YuniKorn has been given are never counted as backlog, so are always there.
        """
        return {about.ref.namespace} if isinstance(about, Job) else set(about)

    def can_forecast(self, job: NewJob) -> bool:
        return job.framework is not None

    def job_problems(self, manifest: Manifest, namespace: str) -> list[Problem]:
        """None: its admission controller changes pods, and refuses no job."""
        return []

    def forecast(self, job: NewJob, *, admin: bool) -> Forecast:
        """What would happen to the job if it were submitted now."""
        from integrations.yunikorn.forecast import Part, forecast

        from_kuberay = ray_roles_for_yunikorn(job.item, job.roles) if job.roles else None
        parts = [Part(role.name, role.pods * job.replicas, role.template) for role in from_kuberay or job.roles]
        ref = Ref(job.item.metadata.namespace, job.kind, job.item.metadata.name)
        runs = [[part] for part in parts] if job.has_steps else [parts]
        forecasts = [forecast(self.model, ref, run, as_tenant=not admin) for run in runs]
        result = min(forecasts, key=lambda each: (not each.job.blockers, each.outcome == "ignored"))
        assumed = (*job.caveats, "ray-batch-scheduler") if from_kuberay else job.caveats
        if parts:
            result = replace(result, job=replace(result.job, caveats=(*assumed, *result.job.caveats)))
        elif job.runtime_fault and result.job.blockers:
            result = replace(result, job=replace(result.job, blockers=(job.runtime_fault,)))
        return result.in_doubt(["release-assumed"]) if self.model.state.release.is_newer else result

    def steerings(self, job: Job) -> dict[str, Steering]:
        """None, as it has no flavors."""
        return {}

    def room(self, namespace: str) -> NamespaceRoom:
        """No rows: a job's queue and limits depend on who submits it, and on what it says.

        Beside another scheduler, that is said only of a namespace that has pods here, or whose pods may be sent here.
        """
        may_be_sent = self.model.admission.processes(namespace).taken is not False
        has_pods = any(pod.metadata.namespace == namespace for pod in self.model.state.pods)
        is_concerned = self._earlier is None or may_be_sent or has_pods
        return NamespaceRoom(notes=(Note("yunikorn"),) if is_concerned else ())

    def not_a_job(self, manifest: Manifest) -> QueuesightError:
        """The error for a manifest that cannot be forecast."""
        examples = example_kinds(self.kinds.job_kinds)
        return manifest.fault(f"it is not a kind whose pods are known. Give a CronJob, or a kind such as {examples}.")

    def recognises(self, manifests: Sequence[Manifest], version: str) -> bool:
        """Whether a preview is plainly meant for YuniKorn. YuniKorn's releases are from 1.0, and Kueue's below it."""
        from integrations.yunikorn.preview import is_yunikorn_manifest

        return release_named(version) is not None or any(map(is_yunikorn_manifest, manifests))

    def preview(self, manifests: Sequence[Manifest], version: str, namespace: str) -> Preview:
        """What would change if these manifests were applied, under the release `version` if one is given."""
        from integrations.yunikorn.preview import is_namespace, preview

        release = release_named(version)
        if version and release is None:
            raise QueuesightError(f"{version} is no release of YuniKorn. Write one like {self.newest_release}.")
        result, _ = preview(self.model, manifests, release)
        namespaces = filter(is_namespace, manifests)
        remarks = tuple(remark for each in namespaces for remark in remarks_on(each, object_problems(each.data)))
        refused = Preview(release=result.release, integrations={}, scheduler=self.name, remarks=remarks)
        return refused if refused.cannot_be_applied else result

    def layout(self) -> Layout:
        return Layout(self.kinds.snapshot, self.kinds.ownership)

    def preview_with_nodes(
        self, manifests: Sequence[Manifest], version: str, namespace: str, change: NodeChange
    ) -> tuple[Preview, Layout]:
        """Like `preview`. The model has its nodes from YuniKorn's own API, so other nodes change only the layout."""
        if manifests or version:
            result = self.preview(manifests, version, namespace)
            result = replace(result, doubts=(*result.doubts, Note("nodes-as-now")))
        else:
            release = str(self.model.state.release)
            result = Preview(release=release, integrations={}, scheduler=self.name, is_compared=False)
        return result, Layout(change.applied_to(self.kinds.snapshot), self.kinds.ownership)

    def review(self, change: Change) -> Review:
        """Checks each queues.yaml among the files. Namespaces are checked elsewhere, and count for the effect."""
        from integrations.yunikorn.preview import is_namespace, is_yunikorn_manifest, preview
        from integrations.yunikorn.review import remarks_on_queues

        state = self.model.state
        checked = list(filter(self.checks, change.manifests))
        remarks = [remark for manifest in checked for remark in remarks_on_queues(state, manifest)]
        review = Review(remarks, checked, str(state.release), not state.release.known, proposed=self)
        namespaces = [each for each in change.manifests if is_namespace(each) and not object_problems(each.data)]
        applied = [*filter(is_yunikorn_manifest, without_errors(checked, remarks)), *namespaces]
        if not (applied and self.is_in(self._snapshot)):
            return review
        effect, after = preview(self.model, applied, None)
        proposed = YuniKornScheduler(
            self.kinds.with_snapshot(after.state.snapshot), self._now, self._version, self._earlier
        )
        proposed.model = after
        return replace_fields(review, proposed=proposed, effect=effect, changed=applied)

    def configuration(self) -> str:
        """The text of queues.yaml in the ConfigMaps, or ""."""
        settings = self.model.state.settings
        return settings.values.get(settings.queues_key, "")

    def origin(self) -> str:
        """The mark on copies of jobs that are sent to other clusters. It is empty, as YuniKorn sends none."""
        return ""


def _as_owner(top: Relative) -> "Owner":
    """Describes a top-level object in the form that YuniKorn's model takes, with its pod templates."""
    from integrations.yunikorn.state import Owner, Template

    job_kind = top.framework
    roles = job_kind.roles_of(top.item) if job_kind and top.item else []
    return Owner(
        ref=top.ref,
        meta=top.meta,
        item=top.item,
        resource=job_kind.resource if job_kind else None,
        templates=tuple(Template(role.pods, role.template, role.template_path) for role in roles),
        unfinished=isinstance(top.item, JobObject) and not top.item.finished,
    )
