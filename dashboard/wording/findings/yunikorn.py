"""The words of findings about YuniKorn."""

from typing import Any

from dashboard.wording.findings.text import Text, Wording, names_in
from dashboard.wording.names import named, queue_name

_KNOWN_RELEASES = "Queuesight knows {oldest} to {newest}, and applies the rules of the nearest."
_UNDER_BOTH = (
    "Jobs in {count} ({names}) pass both Kueue's quota and YuniKorn's. A job can hold one while it waits for the "
    "other, and either can preempt it."
)
_LEAVE_TO_ONE = "Leave each namespace to one: annotate it {annotation}=false, or remove its LocalQueues."
_IGNORED_LIMITS = {
    "limits-under-capitals": "for its limits on users and groups to count, write its path in lower case",
    "limits-on-partition": "for its limits on users and groups to count, move them from the partition to root",
    "all-zero-maximum": "a maximum of nothing but zeros is no maximum, so add an amount above zero",
    "needs-restart": "its new maxapplications counts only once the scheduler has been restarted",
}


def _ignored_limit_line(case: dict[str, str]) -> str:
    return f"{queue_name(case['queue'])}: {_IGNORED_LIMITS[case['reason']]}"


def _conflict_line(case: dict[str, Any]) -> str:
    if "application" in case:
        return f"The application {named(case['application'])} spans {names_in(case)}"
    return f"{named(case['object'])}: {named(case['winner'])} wins over {names_in(case)}"


WORDINGS: dict[str, Wording] = {
    # Its installation.
    "scheduler-down": Text(
        summary="YuniKorn's scheduler is not running, so none of its pods can start.",
        fix="Look at the pods of its Deployment, and at their logs.",
    ),
    "admission-controller-down": Text(
        summary="YuniKorn's admission controller is not running, so new pods are not handed to YuniKorn.",
        fix="Bring it back, then recreate the pods that were made meanwhile.",
    ),
    "source-unreadable/yunikorn": Text(
        summary="{count} of YuniKorn's could not be read, so some answers are older or unknown.",
        fix="The Health page gives each cause, and any permission to grant.",
        noun="source",
    ),
    "object-malformed/yunikorn": Text(
        summary="Could not decode {count}. Everything else is shown.",
        fix="Correct the field that is named.",
        noun="pod",
    ),
    "unknown-release/yunikorn": Text(
        summary="YuniKorn's release is {release}; " + _KNOWN_RELEASES,
        fix="Upgrade Queuesight.",
    ),
    "unknown-release/yunikorn-guessed": Text(
        summary="YuniKorn's release cannot be told; " + _KNOWN_RELEASES,
        fix="Name it with --yunikorn-version.",
    ),
    "queues-not-loaded": Text(
        summary="{problem}",
        fix="Correct the ConfigMap. A preview checks a file first.",
    ),
    "health-check-failed": Text(
        summary="YuniKorn fails {count} of its own.",
        fix="Read the scheduler's log. A restart rebuilds its view of the cluster.",
        noun="health check",
    ),
    "setting-ignored": Text(
        summary="{setting} is set, but YuniKorn has not read it since 1.5.2.",
        fix="Remove it. For another default queue, end the placement rules with a fixed rule.",
    ),
    "namespace-filter-invalid": Text(
        summary="A pattern does not compile in {count}, so YuniKorn uses the default for the whole list.",
        fix="Correct the pattern. Patterns are RE2, separated by commas.",
        noun="namespace list",
    ),
    "unlabelled-still-managed": Text(
        summary="YuniKorn adds no labels in {count}, but still schedules the pods there.",
        fix="To leave a namespace alone, add it to {bypass_setting}.",
        noun="namespace",
    ),
    "both-schedulers": Text(summary=_UNDER_BOTH, fix=_LEAVE_TO_ONE, noun="namespace"),
    "both-schedulers/ignores-gates": Text(
        summary=_UNDER_BOTH + " This release also takes quota for pods that Kueue still gates.",
        fix=_LEAVE_TO_ONE,
        noun="namespace",
    ),
    # Its queues.yaml. The placement rules have a module of their own.
    "acl-entry-ignored": Text(
        summary="YuniKorn drops {count} from its ACLs: a user there may have no colon, and a group no colon and no "
        "dot.",
        fix="Grant access through a group with a plain name. No service account can be named in an ACL.",
        noun="name",
    ),
    "resource-name-ignored": Text(
        summary="An amount of cpu is set in {count}, which limits nothing: YuniKorn calls it vcore.",
        fix="Write vcore in place of cpu.",
        noun="queue",
    ),
    "limit-ignored": Text(
        summary="YuniKorn does not apply {count} that queues.yaml sets.",
        fix="Do as each line says.",
        case=_ignored_limit_line,
        noun="limit",
    ),
    # Its pods and applications.
    "queue-request-ignored": Text(
        summary="In {namespace}, YuniKorn placed {count} elsewhere than in the queue asked for.",
        fix="The Placement page says why for each pod. A full name starts with root. in lower case.",
        case="{object} asks for {requested}, and is in {queue}",
        noun="object",
    ),
    "placement-differs": Text(
        summary="The placement rules of today do not give the queue of {count}.",
        fix="Nothing, if the configuration changed after they were placed. If it did not, go by YuniKorn.",
        case="{object} is in {queue}",
        noun="object",
    ),
    "metadata-conflicts": Text(
        summary="Labels and annotations disagree on a pod's queue or application, or an application spans "
        "namespaces, in {count}.",
        fix="Use only the labels {queue_label} and {application_label}, with an id of its own for each job.",
        case=_conflict_line,
        noun="case",
    ),
    "recovery-queue-used": Text(
        summary="{queue} holds {count}, outside every limit: no rule placed pods that were already on nodes.",
        fix="Add a rule that places them, then recreate their pods.",
        noun="application",
    ),
    "queue-draining": Text(
        summary="Queues that were removed from the configuration still hold {count}.",
        fix="Let them end, or resubmit them to another queue.",
        case="{application} in {queue}",
        noun="application",
    ),
    "request-never-fits": Text(
        summary="In {count}, a pod is larger than its queue's maximum, its user's limit or every node.",
        fix="Each job's page has fixes.",
        noun="object",
    ),
    "pods-escape": Text(
        summary="In namespaces that YuniKorn takes over, another scheduler has the pods of {count}, which no queue "
        "counts.",
        fix="Recreate those pods while the admission controller runs, or bypass the namespace.",
        noun="object",
    ),
}
