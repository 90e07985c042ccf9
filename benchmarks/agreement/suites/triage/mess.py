"""A cluster as an admin might find it on a Monday: a few cohort trees, each with a backlog and some faults."""

from collections.abc import Callable

from benchmarks.agreement import manifests
from benchmarks.agreement.suite import Case
from benchmarks.agreement.suites.fixes.site import Site
from integrations.kueue import labels

TREES = 3
FAULTS_PER_TREE = 2


def draw_sites(case: Case, *, weighted: bool) -> list[Site]:
    sites = [Site.draw(Case(case.name("tree"), number), weighted=weighted) for number in range(TREES)]
    faults = case.rng.sample(_FAULTS, TREES * FAULTS_PER_TREE)
    for number, site in enumerate(sites):
        _size_nodes(site)
        _add_backlog(site)
        for fault in faults[number::TREES]:
            fault(site, site.case.rng.choice(site.tree.queues))
    return sites


def _size_nodes(site: Site) -> None:
    """Gives each flavor's node a few CPUs more than its quota, so that nodes bound what is worth raising."""
    owners = [item for item in site.setup if item["kind"] in ("ClusterQueue", "Cohort")]
    flavors = [each for item in owners for group in item["spec"].get("resourceGroups", ()) for each in group["flavors"]]
    for node in (item for item in site.setup if item["kind"] == "Node"):
        quota = sum(
            each["resources"][0]["nominalQuota"] for each in flavors if each["name"] == node["metadata"]["name"]
        )
        node["status"]["allocatable"]["cpu"] = str(quota + site.case.rng.randint(0, 8))


def _add_backlog(site: Site) -> None:
    rng = site.case.rng
    queues = [site.home, *site.tree.queues]
    for index in range(rng.randint(8, 12)):
        priority = rng.choice(["low", "low", "normal", "urgent"])
        site.later_jobs.append(site.other_job(f"late{index}", rng.choice(queues), rng.randint(2, 5), priority))


def _jobs_labelled(site: Site, queue: str, name: str, count: int, marks: dict[str, str]) -> None:
    jobs = (site.other_job(f"{name}{index}", queue) for index in range(count))
    site.later_jobs += [manifests.labelled(job, marks) for job in jobs]


def _stopped_cluster_queue(site: Site, queue: str) -> None:
    site.tree.spec_of("ClusterQueue", queue)["stopPolicy"] = site.case.rng.choice(["Hold", "HoldAndDrain"])


def _stopped_local_queue(site: Site, queue: str) -> None:
    site.setup.append(manifests.local_queue(queue, queue, "paused", stopPolicy="Hold"))
    _jobs_labelled(site, queue, "paused", 2, {labels.QUEUE: "paused"})


def _missing_local_queue(site: Site, queue: str) -> None:
    _jobs_labelled(site, queue, "lost", 2, {labels.QUEUE: "batch"})


def _mistyped_queue(site: Site, queue: str) -> None:
    _jobs_labelled(site, queue, "typo", 1, {labels.QUEUE: "mian"})


def _missing_priority_class(site: Site, queue: str) -> None:
    _jobs_labelled(
        site, queue, "classless", site.case.rng.randint(1, 2), {labels.PRIORITY_CLASS: site.case.name("urgnet")}
    )


def _missing_flavor(site: Site, queue: str) -> None:
    """It has no quota, so that either way of mending the queue starts the same jobs."""
    [group] = site.tree.spec_of("ClusterQueue", queue)["resourceGroups"]
    group["flavors"].append({"name": site.case.name("gone"), "resources": [{"name": "cpu", "nominalQuota": 0}]})


def _orphan(site: Site, queue: str) -> None:
    """It keeps its quota only where Kueue's gate FinishOrphanedWorkloads is off."""
    workload = manifests.workload(queue, "orphan", [manifests.pod_set("main", 1, site.template({"cpu": 3}))], 1000)
    site.first_jobs.insert(0, manifests.labelled(workload, {labels.JOB_UID: "00000000-0000-0000-0000-000000000000"}))


def _may_not_borrow(site: Site, _: str) -> None:
    """The busiest queue is kept from a neighbour's idle quota."""
    cohort = site.queue_spec.setdefault("cohortName", site.case.name("pair"))
    site.add_queue("idle", 8, cohortName=cohort)
    for quota in site.quotas(site.home):
        quota["borrowingLimit"] = 0
    _add_cpus(site, 8)


def _does_not_lend(site: Site, _: str) -> None:
    cohort = site.queue_spec.setdefault("cohortName", site.case.name("pair"))
    [quota] = site.quotas(site.add_queue("hoard", 8, cohortName=cohort))
    quota["lendingLimit"] = 0
    _add_cpus(site, 8)


def _add_cpus(site: Site, cpus: int) -> None:
    [node] = [item for item in site.setup if item["kind"] == "Node" and item["metadata"]["name"] == site.flavors[0]]
    node["status"]["allocatable"]["cpu"] = str(int(node["status"]["allocatable"]["cpu"]) + cpus)


_FAULTS: list[Callable[[Site, str], None]] = [
    _stopped_cluster_queue,
    _stopped_local_queue,
    _missing_local_queue,
    _mistyped_queue,
    _missing_priority_class,
    _missing_flavor,
    _orphan,
    _may_not_borrow,
    _does_not_lend,
]
