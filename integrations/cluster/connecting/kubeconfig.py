"""Reads kubeconfig files, and merges them as kubectl does.

The kubernetes package's loader is not used: it drops several fields in silence, and runs plugins with no time limit.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from integrations.cluster.decoding import without_nulls
from integrations.cluster.documents import LARGE_LIMITS, Builder, InvalidSyntax, OverLimit, check_size
from integrations.cluster.errors import ClusterError, one_line
from integrations.cluster.streams import sections_of, text_of


class Variable(msgspec.Struct, frozen=True):
    name: str = ""
    value: str = ""


class Plugin(msgspec.Struct, frozen=True, rename="camel"):
    """A user's `exec`: a program that prints credentials. As in kubectl, only the one that is run must be complete."""

    command: str = ""
    api_version: str = ""
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = ""


class AuthProvider(msgspec.Struct, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class User(msgspec.Struct, frozen=True, rename="kebab"):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    plugin: Plugin | None = msgspec.field(default=None, name="exec")


class Extension(msgspec.Struct, frozen=True):
    name: str = ""
    extension: Any = None


class Cluster(msgspec.Struct, frozen=True, rename="kebab"):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class _Context(msgspec.Struct, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Entry(msgspec.Struct, frozen=True):
    """An item of `clusters`, `users` or `contexts`. It has the one field that suits its list."""

    name: str = ""
    cluster: Cluster = Cluster()
    user: User = User()
    context: _Context = _Context()


class _File(msgspec.Struct, frozen=True, rename="kebab"):
    current_context: str = ""
    clusters: tuple[_Entry, ...] = ()
    users: tuple[_Entry, ...] = ()
    contexts: tuple[_Entry, ...] = ()


@dataclass(frozen=True)
class Context:
    """A context with its cluster and user. Their relative paths start at the file that each is in."""

    name: str
    namespace: str
    cluster: Cluster
    cluster_file: Path
    user_name: str
    user: User
    user_file: Path


def load_context(kubeconfig: str, name: str, last_name: str = "") -> Context:
    """The context `name`; or else `last_name`, if it still exists; or else the current one.

    Of several files, the first that sets the current context or has an entry of some name wins.
    """
    files = {path: _decoded(path) for path in _paths(kubeconfig)}
    contexts = _merged(files, "contexts")
    if not name and last_name in contexts:
        name = last_name
    name = name or next((file.current_context for file in files.values() if file.current_context), "")
    if name not in contexts:
        fault = f"has no context named {name!r}" if name else "has no current context"
        raise ClusterError(
            f"The kubeconfig {fault}. Pass --context with one of: {one_line(', '.join(contexts)) or 'none'}."
        )
    entry, context_file = contexts[name]
    context = entry.context
    absent = (_Entry(), context_file)
    cluster_entry, cluster_file = _merged(files, "clusters").get(context.cluster, absent)
    user_entry, user_file = _merged(files, "users").get(context.user, absent)
    return Context(
        name=name,
        namespace=context.namespace,
        cluster=cluster_entry.cluster,
        cluster_file=cluster_file,
        user_name=context.user,
        user=user_entry.user,
        user_file=user_file,
    )


def context_namespace(kubeconfig: str = "", context: str = "") -> str:
    """The namespace that a context sets, or "".

    A kubeconfig that cannot be used is an error only if it, or a context, was asked for by name.
    """
    try:
        return load_context(kubeconfig, context).namespace
    except ClusterError:
        if kubeconfig or context:
            raise
        return ""


def read_document(path: Path) -> Any:
    """One kubeconfig file as plain data."""
    name = str(path)
    try:
        content = path.read_bytes()
        check_size(content, name, LARGE_LIMITS)
        builder = Builder(name, LARGE_LIMITS, merges_override=True)
        for section in sections_of(text_of(content), name):
            for document in builder.documents(section.events(), section.first_line):
                return document.value or {}
    except OSError as error:
        raise ClusterError(f"The kubeconfig {path} cannot be read: {error.strerror}.") from error
    except OverLimit as error:
        raise ClusterError(f"The kubeconfig {error}") from error
    except InvalidSyntax as error:  # its message may quote the line, and so a token
        raise ClusterError(
            f"The kubeconfig is not valid YAML ({path}, line {error.line}). Check it with kubectl config view."
        ) from error
    return {}


def _paths(kubeconfig: str) -> list[Path]:
    """The files that kubectl would read, of those that exist."""
    listed = [kubeconfig] if kubeconfig else (os.environ.get("KUBECONFIG") or "~/.kube/config").split(os.pathsep)
    paths = [Path(os.path.expanduser(name)).absolute() for name in listed if name]
    files = [path for path in paths if os.path.isfile(path)]
    if not files:
        raise ClusterError(
            f"There is no kubeconfig at {', '.join(listed)}. "
            "Name one with --kubeconfig or KUBECONFIG, use --in-cluster in a pod, or try --demo."
        )
    return files


def _decoded(path: Path) -> _File:
    try:
        return msgspec.convert(without_nulls(read_document(path)), _File)
    except msgspec.ValidationError as error:
        field = str(error).partition(" - at `$.")[2].rstrip("`")
        fault = f"{field} is of the wrong type" if field else "it is not a map of settings"
        raise ClusterError(
            f"The kubeconfig {path} cannot be used: {fault}. Check it with kubectl config view."
        ) from error


def _merged(files: dict[Path, _File], section: str) -> dict[str, tuple[_Entry, Path]]:
    """The entries of one section by name, each with its file."""
    entries: dict[str, tuple[_Entry, Path]] = {}
    for path, file in files.items():
        for entry in getattr(file, section):
            entries.setdefault(entry.name, (entry, path))
    return entries
