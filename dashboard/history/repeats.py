"""Finds jobs that are preempted again and again where the scheduler keeps no count, as older releases do not."""

from collections.abc import Iterator

from dashboard.models import Cluster, Interval, PastJob
from integrations.kueue.findings.capacity import REPEATEDLY, preempted_repeatedly
from integrations.report import Finding, Report


def repeated_preemptions(cluster: Cluster, report: Report) -> Iterator[Finding]:
    marks = Interval.objects.filter(cluster=cluster, kind="preempted", key__contains=f"/preempted-{REPEATEDLY}/")
    keys = {key.rsplit("/", 2)[0] for key in marks.values_list("key", flat=True)}
    uncounted = (job for job in report.jobs if job.key in keys and job.preemptions < REPEATEDLY) if keys else ()
    jobs = {job.key: job for job in uncounted if job.state != "finished"}
    for row in PastJob.objects.filter(cluster=cluster, key__in=list(jobs)):
        yield preempted_repeatedly(jobs[row.key], row.record.preemptions)
