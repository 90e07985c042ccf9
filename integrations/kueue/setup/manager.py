"""Kueue's controller manager: the parts of its Deployment that say how it runs."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from msgspec.structs import force_setattr

from integrations.cluster.meta import Meta, Record, Stamped
from integrations.cluster.pods import Named
from integrations.cluster.selectors import LabelSelector
from integrations.cluster.snapshot import Resource

_FLAGS = ("config", "feature-gates")
_TRUE = ("1", "t", "true")


class Mount(Record, frozen=True):
    name: str = ""
    mount_path: str = ""
    sub_path: str = ""


class ManagerContainer(Record, frozen=True):
    name: str = ""
    image: str = ""
    command: tuple[str, ...] = ()
    args: tuple[str, ...] = ()
    volume_mounts: tuple[Mount, ...] = ()

    def __post_init__(self) -> None:
        """Keep only the flags that are read, each as --name=value."""
        words = (*self.command, *self.args)
        kept = []
        for word, following in zip(words, (*words[1:], ""), strict=False):
            name, equals, value = word.lstrip("-").partition("=")
            if word.startswith("-") and name in _FLAGS:
                kept.append(f"--{name}={value if equals else following}")
        force_setattr(self, "command", ())
        force_setattr(self, "args", tuple(kept))

    def flag(self, name: str) -> str:
        """The last value given for a flag, or ""."""
        prefix = f"--{name}="
        return next((arg.removeprefix(prefix) for arg in reversed(self.args) if arg.startswith(prefix)), "")

    @property
    def feature_gates(self) -> dict[str, bool]:
        """The gates that --feature-gates sets."""
        gates = {}
        for pair in self.flag("feature-gates").split(","):
            if pair:
                name, _, value = pair.partition("=")
                gates[name.strip()] = value.strip().lower() in _TRUE
        return gates

    @property
    def image_name(self) -> str:
        """Such as "kueue": without the registry, tag or digest."""
        last_part = self.image.rpartition("/")[-1]
        return re.split("[@:]", last_part)[0]

    @property
    def image_tag(self) -> str:
        without_digest, _, _ = self.image.partition("@")
        last_part = without_digest.rpartition("/")[-1]
        _, _, tag = last_part.partition(":")
        return tag


class KeyToPath(Record, frozen=True):
    key: str = ""
    path: str = ""


class ConfigMapVolume(Named, frozen=True):
    items: tuple[KeyToPath, ...] = ()

    def key_of(self, file: str) -> str:
        """The ConfigMap's key that is mounted as this file."""
        return next((item.key for item in self.items if item.path == file), file)


class Volume(Named, frozen=True):
    config_map: ConfigMapVolume | None = None


class ManagerPodSpec(Record, frozen=True):
    containers: tuple[ManagerContainer, ...] = ()
    volumes: tuple[Volume, ...] = ()


class ManagerTemplate(Record, frozen=True):
    metadata: Meta = Meta()
    spec: ManagerPodSpec = ManagerPodSpec()


class ManagerSpec(Record, frozen=True):
    replicas: int = 1
    selector: LabelSelector = LabelSelector()
    template: ManagerTemplate = ManagerTemplate()


class ManagerStatus(Record, frozen=True):
    ready_replicas: int = 0


class ConfigLocation(NamedTuple):
    config_map: str
    key: str


class Manager(Stamped, frozen=True):
    spec: ManagerSpec = ManagerSpec()
    status: ManagerStatus = ManagerStatus()

    @property
    def container(self) -> ManagerContainer:
        """The container named "manager", or else the first."""
        containers = self.spec.template.spec.containers or (ManagerContainer(),)
        return next((container for container in containers if container.name == "manager"), containers[0])

    @property
    def config_location(self) -> ConfigLocation | None:
        """The ConfigMap and key behind --config. Of nested mounts, the innermost counts."""
        path = PurePosixPath("/", self.container.flag("config"))
        volumes = {volume.name: volume.config_map for volume in self.spec.template.spec.volumes}
        for mount in sorted(self.container.volume_mounts, key=lambda mount: -len(mount.mount_path)):
            mount_path = mount.mount_path or "/"
            volume = volumes.get(mount.name)
            if volume and path.is_relative_to(mount_path):
                file = str(mount.sub_path / path.relative_to(mount_path))
                return ConfigLocation(volume.name, volume.key_of(file))
        return None


MANAGERS = Resource("Deployment", "apps", "deployments", Manager, label_selector="control-plane=controller-manager")
