"""One poll: read and analyse outside any transaction, then write what changed in one."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from functools import cache, partial

import msgspec
from django.conf import settings
from django.db import Error, transaction
from django.db.models import F, QuerySet
from django.utils import timezone

from dashboard import options
from dashboard.history.recorder import SETTLING_SECONDS, Additions, Marks
from dashboard.history.repeats import repeated_preemptions
from dashboard.history.rewind import rewind
from dashboard.history.simulated import lay_history
from dashboard.logs import redacted
from dashboard.models import Cluster, Job
from dashboard.sync.bulk import storable
from dashboard.sync.lease import lease
from dashboard.sync.rows import Stored, changes_for
from dashboard.sync.snapshots import SnapshotStore, header_of
from dashboard.sync.statistics import Statistics
from dashboard.sync.survey import survey
from integrations.activity import epoch
from integrations.cluster.errors import QueuesightError, one_line
from integrations.cluster.garbage import collecting_afterwards
from integrations.cluster.meta import keep_annotation
from integrations.cluster.objects import NAMESPACES
from integrations.cluster.snapshot import Snapshot
from integrations.cluster.transport import Traffic, Transport

RECENT_POLLS = 10


class Poller:
    def __init__(self, name: str, connect: Callable[[], Transport], *, simulate: bool = False) -> None:
        self._name, self._connect, self._simulate = name, connect, simulate
        self._log = logging.LoggerAdapter(logging.getLogger(__name__), {"cluster": name})
        self._transport: Transport | None = None
        self._began, self._traffic = 0.0, Traffic()  # as the present poll began
        self._snapshots, self._statistics = SnapshotStore(), Statistics()
        self._stored: dict[datetime | None, Stored] = {}  # what this process last wrote, by that poll's time
        self._marks: Marks | None = None  # and what it then left in history

    @collecting_afterwards()
    def poll(self, *, seize: bool = False) -> bool:
        """Whether a report was stored. After a failure the last one stays, and the cause is stored beside it."""
        cluster, _ = Cluster.objects.get_or_create(name=self._name)
        with lease(cluster, seize=seize) as ours:
            if ours is None:
                return False
            self._began = time.monotonic()
            self._traffic = self._transport.traffic if self._transport else Traffic()
            try:
                return self._poll(cluster, ours)
            except QueuesightError as error:
                message = str(error).replace("\0", "")
                if message != cluster.error:
                    self._log.warning("%s", message)
            except Error as error:
                message = f"The poll could not be stored: {one_line(error, 200)}. Check the database and its disk."
                self._log.warning("%s", message)
            except Exception as error:
                self._log.exception("The poll failed")
                message = f"The poll failed unexpectedly ({type(error).__name__}). The poller's log has the details."
            recent = self._with_this_poll(cluster, stored=False)
            self._transport = None  # the kubeconfig may have been corrected by the next poll
            ours.update(
                error=redacted(message), failed_at=timezone.now(), poll_errors=F("poll_errors") + 1, recent_polls=recent
            )
            return False

    def _with_this_poll(self, cluster: Cluster, *, stored: bool) -> list[dict[str, float]]:
        used = self._transport.traffic.since(self._traffic) if self._transport else Traffic()
        this = {"at": epoch(timezone.now()), "seconds": time.monotonic() - self._began, "stored": stored}
        return [this | {"requests": used.requests, "bytes": used.received_bytes}, *cluster.recent_polls][:RECENT_POLLS]

    def _poll(self, cluster: Cluster, ours: QuerySet[Cluster]) -> bool:
        self._transport = transport = self._transport or self._connect()
        keep_annotation(settings.CONVENTIONS.submitter_key)  # before the stored snapshot is decoded
        found = survey(transport, self._snapshots.load(cluster), set(cluster.doubts), cluster.options)
        report = found.report
        report.findings += repeated_preemptions(cluster, report)
        changes, teams = changes_for(cluster, report, self._stored.get(cluster.polled_at)), _teams(found.snapshot)
        frozen = not transport.live and transport.now() == report.at
        ahead = 0 if frozen else round((transport.now() - timezone.now()).total_seconds())
        activities = () if self._simulate else found.activities
        if abs(ahead - cluster.clock_ahead_seconds) > SETTLING_SECONDS:  # a clock has jumped
            activities = [replace(each, continuous=False) for each in activities]
        now = min((each.at for each in activities if each.at), default=epoch(report.at))
        rewound = transport.live and abs(ahead) < SETTLING_SECONDS and rewind(cluster, now)
        [touched] = [each.touched for each in changes if each.model is Job]
        marks, self._marks = self._marks, None  # a poll that goes on to fail spoils them
        if marks and touched is not None and not rewound:
            marks.due.update(job.key for job in touched)
        else:
            marks = None
        additions = Additions(cluster, report, activities, teams, marks)
        polled_at = timezone.now()
        with transaction.atomic():
            still_ours = ours.update(
                polled_at=polled_at,
                read_at=report.at,
                frozen=frozen,
                clock_ahead_seconds=ahead,
                recent_polls=self._with_this_poll(cluster, stored=True),
                poll_took_seconds=time.monotonic() - self._began,
                error="",
                failed_at=None,
                summary=msgspec.json.encode(report.summary),
                snapshot_header=header_of(found.snapshot),
                doubts=sorted(report.doubts),
                origin=storable(found.origin),
            )
            if not still_ours:
                return False
            self._snapshots.save(cluster, found.snapshot)
            for each in changes:
                each.write()
            additions.write()
            self._statistics.note(sum(len(each.rows) for each in changes if each.model is Job), len(report.jobs))
        self._stored = {polled_at: {each.model: each.records for each in changes}}
        self._marks = additions.marks
        if cluster.error or cluster.polled_at is None:
            self._log.info("Read %s: %d waiting.", transport.server, sum(job.state == "waiting" for job in report.jobs))
        if self._simulate:  # after the report, so that the demo opens at once
            lay_history(cluster, report, found.activities, teams)
            self._simulate = False
        return True


def _teams(snapshot: Snapshot) -> dict[str, str]:
    return {meta.name: meta.labels.get(settings.TEAM_LABEL, "") for meta in snapshot.source(NAMESPACES).metadata()}


@cache
def configured_poller(name: str) -> Poller:
    return Poller(name, partial(options.connect, settings.CLUSTERS[name]), simulate=settings.DEMO)
