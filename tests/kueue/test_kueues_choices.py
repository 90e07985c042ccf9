"""Jobs that wait because of what Kueue chose for them, or for another job: a node, a flavor, a charge or a queue."""

import pytest

from dashboard.demo.jobs import pod_spec
from integrations.cluster.objects import LIMIT_RANGES, PODS
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api, labels
from tests.clusters import GPU, cluster, code_of, findings, job_named, report_of, waiting
from tests.kueue.fixes import fixes_of, names


def two_hosts(**config):
    """Two nodes of 8 GPUs, which the flavor `placed` has in a topology, and the flavor `loose` has without one."""
    kueue = cluster(**config)
    kueue.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": HOSTNAME}]})
    kueue.flavor("placed", nodeLabels={"pool": "gpu"}, topologyName="hosts")
    kueue.flavor("loose", nodeLabels={"pool": "gpu"})
    kueue.team("lab", {"placed": {GPU: 16}})
    kueue.team("other", {"loose": {GPU: 16}})
    nodes = [kueue.node(f"n{index}", {GPU: 8}, {"pool": "gpu"}) for index in (0, 1)]
    return kueue, nodes


def refuse(kueue, pod, **selector):
    pod["spec"] |= {"nodeName": "", "nodeSelector": pod["spec"]["nodeSelector"] | selector}
    refused = kueue.condition("PodScheduled", status=False, reason="Unschedulable")
    pod["status"] = {"phase": "Pending", "conditions": [refused]}


def cordon(kueue, node):
    node["spec"]["unschedulable"] = True


def taint(kueue, node):
    node["spec"]["taints"] = [{"key": "repair", "effect": "NoSchedule"}]


def rename(kueue, node):
    node["metadata"]["labels"][HOSTNAME] = "n9"


def fill(kueue, node):
    kueue.add(PODS, "stranger", "default", spec=pod_spec({GPU: 8}, nodeName="n0"), status={"phase": "Running"})


def leave(kueue, node):
    """The node has room, so it is a volume or the like that the scheduler objects to."""


@pytest.mark.parametrize(
    ("mishap", "variant"),
    [(cordon, "closed"), (taint, "closed"), (rename, "closed"), (fill, "full"), (leave, "refused")],
)
def test_a_pod_that_is_tied_to_one_node_is_not_told_about_all_nodes(mishap, variant):
    kueue, (chosen, _) = two_hosts()
    [pod] = kueue.job("lab", "tied", {GPU: 8}, on="placed").pods
    refuse(kueue, pod, **{HOSTNAME: "n0"})
    mishap(kueue, chosen)
    assert code_of(job_named(report_of(kueue), "tied")) == f"pods-unschedulable/tied-{variant}"
    assert "tied its pod to one node" in waiting(kueue)["tied"]["summary"]
    assert not fixes_of(kueue, "tied")


@pytest.mark.parametrize(("placed", "code"), [(2, "pods-gated/slices"), (3, "pods-gated/own-gate")])
def test_pods_beyond_the_last_whole_slice_are_not_blamed_on_a_refused_update(placed, code):
    kueue, _ = two_hosts()
    job = kueue.job("lab", "sliced", {GPU: 1}, pods=3, on="placed")
    job.workload["spec"]["podSets"][0]["topologyRequest"] = {
        "podSetSliceRequiredTopology": HOSTNAME,
        "podSetSliceSize": 2,
    }
    job.workload["status"]["admission"]["podSetAssignments"][0]["topologyAssignment"]["domains"][0]["count"] = placed
    job.pods[2]["spec"] |= {"nodeName": "", "schedulingGates": [{"name": labels.TOPOLOGY_GATE}]}
    job.pods[2]["status"] = {"phase": "Pending"}
    assert code_of(job_named(report_of(kueue), "sliced")) == code


def test_jobs_that_fill_a_topology_from_another_flavor_are_named():
    kueue, _ = two_hosts()
    kueue.job("other", "filler", {GPU: 8}, pods=2, on="loose")
    kueue.job("lab", "gang", {GPU: 8})
    assert "belong to other/filler, admitted on a flavor with no topology" in waiting(kueue)["gang"]["summary"]


@pytest.mark.parametrize(("cpus_on_big", "is_told"), [(64, True), (2, False)])
def test_a_pod_on_full_nodes_is_told_of_a_flavor_whose_nodes_are_idle(cpus_on_big, is_told):
    kueue = cluster("small", "big")
    kueue.team("lab", {"small": {"cpu": 100}, "big": {"cpu": 100}})
    kueue.node("s", {"cpu": 4}, {"model": "small"})
    kueue.node("b", {"cpu": cpus_on_big}, {"model": "big"})
    kueue.job("lab", "first", {"cpu": 4}, on="small")
    refuse(kueue, kueue.job("lab", "second", {"cpu": 4}, on="small").pods[0])
    assert ("big has both quota and a node with room" in waiting(kueue)["second"]["summary"]) is is_told


def lab(**config):
    kueue = cluster("cpu", **config)
    kueue.team("lab", {"cpu": {"cpu": 4}})
    return kueue


def test_a_holder_that_waits_for_a_check_is_named():
    kueue = lab()
    holder = kueue.job("lab", "holder", {"cpu": 4}).workload
    kueue.reserve(holder, "cpu", minutes=90)
    holder["status"]["admissionChecks"] = [{"name": "scale-up", "state": "Pending", "message": ""}]
    kueue.job("lab", "waiter", {"cpu": 1})
    row = waiting(kueue)["waiter"]
    assert "holder, not running but waiting for an admission check" in row["summary"]
    assert row["action"] == "wait"


def test_a_charge_that_came_from_a_limit_range_is_not_blamed_on_a_resize():
    kueue = lab()
    kueue.add(LIMIT_RANGES, "defaults", "lab", spec={"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]})
    job = kueue.job("lab", "render", {"cpu": 1}, on="cpu")
    job.workload["spec"]["podSets"][0]["template"]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "4"}}
    job.pods[0]["spec"]["containers"][0]["resources"] = {"limits": {"cpu": "4"}, "requests": {"cpu": "4"}}
    assert findings(kueue)["pods-exceed-charge"].variant == "limit-range"


def test_a_queue_label_that_was_changed_under_an_admitted_job_is_reported():
    kueue = lab()
    kueue.job("lab", "stays", {"cpu": 1}, on="cpu")
    kueue.job("lab", "moved", {"cpu": 1}, on="cpu").owner["metadata"]["labels"] = {labels.QUEUE: "roomy"}
    assert names(findings(kueue)["queue-label-ignored"].jobs) == ["moved"]


@pytest.mark.parametrize("has_pods", [True, False])
def test_an_external_kind_with_no_pod_in_sight_may_not_be_running(has_pods):
    kueue = lab(integrations={"frameworks": ["pod"], "externalFrameworks": ["Job.v1.batch"]})
    (kueue.start if has_pods else kueue.admit)(kueue.job("lab", "boxed", {"cpu": 1}), "cpu")
    assert ("no-pods-seen" in job_named(report_of(kueue), "boxed").caveats) is not has_pods


@pytest.mark.parametrize("has_waiter", [True, False])
def test_finished_pods_that_keep_their_nodes_are_shown_to_those_who_wait(has_waiter):
    kueue, _ = two_hosts()
    job = kueue.job("lab", "staged", {GPU: 8}, pods=2, on="placed")
    job.pods[0]["status"]["phase"] = "Succeeded"
    job.workload["status"]["reclaimablePods"] = [{"name": "main", "count": 1}]
    if has_waiter:
        kueue.job("lab", "waiter", {GPU: 8})
        assert names(findings(kueue)["finished-pods-hold-quota"].jobs) == ["staged", "waiter"]
    else:
        assert "finished-pods-hold-quota" not in findings(kueue)
