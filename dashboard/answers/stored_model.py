"""The schedulers' models in the web process, built from the stored snapshot. It never calls the cluster."""

import threading
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import NamedTuple

from dashboard.models import Cluster
from dashboard.sync.snapshots import Needed, SnapshotStore
from dashboard.sync.stored_schedulers import load_snapshot, schedulers_of
from integrations.cluster.garbage import collecting_afterwards
from integrations.cluster.snapshot import Snapshot
from integrations.report import Job
from integrations.schedulers import Schedulers, needs_whole_backlog
from integrations.whatif import Insight

KEPT_FOR = timedelta(seconds=30)
IDLE_MODELS = 2  # for each cluster, so that two callers do not keep displacing each other's

About = Job | Collection[str] | None  # a job, the namespaces of new ones, or the whole cluster


class _Basis(NamedTuple):
    """What a model is built from. It serves for as long as this stays the same."""

    digests: dict[str, object]
    source_states: dict[str, tuple[bool, bool]]  # whether each is known, and current


class _Model(NamedTuple):
    basis: _Basis
    schedulers: Schedulers


class _KeptInsight(NamedTuple):
    """A job's cached reasons and fixes, with all that they rest on."""

    basis: _Basis
    job: Job
    made_at: datetime
    insight: Insight


class _ClusterModels:
    """One cluster's snapshot, and the models on it. Each model serves one request at a time; they share the records."""

    def __init__(self) -> None:
        self._lock = threading.Lock()  # never held while a model works
        self._snapshots = SnapshotStore()
        self._idle: list[_Model] = []  # the latest used first
        self._insights: dict[tuple[str, bool], _KeptInsight] = {}  # by the job's key, and whether for an admin

    def load(self, cluster: Cluster, about: About) -> tuple[_Basis, Snapshot]:
        with self._lock, collecting_afterwards():
            snapshot = load_snapshot(self._snapshots, cluster, _backlog_needed(cluster, about))
            source_states = {key: (source.known, source.current) for key, source in snapshot.sources.items()}
            return _Basis(self._snapshots.digests, source_states), snapshot

    @contextmanager
    def lend(self, cluster: Cluster, basis: _Basis, snapshot: Snapshot) -> Iterator[Schedulers]:
        """Lends an idle model that has this basis, or else a new one."""
        model = self._take_idle(basis) or _Model(basis, schedulers_of(cluster, snapshot))
        model.schedulers.set_time(cluster.as_of)
        try:
            with collecting_afterwards():
                yield model.schedulers
        finally:
            with self._lock:
                self._idle = [model, *self._idle][:IDLE_MODELS]

    def kept_insight(self, basis: _Basis, job: Job, now: datetime, *, admin: bool) -> Insight | None:
        with self._lock:
            self._insights = {key: kept for key, kept in self._insights.items() if abs(now - kept.made_at) < KEPT_FOR}
            kept = self._insights.get((job.key, admin))
        return kept.insight if kept and kept.job == job and kept.basis == basis else None

    def keep_insight(self, kept: _KeptInsight, *, admin: bool) -> None:
        with self._lock:
            self._insights[kept.job.key, admin] = kept

    def _take_idle(self, basis: _Basis) -> _Model | None:
        with self._lock:
            for index, model in enumerate(self._idle):
                if model.basis == basis:
                    return self._idle.pop(index)
        return None


class StoredModel:
    """Builds each cluster's schedulers from its stored snapshot, and caches them and their answers.

    It makes as many as are asked for at once, so a request takes a turn from `fair_share` first.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._by_cluster: defaultdict[int, _ClusterModels] = defaultdict(_ClusterModels)

    @contextmanager
    def use(self, cluster: Cluster, about: About = None) -> Iterator[Schedulers]:
        """Lends the cluster's schedulers, with only the part of the backlog that bears on what it is about."""
        models = self._models_of(cluster)
        basis, snapshot = models.load(cluster, about)
        with models.lend(cluster, basis, snapshot) as schedulers:
            yield schedulers

    def insight(self, cluster: Cluster, job: Job, *, admin: bool) -> Insight:
        """A job's reasons and fixes.

        Each fix reruns the scheduler, so the answer is kept for a short time, while all that it rests on holds.
        """
        models = self._models_of(cluster)
        basis, snapshot = models.load(cluster, job)
        now = cluster.as_of
        insight = models.kept_insight(basis, job, now, admin=admin)
        if insight is None:
            with models.lend(cluster, basis, snapshot) as schedulers:
                insight = schedulers.insight(job, admin=admin)
            models.keep_insight(_KeptInsight(basis, job, now, insight), admin=admin)
        return insight

    def _models_of(self, cluster: Cluster) -> _ClusterModels:
        with self._lock:
            return self._by_cluster[cluster.pk]


def _backlog_needed(cluster: Cluster, about: About) -> Needed | None:
    if about is None or (isinstance(about, Job) and needs_whole_backlog(about)):
        return None
    return lambda without_backlog: schedulers_of(cluster, without_backlog).namespaces_near(about)


stored_model = StoredModel()
