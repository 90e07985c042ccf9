"""Quota bars, as geometry for an SVG that the server draws."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from integrations.report import Flavor, Quota
from integrations.units import by_importance, figure, is_device, words


class Segment(NamedTuple):
    kind: str
    start: str
    width: str


@dataclass(frozen=True)
class Bar:
    flavor: str
    resource: str
    headline: str
    detail: str
    segments: list[Segment]


def segments(parts: Iterable[tuple[str, int]], total: int) -> Iterator[Segment]:
    start = 0
    for kind, amount in parts:
        if amount > 0:
            yield Segment(kind, f"{100 * start / total:.2f}%", f"{100 * amount / total:.2f}%")
            start += amount


def quota_bar(quota: Quota) -> Bar:
    """Owned quota, split into used, lent and idle; then what is borrowed beyond it."""
    if quota.is_guarantee:
        return _bounded_bar(quota)
    used = min(quota.used, quota.nominal)
    parts = {"used": used, "lent": quota.lent, "idle": quota.nominal - used - quota.lent, "borrowed": quota.borrowed}
    detail = ", ".join(f"{figure(quota.resource, parts[kind])} {kind}" for kind in ("borrowed", "lent") if parts[kind])
    headline = f"{figure(quota.resource, quota.used)} of {words(quota.resource, quota.nominal)}"
    return Bar(
        quota.flavor, quota.resource, headline, detail, list(segments(parts.items(), max(quota.nominal, quota.used)))
    )


def _bounded_bar(quota: Quota) -> Bar:
    """Use against the most that it could have, marking what is above a guarantee."""
    above, resource = quota.borrowed if quota.nominal else 0, quota.resource
    headline = f"{figure(resource, quota.used)} of at most {words(resource, quota.potential)}"
    detail = f"{figure(resource, quota.nominal)} guaranteed" if quota.nominal else ""
    parts = segments([("used", quota.used - above), ("borrowed", above)], max(quota.potential, quota.used))
    return Bar(quota.flavor, resource, headline, detail, list(parts))


def main_bars(quotas: Iterable[Quota]) -> list[Bar]:
    return [quota_bar(quota) for quota in main_quotas(quotas)]


def main_quotas(quotas: Iterable[Quota]) -> list[Quota]:
    """For each flavor its devices, or failing those its most telling resource."""
    by_flavor: dict[str, list[Quota]] = {}
    for quota in quotas:
        by_flavor.setdefault(quota.flavor, []).append(quota)
    chosen = []
    for each in by_flavor.values():
        each.sort(
            key=lambda quota: (
                not (quota.nominal or quota.used or quota.potential),
                quota.binds == "nodes" and not quota.nominal,  # nothing was set for it
                by_importance(quota.resource),
            )
        )
        chosen += [
            each[0],
            *(quota for quota in each[1:] if is_device(quota.resource) and (quota.nominal or quota.potential)),
        ]
    return chosen


def flavor_quotas(flavor: Flavor) -> list[Quota]:
    names = sorted(flavor.nominal, key=by_importance)
    return [Quota(flavor.name, name, flavor.nominal[name], flavor.used.get(name, 0), 0, 0) for name in names]
