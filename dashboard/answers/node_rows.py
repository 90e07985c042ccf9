"""A node as JSON, for the API and for `inspect`. It names every team's jobs, so it is only for admins."""

from typing import Any

from dashboard.wording.flavors import is_flavor
from integrations.cluster.quantity import Amounts, to_units
from integrations.report import Node, Occupant
from integrations.units import timestamp


def in_units(amounts: Amounts) -> dict[str, int | float]:
    """Converts stored amounts to the API's cores, bytes or units."""
    return {resource: to_units(resource, amount) for resource, amount in amounts.items()}


def node_row(node: Node) -> dict[str, Any]:
    return {
        "name": node.name,
        "state": node.state,
        "cordoned": node.is_cordoned,
        "unreadySince": timestamp(node.unready_since) if node.unready_since else None,
        "flavors": list(filter(is_flavor, node.flavors)),
        "location": node.location,
        "taints": list(node.taints),
        "allocatable": in_units(node.allocatable),
        "requested": in_units(node.requested) if node.pods_known else None,
        "free": in_units(node.free) if node.pods_known else None,
        "jobs": [_occupant_row(occupant) for occupant in node.occupants],
    }


def _occupant_row(occupant: Occupant) -> dict[str, Any]:
    return {
        "namespace": occupant.ref.namespace,
        "kind": occupant.ref.kind,
        "name": occupant.ref.name,
        "workload": occupant.workload,
        "queue": occupant.queue or None,
        "managed": occupant.is_queued,
        "pods": occupant.pods,
        "requests": in_units(occupant.amounts),
    }
