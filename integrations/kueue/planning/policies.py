"""Reads and sets a ClusterQueue's policies, by the names that a plan has for them."""

from msgspec.structs import replace

from integrations.kueue.api import ClusterQueueSpec
from integrations.kueue.planning.steps import PolicyField


def policy_of(spec: ClusterQueueSpec, field: PolicyField) -> str:
    values = {
        "queueingStrategy": spec.queueing_strategy,
        "withinClusterQueue": spec.preemption.within_cluster_queue,
        "reclaimWithinCohort": spec.preemption.reclaim_within_cohort,
        "borrowWithinCohort": spec.preemption.borrow_within_cohort.policy,
        "whenCanBorrow": "MayStopSearch" if spec.flavor_fungibility.stops_to_borrow else "TryNextFlavor",
    }
    return values[field]


def with_policy(spec: ClusterQueueSpec, field: PolicyField, value: str) -> ClusterQueueSpec:
    preemption = spec.preemption
    match field:
        case "queueingStrategy":
            return replace(spec, queueing_strategy=value)
        case "whenCanBorrow":
            return replace(spec, flavor_fungibility=replace(spec.flavor_fungibility, when_can_borrow=value))
        case "withinClusterQueue":
            preemption = replace(preemption, within_cluster_queue=value)
        case "reclaimWithinCohort":
            preemption = replace(preemption, reclaim_within_cohort=value)
        case "borrowWithinCohort":
            borrowing = replace(preemption.borrow_within_cohort, policy=value)
            preemption = replace(preemption, borrow_within_cohort=borrowing)
    return replace(spec, preemption=preemption)
