"""A plan's steps: what each makes of the set-up, what is refused, and the diff to apply."""

import json
import shlex

import pytest

from dashboard.answers.problems import problem_rows
from dashboard.wording.plan_steps import hardware_words, step_words
from integrations.cluster.errors import QueuesightError
from integrations.cluster.objects import NODES
from integrations.kueue import api
from integrations.kueue.planning.differences import differences
from integrations.kueue.planning.draft import drafted
from integrations.kueue.planning.quotas import entries_of
from integrations.kueue.planning.steps import (
    AddNodes,
    AddQuota,
    MoveQuota,
    SetCohort,
    SetFairSharing,
    SetLimit,
    SetPolicy,
    SetWeight,
    merged,
)
from integrations.whatif import Refusal
from tests.clusters import GPU, cluster, state_of

GIB = 2**30


def build(**how):
    c = cluster("h100", "a100", "plain", **how)
    c.add(api.TOPOLOGIES, "racks", spec={"levels": [{"nodeLabel": "rack"}, {"nodeLabel": "kubernetes.io/hostname"}]})
    c.flavor("gb200", nodeLabels={"model": "gb200"}, topologyName="racks")
    for index in range(5):
        c.node(f"h100-{index}", {"cpu": 128, "memory": "1Ti", GPU: 8}, {"model": "h100"})
    for index in range(4):
        c.node(f"gb200-{index}", {"cpu": 64, GPU: 4}, {"model": "gb200", "rack": f"r{index // 2}"})
    hush = {"matchLabels": {"hush": "yes"}}
    c.team("vision", {"h100": {"cpu": (96, 24), "memory": "768Gi", GPU: (8, 2)}}, cohort="lab", namespaceSelector=hush)
    c.team("speech", {"h100": {"cpu": 160, "memory": "1Ti", GPU: (16, None, 12)}}, cohort="lab")
    c.team("split", {"plain": {"cpu": 1000, "memory": "4Ti"}}, {"h100": {GPU: 8}})
    c.team("robots", {"a100": {"cpu": 40, "memory": "64Gi", GPU: 4}}, cohort="lab")
    c.team("frontier", {"gb200": {"cpu": 192, GPU: 16}})
    return c


@pytest.fixture(scope="module")
def state():
    return state_of(build())


def quotas(state, queue, what="nominal"):
    entries = entries_of(state.cluster_queue(queue).spec.resource_groups)
    return {entry.place: getattr(entry, what) for entry in entries.values()}


def on(flavor, cores, gib, gpus):
    return {(flavor, "cpu"): cores * 1000, (flavor, "memory"): gib * GIB, (flavor, GPU): gpus}


def test_gpus_bring_cpu_and_memory_in_the_queues_own_proportion(state):
    draft = drafted(state, [AddQuota("vision", "h100", GPU, 32)])

    assert quotas(draft.state, "vision") == on("h100", 480, 3840, 40)
    assert quotas(state, "vision") == on("h100", 96, 768, 8)
    assert step_words(draft.made[0]) == (
        "Add 32 GPUs of h100 to vision",
        "Its quota goes from 8 to 40, along with 384 CPUs and 3 TiB of memory.",
    )
    assert hardware_words(draft.hardware[0]) == (
        "The added 32 GPUs of h100 would take 3 more nodes like today's, "
        "after the 8 GPUs of h100 that are installed but in no quota."
    )


def test_gpus_can_come_alone(state):
    draft = drafted(state, [AddQuota("vision", "h100", GPU, 8, alone=True)])

    assert quotas(draft.state, "vision") == on("h100", 96, 768, 16)
    assert draft.hardware[0].lacking == 0


def test_cpu_and_memory_that_are_counted_on_another_flavor_grow_by_what_the_nodes_bring(state):
    after = drafted(state, [AddQuota("split", "h100", GPU, 8)]).state

    assert quotas(after, "split") == {("plain", "cpu"): 1_128_000, ("plain", "memory"): 5120 * GIB, ("h100", GPU): 16}


def test_a_move_keeps_every_total_and_cuts_a_lending_limit_that_kueue_would_refuse(state):
    draft = drafted(state, [MoveQuota("vision", "h100", GPU, 8, "speech")])

    assert quotas(draft.state, "vision") == on("h100", 176, 1280, 16)
    assert quotas(draft.state, "speech") == on("h100", 80, 512, 8)
    assert quotas(draft.state, "speech", "lending_limit")["h100", GPU] == 8
    assert draft.made[0].lending_cut
    assert draft.hardware == []


def test_a_flavor_that_is_new_to_a_queue_is_tried_last(state):
    after = drafted(state, [MoveQuota("robots", "h100", GPU, 16, "speech")]).state

    assert after.cluster_queue("robots").spec.flavor_names == ["a100", "h100"]
    assert quotas(after, "robots") == on("a100", 40, 64, 4) | on("h100", 160, 1024, 16)
    assert quotas(after, "speech") == on("h100", 0, 0, 0)


@pytest.mark.parametrize(("gpus", "millicores"), [(8, 96_000), (1, 24_000), (0, 24_000), (None, None)])
def test_a_limit_on_cpu_is_loosened_with_that_on_gpus(state, gpus, millicores):
    after = drafted(state, [SetLimit("vision", "h100", GPU, "borrowingLimit", gpus)]).state

    assert list(quotas(after, "vision", "borrowing_limit").values()) == [millicores, None, gpus]


def racks(state):
    found = [node.metadata.labels["rack"] for node in state.snapshot.items(NODES) if "rack" in node.metadata.labels]
    return sorted(map(found.count, set(found)))


def test_quota_on_a_flavor_with_a_topology_brings_nodes_in_racks_like_todays(state):
    draft = drafted(state, [AddQuota("frontier", "gb200", GPU, 18)])

    assert racks(draft.state) == [1, 2, 2, 2, 2]
    assert (draft.hardware[0].nodes, draft.hardware[0].is_modelled) == (5, True)


def test_nodes_that_the_plan_sets_itself_are_not_added_to(state):
    assert racks(drafted(state, [AddQuota("frontier", "gb200", GPU, 16), AddNodes("gb200", 1)]).state) == [1, 2, 2]
    assert racks(drafted(state, [AddNodes("gb200", -2)]).state) == [2]


@pytest.mark.parametrize(("version", "release"), [("v1beta2", "v0.19.2"), ("v1beta1", "v0.14.1")])
def test_fair_sharing_and_cohorts_are_written_as_each_api_version_has_them(version, release):
    state = state_of(build(version=version, release=release))

    after = drafted(state, [SetFairSharing(on=True), SetCohort("split", "lab"), SetWeight("split", "2")]).state

    assert after.settings.fair_strategies
    assert not drafted(after, [SetFairSharing(on=False)]).state.settings.fair_strategies
    queue, configuration = differences(state, after)
    assert ("+  cohortName: lab" if version == "v1beta2" else "+  cohort: lab") in queue.diff
    assert ("+  enable: true" in configuration.diff) == (version == "v1beta1")
    assert "integrations" not in configuration.diff


def test_a_queue_that_leaves_its_cohort_loses_its_limits(state):
    after = drafted(state, [SetCohort("vision", "")]).state

    assert set(quotas(after, "vision", "borrowing_limit").values()) == {None}


@pytest.mark.parametrize(
    ("step", "reason"),
    [
        (SetLimit("split", "h100", GPU, "borrowingLimit", 4), "cohort"),
        (SetLimit("vision", "h100", GPU, "lendingLimit", 9), "nominalQuota"),
        (SetLimit("vision", "h100", GPU, "borrowingLimit", -1), "at least 0"),
        (SetPolicy("vision", "borrowWithinCohort", "LowerPriority"), "reclaimWithinCohort"),
        (SetWeight("vision", "-1"), "at least 0"),
        (SetCohort("vision", "Not a name"), "cohortName"),
    ],
)
def test_what_kueue_would_refuse_is_refused(state, step, reason):
    with pytest.raises(Refusal) as refusal:
        drafted(state, [step])

    row = problem_rows(refusal.value.remarks)[0]
    assert row["name"] == step.queue
    assert reason in row["summary"] + row["fix"]


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (AddQuota("nobody", "h100", GPU, 1), "no ClusterQueue nobody"),
        (AddQuota("vision", "b200", GPU, 1), "no ResourceFlavor b200"),
        (AddQuota("vision", "h100", "amd.com/gpu", 1), "no quota for AMD GPUs on h100"),
        (AddQuota("vision", "h100", GPU, -9), "has 8 GPUs on h100, so it cannot give up 9"),
        (AddQuota("vision", "h100", GPU, 10**30), "too large"),
        (AddQuota("frontier", "gb200", GPU, 10**6), "A plan can add 5,000"),
        (MoveQuota("vision", "h100", GPU, 1, "vision"), "two different queues"),
        (MoveQuota("vision", "h100", GPU, 1, "robots"), "robots has no quota"),
        (AddNodes("h100", 1), "no topology"),
        (AddNodes("gb200", -5), "only 4 nodes"),
        (SetPolicy("vision", "queueingStrategy", "Random"), "must be one of"),
        (SetWeight("vision", "heavy"), "must be a number"),
    ],
)
def test_a_step_that_cannot_be_made_says_why(state, step, error):
    with pytest.raises(QueuesightError, match=error):
        drafted(state, [step])


def test_the_diff_and_the_command_have_only_what_changes(state):
    steps = [AddQuota("vision", "h100", GPU, 8, alone=True), SetPolicy("vision", "reclaimWithinCohort", "Any")]

    [difference] = differences(state, drafted(state, steps).state)

    changed = [line.replace(" ", "") for line in difference.diff.splitlines()[2:] if line[0] in "+-"]
    assert changed == ["-nominalQuota:'8'", "+nominalQuota:'16'", "+preemption:", "+reclaimWithinCohort:Any"]
    assert "- name: h100" in difference.diff
    assert "hush" not in difference.diff
    assert not difference.is_for_admins
    assert [each for each in json.loads(shlex.split(difference.command)[-1]) if each["op"] != "test"] == [
        {"op": "add", "path": "/spec/resourceGroups/0/flavors/0/resources/2/nominalQuota", "value": "16"},
        {"op": "add", "path": "/spec/preemption", "value": {"reclaimWithinCohort": "Any"}},
    ]


def test_a_later_setting_replaces_an_earlier_one_and_additions_add_up():
    addition = AddQuota("vision", "h100", GPU, 8)

    steps = merged([SetWeight("vision", "2"), SetWeight("speech", "2"), addition], [SetWeight("vision", "3"), addition])

    assert steps == [SetWeight("speech", "2"), addition, SetWeight("vision", "3"), addition]
