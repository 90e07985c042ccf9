"""Named sets and placements on small random clusters, against brute force."""

from collections import Counter
from itertools import combinations
from random import Random

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.pods import request_amounts
from integrations.cluster.quantity import amounts_of
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.scheduler import decide
from integrations.kueue.state import State
from integrations.packing.drain import rehouse
from integrations.packing.node_changes import node_change
from integrations.packing.search import Puzzle, fewest
from tests.clusters import GPU, job_named, schedulers_of
from tests.packing.clusters import RACK, racks, running, stray_pod, unschedulable


def drawn(rng, *, topology):
    """Two or three racks, with up to seven jobs that do not overfill them."""
    sizes = [[rng.choice([4, 8]) for _ in range(rng.randint(1, 3))] for _ in range(rng.randint(2, 3))]
    builder = racks(*sizes, topology=topology)
    free = {
        f"{rack}{number}": [gpus, 32]
        for rack, nodes in zip("abc", sizes, strict=False)
        for number, gpus in enumerate(nodes, 1)
    }
    for index in range(7):
        gpus, cpus, rack = rng.choice([1, 1, 2, 3]), rng.choice([1, 1, 14]), rng.choice("abc")
        roomy = [name for name, room in free.items() if name[0] == rack and room[0] >= gpus and room[1] >= cpus]
        nodes = rng.sample(roomy, min(len(roomy), rng.randint(1, 3)))
        is_stray = len(nodes) == 1 and rng.random() < 0.3
        for name in nodes:
            free[name] = [free[name][0] - gpus, free[name][1] - cpus]
        if is_stray:
            stray_pod(builder, f"job{index}", {GPU: gpus, "cpu": cpus}, nodes[0], owner="ReplicaSet")
        elif nodes:
            running(builder, f"job{index}", gpus, *nodes, cpus=cpus, rack=RACK if topology else "")
    return builder


def add_waiting_workload(rng, builder):
    """One that asks for a rack or a host, perhaps in slices, or with a second pod set."""
    requests = {GPU: rng.choice([2, 4, 4, 8]), "cpu": rng.choice([1, 16])}
    pod_sets = builder.job("vision", "waits", requests, rng.randint(1, 3), rack=RACK).workload["spec"]["podSets"]
    [main] = pod_sets
    match rng.choice(["plain", "anywhere", "slices", "leader", "apart"]):
        case "anywhere":
            main["topologyRequest"] = {"unconstrained": True}
        case "slices":
            main["count"] = rng.choice([2, 4])
            main["topologyRequest"] |= {"podSetSliceRequiredTopology": HOSTNAME, "podSetSliceSize": 2}
        case "leader":
            main["topologyRequest"]["podSetGroupName"] = "group"
            pod_sets.append({**main, "name": "leader", "count": 1})
        case "apart":
            pod_sets.append({**main, "name": "other", "count": 1})


def without(snapshot, names):
    """The cluster once the jobs with these names have gone."""
    for resource in (PODS, api.WORKLOADS):
        kept = [item for item in snapshot.items(resource) if item.metadata.owner_references[0].name not in names]
        snapshot = snapshot.with_items(resource, kept)
    return snapshot


def is_admitted(snapshot, now):
    state = State(snapshot, now)
    [workload] = [each for each in snapshot.items(api.WORKLOADS) if each.pending]
    ledger = Ledger(state)
    return decide(ledger, ledger.applicant(workload, state.cluster_queue("vision")), preempting=False).admitted


def free_on_nodes(snapshot, pods):
    free = {node.metadata.name: Counter(amounts_of(node.status.allocatable)) for node in snapshot.items(NODES)}
    for pod in pods:
        if pod.spec.node_name:
            free[pod.spec.node_name].subtract(request_amounts(pod.spec))
    return free


def pending_pods_fit(snapshot, _now):
    pending = [request_amounts(pod.spec) for pod in snapshot.items(PODS) if not pod.spec.node_name]
    rooms = free_on_nodes(snapshot, snapshot.items(PODS)).values()
    return sum(min(room[name] // amount for name, amount in pending[0].items()) for room in rooms) >= len(pending)


def test_a_named_set_makes_room_and_no_smaller_one_does():
    sizes = Counter()
    for seed in range(90):
        rng = Random(seed)
        topology = seed % 3 > 0
        builder = drawn(rng, topology=topology)
        if topology:
            add_waiting_workload(rng, builder)
        else:
            unschedulable(builder, "waits", rng.choice([4, 8]), rng.randint(1, 3), rng.choice([1, 16]))
        schedulers = schedulers_of(builder)
        found = schedulers.fragmentation(job_named(schedulers.analyse(), "waits"))
        if found is None:
            continue
        fits = is_admitted if topology else pending_pods_fit
        names = [obstacle.ref.name for obstacle in found.obstacles]
        everyone = [f"job{index}" for index in range(7)]
        sizes[min(len(names), 2)] += 1

        assert not found.cut_short, seed
        assert fits(without(schedulers.snapshot, names or everyone), schedulers.now) == bool(names), seed
        for fewer in combinations(everyone, len(names) - 1) if names else ():
            assert not fits(without(schedulers.snapshot, fewer), schedulers.now), (seed, fewer)
    assert min(sizes[size] for size in (0, 1, 2)) >= 3


def drawn_puzzle(rng):
    """Five places, some of them overfull, in one area or two."""
    held = {
        job: {
            place: {GPU: rng.randint(0, 4), "cpu": rng.randint(0, 3)}
            for place in rng.sample(range(5), rng.randint(1, 2))
        }
        for job in range(8)
    }
    free = {place: {GPU: rng.randint(-2, 3), "cpu": rng.randint(0, 6), "pods": 9} for place in range(5)}
    request = {GPU: rng.randint(2, 6), "cpu": rng.randint(1, 3)}
    pods = rng.randint(1, 4)
    areas = rng.choice([[range(5)], [range(2), range(2, 5)]])

    def fitting(place, jobs):
        rooms = [free[place], *(held[job][place] for job in jobs if place in held[job])]
        return max(0, min(sum(room[name] for room in rooms) // amount for name, amount in request.items()))

    def fits_without(jobs):
        return any(sum(fitting(place, jobs) for place in area) >= pods for area in areas)

    return Puzzle(request, pods, free, areas, held, fits_without)


def test_the_search_finds_a_smallest_set():
    sizes = set()
    for seed in range(300):
        puzzle = drawn_puzzle(Random(seed))
        if puzzle.fits_without([]):
            continue
        jobs, cut_short = fewest(puzzle)
        sizes.add(len(jobs))
        assert not cut_short, seed
        assert puzzle.fits_without(jobs or puzzle.held) == bool(jobs), seed
        assert not jobs or not any(map(puzzle.fits_without, combinations(puzzle.held, len(jobs) - 1))), seed
    assert sizes >= {0, 1, 2, 3, 4, 5}


def test_displaced_pods_overfill_no_node_and_keep_to_their_rack():
    seen = set()
    for seed in range(60):
        rng = Random(seed)
        topology = seed % 2 > 0
        schedulers = schedulers_of(drawn(rng, topology=topology))
        snapshot = schedulers.snapshot
        drained = set(rng.sample(sorted(snapshot.source(NODES).items), rng.randint(1, 2)))
        change = node_change(snapshot, [], f"{HOSTNAME} in ({','.join(drained)})")
        _, layout = schedulers.installed[0].preview_with_nodes([], "", "default", change)

        evictions = rehouse(layout, drained)

        gone = [pod for each in evictions for pod in (each.gang.pods if each.restarts else each.pods)]
        free = free_on_nodes(snapshot, [pod for pod in snapshot.items(PODS) if pod not in gone])
        for eviction in (each for each in evictions if each.plan):
            moved = eviction.gang.pods if eviction.restarts else eviction.pods
            needed = sum((Counter(request_amounts(pod.spec), pods=1) for pod in moved), Counter())
            assert sum(map(Counter, eviction.plan.values()), Counter()) == needed, seed
            assert drained.isdisjoint(eviction.plan), seed
            nodes = [*eviction.plan, *(pod.spec.node_name for pod in eviction.gang.pods if pod not in moved)]
            assert not topology or len({name[0] for name in nodes}) == 1, seed
            for name, amounts in eviction.plan.items():
                free[name].subtract(amounts)
        assert all(amount >= 0 for room in free.values() for amount in room.values()), seed
        seen |= {eviction.fate for eviction in evictions}
    assert seen >= {"moves", "requeued", "crowded", "full", "never"}
