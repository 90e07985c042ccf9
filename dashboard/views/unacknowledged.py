"""The figures behind the alerts, without what admins have acknowledged."""

from collections.abc import Collection

from dashboard import models
from dashboard.records.concerns import Acknowledged
from integrations.report import Finding

# The findings that tell of the objects with each verdict.
_CODES = {"stranded": ("objects-stranded", "implicit-pod-strands"), "leaking": ("objects-leaking",)}


def unacknowledged_objects(
    cluster: models.Cluster, verdict: str, findings: Collection[Finding], acknowledged: Acknowledged
) -> int:
    """How many objects have this verdict, and are in no acknowledged finding about it, nor in such a hold."""
    objects = models.CoveredObject.objects.filter(cluster=cluster, verdict=verdict)
    if not acknowledged.keys:
        return objects.count()
    known = [finding for finding in findings if finding.code in _CODES[verdict] and acknowledged.has_finding(finding)]
    refs = {ref for finding in known for ref in finding.jobs}
    held = models.Job.objects.filter(cluster=cluster, state="waiting", cause=verdict, hold__in=acknowledged.keys)
    refs.update(row.record.ref for row in held)
    return sum(row.record.ref not in refs for row in objects)


def unacknowledged_sources(cluster: models.Cluster, findings: Collection[Finding], acknowledged: Acknowledged) -> int:
    """How many sources fail. One that keeps polls from being stored is in no finding, so it always counts."""
    about_them = [finding for finding in findings if finding.code == "source-unreadable"]
    if about_them and all(map(acknowledged.has_finding, about_them)):
        return len(cluster.lost_sources)
    return len(cluster.failing_sources)
