"""Kueue's own kinds. Each record reads every API version: where they differ it has both fields and one property.

A spec's `unknown_fields` are filled in while it is decoded: see cluster/unknown_fields.py.
"""

from datetime import datetime

from msgspec.structs import force_setattr

from integrations.cluster.meta import Conditions, Object, Record, Stamped, check_time
from integrations.cluster.pods import PodSpec, Present, check_quantities
from integrations.cluster.quantity import Quantity
from integrations.cluster.selectors import LabelSelector, Taint, Toleration
from integrations.cluster.sharing import Shared
from integrations.cluster.snapshot import Resource
from integrations.kueue.labels import GROUP
from integrations.kueue.queue_parts import (
    AdmissionScope,
    CheckRule,
    CheckStrategy,
    FairSharing,
    Fungibility,
    LocalQueueStatus,
    Preemption,
)
from integrations.kueue.topology_assignment import TopologyAssignment

_POD_SETS = Shared()  # so that Workloads with equal pod sets share one object


class ResourceQuota(Record, frozen=True):
    name: str = ""
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None

    def __post_init__(self) -> None:
        for quantity in (self.nominal_quota, self.borrowing_limit, self.lending_limit):
            check_quantities({self.name: 0 if quantity is None else quantity})


class FlavorQuotas(Record, frozen=True):
    name: str = ""
    resources: tuple[ResourceQuota, ...] = ()


class ResourceGroup(Record, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[FlavorQuotas, ...] = ()


class ClusterQueueSpec(Record, frozen=True):
    cohort: str = ""
    cohort_name: str = ""
    namespace_selector: LabelSelector | None = None  # absent matches no namespace
    resource_groups: tuple[ResourceGroup, ...] = ()
    queueing_strategy: str = "BestEffortFIFO"
    flavor_fungibility: Fungibility = Fungibility()
    preemption: Preemption = Preemption()
    admission_checks: tuple[str, ...] = ()
    admission_checks_strategy: CheckStrategy = CheckStrategy()
    admission_scope: AdmissionScope = AdmissionScope()
    concurrent_admission_policy: Present | None = None
    stop_policy: str = "None"
    fair_sharing: FairSharing = FairSharing()
    unknown_fields: tuple[str, ...] = ()

    @property
    def parent_cohort(self) -> str:
        return self.cohort_name or self.cohort

    @property
    def checks(self) -> list[CheckRule]:
        """Its admission checks, from the plain list and from the strategy."""
        return [*map(CheckRule, self.admission_checks), *self.admission_checks_strategy.admission_checks]

    @property
    def flavor_names(self) -> list[str]:
        return [flavor.name for group in self.resource_groups for flavor in group.flavors]

    @property
    def strict(self) -> bool:
        return self.queueing_strategy == "StrictFIFO"

    @property
    def stopped(self) -> bool:
        return self.stop_policy not in ("", "None")

    @property
    def orders_by_usage(self) -> bool:
        return self.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing"


class ClusterQueue(Stamped, frozen=True):
    spec: ClusterQueueSpec = ClusterQueueSpec()
    status: Conditions = Conditions()


class CohortSpec(Record, frozen=True):
    parent: str = ""
    parent_name: str = ""
    resource_groups: tuple[ResourceGroup, ...] = ()
    fair_sharing: FairSharing = FairSharing()
    unknown_fields: tuple[str, ...] = ()

    @property
    def parent_cohort(self) -> str:
        return self.parent_name or self.parent


class Cohort(Stamped, frozen=True):
    spec: CohortSpec = CohortSpec()


class LocalQueueSpec(Record, frozen=True):
    cluster_queue: str = ""
    stop_policy: str = "None"
    fair_sharing: FairSharing = FairSharing()
    unknown_fields: tuple[str, ...] = ()

    @property
    def stopped(self) -> bool:
        return self.stop_policy not in ("", "None")


class LocalQueue(Stamped, frozen=True):
    spec: LocalQueueSpec = LocalQueueSpec()
    status: LocalQueueStatus = LocalQueueStatus()


class FlavorSpec(Record, frozen=True):
    node_labels: dict[str, str] = {}
    node_taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    topology_name: str = ""
    unknown_fields: tuple[str, ...] = ()


class ResourceFlavor(Stamped, frozen=True):
    spec: FlavorSpec = FlavorSpec()


class Level(Record, frozen=True):
    node_label: str = ""


class TopologySpec(Record, frozen=True):
    levels: tuple[Level, ...] = ()
    unknown_fields: tuple[str, ...] = ()


class Topology(Object, frozen=True):
    spec: TopologySpec = TopologySpec()


class CheckParameters(Record, frozen=True):
    name: str = ""


class CheckSpec(Record, frozen=True):
    controller_name: str = ""
    parameters: CheckParameters = CheckParameters()


class AdmissionCheck(Object, frozen=True):
    spec: CheckSpec = CheckSpec()
    status: Conditions = Conditions()


class WorkloadPriorityClass(Object, frozen=True):
    value: int = 0


class SliceLayer(Record, frozen=True):
    topology: str = ""
    size: int = 1


class TopologyRequest(Record, frozen=True):
    required: str = ""
    preferred: str = ""
    unconstrained: bool | None = None
    pod_set_group_name: str = ""
    pod_set_slice_required_topology: str = ""
    pod_set_slice_size: int = 0
    podset_slice_required_topology_constraints: tuple[SliceLayer, ...] = ()

    @property
    def slices(self) -> tuple[SliceLayer, ...]:
        """The sizes and levels of its slices, in whichever of the two forms they were given."""
        if self.pod_set_slice_required_topology:
            return (SliceLayer(self.pod_set_slice_required_topology, self.pod_set_slice_size),)
        return self.podset_slice_required_topology_constraints

    @property
    def named_levels(self) -> list[str]:
        """Every topology level that it mentions."""
        levels = (self.required, self.preferred, *(layer.topology for layer in self.slices))
        return [level for level in levels if level]

    @property
    def explicit(self) -> bool:
        """Whether the pod set asks for topology-aware scheduling at all."""
        return bool(self.required or self.preferred or self.unconstrained is not None or self.slices)


class PodSetTemplate(Record, frozen=True):
    spec: PodSpec = PodSpec()


class PodSet(Record, frozen=True):
    name: str = "main"
    count: int = 1
    min_count: int | None = None
    template: PodSetTemplate = PodSetTemplate()
    topology_request: TopologyRequest = TopologyRequest()


class PriorityClassRef(Record, frozen=True):
    kind: str = ""
    name: str = ""


class WorkloadSpec(Record, frozen=True):
    queue_name: str = ""
    active: bool = True
    priority: int = 0
    priority_class_ref: PriorityClassRef | None = None
    priority_class_name: str = ""  # in v1beta1, which has no `priority_class_ref`
    priority_class_source: str = ""  # likewise
    maximum_execution_time_seconds: int | None = None
    pod_sets: tuple[PodSet, ...] = ()
    preemption_gates: tuple[Present, ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "pod_sets", _POD_SETS.one(self.pod_sets))


class PodSetAssignment(Record, frozen=True):
    name: str = "main"
    count: int | None = None
    flavors: dict[str, str] = {}
    resource_usage: dict[str, Quantity] = {}
    topology_assignment: TopologyAssignment | None = None
    delayed_topology_request: str = ""

    def __post_init__(self) -> None:
        check_quantities(self.resource_usage)


class Admission(Record, frozen=True):
    cluster_queue: str = ""
    pod_set_assignments: tuple[PodSetAssignment, ...] = ()


class CheckState(Record, frozen=True):
    name: str = ""
    state: str = ""
    message: str = ""
    retry_count: int = 0


class RequeueState(Record, frozen=True):
    count: int = 0
    requeue_at: datetime | None = None

    def __post_init__(self) -> None:
        check_time(self.requeue_at)


class Reclaimable(Record, frozen=True):
    name: str = ""
    count: int = 0


class PodSetRequest(Record, frozen=True):
    name: str = ""
    resources: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.resources)


class Evictions(Record, frozen=True):
    reason: str = ""
    count: int = 0


class SchedulingStats(Record, frozen=True):
    evictions: tuple[Evictions, ...] = ()


class WorkloadStatus(Conditions, frozen=True):
    admission: Admission | None = None
    admission_checks: tuple[CheckState, ...] = ()
    requeue_state: RequeueState = RequeueState()
    reclaimable_pods: tuple[Reclaimable, ...] = ()
    resource_requests: tuple[PodSetRequest, ...] = ()
    scheduling_stats: SchedulingStats = SchedulingStats()
    accumulated_past_execution_time_seconds: int = 0
    accumulated_past_exexcution_time_seconds: int = 0  # as v1beta1 spells it
    cluster_name: str = ""
    nominated_cluster_names: tuple[str, ...] = ()


class Workload(Object, frozen=True):
    spec: WorkloadSpec = WorkloadSpec()
    status: WorkloadStatus = WorkloadStatus()

    @property
    def finished(self) -> bool:
        for condition in self.status.conditions:  # `holds`, spelt out: this is asked of every Workload, often
            if condition.type == "Finished":
                return condition.status == "True"
        return False

    @property
    def reservation(self) -> Admission | None:
        """The quota that it holds now."""
        admission = self.status.admission
        return admission if admission and self.status.holds("QuotaReserved") and not self.finished else None

    @property
    def pending(self) -> bool:
        """Whether it has neither finished nor got quota."""
        return not (self.finished or (self.status.admission and self.status.holds("QuotaReserved")))

    @property
    def preemptions(self) -> int:
        """How many times the Workload has been preempted."""
        evictions = self.status.scheduling_stats.evictions
        if not evictions:  # as for most Workloads
            return 0
        return sum(eviction.count for eviction in evictions if eviction.reason == "Preempted")

    @property
    def seconds_left(self) -> int | None:
        """Its maximum execution time, less what its earlier admissions used. None if it has no maximum."""
        limit = self.spec.maximum_execution_time_seconds
        if not limit:
            return limit
        status = self.status
        spent = status.accumulated_past_execution_time_seconds + status.accumulated_past_exexcution_time_seconds
        return max(0, limit - spent)

    def pods_needed(self, pod_set: PodSet) -> int:
        """How many of a pod set's pods still need quota."""
        done = sum(pods.count for pods in self.status.reclaimable_pods if pods.name == pod_set.name)
        return max(0, pod_set.count - done)


VERSIONS = ("v1beta2", "v1beta1", "v1alpha1")

WORKLOADS = Resource("Workload", GROUP, "workloads", Workload, VERSIONS, watched=True, journaled=True)
CLUSTER_QUEUES = Resource("ClusterQueue", GROUP, "clusterqueues", ClusterQueue, VERSIONS, watched=True, journaled=True)
LOCAL_QUEUES = Resource("LocalQueue", GROUP, "localqueues", LocalQueue, VERSIONS, watched=True)
COHORTS = Resource("Cohort", GROUP, "cohorts", Cohort, VERSIONS)
FLAVORS = Resource("ResourceFlavor", GROUP, "resourceflavors", ResourceFlavor, VERSIONS)
TOPOLOGIES = Resource("Topology", GROUP, "topologies", Topology, VERSIONS)
ADMISSION_CHECKS = Resource("AdmissionCheck", GROUP, "admissionchecks", AdmissionCheck, VERSIONS)
WORKLOAD_PRIORITIES = Resource(
    "WorkloadPriorityClass", GROUP, "workloadpriorityclasses", WorkloadPriorityClass, VERSIONS
)
