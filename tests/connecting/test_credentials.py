import base64
import json
import os
from datetime import timedelta
from pathlib import Path

import pytest

from integrations.cluster.connecting import credentials, session
from integrations.cluster.errors import QueuesightError
from integrations.observe import Target
from tests.clusters import cluster
from tests.connecting.servers import HOST, version
from tests.fake_api import FakeApi


@pytest.fixture
def transport(server, tmp_path):
    return Target(server.kubeconfig(tmp_path / "config")).connect()


def require_token(server, token):
    server.intercept = lambda _, __, headers: None if headers["Authorization"] == f"Bearer {token}" else (401, {})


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
        pytest.param("", "no current context", id="empty"),
        pytest.param(
            "users: [{user: {token: [hunter2]}}]", r"users\[0\].user.token is of the wrong type", id="wrong type"
        ),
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


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"exec": {"command": "true"}}, "needs an apiVersion"),
        ({"exec": {"apiVersion": "v1"}}, "needs a command"),
        ({"exec": {"apiVersion": "v1", "command": "true", "env": [{"value": "a"}]}}, "needs a name for each"),
        ({"exec": {"apiVersion": "v1", "command": "true", "interactiveMode": "never"}}, "needs an interactiveMode"),
        ({"auth-provider": {}}, "not supported"),
    ],
)
def test_an_incomplete_user_is_a_fault_only_for_its_own_context(tmp_path, user, message):
    config = {
        "clusters": [{"name": "lab", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": name, "context": {"cluster": "lab", "user": name}} for name in ("good", "bad")],
        "users": [{"name": "good", "user": {"token": "t"}}, {"name": "bad", "user": user}],
    }
    path = tmp_path / "config"
    path.write_text(json.dumps(config))

    assert credentials.kubeconfig_credentials(str(path), "good").authorization == "Bearer t"
    with pytest.raises(QueuesightError, match=message):
        credentials.kubeconfig_credentials(str(path), "bad")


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


def test_each_entry_has_the_paths_of_its_own_file(secure, keys, tmp_path):
    whole = json.loads(Path(secure.target({"tokenFile": "token"}, certificate_authority="ca").kubeconfig).read_text())
    for section in ("clusters", "users"):
        (tmp_path / section).mkdir()
        (tmp_path / section / "config").write_text(json.dumps({section: whole.pop(section), "contexts": None}))
    secure.path.write_text(json.dumps(whole))
    (tmp_path / "clusters/ca").write_text(keys.text("authority.crt"))
    (tmp_path / "users/token").write_text("theirs")
    os.environ["KUBECONFIG"] = os.pathsep.join(
        str(tmp_path / folder / "config") for folder in ("users", "clusters", "")
    )

    version(Target())

    assert secure.headers[-1]["Authorization"] == "Bearer theirs"


BROKEN_PLUGIN = {"apiVersion": "client.authentication.k8s.io/v1beta1", "command": "/nonexistent/plugin"}


@pytest.mark.parametrize(
    ("user", "sent"),
    [
        pytest.param({"token": "inline", "tokenFile": "token"}, "Bearer filed", id="file before token"),
        pytest.param({"token": "inline", "exec": BROKEN_PLUGIN}, "Bearer inline", id="token before plugin"),
        pytest.param({"username": "zoë", "password": "a:b"}, "Basic em/DqzphOmI=", id="password"),
    ],
)
def test_the_means_of_signing_in_come_in_kubectls_order(secure, tmp_path, user, sent):
    (tmp_path / "token").write_text("filed\n")
    assert secure.authorization_for(user) == sent


def test_a_rotated_service_account_token_is_read_again(secure, keys, tmp_path, monkeypatch):
    monkeypatch.setattr(credentials, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setattr(credentials, "TOKEN_FILE_LASTS", timedelta())
    monkeypatch.setattr(session, "LEAST_USE_SECONDS", 0)
    os.environ.update(KUBERNETES_SERVICE_HOST="127.0.0.1", KUBERNETES_SERVICE_PORT=str(secure.server_port))
    (tmp_path / "ca.crt").write_text(keys.text("authority.crt"))
    (tmp_path / "token").write_text("first")
    transport = Target(in_cluster=True).connect()

    (tmp_path / "token").write_text("second")
    transport.get("/version")

    assert [headers["Authorization"] for headers in secure.headers] == ["Bearer second"]


def test_no_secret_leaves_this_machine_without_tls(server, tmp_path):
    path = server.kubeconfig(tmp_path / "config", {"token": "hunter2", "as": "ada"}, server=f"http://{HOST}")
    assert credentials.kubeconfig_credentials(path).headers == [("Impersonate-User", "ada")]


def test_who_to_act_as_is_sent(secure):
    extra = {"acme.com/project": ["a", "b"]}
    user = {"token": "t", "as": "zoë", "as-uid": "42", "as-groups": ["ml", "ops, eu"], "as-user-extra": extra}

    version(secure.target(user))

    sent = [(name.lower(), value.encode("latin-1").decode()) for name, value in secure.headers[-1].items()]
    assert sorted(header for header in sent if header[0].startswith("impersonate")) == [
        ("impersonate-extra-acme.com%2fproject", "a"),
        ("impersonate-extra-acme.com%2fproject", "b"),
        ("impersonate-group", "ml"),
        ("impersonate-group", "ops, eu"),
        ("impersonate-uid", "42"),
        ("impersonate-user", "zoë"),
    ]


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"token": "t", "as-groups": ["ml"]}, "without as"),
        ({"token": "t", "as": "ada\nX-Other: 1"}, "line break"),
        ({"tokenFile": "absent"}, "tokenFile.*No such file"),
        ({"auth-provider": {"name": "gcp"}}, "'gcp' is not supported.*exec plugin"),
        ({"client-certificate-data": "a", "client-key-data": "a"}, "client-certificate-data.*not base64"),
    ],
)
def test_a_user_that_cannot_be_used_sends_nothing(secure, user, message):
    with pytest.raises(QueuesightError, match=message):
        version(secure.target(user))
    assert secure.requests == []


@pytest.mark.parametrize("disabled", [False, True])
def test_compression_can_be_turned_off(secure, disabled):
    version(secure.target(disable_compression=disabled))
    assert ("gzip" in secure.headers[-1].get("Accept-Encoding", "")) != disabled


def test_a_server_may_have_a_path(secure):
    secure.bodies["/k8s/clusters/c-1/version"] = {"gitVersion": "behind a prefix"}
    assert version(secure.target(server=f"{secure.url}/k8s/clusters/c-1/")) == "behind a prefix"


def test_a_password_in_the_address_is_sent_and_never_shown(secure):
    transport = secure.target({}, server=secure.url.replace("//", "//ada:hunter2@")).connect()
    transport.get("/version")
    assert transport.server == secure.url
    assert secure.headers[-1]["Authorization"] == f"Basic {base64.b64encode(b'ada:hunter2').decode()}"
