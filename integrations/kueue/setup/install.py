"""Finds Kueue's controller, and from it the release and the configuration, under any installer's names."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from integrations.cluster.errors import QueuesightError
from integrations.cluster.objects import CONFIG_MAPS, PODS, WEBHOOKS, ConfigMap, Webhook
from integrations.cluster.pods import Pod
from integrations.cluster.snapshot import Snapshot
from integrations.kueue.api import CLUSTER_QUEUES, WORKLOADS
from integrations.kueue.releases import LAST_WITHOUT_V1BETA2, NEWEST, Release, release_named
from integrations.kueue.setup.config import Configuration, Settings, parse_configuration
from integrations.kueue.setup.manager import MANAGERS, Manager

_POD_PREFIX_LENGTH = 47  # a pod's generated name may keep no more of a long Deployment's name


@dataclass(frozen=True)
class Install:
    """Kueue as it is installed in one cluster."""

    settings: Settings
    manager: Manager | None = None
    pods: list[Pod] = field(default_factory=list)  # the manager's
    config_map: ConfigMap | None = None
    config_document: dict[str, Any] = field(default_factory=dict)  # the Configuration as written
    config_fault: str = ""  # why it could not be read
    assume_running: bool = False

    @property
    def is_down(self) -> bool:
        return self.manager is not None and self.manager.status.ready_replicas == 0 and not self.assume_running

    @property
    def config_is_newer(self) -> bool:
        """Whether the ConfigMap was edited after a manager started. Kueue reads it only once, at start."""
        starts = self._start_times()
        edited_at = self.config_map.edited_at if self.config_map else None
        return edited_at is not None and bool(starts) and edited_at > min(starts)

    def _start_times(self) -> list[datetime]:
        """When each running manager container started."""
        starts = []
        for pod in self.pods:
            for status in pod.status.container_statuses:
                running = status.state.running
                if status.name == "manager" and running and running.started_at:
                    starts.append(running.started_at)
        return starts


def find_install(snapshot: Snapshot, stated: Release | None = None) -> Install:
    """Work out how Kueue is installed. A `stated` release overrides the one that the cluster shows."""
    manager = find_manager(snapshot)
    release = stated or _release_of(snapshot, manager)
    if manager is None:
        return Install(Settings(release, known=False), config_fault=_why_no_manager(snapshot))
    config = Configuration()
    document: dict[str, Any] = {}
    fault = ""
    try:
        config, document = _configuration(snapshot, manager)
    except QueuesightError as error:
        fault = str(error)
    settings = Settings(
        release=release,
        config=config,
        home=manager.metadata.namespace,
        flag_gates=manager.container.feature_gates,
        known=not fault,
    )
    return Install(
        settings=settings,
        manager=manager,
        pods=_pods_of(snapshot, manager),
        config_map=next(iter(snapshot.items(CONFIG_MAPS)), None),
        config_document=document,
        config_fault=fault,
    )


def kueue_webhooks(snapshot: Snapshot) -> list[Webhook]:
    """The mutating webhooks that call the same Service as the Workload webhook does."""
    hooks = [hook for configuration in snapshot.items(WEBHOOKS) for hook in configuration.webhooks]
    services = {hook.client_config.service for hook in hooks if hook.name == "mworkload.kb.io"}
    if not services:  # the OpenShift operator and some charts rename or drop it
        services = {hook.client_config.service for hook in hooks if "kueue" in hook.client_config.service.name}
    return [hook for hook in hooks if hook.client_config.service in services and hook.name.endswith(".kb.io")]


def find_manager(snapshot: Snapshot) -> Manager | None:
    """Pick Kueue's Deployment. Many operators carry the same label, so the best match of Kueue's other signs wins."""
    services = {hook.client_config.service for hook in kueue_webhooks(snapshot)}
    named_after_service = {
        (service.namespace, service.name.replace("webhook-service", "controller-manager")) for service in services
    }

    def signs(manager: Manager) -> tuple[bool, bool, bool]:
        """A sort key of the signs that a Deployment is Kueue's, the strongest first."""
        meta = manager.metadata
        return (
            (meta.namespace, meta.name) in named_after_service,
            meta.labels.get("app.kubernetes.io/name") == "kueue",
            manager.container.image_name == "kueue",
        )

    candidates = (manager for manager in snapshot.items(MANAGERS) if any(signs(manager)))
    return max(candidates, key=signs, default=None)


def _why_no_manager(snapshot: Snapshot) -> str:
    if not snapshot.complete(MANAGERS):
        return "Kueue's Deployment could not be read."
    return "No Deployment labelled control-plane=controller-manager looks like Kueue's."


def _pods_of(snapshot: Snapshot, manager: Manager) -> list[Pod]:
    namespace = manager.metadata.namespace
    prefix = manager.metadata.name[:_POD_PREFIX_LENGTH]
    return [
        pod
        for pod in snapshot.items(PODS)
        if pod.metadata.namespace == namespace
        and pod.metadata.name.startswith(prefix)
        and manager.spec.selector.matches(pod.metadata.labels)
    ]


def _configuration(snapshot: Snapshot, manager: Manager) -> tuple[Configuration, dict[str, Any]]:
    """The Configuration that the manager loads, and the document that it came from."""
    if not manager.container.flag("config"):
        return Configuration(), {}
    location = manager.config_location
    if location is None:
        raise QueuesightError("Kueue's --config file does not come from a ConfigMap.")
    namespace = manager.metadata.namespace
    config_map = snapshot.get(CONFIG_MAPS, location.config_map, namespace)
    if config_map is None:
        fault = "does not exist" if snapshot.complete(CONFIG_MAPS) else "could not be read"
    elif location.key not in config_map.data:
        fault = f"has no key {location.key}"
    else:
        return parse_configuration(config_map.data[location.key])
    raise QueuesightError(f"The ConfigMap {namespace}/{location.config_map} {fault}.")


def _release_of(snapshot: Snapshot, manager: Manager | None) -> Release:
    """The release in the manager's image tag or version label. Failing those, guess from the API version served."""
    if manager:
        for text in (manager.container.image_tag, manager.metadata.labels.get("app.kubernetes.io/version", "")):
            if release := release_named(text):
                return release
    versions = {snapshot.source(WORKLOADS).version, snapshot.source(CLUSTER_QUEUES).version} - {""}
    return Release(LAST_WITHOUT_V1BETA2 if versions == {"v1beta1"} else NEWEST)
