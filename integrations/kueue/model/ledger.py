"""Who holds what: the cohort trees with every reservation applied. Kueue's scheduler calls this its snapshot."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from contextlib import contextmanager
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from integrations.cluster.meta import EPOCH
from integrations.cluster.quantity import add_into, amounts_of
from integrations.kueue import api, labels
from integrations.kueue.api import Admission, ClusterQueue, PodSetAssignment, ResourceFlavor, Workload
from integrations.kueue.model.inactive import queue_faults
from integrations.kueue.model.local_usage import LocalQueueKey, Reserved, Standing, standings_by_queue
from integrations.kueue.model.occupancy import Occupancy, Topologies
from integrations.kueue.model.quota import Forest, Node, Usage
from integrations.kueue.model.requests import Demand, Requests, Shape
from integrations.kueue.model.roster import Roster
from integrations.kueue.model.topology import Placement
from integrations.kueue.state import State

if TYPE_CHECKING:
    from integrations.kueue.model.candidates import Lineup, Reach
    from integrations.kueue.model.prospects import Outlook
    from integrations.kueue.model.rankings import Rankings

_MAX_BOOST_LENGTH = 11  # a 32-bit number with its sign


class Holder(msgspec.Struct, frozen=True, eq=False):
    """A Workload that holds quota."""

    workload: Workload
    node: Node  # its ClusterQueue
    usage: Usage
    placement: Placement
    priority: int
    queued_at: datetime
    reserved_at: datetime
    evicted: bool


class Applicant(msgspec.Struct, frozen=True, eq=False):
    """A Workload that asks a ClusterQueue for quota."""

    workload: Workload
    queue: ClusterQueue
    node: Node  # that queue's place in the cohort tree
    shape: Shape
    priority: int
    queued_at: datetime

    def twin(self, workload: Workload, queued_at: datetime) -> "Applicant":
        """Another Workload that asks the same queue for the same, at the same priority."""
        return Applicant(workload, self.queue, self.node, self.shape, self.priority, queued_at)


def weakness(holder: Holder) -> tuple[int, datetime]:
    """The lower its priority and the newer it is, the more applicants may evict a holder."""
    return -holder.priority, holder.queued_at


def reserved_usage(workload: Workload, admission: Admission) -> Usage:
    """The admission's usage, less the pods that have finished or been scaled away since."""
    usage: Usage = {}
    pod_sets = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets}
    for assigned in admission.pod_set_assignments:
        pod_set = pod_sets.get(assigned.name)
        admitted = assigned.count
        if admitted is None:
            admitted = pod_set.count if pod_set else 0
        needed = workload.pods_needed(pod_set) if pod_set else admitted
        for resource, amount in amounts_of(assigned.resource_usage).items():
            if resource in assigned.flavors:
                key = assigned.flavors[resource], resource
                in_use = amount // admitted * needed if needed < admitted else amount
                usage[key] = usage.get(key, 0) + in_use
    return usage


class Ledger:
    """The quota and nodes that each Workload holds. The model changes it to try out admissions and evictions."""

    def __init__(self, state: State, like: "Ledger | None" = None, only: Set[str] | None = None) -> None:
        """Enters every Workload that holds quota, or only those that have these UIDs.

        `like` is a ledger with the same flavors, nodes and settings. What it knows of each Workload is reused.
        """
        snapshot = state.snapshot
        self.state = state
        self.settings = state.settings
        self.forest = Forest(snapshot.items(api.CLUSTER_QUEUES), snapshot.items(api.COHORTS))
        self.flavors: dict[str, ResourceFlavor] = snapshot.source(api.FLAVORS).items
        self.requests: Requests = like.requests if like else Requests(state)
        self.topologies: Topologies = like.topologies if like and like.topologies.suits(state) else Topologies(state)
        self.occupancy = Occupancy()
        self.faults = queue_faults(state, self.forest)  # why a ClusterQueue admits nothing, by its name
        self.doomed: set[Holder] = set()  # supposed to have been evicted, and to be still on their way out
        # By the name of their ClusterQueue. Each inner dictionary is an ordered set.
        self.holders: defaultdict[str, dict[Holder, None]] = defaultdict(dict)
        self.moves = 0  # how often a holder has been put in or taken out, which is most of what a search costs
        self.changes = 0  # how often one has entered or left
        self.admits_at: datetime | None = None  # the time, if whoever runs the scheduler has a clock of their own
        self._rosters: dict[Node, Roster] = {}  # of the queues that have been asked about
        self._weakest: dict[Node, Holder | None] = {}  # by queue
        self.lineups: dict[Node, dict[Reach, Lineup]] = {}  # likewise. Each lasts until the queue's holders change
        self.outlooks: defaultdict[Node, dict[object, Outlook]] = defaultdict(dict)  # likewise
        self.rankings: dict[Node, Rankings] = {}  # by root. They follow changes by themselves
        self._initial_holders: dict[str, Holder] = self._read_holders(like._initial_holders if like else {})
        for holder in self._initial_holders.values():
            if only is None or holder.workload.metadata.uid in only:
                self.enter(holder)

    def _read_holders(self, reusable: dict[str, Holder]) -> dict[str, Holder]:
        """The snapshot's Workloads that hold quota, by their key."""
        holders = {}
        for key, workload in self.state.snapshot.source(api.WORKLOADS).items.items():
            admission = workload.status.admission
            if admission is None:
                continue
            node = self.forest.queues.get(admission.cluster_queue)
            if node is None:
                continue
            earlier = reusable.get(key)
            if earlier and earlier.workload is workload:
                holders[key] = replace(earlier, node=node)
            elif workload.reservation and workload.spec.active:
                holders[key] = self._new_holder(workload, admission, node)
        return holders

    def remember(self, holders: Iterable[Holder]) -> None:
        """Has ledgers that are made like this one take these holders as they are, where they have their Workloads."""
        self._initial_holders |= {holder.workload.metadata.key: holder for holder in holders}

    def _new_holder(self, workload: Workload, admission: Admission, node: Node) -> Holder:
        reserved = workload.status.condition("QuotaReserved")
        reserved_at = reserved.last_transition_time if reserved else None
        return Holder(
            workload=workload,
            node=node,
            usage=reserved_usage(workload, admission),
            placement=self._placement(workload, admission),
            priority=self.priority(workload),
            queued_at=self.queued_at(workload),
            reserved_at=reserved_at or self.state.now,
            evicted=workload.status.holds("Evicted"),
        )

    def _placement(self, workload: Workload, admission: Admission) -> Placement:
        """What an admitted Workload takes from each topology domain that it was assigned."""
        placement: Placement = {}
        for assigned in admission.pod_set_assignments:
            if assigned.topology_assignment is None:
                continue
            flavor = self.topology_flavor(assigned)
            demand = self._demand_named(workload, assigned.name)
            if flavor and demand:
                for values, pods in assigned.topology_assignment.counts():
                    taken = placement.setdefault(self.topologies.leaf_id(flavor, values), {})
                    add_into(taken, {**demand.on_node, "pods": 1}, pods)
        return placement

    def topology_flavor(self, assigned: PodSetAssignment) -> ResourceFlavor | None:
        """The first of a pod set's assigned flavors that has a topology, if any has."""
        for name in assigned.flavors.values():
            flavor = self.flavors.get(name)
            if flavor and self.topologies.levels(flavor):
                return flavor
        return None

    def _demand_named(self, workload: Workload, name: str) -> Demand | None:
        return next((demand for demand in self.requests.shape(workload).demands if demand.name == name), None)

    def applicant(self, workload: Workload, queue: ClusterQueue) -> Applicant:
        """Describe a Workload as one that asks this queue for quota."""
        is_slice = labels.REPLACED_SLICE in workload.metadata.annotations
        return Applicant(
            workload=workload,
            queue=queue,
            node=self.forest.queues[queue.metadata.name],
            shape=self._slice_shape(workload) if is_slice else self.requests.shape(workload),
            priority=self.priority(workload),
            queued_at=self.queued_at(workload),
        )

    def replaced_slice(self, workload: Workload) -> Holder | None:
        """The slice of an elastic job that holds quota now, and whose place this larger one would take."""
        holder = self._initial_holders.get(workload.metadata.annotations.get(labels.REPLACED_SLICE, ""))
        if holder is None or not self.settings.gate("ElasticJobsViaWorkloadSlices"):
            return None
        is_beside_it = (
            holder.workload.metadata.namespace == workload.metadata.namespace
            and holder.workload.metadata.name != workload.metadata.name
            and holder.node.name == self.state.queue_name_of(workload)
        )
        return holder if is_beside_it and holder in self.holders[holder.node.name] else None

    def _slice_shape(self, workload: Workload) -> Shape:
        """What a replacement slice asks for: only its growth, for as long as the slice before it holds quota."""
        replaced = self.replaced_slice(workload)
        if replaced is None or replaced.workload.status.admission is None:
            return self.requests.shape(workload)
        return self.requests.growth(workload, replaced.workload, replaced.workload.status.admission)

    @cached_property
    def standings(self) -> dict[str, dict[LocalQueueKey, Standing]]:
        """For each ClusterQueue that orders by usage, how its LocalQueues stood when the snapshot was read."""
        holders = self._initial_holders.values()
        reserved = (Reserved(holder.workload, holder.usage, holder.reserved_at) for holder in holders)
        return standings_by_queue(self.state, reserved)

    @cached_property
    def _last_reserved_at(self) -> datetime:
        return max((holder.reserved_at for holder in self._initial_holders.values()), default=EPOCH)

    def time_of_admission(self) -> datetime:
        """When a Workload that the model admits gets its quota. Any time after all the real ones ranks it alike."""
        if self.admits_at:
            return self.admits_at
        clock = self.state.clock
        return clock.at if clock.is_older(self._last_reserved_at) else clock.now()

    def usage_score(self, workload: Workload, queue_name: str) -> float:
        """What orders a Workload before its priority does: the lower goes first. 0 unless its queue orders by usage."""
        standings = self.standings.get(queue_name)
        standing = standings.get((workload.metadata.namespace, workload.spec.queue_name)) if standings else None
        return standing.score if standing else 0

    def priority(self, workload: Workload) -> int:
        """The Workload's priority, plus the boost in its annotation if that is valid."""
        boost = workload.metadata.annotations.get(labels.PRIORITY_BOOST)
        if boost and _is_valid_boost(boost) and self.settings.gate("PriorityBoost"):
            return workload.spec.priority + int(boost)
        return workload.spec.priority

    def queued_at(self, workload: Workload) -> datetime:
        """The time that orders a Workload among those of its priority (Kueue's `GetQueueOrderTimestamp`).

        Preemption does not move it; a failed admission check or a failed start does.
        """
        evicted = workload.status.condition("Evicted", "True")
        if evicted and evicted.last_transition_time:
            timed_out = evicted.reason == "PodsReadyTimeout" and not self.settings.requeues_by_creation
            if timed_out or evicted.reason == "AdmissionCheck":
                return evicted.last_transition_time
        return workload.metadata.creation_timestamp

    def check_controller(self, name: str) -> str:
        """The controller of the AdmissionCheck with this name, or "" if there is none."""
        check = self.state.snapshot.get(api.ADMISSION_CHECKS, name)
        return check.spec.controller_name if check else ""

    def enter(self, holder: Holder) -> None:
        """Add a holder to its queue, and take its quota and nodes."""
        self.holders[holder.node.name][holder] = None
        if roster := self._rosters.get(holder.node):
            roster.add(holder)
        self._holders_changed(holder, 1)

    def leave(self, holder: Holder) -> None:
        """Remove a holder from its queue, and free its quota and nodes."""
        del self.holders[holder.node.name][holder]
        if roster := self._rosters.get(holder.node):
            roster.remove(holder)
        self._holders_changed(holder, -1)

    def _holders_changed(self, holder: Holder, sign: int) -> None:
        queue = holder.node
        self.changes += 1
        self._weakest.pop(queue, None)
        self.lineups.pop(queue, None)
        self.outlooks.pop(queue, None)
        self.charge(holder, sign)

    def roster(self, queue: Node) -> Roster:
        if queue not in self._rosters:
            self._rosters[queue] = Roster(self.holders.get(queue.name, ()))
        return self._rosters[queue]

    def weakest_in(self, queue: Node) -> Holder | None:
        """The queue's holder that is easiest to evict. A policy that spares it spares them all."""
        if queue not in self._weakest:
            self._weakest[queue] = max(self.holders.get(queue.name, ()), key=weakness, default=None)
        return self._weakest[queue]

    def charge(self, holder: Holder, sign: int = 1) -> None:
        """Take a holder's quota and nodes, or with a sign of -1 free them. The list of holders does not change."""
        self.moves += 1
        holder.node.use_all(holder.usage, sign)
        if holder.placement:
            self.occupancy.use(holder.placement, sign)

    @contextmanager
    def without(self, holders: Iterable[Holder]) -> Iterator[None]:
        """Free these holders' quota and nodes for the duration of the block."""
        gone = list(holders)
        for holder in gone:
            self.charge(holder, -1)
        try:
            yield
        finally:
            for holder in gone:
                self.charge(holder)


def _is_valid_boost(text: str) -> bool:
    return text.isascii() and text.removeprefix("-").isdecimal() and len(text) <= _MAX_BOOST_LENGTH
