"""A row for each node, with the jobs whose pods are on it."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from integrations.clock import Clock
from integrations.cluster import objects
from integrations.cluster.availability import state_of, unready_since
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into, amounts_of
from integrations.cluster.selectors import HOSTNAME
from integrations.kinds.family import Relative
from integrations.nodes.pod_jobs import jobs_by_pod, precedence, unmanaged_key
from integrations.report import Flavor, Job, Node, Occupant
from integrations.scheduler import ClusterKinds
from integrations.units import is_device
from integrations.yunikorn.api import FLAVOR as YUNIKORN

ZONE = "topology.kubernetes.io/zone"


class NodeRows:
    """Joins a snapshot's nodes and pods to a report's jobs and flavors."""

    def __init__(self, kinds: ClusterKinds, jobs: Sequence[Job], flavors: Sequence[Flavor], clock: Clock) -> None:
        self._snapshot = kinds.snapshot
        self._ownership = kinds.ownership
        self._clock = clock
        self._jobs_by_pod = jobs_by_pod(jobs)
        self._flavors = [flavor for flavor in flavors if flavor.name != YUNIKORN]
        self._of_yunikorn = {domain.name for flavor in flavors if flavor.name == YUNIKORN for domain in flavor.domains}
        levels = [ZONE, *(level for flavor in flavors for level in flavor.levels if level != HOSTNAME)]
        self._levels = list(dict.fromkeys(levels))

    def all(self) -> list[Node]:
        pods_by_node = defaultdict(list)
        for pod in self._snapshot.items(objects.PODS):
            if pod.spec.node_name and not pod.ended:
                pods_by_node[pod.spec.node_name].append(pod)
        nodes = sorted(self._snapshot.items(objects.NODES), key=lambda node: node.metadata.name)
        return [self._row(node, pods_by_node[node.metadata.name]) for node in nodes]

    def _row(self, node: objects.Node, pods: list[Pod]) -> Node:
        labels = node.metadata.labels
        flavors = [flavor.name for flavor in self._flavors if flavor.labels.items() <= labels.items()]
        if node.metadata.name in self._of_yunikorn:
            flavors.append(YUNIKORN)
        occupants, others = self._occupants(pods)
        return Node(
            name=node.metadata.name,
            state=state_of(node, self._clock),
            allocatable=_main_amounts(amounts_of(node.status.allocatable)),
            flavors=tuple(flavors),
            location={level: labels[level] for level in self._levels if level in labels},
            occupants=occupants,
            others=others,
            pods_known=self._snapshot.source(objects.PODS).known,
            is_cordoned=node.spec.unschedulable,
            unready_since=unready_since(node),
            taints=tuple(map(str, node.spec.taints)),
            shares_gpus=node.shares_gpus,
        )

    def _occupants(self, pods: list[Pod]) -> tuple[tuple[Occupant, ...], Amounts]:
        """The jobs on a node, and the sum of its other pods: those outside any queue that hold no device."""
        by_key: dict[str, Occupant] = {}
        others: Amounts = {}
        for pod in pods:
            amounts = _main_amounts(request_amounts(pod.spec))
            occupant = self._occupant(pod, amounts)
            if occupant is None:
                add_into(others, amounts)
                continue
            if earlier := by_key.get(occupant.key):
                occupant = replace(earlier, pods=earlier.pods + 1, amounts=add_into(amounts, earlier.amounts))
            by_key[occupant.key] = occupant
        return tuple(sorted(by_key.values(), key=lambda occupant: (occupant.ref, occupant.key))), others

    def _occupant(self, pod: Pod, amounts: Amounts) -> Occupant | None:
        meta = pod.metadata
        if jobs := self._jobs_by_pod.get((meta.namespace, meta.name)):
            job = min(jobs, key=precedence)
            return Occupant(key=job.key, ref=job.ref, amounts=amounts, queue=job.queue, workload=job.workload)
        is_placeholder = pod.spec.scheduler_name == "yunikorn" and bool(self._of_yunikorn)  # no row lists those
        if not (is_placeholder or pod.spec.resource_claims or any(map(is_device, amounts))):
            return None
        relative = self._ownership.by_uid.get(meta.uid)
        top = relative.top if relative else Relative("Pod", meta)
        return Occupant(key=unmanaged_key(top), ref=top.ref, amounts=amounts, is_queued=is_placeholder)


def _main_amounts(amounts: Amounts) -> Amounts:
    """Keeps the devices, CPU and memory that are not zero."""
    return {
        resource: amount
        for resource, amount in amounts.items()
        if amount and (resource in ("cpu", "memory") or is_device(resource))
    }
