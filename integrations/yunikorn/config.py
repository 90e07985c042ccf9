"""queues.yaml: its records, and how a file or the running scheduler's reply becomes them."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, get_args

import msgspec
from msgspec.structs import replace

from integrations.cluster.decoding import without_nulls
from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.quantity import Amounts, to_amount
from integrations.cluster.yamltext import load_documents
from integrations.yunikorn.api import amounts

ROOT = "root"
Count = Annotated[int, msgspec.Meta(ge=0)]
Path = tuple[str | int, ...]  # into the file

_QUANTITY = re.compile(r"([0-9]{1,19})\s*(m|k|[KMGTPE]i|[MGTPE]|)")
_SWITCHES = {"y": "true", "yes": "true", "on": "true", "n": "false", "no": "false", "off": "false"}


def parse_amounts(quantities: Mapping[str, str]) -> Amounts:
    """YuniKorn's quantities are whole numbers, and only vcore may be in thousandths."""
    counts = {}
    for name, text in quantities.items():
        parts = _QUANTITY.fullmatch(text.strip())
        if not parts or (parts[2] == "m" and name != "vcore"):
            raise ValueError(f"{one_line(name, 40)}: {one_line(text, 40)!r} is not a quantity that YuniKorn reads")
        counts[name] = to_amount("cpu" if name == "vcore" else "", parts[1] + parts[2])
    return amounts(counts)


class Section(msgspec.Struct, frozen=True, rename=lambda name: name.replace("_", "")):
    pass


class Resources(Section, frozen=True):
    guaranteed: dict[str, str] = {}
    max: dict[str, str] = {}

    def __post_init__(self) -> None:
        parse_amounts(self.guaranteed)
        parse_amounts(self.max)


class Limit(Section, frozen=True):
    limit: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    max_resources: dict[str, str] = {}
    max_applications: Count = 0

    def __post_init__(self) -> None:
        parse_amounts(self.max_resources)


class ChildTemplate(Section, frozen=True):
    max_applications: Count = 0
    properties: dict[str, str] = {}
    resources: Resources = Resources()


class QueueConfig(Section, frozen=True):
    name: str = ""
    parent: bool = False
    resources: Resources = Resources()
    max_applications: Count = 0
    properties: dict[str, str] = {}
    admin_acl: str = ""
    submit_acl: str = ""
    child_template: ChildTemplate = ChildTemplate()
    queues: tuple["QueueConfig", ...] = ()
    limits: tuple[Limit, ...] = ()


class Filter(Section, frozen=True):
    type: str = ""
    users: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()


class Rule(Section, frozen=True):
    name: str = ""
    create: bool = False
    filter: Filter = Filter()
    parent: "Rule | None" = None
    value: str = ""

    @property
    def kind(self) -> str:
        return self.name.lower()

    @property
    def title(self) -> str:
        """Without a fixed rule's value, which names a queue."""
        return f"tag {self.value.lower()}" if self.kind == "tag" else self.kind

    @property
    def chain(self) -> list["Rule"]:
        return [self, *(self.parent.chain if self.parent else ())]


class Resolver(Section, frozen=True):
    type: str = ""


class Partition(Section, frozen=True):
    name: str = ""
    queues: tuple[QueueConfig, ...] = ()
    placement_rules: tuple[Rule, ...] = ()
    limits: tuple[Limit, ...] = ()
    preemption: dict[str, Any] = {}
    node_sort_policy: dict[str, Any] = {}
    user_group_resolver: Resolver = Resolver()
    state_dump_file_path: str = ""

    @property
    def has_root(self) -> bool:
        return len(self.queues) == 1 and self.queues[0].name.lower() == ROOT

    @property
    def root(self) -> QueueConfig:
        """As YuniKorn completes it."""
        root = self.queues[0] if self.has_root else QueueConfig(queues=self.queues)
        return replace(root, name=ROOT, parent=True, limits=root.limits or self.limits)

    @property
    def rules(self) -> tuple[Rule, ...]:
        return self.placement_rules or (Rule("provided"),)

    def walk(self) -> Iterator[tuple[str, QueueConfig, Path]]:
        """Each queue's full name, parents first, and where it is written within the partition."""
        left: list[tuple[str, QueueConfig, Path]] = [(ROOT, self.root, ("queues", 0) if self.has_root else ())]
        while left:
            name, queue, path = left.pop()
            yield name, queue, path
            children = [
                (f"{name}.{child.name.lower()}", child, (*path, "queues", index))
                for index, child in enumerate(queue.queues)
            ]
            left += reversed(children)


class File(Section, frozen=True):
    partitions: tuple[Partition, ...] = ()
    checksum: str = ""

    @property
    def default_index(self) -> int:
        for index, partition in enumerate(self.partitions):
            if partition.name.lower() in ("", "default"):
                return index
        raise QueuesightError("it has no partition named default, which is the one that Kubernetes pods use.")

    @property
    def default(self) -> Partition:
        return self.partitions[self.default_index]


BUILT_IN = Partition("default", (QueueConfig(ROOT, submit_acl="*"),), (Rule("tag", create=True, value="namespace"),))


def parse_file(text: str | bytes, name: str) -> File:
    """As strict as YuniKorn, which refuses an unknown key, and reads only the first document."""
    document = without_nulls(next(filter(None, load_documents(text, name, as_text=True)), {}))
    try:
        _check_keys(document, File, "")
        file = msgspec.convert(document, File, strict=False)
        if not file.default.queues:
            raise QueuesightError("its partition has no queues.")
    except msgspec.ValidationError as error:
        raise QueuesightError(f"{name} is not a queue configuration: {one_line(error).replace('$.', '')}.") from error
    except QueuesightError as error:
        raise QueuesightError(f"{name} is not a queue configuration: {error}") from error
    return file


def _check_keys(value: Any, section: type[Section], where: str) -> None:
    """Also rewrites the older spellings of true and false, which Go accepts."""
    for index, item in enumerate(value) if isinstance(value, list) else ():
        _check_keys(item, section, f"{where}[{index}]")
    if not isinstance(value, dict):
        return
    fields = _FIELDS[section]
    for key, item in value.items():
        if key not in fields:
            hint = " Keys are in lower case." if str(key).lower() in fields else ""
            raise QueuesightError(f"{where or 'the top level'} has the unknown key {one_line(key, 60)}.{hint}")
        if fields[key] is bool and isinstance(item, str):
            value[key] = _SWITCHES.get(item.lower(), item)
        for inner in (fields[key], *get_args(fields[key])):
            if inner in _FIELDS:
                _check_keys(item, inner, f"{where}.{key}".lstrip("."))


_FIELDS = {
    section: {field.encode_name: field.type for field in msgspec.structs.fields(section)}
    for section in Section.__subclasses__()
}


def running_partition(partitions: tuple[dict[str, Any], ...]) -> Partition:
    try:
        return msgspec.convert({"partitions": partitions}, File, strict=False).default
    except (msgspec.ValidationError, QueuesightError) as error:
        raise QueuesightError(f"YuniKorn's running configuration cannot be read: {one_line(error)}") from error


def differences(one: Partition, other: Partition) -> list[str]:
    """The parts that are not alike, of those that are modelled."""
    ours, theirs = ({name: replace(queue, queues=()) for name, queue, _ in each.walk()} for each in (one, other))
    queues = sorted(name for name in ours.keys() | theirs.keys() if ours.get(name) != theirs.get(name))
    return [*(["the placement rules"] if one.placement_rules != other.placement_rules else []), *queues]
