"""What would change under another queues.yaml, other settings or another release."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as replace_fields

from msgspec.structs import replace

from integrations.cluster.change_files import QUEUE_FILE
from integrations.cluster.errors import QueuesightError
from integrations.cluster.helm import YUNIKORN_VALUES
from integrations.cluster.manifests import Manifest
from integrations.cluster.objects import NAMESPACES, Namespace
from integrations.cluster.pods import Pod
from integrations.cluster.snapshot import Snapshot
from integrations.new_findings import new_findings
from integrations.report import Finding, Ref
from integrations.whatif import CauseChange, CellChange, Move, Note, Preview
from integrations.yunikorn import api, findings
from integrations.yunikorn.analysis import Model
from integrations.yunikorn.api import INTEGRATIONS
from integrations.yunikorn.config import BUILT_IN, File, Partition, parse_file
from integrations.yunikorn.coverage import matrix
from integrations.yunikorn.placements import decided, described, request_of
from integrations.yunikorn.playout import outcomes, restarts_for
from integrations.yunikorn.reading import home_of
from integrations.yunikorn.releases import Release, Trait
from integrations.yunikorn.rule_uses import rule_uses
from integrations.yunikorn.settings import Settings, flattened
from integrations.yunikorn.state import App, State
from integrations.yunikorn.validation import refusals


def is_yunikorn_manifest(manifest: Manifest) -> bool:
    """Whether a manifest is a queues.yaml, YuniKorn's Helm values, or one of the ConfigMaps that it reads."""
    if manifest.kind in (QUEUE_FILE, YUNIKORN_VALUES):
        return True
    meta = manifest.data.get("metadata")
    if manifest.kind != "ConfigMap" or not isinstance(meta, dict):
        return False
    return any(meta.get("name") == source.part for source in api.CONFIG_MAPS)


def is_namespace(manifest: Manifest) -> bool:
    return (manifest.kind, manifest.group) == (NAMESPACES.kind, "")


def preview(before: Model, manifests: Sequence[Manifest], release: Release | None) -> tuple[Preview, Model]:
    """Compares the cluster with what it would be after these manifests were applied, and gives the model of that."""
    proposal = _Proposal(before.state, release or before.state.release)
    state = proposal.state_with(manifests)
    after = Model(state)
    old_outcomes = outcomes(before)
    new_outcomes = outcomes(after)
    starts = []
    causes = []
    for key, new_blocker in new_outcomes.items():
        old_blocker = old_outcomes.get(key)
        if old_blocker is None:
            continue
        owner, _ = state.owners_and_pods[key]
        if new_blocker is None:
            starts.append(owner.ref)
        elif new_blocker.cause != old_blocker.cause:
            causes.append(CauseChange(owner.ref, old_blocker.cause, new_blocker.cause))
    moves = sorted(_moves(before, after), key=lambda move: (move.before.namespace, move.before.name))
    release_doubts = _release_doubts(state.release)
    result = Preview(
        release=str(state.release),
        integrations=INTEGRATIONS,
        refusals=(*refusals(state.config, state.release), *proposal.refusals_elsewhere),
        cells=tuple(_cell_changes(before, after)),
        starts=tuple(sorted(starts)),
        causes=tuple(causes),
        findings=_new_findings(before, after),
        assumptions=(*proposal.assumptions, *_assumed_in_comparing(before.state, state, moves)),
        scheduler=api.NAME,
        moves=tuple(moves),
        release_modelled=not release_doubts,
        doubts=(*release_doubts, *proposal.doubts),
    )
    if state.release.version == before.state.release.version:
        return result, after
    return replace(result, steps=_upgrade_steps(result)), after


def _upgrade_steps(result: Preview) -> tuple[Note, ...]:
    return (
        Note("read-notes", {"releases": [result.release, "any release in between"]}),
        *result.preparations(),
        Note("install", {"scheduler": result.scheduler, "release": result.release}),
        Note("check-health"),
    )


def _release_doubts(release: Release) -> list[Note]:
    """Says so if the rules are those of another release than the one that is previewed."""
    facts = {"release": str(release)}
    if not release.known:
        return [Note("release-guessed", facts)]
    if release.is_newer:
        return [Note("release-newer", facts)]
    return [] if release.is_covered else [Note("release-older", facts)]


class _Proposal:
    """Builds the state that a preview is about, and notes what had to be assumed to make it."""

    def __init__(self, state: State, release: Release) -> None:
        self._state = state
        self._release = release
        self._snapshot = state.snapshot
        self._settings = state.settings
        self._config: Partition | None = None  # until a manifest gives one
        self.refusals_elsewhere: list[str] = []  # in partitions other than the default one
        self.assumptions: list[Note] = []
        self.doubts: list[Note] = []

    def state_with(self, manifests: Sequence[Manifest]) -> State:
        """The state once these manifests are applied. Raises QueuesightError if none of them can be previewed."""
        state = self._state
        skipped = []
        for manifest in manifests:
            if manifest.kind == QUEUE_FILE:
                self._take(parse_file(manifest.data["content"], manifest.where))
            elif manifest.kind == YUNIKORN_VALUES:
                self.assumptions.append(Note("values-replace-defaults"))
                self._replace_config_map(defaults_in(manifest))
            elif is_yunikorn_manifest(manifest):
                self._replace_config_map(manifest)
            elif is_namespace(manifest):
                self._snapshot = _with_namespace(self._snapshot, manifest.named(None).decode(Namespace))
            else:
                skipped.append(manifest)
        if skipped and len(skipped) == len(manifests):
            raise _cannot_preview(skipped[0])
        if not (self._config or state.known_config):
            raise QueuesightError(f"{state.written} Add queues.yaml to the preview.")
        for manifest in skipped:
            self.assumptions.append(Note("not-modelled", {"where": manifest.where, "kind": manifest.kind}))
        plugin = self._settings.plugin and self._release.has(Trait.PLUGIN_MODE)
        settings = replace_fields(self._settings, release=self._release, plugin=plugin)
        install = replace_fields(state.install, settings=settings)
        return replace_fields(state, snapshot=self._snapshot, install=install, supposed=self._config)

    def _take(self, file: File) -> None:
        """Pods use only the default partition, but a fault in any other spoils the whole file."""
        self._config = file.default
        others = [partition for partition in file.partitions if partition is not file.default]
        self.refusals_elsewhere = [
            f"In the partition {other.name}: {fault}" for other in others for fault in refusals(other, self._release)
        ]

    def _replace_config_map(self, manifest: Manifest) -> None:
        """Puts the manifest in place of one of the ConfigMaps, and reads the settings and the queues again."""
        config_map = manifest.named(None).decode(api.ConfigMap)
        replaced = next(source for source in api.CONFIG_MAPS if source.part == config_map.metadata.name)
        self._snapshot = self._snapshot.with_items(replaced, [config_map])
        config_maps = [item for source in api.CONFIG_MAPS for item in self._snapshot.items(source)]
        values, _, faults = flattened(config_maps, self._release)
        if faults:
            raise manifest.fault(next(iter(faults.values())))
        self.doubts += _overridden(config_map, values)
        self._settings = Settings(self._release, values, self._settings.plugin)
        key = self._settings.queues_key
        text = values.get(key)
        self._take(parse_file(text, f"{manifest.where}: {key}") if text else File((BUILT_IN,)))
        old_settings = self._state.settings
        if not text and old_settings.values.get(old_settings.queues_key):
            self.assumptions.append(Note("config-map-replaced", {"key": key}))
        home = home_of(self._snapshot)
        if manifest.data["metadata"].get("namespace", home) != home:
            self.assumptions.append(Note("config-map-moved", {"namespace": home}))


def _overridden(config_map: api.ConfigMap, in_force: Mapping[str, str]) -> list[Note]:
    """Names the keys of a ConfigMap to which the other ConfigMap gives another value, which wins."""
    keys = [key for key, value in config_map.data.items() if in_force[key] != value]
    return [Note("overridden", {"keys": keys})] if keys else []


def defaults_in(values: Manifest) -> Manifest:
    """The ConfigMap that YuniKorn's chart makes of its values. It writes each as text, whatever its type."""
    defaults = values.data["values"].get("yunikornDefaults") or {}
    if not isinstance(defaults, dict) or any(isinstance(value, dict | list) for value in defaults.values()):
        raise values.fault("yunikornDefaults must give each key a text. Write queues.yaml after a |.")
    data = {key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in defaults.items()}
    meta = {"name": api.CONFIG_MAPS[0].part}
    return Manifest(values.where, {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data})


def _cannot_preview(manifest: Manifest) -> QueuesightError:
    """The error for a manifest that YuniKorn's preview cannot use."""
    is_misnamed = manifest.kind == "ConfigMap"
    problem = "its name is not one that YuniKorn reads" if is_misnamed else "it is not a kind that can be previewed"
    return manifest.fault(
        f"{problem}. Give a queues.yaml, the ConfigMap yunikorn-configs or yunikorn-defaults, Helm values, "
        "or Namespaces; for a job, use forecast."
    )


def _with_namespace(snapshot: Snapshot, namespace: Namespace) -> Snapshot:
    """Applies a Namespace as kubectl would: its labels and annotations are added to those that it has."""
    new = namespace.metadata
    old = (snapshot.get(NAMESPACES, new.name) or namespace).metadata
    merged = replace(old, labels=old.labels | new.labels, annotations=old.annotations | new.annotations)
    return snapshot.with_object(NAMESPACES, Namespace(merged))


def _assumed_in_comparing(before: State, after: State, moves: list[Move]) -> Iterator[Note]:
    """What the comparison of the two states assumes."""
    if moves:
        yield Note("resubmitted")
    if any(move.before.injected and move.before.owner.kind == "Pod" for move in moves):
        yield Note("label-injected")
    if stale := restarts_for(before, after):
        yield Note("restarted", {"queues": list(stale)})
    if after.unread:
        yield Note("scheduler-unread")


def _new_findings(before: Model, after: Model) -> tuple[Finding, ...]:
    """What would newly be found in the setup. That the proposed queues are not the running ones goes without saying."""
    raised = (
        *findings.installation_findings(after.state, after.admission),
        *findings.configuration_findings(after.state, rule_uses(after.state, after.admission, [])),
    )
    return new_findings(before.report.findings, (finding for finding in raised if finding.code != "queues-not-loaded"))


def _moves(before: Model, after: Model) -> Iterator[Move]:
    """The pods that the change would send to another queue, were they submitted again."""
    for app in before.state.apps:
        founder = before.placements.founders(app)[0]
        if not _leaves_yunikorn(before, after, founder):  # the change in coverage says that
            yield from _moves_of_application(before, after, app, founder)


def _leaves_yunikorn(before: Model, after: Model, pod: Pod) -> bool:
    """Whether new pods of this pod's owner may go to YuniKorn now, and would go to another scheduler."""
    templates = [role.template for role in before.state.owner_of(pod).templates if role.path]
    if not templates:
        return False
    names_scheduler = any(template.spec.scheduler_name == api.SCHEDULER_NAME for template in templates)

    def is_ignored(model: Model) -> bool:
        return model.admission.judge(pod.metadata, names_scheduler=names_scheduler).verdict == "ignored"

    return not is_ignored(before) and is_ignored(after)


def _moves_of_application(before: Model, after: Model, app: App, founder: Pod) -> Iterator[Move]:
    """Runs the new rules for the pod that started an application. Its other pods follow that one."""
    written = before.placements.as_written(founder)
    person = before.placements.person_of(app, founder)
    admitted = after.state.settings.labelled(written) if after.admission.fills_in(written) else written
    outcome = after.placements.placer.place(request_of(after.state, admitted, person))
    outcome_today = before.placements.placer.place(request_of(before.state, founder.metadata, person))
    if outcome.queue in (app.queue, outcome_today.queue):
        return  # a move that today's rules would make anyway is no effect of the change
    for pod in app.pods:
        if pod.ended and not app.rejected:
            continue
        old = before.placements.by_uid[pod.metadata.uid]
        renamed = replace(written, name=old.name, namespace=old.namespace)
        new = decided(described(after.state, renamed, admitted, old.owner, app.id, person), outcome, observed=False)
        follows = Ref(written.namespace, "Pod", written.name) if old.follows and pod is not founder else None
        yield Move(old, replace(new, follows=follows))


def _cell_changes(before: Model, after: Model) -> Iterator[CellChange]:
    """The kinds of pod, by namespace, that get another verdict."""
    old_cells = {row.namespace: row.cells for row in before.report.coverage}
    for row in matrix(after.state, after.admission):
        for old, new in zip(old_cells.get(row.namespace, ()), row.cells, strict=False):
            if (old.labelled.verdict, old.unlabelled.verdict) != (new.labelled.verdict, new.unlabelled.verdict):
                yield CellChange(
                    namespace=row.namespace, platform=row.namespace == "kube-system", before=old, after=new
                )
