import pytest

from dashboard.demo.jobs import pod_spec
from integrations.cluster.objects import NAMESPACES, PODS, WEBHOOKS
from integrations.yunikorn.settings import ENABLE, FILTERING, GENERATE_ID
from tests.clusters import GPU, job_manifest
from tests.yunikorn.clusters import by_name, findings, forecast, inspect, leaf, pod, schedulers, yunikorn


def taken(y):
    cells = inspect(y)["coverage"]
    return {row["namespace"] for row in cells if (row["integration"], row["unlabelled"]) == ("yunikorn/pod", "managed")}


@pytest.mark.parametrize(
    ("lists", "expected"),
    [
        ({}, {"default", "web", "yunikorn"}),
        ({"processNamespaces": "^we, fault"}, {"default", "web"}),
        ({"bypassNamespaces": "e"}, {"yunikorn"}),
        ({"bypassNamespaces": ""}, {"default", "kube-system", "web", "yunikorn"}),
        ({"bypassNamespaces": "web,("}, {"default", "web", "yunikorn"}),
        ({"noLabelNamespaces": "web"}, {"default", "web", "yunikorn"}),
    ],
)
def test_the_namespace_lists(lists, expected):
    y = yunikorn(settings={FILTERING + name: value for name, value in lists.items()})
    assert taken(y) == expected
    assert ("namespace-filter-invalid" in findings(y)) == ("(" in str(lists))
    assert ("unlabelled-still-managed" in findings(y)) == ("noLabelNamespaces" in lists)


@pytest.mark.parametrize("no", ["false", "yes", "True", "1", ""])
def test_an_annotation_wins_over_the_lists_and_only_true_is_a_yes(no):
    y = yunikorn()
    for name, notes in (("kube-system", {ENABLE: "true"}), ("web", {ENABLE: no}), ("default", {GENERATE_ID: no})):
        y.cluster.find(NAMESPACES, name)["metadata"]["annotations"] = notes
    assert taken(y) == {"default", "kube-system", "yunikorn"}
    assert list(findings(y)["unlabelled-still-managed"]["evidence"]) == ["default"]


def test_without_its_admission_controller_yunikorn_has_only_pods_that_name_it():
    y = yunikorn(leaf("default"))
    y.admission["status"] = {}
    assert taken(y) == set()
    assert "admission-controller-down" in findings(y)
    assert [forecast(y, pod(**spec))["outcome"] for spec in ({}, {"schedulerName": "yunikorn"})] == [
        "ignored",
        "admitted",
    ]


def test_in_plugin_mode_an_unlabelled_namespace_is_left_alone():
    y = yunikorn(release="1.7.0", settings={f"{FILTERING}noLabelNamespaces": "web"})
    y.scheduler["spec"]["template"]["spec"]["containers"][0]["image"] = "apache/yunikorn:scheduler-plugin-1.7.0"
    assert taken(y) == {"default", "yunikorn"}


def test_pods_that_escape_are_listed_with_the_reason():
    y = yunikorn()
    y.cluster.items[WEBHOOKS.name][0]["metadata"]["creationTimestamp"] = y.cluster.ago(60)
    for name, namespace, minutes, marks in (
        ("older", "web", 90, {}),
        ("missed", "web", 5, {}),
        ("own", "yunikorn", 5, {"app": "yunikorn"}),
        ("system", "kube-system", 5, {}),
    ):
        y.cluster.add(PODS, name, namespace, minutes=minutes, meta={"labels": marks}, spec=pod_spec({"cpu": 1}))
    rules = {name: row["rules"][-1] for name, row in by_name(y, "objects").items()}
    assert rules == {"older": "predates-admission", "missed": "missed-admission"}
    assert len(findings(y)["pods-escape"]["evidence"]) == 2


def under_both():
    y = yunikorn(leaf("default", 2), kueue="v0.19.2")
    c = y.cluster
    c.flavor("a100")
    c.node("gpus", {"cpu": 16, GPU: 8}, {})
    c.team("vision", {"a100": {"cpu": 16, GPU: 8}}, cohort="root")
    return y, c


def test_a_job_under_both_has_two_linked_explanations_and_counts_once():
    y, c = under_both()
    [held] = c.job("vision", "train", {"cpu": 4}, on="a100", minutes=30).pods
    del held["spec"]["nodeName"]
    held["status"], held["metadata"]["labels"] = {"phase": "Pending"}, {"applicationId": "train"}
    y.ask(y.application("train", "root.default", "alice", ["dev"], 10), held)
    report = schedulers(y).analyse()
    kueues, yunikorns = report.jobs
    assert (kueues.counterpart, yunikorns.counterpart) == (yunikorns.key, kueues.key)
    assert (kueues.repeats, yunikorns.repeats) == (False, True)
    assert (kueues.blockers[0].variant, kueues.action, yunikorns.cause) == ("by-yunikorn", "owner", "exceeds-capacity")
    assert findings(y)["both-schedulers"]["evidence"] == ("vision",)
    assert {each.name for each in report.queues if each.is_group} == {"root", "root (YuniKorn)"}


@pytest.mark.parametrize(
    ("cores", "queue", "expected"),
    [
        (1, "main", ("Kueue", "admitted", "It must pass YuniKorn too. It would start in root.default.")),
        (4, "main", ("YuniKorn", "waits", "It must pass Kueue too. It would be admitted to vision")),
        (1, "", ("YuniKorn", "admitted", "")),
    ],
)
def test_a_forecast_under_both_is_by_the_one_that_would_hold_it(cores, queue, expected):
    row = forecast(under_both()[0], job_manifest("vision", {"cpu": cores}, queue=queue))
    assert (row["scheduler"], row["outcome"]) == expected[:2]
    assert expected[2] in " ".join(row["notes"])
