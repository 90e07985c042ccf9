"""A queue's quotas as a plan reads and changes them, and what goes with a GPU."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from integrations.cluster.quantity import Amounts, add_into, is_bytes, to_amount, to_quantity
from integrations.kueue import api
from integrations.kueue.api import FlavorQuotas, ResourceGroup, ResourceQuota
from integrations.kueue.planning.steps import LimitField
from integrations.kueue.state import State
from integrations.units import by_importance

Groups = tuple[ResourceGroup, ...]
Place = tuple[str, str]  # a flavor and a resource

_GIB = 2**30


@dataclass(frozen=True)
class Entry:
    """One resource's quota on one flavor."""

    flavor: str
    resource: str
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None

    @property
    def place(self) -> Place:
        return self.flavor, self.resource

    def limit(self, field: LimitField) -> int | None:
        return self.borrowing_limit if field == "borrowingLimit" else self.lending_limit


def entries_of(groups: Groups) -> dict[Place, Entry]:
    entries = (_entry(flavor.name, quota) for flavor in _flavors_in(groups) for quota in flavor.resources)
    return {entry.place: entry for entry in entries}


def _flavors_in(groups: Groups) -> Iterator[FlavorQuotas]:
    for group in groups:
        yield from group.flavors


def _entry(flavor: str, quota: ResourceQuota) -> Entry:
    borrowing_limit = None if quota.borrowing_limit is None else to_amount(quota.name, quota.borrowing_limit)
    lending_limit = None if quota.lending_limit is None else to_amount(quota.name, quota.lending_limit)
    return Entry(flavor, quota.name, to_amount(quota.name, quota.nominal_quota), borrowing_limit, lending_limit)


def with_entry(groups: Groups, entry: Entry) -> Groups:
    """The groups with the entry in place of its namesake. Amounts that stay are still written as they were."""

    def changed_quota(quota: ResourceQuota) -> ResourceQuota:
        if quota.name != entry.resource:
            return quota
        old = _entry(entry.flavor, quota)
        amounts = {
            "nominal_quota": (old.nominal, entry.nominal),
            "borrowing_limit": (old.borrowing_limit, entry.borrowing_limit),
            "lending_limit": (old.lending_limit, entry.lending_limit),
        }
        written = {
            name: None if after is None else to_quantity(entry.resource, after)
            for name, (before, after) in amounts.items()
            if before != after
        }
        return replace(quota, **written)

    def changed_flavor(flavor: FlavorQuotas) -> FlavorQuotas:
        if flavor.name != entry.flavor:
            return flavor
        return replace(flavor, resources=tuple(map(changed_quota, flavor.resources)))

    return tuple(replace(group, flavors=tuple(map(changed_flavor, group.flavors))) for group in groups)


def with_flavor(groups: Groups, flavor: str, resource: str) -> Groups:
    """The groups with a new flavor, which has no quota yet and is tried last, in the one that covers the resource."""

    def extended(group: ResourceGroup) -> ResourceGroup:
        quotas = tuple(ResourceQuota(name, "0") for name in group.covered_resources)
        return replace(group, flavors=(*group.flavors, FlavorQuotas(flavor, quotas)))

    return tuple(extended(group) if resource in group.covered_resources else group for group in groups)


def flavor_totals(state: State) -> dict[str, Amounts]:
    """Each flavor's quota, over all queues and cohorts."""
    specs: list[api.ClusterQueueSpec | api.CohortSpec] = []
    specs += [queue.spec for queue in state.snapshot.items(api.CLUSTER_QUEUES)]
    specs += [cohort.spec for cohort in state.snapshot.items(api.COHORTS)]
    totals: dict[str, Amounts] = {}
    for spec in specs:
        for entry in entries_of(spec.resource_groups).values():
            add_into(totals.setdefault(entry.flavor, {}), {entry.resource: entry.nominal})
    return totals


def main_resource(amounts: Amounts) -> str:
    """What a flavor is about: its devices, or else its CPUs."""
    return min(amounts, key=lambda resource: (not amounts[resource], by_importance(resource)), default="")


def amounts_on(entries: Iterable[Entry], flavor: str) -> Amounts:
    return {entry.resource: entry.nominal for entry in entries if entry.flavor == flavor}


def in_proportion(pattern: Amounts, resource: str, amount: int) -> Amounts:
    """How much of each other resource goes with an amount of this one, where they stand as in `pattern`."""
    whole = pattern.get(resource, 0)
    if not whole:
        return {}
    others = {name: other for name, other in pattern.items() if name != resource}
    if amount == whole:
        return others
    return {name: _rounded(name, other * amount // whole) for name, other in others.items()}


def _rounded(resource: str, amount: int) -> int:
    """Down to whole cores or GiB, if it is at least one, so that a manifest stays easy to read."""
    unit = 1
    if resource == "cpu":
        unit = 1000
    elif is_bytes(resource):
        unit = _GIB
    return amount - amount % unit if amount >= unit else amount
