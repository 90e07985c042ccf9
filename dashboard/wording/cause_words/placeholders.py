"""What stands for each placeholder in a cause's sentence. Any that is not listed here is one of the blocker's facts.

Each function takes a `Wait`: one reason why a job waits (its blocker), the job, its queue and the viewer's scope.
The facts are the names and figures that the analysis stored with the blocker. Among them, `at` is the queue on which
a limit is set, and `bound` is the amount of a limit.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime

from dashboard.records.scope import Scope
from dashboard.wording.cause_words import checks, nodes
from dashboard.wording.cause_words.records import Wait
from dashboard.wording.messages.quoting import Quoter
from dashboard.wording.names import flavor_name, job_list, name_list, named, queue_name
from dashboard.wording.placement import rejection_words
from dashboard.wording.quota import free_words
from dashboard.wording.vocabulary import capitalised
from integrations.report import Blocker
from integrations.units import counted, duration, figure, words


def other_jobs(wait: Wait) -> str:
    """The jobs that are in the way, named as far as the viewer may know them."""
    return job_list(wait.blocker.others, scope_for_others(wait.blocker, wait.scope), wait.job.ref.namespace)


def scope_for_others(blocker: Blocker, scope: Scope) -> Scope:
    """The scope in which a blocker's other jobs are named. Where they may be outside the cohort, no team is."""
    is_about_nodes = blocker.cause == "topology-no-fit" or blocker.variant == "nodes"
    return replace(scope, names_teams=False) if is_about_nodes or blocker.cause == "waiting-for-pods-ready" else scope


def _scheduler_says(wait: Wait) -> str:
    """A sentence to append that quotes the scheduler's message, or "" if there is none."""
    message = Quoter(wait.job, wait.queue, wait.scope).scheduler_says()
    return f" {wait.job.scheduler} says: {message}" if message else ""


def _name(wait: Wait) -> str:
    marker = flavor_name if wait.blocker.variant == "two-flavors" else named
    return marker(wait.facts["name"])


def _names(wait: Wait) -> str:
    marker = flavor_name if wait.blocker.variant in ("flavors-conflict", "flavors-disjoint") else named
    return name_list(wait.facts["names"], marker) or "unnamed"


def _some_pods(wait: Wait) -> str:
    """The pods that are affected: "its pod", or such as "3 of its pods"."""
    return "its pod" if wait.job.pod_count == 1 else f"{wait.facts['count']} of its pods"


def _stuck_pods(wait: Wait) -> str:
    """The subject and verb for pods that do not go: "its pod NAME is", or such as "3 of its pods are"."""
    facts = wait.facts
    return f"its pod {named(facts['names'][0])} is" if facts["count"] == 1 else f"{facts['count']} of its pods are"


def _queues_present(wait: Wait) -> str:
    """A sentence that lists the LocalQueues which the job's namespace does have."""
    names = wait.facts["present"]
    return f"It has {name_list(names)}." if names else "It has no queues at all."


def _until_backoff_ends(wait: Wait) -> str:
    """How much longer an evicted job is kept out of its queue, such as "for 5 min more"."""
    until = wait.facts["until"]
    seconds_left = (datetime.fromisoformat(until) - wait.now).total_seconds() if until else 0
    if seconds_left > 0:
        return f"for {duration(seconds_left)} more"
    return "until Kueue's controller lets it back"


def _unmet_selector(wait: Wait) -> str:
    """A clause that lists the terms of the queue's namespaceSelector which the namespace fails, or "".

    Only an admin is told, since a queue's selector may name other teams' namespaces.
    """
    if wait.scope.is_admin and "unmet" in wait.facts:
        return f", which does not satisfy {name_list(wait.facts['unmet'])}"
    return ""


def _topology_room(wait: Wait) -> str:
    """How many of the job's pods fit, such as "room for only 2 of its 4 pods"."""
    facts = wait.facts
    if facts["fitting"]:
        return f"room for only {facts['fitting']} of its {facts['pods']} pods"
    return "no room for its pod" if facts["pods"] == 1 else "no room for its pods"


def _topology_domain(wait: Wait) -> str:
    """Where the pods must fit together: such as "the best rack", or "the whole topology"."""
    level_label = wait.facts["level"]
    return f"the best {level_label.rpartition('/')[2]}" if level_label else "the whole topology"


def _rejected_because(wait: Wait) -> str:
    """A colon and the reason why YuniKorn rejected the job's application, or "" if it is not known."""
    placement = wait.job.placement
    reason = rejection_words(placement, wait.scope) if placement else ""
    return f": {reason}" if reason else ""


def _limit_is_above(wait: Wait) -> str:
    """A sentence to append if the limit is set on a parent of the job's queue, or else ""."""
    if wait.job.queue.startswith(f"{wait.facts['at']}."):
        return f" That covers its queue, {queue_name(wait.job.queue)}."
    return ""


def _limited_party(wait: Wait) -> str:
    """The user or group that is at its limit."""
    kind = wait.facts["kind"]
    name = wait.facts["name"]
    if name == "*":
        return "the pool of groups with no limit of their own"
    return f"the {kind} {named(name)}" if name else f"its application's {kind}"


def _largest_node(wait: Wait) -> str:
    """A clause that says how much of the resource the largest node has."""
    facts = wait.facts
    if not facts["bound"]:
        return "no node has any"
    return f"the largest node has {figure(facts['resource'], facts['bound'])}"


def _free_under_maximum(wait: Wait) -> str:
    """A clause that says how much is free under the maximum that holds the job back.

    It has a figure only if the queue's own quota is limited by the maximum of that same queue or parent.
    """
    facts = wait.facts
    quotas = wait.queue.quotas if wait.queue else ()
    quota = next((quota for quota in quotas if quota.resource == facts["resource"]), None)
    if quota and quota.binds_at == facts.get("at"):
        return free_words(quota)
    return "too little is free"


_PLACEHOLDERS: dict[str, Callable[[Wait], object]] = {
    # For any cause.
    "term": lambda wait: wait.vocabulary,
    "namespace": lambda wait: named(wait.job.ref.namespace),
    "queue": lambda wait: queue_name(wait.job.queue),
    "local_queue": lambda wait: named(wait.job.local_queue),
    "age": lambda wait: duration((wait.now - wait.job.created).total_seconds()),
    "others": other_jobs,
    "says": _scheduler_says,
    # Facts that are not shown as they are stored.
    "name": _name,
    "flavor": lambda wait: flavor_name(wait.facts["flavor"]),
    "other": lambda wait: flavor_name(wait.facts["other"]),
    "at": lambda wait: queue_name(wait.facts["at"]),
    "key": lambda wait: named(wait.facts["key"]),
    "amount": lambda wait: words(wait.facts["resource"], wait.facts["amount"]),
    "bound": lambda wait: figure(wait.facts["resource"], wait.facts["bound"]),
    "total": lambda wait: figure(wait.facts["resource"], wait.facts["total"]),
    "names": _names,
    "resources": lambda wait: name_list(wait.facts["resources"]) or "unnamed",
    "unread_kind": lambda wait: wait.vocabulary.kind(wait.facts["kind"]),
    "some_pods": _some_pods,
    "present": _queues_present,
    "until": _until_backoff_ends,
    "unmet": _unmet_selector,
    "room": _topology_room,
    "where": _topology_domain,
    "ruled_out": nodes.ruled_out,
    "the_rest": nodes.the_rest,
    "which_taint": nodes.which_taint,
    "tied_to": nodes.tied_to,
    "which_nodes": nodes.which_nodes,
    "node_total": nodes.node_total,
    "stuck_pods": _stuck_pods,
    "keys": lambda wait: name_list(wait.facts["keys"]),
    "other_quota": lambda wait: "and has quota free" if wait.facts["other_has_quota"] else "though its quota is in use",
    "failed": lambda wait: name_list(wait.facts["failed"]),
    "provisioning": checks.provisioning,
    "retry": checks.retry,
    # For YuniKorn's causes.
    "because": _rejected_because,
    "above": _limit_is_above,
    "applications": lambda wait: counted(wait.facts["most"], "application"),
    "whose": _limited_party,
    "Whose": lambda wait: capitalised(_limited_party(wait)),
    "largest": _largest_node,
    "free": _free_under_maximum,
}


class Placeholders(dict[str, object]):
    """Values for `str.format_map`. Each is worked out only if the sentence asks for it."""

    def __init__(self, wait: Wait, **given: str) -> None:
        super().__init__(given)
        self._wait = wait

    def __missing__(self, name: str) -> object:
        if name in _PLACEHOLDERS:
            return _PLACEHOLDERS[name](self._wait)
        return self._wait.facts[name]
