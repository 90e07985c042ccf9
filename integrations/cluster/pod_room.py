"""What pods take from their nodes, and how many more would fit."""

from collections import defaultdict
from collections.abc import Iterable

from integrations.cluster.pods import Pod, request_amounts
from integrations.cluster.quantity import Amounts, add_into


def pod_usage(pods: Iterable[Pod]) -> dict[str, Amounts]:
    """What these pods take from each node, by the node's name."""
    usage: defaultdict[str, Amounts] = defaultdict(dict)
    for pod in pods:
        if pod.spec.node_name and not pod.ended:
            add_into(usage[pod.spec.node_name], {**request_amounts(pod.spec), "pods": 1})
    return usage


def pods_that_fit(free: Amounts, request: Amounts) -> int:
    """How many pods with this request fit in what is free, which must include a number of "pods"."""
    per_pod = {**request, "pods": 1}
    return max(0, min(free.get(name, 0) // amount for name, amount in per_pod.items() if amount > 0))
