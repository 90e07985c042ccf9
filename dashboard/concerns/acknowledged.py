"""Which findings and holds are acknowledged now, and which have come back."""

from datetime import timedelta

from django.db.models import Q, QuerySet
from django.utils import timezone

from dashboard.models import Acknowledgement, Cluster
from dashboard.records.concerns import Acknowledged

LATELY = timedelta(days=7)


def in_force(cluster: Cluster) -> QuerySet[Acknowledgement]:
    """The acknowledgements that keep something quiet now. Only admins may see their notes and names."""
    return _of_present_concerns(cluster).filter(Acknowledgement.is_unended())


def acknowledged_now(cluster: Cluster) -> Acknowledged:
    """Its `keys` are also the values of the columns `Job.hold` and `Finding.concern`."""
    return Acknowledged(frozenset(in_force(cluster).values_list("concern__key", flat=True)))


def ended(cluster: Cluster) -> QuerySet[Acknowledgement]:
    """The acknowledgements whose concern is back."""
    return _of_present_concerns(cluster).exclude(Acknowledgement.is_unended())


def ended_lately(cluster: Cluster) -> QuerySet[Acknowledgement]:
    since = timezone.now() - LATELY
    return ended(cluster).filter(Q(worse_at__gt=since) | Q(worse_at=None, until__gt=since))


def _of_present_concerns(cluster: Cluster) -> QuerySet[Acknowledgement]:
    present = Acknowledgement.objects.filter(concern__cluster_id=cluster.pk or 0, concern__cleared_at=None)
    return present.select_related("concern")
