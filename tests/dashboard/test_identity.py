"""A cluster is known by its kube-system namespace, whatever it is called and wherever it answers."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from django.utils import timezone

from dashboard.cli import main
from dashboard.history.upkeep import roll_up_all
from dashboard.models import AuditEntry, Channel, Cluster, PastJob, Total
from dashboard.notify.delivery import notify
from dashboard.sync.poller import Poller, configured_poller
from integrations.activity import epoch
from integrations.cluster.http import HttpTransport
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.recording import RecordedTransport
from integrations.observe import Target
from tests.clusters import GPU, one_team
from tests.dashboard.reading import csv_rows, text
from tests.dashboard.routes import signed_in
from tests.fake_api import FakeApi
from tests.history.money import set_budget, set_price
from tests.notify.steps import add_channel, ask
from tests.usage.stored import store_use
from tests.webhook import Webhook

pytestmark = pytest.mark.slow

START = datetime(2026, 3, 2, 12, tzinfo=UTC)


@pytest.fixture
def world(db, monkeypatch, settings, tmp_path):
    """The clusters a and b. In each, `vision` runs a job on some GPUs, and has one that waits."""
    settings.SESSION_COOKIE_AGE = 10**8
    world = SimpleNamespace(now=START)
    monkeypatch.setattr(HttpTransport, "now", lambda _: world.now)
    monkeypatch.setattr(timezone, "now", lambda: world.now)

    def api_of(name, gpus):
        builder = one_team()
        builder.job("vision", f"runs-in-{name}", {GPU: gpus}, on="a100")
        builder.job("vision", f"waits-in-{name}", {GPU: 16})
        for namespace in builder.items[NAMESPACES.name]:
            namespace["metadata"]["uid"] += f"-{name}"
        return FakeApi(builder)

    def serve(api, minutes=10, name="default"):
        """A new server, which reads the cluster for so long. Returns its poller."""
        world.now += timedelta(minutes=1)
        poller = Poller(name, Target(kubeconfig=api.kubeconfig(tmp_path / "kubeconfig")).connect)
        assert poller.poll()
        world.now += timedelta(minutes=minutes)
        assert poller.poll()
        return poller

    with api_of("a", 6) as world.a, api_of("b", 3) as world.b:
        world.serve = serve
        yield world


def waiting(client, root=""):
    return [row["name"] for row in client.get(f"{root}/api/v1/waiting").json()["results"]]


def capacity(client, minutes=120, root=""):
    end = (START + timedelta(minutes=minutes)).strftime("%Y-%m-%dT%H:%M:%S")
    return csv_rows(client.get(f"{root}/export/capacity.csv?from=2026-03-02T12:00:00&to={end}"))


def store_use_of(name, **use):
    job = PastJob.objects.get(name=name)
    store_use(job.cluster, job.key, epoch(START), epoch(timezone.now()), **use)


def set_aside():
    return Cluster.objects.get(set_aside_at__isnull=False).name


def test_each_cluster_that_a_folder_has_served_keeps_its_own_history(world, admin):
    world.serve(world.a)
    closed = capacity(admin, 11)

    world.serve(world.b)
    assert waiting(admin) == ["waits-in-b"]
    assert [row["reserved_hours"] for row in capacity(admin)] == ["0.500000"]
    assert [row["reserved_hours"] for row in capacity(admin, 11, f"/clusters/{set_aside()}")] == ["1.000000"]

    world.serve(world.a)
    assert waiting(admin) == ["waits-in-a"]
    assert capacity(admin, 11) == closed
    assert [(row["abandoned"], row["still_waiting"]) for row in capacity(admin)] == [("0", "1")]


@pytest.mark.parametrize("place", ["vision", "default/vision"])
def test_tokens_grants_and_channels_stay_with_their_cluster(world, tenant, place):
    world.serve(world.a)
    of_a = [tenant(place), signed_in("lin", namespaces=[place])]
    channel = Channel.objects.create(name="team", namespaces=[place])

    world.serve(world.b)
    of_b = tenant(place)
    assert [waiting(client) for client in (*of_a, of_b)] == [[], [], ["waits-in-b"]]
    assert Channel.objects.get(pk=channel.pk).namespaces == [f"{set_aside()}/vision"]
    assert of_b.get(f"/clusters/{set_aside()}/api/v1/waiting").status_code == 404

    world.serve(world.a)
    assert [waiting(client) for client in (*of_a, of_b)] == [["waits-in-a"], ["waits-in-a"], []]


def test_a_token_made_before_the_first_poll_is_for_the_first_cluster(world, tenant):
    early = tenant("vision")
    world.serve(world.a)
    assert waiting(early) == ["waits-in-a"]
    world.serve(world.b)
    assert waiting(early) == []


def test_a_token_does_not_pass_to_another_cluster_of_another_name(world, tenant, settings):
    world.serve(world.a)
    of_a = tenant("vision")
    settings.CLUSTER_NAME, settings.CLUSTERS = "prod", {"prod": settings.OPTIONS}

    world.serve(world.b, name="prod")

    assert "waits-in-b" not in waiting(of_a)
    assert waiting(tenant("vision")) == ["waits-in-b"]


def test_history_and_grants_follow_a_cluster_to_a_new_name(world, tenant, admin, settings):
    world.serve(world.a)
    of_a = tenant("vision")
    settings.CLUSTERS = dict.fromkeys(("east", "west"), settings.CLUSTERS["default"])

    world.serve(world.b, name="east")
    world.serve(world.a, name="west")

    assert waiting(of_a) == ["waits-in-a"]
    assert [row["reserved_hours"] for row in capacity(admin, 11, "/clusters/west")] == ["1.000000"]


def test_two_names_can_be_swapped(world, tenant, settings):
    settings.CLUSTERS = dict.fromkeys(("east", "west"), settings.CLUSTERS["default"])
    world.serve(world.a, name="east")
    world.serve(world.b, name="west")
    of_a, of_b = tenant("east/vision"), tenant("west/vision")

    world.serve(world.b, name="east")
    world.serve(world.a, name="west")

    assert (waiting(of_a), waiting(of_b)) == (["waits-in-a"], ["waits-in-b"])
    assert Cluster.objects.count() == 2


def test_a_recording_of_a_cluster_is_not_the_cluster(world, admin, tenant):
    world.serve(world.a)
    closed, of_a = capacity(admin, 11), tenant("vision")
    world.a.builder.now = START + timedelta(minutes=5)
    world.a.builder.job("vision", "recorded", {GPU: 2}, on="a100")
    world.now += timedelta(minutes=1)

    assert Poller("default", lambda: RecordedTransport(world.a.builder.recording(), "a recording")).poll()
    assert waiting(of_a) == []

    world.serve(world.a)
    assert capacity(admin, 11) == closed


def test_a_later_recording_carries_on_from_an_earlier_one_but_not_the_reverse(world, tenant):
    def serve_recording(minutes):
        world.now += timedelta(minutes=1)
        world.a.builder.now = START + timedelta(minutes=minutes)
        assert Poller("default", lambda: RecordedTransport(world.a.builder.recording(), "a recording")).poll()

    serve_recording(-20)
    client = tenant("vision")
    serve_recording(-10)
    assert waiting(client) == ["waits-in-a"]
    serve_recording(-15)
    assert waiting(client) == []


def test_a_running_server_keeps_to_its_context(world, admin, settings, tmp_path):
    def write_kubeconfig(current):
        apis = {"a": world.a, "b": world.b}
        config = {
            "current-context": current,
            "clusters": [{"name": name, "cluster": {"server": api.url}} for name, api in apis.items()],
            "users": [{"name": "me", "user": {"token": "secret"}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": "me"}} for name in apis],
        }
        (tmp_path / "config").write_text(json.dumps(config))

    def new_process():
        return configured_poller.__wrapped__("default")

    settings.STARTED_AT = world.now
    settings.CLUSTERS = {"default": {**settings.CLUSTERS["default"], "kubeconfig": str(tmp_path / "config")}}
    write_kubeconfig("a")
    poller = new_process()
    assert poller.poll()
    write_kubeconfig("b")
    for status in (401, 503):
        world.a.fail("/apis", status)
        assert not poller.poll()
        world.a.intercept = lambda *_: None
        assert poller.poll()
    assert new_process().poll()
    assert (waiting(admin), world.b.requests) == (["waits-in-a"], [])

    settings.STARTED_AT = world.now = world.now + timedelta(minutes=1)
    assert new_process().poll()
    assert waiting(admin) == ["waits-in-b"]


@pytest.mark.parametrize("when", ["between polls", "in mid-poll"])
def test_a_running_server_refuses_another_cluster_at_the_same_address(world, admin, when):
    poller = world.serve(world.a)
    world.a.requests.clear()

    def answer_as_b(path, query, _):
        if when == "in mid-poll" and len(world.a.requests) < 3:
            return None
        return (410, {}) if "watch" in query else world.b.answer(path, query)

    world.a.intercept = answer_as_b

    assert not poller.poll()
    assert waiting(admin) == ["waits-in-a"]
    assert "is not the cluster that this server has been reading" in text(admin.get("/health/"))


def test_a_cluster_whose_namespaces_are_forbidden_is_known_by_its_address(world, tenant):
    for api in (world.a, world.b):
        api.fail("/namespaces", 403)
    world.serve(world.a)
    of_a = tenant("vision")
    world.serve(world.b)
    assert waiting(of_a) == []

    world.a.intercept = lambda *_: None
    world.serve(world.a)
    assert waiting(of_a) == ["waits-in-a"]


def test_an_admin_says_that_a_rebuilt_cluster_continues_the_old_one(world, admin, tenant):
    world.serve(world.a, minutes=89)
    of_a = tenant("vision")
    set_price("a100", GPU, 2)
    set_budget("research", 100)
    store_use_of("runs-in-a", devices=6, busy=0.5)
    roll_up_all()
    world.serve(world.b, minutes=120)
    store_use_of("runs-in-b", devices=3, busy=1)
    set_budget("research", 300)
    roll_up_all()
    old = set_aside()
    assert old in text(admin.get("/admin/clusters/"))

    reply = admin.post("/admin/clusters/", {"old": old, "new": "default", "understood": "on"})

    assert reply.status_code == 302
    assert AuditEntry.objects.filter(actor="ada", detail=f"default continues {old}").exists()
    assert waiting(of_a) == ["waits-in-b"]
    before_rolling = capacity(admin, 180)
    roll_up_all()
    assert Total.objects.filter(grain="hour", grouping="queue").count() == 3
    [row] = capacity(admin, 180)
    assert [row] == before_rolling
    assert float(row["reserved_hours"]) == pytest.approx((6 * 89 + 3 * 89) / 60)
    assert float(row["used_hours"]) == pytest.approx((3 * 89 + 3 * 89) / 60)
    assert float(row["cost"]) == pytest.approx(2 * float(row["reserved_hours"]))
    assert "300.00 EUR a month" in text(admin.get("/budgets/"))
    assert float(row["nominal_hours"]) == pytest.approx(8 * 178 / 60)
    assert (row["gap_seconds"], row["still_waiting"]) == ("120", "1")
    assert "runs-in-a" in text(of_a.get("/jobs/"))


def test_what_a_rebuilt_cluster_had_yet_to_tell_is_told(world, admin):
    world.serve(world.a)
    with Webhook() as hook:
        channel = add_channel(admin, hook.url)
        ask(admin, channel, "waits-in-a")
        unsent = {"cluster": Cluster.objects.get(), "event": "preempted", "made_at": world.now}
        channel.notice_set.create(subject="first", text="before the join", **unsent)
        world.serve(world.b)
        old = set_aside()
        notify()
        channel.notice_set.create(subject="second", text="after the join", **unsent)

        assert main(["clusters", "default", "--continues", old]) == 0
        notify()

    assert f"In {old}: before the join" in hook.messages[0]
    assert "after the join" in hook.messages[1]
    assert "vision/waits-in-a no longer waits" in hook.messages[1]


def test_a_namespace_with_another_team_in_the_rebuilt_cluster_is_not_continued(world, tenant):
    world.serve(world.a)
    of_a = tenant("vision")
    world.b.builder.find(NAMESPACES, "vision")["metadata"]["labels"]["queuesight/team"] = "newcomers"
    world.b.publish()
    world.serve(world.b)
    of_b = tenant("vision")

    assert main(["clusters", "default", "--continues", set_aside()]) == 0

    assert (waiting(of_a), waiting(of_b)) == ([], ["waits-in-b"])
    assert "runs-in-a" not in text(of_b.get("/jobs/"))


def test_clusters_that_were_read_by_turns_cannot_be_joined(world, capsys):
    for api in (world.a, world.b, world.a):
        world.serve(api)

    assert main(["clusters", "default", "--continues", set_aside()]) == 1

    assert "their histories overlap" in capsys.readouterr().err
    assert main(["clusters"]) == 0
    assert [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()] == ["in use", "set aside"]


@pytest.mark.parametrize("address", ["another", "the same"])
def test_a_token_made_while_a_new_cluster_is_down_is_for_that_cluster(world, tenant, tmp_path, address):
    world.serve(world.a)
    of_a = tenant("vision")
    api = world.b if address == "another" else world.a
    api.fail("", 503)
    world.now += timedelta(seconds=5)
    poller = Poller("default", Target(kubeconfig=api.kubeconfig(tmp_path / "kubeconfig")).connect)
    assert not poller.poll()
    world.now += timedelta(seconds=5)
    of_b = tenant("vision")
    assert "waits-in-a" not in of_b.get("/api/v1/waiting").text

    api.intercept = lambda path, query, _: world.b.answer(path, query)
    assert poller.poll()

    assert (waiting(of_a), waiting(of_b)) == ([], ["waits-in-b"])
    assert of_b.get(f"/api/v1/waiting?cluster={set_aside()}").status_code == 404


def test_a_cluster_that_is_down_at_a_new_address_gets_its_name_back(world, tenant, tmp_path):
    world.serve(world.a)
    client = tenant("vision")
    world.now += timedelta(minutes=1)
    with FakeApi(world.a.builder) as moved:
        moved.fail("", 503)
        poller = Poller("default", Target(kubeconfig=moved.kubeconfig(tmp_path / "kubeconfig")).connect)
        assert [poller.poll(), poller.poll()] == [False, False]
        moved.intercept = lambda *_: None
        assert poller.poll()

    assert waiting(client) == ["waits-in-a"]
    assert Cluster.objects.count() == 1
