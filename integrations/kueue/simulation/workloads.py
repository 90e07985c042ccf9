"""The Workloads that a trace's jobs would have."""

from collections.abc import Sequence
from datetime import timedelta

from integrations.cluster.meta import EPOCH, Meta
from integrations.kueue.api import Workload, WorkloadSpec
from integrations.kueue.simulation.records import TraceJob


class Workloads:
    """Makes each when it is first needed. Its UID is its job's index, and those that are alike share their spec."""

    def __init__(self, jobs: Sequence[TraceJob]) -> None:
        self._jobs = jobs
        self._specs: dict[tuple[int, str, int], WorkloadSpec] = {}
        self._made: dict[int, Workload] = {}

    def of(self, index: int) -> Workload:
        workload = self._made.get(index)
        if workload is None:
            job = self._jobs[index]
            created = EPOCH + timedelta(0, job.submitted)
            uid = str(index).zfill(9)  # UIDs settle ties, so they must sort as the indexes do
            meta = Meta(job.name, job.namespace, uid, creation_timestamp=created)
            workload = self._made[index] = Workload(meta, self._spec_of(job))
        return workload

    def forget(self, index: int) -> None:
        del self._made[index]

    def _spec_of(self, job: TraceJob) -> WorkloadSpec:
        key = id(job.pod_sets), job.local_queue, job.priority
        spec = self._specs.get(key)
        if spec is None:
            spec = self._specs[key] = WorkloadSpec(job.local_queue, priority=job.priority, pod_sets=job.pod_sets)
        return spec


def index_of(workload: Workload) -> int:
    return int(workload.metadata.uid)
