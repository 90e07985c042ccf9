"""Forecasts for queues that place pods on a topology of blocks, racks and hosts."""

from functools import partial

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import KUEUE, Json
from benchmarks.agreement.forecasts import Situation, compare_forecasts
from benchmarks.agreement.manifests import GPU, HOSTNAME
from benchmarks.agreement.suite import Case, Need, Suite
from benchmarks.agreement.trees import POOL, PRIORITIES

LEVELS = ("example.com/block", "example.com/rack", HOSTNAME)


def draw(case: Case) -> Situation:
    rng = case.rng
    levels = LEVELS[: rng.choice([2, 3, 3, 3])]
    topology = case.name("topology")
    setup = [manifests.manifest(KUEUE, "Topology", topology, spec={"levels": [{"nodeLabel": key} for key in levels]})]
    flavors = [case.name(f"pool{index}") for index in range(rng.choice([1, 1, 2]))]
    for flavor in flavors:
        setup.append(manifests.flavor(flavor, nodeLabels={POOL: flavor}, topologyName=topology))
        setup += draw_nodes(case, flavor)
    queues = [case.name(f"q{index}") for index in range(rng.randint(1, 2))]
    for queue in queues:
        setup += _queue(case, queue, flavors)
    jobs = [_workload(case, f"w{index}", queues, levels, rng.choice(PRIORITIES)) for index in range(rng.randint(2, 7))]
    probe = _workload(case, "probe", queues, levels, rng.choice([0, 50, 200, 200]))
    return Situation(case, setup, jobs, probe)


def draw_nodes(case: Case, flavor: str) -> list[Json]:
    rng = case.rng
    nodes = []
    for index in range(rng.randint(2, 6)):
        block = f"b{rng.randrange(2)}"
        node_labels = {POOL: flavor, LEVELS[0]: block, LEVELS[1]: f"{block}-r{rng.randrange(2)}"}
        nodes.append(manifests.node(f"{flavor}-n{index}", {GPU: rng.choice([2, 4, 4, 8])}, node_labels))
    return nodes


def _queue(case: Case, name: str, flavors: list[str]) -> list[Json]:
    """A queue whose quota is mostly more than the nodes have, so that they decide."""
    rng = case.rng
    group = manifests.resource_group({flavor: {GPU: rng.choice([6, 12, 40, 40])} for flavor in flavors})
    preemption = {
        "withinClusterQueue": rng.choice(["Never", "LowerPriority", "LowerPriority"]),
        "reclaimWithinCohort": rng.choice(["Never", "LowerPriority", "Any"]),
    }
    queue = manifests.cluster_queue(name, [group], cohortName=case.name("cohort"), preemption=preemption)
    return [manifests.namespace(name), queue, manifests.local_queue(name, name)]


def _workload(case: Case, name: str, queues: list[str], levels: tuple[str, ...], priority: int) -> Json:
    """Workers that ask for a level or for none, perhaps in slices, or with a leader that may be in their group."""
    rng = case.rng
    level = rng.randrange(len(levels))
    mode = rng.choice(["required", "required", "required", "preferred", "unconstrained"])
    request: Json = {"unconstrained": True} if mode == "unconstrained" else {mode: levels[level]}
    template = manifests.pod_template({GPU: rng.choice([1, 1, 2, 2, 4])})
    workers = manifests.pod_set("workers", rng.randint(1, 4), template, topologyRequest=request)
    pod_sets = [workers]
    shape = rng.choice(["plain", "plain", "slices", "leader", "group"])
    if shape == "slices":
        workers["count"] = rng.choice([2, 4, 6])
        request |= {"podSetSliceRequiredTopology": rng.choice(levels[level:]), "podSetSliceSize": 2}
    if shape == "group" and mode != "unconstrained":
        request["podSetGroupName"] = "group"
    if shape in ("leader", "group"):
        template = manifests.pod_template({GPU: rng.choice([1, 2])})
        pod_sets.insert(0, manifests.pod_set("leader", 1, template, topologyRequest=request))
    return manifests.workload(rng.choice(queues), name, pod_sets, priority)


TOPOLOGY = Suite(
    name="topology",
    about="Required, preferred and unconstrained placement, slices, groups and preemption",
    run=partial(compare_forecasts, topic="Forecasts", draw=draw),
    needs=(Need("the gate TopologyAwareScheduling", lambda settings: settings.gate("TopologyAwareScheduling")),),
)
