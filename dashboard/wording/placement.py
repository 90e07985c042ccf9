"""How a pod came to its queue, rule by rule. A tenant is told of no queue but those that they named or are in."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from dashboard.records.scope import Scope
from dashboard.wording.findings import STORED_AS_TEXT
from dashboard.wording.findings.placement_rules import rule_words, shadow_fix_words, shadow_words, trap_words
from dashboard.wording.names import job_words, named, queue_name, with_names
from integrations.report import Excess, Placement, RuleNote, RuleUse, Step
from integrations.units import counted, figure, words

# By `Placement.via`.
VIA_TITLES = {
    "rule": "By a rule",
    "fall-back": "Fall-back",
    "recovery": "Recovery",
    "rejected": "Rejected",
    "unknown": "Not explained",
}
# What becomes of a pod that no rule places, by the variant of `RuleUse.description`.
_ENDINGS = {
    "recovery": "A pod that is already on a node goes to {queue}.",
    "fall-back": "Any other goes to {queue}.",
    "fall-back-by-acl": "Any other goes to {queue}, if its ACL admits the user.",
    "rejected": "What no rule places, or a rule fails on, is rejected, and its pods fail.",
    "unknown": "The rules of today do not give the queue that the pod is in.",
}
# Each follows the rule's name. {queue} is the queue that the rule gave.
_OUTCOMES = {
    "placed": "gives {queue}.",
    "created": "gives {queue}, which is created for it.",
    "chosen": "gives {queue}.",
    "no-request": "misses: the pod asks for no queue.",
    "no-tag": "misses: the pod's application has no such tag.",
    "filtered": "misses: its filter leaves this user out.",
    "absent": "misses: {queue} does not exist, and the rule may not create it.",
    "not-a-leaf": "misses: {queue} has queues under it, and only a leaf takes pods.",
    "denied": "misses: no ACL lets this user submit to {queue}.",
    "draining": "misses: {queue} is being removed.",
    "bad-name": "fails, which rejects the application: the name that it gives is not valid for a queue.",
    "leaf-parent": "fails, which rejects the application: its parent rule gives {queue}, which is a leaf.",
}
# Why an application is rejected, by the last step's outcome.
_REJECTIONS = {
    "no-rule": "no placement rule gives a queue that its user may submit to",
    "bad-user": "its user's name has a character that YuniKorn does not allow",
    "bad-name": "a rule gives a queue name that is too long or has a character that is not allowed",
    "leaf-parent": "a rule's parent is {queue}, which is a leaf and can have no queue under it",
    "under-leaf": "{queue} cannot be created, since the queue above it is a leaf",
    "under-draining": "{queue} cannot be created, since the queue above it is being removed",
    "cannot-create": "{queue} cannot be created, since this release does not allow that name",
    "gang-size": "its gang as a whole is larger than the maximum of {queue}",
    "uneven-maxima": "its gang asks for a resource that only some of the maxima over {queue} name, and this release "
    "takes the others for zero",
    "gang-order": "{queue} sorts applications fairly, and only a first-in, first-out queue takes gangs",
}


@dataclass(frozen=True)
class WordedRule:
    """A row of the list of placement rules. It is for admins only, as it names other teams' users and queues."""

    number: int
    title: str
    text: str
    pods: int
    via: str
    shadowed: str  # why it does not fire
    fix: str  # for being shadowed
    traps: tuple[str, ...]


def worded_rule(rule: RuleUse) -> WordedRule:
    return WordedRule(
        number=rule.number,
        title=rule.title if rule.number else VIA_TITLES[rule.via],
        text=_note_words(rule.description, _description_words),
        pods=rule.pods,
        via=rule.via,
        shadowed=_note_words(rule.shadowed, shadow_words) if rule.shadowed else "",
        fix=_fix_words(rule.shadowed) if rule.shadowed else "",
        traps=tuple(_note_words(trap, trap_words) for trap in rule.traps),
    )


def _note_words(note: RuleNote, wording: Callable[[RuleNote], str]) -> str:
    """Words a note, unless an earlier release stored it as a sentence."""
    return note.facts["text"] if note.variant == STORED_AS_TEXT else wording(note)


def _description_words(description: RuleNote) -> str:
    if description.variant == "rule":
        return rule_words(description.facts)
    return _ENDINGS[description.variant].format_map(with_names(description.facts, {"queue": queue_name}))


def _fix_words(shadow: RuleNote) -> str:
    return shadow.details["fix"] if shadow.variant == STORED_AS_TEXT else shadow_fix_words(shadow)


def _sees_first_pod(placement: Placement, scope: Scope) -> bool:
    """Whether the viewer may see the application's first pod. The user and the trace are that pod's."""
    return placement.follows is None or scope.sees(placement.follows.namespace)


def user_of(placement: Placement, scope: Scope) -> str:
    """The application's user, unless it is another team's."""
    return placement.user if _sees_first_pod(placement, scope) else ""


def as_seen(placement: Placement, scope: Scope) -> Placement:
    """The placement as the viewer may see it, which is without its rule if the application is another team's."""
    return placement if _sees_first_pod(placement, scope) else replace(placement, rule=None)


def _queue_words(name: str, placement: Placement, scope: Scope) -> str:
    """The name of a queue that a rule gave, unless it could be another team's."""
    requested = placement.requested.lower()
    if scope.is_admin or name in (placement.queue, requested, placement.injected):
        return queue_name(name)
    is_under_root = name.count(".") == 1
    if is_under_root and name[len("root.") :] in (placement.namespace, requested):
        return queue_name(name)
    return "another queue"


def rejection_words(placement: Placement, scope: Scope) -> str:
    """A clause that says why the application was rejected. Empty if the rules, as they are now, do not reject it."""
    if not placement.trace or placement.replayed:
        return ""
    last_step = placement.trace[-1]
    reason = _REJECTIONS.get(last_step.outcome, "").format(queue=_queue_words(last_step.queue, placement, scope))
    if last_step.excess and _sees_first_pod(placement, scope):
        return f"{reason} ({_excess_words(last_step.excess, scope)})"
    return reason


def _excess_words(excess: Excess, scope: Scope) -> str:
    """The size of a gang. Only an admin is told the maximum, since the queue may be another team's."""
    asked = f"it asks for {words(excess.resource, excess.amount)}"
    return f"{asked}, and {figure(excess.resource, excess.maximum)} is the most" if scope.is_admin else asked


def trace_words(placement: Placement, scope: Scope) -> list[str]:
    """A sentence for each thing that decided the pod's queue, in order."""
    lines = [_before_the_rules(placement, scope)]
    if _sees_first_pod(placement, scope):
        lines += [_step_words(step, placement, scope) for step in placement.trace]
    lines.append(_replay_caveat(placement, scope))
    return [line for line in lines if line]


def _before_the_rules(placement: Placement, scope: Scope) -> str:
    """Says what decided the pod's queue before any placement rule was tried, or returns ""."""
    if placement.follows:
        first_pod = job_words(placement.follows, scope, placement.namespace)
        return f"It shares an application with {first_pod}, which came first and so chose the queue."
    if not placement.injected:
        return ""
    text = f"It has no queue label, so this release of YuniKorn asks for {queue_name(placement.injected)}."
    if placement.requested:
        text += f" That hides its own request, for {named(placement.requested)}."
    return text


def _step_words(step: Step, placement: Placement, scope: Scope) -> str:
    queue = _queue_words(step.queue, placement, scope)
    if step.outcome == "recovered":
        return f"Its first pod was already on a node, so it goes to {queue}, whatever the limits."
    if not step.name:
        return f"It is rejected: {_REJECTIONS[step.outcome].format(queue=queue)}."
    subject = f"Rule {step.rule} ({_rule_name(step, scope)})" if step.rule else "The fall-back"
    outcome = _OUTCOMES[step.outcome].format(queue=queue)
    return f"{subject}, in its parent rule, {outcome}" if step.by_parent else f"{subject} {outcome}"


def _rule_name(step: Step, scope: Scope) -> str:
    """A tenant is told only the kind of rule, since a tag's name is configuration and may be anything."""
    if scope.is_admin or step.name.startswith("tag namespace"):
        return step.name
    return step.name.partition(" ")[0]


def _replay_caveat(placement: Placement, scope: Scope) -> str:
    """Says that the rules could not be replayed, or that the replay differs from what YuniKorn did."""
    if placement.replayed is None:
        if placement.via == "unknown" and not placement.follows:
            return "YuniKorn's rules could not be read, so they were not replayed."
        return ""
    if not _sees_first_pod(placement, scope):
        return "The rules of today would not put that application where it is."
    today = f"put it in {_queue_words(placement.replayed, placement, scope)}" if placement.replayed else "reject it"
    return (
        f"That is not what YuniKorn did: the rules of today would {today}. The configuration, its namespace or "
        "its application's first pod may have changed since."
    )


def via_words(placement: Placement) -> str:
    """What placed a pod, in few enough words for a table's cell."""
    return f"Rule {placement.rule}" if placement.rule else VIA_TITLES[placement.via]


def headline(pods: int, surprises: int) -> str:
    """Sums up the Placement page. `surprises` counts the pods that were rejected or not placed as expected."""
    if not surprises:
        return "Every pod that asked for a queue is in it." if pods else "There are no pods to place."
    verb = "was" if surprises == 1 else "were"
    return f"{surprises:,} of {counted(pods, 'pod')} {verb} rejected, or not placed as expected."
