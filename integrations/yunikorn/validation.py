"""Why YuniKorn would refuse a queue configuration, and so keep the one that it has."""

from collections.abc import Iterator

from integrations.cluster.quantity import add_into
from integrations.units import words
from integrations.yunikorn.access import GROUP_NAME, is_pattern, is_queue_name, is_user_name
from integrations.yunikorn.api import Counts
from integrations.yunikorn.config import ROOT, Filter, Limit, Partition, QueueConfig, Rule, parse_counts
from integrations.yunikorn.patterns import is_valid
from integrations.yunikorn.releases import Release, Trait

_KINDS = ("provided", "user", "tag", "fixed")


def refusals(config: Partition, release: Release) -> list[str]:
    queues = {name: queue for name, queue, _ in config.walk()}
    found = [fault for name, queue in queues.items() for fault in _of_queue(name, queue, queues, release)]
    if config.root.resources.guaranteed or config.root.resources.max:
        found.append("root may have no resources of its own: its maximum is what the nodes have.")
    if config.limits and config.root.limits != config.limits and release.has(Trait.PARTITION_LIMITS):
        found.append("The partition's limits differ from root's.")
    if config.node_sort_policy.type not in ("", "fair", "binpacking"):
        found.append(f"The nodesortpolicy is {config.node_sort_policy.type[:60]!r}, and must be fair or binpacking.")
    if any(weight < 0 for weight in config.node_sort_policy.resource_weights.values()):
        found.append("The nodesortpolicy may have no negative weight.")
    keys = {
        Trait.STATE_DUMP_PATH: config.state_dump_file_path,
        Trait.GROUP_RESOLVER: config.user_group_resolver.type,
        Trait.QUOTA_PREEMPTION: config.preemption.quota_preemption_enabled is not None,
    }
    found += [f"This release has no key {key.value[0]}." for key, used in keys.items() if used and not release.has(key)]
    _guarantees(ROOT, config.root, {}, found)
    named = {ROOT: config.root}  # a fixed rule's value is lowered for this check, but the queues' names are not
    for name, queue in queues.items():
        if name.rpartition(".")[0] in named and queue.name == queue.name.lower():
            named[name] = queue
    for number, rule in enumerate(config.placement_rules, 1):
        found += [f"Rule {number}: {fault}" for fault in _of_rule(rule, named, release)]
    return list(dict.fromkeys(found))


def _words(name: str, count: int) -> str:
    """An amount of `cpu` limits no pod, but is checked like any other."""
    return f"{count:,} cpu" if name == "cpu" else words("cpu" if name == "vcore" else name, count)


def _above(some: Counts, bound: Counts) -> str:
    """The first excess, in words. A resource that the bound lacks is unlimited."""
    excess = (
        f"{_words(name, some[name])} against {_words(name, most)}"
        for name, most in bound.items()
        if some.get(name, 0) > most
    )
    return next(excess, "")


def _guarantees(name: str, queue: QueueConfig, ceiling: Counts, found: list[str]) -> Counts:
    guaranteed, maximum = parse_counts(queue.resources.guaranteed), parse_counts(queue.resources.max)
    if excess := _above(maximum, ceiling):
        found.append(f"The maximum of {name} is above that of a queue over it: {excess}.")
    if excess := _above(guaranteed, maximum):
        found.append(f"The guarantee of {name} is above its maximum: {excess}.")
    ceiling, promised = maximum | {key: min(most, maximum.get(key, most)) for key, most in ceiling.items()}, Counts()
    for child in queue.queues:
        add_into(promised, _guarantees(f"{name}.{child.name.lower()}", child, ceiling, found))
    for what, bound in (("guarantee", guaranteed), ("maximum", ceiling)):
        if excess := _above(promised, bound):
            found.append(f"The queues under {name} are guaranteed more than its {what}: {excess}.")
    return guaranteed if any(guaranteed.values()) else promised


def _of_queue(name: str, queue: QueueConfig, queues: dict[str, QueueConfig], release: Release) -> Iterator[str]:
    if not is_queue_name(queue.name, release):
        yield f"{queue.name!r}, in {name}, is not a name that this release allows for a queue."
    if any(acl.count(" ") > 1 for acl in (queue.submit_acl, queue.admin_acl)):
        yield f"An ACL of {name} has more than one space. Write users, one space, then groups."
    if len({child.name.lower() for child in queue.queues}) < len(queue.queues):
        yield f"Two queues under {name} have the same name."
    for child in queue.queues if queue.max_applications else ():
        if not 0 < child.max_applications <= queue.max_applications:
            yield f"{name}.{child.name} needs a maxapplications from 1 to its parent's {queue.max_applications}."
    above = [queues[name[:end]] for end, mark in enumerate(name) if mark == "." and name[:end] in queues]
    for field in ("users", "groups"):
        names = [each for limit in queue.limits for each in getattr(limit, field)]
        if len(set(names)) < len(names) or "*" in names[:-1]:
            yield f"The limits of {name} must name each of their {field} once, and * last."
        if names == ["*"] and field == "groups":
            yield f"The limits of {name} may have * as a group only after a named group."
    for limit in queue.limits:
        yield from (f"A limit of {name} {fault}" for fault in _of_limit(limit, queue, above, release))


def _of_limit(limit: Limit, queue: QueueConfig, above: list[QueueConfig], release: Release) -> Iterator[str]:
    amounts = parse_counts(limit.max_resources)
    if not (limit.users or limit.groups):
        yield "names no user and no group."
    if not (limit.max_applications or amounts):
        yield "limits nothing."
    if amounts and not any(amounts.values()):
        yield "has nothing but zeros in maxresources."
    wrong = [each for each in limit.users if not is_user_name(each, release)]
    for name in {*wrong, *(each for each in limit.groups if not GROUP_NAME.fullmatch(each))} - {"*"}:
        yield f"has the invalid name {name!r}."
    if 0 < queue.max_applications < limit.max_applications:
        yield "allows more applications than the queue does."
    if excess := _above(amounts, parse_counts(queue.resources.max)):
        yield f"is above the queue's maximum: {excess}."
    higher = [each for other in above for each in other.limits]
    for field in ("users", "groups"):
        for name in getattr(limit, field):
            named = [each for each in higher if name in getattr(each, field)]
            wild = [each for each in higher if "*" in getattr(each, field)]
            for outer in named or ([] if release.has(Trait.WILDCARD_FILLS_IN) else wild):
                more_apps = outer.max_applications and not 0 < limit.max_applications <= outer.max_applications
                if more_apps or _above(amounts, parse_counts(outer.max_resources)):
                    yield f"allows {name} more than a limit further up does."


def _of_filter(rule: Filter, release: Release) -> Iterator[str]:
    if rule.type.lower() not in ("", "allow", "deny"):
        yield f"its filter's type is {rule.type!r}, and must be allow or deny."
    for entries, is_name in (
        (rule.users, lambda name: is_user_name(name, release)),
        (rule.groups, GROUP_NAME.fullmatch),
    ):
        if len(entries) == 1 and not is_name(entries[0]) and not (is_pattern(entries) and is_valid(entries[0])):
            yield f"{entries[0][:60]!r}, in its filter, is neither a name nor a regular expression."


def _of_rule(rule: Rule, queues: dict[str, QueueConfig], release: Release) -> Iterator[str]:
    for each in rule.chain:
        yield from _of_filter(each.filter, release)
        if each.kind not in _KINDS:
            yield f"there is no kind of rule called {each.name!r}."
        elif each.kind in ("tag", "fixed") and not each.value:
            yield f"a {each.kind} rule needs a value."
        elif each.kind == "fixed" and each.parent and each.value.lower().startswith(ROOT):
            yield "a fixed rule whose value starts with root may have no parent rule."
        elif each.kind == "fixed" and release.has(Trait.RULES_CHECK_NAMES):
            wrong = (part for part in each.value.split(".") if not is_queue_name(part, release))
            yield from (f"{part[:60]!r} is not a queue's name." for part in wrong)
    # As far as it is fixed, from the top, the queue must exist or be one that can be created.
    name, whole = "", True
    for each in reversed(rule.chain):
        if each.name != "fixed":
            whole = False
            break
        name = each.value.lower() if each.value.startswith(ROOT) else f"{name or ROOT}.{each.value.lower()}"
    nearest = name
    while nearest and nearest not in queues:
        nearest = nearest.rpartition(".")[0]
    if name in queues:
        if queues[name].parent == whole:
            yield f"{name} must {'be a leaf' if whole else 'have parent: true'}."
    elif nearest and not (queues[nearest].parent or queues[nearest].queues):
        yield f"{name} cannot be created, since {nearest} is a leaf."
    elif name and not rule.create:
        yield f"{name} does not exist in lower case, and the rule may not create it."
