"""A large cluster whose right answers are known.

Each team has a namespace and a ClusterQueue, which 4 running jobs fill. Its other 46 wait. Every queue is full, so each
waiting job is `quota-exhausted`, and short by all the GPUs that it asks for.
"""

import random
from abc import ABC, abstractmethod
from collections import defaultdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from benchmarks import objects
from benchmarks.objects import BatchJob, Json
from dashboard.demo.builder import Builder
from integrations.cluster.meta import object_key
from integrations.cluster.objects import NAMESPACES, NODES, PODS
from integrations.cluster.snapshot import Resource
from integrations.kueue.api import CLUSTER_QUEUES, LOCAL_QUEUES, WORKLOADS
from integrations.kueue.jobs.frameworks import JOB

PER_TEAM = 50
RUNNING = 4
GPUS_RUNNING = 4
TEAMS_PER_COHORT = 100


def team_name(number: int) -> str:
    return f"team-{number:04}"


def gpus_of(name: str) -> int:
    """What the waiting job of this name asks for."""
    return 1 + int(name.removeprefix("train-")) % 8


def path_of(resource: Resource[Any]) -> str:
    return resource.path(resource.versions[0])


class Event(NamedTuple):
    version: int
    line: bytes


class Store(ABC):
    """A cluster's objects, kept encoded, so that serving them takes little from what is being measured."""

    def __init__(self, builder: Builder) -> None:
        """Starts with what the builder has."""
        self.version = 0
        self.documents = builder.replies()
        self.lists: dict[str, dict[str, bytes]] = {}
        self.events: defaultdict[str, list[Event]] = defaultdict(list)
        self.teams: dict[str, list[BatchJob]] = {}  # each one's jobs, with those that wait in their order
        self.is_watched = False
        for path, body in self.documents.items():
            if "items" in body:
                self.lists[path] = {}
                for item in body.pop("items"):
                    self.put(path, item)

    def put(self, path: str, item: Json, *, delete: bool = False) -> None:
        self.version += 1
        meta = item["metadata"]
        listed = self.lists[path]
        meta["resourceVersion"] = str(self.version)
        key = object_key(meta.get("namespace", ""), meta["name"])
        change = "DELETED" if delete else "MODIFIED" if key in listed else "ADDED"
        listed[key] = msgspec.json.encode(item)
        if self.is_watched:
            line = msgspec.json.encode({"type": change, "object": msgspec.Raw(listed[key])})
            self.events[path].append(Event(self.version, line + b"\n"))
        if delete:
            del listed[key]

    def put_job(self, job: BatchJob, *, delete: bool = False) -> None:
        self.put(path_of(JOB.resource), job.job(), delete=delete)
        self.put(path_of(WORKLOADS), job.workload(), delete=delete)
        for pod in job.pods():
            self.put(path_of(PODS), pod, delete=delete)

    def positions(self, team: str) -> list[Json]:
        """As Kueue's visibility API gives them."""
        waiting = [job for job in self.teams.get(team, []) if job.active and not job.node]
        return [
            {
                "metadata": {**job.workload_meta(), "creationTimestamp": job.created},
                "priority": 0,
                "localQueueName": "main",
                "positionInClusterQueue": position,
                "positionInLocalQueue": position,
            }
            for position, job in enumerate(waiting)
        ]

    @abstractmethod
    def churn(self, changes: int) -> BatchJob:
        """Changes this many Workloads, and returns a new job."""


class Cluster(Store):
    def __init__(self, workloads: int, teams_per_cohort: int = TEAMS_PER_COHORT) -> None:
        self._random = random.Random(0)
        self._builder = Builder(datetime.now(UTC))
        self._builder.flavor(objects.FLAVOR, nodeLabels=objects.NODE_LABELS)
        super().__init__(self._builder)
        for number in range(workloads // PER_TEAM):
            self._add_team(number, f"cohort-{number // teams_per_cohort}")
        self.is_watched = True

    def _add_team(self, number: int, cohort: str) -> None:
        team = team_name(number)
        at = self._builder.ago(60 * 24)
        gpus = RUNNING * GPUS_RUNNING
        self.put(path_of(NAMESPACES), objects.namespace(team, at))
        self.put(path_of(CLUSTER_QUEUES), objects.cluster_queue(team, cohort, gpus, at))
        self.put(path_of(LOCAL_QUEUES), objects.local_queue(team, gpus, at))
        nodes = [f"gpu-{number:04}-{index}" for index in range(RUNNING // 2)]
        for name in nodes:
            self.put(path_of(NODES), objects.node(name, at))
        self.teams[team] = jobs = []
        for index in range(PER_TEAM):
            name = f"train-{index}"
            created = self._builder.ago(10 * (PER_TEAM - index) + self._random.random())
            if index < RUNNING:
                jobs.append(BatchJob(team, name, GPUS_RUNNING, 1000, created, nodes[index // 2]))
            else:  # about a thousand different requests in all
                millicores = 10 * self._random.randint(1, 125)
                jobs.append(BatchJob(team, name, gpus_of(name), millicores, created, tried=index == RUNNING))
            self.put_job(jobs[-1])

    def churn(self, changes: int) -> BatchJob:
        """Changes this many Workloads, with their Jobs and Pods, over as many teams as it can. Returns a new job.

        In each four, a running job is deleted, a waiting one starts in its place, a new one is submitted, and one in
        another team is deactivated or reactivated.
        """
        teams = self._random.sample(sorted(self.teams), min(len(self.teams), changes // 2))
        for turn in range(changes // 4):
            newest = self._turn_over(self.teams[teams[2 * turn % len(teams)]])
            paused = self.teams[teams[(2 * turn + 1) % len(teams)]][RUNNING + 1]
            paused.active = not paused.active
            self.put(path_of(WORKLOADS), paused.workload())
        return newest

    def _turn_over(self, jobs: list[BatchJob]) -> BatchJob:
        ended = jobs.pop(0)
        self.put_job(ended, delete=True)
        started = next(job for job in jobs if not job.node and job.gpus == GPUS_RUNNING and job.active)
        started.node = ended.node
        self.put_job(started)
        jobs.sort(key=lambda job: not job.node)
        name = f"train-{8 * self.version + GPUS_RUNNING - 1}"
        now = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"
        jobs.append(BatchJob(ended.team, name, gpus_of(name), ended.millicores, now))
        self.put_job(jobs[-1])
        return jobs[-1]
