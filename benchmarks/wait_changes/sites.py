"""Draws a small cluster and its teams' habits."""

from dataclasses import dataclass, replace
from math import exp
from random import Random
from typing import Any

from dashboard.demo.builder import Builder
from dashboard.demo.cluster import GPU, RACK
from dashboard.demo.playback import state_of
from dashboard.demo.workload import Family, pods
from dashboard.records.periods import DAY, moment
from integrations.cluster.pods import request_amounts
from integrations.kueue import api
from integrations.kueue.state import State

START = 1_767_225_600
FLAVOR = "gpu"
GPUS_OF_A_NODE = 4
_NODES_OF_A_RACK = 4
_FAMILIES = ("train", "tune", "evaluate", "embed")


@dataclass(frozen=True)
class Team:
    """A namespace with a ClusterQueue of the same name."""

    name: str
    quota: int
    is_strict: bool
    families: tuple[Family, ...]
    lending_limit: int | None = None


@dataclass(frozen=True)
class Site:
    teams: tuple[Team, ...]  # the cause is planted in the first, and the second lends to it
    has_cohort: bool
    policy: str  # "no preemption", "preemption" or "fair sharing"
    has_topology: bool
    nodes: int
    unready_nodes: int = 0

    def with_team(self, index: int, **changes: Any) -> "Site":
        teams = list(self.teams)
        teams[index] = replace(teams[index], **changes)
        return replace(self, teams=tuple(teams))

    def state(self) -> State:
        return state_of(self.built())

    def built(self) -> Builder:
        strategies = {"preemptionStrategies": ["LessThanOrEqualToFinalShare", "LessThanInitialShare"]}
        config: dict[str, Any] = {"fairSharing": strategies} if self.policy == "fair sharing" else {}
        cluster = Builder(moment(START + 30 * DAY), **config)
        levels = [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]
        cluster.add(api.TOPOLOGIES, "racks", spec={"levels": levels})
        cluster.flavor(FLAVOR, nodeLabels={"pool": FLAVOR}, **({"topologyName": "racks"} if self.has_topology else {}))
        unready = Random(self.nodes).sample(range(self.nodes), self.unready_nodes)
        for index in range(self.nodes):
            labels = {"pool": FLAVOR, RACK: f"r{index // _NODES_OF_A_RACK}"}
            node = cluster.node(f"node-{index:02}", {GPU: GPUS_OF_A_NODE}, labels)
            node["status"]["conditions"] = [cluster.condition("Ready", status=index not in unready, minutes=60)]
        preempts = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}
        for team in self.teams:
            cluster.team(
                team.name,
                {FLAVOR: {GPU: (team.quota, None, team.lending_limit)}},
                cohort="shared" if self.has_cohort else "",
                queueingStrategy="StrictFIFO" if team.is_strict else "BestEffortFIFO",
                preemption={} if self.policy == "no preemption" else preempts,
            )
        return cluster


def random_site(rng: Random, *, has_lender: bool, has_topology: bool, preempts: bool) -> Site:
    """Two to four queues, each 45 to 85% busy. With a lender, the first lives on the second's idle quota."""
    teams = []
    for index in range(rng.randint(2, 4)):
        quota = rng.choice([16, 24, 32])
        load = rng.uniform(0.45, 0.85)
        if has_lender and index < 2:
            load = rng.uniform(0.9, 1.2) if index == 0 else rng.uniform(0.15, 0.35)
        name = f"team-{index}"
        families = _random_families(rng, name, quota * load, rack=RACK if has_topology else "")
        teams.append(Team(name, quota, is_strict=rng.random() < 0.3, families=families))
    return Site(
        teams=tuple(teams),
        has_cohort=has_lender or rng.random() < 0.6,
        policy=rng.choice(["preemption", "fair sharing"]) if preempts else "no preemption",
        has_topology=has_topology,
        nodes=sum(team.quota for team in teams) // GPUS_OF_A_NODE,
    )


def _random_families(rng: Random, namespace: str, busy_gpus: float, rack: str) -> tuple[Family, ...]:
    families = []
    for name in _FAMILIES:
        size = rng.choice([1, 2, 4, 8])
        family = Family(
            namespace=namespace,
            name=name,
            pod_sets=pods(max(1, size // GPUS_OF_A_NODE), {GPU: min(size, GPUS_OF_A_NODE)}, rack=rack),
            per_day=rng.uniform(0.3, 2),
            median_hours=rng.choice([1, 2, 3, 5]),
            spread=rng.uniform(0.2, 1),
            priority=rng.choice([0, 0, 0, 100]),
            batch=rng.choice([1, 1, 1, 4]),
        )
        families.append(family)
    scale = busy_gpus * 24 / sum(map(gpu_hours_a_day, families))
    return tuple(family._replace(per_day=family.per_day * scale) for family in families)


def gpu_hours_a_day(family: Family) -> float:
    [pod_set] = family.pod_sets
    gpus = pod_set.count * request_amounts(pod_set.template.spec)[GPU]
    return family.per_day * gpus * family.median_hours * exp(family.spread**2 / 2)
