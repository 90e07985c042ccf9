"""What follows from nodes that are unavailable: for the jobs on them, for YuniKorn's pool, and as a finding."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from integrations.cluster.availability import FAULTS, LOST
from integrations.cluster.objects import PODS
from integrations.cluster.quantity import Amounts, add_into
from integrations.cluster.snapshot import Snapshot
from integrations.evidence import MOST_NAMES, cases
from integrations.report import Finding, Flavor, Job, Node, PodSummary, Report
from integrations.units import by_importance
from integrations.yunikorn.api import FLAVOR as YUNIKORN


def with_lost_pods(jobs: list[Job], nodes: Sequence[Node], snapshot: Snapshot) -> list[Job]:
    """Marks each pod that is on a lost node. Its own status goes on saying Running, since only that node writes it."""
    lost_nodes = {node.name for node in nodes if node.state in LOST}
    if not lost_nodes:
        return jobs

    def marked(pod: PodSummary, namespace: str) -> PodSummary:
        live = snapshot.get(PODS, pod.name, namespace) if pod.node in lost_nodes else None
        return replace(pod, is_lost=True) if live and not live.ended else pod

    def with_marks(job: Job) -> Job:
        if not any(pod.node in lost_nodes for pod in job.pods):
            return job
        return replace(job, pods=tuple(marked(pod, job.ref.namespace) for pod in job.pods))

    return [with_marks(job) if job.pods else job for job in jobs]


def with_pool_availability(flavors: Sequence[Flavor], nodes: Sequence[Node]) -> list[Flavor]:
    """Says which of YuniKorn's nodes are unavailable. It counts them all in its own totals."""
    unavailable = [node for node in nodes if node.state != "available" and YUNIKORN in node.flavors]
    return [_without(flavor, unavailable) if flavor.name == YUNIKORN and unavailable else flavor for flavor in flavors]


def _without(pool: Flavor, unavailable: Sequence[Node]) -> Flavor:
    names = {node.name for node in unavailable}
    states = Counter(node.state for node in unavailable)
    domains = (
        replace(domain, free=dict.fromkeys(domain.free, 0)) if domain.name in names else domain
        for domain in pool.domains
    )
    return replace(
        pool,
        domains=tuple(domains),
        unavailable=_total_on(unavailable, pool),
        unavailable_nodes=dict(sorted(states.items())),
    )


def _total_on(nodes: Sequence[Node], flavor: Flavor) -> Amounts:
    return {resource: sum(node.allocatable.get(resource, 0) for node in nodes) for resource in flavor.allocatable}


def unavailable_findings(report: Report) -> Iterator[Finding]:
    """One finding for all the nodes that queues count on, and that are out of use through no autoscaler's doing."""
    in_use = {quota.flavor for queue in report.queues if not queue.delegates for quota in queue.quotas}
    faulty = [node for node in report.nodes if node.state in FAULTS and not in_use.isdisjoint(node.flavors)]
    if not faulty:
        return
    faulty.sort(key=lambda node: node.state == "cordoned")  # evidence is cut short, and these matter least
    flavors = [flavor for flavor in report.flavors if flavor.name in in_use and flavor.name != YUNIKORN]
    shortages = [shortage for flavor in flavors if (shortage := _shortage(flavor, faulty))]
    states = Counter(node.state for node in faulty)
    is_only_maintenance = states.keys() == {"cordoned"} and not shortages
    holds: Amounts = {}
    for node in faulty:
        add_into(holds, node.allocatable if node.state in LOST else node.unused)
    lost_jobs = sorted({job.ref for job in report.jobs if job.pods and job.lost_pods})
    yield Finding(
        "nodes-unavailable",
        "note" if is_only_maintenance else "warning",
        facts={"states": dict(sorted(states.items())), "shortages": shortages[:MOST_NAMES], "jobs": len(lost_jobs)},
        details=cases([{"node": node.name, "state": node.state, "jobs": len(node.occupants)} for node in faulty]),
        holds=holds,
        jobs=tuple(lost_jobs),
    )


def _shortage(flavor: Flavor, faulty: Sequence[Node]) -> dict[str, Any] | None:
    """The main resource of which a flavor's nodes would have its whole quota, but for these.

    Quota that is above even all its nodes is left to `quota-exceeds-nodes`.
    """
    out_of_use = _total_on([node for node in faulty if flavor.name in node.flavors], flavor)
    for resource in sorted(flavor.nominal, key=by_importance):
        installed = flavor.allocatable.get(resource, 0)
        quota = flavor.nominal[resource]
        if installed - out_of_use.get(resource, 0) < quota <= installed:
            available = flavor.available[resource]
            return {"flavor": flavor.name, "resource": resource, "quota": quota, "available": available}
    return None
