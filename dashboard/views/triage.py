"""The action plan as Overview shows it, and its line on the page of a job that it would start."""

from typing import Any

from dashboard.access.middleware import Request
from dashboard.answers.triage import LatestPlan, concern_keys, latest_plan, why_no_plan
from dashboard.answers.triage_rows import action_row, group_row
from dashboard.wording import triage as words
from integrations.report import Job

GROUPS_SHOWN = 12


def plan_card(request: Request, latest: LatestPlan | None) -> dict[str, Any]:
    if latest is None:
        return {"missing": why_no_plan(request.cluster)}
    plan = latest.plan
    keys = concern_keys(request.cluster, plan) if request.scope.is_admin else [""] * len(plan.actions)
    steps = [
        action_row(action, request.scope) | {"gain": words.action_gain(action), "key": key}
        for action, key in zip(plan.actions, keys, strict=True)
    ]
    return {
        "as_of": latest.as_of,
        "headline": words.headline(plan),
        "small_print": words.small_print(plan),
        "steps": steps,
        "advice": words.advice(has_actions=bool(steps), is_cut_short="out-of-time" in plan.doubts),
        "warnings": [words.DOUBTS[doubt] for doubt in plan.doubts if doubt not in words.MINOR_DOUBTS],
        "notes": [words.DOUBTS[doubt] for doubt in plan.doubts if doubt in words.MINOR_DOUBTS],
        "groups": [group_row(group, request.scope) for group in plan.groups[:GROUPS_SHOWN]],
        "group_count": len(plan.groups),
    }


def sooner(request: Request, job: Job) -> dict[str, Any] | None:
    """How a job that would otherwise just wait can be started, if the plan has a way. Only an admin is told which."""
    latest = latest_plan(request.cluster) if job.action == "wait" else None
    action = latest.action_that_starts(job.ref) if latest else None
    if latest is None or action is None:
        return None
    if not request.scope.is_admin:
        return {"ask": request.scope.contact or "one"} if action.who == "admin" else None
    return {"step": latest.plan.actions.index(action) + 1, "summary": words.action_summary(action, request.scope)}
