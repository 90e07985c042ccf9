"""Words for what a previewed change would do, what the preview assumes, and what it cannot tell."""

from typing import NamedTuple

from dashboard.records.scope import EVERYTHING
from dashboard.wording.caveats import caveat_words
from dashboard.wording.findings import worded_finding
from dashboard.wording.names import job_name, name_list, named, with_names
from dashboard.wording.terms import terms_of
from integrations.remarks import errors_among
from integrations.report import Judgement
from integrations.units import counted, listing
from integrations.whatif import Move, Note, Preview, Suspension

_ASSUMPTIONS = {
    "not-modelled": "{where} ({kind}) changes nothing that is modelled.",
    "values-kept": "What the Helm values leave out stays as it is now, as with helm upgrade --reuse-values.",
    "release-kept": "The image tag {tag} names no release, so the release stays {release}.",
    "operator-release": "The operator stays at its version, and so Kueue at its release.",
    "webhook-added": "{kind} gets a webhook with the same reach as the others.",
    "webhooks-follow-selector": (
        "The change is made by helm upgrade, which gives the webhooks the same namespace selector."
    ),
    "webhooks-spare-system": "The webhooks spare kube-system and Kueue's namespace, as this release ships them.",
    "webhooks-kept": "The webhooks keep the reach that they have now.",
    "check-made-active": "The controller {controller} is running, and marks the AdmissionCheck {check} Active.",
    "check-config-exists": "The ProvisioningRequestConfig {config}, which the AdmissionCheck {check} names, exists.",
    "provisioning-served": "The cluster has the ProvisioningRequest CRD, which the AdmissionCheck {check} needs.",
    "suspended-not-queued": "The suspended jobs take no quota from others. Those that name a queue will ask for some.",
    "drained-as-cordoned": "For who would start, the drained nodes are only cordoned, and no job has moved yet.",
    # Under YuniKorn.
    "config-map-replaced": "The ConfigMap is replaced whole. With no {key}, the default runs.",
    "config-map-moved": "The ConfigMap is put in the namespace {namespace}. YuniKorn reads it nowhere else.",
    "values-replace-defaults": "helm upgrade makes yunikornDefaults the whole of the ConfigMap yunikorn-defaults.",
    "resubmitted": "Each pod is submitted again. Until then an application stays in the queue that it has.",
    "label-injected": "A bare pod whose label is the injected queue did not ask for that queue itself.",
    "restarted": "The scheduler is restarted. Until then it keeps the maxapplications of {queues}.",
    "scheduler-unread": "The scheduler could not be read, so nothing is said of which jobs would start.",
}
_DOUBTS = {
    "release-newer": (
        "{release} is newer than the releases that Queuesight models, so the rules of the nearest are used. "
        "Whatever it changes or removes is missing here: read its release notes."
    ),
    "release-unreleased": (
        "The rules for {release} were read from Kueue's main branch before it was released, and it may differ from "
        "them: read its release notes."
    ),
    "release-older": "{release} is older than the releases that Queuesight models, so the oldest's rules are used.",
    "release-guessed": "The cluster's release could not be told, so {release} is assumed. Name it with --to-version.",
    "gates-not-modelled": "What these feature gates do is not modelled, nor whether the release has them: {names}.",
    "gates-unchecked": "Check that the release has these feature gates, or it will not start: {names}.",
    "fields-not-modelled": "What these fields do is not modelled, or they are misspelt: {names}.",
    "fields-not-read": "These fields of {where} are not read, so what they change is missing here: {fields}.",
    "provisioning-absent": (
        "The AdmissionCheck {check} needs the ProvisioningRequest CRD, which this cluster lacks. Install a cluster "
        "autoscaler that has it, and restart Kueue, first. Until then every ClusterQueue that uses the check is "
        "inactive. The rest of this preview takes that as done."
    ),
    "check-bad-parameters": (
        "The AdmissionCheck {check} would not be Active: its parameters must name a ProvisioningRequestConfig, "
        "with that kind and the apiGroup kueue.x-k8s.io."
    ),
    "nodes-as-now": "Which jobs would start is worked out on the nodes as they are now.",
    "job-caveat": "Whether {jobs} would start is not certain. {caveat}",
    "overridden": "The ConfigMap yunikorn-configs wins over yunikorn-defaults, so the change to {keys} has no effect.",
}


def assumption_words(preview: Preview) -> list[str]:
    """A sentence for each thing that the preview takes for granted."""
    return [filled(_ASSUMPTIONS[note.code], note) for note in preview.assumptions]


def doubt_words(preview: Preview) -> list[str]:
    """A sentence or two for each reason why the change may not do just what the preview says."""
    return [filled(_DOUBTS[note.code], note) for note in preview.doubts]


def filled(template: str, note: Note) -> str:
    """Puts a note's facts into its sentence. A list is written out, and a caveat's code is put into words."""
    facts = {name: name_list(fact) if isinstance(fact, list) else fact for name, fact in note.facts.items()}
    facts = with_names(facts, dict.fromkeys(("tag", "controller", "check", "config", "namespace"), named))
    if "caveat" in facts:
        facts["caveat"] = caveat_words(facts["caveat"], EVERYTHING)
    return template.format_map(facts)


def lead_words(preview: Preview) -> str:
    """The worst new finding or harm to jobs, if it is worse than what the verdict says, and so should come first."""
    if preview.is_harmful:
        return ""
    if preview.findings and preview.findings[0].severity != "note":
        return worded_finding(preview.findings[0]).summary
    if blocked := [job_name(change.ref) for change in preview.causes if change.is_blocked]:
        return f"Waiting would no longer start {counted(len(blocked), 'job')}: {listing(blocked)}."
    if preempted := list(map(job_name, preview.preempted)):
        return f"{counted(len(preempted), 'job')} would be preempted: {listing(preempted)}."
    return ""


def verdict_words(preview: Preview) -> str:
    """Says whether the scheduler would accept a configuration, with what it would stop and how many services hold."""
    scheduler = f"{preview.scheduler} {preview.release}"
    if preview.cannot_be_applied:
        return (
            f"This cannot be applied: the API server, with {scheduler}, would refuse it. Its effect is not worked out."
        )
    if preview.refusals:
        return f"{scheduler} would {terms_of(preview.scheduler).refusal}."
    harms = []
    if preview.suspended:
        harms.append(f"suspend {counted(len(preview.suspended), 'running job')}")
    if preview.platform_services_held:
        harms.append(f"hold {counted(preview.platform_services_held, 'platform service')}")
    if preview.accepted is None:
        unknown = f"Whether {scheduler} would accept this configuration is not known."
        return f"{unknown} If it does, it would {listing(harms)}." if harms else unknown
    accepts = f"{scheduler} would accept this configuration"
    return f"{accepts}, but would then {listing(harms)}." if harms else f"{accepts}."


def unplaced_refusals(preview: Preview) -> tuple[str, ...]:
    """The scheduler's reasons for not running, unless the problems in the file give them, each with its line."""
    return () if errors_among(preview.remarks) else preview.refusals


def starts_words(preview: Preview) -> str:
    """Says how many jobs a previewed change would suspend, start and preempt."""
    suspended = f"{counted(len(preview.suspended), 'running job')} would be suspended. " if preview.suspended else ""
    if preview.cut_short:
        return (
            f"{suspended}Which jobs would start or be preempted is not known: "
            "so many move that the model ran out of time."
        )
    starts = f"{counted(len(preview.starts), 'job')} would {'get quota' if preview.await_checks else 'start'}"
    if preview.suspended and not preview.preempted:
        return f"{suspended}{starts}."
    return f"{suspended}{starts}, and {len(preview.preempted)} would be preempted."


def no_change_words(preview: Preview) -> str:
    """What is said when the preview finds no change."""
    if preview.doubts:
        return "The model finds no change, but that is no all-clear."
    if preview.nodes:
        return "No verdict would change, and the queues would admit or preempt no job."
    if preview.findings:
        return "Apart from the new findings, no verdict would change, and no job would start or be preempted."
    return "No verdict would change, and no job would start or be preempted."


def suspension_words(suspension: Suspension) -> str:
    """What becomes of a running job once it is suspended."""
    if suspension.local_queue:
        return f"It waits for quota in the LocalQueue {named(suspension.local_queue)}, and its pods start afresh."
    return "It names no queue, so it stays suspended until it is given one."


class ChangeGroup(NamedTuple):
    """Namespaces in which a previewed change does the same to new objects of the same kinds."""

    namespaces: list[str]
    kinds: tuple[str, ...]
    sides: tuple[str, str]  # how the verdict changes with a queue label, and without
    platform: bool


def grouped_changes(preview: Preview) -> list[ChangeGroup]:
    """The changed cells of installed kinds, with alike kinds and then alike namespaces together."""
    alike_kinds: dict[tuple[str, bool, tuple[str, str]], list[str]] = {}
    for change in preview.cells:
        if not change.after.installed:
            continue
        with_label = _verdict_change(change.before.labelled, change.after.labelled)
        without_label = _verdict_change(change.before.unlabelled, change.after.unlabelled)
        kind = preview.integrations[change.after.integration]
        alike_kinds.setdefault((change.namespace, change.platform, (with_label, without_label)), []).append(kind)
    groups: dict[tuple[object, ...], ChangeGroup] = {}
    for (namespace, platform, sides), kinds in alike_kinds.items():
        empty = ChangeGroup(namespaces=[], kinds=tuple(kinds), sides=sides, platform=platform)
        group = groups.setdefault((empty.kinds, sides, platform), empty)
        group.namespaces.append(namespace)
    return list(groups.values())


def _verdict_change(before: Judgement, after: Judgement) -> str:
    return f"stays {after.verdict}" if before.verdict == after.verdict else f"{before.verdict} → {after.verdict}"


class MoveGroup(NamedTuple):
    """The pods of one object that would move between the same two queues."""

    first: Move
    pods: int


def grouped_moves(preview: Preview) -> list[MoveGroup]:
    alike: dict[tuple[object, ...], list[Move]] = {}
    for move in preview.moves:
        alike.setdefault((move.before.owner, move.before.queue, move.after.queue), []).append(move)
    return [MoveGroup(moves[0], len(moves)) for moves in alike.values()]
