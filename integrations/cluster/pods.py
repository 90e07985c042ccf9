"""Pods, pod templates, and what they request."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import force_setattr

from integrations.cluster.meta import Conditions, Meta, Object, Record
from integrations.cluster.quantity import Amounts, Quantity, add_into, amounts_of, nanos_of, nanos_to_amount, to_nanos
from integrations.cluster.selectors import LabelSelector, NodeSelectorTerm, Toleration
from integrations.cluster.sharing import Shared

_TEMPLATE_SPECS = Shared()

STARTING = ("", "ContainerCreating", "PodInitializing")  # reasons for which every container waits at first
VOLUME_FAULTS = ("FailedMount", "FailedAttachVolume", "FailedMapVolume")


def check_quantities(*resource_lists: Mapping[str, Quantity]) -> None:
    """Raise ValueError for a bad quantity. Records call it while decoding, so it spoils one object and no more."""
    for quantities in resource_lists:
        for resource, quantity in quantities.items():
            try:
                to_nanos(quantity)
            except ValueError as error:
                raise ValueError(f"{resource}: {error}") from None


class Resources(Record, frozen=True):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.requests, self.limits)


class Present(Record, frozen=True):
    """A block of which only the presence matters."""


class Port(Record, frozen=True):
    host_port: int = 0


class Container(Record, frozen=True):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""
    ports: tuple[Port, ...] = ()


class NodeSelector(Record, frozen=True):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()


class NodeAffinity(Record, frozen=True):
    required_during_scheduling_ignored_during_execution: NodeSelector = NodeSelector()


class PodAffinityTerm(Record, frozen=True):
    label_selector: LabelSelector | None = None  # absent matches no pod
    topology_key: str = ""
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PodAffinity(Record, frozen=True):
    """Pod affinity or anti-affinity. What is only preferred keeps a pod off no node, and is not read."""

    required_during_scheduling_ignored_during_execution: tuple[PodAffinityTerm, ...] = ()

    @property
    def required(self) -> tuple[PodAffinityTerm, ...]:
        return self.required_during_scheduling_ignored_during_execution


class Affinity(Record, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class SpreadConstraint(Record, frozen=True):
    when_unsatisfiable: str = "DoNotSchedule"


class Volume(Record, frozen=True):
    persistent_volume_claim: Present | None = None
    ephemeral: Present | None = None

    @property
    def is_claimed(self) -> bool:
        """Whether it comes from a PersistentVolumeClaim, which can tie its pod to some nodes."""
        return self.persistent_volume_claim is not None or self.ephemeral is not None


class PodClaim(Record, frozen=True):
    """A pod's claim on devices: a ResourceClaim that exists, or a template from which each pod gets its own."""

    name: str = ""
    resource_claim_name: str = ""
    resource_claim_template_name: str = ""


class Named(Record, frozen=True):
    name: str = ""


class PodSpec(Record, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, Quantity] = {}
    resource_claims: tuple[PodClaim, ...] = ()
    runtime_class_name: str = ""
    priority_class_name: str = ""
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    scheduling_gates: tuple[Named, ...] = ()
    scheduler_name: str = ""  # empty for the default scheduler
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()  # only those that are claimed
    host_network: bool = False
    active_deadline_seconds: int | None = None
    workload_ref: Present | None = None  # Kubernetes' own gang scheduling
    scheduling_group: Present | None = None  # likewise
    unread_fields: tuple[str, ...] = ()  # of a manifest: those that are neither above nor known to have no bearing

    def __post_init__(self) -> None:
        if self.scheduler_name == "default-scheduler":
            force_setattr(self, "scheduler_name", "")
        if self.overhead:
            check_quantities(self.overhead)
        if self.volumes:
            force_setattr(self, "volumes", tuple([volume for volume in self.volumes if volume.is_claimed]))

    @property
    def other_constraints(self) -> list[str]:
        """The fields of a template that can keep its pods off a node, beside requests, node labels and taints."""
        ports = [port for container in (*self.init_containers, *self.containers) for port in container.ports]
        spreads = [constraint.when_unsatisfiable for constraint in self.topology_spread_constraints]
        fields = {
            "podAffinity": self.affinity.pod_affinity.required,
            "podAntiAffinity": self.affinity.pod_anti_affinity.required,
            "topologySpreadConstraints": "DoNotSchedule" in spreads,
            "hostPort": any(port.host_port or self.host_network for port in ports),
            "persistentVolumeClaim": self.volumes,
            "resourceClaims": self.resource_claims,
            "nodeName": self.node_name,
            "workloadRef": self.workload_ref is not None,
            "schedulingGroup": self.scheduling_group is not None,
        }
        return [*(name for name, is_set in fields.items() if is_set), *self.unread_fields]

    @property
    def required_terms(self) -> tuple[NodeSelectorTerm, ...]:
        return self.affinity.node_affinity.required_during_scheduling_ignored_during_execution.node_selector_terms

    @property
    def gates(self) -> list[str]:
        return [gate.name for gate in self.scheduling_gates]

    def selects(self, node_name: str, labels: Mapping[str, str]) -> bool:
        """Whether the node selector and the required node affinity allow this node."""
        if not all(labels.get(key) == value for key, value in self.node_selector.items()):
            return False
        terms = self.required_terms
        return not terms or any(term.matches(node_name, labels) for term in terms)


class PodTemplate(Record, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()

    def __post_init__(self) -> None:
        force_setattr(self, "spec", _TEMPLATE_SPECS.one(self.spec))


class Waiting(Record, frozen=True):
    reason: str = ""
    message: str = ""


class Started(Record, frozen=True):
    started_at: datetime | None = None


class Ended(Record, frozen=True):
    finished_at: datetime | None = None


class ContainerState(Record, frozen=True):
    waiting: Waiting | None = None
    running: Started | None = None
    terminated: Ended | None = None


class ContainerStatus(Record, frozen=True):
    name: str = ""
    state: ContainerState = ContainerState()


class PodStatus(Conditions, frozen=True):
    phase: str = "Pending"
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    reason: str = ""
    message: str = ""
    start_time: datetime | None = None  # when its kubelet took it, and gave it its devices


class Pod(Object, frozen=True):
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()

    @property
    def ended(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def waits_on(self) -> list[Waiting]:
        """Why each container that is waiting waits, init containers first."""
        statuses = (*self.status.init_container_statuses, *self.status.container_statuses)
        return [status.state.waiting for status in statuses if status.state.waiting]


def request_nanos(spec: PodSpec) -> dict[str, int]:
    """What one pod requests at its peak, by the rule of the Kubernetes scheduler."""
    sidecars: dict[str, int] = {}
    init_steps: list[dict[str, int]] = []  # each init container, with the sidecars that have started before it
    for container in spec.init_containers:
        requests = nanos_of(container.resources.requests)
        if container.restart_policy == "Always":
            add_into(sidecars, requests)
        else:
            init_steps.append(add_into(requests, sidecars))
    peak = sidecars
    for container in spec.containers:
        add_into(peak, nanos_of(container.resources.requests))
    for step in init_steps:
        for resource, nanos in step.items():
            peak[resource] = max(peak.get(resource, 0), nanos)
    for resource, nanos in nanos_of(spec.resources.requests).items():  # requests of the pod as a whole win
        if resource in ("cpu", "memory") or resource.startswith("hugepages-"):
            peak[resource] = nanos
    return add_into(peak, nanos_of(spec.overhead))


def request_amounts(spec: PodSpec) -> Amounts:
    if len(spec.containers) == 1 and not (spec.init_containers or spec.resources.requests or spec.overhead):
        return amounts_of(spec.containers[0].resources.requests)  # as for most pods
    return {resource: nanos_to_amount(resource, nanos) for resource, nanos in request_nanos(spec).items()}
