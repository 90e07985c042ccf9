"""Random cohort trees, and random Workloads for their queues."""

from dataclasses import dataclass, field

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import Json
from benchmarks.agreement.manifests import GPU
from benchmarks.agreement.suite import Case

PRIORITIES = (0, 0, 10, 50, 100)
POOL = "example.com/pool"  # the node label that tells flavors apart
SPOT = {"key": "example.com/spot", "value": "true", "effect": "NoSchedule"}
_WEIGHTS = ("0.5", "1", "1", "2", "3")


@dataclass
class Tree:
    """One to four queues, with random quotas, limits and policies. Each has a namespace of the same name."""

    case: Case
    weighted: bool = False  # for fair sharing
    devices: bool = True  # whether it may have a second resource group
    preempts: bool = True  # whether its queues may
    resource: str = "cpu"  # of its first resource group. `workload` needs this to be cpu
    most_quota: int = 8  # of a queue
    objects: list[Json] = field(default_factory=list)
    queues: list[str] = field(default_factory=list)
    groups: dict[tuple[str, ...], list[str]] = field(default_factory=dict)  # the flavors for each set of resources

    def __post_init__(self) -> None:
        rng = self.case.rng
        self._add_flavors((self.resource,), "cpu")
        if self.devices and rng.random() < 0.4:
            self._add_flavors((GPU, "example.com/nic")[: rng.randint(1, 2)], "gpu")
        queue_count = rng.choice([2, 3, 3, 4, 4] if self.weighted else [1, 2, 2, 3, 3, 4])
        cohorts = self._add_cohorts() if queue_count > 1 else []
        for index in range(queue_count):
            self._add_queue(self.case.name(f"q{index}"), rng.choice(cohorts) if cohorts else "")

    def spec_of(self, kind: str, name: str) -> Json:
        """The spec of one of its objects, which may be changed until they are created."""
        [item] = [item for item in self.objects if item["kind"] == kind and item["metadata"]["name"] == name]
        spec: Json = item["spec"]
        return spec

    def workload(self, name: str, queue: str, priority: int, largest: int = 3) -> Json:
        """A Workload of one to three pod sets, whose pods ask for at most `largest` of each resource."""
        rng = self.case.rng
        pod_sets = [self._pod_set(f"set{index}", largest) for index in range(rng.choice([1, 1, 1, 2, 2, 3]))]
        if rng.random() < 0.15:
            pod_sets[0] |= {"count": rng.randint(3, 6), "minCount": rng.randint(1, 2)}
        return manifests.workload(queue, name, pod_sets, priority)

    def backlog(self, fewest: int, most: int) -> list[Json]:
        """Workloads for random queues, of which the first gets more than its share, and so tends to borrow."""
        rng = self.case.rng
        queues = [self.queues[0], *self.queues]
        count = rng.randint(fewest, most)
        return [self.workload(f"w{index}", rng.choice(queues), rng.choice(PRIORITIES), 2) for index in range(count)]

    def _pod_set(self, name: str, largest: int) -> Json:
        rng = self.case.rng
        requests = {"cpu": rng.randint(1, largest)}
        for resources in list(self.groups)[1:]:
            if rng.random() < 0.6:
                requests |= {resource: rng.randint(1, largest) for resource in resources}
        spec: Json = {}
        if rng.random() < 0.7:
            spec["tolerations"] = [SPOT]
        if rng.random() < 0.15:
            spec["nodeSelector"] = {f"{POOL}-cpu": rng.choice(self.groups["cpu",])}
        return manifests.pod_set(name, rng.choice([1, 1, 2]), manifests.pod_template(requests, **spec))

    def _add_flavors(self, resources: tuple[str, ...], word: str) -> None:
        rng = self.case.rng
        names = [self.case.name(f"{word}{index}") for index in range(rng.choice([1, 1, 2, 2, 3]))]
        self.groups[resources] = names
        for name in names:
            taints = [SPOT] if len(names) > 1 and rng.random() < 0.2 else []
            self.objects.append(manifests.flavor(name, nodeLabels={f"{POOL}-{word}": name}, nodeTaints=taints))

    def _add_cohorts(self) -> list[str]:
        """A root, with up to two cohorts below it. Some have quota and limits of their own."""
        rng = self.case.rng
        names = [self.case.name(f"c{index}") for index in range(rng.choice([1, 1, 2, 3]))]
        for index, name in enumerate(names):
            spec = self._weight()
            if index:
                spec["parentName"] = rng.choice(names[:index])
            if rng.random() < 0.4:
                spec["resourceGroups"] = self._resource_groups(most=3, has_parent=index > 0)
            self.objects.append(manifests.cohort(name, **spec))
        return names

    def _add_queue(self, name: str, cohort: str) -> None:
        rng = self.case.rng
        spec = self._weight() | {"flavorFungibility": self._fungibility()}
        if self.preempts:
            spec["preemption"] = self._preemption()
        if cohort:
            spec["cohortName"] = cohort
        if rng.random() < 0.15:
            spec["queueingStrategy"] = "StrictFIFO"
        groups = self._resource_groups(self.most_quota, has_parent=bool(cohort))
        queue = manifests.cluster_queue(name, groups, **spec)
        self.objects += [manifests.namespace(name), queue, manifests.local_queue(name, name)]
        self.queues.append(name)

    def _resource_groups(self, most: int, has_parent: bool) -> list[Json]:
        groups = []
        for resources, flavors in self.groups.items():
            order = self.case.rng.sample(flavors, len(flavors))
            quotas = {name: {resource: self._quota(most, has_parent) for resource in resources} for name in order}
            groups.append(manifests.resource_group(quotas))
        return groups

    def _quota(self, most: int, has_parent: bool) -> Json:
        rng = self.case.rng
        nominal = rng.randint(0 if has_parent else most // 2, most)
        quota = {"nominalQuota": nominal}
        if has_parent and rng.random() < 0.25:
            quota["borrowingLimit"] = rng.randint(0, 5)
        if has_parent and rng.random() < 0.2:
            quota["lendingLimit"] = rng.randint(0, nominal)
        return quota

    def _preemption(self) -> Json:
        rng = self.case.rng
        policies: Json = {
            "withinClusterQueue": rng.choice(["Never", "LowerPriority", "LowerPriority", "LowerOrNewerEqualPriority"]),
            "reclaimWithinCohort": rng.choice(["Never", "LowerPriority", "Any", "Any"]),
        }
        if policies["reclaimWithinCohort"] != "Never" and not self.weighted and rng.random() < 0.4:
            policies["borrowWithinCohort"] = {"policy": "LowerPriority"}
            if rng.random() < 0.5:
                policies["borrowWithinCohort"]["maxPriorityThreshold"] = rng.choice(PRIORITIES)
        return policies

    def _fungibility(self) -> Json:
        rng = self.case.rng
        choices = ["MayStopSearch", "TryNextFlavor"]
        policies = {"whenCanBorrow": rng.choice(choices), "whenCanPreempt": rng.choice(choices)}
        if set(policies.values()) == {"TryNextFlavor"} and rng.random() < 0.6:
            policies["preference"] = rng.choice(["BorrowingOverPreemption", "PreemptionOverBorrowing"])
        return policies

    def _weight(self) -> Json:
        return {"fairSharing": {"weight": self.case.rng.choice(_WEIGHTS)}} if self.weighted else {}
