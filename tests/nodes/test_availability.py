"""What the report makes of nodes that take no pods."""

from datetime import timedelta

import pytest

from dashboard.answers.rows import report_document
from dashboard.demo.outages import cordon, fail
from dashboard.records.scope import EVERYTHING
from dashboard.wording.findings import worded_finding
from dashboard.wording.plan_steps import hardware_words
from integrations.cluster import objects
from integrations.cluster.recording import RecordedTransport
from integrations.kinds.jobs import JOB_KINDS
from integrations.kueue import api, labels
from integrations.kueue.planning.nodes import Pool
from integrations.kueue.planning.steps import Hardware
from integrations.observe import read_cluster
from integrations.schedulers import Schedulers
from tests.clusters import GPU, NOW, cluster, findings, forecast, job_manifest, job_named, report_of, schedulers_of
from tests.yunikorn import clusters as yunikorn

ABOUT_NODES = ("nodes-unavailable", "quota-exceeds-nodes")


def site(nodes=3, quota=24):
    """The nodes n1, n2 and so on, with 8 GPUs each."""
    c = cluster("a100")
    c.team("vision", {"a100": {GPU: quota}})
    for number in range(1, nodes + 1):
        c.node(f"n{number}", {GPU: 8}, {"model": "a100"})
    return c


def first(c):
    return c.find(objects.NODES, "n1")


def cordoned(c):
    cordon(c, "n1")


def not_ready(c):
    fail(c, "n1")


def silent(c):
    fail(c, "n1", is_silent=True)


def new(c):
    first(c)["metadata"]["creationTimestamp"] = c.ago(5)


def tainted(key, effect="NoSchedule"):
    return lambda c: first(c)["spec"]["taints"].append({"key": key, "effect": effect})


def raised(c):
    return {code: finding.severity for code, finding in findings(c).items() if code in ABOUT_NODES}


@pytest.mark.parametrize(
    ("steps", "state", "is_fault"),
    [
        ([cordoned], "cordoned", True),
        ([new, cordoned], "cordoned", True),
        ([not_ready], "not-ready", True),
        ([cordoned, silent], "unreachable", True),
        ([new, silent], "unreachable", True),
        ([new, not_ready], "joining", False),
        ([new, tainted("karpenter.sh/unregistered", "NoExecute")], "joining", False),
        ([tainted("startup-taint.cluster-autoscaler.kubernetes.io/driver")], "stuck-joining", True),
        ([cordoned, tainted("ToBeDeletedByClusterAutoscaler")], "leaving", False),
        ([tainted("karpenter.sh/disrupted")], "leaving", False),
        ([tainted("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")], "available", False),
    ],
)
def test_only_an_available_node_is_capacity_and_only_a_fault_is_raised(steps, state, is_fault):
    c = site()
    for step in steps:
        step(c)
    report = report_of(c)
    assert report.nodes[0].state == state
    assert report.flavors[0].available == {GPU: 24 if state == "available" else 16}
    codes = [finding.code for finding in report.findings if finding.code in ABOUT_NODES]
    assert codes == (["nodes-unavailable"] if is_fault else [])


def test_the_finding_says_what_is_left_and_names_nodes_only_in_its_evidence():
    c = site()
    c.job("vision", "train", {GPU: 8}, on="a100")
    not_ready(c)
    cordon(c, "n2")
    finding = findings(c)["nodes-unavailable"]
    words = worded_finding(finding)
    assert words.summary == (
        "2 nodes are unavailable: 1 cordoned, 1 NotReady. So a100 has 8 GPUs for a quota of 24, and an admitted job "
        "may find no node. 1 job has pods on a lost node."
    )
    assert words.evidence == ("n1 is NotReady, with 1 job on it", "n2 is cordoned")
    assert (finding.severity, finding.namespace, finding.holds) == ("warning", "", {GPU: 16})


def test_a_cordon_that_leaves_enough_is_a_note_and_one_that_no_queue_uses_is_nothing():
    c = site(quota=16)
    c.node("control-plane", {"cpu": 4}, {})
    cordon(c, "control-plane")
    assert raised(c) == {}
    cordoned(c)
    assert raised(c) == {"nodes-unavailable": "note"}


def test_quota_above_all_the_nodes_is_told_against_those_that_are_available():
    c = site(quota=32)
    cordoned(c)
    found = findings(c)
    assert worded_finding(found["quota-exceeds-nodes"]).evidence == (
        "a100: quota of 32 GPUs; nodes (3) have 16 of 24: 1 cordoned",
    )
    assert "quota" not in worded_finding(found["nodes-unavailable"]).summary


def provisioned(on_flavors):
    def build(c):
        c.add(api.ADMISSION_CHECKS, "grow", spec={"controllerName": labels.PROVISIONING})
        rules = {"admissionChecks": [{"name": "grow", "onFlavors": on_flavors}]}
        c.find(api.CLUSTER_QUEUES, "vision")["spec"]["admissionChecksStrategy"] = rules

    return build


def of_karpenter(c):
    first(c)["metadata"]["labels"]["karpenter.sh/nodepool"] = "gpu"


def with_cluster_autoscaler(c):
    c.add(JOB_KINDS["Deployment"].resource, "aws-cluster-autoscaler", "kube-system")


def with_a_job_that_finds_no_node(c):
    [pod] = c.job("vision", "train", {GPU: 8}, on="a100").pods
    del pod["spec"]["nodeName"]
    pod["status"] = {"phase": "Pending", "conditions": [c.condition("PodScheduled", False, "Unschedulable")]}


@pytest.mark.parametrize(
    ("nodes", "build", "severity"),
    [
        (0, provisioned([]), None),
        (1, provisioned(["other"]), "warning"),
        (1, of_karpenter, None),
        (1, with_cluster_autoscaler, "note"),
        (0, lambda c: None, "note"),
        (0, with_a_job_that_finds_no_node, "warning"),
    ],
)
def test_a_pool_that_grows_on_demand_is_no_fault(nodes, build, severity):
    c = site(nodes)
    build(c)
    assert raised(c).get("quota-exceeds-nodes") == severity


def test_a_job_is_marked_for_a_lost_node_but_not_for_a_cordon_or_a_pod_that_had_ended():
    c = site()
    c.job("vision", "lost", {GPU: 4}, on="a100")
    c.job("vision", "half-done", {GPU: 4}, pods=2, on="a100").pods[0]["status"]["phase"] = "Succeeded"
    silent(c)
    cordon(c, "n2")
    report = report_of(c)
    assert {job.ref.name: job.status for job in report.jobs} == {"lost": "node-lost", "half-done": "running"}


def test_forecasts_and_plans_leave_unavailable_nodes_out():
    c = site()
    whole = job_manifest("vision", {GPU: 8}, pods=3)
    assert forecast(c, whole).nodes == "free"
    cordoned(c)
    assert forecast(c, whole).nodes == "lacking"
    pool = Pool(schedulers_of(c).snapshot, "a100")
    assert pool.allocatable[GPU] == 16
    hardware = Hardware("a100", GPU, 8, 8, 1, is_modelled=False, unavailable_nodes=pool.unavailable_count)
    assert hardware_words(hardware).endswith("That leaves out 1 node that is unavailable.")


def test_a_node_that_never_becomes_ready_is_raised_though_nothing_else_changes():
    c = site()
    new(c)
    not_ready(c)
    snapshot = read_cluster(RecordedTransport(c.recording(), "a test cluster"))
    snapshot.memo = {}
    early, soon, late = (Schedulers(snapshot, NOW + timedelta(minutes=n)).analyse(set()) for n in (0, 1, 11))
    assert soon.nodes is early.nodes
    assert (early.nodes[0].state, late.nodes[0].state) == ("joining", "not-ready")


def test_under_yunikorn_a_lost_node_marks_its_job_and_its_pool():
    y = yunikorn.yunikorn(yunikorn.leaf("a"))
    y.job("web", "crawl", {"cpu": 4}, 2, queue="root.a", asks="root.a", on="n1")
    fail(y.cluster, "n1")
    report = yunikorn.schedulers(y).analyse()
    assert job_named(report, "crawl").status == "node-lost"
    assert (report.flavors[0].available["cpu"], report.flavors[0].unavailable_nodes) == (16_000, {"not-ready": 1})
    assert [domain.free["cpu"] for domain in report.flavors[0].domains] == [0, 16_000]
    document = report_document(report, EVERYTHING, {})
    assert "nodes-unavailable" in {finding["code"] for finding in document["findings"]}
    assert [(job["name"], job["pods"], job["requests"]) for job in document["nodes"][0]["jobs"]] == [
        ("crawl", 2, {"cpu": 8})
    ]


def test_nothing_is_said_to_be_free_where_pods_cannot_be_read():
    [node] = report_document(report_of(site(1), pods=403), EVERYTHING, {})["nodes"]
    assert (node["requested"], node["free"]) == (None, None)
