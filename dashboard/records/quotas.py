"""A flavor's totals, as quotas."""

from integrations.report import Flavor, Quota
from integrations.units import by_importance


def flavor_quotas(flavor: Flavor) -> list[Quota]:
    """A flavor's totals over all queues, in the shape of one queue's quotas."""
    return [
        Quota(
            flavor=flavor.name,
            resource=resource,
            nominal=flavor.nominal[resource],
            used=flavor.used.get(resource, 0),
            available=0,
            potential=0,
        )
        for resource in sorted(flavor.nominal, key=by_importance)
    ]
