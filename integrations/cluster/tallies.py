"""Sums over all the objects of a kind, which a poll brings up to date from those that changed."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import TypeVar

from integrations.cluster.snapshot import Resource, Snapshot, T

K = TypeVar("K", bound=Hashable)


def tallied(
    snapshot: Snapshot, resource: Resource[T], entries: Callable[[T], Iterable[tuple[K, int]]]
) -> Mapping[K, int]:
    """The sum of the positive numbers that `entries` gives for each key. It may look at nothing but its object."""
    memo, name = {} if snapshot.memo is None else snapshot.memo, (resource.key, entries)
    before: dict[str, T]
    sums: dict[K, int]
    before, sums = memo.pop(name, ({}, {}))  # so that a poll that fails here leaves nothing half done
    now = snapshot.source(resource).items
    changed = snapshot.changed_since(resource.key, before)
    for sign, items in ((-1, before), (1, now)):
        for item in filter(None, map(items.get, changed)):
            for key, number in entries(item):
                if total := sums.get(key, 0) + sign * number:
                    sums[key] = total
                else:
                    del sums[key]
    memo[name] = now, sums
    return sums
