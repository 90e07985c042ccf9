"""Seeded clusters in which everything bears on everything else: cohort trees, policies, weights and racks of nodes."""

from random import Random

from dashboard.demo.jobs import pod_spec
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from tests.clusters import GPU, cluster

LEVELS = ("block", "rack", HOSTNAME)
FINAL = "LessThanOrEqualToFinalShare"
INITIAL = "LessThanInitialShare"
SPOT = {"key": "spot", "effect": "NoSchedule"}


def tangle(seed):
    """Every job waits. Admitting them one by one gives the cluster its holders."""
    random = Random(seed)
    strategies = random.choice(([], [FINAL], [INITIAL], [FINAL, INITIAL], [FINAL, INITIAL]))
    config = {"fairSharing": {"preemptionStrategies": strategies}} if strategies else {}
    config["admissionFairSharing"] = {"usageHalfLifeTime": "1h", "usageSamplingInterval": "1h"}
    kueue = cluster("plain", release=random.choice(("v0.19.2", "v0.19.2", "v0.17.0", "v0.16.1")), **config)
    has_racks = random.random() < 0.6
    if has_racks:
        _add_racks(kueue, random)
    teams = _add_teams(kueue, random, ["racked"] if has_racks else [])
    for number in range(random.randint(30, 60)):
        team = random.choice(teams)
        job = kueue.job(
            team,
            f"job-{number}",
            {GPU: 1},
            queue=random.choice(("main", "side")),
            priority=random.choice((0, 0, 1, 2)),
            minutes=random.randint(1, 30),
        )
        job.workload["spec"]["podSets"] = _pod_sets(random, has_racks)
    return kueue


def _add_racks(kueue, random):
    levels = random.choice((LEVELS, LEVELS, LEVELS, LEVELS[:2]))
    kueue.add(api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": level} for level in levels]})
    kueue.flavor("racked", nodeLabels={"model": "racked"}, topologyName="racks")
    for number in range(random.choice((6, 12, 40))):
        marks = {"model": "racked", "block": f"b{random.randrange(2)}", "rack": f"r{random.randrange(3)}"}
        room = {GPU: random.choice((2, 4, 4)), "cpu": random.choice((4, 16, 16)), "pods": random.choice((3, 110))}
        kueue.node(f"node-{number}", room, marks, taints=[SPOT] if random.random() < 0.1 else [])


def _add_teams(kueue, random, flavors):
    flavors = flavors or random.choice((["plain"], ["plain", "other"]))
    kueue.flavor("other")

    def quotas():
        limits = (random.choice((None, None, None, 3)), random.choice((None, None, None, 1)))
        return {
            flavor: {GPU: (random.choice((2, 4, 4, 12)), *limits), "cpu": random.choice((8, 60))} for flavor in flavors
        }

    def weight():
        return {"weight": random.choice(("1", "1", "1", "2", "0"))}

    cohorts = ["root"]
    for number in range(random.choice((0, 0, 2, 5))):
        own_quota = quotas() if random.random() < 0.2 else None
        kueue.cohort(f"cohort-{number}", random.choice(cohorts), own_quota, fairSharing=weight())
        cohorts.append(f"cohort-{number}")
    teams = [f"team-{number}" for number in range(random.randint(2, 8))]
    for team in teams:
        preemption = {
            "withinClusterQueue": random.choice(("Never", "LowerPriority", "LowerOrNewerEqualPriority")),
            "reclaimWithinCohort": random.choice(("Never", "LowerPriority", "Any", "Any")),
            "borrowWithinCohort": {"policy": random.choice(("Never", "LowerPriority"))},
        }
        spec = {"admissionScope": {"admissionMode": "UsageBasedAdmissionFairSharing"}} if random.random() < 0.2 else {}
        spec["queueingStrategy"] = random.choice(("StrictFIFO", "BestEffortFIFO", "BestEffortFIFO"))
        kueue.team(team, quotas(), cohort=random.choice(cohorts), preemption=preemption, fairSharing=weight(), **spec)
        sample = {"consumedResources": {GPU: str(random.randrange(3))}, "lastUpdate": kueue.ago(5)}
        kueue.local_queue(team, "side", team)["status"] = {"fairSharing": {"admissionFairSharingStatus": sample}}
    return teams


def _pod_sets(random, has_racks):
    def pod_set(name, count, request):
        requests = {"cpu": f"{random.choice((500, 900, 1000, 3000))}m"}
        if random.random() < 0.9:
            requests[GPU] = random.choice((1, 1, 2))
        spec = pod_spec(requests)
        if has_racks and random.random() < 0.2:
            spec |= random.choice(
                ({"tolerations": [{**SPOT, "operator": "Exists"}]}, {"nodeSelector": {"block": "b0"}})
            )
        return {"name": name, "count": count, "template": {"spec": spec}, "topologyRequest": request}

    count = random.choice((1, 1, 2, 4, 6))
    if not has_racks:
        return [pod_set("main", min(count, 3), {})]
    level = random.choice(LEVELS)
    request = random.choice(({}, {"unconstrained": True}, {"required": level}, {"preferred": level}))
    if random.random() < 0.3:
        slice_level = random.choice(LEVELS[LEVELS.index(level) :])
        request = {**request, "podSetSliceRequiredTopology": slice_level, "podSetSliceSize": 2}
    kind = random.choice(("alone", "alone", "with a leader", "with another"))
    if kind == "with a leader":
        request = {**request, "podSetGroupName": "group"}
        return [pod_set("leader", 1, request), pod_set("workers", count, request)]
    return [pod_set("main", count, request), *([pod_set("other", 2, request)] if kind == "with another" else [])]
