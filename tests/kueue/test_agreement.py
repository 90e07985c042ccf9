"""Rules that came to light when the model was compared with a running Kueue."""

import pytest

from tests.clusters import GPU, cluster, forecast, workload_manifest
from tests.kueue.test_topology import GROUP, RACK, outcome, pods, racks, sliced

LOWER = {"withinClusterQueue": "LowerPriority"}


def full_of_pods(release):
    kueue = cluster("a", release=release)
    kueue.team("ours", {"a": {"cpu": 10, "pods": 2}}, preemption=LOWER)
    for name in ("one", "two"):
        [assigned] = kueue.job("ours", name, {"cpu": 1}, on="a").workload["status"]["admission"]["podSetAssignments"]
        assigned["flavors"]["pods"], assigned["resourceUsage"]["pods"] = "a", "1"
    return kueue


@pytest.mark.parametrize(("release", "count", "victims"), [("v0.17.8", 2, 2), ("v0.18.0", 2, 0), ("v0.18.0", 1, 1)])
def test_since_0_18_the_search_for_victims_forgets_the_quota_of_pods(release, count, victims):
    result = forecast(full_of_pods(release), workload_manifest("ours", ({"cpu": 1}, count), priority=10))
    assert len(result.victims) == victims
    assert [each.variant for each in result.job.blockers] == ([] if victims else ["false-fit"])


def test_partial_admission_stops_at_a_size_that_only_seems_to_fit():
    kueue = cluster("a")
    fungibility = {"whenCanBorrow": "TryNextFlavor", "preference": "PreemptionOverBorrowing"}
    kueue.team("ours", {"a": {"cpu": 4, "memory": 0}}, cohort="all", preemption=LOWER, flavorFungibility=fungibility)
    kueue.team("lender", {"a": {"cpu": 0, "memory": 10}}, cohort="all")
    kueue.job("ours", "low", {"cpu": 2}, on="a")
    result = forecast(kueue, workload_manifest("ours", ({"cpu": 1, "memory": 1}, 5, {"minCount": 1}), priority=10))
    assert [each.variant for each in result.job.blockers] == ["false-fit"]


def test_inside_a_slice_the_fullest_nodes_are_filled_first():
    assert outcome(racks([2, 4]), pods(3, RACK | sliced("rack", 3)), pods(1, cpus=3)) == "admitted"


def test_a_leader_goes_to_the_node_of_its_workers():
    assert outcome(racks([2, 4]), pods(1, GROUP), pods(3, GROUP), pods(1, cpus=2)) == "admitted"


def with_second_group(resource, release="v0.19.2", **flavor):
    kueue = racks([4], release=release)
    kueue.flavor("second", **flavor)
    kueue.team("both", {"racked": {"cpu": 10}}, {"second": {resource: 10}})
    return kueue


@pytest.mark.parametrize(("release", "cause"), [("v0.16.2", "no-matching-flavor"), ("v0.16.3", "")])
def test_a_flavor_without_topology_may_supply_the_quota_of_pods(release, cause):
    assert forecast(with_second_group("pods", release), workload_manifest("both", pods(2, RACK))).job.cause == cause


def test_a_pod_set_cannot_take_two_flavors_that_have_a_topology():
    result = forecast(with_second_group(GPU, topologyName="racks"), workload_manifest("both", {"cpu": 1, GPU: 1}))
    assert [(each.variant, each.action) for each in result.job.blockers] == [("two-flavors", "admin")]
