"""Clauses about nodes. Their names and taints are for admins only."""

from dashboard.wording.cause_words.records import Wait
from dashboard.wording.names import name_list, named
from integrations.units import counted, figure


def which_taint(wait: Wait) -> str:
    """The taint in brackets, or "" for a viewer who may not see it."""
    return f" ({named(wait.facts['taint'])})" if wait.scope.is_admin else ""


def which_nodes(wait: Wait) -> str:
    """The nodes' names in brackets, or "" for a viewer who may not see them."""
    return f" ({name_list(wait.facts['nodes'])})" if wait.scope.is_admin else ""


def tied_to(wait: Wait) -> str:
    """The sort of domain to which Kueue has tied a pod, such as "node" or "rack"."""
    name = wait.facts["level"].rpartition("/")[2]
    return "node" if name == "hostname" else str(name)


def node_total(wait: Wait) -> str:
    """Such as "8 in all, ", or "" for a tenant: what a flavor's nodes have is a total of every team's."""
    facts = wait.facts
    return f"{figure(facts['resource'], facts['bound'])} in all, " if wait.scope.sees_all_queues else ""


def ruled_out(wait: Wait) -> str:
    """Sentences to append about the nodes of a topology that Kueue does not use for the job. May be ""."""
    facts = wait.facts
    text = ""
    if tainted := facts.get("tainted"):
        text += f" A taint that it does not tolerate{which_taint(wait)} rules out {_share_of(tainted, facts['nodes'])}."
    if unselected := facts.get("unselected"):
        text += f" What it selects ({named(facts['selector'])}) rules out {_share_of(unselected, facts['nodes'])}."
    if unready := facts.get("unready"):
        text += f" {counted(unready, 'node is', 'nodes are')} left out as cordoned or not ready."
    return text


def the_rest(wait: Wait) -> str:
    """A sentence to append if some nodes are not ruled out, though they are not enough."""
    facts = wait.facts
    if facts["tainted"] + facts["unselected"] == facts["nodes"]:
        return ""
    return " The rest could not hold it even when empty."


def _share_of(count: int, nodes: int) -> str:
    if count < nodes:
        return f"{count:,} of the {nodes:,} ready nodes"
    return "the only ready node" if nodes == 1 else f"all {nodes:,} ready nodes"
