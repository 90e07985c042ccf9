"""The reasons for which a job can wait. Whatever treats some of them alike finds out which from this table."""

from dataclasses import dataclass
from typing import Literal

Action = Literal["wait", "owner", "admin"]
# How far a job has come. "application" is for the limits of a scheduler that places pods one by one.
Stage = Literal[
    "not-managed", "not-queued", "cannot-fit", "does-not-fit-now", "not-its-turn", "holds-quota", "application", "other"
]


@dataclass(frozen=True)
class Cause:
    """One reason for which a job can wait, and what follows from it."""

    code: str
    stage: Stage
    who_acts: Literal["owner", "admin"]  # unless time clears it
    time_clears: bool = False
    unmet_quota: Literal["yes", "maybe", "no"] = "no"  # whether the wait is demand that more quota would meet
    has_estimate: bool = False  # it ends as the jobs ahead do, so a likely wait can be worked out

    @property
    def default_action(self) -> Action:
        """What a job with this cause is told, unless the rule that found it knows better."""
        return "wait" if self.time_clears else self.who_acts


# In the order in which a job meets them. Of several that apply, the earliest is the job's cause.
_TABLE = (
    Cause("stranded", "not-managed", "admin"),
    Cause("priority-class-missing", "not-managed", "owner"),
    Cause("pod-group-incomplete", "not-managed", "owner"),
    Cause("workload-not-created", "not-managed", "admin"),
    Cause("local-queue-missing", "not-queued", "owner"),
    Cause("local-queue-stopped", "not-queued", "admin"),
    Cause("cluster-queue-missing", "not-queued", "admin"),
    Cause("cluster-queue-stopped", "not-queued", "admin"),
    Cause("cluster-queue-inactive", "not-queued", "admin"),
    Cause("deactivated", "not-queued", "owner"),
    Cause("on-hold", "not-queued", "owner"),
    Cause("replacement-pods-missing", "not-queued", "owner"),
    Cause("backoff", "not-queued", "owner", time_clears=True),
    Cause("admission-gated", "not-queued", "admin", time_clears=True),
    Cause("namespace-not-allowed", "cannot-fit", "admin"),
    Cause("invalid-request", "cannot-fit", "owner"),
    Cause("device-class-unmapped", "cannot-fit", "admin"),
    Cause("resource-not-covered", "cannot-fit", "owner"),
    Cause("no-matching-flavor", "cannot-fit", "owner"),
    Cause("exceeds-capacity", "cannot-fit", "owner", unmet_quota="yes"),
    Cause("awaiting-preemption", "does-not-fit-now", "admin", time_clears=True, unmet_quota="yes"),
    Cause("quota-exhausted", "does-not-fit-now", "admin", time_clears=True, unmet_quota="yes", has_estimate=True),
    Cause("topology-no-fit", "does-not-fit-now", "admin", time_clears=True, unmet_quota="maybe", has_estimate=True),
    Cause("behind-head", "not-its-turn", "admin", time_clears=True, unmet_quota="maybe", has_estimate=True),
    Cause("reserved-for-other", "not-its-turn", "admin", time_clears=True, unmet_quota="maybe", has_estimate=True),
    Cause("waiting-for-pods-ready", "not-its-turn", "admin", time_clears=True, unmet_quota="maybe"),
    Cause("not-yet-evaluated", "not-its-turn", "admin", time_clears=True, unmet_quota="maybe"),
    Cause("admission-check-pending", "holds-quota", "admin", time_clears=True),
    Cause("pods-not-created", "holds-quota", "admin"),
    Cause("pods-gated", "holds-quota", "owner"),
    Cause("pods-unschedulable", "holds-quota", "admin", unmet_quota="maybe"),
    Cause("pods-not-starting", "holds-quota", "owner"),
    Cause("pods-stuck-terminating", "holds-quota", "admin"),
    Cause("eviction-stuck", "holds-quota", "admin"),
    Cause("rejected", "application", "owner"),
    Cause("application-limit", "application", "admin", time_clears=True),
    Cause("user-limit", "application", "admin", time_clears=True),
    Cause("gang-incomplete", "application", "owner", time_clears=True, unmet_quota="maybe"),
    Cause("unknown", "other", "admin", unmet_quota="maybe"),
)

CAUSES = {cause.code: cause for cause in _TABLE}
UNMET_QUOTA = tuple(cause.code for cause in _TABLE if cause.unmet_quota == "yes")
TOO_BIG = "exceeds-capacity"  # a little more quota would not do: it takes as much as the job asks
MAYBE_UNMET_QUOTA = tuple(cause.code for cause in _TABLE if cause.unmet_quota == "maybe")
WITH_ESTIMATE = tuple(cause.code for cause in _TABLE if cause.has_estimate)
_RANKS = {cause.code: rank for rank, cause in enumerate(_TABLE)}


def rank_of(code: str) -> int:
    """A cause's place in the order in which a job meets them."""
    return _RANKS[code]


def stage_of(code: str) -> Stage | None:
    """A cause's stage, or None for the empty code of a job that does not wait."""
    return CAUSES[code].stage if code in CAUSES else None
