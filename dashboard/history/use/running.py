"""The running jobs that hold GPUs, with one record for each top-level object, and who would start if each ended."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

import msgspec
from django.utils import timezone
from msgspec.structs import replace

from dashboard.history.use.jobs import present_uses
from dashboard.models import Cluster, Job, Run, RunState
from dashboard.records.scope import Scope
from integrations.report import Ref
from integrations.usage.present import PresentUse
from integrations.whatif import Successors

SUCCESSORS_KIND = "successors"  # of the run that works them out
SUCCESSORS_TRUSTED_FOR = timedelta(minutes=20)

SuccessorsByJob = list[tuple[Ref, Successors]]  # that run's result


class RunningJob(NamedTuple):
    """A top-level object. It has several rows in the report if its replicas are admitted one by one."""

    use: PresentUse  # of all of them together
    keys: list[str]


class KnownSuccessors(NamedTuple):
    by_job: dict[Ref, Successors]
    as_of: datetime | None  # when the cluster that they are of was read


def running_jobs(cluster: Cluster, scope: Scope) -> list[RunningJob]:
    """The scope's jobs, the most idle GPU-hours first. One that has let its quota go since its use was read is not."""
    if not cluster.measures_use:
        return []
    holders = Job.objects.visible_to(scope, cluster).filter(holds_quota=True).exclude(state="finished")
    return by_object(present_uses(cluster, scope), set(holders.values_list("key", flat=True)))


def by_object(uses: Iterable[PresentUse], holder_keys: Collection[str]) -> list[RunningJob]:
    """Joins the uses of each top-level object, and ranks the objects. A managed one must be among the holders."""
    parts_by_ref = defaultdict(list)
    for use in uses:
        if use.key in holder_keys or not use.managed:
            parts_by_ref[use.ref].append(use)
    jobs = (RunningJob(_together(parts), [part.key for part in parts]) for parts in parts_by_ref.values())
    return sorted(jobs, key=lambda job: job.use.rank)


def _together(parts: Sequence[PresentUse]) -> PresentUse:
    """Several replicas as one job, which is idle only for as long as all of them are known to be."""
    if len(parts) == 1:
        return parts[0]
    measured = [(part.busy, part.devices) for part in parts if part.busy is not None]
    busy_devices = sum(busy * devices for busy, devices in measured)
    idle = [part.idle_seconds for part in parts if part.idle_seconds is not None]
    is_known = len(idle) == len(parts) or 0 in idle
    why_unknown = "partly" if idle else parts[0].unknown
    return replace(
        parts[0],
        devices=sum(part.devices for part in parts),
        started=min(part.started for part in parts),
        busy=busy_devices / sum(devices for _, devices in measured) if measured else None,
        idle_seconds=min(idle) if is_known else None,
        memory_bytes=_sum_if_all_known([part.memory_bytes for part in parts]),
        memory_total_bytes=_sum_if_all_known([part.memory_total_bytes for part in parts]),
        shared=any(part.shared for part in parts),
        unknown="" if is_known else why_unknown,
    )


def _sum_if_all_known(amounts: list[int | None]) -> int | None:
    return None if None in amounts else sum(filter(None, amounts))


def known_successors(cluster: Cluster) -> KnownSuccessors:
    """The latest run's answers, if it is recent. They name every team's jobs, so word them for the viewer's scope."""
    runs = Run.objects.kept().filter(cluster_id=cluster.pk, kind=SUCCESSORS_KIND, state=RunState.DONE)
    recent = runs.filter(began_at__gt=timezone.now() - SUCCESSORS_TRUSTED_FOR)
    run = recent.defer("question").order_by("-began_at").first()
    if run is None:
        return KnownSuccessors({}, None)
    return KnownSuccessors(dict(msgspec.json.decode(run.result or b"", type=SuccessorsByJob)), run.read_at)
