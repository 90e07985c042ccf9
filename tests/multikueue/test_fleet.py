"""A manager and two workers over HTTP, seen through the pages, the API and the CSV."""

from collections import Counter

import pytest

from dashboard.cli.tables import show_why
from integrations.cluster.objects import NAMESPACES
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.reading import body, csv_rows, text
from tests.multikueue.fleet import REFUSED

pytestmark = pytest.mark.slow

PAGE = "/clusters/manager/jobs/vision/Job/train/"
HOUR = "from=2026-03-02T12:00:00Z&to=2026-03-02T13:00:00Z"


def why(client, name="train", cluster="manager"):
    document = client.get("/api/v1/why", {"cluster": cluster, "namespace": "vision", "name": name}).json()
    [row] = document["waiting"] + document["others"]
    return row


def standings(row):
    return {each["name"]: each["cause"] or each["state"] for each in row["workers"]}


def test_a_job_on_the_manager_shows_the_cause_from_each_worker(fleet, admin, capsys):
    fleet.fill("east")
    fleet.west.find(api.CLUSTER_QUEUES, "west-pool")["spec"]["stopPolicy"] = "Hold"
    job = fleet.submit("train", 4)
    assert fleet.poll()

    row, page = why(admin), text(admin.get(PAGE))
    assert standings(row) == {"east": "quota-exhausted", "west": "cluster-queue-stopped"}
    assert (row["cause"], row["action"], row["runsOn"]) == ("quota-exhausted", "wait", None)
    assert not row["choices"]  # that the manager's flavor has room would mislead
    for worker in row["workers"]:
        copy = why(admin, job.workload["metadata"]["name"], worker["cluster"])
        assert worker["summary"] == copy["summary"]
        assert worker["summary"] in page
        assert "sent from the cluster manager" in text(admin.get(worker["path"]))
        assert copy["manager"]["path"].startswith(PAGE)
    listed = text(admin.get("/clusters/manager/waiting/?cause=quota-exhausted"))
    assert "On east: quota in use. On west: ClusterQueue stopped." in listed
    show_why({"readAt": row["since"], "stale": [], "unread": [], "waiting": [row], "others": [], "objects": []})
    assert "west-pool is stopped" in capsys.readouterr().out
    assert not [path for each in fleet.apis.values() for _, path, _ in each.requests if "secret" in path]


def test_a_disconnected_worker_is_named_and_only_an_admin_is_told_why(fleet, admin, tenant):
    fleet.fill("east")
    fleet.disconnect("west")
    fleet.submit("train", 4, to=["east"])
    fleet.poll()

    for client in (admin, tenant("manager/vision")):
        row, page = why(client), text(client.get(PAGE))
        assert [each["connected"] for each in row["workers"]] == [True, False]
        assert "The manager is disconnected from west." in row["summary"]
        assert (REFUSED in page) is (REFUSED in str(row)) is (client is admin)
    assert "MultiKueue can send no job to west." in text(admin.get("/clusters/manager/health/"))


def test_a_worker_that_cannot_be_seen_is_named_and_its_old_cause_is_dropped(fleet, admin, settings):
    fleet.fill("east")
    fleet.listed.append("south")
    fleet.submit("train", 4).workload["status"]["nominatedClusterNames"].append("south")
    fleet.poll("east", "manager")
    assert standings(why(admin)) == {"east": "quota-exhausted", "west": "unread", "south": "not-configured"}
    assert "no MultiKueueCluster for south" in why(admin)["summary"]

    del settings.CLUSTERS["west"]
    fleet.at(600).poll("manager")
    row = why(admin)
    assert (row["cause"], standings(row)["east"]) == ("admission-check-pending", "stale")
    assert "data from east is out of date" in row["summary"]
    assert "not configured to read west" in row["summary"]

    fleet.poll("east")
    assert standings(why(admin))["east"] == "quota-exhausted"
    fleet.apis["east"].fail("/workloads", 503)
    fleet.poll("east")
    assert standings(why(admin))["east"] == "stale"


def test_someone_must_act_only_if_no_worker_could_take_it(fleet, admin):
    fleet.submit("train", 16)
    fleet.poll("east", "manager")
    assert (why(admin)["cause"], why(admin)["action"]) == ("admission-check-pending", "wait")

    fleet.poll("west", "manager")
    assert (why(admin)["cause"], why(admin)["action"]) == ("exceeds-capacity", "owner")
    assert "On east and west: too big to fit." in why(admin)["summary"]


def submit_without_the_namespace_on_west(fleet):
    fleet.disconnect("east")
    fleet.west.items[NAMESPACES.name].remove(fleet.west.find(NAMESPACES, "vision"))
    fleet.west.items[api.LOCAL_QUEUES.name].clear()
    fleet.submit("train", 4, to=[])
    fleet.poll()


def test_a_worker_without_the_namespace_needs_an_admin(fleet, admin):
    submit_without_the_namespace_on_west(fleet)
    row = why(admin)
    assert (standings(row)["west"], row["action"]) == ("no-namespace", "admin")


def test_a_worker_without_the_namespace_is_named(fleet, admin):
    submit_without_the_namespace_on_west(fleet)
    assert "Its namespace does not exist on west" in why(admin)["summary"]


def test_a_job_that_a_worker_took_is_running_only_while_its_pods_are(fleet, admin):
    copy = fleet.take(fleet.submit("train", 4), "west")
    fleet.poll()
    row = why(admin)
    assert (row["state"], row["runsOn"], standings(row)) == ("running", "west", {"west": "running"})
    assert "It runs on the worker cluster west." in text(admin.get(PAGE))

    waiting = {"name": "main", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    copy.pods[0]["status"] = {"phase": "Pending", "containerStatuses": [waiting]}
    fleet.disconnect("west")
    fleet.poll()
    row = why(admin)
    assert (row["state"], row["cause"], row["action"]) == ("waiting", "pods-not-starting", "owner")
    assert "disconnected from west" in row["summary"]
    assert "image cannot be pulled" in row["workers"][0]["summary"]


def test_a_tenant_sees_only_the_cause_on_a_worker_where_they_have_no_grant(fleet, tenant):
    fleet.fill("east")
    fleet.east.find(api.CLUSTER_QUEUES, "east-pool")["spec"]["queueingStrategy"] = "StrictFIFO"
    fleet.east.job("vision", "secret-head", {GPU: 8}, priority=5)
    fleet.west.find(api.LOCAL_QUEUES, "main", "vision")["metadata"]["name"] = "secret-queue"
    name = fleet.submit("train", 4).workload["metadata"]["name"]
    fleet.poll()

    owner = tenant("manager/vision")
    assert standings(why(owner)) == {"east": "quota-exhausted", "west": "local-queue-missing"}
    shown = body(owner.get(PAGE)) + body(owner.get("/clusters/manager/waiting/")) + str(why(owner))
    assert not [word for word in ("secret-", "-pool", "-node", "/clusters/east", "/clusters/west") if word in shown]

    assert why(owner)["workers"][0]["summary"] == "It asks for more GPUs than it can get there."

    everywhere = why(tenant("*/vision"))["workers"]
    assert "secret-queue" in everywhere[1]["summary"]
    assert owner.get(everywhere[1]["path"]).status_code == 404
    assert tenant("east/vision").get(PAGE).status_code == 404
    manager = why(tenant("east/vision", "manager/speech"), name, "east")["manager"]
    assert (manager["origin"], manager["cluster"], manager["path"]) == ("multikueue", None, None)


def test_an_unrelated_workload_of_the_same_name_is_not_the_copy(serve_fleet, admin):
    fleet = serve_fleet(multiKueue={"origin": "ours"})
    fleet.fill("east")
    job = fleet.submit("train", 4, origin="ours")
    copy, name = job.copies["east"], job.workload["metadata"]["name"]
    fleet.poll()
    assert standings(why(admin))["east"] == "quota-exhausted"

    genuine = {part: dict(copy[part]) for part in ("metadata", "spec")}
    for part, change in (
        ("metadata", {"labels": {}}),
        ("metadata", {"labels": {"kueue.x-k8s.io/multikueue-origin": "multikueue"}}),
        ("metadata", {"creationTimestamp": fleet.east.ago(60)}),
        ("spec", {"queueName": "other"}),
    ):
        copy |= genuine | {part: genuine[part] | change}
        fleet.poll("east")
        assert standings(why(admin))["east"] == "no-copy", change
        assert not (why(admin, name, "east")["manager"] or {}).get("cluster"), change


def ledger(client):
    """Each cluster's figures over the hour, with hours turned into seconds."""
    totals = {}
    for row in csv_rows(client.get(f"/export/capacity.csv?{HOUR}")):
        totals.setdefault(row["cluster"], Counter()).update(
            {
                name.removesuffix("_hours"): round(float(row[name]) * 3600)
                for name in row
                if name.endswith("_hours") and row[name] and name != "unpriced_hours"
            }
            | {name: int(row[name]) for name in ("started", "abandoned", "preemptions")}
            | {"wait": int(row["wait_p50_seconds"] or 0)}
        )
    return {cluster: dict(+each) for cluster, each in totals.items()}


@pytest.mark.parametrize("release", [("v0.19.2", "v1beta2"), ("v0.10.6", "v1beta1")], ids=lambda each: each[0])
def test_the_csv_charges_a_job_once_and_counts_the_quota_once(serve_fleet, admin, release):
    fleet = serve_fleet(*release)
    fleet.manager.cohort("shared", quotas={"a100": {GPU: 100}})
    fleet.queue["spec"]["cohortName"] = "shared"
    pools = [fleet.builders[name].find(api.CLUSTER_QUEUES, f"{name}-pool") for name in ("east", "west")]
    quotas = [pool["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0] for pool in pools]
    for quota in quotas:
        quota["nominalQuota"] = "2"
    fleet.poll()
    job = fleet.at(600).submit("train", 4)
    fleet.poll()
    fleet.at(1200)
    quotas[0]["nominalQuota"] = "8"
    fleet.take(job, "east")
    fleet.poll()
    fleet.at(3000).finish(job)
    fleet.queue["spec"]["resourceGroups"][0]["flavors"][0]["resources"][0]["nominalQuota"] = "64"
    fleet.at(3600).poll()

    east = 2 * 1200 + 8 * 2400
    assert ledger(admin) == {
        "manager": {
            "started": 1,
            "wait": 600,
            "unmet_quota": 4 * 600,
            "unmet_short": 4 * 600,
            "unmet_too_big": 4 * 600,
        },
        "east": {"nominal": east, "reserved": 4 * 1800, "unused": east - 4 * 1800},
        "west": {"nominal": 2 * 3600, "unused": 2 * 3600},
    }
    assert why(admin)["summary"] == "It has finished, on the worker cluster east."
    assert "from 32 GPUs to 64 GPUs" in text(admin.get("/clusters/manager/queues/vision/"))


def test_capacity_pages_say_which_figures_are_kept_elsewhere(fleet, admin, settings):
    del settings.CLUSTERS["west"]
    fleet.fill("east")
    fleet.submit("train", 4)
    fleet.poll("east", "manager")
    fleet.at(3600).poll("east", "manager")

    manager, east = (text(admin.get(f"/clusters/{name}/capacity/?{HOUR}")) for name in ("manager", "east"))
    assert "Quota that sat idle 0 GPU-hours" in manager
    assert "Demand that more quota would have met 4.0 GPU-hours" in manager
    assert "does not read west, so the hours there are counted nowhere" in manager
    assert "Their starts, waits and unmet demand count on the manager" in east


def test_a_preemption_counts_in_the_cluster_that_preempted(fleet, admin):
    here, there = fleet.submit("here", 4), fleet.submit("there", 2)
    fleet.poll()
    fleet.at(600).take(here, "east")
    copy = fleet.take(there, "west")
    fleet.at(1200).manager.preempt(here, there, minutes=0)
    fleet.west.preempt(copy, copy, minutes=0)
    there.workload["status"]["conditions"].append(fleet.manager.condition("Evicted", True, "AdmissionCheck", minutes=0))
    fleet.at(3600).poll()

    found = {name: (each.get("preemptions"), each.get("preempted")) for name, each in ledger(admin).items()}
    assert found == {"manager": (1, 4 * 600), "east": (None, None), "west": (1, 2 * 600)}
