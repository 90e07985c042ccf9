"""YuniKorn's part of an action plan: the one change that starts the most.

A fix is proved alone, and most replace the whole of queues.yaml, so a second could not be run after the first.
"""

from collections.abc import Iterator
from time import thread_time

import msgspec

from integrations.progress import TimeIsUp, checkpoint
from integrations.report import Job, Ref
from integrations.root_causes import by_root, total_of
from integrations.triage import Action, Doubt, Triage, Wishes, each_once
from integrations.units import device_count
from integrations.whatif import Fix
from integrations.yunikorn.analysis import Model
from integrations.yunikorn.fixes.admin import admin_fixes
from integrations.yunikorn.fixes.subject import subject_of


def plan(model: Model, wishes: Wishes, seconds: float) -> Triage:
    ends_at = thread_time() + seconds
    waiting = [job for job in model.report.jobs if job.state == "waiting" and job.blockers]
    if not waiting:
        return Triage()
    if model.state.unread:
        return Triage(doubts=("unread",))
    actions: list[Action] = []
    doubts: list[Doubt] = ["one-file"]
    groups = by_root([job for job in waiting if job.ref not in wishes.leave_alone], {})
    try:
        for root, jobs in sorted(groups.items(), key=lambda group: -len(group[1])):
            checkpoint()
            if thread_time() >= ends_at:
                raise TimeIsUp
            actions += (_action(fix, jobs[0], root.subject, waiting) for fix in _fixes_that_start(model, jobs[0]))
    except TimeIsUp:
        doubts.append("out-of-time")
    actions.sort(key=lambda action: (-device_count(action.amounts), -len(action.starts)))
    return Triage(actions=tuple(actions[:1]), doubts=tuple(doubts))


def _fixes_that_start(model: Model, job: Job) -> Iterator[Fix]:
    """A job that was rejected is left out, since no change to the scheduler alone starts it."""
    subject = subject_of(model, job)
    if subject and job.cause != "rejected":
        yield from (fix for fix in admin_fixes(subject) if fix.then is None)


def _action(fix: Fix, job: Job, subject: Ref, waiting: list[Job]) -> Action:
    starts = each_once([job.ref, *fix.also_starts])
    amounts = total_of(each for each in waiting if each.ref in starts)
    return Action(
        who=fix.who,
        purpose="loosen",
        change_kind=type(fix.change).__name__,
        change_fields=msgspec.to_builtins(fix.change),
        touches=(subject,),
        command=fix.edit.command(),
        diff=fix.edit.diff(),
        starts=starts,
        amounts=amounts,
        put_to_work=amounts,
        nodes=fix.nodes,
        needs_restart=fix.needs_restart,
    )
