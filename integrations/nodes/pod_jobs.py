"""Which of the report's jobs each pod runs for."""

from collections import defaultdict
from collections.abc import Iterable

from integrations.kinds.family import Relative
from integrations.report import Job


def jobs_by_pod(jobs: Iterable[Job]) -> dict[tuple[str, str], list[Job]]:
    """The jobs that list each pod, by its namespace and name."""
    found: defaultdict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in jobs:
        for pod in job.pods:
            found[job.ref.namespace, pod.name].append(job)
    return found


def precedence(job: Job) -> tuple[bool, bool, bool, float]:
    """Sorts one pod's jobs: the row that totals count comes first, and of two Workloads the one with quota."""
    return job.repeats, not job.holds, job.workload is None, -job.created.timestamp()


def unmanaged_key(top: Relative) -> str:
    """What stands in for a job's key, where no scheduler here manages a top-level object."""
    return f"unmanaged-{top.meta.uid}"
