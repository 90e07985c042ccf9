"""The words of findings about jobs that keep others waiting."""

import shlex

from dashboard.wording.findings.text import Text, WordedFinding, Wording
from dashboard.wording.names import named, to_copy
from integrations.report import Finding
from integrations.units import counted, duration

_ONE_AT_A_TIME = '{"spec":{"strategy":{"rollingUpdate":{"maxSurge":0,"maxUnavailable":1}}}}'
# What is wrong with a job that holds quota, by its cause.
_STALLS = {
    "admission-check-pending": "an admission check does not pass",
    "pods-not-created": "the pods are not created",
    "pods-gated": "the pods stay gated",
    "pods-unschedulable": "the pods find no node",
    "pods-not-starting": "the pods do not start",
    "pods-stuck-terminating": "pods are stuck terminating",
    "eviction-stuck": "an eviction does not end",
}


def _rollout_deadlocked(finding: Finding) -> WordedFinding:
    text = Text(
        summary="{names} in {namespace}: stuck in a rollout. A new pod waits for the quota of an old one, which stops "
        "only once the new one is ready. Set maxSurge to 0 and maxUnavailable to 1, so that an old pod stops first.",
        fix="Each replica is then down while it is replaced. For {first}: {command}",
    )
    patch = ["patch", "deployment", finding.details["first"], "-p", _ONE_AT_A_TIME]
    return text(finding, command=to_copy(shlex.join(["kubectl", "-n", finding.namespace, *patch])))


def _stuck_holder(fix: str) -> Wording:
    """Makes the words for a holder that cannot end, with this fix after the number of jobs that wait for it."""
    text = Text(
        summary="{names} in {namespace}: holding quota that waiting will not free, because {stall}.",
        fix="{waiting_jobs}" + fix,
    )

    def word(finding: Finding) -> WordedFinding:
        waiting = finding.details["waiting"]
        waiting_jobs = f"This holds up {counted(waiting, 'job')}. " if waiting else ""
        stall = _STALLS.get(finding.facts["cause"], "the pods do not run")
        return text(finding, stall=stall, waiting_jobs=waiting_jobs)

    return word


def _queue_deletion_blocked(finding: Finding) -> WordedFinding:
    text = Text(
        summary="The queue {queue} is being deleted and admits nothing, but cannot go while its quota is held by "
        "{names}{place}.",
        fix="Let that work end, or delete it. A deletion cannot be undone: for the jobs that wait, create the "
        "ClusterQueue again once it has gone, or move them to another queue.",
    )
    return text(finding, place=f" in {named(finding.namespace)}" if finding.namespace else "")


def _idle_holders(finding: Finding) -> WordedFinding:
    text = Text(
        summary="{names} in {namespace}: holding quota for GPUs that have been idle for over {limit}. End what is no "
        "longer needed.",
        fix="Ask the owner first: a job may be working without its GPUs. The Usage page says who would start instead.",
        case="{name} has {devices}, idle since {since}",
    )
    return text(finding, limit=duration(finding.facts["minutes"] * 60))


WORDINGS: dict[str, Wording] = {
    "idle-holds-quota": _idle_holders,
    "rollout-deadlocked": _rollout_deadlocked,
    "stuck-job-holds-quota": _stuck_holder("Mend what keeps the holder's pods from running, or delete the holder."),
    "stuck-job-holds-quota/terminating": _stuck_holder(
        "If the pods' node is down for good, mark it out of service or force-delete them. If it is up, look at their "
        "finalizers and its kubelet."
    ),
    "stuck-job-holds-quota/group": _stuck_holder(
        "Kueue's finalizer keeps a group's deleted pods until they are replaced. Delete the group's Workload to "
        "release them and the quota."
    ),
    "queue-deletion-blocked": _queue_deletion_blocked,
    "pods-exceed-charge": Text(
        summary="{names} in {namespace}: the pods request more than Kueue charges to {queue}, so the rest escapes its "
        "quota. They were resized in place or changed by a webhook, or there are more of them than Kueue counts.",
        fix="Have the job resubmitted at its real size. To prevent resizing, withhold the right to pods/resize, or "
        "give the namespace a ResourceQuota.",
    ),
    "pods-exceed-charge/limit-range": Text(
        summary="{names} in {namespace}: the pods request more than Kueue charges to {queue}, so the rest escapes its "
        "quota. A container with a limit and no request asks for that limit, but Kueue charges the namespace's "
        "default request. State the requests.",
        fix="Have such jobs resubmitted with requests, or take the default request out of the LimitRange.",
    ),
    "pods-exceed-charge/partial": Text(
        summary="{names} in {namespace}: admitted to {queue} with fewer pods than were asked for, yet more than that "
        "run, so the rest escapes its quota. Kueue lets all the pods of a group go, however many it admitted.",
        fix="Have whatever makes the pods keep to the admitted number, or leave minCount out of the Workload.",
    ),
    "finished-pods-hold-quota/nodes": Text(
        summary="{names} in {namespace}: still taking room on the nodes of {flavor} for pods that have finished. "
        "Kueue counts that room as taken until the whole job ends, even where a node is empty.",
        fix="The room comes free when the job ends. Stages that are submitted as separate jobs do not have this.",
    ),
    "finished-pods-hold-quota": Text(
        summary="{names} in {namespace}: still charged to {queue} for pods that have finished. After partial "
        "admission, Kueue takes finished pods off the number that a job asked for, not off the number that it got.",
        fix="The rest comes free when the job ends. A job that is submitted at a size that fits does not have this.",
    ),
}
