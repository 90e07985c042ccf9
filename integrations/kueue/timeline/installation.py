"""Kueue's release, and its configuration field by field.

A text is kept only for a field that is known to hold no secret. Of any other, only the fact that it changed is.
"""

import re
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import fields

from integrations.cluster.field_sets import FieldPath, path_of
from integrations.cluster.meta import Record, StampedMeta
from integrations.cluster.objects import CONFIG_MAPS
from integrations.cluster.quantity import NANO, to_nanos
from integrations.cluster.selectors import LabelSelector
from integrations.cluster.snapshot import Snapshot
from integrations.kueue.model.local_usage import seconds_in
from integrations.kueue.setup import config
from integrations.kueue.setup.install import Install
from integrations.kueue.setup.manager import MANAGERS, Manager
from integrations.kueue.timeline.queues import selector_text
from integrations.timeline.inventory import Description, Inventory, Setting, described
from integrations.timeline.records import CONFIGURATION, SCHEDULER, Value

NAME = "Kueue"
MAX_DEPTH = 4
_DURATION = re.compile(r"(\d{1,12}(\.\d{1,12})?(ms|h|m|s))+", re.ASCII)
_NEVER_SHOWN = ("multiKueue.clusterProfile",)  # it has commands, with their arguments and environment
_ORDERED = ("fairSharing.preemptionStrategies",)
_NOT_SETTINGS = ("kind", "unknownFields")
# The blocks that turn something on by being there.
_OPTIONAL_BLOCKS: dict[str, type[Record]] = {
    "waitForPodsReady": config.WaitForPodsReady,
    "fairSharing": config.FairSharingConfig,
    "admissionFairSharing": config.UsageOptions,
    "integrations.podOptions": config.PodOptions,
}


class _Field(NamedTuple):
    name: str
    value: Value
    is_secret: bool = False


def installation_inventories(snapshot: Snapshot, install: Install) -> list[Inventory[Any]]:
    """None for what this poll could not read: the defaults that stand in for it are no change."""
    managers = snapshot.source(MANAGERS)
    if not (install.manager and managers.read_at and managers.current):
        return []
    inventories = [described(NAME, SCHEDULER, managers.read_at, {NAME: _deployment(install.manager)})]
    config_maps = snapshot.source(CONFIG_MAPS)
    if not (install.config_fault or config_maps.error):
        read_at = config_maps.read_at or managers.read_at
        inventories.append(described(NAME, CONFIGURATION, read_at, {NAME: _configuration(install)}))
    return inventories


def _deployment(manager: Manager) -> Description:
    container = manager.container
    place = (*path_of("spec", "template", "spec", "containers"), f'k:{{"name":"{container.name}"}}')
    if container.image_tag:
        release = Setting("release", "release", "release", container.image_tag, ((*place, "f:image"),), is_part=True)
    else:
        release = Setting("release", "release", "release", manager.metadata.labels.get("app.kubernetes.io/version"))
    gates = [
        Setting("configuration", f"--feature-gates.{name}", "flag", is_on, ((*place, "f:args"),), is_part=True)
        for name, is_on in container.feature_gates.items()
    ]
    return Description([release, *gates], manager.metadata, is_fleeting=True)


def _configuration(install: Install) -> Description:
    config_map = install.config_map
    texts = config_map.data if config_map else {}
    paths: tuple[FieldPath, ...] = tuple(path_of("data", key) for key in texts)
    settings = [
        Setting("configuration", field.name, "configuration", field.value, paths, True, is_secret=field.is_secret)
        for field in _fields_of(install.settings.config, install.config_document, "")
    ]
    meta = config_map.metadata if config_map else StampedMeta()
    return Description(settings, meta, text_digest=_digest(texts), is_fleeting=True)


def _fields_of(record: Record, written: Any, prefix: str) -> Iterator[_Field]:
    """Each field of a block: those of its record with their defaults, and then whatever else was written."""
    others = dict(written) if isinstance(written, dict) else {}
    for field in fields(record):
        name = f"{prefix}{field.encode_name}"
        value = getattr(record, field.name)
        written_value = others.pop(field.encode_name, None)
        if name in _NOT_SETTINGS:
            continue
        if field.name == "enable":  # only v1beta1 has it, so its absence does not mean false
            yield _Field(name, written_value)
        elif name in _OPTIONAL_BLOCKS:
            yield _Field(name, None if value is None else "set")
            yield from _fields_of(value or _OPTIONAL_BLOCKS[name](), written_value, f"{name}.")
        elif isinstance(value, LabelSelector):
            yield _Field(name, selector_text(value))
        elif isinstance(value, Record):
            yield from _fields_of(value, written_value, f"{name}.")
        elif isinstance(value, dict):
            yield from (_Field(f"{name}.{key}", item) for key, item in value.items())
        elif isinstance(value, tuple):
            texts = [_item_text(item) for item in value]
            yield _Field(name, ", ".join(texts if name in _ORDERED else sorted(texts)) or None)
        else:
            yield _Field(name, _plain(value))
    for key, value in others.items():
        name = f"{prefix}{key}"
        yield from _unread_fields(name, value, may_show=name in config.HARMLESS_SETTINGS and name not in _NEVER_SHOWN)


def _unread_fields(name: str, value: Any, *, may_show: bool, depth: int = 0) -> Iterator[_Field]:
    """The fields of a setting that has no record. Even in one of Kueue's own, a text could be anything."""
    if may_show and isinstance(value, dict) and depth < MAX_DEPTH:
        for key, item in value.items():
            yield from _unread_fields(f"{name}.{key}", item, may_show=True, depth=depth + 1)
    elif may_show and (isinstance(value, int | float) or _is_duration(value)):
        yield _Field(name, _plain(value))
    else:
        yield _Field(name, _digest(value), is_secret=True)


def _is_duration(value: Any) -> bool:
    return isinstance(value, str) and _DURATION.fullmatch(value) is not None


def _plain(value: Any) -> Value:
    """A single value, in which 300s and 5m0s are both 5m."""
    if isinstance(value, str) and _is_duration(value):
        seconds = seconds_in(value)
        unit, size = next((unit for unit in (("h", 3600), ("m", 60)) if seconds and seconds % unit[1] == 0), ("s", 1))
        return f"{seconds / size:.12g}{unit}"
    return None if value == "" else value


def _item_text(item: str | Record) -> str:
    """An item of a list, with its own lists and quantities in one spelling."""
    if isinstance(item, str):
        return item
    plain = msgspec.to_builtins(item)
    if isinstance(item, config.Transformation):
        plain["outputs"] = {name: f"{to_nanos(amount) / NANO:.15g}" for name, amount in item.outputs.items()}
    if isinstance(item, config.DeviceClassMapping):
        plain["deviceClassNames"] = sorted(item.device_class_names)
    return msgspec.json.encode(plain, order="sorted").decode()


def _digest(value: Any) -> str:
    return blake2b(_in_order(value).encode(errors="replace"), digest_size=8).hexdigest()


def _in_order(value: Any) -> str:
    """Any YAML as a text that the order of its keys and items does not change."""
    if isinstance(value, Mapping):
        return "{" + ",".join(sorted(f"{key!r}:{_in_order(item)}" for key, item in value.items())) + "}"
    if isinstance(value, list):
        return "[" + ",".join(sorted(map(_in_order, value))) + "]"
    return repr(value)
