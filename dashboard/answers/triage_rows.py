"""An action plan as the JSON that the command and the API give. Only an admin gets jobs' names, and commands."""

from dashboard.answers.rows import JsonRow
from dashboard.records.scope import Scope
from dashboard.wording import triage as words
from integrations.report import Ref
from integrations.triage import Action, Group, Triage, outcome_of
from integrations.whatif import worst

SEARCH_SECONDS = 20  # of processor time
MAX_GROUPS = 100


def triage_document(plan: Triage, scope: Scope) -> JsonRow:
    outcome = outcome_of(plan.actions)
    return {
        "summary": words.headline(plan),
        "smallPrint": words.small_print(plan),
        "waitingCount": plan.waiting,
        "startCount": len(outcome.starts),
        "gpus": words.gpus_in(outcome.amounts),
        "preemptCount": len(outcome.stops),
        "actions": [action_row(action, scope) for action in plan.actions],
        "groups": [group_row(group, scope) for group in plan.groups[:MAX_GROUPS]],
        "groupCount": len(plan.groups),
        "severity": worst(plan.severities),
        "cutShort": "out-of-time" in plan.doubts,
        "notes": [words.DOUBTS[doubt] for doubt in plan.doubts],
    }


def action_row(action: Action, scope: Scope) -> JsonRow:
    return {
        "who": action.who,
        "purpose": action.purpose,
        "summary": words.action_summary(action, scope),
        "effect": words.action_effect(action, scope),
        "warnings": words.action_warnings(action, scope),
        "cost": words.action_cost(action, scope),
        "command": action.command if scope.is_admin else None,
        "diff": action.diff if scope.is_admin else None,
        "proved": action.is_proved,
        "starts": _names(action.starts, scope),
        "startCount": len(action.starts),
        "gpus": words.gpus_in(action.amounts),
        "preempts": _names(action.preempts, scope),
        "preemptCount": len(action.preempts),
        "victimsMayDiffer": action.victims_may_differ,
        "holdsBack": _names(action.holds_back, scope),
        "awaitChecks": _names(action.await_checks, scope),
        "nodes": action.nodes,
        "awaitNodes": _names(action.lack_nodes, scope),
        "quotaExceedsNodes": bool(action.beyond_nodes),
    }


def group_row(group: Group, scope: Scope) -> JsonRow:
    return {
        "cause": group.root.cause,
        "summary": words.root_words(group.root, scope),
        "jobs": group.jobs,
        "gpus": words.gpus_in(group.amounts),
        "needsAPerson": group.needs_a_person,
        "examples": _names(group.examples, scope),
    }


def _names(refs: tuple[Ref, ...], scope: Scope) -> list[str]:
    return list(map(str, refs)) if scope.is_admin else []
