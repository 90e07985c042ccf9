"""What the two kinds of fix share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from integrations.cluster.edits import Changes, Edit
from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Resource
from integrations.kueue.whatif.trial import Subject


@dataclass(frozen=True)
class Candidate:
    who: Literal["owner", "admin"]
    summary: str
    edits: tuple[Edit, ...]
    cost: str = ""


# Candidates of one sort, the least drastic first. The first that works is offered.
Alternatives = Iterator[Candidate]


def edit(
    subject: Subject, resource: Resource[Any], before: Object | None, changes: Changes | None, **how: bool
) -> Edit:
    return Edit(
        resource, subject.state.snapshot.source(resource).version or resource.versions[0], before, changes, **how
    )
