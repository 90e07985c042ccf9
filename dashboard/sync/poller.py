"""One poll: read and analyse outside any transaction, then write what changed in one."""

import logging
import time
from collections.abc import Callable
from functools import cache, partial

import msgspec
from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from dashboard import options
from dashboard.models import Cluster
from dashboard.sync.lease import lease
from dashboard.sync.rows import changes_for
from dashboard.sync.snapshots import SnapshotStore, header_of
from dashboard.sync.survey import survey
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import keep_annotation
from integrations.cluster.transport import Transport

logger = logging.getLogger(__name__)


class Poller:
    def __init__(self, name: str, connect: Callable[[], Transport]) -> None:
        self._name, self._connect = name, connect
        self._transport: Transport | None = None
        self._snapshots = SnapshotStore()

    def poll(self, *, seize: bool = False) -> bool:
        """Whether a report was stored. After a failure the last one stays, and the cause is stored beside it."""
        cluster, _ = Cluster.objects.get_or_create(name=self._name)
        with lease(cluster, seize=seize) as ours:
            if ours is None:
                return False
            try:
                return self._poll(cluster, ours)
            except QueuesightError as error:
                message = str(error).replace("\0", "")
                if message != cluster.error:
                    logger.warning("%s", message)
            except Exception as error:
                logger.exception("The poll failed")
                message = f"The poll failed unexpectedly ({type(error).__name__}). The poller's log has the details."
            self._transport = None  # the kubeconfig may have been corrected by the next poll
            ours.update(error=message, failed_at=timezone.now())
            return False

    def _poll(self, cluster: Cluster, ours: QuerySet[Cluster]) -> bool:
        began = time.monotonic()
        self._transport = transport = self._transport or self._connect()
        keep_annotation(settings.CONVENTIONS.submitter_key)  # before the stored snapshot is decoded
        found = survey(transport, self._snapshots.load(cluster), set(cluster.doubts), settings.OPTIONS)
        report = found.report
        changes = changes_for(cluster, report)
        with transaction.atomic():
            still_ours = ours.update(
                polled_at=timezone.now(),
                read_at=report.at,
                frozen=transport.now() == report.at,
                poll_took_seconds=time.monotonic() - began,
                error="",
                failed_at=None,
                summary=msgspec.json.encode(report.summary),
                snapshot_header=header_of(found.snapshot),
                doubts=sorted(report.doubts),
            )
            if not still_ours:
                return False
            self._snapshots.save(cluster, found.snapshot)
            for each in changes:
                each.write()
        if cluster.error or cluster.polled_at is None:
            logger.info("Read %s: %d waiting.", transport.server, sum(job.state == "waiting" for job in report.jobs))
        return True


@cache
def configured_poller() -> Poller:
    return Poller(settings.CLUSTER_NAME, partial(options.connect, settings.OPTIONS))
