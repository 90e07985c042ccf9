"""Pods that are on their way to a node: nothing holds them, and the scheduler has yet to bind them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from heapq import heapify, heappop, heappush

import msgspec
from msgspec.structs import replace

from integrations.cluster.objects import Node
from integrations.cluster.pod_room import pods_that_fit
from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into
from integrations.cluster.selectors import untolerated


def bind_arrivals(pods: Iterable[Pod], nodes: Mapping[str, Node], free: dict[str, Amounts]) -> dict[str, Pod]:
    """Takes room from `free` for each pod that is on its way and fits. Gives those as if bound, by UID.

    Each goes to the freest node, as kube-scheduler's default scoring would have it.
    """
    alike: defaultdict[bytes, list[Pod]] = defaultdict(list)
    for pod in filter(_is_on_its_way, pods):
        spec = pod.spec
        needs = request_amounts(spec), spec.node_selector, spec.required_terms, spec.tolerations
        alike[msgspec.json.encode(needs)].append(pod)
    return {pod.metadata.uid: pod for group in alike.values() for pod in _spread(group, nodes, free)}


def _is_on_its_way(pod: Pod) -> bool:
    spec = pod.spec
    if spec.node_name or spec.scheduling_gates or spec.scheduler_name or pod.ended or pod.metadata.deletion_timestamp:
        return False
    refused = pod.status.condition("PodScheduled", "False")
    return refused is None or refused.reason == "SchedulingGated"  # which stays for a moment after the gate has gone


def _spread(pods: list[Pod], nodes: Mapping[str, Node], free: dict[str, Amounts]) -> Iterator[Pod]:
    """Binds alike pods one by one, for as long as a node has room."""
    spec = pods[0].spec
    request = request_amounts(spec)
    places = [
        (-pods_that_fit(free[name], request), name)
        for name, node in nodes.items()
        if spec.selects(name, node.metadata.labels) and not untolerated(node.spec.taints, spec.tolerations)
    ]
    heapify(places)
    for pod in pods:
        if not places or not places[0][0]:
            return
        minus_room, name = heappop(places)
        add_into(free[name], {**request, "pods": 1}, -1)
        heappush(places, (minus_room + 1, name))
        yield replace(pod, spec=replace(pod.spec, node_name=name))
