"""A likely wait in words, and each reason for which a job can have none."""

from collections.abc import Iterable

from dashboard.records.estimates import LEAST_RUNS, Outlook
from dashboard.wording.history import range_words, rough
from integrations.causes import WITH_ESTIMATE
from integrations.report import Job

NEEDS_A_SERVER = "A likely wait takes history, which a server keeps: ask one, with --server."
STALE = "The cluster's data is out of date, so its wait is not estimated."
NOT_YET = "Its wait has not been estimated yet. That is done in the background, soon after a poll."
OVERDUE = "It has waited longer than was estimated, and a new estimate is due."
WORKING = "Its likely wait is being worked out."
NO_WORKER = "Its wait is not estimated, as nothing is working on background runs."
NOT_WORKED_OUT = "Its likely wait could not be worked out."
ASK_AGAIN = "Its likely wait is still being worked out. Ask again in a moment."
TOO_MANY_RUNS = "Its wait is not estimated, as too many of your background runs have yet to end."
CANNOT_BE_PLAYED = "It asks for more than can be played forward, so its wait is not estimated."
HAS_CAVEAT = "Something that bears on it is not modelled, so this may be wrong."
NOT_SCORED = "The demo's jobs never start or end, so its estimates are not scored."

_DOUBTS = {
    "too-few-runs": f"There is too little history to estimate its wait: its queue needs {LEAST_RUNS} finished jobs.",
    "too-large": "Too many jobs share its quota to play them forward, so its wait is not estimated.",
    "too-deep": "So many jobs like it are ahead of it that its wait is not estimated yet.",
    "too-far": "More jobs may come or start before it than can be played forward, so no end to its wait is given.",
    "no-end": "No end to its wait is in sight: the jobs that it waits for may not end, or others may pass it.",
    "after-preemption": "Likely to start as soon as a preempted job has stopped and freed its quota.",
    "starts-at-once": "It seems about to start. If it does not, something that Queuesight cannot see holds it back.",
}
_UNMODELLED = {
    "admission-checks": "Any admission checks come after that.",
    "multikueue": "Any wait in a worker cluster comes after that.",
    "pods-ready": "The time that Kueue waits for pods to be ready is left out.",
    "nodes-unknown": "Nodes are not known, so only quota is followed.",
    "unknown-fields": "Some of Kueue's settings here are not modelled.",
    "unknown-release": "This release of Kueue may decide otherwise.",
}
_THEN_WAITS_ON = ("admission-checks", "multikueue")


def why_not_played(job: Job) -> str:
    """Why a job that waits as this one does never has a likely wait. Empty if it may have one."""
    if job.action != "wait":
        return "Waiting will not start it, so no wait is estimated."
    if job.scheduler != "Kueue":
        return f"{job.scheduler}'s scheduling over time is not modelled, so its wait is not estimated."
    if job.dispatch:
        return "It waits in a worker cluster, so its wait is estimated there."
    if job.cause == "awaiting-preemption":
        return "It waits only for preempted jobs to stop, so its wait is not estimated."
    if job.cause not in WITH_ESTIMATE or job.holds:
        return "It does not wait for room that other jobs hold, so its wait is not estimated."
    return ""


def only_the_first(count: int) -> str:
    return f"Waits are estimated for {count} different jobs at a time. Check this one apart."


def outlook_words(outlook: Outlook) -> str:
    """The range, or why there is none."""
    if outlook.longest is not None:
        event = "start" if set(outlook.unmodelled).isdisjoint(_THEN_WAITS_ON) else "get its quota"
        return f"Likely to {event} {range_words(outlook.shortest, outlook.longest)}."
    reason = _DOUBTS[outlook.doubt or "no-end"]
    if outlook.shortest > 60:
        return f"{reason} It is unlikely to start within {rough(outlook.shortest)}."
    return reason


def basis_words(unmodelled: Iterable[str]) -> str:
    basis = "From playing its queue forward, with past run times and arrivals like the recent ones."
    return " ".join([basis, *(_UNMODELLED[code] for code in unmodelled if code in _UNMODELLED)])


def track_record_words(right: int, decided: int, *, is_telling: bool) -> str:
    if not is_telling:
        return "Too few estimates have been decided to say how often they hold; the aim is 80%."
    return f"{right / decided:.0%} of the last {decided:,} estimates have held; the aim is 80%."


def warning_words(right: int, decided: int) -> str:
    return f"Only {right / decided:.0%} of recent estimates have held."
