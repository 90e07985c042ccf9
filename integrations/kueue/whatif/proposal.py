"""Builds the state that a preview is about: the cluster with some manifests applied, perhaps under another release."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace as replace_fields
from typing import Any

from msgspec.structs import replace

from integrations.cluster.errors import QueuesightError
from integrations.cluster.helm import KUEUE_VALUES
from integrations.cluster.manifests import Manifest
from integrations.cluster.objects import FLOW_SCHEMAS, WEBHOOKS, Webhook, WebhookRule
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.jobs.frameworks import FRAMEWORKS, JOB, POD, Framework, Hold
from integrations.kueue.releases import Release, Trait, release_named
from integrations.kueue.setup.config import Settings
from integrations.kueue.setup.install import kueue_webhooks
from integrations.kueue.setup.installers import SetupChange, setup_change
from integrations.kueue.state import State
from integrations.kueue.whatif.deletions import without
from integrations.kueue.whatif.proposed_checks import ProposedChecks, is_about_checks, require_controller
from integrations.kueue.whatif.written import Written, written_in
from integrations.whatif import Note


class Proposal:
    """Builds the changed state, and notes what had to be assumed to make it and what it may lack."""

    def __init__(self, state: State, release: Release | None, namespace: str) -> None:
        """`release` wins over one that a manifest's image names. `namespace` is for manifests that name none."""
        self._state = state
        self._release = release
        self._namespace = namespace
        self._snapshot = state.snapshot
        self._install = state.install
        self._about_checks: list[Manifest] = []
        self.written: list[Written[Any]] = []
        self.setups: list[Manifest] = []  # those that say how Kueue runs
        self.assumptions: list[Note] = []
        self.doubts: list[Note] = []
        if release:
            self._change_settings(release=release)

    @property
    def settings(self) -> Settings:
        return self._install.settings

    def add_all(self, manifests: Sequence[Manifest], *, beside_nodes: bool = False) -> None:
        """Raises QueuesightError if one of the manifests cannot be read, or if none of them can be previewed."""
        skipped = [manifest for manifest in manifests if not self.add(manifest)]
        if skipped and len(skipped) == len(manifests) and not beside_nodes:
            raise skipped[0].fault(
                "it is not a kind that can be previewed. Give Kueue's Configuration, ConfigMap, Deployment or Helm "
                "values, Namespaces, Nodes, queues, cohorts, flavors or admission checks; for a job, use forecast."
            )
        for manifest in skipped:
            self.assumptions.append(Note("not-modelled", {"where": manifest.where, "kind": manifest.kind}))

    def add(self, manifest: Manifest) -> bool:
        """Takes in one manifest, and says whether it is of a modelled kind."""
        if self.add_setup(manifest):
            return True
        written = written_in(manifest, self._namespace)
        if written:
            _require_served_version(self._snapshot, written)
            require_controller(written)
            self.written.append(written)
        if is_about_checks(manifest):
            self._about_checks.append(manifest)
            return True
        return written is not None

    def add_setup(self, manifest: Manifest) -> bool:
        """Takes in a manifest if it says how Kueue runs, and says whether it does."""
        change = setup_change(self._install, manifest)
        if change:
            self._apply_setup(change)
            self.setups.append(manifest)
        return change is not None

    def require_configuration(self) -> None:
        if not self.settings.known:
            raise QueuesightError(f"{self._install.config_fault} Add the configuration to the preview.")

    def deleted_from(self, base: Iterable[Written[Any]], kept: set[tuple[str, str]]) -> list[Written[Any]]:
        """The objects of an earlier tree that the cluster has, and that are not among the identities in `kept`."""
        gone = (each for each in base if each.identity not in kept)
        return [each for each in gone if each.item.metadata.key in self._state.snapshot.source(each.resource).items]

    def state(
        self, base: Sequence[Written[Any]] = (), deleted: Sequence[Written[Any]] = (), *, files_only: bool = False
    ) -> State:
        """The state once all is applied. `base` has the objects as they were last applied, if that is known."""
        objects = [each for each in self.written if each.resource is not api.ADMISSION_CHECKS]
        self._snapshot = _with_objects(self._snapshot, objects, base)
        self._apply_checks(files_only)
        self._snapshot = without(self._snapshot, deleted, self._state.now)
        self._follow_settings(by_helm=any(manifest.kind == KUEUE_VALUES for manifest in self.setups))
        return State(self._snapshot, self._state.now, self._install)

    def _apply_setup(self, change: SetupChange) -> None:
        self.assumptions += change.assumptions
        self.doubts += change.doubts
        if change.configuration:
            config, document = change.configuration
            self._install = replace_fields(self._install, config_document=document, config_fault="", config_map=None)
            self._change_settings(config=config, known=True)
        if change.flag_gates is not None:
            self._change_settings(flag_gates=change.flag_gates)
        if change.image_tag and not self._release:
            self._take_release_from(change.image_tag)

    def _take_release_from(self, tag: str) -> None:
        if release := release_named(tag):
            self._change_settings(release=release)
        else:
            self.assumptions.append(Note("release-kept", {"tag": tag, "release": str(self._install.settings.release)}))

    def _change_settings(self, **changes: Any) -> None:
        self._install = replace_fields(self._install, settings=replace_fields(self._install.settings, **changes))

    def _apply_checks(self, files_only: bool) -> None:
        checks = ProposedChecks(self._snapshot, self._about_checks, files_only=files_only)
        self._snapshot = checks.applied()
        self.assumptions += checks.assumptions
        self.doubts += checks.doubts

    def _follow_settings(self, *, by_helm: bool) -> None:
        """Makes the changes to objects that follow from new settings."""
        before = self._state
        settings = self._install.settings
        if settings.config.resources != before.settings.config.resources:  # Kueue's own totals follow the old rules
            workloads = (
                replace(workload, status=replace(workload.status, resource_requests=()))
                for workload in self._snapshot.items(api.WORKLOADS)
            )
            self._snapshot = self._snapshot.with_items(api.WORKLOADS, workloads)
        webhooks_given = self._snapshot.source(WEBHOOKS) is not before.snapshot.source(WEBHOOKS)
        if settings != before.settings and not webhooks_given:
            installer = _Installer(before, settings, self.assumptions, by_helm=by_helm)
            self._snapshot = installer.with_webhooks(self._snapshot)


def _require_served_version(snapshot: Snapshot, written: Written[Any]) -> None:
    served = snapshot.source(FLOW_SCHEMAS).version
    version = written.manifest.data["apiVersion"].rpartition("/")[2]
    if written.resource is FLOW_SCHEMAS and served and version != served:
        raise written.manifest.fault(
            f"apiVersion is {version}, but this cluster serves {served}. The change came with Kubernetes 1.29."
        )


def _with_objects(snapshot: Snapshot, written: Sequence[Written[Any]], base: Sequence[Written[Any]]) -> Snapshot:
    """Applies objects as kubectl would: the spec is replaced, and labels are added to those that the object has.

    A label that was in the base goes, unless it is written again.
    """
    last_labels = {each.identity: each.item.metadata.labels for each in base}
    by_resource = defaultdict(list)
    for each in written:
        by_resource[each.resource].append(each)
    for resource, alike in by_resource.items():
        live_items = snapshot.source(resource).items
        items = dict(live_items)
        for each in alike:
            item = each.item
            if live := live_items.get(item.metadata.key):
                dropped = last_labels.get(each.identity, {})
                labels = {key: value for key, value in live.metadata.labels.items() if key not in dropped}
                item = replace(item, metadata=replace(live.metadata, labels=labels | item.metadata.labels))
            items[item.metadata.key] = item
        snapshot = snapshot.with_keyed(resource, items)
    return snapshot


class _Installer:
    """Changes Kueue's webhooks as Helm or a release's manifests would. Kueue itself never changes their reach."""

    def __init__(self, state: State, settings: Settings, assumptions: list[Note], *, by_helm: bool) -> None:
        self._old = state.settings
        self._new = settings
        self._assumptions = assumptions
        self._hooks = kueue_webhooks(state.snapshot)
        manager = state.install.manager
        installed_by = manager.metadata.labels.get("app.kubernetes.io/managed-by") if manager else None
        self._is_helm = by_helm or installed_by == "Helm"
        self._selector = settings.config.managed_jobs_namespace_selector
        self._follows_selector = self._is_helm and self._selector != self._old.config.managed_jobs_namespace_selector
        spares_system = Trait.WEBHOOKS_SPARE_SYSTEM
        self._newly_spares_system = settings.has(spares_system) and not self._old.has(spares_system)

    def with_webhooks(self, snapshot: Snapshot) -> Snapshot:
        """A copy of the snapshot with Kueue's webhooks as the change would leave them."""
        updated: dict[str, Webhook] = {}
        for framework in FRAMEWORKS:
            if hook := self._hook_for(framework) or self._added_hook(framework):
                updated[hook.name] = self._with_new_reach(hook)
        self._assumptions.append(self._assumed_reach())
        configurations = []
        for configuration in snapshot.items(WEBHOOKS):
            if self._hooks and self._hooks[0] in configuration.webhooks:
                by_name = {hook.name: hook for hook in configuration.webhooks} | updated
                configuration = replace(configuration, webhooks=tuple(by_name.values()))
            configurations.append(configuration)
        return snapshot.with_items(WEBHOOKS, configurations)

    def _hook_for(self, framework: Framework) -> Webhook | None:
        """The webhook that now sees new objects of this kind."""
        resource = framework.resource
        for hook in self._hooks:
            if any(rule.covers("CREATE", resource.group, resource.plural) for rule in hook.rules):
                return hook
        return None

    def _added_hook(self, framework: Framework) -> Webhook | None:
        """A webhook for a kind that the change turns on, copied from that of Jobs or of pods."""
        if self._old.enables(framework) or not self._new.enables(framework):
            return None
        similar = JOB if framework.hold is Hold.SUSPEND else POD
        example = self._hook_for(similar) or self._hook_for(JOB)
        if example is None:
            return None
        resource = framework.resource
        self._assumptions.append(Note("webhook-added", {"kind": resource.kind}))
        rule = WebhookRule(("CREATE",), (resource.group,), (resource.plural,))
        return replace(example, name=f"m{resource.kind.lower()}.kb.io", rules=(rule,))

    def _with_new_reach(self, hook: Webhook) -> Webhook:
        """The webhook with the namespace selector that the change would give it."""
        reaches_everywhere = not hook.namespace_selector.requirements
        if not (self._follows_selector or (self._newly_spares_system and reaches_everywhere)):
            return hook
        if self._is_helm and self._selector is not None:
            return replace(hook, namespace_selector=self._selector)
        return replace(hook, namespace_selector=self._new.spares_system)

    def _assumed_reach(self) -> Note:
        """Which namespaces the webhooks are assumed to see after the change."""
        if self._follows_selector:
            return Note("webhooks-follow-selector")
        if self._newly_spares_system:
            return Note("webhooks-spare-system")
        return Note("webhooks-kept")
