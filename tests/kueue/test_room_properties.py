"""On seeded clusters, a Job of the size that `room` gives is forecast to start, and one of the next size is not."""

import json
from collections import Counter
from random import Random

from dashboard.answers.room_rows import room_document
from dashboard.records.scope import EVERYTHING
from integrations.cluster.manifests import load_manifests
from integrations.cluster.objects import LIMIT_RANGES, RESOURCE_QUOTAS
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api, labels
from tests.clusters import GPU, cluster, job_manifest, schedulers_of

SEEDS = range(30)
SPOT = {"key": "spot", "value": "yes", "effect": "NoSchedule"}
TOP = 100


def random_cluster(random):
    """Three teams on two flavors, with running and waiting jobs. The first team is asked about."""
    config = {"fairSharing": {"preemptionStrategies": ["LessThanOrEqualToFinalShare"]}} if random.random() < 0.3 else {}
    kueue = cluster(**config)
    kueue.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": HOSTNAME}]})
    free = {name: add_flavor(kueue, name, random) for name in ("a100", "l4")}
    kueue.cohort("branch", "root", {"a100": {GPU: (2, random.choice((None, 3)))}})
    teams = [f"team-{number}" for number in range(3)]
    for team in teams:
        add_team(kueue, team, random)
    for number in range(random.randint(2, 9)):
        flavor = random.choice(list(free))
        gpus = random.choice((1, 2, 4))
        runs = free[flavor] >= gpus and random.random() < 0.8
        free[flavor] -= gpus * runs
        priority = random.choice((0, 0, 10))
        requests = {GPU: gpus if runs else gpus * 3}
        kueue.job(random.choice(teams), f"job-{number}", requests, on=flavor if runs else "", priority=priority)
    kueue.priority_class(TOP)
    if random.random() < 0.2:
        kueue.add(RESOURCE_QUOTAS, "cap", teams[0], spec={"hard": {f"requests.{GPU}": str(random.randint(1, 9))}})
    if random.random() < 0.2:
        limit = {"type": "Container", "default": {"cpu": "4"}, "max": {GPU: "3"}}
        kueue.add(LIMIT_RANGES, "usual", teams[0], spec={"limits": [limit]})
    return kueue


def add_flavor(kueue, name, random):
    """Gives the number of GPUs that its nodes have."""
    taints = [SPOT] if random.random() < 0.3 else []
    topology = {"topologyName": "hosts"} if random.random() < 0.4 else {}
    kueue.flavor(name, nodeLabels={"model": name}, nodeTaints=taints, **topology)
    sizes = [random.choice((4, 4, 8)) for _ in range(random.randint(1, 3))]
    for number, gpus in enumerate(sizes):
        node = kueue.node(f"{name}-{number}", {GPU: gpus, "cpu": 16}, {"model": name}, taints)
        node["spec"]["unschedulable"] = random.random() < 0.1
    return sum(sizes)


def add_team(kueue, team, random):
    def quotas():
        nominal = random.choice((0, 2, 4, 8))
        gpus = (nominal, random.choice((None, None, 2)), random.choice((None, None, nominal // 2)))
        return {GPU: gpus, "cpu": random.choice((8, 64)), "pods": (random.choice((2, 50, 50)), 0)}

    kueue.team(
        team,
        {"a100": quotas(), "l4": quotas()},
        cohort=random.choice(("root", "branch")),
        queueingStrategy=random.choice(("StrictFIFO", "BestEffortFIFO", "BestEffortFIFO")),
        preemption={
            "withinClusterQueue": random.choice(("Never", "LowerPriority", "LowerPriority")),
            "reclaimWithinCohort": random.choice(("Never", "LowerPriority", "Any")),
        },
    )


def forecast_of(schedulers, row, pods, gpus, priority_class=None, beside=None):
    """For a Job that is written from the row's JSON, as a user would write it."""
    requests = {GPU: gpus, **{name: amount for name, amount in (beside or {}).items() if amount}}
    job = job_manifest("team-0", requests, pods, nodeSelector=row["nodeSelector"], tolerations=row["tolerations"])
    if requests.get("cpu"):
        job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = str(requests["cpu"])
    if row["preferredTopology"]:
        job["spec"]["template"]["metadata"] = {"annotations": {labels.PREFERRED_TOPOLOGY: row["preferredTopology"]}}
    if priority_class:
        job["metadata"]["labels"][labels.PRIORITY_CLASS] = priority_class
    [manifest] = load_manifests(json.dumps(job).encode(), "probe")
    return schedulers.forecast(manifest, "team-0", [])


def runs(forecast, outcomes=("admitted",)):
    has_room = forecast.nodes == "free" and not forecast.quota_refusals
    return forecast.outcome in outcomes and bool(forecast.replicas_started) and has_room


def check_totals(schedulers, row, seen):
    """One pod takes the whole total, where neither a topology nor a LimitRange cares for the size of pods."""
    has_topology = schedulers.snapshot.get(api.FLAVORS, row["flavor"]).spec.topology_name
    if has_topology or schedulers.snapshot.items(LIMIT_RANGES):
        return
    for gpus in filter(None, (row["total"], row["total"] + 1)):
        forecast = forecast_of(schedulers, row, 1, gpus)
        assert (forecast.outcome == "admitted" and not forecast.quota_refusals) is (gpus == row["total"])
        seen["totals"] += 1
    if row["total"]:
        assert size_of(row["largestPods"])[1] == min(row["total"], row["perPod"])


def size_of(size):
    return (size["pods"], size["perPod"]) if size else (0, 0)


def check_sizes(schedulers, row, seen):
    for size in filter(None, (row["largest"], row["largestPods"])):
        assert runs(forecast_of(schedulers, row, *size_of(size), beside=size["beside"]))
        assert not runs(forecast_of(schedulers, row, *size_of(size), beside={"cpu": size["beside"]["cpu"] + 1}))
        assert not runs(forecast_of(schedulers, row, size["pods"] + 1, size["perPod"]))
        seen["sizes"] += 1
    assert not runs(forecast_of(schedulers, row, 1, size_of(row["largestPods"])[1] + 1))
    pods, gpus = size_of(row["largest"])
    for other in range(1, 9):  # no other size of pod gives more in all
        assert not runs(forecast_of(schedulers, row, pods * gpus // other + 1, other))


def check_preempting(schedulers, row, seen):
    any_way = ("admitted", "preempts")
    for option in row["preempting"]:
        forecast = forecast_of(schedulers, row, *size_of(option), option["priorityClass"])
        assert runs(forecast, any_way)
        assert len({victim.ref for victim in forecast.victims}) == option["stops"]
        seen["preempting"] += 1
    pods, gpus = size_of(row["preempting"][-1] if row["preempting"] else row["largest"])
    assert not runs(forecast_of(schedulers, row, pods + 1, gpus or 1, f"priority-{TOP}"), any_way)


def test_room_agrees_with_forecast_on_both_sides_of_its_limit():
    seen = Counter()
    for seed in SEEDS:
        print("seed", seed)
        schedulers = schedulers_of(random_cluster(Random(seed)))
        for row in room_document(schedulers.room("team-0"), EVERYTHING)["room"]:
            if row["resource"] == GPU:
                seen[row["binds"]] += 1
                check_totals(schedulers, row, seen)
                check_sizes(schedulers, row, seen)
                check_preempting(schedulers, row, seen)
    assert min(seen[name] for name in ("totals", "sizes", "preempting")) >= 15
    assert {"quota", "nodes-full", "behind-head", "resource-quota", "other-resource"} <= seen.keys()
