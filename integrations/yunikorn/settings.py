"""YuniKorn's ConfigMaps as one set of keys, and what its shim and admission controller read from a pod."""

import base64
import gzip
import io
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec.structs import replace

from integrations.cluster.decoding import UNDECODABLE, without_nulls
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import Meta, Record
from integrations.cluster.pods import Affinity, PodSpec
from integrations.cluster.quantity import Amounts, Quantity, add_into, amounts_of
from integrations.cluster.selectors import Toleration
from integrations.cluster.yamltext import MAX_BYTES
from integrations.yunikorn.access import Person
from integrations.yunikorn.api import ConfigMap, Counts, own_name
from integrations.yunikorn.patterns import finds, is_valid
from integrations.yunikorn.releases import Release, Trait

R = TypeVar("R", bound=Record)
Texts = dict[str, str]

DOMAIN = "yunikorn.apache.org/"
QUEUE, APP_ID, USER_INFO = f"{DOMAIN}queue", f"{DOMAIN}app-id", f"{DOMAIN}user.info"
OLD_QUEUE, OLD_APP_ID, SPARK_APP_ID = "queue", "applicationId", "spark-app-selector"
ENABLE, GENERATE_ID = f"{DOMAIN}namespace.enableYuniKorn", f"{DOMAIN}namespace.generateAppId"
PARENT_QUEUE, TASK_GROUPS, TASK_GROUP = f"{DOMAIN}parentqueue", f"{DOMAIN}task-groups", f"{DOMAIN}task-group-name"
QUOTA, GUARANTEED, MAX_APPS = (f"{DOMAIN}namespace.{name}" for name in ("quota", "guaranteed", "maxApps"))
FILTERING = "admissionController.filtering."
DEFAULT_QUEUE_KEY = f"{FILTERING}defaultQueue"
NAMESPACE_LISTS = {
    "processNamespaces": "",
    "bypassNamespaces": "^kube-system$",
    "labelNamespaces": "",
    "noLabelNamespaces": "",
}
NOBODY = "nobody"
_UNIQUE = "-uniqueautogen"


def is_true(text: str) -> bool:
    return text in ("1", "t", "T", "true", "TRUE", "True")


def unpacked(name: str, encoded: str, release: Release) -> str:
    try:
        packed = base64.b64decode(encoded)
        if release.has(Trait.WRAPS_GZIP_IN_BASE64):
            packed = base64.b64decode(packed.replace(b"\n", b""), validate=True)
        data = gzip.GzipFile(fileobj=io.BytesIO(packed)).read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise QueuesightError(f"{name} unpacks to over {MAX_BYTES // 2**20} MiB, the limit.")
        return data.decode()
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError) as error:
        layers = ", encoded in base64 twice" if release.has(Trait.WRAPS_GZIP_IN_BASE64) else ""
        raise QueuesightError(f"{name} is not gzipped text{layers}, so YuniKorn passes over it.") from error


def flattened(config_maps: Iterable[ConfigMap], release: Release) -> tuple[Texts, Texts, Texts]:
    """The values by key; where each was last set, as "ConfigMap/key"; and by that, what could not be unpacked."""
    values, origins, faults = Texts(), Texts(), Texts()
    for config_map in config_maps:
        name = config_map.metadata.name
        values |= config_map.data
        origins |= {key: f"{name}/{key}" for key in config_map.data}
        for packed_key, encoded in config_map.binary_data.items():
            key = packed_key.rpartition(".")[0]
            origins[key] = f"{name}/{packed_key}"
            try:
                values[key] = unpacked(origins[key], encoded, release)
            except QueuesightError as error:
                faults[origins[key]] = str(error)
    return values, origins, faults


class _UserInfo(Record, frozen=True):
    user: str = ""
    groups: tuple[str, ...] = ()


class TaskGroup(Record, frozen=True):
    name: Annotated[str, msgspec.Meta(min_length=1)]
    min_member: Annotated[int, msgspec.Meta(gt=0, lt=2**31)]
    min_resource: dict[str, Quantity]
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()

    @property
    def spec(self) -> PodSpec:
        """A placeholder's. It inherits nothing from the pods that it stands for."""
        return PodSpec(node_selector=self.node_selector, affinity=self.affinity, tolerations=self.tolerations)

    @property
    def each(self) -> Amounts:
        return {**amounts_of(self.min_resource), "pods": 1}


def _as_go_reads(fields: dict[str, Any], record: type[R]) -> R:
    """Go matches a field's name in any case, and takes a null for no value."""
    names = {each.encode_name.lower(): each.encode_name for each in msgspec.structs.fields(record)}
    return msgspec.convert({names.get(key.lower(), key): item for key, item in without_nulls(fields).items()}, record)


@lru_cache(maxsize=4096)
def _task_groups(text: str) -> tuple[TaskGroup, ...]:
    try:
        groups = tuple(_as_go_reads(each, TaskGroup) for each in msgspec.json.decode(text, type=list[dict[str, Any]]))
        return groups if all(group.each for group in groups) else ()
    except (*UNDECODABLE, ValueError):
        return ()


@lru_cache(maxsize=4096)
def _person(info: str) -> Person:
    try:
        read = _as_go_reads(msgspec.json.decode(info, type=dict[str, Any]), _UserInfo)
    except (*UNDECODABLE, UnicodeError):
        read = _UserInfo()
    return Person(read.user or NOBODY, read.groups or (read.user or NOBODY,))


def is_placeholder(pod: Meta) -> bool:
    notes = pod.annotations
    return is_true(
        notes.get(f"internal.{DOMAIN}placeholder")
        or notes.get(f"{DOMAIN}placeholder")
        or pod.labels.get("placeholder", "")
    )


def annotated_counts(namespace: Meta, key: str) -> Counts:
    """YuniKorn passes over an annotation that it cannot read. Here, `vcore` is in thousandths of a core."""
    notes = namespace.annotations
    older = {name: notes.get(f"{DOMAIN}namespace.max.{name}", "") for name in ("cpu", "memory") if key == QUOTA}
    try:
        written = msgspec.json.decode(notes[key], type=dict[str, str]) if notes.get(key) else None
        found = amounts_of({name: text for name, text in older.items() if text} if written is None else written)
    except (*UNDECODABLE, ValueError):
        return {}
    return {own_name(name): amount for name, amount in found.items()}


@dataclass(frozen=True)
class Settings:
    release: Release
    values: Mapping[str, str] = field(default_factory=dict)
    plugin: bool = False

    @property
    def queues_key(self) -> str:
        return f"{self.values.get('service.policyGroup') or 'queues'}.yaml"

    def is_broken(self, name: str) -> bool:
        return not all(is_valid(each.strip()) for each in self.values.get(FILTERING + name, "").split(","))

    def lists(self, name: str, namespace: str) -> bool | None:
        """None for an empty list. One bad pattern brings back the default."""
        default = NAMESPACE_LISTS[name]
        text = default if self.is_broken(name) else self.values.get(FILTERING + name, default)
        patterns = list(filter(None, map(str.strip, text.split(","))))
        return any(finds(pattern, namespace) for pattern in patterns) if patterns else None

    @property
    def injected_queue(self) -> str:
        """What the admission controller writes on a pod that has no queue label."""
        return self.values.get(DEFAULT_QUEUE_KEY, "root.default") if self.release.has(Trait.INJECTS_QUEUE) else ""

    @property
    def shim_queue(self) -> str:
        """What the shim asks for when a pod names no queue."""
        if not self.release.has(Trait.INJECTS_QUEUE):
            return ""
        return "root.sandbox" if self.release.has(Trait.SENDS_SANDBOX) else "root.default"

    @property
    def queue_label(self) -> str:
        return QUEUE if self.release.has(Trait.CANONICAL_LABELS) else OLD_QUEUE

    @property
    def app_id_label(self) -> str:
        return APP_ID if self.release.has(Trait.CANONICAL_LABELS) else OLD_APP_ID

    def queue_names(self, pod: Meta) -> list[str]:
        """Every name that this release reads, the winner first."""
        old, note = pod.labels.get(OLD_QUEUE), pod.annotations.get(QUEUE)
        names = (pod.labels.get(QUEUE), note, old) if self.release.has(Trait.CANONICAL_LABELS) else (old, note)
        return list(filter(None, names))

    def app_ids(self, pod: Meta) -> list[str]:
        """Likewise."""
        first = pod.labels.get(APP_ID) if self.release.has(Trait.CANONICAL_LABELS) else None
        return list(
            filter(None, (first, pod.annotations.get(APP_ID), pod.labels.get(OLD_APP_ID), pod.labels.get(SPARK_APP_ID)))
        )

    def app_id(self, pod: Meta) -> str:
        named = next(iter(self.app_ids(pod)), "")
        if named.endswith(_UNIQUE) and self.release.has(Trait.UNIQUE_ID_SUFFIX):
            return f"{named.removesuffix(_UNIQUE)}-{pod.uid}"
        if named:
            return named
        unique = is_true(self.values.get(f"{FILTERING}generateUniqueAppId", ""))
        return (f"{pod.namespace[:26]}-{pod.uid}" if unique else f"yunikorn-{pod.namespace}-autogen")[:63]

    def gives_own_id(self, pod: Meta) -> bool:
        """Whether each such pod is an application by itself."""
        return self.app_id(replace(pod, uid="one")) != self.app_id(replace(pod, uid="another"))

    def leaves_to_default(self, pod: Meta) -> bool:
        """In plugin mode, a pod that names YuniKorn may still be scheduled as by the default scheduler."""
        ignored = is_true(pod.annotations.get(f"{DOMAIN}ignore-application", "")) if self.plugin else False
        return self.plugin and (ignored or not self.app_ids(pod))

    def labelled(self, pod: Meta) -> Meta:
        """With the queue label that the admission controller adds."""
        if OLD_QUEUE in pod.labels or not self.injected_queue:
            return pod
        return replace(pod, labels={**pod.labels, OLD_QUEUE: self.injected_queue})

    @property
    def stamps_users(self) -> bool:
        return not is_true(self.values.get("admissionController.accessControl.bypassAuth", ""))

    def person(self, pod: Meta) -> Person:
        if info := pod.annotations.get(USER_INFO):
            return _person(info)
        user = pod.labels.get(f"{DOMAIN}username") or NOBODY
        return Person(user, (user,))

    def task_groups(self, pod: Meta) -> tuple[TaskGroup, ...]:
        """None at all if YuniKorn cannot use the annotation."""
        text = pod.annotations.get(TASK_GROUPS)
        return _task_groups(text) if text and not is_true(self.values.get("service.disableGangScheduling", "")) else ()

    def gang_amounts(self, pod: Meta) -> Amounts:
        total: Amounts = {}
        for group in self.task_groups(pod):
            add_into(total, group.each, group.min_member)
        return total
