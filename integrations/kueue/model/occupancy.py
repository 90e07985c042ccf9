"""Topology-aware scheduling: every flavor's tree of domains, and what admitted Workloads take from it."""

from collections import defaultdict
from collections.abc import Hashable
from functools import cached_property, partial

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.pod_room import pod_usage
from integrations.cluster.pods import Pod, PodSpec
from integrations.cluster.quantity import Amounts, add_into
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import labels
from integrations.kueue.api import FLAVORS, TOPOLOGIES, ResourceFlavor
from integrations.kueue.model.openings import Openings, find_openings, openings_key
from integrations.kueue.model.topology import LeafId, Placement, Tree
from integrations.kueue.model.vacancies import Vacancies
from integrations.kueue.state import State

MAX_OPENINGS_KEPT = 128
_TOPOLOGY_ANNOTATIONS = (
    labels.REQUIRED_TOPOLOGY,
    labels.PREFERRED_TOPOLOGY,
    labels.UNCONSTRAINED_TOPOLOGY,
    labels.SLICE_TOPOLOGY,
    labels.SLICE_LAYERS,
)


class Topologies:
    """The domain tree of each flavor that has a topology. None of it depends on Workloads."""

    def __init__(self, state: State, *, has_other_pods: bool = True) -> None:
        self._state = state
        self._has_other_pods = has_other_pods
        self.settings = state.settings
        self._levels: dict[str, tuple[str, ...]] = {}  # by Topology
        if state.settings.gate("TopologyAwareScheduling"):
            for name, topology in state.snapshot.source(TOPOLOGIES).items.items():
                self._levels[name] = tuple(level.node_label for level in topology.spec.levels)
        self.are_in_use = bool(self._levels)
        self._trees: dict[str, Tree] = {}  # by flavor
        self._openings: dict[tuple[Tree, Hashable], Openings] = {}

    def suits(self, state: State) -> bool:
        """Whether these are also the trees of another state, which has the same settings."""
        ours = self._state.snapshot
        kinds = (FLAVORS.key, TOPOLOGIES.key, NODES.key, PODS.key)
        return all(ours.sources.get(kind) is state.snapshot.sources.get(kind) for kind in kinds)

    @cached_property
    def _other_pods(self) -> dict[str, Amounts]:
        """What the pods that Kueue did not place take from each node."""
        pods = self._state.snapshot.items(PODS) if self._has_other_pods else ()
        return pod_usage(pod for pod in pods if not is_placed_by_kueue(pod))

    @cached_property
    def unoccupied(self) -> "Occupancy":
        """The nodes as they would be if no Workload were admitted."""
        return Occupancy()

    @cached_property
    def vacated(self) -> "Topologies":
        """The same nodes without the pods that Kueue did not place."""
        return Topologies(self._state, has_other_pods=False)

    def levels(self, flavor: ResourceFlavor) -> tuple[str, ...]:
        """The node labels of the flavor's topology, from the top level down. Empty if it has none in force."""
        return self._levels.get(flavor.spec.topology_name, ())

    def leaf_id(self, flavor: ResourceFlavor, values: tuple[str, ...]) -> LeafId:
        """Name the lowest domain that has these label values. A host is known by its own name alone."""
        if self.levels(flavor)[-1:] != (HOSTNAME,):
            return (flavor.metadata.name, *values)
        flavors_share_hosts = self.settings.gate("TASHandleOverlappingFlavors")
        return ("" if flavors_share_hosts else flavor.metadata.name, *values[-1:])

    def tree(self, flavor: ResourceFlavor) -> Tree:
        name = flavor.metadata.name
        if name not in self._trees:
            nodes = self._state.snapshot.items(NODES)
            self._trees[name] = Tree(
                flavor, self.levels(flavor), nodes, self._other_pods, partial(self.leaf_id, flavor)
            )
        return self._trees[name]

    def openings(self, tree: Tree, spec: PodSpec) -> Openings:
        """Which of a tree's nodes these pods may use."""
        key = (tree, openings_key(spec))
        if key not in self._openings:
            if len(self._openings) >= MAX_OPENINGS_KEPT:
                del self._openings[next(iter(self._openings))]
            self._openings[key] = find_openings(tree, spec)
        return self._openings[key]


class Occupancy:
    """What admitted Workloads take from the lowest domains of all flavors."""

    def __init__(self) -> None:
        self._used: defaultdict[LeafId, Amounts] = defaultdict(dict)
        self._vacancies: dict[Tree, Vacancies] = {}

    def use(self, placement: Placement, sign: int = 1) -> None:
        """Take room from the domains, or with a sign of -1 give it back."""
        for leaf_id, amounts in placement.items():
            add_into(self._used[leaf_id], amounts, sign)
        for vacancies in self._vacancies.values():
            vacancies.changed.update(placement)

    def vacancies(self, tree: Tree) -> Vacancies:
        if tree not in self._vacancies:
            self._vacancies[tree] = Vacancies(tree, self._used)
        return self._vacancies[tree]


def is_placed_by_kueue(pod: Pod) -> bool:
    meta = pod.metadata
    return labels.TOPOLOGY_POD in meta.labels or any(key in meta.annotations for key in _TOPOLOGY_ANNOTATIONS)
