"""Notes which pods hold GPUs, as part of each poll. Samples name only pods, and may be read after those have gone."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from django.conf import settings
from msgspec.structs import replace

from dashboard.history.recorder import SETTLING_SECONDS
from dashboard.models import Cluster, HolderPod, JobUse
from dashboard.models.bulk import batches, storable, write_rows
from dashboard.records.periods import Period
from dashboard.records.spans import OPEN
from dashboard.sync.survey import Survey
from integrations.activity import epoch
from integrations.cluster.meta import object_key
from integrations.cluster.objects import PODS
from integrations.cluster.pods import Pod
from integrations.report import Job
from integrations.usage.pods import GpuPod, gpu_pods

_COLUMNS = ("cluster_id", "uid", "start", "end", "data")
_POD = msgspec.json.Decoder(GpuPod)


class KnownPods(NamedTuple):
    """What one poll leaves for the next, so that only the pods that changed need be looked at."""

    items: dict[str, Pod]  # the snapshot's
    running: dict[str, GpuPod]  # as stored, by `Meta.key`


@dataclass
class PodChanges:
    """What must be written to bring the stored pods up to date."""

    cluster: Cluster
    known: KnownPods | None = None  # once they are written
    pods: list[GpuPod] = field(default_factory=list)
    stopped_jobs: set[str] = field(default_factory=set)  # the keys of those that have no running pod left
    forgets: bool = False  # Prometheus is not set, so nothing may go on looking as if it ran

    def write(self) -> None:
        write_pods(self.cluster.pk, self.pods)
        for batch in batches(map(storable, self.stopped_jobs)):
            JobUse.objects.filter(cluster=self.cluster, key__in=batch).delete()
        if self.forgets:
            JobUse.objects.filter(cluster=self.cluster).delete()
            HolderPod.objects.filter(cluster=self.cluster, end=OPEN).delete()


def pod_changes(cluster: Cluster, survey: Survey, known: KnownPods | None, touched: Iterable[Job] | None) -> PodChanges:
    """Compares the cluster's pods with the stored ones. `touched` are the jobs whose rows changed, if that is known."""
    if not cluster.measures_use:
        return PodChanges(cluster, KnownPods({}, {}), forgets=known is None)
    items = survey.snapshot.source(PODS).items
    keys: Collection[str]
    if known is None or touched is None:
        running = {object_key(pod.namespace, pod.name): pod for pod in pods_in(cluster.pk, Period(OPEN - 1, OPEN))}
        keys = items.keys() | running.keys()
    else:
        running = dict(known.running)
        keys = {object_key(job.ref.namespace, pod.name) for job in touched for pod in job.pods}
        keys.update(survey.snapshot.changed_since(PODS.key, known.items))

    candidates = (items[key] for key in keys if key in items)
    found = gpu_pods(candidates, survey.report.jobs, survey.kinds, settings.CONVENTIONS.submitter_key)
    before = {pod.uid: pod for key in keys if (pod := running.pop(key, None))}
    changes = PodChanges(cluster, KnownPods(items, running))
    now = epoch(survey.report.at)
    news_since = (epoch(cluster.read_at) if cluster.read_at else now) - SETTLING_SECONDS
    earlier_jobs = {pod.holders[0].key for pod in before.values()}
    for pod in found:
        stored = before.pop(pod.uid, None)
        if stored and not pod.holders[0].managed and stored.holders[0].managed:
            pod = replace(pod, holders=stored.holders)  # its job has been deleted, and it is on its way out
        if pod.end is None:
            running[object_key(pod.namespace, pod.name)] = pod
        if pod != stored and (stored or pod.end is None or pod.end >= news_since):
            changes.pods.append(pod)
    changes.pods += [replace(pod, end=now) for pod in before.values()]
    if changes.pods:
        changes.stopped_jobs = earlier_jobs - {pod.holders[0].key for pod in running.values()}
    return changes


def write_pods(cluster_id: int, pods: Iterable[GpuPod]) -> None:
    rows = ((cluster_id, storable(pod.uid), pod.start, pod.end or OPEN, msgspec.json.encode(pod)) for pod in pods)
    write_rows(HolderPod, _COLUMNS, rows, unique=_COLUMNS[:2])


def pods_in(cluster_id: int, period: Period) -> list[GpuPod]:
    """The stored pods that ran at some time in a period."""
    rows = HolderPod.objects.filter(cluster_id=cluster_id, end__gt=period.start, start__lt=period.end)
    return list(map(_POD.decode, rows.values_list("data", flat=True)))
