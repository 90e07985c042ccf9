"""Which jobs have pods on which nodes, and where they could go instead. A scheduler that knows more has a subclass."""

from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.pod_room import pod_usage
from integrations.cluster.pods import Pod, PodSpec, request_amounts
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.kinds.family import Relative
from integrations.kinds.ownership import Ownership
from integrations.packing.search import Puzzle
from integrations.packing.space import AlikePods, ByNode, NodeSpace, bulk, reach_of
from integrations.report import Job, Ref

_KEEPERS_OF_REPLICAS = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_SERVICES = (*_KEEPERS_OF_REPLICAS, "LeaderWorkerSet", "RayService")


@dataclass(eq=False)
class Gang:
    """Pods that stop together: all of a job's, or one replica of a service."""

    ref: Ref
    pods: list[Pod] = field(default_factory=list)  # that have a node, and have not ended
    is_queued: bool = False

    @property
    def is_service(self) -> bool:
        """Whether it runs until it is removed, and so has no run to lose."""
        return self.ref.kind in _SERVICES

    @cached_property
    def usage(self) -> ByNode:
        return pod_usage(self.pods)


class Recovery(NamedTuple):
    """How a gang comes back from the eviction of some of its pods."""

    substitutes: list[AlikePods] | None  # the pods that take their place while the others stay, if any do
    may_restart: bool = False  # failing that, the whole gang is admitted and placed again
    queues_again: bool = False  # even if all goes well
    note: str = ""  # the code of what this assumes
    moves_whole: bool = False  # all its pods are evicted, and their substitutes are placed as a whole gang is

    @property
    def is_pinned(self) -> bool:
        return not (self.substitutes or self.moves_whole or self.may_restart)


class Shortage(NamedTuple):
    """One way in which a waiting job could get nodes, and that fails for lack of room."""

    flavor: str
    level: str  # the label of the domain that must hold the puzzle's pods, or ""
    puzzle: Puzzle[Gang]
    groups: list[AlikePods]  # all of the job's pods that lack nodes
    plan: Callable[[], ByNode | None]  # where they would go, as the layout is when it is called


def stays(pod: Pod) -> bool:
    """Whether `kubectl drain` leaves a pod: it does a DaemonSet's, and a mirror pod, which its Node owns."""
    controller = pod.metadata.controller
    return controller is not None and controller.kind in ("DaemonSet", "Node")


def unchecked_fields(specs: Iterable[PodSpec]) -> tuple[str, ...]:
    """The fields that may keep these pods off a node that has room, and that packing does not follow."""
    return tuple(sorted({name for spec in specs for name in spec.other_constraints} - {"nodeName"}))


class Layout:
    """The pods on the nodes. It is changed only within `without` and `holding`, so serves one thread at a time."""

    def __init__(self, snapshot: Snapshot, ownership: Ownership[Any]) -> None:
        self.snapshot = snapshot
        self._ownership = ownership
        self.running = [pod for pod in snapshot.items(PODS) if pod.spec.node_name and not pod.ended]

    @cached_property
    def space(self) -> NodeSpace:
        return NodeSpace(self.snapshot.items(NODES), self.running)

    @cached_property
    def emptied(self) -> NodeSpace:
        """The nodes as they would be if no job ran."""
        return NodeSpace(self.snapshot.items(NODES), filter(stays, self.running))

    @cached_property
    def gangs(self) -> list[Gang]:
        return self._gangs_of(self.running)

    def _gangs_of(self, pods: Iterable[Pod]) -> list[Gang]:
        gangs: dict[str, Gang] = {}
        for pod in pods:
            if stays(pod):
                continue
            top = self.top_of(pod)
            uid = pod.metadata.uid if top.kind in _KEEPERS_OF_REPLICAS else top.meta.uid
            if uid not in gangs:
                gangs[uid] = Gang(top.ref, is_queued=pod.spec.scheduler_name == "yunikorn")
            gangs[uid].pods.append(pod)
        return list(gangs.values())

    def top_of(self, pod: Pod) -> Relative:
        relative: Relative = self._ownership.by_uid[pod.metadata.uid]
        return relative.top

    def alike(self, pods: Iterable[Pod]) -> list[AlikePods]:
        """The pods in groups. What a pod's node does not list comes from a DeviceClass, and cannot be counted."""
        groups: dict[Hashable, AlikePods] = {}
        for pod in pods:
            request = request_amounts(pod.spec)
            if node := self.snapshot.get(NODES, pod.spec.node_name):
                request = {name: amount for name, amount in request.items() if name in node.status.allocatable}
            key = (reach_of(pod.spec), frozenset(request.items()))
            earlier = groups[key].pods if key in groups else 0
            groups[key] = AlikePods(pod.spec, request, earlier + 1)
        return list(groups.values())

    @contextmanager
    def without(self, gangs: Collection[Gang]) -> Iterator[None]:
        """Frees these gangs' nodes for the duration of the block."""
        for gang in gangs:
            self._charge(gang, -1)
        try:
            yield
        finally:
            for gang in gangs:
                self._charge(gang, 1)

    @contextmanager
    def holding(self, plan: ByNode) -> Iterator[None]:
        """Takes this room for the duration of the block."""
        self._use(plan, 1)
        try:
            yield
        finally:
            self._use(plan, -1)

    def _charge(self, gang: Gang, sign: int) -> None:
        self.space.use(gang.usage, sign)

    def _use(self, plan: ByNode, sign: int) -> None:
        self.space.use(plan, sign)

    def recovery(self, gang: Gang, evicted: list[Pod]) -> Recovery:
        """A controller makes a pod like each one that it has lost."""
        return Recovery(self.alike(evicted))

    def plan_whole(self, gang: Gang) -> ByNode | None:
        """Where a gang would go if it started afresh. Its own nodes must have been freed."""
        return self.space.plan(self.alike(gang.pods))

    def could_ever_hold(self, gang: Gang) -> bool:
        """Whether the available nodes would hold a gang if no other job ran."""
        return self.emptied.plan(self.alike(gang.pods)) is not None

    @cached_property
    def pending(self) -> dict[Ref, list[Pod]]:
        """The pods that wait only for a node, by their top-level object."""
        pending = defaultdict(list)
        for pod in self.snapshot.items(PODS):
            if not (pod.spec.node_name or pod.spec.scheduling_gates or pod.ended or pod.metadata.deletion_timestamp):
                pending[self.top_of(pod).ref].append(pod)
        return {ref: pods for ref, pods in pending.items() if not stays(pods[0])}

    def ever_fitting(self, only: Collection[Ref] | None = None) -> dict[Ref, bool]:
        """For each waiting job, or only these, whether the nodes would hold it if no other job ran.

        Pods that exist are scheduled one by one, so each is tried alone.
        """
        return {
            ref: all(self.emptied.plan([group._replace(pods=1)]) is not None for group in self.alike(pods))
            for ref, pods in self.pending.items()
            if only is None or ref in only
        }

    def gaps(self) -> Iterator[str]:
        """The codes of what may be missing from this picture."""
        yield from self._gap_in(NODES)
        yield from self._gap_in(PODS)
        if not self._ownership.all_read:
            yield "owners-incomplete"

    def _gap_in(self, resource: Resource[Any]) -> Iterator[str]:
        source = self.snapshot.source(resource)
        if source.malformed or not source.current:
            yield f"{resource.plural}-incomplete"

    def shortages(self, job: Job) -> list[Shortage]:
        """What keeps the first of a job's pending pods, for which no node has room, from getting one."""
        for group in self.alike(self.pending.get(job.ref, ())):
            one_pod = group._replace(pods=1)
            if self.space.plan([one_pod]) is None:
                return [self._shortage_of([one_pod], flavor="")]
        return []

    def _shortage_of(self, groups: list[AlikePods], flavor: str) -> Shortage:
        """The shortage of pods that may go anywhere. It is told by the largest that do not fit even alone."""
        space = self.space
        largest_first = sorted(groups, key=lambda group: bulk(group.request), reverse=True)
        main = next((group for group in largest_first if space.plan([group]) is None), largest_first[0])
        nodes = {name for group in groups for name in space.suitable(group.spec)}

        def fits_without(gangs: Collection[Gang]) -> bool:
            with self.without(gangs):
                return space.plan(groups) is not None

        puzzle = Puzzle(
            request=main.request,
            pods=main.pods,
            free={name: dict(space.free[name]) for name in space.suitable(main.spec)},
            areas=[list(space.suitable(main.spec))],
            held={gang: gang.usage for gang in self.gangs if not nodes.isdisjoint(gang.usage)},
            fits_without=fits_without,
            is_plain=len(groups) == 1,
            reaches_beyond_area=len(groups) > 1,
        )
        return Shortage(flavor, "", puzzle, groups, plan=lambda: space.plan(groups))
