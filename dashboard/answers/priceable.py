"""What an admin can set a price or a budget for."""

from dashboard import models
from dashboard.answers.capacity import history_of
from dashboard.history.figures import Only, figures
from dashboard.records.periods import Period, floor
from integrations.any_flavor import is_any
from integrations.units import by_importance


def priceable(cluster: models.Cluster) -> list[tuple[str, str]]:
    """Each flavor and resource that has quota now, or had quota or reservations in the history that is kept."""
    found = {
        (quota.flavor, quota.resource)
        for queue in models.Queue.objects.filter(cluster_id=cluster.pk)
        for quota in queue.record.quotas
    }
    history = history_of(cluster)
    all_kept = Period(floor("month", max(history.began, history.kept_from)), history.through)
    [totals] = figures(history, "flavor", all_kept, Only(), detail=False)
    found.update((key.flavor, key.resource) for key, total in totals.items() if total.nominal or total.reserved)
    with_one_flavor = [(flavor, resource) for flavor, resource in found if flavor and not is_any(flavor)]
    return sorted(with_one_flavor, key=lambda pair: (by_importance(pair[1]), pair[0]))


def teams_of(cluster: models.Cluster) -> list[str]:
    """The values that the team label has on the cluster's namespaces."""
    namespaces = models.Tenancy.objects.filter(cluster_id=cluster.pk, kind=models.Tenancy.Kind.NAMESPACE)
    return sorted(set(namespaces.filter(deleted_at=None).exclude(team="").values_list("team", flat=True)))
