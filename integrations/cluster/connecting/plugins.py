"""Runs a kubeconfig's exec plugin, within a time limit."""

import base64
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from tempfile import TemporaryFile
from typing import IO, Annotated, Any

import msgspec

from integrations.cluster.connecting.kubeconfig import Cluster, Context, Plugin
from integrations.cluster.decoding import UNDECODABLE
from integrations.cluster.errors import ClusterError

UNATTENDED_SECONDS = 30
ATTENDED_SECONDS = 300  # time to sign in
MAX_OUTPUT_BYTES = 2**20
QUOTED_CHARACTERS = 400
_CONFIG_EXTENSION = "client.authentication.k8s.io/exec"
_STDIN = 0
_STDERR = 2


class Issued(msgspec.Struct, frozen=True, rename="camel"):
    """What a plugin gives: a token, a client certificate with its key, or both."""

    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    api_version: str
    status: Issued


class _PluginError(Exception):
    """Its text says what the plugin did, and follows the plugin's name."""


def run_plugin(plugin: Plugin, context: Context, authority: bytes, *, attended: bool) -> Issued:
    """Gets credentials from a plugin. If `attended`, a person who is at a terminal can see its prompts and answer."""
    if lack := _lack_in(plugin):
        raise ClusterError(f"The exec of user {context.user_name!r} needs {lack}. Correct the kubeconfig.")
    has_terminal = attended and (os.isatty(_STDIN) or os.isatty(_STDERR))
    is_interactive = attended and os.isatty(_STDIN) and plugin.interactive_mode != "Never"
    spec: dict[str, Any] = {"interactive": is_interactive}
    if plugin.provide_cluster_info:
        spec["cluster"] = _cluster_info(context.cluster, authority)
    request = {"kind": "ExecCredential", "apiVersion": plugin.api_version, "spec": spec}
    variables = {variable.name: variable.value for variable in plugin.env}
    # A bare name is looked for on the PATH, and any other path starts at the kubeconfig.
    program = str(context.user_file.parent / plugin.command) if os.sep in plugin.command else plugin.command
    run = _Run(
        command=[program, *plugin.args],
        environment={**os.environ, **variables, "KUBERNETES_EXEC_INFO": json.dumps(request)},
        has_terminal=has_terminal,
        is_interactive=is_interactive,
    )
    name = f"The credential plugin {_quoted(plugin.command)} of context {context.name!r}"
    if plugin.interactive_mode == "Always" and not is_interactive:
        raise ClusterError(
            f"{name} needs a terminal (interactiveMode: Always), and has none here. "
            "Polls need credentials that ask no questions, such as a service account's."
        )
    try:
        return _issued(run.output(), plugin.api_version)
    except _PluginError as error:
        raise ClusterError(f"{name} {error} Sign in or mend it, and check with kubectl get namespaces.") from error
    except (OSError, ValueError) as error:
        reason = error.strerror if isinstance(error, OSError) else "its arguments or env have a forbidden character"
        hint = _quoted(plugin.install_hint) or "Check that it is installed, and on the PATH."
        raise ClusterError(f"{name} cannot be run: {reason}. {hint}") from error


def _lack_in(plugin: Plugin) -> str:
    """What keeps a plugin from being run as it is written, or ""."""
    if not plugin.command:
        return "a command"
    if not plugin.api_version:
        return "an apiVersion"
    if not all(variable.name for variable in plugin.env):
        return "a name for each item of env"
    if plugin.interactive_mode not in ("Never", "IfAvailable", "Always", ""):
        return "an interactiveMode of Never, IfAvailable or Always"
    return ""


@dataclass(frozen=True)
class _Run:
    command: list[str]
    environment: dict[str, str]
    has_terminal: bool
    is_interactive: bool

    def output(self) -> bytes:
        """Runs the plugin, and returns what it printed. Raises _PluginError unless it succeeds in time."""
        # Files and not pipes, which a browser that the plugin opens would hold open after it has ended.
        with TemporaryFile() as stdout, TemporaryFile() as stderr:
            process = subprocess.Popen(  # noqa: S603  # the kubeconfig's owner chose the command
                self.command,
                env=self.environment,
                stdin=None if self.is_interactive else subprocess.DEVNULL,
                stdout=stdout,
                stderr=None if self.has_terminal else stderr,
                # At a terminal it must stay in our process group, to read what is typed and to get Ctrl-C.
                start_new_session=not self.has_terminal,
            )
            try:
                fault = self._wait(process, (stdout, stderr))
            finally:
                self._stop(process)
            if fault:
                said = _quoted(_content(stderr).decode(errors="replace"))
                raise _PluginError(f'{fault}. It said: "{said}"' if said else f"{fault}.")
            return _content(stdout)

    def _wait(self, process: subprocess.Popen[bytes], outputs: tuple[IO[bytes], ...]) -> str:
        """Waits until the plugin ends or passes a limit. Returns what went wrong, or ""."""
        seconds = ATTENDED_SECONDS if self.has_terminal else UNATTENDED_SECONDS
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(0.05)
                return f"failed with status {status}" if status else ""
            if any(os.fstat(file.fileno()).st_size > MAX_OUTPUT_BYTES for file in outputs):
                return f"printed more than {MAX_OUTPUT_BYTES // 2**20} MiB, and was stopped"
        return f"did not finish within {seconds} s, and was stopped"

    def _stop(self, process: subprocess.Popen[bytes]) -> None:
        """Kills a plugin that is still running; and if it has a process group of its own, all that it started."""
        if process.poll() is not None:
            return
        if self.has_terminal:
            process.kill()
        else:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _content(file: IO[bytes]) -> bytes:
    file.seek(0)
    return file.read(MAX_OUTPUT_BYTES)


def _quoted(text: str) -> str:
    """The end of a text, on one line and without control characters. A prompt or an error comes last."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    line = " ".join(printable.split())
    if len(line) <= QUOTED_CHARACTERS:
        return line
    # From the start of a word: the end of a token would not be recognised as one, and so not be kept out of logs.
    return "… " + line[-QUOTED_CHARACTERS:].partition(" ")[2]


def _cluster_info(cluster: Cluster, authority: bytes) -> dict[str, Any]:
    """What a plugin with provideClusterInfo is told."""
    config = next((each.extension for each in cluster.extensions if each.name == _CONFIG_EXTENSION), None)
    optional = {
        "tls-server-name": cluster.tls_server_name,
        "insecure-skip-tls-verify": cluster.insecure_skip_tls_verify,
        "certificate-authority-data": base64.b64encode(authority).decode(),
        "proxy-url": cluster.proxy_url,
        "disable-compression": cluster.disable_compression,
    }
    return {"server": cluster.server, **{key: value for key, value in optional.items() if value}, "config": config}


def _issued(output: bytes, api_version: str) -> Issued:
    """The credentials in a plugin's output. No error quotes that, since it may hold a token."""
    try:
        credential = msgspec.json.decode(output, type=_ExecCredential)
    except UNDECODABLE as error:
        raise _PluginError("printed something other than an ExecCredential in JSON.") from error
    issued = credential.status
    if credential.api_version != api_version:
        raise _PluginError(f"answered in {_quoted(credential.api_version)}, but the kubeconfig has {api_version}.")
    if bool(issued.client_certificate_data) != bool(issued.client_key_data):
        raise _PluginError("gave only one of a client certificate and its key.")
    if not (issued.token or issued.client_certificate_data):
        raise _PluginError("gave neither a token nor a client certificate.")
    return issued
