"""A plan's changes in words, for admins and reviewers."""

from typing import NamedTuple

from dashboard.wording.names import flavor_name, named, queue_name
from integrations.kueue.planning.steps import (
    AddNodes,
    AddQuota,
    Hardware,
    Made,
    MoveQuota,
    PolicyField,
    SetCohort,
    SetFairSharing,
    SetLimit,
    SetPolicy,
    SetWeight,
)
from integrations.units import by_importance, counted, figure, listing, noun, words


class PolicyWords(NamedTuple):
    label: str
    choices: dict[str, str]  # by Kueue's value
    orders: dict[str, str]  # each as a change to the queue {queue}


POLICIES: dict[PolicyField, PolicyWords] = {
    "queueingStrategy": PolicyWords(
        "A job that does not fit",
        {"BestEffortFIFO": "is passed over", "StrictFIFO": "holds up all behind it"},
        {
            "BestEffortFIFO": "Let jobs in {queue} pass one that does not fit",
            "StrictFIFO": "Start the jobs in {queue} strictly in order",
        },
    ),
    "withinClusterQueue": PolicyWords(
        "In this queue, a job may preempt",
        {
            "Never": "no job",
            "LowerPriority": "lower priority",
            "LowerOrNewerEqualPriority": "lower, or equal and newer",
        },
        {
            "Never": "Stop jobs in {queue} from preempting each other",
            "LowerPriority": "Let jobs in {queue} preempt its jobs of lower priority",
            "LowerOrNewerEqualPriority": "Let jobs in {queue} preempt its jobs of lower priority, or equal and newer",
        },
    ),
    "reclaimWithinCohort": PolicyWords(
        "Lent quota is taken back",
        {"Never": "never", "LowerPriority": "from lower priority", "Any": "from any job"},
        {
            "Never": "Stop {queue} from taking back the quota that it lends",
            "LowerPriority": "Let {queue} take back lent quota from jobs of lower priority",
            "Any": "Let {queue} take back lent quota from any job",
        },
    ),
    "borrowWithinCohort": PolicyWords(
        "To borrow, a job may preempt",
        {"Never": "no job", "LowerPriority": "borrowers of lower priority"},
        {
            "Never": "Stop {queue} from preempting in order to borrow",
            "LowerPriority": "Let {queue} preempt borrowers of lower priority in order to borrow",
        },
    ),
    "whenCanBorrow": PolicyWords(
        "A job that would have to borrow",
        {"MayStopSearch": "borrows", "TryNextFlavor": "tries the next flavor first"},
        {
            "MayStopSearch": "Let {queue} borrow without trying its next flavor",
            "TryNextFlavor": "Make {queue} try its next flavor before it borrows",
        },
    ),
}


class StepWords(NamedTuple):
    order: str  # what to do, with no full stop
    detail: str  # what that comes to


def step_words(made: Made) -> StepWords:
    step = made.step
    match step:
        case AddQuota():
            return _added(made, step)
        case MoveQuota():
            return _moved(made, step)
        case SetLimit():
            return _limited(made, step)
        case SetPolicy():
            order = POLICIES[step.field].orders[step.value].format(queue=queue_name(step.queue))
            return StepWords(order, f"{step.field} goes from {made.before} to {step.value}.")
        case SetWeight():
            order = f"Give {queue_name(step.queue)} the weight {step.weight}"
            return StepWords(order, f"It was {made.before}. A weight counts only while fair sharing is on.")
        case SetCohort():
            return _rehomed(made, step)
        case SetFairSharing():
            return StepWords(
                f"Turn fair sharing {'on' if step.on else 'off'}", f"It was {made.before}, in all cohorts."
            )
        case AddNodes():
            return _nodes_changed(made, step)


def amount_on(flavor: str, resource: str, amount: int) -> str:
    """Such as "32 GPUs of h100"."""
    return f"{words(resource, amount)} of {flavor_name(flavor)}"


def _added(made: Made, step: AddQuota) -> StepWords:
    what = amount_on(step.flavor, step.resource, abs(step.amount))
    queue = queue_name(step.queue)
    order = f"Add {what} to {queue}" if step.amount >= 0 else f"Take {what} from {queue}"
    quota = f"Its quota goes {_from_to(step.resource, made.before, step.amount)}"
    return StepWords(order, _quota_detail(quota, made))


def _moved(made: Made, step: MoveQuota) -> StepWords:
    what = amount_on(step.flavor, step.resource, step.amount)
    order = f"Move {what} from {queue_name(step.source)} to {queue_name(step.queue)}"
    gains = _from_to(step.resource, made.before, step.amount)
    loses = _from_to(step.resource, made.source_before, -step.amount)
    quota = f"{queue_name(step.queue)} goes {gains} and {queue_name(step.source)} {loses}"
    return StepWords(order, _quota_detail(quota, made))


def _from_to(resource: str, before: int | str | None, change: int) -> str:
    start = int(before or 0)
    return f"from {figure(resource, start)} to {figure(resource, start + change)}"


def _quota_detail(quota: str, made: Made) -> str:
    sentences = [f"{quota}, along with {_amounts(made)}." if made.along else f"{quota}."]
    if made.before is None:
        sentences.append("The flavor is new to the queue, which tries it last and may borrow it without limit.")
    if made.lending_cut:
        sentences.append("A lending limit comes down with the quota, as Kueue requires.")
    return " ".join(sentences)


def _amounts(made: Made) -> str:
    return listing([words(name, made.along[name]) for name in sorted(made.along, key=by_importance)])


def _limited(made: Made, step: SetLimit) -> StepWords:
    verb = "borrow" if step.field == "borrowingLimit" else "lend"
    queue = queue_name(step.queue)
    of_flavor = f"{noun(step.resource)} of {flavor_name(step.flavor)}"
    if step.amount is None:
        order = f"Let {queue} {verb} {of_flavor} without limit"
    elif step.amount:
        order = f"Let {queue} {verb} up to {amount_on(step.flavor, step.resource, step.amount)}"
    else:
        order = f"Let {queue} {verb} no {of_flavor}"
    detail = "It had no limit." if made.before is None else f"Its limit was {figure(step.resource, int(made.before))}."
    if made.along and step.amount is None:
        detail += f" The limits on {listing([noun(name) for name in made.along])} go too."
    elif made.along:
        detail += f" Its other limits there rise to {_amounts(made)}."
    return StepWords(order, detail)


def _rehomed(made: Made, step: SetCohort) -> StepWords:
    queue = queue_name(step.queue)
    order = f"Put {queue} in the cohort {named(step.cohort)}" if step.cohort else f"Take {queue} out of its cohort"
    detail = (
        f"It was in {named(str(made.before))}." if made.before else "It was in none, so it neither borrowed nor lent."
    )
    if made.limits_dropped:
        detail += " Its borrowing and lending limits go, as Kueue requires."
    return StepWords(order, detail)


def _nodes_changed(made: Made, step: AddNodes) -> StepWords:
    nodes = counted(abs(step.count), "node")
    flavor = flavor_name(step.flavor)
    before = int(made.before or 0)
    detail = f"It goes from {before:,} to {before + step.count:,}, and quota does not change with them."
    if step.count < 0:
        return StepWords(f"Take {nodes} from {flavor}", f"{detail} They leave its smallest domains.")
    return StepWords(f"Add {nodes} to {flavor}", f"{detail} They are laid out like today's, in new domains.")


def hardware_words(hardware: Hardware) -> str:
    """Whether added quota has nodes behind it."""
    added = amount_on(hardware.flavor, hardware.resource, hardware.added)
    if hardware.lacking is None:
        return f"No node is known for the added {added}. The replay takes it that there will be."
    if not hardware.lacking:
        return f"Nodes that are installed but in no quota already have the added {added}."
    spare = hardware.added - hardware.lacking
    text = f"The added {added} would take {counted(hardware.nodes, 'more node')} like today's"
    if spare:
        text += f", after the {amount_on(hardware.flavor, hardware.resource, spare)} that are installed but in no quota"
    if hardware.unavailable_nodes:
        text += f". That leaves out {counted(hardware.unavailable_nodes, 'node that is', 'nodes that are')} unavailable"
    if hardware.is_modelled:
        return f"{text}. The flavor has a topology, so the replay adds them, in new domains."
    return f"{text}."
