"""The later period's queues and nodes over time, with any of them as they were in the earlier period."""

from bisect import bisect_right
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from dashboard.records.periods import Period
from dashboard.replay.trees import queues_beside
from dashboard.wait_changes.periods import Periods
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kueue import api
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.simulation.records import Change
from integrations.kueue.state import State

_MOST_NODE_CHANGES = 50  # that a replay follows, for each flavor


class AsBefore(NamedTuple):
    """The names of what is to be as it was in the earlier period."""

    queues: frozenset[str] = frozenset()
    cohorts: frozenset[str] = frozenset()
    flavors: frozenset[str] = frozenset()  # whose nodes are

    def joined(self, other: "AsBefore") -> "AsBefore":
        return AsBefore(self.queues | other.queues, self.cohorts | other.cohorts, self.flavors | other.flavors)


class SetUps:
    """Takes each period's stages, and the queues that the subject's jobs were in."""

    def __init__(
        self, periods: Periods, earlier: Sequence[Change], later: Sequence[Change], own_queues: set[str]
    ) -> None:
        self._periods = periods
        self._period = periods.later.past.period
        self.earlier = [Change(at + periods.offset, state) for at, state in earlier]
        self.later = later
        self.own_queues = own_queues
        self.queues = queues_beside(own_queues, [*earlier, *later])  # all whose jobs can bear on the subject's

    def flavors_of(self, queues: Collection[str]) -> set[str]:
        """Those that these queues had, and whose nodes are known in both periods."""
        periods = self._periods.earlier.past.period, self._period
        names = {name for queue in self._versions(api.CLUSTER_QUEUES, queues) for name in queue.spec.flavor_names}
        return {name for name in names if all(self._periods.nodes.knows(name, period) for period in periods)}

    def cohorts(self) -> set[str]:
        """Those above the queues."""
        found: set[str] = set()
        below = self._versions(api.CLUSTER_QUEUES, self.queues)
        while parents := {each.spec.parent_cohort for each in below} - found - {""}:
            found |= parents
            below = self._versions(api.COHORTS, parents)
        return found

    def _versions(self, kind: Resource[Any], names: Collection[str]) -> list[Any]:
        found = (state.snapshot.get(kind, name) for _, state in (*self.earlier, *self.later) for name in names)
        return list(filter(None, found))

    def differing(self, kind: Resource[Any], names: Collection[str]) -> frozenset[str]:
        """Those of the queues or cohorts that are not the same at the same point of both periods."""
        different = set()
        for time in _times(self.earlier) | _times(self.later):
            before = _state_at(self.earlier, time).snapshot.source(kind).items
            after = _state_at(self.later, time).snapshot.source(kind).items
            different |= {name for name in names if before.get(name) != after.get(name)}
        return frozenset(different)

    def stages(self, as_before: AsBefore) -> list[Change]:
        """Nodes are altered only for flavors with a topology, since no others' bear on admission."""
        flavors = self._versions(api.FLAVORS, self.flavors_of(self.queues))
        offsets = {
            name: self._periods.offset if name in as_before.flavors else 0
            for name in sorted({flavor.metadata.name for flavor in flavors if flavor.spec.topology_name})
        }
        times = _times(self.later)
        if as_before.queues or as_before.cohorts:
            times |= _times(self.earlier)
        for flavor, offset in offsets.items():
            times.update(self._node_changes(flavor, offset))

        stages = []
        for time in sorted(times):
            state = _state_at(self.later, time)
            snapshot = _with_earlier(state.snapshot, _state_at(self.earlier, time).snapshot, as_before)
            for flavor, offset in offsets.items():
                snapshot = self._with_nodes_at(snapshot, flavor, time - offset)
            stages.append(Change(time, state.with_snapshot(snapshot)))
        return stages

    def _node_changes(self, flavor: str, offset: int) -> list[int]:
        times = self._periods.nodes.changes(flavor, Period(self._period.start - offset, self._period.end - offset))
        every = len(times) // _MOST_NODE_CHANGES + 1
        return [time + offset for time in times[every - 1 :: every]]

    def _with_nodes_at(self, snapshot: Snapshot, flavor: str, time: int) -> Snapshot:
        """History has how much the nodes had, but not which they were. So today's are added to or taken from."""
        nodes = self._periods.nodes
        resource = self._periods.resource
        more = nodes.at(flavor, time) - nodes.at(flavor)
        pool = Pool(snapshot, flavor)
        if not more or not pool.allocatable.get(resource):
            return snapshot
        count = pool.nodes_for(resource, abs(more))
        return pool.grown(count) if more > 0 else pool.shrunk(count)


def _times(stages: Iterable[Change]) -> set[int]:
    return {stage.at for stage in stages}


def _state_at(stages: Sequence[Change], time: int) -> State:
    return stages[bisect_right(stages, time, key=lambda stage: stage.at) - 1].state


def _with_earlier(snapshot: Snapshot, earlier: Snapshot, as_before: AsBefore) -> Snapshot:
    named: list[tuple[Resource[Any], frozenset[str]]] = [
        (api.CLUSTER_QUEUES, as_before.queues),
        (api.COHORTS, as_before.cohorts),
    ]
    for kind, names in named:
        kept = {name: item for name, item in snapshot.source(kind).items.items() if name not in names}
        put_back = {name: item for name, item in earlier.source(kind).items.items() if name in names}
        snapshot = snapshot.with_keyed(kind, kept | put_back)
    return snapshot.with_keyed(api.FLAVORS, earlier.source(api.FLAVORS).items | snapshot.source(api.FLAVORS).items)
