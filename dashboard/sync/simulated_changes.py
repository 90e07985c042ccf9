"""The timeline of the demo's past."""

from django.db import transaction
from msgspec.structs import replace

from dashboard import models
from dashboard.demo.changes import QUOTA_MANAGER, other_changes
from dashboard.history.past_changes import changes_from
from dashboard.history.timeline import write_changes
from integrations.report import Report


def simulate_changes(cluster: models.Cluster, report: Report) -> None:
    """Replaces the timeline of a simulated history. Its changes of quota are those that the simulated polls found."""
    history = models.History.objects.filter(cluster=cluster, simulated=True).first()
    if history is None:
        return
    alterations = [row.record for row in models.QueueChange.objects.filter(cluster=cluster).order_by("at", "pk")]
    of_quota = [replace(change, manager=QUOTA_MANAGER) for change in changes_from(alterations, lambda at: at)]
    with transaction.atomic():
        models.TimelineEntry.objects.filter(cluster=cluster).delete()
        write_changes(cluster, [*of_quota, *other_changes(report, history.began)])
