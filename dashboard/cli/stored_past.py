"""Reads from a server's database what `queuesight simulate` replays."""

from typing import TYPE_CHECKING

from dashboard.cli.database import migrated_database
from dashboard.records.periods import Period
from dashboard.replay.past import Past
from integrations.cluster.errors import QueuesightError
from integrations.schedulers import Schedulers
from integrations.units import listing

if TYPE_CHECKING:
    from dashboard.models import Cluster


def stored_past(cluster_name: str | None, period: Period) -> tuple[Schedulers, Past]:
    """A cluster's schedulers as of its last poll, and a period of its history."""
    with migrated_database():
        from dashboard.replay.loading import load_past
        from dashboard.sync.snapshots import SnapshotStore
        from dashboard.sync.stored_schedulers import load_snapshot

        cluster = _cluster_named(cluster_name)
        past = load_past(cluster, period)
        snapshot = load_snapshot(SnapshotStore(), cluster, None)
        # The server may have been told the release by a flag, which its report keeps.
        release = cluster.options["kueue_version"] or cluster.about.release
        return Schedulers(snapshot, cluster.as_of, release), past


def _cluster_named(name: str | None) -> "Cluster":
    from dashboard.models import Cluster

    clusters = {cluster.name: cluster for cluster in Cluster.objects.exclude(polled_at=None).order_by("name")}
    if not clusters:
        raise QueuesightError("No cluster has been read into this database. Check --data-dir.")
    in_use = [cluster for cluster in clusters.values() if cluster.set_aside_at is None]
    if not name and len(in_use) == 1:
        return in_use[0]
    if name not in clusters:
        raise QueuesightError(f"Give --cluster with one of the stored clusters: {listing(list(clusters), 10, 'or')}.")
    return clusters[name]
