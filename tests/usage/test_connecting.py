"""How Prometheus is reached, what it is told, and that nothing else is told it."""

import base64
import json
import socket
import threading

import pytest

from dashboard.config import clusters, options
from dashboard.config.prometheus import endpoint_of
from integrations.cluster.errors import QueuesightError
from integrations.cluster.recording import save_recording
from integrations.usage import client
from integrations.usage.resources import is_gpu
from tests.clusters import GPU, cluster
from tests.connecting.servers import Keys
from tests.usage.servers import EMPTY, Front

SECRET = "hunter2-hunter2"
TOO_MANY = "query processing would load too many samples into memory in query execution"


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "train", {GPU: 4}, on="a100", minutes=600)
    path = tmp_path_factory.mktemp("usage") / "cluster.json.gz"
    save_recording(builder.recording(), path)
    return path


@pytest.fixture
def usage(run, recording):
    return lambda url, *flags: run("usage", "--recording", recording, "--prometheus-url", url, *flags)


@pytest.fixture
def front():
    with Front() as front:
        yield front


def test_a_token_and_headers_are_sent(usage, front, tmp_path):
    (tmp_path / "token").write_text(f"{SECRET}\n")
    flags = "--prometheus-token-file", tmp_path / "token", "--prometheus-headers", "X-Scope-OrgID: a|b, X-Tags=c,d"
    assert usage(front.url, *flags)[0] == 0
    sent = {(headers["Authorization"], headers["X-Scope-OrgID"], headers["X-Tags"]) for _, headers in front.requests}
    assert sent == {(f"Bearer {SECRET}", "a|b", "c,d")}


def test_a_password_may_be_in_the_address_and_is_not_shown(usage, front):
    code, out, err = usage(front.url.replace("://", f"://ada:{SECRET}%40@"))
    assert front.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(f"ada:{SECRET}@".encode()).decode()
    assert (code, err) == (0, "")
    assert front.url in out
    assert SECRET not in out


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (401, f"bad token {SECRET}".encode(), "refused the request (401)"),
        (502, f"<p>Authorization: Bearer {SECRET}".encode(), "answered 502"),
        (400, {"status": "error", "error": f"no tenant for {SECRET}\x1b[2J"}, "no tenant for [removed]"),
        (422, {"status": "error", "error": TOO_MANY}, "over its sample limit"),
        (200, b"<html>Sign in", "does not answer as its API does"),
        (200, {"status": "success", "data": {"result": [{"values": [[1, "x"]]}]}}, "does not answer as its API does"),
        (200, {**EMPTY, "warnings": ["receive series from store-1: Unavailable"]}, "only part of an answer"),
    ],
)
def test_a_failure_is_named_in_one_line_without_the_secret(usage, front, monkeypatch, status, body, said):
    monkeypatch.setenv("QUEUESIGHT_PROMETHEUS_TOKEN", SECRET)
    front.intercept = lambda _: (status, body, {})
    code, out, err = usage(front.url, "-o", "json")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert said in err
    assert SECRET not in err
    assert len(front.requests) < 10


def test_a_redirect_is_not_followed(usage, front):
    with Front() as elsewhere:
        front.intercept = lambda _: (307, b"", {"Location": f"{elsewhere.url}/api/v1/query_range"})
        code, _, err = usage(front.url)
    assert (code, elsewhere.requests) == (1, [])
    assert "redirect (307)" in err


def test_one_that_is_down_or_slow_is_named(usage, front, monkeypatch):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "cannot be reached: Connection refused" in usage(f"http://127.0.0.1:{unheard.getsockname()[1]}")[2]
    released = threading.Event()
    front.intercept = lambda _: released.wait(10) and (200, EMPTY, {})
    monkeypatch.setattr(client, "REPLY_SECONDS", 0.1)
    assert "too slow" in usage(front.url)[2]
    released.set()


def test_a_private_authority_must_be_named(usage, tmp_path):
    keys = Keys(tmp_path)
    with Front(tls=keys.serving()) as front:
        assert "is not trusted" in usage(front.url)[2]
        assert "not a PEM certificate" in usage(front.url, "--prometheus-ca-file", keys.path("server.key"))[2]
        assert usage(front.url, "--prometheus-ca-file", keys.path("authority.crt"))[0] == 0


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--prometheus-url", f"http://ada:{SECRET}@127.0.0.1:port"),
        ("--prometheus-url", f"http://127.0.0.1/?key={SECRET}"),
        ("--prometheus-selector", 'cluster="east"} or up{a="b"'),
        ("--prometheus-selector", '__name__="up"'),
        ("--prometheus-headers", f"X-Key {SECRET}"),
        ("--prometheus-headers", f"X-Key: {SECRET}\rHost: other"),
        ("--prometheus-token-file", "/no/such/file"),
    ],
)
def test_a_wrong_setting_is_refused_by_name_before_anything_is_sent(usage, front, flag, value):
    code, _, err = usage(front.url, flag, value)
    assert (code, front.requests) == (1, [])
    assert flag in err
    assert SECRET not in err


def test_a_cluster_with_its_own_prometheus_gets_none_of_the_shared_credentials(tmp_path, monkeypatch):
    entries = [
        {"name": "east", "context": "east", "prometheus-selector": "cluster=east"},
        {"name": "west", "context": "west", "prometheus-url": "https://west.test", "prometheus-ca-file": "ca.crt"},
    ]
    (tmp_path / "clusters.yaml").write_text(json.dumps(entries))
    monkeypatch.setenv("QUEUESIGHT_CLUSTERS", str(tmp_path / "clusters.yaml"))
    monkeypatch.setenv("QUEUESIGHT_PROMETHEUS_URL", "https://shared.test")
    monkeypatch.setenv("QUEUESIGHT_PROMETHEUS_TOKEN", SECRET)
    east, west = map(endpoint_of, clusters.configured(options.from_environment(), "default").values())
    assert (east.url, east.matchers) == ("https://shared.test", ('cluster="east"',))
    assert east.headers() == {"Authorization": f"Bearer {SECRET}"}
    assert (west.url, west.headers(), west.ca_file) == ("https://west.test", {}, str(tmp_path / "ca.crt"))
    assert SECRET not in repr(east)

    monkeypatch.setenv("QUEUESIGHT_PROMETHEUS_USERNAME", "ada")
    with pytest.raises(QueuesightError, match=r"east: .* both a token and a user name"):
        clusters.configured(options.from_environment(), "default")


def test_without_a_prometheus_the_command_and_health_say_how_to_turn_it_on(run, recording, serve, admin):
    code, _, err = run("usage", "--recording", recording)
    assert (code, "--prometheus-url" in err) == (1, True)
    serve(cluster("a100"))
    assert "--prometheus-url" in admin.get("/health/").text


def test_the_demo_has_an_idle_job_that_holds_up_others_a_shared_gpu_and_an_unmeasured_job(run):
    rows = json.loads(run("usage", "--demo", "-o", "json")[1])["jobs"]
    assert rows[0]["idleSeconds"] > 2 * 3600
    assert rows[0]["submitter"] in ("ingrid", "samir")
    assert "genomics/fold-batch-13" in rows[0]["ifEnded"]["starts"]
    assert [row["name"] for row in rows if row["shared"] or row["busy"] is None] == ["chat-api", "rerank-train"]


def test_which_resources_are_gpus():
    nvidia = ["gpu", "gpu.shared", "mig-1g.10gb", "mig-1g.10gb.shared", "a100", "tesla-t4", "GH100_H100_SXM5_80GB"]
    gpus = [*(f"nvidia.com/{name}" for name in nvidia), "amd.com/gpu", "amd.com/cpx_nps4", "whole-gpus"]
    others = ["cpu", "nvidia.com/gpumem", "nvidia.com/hostdev", "nvidia.com/rdma0", "nvidia.com/ib0", "google.com/tpu"]
    assert [name for name in gpus + others if is_gpu(name)] == gpus
