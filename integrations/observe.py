"""From a cluster to a snapshot: the one entry point of commands and of the poller."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from integrations.cluster.bindings import RBAC_RESOURCES
from integrations.cluster.errors import ClusterError
from integrations.cluster.objects import WEBHOOKS
from integrations.cluster.reader import WATCH_SECONDS, Progress, Reader
from integrations.cluster.recording import RecordedTransport, load_recording
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.cluster.transport import Transport
from integrations.kinds.jobs import JOB_KINDS
from integrations.kinds.training import RUNTIMES
from integrations.kueue.sources import reading as kueue
from integrations.yunikorn import api as yunikorn_api
from integrations.yunikorn import reading as yunikorn

RESOURCES = (*kueue.RESOURCES, *RBAC_RESOURCES, *yunikorn_api.RESOURCES)


@dataclass(frozen=True)
class Target:
    """Which cluster, as the command line or the settings name it."""

    kubeconfig: str = ""
    context: str = ""
    in_cluster: bool = False
    recording: str = ""

    def connect(self, last_context: str = "", *, attended: bool = False) -> Transport:
        """If no context is named, this keeps to `last_context` even when another has become the current one.

        `attended` says that a person is waiting, whom a credential plugin may ask to sign in. A poll is never that.
        """
        if self.recording:
            return RecordedTransport(load_recording(Path(self.recording)), f"the recording {self.recording}")
        # Importing urllib3 and ssl takes time, which a recording need not pay.
        from integrations.cluster.connecting.credentials import (
            Credentials,
            in_cluster_credentials,
            kubeconfig_credentials,
        )
        from integrations.cluster.http import HttpTransport

        def from_kubeconfig() -> Credentials:
            nonlocal last_context  # they are loaded again when they expire
            credentials = kubeconfig_credentials(self.kubeconfig, self.context, last_context, attended=attended)
            last_context = credentials.context
            return credentials

        return HttpTransport(in_cluster_credentials if self.in_cluster else from_kubeconfig)


def _direct(url: str) -> Transport:
    """Connects to YuniKorn's API at an address of its own. The cluster's credentials are never sent there."""
    from integrations.cluster.connecting.credentials import address_credentials
    from integrations.cluster.http import HttpTransport

    return HttpTransport(lambda: address_credentials(url.rstrip("/").removesuffix("/ws/v1"), "--yunikorn-url"))


def read_cluster(
    transport: Transport,
    previous: Snapshot | None = None,
    *,
    yunikorn_url: str = "",
    watch_seconds: int = WATCH_SECONDS,
    positions_seconds: float | None = None,
    progress: Progress | None = None,
    role_bindings: bool = False,
    first: Collection[Resource[Any]] = (),
) -> Snapshot:
    """Reads what each of the cluster's schedulers needs. One that is not found leaves no source in the snapshot.

    Unless the kinds in `first` can all be read, nothing more is asked of the cluster, but for who has access.
    """
    reader = Reader(transport, previous, watch_seconds=watch_seconds, progress=progress)
    snapshot = reader.snapshot
    access = RBAC_RESOURCES if role_bindings else ()
    if not _can_read(reader, first, also=access):
        return snapshot

    has_kueue = kueue.is_installed(reader)
    if has_kueue:
        kueue.read(reader, positions_seconds, access)
    elif yunikorn_url or _may_have_yunikorn(reader):
        job_resources = (job_kind.resource for job_kind in JOB_KINDS.values())
        reader.read([*yunikorn.LISTED, *job_resources, *RUNTIMES, *access])

    deployments = snapshot.source(JOB_KINDS["Deployment"].resource).metadata()
    if yunikorn_url or yunikorn.shows_in(snapshot, deployments):
        yunikorn.read(reader, _direct(yunikorn_url) if yunikorn_url and transport.live else None)
    elif not has_kueue:
        raise _no_scheduler(snapshot, transport.server)
    return snapshot


def _can_read(reader: Reader, resources: Collection[Resource[Any]], also: Collection[Resource[Any]]) -> bool:
    """Reads those of the kinds that are still served, and says whether that worked. `also` is read with them."""
    # A kind's scheduler may have been uninstalled.
    served = [resource for resource in resources if resource.group in reader.discovery.groups]
    if served:
        reader.read([*served, *also])
    return not any(reader.snapshot.source(resource).error for resource in served)


def _may_have_yunikorn(reader: Reader) -> bool:
    """Until YuniKorn has been found once, this reads only what tells whether it is there."""
    if yunikorn.was_read(reader.previous):
        return True
    reader.read([yunikorn_api.DEPLOYMENTS, WEBHOOKS])
    return yunikorn.shows_in(reader.snapshot, ())


def _no_scheduler(snapshot: Snapshot, server: str) -> ClusterError:
    no_kueue = f"Kueue is not installed in {server}: it serves no kueue.x-k8s.io API."
    if fault := snapshot.source(yunikorn_api.DEPLOYMENTS).error:
        return ClusterError(f"{no_kueue} Whether YuniKorn is there cannot be told. {fault}")
    return ClusterError(
        f"{no_kueue} Nor is YuniKorn: no Deployment is labelled {yunikorn_api.APP_LABEL}. Check the context."
    )
