"""Which findings and holds are acknowledged now."""

from django.db.models import QuerySet

from dashboard.models import Acknowledgement, Cluster
from dashboard.records.concerns import Acknowledged


def in_force(cluster: Cluster) -> QuerySet[Acknowledgement]:
    """The acknowledgements that keep something quiet now. Only admins may see them."""
    present = Acknowledgement.objects.filter(concern__cluster_id=cluster.pk or 0, concern__cleared_at=None)
    return present.filter(Acknowledgement.is_unended())


def acknowledged_now(cluster: Cluster) -> Acknowledged:
    """Its `keys` are also the values of the columns `Job.hold` and `Finding.concern`."""
    return Acknowledged(frozenset(in_force(cluster).values_list("concern__key", flat=True)))
