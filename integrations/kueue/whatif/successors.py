"""Which waiting jobs would get quota if a running one ended."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from time import thread_time

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.pods import Pod
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.api import Workload
from integrations.kueue.model.playout import Deadline, OutOfTime, Playout
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.state import State
from integrations.kueue.waiting.caveats import UNMODELLED, Caveats
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif.backlog import part_with, queues_in_same_trees
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.trial import play_out
from integrations.progress import TimeIsUp
from integrations.report import Ref
from integrations.whatif import Successors


def successors(forecaster: Forecaster, refs: Sequence[Ref], seconds: float) -> dict[Ref, Successors]:
    """The answer for each of these top-level objects that has a reservation. Each is judged alone."""
    endings = _Endings(forecaster, seconds)
    workloads_by_ref = _workloads_of(forecaster.state, refs)
    answers = {}
    for ref in refs:
        workloads = workloads_by_ref[ref]
        if not any(workload.reservation for workload in workloads):
            continue
        try:
            answers[ref] = endings.successors_of(workloads)
        except (OutOfTime, TimeIsUp):
            answers[ref] = Successors(uncertainty="out-of-time")
    return answers


def _workloads_of(state: State, refs: Sequence[Ref]) -> defaultdict[Ref, list[Workload]]:
    """The Workloads in these objects' namespaces, by their top-level object."""
    namespaces = {ref.namespace for ref in refs}
    by_ref = defaultdict(list)
    for workload in state.snapshot.items(api.WORKLOADS):
        if workload.metadata.namespace in namespaces:
            by_ref[state.ownership.ref_of(workload.metadata)].append(workload)
    return by_ref


class _Trees:
    """Some whole cohort trees, and what happens in them if no job ends."""

    def __init__(self, forecaster: Forecaster, queues: frozenset[str], deadline: Deadline) -> None:
        self._queues = queues
        self.snapshot = part_with(forecaster.state, set(queues))
        queueing = forecaster.queueing_of_part(self.snapshot)
        self.is_unread = self._lacks_input(queueing)
        self.unmodelled = self._unmodelled_uids(queueing)
        self.anyway = play_out(queueing, deadline, queues)

    def _lacks_input(self, queueing: Queueing) -> bool:
        if not (self.snapshot.complete(api.WORKLOADS) and self.snapshot.complete(api.CLUSTER_QUEUES)):
            return True
        cluster_queues = filter(None, map(queueing.state.cluster_queue, self._queues))
        return any(map(queueing.unread_input, cluster_queues))

    def _unmodelled_uids(self, queueing: Queueing) -> set[str]:
        """The waiting Workloads that Kueue may admit where the model does not, or the other way round."""
        caveats = Caveats(queueing.state)
        return {
            applicant.workload.metadata.uid
            for name in self._queues
            for applicant in queueing.line(name)
            if any(code in UNMODELLED for code in caveats.of(applicant))
        }


class _Endings:
    """Tries the end of one job after another. Jobs in the same cohort trees share the run in which none ends."""

    def __init__(self, forecaster: Forecaster, seconds: float) -> None:
        self._forecaster = forecaster
        self._state = forecaster.state
        self._ends_at = thread_time() + seconds
        self._seconds_each = seconds / 2  # so that trees which do not come to rest leave time for the others
        self._too_slow: set[frozenset[str]] = set()
        self._trees: dict[frozenset[str], _Trees] = {}

    def successors_of(self, workloads: list[Workload]) -> Successors:
        """Who gets quota once all of one job's Workloads have gone. Raises OutOfTime."""
        deadline = Deadline(min(self._seconds_each, self._ends_at - thread_time()))
        deadline.check()
        pods = [pod for workload in workloads for pod in self._state.ownership.pods_of(workload)]
        sharing_nodes = self._queues_that_place_on({pod.spec.node_name for pod in pods})
        names = self._queues_held_up_by(workloads) | sharing_nodes
        queues = frozenset(names | queues_in_same_trees(self._state, names))
        if queues in self._too_slow:
            raise OutOfTime
        frees_nodes = bool(sharing_nodes) and not all(map(_is_placed_by_kueue, workloads))
        try:
            return self._play_without(workloads, pods if frees_nodes else [], queues, deadline)
        except OutOfTime:
            self._too_slow.add(queues)
            raise

    def _play_without(
        self, workloads: list[Workload], pods: list[Pod], queues: frozenset[str], deadline: Deadline
    ) -> Successors:
        """`pods` are those whose room on nodes the model does not count from these Workloads."""
        if queues not in self._trees:
            self._trees[queues] = _Trees(self._forecaster, queues, deadline)
        trees = self._trees[queues]
        if trees.is_unread:
            return Successors(uncertainty="unread")

        snapshot = _without_workloads(trees.snapshot, workloads)
        queueing = self._queueing_without_pods(snapshot, pods) if pods else self._forecaster.queueing_of_part(snapshot)
        playout = play_out(queueing, deadline, queues)

        started = [uid for uid in playout.admitted if uid not in trees.anyway.admitted and uid not in trees.unmodelled]
        return Successors(
            starts=self._refs(started),
            preempts=self._refs(sorted(_victims(playout) - _victims(trees.anyway))) if started else (),
            uncertainty="unmodelled" if trees.unmodelled or playout.never_parked else "",
        )

    def _queues_held_up_by(self, workloads: list[Workload]) -> set[str]:
        """The job's own queues; or every queue, where all admissions wait for its pods to be ready."""
        holders = [workload for workload in workloads if workload.reservation]
        if self._state.settings.blocks_admission and not all(holder.status.holds("PodsReady") for holder in holders):
            return set(self._state.snapshot.source(api.CLUSTER_QUEUES).items)
        return set(map(self._state.queue_name_of, holders))

    def _queues_that_place_on(self, nodes: set[str]) -> set[str]:
        """The queues that have a flavor with a topology on any of these nodes, in whichever cohort they are."""
        flavors = {name for name, its_nodes in self._nodes_by_topology_flavor.items() if its_nodes & nodes}
        if not flavors:
            return set()
        queues = self._state.snapshot.items(api.CLUSTER_QUEUES)
        return {queue.metadata.name for queue in queues if flavors.intersection(queue.spec.flavor_names)}

    @cached_property
    def _nodes_by_topology_flavor(self) -> dict[str, set[str]]:
        snapshot = self._state.snapshot
        return {
            flavor.metadata.name: {node.metadata.name for node in flavor_nodes(snapshot.items(NODES), flavor)}
            for flavor in snapshot.items(api.FLAVORS)
            if flavor.spec.topology_name
        }

    def _queueing_without_pods(self, snapshot: Snapshot, pods: list[Pod]) -> Queueing:
        """The queues once these pods have left their nodes. Nothing that is known of the nodes can be used again."""
        gone = {pod.metadata.key for pod in pods}
        remaining = {key: pod for key, pod in snapshot.source(PODS).items.items() if key not in gone}
        state = self._state.with_snapshot(snapshot.with_keyed(PODS, remaining))
        state.ownership = self._state.ownership
        return Queueing(state)

    def _refs(self, uids: Iterable[str]) -> tuple[Ref, ...]:
        """The jobs of these Workloads, each once and in the same order."""
        workloads = (self._state.workloads_by_uid[uid] for uid in uids)
        return tuple(dict.fromkeys(self._state.ownership.ref_of(workload.metadata) for workload in workloads))


def _without_workloads(snapshot: Snapshot, workloads: list[Workload]) -> Snapshot:
    remaining = dict(snapshot.source(api.WORKLOADS).items)
    for workload in workloads:
        remaining.pop(workload.metadata.key, None)
    return snapshot.with_keyed(api.WORKLOADS, remaining)


def _is_placed_by_kueue(workload: Workload) -> bool:
    """Whether the room that its pods take on nodes, if any, is counted from the Workload and not from the pods."""
    admission = workload.reservation
    return admission is None or all(pods.topology_assignment for pods in admission.pod_set_assignments)


def _victims(playout: Playout) -> set[str]:
    return {victim.workload.metadata.uid for victim in playout.preempted if victim.workload.reservation}
