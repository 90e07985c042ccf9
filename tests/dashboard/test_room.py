"""What can start now, on the pages, in the API and from the command."""

import json
from types import SimpleNamespace

import pytest

from dashboard.answers import room as answers
from dashboard.cli import main, remote
from integrations.cluster.yamltext import dump
from tests.clusters import GPU, cluster, job_manifest
from tests.dashboard.reading import text
from tests.dashboard.routes import HTMX, by_token

TIMES = "\N{MULTIPLICATION SIGN}"


@pytest.fixture
def site(serve):
    kueue = cluster("a100")
    kueue.team("vision", {"a100": {GPU: 16}}, cohort="all", preemption={"reclaimWithinCohort": "Any"})
    kueue.team("speech", {"a100": {GPU: 0}}, cohort="all")
    for number in range(2):
        kueue.node(f"hushnode-{number}", {GPU: 8}, {"model": "a100"})
    kueue.job("speech", "hushjob", {GPU: 6}, 2, on="a100")
    return serve(kueue)


def test_a_tenant_is_told_what_would_start_and_nothing_of_others(site, tenant):
    client = tenant("vision")
    card = text(client.get("/room/", headers=HTMX))
    document = client.get("/api/v1/room").json()
    checked = text(client.post("/check/", {"manifests": dump(job_manifest("vision", {GPU: 20}))}))

    assert 'hx-get="/room/"' in client.get("/").text
    assert f"2 pods {TIMES} 2 GPUs" in card
    assert f"2 pods {TIMES} 8 GPUs at the default priority, by preempting 1 job" in card
    assert [(row["queue"], row["total"], row["perPod"]) for row in document["room"]] == [("main", 4, 2)]
    assert "With 2 GPUs a pod instead of 20, it would start now on a100." in checked
    for secret in ("hush", "speech"):
        assert secret not in f"{card} {document} {checked}"


def test_only_those_who_see_a_namespace_get_its_room(site, tenant, admin):
    for path in ("/room/", "/api/v1/room"):
        for namespace in ("speech", "nowhere"):
            assert tenant("vision").get(path, {"namespace": namespace}).status_code == 404
        assert by_token(role="reviewer").get(path).status_code == 404
    assert f"2 pods {TIMES} 2 GPUs" in text(admin.get("/room/", {"namespace": "speech"}))
    assert "does not exist" in text(admin.get("/room/", {"namespace": "nowhere"}))
    assert admin.get("/api/v1/room", {"namespace": "nowhere"}).status_code == 400


def test_only_a_page_shows_a_costly_answer_again_after_a_poll_and_says_so(site, tenant, monkeypatch):
    monkeypatch.setattr(answers, "REUSE_FACTOR", 10**9)
    client = tenant("vision")
    client.get("/room/")
    site.builder.job("vision", "new", {GPU: 2}, on="a100")
    site.poll()

    assert "What would start is as of" in text(client.get("/room/"))
    assert client.get("/api/v1/room").json()["room"][0]["total"] == 2
    assert f"1 pod {TIMES} 2 GPUs" in text(client.get("/room/"))


def test_the_command_gives_the_same_from_a_cluster_and_from_a_server(site, admin, tmp_path, capsys, monkeypatch):
    def send(_server, path, query, _body):
        reply = admin.get(f"/{path}", query)
        return SimpleNamespace(status_code=reply.status_code, content=reply.content, headers=reply.headers)

    def printed(*arguments):
        assert not main(["room", "-n", "vision", "--kubeconfig", kubeconfig, *arguments])
        return capsys.readouterr().out

    monkeypatch.setattr(remote, "_send", send)
    kubeconfig = str(site.api.kubeconfig(tmp_path / "config"))
    here = json.loads(printed("-o", "json"))["room"]

    assert here == json.loads(printed("-o", "json", "--server", "http://queuesight.test"))["room"]
    words = printed()
    assert f"2 pods {TIMES} 2 GPUs" in words
    assert "Give its pods the node selector model=a100." in words


def test_a_row_in_which_nothing_starts_does_not_say_to_submit_or_warn_of_borrowing(site, tenant):
    site.builder.job("vision", "rest", {GPU: 2}, 2, on="a100")
    site.poll()

    card = text(tenant("vision").get("/room/", headers=HTMX))
    answer, _, folded = card.partition("A job would start by displacing other jobs")

    assert "Nothing" in answer
    assert "Submit to" not in answer
    assert "Submit to main, with the node selector model=a100." in folded
    assert "Borrowed room" not in card
