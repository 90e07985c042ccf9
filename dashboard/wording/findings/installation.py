"""The words of findings about Kueue itself, its MultiKueue workers, and what could not be read."""

from dashboard.wording.findings.text import Text, WordedFinding, Wording
from dashboard.wording.names import name_list, named, to_copy
from integrations.report import Finding

_GRANT = "Grant the rules in deploy/rbac.yaml."
_UPGRADE = "Upgrade Queuesight. Until then, compare its answers with Kueue's."
_VISIBILITY_FIXES = {
    "grant": _GRANT,
    "turn-on": "Turn the feature gate VisibilityOnDemand on.",
    "check-controller": "Check Kueue's controller and its visibility Service.",
}


def _controller_down(finding: Finding) -> WordedFinding:
    namespace = finding.details["kueue_namespace"]
    deployment = finding.details["deployment"]
    summary = "Kueue's controller is not running, so nothing is admitted and its messages are out of date."
    evidence = [named(f"{namespace}/{deployment}") + f" has 0 of {finding.details['replicas']} replicas ready"]
    if finding.facts["webhooks_refuse"]:
        summary += " Its webhooks also refuse new objects, even of kinds that it does not manage."
        evidence.append(f"failurePolicy is Fail on {name_list(finding.details['webhooks'])}")
    return WordedFinding(summary, to_copy(f"kubectl -n {namespace} logs deployment/{deployment}"), tuple(evidence))


def _served_version_line(version: str) -> str:
    return f"This cluster serves {version or 'no version that Queuesight knows'}"


def _worker_line(case: dict[str, str]) -> str:
    return f"{named(case['worker'])}: {case['message'] or 'it has no MultiKueueCluster'}"


WORDINGS: dict[str, Wording] = {
    "source-unreadable": Text(
        summary="Could not read {names}. What depends on that is unknown or out of date.",
        fix={"grant": _GRANT, "check-server": "Check the API server."},
        case="{source}: {error}",
    ),
    "object-malformed": Text(
        summary="Could not decode {names}. Everything else is shown.",
        fix="Correct the field that is named.",
        case="{object}: {error}",
    ),
    "unknown-release/guessed": Text(
        summary="Kueue's release is not in its image tag or labels, so the rules of {assumed} are a guess.",
        fix="Pass --kueue-version, or set QUEUESIGHT_KUEUE_VERSION.",
    ),
    "unknown-release/newer": Text(
        summary="Kueue {release} is newer than Queuesight's rules. Those of {assumed} are used.",
        fix=_UPGRADE,
    ),
    "unknown-release/unreleased": Text(
        summary="Kueue {release} is newer than the last release that Queuesight knows. Its rules are taken from "
        "Kueue's development branch, so answers may differ where that has changed since.",
        fix=_UPGRADE,
    ),
    "unknown-release/older": Text(
        summary="Kueue {release} is older than Queuesight's rules. Those of {assumed} are used.",
        fix="Upgrade Kueue.",
    ),
    "controller-down": _controller_down,
    "config-unreadable": Text(
        summary="{error} Without the configuration, coverage is unknown.",
        fix="Correct it, or let Queuesight read it (see Health).",
    ),
    "config-not-loaded": Text(
        summary="Kueue's ConfigMap changed after the controller started, so Kueue is possibly running an older "
        "configuration than the one that these answers assume.",
        fix="",
        command="kubectl -n {kueue_namespace} rollout restart deployment/{deployment}",
        evidence="{config_map} was last written at {edited_at} UTC",
    ),
    "config-invalid": Text(
        summary="Kueue would refuse to start with this configuration: {refusal}",
        fix="Correct it before the controller next restarts.",
    ),
    "preference-gate-unavailable": Text(
        summary="The gate {gate} is set, but Kueue {release} lacks it.",
        fix={
            "replace": "Remove it, and set flavorFungibility.preference on each ClusterQueue.",
            "remove": "Remove it.",
        },
    ),
    "visibility-unavailable/silent": Text(
        summary="Kueue's visibility API does not answer, so jobs have no position.",
        fix=_VISIBILITY_FIXES,
    ),
    "visibility-unavailable/absent": Text(
        summary="Kueue's visibility API is not installed, so jobs have no position.",
        fix=_VISIBILITY_FIXES,
    ),
    "visibility-apiservice-unbacked": Text(
        summary="The visibility APIService has nothing behind it. While that lasts, deleted namespaces stay "
        "Terminating.",
        fix="Bring the visibility server back, or: ",
        command="kubectl delete apiservice {api_services}",
        case="{name}: {reason}: {message}",
    ),
    "visibility-flow-control-dangling": Text(
        summary="The FlowSchema {flow_schema} names a priority level that does not exist, so it limits nothing.",
        fix="Point its spec.priorityLevelConfiguration.name at Kueue's PriorityLevelConfiguration.",
        evidence="It names {priority_level}",
    ),
    "visibility-flow-control-missing": Text(
        summary="The visibility API has no flow control of its own, so heavy use of it competes with other API "
        "requests.",
        fix="Apply Kueue's visibility-apf.yaml, or set enableVisibilityAPF in its Helm chart.",
    ),
    "visibility-flow-control-unserved": Text(
        summary="Kueue's flow-control manifest is {group}/v1, which this Kubernetes does not serve. It needs 1.29.",
        fix={
            "older-manifest": "Apply the variant for Kubernetes 1.28.",
            "edit": "Change its apiVersion to v1beta3, or upgrade Kubernetes.",
        },
        case=_served_version_line,
    ),
    "worker-disconnected": Text(
        summary="MultiKueue can send no job to {names}.",
        fix="Correct the worker's MultiKueueCluster, its kubeconfig or the network between them, or take the worker "
        "out of the MultiKueueConfig.",
        case=_worker_line,
    ),
}
