"""What every Kubernetes object has.

Records keep the API's shape but only the fields that are used, so decoding is also what strips environment
variables, commands and other people's annotations from memory, the database and recordings.
"""

import re
from collections.abc import Iterable
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from typing import Any, ClassVar

import msgspec
from msgspec.structs import force_setattr

from integrations.cluster.field_sets import SETTINGS, Shape, pruned
from integrations.cluster.sharing import one_text

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
NAMESPACE_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
GROUPS_ANNOTATION = "queuesight/groups"  # on a namespace: the identity provider's groups that may see it
RAY_FAULT_TOLERANCE = "ray.io/ft-enabled"  # on a Ray cluster: it changes what Kueue counts for the head
KEPT_ANNOTATION_PREFIXES = (
    "kueue.x-k8s.io/",
    "yunikorn.apache.org/",
    "internal.yunikorn.apache.org/",
    GROUPS_ANNOTATION,
    RAY_FAULT_TOLERANCE,
)
KEPT_ANNOTATIONS: set[str] = set()  # those that an admin has named, for every reader in this process


class Record(msgspec.Struct, rename="camel", omit_defaults=True, frozen=True, gc=False):
    """The base of everything that is decoded from a cluster. Its fields are the API's, in snake case."""


class OwnerReference(Record, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Meta(Record, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: datetime = EPOCH
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    def __post_init__(self) -> None:
        """Drop the annotations that are not ours to keep. This runs for every object that is decoded."""
        if not self.annotations:
            return
        for key in [key for key in self.annotations if not key.startswith(KEPT_ANNOTATION_PREFIXES)]:
            if key not in KEPT_ANNOTATIONS:
                del self.annotations[key]

    def share_texts(self) -> None:
        """Swap the texts that many objects have for shared copies. Labels often repeat an owner's name and UID."""
        force_setattr(self, "namespace", one_text(self.namespace))
        for key, value in self.labels.items():
            self.labels[key] = one_text(value)
        for owner in self.owner_references:
            force_setattr(owner, "api_version", one_text(owner.api_version))
            force_setattr(owner, "kind", one_text(owner.kind))
            force_setattr(owner, "uid", one_text(owner.uid))

    @property
    def key(self) -> str:
        """Its namespace and name, which are unique within a kind."""
        return object_key(self.namespace, self.name)

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)

    def count(self, annotation: str) -> int | None:
        """An annotation that Kubernetes would read as a 32-bit count. Anyone can write anything there."""
        text = self.annotations.get(annotation, "")
        return int(text) if text.isascii() and text.isdecimal() and len(text) <= 10 else None


class Object(Record, frozen=True):
    metadata: Meta

    def share_texts(self) -> None:
        """Save memory by sharing texts with other objects. The object stays equal to what it was."""
        self.metadata.share_texts()
        status = getattr(self, "status", None)
        if isinstance(status, Conditions):
            for condition in status.conditions:
                force_setattr(condition, "type", one_text(condition.type))
                force_setattr(condition, "status", one_text(condition.status))
                force_setattr(condition, "reason", one_text(condition.reason))
                force_setattr(condition, "message", one_text(condition.message))


class WriteTime(Record, frozen=True):
    """When an entry of managedFields was written."""

    time: datetime | None = None
    subresource: str = ""


class Write(WriteTime, frozen=True):
    """An entry of managedFields, with who wrote it and which settings they own."""

    manager: str = ""
    fields_v1: Any = {}


class StampedMeta(Meta, frozen=True):
    """The metadata of an object that is part of the set-up. A job's or a pod's managedFields are never kept."""

    kept_fields: ClassVar[Shape] = SETTINGS

    generation: int = 0
    managed_fields: tuple[Write, ...] = ()

    def __post_init__(self) -> None:
        """Keep of each write only the settings that it owns, and its manager only if there are any."""
        Meta.__post_init__(self)
        for write in self.managed_fields:
            force_setattr(write, "fields_v1", {} if write.subresource else pruned(write.fields_v1, self.kept_fields))
            if not write.fields_v1:
                force_setattr(write, "manager", "")


class Stamped(Object, frozen=True):
    """An object with the record of who wrote it, and when."""

    metadata: StampedMeta

    @property
    def edited_at(self) -> datetime | None:
        return last_edit(self.metadata.managed_fields)


def last_write(writes: Iterable[WriteTime]) -> datetime | None:
    return max((write.time for write in writes if write.time), default=None)


def last_edit(writes: Iterable[WriteTime]) -> datetime | None:
    """When an object was last written, leaving out writes to its status."""
    return last_write(write for write in writes if not write.subresource)


def check_time(time: datetime | None) -> None:
    """Raise ValueError for a time that its offset may put outside UTC's years.

    A custom resource keeps a time as it was written.
    """
    if time and time.year in (MINYEAR, MAXYEAR) and time.utcoffset():
        raise ValueError(f"{time.isoformat()} is out of range")


class Condition(Record, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: datetime | None = None

    def __post_init__(self) -> None:
        check_time(self.last_transition_time)


class Conditions(Record, frozen=True):
    """A status with conditions."""

    conditions: tuple[Condition, ...] = ()

    def condition(self, name: str, status: str | None = None) -> Condition | None:
        """The condition of this type, if there is one and it has the status that is asked for, if any."""
        for condition in self.conditions:
            if condition.type == name:
                return condition if status in (None, condition.status) else None
        return None

    def holds(self, name: str) -> bool:
        """Whether the condition of this type is True."""
        return self.condition(name, "True") is not None

    def holds_any(self, names: Iterable[str]) -> bool:
        return any(self.holds(name) for name in names)


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


def keep_annotation(key: str) -> None:
    """Have every object that this process decodes from now on keep this annotation."""
    if key:
        KEPT_ANNOTATIONS.add(key)
