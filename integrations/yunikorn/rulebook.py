"""The placement rules in order: what each placed, which never fire, and which do not do what they seem to."""

from collections import Counter
from collections.abc import Iterator, Sequence

from integrations.report import Placement, RuleUse
from integrations.units import listing
from integrations.yunikorn.access import Person, is_pattern
from integrations.yunikorn.config import ROOT, Filter, Rule
from integrations.yunikorn.coverage import Admission
from integrations.yunikorn.releases import Trait
from integrations.yunikorn.rules import KNOWN_TAGS, Placer, Request
from integrations.yunikorn.settings import DEFAULT_QUEUE_KEY, PARENT_QUEUE
from integrations.yunikorn.state import State
from integrations.yunikorn.tree import DEFAULT_QUEUE, RECOVERY_QUEUE

_STRANGER = "~"  # a name that no ACL or list can hold
_TAGS = {"namespace": "the pod's namespace", "namespace.parentqueue": f"the namespace's annotation {PARENT_QUEUE}"}


def rule_uses(state: State, admission: Admission, placements: Sequence[Placement]) -> list[RuleUse]:
    counts = Counter[tuple[str, int]]((each.via, each.rule or 0) for each in placements)
    rules = state.config.rules if state.known_config else ()
    shadows = dict(_shadows(state, admission, rules))
    uses = [
        RuleUse(
            number,
            f"fixed {rule.value}" if rule.kind == "fixed" else rule.title,
            _text(rule) + ("" if state.config.placement_rules else " No rule is configured, so this one is implied."),
            counts["rule", number],
            "rule",
            *shadows.get(number, ("", "")),
            tuple(dict.fromkeys(_traps(state, rule))),
        )
        for number, rule in enumerate(rules, 1)
    ]
    falls_back = state.release.has(Trait.FALLS_BACK) and state.tree.get(DEFAULT_QUEUE)
    acl = ", if its ACL admits the user" if state.release.has(Trait.CHECKS_FALL_BACK_ACL) else ""
    endings = (
        ("recovery", "Recovery", f"A pod that is already on a node goes to {RECOVERY_QUEUE}.", False),
        ("fall-back", "Fall-back", f"Any other goes to {DEFAULT_QUEUE}{acl}.", falls_back),
        ("rejected", "Rejected", "What no rule places, or a rule fails on, is rejected, and its pods fail.", True),
        ("unknown", "Not explained", "The rules of today do not give the queue that the pod is in.", False),
    )
    return uses + [
        RuleUse(0, title, text, counts[via, 0], via) for via, title, text, always in endings if always or counts[via, 0]
    ]


def _source(rule: Rule) -> str:
    if rule.kind == "tag":
        return f"the queue named by {_TAGS.get(rule.value.lower(), f'the tag {rule.value}')}"
    named = {"provided": "the queue that the pod asks for", "user": "the queue named after the user"}
    return named.get(rule.kind, rule.value.lower())


def _whom(rule: Filter) -> str:
    if not (rule.users or rule.groups):
        return "for nobody" if rule.type == "deny" else ""
    parts = [
        f"{noun}s that match {names[0]}"
        if is_pattern(names)
        else f"the {noun}{'s' * (len(names) > 1)} {listing(names, 6)}"
        for noun, names in (("user", rule.users), ("group", rule.groups))
        if names
    ]
    return f"{'not for' if rule.type == 'deny' else 'only for'} {', or '.join(parts)}"


def _text(rule: Rule) -> str:
    sources = ", under ".join(map(_source, rule.chain))
    text = f"Takes {sources}, {'creating it if need be' if rule.create else 'if it exists'}."
    whom = "; ".join(filter(None, (_whom(each.filter) for each in rule.chain)))
    return f"{text} It is {whom}." if whom else text


def _is_unfiltered(rule: Rule) -> bool:
    return not any(_whom(each.filter) for each in rule.chain)


def _shadows(state: State, admission: Admission, rules: Sequence[Rule]) -> Iterator[tuple[int, tuple[str, str]]]:
    """For each rule after one that takes everything: why it does not fire, and what to do."""
    fills = any(admission.processes(name)[0] and admission.labels(name) for name in state.namespaces)
    injected = (state.settings.injected_queue if fills else "") or state.settings.shim_queue
    for number, rule in enumerate(rules[:-1], 1):
        if found := _is_unfiltered(rule) and _takes_all(state, number, rule, injected):
            for later, each in enumerate(rules[number:], number + 1):
                yield later, (f"Rule {later} ({each.title}) {found[0]}", found[1])
            return


def _takes_all(state: State, number: int, rule: Rule, injected: str) -> tuple[str, str] | None:
    placer, anyone = Placer([rule], state.tree, state.release), Person("any-other-user", (_STRANGER,))

    def takes(person: Person, queue: str = "") -> bool:
        return placer.place(Request(queue, person, state.namespace("any-other-namespace"))).via == "rule"

    if rule.kind != "provided":
        why = f"normally never fires, because rule {number} ({rule.title}) has no filter and places every pod first."
        fix = f"Move it above rule {number}, give rule {number} a filter, or remove it."
        return (why, fix) if takes(anyone) else None
    queue = state.tree.get(injected) or state.tree.root
    acls = [acl for each in queue.chain for acl in each.acls]
    listed = [Person(user, ()) for acl in acls for user in acl.users] + [Person("x", tuple(acl.groups)) for acl in acls]
    if not injected or not any(takes(each, injected) for each in (anyone, *listed)):
        return None
    whose = "" if takes(anyone, injected) else f" and whose user may submit to {injected}"
    return (
        f"never fires for a pod that names no queue{whose}, because YuniKorn {state.release} gives such a pod the "
        f"queue {injected}, which rule {number} (provided) takes first.",
        "Upgrade to 1.5.2 or later, which adds no queue name; a preview of that release shows where pods "
        f"would land. Until then, {_interim(state, number, rule, injected)}",
    )


def _interim(state: State, number: int, rule: Rule, injected: str) -> str:
    queue = state.tree.get(injected)
    steps = [
        *([f"take create off rule {number}"] if rule.create else []),
        *([f"remove {injected} from queues.yaml"] if queue and queue.managed else []),
        *([f"let {injected} empty"] if queue else []),
    ]
    return (
        f"{listing(steps)}; or move this rule above rule {number}, where it overrides the queues that pods ask for. "
        f"Emptying {DEFAULT_QUEUE_KEY} does not help: YuniKorn then asks for {state.settings.shim_queue} itself."
    )


def _traps(state: State, rule: Rule) -> Iterator[str]:
    for each in rule.chain:
        value, kind = each.value.lower(), each.filter.type
        if each.kind == "tag" and value not in KNOWN_TAGS:
            yield f"YuniKorn sets no tag {each.value}, so it never matches. A pod's labels are not tags."
        if kind != "deny" and kind.lower() == "deny":
            yield f"Its filter's type is {kind}. Only deny in lower case denies, so this one allows."
        if kind == "deny" and not (each.filter.users or each.filter.groups):
            yield "Its filter denies and names nobody, which refuses everybody."
        if each.kind == "fixed" and value.startswith(ROOT) and value != ROOT and not value.startswith(f"{ROOT}."):
            yield f"{each.value} starts with root, so it is taken for a full name. Write root.{each.value}."
        if each is not rule and each.kind == "fixed" and value == ROOT:
            yield "Its parent rule gives root, which becomes root.root. Remove the parent rule."
    if rule.create and rule.parent and not rule.parent.create and rule.parent.title == "tag namespace.parentqueue":
        wanted = (state.namespace(name).annotations.get(PARENT_QUEUE, "") for name in state.namespaces)
        names = {
            name if name.startswith(f"{ROOT}.") else f"{ROOT}.{name.replace('.', '_dot_')}" for name in wanted if name
        }
        if absent := sorted(name for name in names if not state.tree.get(name)):
            yield f"Namespaces name the parent {listing(absent)}, which its parent rule may not create."
    closed = not any(acl.everyone or acl.users or acl.groups for acl in state.tree.root.acls)
    if rule.create and not rule.parent and rule.kind in ("tag", "user") and closed:
        yield "It creates queues under root, whose ACL admits nobody, so it reaches only queues that exist."
