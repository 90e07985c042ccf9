"""Submits jobs of the sizes that `room` gives, and of the next size up. A job has started once all its pods run."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from benchmarks.agreement import manifests
from benchmarks.agreement.cluster import KUEUE, Json, in_parallel
from benchmarks.agreement.forecasts import workloads_of
from benchmarks.agreement.manifests import GPU
from benchmarks.agreement.reports import schedulers_of
from benchmarks.agreement.settling import Settled, holds_quota, settle
from benchmarks.agreement.suite import Bench, Case, Comparison, Need, Suite
from benchmarks.agreement.suites.topology import LEVELS, draw_nodes
from benchmarks.agreement.trees import POOL, SPOT, Tree
from dashboard.answers.room_rows import room_document
from dashboard.records.scope import EVERYTHING
from integrations.kueue import labels

CLASSES = {"low": 10, "high": 100, "top": 1000}
MOST_WAITS = 6


@dataclass(frozen=True)
class Trial:
    """A job to submit, and what `room` says of it."""

    pods: int
    per_pod: int
    starts: bool
    may_preempt: bool = False
    priority_class: str = ""
    stops: int | None = None


def run(bench: Bench) -> Iterator[Comparison]:
    """Each round asks afresh, since the one before may have preempted jobs."""
    trees = [_tree(case) for case in bench.cases]
    bench.create((tree.case, tree.objects) for tree in trees)
    bench.create((tree.case, _backlog(tree)) for tree in trees)
    for number, trials in enumerate(_ROUNDS):
        _settle(bench)
        schedulers = schedulers_of(bench.record())
        chosen = []
        for tree in trees:
            rows = [row for name in tree.queues for row in room_document(schedulers.room(name), EVERYTHING)["room"]]
            options = [
                (topic, row, trial)
                for topic, trial_of in trials.items()
                for row in rows
                if (trial := trial_of(tree.case, row))
            ]
            if options and not tree.case.fault:
                topic, row, trial = tree.case.rng.choice(options)
                chosen.append((tree.case, topic, row, trial, _job(f"probe-{number}", row, trial)))
        bench.create((case, [job]) for case, *_, job in chosen)
        settled = _settle(bench)
        for case, topic, row, trial, job in chosen:
            yield _compare(case, topic, row, trial, job, settled)
        in_parallel(bench.cluster.delete, [job for *_, job in chosen])


def _settle(bench: Bench) -> Settled:
    """Waits for Kubernetes's own controllers too, which the canary of `settle` does not pass through."""
    for _ in range(MOST_WAITS):
        settled = settle(bench.cluster)
        busy = settled.restless | _awaiting_pods(settled)
        if not busy:
            break
    for case in bench.cases:
        if any(map(case.owns, busy)):
            case.fault = case.fault or "The cluster did not come to rest."
    return settled


def _awaiting_pods(settled: Settled) -> set[str]:
    """The namespaces in which a pod is yet to be made, to go, or to be run or refused a node."""
    missing: Counter[str] = Counter()
    for workload in filter(holds_quota, settled.workloads.values()):
        missing[workload["metadata"]["namespace"]] += workload["spec"]["podSets"][0]["count"]
    busy = set()
    for pod in settled.pods:
        namespace = pod["metadata"]["namespace"]
        missing[namespace] -= 1
        is_refused = any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", []))
        if "deletionTimestamp" in pod["metadata"] or not (pod["status"]["phase"] == "Running" or is_refused):
            busy.add(namespace)
    return busy | {namespace for namespace, count in missing.items() if count}


def _tree(case: Case) -> Tree:
    """Queues of GPUs, whose flavors have nodes. Some flavors have a topology, and some nodes are cordoned."""
    rng = case.rng
    tree = Tree(case, devices=False, resource=GPU, most_quota=12)
    topology = case.name("topology")
    levels = [{"nodeLabel": key} for key in LEVELS]
    tree.objects.append(manifests.manifest(KUEUE, "Topology", topology, spec={"levels": levels}))
    share_with_topology = rng.choice([0, 0, 0.5, 1, 1])
    for flavor in tree.groups[GPU,]:
        spec = tree.spec_of("ResourceFlavor", flavor)
        spec["nodeLabels"] = {POOL: flavor}
        if rng.random() < share_with_topology:
            spec["topologyName"] = topology
        for node in draw_nodes(case, flavor):
            node["spec"]["unschedulable"] = rng.random() < 0.1
            tree.objects.append(node)
    tree.objects += [manifests.priority_class(case.name(name), value) for name, value in CLASSES.items()]
    return tree


def _backlog(tree: Tree) -> list[Json]:
    case = tree.case
    rng = case.rng
    jobs = []
    for index in range(rng.randint(3, 9)):
        annotations = {labels.PREFERRED_TOPOLOGY: LEVELS[1]} if rng.random() < 0.2 else {}
        template = manifests.pod_template({GPU: rng.choice([1, 2, 2, 4])}, annotations, tolerations=[SPOT])
        priority = rng.choice(["", "", case.name("low"), case.name("high")])
        jobs.append(manifests.job(rng.choice(tree.queues), f"w{index}", rng.randint(1, 2), template, priority=priority))
    return jobs


def _as_given(field: str, _: Case, row: Json) -> Trial | None:
    size = row[field]
    return Trial(size["pods"], size["perPod"], starts=True) if size else None


def _one_pod_more(_: Case, row: Json) -> Trial | None:
    size = row["largest"]
    return Trial(size["pods"] + 1, size["perPod"], starts=False) if size else None


def _least(_: Case, row: Json) -> Trial | None:
    return None if row["largest"] else Trial(pods=1, per_pod=1, starts=False)


def _larger_pod(_: Case, row: Json) -> Trial | None:
    size = row["largestPods"]
    return Trial(1, size["perPod"] + 1, starts=False) if size else None


def _preempting(_: Case, row: Json) -> Trial | None:
    if not row["preempting"]:
        return None
    size = row["preempting"][-1]
    return Trial(
        size["pods"],
        size["perPod"],
        starts=True,
        may_preempt=True,
        priority_class=size["priorityClass"] or "",
        stops=size["stops"],
    )


def _preempting_one_pod_more(case: Case, row: Json) -> Trial | None:
    if not row["preempting"]:
        return None
    size = row["preempting"][-1]
    return Trial(size["pods"] + 1, size["perPod"], starts=False, may_preempt=True, priority_class=case.name("top"))


# In each round, a case makes one of these trials on one of its rows.
_ROUNDS: list[dict[str, Callable[[Case, Json], Trial | None]]] = [
    {
        "The largest job starts": partial(_as_given, "largest"),
        "The job with the largest pods starts": partial(_as_given, "largestPods"),
    },
    {
        "One pod more does not": _one_pod_more,
        "A pod with one GPU more does not": _larger_pod,
        "Where nothing is said to start, one GPU does not": _least,
    },
    {"With preempting, one pod more does not, at the highest priority": _preempting_one_pod_more},
    {"With preempting, the largest job starts, and stops so many": _preempting},
]


def _job(name: str, row: Json, trial: Trial) -> Json:
    """The job, with what the row says that its pods need."""
    annotations = {labels.PREFERRED_TOPOLOGY: row["preferredTopology"]} if row["preferredTopology"] else {}
    template = manifests.pod_template(
        {GPU: trial.per_pod}, annotations, nodeSelector=row["nodeSelector"], tolerations=row["tolerations"]
    )
    return manifests.job(row["namespace"], name, trial.pods, template, row["queue"], trial.priority_class)


def _compare(case: Case, topic: str, row: Json, trial: Trial, job: Json, settled: Settled) -> Comparison:
    workloads = workloads_of(job, settled)
    if not workloads:
        return Comparison(case, topic, {"starts": trial.starts}, {"starts": "no Workload"})
    [workload] = workloads
    victims = [each for each in settled.workloads.values() if _made_way(each, workload["metadata"]["uid"])]
    runs = holds_quota(workload) and _running_pods(job, settled) == trial.pods
    said: Json = {"starts": trial.starts}
    happened: Json = {"starts": runs and (trial.may_preempt or not victims)}
    if trial.stops is not None:
        said["stops"] = trial.stops
        happened["stops"] = len(victims)
    note = f"{trial} in {row['namespace']} on {row['flavor']}. It holds quota: {holds_quota(workload)}."
    return Comparison(case, topic, said, happened, kind=row["binds"], note=note)


def _made_way(workload: Json, uid: str) -> bool:
    """Whether it was preempted for this UID. The message stays even if it has since started on another flavor."""
    conditions = workload.get("status", {}).get("conditions", [])
    return any(each["type"] == "Preempted" and uid in each["message"] for each in conditions)


def _running_pods(job: Json, settled: Settled) -> int:
    meta = job["metadata"]
    return sum(
        pod["metadata"]["namespace"] == meta["namespace"]
        and pod["metadata"].get("labels", {}).get("job-name") == meta["name"]
        and pod["status"]["phase"] == "Running"
        for pod in settled.pods
    )


ROOM = Suite(
    name="room",
    about="Jobs of the sizes that `room` gives, and the next size up, with and without preempting",
    run=run,
    needs=(Need("the gate TopologyAwareScheduling", lambda settings: settings.gate("TopologyAwareScheduling")),),
)
