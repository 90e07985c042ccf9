"""The cluster as a plan has left it so far, on which the next change is tried.

Kueue acts on each change before the next is made, and what it then admits stays admitted. So a trial that is kept
is written into the Workloads. Cohort trees are independent, and a trial has only those that its change can reach.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from msgspec.structs import replace

from integrations.cluster.edits import Edit
from integrations.cluster.meta import Condition
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.quantity import to_quantity
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.api import Admission, PodSetAssignment, Workload, WorkloadStatus
from integrations.kueue.model.ledger import Holder
from integrations.kueue.model.playout import Deadline, Playout
from integrations.kueue.model.scheduler import Decision
from integrations.kueue.state import State
from integrations.kueue.triage.hardware import RoomLeft
from integrations.kueue.waiting.playing import waiting_again
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.backlog import trees_by_queue
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.trial import play_out

Workloads = dict[str, Workload]  # by key


@dataclass(frozen=True)
class Trial:
    """Some whole cohort trees, once a change has been made and the scheduler has come to rest."""

    setup: Snapshot  # of the whole cluster, without Workloads
    queues: frozenset[str]
    queueing: Queueing
    playout: Playout
    stopped: list[Holder]  # by the change itself, or by preemption
    due: Sequence[Playout] = ()  # what happens with no change, in those trees where victims are still stopping

    @cached_property
    def admitted_anyway(self) -> dict[str, Decision]:
        return {uid: decision for playout in self.due for uid, decision in playout.admitted.items()}

    @cached_property
    def victims(self) -> list[Holder]:
        """The running jobs that are preempted only because of the change."""
        anyway = {victim.workload.metadata.uid for playout in self.due for victim in playout.preempted}
        running = (victim for victim in self.playout.preempted if victim.workload.reservation and not victim.evicted)
        return [victim for victim in running if victim.workload.metadata.uid not in anyway]

    @property
    def held_back(self) -> list[Decision]:
        """The admissions that the change takes the place of."""
        return [decision for uid, decision in self.admitted_anyway.items() if uid not in self.playout.admitted]


class World:
    def __init__(self, state: State) -> None:
        self._state = state
        self.setup = state.snapshot.with_keyed(api.WORKLOADS, {})
        self.room = RoomLeft(state)
        self._trees = trees_by_queue(state)
        self._targets = state.local_queue_targets
        self._by_queue: defaultdict[str, Workloads] = defaultdict(dict)  # "" has those with no LocalQueue
        self._placed: Workloads = {}  # those that hold nodes of a topology, which trees share
        for key, workload in state.snapshot.source(api.WORKLOADS).items.items():
            if not workload.finished:
                self._by_queue[state.queue_name_of(workload)][key] = workload
                if _is_placed(workload):
                    self._placed[key] = workload
        self._admitted: list[Holder] = []  # by the model
        self._like = self._reusable(self.setup)
        self._settled: set[str] = set()
        self._due: dict[frozenset[str], Playout] = {}  # by tree
        self._at_rest: dict[frozenset[str], Queueing] = {}

    def trees_of(self, queues: Iterable[str]) -> frozenset[str]:
        """Every queue in the same cohort tree as any of these."""
        return frozenset(chain.from_iterable(self._trees.get(name, (name,)) for name in queues))

    def at_rest(self, queue: str, deadline: Deadline) -> Queueing:
        """The queue's tree as it stands. Do not change its ledger."""
        queues = self.trees_of([queue])
        self._settle(queues, deadline)
        if queues not in self._at_rest:
            self._at_rest[queues] = self._queueing(self.setup, queues, self._workloads_in(queues))
        return self._at_rest[queues]

    def forecaster(self, queue: str, deadline: Deadline) -> Forecaster:
        """A model for proposing fixes, with every queue, but with the Workloads of this queue's tree alone."""
        queueing = self.at_rest(queue, deadline)
        workloads = queueing.state.snapshot.source(api.WORKLOADS).items
        forecaster = Forecaster(self._state.with_snapshot(self.setup.with_keyed(api.WORKLOADS, workloads)), queueing)
        forecaster.state.ownership = self._state.ownership
        return forecaster

    def attempt(self, edit: Edit, queue: str, newcomers: Sequence[Workload], deadline: Deadline) -> Trial:
        """Tries an edit that is meant for a queue. `newcomers` are the Workloads that it makes Kueue add or rewrite."""
        entered = (self._targets.get((each.metadata.namespace, each.spec.queue_name), "") for each in newcomers)
        queues = self.trees_of({queue, *entered, *self._reached_by(edit)})
        trial = self._attempt_in(queues, edit, newcomers, deadline)
        freed_flavors = {flavor for holder in trial.stopped if holder.placement for flavor, _ in holder.usage}
        sharing_nodes = self.trees_of(self._queues_with(freed_flavors)) if freed_flavors else frozenset()
        if sharing_nodes <= queues:
            return trial
        return self._attempt_in(queues | sharing_nodes, edit, newcomers, deadline)

    def keep(self, trial: Trial) -> None:
        """Makes a trial's outcome the present. No other may have been kept in its trees since it was made."""
        state = trial.queueing.state
        ledger = trial.queueing.ledger
        self.room.take(ledger, list(trial.playout.admitted.values()), trial.stopped)
        has_other_flavors = trial.setup.source(api.FLAVORS) is not self.setup.source(api.FLAVORS)
        self.setup = trial.setup
        self._targets = state.local_queue_targets
        if has_other_flavors:
            self._like = self._reusable(trial.setup)
            self._at_rest.clear()
        for name in trial.queues:
            for key in self._by_queue.pop(name, {}):
                self._placed.pop(key, None)
        holders = {holder.workload.metadata.key: holder for name in trial.queues for holder in ledger.holders[name]}
        victims = {victim.workload.metadata.key: victim for victim in trial.playout.preempted}
        for key, workload in state.snapshot.source(api.WORKLOADS).items.items():
            queue = state.queue_name_of(workload)
            if queue not in trial.queues:
                continue
            if holder := holders.get(key):
                is_new = key in victims or not workload.reservation
                self._by_queue[queue][key] = self._admit(holder) if is_new else workload
                if holder.placement:
                    self._placed[key] = self._by_queue[queue][key]
            elif key not in victims:
                self._by_queue[queue][key] = workload
            elif waiting_again(ledger, victims[key]):
                self._by_queue[queue][key] = replace(workload, status=WorkloadStatus())
        self._at_rest = {tree: kept for tree, kept in self._at_rest.items() if not self._is_outdated(tree, trial)}
        self._due = {tree: playout for tree, playout in self._due.items() if tree.isdisjoint(trial.queues)}

    def _is_outdated(self, tree: frozenset[str], trial: Trial) -> bool:
        """Whether a kept trial changes a tree's model: it is in the trial, or may share its nodes."""
        return not tree.isdisjoint(trial.queues) or any(map(self._has_topology, tree))

    def _settle(self, queues: frozenset[str], deadline: Deadline) -> None:
        """Lets the scheduler do what it would do anyway in some trees, so that no action gets the credit.

        What it does only once some victims have stopped is merely noted, since a change can still come before that.
        """
        for tree in sorted({self.trees_of([name]) for name in queues - self._settled}, key=min):
            queueing = self._queueing(self.setup, tree, self._workloads_in(tree))
            playout = play_out(queueing, deadline, tree)
            if any(victim.evicted for victim in playout.preempted):
                self._due[tree] = playout
            elif playout.admitted or playout.victims:
                self.keep(Trial(self.setup, tree, queueing, playout, playout.preempted))
            self._settled |= tree

    def _attempt_in(
        self, queues: frozenset[str], edit: Edit, newcomers: Sequence[Workload], deadline: Deadline
    ) -> Trial:
        self._settle(queues, deadline)
        setup = self.setup
        workloads = self._workloads_in(queues)
        stopped = []
        if edit.resource is api.WORKLOADS and edit.before:
            stopped = self._holders_of(edit.before.metadata.key, queues, workloads)
            workloads = edit.apply(setup.with_keyed(api.WORKLOADS, workloads)).source(api.WORKLOADS).items
        else:
            setup = edit.apply(setup)
        workloads |= {workload.metadata.key: workload for workload in newcomers}
        queueing = self._queueing(setup, queues, workloads)
        playout = play_out(queueing, deadline, queues)
        stopped += [victim for victim in playout.preempted if victim.workload.reservation]
        due = [playout for tree, playout in self._due.items() if tree <= queues]
        return Trial(setup, queues, queueing, playout, stopped, due)

    def _holders_of(self, key: str, queues: frozenset[str], workloads: Workloads) -> list[Holder]:
        """The Workload with this key as the ledger has it, if it holds quota."""
        ledger = self._queueing(self.setup, queues, {key: workloads[key]}).ledger
        return [holder for name in queues for holder in ledger.holders[name] if holder.workload.metadata.key == key]

    def _reached_by(self, edit: Edit) -> Iterable[str]:
        """The queues whose Workloads an edit bears on directly."""
        item = edit.before or edit.after
        name = item.metadata.name
        if edit.resource is api.CLUSTER_QUEUES:
            return [name]
        if edit.resource is api.FLAVORS:
            return self._queues_with({name})
        if edit.resource is api.LOCAL_QUEUES:
            return [self._targets.get((item.metadata.namespace, name), ""), edit.after.spec.cluster_queue]
        if edit.resource is NAMESPACES:
            return [target for (namespace, _), target in self._targets.items() if namespace == name]
        return []

    def _queues_with(self, flavors: set[str]) -> list[str]:
        queues = self.setup.items(api.CLUSTER_QUEUES)
        return [queue.metadata.name for queue in queues if flavors.intersection(queue.spec.flavor_names)]

    def _workloads_in(self, queues: frozenset[str]) -> Workloads:
        """The Workloads of these queues, and if they have a topology, all others that hold nodes of one."""
        workloads: Workloads = {}
        for name in sorted(queues):
            workloads |= self._by_queue[name]
        return self._placed | workloads if self._placed and any(map(self._has_topology, queues)) else workloads

    def _has_topology(self, name: str) -> bool:
        queue = self.setup.get(api.CLUSTER_QUEUES, name)
        flavors = (self.setup.get(api.FLAVORS, flavor) for flavor in queue.spec.flavor_names) if queue else ()
        return any(flavor and flavor.spec.topology_name for flavor in flavors)

    def _queueing(self, setup: Snapshot, queues: frozenset[str], workloads: Workloads) -> Queueing:
        admissions = (workload.status.admission for workload in workloads.values())
        names = queues.union(admission.cluster_queue for admission in admissions if admission)
        cluster_queues = {name: queue for name in sorted(names) if (queue := setup.get(api.CLUSTER_QUEUES, name))}
        state = self._state_of(
            setup.with_keyed(api.WORKLOADS, workloads).with_keyed(api.CLUSTER_QUEUES, cluster_queues)
        )
        if setup.source(api.LOCAL_QUEUES) is self.setup.source(api.LOCAL_QUEUES):
            state.local_queue_targets = self._targets
        has_same_flavors = setup.source(api.FLAVORS) is self.setup.source(api.FLAVORS)
        return Queueing(state, self._like if has_same_flavors else self._reusable(setup))

    def _state_of(self, snapshot: Snapshot) -> State:
        state = self._state.with_snapshot(snapshot)
        state.ownership = self._state.ownership  # who owns what does not change, and is slow to work out
        return state

    def _reusable(self, setup: Snapshot) -> Queueing:
        """An empty model, through which those with the same flavors share what they work out."""
        like = Queueing(self._state_of(setup.with_keyed(api.CLUSTER_QUEUES, {})))
        like.ledger.remember(self._admitted)
        return like

    def _admit(self, holder: Holder) -> Workload:
        """The Workload with the reservation that the model gave it. Later ledgers learn its nodes from the holder."""
        assignments = tuple(
            PodSetAssignment(
                name=f"{flavor}/{resource}",
                flavors={resource: flavor},
                resource_usage={resource: to_quantity(resource, amount)},
            )
            for (flavor, resource), amount in holder.usage.items()
        )
        reserved = Condition("QuotaReserved", "True", last_transition_time=holder.reserved_at)
        status = WorkloadStatus(conditions=(reserved,), admission=Admission(holder.node.name, assignments))
        admitted = replace(holder, workload=replace(holder.workload, status=status))
        self._admitted.append(admitted)
        self._like.ledger.remember([admitted])
        return admitted.workload


def _is_placed(workload: Workload) -> bool:
    admission = workload.status.admission
    return admission is not None and any(pods.topology_assignment for pods in admission.pod_set_assignments)
