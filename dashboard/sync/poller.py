"""One poll: read and analyse outside any transaction, then write what changed in one."""

import logging
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from functools import cache

from django.conf import settings
from django.db import Error
from django.utils import timezone

from dashboard.config import options
from dashboard.history.repeats import repeated_preemptions
from dashboard.history.use.idle import idle_holders
from dashboard.models import Cluster
from dashboard.sync import survey
from dashboard.sync.clocks import reconcile_clocks
from dashboard.sync.lapses import end_memberships, note_namespaces
from dashboard.sync.lease import lease
from dashboard.sync.naming import OtherClusterError, claim, is_same, release_if_moved, was_read_by
from dashboard.sync.outcome import Attempt
from dashboard.sync.simulated import simulate_history
from dashboard.sync.simulated_changes import simulate_changes
from dashboard.sync.simulated_use import simulate_pods
from dashboard.sync.store import Store
from dashboard.sync.tenancies import teams_by_namespace
from integrations.cluster.errors import ClusterError, QueuesightError, one_line
from integrations.cluster.garbage import collecting_afterwards
from integrations.cluster.identity import Identity, identify
from integrations.cluster.meta import keep_annotation
from integrations.cluster.snapshot import Snapshot
from integrations.cluster.transport import Transport
from integrations.report import Report


class Poller:
    """Polls the cluster that a configured name leads to.

    `started_at` is when the server started. Once it has read a cluster, it reads no other under that name.
    With `simulate`, as for the demo, the first poll makes up a history instead of recording one.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Transport],
        *,
        simulate: bool = False,
        started_at: datetime | None = None,
    ) -> None:
        self._name = name
        self._connect = connect
        self._simulate = simulate
        self._started_at = started_at or timezone.now()
        self._log = logging.LoggerAdapter(logging.getLogger(__name__), {"cluster": name})
        self._transport: Transport | None = None
        self._store = Store()

    @collecting_afterwards()
    def poll(self, *, seize: bool = False) -> bool:
        """Polls the cluster once. With `seize`, it does so even if another poll has the lease.

        Returns whether a report was stored. After a failure the last one stays, with the cause beside it.
        """
        cluster, _ = Cluster.objects.get_or_create(name=self._name)
        with lease(cluster, seize=seize) as leased_row:
            if leased_row is None:
                return False
            attempt = Attempt(cluster, leased_row, self._transport)
            try:
                self._transport = self._transport or self._connect()
                with attempt.noting_stalls(self._transport):
                    identity = self._identify(self._transport)
                    if self._keeps_name(cluster, identity, self._transport):
                        return self._poll(attempt, self._transport, identity)
            except Exception as error:
                self._fail(attempt, error)
                return False
        return self.poll()  # the name has gone to another cluster, which has a lease of its own

    def _poll(self, attempt: Attempt, transport: Transport, identity: Identity) -> bool:
        """Reads, analyses and stores the cluster. Returns False if the lease was lost before it could store."""
        cluster = attempt.cluster
        snapshot = self._read(attempt, transport, identity)
        analysis = _analyse(cluster, transport, snapshot)
        clocks = reconcile_clocks(cluster, transport, analysis.report, () if self._simulate else analysis.activities)
        if not self._store.save(attempt, transport, analysis, clocks):
            return False
        self._log_first_success(cluster, transport, analysis.report)
        self._simulate_once(cluster, analysis)  # after the report is stored, so that the demo opens at once
        return True

    def _identify(self, transport: Transport) -> Identity:
        """Asks which cluster this is. If none answers at a changed address, the stored cluster is set aside."""
        try:
            return identify(transport)
        except ClusterError:
            release_if_moved(self._name, transport, self._started_at)
            raise

    def _keeps_name(self, cluster: Cluster, identity: Identity, transport: Transport) -> bool:
        """Gives the name to the cluster that answered, and returns whether that is this stored one."""
        is_settled = was_read_by(cluster, self._started_at) and identity.uid in ("", cluster.uid)
        if is_settled and is_same(cluster, identity):
            return True
        return claim(self._name, identity, transport.context, self._started_at).pk == cluster.pk

    def _read(self, attempt: Attempt, transport: Transport, identity: Identity) -> Snapshot:
        """Brings the stored snapshot up to date. If only part of it can be read, access that has lapsed still ends."""
        cluster = attempt.cluster
        keep_annotation(settings.CONVENTIONS.submitter_key)  # before the stored snapshot is decoded
        try:
            snapshot = survey.read(cluster, transport, self._store.load_snapshot(cluster))
        except survey.PartlyReadError as partly_read:
            with suppress(ClusterError):  # the sources that failed say more than this would
                _require_same_cluster(transport, identity)
                note_namespaces(cluster, partly_read.snapshot, attempt.began_at)
                end_memberships(cluster, partly_read.snapshot)
            raise
        _require_same_cluster(transport, identity)
        if snapshot.out_of_step:
            self._log.warning(
                "The watch of %s had missed changes, as after etcd is restored. Everything was listed again.",
                snapshot.out_of_step,
            )
        return snapshot

    def _log_first_success(self, cluster: Cluster, transport: Transport, report: Report) -> None:
        """Logs a cluster's first poll, and the first after a failure."""
        if cluster.error or cluster.polled_at is None:
            waiting = sum(job.state == "waiting" and not job.repeats for job in report.jobs)
            self._log.info("Read %s: %d waiting.", transport.server, waiting)

    def _simulate_once(self, cluster: Cluster, analysis: survey.Survey) -> None:
        """Makes up the demo's past, at its first poll only."""
        if self._simulate:
            simulate_history(cluster, analysis.report, analysis.activities, teams_by_namespace(analysis.snapshot))
            simulate_changes(cluster, analysis.report)
            simulate_pods(cluster, analysis.report)
            self._simulate = False

    def _fail(self, attempt: Attempt, error: Exception) -> None:
        """Logs and stores a poll's failure, and drops the transport so that the next poll connects anew."""
        message = self._log_failure(attempt.cluster, error)
        transport = self._transport
        self._transport = None  # the kubeconfig may have been corrected by the next poll
        attempt.record_failure(message, error, transport)

    def _log_failure(self, cluster: Cluster, error: Exception) -> str:
        """Logs an error, unless it is an expected one that has not changed, and returns the message to show."""
        if isinstance(error, QueuesightError):
            message = str(error).replace("\0", "")
            if message != cluster.error:
                self._log.warning("%s", message)
        elif isinstance(error, Error):
            message = f"The poll could not be stored: {one_line(error, 200)}. Check the database and its disk."
            self._log.warning("%s", message)
        else:
            self._log.error("The poll failed", exc_info=error)
            message = "The poll failed because of a fault in Queuesight. The poller's log has the details."
        return message


def _analyse(cluster: Cluster, transport: Transport, snapshot: Snapshot) -> survey.Survey:
    """Analyses the snapshot, and adds the findings that need history."""
    analysis = survey.analyse(cluster, transport, snapshot)
    analysis.report.findings += repeated_preemptions(cluster, analysis.report)
    analysis.report.findings += idle_holders(cluster, analysis.report)
    return analysis


def _require_same_cluster(transport: Transport, identity: Identity) -> None:
    """Raises if the transport no longer leads to the cluster with which the poll began.

    A tunnel or a load balancer can be moved to another cluster in mid-poll.
    """
    if identify(transport).uid != identity.uid:
        raise OtherClusterError(transport.server)


@cache
def configured_poller(name: str) -> Poller:
    """This process's one poller for a cluster of the settings."""
    last_context = ""

    def connect() -> Transport:
        """Connects through the context by which this server first read the cluster, whichever is current now."""
        nonlocal last_context
        cluster = Cluster.objects.get(name=name)
        if not was_read_by(cluster, settings.STARTED_AT):
            last_context = ""
        elif cluster.server_started_at == settings.STARTED_AT:  # and not a later server, whose context is its own
            last_context = cluster.context
        transport = options.connect(settings.CLUSTERS[name], last_context)
        last_context = transport.context
        return transport

    return Poller(name, connect, simulate=settings.DEMO, started_at=settings.STARTED_AT)
