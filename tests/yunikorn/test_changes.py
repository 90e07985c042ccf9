"""Fixes and previews."""

import json
import shlex

import pytest

from dashboard.answers.rows import preview_document
from dashboard.wording.fixes import worded_fix
from integrations.changes import (
    AskForLess,
    AskForQueue,
    GrantSubmit,
    Principal,
    RaisedLimit,
    RaiseLimits,
    RaiseNamespaceLimits,
)
from integrations.cluster.change_files import load_changes
from integrations.cluster.errors import QueuesightError
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.yamltext import dump, load_documents, with_scalar
from integrations.yunikorn.settings import FILTERING, QUOTA
from tests.yunikorn.clusters import leaf, schedulers, yunikorn

A = {"queue": "root.a", "asks": "root.a"}
ALICE = Principal("user", "alice")
RULES = [{"name": "provided", "create": True}, {"name": "tag", "value": "namespace", "create": True}]


def insight(cluster, admin=True):
    found = schedulers(cluster)
    return found.insight(next(job for job in found.analyse().jobs if job.ref.name == "waits"), admin=admin)


def admin_fix(cluster):
    [fix] = (fix for fix in insight(cluster).fixes if fix.who == "admin")
    return fix


def patch_of(fix):
    return json.loads(shlex.split(worded_fix(fix).command)[-1])


def preview(cluster, content=b"", version=""):
    return preview_document(
        schedulers(cluster).preview(load_changes(content, "f") if content else [], version, "default")
    )


def queue_file(*queues, **partition):
    root = {"name": "root", "submitacl": "*", "queues": list(queues)}
    return dump({"partitions": [{"name": "default", "queues": [root], **partition}]})


def crowded(queue, *more):
    cluster = yunikorn(queue, *more)
    cluster.job("web", "holds", {"cpu": 3}, on="n1", minutes=60, **A)
    cluster.job("web", "waits", {"cpu": 3}, **A)
    return cluster


@pytest.mark.parametrize(
    ("queue", "limits"),
    [
        (leaf("a", 4), (RaisedLimit("root.a", "cpu", 4000, 6000),)),
        (leaf("a", maxapplications=1), (RaisedLimit("root.a", None, 1, 2),)),
        (
            leaf("a", 5, limits=[{"users": ["alice"], "maxresources": {"vcore": "4"}}]),
            (RaisedLimit("root.a", "cpu", 4000, 6000, ALICE), RaisedLimit("root.a", "cpu", 5000, 6000)),
        ),
        (
            leaf("a", limits=[{"users": ["*"], "maxresources": {"vcore": "4"}}]),
            (RaisedLimit("root.a", "cpu", 4000, 6000, ALICE, is_for_others=True),),
        ),
    ],
)
def test_an_admins_fix_keeps_the_files_comments_and_starts_the_job(queue, limits):
    cluster = crowded(queue)
    cluster.config_map["data"]["queues.yaml"] = "# ours\n" + cluster.config_map["data"]["queues.yaml"]
    fix = admin_fix(cluster)
    patch = patch_of(fix)
    assert (fix.change, fix.then) == (RaiseLimits(limits), None)
    assert patch["metadata"] == {"resourceVersion": cluster.config_map["metadata"]["resourceVersion"]}
    assert patch["data"]["queues.yaml"].startswith("# ours\n")
    assert [each["name"] for each in preview(cluster, patch["data"]["queues.yaml"].encode())["starts"]] == ["waits"]


def test_a_raise_allows_for_older_applications_that_would_take_the_room():
    cluster = crowded(leaf("a", 4))
    cluster.job("web", "older", {"cpu": 2}, minutes=30, **A)
    fix = admin_fix(cluster)
    assert fix.change == RaiseLimits((RaisedLimit("root.a", "cpu", 4000, 8000),))
    assert [ref.name for ref in fix.also_starts] == ["older"]


def test_no_admins_fix_is_built_on_a_file_that_is_not_the_running_one():
    cluster = crowded(leaf("a", 4))
    cluster.config_map["data"]["queues.yaml"] = queue_file(leaf("a", 5))
    assert {fix.who for fix in insight(cluster).fixes} == {"owner"}


def test_an_owner_is_offered_a_smaller_pod_and_a_queue_of_their_own_under_a_new_application_id():
    cluster = crowded(leaf("a", 4), leaf("b"), leaf("unused"))
    cluster.job("web", "other", {"cpu": 1}, on="n1", queue="root.b", asks="root.b")
    found = insight(cluster, admin=False)
    assert [fix.change for fix in found.fixes] == [AskForLess("cpu", 3000, 1000), AskForQueue("root.b")]
    assert all("yunikorn.apache.org/app-id: web-waits-" in worded_fix(fix).diff for fix in found.fixes)
    assert [(each.ref.name, each.reason) for each in found.holders] == [("holds", "same-queue")]


def test_a_rejected_user_is_added_to_the_acl_that_refused_them():
    cluster = yunikorn(leaf("a", submitacl=" ops"), acl="")
    cluster.job("web", "waits", {"cpu": 1}, asks="root.a", rejected="no placement rule matched")
    [fix] = insight(cluster).fixes
    assert (fix.change, fix.then) == (GrantSubmit("root.a", ALICE), None)
    assert 'submitacl: "alice ops"' in worded_fix(fix).diff


def test_a_created_queue_is_raised_through_its_namespace():
    cluster = yunikorn(rules=RULES[1:])
    cluster.cluster.find(NAMESPACES, "web")["metadata"]["annotations"] = {QUOTA: '{"cpu": "4"}'}
    cluster.queues["root.web"] = {"maxResource": {"vcore": 4000}}
    cluster.job("web", "holds", {"cpu": 3}, on="n1", queue="root.web")
    cluster.job("web", "waits", {"cpu": 3}, queue="root.web")
    fix = admin_fix(cluster)
    assert fix.change == RaiseNamespaceLimits("web", "root.web", (RaisedLimit("root.web", "cpu", 4000, 6000),))
    assert patch_of(fix) == {"metadata": {"annotations": {QUOTA: '{"cpu": "6"}'}}}
    assert fix.then is None


@pytest.mark.parametrize("text", ["a:\n  - x: é  # c\n    z: 1\n", "a: [{x: é}]", "a:\r\n- x: é\r\n  z:\r\n"])
def test_one_value_is_set_in_any_style(text):
    assert load_documents(with_scalar(text, ("a", 0, "z"), "2"), "f") == [{"a": [{"x": "é", "z": 2}]}]


def injecting():
    cluster = yunikorn(leaf("default"), rules=RULES, release="1.5.1")
    cluster.job("web", "silent", {"cpu": 1}, injected="root.default", queue="root.default", on="n1")
    cluster.job("web", "explicit", {"cpu": 1}, asks="root.default", queue="root.default", on="n1")
    return cluster


def moves(document):
    return {row["name"]: (row["before"]["queue"], row["queue"]) for row in document["placements"]}


@pytest.mark.parametrize(
    ("version", "expected"), [("1.6.0", {"silent-0": ("root.default", "root.web")}), ("1.5.0", {})]
)
def test_an_upgrade_moves_the_pods_whose_queue_was_injected(version, expected):
    assert moves(preview(injecting(), version=version)) == expected


@pytest.mark.parametrize(
    "saved",
    [
        str.encode,
        lambda text: ("\ufeff# ours\n---\n" + text).replace("\n", "\r\n").encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("true", "yes").encode(),
        lambda text: dump(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "yunikorn-configs"},
                "data": {"queues.yaml": text},
            }
        ).encode(),
    ],
)
def test_a_new_queue_file_is_previewed_however_it_is_saved(saved):
    found = preview(injecting(), saved(queue_file(leaf("default"), placementrules=RULES[::-1])))
    assert moves(found) == dict.fromkeys(("silent-0", "explicit-0"), ("root.default", "root.web"))
    assert "Rule 2 (provided) normally never fires" in found["findings"][0]["summary"]


def test_new_settings_change_what_is_taken_over():
    cluster = injecting()
    cluster.config_map["data"] = {**cluster.config_map["data"]}
    changed = {
        **cluster.config_map,
        "data": {**cluster.config_map["data"], f"{FILTERING}bypassNamespaces": "^(web|kube-system)$"},
    }
    [cell] = preview(cluster, dump(changed).encode())["coverage"]
    assert (cell["namespace"], cell["after"]["labelled"]) == ("web", "ignored")


def config_map(data, **meta):
    meta = {"name": "yunikorn-configs", **meta}
    return dump({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}).encode()


def test_a_job_that_would_no_longer_reach_yunikorn_is_not_said_to_move():
    cluster = yunikorn(leaf("a"))
    cluster.job("web", "taken", {"cpu": 1}, on="n1", **A)
    cluster.job("web", "naming", {"cpu": 1}, on="n1", schedulerName="yunikorn", **A)
    data = {"queues.yaml": queue_file(leaf("default")), f"{FILTERING}bypassNamespaces": "web"}
    assert moves(preview(cluster, config_map(data))) == {"naming-0": ("root.a", "root.default")}


@pytest.mark.parametrize(
    ("content", "assumed"),
    [
        (config_map({"log.level": "debug"}), "With no queues.yaml, the default runs"),
        (config_map({"queues.yaml": queue_file(leaf("a"))}, namespace="web"), "put in the namespace yunikorn"),
    ],
    ids=["no file", "elsewhere"],
)
def test_a_config_map_that_may_not_be_what_was_meant_says_how_it_is_taken(content, assumed):
    assert assumed in preview(yunikorn(leaf("a")), content)["assumptions"][0]


def test_an_upgrade_ends_plugin_mode():
    cluster = yunikorn(leaf("a"), release="1.8.0", settings={f"{FILTERING}noLabelNamespaces": "web"})
    cluster.scheduler["spec"]["template"]["spec"]["containers"][0]["image"] = "apache/yunikorn:scheduler-plugin-1.8.0"
    cells = preview(cluster, version="1.9.0")["coverage"]
    assert {cell["after"]["labelled"] for cell in cells if cell["namespace"] == "web"} == {"managed"}


def capped(**most):
    return {"resources": {"max": most}}


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (queue_file(leaf("a", limits=[{"users": ["bob"], "maxresources": {"cpu": 2}}])), ""),
        (queue_file(leaf("p", queues=[leaf("a", **capped(cpu=4))], **capped(cpu=2))), "4 cpu against 2 cpu"),
        (
            queue_file(leaf("a", limits=[{"users": ["bob"], "maxresources": {"pods": 0}, "maxapplications": 1}])),
            "zeros",
        ),
        (queue_file(leaf("a"), nodesortpolicy={"type": "binPacking"}), "fair or binpacking"),
        (queue_file(leaf("a"), nodesortpolicy={"resourceweights": {"vcore": -1}}), "negative"),
        (queue_file(leaf("a"), nodesortpolicy={"type": "binpacking", "resourceweights": {"vcore": 0.5}}), ""),
    ],
    ids=range(6),
)
def test_amounts_and_policies_that_change_no_answer_are_checked_all_the_same(text, refusal):
    found = preview(injecting(), text.encode())
    assert (found["wouldStart"], refusal in "".join(found["refusals"])) == (not refusal, True)


@pytest.mark.parametrize(
    ("text", "refusal"),
    [
        (queue_file(leaf("p", 2, queues=[leaf("a", 3)])), "above that of a queue over it"),
        (
            queue_file({"name": "a", "resources": {"guaranteed": {"vcore": 3}, "max": {"vcore": 2}}}),
            "above its maximum",
        ),
        (queue_file(leaf("p", maxapplications=2, queues=[leaf("a")])), "needs a maxapplications"),
        (queue_file(leaf("a"), leaf("A")), "the same name"),
        (queue_file(leaf("a", submitacl="a b c")), "more than one space"),
        (queue_file(leaf("a", limits=[{"groups": ["*"], "maxapplications": 1}])), "only after a named group"),
        (queue_file(leaf("a"), placementrules=[{"name": "fixed", "value": "b"}]), "root.b does not exist"),
        (
            queue_file(leaf("a"), placementrules=[{"name": "user", "filter": {"users": ["(?=x)"]}}]),
            "neither a name nor",
        ),
        (queue_file(leaf("a"), placementrules=[{"name": "label"}]), "no kind of rule"),
    ],
    ids=lambda value: value[:30].split("\n")[0],
)
def test_what_yunikorn_would_refuse(text, refusal):
    found = preview(injecting(), text.encode())
    assert not found["wouldStart"]
    assert refusal in found["refusals"][0]


@pytest.mark.parametrize(
    ("content", "version", "words"),
    [
        (b"partitions: [{name: other, queues: [{name: root}]}]", "", "no partition named default"),
        (b"partitions:\n- queues:\n  - maxapplications: many", "", "maxapplications"),
        (b"partitions: [{queues: [{name: a, maxapplications: '3'}]}]", "", "whole number, without quotes"),
        (b"partitions: [{queues: [{name: a, parent: 'true'}]}]", "", "true or false, without quotes"),
        (b"partitions: [{queues: [{name: a, parent: 1}]}]", "", "true or false"),
        (b"partitions: [{queues: [{name: a, resources: {max: {memory: 8Ei}}}]}]", "", "not a quantity"),
        (b"partitions: [{queues: [{name: a}], preemption: {enable: true}}]", "", "unknown key enable"),
        (b"partitions: [{queues: [{name: a}]}, {name: Default}]", "", "the same name"),
        (b"{apiVersion: v1, kind: ConfigMap, metadata: {name: yunikorn}}", "", "not one that YuniKorn reads"),
        (b"Partitions: []", "", "lower case"),
        (b"{apiVersion: v1, kind: Pod}", "", "use forecast"),
        (b"", "0.19.2", "no release of YuniKorn"),
    ],
)
def test_bad_input_is_refused_with_its_cause(content, version, words):
    with pytest.raises(QueuesightError, match=words):
        preview(injecting(), content, version)
