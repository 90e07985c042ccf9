"""What a job asks for, in the form in which history stores it, and as it is made up from bare amounts."""

from math import gcd

import msgspec
from msgspec.structs import replace

from integrations.cluster.pods import Affinity, Container, PodSpec, Resources
from integrations.cluster.quantity import Amounts, Quantity, to_quantity
from integrations.cluster.selectors import Toleration
from integrations.kueue.api import PodSet, PodSetTemplate
from integrations.units import is_device

_EVERY_TAINT = (Toleration(operator="Exists"),)


def encode_shape(pod_sets: tuple[PodSet, ...]) -> bytes:
    """All in the pod sets that bears on admission. Jobs that differ only in anything else give the same bytes."""
    trimmed = [replace(pod_set, template=PodSetTemplate(_trimmed(pod_set.template.spec))) for pod_set in pod_sets]
    return msgspec.json.encode(trimmed, order="sorted")


def decode_shape(data: bytes) -> tuple[PodSet, ...]:
    return msgspec.json.decode(data, type=tuple[PodSet, ...])


def _trimmed(spec: PodSpec) -> PodSpec:
    return PodSpec(
        containers=tuple(map(_unnamed, spec.containers)),
        init_containers=tuple(map(_unnamed, spec.init_containers)),
        resources=spec.resources,
        overhead=spec.overhead,
        resource_claims=spec.resource_claims,
        runtime_class_name=spec.runtime_class_name,
        node_selector=spec.node_selector,
        affinity=Affinity(node_affinity=spec.affinity.node_affinity),
        tolerations=spec.tolerations,
    )


def _unnamed(container: Container) -> Container:
    return Container(resources=container.resources, restart_policy=container.restart_policy)


def plain_pod_sets(pods: int, per_pod: Amounts, *, tolerant: bool = True) -> tuple[PodSet, ...]:
    """One set of equal pods, which tolerate every taint or none."""
    requests: dict[str, Quantity] = {name: to_quantity(name, amount) for name, amount in per_pod.items() if amount}
    spec = PodSpec(
        containers=(Container(resources=Resources(requests=requests)),),
        tolerations=_EVERY_TAINT if tolerant else (),
    )
    return (PodSet(count=pods, template=PodSetTemplate(spec)),)


def pod_sets_of_totals(totals: Amounts, held_pods: int = 0) -> tuple[PodSet, ...]:
    """Pods that add up to the totals. `held_pods` is their number, if the job's queue has a quota of pods.

    Otherwise a job with devices is cut as finely as it divides, since one huge pod would fit on no node.
    """
    amounts = {name: amount for name, amount in totals.items() if amount > 0 and name != "pods"}
    most_pods = gcd(*amounts.values())
    pods = most_pods if any(map(is_device, amounts)) else 1
    if held_pods and most_pods % held_pods == 0:
        pods = held_pods
    return plain_pod_sets(pods, {name: amount // pods for name, amount in amounts.items()})
