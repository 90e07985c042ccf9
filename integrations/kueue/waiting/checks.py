"""Why a Workload that has its quota reserved is not yet admitted: its admission checks, and what stands behind them."""

from datetime import timedelta
from functools import cached_property

from integrations.cluster.objects import PROVISIONING_REQUESTS, ProvisioningRequest
from integrations.kueue.api import Admission, Workload
from integrations.kueue.state import State
from integrations.report import Blocker

SLOW_ANSWER = timedelta(minutes=10)  # an autoscaler accepts a request within a few of its passes
# A ProvisioningRequest's conditions, in the order in which Kueue asks whether they are true.
_REQUEST_STATES = ("Failed", "CapacityRevoked", "BookingExpired", "Provisioned", "Accepted")


class PendingChecks:
    """Explains Workloads that wait between reservation and admission."""

    def __init__(self, state: State) -> None:
        self._state = state

    def blocker(self, workload: Workload, admission: Admission) -> Blocker:
        """The blocker for a Workload that has its quota reserved, but is not yet admitted."""
        unready = [check for check in workload.status.admission_checks if check.state != "Ready"]
        if not unready:
            return _checks_passed(admission)
        facts: dict[str, object] = {"names": [check.name for check in unready]}
        request = self._latest_requests.get((workload.metadata.namespace, workload.metadata.uid))
        if request:
            facts |= {"request": request.metadata.name, "request_state": _state_of(request)}
        if failure := _check_failed(workload, facts):
            return failure
        if request and self._is_unanswered(request):
            return Blocker.of("admission-check-pending", "unanswered", facts=facts, action="admin")
        return Blocker.of("admission-check-pending", facts=facts)

    def _is_unanswered(self, request: ProvisioningRequest) -> bool:
        created = request.metadata.creation_timestamp
        return not request.status.conditions and self._state.clock.is_older(created, SLOW_ANSWER)

    @cached_property
    def _latest_requests(self) -> dict[tuple[str, str], ProvisioningRequest]:
        """Each Workload's newest ProvisioningRequest, by the Workload's namespace and UID. A retry makes a new one."""
        requests = self._state.snapshot.items(PROVISIONING_REQUESTS)
        oldest_first = sorted(
            requests, key=lambda request: (request.metadata.creation_timestamp, request.metadata.name)
        )
        return {
            (request.metadata.namespace, owner.uid): request
            for request in oldest_first
            for owner in request.metadata.owner_references
        }


def _checks_passed(admission: Admission) -> Blocker:
    """The blocker for a Workload with no check left, which waits for its nodes or only for Kueue."""
    is_unplaced = any(assigned.delayed_topology_request == "Pending" for assigned in admission.pod_set_assignments)
    return Blocker.of("admission-check-pending", "topology" if is_unplaced else "passed", facts={"names": []})


def _check_failed(workload: Workload, facts: dict[str, object]) -> Blocker | None:
    """The blocker for a Workload that a check has rejected or told to retry, and that Kueue has yet to evict."""
    checks = workload.status.admission_checks
    if rejected := [check.name for check in checks if check.state == "Rejected"]:
        return Blocker.of("admission-check-pending", "rejected", facts={**facts, "failed": rejected}, action="owner")
    retried = [check for check in checks if check.state == "Retry"]
    if not retried:
        return None
    requeue_at = workload.status.requeue_state.requeue_at
    retry = {
        "failed": [check.name for check in retried],
        "attempts": max(check.retry_count for check in retried) + 1,
        "until": requeue_at.isoformat() if requeue_at else "",
    }
    return Blocker.of("admission-check-pending", "retry", facts={**facts, **retry})


def _state_of(request: ProvisioningRequest) -> str:
    """The condition that says how a request stands. Empty if no autoscaler has taken it up."""
    return next((name for name in _REQUEST_STATES if request.status.holds(name)), "")
