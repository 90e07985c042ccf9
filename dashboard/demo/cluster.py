"""The demo: a research company's GPU cluster, with a dozen teams and most of the reasons for waiting.

In the calls that add a job, `on` is the flavor on which it runs, and without that it waits. `minutes` is its age,
and `says` is Kueue's message about it. `cluster.held` adds a suspended Job that has no Workload.
"""

from datetime import UTC, datetime
from typing import Any

from dashboard.demo.analytics import add_analytics
from dashboard.demo.builder import HOME, Json
from dashboard.demo.jobs import JobBuilder, Requests, owned_by, pod_spec
from dashboard.demo.outages import cordon, fail
from dashboard.demo.people import submitter_of
from integrations.cluster import objects
from integrations.cluster.recording import RecordedTransport
from integrations.kueue import api, labels
from integrations.kueue.jobs.frameworks import BY_NAME, JOB

GPU = "nvidia.com/gpu"
MODEL = "gpu.example/model"
RACK = "dc.example/rack"
SPOT = "cloud.example/spot"
_RACK_ROWS = {"h100": "h", "a100": "a", "l4": "l", "gb200": "r"}
NO_QUOTA = (
    "couldn't assign flavors to pod set main: insufficient unused quota for nvidia.com/gpu in flavor {}, {} more needed"
)


def gpus(count: int) -> Requests:
    """One pod's requests: this many GPUs, with the CPU and memory that go with them."""
    return {"cpu": 6 * count, "memory": f"{48 * count}Gi", GPU: count}


def cpus(count: int) -> Requests:
    """One pod's requests: this many cores, with the memory that goes with them."""
    return {"cpu": count, "memory": f"{4 * count}Gi"}


def gpu_quota(count: int, *, borrow: int | None = None, lend: int | None = None) -> dict[str, Any]:
    """One flavor's quota: this many GPUs, with their borrowing and lending limits, and CPU and memory to spare."""
    return {"cpu": 12 * count, "memory": f"{96 * count}Gi", GPU: (count, borrow, lend)}


def only_namespaces(*namespaces: str) -> Json:
    """A namespaceSelector that matches these namespaces and no others."""
    return {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}]}


def demo_transport() -> RecordedTransport:
    """Builds the demo as of now, and returns a transport that answers as its API server would."""
    return RecordedTransport(build(datetime.now(UTC)).recording(), "the demo cluster", frozen=False)


def build(now: datetime) -> JobBuilder:
    """Makes every object of the demo cluster, with ages that count back from `now`."""
    skipped = {"key": "kueue", "operator": "NotIn", "values": ["off"]}
    system = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", HOME]}
    cluster = JobBuilder(now, managedJobsNamespaceSelector={"matchExpressions": [system, skipped]})
    _add_hardware(cluster)
    _add_research(cluster)
    _add_products(cluster)
    _add_frontier(cluster)
    _add_shared_services(cluster)
    _add_platform(cluster)
    _add_outages(cluster)
    _name_submitters(cluster)
    add_analytics(cluster)
    _label_namespaces(cluster)
    return cluster


def _add_outages(cluster: JobBuilder) -> None:
    """Fails a node under a job and cordons two, and adds a pod that takes GPUs outside any queue.

    None of it takes room that a waiting job could use, so each job waits for the same reason with it as without.
    """
    fail(cluster, "h100-03")
    cordon(cluster, "h100-04")
    cordon(cluster, "l4-12")
    spec = pod_spec(gpus(3), nodeName="l4-11")
    cluster.add(objects.PODS, "notebook", "sandbox", minutes=90, spec=spec, status={"phase": "Running"})


def _name_submitters(cluster: JobBuilder) -> None:
    """Marks each Job that has started with a person of its team."""
    for job in cluster.items[JOB.resource.name]:
        meta = job["metadata"]
        if not job["spec"].get("suspend"):
            meta.setdefault("annotations", {})["queuesight/submitter"] = submitter_of(meta["namespace"], meta["name"])


def _label_namespaces(cluster: JobBuilder) -> None:
    """Labels namespaces with the group that may see them, and with their team.

    A namespace gets a group only if a ClusterQueue has its name. Its team follows from its queue's cohort.
    """
    queues = cluster.items[api.CLUSTER_QUEUES.name]
    cohorts = {queue["metadata"]["name"]: queue["spec"].get("cohortName") for queue in queues}
    for namespace in cluster.items[objects.NAMESPACES.name]:
        name = namespace["metadata"]["name"]
        if name in cohorts:
            namespace["metadata"]["labels"]["queuesight/group"] = name
    for local_queue in cluster.items[api.LOCAL_QUEUES.name]:
        cohort = cohorts.get(local_queue["spec"]["clusterQueue"])
        team = cohort if cohort in ("research", "products") else "platform"
        if home := cluster.find(objects.NAMESPACES, local_queue["metadata"]["namespace"]):
            home["metadata"]["labels"].setdefault("queuesight/team", team)


def _add_hardware(cluster: JobBuilder) -> None:
    """Adds the nodes with their flavors and racks, the priority classes and the cohorts."""
    cluster.add(
        api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": RACK}, {"nodeLabel": "kubernetes.io/hostname"}]}
    )
    for model, nodes, gpu_count in (("h100", 12, 8), ("a100", 12, 8), ("l4", 12, 4), ("gb200", 16, 4)):
        cluster.flavor(model, nodeLabels={MODEL: model}, **({"topologyName": "racks"} if model == "gb200" else {}))
        for index in range(nodes):
            cluster.node(
                f"{model}-{index + 1:02}",
                {"cpu": 16 * gpu_count, "memory": f"{128 * gpu_count}Gi", GPU: gpu_count},
                {MODEL: model, RACK: f"{_RACK_ROWS[model]}{index // 4 + 1}"},
            )
    taint = {"key": SPOT, "value": "true", "effect": "NoSchedule"}
    cluster.flavor("spot", nodeLabels={SPOT: "true"}, nodeTaints=[taint])
    cluster.flavor("cpu", nodeLabels={"pool": "cpu"})
    for index in range(1, 7):
        cluster.node(f"cpu-{index:02}", {"cpu": 96, "memory": "384Gi"}, {"pool": "cpu"})
        cluster.node(f"spot-{index:02}", {"cpu": 64, "memory": "256Gi"}, {SPOT: "true"}, [taint])
    for value, name in ((-10, "best-effort"), (100, "high"), (1000, "production")):
        cluster.priority_class(value, name)
    cluster.cohort("company")
    cluster.cohort("research", parent="company")
    cluster.cohort("products", parent="company", quotas={"a100": {"cpu": 0, "memory": 0, GPU: (0, 4)}})


def _add_research(cluster: JobBuilder) -> None:
    """Adds five teams that borrow from each other, and jobs that run, lack quota or have been preempted."""
    reclaims = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    cluster.team("language", {"h100": gpu_quota(48)}, cohort="research", namespaceSelector=only_namespaces("language"))
    cluster.team(
        "vision",
        {"h100": gpu_quota(24), "a100": gpu_quota(24, borrow=8)},
        cohort="research",
        namespaceSelector=only_namespaces("vision"),
        preemption=reclaims,
    )
    cluster.team(
        "speech",
        {"h100": gpu_quota(16), "a100": gpu_quota(16, borrow=0)},
        cohort="research",
        namespaceSelector=only_namespaces("speech"),
    )
    cluster.team(
        "robotics",
        {"a100": gpu_quota(16, borrow=4)},
        cohort="research",
        namespaceSelector=only_namespaces("robotics"),
        preemption=reclaims,
    )
    cluster.team(
        "genomics",
        {"a100": gpu_quota(16, borrow=0, lend=0)},
        cohort="research",
        namespaceSelector=only_namespaces("genomics"),
        queueingStrategy="StrictFIFO",
    )

    cluster.job("language", "pretrain-13b", gpus(8), pods=3, on="h100", minutes=2900)
    cluster.job("language", "distill-3b", gpus(8), on="h100", minutes=410)
    cluster.job("language", "rlhf-13b", gpus(8), pods=2, minutes=205, says=NO_QUOTA.format("h100", 8))
    roles = {"driver": (cpus(4), 1), "workers": (gpus(8), 16)}
    too_big = (
        "couldn't assign flavors to pod set workers: insufficient quota for nvidia.com/gpu in flavor h100, "
        "previously considered podsets requests (0) + current podset request (128) > maximum capacity (88)"
    )
    cluster.job_set("language", "pretrain-70b", roles, minutes=1510, says=too_big)
    cluster.job("language", "eval-harness", gpus(2), queue="mian", minutes=47, says="LocalQueue mian doesn't exist")

    cluster.job("vision", "video-diffusion", gpus(8), pods=4, on="h100", minutes=760)
    cluster.job("vision", "detector-v9", gpus(8), on="a100", minutes=330)
    urgent = cluster.job("vision", "release-candidate", gpus(8), pods=2, on="a100", priority=100, minutes=38)
    bumped = cluster.job(
        "vision", "ablation-depth", gpus(8), priority=-10, minutes=640, says=NO_QUOTA.format("a100", 8)
    )
    cluster.preempt(bumped, urgent, times=6, minutes=38)
    cluster.job("vision", "segmenter-b200", gpus(4), minutes=95, nodeSelector={MODEL: "b200"})
    cluster.held("vision", "hotfix-retrain", gpus(4), minutes=22)["metadata"]["labels"][labels.PRIORITY_CLASS] = "hihg"

    cluster.job("speech", "asr-multilingual", gpus(8), pods=3, on="h100", minutes=1220)
    cluster.job("speech", "tts-base", gpus(4), pods=3, on="a100", minutes=180)
    for index in range(1, 6):
        cluster.job(
            "speech",
            f"lr-sweep-{index}",
            gpus(6),
            minutes=70 - index,
            says="" if index > 1 else NO_QUOTA.format("a100", 2),
        )

    cluster.job("robotics", "grasp-policy", gpus(8), on="a100", priority=100, minutes=500)
    leaving = cluster.job("robotics", "sim-rollouts", gpus(4), pods=3, on="a100", priority=-10, minutes=260)
    waiting = cluster.job(
        "robotics",
        "demo-day",
        gpus(8),
        priority=100,
        minutes=1,
        says=NO_QUOTA.format("a100", 8) + ". Pending the preemption of 1 workload(s)",
    )
    cluster.preempt(leaving, waiting, minutes=1)
    for pod in leaving.pods:  # within their grace period for as long as a demo is left running, and so not stuck
        pod["metadata"]["deletionTimestamp"] = cluster.ago(-30 * 24 * 60)

    cluster.job("genomics", "fold-batch-12", gpus(4), pods=3, on="a100", minutes=900)
    cluster.job("genomics", "fold-batch-13", gpus(4), pods=3, minutes=310, says=NO_QUOTA.format("a100", 8))
    cluster.job("genomics", "variant-qc", gpus(1), minutes=140)
    cluster.job("genomics", "align-reads", gpus(2), minutes=55)


def _add_products(cluster: JobBuilder) -> None:
    """Adds three teams, with a Deployment and with jobs that fail to start, are deactivated or back off."""
    cluster.team(
        "search",
        {"l4": gpu_quota(16, borrow=4), "a100": gpu_quota(8)},
        cohort="products",
        namespaceSelector=only_namespaces("search"),
    )
    cluster.team(
        "ads", {"l4": gpu_quota(8, borrow=0, lend=2)}, cohort="products", namespaceSelector=only_namespaces("ads")
    )
    cluster.team(
        "assistant", {"l4": gpu_quota(12, borrow=0)}, cohort="products", namespaceSelector=only_namespaces("assistant")
    )
    cluster.job("search", "embed-corpus", gpus(4), pods=4, on="l4", minutes=1400)
    cluster.job("search", "rerank-train", gpus(4), on="a100", minutes=240)
    cluster.job(
        "search", "embed-refresh", gpus(4), minutes=33, says=NO_QUOTA.format("l4", 2), nodeSelector={MODEL: "l4"}
    )

    for index, replica in enumerate(cluster.deployment("assistant", "chat-api", gpus(4), replicas=4, minutes=18)):
        if index < 3:
            cluster.start(replica, "l4", minutes=18)

    failing = cluster.job("ads", "ctr-nightly", gpus(2), on="l4", minutes=26).pods[0]
    pulling = {"reason": "ImagePullBackOff", "message": 'Back-off pulling image "ctr-trainer:2.14-rc"'}
    failing["status"] = {"phase": "Pending", "containerStatuses": [{"name": "main", "state": {"waiting": pulling}}]}
    paused = cluster.job(
        "ads",
        "bid-model",
        gpus(2),
        minutes=4400,
        says="The workload is deactivated due to exceeding the maximum execution time",
    )
    paused.workload["spec"]["active"] = False
    paused.workload["status"]["conditions"].append(
        cluster.condition("Evicted", status=True, reason="DeactivatedDueToMaximumExecutionTimeExceeded", minutes=2960)
    )
    flaky = cluster.job("ads", "creative-gen", gpus(1), minutes=130, says="Exceeded the PodsReady timeout")
    flaky.workload["status"]["requeueState"] = {"count": 3, "requeueAt": cluster.ago(-25)}
    flaky.workload["status"]["conditions"].append(
        cluster.condition("Requeued", status=False, reason="PodsReadyTimeout")
    )
    replicas = {"Worker": {"replicas": 2, "template": {"spec": pod_spec(gpus(1))}}}
    cluster.add(
        BY_NAME["kubeflow.org/pytorchjob"].resource,
        "legacy-ranker",
        "ads",
        meta={"labels": {labels.QUEUE: "main"}},
        spec={"pytorchReplicaSpecs": replicas},
    )


def _add_frontier(cluster: JobBuilder) -> None:
    """Adds a job that has quota but fits in no rack, and a team whose queue names a flavor that is missing."""
    cluster.team("frontier", {"gb200": gpu_quota(64)}, namespaceSelector=only_namespaces("frontier"))
    for index, name in enumerate(("moe-experts", "long-context", "reasoning-rl", "tokenizer-study")):
        # Each takes a part of its own rack, so that half of the GPUs are free but no whole rack is.
        run = cluster.job("frontier", name, gpus(4), pods=2, on="gb200", rack=RACK, minutes=700 - 90 * index)
        hosts = [f"gb200-{4 * index + place:02}" for place in (1, 2)]
        run.workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]["domains"] = [
            {"values": [host], "count": 1} for host in hosts
        ]
        for pod, host in zip(run.pods, hosts, strict=True):
            pod["spec"]["nodeName"] = host
    says = 'couldn\'t assign flavors to pod set main: topology "racks" allows to fit only 2 out of 4 pod(s)'
    cluster.job("frontier", "moe-scale-up", gpus(4), pods=4, rack=RACK, minutes=165, says=says)

    cluster.team(
        "compilers",
        {"mi300": {"cpu": 96, "memory": "768Gi", "amd.com/gpu": 8}},
        namespaceSelector=only_namespaces("compilers"),
    )
    cluster.job(
        "compilers",
        "rocm-kernels",
        {**cpus(12), "amd.com/gpu": 2},
        minutes=2800,
        says="ClusterQueue compilers is inactive",
    )


def _add_shared_services(cluster: JobBuilder) -> None:
    """Adds the CPU and spot queues and the interns, whose jobs meet taints, limits and an admission check."""
    cluster.team("data-platform", {"cpu": {"cpu": 320, "memory": "1280Gi"}})
    cluster.local_queue("data-platform", "default", "data-platform")
    cluster.cluster_queue(
        "spot", {"spot": {"cpu": 384, "memory": "1536Gi"}}, namespaceSelector={"matchLabels": {"org": "staff"}}
    )
    cluster.job("data-platform", "crawl-dedupe", cpus(32), pods=6, on="cpu", minutes=150)
    cluster.job(
        "data-platform",
        "ocr-backfill",
        gpus(1),
        minutes=380,
        says="couldn't assign flavors to pod set main: resource nvidia.com/gpu unavailable in ClusterQueue",
    )
    group = {"labels": {labels.POD_GROUP: "shuffle"}, "annotations": {labels.POD_GROUP_SIZE: "4"}}
    cluster.gated_pod("data-platform", "shuffle-0", cpus(8), minutes=64, **group)

    cluster.namespace("analytics", {"org": "staff"})
    cluster.local_queue("analytics", "main", "spot")
    cluster.local_queue("analytics", "on-demand", "data-platform")
    cluster.job(
        "analytics",
        "churn-report",
        cpus(16),
        pods=2,
        minutes=88,
        says="couldn't assign flavors to pod set main: untolerated taint in flavor spot",
    )
    capped = cluster.admit(
        cluster.job("analytics", "quarter-close", cpus(16), pods=2, queue="on-demand", minutes=41), "cpu", minutes=41
    )
    cluster.warn(
        capped.owner,
        "FailedCreate",
        'Error creating: pods "quarter-close-x7k2p" is forbidden: exceeded quota: team, '
        "requested: requests.cpu=16, used: requests.cpu=0, limited: requests.cpu=8",
    )

    cluster.add(
        api.ADMISSION_CHECKS,
        "budget-approval",
        spec={"controllerName": "finance.example/budget"},
        status={"conditions": [cluster.condition("Active", status=True)]},
    )
    checks = {"admissionChecks": [{"name": "budget-approval"}]}
    cluster.team(
        "interns", {"l4": gpu_quota(4)}, namespaceSelector=only_namespaces("interns"), admissionChecksStrategy=checks
    )
    cluster.local_queue("interns", "spot", "spot")
    cluster.local_queue("interns", "summer", "interns", stopPolicy="Hold")
    cluster.add(
        objects.LIMIT_RANGES, "small-pods", "interns", spec={"limits": [{"type": "Container", "max": {"cpu": "8"}}]}
    )
    approval = cluster.job("interns", "style-transfer", gpus(1), minutes=190).workload
    cluster.reserve(approval, "l4", minutes=190)
    approval["status"]["admissionChecks"] = [
        {"name": "budget-approval", "state": "Pending", "message": "Waiting for the cost centre"}
    ]
    cluster.job(
        "interns",
        "big-notebook",
        {**gpus(1), "cpu": 32},
        minutes=15,
        says="resources validation failed: spec.podSets[0].template.spec.containers[0]: "
        'Invalid value: ["cpu"]: requests must not exceed its limits',
    )
    cluster.job(
        "interns", "poster-figures", gpus(1), queue="summer", minutes=7300, says="LocalQueue summer is inactive"
    )
    spot = [{"key": SPOT, "operator": "Exists"}]
    cluster.job(
        "interns",
        "scrape",
        cpus(4),
        queue="spot",
        minutes=52,
        tolerations=spot,
        says="Workload namespace doesn't match ClusterQueue selector",
    )


def _add_platform(cluster: JobBuilder) -> None:
    """Adds a namespace that Kueue skips, with a Job stuck in it, and Deployments that use no queue."""
    cluster.namespace("sandbox", {"kueue": "off"})
    cluster.local_queue("sandbox", "main", "data-platform")
    cluster.held("sandbox", "try-kueue", cpus(2), minutes=1900)
    for namespace, name in (
        ("cert-manager", "cert-manager-webhook"),
        ("monitoring", "prometheus"),
        ("gpu-operator", "gpu-operator"),
    ):
        cluster.namespace(namespace)
        template = {"spec": pod_spec({"cpu": "200m"})}
        owner = cluster.add(BY_NAME["deployment"].resource, name, namespace, spec={"template": template})
        replica_set = cluster.add(objects.REPLICA_SETS, f"{name}-5f6d", namespace, meta=owned_by(owner))
        cluster.add(
            objects.PODS,
            f"{name}-5f6d-0",
            namespace,
            meta=owned_by(replica_set),
            spec={**template["spec"], "nodeName": "cpu-06"},
            status={"phase": "Running"},
        )
