"""Set-ups of YuniKorn that are broken, or that work but not as their admin meant."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from integrations.cluster.objects import PODS
from integrations.report import CoveredObject, Finding, Job, Placement, RuleUse, Severity
from integrations.units import counted, listing
from integrations.yunikorn import api, health
from integrations.yunikorn.config import parse_counts
from integrations.yunikorn.coverage import Admission
from integrations.yunikorn.releases import NEWEST, OLDEST, Release, Trait
from integrations.yunikorn.settings import DEFAULT_QUEUE_KEY, ENABLE, FILTERING, NAMESPACE_LISTS
from integrations.yunikorn.state import State
from integrations.yunikorn.tree import RECOVERY_QUEUE, QueueNode, needs_restart

MAX_EVIDENCE = 20


def _about(
    code: str, severity: Severity, lines: Iterable[str], noun: str, summary: str, fix: str, namespace: str = ""
) -> Iterator[Finding]:
    """One finding if there are any lines. `summary` has {} where their count goes."""
    found = sorted(set(lines))
    more = [f"and {len(found) - MAX_EVIDENCE} more"] if len(found) > MAX_EVIDENCE else []
    if found:
        text = summary.replace("{}", counted(len(found), noun))
        yield Finding(code, severity, text, fix, (*found[:MAX_EVIDENCE], *more), namespace)


def installation_findings(state: State, admission: Admission) -> Iterator[Finding]:
    install, settings, release = state.install, state.settings, state.release
    if install.is_down:
        yield Finding(
            "scheduler-down",
            "critical",
            "YuniKorn's scheduler is not running, so none of its pods can start.",
            "Look at the pods of its Deployment, and at their logs.",
        )
    if install.admission_is_down and install.webhook:
        yield Finding(
            "admission-controller-down",
            "critical",
            "YuniKorn's admission controller is not running, so new pods are not handed to YuniKorn.",
            "Bring it back, then recreate the pods that were made meanwhile.",
        )
    failed = [f"{source.name}: {source.error}" for source in health.sources(state) if source.error]
    yield from _about(
        "source-unreadable",
        "critical" if state.unread else "warning",
        failed,
        "source",
        "{} of YuniKorn's could not be read, so some answers are older or unknown.",
        "The Health page gives each cause, and any permission to grant.",
    )
    yield from _about(
        "object-malformed",
        "warning",
        (f"Pod {key}: {bad.error}" for key, bad in state.snapshot.source(PODS).malformed.items() if state.alone),
        "pod",
        "Could not decode {}. Everything else is shown.",
        "Correct the field that is named.",
    )
    if not release.is_covered:
        yield Finding(
            "unknown-release",
            "note",
            f"YuniKorn's release {f'is {release}' if release.known else 'cannot be told'}; Queuesight knows "
            f"{Release(OLDEST)} to {Release(NEWEST)}, and applies the rules of the nearest.",
            "Upgrade Queuesight." if release.known else "Name it with --yunikorn-version.",
        )
    if (check := health.configuration(state)).state == "problem":
        yield Finding(
            "queues-not-loaded", "warning", check.text, "Correct the ConfigMap. A preview checks a file first."
        )
    yield from _about(
        "health-check-failed",
        "warning",
        health.failed_checks(state),
        "health check",
        "YuniKorn fails {} of its own.",
        "Read the scheduler's log. A restart rebuilds its view of the cluster.",
    )
    if DEFAULT_QUEUE_KEY in settings.values and not release.has(Trait.INJECTS_QUEUE):
        yield Finding(
            "setting-ignored",
            "note",
            f"{DEFAULT_QUEUE_KEY} is set, but YuniKorn has not read it since 1.5.2.",
            "Remove it. For another default queue, end the placement rules with a fixed rule.",
        )
    yield from _about(
        "namespace-filter-invalid",
        "warning",
        (FILTERING + name for name in NAMESPACE_LISTS if settings.is_broken(name)),
        "namespace list",
        "A pattern does not compile in {}, so YuniKorn uses the default for the whole list.",
        "Correct the pattern. Patterns are RE2, separated by commas.",
    )
    taken = [name for name in state.namespaces if admission.processes(name)[0]]
    yield from _about(
        "unlabelled-still-managed",
        "note",
        (name for name in taken if not (settings.plugin or admission.labels(name))),
        "namespace",
        "YuniKorn adds no labels in {}, but still schedules the pods there.",
        f"To leave a namespace alone, add it to {FILTERING}bypassNamespaces.",
    )
    both = [name for name in taken if name in state.shared]
    ungated = (
        "" if release.has(Trait.OBEYS_GATES) else " This release also takes quota for pods that Kueue still gates."
    )
    yield from _about(
        "both-schedulers",
        "warning",
        both,
        "namespace",
        f"Jobs in {{}} ({listing(both)}) pass both Kueue's quota and YuniKorn's. A job can hold one while it waits for "
        f"the other, and either can preempt it.{ungated}",
        f"Leave each namespace to one: annotate it {ENABLE}=false, or remove its LocalQueues.",
    )


def configuration_findings(state: State, rules: Sequence[RuleUse]) -> Iterator[Finding]:
    for rule in rules:
        if rule.shadowed:
            yield Finding("placement-rule-shadowed", "warning", rule.shadowed, rule.fix, (rule.text,))
        for trap in rule.traps:
            summary = f"Placement rule {rule.number} ({rule.title}) does not do what it seems to. {trap}"
            yield Finding("placement-rule-trap", "warning", summary, "Correct the rule in queues.yaml.", (rule.text,))
    yield from _about(
        "acl-entry-ignored",
        "warning",
        (f"{queue.name}: {name}" for queue in state.tree.queues.values() for acl in queue.acls for name in acl.dropped),
        "name",
        "YuniKorn drops {} from its ACLs: a user there may have no colon, and a group no colon and no dot.",
        "Grant access through a group with a plain name. No service account can be named in an ACL.",
    )
    written = (
        (name, quantities)
        for name, queue, _ in state.config.walk()
        for resources in (queue.resources, queue.child_template.resources)
        for quantities in (resources.max, resources.guaranteed, *(limit.max_resources for limit in queue.limits))
    )
    yield from _about(
        "resource-name-ignored",
        "warning",
        (name for name, quantities in written if "cpu" in quantities),
        "queue",
        "An amount of cpu is set in {}, which limits nothing: YuniKorn calls it vcore.",
        "Write vcore in place of cpu.",
    )
    yield from _about(
        "limit-ignored",
        "warning",
        (line for queue in state.tree.queues.values() for line in _ignored_limits(state, queue)),
        "limit",
        "YuniKorn does not apply {} that queues.yaml sets.",
        "Do as each line says.",
    )


def _ignored_limits(state: State, queue: QueueNode) -> Iterator[str]:
    if queue.config is None:
        return
    if queue.config.limits and not queue.limits:
        why = "write its path in lower case" if queue.parent else "move them from the partition to root"
        yield f"{queue.name}: for its limits on users and groups to count, {why}"
    if (most := parse_counts(queue.config.resources.max)) and not any(most.values()):
        yield f"{queue.name}: a maximum of nothing but zeros is no maximum, so add an amount above zero"
    if queue.config.max_applications != queue.max_apps and needs_restart(queue, state.release):
        yield f"{queue.name}: its new maxapplications counts only once the scheduler has been restarted"


def placement_findings(state: State, placements: Sequence[Placement]) -> Iterator[Finding]:
    ignored: defaultdict[str, list[str]] = defaultdict(list)
    live = {pod.metadata.key for pod in state.pods if not pod.ended}
    placements = [each for each in placements if f"{each.namespace}/{each.name}" in live and each.observed]
    for each in placements:
        if each.ignored:
            ignored[each.namespace].append(
                f"{each.owner.kind} {each.owner} asks for {each.requested}, and is in {each.queue}"
            )
    for namespace, lines in ignored.items():
        yield from _about(
            "queue-request-ignored",
            "warning",
            lines,
            "object",
            f"In {namespace}, YuniKorn placed {{}} elsewhere than in the queue asked for.",
            "The Placement page says why for each pod. A full name starts with root. in lower case.",
            namespace,
        )
    yield from _about(
        "placement-differs",
        "note",
        (f"{each.owner.kind} {each.owner} is in {each.queue}" for each in placements if each.replayed is not None),
        "object",
        "The placement rules of today do not give the queue of {}.",
        "Nothing, if the configuration changed after they were placed. If it did not, go by YuniKorn.",
    )
    settings, spread = state.settings, defaultdict[str, set[str]](set)
    conflicts = []
    for pod in state.pods:
        meta = pod.metadata
        if not pod.ended and meta.uid in state.app_of:
            spread[state.app_of[meta.uid].id].add(meta.namespace)
            for names in (settings.queue_names(meta), settings.app_ids(meta)):
                if len(set(names)) > 1:
                    conflicts.append(
                        f"{state.owner_of(pod).ref}: {names[0]} wins over {listing(sorted(set(names) - {names[0]}))}"
                    )
    conflicts += [
        f"The application {app} spans {listing(sorted(each))}" for app, each in spread.items() if len(each) > 1
    ]
    yield from _about(
        "metadata-conflicts",
        "note",
        conflicts,
        "case",
        "Labels and annotations disagree on a pod's queue or application, or an application spans namespaces, in {}.",
        f"Use only the labels {settings.queue_label} and {settings.app_id_label}, with an id of its own for each job.",
    )
    queues = [(each, state.tree.get(each.queue_name)) for each in state.active.values()]
    yield from _about(
        "recovery-queue-used",
        "warning",
        (each.id for each, queue in queues if queue and queue.name == RECOVERY_QUEUE),
        "application",
        f"{RECOVERY_QUEUE} holds {{}}, outside every limit: no rule placed pods that were already on nodes.",
        "Add a rule that places them, then recreate their pods.",
    )
    yield from _about(
        "queue-draining",
        "note",
        (f"{each.id} in {queue.name}" for each, queue in queues if queue and queue.draining),
        "application",
        "Queues that were removed from the configuration still hold {}.",
        "Let them end, or resubmit them to another queue.",
    )


def job_findings(jobs: Sequence[Job], objects: Sequence[CoveredObject]) -> Iterator[Finding]:
    hopeless = [job for job in jobs if job.cause == "exceeds-capacity"]
    yield from _about(
        "request-never-fits",
        "note",
        (f"{job.ref.kind} {job.ref}" for job in hopeless),
        "object",
        "In {}, a pod is larger than its queue's maximum, its user's limit or every node.",
        "Each job's page has fixes.",
    )
    escaped = (each for each in objects if {"predates-admission", "missed-admission"} & set(each.judgement.rules))
    yield from _about(
        "pods-escape",
        "warning",
        (f"{each.ref.kind} {each.ref}" for each in escaped),
        "object",
        f"In namespaces that {api.NAME} takes over, another scheduler has the pods of {{}}, which no queue counts.",
        "Recreate those pods while the admission controller runs, or bypass the namespace.",
    )
