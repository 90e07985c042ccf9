"""Names in sentences. A page sets them apart from the words, and everywhere else they are plain text.

Each function returns its name unchanged, unless a page is being made. Then it returns a placeholder, which
views/markup.py turns into HTML. So nothing has to search a finished sentence, in which a queue may be called "queue".
"""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Literal, NamedTuple

from dashboard.records.scope import Scope
from integrations.report import Ref
from integrations.units import listing

Kind = Literal["queue", "flavor", "job", "command", "other"]
Marker = Callable[[str], str]


class Name(NamedTuple):
    kind: Kind
    text: str
    ref: Ref | None = None  # of a job


class Collected:
    """The names of one page. Its placeholders hold a random number, so that no other text can imitate one."""

    def __init__(self) -> None:
        self._secret = secrets.randbits(64)
        self._pattern = re.compile(rf"⟦{self._secret}:(\d+)⟧")
        self._numbers: dict[Name, int] = {}
        self.names: list[Name] = []

    def placeholder(self, name: Name) -> str:
        """The same name always gets the same one, so sentences that are equal stay equal."""
        if name not in self._numbers:
            self._numbers[name] = len(self.names)
            self.names.append(name)
        return f"⟦{self._secret}:{self._numbers[name]}⟧"

    def split(self, text: str) -> list[str | Name]:
        """Takes a text apart into its names and what is between them."""
        parts = self._pattern.split(text)
        return [self.names[int(part)] if index % 2 else part for index, part in enumerate(parts)]


_collected: ContextVar[Collected | None] = ContextVar("collected", default=None)
_is_elsewhere: ContextVar[bool] = ContextVar("is_elsewhere", default=False)


@contextmanager
def collecting() -> Iterator[Collected]:
    """Within this, names become placeholders. What is worded here must not be stored, cached or sent."""
    collected = Collected()
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def collected_so_far() -> Collected:
    return _collected.get() or Collected()


@contextmanager
def of_another_cluster() -> Iterator[None]:
    """Within this, no name is linked, since a queue or a job of that name in the page's cluster is another one."""
    token = _is_elsewhere.set(True)
    try:
        yield
    finally:
        _is_elsewhere.reset(token)


def _marked(kind: Kind, text: str, ref: Ref | None = None) -> str:
    collected = _collected.get()
    if collected is None or not text:
        return text
    return collected.placeholder(Name("other", text) if _is_elsewhere.get() else Name(kind, text, ref))


def named(name: str) -> str:
    """The name of something that has no page, such as a namespace, a LocalQueue, a label, a taint or a node."""
    return _marked("other", name)


def queue_name(name: str) -> str:
    """The name of a ClusterQueue, or of a queue of YuniKorn's."""
    return _marked("queue", name)


def flavor_name(name: str) -> str:
    return _marked("flavor", name)


def job_name(ref: Ref, text: str = "") -> str:
    """A job as NAMESPACE/NAME, or as `text`. Use `job_words` unless the viewer is known to see it."""
    return _marked("job", text or str(ref), ref)


def to_copy(command: str) -> str:
    """A command or a piece of YAML within a sentence. However long it is, a page shows it whole."""
    return _marked("command", command)


def name_list(names: Iterable[str], marker: Marker = named, most: int = 3) -> str:
    """Joins names as `listing` does."""
    return listing([marker(name) for name in names], most)


def job_words(ref: Ref, scope: Scope, beside: str = "") -> str:
    """What `Scope.name` calls a job. For another team's job, that at most ends with the team's name."""
    text = scope.name(ref, beside)
    if scope.sees(ref.namespace):
        return job_name(ref, text)
    return text.removesuffix(ref.namespace) + named(ref.namespace) if scope.names_teams else text


def job_list(refs: Iterable[Ref], scope: Scope, beside: str = "") -> str:
    """Lists jobs as this viewer may see them. Those that get the same words are listed once."""
    first_by_words: dict[str, Ref] = {}
    for ref in refs:
        first_by_words.setdefault(scope.name(ref, beside), ref)
    return listing([job_words(ref, scope, beside) for ref in first_by_words.values()])


def with_names(facts: Mapping[str, Any], markers: Mapping[str, Marker]) -> dict[str, Any]:
    """The facts for a template, of which those that have a marker are names."""
    return {
        key: markers[key](fact) if key in markers and isinstance(fact, str) else fact for key, fact in facts.items()
    }
