"""The words of findings about what someone meant, and Kueue does not do.

A tenant reads only the summary, so it uses none of Kueue's terms, and says what a job's owner can do.
"""

from typing import Any

from dashboard.wording.findings.text import Text, WordedFinding, Wording
from dashboard.wording.names import flavor_name, queue_name
from integrations.kueue import labels
from integrations.report import Finding
from integrations.units import words

_RESUBMIT = "Delete the job and submit it again, so that Kueue makes a new Workload. Any pods that it has will stop."
_POSITIVE_WEIGHT = "Give spec.fairSharing.weight a value above 0, unless this is meant."


def _priority_label(reason: str, fix: str = _RESUBMIT) -> Text:
    """The words for a label that names a class which exists. `reason` ends the summary."""
    start = "{names} in {namespace}: labelled with the priority class {priority_class} ({wanted}), but at priority "
    return Text(summary=start + "{priority}. " + reason, fix=fix)


def _selector_not_in_flavor(finding: Finding) -> WordedFinding:
    fix = "Give the flavor {chosen} and its nodes a value for the label {key}, so that Kueue compares it."
    remedy = ""
    if finding.facts["can_select"]:
        fix = "Submit the job again with {selector} in its node selector too. " + fix.replace("Give", "Or give", 1)
        remedy = " Submit the job again, selecting {other} too."
    text = Text(
        summary="{names} in {namespace}: admitted on {chosen}, where no node meets the pods' selector for {key}. "
        "Kueue did not check that label, since {chosen} does not declare it. The nodes of {other} would do, "
        "{room}." + remedy,
        fix=fix,
    )
    return text(finding, room="and its quota is free" if finding.facts["is_free"] else "once its quota is free")


def _pod_set_blocks_preemption(finding: Finding) -> WordedFinding:
    summary = (
        "{names} in {namespace}: unable to preempt, because Kueue first gives {taken} to the pods of {pod_set}, "
        "which leaves too little of it for those of {later_pod_set}. With {pod_set} on {other}, preemption would work."
    )
    if not finding.facts["can_select"]:
        return Text(summary, "List the flavor {other} before {taken} in the ClusterQueue.")(finding)
    text = Text(
        summary=summary + " Submit the job again, with {pod_set} selecting {other}.",
        fix="Give the pod set {pod_set} the node selector {selector}. Listing the flavor {other} before {taken} in "
        "the ClusterQueue may do too, for every job.",
    )
    return text(finding)


def _addition_line(addition: dict[str, Any]) -> str:
    own = words(addition["resource"], addition["own"])
    below = words(addition["resource"], addition["below"])
    return f"{flavor_name(addition['flavor'])}: {own} on the Cohort, and {below} below it"


def _cohort_quota_added(finding: Finding) -> WordedFinding:
    facts = finding.facts
    text = Text(
        summary="The cohort {cohort} has a quota of its own that looks meant as a total or a cap, but Kueue adds it "
        "to its queues'. On {flavor}, {own} and their {below} make {total}.",
        fix="Unless it is meant as extra, set the Cohort's nominalQuota to what is left after its queues' quotas, or "
        "to 0. To keep a cohort from borrowing from its parent, use borrowingLimit.",
        case=_addition_line,
    )
    resource = facts["resource"]
    return text(
        finding,
        own=words(resource, facts["own"]),
        below=words(resource, facts["below"]),
        total=words(resource, facts["own"] + facts["below"]),
    )


WORDINGS: dict[str, Wording] = {
    "priority-label-ignored/pod-class": _priority_label(
        "That came from a PriorityClass of the pods, which Kueue does not replace when the label is added later. "
        "Only a job that is submitted again gets the label's priority."
    ),
    "priority-label-ignored/too-late": _priority_label(
        "The label was set after submission, and this release of Kueue does not read it again for such a job. "
        "Only a job that is submitted again gets the label's priority."
    ),
    "priority-label-ignored/holds-quota": _priority_label(
        "The label came after Kueue had given out the quota, and is not applied while that is held.",
        fix=f"Kueue applies it if the job goes back to its queue. To have it now: {_RESUBMIT}",
    ),
    "priority-label-ignored/on-pods": _priority_label(
        "The label is on the pod template, and Kueue reads it only on the job itself. Move it there, and submit the "
        "job again.",
        fix=f"Put {labels.PRIORITY_CLASS} in the job's own metadata.labels. {_RESUBMIT}",
    ),
    "priority-label-ignored/prebuilt": _priority_label(
        "The Workload was made beforehand, and keeps the priority that it was given.",
        fix="Set the priority in the prebuilt Workload.",
    ),
    "priority-label-ignored/no-class": Text(
        summary="{names} in {namespace}: labelled with the priority class {priority_class}, which does not exist, so "
        "still at priority {priority}.",
        fix="Correct the label, or create the WorkloadPriorityClass {priority_class}.",
    ),
    "queue-label-ignored": Text(
        summary="{names} in {namespace}: labelled with the queue {wanted}, but still in {actual}. Kueue cannot move a "
        "job that holds quota. Delete it and submit it again.",
        fix=f"Put the label back to {{actual}}, or move it: {_RESUBMIT}",
    ),
    "no-requests-escape-quota": Text(
        summary="{names} in {namespace}: admitted without using any of the quota of {queue}, because the pods request "
        "nothing. No quota limits such jobs, and nothing steers them to the queue's nodes. Give the containers "
        "requests.",
        fix="Give the namespace a LimitRange with default requests, or give the ClusterQueue {queue} a quota of pods.",
    ),
    "selector-not-in-flavor": _selector_not_in_flavor,
    "pod-set-blocks-preemption": _pod_set_blocks_preemption,
    "local-queue-weight-zero/last": Text(
        summary="The weight of {names} in {namespace} is 0, so a job there goes behind the jobs of every queue that "
        "shares its quota and has a weight, whatever its priority.",
        fix=_POSITIVE_WEIGHT,
    ),
    "local-queue-weight-zero/erratic": Text(
        summary="The weight of {names} in {namespace} is 0, so a job there goes behind the jobs of every queue that "
        "shares its quota and has a weight, whatever its priority. While a queue of weight 0 has used nothing, "
        "though, this release of Kueue may put its jobs first.",
        fix=f"{_POSITIVE_WEIGHT} From Kueue v0.18.5 and v0.19.1, a weight of 0 always goes last.",
    ),
    "local-queue-weight-zero/unused": Text(
        summary="The weight of {names} in {namespace} is 0, but that does nothing, because jobs there are not ordered "
        "by past usage.",
        fix="Remove the weight. Or set admissionFairSharing in Kueue's configuration, with the feature gate "
        "AdmissionFairSharing on, and the ClusterQueue's admissionMode to UsageBasedAdmissionFairSharing.",
    ),
    "cohort-quota-added": _cohort_quota_added,
    "flavor-labels-conflict": Text(
        summary="In {names}, a pod can be given two flavors that set one node label to different values. Kueue puts "
        "either value in its selector, by chance, so it may find no node.",
        fix="Take the label out of one flavor, or cover both flavors' resources in one resource group.",
        case="{queue}: {first} and {second} differ on {key}",
        markers={"names": queue_name, "first": flavor_name, "second": flavor_name},
    ),
    "transformation-ignored/input": Text(
        summary="The transformation of {input} never applies, because excludeResourcePrefixes drops that resource "
        "first. Jobs that request it escape the quota of {names}.",
        fix="Narrow the prefix so that it leaves {excluded} in. The strategy Replace keeps it out of quota.",
    ),
    "transformation-ignored/multiplier": Text(
        summary="The transformation of {input} is not multiplied by {excluded}, because excludeResourcePrefixes drops "
        "that resource first. Jobs are charged for {names} as if they requested one.",
        fix="Narrow the prefix so that it leaves {excluded} in, and give that resource a quota.",
    ),
}
