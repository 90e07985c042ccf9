"""What a namespace could start now, and the nearest job that would not wait."""

import pytest

from dashboard.answers.room_rows import room_document
from dashboard.answers.rows import forecast_row
from dashboard.records.scope import EVERYTHING, Scope
from integrations import changes
from integrations.cluster.errors import QueuesightError
from integrations.cluster.objects import LIMIT_RANGES, NODES, PODS
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from integrations.kueue.room import rows
from integrations.searching import largest
from tests.clusters import GPU, cluster, forecast, job_manifest, schedulers_of, workload_manifest
from tests.kueue.fixes import fixes_of
from tests.kueue.test_forecast_limits import GPUS, with_quota
from tests.yunikorn import clusters as yunikorn

TAINT = {"key": "repair", "effect": "NoSchedule"}
TENANT = Scope(frozenset({"vision"}))


def team(gpus=12, nodes=(8, 4, 4), others=None, flavor=None, **queue):
    """The team `vision`, with quota on a100 and nodes of so many GPUs."""
    kueue = cluster()
    kueue.flavor("a100", nodeLabels={"model": "a100"}, **flavor or {})
    kueue.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": HOSTNAME}]})
    kueue.team("vision", {"a100": {GPU: gpus, "cpu": 60, **(others or {})}}, **queue)
    for number, size in enumerate(nodes):
        kueue.node(f"node-{number}", {GPU: size, "cpu": 32}, {"model": "a100"})
    return kueue


def room(kueue, resource=GPU, flavor="a100", scope=EVERYTHING, **statuses):
    document = room_document(schedulers_of(kueue, **statuses).room("vision"), scope)
    [row] = [row for row in document["room"] if (row["flavor"], row["resource"]) == (flavor, resource)]
    return row


def size(row):
    return row and (row["pods"], row["perPod"])


def figures(row):
    return row["total"], row["perPod"], size(row["largest"]), row["binds"]


def test_a_row_has_the_quota_the_freest_node_and_the_sizes_that_start():
    kueue = team(13)
    row = room(kueue)
    assert (row["namespace"], row["queue"], row["clusterQueue"]) == ("vision", "main", "vision")
    assert figures(row) == (13, 8, (13, 1), "quota")
    assert (size(row["largestPods"]), row["largestPods"]["beside"]) == ((1, 8), {"cpu": 32})
    assert row["largest"]["summary"].endswith("1 GPU, with up to 4 CPUs a pod")
    assert figures(room(kueue, "cpu")) == (60, 32, None, "quota")


def behind_a_head():
    kueue = team(queueingStrategy="StrictFIFO")
    kueue.job("vision", "runs", {GPU: 4}, on="a100")
    kueue.job("vision", "head", {GPU: 4}, 3)
    return kueue


def kept_for_another_head():
    kueue = team(0, cohort="all")
    kueue.team("speech", {"a100": {GPU: 12}}, cohort="all", queueingStrategy="StrictFIFO")
    kueue.job("speech", "runs", {GPU: 4}, on="a100")
    kueue.job("speech", "head", {GPU: 4}, 3)
    return kueue


def borrowing(limit=None, lends=None):
    kueue = team((2, limit), cohort="all")
    kueue.team("speech", {"a100": {GPU: (10, None, lends)}}, cohort="all")
    return kueue


def with_limits(kueue, **limit):
    kueue.add(LIMIT_RANGES, "usual", "vision", spec={"limits": [{"type": "Container", **limit}]})
    return kueue


def with_node_spec(kueue, count=1, **spec):
    for node in kueue.items[NODES.name][:count]:
        node["spec"] |= spec
    return kueue


def with_unbound_pod(status=None):
    kueue = team(20)
    [pod] = kueue.job("vision", "arrives", {GPU: 6}, on="a100").pods
    del pod["spec"]["nodeName"]
    conditions = [] if status is None else [kueue.condition("PodScheduled", status, "Unschedulable")]
    pod["status"] = {"phase": "Pending", "conditions": conditions}
    return kueue


def placed_but_without_pods():
    kueue = team(20, flavor={"topologyName": "hosts"})
    kueue.job("vision", "placed", {GPU: 6}, on="a100").pods[0]["status"]["phase"] = "Failed"
    return kueue


def provisioned():
    kueue = team(nodes=(), admissionChecksStrategy={"admissionChecks": [{"name": "grow"}]})
    spec = {"controllerName": "kueue.x-k8s.io/provisioning-request"}
    kueue.add(api.ADMISSION_CHECKS, "grow", spec=spec, status={"conditions": [kueue.condition("Active", True)]})
    return kueue


CASES = {
    "borrowing": (borrowing, (12, 8, (3, 4), "quota")),
    "a borrowing limit": (lambda: borrowing(limit=3), (5, 8, (1, 5), "quota")),
    "a lending limit": (lambda: borrowing(lends=1), (3, 8, (1, 3), "quota")),
    "a strict head": (behind_a_head, (0, 4, None, "behind-head")),
    "another queue's head": (kept_for_another_head, (0, 4, None, "reserved-for-other")),
    "a stopped queue": (lambda: team(stopPolicy="Hold"), (0, 8, None, "cluster-queue-stopped")),
    "a selector": (lambda: team(namespaceSelector={"matchLabels": {"a": "b"}}), (0, 8, None, "namespace-not-allowed")),
    "a ResourceQuota": (lambda: with_quota(team(), {GPUS: "7"}, {GPUS: "2"}), (5, 8, (1, 5), "resource-quota")),
    "a spent quota of CPUs": (lambda: with_quota(team(), {"cpu": "7"}, {"cpu": "7"}), (0, 8, None, "resource-quota")),
    "a LimitRange's maximum": (lambda: with_limits(team(), max={GPU: "3"}), (12, 8, (4, 3), "quota")),
    "a LimitRange's default": (lambda: with_limits(team(), default={"cpu": "31"}), (12, 8, (1, 8), "other-resource")),
    "a quota of pods": (lambda: team(nodes=(5, 5, 5), others={"pods": 2}), (12, 5, (2, 5), "other-resource")),
    "no pods left": (lambda: team(others={"pods": 0}), (0, 8, None, "other-resource")),
    "few nodes": (lambda: team(nodes=(4, 4)), (12, 4, (2, 4), "nodes-full")),
    "a topology": (lambda: team(nodes=(4, 4), flavor={"topologyName": "hosts"}), (12, 4, (2, 4), "nodes-full")),
    "what Kueue has placed": (placed_but_without_pods, (14, 4, (5, 2), "nodes-full")),
    "a cordoned node": (lambda: with_node_spec(team(), unschedulable=True), (12, 4, (2, 4), "nodes-full")),
    "all tainted": (lambda: with_node_spec(team(), 3, taints=[TAINT]), (12, 0, None, "nodes-closed")),
    "the flavor's taint": (
        lambda: with_node_spec(team(flavor={"nodeTaints": [TAINT]}), 3, taints=[TAINT]),
        (12, 8, (3, 4), "quota"),
    ),
    "the device's taint": (lambda: with_node_spec(team(), 3, taints=[TAINT | {"key": GPU}]), (12, 8, (3, 4), "quota")),
    "a pod on its way": (with_unbound_pod, (14, 4, (5, 2), "nodes-full")),
    "a pod that was refused": (lambda: with_unbound_pod(status=False), (14, 8, (7, 2), "quota")),
    "a pool at zero": (lambda: team(nodes=()), (12, None, None, "nodes-absent")),
    "provisioning": (provisioned, (12, None, (12, 1), "quota")),
}


@pytest.mark.parametrize("case", CASES)
def test_what_binds(case):
    build, expected = CASES[case]
    assert figures(room(build())) == expected


def test_what_could_not_be_read_is_unknown_and_not_zero():
    without_nodes = room(team(), nodes=403)
    assert figures(without_nodes) == (12, None, (12, 1), "quota")
    assert "by quota alone" in without_nodes["notes"][0]
    assert figures(room(team(), workloads=403)) == (None, 8, None, "unknown")


def test_a_forecast_counts_a_pod_that_is_on_its_way_too():
    assert forecast(with_unbound_pod(), job_manifest("vision", {GPU: 8})).nodes == "busy"


def test_preempting_names_the_lowest_priority_that_does_it_and_counts_the_jobs():
    policy = {"withinClusterQueue": "LowerPriority", "reclaimWithinCohort": "Any"}
    kueue = team(12, nodes=(4, 4, 4), cohort="all", preemption=policy)
    kueue.team("speech", {"a100": {GPU: 0}}, cohort="all")
    kueue.job("speech", "borrows", {GPU: 4}, on="a100")
    kueue.job("vision", "own", {GPU: 4}, on="a100", priority=10)
    for value in (50, 900):
        kueue.priority_class(value)

    options = room(kueue, scope=TENANT)["preempting"]

    assert [(size(each), each["priorityClass"], each["stops"]) for each in options] == [
        ((2, 4), None, 1),
        ((3, 4), "priority-50", 2),
    ]
    assert "speech" not in str(options)
    assert options[0]["summary"].endswith("by preempting 1 job")
    assert options[1]["summary"].endswith("by preempting 2 jobs, 1 of them in vision")


def test_several_pods_in_a_topology_are_not_promised_to_be_together():
    assert "far apart" in room(team(flavor={"topologyName": "hosts"}))["notes"][0]
    assert room(team(1, flavor={"topologyName": "hosts"}))["notes"] == []


def test_a_size_that_an_earlier_flavor_would_take_says_so():
    kueue = cluster("a100")
    kueue.flavor("any")
    kueue.team("vision", {"any": {GPU: 8}, "a100": {GPU: 4}})
    kueue.node("node", {GPU: 8}, {"model": "a100"})
    assert room(kueue)["largest"]["landsOn"] == "any"


def test_jobs_that_are_about_to_start_are_mentioned():
    kueue = team()
    assert room(kueue)["notes"] == []
    kueue.job("vision", "fits", {GPU: 4})
    assert "about to start" in room(kueue)["notes"][0]


def test_what_is_not_modelled_puts_the_figures_in_doubt():
    assert (room(team())["inDoubt"], room(team(somethingNew=True))["inDoubt"]) == (False, True)


def test_totals_are_still_given_when_time_runs_out(monkeypatch):
    monkeypatch.setattr(rows, "SEARCH_SECONDS", 0)
    row = room(team())
    assert (row["total"], row["sized"], row["largest"]) == (12, False, None)
    assert "no time" in row["notes"][0]


def test_what_has_no_row_is_said():
    kueue = team()
    kueue.local_queue("vision", "old", "gone")
    assert "through old" in room_document(schedulers_of(kueue).room("vision"), EVERYTHING)["notes"][0]
    assert [note.code for note in schedulers_of(kueue).room("default").notes] == ["no-queues"]
    assert [note.code for note in yunikorn.schedulers(yunikorn.yunikorn()).room("web").notes] == ["yunikorn"]
    with pytest.raises(QueuesightError, match="does not exist"):
        schedulers_of(kueue).room("nowhere")


def test_the_search_finds_a_size_above_one_that_fails_at_a_landmark():
    assert largest(1, 100, lambda size: size <= 5 or 60 <= size <= 70, landmarks=[64]) == 70


def two_flavors(labels=None):
    kueue = cluster("a100")
    labels = labels or {"model": "l4"}
    kueue.flavor("l4", nodeLabels=labels, nodeTaints=[TAINT])
    kueue.team("vision", {"a100": {GPU: 9}, "l4": {GPU: 16}})
    for number in range(2):
        kueue.node(f"a100-{number}", {GPU: 8}, {"model": "a100"})
    kueue.node("secret", {GPU: 16}, labels, [TAINT])
    return kueue


def alternatives(kueue, manifest, scope=EVERYTHING):
    return [row["summary"] for row in forecast_row(forecast(kueue, manifest), scope)["alternatives"]]


def as_cron_job(job):
    template = {"metadata": {"labels": job["metadata"]["labels"]}, "spec": job["spec"]}
    return job | {"kind": "CronJob", "spec": {"jobTemplate": template}}


@pytest.mark.parametrize("kind", [dict, as_cron_job])
def test_a_forecast_that_waits_offers_fewer_pods_smaller_pods_and_another_flavor(kind):
    assert alternatives(two_flavors(), kind(job_manifest("vision", {GPU: 8}, 2))) == [
        "With 1 pod instead of 2, it would start now on a100.",
        "With 4 GPUs a pod instead of 8, it would start now on a100.",
        "With the node selector model=l4 and a toleration for repair, it would start now on l4.",
    ]


def test_an_alternative_has_nodes_or_says_that_it_lacks_them():
    assert alternatives(team(6, nodes=(4,)), workload_manifest("vision", {GPU: 8})) == [
        "With 4 GPUs a pod instead of 8, it would start now on a100."
    ]
    [without_nodes] = alternatives(team(6, nodes=()), job_manifest("vision", {GPU: 8}))
    assert without_nodes.startswith("With 6 GPUs a pod instead of 8, it would get quota now on a100, but")


def test_no_alternative_is_offered_where_none_would_start_or_none_is_needed():
    assert alternatives(behind_a_head(), job_manifest("vision", {GPU: 8}, 2)) == []
    assert alternatives(team(), job_manifest("vision", {GPU: 8})) == []


def test_an_alternative_under_yunikorn():
    offered = yunikorn.forecast(yunikorn.yunikorn(yunikorn.leaf("default", 6)), yunikorn.pod(8))["alternatives"]
    assert [(row["change"], row["perPod"]) for row in offered] == [("smaller-pods", 6)]


def test_a_tenant_is_not_told_a_selector_that_names_a_node():
    kueue = two_flavors({HOSTNAME: "secret"})
    manifest = job_manifest("vision", {GPU: 16})
    for scope in (EVERYTHING, TENANT):
        assert ("secret" in str(alternatives(kueue, manifest, scope))) is scope.is_admin
        assert ("secret" in str(room(kueue, flavor="l4", scope=scope))) is scope.is_admin


def test_a_job_that_finds_no_node_in_the_topology_is_told_the_size_that_would():
    kueue = team(20, nodes=(8, 8), flavor={"topologyName": "hosts"})
    kueue.job("vision", "first", {GPU: 5}, 2, on="a100")
    kueue.job("vision", "waits", {GPU: 8})
    assert fixes_of(kueue, "waits")[changes.SmallerPods].change.after == 3


def test_a_job_with_quota_and_no_node_is_told_the_size_that_would_find_one():
    kueue = team(20, nodes=(8, 8))
    kueue.job("vision", "first", {GPU: 5}, 2, on="a100")
    [pod] = kueue.job("vision", "waits", {GPU: 8}, on="a100").pods
    del pod["spec"]["nodeName"]
    pod["status"] = {"phase": "Pending", "conditions": [kueue.condition("PodScheduled", False, "Unschedulable")]}
    fix = fixes_of(kueue, "waits")[changes.SmallerPods]
    assert (fix.change.after, fix.nodes) == (3, "free")


@pytest.mark.parametrize(
    ("bypassed", "has_pod", "is_told"), [("web", False, False), ("web", True, True), ("other", False, True)]
)
def test_only_a_namespace_whose_pods_may_go_to_yunikorn_hears_of_it(bypassed, has_pod, is_told):
    settings = {"admissionController.filtering.bypassNamespaces": bypassed}
    both = yunikorn.yunikorn(kueue="v0.19.2", settings=settings)
    if has_pod:
        both.cluster.add(PODS, "named", "web", spec={"schedulerName": "yunikorn"})

    notes = yunikorn.schedulers(both).room("web").notes

    assert ("yunikorn" in [note.code for note in notes]) is is_told
