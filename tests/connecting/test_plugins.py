import base64
import json
import os
import pty
import select
import ssl
import subprocess
import sys
from contextlib import suppress

import pytest

from integrations.cluster.connecting import plugins, session
from integrations.cluster.errors import QueuesightError
from tests.connecting.servers import HOST, version

API_VERSION = "client.authentication.k8s.io/v1"


def prints(api_version=API_VERSION, **status):
    """A line of shell that prints credentials. A value may name a variable."""
    return f"cat <<END\n{json.dumps({'apiVersion': api_version, 'kind': 'ExecCredential', 'status': status})}\nEND\n"


@pytest.fixture
def plugin(tmp_path):
    """Makes a user whose plugin is a shell script, which is named by its path from the kubeconfig."""

    def user(script, **settings):
        path = tmp_path / "plugin"
        path.write_text(f"#!/bin/sh\ncd {tmp_path}\necho run >>runs\n{script}")
        path.chmod(0o755)
        return {
            "exec": {"apiVersion": API_VERSION, "command": "./plugin", "interactiveMode": "IfAvailable", **settings}
        }

    return user


def runs(tmp_path):
    return (tmp_path / "runs").read_text().count("run")


def test_a_plugin_gets_its_arguments_and_variables_and_the_kubeconfig_is_left_alone(secure, plugin):
    os.environ["INHERITED"] = "c"
    target = secure.target(plugin(prints(token="$1$OWN$INHERITED"), args=["a"], env=[{"name": "OWN", "value": "b"}]))
    before = secure.path.read_bytes()

    version(target)

    assert secure.headers[-1]["Authorization"] == "Bearer abc"
    assert secure.path.read_bytes() == before


@pytest.mark.parametrize("asked", [False, True])
def test_a_plugin_is_told_of_the_cluster_if_it_asks(secure, keys, plugin, tmp_path, asked):
    user = plugin(f'echo "$KUBERNETES_EXEC_INFO" >info\n{prints(token="t")}', provideClusterInfo=asked)
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}]

    version(secure.target(user, tls_server_name=HOST, extensions=extensions))

    authority = base64.b64encode(keys.text("authority.crt").encode()).decode()
    cluster = {"server": secure.url, "tls-server-name": HOST, "certificate-authority-data": authority}
    spec = {"interactive": False} | ({"cluster": cluster | {"config": {"audience": "lab"}}} if asked else {})
    assert json.loads((tmp_path / "info").read_text()) == {
        "kind": "ExecCredential",
        "apiVersion": API_VERSION,
        "spec": spec,
    }


def test_a_plugin_may_give_a_certificate_and_a_token_together(secure, keys, plugin):
    secure.tls.verify_mode = ssl.CERT_REQUIRED
    script = prints(token="t", clientCertificateData=keys.text("client.crt"), clientKeyData=keys.text("client.key"))
    assert secure.authorization_for(plugin(script)) == "Bearer t"


@pytest.mark.parametrize(
    ("expiry", "least_use", "expected"),
    [(None, 0, 1), ("2999-01-01T00:00:00Z", 0, 1), ("2001-01-01T00:00:00Z", 0, 3), ("2001-01-01T00:00:00Z", 60, 1)],
)
def test_credentials_are_kept_until_they_expire(secure, plugin, tmp_path, monkeypatch, expiry, least_use, expected):
    monkeypatch.setattr(session, "LEAST_USE_SECONDS", least_use)
    transport = secure.target(plugin(prints(token="t", expirationTimestamp=expiry))).connect()
    transport.get("/version")
    transport.get("/apis")
    assert runs(tmp_path) == expected


def test_a_plugin_that_fails_later_is_not_run_again_for_each_request(secure, plugin, tmp_path):
    transport = secure.target(plugin(prints(token="t"))).connect()
    plugin("echo signed out >&2; exit 1")
    secure.fail("/version", 401)
    for _ in range(3):
        with pytest.raises(QueuesightError, match="signed out"):
            transport.get("/version")
    assert runs(tmp_path) == 2


@pytest.mark.parametrize(
    ("script", "settings", "message"),
    [
        (r"printf 'please\033[2J\nsign in' >&2; exit 3", {}, r'status 3. It said: "please \[2J sign in"'),
        ("seq 9999 >&2; exit 1", {}, r'said: "… [\d ]{300,400} 9999"'),
        ("echo hunter2", {}, "other than an ExecCredential"),
        (prints(), {}, "neither a token nor"),
        (prints(clientKeyData="hunter2"), {}, "only one of"),
        (prints(f"{API_VERSION}beta1", token="hunter2"), {}, "answered in .*v1beta1"),
        (prints(token="t"), {"interactiveMode": "Always"}, "needs a terminal"),
        ("", {"command": "absent-plugin", "installHint": "Get it\nfrom IT."}, "No such file.*Get it from IT."),
    ],
    ids=["fails", "says much", "no JSON", "nothing", "half", "other version", "no terminal", "not installed"],
)
def test_a_failed_plugin_is_reported_and_nothing_is_sent_anonymously(secure, plugin, script, settings, message):
    with pytest.raises(QueuesightError, match=f"credential plugin.*{message}") as caught:
        version(secure.target(plugin(script, **settings)))
    assert "hunter2" not in str(caught.value)
    assert secure.requests == []


def test_a_plugin_that_hangs_is_stopped_with_its_children_and_its_prompt_is_quoted(
    secure, plugin, tmp_path, monkeypatch
):
    monkeypatch.setattr(plugins, "UNATTENDED_SECONDS", 1)
    os.mkfifo(tmp_path / "held")
    held = os.open(tmp_path / "held", os.O_RDONLY | os.O_NONBLOCK)  # at its end once every writer has gone

    with pytest.raises(QueuesightError, match=r'did not finish within 1 s.*"Enter the code:"'):
        secure.target(plugin("exec 3>held; echo Enter the code: >&2; sleep 60 & wait")).connect()

    assert select.select([held], [], [], 10)[0]
    os.close(held)


def test_a_plugin_that_never_stops_printing_is_stopped(secure, plugin):
    with pytest.raises(QueuesightError, match="printed more than 1 MiB"):
        secure.target(plugin("head -c 2000000 /dev/zero; sleep 60")).connect()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("attended", "mode", "token"), [(True, "Always", "typed"), (True, "Never", "none"), (False, "IfAvailable", "none")]
)
def test_only_a_command_lets_a_plugin_use_the_terminal(secure, plugin, attended, mode, token):
    script = f"echo Code: >&2; read code\n{prints(token='${code:-none}')}"
    path = secure.target(plugin(script, interactiveMode=mode)).kubeconfig
    poll = f"from integrations.observe import Target; Target({path!r}).connect().get('/version')"
    arguments = ["-m", "dashboard", "inspect", "--kubeconfig", path] if attended else ["-c", poll]
    ours, theirs = pty.openpty()
    os.write(ours, b"typed\n")
    shown = b""

    with subprocess.Popen([sys.executable, *arguments], stdin=theirs, stdout=subprocess.DEVNULL, stderr=theirs):
        os.close(theirs)
        with suppress(OSError):  # which is how a terminal ends
            while more := os.read(ours, 2**16):
                shown += more
    os.close(ours)

    assert secure.headers[-1]["Authorization"] == f"Bearer {token}"
    assert (b"Code:" in shown) == attended
