"""The replies of YuniKorn's REST API, with only the fields that are used, and where each is kept in a snapshot."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import force_setattr

from integrations.cluster.meta import Meta, Object, Record, Stamped
from integrations.cluster.objects import Event, Webhook, WebhookConfiguration
from integrations.cluster.quantity import Amounts
from integrations.cluster.snapshot import Resource, Snapshot

T = TypeVar("T", bound=Object)
Nanos = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
Counts = dict[str, Nanos]  # by YuniKorn's resource names

NAME = "YuniKorn"
SCHEDULER_NAME = "yunikorn"
FLAVOR = NAME  # it has one pool of nodes. No Kubernetes object can have this name
# Its columns in the coverage table.
ANY_POD = "yunikorn/pod"
NAMING_POD = "yunikorn/scheduler-name"
INTEGRATIONS = {ANY_POD: "Pod under YuniKorn", NAMING_POD: "Pod naming YuniKorn"}
TIMED_OUT = "ResourceReservationTimeout"  # the reason of a pod whose Hard gang was not placed in time
APP_LABEL = "app=yunikorn"
POD_WEBHOOK = "admission-webhook.yunikorn.mutate-pods"
_USED_SETTINGS = ("admissionController.filtering.", "admissionController.accessControl.bypassAuth", "service.")


def amounts(counts: Counts) -> Amounts:
    """Give YuniKorn's counts Kubernetes' names. To YuniKorn, `cpu` is some resource that no pod ever asks for."""
    return {"cpu" if name == "vcore" else name: count for name, count in counts.items() if name != "cpu"}


def yunikorn_name(resource: str) -> str:
    """YuniKorn's name for a Kubernetes resource."""
    return "vcore" if resource == "cpu" else resource


def time_of(nanos: int) -> datetime:
    return datetime.fromtimestamp(max(0, nanos) // 10**9, UTC)


class Reply(Object, frozen=True, kw_only=True):
    """A record from the REST API. It is not a Kubernetes object, but a snapshot stores it as one."""

    metadata: Meta = Meta()

    @property
    def key(self) -> str:
        return ""


class Build(Record, frozen=True):
    build_version: str = ""
    is_plugin_version: str = ""


class Cluster(Reply, frozen=True):
    rm_build_information: tuple[Build, ...] = ()


class RunningConfig(Reply, frozen=True):
    """The configuration that the scheduler has loaded, with its keys in lower case as in queues.yaml."""

    partitions: tuple[dict[str, Any], ...]
    checksum: str = ""
    extra: dict[str, str] = {}

    def __post_init__(self) -> None:
        _drop_unused(self.extra)


class Queue(Reply, frozen=True):
    queuename: str
    status: str = "Active"
    is_leaf: bool = False
    is_managed: bool = False
    max_resource: Counts = {}
    guaranteed_resource: Counts = {}
    allocated_resource: Counts = {}
    pending_resource: Counts = {}
    max_running_apps: int = 0
    running_apps: int = 0
    allocating_accepted_apps: tuple[str, ...] = ()
    properties: dict[str, str] = {}
    children: tuple["Queue", ...] = ()

    def __post_init__(self) -> None:
        force_setattr(self, "children", tuple(sorted(self.children, key=lambda child: child.queuename)))

    @property
    def subtree(self) -> list["Queue"]:
        """This queue and all below it, parents first."""
        return [self, *(queue for child in self.children for queue in child.subtree)]


class LogEntry(Record, frozen=True):
    message: str = ""
    last_occurrence: Nanos = 0


class Ask(Record, frozen=True):
    """A pod that waits, or with `node_id` one that is placed."""

    allocation_key: str  # the pod's UID
    resource: Counts = {}
    priority: str = "0"
    node_id: str = ""
    placeholder: bool = False
    originator: bool = False
    preempted: bool = False
    triggered_preemption: bool = False
    allocation_log: tuple[LogEntry, ...] = ()

    @property
    def rank(self) -> int:
        """Its priority as a number. It is sent as text."""
        is_number = self.priority.removeprefix("-").isdecimal() and len(self.priority) < 12
        return int(self.priority) if is_number else 0

    @property
    def reasons(self) -> list[LogEntry]:
        """The ask's log without the entries about preemption, which accompany every cause and are often the newest."""
        return [entry for entry in self.allocation_log if not entry.message.startswith(("Preemption ", "Victims "))]

    @property
    def said(self) -> str:
        """The newest reason that the scheduler logged, on one line."""
        reasons = self.reasons
        if not reasons:
            return ""
        newest = max(reasons, key=lambda entry: entry.last_occurrence)
        return " ".join(newest.message.split())


class StateChange(Record, frozen=True):
    time: Nanos = 0
    application_state: str = ""


class TaskGroupCount(Record, frozen=True):
    count: int = 0
    timedout: int = 0


class Application(Reply, frozen=True):
    id: str = msgspec.field(name="applicationID", default="")
    queue_name: str = ""
    application_state: str = ""
    user: str = ""
    groups: tuple[str, ...] = ()
    submission_time: Nanos = 0
    finished_time: Nanos = 0
    rejected_message: str = ""
    state_log: tuple[StateChange, ...] = ()
    placeholder_data: tuple[TaskGroupCount, ...] = ()
    requests: tuple[Ask, ...] = ()
    allocations: tuple[Ask, ...] = ()
    backoff_deadline: Annotated[datetime, msgspec.Meta(tz=True)] | None = None

    @property
    def key(self) -> str:
        """Its id and when it was submitted, since an id is used again once its application has ended."""
        return f"{self.id}@{self.submission_time}"

    @property
    def has_started(self) -> bool:
        """Whether it has begun, so that limits on the number of applications no longer stop it."""
        return bool(self.allocations) or self.application_state not in ("New", "Accepted")

    @property
    def placed_nanos(self) -> int:
        """When the scheduler took it in, as exactly as that is known.

        Newer releases date the submission by the pod, to the second, which does not order two applications.
        """
        is_whole_second = self.submission_time % 10**9 == 0
        return self.state_log[0].time if is_whole_second and self.state_log else self.submission_time


class Node(Reply, frozen=True):
    id: str = msgspec.field(name="nodeID", default="")
    schedulable: bool = False
    capacity: Counts = {}
    available: Counts = {}
    occupied: Counts = {}
    reservations: tuple[str, ...] = ()

    @property
    def reserved_by(self) -> frozenset[str]:
        """The keys of the asks that have reserved it. Older releases put the application's id first."""
        return frozenset(reservation.rpartition("|")[2] for reservation in self.reservations)

    @property
    def key(self) -> str:
        return self.id


class Usage(Record, frozen=True):
    queue_path: str = ""
    resource_usage: dict[str, Nanos | Counts | None] = {}
    running_applications: tuple[str, ...] = ()
    children: tuple["Usage", ...] = ()

    @property
    def used(self) -> Amounts:
        wrapped = self.resource_usage.get("Resources")  # up to 1.6
        counts = wrapped if isinstance(wrapped, dict) else self.resource_usage
        return amounts({name: count for name, count in counts.items() if isinstance(count, int)})


class Tracker(Reply, frozen=True):
    """What one user or one group uses, queue by queue."""

    user_name: str = ""
    group_name: str = ""
    groups: dict[str, str] = {}  # the group that each of a user's applications counts against
    queues: Usage = Usage()

    @property
    def key(self) -> str:
        return self.user_name or self.group_name


class HealthCheck(Record, frozen=True, rename="pascal"):
    name: str = ""
    succeeded: bool = True
    diagnosis_message: str = ""


class Health(Reply, frozen=True):
    checks: tuple[HealthCheck, ...] = msgspec.field(name="HealthChecks", default=())


class Container(Record, frozen=True):
    image: str = ""


class PodSpec(Record, frozen=True):
    containers: tuple[Container, ...] = ()


class PodTemplate(Record, frozen=True):
    metadata: Meta = Meta()
    spec: PodSpec = PodSpec()


class DeploymentSpec(Record, frozen=True):
    template: PodTemplate = PodTemplate()


class DeploymentStatus(Record, frozen=True):
    ready_replicas: int = 0


class Deployment(Object, frozen=True):
    spec: DeploymentSpec = DeploymentSpec()
    status: DeploymentStatus = DeploymentStatus()

    @property
    def component(self) -> str:
        return self.spec.template.metadata.labels.get("component") or self.metadata.name


class Port(Record, frozen=True):
    name: str = ""
    port: int = 0


class ServiceSpec(Record, frozen=True):
    ports: tuple[Port, ...] = ()


class Service(Object, frozen=True):
    spec: ServiceSpec = ServiceSpec()


def _drop_unused(settings: dict[str, str]) -> None:
    """Delete the keys that nothing here reads, so that they are never stored."""
    for key in list(settings):
        if not (key.endswith((".yaml", ".yaml.gz")) or key.startswith(_USED_SETTINGS)):
            del settings[key]


class ConfigMap(Stamped, frozen=True):
    data: dict[str, str] = {}
    binary_data: dict[str, str] = {}

    def __post_init__(self) -> None:
        _drop_unused(self.data)
        _drop_unused(self.binary_data)


@dataclass(frozen=True)
class Part(Resource[T]):
    """Something that is read for YuniKorn. A snapshot keeps it apart from any other list of the same kind."""

    part: str = ""  # a ConfigMap's name, or a path under /ws/v1
    title: str = ""

    @cached_property
    def key(self) -> str:
        return f"yunikorn:{self.plural}:{self.part}"


def _endpoint(title: str, record: type[T], path: str) -> Part[T]:
    return Part(title, "", "services/proxy", record, verbs=("get",), part=path, title=f"YuniKorn's {title}")


def _config_map(name: str) -> Part[ConfigMap]:
    return Part("ConfigMap", "", "configmaps", ConfigMap, verbs=("get",), part=name, title=f"The ConfigMap {name}")


BY_QUEUE = "by queue"  # the version of a list of applications that had to be put together
PARTITION = "/partition/default"  # the only one that YuniKorn's Kubernetes shim uses

DEPLOYMENTS = Part(
    "Deployment", "apps", "deployments", Deployment, label_selector=APP_LABEL, title="YuniKorn's Deployments"
)
SERVICES = Part("Service", "", "services", Service, title="YuniKorn's Services")
EVENTS = Part("Event", "", "events", Event, title="Events of YuniKorn's pods")
CONFIG_MAPS = (_config_map("yunikorn-defaults"), _config_map("yunikorn-configs"))  # the later one wins
CLUSTERS = _endpoint("release", Cluster, "/clusters")
CONFIG = _endpoint("running configuration", RunningConfig, "/config")
QUEUES = _endpoint("queue tree", Queue, f"{PARTITION}/queues")
ACTIVE = _endpoint("applications", Application, f"{PARTITION}/applications/active")
REJECTED = _endpoint("rejected applications", Application, f"{PARTITION}/applications/rejected")
COMPLETED = _endpoint("ended applications", Application, f"{PARTITION}/applications/completed")
NODES = _endpoint("nodes", Node, f"{PARTITION}/nodes")
USERS = _endpoint("usage by user", Tracker, f"{PARTITION}/usage/users")
GROUPS = _endpoint("usage by group", Tracker, f"{PARTITION}/usage/groups")
HEALTH = _endpoint("health check", Health, "/scheduler/healthcheck")

ENDPOINTS: tuple[Part[Any], ...] = (CLUSTERS, CONFIG, QUEUES, ACTIVE, REJECTED, COMPLETED, NODES, USERS, GROUPS, HEALTH)
OBJECTS: tuple[Part[Any], ...] = (DEPLOYMENTS, SERVICES, *CONFIG_MAPS, EVENTS)
RESOURCES = (*OBJECTS, *ENDPOINTS)


def component(snapshot: Snapshot, name: str) -> Deployment | None:
    """The Deployment of YuniKorn's "scheduler" or "admission" controller."""
    return next((deployment for deployment in snapshot.items(DEPLOYMENTS) if name in deployment.component), None)


def pod_webhooks(configurations: Iterable[WebhookConfiguration]) -> Iterator[tuple[WebhookConfiguration, Webhook]]:
    """YuniKorn's webhooks for pods. Its admission controller registers them itself, always under the same name."""
    for configuration in configurations:
        for webhook in configuration.webhooks:
            if webhook.name == POD_WEBHOOK:
                yield configuration, webhook
