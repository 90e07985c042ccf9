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
from integrations.yunikorn.api import Counts, amounts

ROOT = "root"
Count = Annotated[int, msgspec.Meta(ge=0)]
Path = tuple[str | int, ...]  # into the file

_QUANTITY = re.compile(r"0*([0-9]{1,19})[ \t\n\f\r]*(m|k|[KMGTPE]i|[MGTPE]|)")
_SWITCHES = {"y": True, "yes": True, "on": True, "n": False, "no": False, "off": False}  # even in quotes


def parse_counts(quantities: Mapping[str, str]) -> Counts:
    """YuniKorn's quantities are whole numbers within int64, and only vcore may be in thousandths."""
    counts = {}
    for name, text in quantities.items():
        parts, kind = _QUANTITY.fullmatch(text.strip()), "cpu" if name == "vcore" else ""
        count = int(parts[1]) * to_amount(kind, f"1{parts[2]}") if parts and (kind or parts[2] != "m") else -1
        if not 0 <= count < 2**63:
            raise ValueError(f"{one_line(name, 40)}: {one_line(text, 40)!r} is not a quantity that YuniKorn reads")
        counts[name] = count
    return counts


def parse_amounts(quantities: Mapping[str, str]) -> Amounts:
    return amounts(parse_counts(quantities))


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


class Preemption(Section, frozen=True):
    enabled: bool = True
    quota_preemption_enabled: bool | None = None


class NodeSortPolicy(Section, frozen=True):
    type: str = ""
    resource_weights: dict[str, float] = {}


class Partition(Section, frozen=True):
    name: str = ""
    queues: tuple[QueueConfig, ...] = ()
    placement_rules: tuple[Rule, ...] = ()
    limits: tuple[Limit, ...] = ()
    preemption: Preemption = Preemption()
    node_sort_policy: NodeSortPolicy = NodeSortPolicy()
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
    document, typed = (_first_document(text, name, as_text) for as_text in (True, False))
    try:
        _check_keys(document, typed, File, "")
        file = msgspec.convert(document, File, strict=False)
        if len({each.name.lower() or "default" for each in file.partitions}) < len(file.partitions):
            raise QueuesightError("two of its partitions have the same name.")
        if not file.default.queues:
            raise QueuesightError("its partition has no queues.")
    except msgspec.ValidationError as error:
        raise QueuesightError(f"{name} is not a queue configuration: {one_line(error).replace('$.', '')}.") from error
    except QueuesightError as error:
        raise QueuesightError(f"{name} is not a queue configuration: {error}") from error
    return file


def _first_document(text: str | bytes, name: str, as_text: bool) -> Any:
    try:
        documents = load_documents(text, name, as_text=as_text)
    except LookupError as error:  # how PyYAML fails on `!!bool maybe`
        raise QueuesightError(f"{name} is not valid YAML: a value is not of the type that its tag names.") from error
    return without_nulls(next((each for each in documents if each is not None), {}))


def _check_keys(value: Any, typed: Any, section: type[Section], where: str) -> None:
    """`value` has each scalar as text, as Go reads it into a string. Switches and counts are set from `typed`."""
    for index, item in enumerate(value) if isinstance(value, list) else ():
        _check_keys(item, typed[index], section, f"{where}[{index}]")
    if not isinstance(value, dict):
        return
    fields = _FIELDS[section]
    for key, item in value.items():
        if key not in fields:
            hint = " Keys are in lower case." if str(key).lower() in fields else ""
            raise QueuesightError(f"{where or 'the top level'} has the unknown key {one_line(key, 60)}.{hint}")
        kinds, place = (fields[key], *get_args(fields[key])), f"{where}.{key}".lstrip(".")
        if bool in kinds and isinstance(item, str):
            value[key] = _SWITCHES.get(item.lower(), typed[key])
            if not isinstance(value[key], bool):
                raise QueuesightError(f"{place} is {one_line(item, 40)!r}. Write true or false, without quotes.")
        elif Count in kinds and isinstance(item, str):
            value[key] = typed[key]
            if isinstance(value[key], str):
                raise QueuesightError(f"{place} is {one_line(item, 40)!r}. Write a whole number, without quotes.")
        for inner in (each for each in kinds if each in _FIELDS):
            _check_keys(item, typed[key], inner, place)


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
