"""Whichever schedulers a cluster has, behind one set of questions."""

from collections.abc import Collection, Sequence
from copy import copy
from datetime import datetime
from functools import cached_property, reduce
from time import thread_time
from typing import Any

from msgspec.structs import replace

from integrations.activity import Activity
from integrations.alternatives import SEARCH_SECONDS, Nearest, would_wait
from integrations.caches.kueue.analysis import analyse_with_caches
from integrations.cluster.devices import is_claim_template, with_claim_templates
from integrations.cluster.errors import QueuesightError
from integrations.cluster.manifests import Manifest
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.recording import Recording, replies_of
from integrations.cluster.snapshot import Snapshot
from integrations.kinds.family import Relative
from integrations.kueue.scheduler import ConfiguredKinds, KueueScheduler
from integrations.merging import merged, merged_forecast, merged_successors
from integrations.node_answers import Fragmentation, NodeEffects, may_be_fragmented
from integrations.nodes.analysis import with_nodes
from integrations.packing.drain import node_effects
from integrations.packing.fragmentation import fragmentation
from integrations.packing.layout import Layout
from integrations.packing.node_changes import is_node, node_change
from integrations.progress import checkpoint
from integrations.remarks import Remark, errors_among, remarks_on
from integrations.report import CoveredObject, Job, Ref, Report, SourceHealth
from integrations.room import NamespaceRoom
from integrations.root_causes import groups_in
from integrations.scheduler import Change, ClusterKinds, Review, Scheduler
from integrations.timeline.inventory import Inventory
from integrations.timeline.namespaces import namespace_inventories
from integrations.timeline.nodes import NodeInventory, node_inventories
from integrations.triage import Triage, Wishes
from integrations.validation.objects import makes_pods, object_problems
from integrations.validation.shapes import with_rules
from integrations.whatif import Forecast, Insight, Preview, Refusal, Successors
from integrations.yunikorn.scheduler import YuniKornScheduler

_SUPPORTED: tuple[type[Scheduler], ...] = (KueueScheduler, YuniKornScheduler)
NEWEST = {scheduler.name: scheduler.newest_release for scheduler in _SUPPORTED}


def has_scheduler(snapshot: Snapshot) -> bool:
    return any(scheduler.is_in(snapshot) for scheduler in _SUPPORTED)


def concerns_a_scheduler(manifest: Manifest) -> bool:
    return any(scheduler.checks(manifest) for scheduler in _SUPPORTED)


def needs_whole_backlog(job: Job) -> bool:
    """Whether an answer about this job needs the waiting jobs of every namespace."""
    return any(scheduler.needs_whole_backlog for scheduler in _SUPPORTED if scheduler.name == job.scheduler)


def _installed(kinds: ConfiguredKinds, now: datetime, yunikorn_version: str) -> list[Scheduler]:
    """A cluster's schedulers, in the order in which a job passes them."""
    schedulers: list[Scheduler] = []
    kueue = None
    if KueueScheduler.is_in(kinds.snapshot):
        kueue = KueueScheduler(kinds, analyse_with_caches)
        schedulers.append(kueue)
    if YuniKornScheduler.is_in(kinds.snapshot):
        schedulers.append(YuniKornScheduler(kinds, now, yunikorn_version, earlier=kueue))
    return schedulers


class Schedulers:
    """Asks each of a cluster's schedulers, and merges the answers. Like them, it serves one thread at a time."""

    def __init__(self, snapshot: Snapshot, now: datetime, kueue_version: str = "", yunikorn_version: str = "") -> None:
        kinds = ConfiguredKinds.of(snapshot, now, kueue_version)
        self.snapshot = snapshot
        self.now = now
        self._versions = (kueue_version, yunikorn_version)
        self.kinds: ClusterKinds = kinds
        self.installed = _installed(kinds, now, yunikorn_version)

    def named(self, name: str) -> Scheduler | None:
        return next((scheduler for scheduler in self.installed if scheduler.name == name), None)

    def set_time(self, now: datetime) -> None:
        self.now = now
        for scheduler in self.installed:
            scheduler.set_time(now)

    def analyse(self, earlier_absences: set[str] | None = None) -> Report:
        """Merges the schedulers' reports, and adds the nodes.

        `earlier_absences` is what seemed to be missing at the previous poll, or None for a single read.
        """
        report = reduce(merged, [scheduler.analyse(earlier_absences) for scheduler in self.installed])
        return with_nodes(report, self.kinds)

    def sources(self) -> list[SourceHealth]:
        """How the reading of each kind and each endpoint went."""
        sources = self.kinds.sources()
        for scheduler in self.installed:
            sources += scheduler.extra_sources()
        return sources

    def activities(self, report: Report) -> list[Activity]:
        return [scheduler.activity(report) for scheduler in self.installed]

    def inventories(self) -> list[Inventory[Any] | NodeInventory]:
        """Each part of the set-up that this poll read, for the timeline of changes."""
        of_schedulers = [inventory for scheduler in self.installed for inventory in scheduler.inventories()]
        selectors = [scheduler.node_selectors() for scheduler in self.installed]
        return [*of_schedulers, *namespace_inventories(self.snapshot), *node_inventories(self.snapshot, selectors)]

    def to_recording(self) -> Recording:
        resources = self.kinds.resources()
        for scheduler in self.installed:
            resources += scheduler.extra_resources()
        replies = replies_of(self.snapshot, resources)
        for scheduler in self.installed:
            replies |= scheduler.api_replies(discovery=replies["/apis"])
        return Recording(self.now, replies)

    def objects_in(self, namespace: str) -> list[Relative]:
        """A namespace's jobs and pods, and the objects between and above them."""
        return [relative for relative in self.kinds.ownership.by_uid.values() if relative.meta.namespace == namespace]

    def covered(self, top: Relative, report: Report) -> CoveredObject | None:
        """The verdict on an object from a scheduler that manages it, or else from one that ignores it."""
        verdicts = [covered for scheduler in self.installed for covered in scheduler.covered(top, report)]
        return min(verdicts, key=lambda covered: covered.judgement.verdict == "ignored", default=None)

    def insight(self, job: Job, *, admin: bool = True) -> Insight:
        """Reasons and fixes for a job, from the scheduler that has it."""
        scheduler = self.named(job.scheduler)
        insight = scheduler.insight(job, admin=admin) if scheduler else Insight()
        return replace(insight, fragmentation=self.fragmentation(job))

    def fragmentation(self, job: Job) -> Fragmentation | None:
        """The figures and who is in the way, if enough is free for a job but not together."""
        return fragmentation(self._layout, job) if may_be_fragmented(job) else None

    @cached_property
    def _layout(self) -> Layout:
        """That of the first scheduler, which knows the most about whole jobs."""
        return self.installed[0].layout()

    def successors(self, refs: Sequence[Ref], seconds: float) -> dict[Ref, Successors]:
        """For each of these top-level objects, the waiting jobs that would start if it alone ended.

        They are worked out in this order. Once so many seconds of processor time are spent, the rest say so.
        """
        answers: dict[Ref, Successors] = {}
        for scheduler in self.installed:
            for ref, answer in scheduler.successors(refs, seconds).items():
                earlier = answers.get(ref)
                answers[ref] = merged_successors(earlier, answer) if earlier else answer
        return {ref: answers.get(ref) or Successors(uncertainty="outside-quota") for ref in refs}

    def triage(self, report: Report, wishes: Wishes, seconds: float) -> Triage:
        """The action plan for this cluster's report. The schedulers share so many seconds of processor time."""
        plans = [scheduler.triage(report, wishes, seconds / len(self.installed)) for scheduler in self.installed]
        actions = [action for plan in plans for action in plan.actions]
        return Triage(
            actions=tuple(sorted(actions, key=lambda action: not action.is_proved)),
            doubts=tuple(dict.fromkeys(doubt for plan in plans for doubt in plan.doubts)),
            groups=tuple(groups_in(report, wishes.leave_alone)),
            waiting=sum(job.state == "waiting" and not job.repeats for job in report.jobs),
        )

    def namespaces_near(self, about: Job | Collection[str]) -> set[str]:
        """The namespaces whose backlog can bear on a job, or on new jobs in some namespaces.

        The snapshot need have no backlog.
        """
        return {namespace for scheduler in self.installed for namespace in scheduler.namespaces_near(about)}

    def forecast_all(
        self, manifests: Sequence[Manifest], namespace: str, *, admin: bool = True
    ) -> tuple[list[Forecast], list[str]]:
        """Forecasts each job as if it alone were submitted, with its alternatives. Also names what is not a job.

        Raises Refusal if a job would be refused.
        """
        schedulers = self.with_claims_in(manifests, namespace)
        forecasts = []
        skipped = []
        refusals = []
        stop_at = thread_time() + SEARCH_SECONDS
        for manifest in manifests:
            checkpoint()
            remarks = self._remarks_on_job(manifest, namespace)
            if errors_among(remarks):
                refusals += remarks
            elif forecast := schedulers.forecast(manifest, namespace, manifests, admin=admin):
                if would_wait(forecast):
                    nearest = schedulers._nearest(forecast, manifest, manifests, stop_at, admin=admin)
                    forecast = replace(forecast, alternatives=nearest.alternatives())
                forecasts.append(replace(forecast, remarks=tuple(remarks)))
            else:
                skipped.append(manifest)
        not_jobs = [f"{each.where} ({each.kind})" for each in skipped if not is_claim_template(each)]
        if refusals:
            raise Refusal(refusals, forecasts, not_jobs)
        if not forecasts:
            raise self.installed[-1].not_a_job(skipped[0])
        return forecasts, not_jobs

    def _nearest(
        self, forecast: Forecast, manifest: Manifest, others: Sequence[Manifest], stop_at: float, *, admin: bool
    ) -> Nearest:
        """The search for the alternatives of a job that would wait."""
        namespace = forecast.job.ref.namespace

        def forecast_edited(edited: Manifest) -> Forecast | None:
            if errors_among(self._remarks_on_job(edited, namespace)):
                return None
            return self.forecast(edited, namespace, others, admin=admin)

        job = self.kinds.read_job(manifest, namespace, others)
        scheduler = self.named(forecast.job.scheduler)
        steerings = scheduler.steerings(forecast.job) if scheduler else {}
        return Nearest(manifest, job.written_roles if job else [], steerings, forecast_edited, stop_at)

    def _remarks_on_job(self, manifest: Manifest, namespace: str) -> list[Remark]:
        """What validation finds in a job. Any other manifest is passed over, whatever its faults."""
        if not (makes_pods(manifest.data) or manifest.kind in self.record_kinds):
            return []
        of_schedulers = [problem for each in self.installed for problem in each.job_problems(manifest, namespace)]
        return remarks_on(manifest, with_rules(object_problems(manifest.data), of_schedulers))

    def forecast(
        self, manifest: Manifest, namespace: str, others: Sequence[Manifest], *, admin: bool = True
    ) -> Forecast | None:
        """The merged forecasts for a manifest that has been validated, or None if it is not a job."""
        job = self.kinds.read_job(manifest, namespace, others)
        if job is None:
            return None
        forecasts = [each.forecast(job, admin=admin) for each in self.installed if each.can_forecast(job)]
        return reduce(merged_forecast, forecasts) if forecasts else None

    def room(self, namespace: str) -> NamespaceRoom:
        """What one job could take now in each of the namespace's queues."""
        if not (self.snapshot.get(NAMESPACES, namespace) or self.snapshot.may_hide(NAMESPACES, namespace)):
            raise QueuesightError(f"The namespace {namespace!r} does not exist. Choose another.")
        answers = [scheduler.room(namespace) for scheduler in self.installed]
        return NamespaceRoom(
            rows=tuple(row for answer in answers for row in answer.rows),
            notes=tuple(note for answer in answers for note in answer.notes),
        )

    def with_claims_in(self, manifests: Sequence[Manifest], namespace: str) -> "Schedulers":
        """The schedulers once a file's claim templates are applied, as they would be with its jobs."""
        snapshot = with_claim_templates(self.snapshot, manifests, namespace)
        return self if snapshot is self.snapshot else Schedulers(snapshot, self.now, *self._versions)

    def review(self, change: Change) -> tuple[list[Review], "Schedulers"]:
        """What every supported scheduler makes of a change, and this cluster's schedulers as they would then be.

        One that the cluster lacks goes by the files alone.
        """
        reviews = []
        proposed = copy(self)
        proposed.installed = []
        for supported, version in zip(_SUPPORTED, self._versions, strict=True):
            installed = self.named(supported.name)
            review = (installed or supported.without_cluster(self.kinds, self.now, version)).review(change)
            reviews.append(review)
            if installed:
                proposed.installed.append(review.proposed)
        if proposed.installed:
            proposed.kinds = proposed.installed[0].kinds
        return reviews, proposed

    def preview(
        self,
        manifests: Sequence[Manifest],
        version: str,
        namespace: str,
        drain: str | None = None,
        submitter_key: str = "",
    ) -> Preview:
        """What would change with these files and this release, and then without the nodes that `drain` selects."""
        nodes = [manifest for manifest in manifests if is_node(manifest)]
        others = [manifest for manifest in manifests if not is_node(manifest)]
        scheduler = self._meant_by(others, version)
        if not nodes and drain is None:
            return scheduler.preview(others, version, namespace)
        change = node_change(self.snapshot, nodes, drain)
        result, after = scheduler.preview_with_nodes(others, version, namespace, change)
        if result.cannot_be_applied:
            return result
        if scheduler is not self.installed[0]:
            _, after = self.installed[0].preview_with_nodes([], "", namespace, change)
        return replace(result, nodes=node_effects(self._layout, after, change, self.now, submitter_key))

    def drain(self, selector: str, submitter_key: str) -> NodeEffects:
        """What draining the nodes with these labels would do, if nothing else changed."""
        change = node_change(self.snapshot, [], selector)
        _, after = self.installed[0].preview_with_nodes([], "", "", change)
        return node_effects(self._layout, after, change, self.now, submitter_key)

    def _meant_by(self, manifests: Sequence[Manifest], version: str) -> Scheduler:
        """The last scheduler that recognises these files or this release, or else the first."""
        recognising = (each for each in reversed(self.installed) if each.recognises(manifests, version))
        return next(recognising, self.installed[0])

    @property
    def configurations(self) -> dict[str, str]:
        """The text of each scheduler's configuration, to start a preview from."""
        return {scheduler.name: scheduler.configuration() for scheduler in self.installed}

    @property
    def record_kinds(self) -> list[str]:
        """The kinds of object in which these schedulers keep their own record of a job."""
        return [kind for scheduler in self.installed for kind in scheduler.record_kinds]

    @property
    def origin(self) -> str:
        """The mark on the copies of any jobs that this cluster sends to others."""
        return next(filter(None, (scheduler.origin() for scheduler in self.installed)), "")
