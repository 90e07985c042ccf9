"""What a drain, or Nodes among the manifests, would do."""

import json
from copy import deepcopy

import pytest

from dashboard.answers.rows import preview_document
from integrations.cluster import objects
from integrations.cluster.errors import QueuesightError
from integrations.cluster.yamltext import dump
from integrations.packing.selectors import parse_selector
from tests.clusters import GPU
from tests.fake_api import FakeApi
from tests.packing.clusters import RACK, drained, fates, previewed, put, racks, running, stray_pod, unschedulable
from tests.test_commands import run  # noqa: F401
from tests.yunikorn.clusters import schedulers
from tests.yunikorn.test_causes import cpu, on_busy_nodes

LABELS = {"a": "1", "b.example/in": "x", "empty": ""}


@pytest.mark.parametrize(
    ("text", "matches"),
    {
        "a": True,
        "! a": False,
        "a==1, b.example/in = x": True,
        "a!=1": False,
        "absent!=1": True,
        "a in (2, 1),!absent": True,
        "a notin(1)": False,
        "absent notin (1)": True,
        "empty=": True,
        "empty in (,x)": True,
        "a in ()": False,
        "a>0,a<2": True,
        "in in (in)": False,
    }.items(),
)
def test_a_selector_means_what_it_does_to_kubectl(text, matches):
    assert parse_selector(text).matches(LABELS) is matches


@pytest.mark.parametrize(
    "text",
    ["", " ", "a,", ",a", "a=1=2", "a in 1", "a in (1", "a in (1 2)", "!a=1", "a>x", "a>", "a: 1", "a=é", "a/b/c"],
)
def test_a_malformed_selector_says_so(text):
    with pytest.raises(QueuesightError, match=r"The selector is (malformed|empty)"):
        parse_selector(text)


@pytest.mark.parametrize(
    ("text", "hint"),
    {
        "rack=z": "values for rack are a and b",
        "rak=a": "Did you mean rack?",
        "a1": "write kubernetes.io/hostname=a1",
        "rack=a,rack=b": "No one node meets all",
    }.items(),
)
def test_a_selector_that_matches_no_node_says_why(text, hint):
    with pytest.raises(QueuesightError, match="matches no node") as error:
        previewed(racks([8], [8]), drain=text)
    assert hint in str(error.value)


def test_a_label_that_is_written_without_its_prefix_is_suggested_in_full():
    builder = racks([8])
    builder.node("b1", {GPU: 8}, {"topology.kubernetes.io/zone": "east"})
    with pytest.raises(QueuesightError, match=r"Did you mean topology\.kubernetes\.io/zone\?"):
        previewed(builder, drain="zone=east")


def test_pods_are_treated_as_kubectl_drain_treats_them():
    builder = racks([8, 8])
    for name, owner in {"agent": "DaemonSet", "etcd": "Node", "web": "ReplicaSet", "bare": ""}.items():
        stray_pod(builder, name, {"cpu": 1}, "a1", owner)
    stray_pod(builder, "done", {"cpu": 1}, "a1", phase="Succeeded")
    stray_pod(builder, "going", {GPU: 8}, "a1")["metadata"]["deletionTimestamp"] = builder.ago(0)

    effects = drained(builder, "a1")

    assert fates(effects) == {"web": ("moves", "a2"), "bare": ("deleted",), "going": ("ending",)}
    assert (effects.staying_pods, "forced" in effects.notes) == (2, True)


def test_a_gang_loses_its_whole_run_and_a_service_nothing():
    builder = racks([8, 8, 8])
    running(builder, "gang", 4, "a1", "a2", minutes=90)
    [replica] = builder.deployment("vision", "api", {GPU: 2}, 1, minutes=600)
    put(builder.start(replica, "h100"), "a1")

    document = preview_document(previewed(builder, drain="kubernetes.io/hostname=a1"))

    assert {job["name"]: job["gpuHoursLost"] for job in document["displaced"]} == {"gang": 12, "api": 0}
    assert (document["gpuHoursLost"], document["startsKnown"]) == (12, False)


def test_displaced_jobs_are_packed_together():
    builder = racks([8, 8, 8])
    running(builder, "large", 8, "a1")
    running(builder, "small", 4, "a2")
    assert fates(drained(builder, "a1")) == {"large": ("moves", "a3")}
    assert fates(drained(builder, "a1", "a2")) == {"large": ("moves", "a3"), "small": ("crowded",)}


@pytest.mark.parametrize(
    ("labels", "taints", "fate"),
    [
        pytest.param({"model": "h100"}, [], ("moves", "spare"), id="alike"),
        pytest.param({"model": "a100"}, [], ("never",), id="another flavor"),
        pytest.param({"model": "h100"}, [{"key": "broken", "effect": "NoSchedule"}], ("never",), id="tainted"),
    ],
)
def test_a_job_goes_only_to_nodes_that_it_may_use(labels, taints, fate):
    builder = racks([8])
    builder.node("spare", {GPU: 8, "cpu": 8}, labels, taints)
    running(builder, "train", 8, "a1")
    assert fates(drained(builder, "a1")) == {"train": fate}


def test_busy_nodes_are_told_from_too_few():
    builder = racks([8, 8])
    running(builder, "train", 8, "a1")
    running(builder, "other", 1, "a2")
    assert fates(drained(builder, "a1")) == {"train": ("full",)}


@pytest.mark.parametrize(
    ("sizes", "nodes", "release", "fate"),
    [
        pytest.param([[4, 4, 4], [4, 4]], ["a1"], "v0.19.2", ("moves", "a3"), id="a node is replaced in its rack"),
        pytest.param([[4, 4], [4, 4]], ["a1"], "v0.19.2", ("requeued", "b1", "b2"), id="or the job starts afresh"),
        pytest.param([[4, 4, 4, 4]], ["a1", "a2"], "v0.19.2", ("requeued", "a3", "a4"), id="two are never replaced"),
        pytest.param([[4, 4], [4], [4]], ["a1"], "v0.19.2", ("never",), id="no rack is large enough"),
        pytest.param([[4, 4, 4]], ["a1"], "v0.14.0", ("pinned",), id="an old release minds no cordon"),
    ],
)
def test_a_job_in_a_topology_keeps_to_its_required_level(sizes, nodes, release, fate):
    builder = racks(*sizes, topology=True, release=release)
    running(builder, "train", 4, "a1", "a2", rack=RACK)
    assert fates(drained(builder, *nodes)) == {"train": fate}


def test_room_that_only_an_eviction_frees_comes_too_late_to_replace_a_node():
    builder = racks([4], [4, 4], topology=True)
    running(builder, "small", 2, "a1", "a1", rack=RACK)
    running(builder, "wide", 4, "b1", "b2", rack=RACK)
    assert fates(drained(builder, "a1", "b1")) == {"wide": ("never",), "small": ("requeued", "b2")}


@pytest.mark.parametrize("topology", [False, True])
def test_waiting_jobs_that_could_then_never_fit_are_named(topology):
    builder = racks([8, 4, 4], topology=topology)
    for name, gpus, pods in (("small", 4, 2), ("tall", 8, 1), ("wide", 4, 3), ("never-did", 16, 1)):
        builder.job("vision", name, {GPU: gpus}, pods)
    assert [ref.name for ref in drained(builder, "a1").never_fit] == ["tall", "wide"]


def test_a_waiting_job_that_another_flavor_could_hold_still_fits():
    builder = racks([8], teams=())
    builder.flavor("a100", nodeLabels={"model": "a100"})
    builder.node("spare", {GPU: 8}, {"model": "a100"})
    for team, quota in (("vision", 8), ("speech", 4)):
        builder.team(team, {"h100": {GPU: 8}, "a100": {GPU: quota}})
        builder.job(team, "train", {GPU: 8})
    assert list(map(str, drained(builder, "a1").never_fit)) == ["speech/train"]


def test_a_drain_needs_the_pods_and_says_what_else_it_lacks():
    builder = racks([8])
    with pytest.raises(QueuesightError, match="pods could not be read"):
        previewed(builder, drain="rack", pods=403)
    document = preview_document(previewed(builder, drain="rack", jobsets=403))
    assert (document["severity"], len(document["doubts"])) == ("warning", 1)


def test_under_yunikorn_a_drain_is_previewed_too():
    effects = schedulers(on_busy_nodes(cpu(8))).preview([], "", "default", "zone=z1").nodes
    assert [(job.fate, job.is_queued) for job in effects.displaced] == [("full", True)]


def node(name, labels=None, **body):
    return {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name, "labels": labels or {}}, **body}


def saved(builder, name):
    return deepcopy(builder.find(objects.NODES, name))


def test_a_new_node_takes_a_drained_job():
    builder = racks([8])
    running(builder, "train", 8, "a1")
    new = node("new", {"model": "h100"}, status={"capacity": {GPU: "8", "cpu": "8"}})
    assert fates(previewed(builder, new, drain="rack=a").nodes) == {"train": ("moves", "new")}


def test_a_copy_of_a_saved_node_is_a_node_of_its_own():
    builder = racks([4], topology=True)
    builder.job("vision", "waits", {GPU: 4}, 2, rack=RACK)
    copy = saved(builder, "a1")
    copy["metadata"]["name"] = "a2"
    assert [ref.name for ref in previewed(builder, copy).starts] == ["waits"]


def test_an_uncordoned_node_gives_pending_pods_room():
    builder = racks([8])
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    builder.find(objects.NODES, "a1")["spec"] = {"unschedulable": True, "taints": [cordon]}
    unschedulable(builder, "waits", 8)
    edited = saved(builder, "a1")
    assert previewed(builder, edited).nodes.changed == ()

    del edited["spec"]["unschedulable"]

    assert [ref.name for ref in previewed(builder, edited).nodes.given_room] == ["waits"]


def test_a_saved_node_is_taken_whole_and_a_written_one_as_a_patch():
    builder = racks([8])
    builder.job("vision", "waits", {GPU: 8})
    unlabelled = saved(builder, "a1")
    del unlabelled["metadata"]["labels"]["model"]
    manifests = [unlabelled, node("a1", spec={"unschedulable": True}), node("a1", {"other": "label"})]
    assert [len(previewed(builder, each).nodes.never_fit) for each in manifests] == [1, 1, 0]


@pytest.mark.parametrize(
    ("manifest", "fault"),
    [
        (node("a1") | {"kind": "node"}, "write its kind as Node"),
        (node("new"), "has no status.allocatable"),
        (node("a1", spec={"unschedulable": "yes"}), "unschedulable"),
        (node("a1", status={"allocatable": {GPU: "eight"}}), GPU),
    ],
)
def test_a_faulty_node_is_refused(manifest, fault):
    with pytest.raises(QueuesightError, match=fault):
        previewed(racks([8]), node("a1"), manifest)


def test_the_command_prints_the_drain_and_refuses_a_bad_selector(run, tmp_path):  # noqa: F811
    builder = racks([8], [8])
    running(builder, "train", 8, "a1").owner["metadata"]["annotations"] = {"queuesight/submitter": "ada"}
    (tmp_path / "cordon.yaml").write_text(dump(node("b1", spec={"unschedulable": True})))
    with FakeApi(builder) as api:
        command = ("preview", "--kubeconfig", api.kubeconfig(tmp_path / "kubeconfig"), "--drain")
        _, document, _ = run(*command, "rack=a", "-o", "json")
        code, text, _ = run(*command, "rack=a", "-f", tmp_path / "cordon.yaml", "--fail-on", "critical")
        refusals = [run(*command, selector) for selector in ("rack=z", "rack in")]

    [job] = json.loads(document)["displaced"]
    expected = {"namespace": "speech", "kind": "Job", "name": "train", "submitter": "ada", "to": ["b1"]}
    assert expected.items() <= job.items()
    assert (code, "1 job would have no place to go" in " ".join(text.split())) == (1, True)
    assert [(code, out, error.count("\n")) for code, out, error in refusals] == [(1, "", 1)] * 2
