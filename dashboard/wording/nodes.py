"""Nodes' states, and what they leave of a flavor."""

from collections.abc import Mapping

from integrations.report import Job
from integrations.units import counted, figure

# In the order in which they are listed.
STATES = {
    "available": "available",
    "cordoned": "cordoned",
    "not-ready": "NotReady",
    "unreachable": "unreachable",
    "stuck-joining": "stuck joining",
    "joining": "joining",
    "leaving": "being removed",
}
STATE_MEANINGS = {
    "available": "It is Ready, and takes new pods.",
    "cordoned": "It is cordoned, so it takes no new pods. Those that are on it still run.",
    "not-ready": "It is NotReady, so it takes no new pods, and those that are on it may have stopped.",
    "unreachable": "It has stopped reporting, so it takes no new pods, and those that are on it may have stopped.",
    "stuck-joining": "It is Ready, but has kept a start-up taint for over 15 minutes, so it takes no new pods.",
    "joining": "It is new, and not yet ready for pods.",
    "leaving": "An autoscaler is removing it, so it takes no new pods.",
}


def states_words(counts: Mapping[str, int]) -> str:
    """Words how many nodes are in each state: 4 cordoned, 1 NotReady."""
    return ", ".join(f"{counts[state]:,} {words}" for state, words in STATES.items() if counts.get(state))


def capacity_words(resource: str, installed: int, unavailable: int, states: Mapping[str, int]) -> str:
    """What a flavor's nodes have: "96", or "56 of 96: 4 cordoned, 1 NotReady"."""
    if not unavailable:
        return figure(resource, installed)
    return f"{figure(resource, installed - unavailable)} of {figure(resource, installed)}: {states_words(states)}"


def lost_pods_words(job: Job) -> str:
    """Says that some of a job's pods are on a lost node, which it does not name."""
    lost = job.lost_pods
    nodes = {pod.node for pod in job.pods if pod.is_lost}
    where = "a node that is" if len(nodes) == 1 else f"{len(nodes)} nodes that are"
    which = "Its pod is" if len(job.pods) == 1 else f"{lost:,} of its {counted(len(job.pods), 'pod')} {_verb(lost)}"
    return (
        f"{which} on {where} NotReady or unreachable, so it may have stopped working. "
        "Unless the node comes back, Kubernetes evicts such pods, by default after 5 minutes."
    )


def _verb(count: int) -> str:
    return "is" if count == 1 else "are"
