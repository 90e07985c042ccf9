"""What a Workload asks for once Kueue has applied defaults, overhead and transformations."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import msgspec
from msgspec.structs import replace

from integrations.cluster.objects import LIMIT_RANGES, RUNTIME_CLASSES, Limit
from integrations.cluster.pods import Container, PodSpec, Resources, request_amounts, request_nanos
from integrations.cluster.quantity import NANO, Amounts, Quantity, add_into, amounts_of, nanos_of, nanos_to_amount
from integrations.kueue.api import PodSet, TopologyRequest, Workload
from integrations.kueue.state import State


@dataclass(frozen=True, eq=False)
class Demand:
    """A pod set, as the scheduler sees it."""

    name: str
    count: int
    min_count: int
    per_pod: Amounts  # against quota
    on_node: Amounts  # against a node: before exclusions and transformations
    spec: PodSpec
    topology: TopologyRequest

    def total(self, count: int | None = None) -> Amounts:
        return add_into({}, self.per_pod, self.count if count is None else count)


@dataclass(frozen=True, eq=False)
class Shape:
    """A Workload's demands. Equal Workloads share one, so its identity is a key for memos."""

    demands: tuple[Demand, ...]
    total: Amounts
    fault: dict[str, Any] | None = None  # why Kueue's validation refuses it
    from_status: bool = False  # Kueue's own totals differed from ours, and are used

    @cached_property
    def pods(self) -> int:
        return sum(demand.count for demand in self.demands)

    @cached_property
    def uses_claims(self) -> bool:
        return any(demand.spec.resource_claims for demand in self.demands)


class Requests:
    def __init__(self, state: State) -> None:
        self._snapshot, self._settings = state.snapshot, state.settings
        self._limits: defaultdict[str, list[Limit]] = defaultdict(list)
        for _, limit_range in sorted(state.snapshot.source(LIMIT_RANGES).items.items()):
            self._limits[limit_range.metadata.namespace] += limit_range.spec.limits
        self._shapes: dict[tuple[str, bytes], Shape] = {}
        # Equal pod sets are nearly always one object. It is kept here, so that no other can take its id.
        self._by_identity: dict[int, tuple[Shape, object]] = {}

    def shape(self, workload: Workload) -> Shape:
        status, pod_sets = workload.status, workload.spec.pod_sets
        if status.reclaimable_pods or status.resource_requests or workload.metadata.namespace in self._limits:
            return self._by_content(workload)
        found = self._by_identity.get(id(pod_sets))
        if found is None:
            found = self._by_identity[id(pod_sets)] = self._by_content(workload), pod_sets
        return found[0]

    def _by_content(self, workload: Workload) -> Shape:
        namespace, status = workload.metadata.namespace, workload.status
        content = msgspec.msgpack.encode((workload.spec.pod_sets, status.reclaimable_pods, status.resource_requests))
        key = namespace if namespace in self._limits else "", content
        if key not in self._shapes:
            self._shapes[key] = self._shape(workload, self._limits.get(namespace, []))
        return self._shapes[key]

    def _shape(self, workload: Workload, limits: list[Limit]) -> Shape:
        reported = {each.name: amounts_of(each.resources) for each in workload.status.resource_requests}
        demands, fault, from_status = [], None, False
        for pod_set in workload.spec.pod_sets:
            spec, count = self._adjusted(pod_set, limits), workload.pods_needed(pod_set)
            per_pod = self._quota_request(spec)
            # Kueue's totals also reflect device claims and a configuration that we may not see as it was loaded.
            theirs = {name: amount for name, amount in reported.get(pod_set.name, {}).items() if name != "pods"}
            if (
                theirs
                and count
                and theirs != add_into({}, per_pod, count)
                and not any(n % count for n in theirs.values())
            ):
                per_pod, from_status = {name: amount // count for name, amount in theirs.items()}, True
            partial = pod_set.min_count is not None and self._settings.gate("PartialAdmission")
            least = min(count, pod_set.min_count or count) if partial else count
            demands.append(
                Demand(pod_set.name, count, least, per_pod, request_amounts(spec), spec, pod_set.topology_request)
            )
            fault = fault or _fault(spec, limits)
        total: Amounts = {}
        for demand in demands:
            add_into(total, demand.per_pod, demand.count)
        return Shape(tuple(demands), total, fault, from_status)

    def _adjusted(self, pod_set: PodSet, limits: list[Limit]) -> PodSpec:
        spec = pod_set.template.spec
        runtime = self._snapshot.get(RUNTIME_CLASSES, spec.runtime_class_name)
        own = [limit for limit in limits if limit.type == "Container"]

        def adjusted(container: Container) -> Container:
            return replace(container, resources=_defaulted(container.resources, own))

        pod_level = spec.resources
        if pod_level.requests or pod_level.limits:
            pod_level = _defaulted(pod_level, [limit for limit in limits if limit.type == "Pod"])
        return replace(
            spec,
            overhead=spec.overhead or (runtime.overhead.pod_fixed if runtime else {}),
            containers=tuple(map(adjusted, spec.containers)),
            init_containers=tuple(map(adjusted, spec.init_containers)),
            resources=pod_level,
        )

    def _quota_request(self, spec: PodSpec) -> Amounts:
        config = self._settings.config.resources
        given = {
            name: n for name, n in request_nanos(spec).items() if not name.startswith(config.exclude_resource_prefixes)
        }
        result = dict(given)
        rules = config.transformations if self._settings.gate("ConfigurableResourceTransformations") else ()
        made: dict[str, int] = {}
        for rule in rules:
            if rule.input in given:
                scale = given[rule.input] * given.get(rule.multiply_by, NANO)
                add_into(made, {name: scale * factor // NANO**2 for name, factor in nanos_of(rule.outputs).items()})
                if rule.strategy == "Replace":
                    result.pop(rule.input, None)
        add_into(result, {name: max(0, nanos) for name, nanos in made.items()})
        return {name: nanos_to_amount(name, nanos) for name, nanos in result.items()}


def _defaulted(resources: Resources, limits: list[Limit]) -> Resources:
    """A LimitRange's defaultRequest comes before the container's own limit, unlike in the API server."""
    caps: dict[str, Quantity] = dict(resources.limits)
    requests: dict[str, Quantity] = dict(resources.requests)
    for limit in limits:
        caps, requests = {**limit.default, **caps}, {**limit.default_request, **requests}
    return Resources({**caps, **requests}, caps)


def _fault(spec: PodSpec, limits: list[Limit]) -> dict[str, Any] | None:
    containers = [(f"container {each.name}", each.resources) for each in (*spec.init_containers, *spec.containers)]
    tests: list[tuple[str, str, Amounts, Amounts]] = []  # part, rule, what it asks, the bounds
    for limit in limits:
        if limit.type == "Container":
            for part, resources in containers:
                asked, capped = amounts_of(resources.requests), amounts_of(resources.limits)
                tests.append(
                    (
                        part,
                        "max",
                        {name: max(n, capped.get(name, 0)) for name, n in asked.items()},
                        amounts_of(limit.max),
                    )
                )
                tests.append((part, "min", asked, amounts_of(limit.min)))
        elif limit.type == "Pod":
            tests += [("pod", rule, request_amounts(spec), amounts_of(getattr(limit, rule))) for rule in ("max", "min")]
    for part, resources in (*containers, ("pod", spec.resources)):
        tests.append((part, "limit", amounts_of(resources.requests), amounts_of(resources.limits)))
    for part, rule, asked, bounds in tests:
        for name in sorted(asked.keys() & bounds.keys()):
            if asked[name] < bounds[name] if rule == "min" else asked[name] > bounds[name]:
                return {"part": part, "rule": rule, "resource": name, "amount": asked[name], "bound": bounds[name]}
    return None
