import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integrations.cluster.objects import NAMESPACES, NODES
from integrations.yunikorn.settings import QUOTA, TASK_GROUP, TASK_GROUPS
from tests.yunikorn.clusters import by_name, forecast, leaf, pod, schedulers, yunikorn

A = {"queue": "root.a", "asks": "root.a"}
NESTED = {"queue": "root.p.a", "asks": "root.p.a"}


def cpu(cores):
    return {"cpu": cores}


def verdict(y, name="waits"):
    row = by_name(y)[name]
    return row["cause"], row["action"], row["summary"]


@pytest.mark.parametrize(
    ("own", "asks", "expected"),
    [
        (
            8,
            5,
            ("quota-exhausted", "wait", "3 are free in root.p, whose maximum is 10. That covers its queue, root.p.a."),
        ),
        (2, 3, ("exceeds-capacity", "owner", "the maximum of root.p.a is 2.")),
        (None, 11, ("exceeds-capacity", "owner", "the maximum of root.p is 10.")),
    ],
)
def test_the_maximum_that_binds_is_named(own, asks, expected):
    y = yunikorn(leaf("p", 10, parent=True, queues=[leaf("a", own), leaf("b")]))
    y.job("web", "holds", cpu(7), queue="root.p.b", asks="root.p.b", on="n1")
    y.job("web", "waits", cpu(asks), **NESTED)
    cause, action, summary = verdict(y)
    assert (cause, action) == expected[:2]
    assert expected[2] in summary


def test_a_full_cluster_is_not_blamed_on_the_queue_although_yunikorn_does():
    y = yunikorn(leaf("a"), nodes=1)
    y.job("web", "holds", cpu(14), on="n1", **A)
    y.job("web", "waits", cpu(4), says="Not enough queue quota", **A)
    row = by_name(y)["waits"]
    assert (row["cause"], row["caveats"], row["shortfalls"][0]["missing"]) == ("pods-unschedulable", [], 2)
    assert "The nodes are full" in row["summary"]


@pytest.mark.parametrize(
    ("requests", "spec", "cause", "words"),
    [
        (cpu(8), {}, "pods-unschedulable", "12 free in all, but at most 6 on any one"),
        (cpu(17), {}, "exceeds-capacity", "the largest node has 16"),
        ({"nvidia.com/gpu": 1}, {}, "exceeds-capacity", "no node has any"),
        (
            cpu(1),
            {"nodeSelector": {"zone": "z9"}},
            "pods-unschedulable",
            "No node matches what its pods select (zone=z9)",
        ),
        (cpu(1), {"schedulingGates": [{"name": "scan"}]}, "pods-gated", "The scheduling gate scan"),
        (cpu(1), {"says": "failed plugin: 'NodePorts'\nno free ports"}, "pods-unschedulable", "no free ports"),
        (cpu(1), {"says": "Preemption does not help"}, "unknown", "By Queuesight's model it fits"),
        (cpu(1), {"minutes": 0.1}, "not-yet-evaluated", "should start"),
    ],
)
def test_what_keeps_a_pod_off_the_nodes(requests, spec, cause, words):
    y = yunikorn(leaf("a"))
    for node in ("n1", "n2"):
        y.job("web", f"on-{node}", cpu(10), on=node, **A)
    y.job("web", "waits", requests, **A, **spec)
    assert verdict(y)[0] == cause
    assert words in verdict(y)[2]


def test_a_taint_or_a_cordon_closes_a_node_unless_it_is_tolerated():
    y = yunikorn(leaf("a"))
    y.cluster.find(NODES, "n1")["spec"]["unschedulable"] = True
    y.cluster.find(NODES, "n2")["spec"]["taints"] = [{"key": "spot", "effect": "NoSchedule"}]
    marks = {"queue": "root.a"}
    assert "cordoned" in forecast(y, pod(labels=marks))["summary"]
    assert forecast(y, pod(labels=marks, tolerations=[{"key": "spot", "operator": "Exists"}]))["outcome"] == "admitted"


def test_an_application_limit_holds_only_an_application_that_has_not_begun():
    y = yunikorn(leaf("p", parent=True, maxapplications=1, queues=[leaf("a", 4, maxapplications=1)]))
    y.job("web", "begun", cpu(3), 2, on="n1", placed=1, **NESTED)
    y.job("web", "waits", cpu(1), **NESTED)
    assert (verdict(y)[0], verdict(y, "begun")[0]) == ("application-limit", "quota-exhausted")


@pytest.mark.parametrize(
    ("limits", "person", "cause", "words"),
    [
        ([{"users": ["alice"], "maxresources": {"vcore": "4"}}], {}, "user-limit", "the user alice already holds 3"),
        ([{"users": ["*"], "maxresources": {"vcore": "4"}}], {}, "user-limit", "the user alice already holds 3"),
        ([{"users": ["*"], "maxresources": {"vcore": "4"}}], {"user": "bob"}, None, "would start"),
        ([{"users": ["alice"], "maxapplications": 9}, {"users": ["*"], "maxapplications": 1}], {}, None, "would start"),
        ([{"users": ["alice"], "maxapplications": 1}], {}, "user-limit", "runs 1 application in root.p"),
        ([{"groups": ["dev"], "maxresources": {"vcore": "4"}}], {"user": "bob"}, "user-limit", "the group dev"),
        ([{"users": ["bob"], "maxresources": {"vcore": "1"}}], {"user": "bob"}, "exceeds-capacity", "may hold only 1"),
        (
            [{"groups": ["staff"], "maxapplications": 5}, {"groups": ["*"], "maxapplications": 1}],
            {"user": "bob", "groups": ["ops"]},
            "user-limit",
            "pool of groups",
        ),
    ],
)
def test_limits_on_users_and_groups_in_a_queue_above(limits, person, cause, words):
    y = yunikorn(leaf("p", parent=True, limits=limits, queues=[leaf("a")]))
    y.job("web", "holds", cpu(3), on="n1", **NESTED)
    row = forecast(y, pod(2, labels={"queue": "root.p.a"}, **person))
    assert row["cause"] == cause
    assert words in row["summary"]


def test_a_gang_is_explained_by_its_placeholders():
    y = yunikorn(leaf("a", 10))
    y.job("web", "holds", cpu(4), on="n2", **A)
    y.job("web", "waits", cpu(2), 4, gang=True, on="n1", placed=3, **A)
    assert verdict(y)[0] == "gang-incomplete"
    assert "3 of its 4 placeholders" in verdict(y)[2]
    assert "none is free in root.a" in verdict(y)[2]


@pytest.mark.parametrize(
    ("queue", "members", "cause"),
    [
        (leaf("a", 10), 3, None),
        (leaf("a", 10), 4, "gang-incomplete"),
        (leaf("a", 10), 6, "rejected"),
        (leaf("a", properties={"application.sort.policy": "fair"}), 1, "rejected"),
    ],
)
def test_a_gang_is_forecast_whole(queue, members, cause):
    y = yunikorn(queue)
    y.job("web", "holds", cpu(4), on="n2", **A)
    groups = json.dumps([{"name": "w", "minMember": members, "minResource": {"cpu": "2"}}])
    notes = {TASK_GROUPS: groups, TASK_GROUP: "w"}
    assert forecast(y, pod(2, labels={"queue": "root.a"}, notes=notes))["cause"] == cause


def test_a_new_queue_takes_its_limits_from_the_template_and_then_the_namespace():
    template = {"resources": {"max": {"vcore": "2"}}}
    under = {"name": "tag", "value": "namespace", "create": True, "parent": {"name": "fixed", "value": "p"}}
    y = yunikorn(leaf("p", parent=True, childtemplate=template), rules=[under])
    assert "the maximum of root.p.web is 2" in forecast(y, pod(3))["summary"]
    y.cluster.find(NAMESPACES, "web")["metadata"]["annotations"] = {QUOTA: '{"cpu": "4"}'}
    assert forecast(y, pod(3))["outcome"] == "admitted"


def test_a_forecast_says_whom_it_took_for_the_user():
    y = yunikorn(leaf("a", submitacl="alice"), acl="")
    anonymous = pod(user="", labels={"queue": "root.a"})
    assert "not known here" in forecast(y, anonymous)["caveats"][0]
    y.job("web", "earlier", cpu(1), on="n1", **A)
    row = forecast(y, anonymous)
    assert (row["queue"], row["placement"]["user"], len(row["caveats"])) == ("root.a", "alice", 1)


@pytest.mark.parametrize("release", ["1.4.0", "1.9.0"])
def test_a_rejection_is_explained_with_or_without_the_schedulers_record(release):
    y = yunikorn(leaf("a"), rules=[{"name": "provided", "create": True}], release=release)
    y.job("web", "waits", cpu(1), asks="root.a.x", rejected="failed to create rule based queue root.a.x")
    assert verdict(y) == (
        "rejected",
        "owner",
        "YuniKorn rejected its application: root.a.x cannot be created, since the queue above it is a leaf.",
    )


def test_a_rejection_is_over_once_a_later_pod_is_accepted():
    y = yunikorn(leaf("a"))
    failed = y.job("web", "old", cpu(1), asks="root.typo", rejected="no rule", minutes=30)
    fixed = y.job("web", "new", cpu(1), on="n1", **A)
    fixed.pods[0]["metadata"]["ownerReferences"] = failed.pods[0]["metadata"]["ownerReferences"]
    assert by_name(y) == {}


def test_a_missing_volume_claim_and_a_bad_image_are_told_from_the_pod():
    y = yunikorn(leaf("a"))
    claims = y.job("web", "claims", cpu(1), **A)
    claims.app["requests"].clear()
    assert verdict(y, "claims")[0] == "unknown"
    y.cluster.warn(claims.pods[0], "FailedScheduling", 'persistentvolumeclaim "data" not found')
    status = {"phase": "Pending", "containerStatuses": [{"state": {"waiting": {"reason": "ImagePullBackOff"}}}]}
    y.job("web", "pulls", cpu(1), on="n1", **A).pods[0]["status"] = status
    assert '"data" not found' in verdict(y, "claims")[2]
    assert verdict(y, "pulls")[:2] == ("pods-not-starting", "owner")


def test_preemption_and_back_off_are_taken_from_the_scheduler():
    y = yunikorn(leaf("a", 4), leaf("b"))
    y.job("web", "victim", cpu(4), on="n1", **A).app["allocations"][0]["preempted"] = True
    y.job("web", "waits", cpu(2), **A).app["requests"][0]["triggeredPreemption"] = True
    y.job("web", "rests", cpu(1), queue="root.b", asks="root.b").app["backoffDeadline"] = y.cluster.ago(-1)
    assert (verdict(y)[0], verdict(y, "rests")[0]) == ("awaiting-preemption", "backoff")


@given(*[st.integers(1, 12)] * 2, st.integers(0, 6), st.integers(0, 6), st.integers(1, 14))
def test_a_pod_waits_for_quota_exactly_when_it_exceeds_what_its_queue_shows_as_available(
    outer, inner, mine, theirs, asks
):
    y = yunikorn(leaf("p", outer, parent=True, queues=[leaf("a", inner), leaf("b")]))
    y.job("web", "mine", cpu(mine), on="n1", **NESTED)
    y.job("web", "theirs", cpu(theirs), on="n1", queue="root.p.b")
    y.job("web", "waits", cpu(asks), **NESTED)
    report, free = schedulers(y).analyse(), max(0, min(inner - mine, outer - mine - theirs))
    [quota] = (each.quota("YuniKorn", "cpu") for each in report.queues if each.name == "root.p.a")
    [cause] = (job.cause for job in report.jobs if job.ref.name == "waits")
    assert (quota.available, quota.potential) == (1000 * free, 1000 * min(inner, outer))
    assert cause == (
        "exceeds-capacity" if asks > min(inner, outer) else "quota-exhausted" if asks > free else "unknown"
    )
