"""Sentences that follow a cause's own, where a job's request or its place in line is not what it may seem."""

from dashboard.wording.cause_words.records import Wait
from dashboard.wording.names import flavor_name, name_list, named

_USAGE_ORDER = {
    "on": " Jobs go by the recent usage of their {term.local_queue} first, and only then by priority.",
    "weight-zero": (
        " Its {term.local_queue}, {name}, has a weight of 0, so it comes after the jobs of any with a weight above 0, "
        "whatever its priority."
    ),
}


def notes_on(wait: Wait) -> str:
    """Sentences to append to a blocker's own. May be ""."""
    facts = wait.blocker.facts
    text = ""
    if resources := facts.get("pod_level"):
        text += f" For {name_list(resources)}, Kueue counts what the pod as a whole requests, in spec.resources."
    if resources := facts.get("claimed"):
        text += f" The devices that its pods claim count against the quota of {name_list(resources)}."
    if flavor := facts.get("idle_flavor"):
        text += (
            f" {flavor_name(flavor)} has both quota and a node with room, but Kueue chose by quota alone, and the "
            f"node labels of its {wait.vocabulary.flavor} now keep it from there."
        )
    if facts.get("overtaken"):
        text += (
            " It would fit but for jobs that came after it and were admitted first, and more can keep doing so. An "
            "admin can end that with StrictFIFO, or with the preemption policy LowerOrNewerEqualPriority."
        )
    if order := facts.get("usage_order"):
        text += _USAGE_ORDER[order].format(term=wait.vocabulary, name=named(wait.job.local_queue))
    return text
