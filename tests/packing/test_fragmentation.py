"""Enough is free, but not together: the figures, and who is in the way."""

import pytest

from dashboard.answers.node_effect_rows import fragmentation_row
from dashboard.records.scope import EVERYTHING, Scope
from dashboard.wording.fragmentation import figures_words, remedy_words
from integrations.packing import search
from tests.clusters import GPU, code_of, job_named, report_of, waiting
from tests.packing.clusters import RACK, fragmentation_of, put, racks, running, stray_pod, unschedulable
from tests.yunikorn.clusters import job_in, schedulers
from tests.yunikorn.test_causes import cpu, on_busy_nodes


def named(found):
    return {obstacle.ref.name: obstacle.to for obstacle in found.obstacles}


def half_full():
    """14 GPUs are free, but at most 4 on a node. One job is in the way on a1, and two on each of the others."""
    builder = racks([8, 8, 8, 8])
    running(builder, "alone", 4, "a1")
    running(builder, "wide", 2, "a2", "a3", "a4")
    for node, gpus in (("a2", 2), ("a3", 2), ("a4", 4)):
        running(builder, f"on-{node}", gpus, node)
    return builder


def test_without_a_topology_the_one_job_is_named_with_where_it_could_go():
    builder = half_full()
    unschedulable(builder, "waits", 8)

    found = fragmentation_of(builder)

    assert figures_words(found) == "14 h100 GPUs are free, but at most 4 on one node; each pod needs 8."
    assert (named(found), found.cut_short) == ({"alone": ("a2",)}, False)


def test_it_is_not_fragmentation_if_too_little_is_free():
    builder = half_full()
    unschedulable(builder, "waits", 8, pods=2)
    assert fragmentation_of(builder) is None


def test_in_a_topology_the_figures_are_those_of_the_required_domain():
    builder = racks([4, 4], [4, 4], topology=True)
    running(builder, "small", 1, "a1")
    running(builder, "large", 4, "b1")
    builder.job("vision", "waits", {GPU: 4}, 2, rack=RACK)

    found = fragmentation_of(builder)

    assert figures_words(found) == "11 h100 GPUs are free, but at most 7 in one rack; its 2 pods need 8 there."
    assert named(found) == {"small": ("b2",)}


def test_a_job_is_not_said_to_move_into_the_room_that_it_makes():
    builder = racks([8, 8, 8])
    for node in ("a1", "a2", "a3"):
        running(builder, f"on-{node}", 5, node)
    unschedulable(builder, "waits", 8)
    assert list(named(fragmentation_of(builder)).values()) == [()]


def test_a_pod_outside_any_queue_can_be_in_the_way_by_its_cpu():
    builder = racks([8, 8])
    stray_pod(builder, "hog", {"cpu": 30}, "a1")
    running(builder, "first", 4, "a2")
    running(builder, "second", 4, "a2")
    unschedulable(builder, "waits", 8, cpus=8)
    assert named(fragmentation_of(builder)) == {"hog": ("a2",)}


def test_a_daemon_set_is_never_named():
    builder = racks([8, 8])
    for node in ("a1", "a2"):
        stray_pod(builder, "agent", {GPU: 1}, node, owner="DaemonSet")
    unschedulable(builder, "waits", 8)
    assert remedy_words(fragmentation_of(builder), EVERYTHING) == "No other jobs' end or move would make room."


def test_only_the_replicas_in_the_way_must_move():
    builder = racks([8, 8, 8])
    for replica, node in zip(builder.deployment("speech", "api", {GPU: 2}, 3), ("a1", "a2", "a3"), strict=True):
        put(builder.start(replica, "h100"), node)
    unschedulable(builder, "waits", 8)

    [obstacle] = fragmentation_of(builder).obstacles

    assert (obstacle.ref.kind, obstacle.pods, obstacle.holds, len(obstacle.to)) == ("Deployment", 1, {GPU: 2}, 1)


def test_a_search_that_is_cut_short_says_so(monkeypatch):
    builder = racks([8] * 4)
    builder.node("of-no-flavor", {GPU: 16, "cpu": 32}, {})
    for number in range(8):
        running(builder, f"job-{number}", 3 if number < 4 else 1, f"a{1 + number % 4}", "of-no-flavor")
    unschedulable(builder, "waits", 8, pods=2)
    assert remedy_words(fragmentation_of(builder), EVERYTHING).endswith("No fewer jobs would do.")

    monkeypatch.setattr(search, "MAX_STEPS", 5)
    found = fragmentation_of(builder)

    assert len(found.obstacles) == 4
    assert remedy_words(found, EVERYTHING).endswith("cut short, so fewer jobs might do.")


def test_a_tenant_gets_the_figures_and_only_their_own_jobs():
    builder = racks([8, 8])
    running(builder, "mine", 2, "a1", team="vision")
    for name, node in (("hush-1", "a1"), ("hush-2", "a2"), ("hush-3", "a2"), ("hush-4", "a2")):
        running(builder, name, 1, node)
    unschedulable(builder, "waits", 8)

    row = fragmentation_row(fragmentation_of(builder), Scope(frozenset({"vision"}), names_teams=True))

    assert (row["free"], row["mostOnNode"], row["needsOtherTeams"]) == (10, 5, True)
    assert [(job["name"], job["canMove"]) for job in row["jobs"]] == [("mine", True)]
    assert not any(word in str(row) for word in ("hush", "speech", "a1", "a2"))


def test_under_yunikorn_a_pod_gets_the_same_answer():
    cluster = on_busy_nodes(cpu(8))
    found = schedulers(cluster).fragmentation(job_in(cluster))
    assert figures_words(found) == "12 CPUs are free, but at most 6 on one node; each pod needs 8."
    assert len(found.obstacles) == 1


def behind_a_strict_head(*sizes, cohort="", **config):
    """The head wants all of rack a, of which half is in use. `waits`, in another queue, would fit in the other half."""
    builder = racks([4, 4], *sizes, topology=True, teams=(), **config)
    builder.team("speech", {"h100": {GPU: 100, "cpu": 100}}, cohort=cohort, queueingStrategy="StrictFIFO")
    builder.team("vision", {"h100": {GPU: 100, "cpu": 100}}, cohort=cohort)
    running(builder, "runs", 4, "a1")
    builder.job("speech", "head", {GPU: 4}, 2, rack=RACK, minutes=60)
    says = "couldn't assign flavors to pod set main: topology \"racks\" doesn't allow to fit any of 1 pod(s)"
    builder.job("vision", "waits", {GPU: 4}, rack=RACK, minutes=30, says=says)
    return builder


@pytest.mark.parametrize("cohort", ["", "all"])
def test_nodes_that_are_set_aside_for_a_strict_head_are_the_cause(cohort):
    row = waiting(behind_a_strict_head(cohort=cohort))["waits"]
    assert (row["cause"], row["behind"], row["caveats"]) == ("reserved-for-other", "speech/head", [])
    assert row["summary"].startswith("The nodes that it needs look free")


@pytest.mark.parametrize(
    "how",
    [
        pytest.param({"sizes": [[4]]}, id="another rack has room"),
        pytest.param({"fairSharing": {"preemptionStrategies": ["LessThanInitialShare"]}}, id="trees go in any order"),
    ],
)
def test_nodes_that_are_set_aside_do_not_always_keep_a_job_out(how):
    config = {key: value for key, value in how.items() if key != "sizes"}
    builder = behind_a_strict_head(*how.get("sizes", ()), **config)
    assert code_of(job_named(report_of(builder), "waits")) != "reserved-for-other/nodes"
