"""The built-in kinds other than Pod, and the table that says where each is read."""

from datetime import datetime
from typing import ClassVar

from integrations.cluster.field_sets import LABELS, Shape
from integrations.cluster.meta import Conditions, Meta, Object, Record, Stamped, StampedMeta
from integrations.cluster.pods import Named, Pod, check_quantities
from integrations.cluster.quantity import Quantity
from integrations.cluster.selectors import LabelSelector, Taint
from integrations.cluster.snapshot import Resource


class NamespaceMeta(StampedMeta, frozen=True):
    kept_fields: ClassVar[Shape] = LABELS


class Namespace(Object, frozen=True):
    metadata: NamespaceMeta


class NodeSpec(Record, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class NodeStatus(Conditions, frozen=True):
    allocatable: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.allocatable)


class Node(Stamped, frozen=True):
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()

    @property
    def schedulable(self) -> bool:
        return not self.spec.unschedulable and self.status.holds("Ready")

    @property
    def shares_gpus(self) -> bool:
        """Whether it offers each GPU to several pods, by the labels of NVIDIA's feature discovery, or of GKE."""
        labels = self.metadata.labels
        return (
            labels.get("nvidia.com/gpu.sharing-strategy", "none") != "none"
            or labels.get("nvidia.com/gpu.replicas", "1") not in ("0", "1")
            or labels.get("nvidia.com/gpu.product", "").endswith("-SHARED")
            or "cloud.google.com/gke-gpu-sharing-strategy" in labels
        )


class Limit(Record, frozen=True):
    type: str = ""
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.min, self.max, self.default, self.default_request)


class LimitRangeSpec(Record, frozen=True):
    limits: tuple[Limit, ...] = ()


class LimitRange(Object, frozen=True):
    spec: LimitRangeSpec = LimitRangeSpec()


class ScopeRequirement(Record, frozen=True):
    scope_name: str = ""
    operator: str = ""
    values: tuple[str, ...] = ()


class ScopeSelector(Record, frozen=True):
    match_expressions: tuple[ScopeRequirement, ...] = ()


class ResourceQuotaSpec(Record, frozen=True):
    hard: dict[str, Quantity] = {}
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = ScopeSelector()

    def __post_init__(self) -> None:
        check_quantities(self.hard)


class ResourceQuotaStatus(Record, frozen=True):
    hard: dict[str, Quantity] = {}
    used: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.hard, self.used)


class ResourceQuota(Object, frozen=True):
    spec: ResourceQuotaSpec = ResourceQuotaSpec()
    status: ResourceQuotaStatus = ResourceQuotaStatus()


class Overhead(Record, frozen=True):
    pod_fixed: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.pod_fixed)


class RuntimeClass(Object, frozen=True):
    overhead: Overhead = Overhead()


class PriorityClass(Object, frozen=True):
    value: int = 0
    global_default: bool = False


class Marked(Record, frozen=True):
    """A template of which only the labels and annotations are read."""

    metadata: Meta = Meta()


class CronPods(Record, frozen=True):
    template: Marked = Marked()


class CronJobTemplate(Marked, frozen=True):
    spec: CronPods = CronPods()


class CronJobSpec(Record, frozen=True):
    job_template: CronJobTemplate = CronJobTemplate()


class CronJob(Object, frozen=True):
    spec: CronJobSpec = CronJobSpec()


class InvolvedObject(Record, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""


class Event(Object, frozen=True):
    involved_object: InvolvedObject = InvolvedObject()
    type: str = ""
    reason: str = ""
    message: str = ""
    last_timestamp: datetime | None = None
    event_time: datetime | None = None

    @property
    def at(self) -> datetime:
        return self.last_timestamp or self.event_time or self.metadata.creation_timestamp


class ConfigMap(Stamped, frozen=True):
    data: dict[str, str] = {}


class WebhookRule(Record, frozen=True):
    operations: tuple[str, ...] = ()
    api_groups: tuple[str, ...] = ()
    resources: tuple[str, ...] = ()

    def covers(self, operation: str, group: str, plural: str) -> bool:
        """Whether the rule has the webhook called for this operation on this kind."""
        wanted = ((self.operations, operation), (self.api_groups, group), (self.resources, plural))
        return all(value in allowed or "*" in allowed or "*/*" in allowed for allowed, value in wanted)


class ServiceReference(Record, frozen=True):
    namespace: str = ""
    name: str = ""


class ClientConfig(Record, frozen=True):
    service: ServiceReference = ServiceReference()


class Webhook(Record, frozen=True):
    name: str = ""
    client_config: ClientConfig = ClientConfig()
    rules: tuple[WebhookRule, ...] = ()
    failure_policy: str = "Fail"
    namespace_selector: LabelSelector = LabelSelector()
    object_selector: LabelSelector = LabelSelector()
    match_conditions: tuple[Named, ...] = ()


class WebhookConfiguration(Object, frozen=True):
    webhooks: tuple[Webhook, ...] = ()


class ApiServiceSpec(Record, frozen=True):
    group: str = ""


class ApiService(Object, frozen=True):
    spec: ApiServiceSpec = ApiServiceSpec()
    status: Conditions = Conditions()


class FlowResourceRule(Record, frozen=True):
    api_groups: tuple[str, ...] = ()


class FlowRule(Record, frozen=True):
    resource_rules: tuple[FlowResourceRule, ...] = ()


class FlowSchemaSpec(Record, frozen=True):
    priority_level_configuration: Named = Named()
    rules: tuple[FlowRule, ...] = ()


class FlowSchema(Object, frozen=True):
    spec: FlowSchemaSpec = FlowSchemaSpec()
    status: Conditions = Conditions()

    def names_group(self, group: str) -> bool:
        """Whether any of its rules names this API group."""
        return any(group in resources.api_groups for rule in self.spec.rules for resources in rule.resource_rules)


class Expression(Record, frozen=True):
    expression: str = ""


class PolicySpec(Record, frozen=True):
    validations: tuple[Expression, ...] = ()
    variables: tuple[Expression, ...] = ()
    match_conditions: tuple[Expression, ...] = ()


class AdmissionPolicy(Object, frozen=True):
    spec: PolicySpec = PolicySpec()

    @property
    def text(self) -> str:
        """All its CEL expressions, one to a line."""
        parts = (*self.spec.validations, *self.spec.variables, *self.spec.match_conditions)
        return "\n".join(part.expression for part in parts)


class PolicyBindingSpec(Record, frozen=True):
    policy_name: str = ""
    validation_actions: tuple[str, ...] = ()


class AdmissionPolicyBinding(Object, frozen=True):
    spec: PolicyBindingSpec = PolicyBindingSpec()


class ProvisioningRequest(Object, frozen=True):
    """A request to a cluster autoscaler for nodes."""

    status: Conditions = Conditions()


_ADMISSION = "admissionregistration.k8s.io"
_FLOW_CONTROL = "flowcontrol.apiserver.k8s.io"
_FLOW_VERSIONS = ("v1", "v1beta3")

NAMESPACES = Resource("Namespace", "", "namespaces", Namespace, watched=True)
NODES = Resource("Node", "", "nodes", Node, watched=True)
PODS = Resource("Pod", "", "pods", Pod, watched=True)
REPLICA_SETS = Resource("ReplicaSet", "apps", "replicasets", Object, watched=True)
CRON_JOBS = Resource("CronJob", "batch", "cronjobs", CronJob, watched=True)
LIMIT_RANGES = Resource("LimitRange", "", "limitranges", LimitRange, watched=True)
RESOURCE_QUOTAS = Resource("ResourceQuota", "", "resourcequotas", ResourceQuota, watched=True)
RUNTIME_CLASSES = Resource("RuntimeClass", "node.k8s.io", "runtimeclasses", RuntimeClass)
PRIORITY_CLASSES = Resource("PriorityClass", "scheduling.k8s.io", "priorityclasses", PriorityClass)
EVENTS = Resource("Event", "", "events", Event)
CONFIG_MAPS = Resource("ConfigMap", "", "configmaps", ConfigMap, verbs=("get",))
WEBHOOKS = Resource("MutatingWebhookConfiguration", _ADMISSION, "mutatingwebhookconfigurations", WebhookConfiguration)
POLICIES = Resource("ValidatingAdmissionPolicy", _ADMISSION, "validatingadmissionpolicies", AdmissionPolicy)
POLICY_BINDINGS = Resource(
    "ValidatingAdmissionPolicyBinding", _ADMISSION, "validatingadmissionpolicybindings", AdmissionPolicyBinding
)
PROVISIONING_REQUESTS = Resource(
    "ProvisioningRequest",
    "autoscaling.x-k8s.io",
    "provisioningrequests",
    ProvisioningRequest,
    ("v1", "v1beta1"),
    watched=True,
)
API_SERVICES = Resource("APIService", "apiregistration.k8s.io", "apiservices", ApiService)
FLOW_SCHEMAS = Resource("FlowSchema", _FLOW_CONTROL, "flowschemas", FlowSchema, _FLOW_VERSIONS)
PRIORITY_LEVELS = Resource(
    "PriorityLevelConfiguration", _FLOW_CONTROL, "prioritylevelconfigurations", Object, _FLOW_VERSIONS
)
