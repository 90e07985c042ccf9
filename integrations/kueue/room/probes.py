"""Made-up jobs that ask for one flavor's resource through one LocalQueue, and what would become of them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from math import inf
from typing import NamedTuple

from msgspec.structs import replace

from integrations.cluster.meta import Meta
from integrations.cluster.pods import Container, PodSpec, Resources
from integrations.cluster.quantity import Amounts, Quantity, to_quantity
from integrations.kueue import api
from integrations.kueue.api import ClusterQueue, LocalQueue, PodSet, PodSetRequest, ResourceFlavor, Workload
from integrations.kueue.model.playout import Deadline
from integrations.kueue.model.requests import Demand
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.resource_quotas import NamespaceQuotas, PodGroup
from integrations.kueue.whatif.steering import steering_to
from integrations.kueue.whatif.submission import Submission
from integrations.report import Blocker
from integrations.room import Steering
from integrations.whatif import Forecast, QuotaRefusal


class Obstacles(NamedTuple):
    """What stands between a job and its quota."""

    blockers: list[Blocker]
    needs: Amounts  # all that the job asks for
    refusals: list[QuotaRefusal]

    @property
    def are_none(self) -> bool:
        return not (self.blockers or self.refusals)


@dataclass
class Probes:
    """Their pods ask for nothing but what they are told to, and what the namespace's LimitRanges add."""

    forecaster: Forecaster
    local_queue: LocalQueue
    queue: ClusterQueue
    flavor: ResourceFlavor
    resource: str
    priority: int  # of a job that names no class
    deadline: Deadline = field(default_factory=lambda: Deadline(inf))  # for forecasts
    _forecasts: dict[tuple[object, ...], Forecast] = field(default_factory=dict)

    @cached_property
    def steering(self) -> Steering:
        return steering_to(self.forecaster, self.queue, self.flavor, [self.resource])

    def forecast(self, pods: int, per_pod: int, priority: int | None = None, beside: Amounts | None = None) -> Forecast:
        """The forecast for so many pods, each with this much of the resource. Raises OutOfTime."""
        priority = self.priority if priority is None else priority
        requests = {self.resource: per_pod, **(beside or {})}
        key = (pods, priority, *requests.items())
        if key not in self._forecasts:
            self.deadline.check()
            submission = Submission(api.WORKLOADS.kind, self._workload(pods, requests, priority), None)
            self._forecasts[key] = self.forecaster.forecast(submission)
        return self._forecasts[key]

    def demand(self, per_pod: int) -> Demand:
        """One pod with this much of the resource, as the scheduler sees it."""
        workload = self._workload(1, {self.resource: per_pod}, self.priority)
        return self.forecaster.ledger.requests.shape(workload).demands[0]

    def by_quota(self, total: int) -> Obstacles:
        """What keeps a job from taking this much in all without preempting, leaving aside its pods' size and nodes."""
        queueing = self.forecaster.queueing
        pods = total if self.resource == "pods" else 1
        workload = self._workload(pods, {}, self.priority)
        if self.resource != "pods":
            # Totals in the status count against quota in place of the pods' own, and against no node or LimitRange.
            totals = _quantities(self.demand(1).per_pod | {self.resource: total})
            status = replace(workload.status, resource_requests=(PodSetRequest("main", totals),))
            workload = replace(workload, status=status)
        explanation = queueing.explain(workload)
        blockers = [blocker for blocker in explanation.blockers if blocker.cause != "topology-no-fit"]
        applicant = explanation.applicant
        if applicant and not explanation.blockers and not (explanation.decision and explanation.decision.admitted):
            lacks_only_nodes = queueing.decision(applicant, preempting=False).assignment.no_room is not None
            blockers = [] if lacks_only_nodes else [Blocker.of("quota-exhausted")]
        refusals = self._quotas.refusals([PodGroup(self._pod({self.resource: total}), pods)], leaving=[])
        needs = {**applicant.shape.total, "pods": pods} if applicant else {}
        return Obstacles(blockers, needs, over_limits(refusals))

    @cached_property
    def _quotas(self) -> NamespaceQuotas:
        return NamespaceQuotas(self.forecaster.state, self.local_queue.metadata.namespace)

    def _pod(self, requests: Amounts) -> PodSpec:
        quantities = _quantities(requests)
        return PodSpec(
            containers=(Container("main", Resources(quantities, quantities)),),
            node_selector=self.steering.node_selector,
            tolerations=self.steering.tolerations,
        )

    def _workload(self, pods: int, requests: Amounts, priority: int) -> Workload:
        pod_set = PodSet(
            count=pods,
            template=api.PodSetTemplate(self._pod(requests)),
            topology_request=api.TopologyRequest(preferred=self.steering.topology_level),
        )
        own = self.local_queue.metadata
        meta = Meta("room", own.namespace, uid="room", creation_timestamp=self.forecaster.state.now)
        return Workload(meta, api.WorkloadSpec(queue_name=own.name, priority=priority, pod_sets=(pod_set,)))


def over_limits(refusals: Iterable[QuotaRefusal]) -> list[QuotaRefusal]:
    """The refusals that a job cannot avoid by stating a small amount of something that it left out."""
    return [refusal for refusal in refusals if refusal.needs is not None or refusal.used >= refusal.hard]


def _quantities(amounts: Amounts) -> dict[str, Quantity]:
    """Without "pods", which no container can ask for."""
    return {resource: to_quantity(resource, amount) for resource, amount in amounts.items() if resource != "pods"}
