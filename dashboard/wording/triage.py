"""An action plan in words: what each action changes and causes, and what each root cause is."""

from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.causes import cause_title
from dashboard.wording.fixes.changes import change_words
from dashboard.wording.names import flavor_name, job_list, job_words, named, queue_name
from integrations import changes
from integrations.cluster.quantity import Amounts
from integrations.report import Ref
from integrations.triage import STUCK_HOLDER, Action, Doubt, Excess, Root, Triage, outcome_of
from integrations.units import counted, figure, words
from integrations.usage.resources import is_gpu

_IN_ORDER = "Take them in order, and let the scheduler act on each before the next: each assumes those before it."
_NO_ACTION = "No change that the model can prove would start a waiting job."
NOTHING_WAITS = "Nothing is waiting."
NOT_MADE_YET = "The plan has not been worked out yet."
DOUBTS: dict[Doubt, str] = {
    "out-of-time": "The search ran out of time, so this plan may not be the best.",
    "more": "There may be more to do after these.",
    "unread": "Some of the cluster could not be read, so the plan may be wrong or incomplete.",
    "unmodelled": (
        "Some jobs use what the model does not follow. Nothing is promised for them, and they may take quota first."
    ),
    "preempting": "Jobs that are being preempted now are taken to stop.",
    "not-stopping": "An evicted job is not stopping. Until it does, nothing is promised on its flavor in its cohort.",
    "one-at-a-time": "Kueue admits a job only once the pods of all before it are ready, so these start one by one.",
    "scheduler-down": "Kueue's controller is down. No job starts until it runs again, whatever else is done.",
    "one-file": "For YuniKorn only the best single change is given, since changes are not proved together there.",
}
MINOR_DOUBTS = ("more", "preempting", "one-at-a-time", "one-file")
_LIMITS = {
    "nominal": "Quota",
    "borrowing-limit": "Borrowing limit",
    "cohort-limit": "Borrowing limit",
    "lending-limit": "Lending limits",
    "cohort": "Shared quota",
    "maximum": "Maximum",
    "nodes": "Nodes",
}
# In place of a sentence that names a job, a person or a node. Any other is about queues, flavors and namespaces.
_NAMELESS: dict[type[changes.FixChange], str] = {
    changes.CorrectName: "Correct a job that names a queue or a priority class that does not exist.",
    changes.DeactivateHead: "Deactivate a job that can never fit, and holds up its queue.",
    changes.DeactivateHolder: "Deactivate a job that holds quota and does nothing with it.",
    changes.DeleteOrphan: "Delete a Workload whose job has gone.",
    changes.EndPodGroup: "End a pod group whose deleted pods hold quota.",
    changes.ForceDeletePods: "Force-delete pods that are stuck terminating.",
    changes.MarkOutOfService: "Mark a lost node out of service.",
    changes.RaiseLimits: "Raise a limit in YuniKorn's queues.yaml.",
}


def gpus_in(amounts: Amounts) -> int:
    return sum(amount for resource, amount in amounts.items() if is_gpu(resource))


def advice(*, has_actions: bool, is_cut_short: bool) -> str:
    """How to use a plan, or why it is empty."""
    if has_actions:
        return _IN_ORDER
    return "No action was found in the time." if is_cut_short else _NO_ACTION


def headline(plan: Triage) -> str:
    """What the whole plan achieves, or "" if it promises nothing."""
    proved = [action for action in plan.actions if action.is_proved]
    if not proved:
        return ""
    outcome = outcome_of(proved)
    started = f"{len(outcome.starts):,}" if outcome.starts else "none"
    stopped = counted(len(outcome.stops), "running job") if outcome.stops else "none"
    return (
        f"{counted(len(proved), 'action')} would start {started} of {counted(plan.waiting, 'waiting job')}"
        f"{_on_gpus(outcome.amounts)}, and stop {stopped}."
    )


def small_print(plan: Triage) -> str:
    """What the headline leaves out."""
    outcome = outcome_of(plan.actions)
    sentences = []
    if outcome.only_get_quota:
        jobs = counted(len(outcome.only_get_quota), "other job")
        sentences.append(f"{jobs} would get quota, but still need nodes or admission checks.")
    if outcome.holds_back:
        sentences.append(f"{counted(len(outcome.holds_back), 'job')} that would have started would wait instead.")
    if any(action.starts and action.nodes == "unknown" for action in plan.actions):
        sentences.append("For some, it is not known whether nodes have room.")
    if any(action.victims_may_differ for action in plan.actions):
        sentences.append("Timing may change which jobs stop.")
    if untried := sum(not action.is_proved for action in plan.actions):
        sentences.append(f"Nothing is promised for {counted(untried, 'action')} that could not be tried.")
    return " ".join(sentences)


def action_gain(action: Action) -> str:
    """An action's effect in a few words, with no names."""
    if not action.is_proved:
        return "Not tried"
    outcome = outcome_of([action])
    if outcome.starts:
        gain = f"Starts {counted(len(outcome.starts), 'job')}{_on_gpus(outcome.amounts)}"
    elif outcome.only_get_quota:
        gain = f"Only gives quota to {counted(len(outcome.only_get_quota), 'job')}"
    else:
        gain = "Starts no job by itself"
    return f"{gain}, and stops {len(outcome.stops):,}" if outcome.stops else gain


def _on_gpus(amounts: Amounts) -> str:
    gpus = gpus_in(amounts)
    return f", on {counted(gpus, 'GPU')}" if gpus else ""


def action_summary(action: Action, scope: Scope) -> str:
    change = action.change
    if not scope.is_admin and type(change) in _NAMELESS:
        return _NAMELESS[type(change)]
    return change_words(change).summary


def action_cost(action: Action, scope: Scope) -> str:
    """What else follows from the change, that the model cannot show."""
    return change_words(action.change).cost if scope.is_admin else ""


def action_effect(action: Action, scope: Scope) -> str:
    """Who gets going, and whether nodes have room for them."""
    if not action.is_proved:
        return "This was not tried, since the model cannot show what follows."
    sentences = []
    if action.starts:
        verb = "Admits" if action.lack_nodes else "Starts"
        sentences.append(f"{verb} {_jobs(action.starts, scope)}{_on_gpus(action.amounts)}.")
    if action.await_checks:
        sentences.append(f"Gives quota to {_jobs(action.await_checks, scope)}, which admission checks must then pass.")
    if action.unblocks:
        sentences.append(f"Clears this fault for {_jobs(action.unblocks, scope)}, which must still wait.")
    if not sentences:
        sentences.append("Frees quota, but too little to start a job by itself.")
    elif action.nodes == "free":
        sentences.append("Nodes have room.")
    elif action.nodes == "unknown" and action.starts:
        sentences.append("Whether nodes have room is not known.")
    return " ".join(sentences)


def action_warnings(action: Action, scope: Scope) -> list[str]:
    """What someone must know before they take the action."""
    warnings = []
    if others := tuple(ref for ref in action.preempts if ref not in action.touches):  # the summary names its own
        warnings.append(f"It preempts {_jobs(others, scope)}.")
    if action.victims_may_differ:
        warnings.append("Whom Kueue preempts here depends on timing, so it may stop others, and start fewer.")
    if action.holds_back:
        warnings.append(
            f"It works only before the jobs that are being preempted have stopped, "
            f"and takes the place of {_jobs(action.holds_back, scope)}."
        )
    if action.nodes in ("busy", "lacking"):
        is_for_some = 0 < len(action.lack_nodes) < len(action.starts)
        whose = _jobs(action.lack_nodes, scope) if is_for_some else "what it admits"
        why = "Nodes are too full now" if action.nodes == "busy" else "The cluster has too few such nodes"
        warnings.append(f"{why} for {whose}, so pods would wait.")
    warnings += map(_excess_words, action.beyond_nodes)
    if action.needs_restart:
        warnings.append("The scheduler must then be restarted, since it does not reload that maxapplications.")
    return warnings


def root_words(root: Root, scope: Scope) -> str:
    """A title for the jobs of one root cause."""
    if root.cause == STUCK_HOLDER:
        return f"Quota held by {job_words(root.subject, scope)}, which is stuck"
    subject = _subject_words(root.subject)
    if root.limit:
        on_flavor = f" on {flavor_name(root.flavor)}" if root.subject.kind != "Queue" else ""
        return f"{_LIMITS[root.limit]} of {subject}{on_flavor}"
    return f"{cause_title(root.cause, EVERYTHING)}: {subject}"


def _subject_words(subject: Ref) -> str:
    if subject.kind in ("ClusterQueue", "Queue"):
        return queue_name(subject.name)
    name = named(str(subject) if subject.namespace else subject.name)
    return f"the {subject.kind.lower() if subject.kind in ('Namespace', 'Cohort') else subject.kind} {name}"


def _jobs(refs: tuple[Ref, ...], scope: Scope) -> str:
    return job_list(refs, scope) if scope.is_admin else counted(len(refs), "job")


def _excess_words(excess: Excess) -> str:
    return (
        f"That is quota the nodes do not have: {words(excess.resource, excess.quota)} on {flavor_name(excess.flavor)} "
        f"in all, where available nodes have {figure(excess.resource, excess.on_nodes)}."
    )
