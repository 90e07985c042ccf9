"""Findings about quota, and about what holds it."""

from collections.abc import Iterator, Sequence

from integrations.absences import Absences
from integrations.cluster.quantity import Amounts, add_into
from integrations.evidence import cases, named
from integrations.kueue import api
from integrations.kueue.findings.charges import charge_findings
from integrations.kueue.findings.conflicts import conflict_findings
from integrations.kueue.findings.flavor_order import misplaced_pod_sets
from integrations.kueue.findings.hardware import quota_beyond_nodes
from integrations.kueue.findings.holders import holder_findings
from integrations.kueue.findings.priority_labels import ignored_priority_labels
from integrations.kueue.findings.queue_labels import ignored_queue_labels
from integrations.kueue.findings.selectors import unchecked_selectors
from integrations.kueue.findings.sharing import sharing_findings
from integrations.kueue.jobs.ownership import is_confirmed_orphan
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.quota import is_cycle
from integrations.kueue.releases import Trait
from integrations.report import Finding, Flavor, Job

REPEATEDLY = 5  # the number of preemptions from which a job is a finding


def capacity_findings(
    ledger: Ledger, jobs: Sequence[Job], flavors: Sequence[Flavor], absences: Absences
) -> Iterator[Finding]:
    stalled = [job for job in jobs if job.holds and job.blockers]
    yield from _cohort_cycles(ledger)
    yield from quota_beyond_nodes(ledger, flavors, stalled)
    yield from _inverted_preference(ledger)
    yield from conflict_findings(ledger)
    yield from _orphans(ledger, absences)
    yield from holder_findings(ledger, jobs, stalled)
    yield from charge_findings(ledger, jobs, absences)
    yield from ignored_priority_labels(ledger.state, absences)
    yield from ignored_queue_labels(ledger, absences)
    yield from unchecked_selectors(ledger, stalled)
    yield from misplaced_pod_sets(ledger, jobs)
    yield from sharing_findings(ledger, jobs, flavors)
    for job in jobs:
        if job.preemptions >= REPEATEDLY and job.state != "finished":
            yield preempted_repeatedly(job, job.preemptions)


def preempted_repeatedly(job: Job, times: int) -> Finding:
    """Makes the finding for a job that has been preempted so many times."""
    return Finding(
        "preempted-repeatedly",
        "warning",
        facts={"kind": job.ref.kind, "job": str(job.ref), "times": times},
        details={"workload": job.workload, "priority": job.priority},
        namespace=job.ref.namespace,
        jobs=(job.ref,),
    )


def _cohort_cycles(ledger: Ledger) -> Iterator[Finding]:
    """Yields a finding for each cycle of cohorts, with the ClusterQueues that it stops."""
    chains = ledger.forest.rootless  # for each cohort that reaches no root, the chain of its parents
    cycles = {}
    for chain in reversed(chains.values()):  # of several chains into one cycle, the first says where it starts
        if is_cycle(chain):
            cycle = chain[chain.index(chain[-1]) :]
            cycles[frozenset(cycle)] = cycle
    for cohorts, cycle in cycles.items():
        stopped_queues = sorted(
            queue.metadata.name
            for queue in ledger.state.snapshot.items(api.CLUSTER_QUEUES)
            if not cohorts.isdisjoint(chains.get(queue.spec.parent_cohort, ()))
        )
        yield Finding("cohort-cycle", "critical", facts={"cohorts": list(cycle)}, details=cases(stopped_queues))


def _inverted_preference(ledger: Ledger) -> Iterator[Finding]:
    """Finds ClusterQueues that set flavorFungibility.preference, on a release that inverts it."""
    if not ledger.settings.has(Trait.PREFERENCE_INVERTED):
        return
    preferences = [
        {"queue": queue.metadata.name, "preference": queue.spec.flavor_fungibility.preference}
        for queue in ledger.state.snapshot.items(api.CLUSTER_QUEUES)
        if queue.spec.flavor_fungibility.preference
    ]
    if preferences:
        queue_names = [preference["queue"] for preference in preferences]
        yield Finding(
            "preference-inverted",
            "warning",
            facts={"release": str(ledger.settings.release), **named(queue_names)},
            details=cases(preferences),
        )


def _orphans(ledger: Ledger, absences: Absences) -> Iterator[Finding]:
    """Finds Workloads that hold quota though their job was deleted."""
    for holders in ledger.holders.values():
        for holder in holders:
            meta = holder.workload.metadata
            if not is_confirmed_orphan(ledger.state.ownership, absences, meta):
                continue
            reserved: Amounts = {}
            for (_flavor, resource), amount in holder.usage.items():
                add_into(reserved, {resource: amount})
            yield Finding(
                "orphan-holds-quota",
                "warning",
                facts={"workload": meta.name, "queue": holder.node.name},
                namespace=meta.namespace,
                holds=reserved,
            )
