"""YuniKorn's set-up, as the timeline compares it from poll to poll. It goes by what the scheduler has loaded."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec.structs import replace

from integrations.cluster.field_sets import FieldPath, path_of
from integrations.cluster.meta import StampedMeta
from integrations.timeline.inventory import Description, Inventory, Setting, described
from integrations.timeline.records import CONFIGURATION, QUEUE, SCHEDULER, Value
from integrations.units import amounts_words
from integrations.yunikorn import api
from integrations.yunikorn.config import Limit, Partition, QueueConfig, differences, parse_amounts
from integrations.yunikorn.state import State
from integrations.yunikorn.tree import QueueNode


def inventories_of(state: State) -> list[Inventory[Any]]:
    """None for what this poll could not read. While the scheduler is down, its ConfigMaps do not stand in."""
    return [*_release(state), *_queues_and_rules(state)]


def _release(state: State) -> list[Inventory[Any]]:
    source = state.snapshot.source(api.CLUSTERS)
    builds = (build for cluster in source.items.values() for build in cluster.rm_build_information)
    version = next((build.build_version for build in builds if build.build_version), "")
    if not (source.read_at and source.current and version):
        return []
    description = Description([Setting("release", "release", "release", version)], is_fleeting=True)
    return [described(api.NAME, SCHEDULER, source.read_at, {api.NAME: description})]


def _queues_and_rules(state: State) -> list[Inventory[Any]]:
    queues = state.snapshot.source(api.QUEUES)
    running = state.running
    is_read = queues.current and queues.items and state.snapshot.source(api.CONFIG).current
    if not (queues.read_at and is_read and isinstance(running, Partition)):
        return []
    meta, paths = _origin(state, running)
    descriptions = {}
    for queue in state.tree.queues.values():
        if queue.draining:  # it has been taken out of the configuration
            continue
        name = state.shown(queue.name)
        settings = [_written_at(paths if queue.config else (), setting) for setting in _settings_of(queue)]
        descriptions[name] = Description(settings, meta, queue=name, is_fleeting=queue.config is None)
    rules = Description([_written_at(paths, setting) for setting in _rules_of(running)], meta, is_fleeting=True)
    return [
        described(api.NAME, QUEUE, queues.read_at, descriptions),
        described(api.NAME, CONFIGURATION, queues.read_at, {api.NAME: rules}),
    ]


def _origin(state: State, running: Partition) -> tuple[StampedMeta, tuple[FieldPath, ...]]:
    """The writes to the ConfigMap that has queues.yaml, and where in it that is, provided that this is what runs."""
    config_map, _, key = state.install.origins.get(state.settings.queues_key, "").partition("/")
    writes = [
        write
        for part in api.CONFIG_MAPS
        for item in state.snapshot.items(part)
        if item.metadata.name == config_map
        for write in item.metadata.managed_fields
    ]
    is_loaded = isinstance(state.written, Partition) and not differences(state.written, running)
    paths = (path_of("data", key), path_of("binaryData", key)) if is_loaded else ()
    return StampedMeta(managed_fields=tuple(writes)), paths


def _written_at(paths: tuple[FieldPath, ...], setting: Setting) -> Setting:
    return replace(setting, paths=paths, is_part=True)


def _settings_of(queue: QueueNode) -> Iterator[Setting]:
    maximum = queue.maximum if queue.parent else {}  # root's is what the nodes have
    for section, code, amounts in (("guaranteed", "guarantee", queue.guaranteed), ("max", "maximum", maximum)):
        for resource, amount in amounts.items():
            field = f"resources.{section}.{api.yunikorn_name(resource)}"
            yield Setting("quota", field, code, amount, flavor=api.FLAVOR, resource=resource)
    written = queue.config or QueueConfig()
    properties = ", ".join(f"{key}={value}" for key, value in sorted(written.properties.items()))
    yield Setting("quota", "maxapplications", "applications", queue.max_apps or None)
    yield Setting("quota", "limits", "user-limits", "; ".join(sorted(map(_limit_text, written.limits))) or None)
    yield Setting("policy", "properties", "properties", properties or None)
    yield Setting("policy", "submitacl", "submit-acl", _acl_text(written.submit_acl))
    yield Setting("policy", "adminacl", "admin-acl", _acl_text(written.admin_acl))


def _limit_text(limit: Limit) -> str:
    parties = [*sorted(limit.users), *(f"group {name}" for name in sorted(limit.groups))]
    applications = f"{limit.max_applications} applications" if limit.max_applications else ""
    allowed = filter(None, [amounts_words(parse_amounts(limit.max_resources)), applications])
    return f"{', '.join(parties)}: {', '.join(allowed)}"


def _acl_text(acl: str) -> str | None:
    """An ACL is users, a space, and groups."""
    return " ".join(",".join(sorted(names.split(","))) for names in acl.split(" ")) or None


def _rules_of(partition: Partition) -> Iterator[Setting]:
    rules = [{key: value for key, value in msgspec.to_builtins(rule).items() if value} for rule in partition.rules]
    values: dict[str, Value] = {
        "placementrules": msgspec.json.encode(rules).decode(),
        "preemption.enabled": partition.preemption.enabled,
        "nodesortpolicy.type": partition.node_sort_policy.type or None,
    }
    for field, value in values.items():
        yield Setting("configuration", field, "loaded", value)
