"""What a Workload asks for once Kueue has applied defaults, overhead and transformations."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from integrations.cluster.objects import LIMIT_RANGES, RUNTIME_CLASSES, Limit
from integrations.cluster.pods import PodSpec, Resources, request_amounts, request_nanos
from integrations.cluster.quantity import NANO, Amounts, add_into, amounts_of, nanos_of, nanos_to_amount
from integrations.kueue.api import Admission, PodSet, TopologyRequest, Workload
from integrations.kueue.model.devices import DeviceCharge, Devices
from integrations.kueue.model.limit_ranges import first_violation, with_defaults
from integrations.kueue.releases import Trait
from integrations.kueue.state import State
from integrations.report import Blocker


@dataclass(frozen=True, eq=False)
class Demand:
    """A pod set, as the scheduler sees it."""

    name: str
    count: int
    min_count: int  # below `count` only with partial admission
    per_pod: Amounts  # against quota
    on_node: Amounts  # against a node: before exclusions and transformations
    spec: PodSpec
    topology: TopologyRequest
    devices: DeviceCharge = field(default_factory=DeviceCharge)  # the part of `per_pod` that comes from DRA
    pinned: dict[str, str] = field(default_factory=dict)  # the flavor that each resource must keep, as a job grows

    @property
    def from_devices(self) -> frozenset[str]:
        """The extended resources in `on_node` that a DeviceClass supplies, so that no node need list them."""
        return frozenset(self.devices.extended)

    def total(self, count: int | None = None) -> Amounts:
        """The quota that all of its pods need, or `count` of them."""
        return add_into({}, self.per_pod, self.count if count is None else count)


class Member(NamedTuple):
    """A pod set, with the number of its pods that the scheduler is trying to admit."""

    demand: Demand
    pods: int


@dataclass(frozen=True, eq=False)
class Shape:
    """All that a Workload asks for. Equal Workloads share one, so its identity is a key for memos."""

    demands: tuple[Demand, ...]
    total: Amounts
    fault: dict[str, Any] | None = None  # why Kueue's validation refuses it
    from_status: bool = False  # Kueue's own totals differed from ours, and are used
    devices_uncertain: bool = False  # Kueue may count its devices otherwise, or refuse them
    grows_to: "Shape | None" = None  # if this is only the growth of an elastic job: the whole job

    @cached_property
    def pods(self) -> int:
        return sum(demand.count for demand in self.demands)

    @cached_property
    def counts(self) -> tuple[int, ...]:
        return tuple(demand.count for demand in self.demands)

    @cached_property
    def optional_pods(self) -> int:
        """How many partial admission may leave out."""
        return sum(demand.count - demand.min_count for demand in self.demands)

    @cached_property
    def uses_claims(self) -> bool:
        return any(demand.spec.resource_claims for demand in self.demands)

    @cached_property
    def size_facts(self) -> dict[str, Any]:
        """A blocker's facts about a size that is not simply what the containers ask for. Empty for most jobs."""
        least = sum(demand.min_count for demand in self.demands)
        facts = {
            "min_pods": least if least < self.pods else 0,
            "pod_level": sorted({name for demand in self.demands for name in demand.spec.resources.requests}),
            "claimed": sorted({name for demand in self.demands for name in demand.devices.amounts}),
        }
        return {name: fact for name, fact in facts.items() if fact}

    @cached_property
    def device_refusal(self) -> Blocker | None:
        """Why Kueue does not queue a Workload with these claims on devices."""
        return next(filter(None, (demand.devices.refusal for demand in self.demands)), None)


class Requests:
    """Works out what each Workload asks for, once for all the Workloads that are alike."""

    def __init__(self, state: State) -> None:
        self._snapshot = state.snapshot
        self._settings = state.settings
        self._limits: defaultdict[str, list[Limit]] = defaultdict(list)  # by namespace
        for _, limit_range in sorted(state.snapshot.source(LIMIT_RANGES).items.items()):
            self._limits[limit_range.metadata.namespace] += limit_range.spec.limits
        self._devices = Devices(state.snapshot, state.settings)
        self._growths: dict[tuple[Shape, bytes], Shape] = {}
        self._by_content: dict[tuple[str, bytes], Shape] = {}
        # Equal pod sets are nearly always one object, so most Workloads are looked up by its id.
        self._by_id: dict[int, Shape] = {}
        self._pinned: list[tuple[PodSet, ...]] = []  # those objects, so that no other can take their ids

    def shape(self, workload: Workload) -> Shape:
        """What a Workload asks for. Where its pod sets alone decide that, it is looked up by their identity."""
        status = workload.status
        if status.reclaimable_pods or status.resource_requests or workload.metadata.namespace in self._limits:
            return self._shape_by_content(workload)
        pod_sets = workload.spec.pod_sets
        shape = self._by_id.get(id(pod_sets))
        if shape is None:
            shape = self._shape_by_content(workload)
            if not shape.uses_claims:  # claim templates belong to a namespace
                self._by_id[id(pod_sets)] = shape
                self._pinned.append(pod_sets)
        return shape

    def growth(self, workload: Workload, replaced: Workload, admission: Admission) -> Shape:
        """What an elastic job's new slice asks for: the pods that the admitted slice lacks, on the same flavors."""
        whole = self.shape(workload)
        needed = {pod_set.name: replaced.pods_needed(pod_set) for pod_set in replaced.spec.pod_sets}
        held = {}
        flavors = {}
        for assigned in admission.pod_set_assignments:
            pods = needed.get(assigned.name, 0)
            held[assigned.name] = pods if assigned.count is None else min(pods, assigned.count)
            flavors[assigned.name] = assigned.flavors
        key = (whole, _as_key((held, flavors)))
        if key not in self._growths:
            self._growths[key] = _growth(whole, held, flavors)
        return self._growths[key]

    def _shape_by_content(self, workload: Workload) -> Shape:
        """Look up or make the shape, by everything in the Workload and its namespace that it depends on."""
        namespace = workload.metadata.namespace
        status = workload.status
        content = _as_key((workload.spec.pod_sets, status.reclaimable_pods, status.resource_requests))
        uses_claims = any(pod_set.template.spec.resource_claims for pod_set in workload.spec.pod_sets)
        key = (namespace if uses_claims or namespace in self._limits else "", content)
        if key not in self._by_content:
            self._by_content[key] = self._new_shape(workload, self._limits.get(namespace, []))
        return self._by_content[key]

    def _new_shape(self, workload: Workload, limits: list[Limit]) -> Shape:
        """Work out what each pod set asks for, under these limits of the namespace's LimitRanges."""
        reported = {request.name: amounts_of(request.resources) for request in workload.status.resource_requests}
        demands = []
        total: Amounts = {}
        fault = None
        from_status = False
        resolved = self._devices.resolves(workload)
        for pod_set in workload.spec.pod_sets:
            spec = self._adjusted_spec(pod_set, limits)
            count = workload.pods_needed(pod_set)
            devices = self._devices.charge(workload.metadata.namespace, spec, resolved=resolved)
            per_pod = self._quota_request(spec, devices)
            if corrected := _corrected_by_status(per_pod, count, reported.get(pod_set.name, {})):
                per_pod = corrected
                from_status = True
            demands.append(
                Demand(
                    name=pod_set.name,
                    count=count,
                    min_count=self._min_count(pod_set, count),
                    per_pod=per_pod,
                    on_node=request_amounts(spec),
                    spec=spec,
                    topology=pod_set.topology_request,
                    devices=devices,
                )
            )
            add_into(total, per_pod, count)
            fault = fault or first_violation(spec, limits)
        # Once Kueue has written totals, it has accepted the devices and counted them.
        uncertain = not reported and any(demand.devices.uncertain for demand in demands)
        return Shape(tuple(demands), total, fault=fault, from_status=from_status, devices_uncertain=uncertain)

    def _min_count(self, pod_set: PodSet, count: int) -> int:
        if pod_set.min_count and self._settings.gate("PartialAdmission"):
            return min(count, pod_set.min_count)
        return count

    def _adjusted_spec(self, pod_set: PodSet, limits: list[Limit]) -> PodSpec:
        """Add the RuntimeClass's overhead and the LimitRanges' defaults (Kueue's `AdjustResources`)."""
        spec = pod_set.template.spec
        runtime_class = self._snapshot.get(RUNTIME_CLASSES, spec.runtime_class_name)
        if runtime_class and not spec.overhead:
            spec = replace(spec, overhead=runtime_class.overhead.pod_fixed)
        if not self._settings.has(Trait.POD_LEVEL_LIMITS):
            counted = spec.resources.requests if self._settings.has(Trait.POD_LEVEL_REQUESTS) else {}
            return replace(with_defaults(spec, limits), resources=Resources(requests=counted))
        return with_defaults(spec, limits)

    def _quota_request(self, spec: PodSpec, devices: DeviceCharge) -> Amounts:
        """What one pod counts for against quota. Exclusions and transformations do not apply to its devices."""
        config = self._settings.config.resources
        excluded = config.exclude_resource_prefixes
        inputs = {name: nanos for name, nanos in request_nanos(spec).items() if not name.startswith(excluded)}
        transformed = self._transformed(inputs)
        kept = {name: nanos for name, nanos in transformed.items() if name not in devices.replaced}
        return add_into({name: nanos_to_amount(name, nanos) for name, nanos in kept.items()}, devices.amounts)

    def _transformed(self, inputs: dict[str, int]) -> dict[str, int]:
        """Apply the resource transformations. Everything here is in nano-units."""
        if not self._settings.gate("ConfigurableResourceTransformations"):
            return inputs
        retained = dict(inputs)
        outputs: dict[str, int] = {}
        for rule in self._settings.config.resources.transformations:
            if rule.input not in inputs:
                continue
            scale = inputs[rule.input] * inputs.get(rule.multiply_by, NANO)
            add_into(outputs, {name: scale * factor // NANO**2 for name, factor in nanos_of(rule.outputs).items()})
            if rule.strategy == "Replace":
                retained.pop(rule.input, None)
            elif not self._settings.has(Trait.RETAINS_UNMULTIPLIED):
                retained[rule.input] = scale // NANO
        return add_into(retained, {name: max(0, nanos) for name, nanos in outputs.items()})


def _as_key(value: object) -> bytes:
    """Bytes that are equal for equal records."""
    try:
        return msgspec.msgpack.encode(value)
    except (OverflowError, UnicodeEncodeError):  # a number or text that only a hand-written manifest can hold
        return ascii(value).encode()


def _growth(whole: Shape, held: dict[str, int], flavors: dict[str, dict[str, str]]) -> Shape:
    """The shape less the pods that have quota already. Those and their flavors are given by pod set."""
    pinned = tuple(dataclasses.replace(demand, pinned=flavors.get(demand.name, {})) for demand in whole.demands)
    demands = []
    total: Amounts = {}
    for demand in pinned:
        more = max(0, demand.count - held.get(demand.name, 0))
        demands.append(dataclasses.replace(demand, count=more, min_count=more))
        add_into(total, demand.per_pod, more)
    grows_to = dataclasses.replace(whole, demands=pinned)
    return dataclasses.replace(whole, demands=tuple(demands), total=total, grows_to=grows_to)


def _corrected_by_status(per_pod: Amounts, count: int, reported: Amounts) -> Amounts | None:
    """One pod's part of the totals in the Workload's status, if they differ from ours and divide evenly.

    Kueue's totals also reflect what drivers publish about devices, and a configuration that we may not see as it
    was loaded.
    """
    totals = {name: amount for name, amount in reported.items() if name != "pods"}
    if not totals or not count or totals == add_into({}, per_pod, count):
        return None
    if any(amount % count for amount in totals.values()):
        return None
    return {name: amount // count for name, amount in totals.items()}
