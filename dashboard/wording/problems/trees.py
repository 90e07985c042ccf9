"""Words for what `lint` finds in files as such, and for the harm that a change would do to a cluster's jobs."""

from dashboard.records.scope import EVERYTHING
from dashboard.wording.causes import cause_title
from dashboard.wording.problems.text import Text, Wording, Words
from integrations.problems import Problem
from integrations.units import counted, listing

_MOST_JOBS_NAMED = 5


def _about_jobs(reason: str, fix: str, noun: str = "job") -> Wording:
    """Words that may use `{count}`, `{jobs}` and `{cause}`."""

    def words(problem: Problem) -> Words:
        jobs = problem.facts["jobs"]
        cause = cause_title(problem.facts.get("cause", ""), EVERYTHING)
        phrases = {"count": counted(len(jobs), noun), "jobs": listing(jobs, _MOST_JOBS_NAMED), "cause": cause}
        return Text(reason, fix)(problem, **phrases)

    return words


WORDINGS: dict[str, Wording] = {
    "unreadable": Text("{reason}", "Correct it. Nothing else in that document was checked."),
    "unrendered-template": Text("{reason}", "Check what it renders: helm template CHART | queuesight lint -"),
    "kustomized": Text(
        "What this kustomization does with {keys} is not followed, and its patches are not checked.",
        "Check its result: kustomize build FOLDER | queuesight lint -",
    ),
    "no-scheduler": Text(
        "The cluster has no {scheduler}, so the manifests for it were checked as if there were no cluster.",
        "Name the cluster that they are for, or install {scheduler} before they are applied.",
    ),
    "job-exists": Text("The cluster has this job already, so it was not forecast.", "Ask queuesight why about it."),
    "job-template-changed": Text(
        "The cluster has this Job already, and little of a Job's pod template can be changed.",
        "Give it a new name, or delete the old one first.",
    ),
    "yunikorn-name": Text(
        "YuniKorn reads only the ConfigMaps yunikorn-configs and yunikorn-defaults, so this one would do nothing.",
        "Rename it. If kustomize added to its name, set disableNameSuffixHash.",
    ),
    "repeated-key": Text(
        "The key {name} is also at line {first_line}. kubectl drops that one, and takes this.", "Remove one of them."
    ),
    "defined-twice": Text(
        "{file}, line {line}, describes the same object differently. This one is applied later, and so counts.",
        "Rename or remove one. If they are for different clusters, check each cluster's files in a run of its own.",
    ),
    "unusable": Text("Its effect was not worked out: {reason}", "Correct that, to have it checked in full."),
    "too-many-jobs": Text(
        "Only the first {most} jobs were forecast, and not this one or any after it.", "Check fewer files at a time."
    ),
    "out-of-time": Text(
        "Time ran out, so neither this job nor any after it was forecast.",
        "Check fewer files at a time, or raise QUEUESIGHT_RUN_SECONDS on the server.",
    ),
    "yunikorn": Text("{reason}", "Correct it. YuniKorn would refuse the whole file, and keep the queues that it has."),
    # The effect on a cluster.
    "suspends-jobs": _about_jobs(
        "The change would suspend {count}, and delete their pods: {jobs}.",
        "Keep their namespaces out of the scheduler's reach, or wait until they have ended.",
        noun="running job",
    ),
    "holds-platform-services": _about_jobs(
        "After the change, the scheduler would hold back {count}: {jobs}.",
        "Keep their namespaces out of the scheduler's reach.",
        noun="platform service",
    ),
    "preempts-jobs": _about_jobs(
        "The change would have {count} preempted: {jobs}.", "Tell their owners, or merge once they have ended."
    ),
    "blocks-jobs": _about_jobs(
        "After the change, waiting would no longer start {count} ({cause}): {jobs}.",
        "Leave them a way to run, or have their owners move them first.",
    ),
    "rejects-pods": _about_jobs(
        "After the change, new pods of {count} would be rejected: {jobs}.",
        "Give them a queue and a placement rule that leads there.",
        noun="object",
    ),
    "effect-in-doubt": Text(
        "The change may do more to the cluster's jobs than was worked out.", "Read the doubts that are in its effect."
    ),
}
