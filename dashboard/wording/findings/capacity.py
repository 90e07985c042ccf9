"""The words of findings about Kueue's quota, and about what holds it."""

from typing import Any

from dashboard.wording.findings.text import Text, WordedFinding, Wording
from dashboard.wording.names import flavor_name, named, queue_name, to_copy
from dashboard.wording.nodes import STATES, capacity_words, states_words
from integrations.report import Finding
from integrations.units import counted, figure, listing, words


def _cohort_cycle(finding: Finding) -> WordedFinding:
    text = Text(
        summary="The cohorts {cycle} form a cycle, so no queue under them admits anything.",
        fix="Remove the parent of one of these cohorts.",
        case=lambda name: f"ClusterQueue {queue_name(name)} is stopped by it, though its own status may say Active",
    )
    return text(finding, cycle=" → ".join(map(named, finding.facts["cohorts"])))


def _excess_line(excess: dict[str, Any]) -> str:
    quota = words(excess["resource"], excess["quota"])
    have = words(excess["resource"], excess["allocatable"])
    if excess.get("unavailable"):
        have = capacity_words(excess["resource"], excess["allocatable"], excess["unavailable"], excess["states"])
    return f"{flavor_name(excess['flavor'])}: quota of {quota}; nodes ({excess['nodes']}) have {have}"


def _unavailable_line(case: dict[str, Any]) -> str:
    with_jobs = f", with {counted(case['jobs'], 'job')} on it" if case["jobs"] else ""
    return f"{named(case['node'])} is {STATES[case['state']]}{with_jobs}"


def _shortage_words(shortage: dict[str, Any]) -> str:
    resource = shortage["resource"]
    available = words(resource, shortage["available"])
    return f"{flavor_name(shortage['flavor'])} has {available} for a quota of {figure(resource, shortage['quota'])}"


def _nodes_unavailable(finding: Finding) -> WordedFinding:
    facts = finding.facts
    count = sum(facts["states"].values())
    sentences = [f"{counted(count, 'node is', 'nodes are')} unavailable: {states_words(facts['states'])}."]
    if facts["shortages"]:
        left = listing([_shortage_words(shortage) for shortage in facts["shortages"]])
        sentences.append(f"So {left}, and an admitted job may find no node.")
    if facts["jobs"]:
        sentences.append(f"{counted(facts['jobs'], 'job has', 'jobs have')} pods on a lost node.")
    text = Text(
        summary="{sentences}",
        fix="Repair or replace the nodes that are not Ready, and uncordon the others once their maintenance is over. "
        "If that will take long, lower the quota meanwhile. To see why a node is not Ready: ",
        command="kubectl describe node NAME",
        case=_unavailable_line,
    )
    return text(finding, sentences=" ".join(sentences))


def _orphan(finding: Finding) -> WordedFinding:
    namespace = finding.namespace
    workload = finding.facts["workload"]
    queue = queue_name(finding.facts["queue"])
    name = named(f"{namespace}/{workload}")
    command = to_copy(f"kubectl -n {namespace} delete workload {workload}")
    return WordedFinding(
        summary=f"The Workload {name} still holds quota in {queue}, though its job was deleted.",
        fix=f"Check that its pods have gone, then: {command}",
        evidence=tuple(f"It holds {words(resource, amount)}" for resource, amount in finding.holds.items()),
    )


WORDINGS: dict[str, Wording] = {
    "cohort-cycle": _cohort_cycle,
    "quota-exceeds-nodes": Text(
        summary="The quota of {names} is more than the nodes have, so an admitted job may find no node.",
        fix="Lower the quota, add nodes, or correct the flavor's nodeLabels. This is no fault where an autoscaler "
        "adds nodes on demand.",
        case=_excess_line,
        markers={"names": flavor_name},
    ),
    "nodes-unavailable": _nodes_unavailable,
    "preference-inverted": Text(
        summary="Kueue {release} reads flavorFungibility.preference the wrong way round, so {names} will do the "
        "opposite of what is written.",
        fix="Upgrade to Kueue v0.16.2 or later. If you swap the values meanwhile, swap them back when you do.",
        case="{queue}: {preference}",
        markers={"names": queue_name},
    ),
    "orphan-holds-quota": _orphan,
    "preempted-repeatedly": Text(
        summary="{kind} {job} has been preempted {times} times.",
        fix="Give it a higher priority or quota that it need not borrow, and have it save checkpoints.",
        evidence="Workload {workload} has priority {priority}",
    ),
}
