"""Builds JSON values from a parser's events, with the line of each, and within limits of size and nesting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import yaml

from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.scalars import Scalar, key_text, plain_value, tagged_value
from integrations.progress import checkpoint

MAX_DEPTH = 64


@dataclass(frozen=True)
class Limits:
    """The most that one file may hold. An alias counts as all that it stands for."""

    size_bytes: int
    values: int
    manifests: int


LIMITS = Limits(size_bytes=2 * 2**20, values=200_000, manifests=1000)
# For a person's own files on their own machine, such as all that a chart renders.
LARGE_LIMITS = Limits(size_bytes=32 * 2**20, values=2_000_000, manifests=20_000)


class ReadError(QueuesightError):
    """A file, or one document in it, cannot be read. `reason` is a sentence that names neither file nor line."""

    def __init__(self, message: str, reason: str, line: int = 1) -> None:
        super().__init__(message)
        self.reason = reason
        self.line = line


class OverLimit(ReadError):
    """A file holds too much, so none of it is read."""

    def __init__(self, name: str, excess: str, line: int = 1) -> None:
        super().__init__(f"{name} {excess}", f"The file {excess}", line)


class InvalidSyntax(ReadError):
    """A document is not YAML or JSON, or is YAML that has no meaning as JSON."""

    def __init__(self, name: str, problem: str, line: int, language: str = "YAML") -> None:
        message = f"{name} is not valid {language} at line {line}: {problem}."
        super().__init__(message, f"This is not valid {language}: {problem}.", line)


class Place(NamedTuple):
    """Where a key or an item is written, and where those within it are."""

    line: int
    within: dict[str | int, "Place"]

    def find(self, path: Sequence[str | int]) -> "Place":
        """The place at the end of a path, or the last one on the way that exists."""
        place = self
        for step in path:
            if step not in place.within:
                break
            place = place.within[step]
        return place


class RepeatedKey(NamedTuple):
    """A key that one mapping has twice. The later value counts."""

    key: str
    line: int
    first_line: int


@dataclass(frozen=True)
class Document:
    """One document's value, which is None if it is empty."""

    value: Any
    place: Place  # null items are not numbered, since `without_nulls` drops them
    repeated: list[RepeatedKey] = field(default_factory=list)


class _Anchored(NamedTuple):
    """What an alias stands for, and how much that is."""

    value: Any
    within: dict[str | int, Place]
    values: int
    size_bytes: int
    levels: int


_NOTHING: dict[str | int, Place] = {}  # what is within a scalar; shared, and never changed
_Node = tuple[Any, dict[str | int, Place]]


class Builder:
    """Builds the documents of one file, and keeps count of their size.

    With `as_text`, numbers and booleans stay as they are written. With `merges_override`, a merge (`<<`) replaces the
    keys above it, as it does in kubectl; by the YAML standard it never replaces one.
    """

    def __init__(self, name: str, limits: Limits, *, as_text: bool = False, merges_override: bool = False) -> None:
        self._name = name
        self._limits = limits
        self._as_text = as_text
        self._merges_override = merges_override
        self._values = 0
        self._size_bytes = 0
        self._deepest = 0
        self._events: Iterator[Any] = iter(())
        self._first_line = 1
        self._anchors: dict[str, _Anchored | None] = {}  # None until the anchor's value has ended
        self._repeated: list[RepeatedKey] = []

    def documents(self, events: Iterator[Any], first_line: int = 1) -> Iterator[Document]:
        """The documents in some events, from text that starts at this line of the file."""
        self._events = events
        self._first_line = first_line
        for event in events:
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors = {}
                self._repeated = []
                top = next(events)
                value, within = self._node(top, depth=0)
                yield Document(value, Place(self._line(top), within), self._repeated)

    def _line(self, event: Any) -> int:
        return int(event.start_mark.line) + self._first_line

    def _invalid(self, event: Any, problem: str) -> InvalidSyntax:
        return InvalidSyntax(self._name, problem, self._line(event))

    def _node(self, event: Any, depth: int) -> _Node:
        """Build the value that starts with this event. `depth` is the number of collections around it."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.anchor:
            return self._anchored(event, depth)
        return self._written(event, depth)

    def _written(self, event: Any, depth: int) -> _Node:
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, values=1, size_bytes=len(event.value.encode()))
            return self._scalar(event), _NOTHING
        self._count(event, values=1, size_bytes=0)
        self._reach(event, depth + 1)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(depth + 1)
        return self._sequence(depth + 1)

    def _anchored(self, event: Any, depth: int) -> _Node:
        """Build a value, and keep it with its size. An anchor may be defined again, and the latest counts."""
        values_before = self._values
        bytes_before = self._size_bytes
        deepest_before = self._deepest
        self._deepest = depth
        self._anchors[event.anchor] = None
        value, within = self._written(event, depth)
        if self._anchors[event.anchor] is None:
            self._anchors[event.anchor] = _Anchored(
                value,
                within,
                values=self._values - values_before,
                size_bytes=self._size_bytes - bytes_before,
                levels=self._deepest - depth,
            )
        self._deepest = max(self._deepest, deepest_before)
        return value, within

    def _alias(self, event: Any, depth: int) -> _Node:
        if event.anchor not in self._anchors:
            raise self._invalid(event, f"*{one_line(event.anchor, 60)} names no anchor above it in its document")
        anchored = self._anchors[event.anchor]
        if anchored is None:
            raise self._invalid(event, f"the alias *{one_line(event.anchor, 60)} is inside its own anchor")
        self._count(event, anchored.values, anchored.size_bytes)
        self._reach(event, depth + anchored.levels)
        return anchored.value, anchored.within

    def _count(self, event: Any, values: int, size_bytes: int) -> None:
        self._values += values
        self._size_bytes += size_bytes
        if self._values > self._limits.values:
            excess = f"holds more than {self._limits.values:,} values with aliases expanded, the limit."
            raise OverLimit(self._name, excess, self._line(event))
        if self._size_bytes > self._limits.size_bytes:
            excess = f"is over the limit of {self._limits.size_bytes // 2**20} MiB with aliases expanded."
            raise OverLimit(self._name, excess, self._line(event))

    def _reach(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise too_deep(self._name, self._line(event))
        self._deepest = max(self._deepest, depth)

    def _scalar(self, event: Any) -> Scalar:
        text: str = event.value
        try:
            value = tagged_value(event.tag, text) if event.tag else plain_value(text) if event.implicit[0] else text
        except ValueError as error:
            raise self._invalid(event, f"{one_line(text, 60)!r} is not of the type that its tag names") from error
        if self._as_text and isinstance(value, int | float):
            return text
        if isinstance(value, float) and not math.isfinite(value):
            raise self._invalid(event, f"Kubernetes has no number {text}, so put it in quotes")
        return value

    def _sequence(self, depth: int) -> _Node:
        items = []
        places: dict[str | int, Place] = {}
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            checkpoint()
            item, within = self._node(event, depth)
            items.append(item)
            if item is not None:
                places[len(places)] = Place(self._line(event), within)
        return items, places

    def _mapping(self, depth: int) -> _Node:
        fields: dict[str, Any] = {}
        places: dict[str | int, Place] = {}
        written_at: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            checkpoint()
            key = self._key(event, depth)
            value, within = self._node(next(self._events), depth)
            if key == "<<" and isinstance(event, yaml.ScalarEvent) and (event.implicit[0] or event.tag):
                for name, merged, place in self._merged(event, value, within):
                    if self._merges_override or name not in written_at:
                        fields[name] = merged
                        places[name] = place
                continue
            line = self._line(event)
            if key in written_at:
                self._repeated.append(RepeatedKey(key, line, written_at[key]))
            written_at[key] = line
            fields[key] = value
            places[key] = Place(line, within)
        return fields, places

    def _key(self, event: Any, depth: int) -> str:
        key, _ = self._node(event, depth)
        if isinstance(key, str):
            return key
        if isinstance(key, int | float):
            return key_text(key)
        raise self._invalid(event, "a key cannot be null, a list or a map")

    def _merged(self, event: Any, value: Any, within: dict[str | int, Place]) -> Iterator[tuple[str, Any, Place]]:
        """The fields that `<<` brings in. Of a list of maps the first wins, so it comes last."""
        sources = value if isinstance(value, list) else [value]
        if not all(isinstance(source, dict) for source in sources):
            raise self._invalid(event, "<< takes a map, or a list of maps")
        for index, source in reversed(list(enumerate(sources))):
            places = within[index].within if isinstance(value, list) else within
            for name, merged in source.items():
                yield name, merged, places[name]


def too_deep(name: str, line: int) -> OverLimit:
    return OverLimit(name, f"is nested more than {MAX_DEPTH} levels deep, the limit.", line)


def check_size(content: str | bytes, name: str, limits: Limits) -> None:
    if len(content) > limits.size_bytes:
        raise OverLimit(name, f"is over the limit of {limits.size_bytes // 2**20} MiB. Split it.")


def yaml_events(text: str | bytes, name: str, first_line: int = 1) -> Iterator[Any]:
    """libyaml's events for text that starts at this line of a file."""
    try:
        yield from yaml.parse(text, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, name, first_line) from error
    except (yaml.reader.ReaderError, UnicodeError) as error:
        encoded = text.encode(errors="replace") if isinstance(text, str) else text
        line = first_line + encoded.count(b"\n", 0, getattr(error, "position", 0))
        problem = "it has a control character, or is not text. Save it as UTF-8"
        raise InvalidSyntax(name, problem, line) from error


def _syntax_error(error: yaml.MarkedYAMLError, name: str, first_line: int) -> InvalidSyntax:
    """Say where the parser stopped, and where what it was reading began, since the slip is often there."""
    line = first_line + (error.problem_mark.line if error.problem_mark else 0)
    problem = one_line(error.problem)
    if error.context_mark and (start := first_line + error.context_mark.line) != line:
        problem += f", {error.context} that starts at line {start}"
    return InvalidSyntax(name, problem, line)
