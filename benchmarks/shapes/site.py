"""A cluster that is built up from racks of nodes, teams, and jobs of several pods."""

import random
from collections import Counter
from dataclasses import dataclass, field
from datetime import UTC, datetime

from benchmarks import objects
from benchmarks.cluster import Store, path_of
from benchmarks.objects import FLAVOR, GPU, BatchJob, Json
from dashboard.demo.builder import Builder
from integrations.cluster.objects import NAMESPACES, NODES
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import labels
from integrations.kueue.api import CLUSTER_QUEUES, COHORTS, LOCAL_QUEUES, TOPOLOGIES

NODES_PER_RACK = 10
RACKS_PER_BLOCK = 10
_FAIR_SHARING = {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}


@dataclass
class Gang(BatchJob):
    """A Job of several pods. `gpus` and `millicores` are those of each."""

    count: int = 1
    priority: int = 0
    topology: Json = field(default_factory=dict)  # its Workload's request, such as {"required": "rack"}
    hosts: tuple[str, ...] = ()  # one for each pod, once it runs
    is_placed: bool = False  # Kueue chose those hosts

    def __post_init__(self) -> None:
        self.node = self.hosts[0] if self.hosts else ""

    def job(self) -> Json:
        job = super().job()
        job["spec"] |= {"parallelism": self.count, "completions": self.count}
        return job

    def workload(self) -> Json:
        workload = super().workload()
        workload["spec"]["priority"] = self.priority
        [pod_set] = workload["spec"]["podSets"]
        pod_set["count"] = self.count
        pod_set["topologyRequest"] |= self.topology
        if self.hosts:
            [assigned] = workload["status"]["admission"]["podSetAssignments"]
            assigned["count"] = self.count
            assigned["resourceUsage"] = {"cpu": f"{self.count * self.millicores}m", GPU: str(self.count * self.gpus)}
            if self.is_placed:
                domains = [{"values": [host], "count": pods} for host, pods in Counter(self.hosts).items()]
                assigned["topologyAssignment"] = {"levels": [HOSTNAME], "domains": domains}
        return workload

    def pods(self) -> list[Json]:
        pods = [self._pod(f"{self.name}-{index}", host) for index, host in enumerate(self.hosts)]
        if self.is_placed:
            for pod in pods:
                pod["metadata"]["labels"][labels.TOPOLOGY_POD] = "true"
        return pods


class Site(Store):
    def __init__(self, *, has_topology: bool, shares_fairly: bool) -> None:
        self.random = random.Random(0)
        self._has_topology = has_topology
        config: Json = {"fairSharing": _FAIR_SHARING} if shares_fairly else {}
        self._builder = builder = Builder(datetime.now(UTC), **config)
        self._long_ago = builder.ago(60 * 24)
        if has_topology:
            builder.add(
                TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": key} for key in ("block", "rack", HOSTNAME)]}
            )
        builder.flavor(FLAVOR, nodeLabels=objects.NODE_LABELS, **({"topologyName": "racks"} if has_topology else {}))
        super().__init__(builder)

    def add_nodes(self, count: int) -> list[str]:
        """Adds nodes of 8 GPUs and 96 CPUs, rack by rack, and gives their names."""
        names = [f"gpu-{number:05}" for number in range(count)]
        for number, name in enumerate(names):
            rack = number // NODES_PER_RACK
            node = objects.node(name, self._long_ago)
            node["metadata"]["labels"] |= {"rack": f"rack-{rack}", "block": f"block-{rack // RACKS_PER_BLOCK}"}
            self.put(path_of(NODES), node)
        return names

    def add_cohort(self, name: str, parent: str = "") -> None:
        spec = {"parentName": parent} if parent else {}
        cohort = objects.finished_object("Cohort", objects.KUEUE, {"name": name}, self._long_ago, spec=spec, status={})
        self.put(path_of(COHORTS), cohort)

    def add_team(self, name: str, cohort: str, gpus: int, **spec: object) -> None:
        """Adds a namespace and its queues, with quota for more CPUs than its GPUs' nodes have."""
        queue = objects.cluster_queue(name, cohort, gpus, self._long_ago)
        queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = str(24 * gpus)
        queue["spec"] |= spec
        self.put(path_of(CLUSTER_QUEUES), queue)
        self.put(path_of(NAMESPACES), objects.namespace(name, self._long_ago))
        self.put(path_of(LOCAL_QUEUES), objects.local_queue(name, gpus, self._long_ago))
        self.teams[name] = []

    def add_running(self, team: str, hosts: list[str], gpus: int, millicores: int, priority: int = 0) -> None:
        created = self._builder.ago(self.random.uniform(300, 600))
        job = Gang(team, self._next_name(team), gpus, millicores, created, count=len(hosts), hosts=tuple(hosts))
        job.priority = priority
        job.is_placed = self._has_topology
        self._add(job)

    def add_waiting(
        self, team: str, pods: int, gpus: int, millicores: int, topology: Json | None = None, priority: int = 0
    ) -> Gang:
        created = self._builder.ago(self.random.uniform(10, 240))
        job = Gang(team, self._next_name(team), gpus, millicores, created, count=pods, topology=topology or {})
        job.priority = priority
        self._add(job)
        return job

    def _next_name(self, team: str) -> str:
        return f"train-{len(self.teams[team])}"

    def _add(self, job: Gang) -> None:
        self.teams[job.team].append(job)
        self.put_job(job)

    def open(self) -> "Site":
        """Puts each team's jobs in Kueue's order. What changes from now on is sent to watches."""
        for jobs in self.teams.values():
            jobs.sort(key=lambda job: (-job.priority if isinstance(job, Gang) else 0, job.created))
        self.is_watched = True
        return self

    def churn(self, changes: int) -> BatchJob:
        """Half of the changes end a running job, and the others submit one that is like one that waits."""
        jobs = [job for jobs in self.teams.values() for job in jobs if isinstance(job, Gang)]
        running = [job for job in jobs if job.hosts and job.active]
        for job in self.random.sample(running, changes // 2):
            job.active = False  # it stays in its team's list, so that no name is used twice
            self.put_job(job, delete=True)
        for job in self.random.sample([job for job in jobs if not job.hosts], changes // 2):
            newest = self.add_waiting(job.team, job.count, job.gpus, job.millicores, job.topology)
        return newest
