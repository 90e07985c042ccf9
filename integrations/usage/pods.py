"""The pods that hold GPUs, and whose they are. Times are whole seconds since the epoch."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from integrations.activity import epoch
from integrations.cluster.devices import CLAIM_TEMPLATES
from integrations.cluster.objects import NODES
from integrations.cluster.pods import Pod, PodClaim, request_amounts
from integrations.cluster.snapshot import Snapshot
from integrations.kinds.family import Relative
from integrations.nodes.pod_jobs import jobs_by_pod, precedence, unmanaged_key
from integrations.report import Job, Ref, Row
from integrations.scheduler import ClusterKinds
from integrations.usage.resources import SHARED_SUFFIX, is_gpu
from integrations.yunikorn.jobs import ended_at, started_at


class Holder(Row, frozen=True):
    """A job that a pod's use counts for."""

    key: str  # as in the report, unless no scheduler here manages the job
    ref: Ref
    managed: bool = True
    queue: str = ""
    submitter: str = ""


class GpuPod(Row, frozen=True):
    """A pod that runs, or ran, with GPUs."""

    uid: str
    namespace: str
    name: str
    node: str
    devices: int  # 0 if it has claims whose size is not known
    start: int
    holders: tuple[Holder, ...]  # one for each scheduler that has it
    end: int | None = None
    sliced: bool = False  # its node shares each GPU among several pods
    claims: bool = False  # its devices come through DRA


def gpu_pods(pods: Iterable[Pod], jobs: Iterable[Job], kinds: ClusterKinds, submitter_key: str) -> list[GpuPod]:
    """Those of the pods that run or ran with GPUs, each with the jobs of the report that have it."""
    holdings = [(pod, holding) for pod in pods if (holding := _holding_of(pod, kinds.snapshot))]
    jobs_of = jobs_by_pod(jobs) if holdings else {}
    found = []
    for pod, holding in holdings:
        meta = pod.metadata
        holders = _holders(jobs_of.get((meta.namespace, meta.name), ()))
        record = GpuPod(
            uid=meta.uid,
            namespace=meta.namespace,
            name=meta.name,
            node=pod.spec.node_name,
            devices=holding.devices,
            start=epoch(pod.status.start_time or started_at(pod)),
            holders=holders or (_unmanaged_holder(pod, kinds, submitter_key),),
            end=epoch(ended_at(pod)) if pod.ended else None,
            sliced=holding.sliced,
            claims=holding.claims,
        )
        found.append(record)
    return found


class _Holding(NamedTuple):
    devices: int
    sliced: bool
    claims: bool


def _holding_of(pod: Pod, snapshot: Snapshot) -> _Holding | None:
    """What a pod has of GPUs, or None if it has none or has not run."""
    if not (pod.status.phase == "Running" or (pod.ended and pod.spec.node_name)):
        return None
    gpus = {resource: amount for resource, amount in request_amounts(pod.spec).items() if amount and is_gpu(resource)}
    claimed = [_gpus_claimed(claim, pod.metadata.namespace, snapshot) for claim in pod.spec.resource_claims]
    has_claims = any(count != 0 for count in claimed)
    if not (gpus or has_claims):
        return None
    node = snapshot.get(NODES, pod.spec.node_name)
    is_sliced = any(resource.endswith(SHARED_SUFFIX) for resource in gpus) or bool(node and node.shares_gpus)
    return _Holding(sum(gpus.values()) + sum(filter(None, claimed)), is_sliced, has_claims)


def _gpus_claimed(claim: PodClaim, namespace: str, snapshot: Snapshot) -> int | None:
    """How many GPUs a claim is for, or None if only samples can tell."""
    template = snapshot.get(CLAIM_TEMPLATES, claim.resource_claim_template_name, namespace)
    if template is None:
        return None
    count = 0
    for request in template.spec.spec.devices.requests:
        if request.exactly is None or request.exactly.allocation_mode != "ExactCount":
            return None
        if not request.exactly.admin_access and re.search(r"gpu|\bmig\b", request.exactly.device_class_name):
            count += request.exactly.count
    return count


def _holders(jobs: Iterable[Job]) -> tuple[Holder, ...]:
    """One job for each scheduler, the listed one first. Of two Workloads for one pod, the one with quota."""
    by_scheduler: dict[str, Job] = {}
    for job in sorted(jobs, key=precedence):
        by_scheduler.setdefault(job.scheduler, job)
    return tuple(Holder(job.key, job.ref, queue=job.queue, submitter=job.submitter) for job in by_scheduler.values())


def _unmanaged_holder(pod: Pod, kinds: ClusterKinds, submitter_key: str) -> Holder:
    relative = kinds.ownership.by_uid.get(pod.metadata.uid)
    top = relative.top if relative else Relative("Pod", pod.metadata)
    marks = pod.metadata.annotations | pod.metadata.labels | top.meta.annotations | top.meta.labels
    return Holder(unmanaged_key(top), top.ref, managed=False, submitter=marks.get(submitter_key, ""))
