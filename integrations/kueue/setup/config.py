"""Kueue's Configuration as written, and the Settings that result on a given release."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import msgspec

from integrations.cluster.decoding import without_nulls
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import Meta, Record
from integrations.cluster.pods import Present, check_quantities
from integrations.cluster.quantity import Quantity
from integrations.cluster.selectors import LabelSelector, excluding_namespaces
from integrations.cluster.unknown_fields import noted
from integrations.cluster.wrong_values import with_value
from integrations.cluster.yamltext import load_documents
from integrations.kueue import labels
from integrations.kueue.jobs.frameworks import FRAMEWORKS, JOB, POD, Framework, Hold
from integrations.kueue.releases import Release, Trait

CONFIG_GROUP = f"config.{labels.GROUP}"
DEFAULT_STRATEGIES = ("LessThanOrEqualToFinalShare", "LessThanInitialShare")
# Settings that are not read, and need not be: they have no bearing on admission, or Workloads show their effect.
HARMLESS_SETTINGS = (
    "clientConnection",
    "controller",
    "health",
    "integrations.labelKeysToCopy",
    "internalCertManagement",
    "leaderElection",
    "metrics",
    "multiKueue.clusterProfile",
    "multiKueue.externalFrameworks",
    "multiKueue.gcInterval",
    "multiKueue.incrementalDispatcherConfig",
    "multiKueue.workerLostTimeout",
    "objectRetentionPolicies",
    "pprofBindAddress",
    "queueVisibility",
    "tls",
    "visibilityServer",
    "waitForPodsReady.requeuingStrategy.backoffBaseSeconds",
    "waitForPodsReady.requeuingStrategy.backoffLimitCount",
    "waitForPodsReady.requeuingStrategy.backoffMaxSeconds",
    "waitForPodsReady.timeout",
    "webhook",
)


class PodOptions(Record, frozen=True):
    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector = LabelSelector()


class Integrations(Record, frozen=True):
    frameworks: tuple[str, ...] | None = None
    external_frameworks: tuple[str, ...] = ()
    pod_options: PodOptions | None = None


class Requeuing(Record, frozen=True):
    timestamp: str = "Eviction"


class WaitForPodsReady(Record, frozen=True):
    enable: bool = False
    block_admission: bool | None = None
    recovery_timeout: str | None = None  # a Go duration
    requeuing_strategy: Requeuing = Requeuing()


class FairSharingConfig(Record, frozen=True):
    enable: bool = False
    preemption_strategies: tuple[str, ...] = ()


class Transformation(Record, frozen=True):
    input: str = ""
    strategy: str = "Retain"
    multiply_by: str = ""
    outputs: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check_quantities(self.outputs)


class DeviceClassMapping(Record, frozen=True):
    name: str = ""  # of the resource whose quota the devices take
    device_class_names: tuple[str, ...] = ()
    sources: tuple[Present, ...] = ()  # with any, a device's counters or capacity are charged, not the device


class UsageOptions(Record, frozen=True):
    usage_half_life_time: str = ""
    usage_sampling_interval: str = "5m"
    resource_weights: dict[str, float] = {}


class ResourcesConfig(Record, frozen=True):
    exclude_resource_prefixes: tuple[str, ...] = ()
    transformations: tuple[Transformation, ...] = ()
    quota_check_strategy: str = ""
    device_class_mappings: tuple[DeviceClassMapping, ...] = ()


class MultiKueueOptions(Record, frozen=True):
    origin: str = ""
    dispatcher_name: str = ""


class Configuration(Record, frozen=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    manage_jobs_without_queue_name: bool = False
    managed_jobs_namespace_selector: LabelSelector | None = None
    integrations: Integrations = Integrations()
    feature_gates: dict[str, bool] = {}
    wait_for_pods_ready: WaitForPodsReady | None = None
    fair_sharing: FairSharingConfig | None = None
    resources: ResourcesConfig = ResourcesConfig()
    multi_kueue: MultiKueueOptions = MultiKueueOptions()
    admission_fair_sharing: UsageOptions | None = None
    unknown_fields: tuple[str, ...] = ()  # those that are neither above nor harmless

    @property
    def is_v1beta1(self) -> bool:
        """Whether this is v1beta1, where a block needs `enable: true`. In v1beta2 its presence is enough."""
        return self.api_version.endswith("/v1beta1")


def parse_configuration(text: str) -> tuple[Configuration, dict[str, Any]]:
    """The Configuration, and the document that it came from."""
    documents = [document for document in load_documents(text, "Kueue's configuration") if document is not None]
    document = without_nulls(documents[0]) if documents else {}
    try:
        configuration = msgspec.convert(noted(document, Configuration, HARMLESS_SETTINGS), Configuration)
    except msgspec.ValidationError as error:
        raise QueuesightError(f"Kueue's configuration has a wrong value: {with_value(error, document)}.") from error
    if configuration.kind != "Configuration" or not configuration.api_version.startswith(f"{CONFIG_GROUP}/"):
        raise QueuesightError(f"Kueue's configuration is not of kind Configuration in {CONFIG_GROUP}.")
    return configuration, document


@dataclass(frozen=True)
class Settings:
    """What Kueue does on this release, with every default filled in."""

    release: Release
    config: Configuration = field(default_factory=Configuration)
    home: str = "kueue-system"  # the namespace of its Deployment
    flag_gates: dict[str, bool] = field(default_factory=dict)  # from --feature-gates
    known: bool = True  # False when the configuration could not be read, and these are only the defaults
    _gates: dict[str, bool] = field(default_factory=dict, init=False, compare=False)  # a memo of `gate`

    def has(self, trait: Trait) -> bool:
        return self.release.has(trait)

    @property
    def set_gates(self) -> dict[str, bool]:
        """The feature gates that were given a value, by flag or else in the configuration."""
        return self.flag_gates or self.config.feature_gates

    def gate(self, name: str) -> bool:
        """Whether a feature gate is on. One that the release lacks or has locked keeps its default."""
        if name not in self._gates:
            default = self.release.gate_default(name)
            settable = self.release.has_gate(name) and not self.release.locks_gate(name)
            self._gates[name] = self.set_gates.get(name, default) if settable else default
        return self._gates[name]

    @property
    def namespace(self) -> str:
        """The namespace that Kueue takes for its own."""
        return self.config.namespace or self.home

    @property
    def manages_all(self) -> bool:
        """Whether Kueue manages even jobs that name no queue."""
        return self.config.manage_jobs_without_queue_name

    @cached_property
    def listed(self) -> tuple[str, ...]:
        """The names in integrations.frameworks, or the default."""
        names = self.config.integrations.frameworks
        if names is None or (not names and self.has(Trait.EMPTY_FRAMEWORKS_DEFAULT)):
            return (JOB.name,)
        return names

    def knows(self, framework: Framework) -> bool:
        """Whether the release has an integration for the kind."""
        return self.release.version in framework.span

    @cached_property
    def pod_is_implicit(self) -> bool:
        """Whether the pod integration is on only because a kind such as Deployment needs it."""
        needed = any(framework.hold is Hold.TEMPLATE and framework.name in self.listed for framework in FRAMEWORKS)
        return needed and POD.name not in self.listed and self.has(Trait.IMPLICIT_POD)

    def enables(self, framework: Framework) -> bool:
        """Whether the kind's integration is on."""
        if framework.external or (framework is POD and self.pod_is_implicit):
            return True
        return self.knows(framework) and framework.name in self.listed

    @cached_property
    def spares_system(self) -> LabelSelector:
        """Kueue's default namespace selector: all but kube-system and its own."""
        return excluding_namespaces("kube-system", self.namespace)

    @cached_property
    def selector(self) -> LabelSelector:
        """The managedJobsNamespaceSelector in force, which selects everything where the release has none."""
        if not self.gate("ManagedJobsNamespaceSelector"):
            return LabelSelector()
        written = self.config.managed_jobs_namespace_selector
        return self.spares_system if written is None else written

    @cached_property
    def pod_options(self) -> PodOptions:
        """The options in force, which select everything where the release has none."""
        if not self.has(Trait.POD_OPTIONS):
            return PodOptions()
        written = self.config.integrations.pod_options or PodOptions()
        defaulted = self.has(Trait.POD_OPTIONS_DEFAULT_SELECTOR) or not self.gate("ManagedJobsNamespaceSelector")
        if written.namespace_selector is None and defaulted:
            return PodOptions(self.spares_system, written.pod_selector)
        return written

    def selector_with_pod_options(self) -> dict[str, Any] | None:
        """The managedJobsNamespaceSelector that spares what podOptions' namespace selector does, as YAML data."""
        options = self.config.integrations.pod_options
        if options is None or options.namespace_selector is None:
            return None
        current = self.config.managed_jobs_namespace_selector or self.spares_system
        requirements = dict.fromkeys((*current.requirements, *options.namespace_selector.requirements))
        merged = LabelSelector(match_expressions=tuple(requirements))
        plain: dict[str, Any] = msgspec.json.decode(msgspec.json.encode(merged))
        return plain

    @cached_property
    def fair_strategies(self) -> tuple[str, ...]:
        """The preemption strategies of fair sharing, in order. Empty when fair sharing is off."""
        sharing = self.config.fair_sharing
        if sharing is None or (self.config.is_v1beta1 and not sharing.enable):
            return ()
        return sharing.preemption_strategies or DEFAULT_STRATEGIES

    @cached_property
    def blocks_admission(self) -> bool:
        """Whether Kueue admits nothing while the pods of an admitted Workload are not ready."""
        waiting = self.config.wait_for_pods_ready
        if waiting is None or self.gate("DisableWaitForPodsReady"):
            return False
        if self.config.is_v1beta1:
            return waiting.enable and waiting.block_admission is not False
        return bool(waiting.block_admission)

    @cached_property
    def limits_recovery(self) -> bool:
        """Whether Kueue, where it waits for pods, evicts a Workload whose pods were ready and stay unready."""
        waiting = self.config.wait_for_pods_ready
        if waiting is None or waiting.recovery_timeout is None:
            return self.has(Trait.RECOVERY_TIMES_OUT)
        is_zero = set(waiting.recovery_timeout).isdisjoint("123456789")
        return not (is_zero and self.has(Trait.RECOVERY_TIMES_OUT))  # before it had a default, 0 meant at once

    @property
    def requeues_by_creation(self) -> bool:
        """Whether a Workload keeps its place in the queue when its pods were not ready in time."""
        waiting = self.config.wait_for_pods_ready
        return waiting is not None and waiting.requeuing_strategy.timestamp == "Creation"

    @cached_property
    def ignores_undeclared(self) -> bool:
        """Whether a Workload may ask for resources for which its queue has no quota."""
        return self.gate("QuotaCheckStrategy") and self.config.resources.quota_check_strategy == "IgnoreUndeclared"

    @cached_property
    def counts_devices(self) -> bool:
        """Whether the devices that pods claim count against quota."""
        return self.gate("KueueDRAIntegration") or self.gate("DynamicResourceAllocation")

    @cached_property
    def counts_extended_devices(self) -> bool:
        """Whether an extended resource that a DeviceClass supplies counts as that class's devices."""
        is_on = self.gate("KueueDRAIntegrationExtendedResource") or self.gate("DRAExtendedResources")
        return is_on and self.counts_devices

    @cached_property
    def usage_options(self) -> UsageOptions | None:
        """How LocalQueues' usage is measured. None if it is not, and then no queue orders by it."""
        return self.config.admission_fair_sharing if self.gate("AdmissionFairSharing") else None

    def queue_of(self, meta: Meta) -> str:
        """The LocalQueue that an object names, by label or in older releases by annotation."""
        annotated = meta.annotations.get(labels.QUEUE, "") if self.has(Trait.QUEUE_ANNOTATION) else ""
        return meta.labels.get(labels.QUEUE) or annotated
