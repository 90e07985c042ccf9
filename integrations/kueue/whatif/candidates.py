"""What the two kinds of fix share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from integrations.cluster.edits import Changes, Edit
from integrations.cluster.meta import Object
from integrations.cluster.snapshot import Resource
from integrations.kueue.whatif.trial import Subject
from integrations.units import timestamp


@dataclass(frozen=True)
class Candidate:
    who: Literal["owner", "admin"]
    summary: str
    edits: tuple[Edit, ...]
    cost: str = ""
    nudges: tuple[Edit, ...] = ()  # run after the edits, only to make Kueue look again


# Candidates of one sort, the least drastic first. The first that works is offered.
Alternatives = Iterator[Candidate]


def edit(
    subject: Subject, resource: Resource[Any], before: Object | None, changes: Changes | None, **how: bool
) -> Edit:
    return Edit(
        resource, subject.state.snapshot.source(resource).version or resource.versions[0], before, changes, **how
    )


def nudge(subject: Subject, resource: Resource[Any], item: Object) -> tuple[Edit, ...]:
    """Any change to an object makes Kueue reconcile it. The time makes this a change even when it is repeated."""
    stamp = timestamp(subject.state.now)
    return (edit(subject, resource, item, [(("metadata", "annotations", "queuesight/nudged"), stamp)]),)
