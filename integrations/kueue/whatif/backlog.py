"""Finds the part of the backlog that bears on one job, or on new jobs in some namespaces.

Most of a large cluster is its backlog, and little of that bears on any one job.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from difflib import get_close_matches
from typing import Any

from integrations.cluster.objects import NODES, PODS, REPLICA_SETS
from integrations.cluster.snapshot import Snapshot
from integrations.kueue import api
from integrations.kueue.api import Workload
from integrations.kueue.jobs.frameworks import FRAMEWORKS
from integrations.kueue.model.topology import flavor_nodes
from integrations.kueue.state import State
from integrations.node_answers import may_be_fragmented
from integrations.report import Job

MAX_QUEUES_TRIED = 3
_OWNER_SOURCES = {REPLICA_SETS.key, *(framework.resource.key for framework in FRAMEWORKS)}


def backlog_test(key: str) -> Callable[[Any], bool]:
    """Gives a test of whether an object of the source `key` is backlog.

    Backlog is what only answers about its own namespace and cohort tree need: Workloads that hold no quota, pods that
    no scheduler has, and the objects that own them.
    """
    if key == api.WORKLOADS.key:
        return lambda workload: not (workload.status.admission and workload.reservation)
    if key == PODS.key:
        return lambda pod: not (pod.spec.node_name or pod.spec.scheduler_name)
    return lambda _: key in _OWNER_SOURCES


def namespaces_near(state: State, about: Job | Collection[str]) -> set[str]:
    """The namespaces whose backlog can bear on a job, or on new jobs in some namespaces. `state` needs no backlog."""
    queues = _queues_near(state, about)
    namespaces = set(_namespaces_of(about))
    for local_queue in state.snapshot.items(api.LOCAL_QUEUES):
        if local_queue.spec.cluster_queue in queues:
            namespaces.add(local_queue.metadata.namespace)
    for workload in state.snapshot.items(api.WORKLOADS):
        if state.queue_name_of(workload) in queues or _holds_up_all(state, workload):
            namespaces.add(workload.metadata.namespace)
    if isinstance(about, Job) and may_be_fragmented(about):
        namespaces |= _namespaces_on_nodes_of(state, about)
    return namespaces


def _namespaces_on_nodes_of(state: State, job: Job) -> set[str]:
    """The namespaces with pods on the nodes of a job's flavors. Their owners are needed, to name who is in its way."""
    snapshot = state.snapshot
    flavors = filter(None, (snapshot.get(api.FLAVORS, ask.flavor) for ask in (*job.asks, *job.holds)))
    nodes = {node.metadata.name for flavor in flavors for node in flavor_nodes(snapshot.items(NODES), flavor)}
    return {pod.metadata.namespace for pod in snapshot.items(PODS) if pod.spec.node_name in nodes}


def narrowed(state: State, job: Job) -> Snapshot:
    """The snapshot with only the Workloads and ClusterQueues that can bear on the job, or on a fix for it."""
    return part_with(state, _queues_near(state, job), job.ref.namespace)


def part_with(state: State, near: set[str], namespace: str = "") -> Snapshot:
    """The snapshot with only what bears on these queues, which must be whole cohort trees, or on the namespace."""
    snapshot = state.snapshot
    queue_name_of = state.queue_name_of  # looked up once, for a loop over every Workload
    workloads = {
        key: workload
        for key, workload in snapshot.source(api.WORKLOADS).items.items()
        if queue_name_of(workload) in near
        or workload.metadata.namespace == namespace
        or (workload.status.admission and _matters_beyond_its_tree(state, workload))
    }
    admissions = (workload.status.admission for workload in workloads.values())
    used = near | {admission.cluster_queue for admission in admissions if admission}
    queues = {name: queue for name, queue in snapshot.source(api.CLUSTER_QUEUES).items.items() if name in used}
    return snapshot.with_keyed(api.WORKLOADS, workloads).with_keyed(api.CLUSTER_QUEUES, queues)


def open_queues(state: State, namespace: str, like: str) -> list[str]:
    """A few ClusterQueues that admit the namespace, for a LocalQueue to point at.

    First is one with a name like `like`, then those that the namespace already uses, then those that single it out.
    """
    labels = state.namespace_labels(namespace) or {}
    selectors = {}
    for queue in state.snapshot.items(api.CLUSTER_QUEUES):
        selector = queue.spec.namespace_selector
        if selector is not None and selector.matches(labels):
            selectors[queue.metadata.name] = selector
    similar = get_close_matches(like, selectors, 1)
    used = [name for name in _queues_used_by(state, namespace) if name in selectors]
    selective = [name for name in sorted(selectors) if selectors[name].requirements]
    return list(dict.fromkeys([*similar, *used, *selective]))[:MAX_QUEUES_TRIED]


def _namespaces_of(about: Job | Collection[str]) -> Collection[str]:
    return [about.ref.namespace] if isinstance(about, Job) else about


def _queues_used_by(state: State, namespace: str) -> list[str]:
    """The ClusterQueues that the namespace's LocalQueues point at."""
    return [queue.spec.cluster_queue for queue in state.local_queues_by_namespace.get(namespace, [])]


def _queues_near(state: State, about: Job | Collection[str]) -> set[str]:
    """Every queue in a cohort tree that a job, a fix for it, or a new job in one of some namespaces could enter."""
    names: set[str] = set()
    for namespace in _namespaces_of(about):
        names.update(_queues_used_by(state, namespace))
    if isinstance(about, Job):
        names.add(about.queue)
        if about.cause == "local-queue-missing":
            names.update(open_queues(state, about.ref.namespace, about.local_queue))
        elif about.cause == "cluster-queue-missing":
            names.update(open_queues(state, about.ref.namespace, about.queue))
    return names | queues_in_same_trees(state, names)


def queues_in_same_trees(state: State, names: set[str]) -> set[str]:
    """Every ClusterQueue in the cohort tree of any of these. One that has no cohort is left out."""
    trees = trees_by_queue(state)
    return set().union(*{trees[name] for name in names if name in trees})


def trees_by_queue(state: State) -> dict[str, frozenset[str]]:
    """For each ClusterQueue that has a cohort, all the ClusterQueues in its cohort tree."""
    parents = {cohort.metadata.name: cohort.spec.parent_cohort for cohort in state.snapshot.items(api.COHORTS)}
    cohort_of = {queue.metadata.name: queue.spec.parent_cohort for queue in state.snapshot.items(api.CLUSTER_QUEUES)}
    root_of = _roots(set(cohort_of.values()), parents)
    by_root = defaultdict(list)
    for name, cohort in cohort_of.items():
        if cohort:
            by_root[root_of[cohort]].append(name)
    return {name: tree for tree in map(frozenset, by_root.values()) for name in tree}


def _roots(cohorts: Iterable[str], parents: dict[str, str]) -> dict[str, str]:
    """The root above each cohort, or one member of the cycle that it hangs from."""
    roots: dict[str, str] = {}
    for name in cohorts:
        passed: set[str] = set()
        while name not in roots and name not in passed:
            passed.add(name)
            name = parents.get(name) or name
        roots |= dict.fromkeys(passed, roots.get(name, name))
    return roots


def _matters_beyond_its_tree(state: State, workload: Workload) -> bool:
    """Whether a reservation matters outside its cohort tree: it takes nodes, or holds up every admission."""
    admission = workload.status.admission
    takes_nodes = admission is not None and any(pods.topology_assignment for pods in admission.pod_set_assignments)
    return takes_nodes or _holds_up_all(state, workload)


def _holds_up_all(state: State, workload: Workload) -> bool:
    """Whether every queue may have to wait for this Workload: for its pods to go, or to be ready."""
    status = workload.status
    return status.holds("Evicted") or (state.settings.blocks_admission and not status.holds("PodsReady"))
