"""Quota bars, as geometry for an SVG that the server draws."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from dashboard.records.quotas import flavor_quotas
from dashboard.wording.flavors import is_flavor
from integrations.quotas import main_quotas
from integrations.report import Flavor, Quota
from integrations.units import figure, words


class Segment(NamedTuple):
    """One coloured part of a bar."""

    kind: str  # its CSS class
    start: str  # in percent, like the width
    width: str


@dataclass(frozen=True)
class Bar:
    """The use of one resource's quota on one flavor, ready to be drawn."""

    flavor: str
    resource: str
    headline: str
    detail: str
    segments: list[Segment]


def segments(amounts: Mapping[str, int], total: int) -> list[Segment]:
    """Lays amounts end to end, by kind, in a bar whose whole length stands for `total`."""
    laid = []
    start = 0
    for kind, amount in amounts.items():
        if amount > 0:
            laid.append(Segment(kind, f"{100 * start / total:.2f}%", f"{100 * amount / total:.2f}%"))
            start += amount
    return laid


def main_bars(quotas: Iterable[Quota]) -> list[Bar]:
    return [quota_bar(quota) for quota in main_quotas(quotas)]


def flavor_bars(flavor: Flavor) -> list[Bar]:
    """A bar for each of a flavor's main resources."""
    return [flavor_bar(flavor, quota) for quota in main_quotas(flavor_quotas(flavor))]


def flavor_bar(flavor: Flavor, quota: Quota) -> Bar:
    return quota_bar(quota) if is_flavor(flavor.name) else _nodes_bar(flavor, quota)


def _nodes_bar(nodes: Flavor, quota: Quota) -> Bar:
    """Shows what is taken of a scheduler's pool of nodes. Other schedulers use them too, so all pods count."""
    resource = quota.resource
    free = sum(max(0, node.free.get(resource, 0)) for node in nodes.domains)
    taken = max(quota.used, quota.nominal - free)
    return Bar(
        flavor=nodes.name,
        resource=resource,
        headline=f"{figure(resource, taken)} of {words(resource, quota.nominal)}",
        detail=f"{figure(resource, quota.used)} by {nodes.name}'s pods" if taken != quota.used else "",
        segments=segments({"used": quota.used, "lent": taken - quota.used}, max(quota.nominal, taken)),
    )


def quota_bar(quota: Quota) -> Bar:
    return _guarantee_bar(quota) if quota.is_guarantee else _nominal_bar(quota)


def nodes_bars(nodes: Flavor | None) -> list[Bar]:
    """A bar for each resource of a scheduler's pool of nodes, if the cluster has one."""
    return [_nodes_bar(nodes, quota) for quota in flavor_quotas(nodes)] if nodes else []


def _nominal_bar(quota: Quota) -> Bar:
    """Shows owned quota, split into used, lent and idle; then what is borrowed beyond it."""
    resource = quota.resource
    used = min(quota.used, quota.nominal)
    parts = {"used": used, "lent": quota.lent, "idle": quota.nominal - used - quota.lent, "borrowed": quota.borrowed}
    return Bar(
        flavor=quota.flavor,
        resource=resource,
        headline=f"{figure(resource, quota.used)} of {words(resource, quota.limit)}",
        detail=", ".join(f"{figure(resource, parts[kind])} {kind}" for kind in ("borrowed", "lent") if parts[kind]),
        segments=segments(parts, max(quota.nominal, quota.used)),
    )


def _guarantee_bar(quota: Quota) -> Bar:
    """Shows use against the most that the queue could have, marking what is above its guarantee."""
    resource = quota.resource
    above = quota.borrowed if quota.nominal else 0
    return Bar(
        flavor=quota.flavor,
        resource=resource,
        headline=f"{figure(resource, quota.used)} of at most {words(resource, quota.limit)}",
        detail=f"{figure(resource, quota.nominal)} guaranteed" if quota.nominal else "",
        segments=segments({"used": quota.used - above, "borrowed": above}, max(quota.potential, quota.used)),
    )
