"""Reads and analyses a cluster as the settings say."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from django.conf import settings
from django.utils import timezone

from dashboard.models import Cluster
from dashboard.multikueue.copies import with_copies
from dashboard.sync.snapshots import stored_states
from integrations.activity import Activity
from integrations.cluster.errors import ClusterError
from integrations.cluster.objects import PODS
from integrations.cluster.reader import WATCH_SECONDS
from integrations.cluster.snapshot import Resource, Snapshot
from integrations.cluster.transport import Transport
from integrations.members import unreadable_group_lists
from integrations.observe import read_cluster
from integrations.outages import ESSENTIAL, FOR_EVER, Loss, forget_forbidden, losses
from integrations.people import with_people
from integrations.report import Report, SourceHealth
from integrations.scheduler import ClusterKinds
from integrations.schedulers import Schedulers
from integrations.timeline.inventory import Inventory
from integrations.timeline.nodes import NodeInventory
from integrations.units import listing

POSITIONS_SECONDS = 10


class PartlyReadError(ClusterError):
    """Sources that the last good poll read have failed, so this one could only guess."""

    def __init__(self, failures: Sequence[SourceHealth], snapshot: Snapshot, lost_since: dict[str, float]) -> None:
        names = listing([source.name for source in failures])
        super().__init__(f"Could not read {names}. {failures[0].error}")
        self.failures = failures
        self.snapshot = snapshot  # the last stored one, with whatever was read this time
        self.lost_since = lost_since  # as for `Cluster`


class Survey(NamedTuple):
    """All that one poll found, ready to be stored."""

    snapshot: Snapshot
    kinds: ClusterKinds
    report: Report
    activities: Sequence[Activity]
    inventories: Sequence[Inventory[Any] | NodeInventory]
    origin: str  # of a MultiKueue manager


def read(cluster: Cluster, transport: Transport, previous: Snapshot) -> Snapshot:
    """Reads the cluster. Raises PartlyReadError for as long as the last good answer is better than a new one."""
    # While one of these fails nothing can be stored, so the API server is spared all the other lists.
    first = _failing_essentials(cluster)
    snapshot = read_cluster(
        transport,
        previous,
        yunikorn_url=cluster.options["yunikorn_url"],
        watch_seconds=min(WATCH_SECONDS, settings.POLL_SECONDS),
        positions_seconds=POSITIONS_SECONDS,
        role_bindings=settings.CONVENTIONS.role_bindings,
        first=first,
    )
    lost = losses(stored_states(cluster), previous, snapshot)
    is_cut_short = any(snapshot.source(resource).error for resource in first)
    if is_cut_short or any(loss.patience == FOR_EVER for loss in lost):
        lost_since = cluster.lost_since  # whatever else failed may only share this outage, so its wait is not begun
    else:
        now = timezone.now().timestamp()
        lost_since = {loss.key: cluster.lost_since.get(loss.key, now) for loss in lost}
        if all(now - lost_since[loss.key] >= loss.patience.total_seconds() for loss in lost):
            forget_forbidden(snapshot)
            return snapshot
    latest = replace(snapshot, sources={**previous.sources, **snapshot.sources})
    raise PartlyReadError(_health_of(lost, previous, transport), latest, lost_since)


def _failing_essentials(cluster: Cluster) -> list[Resource[Any]]:
    """The essential kinds that the last poll lost. Forbidden pods do not count: Kueue can be explained without them."""
    failing = {source.name for source in cluster.lost_sources if not (source.name == PODS.name and source.missing_rule)}
    return [resource for resource in ESSENTIAL if resource.name in failing]


def _health_of(lost: Sequence[Loss], previous: Snapshot, transport: Transport) -> list[SourceHealth]:
    """The rows that Health has for these sources."""
    sources = {key: source for key, source in previous.sources.items() if not source.error}
    sources |= {loss.key: loss.source for loss in lost}
    rows = Schedulers(replace(previous, sources=sources, memo=None), transport.now()).sources()
    return [row for row in rows if row.error]


def analyse(cluster: Cluster, transport: Transport, snapshot: Snapshot) -> Survey:
    """Makes a snapshot's report, with each namespace's people and the causes of MultiKueue's copies."""
    options = cluster.options
    schedulers = Schedulers(snapshot, transport.now(), options["kueue_version"], options["yunikorn_version"])
    report = schedulers.analyse(set(cluster.doubts))
    report = with_people(report, schedulers.kinds, settings.CONVENTIONS)
    report = with_copies(report)
    report.findings += unreadable_group_lists(snapshot)
    return Survey(
        snapshot=snapshot,
        kinds=schedulers.kinds,
        report=report,
        activities=schedulers.activities(report),
        inventories=schedulers.inventories(),
        origin=schedulers.origin if report.summary.dispatches else "",
    )
