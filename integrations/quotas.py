"""Which of a queue's quotas it is mainly about."""

from collections.abc import Iterable
from typing import Any

from integrations.report import Quota
from integrations.units import by_importance, is_device


def main_quotas(quotas: Iterable[Quota]) -> list[Quota]:
    """For each flavor its devices, or failing those its most telling resource."""
    by_flavor: dict[str, list[Quota]] = {}
    for quota in quotas:
        by_flavor.setdefault(quota.flavor, []).append(quota)
    chosen = []
    for of_one_flavor in by_flavor.values():
        first, *rest = sorted(of_one_flavor, key=_most_telling_first)
        chosen.append(first)
        chosen += [quota for quota in rest if is_device(quota.resource) and (quota.nominal or quota.potential)]
    return chosen


def _most_telling_first(quota: Quota) -> tuple[Any, ...]:
    is_empty = not (quota.nominal or quota.used or quota.potential)
    was_never_set = quota.binds == "nodes" and not quota.nominal
    return is_empty, was_never_set, by_importance(quota.resource)
