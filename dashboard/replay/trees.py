"""Finds the queues whose jobs a change of set-up can reach, so that the others need not be played again."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from integrations.cluster.snapshot import Resource
from integrations.kueue import api
from integrations.kueue.simulation.records import Change
from integrations.kueue.state import State

_Node = tuple[str, str]  # the kind and the name of a ClusterQueue or a cohort
_TREE_KINDS: tuple[Resource[Any], ...] = (api.CLUSTER_QUEUES, api.COHORTS)
_ALL_NODES = ("Node", "")  # any two flavors that have a topology may share some


def reached_queues(before: Sequence[Change], after: Sequence[Change]) -> set[str] | None:
    """The ClusterQueues that at any time share a tree with something that differs. None if any job may be reached."""
    differing: list[_Node] = []
    for (_, old), (_, new) in zip(before, after, strict=True):
        if _differs_beyond_trees(old, new):
            return None
        for kind in _TREE_KINDS:
            old_items = old.snapshot.source(kind).items
            new_items = new.snapshot.source(kind).items
            names = old_items.keys() | new_items.keys()
            differing += ((kind.kind, name) for name in names if old_items.get(name) != new_items.get(name))
    return _linked_queues(differing, [*before, *after])


def queues_beside(names: Iterable[str], stages: Sequence[Change]) -> set[str]:
    """These ClusterQueues, and those that share a tree or nodes with one of them in any of the set-ups."""
    return _linked_queues([(api.CLUSTER_QUEUES.kind, name) for name in names], stages)


def _linked_queues(starts: Iterable[_Node], stages: Sequence[Change]) -> set[str]:
    neighbours: defaultdict[_Node, set[_Node]] = defaultdict(set)
    for _, state in stages:
        for kind in _TREE_KINDS:
            for name, item in state.snapshot.source(kind).items.items():
                for other in _bound_to(item, state):
                    neighbours[kind.kind, name].add(other)
                    neighbours[other].add((kind.kind, name))
    to_visit = list(starts)
    reached: set[_Node] = set()
    while to_visit:
        node = to_visit.pop()
        reached.add(node)
        to_visit += neighbours[node] - reached
    return {name for kind, name in reached if kind == api.CLUSTER_QUEUES.kind}


def _bound_to(item: api.ClusterQueue | api.Cohort, state: State) -> Iterator[_Node]:
    if parent := item.spec.parent_cohort:
        yield api.COHORTS.kind, parent
    names = (flavor.name for group in item.spec.resource_groups for flavor in group.flavors)
    flavors = filter(None, (state.snapshot.get(api.FLAVORS, name) for name in names))
    if any(flavor.spec.topology_name for flavor in flavors):
        yield _ALL_NODES


def _differs_beyond_trees(old: State, new: State) -> bool:
    """Whether anything else differs."""
    if old.settings != new.settings:
        return True
    old_sources = old.snapshot.sources
    new_sources = new.snapshot.sources
    others = (old_sources.keys() | new_sources.keys()) - {kind.key for kind in _TREE_KINDS}
    return any(old_sources.get(key) != new_sources.get(key) for key in others)
