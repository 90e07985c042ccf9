"""Names what keeps a job one size larger from starting."""

from integrations.kueue.room.pool import Pool
from integrations.kueue.room.probes import Obstacles, Probes, over_limits
from integrations.report import Quota
from integrations.units import by_importance
from integrations.whatif import Forecast, Note

_LACK_OF_QUOTA = ("quota-exhausted", "exceeds-capacity")


def limit_by_quota(probes: Probes, quota: Quota, obstacles: Obstacles) -> Note:
    """The limit that these obstacles come to. With none, the job could have more only on another flavor."""
    causes = [blocker.cause for blocker in obstacles.blockers]
    if "behind-head" in causes and "namespace-not-allowed" not in causes:  # whatever its size
        return Note("behind-head")
    if obstacles.blockers and causes[0] not in _LACK_OF_QUOTA:
        return Note("limit-range" if causes[0] == "invalid-request" else causes[0])
    if obstacles.needs.get(quota.resource, 0) > quota.available:
        return Note("quota")
    if obstacles.blockers:
        return _other_shortage(probes, obstacles)
    if obstacles.refusals:
        refusal = obstacles.refusals[0]
        return Note("resource-quota", {"name": refusal.quota, "key": refusal.key})
    return Note("quota")


def limit_of_size(probes: Probes, quota: Quota, pool: Pool, forecast: Forecast) -> Note:
    """The limit that a job which does not start at once has met, be it of quota or of nodes."""
    job = forecast.job
    blockers = [blocker for blocker in job.blockers if blocker.cause != "topology-no-fit"]
    obstacles = Obstacles(blockers, {**job.requests, "pods": job.pod_count}, over_limits(forecast.quota_refusals))
    if not obstacles.are_none or job.requests.get(quota.resource, 0) > quota.available:
        return limit_by_quota(probes, quota, obstacles)
    shortage = _other_shortage(probes, obstacles)
    if shortage.code == "other-resource":
        return shortage
    if pool.is_absent:
        return Note("nodes-absent")
    if not pool.is_known:
        return shortage
    return Note("nodes-full" if pool.idle else "nodes-closed")


def _other_shortage(probes: Probes, obstacles: Obstacles) -> Note:
    """What a job lacks that has quota for the resource in question."""
    if any(blocker.variant == "kept" for blocker in obstacles.blockers):
        return Note("reserved-for-other")
    node = probes.forecaster.ledger.forest.queues[probes.queue.metadata.name]
    for resource in sorted(obstacles.needs, key=by_importance):
        on_this_flavor = (probes.flavor.metadata.name, resource)
        keys = (
            [on_this_flavor] if on_this_flavor in node.nominal else [key for key in node.nominal if key[1] == resource]
        )
        if keys and obstacles.needs[resource] > max(map(node.available, keys)):
            return Note("other-resource", {"resource": resource})
    return Note("flavor-order")
