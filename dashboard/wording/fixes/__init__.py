"""A fix in words: what to change, and what the model saw happen after it."""

from dataclasses import dataclass

from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.causes import cause_title
from dashboard.wording.fixes import yunikorn  # noqa: F401 (it registers its sentences with `change_words`)
from dashboard.wording.fixes.changes import change_words
from dashboard.wording.names import job_list
from dashboard.wording.whatif import NODES
from integrations.units import counted
from integrations.whatif import Fix, Insight

# Why a waiting job has no fix.
_NO_FIX = {
    "starts-anyway": (
        "No fix is needed: on the model it starts with nothing changed, "
        "once the admissions and preemptions that are now due have happened."
    ),
    "no-obstacle": (
        "No fix was tried: on the model it starts with nothing changed, so what holds it is outside the model."
    ),
    "has-quota": (
        "No fix was tried: it already has its quota, and the model has no change to try for what holds it now."
    ),
    "unmodelled": "No fix was tried: it uses something that the model does not follow, so a trial proves nothing.",
    "unread": "No fix was tried, since some of what it rests on could not be read.",
    "on-worker": "No fix was tried here: what would start it is in the worker cluster.",
    "none-helps": "No fix was found: none of the changes that the model knows gets it any further.",
    "nothing-to-try": "No fix was tried: what would clear this cause is not a change that the model can make.",
}


@dataclass(frozen=True)
class WordedFix:
    summary: str
    command: str
    diff: str


def worded_fix(fix: Fix) -> WordedFix:
    command = fix.edit.command()
    if fix.nudge:
        command += f" && {fix.nudge.command()}"
    return WordedFix(change_words(fix.change).summary, command, fix.edit.diff())


def fix_effect(fix: Fix, scope: Scope, namespace: str) -> str:
    """What a fix causes: for the job, for others, and on the nodes."""
    sentences = [_outcome(fix)]
    if fix.pods_stopped:
        sentences.append(f"It stops {counted(fix.pods_stopped, 'running pod')} of its own.")
    for template, jobs in (
        ("It preempts {}.", fix.preempts),
        ("It also starts {}.", fix.also_starts),
        ("It holds back {}, which would otherwise start.", fix.delays),
        ("It spares {}, which would otherwise be preempted.", fix.spares),
    ):
        if jobs:
            sentences.append(template.format(job_list(jobs, scope, namespace)))
    if fix.replicas_left:
        sentences.append(f"That leaves {counted(fix.replicas_left, 'other replica')} waiting.")
    sentences.append(change_words(fix.change).cost)
    if fix.needs_restart:
        sentences.append("The scheduler must then be restarted, since it does not reload that maxapplications.")
    sentences.append(NODES[fix.nodes])
    return " ".join(filter(None, sentences))


def _outcome(fix: Fix) -> str:
    """What becomes of the job itself."""
    if not fix.tried:
        return "This was not tried, since the model cannot show what follows."
    if fix.then:
        return f"That clears this cause, but another follows: {cause_title(fix.then.cause, EVERYTHING).lower()}."
    return "The job then starts."


def fixes_note(insight: Insight, scope: Scope) -> str:
    """Why there are no fixes, or may be more."""
    if insight.admin_has_fix:
        if insight.fixes:
            return f"An admin has a fix for it too. Ask {scope.contact or 'one'}."
        return f"You have no fix for it yourself, but an admin has one. Ask {scope.contact or 'an admin'}."
    if insight.cut_short:
        return "So many jobs can move that the model ran out of time. There may be fixes that it did not try."
    if insight.no_fix:
        return _NO_FIX[insight.no_fix]
    if insight.fixes or not insight.tried:
        return ""
    tried = counted(insight.tried, "change") + ("" if scope.is_admin else " that you can make")
    return f"No fix was found: the model tried {tried}, and the job went on waiting."
