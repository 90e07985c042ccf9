"""Where a command that asks once gets its answer: a cluster, a recording, or a server."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager

from dashboard.answers import rows
from dashboard.cli import printing
from dashboard.config import options
from integrations.cluster.errors import QueuesightError
from integrations.cluster.garbage import keeping_everything
from integrations.cluster.reader import Progress
from integrations.observe import read_cluster
from integrations.schedulers import Schedulers
from integrations.units import timestamp


@contextmanager
def _progress() -> Iterator[Progress | None]:
    """Shows a progress bar, if someone is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    with printing.progress_bar() as update:
        yield update


def observe() -> tuple[Schedulers, str]:
    """Reads the cluster. Returns its schedulers, and the kubeconfig context's namespace."""
    keeping_everything()
    values = options.from_environment()
    transport = options.connect(values, attended=True)
    with _progress() as progress:
        snapshot = read_cluster(transport, yunikorn_url=values["yunikorn_url"], progress=progress)
    schedulers = Schedulers(snapshot, transport.now(), values["kueue_version"], values["yunikorn_version"])
    return schedulers, transport.namespace


def _local_flags(arguments: Namespace) -> list[str]:
    # The first of the sources is --kubeconfig, which may go with --server, to give the namespace.
    return [option.flag for option in options.SOURCES[1:] if getattr(arguments, option.name)]


def names_a_cluster(arguments: Namespace) -> bool:
    return bool(_local_flags(arguments) or arguments.kubeconfig or arguments.context)


def server(arguments: Namespace) -> str:
    """The server to ask, or "" to read a cluster. A flag that names a cluster wins over QUEUESIGHT_SERVER."""
    local_flags = _local_flags(arguments)
    if arguments.server and local_flags:
        raise QueuesightError(f"--server cannot be used with {local_flags[0]}.")
    if arguments.server:
        return str(arguments.server)
    if local_flags or arguments.kubeconfig:
        return ""
    return os.environ.get("QUEUESIGHT_SERVER", "")


def remote_namespace(arguments: Namespace) -> str:
    """The namespace to ask a server about: that of -n, or else the kubeconfig context's."""
    from integrations.cluster.connecting.kubeconfig import context_namespace

    values = options.from_environment()
    return str(arguments.namespace or context_namespace(values["kubeconfig"], values["context"]))


def freshness(schedulers: Schedulers) -> rows.JsonRow:
    """The fields by which the API says how old an answer is. What was only just read cannot be stale."""
    unread = dict.fromkeys(source.kind for source in schedulers.sources() if source.error)
    return {"readAt": timestamp(schedulers.now), "stale": [], "unread": list(unread)}
