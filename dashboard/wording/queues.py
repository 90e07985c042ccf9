"""A queue's policies and faults in plain words."""

from dashboard.records.scope import Scope
from dashboard.wording.messages.quoting import reason_code
from dashboard.wording.names import flavor_name, name_list, named, queue_name
from dashboard.wording.vocabulary import capitalised, vocabulary_of
from integrations.report import Policy, Queue, Quota
from integrations.units import amounts_words, counted, figure, listing

_NONE = "\N{EN DASH}"
# By a policy's topic, and then its value.
_POLICIES = {
    "namespaces": {
        "all": "Any namespace may submit.",
        "none": "No namespace may submit: the queue has no namespaceSelector.",
        "some": "Only some namespaces may submit{selector}.",
    },
    "order": {
        "BestEffortFIFO": "Jobs are tried by priority, then age. One that does not fit is passed over.",
        "StrictFIFO": "Jobs start strictly by priority, then age. One that does not fit holds up all behind it.",
    },
    "usage-order": {
        "on": "Before that, jobs of the {term.local_queue} that has used least for its weight go first.",
        "unconfigured": "It asks for usage-based order, which has no effect: admission fair sharing is off in Kueue.",
    },
    "unknown-fields": {"some": "Not modelled, so answers about this queue may be wrong: {names}."},
    "preempt-own": {
        "Never": "A job never preempts another in this queue.",
        "LowerPriority": "A job may preempt jobs of lower priority in this queue.",
        "LowerOrNewerEqualPriority": "A job may preempt jobs in this queue of lower priority, or equal and newer.",
    },
    "reclaim": {
        "Never": "Quota that others have borrowed is never taken back: it returns when their jobs end.",
        "LowerPriority": "Quota that others have borrowed is taken back from jobs of lower priority.",
        "Any": "Quota that others have borrowed is taken back from any job.",
    },
    "preempt-to-borrow": {
        "Never": "A job that must borrow never preempts in other queues.",
        "LowerPriority": "A job that must borrow may preempt other borrowers of lower priority.",
        "threshold": "A job that must borrow may preempt other borrowers of lower priority, up to {count}.",
    },
    "fair-sharing": {
        "on": "Fair sharing is on: a job may preempt in a queue that borrows a larger share than this one would.",
        "order-only": "Fair sharing is on: the queue that borrows the smallest share goes first.",
    },
    "checks": {"some": "Once it has quota, a job must pass {names}."},
    "origin": {
        "rule": "A placement rule created it, and it goes when it is empty.",
        "draining": "It was removed from the configuration, and goes once its applications have ended.",
        "recovery": "It holds pods that were already on nodes and that no rule placed. No limit applies.",
    },
    "submitters": {
        "all": "Any user may submit.",
        "none": "No ACL lets anyone submit.",
    },
    "application-order": {
        "fifo": "Applications are tried by priority, then age. One that does not fit is passed over.",
        "fair": "The application that holds least is tried first. Gangs are rejected.",
        "stateaware": "Applications are tried by age, and only one may be starting at a time.",
    },
}
# The ways in which a job can fit on a flavor.
_FITS = {
    "fit": "fits its own quota",
    "borrow": "fits by borrowing",
    "reclaim": "fits by taking quota back",
    "preempt": "fits by preempting",
    "preempt-and-borrow": "fits by preempting and borrowing",
}
# Why a queue admits nothing.
_PROBLEMS = {
    "stopped": "It is stopped.",
    "terminating": "It is being deleted.",
    "flavor": "Its {term.flavor} {name} does not exist.",
    "topology": "The Topology {name} does not exist.",
    "check-missing": "Its admission check {name} does not exist.",
    "check-inactive": "Its admission check {name} is not active.",
    "multikueue-twice": "{name} is its second MultiKueue admission check.",
    "multikueue-per-flavor": "Its MultiKueue admission check {name} is limited by onFlavors.",
    "multikueue-provisioning": "It has both a MultiKueue check and {name}, which provisions nodes.",
    "topology-cohort": "This release allows no topology in a {term.cohort}.",
    "topology-preemption": "This release allows no topology in a queue that preempts.",
    "topology-check": "This release allows no topology beside its admission check {name}.",
    "cycle": "Its {term.cohorts} form a cycle.",
    "too-deep": "Its {term.cohorts} are nested too deeply to be analysed.",
    "other": "Kueue marks it inactive ({name}).",
}


def policies_words(queue: Queue, scope: Scope) -> list[str]:
    """A sentence for each of a queue's policies, without repeats."""
    return list(dict.fromkeys(policy_words(policy, scope) for policy in queue.policies))


def policy_words(policy: Policy, scope: Scope) -> str:
    facts = policy.facts
    if policy.topic == "flavors":
        return _flavor_order_words(policy, scope)
    if "who" in facts and policy.value in ("some", "set"):
        return _people_words(policy, scope)
    if policy.topic == "applications":
        return f"{queue_name(facts['at'])} runs {facts['running']} of at most {counted(facts['count'], 'application')}."
    template = _POLICIES.get(policy.topic, {}).get(policy.value)
    if template is None:
        return f"{policy.topic}: {policy.value}"
    selector = f": those that match {named(facts.get('name', ''))}" if scope.is_admin else ""
    names = name_list(facts.get("names", []))
    return template.format(selector=selector, count=facts.get("count"), names=names, term=vocabulary_of(scope))


def _flavor_order_words(policy: Policy, scope: Scope) -> str:
    facts = policy.facts
    flavors = capitalised(vocabulary_of(scope).flavors)
    stops = listing([_FITS[fit] for fit in facts["stops"]], most=5, conjunction="or")
    order = ", ".join(map(flavor_name, facts["names"]))
    text = f"{flavors} are tried in the order {order}. A job takes the first where it {stops}."
    ranking = [_FITS[fit] for fit in facts["ranking"] if fit not in facts["stops"]]
    if ranking:
        text += f" Failing that, the best wins: {' > '.join(ranking)}."
    return text


def _people_words(policy: Policy, scope: Scope) -> str:
    """Says who may submit, or whose use is limited. Only an admin is told which users and groups."""
    facts = policy.facts
    may_name = scope.is_admin or facts["who"] == ["each user"]
    who = name_list(facts["who"], _party_words, 8) if may_name else "some users or groups"
    if policy.topic == "submitters":
        return f"Only {who} may submit."
    if not may_name:
        return f"In {queue_name(facts['at'])}, {who} have a limit of their own."
    limits = [amounts_words(facts["amounts"])]
    if facts["count"]:
        limits.append(counted(facts["count"], "application"))
    return f"In {queue_name(facts['at'])}, {who} may have at most {' and '.join(filter(None, limits))}."


def _party_words(party: str) -> str:
    """One of a policy's `who`, which is stored as a user's name, as "the group NAME", or as words for everyone."""
    if party in ("each user", "all other groups together"):
        return party
    group = party.removeprefix("the group ")
    return named(party) if group == party else f"the group {named(group)}"


def limit_cells(quota: Quota, queue: Queue) -> tuple[str, str]:
    """The two cells of a quota's row that stand under the scheduler's `Terms.limit_columns`."""

    def cell(amount: int | None, unset: str) -> str:
        return unset if amount is None else figure(quota.resource, amount)

    if quota.is_guarantee:
        maximum = None if quota.borrowing_limit is None else quota.nominal + quota.borrowing_limit
        return cell(quota.nominal or None, _NONE), cell(maximum, _NONE)
    if not queue.parent:  # outside a cohort it can neither borrow nor lend
        return _NONE, _NONE
    return cell(quota.borrowing_limit, "any"), cell(quota.lending_limit, "all")


def problem_words(queue: Queue, scope: Scope) -> str:
    """Why a queue admits nothing. Empty if it does admit."""
    if not queue.problem:
        return ""
    name = reason_code(queue.problem_name, scope) if queue.problem == "other" else queue.problem_name
    return _PROBLEMS[queue.problem].format(name=named(name), term=vocabulary_of(scope))
