"""Random set-ups, each with a trace that asks for more than it has."""

from dataclasses import dataclass

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import KUEUE, Json
from benchmarks.agreement.manifests import GPU
from benchmarks.agreement.suite import Case
from benchmarks.agreement.suites.replays.clock import Job
from benchmarks.agreement.suites.topology import LEVELS, draw_nodes
from benchmarks.agreement.trees import POOL, PRIORITIES, Tree

JOBS = 30
NIC = "example.com/nic"
_KINDS = ("quota", "quota", "quota", "topology", "usage")
_SIZES = ((1, 1), (1, 1), (1, 2), (2, 1), (1, 4), (2, 2), (3, 1), (3, 2), (2, 4), (1, 8))  # pods, and GPUs in each
_MOST_CPUS_FOR_A_GPU = 8


@dataclass(frozen=True)
class Scenario:
    case: Case
    kind: str
    objects: list[Json]
    jobs: list[Job]


class Site(Tree):
    """A tree of two to four queues, whose flavors have both GPUs and CPUs. It may have a second group, of NICs."""

    def __post_init__(self) -> None:
        rng = self.case.rng
        self.cpus_for_a_gpu = rng.choice([4, 6, 100])  # in its quotas
        self._add_plain_flavors((GPU, "cpu"), "gpu", rng.choice([1, 2, 2, 3]))
        if self.devices and rng.random() < 0.3:
            self._add_plain_flavors((NIC,), "nic", rng.choice([1, 2]))
        cohorts = self._add_cohorts()
        for index in range(rng.choice([2, 3, 3, 4])):
            self._add_queue(self.case.name(f"q{index}"), rng.choice(cohorts))
        # A cohort needs no object, and Kueue retries less often in one that has none.
        if len(cohorts) == 1 and "resourceGroups" not in self.spec_of("Cohort", cohorts[0]):
            self.objects = [item for item in self.objects if item["kind"] != "Cohort"]

    @property
    def gpu_flavors(self) -> list[str]:
        return self.groups[GPU, "cpu"]

    def gpus(self) -> int:
        """The nominal quota of all its queues and cohorts."""
        specs = [item["spec"] for item in self.objects if "resourceGroups" in item.get("spec", {})]
        return sum(quotas[GPU] for spec in specs for quotas in _nominal_quotas(spec["resourceGroups"][0]))

    def owns_enough(self, queue: str, totals: dict[str, int]) -> bool:
        """Whether a job would fit in the queue's nominal quota."""
        return all(
            any(
                all(totals.get(resource, 0) <= quota for resource, quota in quotas.items())
                for quotas in _nominal_quotas(group)
            )
            for group in self.spec_of("ClusterQueue", queue)["resourceGroups"]
        )

    def _add_plain_flavors(self, resources: tuple[str, ...], word: str, count: int) -> None:
        self.groups[resources] = [self.case.name(f"{word}{index}") for index in range(count)]
        self.objects += [manifests.flavor(name) for name in self.groups[resources]]

    def _resource_groups(self, most: int, has_parent: bool) -> list[Json]:
        groups = super()._resource_groups(most, has_parent)
        for flavor in groups[0]["flavors"]:
            gpu, cpu = flavor["resources"]
            gpu["nominalQuota"] += 1
            limits = {field: amount * self.cpus_for_a_gpu for field, amount in cpu.items() if field != "name"}
            cpu |= limits | {"nominalQuota": gpu["nominalQuota"] * self.cpus_for_a_gpu}
            if "lendingLimit" in cpu:
                cpu["lendingLimit"] = min(cpu["lendingLimit"], cpu["nominalQuota"])
        return groups


def _nominal_quotas(group: Json) -> list[dict[str, int]]:
    return [{each["name"]: each["nominalQuota"] for each in flavor["resources"]} for flavor in group["flavors"]]


def draw(case: Case, *, weighted: bool, by_usage: bool) -> Scenario:
    """The kind goes by the seed. Without `by_usage`, Kueue's configuration allows no case of usage-based order."""
    kind = _KINDS[case.seed % len(_KINDS)]
    if kind == "usage" and not by_usage:
        kind = "quota"
    site = Site(case, weighted=weighted, devices=kind != "topology")
    queues = {queue: queue for queue in site.queues}  # by namespace
    nodes = _add_topology(site) if kind == "topology" else []
    if kind == "usage":
        queues |= _add_teams(site)
    node_gpus = [int(node["status"]["allocatable"][GPU]) for node in nodes]
    return Scenario(case, kind, site.objects, _draw_jobs(site, queues, node_gpus))


def _add_topology(site: Site) -> list[Json]:
    """Puts every flavor on a topology, and returns the nodes."""
    name = site.case.name("topology")
    levels = [{"nodeLabel": key} for key in LEVELS]
    nodes = []
    for flavor in site.gpu_flavors:
        site.spec_of("ResourceFlavor", flavor).update(nodeLabels={POOL: flavor}, topologyName=name)
        nodes += draw_nodes(site.case, flavor)
    for node in nodes:
        node["status"]["allocatable"]["cpu"] = "1000"
    site.objects[:0] = [manifests.manifest(KUEUE, "Topology", name, spec={"levels": levels}), *nodes]
    return nodes


def _add_teams(site: Site) -> dict[str, str]:
    """Makes each queue order by usage, and gives it more namespaces. Returns the queue of each."""
    rng = site.case.rng
    queues = {}
    for queue in site.queues:
        site.spec_of("ClusterQueue", queue)["admissionScope"] = {"admissionMode": "UsageBasedAdmissionFairSharing"}
        for index in range(rng.randint(1, 2)):
            team = f"{queue}t{index}"
            entrance = manifests.local_queue(team, queue, fairSharing={"weight": rng.choice(["0.5", "1", "1", "2"])})
            site.objects += [manifests.namespace(team), entrance]
            queues[team] = queue
    return queues


def _draw_jobs(site: Site, queues: dict[str, str], node_gpus: list[int]) -> list[Job]:
    """Jobs that arrive in different seconds, and together ask for two to three times the GPUs that there are."""
    rng = site.case.rng
    appetites = [rng.choice([1, 2, 4]) for _ in queues]
    namespaces = rng.choices(list(queues), appetites, k=JOBS)
    sizes = [_draw_size(site, queues[namespace], max(node_gpus, default=8)) for namespace in namespaces]
    lengths = [rng.randint(300, 3600) for _ in namespaces]
    gpu_seconds = sum(pods * requests[GPU] * seconds for (pods, requests), seconds in zip(sizes, lengths, strict=True))
    gpus = min(site.gpus(), sum(node_gpus)) if node_gpus else site.gpus()
    span = int(gpu_seconds / gpus / rng.uniform(2, 3))
    arrivals = sorted(rng.sample(range(1, JOBS + span), JOBS))
    jobs = []
    for index, (pods, requests) in enumerate(sizes):
        job = Job(
            namespace=namespaces[index],
            name=f"job-{index:02}",
            submitted=arrivals[index],
            seconds=lengths[index],
            pods=pods,
            priority=rng.choice(PRIORITIES),
            requests=requests,
            topology_request=_draw_topology_request(site.case) if node_gpus else {},
        )
        jobs.append(job)
    return jobs


def _draw_size(site: Site, queue: str, largest_pod: int) -> tuple[int, dict[str, int]]:
    """A number of pods, and what each requests. Most fit the queue's own quota, so that few can never start."""
    rng = site.case.rng
    is_strict = site.spec_of("ClusterQueue", queue).get("queueingStrategy") == "StrictFIFO"
    may_need_to_borrow = not is_strict and rng.random() < 0.2
    for _ in range(20):
        pods, gpus = rng.choice([size for size in _SIZES if size[1] <= largest_pod])
        requests = {GPU: gpus, "cpu": gpus * rng.randint(1, _MOST_CPUS_FOR_A_GPU)}
        if (NIC,) in site.groups and rng.random() < 0.5:
            requests[NIC] = 1
        if may_need_to_borrow or site.owns_enough(queue, {name: pods * each for name, each in requests.items()}):
            return pods, requests
    return 1, {GPU: 1, "cpu": 1}


def _draw_topology_request(case: Case) -> Json:
    mode = case.rng.choice(["required", "required", "preferred", "unconstrained"])
    return {"unconstrained": True} if mode == "unconstrained" else {mode: case.rng.choice(LEVELS[:2])}
