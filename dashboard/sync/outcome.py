"""Records on a cluster's own row how a poll of it went."""

import time
from contextlib import AbstractContextManager
from datetime import datetime, timedelta

import msgspec
from django.db.models import F, QuerySet
from django.utils import timezone

from dashboard.config.logs import redacted
from dashboard.models import Cluster
from dashboard.models.bulk import storable
from dashboard.sync.lease import every
from dashboard.sync.snapshots import header_of
from dashboard.sync.survey import PartlyReadError, Survey
from integrations.activity import epoch
from integrations.cluster.transport import Traffic, Transport

RECENT_POLLS = 10
STALL = timedelta(seconds=10)  # a request that has waited for so long is taken to be the reason why a poll is late


class Attempt:
    """One poll of one cluster, from the moment that it has the lease.

    `leased_row` matches the cluster only while the lease is this poll's. `transport` is the previous poll's, if that is
    to be used again.
    """

    def __init__(self, cluster: Cluster, leased_row: QuerySet[Cluster], transport: Transport | None) -> None:
        self.cluster = cluster  # as the previous poll left it
        self.began_at = timezone.now()
        self._leased_row = leased_row
        self._began_monotonic = time.monotonic()
        self._earlier_traffic = transport.traffic if transport else Traffic()

    def noting_stalls(self, transport: Transport) -> AbstractContextManager[None]:
        """For the length of a block, stores that the cluster does not answer, if that is what makes the poll late.

        A poll can wait for minutes before it fails. Without this, pages and alerts would blame the poller meanwhile.
        """
        return every(STALL / 5, lambda: self._note_stall(transport))

    def _note_stall(self, transport: Transport) -> None:
        stale_at = self.cluster.stale_at
        is_late = stale_at is None or timezone.now() + STALL >= stale_at
        if is_late and transport.waited_seconds() >= STALL.total_seconds():
            message = f"{transport.server} is not answering in time. Check its health, and the network."
            self._leased_row.filter(error="").update(error=message, failed_at=timezone.now())

    def record_success(
        self, transport: Transport, analysis: Survey, *, polled_at: datetime, clock_ahead_seconds: int
    ) -> bool:
        """Marks the cluster as polled, clears its failures, and stores the report's summary.

        Returns False, having written nothing, if the lease has been lost. Nothing else may then be stored.
        """
        report = analysis.report
        rows_updated = self._leased_row.update(
            polled_at=polled_at,
            read_at=report.at,
            frozen=transport.frozen,
            clock_ahead_seconds=clock_ahead_seconds,
            recent_polls=self._recent_polls(transport, stored=True),
            poll_took_seconds=self._seconds_taken(),
            error="",
            failed_at=None,
            failures=b"[]",
            lost_since={},
            namespaces_read_at=self.began_at,
            summary=msgspec.json.encode(report.summary),
            snapshot_header=header_of(analysis.snapshot),
            doubts=sorted(report.absences),
            origin=storable(analysis.origin),
        )
        return rows_updated > 0

    def record_failure(self, message: str, error: Exception, transport: Transport | None) -> None:
        """Stores why the poll failed, and which sources were lost if only some were."""
        partly_read = error if isinstance(error, PartlyReadError) else None
        self._leased_row.update(
            error=redacted(message),
            failed_at=timezone.now(),
            failures=msgspec.json.encode(partly_read.failures if partly_read else ()),
            lost_since=partly_read.lost_since if partly_read else self.cluster.lost_since,
            poll_errors=F("poll_errors") + 1,
            recent_polls=self._recent_polls(transport, stored=False),
        )

    def _seconds_taken(self) -> float:
        return time.monotonic() - self._began_monotonic

    def _recent_polls(self, transport: Transport | None, *, stored: bool) -> list[dict[str, float]]:
        """The cluster's list of recent polls, with this one first."""
        traffic = transport.traffic.since(self._earlier_traffic) if transport else Traffic()
        this_poll = {
            "at": epoch(timezone.now()),
            "seconds": self._seconds_taken(),
            "stored": stored,
            "requests": traffic.requests,
            "bytes": traffic.received_bytes,
        }
        return [this_poll, *self.cluster.recent_polls][:RECENT_POLLS]
