"""YAML that is not a manifest: reading a configuration, writing YAML, and editing it in place."""

from collections.abc import Sequence
from typing import Any

import yaml

from integrations.cluster.documents import LIMITS, Builder, InvalidSyntax, check_size, yaml_events
from integrations.cluster.errors import one_line
from integrations.cluster.scalars import plain_value

MAX_BYTES = LIMITS.size_bytes


def load_documents(text: str | bytes, name: str, *, as_text: bool = False) -> list[Any]:
    """Every document of a configuration, None for an empty one. Like the schedulers, it refuses a repeated key.

    `as_text` leaves numbers and booleans as written, as Go does when it reads `no` or `010` into a string field.
    """
    check_size(text, name, LIMITS)
    values = []
    for document in Builder(name, LIMITS, as_text=as_text).documents(yaml_events(text, name)):
        if document.repeated:
            first = document.repeated[0]
            problem = f"the key {one_line(first.key, 60)!r} is repeated (is a --- missing between documents?)"
            raise InvalidSyntax(name, problem, first.line)
        values.append(document.value)
    return values


class _Dumper(yaml.SafeDumper):
    """Also quotes the text that only Kubernetes would take for something else, such as `y` and `1e3`."""

    def represent_text(self, text: str) -> yaml.ScalarNode:
        style = None if isinstance(plain_value(text), str) else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)


def dump(value: Any) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=1000)


def with_scalar(text: str, path: Sequence[str | int], value: str) -> str:
    """Set one value in YAML text, keeping its comments and layout.

    The last key of the path is added if it is missing. Raises LookupError if any earlier step is.
    """
    *steps, last = path
    parent: Any = yaml.compose(text, yaml.SafeLoader)
    for step in steps:
        parent = _child(parent, step)
    node = _child(parent, last)
    if node is None:
        return _with_first_key(text, parent, f"{last}: {value}")
    if not isinstance(node, yaml.ScalarNode):
        raise LookupError(last)
    start = node.start_mark.index
    end = node.end_mark.index
    gap = " " if start == end else ""  # an empty value follows its colon directly
    return f"{text[:start]}{gap}{value}{text[end:]}"


def _child(node: Any, step: str | int) -> Any:
    """A sequence's item or a mapping's value; None if the mapping lacks the key. Raises LookupError otherwise."""
    if isinstance(node, yaml.SequenceNode) and isinstance(step, int):
        return node.value[step]
    if not isinstance(node, yaml.MappingNode) or not node.value:
        raise LookupError(step)
    return next((item for key, item in node.value if key.value == step), None)


def _with_first_key(text: str, mapping: yaml.MappingNode, entry: str) -> str:
    """Insert an entry at the start of a mapping, in the mapping's own style."""
    first_key, _ = mapping.value[0]
    mark = first_key.start_mark
    newline = "\r\n" if "\r\n" in text else "\n"
    separator = ", " if mapping.flow_style else newline + " " * mark.column
    return f"{text[: mark.index]}{entry}{separator}{text[mark.index :]}"
