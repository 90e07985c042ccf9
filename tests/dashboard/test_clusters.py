"""Several clusters, whose namespaces and jobs have the same names."""

import io
import re
from contextlib import redirect_stderr
from datetime import UTC, datetime, timedelta

import pytest
from django.test import Client
from django.utils import timezone

from dashboard import models
from dashboard.cli import main
from dashboard.config import clusters
from dashboard.notify.delivery import notify
from dashboard.sync.poller import Poller
from integrations.cluster.errors import QueuesightError
from integrations.observe import Target
from tests.clusters import GPU, cluster
from tests.consistency.crawl import Crawl
from tests.dashboard.reading import body, csv_rows, text
from tests.fake_api import FakeApi
from tests.webhook import Webhook

pytestmark = pytest.mark.slow

ASKS = {"east": 111, "west": 222, "north": 333}


@pytest.fixture
def fleet(db, settings, tmp_path):
    """In each, vision/train has the same uid, and asks for too many GPUs: a different number."""
    settings.CLUSTERS = {name: {**settings.OPTIONS, "multikueue_name": name} for name in ASKS}
    apis = {}
    for name, asks in ASKS.items():
        builder = cluster("a100")
        builder.now = datetime.now(UTC)
        builder.team("vision", {"a100": {GPU: 8}})
        builder.job("vision", "train", {GPU: asks})
        builder.job("vision", f"only-{name}", {GPU: asks})
        api = apis[name] = FakeApi(builder).__enter__()
        api.poller = Poller(name, Target(kubeconfig=api.kubeconfig(tmp_path / name)).connect)
        assert api.poller.poll()
    yield apis
    for api in apis.values():
        api.__exit__()


def everything(client, start="/"):
    """The text of every page that links lead to."""
    left, seen = [start], {}
    while left:
        path = left.pop()
        if path not in seen and not path.startswith("/static/") and "/manual/" not in path:
            reply = client.get(path)
            assert reply.status_code == 200, path
            seen[path] = body(reply)
            left += [link.replace("&amp;", "&") for link in re.findall(r'(?:href|hx-get)="(/[^"#]*)', seen[path])]
    return seen


def test_links_never_leave_their_cluster(fleet, tenant):
    pages = everything(tenant("west/vision"))

    assert any("Needs 222 GPUs" in page for path, page in pages.items() if "/jobs/vision/Job/train/" in path)
    assert not [
        path for path, page in pages.items() if re.search("east|north|(111|333) GPUs", page.replace("least", ""))
    ]


@pytest.mark.parametrize(
    "path",
    [
        "/clusters/east/",
        "/waiting/?cluster=east",
        "/clusters/east/api/v1/waiting",
        "/clusters/west/export/waiting.csv?cluster=east",
        "/clusters/nowhere/waiting/",
    ],
)
def test_another_cluster_is_not_found(fleet, tenant, path):
    assert tenant("west/vision").get(path).status_code == 404


def test_a_grant_from_before_there_were_several_stays_in_its_cluster(fleet, tenant, settings, admin):
    client = tenant("vision")
    assert "train" not in text(client.get("/waiting/"))

    settings.CLUSTER_NAME = "north"
    assert {row["cluster"] for row in csv_rows(client.get("/export/waiting.csv"))} == {"north"}
    assert {row["cluster"] for row in csv_rows(tenant("*/vision").get("/export/waiting.csv"))} == set(ASKS)
    for typed, fault in (("vision", "Say in which cluster"), ("south/vision", "no cluster")):
        assert fault in text(admin.post("/admin/users/add/", {"username": "v", "role": "tenant", "namespaces": typed}))


def test_the_token_command_asks_for_a_cluster_even_without_the_servers_flags(fleet, settings):
    settings.CLUSTERS = {"default": settings.OPTIONS}
    for place, noted in (("vision", True), ("west/vision", False)):
        with redirect_stderr(io.StringIO()) as said:
            assert main(["token", "--namespace", place]) == 0
        assert ("write it like east/vision" in said.getvalue()) is noted


def test_the_api_pages_through_every_cluster_or_one(fleet, admin):
    rows, address = [], "/api/v1/waiting?limit=2&sort=name"
    while address:
        page = admin.get(address).json()
        rows, address = rows + page["results"], page["next"]

    assert [(row["cluster"], row["requests"][GPU]) for row in rows] == [
        (n, ASKS[n]) for n in sorted(ASKS) for _ in "ab"
    ]
    assert len(admin.get("/api/v1/waiting?limit=5").json()["results"]) == 5
    assert {row["cluster"] for row in admin.get("/api/v1/queues?cluster=west").json()["results"]} == {"west"}
    assert "Say which cluster" in admin.get("/api/v1/why?namespace=vision&name=train").json()["detail"]
    for name, asks in ASKS.items():
        [row] = admin.get(f"/clusters/{name}/api/v1/why?namespace=vision&name=train").json()["waiting"]
        assert row["requests"][GPU] == asks
        assert any(str(asks) in fix["summary"] for fix in row["fixes"])


def test_an_unreachable_cluster_shows_as_such_and_affects_no_other(fleet, admin, settings):
    settings.CLUSTERS = {**settings.CLUSTERS, "south": settings.OPTIONS}
    fleet["east"].fail("/apis", 503)
    assert [api.poller.poll() for api in fleet.values()] == [False, True, True]

    page = text(admin.get("/"))
    assert re.search(
        "east .* Cannot be read .* 503 .* west .* OK .* north .* OK .* south Not read yet", page.replace("503:", "503 ")
    )
    assert "cannot be read" not in text(admin.get("/clusters/west/waiting/"))
    assert admin.get("/api/v1/waiting").json().items() >= {"stale": ["east"], "unread": ["south: everything"]}.items()
    assert "without-south" in admin.get("/export/waiting.csv")["Content-Disposition"]


def test_a_removed_cluster_keeps_its_history(fleet, admin, settings):
    models.History.objects.update(through=models.History.objects.first().through + 1)
    settings.CLUSTERS = {name: values for name, values in settings.CLUSTERS.items() if name != "east"}

    assert "east" in {row["cluster"] for row in csv_rows(admin.get("/export/capacity.csv?from=2026-01-01"))}
    assert "Capacity of east" in body(admin.get("/export/capacity.xlsx?from=2026-01-01"))
    assert "east" not in {row["cluster"] for row in csv_rows(admin.get("/export/waiting.csv"))}
    assert admin.get("/api/v1/waiting?cluster=east").json()["stale"] == ["east"]
    assert "no longer read" in text(admin.get("/clusters/east/jobs/"))
    assert "only-east" in text(admin.get("/clusters/east/jobs/"))
    assert "Removed" in text(admin.get("/"))


@pytest.mark.parametrize("removed", [True, False])
def test_jobs_neither_wait_nor_run_on_in_a_cluster_that_is_no_longer_read(fleet, admin, settings, monkeypatch, removed):
    builder = fleet["east"].builder
    builder.job("vision", "runs", {GPU: 8}, on="a100")
    builder.job("vision", "next", {GPU: 8})
    fleet["east"].publish()
    assert fleet["east"].poller.poll()
    if removed:
        del settings.CLUSTERS["east"]
    later = timezone.now() + timedelta(hours=5, minutes=5)
    monkeypatch.setattr(timezone, "now", lambda: later)

    for path in ("/", "/waiting/", "/jobs/", "/queues/vision/", "/jobs/vision/Job/next/"):
        page = text(admin.get(f"/clusters/east{path}"))
        assert "read 5 h" in page
        assert not re.findall(r"5 h \d+ min(?! ago)", page), path
    assert "its wait is not estimated" in page


def test_a_notice_names_and_links_its_cluster(fleet):
    with Webhook() as hook:
        models.Channel.objects.create(name="w", url=hook.url, namespaces=["west/vision"], events=["owner"])
        notify()

    [message] = hook.messages
    assert "In west: vision/train: Needs 222 GPUs" in message
    assert "http://127.0.0.1:8000/clusters/west/jobs/vision/Job/train/" in message
    assert "east" not in message


@pytest.mark.parametrize("sent", ["/queuesight/clusters/west/", "/clusters/west/"])
def test_behind_a_path_prefix_every_link_has_it(fleet, admin, settings, sent):
    settings.PATH_PREFIX, settings.PUBLIC_URL = "/queuesight", "http://127.0.0.1:8000/queuesight"

    links = re.findall(r'(?:href|action|hx-get)="(/[^"]*)', body(admin.get(sent)))
    assert links
    assert [link for link in links if not link.startswith(("/queuesight/", "/static/"))] == []
    assert Client().get(sent)["Location"] == "/queuesight/sign-in/?next=/queuesight/clusters/west/"
    assert Client().get("/queuesight/healthz").status_code == 200
    made = admin.post(f"{sent}admin/users/add/", {"username": "v", "role": "tenant"}, follow=True)
    assert "http://127.0.0.1:8000/queuesight/sign-in/" in text(made)


@pytest.mark.parametrize("prefix", ["", "/queuesight"])
def test_every_link_leads_somewhere(fleet, tenant, admin, settings, prefix):
    settings.PATH_PREFIX = prefix
    client = admin if prefix else tenant("west/vision", "east/vision")

    crawl = Crawl(client, f"{prefix}/", each_shape=1, each_job_shape=1, leaving_out="/manual/|/north/")

    assert crawl.faults == []
    assert {f"{prefix}/clusters/{name}/queues/vision/" for name in ("east", "west")} <= set(crawl.pages)


def listed(settings, tmp_path, content, **values):
    (tmp_path / "clusters.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return clusters.configured({**settings.OPTIONS, "clusters": str(tmp_path / "clusters.yaml"), **values}, "default")


def test_a_list_of_clusters_is_read_as_it_is_really_saved(settings, tmp_path):
    lines = ["\ufeff---", "# ours", "- name: 1.10", "  kubeconfig: east.yaml", "  kueue-version: 0.19.2", "---"]
    content = "\r\n".join([*lines, "- {name: here, in-cluster: true}", "---", ""])

    found = listed(settings, tmp_path, content)
    assert list(found) == ["1.10", "here"]
    assert (found["1.10"]["kubeconfig"], found["here"]["in_cluster"]) == (str(tmp_path / "east.yaml"), True)


@pytest.mark.parametrize(
    ("content", "fault"),
    [
        ("- name: East", "entry 1: each entry of the list needs a name"),
        ("- {name: a, context: x}\n- {name: a, context: y}", "used twice"),
        ("- {name: a, kubconfig: x}", "no key kubconfig"),
        ("- {name: a}", "give one of"),
        ("- {name: a, kubeconfig: x, in-cluster: true}", "give one of"),
        ("- {name: a, context: x, kueue-version: new}", "kueue-version must be"),
        ("- {name: a, context: [x]}", "context must be one line"),
        ("# nothing", "names no cluster"),
        ("- name: [", "not valid YAML"),
    ],
)
def test_a_wrong_list_names_its_fault(settings, tmp_path, content, fault):
    with pytest.raises(QueuesightError, match=fault):
        listed(settings, tmp_path, content)


def test_contexts_are_clusters(settings):
    def configured(**values):
        return clusters.configured({**settings.OPTIONS, **values}, "default")

    found = configured(contexts="east, west=arn:aws:eks:eu:1:cluster/W")
    assert {name: values["context"] for name, values in found.items()} == {
        "east": "east",
        "west": "arn:aws:eks:eu:1:cluster/W",
    }
    with pytest.raises(QueuesightError, match="Write NAME=CONTEXT"):
        configured(contexts="arn:aws:eks")
    with pytest.raises(QueuesightError, match="--contexts and --demo"):
        configured(contexts="east", demo=True)
