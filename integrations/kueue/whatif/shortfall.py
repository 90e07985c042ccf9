"""How much more quota a job needs, given how a trial ended."""

from integrations.cluster.quantity import add_into
from integrations.kueue.model.ledger import Applicant
from integrations.kueue.model.quota import Usage
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.trial import TrialResult

MAX_ESTIMATES = 100  # after that, room is made for every job ahead


def shortfall(result: TrialResult, queue: str, wanted: Usage) -> Usage:
    """What the job lacks, if no other job took any of what is added."""
    node = result.forecaster.ledger.forest.queues[queue]
    missing = _lacking(wanted, {key: node.balance(key) for key in wanted})
    if missing or result.blockers[0].cause != "reserved-for-other":
        return missing
    # It fits by borrowing, but the quota is kept for another job. Within its own quota it would go first.
    return _lacking(wanted, {key: node.quota[key] - node.usage.get(key, 0) for key in wanted})


def shortfall_at_its_turn(result: TrialResult, queue: str, wanted: Usage) -> Usage:
    """What the job lacks once the jobs ahead have taken their part of what is added.

    This is arithmetic, where the scheduler would need many trials.
    """
    node = result.forecaster.ledger.forest.queues[queue]
    cluster_queue = result.forecaster.state.cluster_queue(queue)
    is_strict = cluster_queue is not None and cluster_queue.spec.strict
    ahead = demands_ahead(result, queue, wanted)
    free = {key: node.balance(key) for demand in (wanted, *ahead) for key in demand}
    added: Usage = {}
    for estimate in range(MAX_ESTIMATES + 1):
        serves_all = is_strict or estimate == MAX_ESTIMATES
        room = _left_after(ahead, add_into(dict(free), added), serves_all=serves_all)
        missing = _lacking(wanted, room)
        add_into(added, missing)
        if serves_all or not missing:
            break
    return added or shortfall(result, queue, wanted)


def demands_ahead(result: TrialResult, queue: str, wanted: Usage) -> list[Usage]:
    """What each job that still waits ahead would take of the wanted flavors, where quota alone decides that."""
    queueing = result.forecaster.queueing
    flavors = {flavor for flavor, _ in wanted}
    if any(queueing.ledger.flavors[name].spec.topology_name for name in flavors):
        return []
    demands = []
    for applicant in queueing.line(queue):
        uid = applicant.workload.metadata.uid
        if uid == result.uid:
            break
        demand = demand_on(queueing, applicant, flavors)
        if demand is not None and uid not in result.playout.admitted:
            demands.append(demand)
    return demands


def demand_on(queueing: Queueing, applicant: Applicant, flavors: set[str]) -> Usage | None:
    """What a job would take if it ran on these flavors alone, or None if it cannot."""
    profile = queueing.fits.profile(applicant)
    if profile.blockers:
        return None
    demand: Usage = {}
    for amounts, usable in profile.choices:
        flavor = next((name for name in usable if name in flavors), "")
        if not flavor:
            return None
        add_into(demand, {(flavor, resource): amount for resource, amount in amounts.items()})
    return demand


def _left_after(demands: list[Usage], room: Usage, *, serves_all: bool) -> Usage:
    """Takes from `room` each demand that fits in its turn, or with `serves_all` every one."""
    for demand in demands:
        if serves_all or not _lacking(demand, room):
            add_into(room, demand, -1)
    return room


def _lacking(wanted: Usage, room: Usage) -> Usage:
    return {key: amount - room[key] for key, amount in wanted.items() if amount > room[key]}
