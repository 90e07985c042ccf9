"""What a scheduler says of its set-up, in a form in which two polls can be compared."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from integrations.cluster.field_sets import FieldPath
from integrations.cluster.meta import Object, StampedMeta
from integrations.cluster.snapshot import Change, Resource, Snapshot
from integrations.timeline.records import Topic, Value

T = TypeVar("T")
ObjectT = TypeVar("ObjectT", bound=Object)


class Setting(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """One field's value, spelt so that two values which mean the same are equal."""

    topic: Topic
    field: str
    code: str
    value: Value
    paths: tuple[FieldPath, ...] = ()  # where managedFields have it, in each version of the API
    is_part: bool = False  # a manager can come to own that path without changing this value, as with an atomic list
    flavor: str = ""
    resource: str = ""
    is_secret: bool = False  # it may be one, so `value` is only a digest


class Description(NamedTuple):
    """One object's settings."""

    settings: Sequence[Setting]
    meta: StampedMeta = StampedMeta()  # of the object in which they are written
    queue: str = ""
    text_digest: str = ""  # while this stays the same, the settings can differ only because they are read differently
    is_fleeting: bool = False  # it comes and goes by itself, which is no change of the set-up


@dataclass(frozen=True)
class Inventory(Generic[T]):
    """All the objects of one kind, as this poll read them. An object is described only if it has changed."""

    part: str  # what its baseline is stored under
    kind: str
    read_at: datetime
    items: Mapping[str, T]
    describe: Callable[[T], Description]
    unreadable: Collection[str] = ()  # the names of those that exist, but did not decode
    journal: Sequence[Change[Any]] = ()  # their versions since the previous poll, if a watch gave each of them


def of_kind(
    snapshot: Snapshot, resource: Resource[ObjectT], describe: Callable[[ObjectT], Description]
) -> list[Inventory[Any]]:
    """A kind's inventory; or none if this poll did not read the kind, so that nothing in it seems to have gone."""
    source = snapshot.source(resource)
    if not (source.read_at and source.current and source.served):
        return []
    journal = snapshot.journals.get(resource.key, ())
    return [Inventory(resource.kind, resource.kind, source.read_at, source.items, describe, source.malformed, journal)]


def described(scheduler: str, kind: str, read_at: datetime, items: Mapping[str, Description]) -> Inventory[Any]:
    """An inventory of things that are no objects of their own, such as a scheduler's release."""
    return Inventory(f"{scheduler} {kind}", kind, read_at, items, lambda description: description)
