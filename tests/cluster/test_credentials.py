import json
import os
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import pytest

from integrations.cluster.errors import QueuesightError
from integrations.observe import Target
from tests.clusters import cluster
from tests.fake_api import FakeApi


def require_token(server, token):
    server.intercept = lambda _, __, headers: None if headers["Authorization"] == f"Bearer {token}" else (401, {})


def version(target):
    return json.loads(target.connect().get("/version"))["gitVersion"]


def contexts(path, current, **servers):
    config = {
        "current-context": current,
        "clusters": [{"name": name, "cluster": {"server": url}} for name, url in servers.items()],
        "contexts": [{"name": name, "context": {"cluster": name, "namespace": name}} for name in servers],
    }
    path.write_text(json.dumps(config))
    return str(path)


@pytest.mark.parametrize(("context", "used"), [("", "one"), ("two", "two")], ids=["first file wins", "--context"])
def test_kubeconfig_lists_merge_as_for_kubectl(server, tmp_path, context, used):
    (tmp_path / "empty").touch()
    os.environ["KUBECONFIG"] = os.pathsep.join(
        [
            str(tmp_path / "absent"),
            str(tmp_path / "empty"),
            contexts(tmp_path / "a", "one", one=f"{server.url}/one"),
            contexts(tmp_path / "b", "two", one=f"{server.url}/shadowed", two=f"{server.url}/two"),
        ]
    )

    transport = Target(context=context).connect()

    assert (transport.server, transport.namespace) == (f"{server.url}/{used}", used)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param(None, "There is no kubeconfig at", id="absent"),
        pytest.param("", "cannot be used", id="empty"),
        pytest.param("just words", "cannot be used", id="prose"),
        pytest.param("users:\n- token: hunter2: x\n", "not valid YAML.*line 2", id="not YAML"),
        pytest.param("contexts: [{name: lab}]", "no current context.*one of: lab", id="no current context"),
        pytest.param("current-context: x\ncontexts: [{name: lab}]", "no context named 'x'", id="wrong context"),
        pytest.param(
            "current-context: x\ncontexts: [{name: x, context: {cluster: x}}]\nclusters: [{name: x, cluster: {}}]",
            "no server address",
            id="no server",
        ),
    ],
)
def test_a_kubeconfig_that_cannot_be_used_says_why(tmp_path, text, message):
    if text is not None:
        (tmp_path / "config").write_text(text)
    with pytest.raises(QueuesightError, match=message) as caught:
        Target(str(tmp_path / "config")).connect()
    assert "hunter2" not in str(caught.value)


def test_in_cluster_credentials_need_a_pod():
    os.environ.pop("KUBERNETES_SERVICE_HOST", None)
    with pytest.raises(QueuesightError, match=r"no in-cluster credentials.*use --kubeconfig"):
        Target(in_cluster=True).connect()


def test_a_token_file_may_end_with_a_newline(server, tmp_path):
    (tmp_path / "token").write_text("fresh\n")
    require_token(server, "fresh")
    assert version(Target(server.kubeconfig(tmp_path / "config", {"tokenFile": "token"}))) == "v1.34.1"


def test_a_token_that_cannot_be_sent_is_not_quoted(server, tmp_path):
    with pytest.raises(QueuesightError, match="line break") as caught:
        version(Target(server.kubeconfig(tmp_path / "config", {"token": "hunter2\nmore"})))
    assert "hunter2" not in str(caught.value)


def test_credentials_are_loaded_again_after_a_401(server, transport, tmp_path):
    require_token(server, "renewed")
    server.kubeconfig(tmp_path / "config", {"token": "renewed"})
    assert b"gitVersion" in transport.get("/version")


def test_credentials_that_stay_wrong_are_tried_twice(server, transport):
    require_token(server, "other")
    with pytest.raises(QueuesightError, match="wrong or expired"):
        transport.get("/version")
    assert len(server.requests) == 2


def test_a_401_does_not_move_a_reader_to_another_cluster(server, transport, tmp_path):
    require_token(server, "other")
    with FakeApi(cluster()) as other:
        other.kubeconfig(tmp_path / "config")
        with pytest.raises(QueuesightError, match="now points at"):
            transport.get("/version")
        assert other.requests == []


def plugin(script, command=sys.executable):
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": command, "args": ["-c", script]}}


def test_an_exec_plugin_gives_the_token_and_the_kubeconfig_is_left_alone(server, tmp_path):
    said = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": "minted"}}
    path = server.kubeconfig(tmp_path / "config", plugin(f"print({json.dumps(said)!r})"))
    before = Path(path).read_bytes()
    require_token(server, "minted")

    assert version(Target(path)) == "v1.34.1"
    assert Path(path).read_bytes() == before


@pytest.mark.parametrize(
    ("user", "message"),
    [
        pytest.param(plugin("raise SystemExit('please sign in')"), "please sign in", id="fails"),
        pytest.param(plugin("print('hello')"), "failed to decode", id="prints no JSON"),
        pytest.param(plugin("", "/nonexistent/plugin"), "No such file", id="is not installed"),
    ],
)
def test_a_failed_exec_plugin_is_reported_and_nothing_is_sent_anonymously(server, tmp_path, user, message):
    with pytest.raises(QueuesightError, match=f"credential plugin.*{message}"):
        version(Target(server.kubeconfig(tmp_path / "config", user)))
    assert server.requests == []


def test_an_unreachable_server_is_named(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # bound but not listening, so that nothing else can take the port
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(QueuesightError, match=f"Cannot reach {url}: Connection refused"):
            version(Target(contexts(tmp_path / "config", "lab", lab=url)))


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("server", "client", "stranger"):
        command = (
            f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN={name} "
            f"-addext subjectAltName=IP:127.0.0.1 -keyout {name}.key -out {name}.crt"
        )
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def tls_target(keys):
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=keys / "client.crt")
    context.load_cert_chain(keys / "server.crt", keys / "server.key")
    context.verify_mode = ssl.CERT_REQUIRED
    with FakeApi(cluster(), context) as api:

        def target(client, authority):
            user = {"client-certificate": f"{client}.crt", "client-key": f"{client}.key"}
            return Target(api.kubeconfig(keys / "config", user, **{"certificate-authority": f"{authority}.crt"}))

        yield target


def test_a_client_certificate_beside_the_kubeconfig_is_presented(tls_target):
    assert version(tls_target("client", "server")) == "v1.34.1"


@pytest.mark.parametrize(
    ("client", "authority", "message"),
    [
        pytest.param("client", "stranger", "is not trusted.*certificate-authority", id="untrusted server"),
        # Under TLS 1.3 the server's alert races with its closing of the connection.
        pytest.param("stranger", "server", "failed the TLS handshake|broke", id="untrusted client"),
        pytest.param("absent", "server", "does not exist", id="missing certificate"),
    ],
)
def test_a_tls_fault_says_what_to_check(tls_target, client, authority, message):
    with pytest.raises(QueuesightError, match=message):
        version(tls_target(client, authority))
