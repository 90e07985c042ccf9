"""From a cluster to a snapshot: the one entry point of commands and of the poller."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from integrations.activity import Activity
from integrations.cluster.bindings import RBAC_RESOURCES
from integrations.cluster.errors import ClusterError
from integrations.cluster.reader import WATCH_SECONDS, Progress, Reader
from integrations.cluster.recording import RecordedTransport, load_recording
from integrations.cluster.snapshot import Snapshot
from integrations.cluster.transport import Transport
from integrations.kueue import reading
from integrations.kueue.releases import Release
from integrations.kueue.state import State
from integrations.report import Report

RESOURCES = (*reading.RESOURCES, *RBAC_RESOURCES)


@dataclass(frozen=True)
class Target:
    """Which cluster, as the command line or the settings name it."""

    kubeconfig: str = ""
    context: str = ""
    in_cluster: bool = False
    recording: str = ""

    def connect(self) -> Transport:
        if self.recording:
            return RecordedTransport(load_recording(Path(self.recording)), f"the recording {self.recording}")
        # Importing the kubernetes package takes a quarter of a second, which a recording need not pay.
        from integrations.cluster.credentials import in_cluster_credentials, kubeconfig_credentials
        from integrations.cluster.http import HttpTransport

        return HttpTransport(
            in_cluster_credentials
            if self.in_cluster
            else partial(kubeconfig_credentials, self.kubeconfig, self.context)
        )


def observe(
    transport: Transport,
    previous: Snapshot | None = None,
    *,
    release: Release | None = None,
    watch_seconds: int = WATCH_SECONDS,
    positions_seconds: float | None = None,
    progress: Progress | None = None,
    role_bindings: bool = False,
) -> State:
    reader = Reader(transport, previous, watch_seconds=watch_seconds, progress=progress)
    if not reading.is_installed(reader):
        raise ClusterError(
            f"Kueue is not installed in {transport.server}: it serves no kueue.x-k8s.io API. "
            "Check the context, or install Kueue."
        )
    reading.read(reader, positions_seconds, RBAC_RESOURCES if role_bindings else ())
    return State.of(reader.snapshot, transport.now(), release)


@dataclass(frozen=True)
class Survey:
    """One poll's findings."""

    snapshot: Snapshot
    report: Report
    kueue: State | None
    activities: Sequence[Activity] = ()
