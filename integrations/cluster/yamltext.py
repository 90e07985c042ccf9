"""YAML from people, within limits of size and nesting."""

from collections.abc import Sequence
from typing import Any

import yaml

from integrations.cluster.errors import QueuesightError, one_line

MAX_BYTES = 2 * 2**20
MAX_DEPTH = 64
MAX_VALUES = 200_000  # with every alias expanded


class _Loader(yaml.CSafeLoader):
    """Times stay text, as they do for Kubernetes, and a repeated key is an error rather than a silent overwrite."""

    def __init__(self, stream: str | bytes) -> None:
        super().__init__(stream)
        self._checked: set[yaml.Node] = set()

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        # Merging rewrites a node in place, with overridden keys twice over, so each is checked before that, once.
        seen = set()
        for key, _ in () if node in self._checked else node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    problem = f"the key {key.value!r} is repeated (is a --- missing between documents?)"
                    raise yaml.constructor.ConstructorError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
        self._checked.add(node)
        super().flatten_mapping(node)


_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


class _TextLoader(_Loader):
    """Go reads `no` or `010` into a string field as it is written."""


for _kind in ("bool", "int", "float", "value"):
    _TextLoader.add_constructor(f"tag:yaml.org,2002:{_kind}", lambda _, node: node.value)


def load_documents(text: str | bytes, name: str, *, as_text: bool = False) -> list[Any]:
    """Every document, None for an empty one. JSON is YAML too. `as_text` leaves numbers and booleans as written."""
    if len(text) > MAX_BYTES:
        raise QueuesightError(f"{name} is over the limit of {MAX_BYTES // 2**20} MiB. Split it.")
    try:
        _check_limits(text, name)
        return list(yaml.load_all(text, _TextLoader if as_text else _Loader))
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        where = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        raise QueuesightError(f"{name} is not valid YAML{where}: {one_line(error.problem)}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise QueuesightError(f"{name} is not readable YAML: {one_line(error)}. Save it as UTF-8 text.") from error


def _check_limits(text: str | bytes, name: str) -> None:
    """Measures the expanded documents from parser events, before anything is built."""
    anchors: dict[str, tuple[int, int]] = {}  # values, and levels below
    opened: list[tuple[str | None, int]] = []  # anchor, and values before it
    deepest: list[int] = [0]
    values = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            deepest.append(len(opened))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            (anchor, before), depth = opened.pop(), deepest.pop()
            deepest[-1] = max(deepest[-1], depth)
            if anchor:
                anchors[anchor] = values - before, depth - len(opened)
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in opened):
                raise QueuesightError(f"{name} has an alias inside its own anchor, *{event.anchor}.")
            size, levels = anchors.get(event.anchor or "", (1, 0))
            values += size
            deepest[-1] = max(deepest[-1], len(opened) + levels)
        elif isinstance(event, yaml.ScalarEvent):
            values += 1
        if deepest[-1] > MAX_DEPTH:
            raise QueuesightError(f"{name} is nested more than {MAX_DEPTH} levels deep, the limit.")
        if values > MAX_VALUES:
            raise QueuesightError(f"{name} holds more than {MAX_VALUES:,} values with aliases expanded, the limit.")


def dump(value: Any) -> str:
    return yaml.safe_dump(value, sort_keys=False, allow_unicode=True, width=1000)


def with_scalar(text: str, path: Sequence[str | int], value: str) -> str:
    """The text with one value set, and its comments and layout kept. Raises LookupError if the way there is missing."""
    node = yaml.compose(text, yaml.SafeLoader)
    for depth, step in enumerate(path, 1):
        if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
            node = node.value[step]
            continue
        if not isinstance(node, yaml.MappingNode) or not node.value:
            raise LookupError(step)
        found = next((item for key, item in node.value if key.value == step), None)
        if found is None and depth == len(path):
            first = node.value[0][0].start_mark
            gap = ", " if node.flow_style else ("\r\n" if "\r\n" in text else "\n") + " " * first.column
            return f"{text[: first.index]}{step}: {value}{gap}{text[first.index :]}"
        node = found
    if not isinstance(node, yaml.ScalarNode):
        raise LookupError(path[-1])
    start, end = node.start_mark.index, node.end_mark.index
    return f"{text[:start]}{' ' if start == end else ''}{value}{text[end:]}"
