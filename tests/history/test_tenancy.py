"""A namespace or a ClusterQueue that is deleted and made again is a new one."""

import pytest
from django.test import Client

from dashboard.access.credentials import create_token
from dashboard.access.grants import rights_of_channel
from dashboard.history.upkeep import roll_up_all
from dashboard.models import AuditEntry, Channel, Cluster, User
from integrations.cluster.objects import NAMESPACES
from integrations.kueue.api import CLUSTER_QUEUES
from tests.dashboard.reading import text
from tests.dashboard.routes import signed_in

pytestmark = pytest.mark.slow

TEAM = "queuesight/team"
DAY = 86400


def make_again(stage, resource, *, noticed_gone=False, labels=None):
    old = stage.c.find(resource, "vision")
    stage.c.items[resource.name].remove(old)
    stage.api.publish()
    if noticed_gone:
        assert stage.poll()
    meta = {"name": "vision", "uid": f"again-{stage.c.ago(0)}", "creationTimestamp": stage.c.ago(0)}
    stage.c.items[resource.name].append({**old, "metadata": {**meta, "labels": labels or {}}})


def hand_over(stage, resource=NAMESPACES, **how):
    """The old team holds 4 GPUs from 100 s to 1,000 s. The new one holds 1 from 1,200 s, and has a job waiting."""
    old = stage.at(100).run("vision", "old-job", 4)
    stage.poll()
    stage.at(1000).delete(old)
    make_again(stage.at(1100), resource, **how)
    stage.at(1200).run("vision", "new-job", 1)
    stage.submit("vision", "new-and-waiting", 16)
    stage.at(1300).poll()
    stage.at(2000).poll()


def waiting(client):
    return [row["name"] for row in client.get("/api/v1/waiting").json()["results"]]


def reserved(stage, client, end=2000, **query):
    return stage.figures(client, 0, end, **query)["reserved"]


@pytest.fixture
def holder(stage):
    def client_for(*namespaces):
        return Client(headers={"Authorization": f"Bearer {create_token(None, 365, namespaces=namespaces)}"})

    return client_for


@pytest.mark.parametrize("noticed_gone", [False, True], ids=["between two polls", "over several"])
def test_the_old_team_sees_nothing_of_the_new_nor_the_new_of_the_old(stage, holder, admin, noticed_gone):
    old_clients = [holder("vision"), holder("*/vision"), signed_in("lin", namespaces=["vision"])]
    channel = Channel.objects.create(name="old team", namespaces=["vision"])

    hand_over(stage, noticed_gone=noticed_gone)

    for client in old_clients:
        assert waiting(client) == []
        assert "new-job" not in text(client.get("/jobs/"))
        assert "Your access waits for an admin" in text(client.get("/"))
    assert not rights_of_channel(channel).scope(Cluster.objects.get()).sees("vision")
    new = holder("vision")
    assert waiting(new) == ["new-and-waiting"]
    assert "new-job" in text(new.get("/jobs/"))
    assert "old-job" not in text(new.get("/jobs/"))
    assert new.get("/jobs/vision/Job/old-job/").status_code == 404
    assert [reserved(stage, new, by=by) for by in ("namespace", "queue")] == [800, 800]
    assert reserved(stage, admin, by="namespace") == 4 * 900 + 800


def test_a_new_namespace_with_an_old_timestamp_is_still_new(stage, holder):
    old = holder("vision")
    stage.at(100).c.find(NAMESPACES, "vision")["metadata"]["uid"] = "again"
    stage.submit("vision", "new", 16)
    stage.expire_watches()
    assert (waiting(old), waiting(holder("vision"))) == ([], ["new"])


def test_the_old_hours_stay_closed_once_they_are_rolled_up(stage, holder, settings):
    hand_over(stage)
    new = holder("vision")
    stage.at(3 * DAY).poll()
    roll_up_all()
    until_midnight = DAY // 2 + DAY

    def hours():
        [row] = stage.rows(new, -DAY // 2, until_midnight, by="namespace")
        return round(float(row["reserved_hours"]) * 3600)

    assert hours() == until_midnight - 1200
    settings.HISTORY_DAYS = 2
    roll_up_all()
    assert hours() == DAY  # the day that both teams share cannot be split any more


def test_another_namespace_of_the_same_token_is_not_affected(stage, holder):
    both = holder("vision", "speech")
    stage.at(50).run("speech", "asr", 2)
    stage.submit("speech", "asr-waiting", 16)
    hand_over(stage)
    assert waiting(both) == ["asr-waiting"]
    rows = stage.rows(holder("vision", "speech"), 0, 2000, by="namespace")
    assert {row["namespace"]: round(float(row["reserved_hours"]) * 3600) for row in rows} == {
        "speech": 2 * 1950,
        "vision": 800,
    }


def test_a_timeline_does_not_name_the_old_teams_job(stage, holder):
    victim = stage.at(10).run("speech", "asr", 8)
    preemptor = stage.at(20).submit("vision", "old-secret", 8)
    stage.poll()
    stage.preempt(victim, preemptor)
    stage.at(30).poll()
    assert "old-secret" in text(holder("vision", "speech").get("/jobs/speech/Job/asr/"))
    stage.delete(preemptor)

    hand_over(stage)

    assert "old-secret" not in text(holder("vision", "speech").get("/jobs/speech/Job/asr/"))


@pytest.mark.parametrize(("label", "carries_on"), [("imaging", True), ("newcomers", False)])
def test_a_namespace_that_comes_back_with_its_team_label_carries_on(stage, holder, label, carries_on):
    stage.c.find(NAMESPACES, "vision")["metadata"]["labels"][TEAM] = "imaging"
    old = holder("vision")

    hand_over(stage, noticed_gone=True, labels={TEAM: label})

    assert bool(waiting(old)) is carries_on
    assert ("old-job" in text(holder("vision").get("/jobs/"))) is carries_on


def test_a_token_made_while_the_namespace_is_gone_is_for_the_next_one(stage, holder):
    old = holder("vision")
    stage.delete(stage.at(100).run("vision", "old-job", 4))
    namespace = stage.c.find(NAMESPACES, "vision")
    stage.c.items[NAMESPACES.name].remove(namespace)
    stage.at(200).poll()
    stage.at(300)
    early = holder("vision")
    assert ["old-job" in text(client.get("/jobs/")) for client in (old, early)] == [True, False]

    stage.at(400).c.add(NAMESPACES, "vision", minutes=0, meta={"uid": "again"})
    stage.submit("vision", "new", 16)
    stage.poll()

    assert (waiting(old), waiting(early)) == ([], ["new"])


def test_an_admin_confirms_or_withdraws_each_old_grant(stage, holder, admin):
    token = holder("vision")
    lin = signed_in("lin", namespaces=["vision"])
    hand_over(stage)
    assert "See the 2 to confirm" in text(admin.get("/"))
    grant_key, token_key = (access.key for access in admin.get("/admin/confirm/").context["waiting"])

    admin.post("/admin/confirm/", {"key": token_key, "confirm": ""})
    admin.post("/admin/confirm/", {"key": grant_key, "withdraw": ""})

    assert (waiting(token), waiting(lin)) == (["new-and-waiting"], [])
    assert "old-job" not in text(token.get("/jobs/"))
    assert not User.objects.get(username="lin").grant_set.exists()
    assert "for the new default/vision" in AuditEntry.objects.get(action="confirmed", actor="ada").detail
    assert "Nothing waits to be confirmed" in text(admin.get("/admin/confirm/"))


def test_a_confirmation_is_for_the_namespace_that_was_shown(stage, holder, admin):
    token = holder("vision")
    hand_over(stage)
    [shown] = admin.get("/admin/confirm/").context["waiting"]
    make_again(stage.at(2100), NAMESPACES)
    stage.poll()

    assert "nothing was done" in text(admin.post("/admin/confirm/", {"key": shown.key, "confirm": ""}, follow=True))
    assert waiting(token) == []


def test_a_new_cluster_queue_does_not_show_the_old_ones_use(stage, holder, admin):
    client = holder("vision")
    stage.at(50).set_quota(stage.vision, 7)

    hand_over(stage, CLUSTER_QUEUES)

    assert reserved(stage, client, by="queue") == 800
    assert reserved(stage, client, by="namespace") == reserved(stage, admin) == 4 * 900 + 800
    assert ["went from 8 GPUs to 7" in text(viewer.get("/queues/vision/")) for viewer in (client, admin)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("state", ["gone", "terminating"])
def test_access_given_before_a_deletion_is_noticed_does_not_open_the_old_namespace(stage, holder, state):
    stage.at(100).run("vision", "old-job", 4)
    old_team = holder("vision")
    stage.poll()
    namespace = stage.at(200).c.find(NAMESPACES, "vision")
    if state == "gone":
        stage.c.items[NAMESPACES.name].remove(namespace)
    else:
        namespace["metadata"]["deletionTimestamp"] = stage.iso(200)
    new_team = holder("vision")

    for second in (210, 220):
        stage.at(second).poll()

        assert "old-job" not in text(new_team.get("/jobs/"))
        assert "old-job" in text(old_team.get("/jobs/"))


def test_a_namespace_made_again_while_polls_are_held_stays_closed_until_one_is_stored(stage, holder):
    old = stage.at(100).submit("vision", "old-job", 16)
    stage.poll()
    stage.api.fail("/pods", 503)
    stage.at(200).delete(old)
    make_again(stage, NAMESPACES)
    stage.submit("vision", "new-job", 16)
    stage.at(210)
    new_team = holder("vision")

    assert not stage.at(220).poll()
    assert waiting(new_team) == []

    stage.api.intercept = lambda *_: None
    assert stage.at(230).poll()
    assert waiting(new_team) == ["new-job"]


def test_access_given_while_the_cluster_cannot_be_read_opens_once_it_has_been(stage, holder):
    stage.at(100).submit("vision", "waits", 16)
    earlier = holder("vision")
    stage.poll()
    stage.api.fail("", 503)
    assert not stage.at(200).poll()
    later = holder("vision")

    assert waiting(earlier) == ["waits"]
    assert [later.get(path).status_code for path in ("/api/v1/waiting", "/export/waiting.csv")] == [503, 503]
    assert "Your access waits for the cluster" in text(later.get("/"))

    stage.api.intercept = lambda *_: None
    assert stage.at(300).poll()
    assert waiting(later) == ["waits"]
