"""What a poll puts in the timeline, and what it must not."""

import msgspec
import pytest

from dashboard import models
from dashboard.history.rewind import rewind
from dashboard.history.rollup import prune
from dashboard.sync import snapshots, store
from dashboard.sync.continuation import continue_cluster
from dashboard.sync.poller import Poller
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.yamltext import dump
from integrations.kueue import api
from tests.changes.editing import GPU_QUOTA, configure, listed, recorded, resource_of, set_quota, told, wrote
from tests.clusters import GPU, schedulers_of
from tests.dashboard.reading import text

DAY = 86400


def test_each_edit_between_two_polls_has_its_own_time_and_manager(stage, admin):
    set_quota(stage.at(10), stage.vision, "alice", nominalQuota="6")
    set_quota(stage.at(20), stage.vision, "argocd", borrowingLimit="2")
    stage.at(600).poll()
    stage.at(615).poll()

    limit, quota = listed(admin)
    assert {name: quota[name] for name in ("at", "kind", "name", "field", "before", "after", "manager")} == {
        "at": stage.iso(10),
        "kind": "ClusterQueue",
        "name": "vision",
        "field": f"{GPU_QUOTA}.nominalQuota",
        "before": 8,
        "after": 6,
        "manager": "alice",
    }
    assert (limit["earliest"], limit["before"], limit["after"], limit["manager"]) == (stage.iso(20), None, 2, "argocd")


def test_after_a_gap_it_says_between_which_times_and_names_no_manager_that_may_be_wrong(stage, admin):
    speech = stage.c.find(api.CLUSTER_QUEUES, "speech")
    set_quota(stage.at(600), stage.vision, "alice", nominalQuota="6")
    set_quota(stage.at(1200), stage.vision, "bob", borrowingLimit="2")  # who now owns the whole list
    stage.vision["spec"]["stopPolicy"] = "Hold"
    wrote(stage, stage.vision, "carol", "spec", "stopPolicy")
    set_quota(stage, speech, "dave", nominalQuota="5")
    configure(stage, "helm", manageJobsWithoutQueueName=True)
    stage.at(3600).expire_watches()

    assert told() == {
        ("vision", "nominalQuota", 8, 6, ""),
        ("vision", "borrowingLimit", None, 2, ""),
        ("vision", "stopPolicy", "None", "Hold", "carol"),
        ("speech", "nominalQuota", 4, 5, "dave"),
        ("Kueue", "manageJobsWithoutQueueName", False, True, ""),
    }
    page = text(admin.get("/changes/"))
    assert "Some time between 2 Mar 12:00 and 2 Mar 13:00." in page
    assert "Some time between 2 Mar 12:00 and 2 Mar 12:20." in page


def test_an_owner_who_has_not_written_or_is_one_of_two_is_not_named(stage):
    set_quota(stage.at(5), stage.vision, "alice")
    stage.at(10).poll()
    resource_of(stage.at(20).vision)["nominalQuota"] = "7"  # as a mutating webhook would, during another's write
    stage.vision["spec"]["queueingStrategy"] = "StrictFIFO"
    wrote(stage, stage.vision, "bob", "spec", "queueingStrategy")
    entries = stage.vision["metadata"]["managedFields"]
    entries.append(entries[-1] | {"manager": "flux"})
    stage.at(30).poll()

    assert told() == {
        ("vision", "nominalQuota", 8, 7, ""),
        ("vision", "queueingStrategy", "BestEffortFIFO", "StrictFIFO", ""),
    }


def test_every_kind_of_change_is_recorded_and_worded(stage, admin):
    cohort = stage.c.cohort("research", quotas={"a100": {"cpu": "1500m"}})
    stage.at(10).poll()
    set_quota(stage.at(20), cohort, "helm", nominalQuota="2")
    stage.vision["spec"] |= {
        "cohortName": "other",
        "preemption": {"reclaimWithinCohort": "Any"},
        "flavorFungibility": {"whenCanBorrow": "TryNextFlavor"},
        "fairSharing": {"weight": "500m"},
        "namespaceSelector": {"matchLabels": {"team": "eyes"}},
        "admissionChecksStrategy": {"admissionChecks": [{"name": "budget"}]},
    }
    stage.c.items[api.CLUSTER_QUEUES.name].remove(stage.c.find(api.CLUSTER_QUEUES, "speech"))
    wrote(stage, stage.c.flavor("l4", nodeLabels={"model": "l4"}), "argocd", "spec", "nodeLabels")
    stage.c.find(api.LOCAL_QUEUES, "main", "vision")["spec"]["stopPolicy"] = "Hold"
    namespace = stage.c.find(NAMESPACES, "vision")
    namespace["metadata"]["labels"]["team"] = "eyes"
    wrote(stage, namespace, "kubectl-label", "metadata", "labels", "team", counted=False)
    stage.c.namespace("for-one-build", {"ci": "true"})
    stage.c.manager["spec"]["template"]["spec"]["containers"][0]["image"] = "kueue:v0.19.3"
    configure(stage, "helm", waitForPodsReady={"timeout": "10m", "blockAdmission": True})
    stage.at(30).poll()

    assert told() == {
        ("research", "exists", False, True, ""),
        ("research", "nominalQuota", 1500, 2000, "helm"),
        ("vision", "cohortName", "research", "other", ""),
        ("vision", "reclaimWithinCohort", "Never", "Any", ""),
        ("vision", "whenCanBorrow", "MayStopSearch", "TryNextFlavor", ""),
        ("vision", "weight", 1, 0.5, ""),
        ("vision", "namespaceSelector", "everything", "team=eyes", ""),
        ("vision", "admissionChecksStrategy", None, "budget", ""),
        ("speech", "exists", True, False, ""),
        ("l4", "exists", False, True, "argocd"),
        ("vision/main", "stopPolicy", "None", "Hold", ""),
        ("vision", "team", None, "eyes", "kubectl-label"),
        ("Kueue", "release", "v0.19.2", "v0.19.3", ""),
        ("Kueue", "waitForPodsReady", None, "set", "helm"),
        ("Kueue", "blockAdmission", None, True, "helm"),
        ("Kueue", "timeout", None, "10m", "helm"),
    }
    [quota] = listed(admin, "kind=Cohort&topic=quota")
    assert (quota["before"], quota["after"]) == (1.5, 2)
    assert quota["summary"] == "Cohort research: The quota of CPUs on a100 went from 1.5 CPUs to 2 CPUs."
    assert "Quota that others have borrowed is taken back from any job." in text(admin.get("/changes/"))


def test_what_may_be_a_secret_is_never_kept(stage, admin):
    provider = {"name": "cloud", "execConfig": {"env": [{"name": "TOKEN", "value": "hunter2"}]}}
    profile = {"credentialsProviders": [provider]}
    configure(stage.at(10), "helm", multiKueue={"clusterProfile": profile}, metrics={"token": "hunter2"}, pin=424242)
    stage.at(20).poll()

    rows = listed(admin)
    assert {row["field"] for row in rows} == {"multiKueue.clusterProfile", "metrics.token", "pin"}
    assert {(row["before"], row["after"], row["withheld"]) for row in rows} == {(None, None, True)}
    assert {(change.before, change.after) for change in recorded()} == {(None, None)}


def test_another_spelling_order_or_version_of_the_api_is_no_change(stage):
    spec = stage.vision["spec"]
    resources = spec["resourceGroups"][0]["flavors"][0]["resources"]
    resources.append({"name": "memory", "nominalQuota": "1Gi"})
    spec["namespaceSelector"] = {"matchLabels": {"a": "b"}}
    spec["admissionChecksStrategy"] = {"admissionChecks": [{"name": "one"}, {"name": "two"}]}
    configure(stage, "helm", integrations={"frameworks": ["pod", "batch/job"]}, waitForPodsReady={"timeout": "5m"})
    stage.at(10).poll()
    models.TimelineEntry.objects.all().delete()

    resources[0]["nominalQuota"] = "8000m"
    resources[1]["nominalQuota"] = 2**30
    resources.reverse()
    spec["namespaceSelector"] = {"matchExpressions": [{"key": "a", "operator": "In", "values": ["b"]}]}
    del spec["admissionChecksStrategy"]
    spec |= {"admissionChecks": ["two", "one"], "cohort": spec.pop("cohortName"), "stopPolicy": "None"}
    spec |= {"flavorFungibility": {"whenCanBorrow": "Borrow"}, "fairSharing": {"weight": "1000m"}}
    same = {"integrations": {"frameworks": ["batch/job", "pod"]}, "waitForPodsReady": {"timeout": "300s"}}
    configure(stage, "helm", **same, manageJobsWithoutQueueName=False)
    assert stage.at(20).poll()

    assert recorded() == []


@pytest.mark.parametrize("kind", ["resourceflavors", "kueue-manager-config"])
def test_a_source_that_fails_is_no_change_and_hides_none(stage, kind):
    configure(stage, "helm", manageJobsWithoutQueueName=True)
    stage.at(10).poll()
    stage.api.fail(kind, 403)
    assert not stage.at(20).poll()
    assert stage.at(1000).poll()  # it has given up waiting for the source
    assert len(recorded()) == 1

    stage.api.fail("nothing", 403)
    stage.c.find(api.FLAVORS, "a100")["spec"]["nodeLabels"] = {"model": "A100"}
    stage.at(2000).poll()
    assert [(change.after, change.is_precise) for change in recorded()[1:]] == [("model=A100", False)]


def test_an_object_that_stops_decoding_has_not_been_deleted(stage):
    resource_of(stage.vision)["nominalQuota"] = "lots"
    assert stage.at(10).poll()
    resource_of(stage.vision)["nominalQuota"] = "9"
    stage.at(20).poll()

    assert told() == {("vision", "nominalQuota", 8, 9, "")}


def test_a_change_is_stored_once_through_a_failed_write_other_workers_and_an_upgrade(stage, monkeypatch):
    set_quota(stage.at(10), stage.vision, "alice", nominalQuota="6")
    with monkeypatch.context() as failing:
        failing.setattr(store, "follow_tenancies", lambda *_: 1 / 0)
        assert not stage.at(20).poll()
    assert recorded() == []
    assert Poller("default", stage.served.connect).poll()
    assert stage.at(30).poll()

    set_quota(stage.at(40), stage.vision, "bob", nominalQuota="5")
    monkeypatch.setattr(snapshots, "SCHEMA", snapshots.SCHEMA + 1)
    stage.at(50)
    assert Poller("default", stage.served.connect).poll()
    assert [(change.after, change.manager) for change in recorded()] == [(6, "alice"), (5, "bob")]


def test_changes_follow_a_continued_cluster_a_clock_that_is_set_back_and_retention(stage, settings):
    set_quota(stage.at(2000), stage.vision, "alice", nominalQuota="6")
    stage.at(2010).poll()
    old = models.Cluster.objects.get()
    now = models.History.objects.get().began + 100
    assert rewind(old, now)
    assert [(change.earliest, change.at) for change in recorded()] == [(now, now)]

    new = models.Cluster.objects.create(name="rebuilt")
    models.History.objects.create(cluster=new, began=now + DAY, through=now + DAY, rolled_until=now + DAY)
    old.set_aside_at = stage.c.now
    continue_cluster(old, new)
    history = models.History.objects.get()
    for days, kept in ((settings.HISTORY_DAYS, 1), (settings.HISTORY_DAYS + 1, 0)):
        history.through = history.rolled_until = now + days * DAY
        prune(history)
        assert new.timelineentry_set.count() == kept


def test_a_recording_has_no_managers_of_jobs_and_no_names_of_variables_or_annotations(stage):
    job = stage.submit("vision", "train", 1)
    for item in (job.owner, job.workload):
        wrote(stage, item, "a-person", "spec", "suspend")
    wrote(stage, stage.vision, "annotator", "metadata", "annotations", "private-note")
    container = {'k:{"name":"manager"}': {"f:image": {}, "f:env": {'k:{"name":"PRIVATE"}': {}}}}
    owned = {"f:spec": {"f:template": {"f:spec": {"f:containers": container}}}}
    stage.c.manager["metadata"]["managedFields"] = [{"manager": "helm", "fieldsV1": owned}]

    saved = msgspec.json.encode(schedulers_of(stage.c).to_recording()).decode()
    assert "f:image" in saved
    assert [word for word in ("a-person", "annotator", "private-note", "PRIVATE") if word in saved] == []


def test_yunikorns_limits_and_release_are_recorded_but_not_what_comes_and_goes_by_itself(both, admin):
    y = both.y
    default = y.running["queues"][0]["queues"][0]
    default["resources"]["max"] = {"vcore": "20"}
    default["limits"] = [{"users": ["sue"], "maxapplications": 2}]
    y.config_map["data"]["queues.yaml"] = dump({"partitions": [y.running]})
    wrote(both.at(10), y.config_map, "helm", "data", "queues.yaml", counted=False)
    y.release = "1.9.1"
    y.queues["root.made-by-a-rule"] = {"maxResource": {GPU: 1}}
    both.c.node("n3", {"cpu": 16}, {})
    both.at(20).poll()

    assert told() == {
        ("root.default", "vcore", 30000, 20000, "helm"),
        ("root.default", "limits", None, "sue: 2 applications", "helm"),
        ("YuniKorn", "release", "1.9.0", "1.9.1", ""),
        ("a100", "available", 2, 3, ""),
    }
    assert len(listed(admin, "queue=root.default")) == 4
