"""Words for whether a scheduler manages an object: the verdicts, and the rules that decide them."""

from collections.abc import Iterable

from integrations.report import Cell, Judgement

VERDICTS = {
    "managed": "Is queued, and held until there is quota for it.",
    "ignored": "Runs at once, outside quota.",
    "stranded": "Held by the webhook but skipped by the controller: it will never start.",
    "leaking": "Takes quota, yet its pods run without admission.",
    "unknown": "Something that decides it could not be read.",
}

_LEFT_SUSPENDED = "Kueue does not manage it, so will never resume it. Have it queued, or set suspend to false."

RULES = {
    "on": "The integration is listed in integrations.frameworks.",
    "off": "The integration is not listed in integrations.frameworks.",
    "not-in-release": "This Kueue release has no integration for the kind.",
    "not-an-integration": "Kueue has no integration for this kind, so judges its pods or jobs one by one.",
    "external": "It is an external framework: its own controller must hold it and make its Workload.",
    "webhook": "Kueue's webhook for the kind reaches this namespace.",
    "no-webhook": "Kueue's webhook for the kind does not reach this namespace, so nothing holds it when it is created.",
    "queue": "It names a queue.",
    "default-queue": "It names no queue, so it is given the LocalQueue named default.",
    "no-queue": "It names no queue, none is given by default, and manageJobsWithoutQueueName is off.",
    "manages-all": "manageJobsWithoutQueueName is on.",
    "selected": "The namespace matches managedJobsNamespaceSelector.",
    "not-selected": "The namespace does not match managedJobsNamespaceSelector.",
    "controller-skips": (
        "The namespace does not match managedJobsNamespaceSelector, so the controller skips it even with a queue."
    ),
    "queue-overrides-selector": (
        "The namespace does not match managedJobsNamespaceSelector, but in this release a queue overrides that."
    ),
    "starts-first": "It starts briefly; then the controller suspends it and queues it.",
    "no-queue-to-join": "It has no queue to join, so it waits until it is given one.",
    "judged-as-pods": "Its pod template is not marked, so each pod is judged by its own labels.",
    "queue-copied": "This release only copies its queue to the pod template, so each pod is judged as a plain pod.",
    "left-to-owner": "Its pod template is not marked, and the pod webhook leaves the pods of such an owner alone.",
    "pods-captured": "The pods that it creates are held one by one, by the pod integration.",
    "parts-queued": (
        "Kueue does not manage the object itself, but takes what it makes, such as its pods, one by one. Each is held "
        "until there is quota for it alone, so some may run while others wait."
    ),
    "parts-judged": "Kueue does not manage the object itself, so judges what it makes, such as its pods, one by one.",
    "label-on-parts": "What it makes, such as its pods, names a queue, but Kueue does not take that here.",
    "other-parts-ignored": "Those of its pods that name no queue start at once, outside quota.",
    "pod-on": "The pod integration is on.",
    "pod-implicit": "The pod integration is on only implicitly, for Deployments, StatefulSets and LeaderWorkerSets.",
    "pod-off": "The pod integration is off.",
    "pod-webhook": "Kueue's pod webhook reaches this namespace.",
    "no-pod-webhook": "Kueue's pod webhook does not reach this namespace, so pods are not gated.",
    "pod-not-selected": (
        "The namespace does not match managedJobsNamespaceSelector, so pods are left alone even with a queue."
    ),
    "pod-options": "A selector in integrations.podOptions excludes it.",
    "implicit-pod-skips": "The pod webhook gates it, but the controller takes only pods of a managed parent.",
    "marked": "Its pod template is marked, so each pod is gated.",
    "own-workload": "Its controller makes a Workload whatever the webhooks did.",
    "stays-gated": "Once admitted it holds quota, but its pods stay gated: the pod controller skips this namespace.",
    "never-gated": "Its pods are never gated, so they do not wait for admission.",
    "existing-ray-cluster": "It runs on an existing RayCluster, which Kueue leaves to that cluster's quota.",
    "has-workload": "It has a Workload.",
    "children-have-workloads": "What it created has Workloads.",
    "no-workload": "It has no Workload.",
    "workload-due": "Kueue's controller should make its Workload.",
    "held": "It is suspended, or its pods are gated.",
    "suspended": "It is not queued, and its own spec suspends it, so it does not run.",
    "skipped": "No controller of Kueue's looks at it.",
    "no-longer-reconciled": "Kueue's controller no longer looks at it.",
    "ungated": "Its pods were not gated when they were created, and are never adopted later.",
    "pod-label": "It carries Kueue's managed label.",
    "object-unread": "The object itself could not be read.",
    "config-unknown": "Kueue's configuration could not be read.",
    "unknown-selected": "The namespace's labels could not be read.",
    "unknown-pod-options": "The namespace's labels could not be read, and podOptions depends on them.",
    "unknown-default-queue": "LocalQueues could not be read, so there may be one named default.",
    "unknown-webhook": (
        "Whether the kind's webhook is called is unknown: it could not be read, or has a match condition."
    ),
    "unknown-pod-webhook": (
        "Whether the pod webhook is called is unknown: it could not be read, or has a match condition."
    ),
    "processed": "YuniKorn's admission controller hands every new pod in this namespace to YuniKorn.",
    "annotated-on": "The namespace's annotation namespace.enableYuniKorn is true, which wins over any list.",
    "annotated-off": "The namespace's annotation namespace.enableYuniKorn is not true, which wins over any list.",
    "not-processed": "The namespace does not match YuniKorn's processNamespaces.",
    "bypassed": "The namespace matches YuniKorn's bypassNamespaces.",
    "no-admission": "YuniKorn has no admission webhook here, so nothing hands pods to it.",
    "admission-not-called": "The selector of YuniKorn's webhook leaves this namespace out.",
    "admission-down": "YuniKorn's admission controller is not running, so nothing hands pods to it.",
    "unknown-admission": "Whether YuniKorn's admission controller takes this namespace could not be told.",
    "own-pod": "YuniKorn's admission controller passes over a pod with these labels.",
    "names-scheduler": "The pod itself sets schedulerName to yunikorn.",
    "plugin-ignores": "In plugin mode, YuniKorn queues only pods with an application id and no mark to ignore.",
    "not-labelled": "The namespace is on a no-label list, but YuniKorn still schedules its pods.",
    "asks-for-queue": "It asks for a queue, which counts only if the placement rules honour that.",
    "queue-injected": "It names no queue, so this release fills one in before the placement rules run.",
    "placed-by-rules": "It names no queue, so the placement rules choose one.",
    "also-kueue": "Kueue has queues in this namespace too, so a job may have to pass both quotas.",
    "left-to-yunikorn": "Kueue ignores it, but YuniKorn schedules its pods, and holds them to its own quota.",
    "scheduled-here": "YuniKorn schedules its pods.",
    "predates-admission": "Its pods are older than YuniKorn's webhook, and keep their scheduler until recreated.",
    "missed-admission": (
        "Its pods have another scheduler all the same: the admission controller was down, or set otherwise, when "
        "they were made."
    ),
    "other-scheduler": "It names a YuniKorn queue, but another scheduler has its pods.",
    **{f"new-would-be-{verdict}": f"If it were created now, it would be {verdict}." for verdict in VERDICTS},
}

# Rules that qualify a verdict enough to be flagged beside it.
_SURPRISES = (
    "starts-first",
    "no-queue-to-join",
    "pods-captured",
    "parts-queued",
    "label-on-parts",
    "other-parts-ignored",
    "stays-gated",
    "never-gated",
    "no-longer-reconciled",
    "also-kueue",
    "left-to-yunikorn",
)
# The rules that decide that an object is managed, and those that decide any other verdict. The weightiest is first.
_DECIDE_TO_MANAGE = (
    "left-to-yunikorn",
    "parts-queued",
    "queue",
    "default-queue",
    "manages-all",
    "names-scheduler",
    "annotated-on",
    "processed",
)
_DECIDE_OTHERWISE = (
    "suspended",
    "off",
    "not-in-release",
    "controller-skips",
    "implicit-pod-skips",
    "no-queue",
    "not-selected",
    "no-webhook",
)


def verdict_sentence(judgement: Judgement) -> str:
    """What a verdict means for one object."""
    return _LEFT_SUSPENDED if "suspended" in judgement.rules else VERDICTS[judgement.verdict]


def rule_words(judgement: Judgement) -> list[str]:
    return [RULES[code] for code in judgement.rules]


def surprise(judgement: Judgement) -> str:
    """What a reader would not expect from the verdict alone. Usually empty."""
    return " ".join(RULES[code] for code in judgement.rules if code in _SURPRISES)


def deciding_rule(judgement: Judgement) -> str:
    """The rule that settled a verdict. It is the one to show where there is room for no more."""
    if not judgement.rules:
        return VERDICTS[judgement.verdict]
    weighty: tuple[str, ...] = _DECIDE_TO_MANAGE if judgement.verdict == "managed" else _DECIDE_OTHERWISE
    if judgement.verdict == "unknown":
        weighty = tuple(code for code in judgement.rules if "unknown" in code)
    return RULES[next((code for code in weighty if code in judgement.rules), judgement.rules[-1])]


def tenant_words(cells: Iterable[Cell]) -> str:
    """Sums up a namespace's cells, for someone who just wants to submit a job."""
    installed = [cell for cell in cells if cell.installed]
    ordinary = [cell for cell in installed if not _names_scheduler(cell)]
    if any("also-kueue" in cell.unlabelled.rules for cell in ordinary):
        return "Every pod here is queued by YuniKorn, and a job that Kueue manages must pass Kueue's quota first."
    if _any_verdict_is("stranded", ordinary):
        return "Some kinds of job would be held here and never start. An admin has to correct that."
    if _any_verdict_is("unknown", ordinary):
        return "Whether jobs here are queued is not known at the moment."
    return _when_queued(ordinary, can_name_scheduler=len(ordinary) < len(installed))


def _names_scheduler(cell: Cell) -> bool:
    """Whether the cell is for a pod that itself sets schedulerName to yunikorn."""
    return "names-scheduler" in cell.unlabelled.rules


def _any_verdict_is(verdict: str, cells: list[Cell]) -> bool:
    return any(verdict in (cell.labelled.verdict, cell.unlabelled.verdict) for cell in cells)


def _when_queued(cells: list[Cell], *, can_name_scheduler: bool) -> str:
    """Says what a job in this namespace must have in order to be queued."""
    queued_with_label = [cell for cell in cells if cell.labelled.verdict == "managed"]
    if any(cell.unlabelled.verdict == "managed" for cell in queued_with_label):
        return "Jobs here are queued, even those that name no queue."
    if queued_with_label:
        return "A job here is queued if it has the label kueue.x-k8s.io/queue-name. Without it, it runs at once."
    if can_name_scheduler:
        return "A pod here is queued only if it sets schedulerName: yunikorn. Without it, it runs outside quota."
    return "Jobs here are not queued: they run at once, outside quota."
