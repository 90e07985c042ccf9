"""The schedulers of one simulation under one set-up, with the ledger that they share."""

import dataclasses
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from msgspec.structs import replace

from integrations.cluster.meta import EPOCH
from integrations.kueue.api import Workload
from integrations.kueue.model.ledger import Applicant, Holder
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.model.quota import Node, Usage
from integrations.kueue.model.requests import Member, Shape
from integrations.kueue.model.topology import NoRoom, Placement
from integrations.kueue.model.tree_scheduler import Observer, TreeScheduler
from integrations.kueue.simulation.decay import Decay
from integrations.kueue.simulation.records import Running, TraceJob
from integrations.kueue.simulation.setups import Setup
from integrations.kueue.waiting.queued import Queueing
from integrations.report import Blocker

_Pins = tuple[tuple[str, str], ...]


class _Route(NamedTuple):
    """Where the Workloads go that have one namespace and spec."""

    queue_name: str
    sample: Applicant | None  # None if they are never tried


class Stage:
    def __init__(self, setup: Setup, observer: Observer) -> None:
        self._setup = setup
        self._observer = observer
        self._queueing = Queueing(setup.state, setup.empty)
        self._ledger = self._queueing.ledger
        self.decay = Decay(self._ledger)
        self._schedulers: dict[Node, TreeScheduler] = {}  # by root
        self._sharing_nodes: dict[Node, TreeScheduler] = {}
        self._routes: dict[tuple[str, int, _Pins], _Route] = {}
        self._pinned: dict[tuple[Shape, _Pins], Shape] = {}

    def scheduler_of(self, node: Node) -> TreeScheduler:
        root = node.root
        scheduler = self._schedulers.get(root)
        if scheduler is None:
            ledger = self._ledger
            scheduler = TreeScheduler(
                ledger, self._queueing.fits, self._observer, ledger.standings, self._setup.memories
            )
            self._schedulers[root] = scheduler
            if self._setup.shares_nodes(root):
                self._sharing_nodes[root] = scheduler
        return scheduler

    def run(self, node: Node, second: int, now: datetime) -> None:
        """Runs the scheduler of a queue's tree, and then any that may use the nodes that it has freed."""
        root = node.root
        self._run(root, second, now)
        if root in self._sharing_nodes and len(self._sharing_nodes) > 1:
            for other in self._sharing_nodes:
                self._run(other, second, now)

    def run_all(self, second: int, now: datetime) -> None:
        for root in self._schedulers:
            self._run(root, second, now)

    def _run(self, root: Node, second: int, now: datetime) -> None:
        if self.decay.applies:
            self.decay.advance(root, second)
        self.scheduler_of(root).run(now)

    def nodes_freed(self) -> None:
        """They may be what jobs in other trees lack."""
        for scheduler in self._sharing_nodes.values():
            scheduler.retry()

    def applicant(self, workload: Workload, job: TraceJob) -> tuple[str, Applicant | None]:
        """The name of a job's ClusterQueue, and the job as that queue tries it, unless something keeps it out."""
        key = job.namespace, id(workload.spec), job.flavors
        route = self._routes.get(key)
        if route is None:
            route = self._routes[key] = self._route(workload, job.flavors)
        if route.sample is None:
            return route.queue_name, None
        return route.queue_name, route.sample.twin(workload, workload.metadata.creation_timestamp)

    def _route(self, workload: Workload, pins: _Pins) -> _Route:
        name = self._setup.state.queue_name_of(workload)
        queue = self._setup.state.cluster_queue(name)
        if queue is None or not self._queueing.is_tried(workload, queue):
            return _Route(name, None)
        sample = self._ledger.applicant(workload, queue)
        return _Route(name, replace(sample, shape=self._with_pins(sample.shape, pins)) if pins else sample)

    def _with_pins(self, shape: Shape, pins: _Pins) -> Shape:
        if (shape, pins) not in self._pinned:
            demands = tuple(dataclasses.replace(demand, pinned=dict(pins)) for demand in shape.demands)
            self._pinned[shape, pins] = dataclasses.replace(shape, demands=demands)
        return self._pinned[shape, pins]

    def hold(self, workload: Workload, running: Running) -> Holder | None:
        """Enters a job that runs already. None if its queue is not in this set-up."""
        node = self._ledger.forest.queues.get(running.queue)
        if node is None:
            return None
        holder = Holder(
            workload=workload,
            node=node,
            usage=running.usage,
            placement=running.placement or self._likely_placement(workload, running.usage),
            priority=workload.spec.priority,
            queued_at=workload.metadata.creation_timestamp,
            reserved_at=EPOCH + timedelta(seconds=running.since),
            evicted=False,
        )
        self._ledger.enter(holder)
        return holder

    def _likely_placement(self, workload: Workload, usage: Usage) -> Placement:
        """The nodes that a running job would be given now, as those that it has are not known."""
        ledger = self._ledger
        flavors = filter(None, (ledger.flavors.get(name) for name, _ in usage))
        flavor = next(filter(ledger.topologies.levels, flavors), None)
        if flavor is None:
            return {}
        levels = set(ledger.topologies.levels(flavor))
        demands = ledger.requests.shape(workload).demands
        placeable = (demand for demand in demands if demand.count and levels.issuperset(demand.topology.named_levels))
        groups = [PodSetGroup(flavor, [Member(demand, demand.count)]) for demand in placeable]
        placed = Placer(ledger.topologies, groups).place(ledger.occupancy)
        return {} if isinstance(placed, NoRoom) else placed

    def carry_over(self, holder: Holder) -> Holder | None:
        """Enters a holder of the set-up before this one. None if its queue has gone."""
        node = self._ledger.forest.queues.get(holder.node.name)
        if node is None:
            return None
        carried = replace(holder, node=node)
        self._ledger.enter(carried)
        return carried

    def blockers_of(self, waiting: Iterable[tuple[Workload, Applicant | None]]) -> Iterator[tuple[Blocker, ...]]:
        """Why each of these Workloads waits now."""
        queueing = self._queueing
        queueing.usage_changed()
        heads = (head for scheduler in self._schedulers.values() for head in scheduler.heads())
        queueing.heads = {head.node.name: head for head in heads}
        for workload, applicant in waiting:
            never = queueing.fits.never(applicant) if applicant else ()
            yield never or tuple(queueing.explain(workload).blockers) or (Blocker.of("quota-exhausted"),)

    def unmodelled(self) -> list[str]:
        return self._setup.unmodelled({route.queue_name for route in self._routes.values()})
