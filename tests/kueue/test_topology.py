"""Topology-aware scheduling: quota is ample here, so the nodes decide."""

import pytest

from dashboard.demo.jobs import pod_spec
from dashboard.records.scope import EVERYTHING
from dashboard.wording.causes import summary
from integrations.cluster import objects
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from tests.clusters import cluster, code_of, forecast, job_named, schedulers_of, workload_manifest

RACK = {"required": "rack"}


def racks(*cpus, levels=("rack", HOSTNAME), release="v0.19.2", **spec):
    """Each argument is a rack, as the CPUs of its nodes."""
    kueue = cluster(release=release)
    kueue.add(api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": level} for level in levels]})
    kueue.flavor("racked", nodeLabels={"model": "racked"}, topologyName="racks")
    for rack, nodes in enumerate(cpus):
        for index, size in enumerate(nodes):
            kueue.node(f"node-{rack}-{index}", {"cpu": size}, {"model": "racked", "rack": f"rack-{rack}"})
    kueue.team("ours", {"racked": {"cpu": 100}}, **spec)
    return kueue


def pods(count, request=None, cpus=1):
    return {"cpu": cpus}, count, {"topologyRequest": request} if request else {}


def sliced(level, size):
    return {"podSetSliceRequiredTopology": level, "podSetSliceSize": size}


def outcome(kueue, *pod_sets):
    result = forecast(kueue, workload_manifest("ours", *pod_sets))
    return code_of(result.job) or result.outcome


NEVER = "topology-no-fit/never"
GROUP = {**RACK, "podSetGroupName": "group"}
CASES = {
    "required, within a rack": ([pods(6, RACK)], "admitted"),
    "required, beyond any rack": ([pods(7, RACK)], NEVER),
    "preferred spreads": ([pods(10, {"preferred": "rack"})], "admitted"),
    "preferred, beyond all nodes": ([pods(11, {"preferred": "rack"})], NEVER),
    "unconstrained spreads": ([pods(10, {"unconstrained": True})], "admitted"),
    "placement is implied": ([pods(11)], NEVER),
    "a pod is not split over nodes": ([pods(1, RACK, cpus=5)], NEVER),
    "slices that fit their nodes": ([pods(6, RACK | sliced(HOSTNAME, 3))], "admitted"),
    "slices that leave gaps": ([pods(6, RACK | sliced(HOSTNAME, 2))], NEVER),
    "slices alone": ([pods(8, sliced("rack", 4))], "admitted"),
    "a pod set takes the tightest rack": ([pods(4, RACK), pods(6, RACK)], "admitted"),
    "and is not moved for a later one": ([pods(3, RACK), pods(3, RACK), pods(1, RACK, cpus=4)], NEVER),
    "a leader shares its workers' rack": ([pods(1, GROUP), pods(5, GROUP)], "admitted"),
    "and takes room in it": ([pods(1, GROUP), pods(6, GROUP)], NEVER),
    "a level that the topology lacks": ([pods(1, {"required": "block"})], "no-matching-flavor"),
}


@pytest.mark.parametrize(("pod_sets", "expected"), CASES.values(), ids=CASES)
def test_placement_on_empty_nodes(pod_sets, expected):
    assert outcome(racks([3, 3], [4]), *pod_sets) == expected


def test_nodes_are_pooled_when_the_lowest_level_is_not_the_host():
    assert outcome(racks([3, 3], levels=["rack"]), pods(1, RACK, cpus=5)) == "admitted"


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({"unschedulable": True}, NEVER),
        ({"taints": [{"key": "broken", "effect": "NoSchedule"}]}, "topology-no-fit/tainted"),
    ],
    ids=["cordoned", "tainted"],
)
def test_an_unusable_node_does_not_count(spec, expected):
    kueue = racks([3, 3])
    kueue.find(objects.NODES, "node-0-0")["spec"] = spec
    assert outcome(kueue, pods(4, RACK)) == expected


def test_a_flavor_without_nodes_is_the_admins_to_mend():
    assert outcome(racks(), pods(1, RACK)) == "topology-no-fit/no-nodes"


def test_a_running_job_makes_it_wait():
    kueue = racks([3, 3], [4])
    kueue.job("ours", "running", {"cpu": 2}, on="racked")
    assert outcome(kueue, pods(5, RACK)) == "topology-no-fit"


def test_only_the_jobs_in_one_rack_are_evicted():
    kueue = racks([4], [4], preemption={"withinClusterQueue": "LowerPriority"})
    for name, priority in {"left-1": 1, "left-2": 4, "right-1": 2, "right-2": 3}.items():
        kueue.job("ours", name, {"cpu": 2}, on="racked", priority=priority)
    result = forecast(kueue, workload_manifest("ours", pods(4, RACK), priority=10))
    assert sorted(each.ref.name for each in result.victims) == ["right-1", "right-2"]


def test_partial_admission_shrinks_to_a_rack():
    manifest = workload_manifest("ours", ({"cpu": 1}, 9, {"minCount": 2, "topologyRequest": RACK}))
    assert forecast(racks([3, 3], [4]), manifest).pod_sets[0].count == 6


def said(kueue, manifest):
    result = forecast(kueue, manifest)
    return summary(result.job, result.queue, EVERYTHING, result.job.created)


def with_a_foreign_pod():
    """A rack of 6 CPUs, 2 of which are taken by a pod that Kueue did not place."""
    kueue = racks([3, 3])
    spec = pod_spec({"cpu": 2}, nodeName="node-0-0")
    kueue.add(objects.PODS, "other", "default", spec=spec, status={"phase": "Running"})
    return kueue


@pytest.mark.parametrize(("count", "expected"), [(6, "topology-no-fit/occupied"), (7, NEVER)])
def test_pods_that_kueue_did_not_place_do_not_make_a_job_too_large(count, expected):
    job = forecast(with_a_foreign_pod(), workload_manifest("ours", pods(count, RACK))).job
    facts = job.blockers[0].facts
    assert (code_of(job), facts["fitting"], facts["pods"]) == (expected, 4, count)


@pytest.mark.parametrize("count", [6, 7])
def test_the_sentence_says_how_many_pods_have_room(count):
    manifest = workload_manifest("ours", pods(count, RACK))
    assert f"room for only 4 of its {count} pods" in said(with_a_foreign_pod(), manifest)


def test_no_room_at_all_is_said_without_a_zero():
    assert "no room for its pod now" in said(racks([3]), workload_manifest("ours", pods(1, RACK, cpus=5)))


SHRINKABLE = workload_manifest("ours", ({"cpu": 1}, 300, {"minCount": 200}))


def test_a_job_that_may_shrink_is_tried_down_to_its_smallest_size():
    job = forecast(racks([3]), SHRINKABLE).job
    assert (job.cause, job.blockers[0].facts["min_pods"], job.pod_count) == ("exceeds-capacity", 200, 300)


def test_a_job_that_may_shrink_is_told_that_its_smallest_size_fails_too():
    assert said(racks([3]), SHRINKABLE).endswith("Its smallest size, 200 of 300 pods, does not fit either.")


def test_only_the_front_of_a_line_is_searched_for_victims_until_a_job_is_opened():
    kueue = racks([4], preemption={"withinClusterQueue": "LowerPriority"})
    kueue.job("ours", "runs", {"cpu": 3}, on="racked")
    for number in range(4):
        kueue.job("ours", f"urgent-{number}", {"cpu": 2}, priority=10, minutes=9 - number)
    schedulers = schedulers_of(kueue)
    report = schedulers.analyse()

    assert [code_of(job_named(report, f"urgent-{number}")) for number in range(4)] == [
        *["quota-exhausted/will-preempt"] * 3,
        "topology-no-fit",
    ]
    assert [holder.reason for holder in schedulers.insight(job_named(report, "urgent-3")).holders] == ["victim"]
