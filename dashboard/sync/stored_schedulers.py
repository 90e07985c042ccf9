"""A cluster's schedulers as its stored snapshot has them, for answers that are worked out between polls."""

import msgspec
from django.conf import settings

from dashboard.models import Cluster, StoredSource
from dashboard.sync.snapshots import Needed, SnapshotStore, digest_of, stored_states
from integrations.cluster.errors import QueuesightError
from integrations.cluster.meta import keep_annotation
from integrations.cluster.snapshot import Snapshot
from integrations.schedulers import Schedulers, has_scheduler


def load_snapshot(store: SnapshotStore, cluster: Cluster, needed: Needed | None) -> Snapshot:
    """The snapshot with the backlog that is needed, or with None all of it. Raises if there is none yet."""
    keep_annotation(settings.CONVENTIONS.submitter_key)  # before the objects are decoded
    snapshot = store.load_for(cluster, needed) if cluster.polled_at else None
    if snapshot is None or not has_scheduler(snapshot):
        raise QueuesightError("The cluster has not been read yet. Try again after the next poll.")
    return snapshot


def schedulers_of(cluster: Cluster, snapshot: Snapshot) -> Schedulers:
    return Schedulers(snapshot, cluster.as_of, cluster.options["kueue_version"], cluster.options["yunikorn_version"])


def snapshot_version(cluster: Cluster) -> str:
    """A digest that a poll changes only if it stores other objects, or a kind begins or ceases to fail."""
    states = stored_states(cluster)
    heads = StoredSource.objects.filter(cluster=cluster, key__in=states).order_by("key").values_list("key", "digest")
    kinds = [(key, digest, states[key].known, states[key].current) for key, digest in heads]
    releases = (cluster.options["kueue_version"], cluster.options["yunikorn_version"])
    return digest_of(msgspec.json.encode([kinds, releases]))
