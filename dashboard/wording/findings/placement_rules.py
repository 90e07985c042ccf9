"""The words of YuniKorn's placement rules and of their faults, for findings and for the Placement page."""

from collections.abc import Mapping
from typing import Any

from dashboard.wording.findings.text import WordedFinding, Wording, marked, names_in
from dashboard.wording.names import name_list, named, queue_name
from integrations.report import Finding, RuleNote
from integrations.units import listing
from integrations.yunikorn.settings import PARENT_QUEUE

_MOST_NAMES_IN_A_FILTER = 6
_TAGS = {"namespace": "the pod's namespace", "namespace.parentqueue": f"the namespace's annotation {PARENT_QUEUE}"}
_TAKEN_FIRST = (
    "because YuniKorn {release} gives such a pod the queue {queue}, which rule {earlier_number} (provided) takes first."
)
# Why a rule never fires, by variant. Each follows the rule's number and title.
_SHADOWS = {
    "catch-all": "normally never fires, because rule {earlier_number} ({earlier_title}) has no filter and places every "
    "pod first.",
    "injected-queue": "never fires for a pod that names no queue, " + _TAKEN_FIRST,
    "injected-queue-for-some": "never fires for a pod that names no queue and whose user may submit to {queue}, "
    + _TAKEN_FIRST,
}
_CATCH_ALL_FIX = "Move it above rule {earlier_number}, give rule {earlier_number} a filter, or remove it."
_INJECTION_FIX = (
    "Upgrade to 1.5.2 or later, which adds no queue name; a preview of that release shows where pods would land. "
    "Until then, {workaround}; or move this rule above rule {earlier_number}, where it overrides the queues that pods "
    "ask for. Emptying {setting} does not help: YuniKorn then asks for {shim_queue} itself."
)
_WORKAROUND_STEPS = {
    "stop-creating": "take create off rule {earlier_number}",
    "remove-queue": "remove {queue} from queues.yaml",
    "let-queue-empty": "let {queue} empty",
}
# How a rule does not do what it seems to, by variant.
_TRAPS = {
    "unknown-tag": "YuniKorn sets no tag {tag}, so it never matches. A pod's labels are not tags.",
    "deny-with-capitals": "Its filter's type is {type}. Only deny in lower case denies, so this one allows.",
    "denies-everybody": "Its filter denies and names nobody, which refuses everybody.",
    "starts-with-root": "{value} starts with root, so it is taken for a full name. Write root.{value}.",
    "parent-is-root": "Its parent rule gives root, which becomes root.root. Remove the parent rule.",
    "root-is-closed": "It creates queues under root, whose ACL admits nobody, so it reaches only queues that exist.",
    "absent-parents": "Namespaces name the parent {names}, which its parent rule may not create.",
}


# What a rule does


def rule_words(rule: Mapping[str, Any]) -> str:
    """Says which queue a rule gives, and for whom, from the facts of its description."""
    queue = ", under ".join(map(_queue_words, rule["chain"]))
    creation = "creating it if need be" if rule["creates"] else "if it exists"
    sentences = [f"Takes {queue}, {creation}."]
    if rule["filters"]:
        whom = "; ".join(map(_filter_words, rule["filters"]))
        sentences.append(f"It is {whom}.")
    if rule["is_implied"]:
        sentences.append("No rule is configured, so this one is implied.")
    return " ".join(sentences)


def _queue_words(link: Mapping[str, str]) -> str:
    value = link["value"]
    match link["kind"]:
        case "tag":
            tag = _TAGS.get(value.lower(), f"the tag {named(value)}")
            return f"the queue named by {tag}"
        case "provided":
            return "the queue that the pod asks for"
        case "user":
            return "the queue named after the user"
        case _:
            return queue_name(value.lower())


def _filter_words(rule_filter: Mapping[str, Any]) -> str:
    if not rule_filter["lists"]:  # an empty filter is listed only if it denies
        return "for nobody"
    whom = ", or ".join(map(_list_words, rule_filter["lists"]))
    return f"not for {whom}" if rule_filter["denies"] else f"only for {whom}"


def _list_words(listed: Mapping[str, Any]) -> str:
    """Words a filter's list of users, or of groups."""
    noun = listed["kind"]
    names = listed["names"]
    if listed["is_pattern"]:
        return f"{noun}s that match {named(names[0])}"
    plural = "s" if len(names) > 1 else ""
    return f"the {noun}{plural} {name_list(names, most=_MOST_NAMES_IN_A_FILTER)}"


# Its faults. A finding has the variant and the data of the note that it was made from, so these take either.


def shadow_words(shadow: RuleNote | Finding) -> str:
    """Says why a rule never fires."""
    return ("Rule {number} ({title}) " + _SHADOWS[shadow.variant]).format_map(marked(shadow.facts))


def shadow_fix_words(shadow: RuleNote | Finding) -> str:
    """Says how to make a shadowed rule fire."""
    if shadow.variant == "catch-all":
        return _CATCH_ALL_FIX.format_map(marked(shadow.facts))
    steps = [_WORKAROUND_STEPS[step].format_map(marked(shadow.facts)) for step in shadow.details["steps"]]
    return _INJECTION_FIX.format(workaround=listing(steps), **marked(shadow.facts), **marked(shadow.details))


def trap_words(trap: RuleNote | Finding) -> str:
    """Says how a rule does not do what it seems to."""
    facts = marked(trap.facts)
    if "names" in facts:
        facts["names"] = names_in(trap.facts)
    return _TRAPS[trap.variant].format_map(facts)


def _shadow_finding(finding: Finding) -> WordedFinding:
    return WordedFinding(shadow_words(finding), shadow_fix_words(finding), (rule_words(finding.details["rule"]),))


def _trap_finding(finding: Finding) -> WordedFinding:
    opening = "Placement rule {number} ({title}) does not do what it seems to.".format_map(finding.facts)
    return WordedFinding(
        summary=f"{opening} {trap_words(finding)}",
        fix="Correct the rule in queues.yaml.",
        evidence=(rule_words(finding.details["rule"]),),
    )


WORDINGS: dict[str, Wording] = {
    **{f"placement-rule-shadowed/{variant}": _shadow_finding for variant in _SHADOWS},
    **{f"placement-rule-trap/{variant}": _trap_finding for variant in _TRAPS},
}
