"""The stored findings, the most severe first."""

from django.db.models import Q, QuerySet

from dashboard import models
from dashboard.concerns.acknowledged import acknowledged_now
from dashboard.records.scope import Scope
from integrations.kueue.findings.holders import ACROSS_NAMESPACES
from integrations.report import SEVERITIES, Finding, Ref


def matching_findings(
    scope: Scope, cluster: models.Cluster, *, namespace: str = "", code: str = "", severity: str = ""
) -> QuerySet[models.Finding]:
    findings = models.Finding.objects.visible_to(scope, cluster).order_by("rank", "key")
    if namespace:
        findings = findings.filter(namespace=namespace)
    if code:
        findings = findings.filter(key__startswith=f"{code}/")
    if severity:
        findings = findings.filter(rank=SEVERITIES.index(severity))
    return findings


def serious_findings(scope: Scope, cluster: models.Cluster) -> QuerySet[models.Finding]:
    """The findings that are more severe than a note. An admin is spared those that are acknowledged."""
    findings = matching_findings(scope, cluster).filter(rank__lt=SEVERITIES.index("note"))
    return findings.exclude(concern__in=acknowledged_now(cluster).keys) if scope.is_admin else findings


def findings_about(scope: Scope, cluster: models.Cluster, ref: Ref) -> list[Finding]:
    """The findings that concern a top-level object, of those that the viewer may see."""
    may_concern = Q(namespace__in=("", ref.namespace))
    for code in ACROSS_NAMESPACES:
        may_concern |= Q(key__startswith=f"{code}/")
    records = (row.record for row in matching_findings(scope, cluster).filter(may_concern))
    return [finding for finding in records if ref in finding.jobs]
