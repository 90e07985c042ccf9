"""Finds the jobs that hold quota for GPUs which have long been idle."""

from collections import defaultdict
from collections.abc import Iterator

import msgspec
from django.conf import settings

from dashboard.history.use.jobs import FRESH_SECONDS
from dashboard.history.use.running import RunningJob, by_object
from dashboard.models import Cluster, JobUse
from dashboard.records.periods import iso
from integrations.activity import epoch
from integrations.cluster.quantity import Amounts, add_into
from integrations.evidence import cases
from integrations.kueue.findings.grouping import naming_jobs
from integrations.report import Finding, Job, Report
from integrations.usage.present import PresentUse
from integrations.usage.resources import is_gpu

_USE = msgspec.json.Decoder(PresentUse)


def is_long_idle(use: PresentUse, now: int) -> bool:
    """Whether fresh samples show that a job which has quota has been idle for as long as the settings allow."""
    is_fresh = now - use.at <= FRESH_SECONDS
    return use.managed and is_fresh and (use.idle_seconds or 0) >= settings.IDLE_MINUTES * 60


def idle_holders(cluster: Cluster, report: Report) -> Iterator[Finding]:
    """Yields a finding for each namespace that has such jobs."""
    if not cluster.measures_use:
        return
    now = epoch(report.at)
    uses = _uses_of_suspects(cluster, now)
    if not uses:
        return
    read_at = {use.key: use.at for use in uses}
    # A job that has changed its state since its use was read may have other pods by now.
    holders = {
        job.key: job
        for job in report.jobs
        if job.key in read_at and job.holds and job.state != "finished" and epoch(job.since) <= read_at[job.key]
    }
    by_namespace = defaultdict(list)
    for job in by_object(uses, holders):
        if is_long_idle(job.use, now):
            by_namespace[job.use.ref.namespace].append(job)
    for namespace, jobs in sorted(by_namespace.items()):
        yield _finding(namespace, jobs, holders)


def _uses_of_suspects(cluster: Cluster, now: int) -> list[PresentUse]:
    """All the uses of each object that has a long idle one. Every poll reads them, so it makes no model instances."""
    stored = JobUse.objects.filter(cluster=cluster).values_list("data", flat=True)
    uses = list(map(_USE.decode, stored))
    suspects = {use.ref for use in uses if is_long_idle(use, now)}
    return [use for use in uses if use.ref in suspects]


def _finding(namespace: str, jobs: list[RunningJob], holders: dict[str, Job]) -> Finding:
    held: Amounts = {}
    for job in jobs:
        for ask in (ask for key in job.keys for ask in holders[key].holds):
            add_into(held, {resource: amount for resource, amount in ask.amounts.items() if is_gpu(resource)})
    evidence = [
        {"name": job.use.ref.name, "devices": job.use.devices, "since": iso(job.use.idle_since or 0)} for job in jobs
    ]
    facts = {"minutes": settings.IDLE_MINUTES}
    finding = Finding(
        "idle-holds-quota", "warning", facts=facts, details=cases(evidence), namespace=namespace, holds=held
    )
    return naming_jobs(finding, [job.use.ref for job in jobs])
