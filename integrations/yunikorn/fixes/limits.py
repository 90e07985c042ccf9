"""Works out which limits in queues.yaml must be raised, and how far, to make room for some pods."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from integrations.changes import Principal, RaisedLimit
from integrations.cluster.quantity import Amounts, add_into, to_quantity
from integrations.yunikorn import api
from integrations.yunikorn.analysis import Model
from integrations.yunikorn.config import EVERYONE, Path, parse_amounts
from integrations.yunikorn.limits import Cap
from integrations.yunikorn.room import Claim
from integrations.yunikorn.tree import QueueNode


class Setting(NamedTuple):
    """One value to write in queues.yaml."""

    path: Path  # within the partition
    value: str  # as YAML


class Raise(NamedTuple):
    """One limit to raise, and what to write in queues.yaml for that."""

    limit: RaisedLimit
    setting: Setting


def raises_for(model: Model, claim: Claim, wanting: Sequence[Claim]) -> list[Raise]:
    """The raises, from the claim's queue up to root, after which all of `wanting` fit under the claim's limits."""
    paths = {name: path for name, _, path in model.state.config.walk()}
    raiser = _Raiser(model, claim)
    raises: list[Raise] = []
    for queue in claim.queue.chain:
        if queue.name in paths:
            inside = [rival for rival in wanting if queue in rival.queue.chain]
            raises += raiser.in_queue(queue, paths[queue.name], inside)
    return raises


def total_with(used: Amounts, claims: Sequence[Claim]) -> Amounts:
    """What would be used once these pods had started."""
    total = dict(used)
    for claim in claims:
        add_into(total, claim.amounts)
    return total


def _new_applications(claims: Sequence[Claim]) -> int:
    return len({claim.app for claim in claims if not claim.started})


class _Raiser:
    """Raises limits from the leaf upwards.

    YuniKorn refuses a limit that is above a wider one, so whatever has been raised is a floor for those that follow.
    """

    def __init__(self, model: Model, claim: Claim) -> None:
        self._room = model.room()
        self._claim = claim
        self._floor: Amounts = {}
        self._applications_floor = 0

    def in_queue(self, queue: QueueNode, path: Path, inside: Sequence[Claim]) -> Iterator[Raise]:
        """Raises the user's and the group's limits in one queue, and then the queue's own."""
        for cap in self._room.caps(self._claim):
            kind, name, queue_name = cap.account
            if queue_name == queue.name:
                cap_path = (*path, "limits", cap.position)
                entry = queue.limits[cap.position]
                is_for_others = (*entry.users, *entry.groups) != (name,) or name == EVERYONE
                for limit, setting in self._of_principal(queue, Principal(kind, name), cap, cap_path, inside):
                    yield Raise(replace(limit, is_for_others=is_for_others), setting)
        if queue.parent and queue.config:
            maximum = parse_amounts(queue.config.resources.max)
            yield from self._resources(
                queue, None, (*path, "resources", "max"), maximum, total_with(queue.used, inside)
            )
        needed = 0 if self._claim.started else queue.running + _new_applications(inside)
        needed = max(needed, self._applications_floor)
        if 0 < queue.max_apps < needed:
            yield self._applications(queue, None, path, queue.max_apps, needed)

    def _of_principal(
        self, queue: QueueNode, principal: Principal, cap: Cap, path: Path, inside: Sequence[Claim]
    ) -> Iterator[Raise]:
        """Raises one user's or group's limit in a queue, on resources and on the number of applications."""
        used, running = self._room.spent(cap.account)
        sharing = [claim for claim in inside if self._counts_against(claim, cap)]
        yield from self._resources(queue, principal, (*path, "maxresources"), cap.amounts, total_with(used, sharing))
        needed = len(running) + _new_applications(sharing)
        if 0 < cap.applications < needed and not self._claim.started:
            yield self._applications(queue, principal, path, cap.applications, needed)

    def _counts_against(self, claim: Claim, cap: Cap) -> bool:
        return any(applied.account == cap.account for applied in self._room.caps(claim))

    def _resources(
        self, queue: QueueNode, principal: Principal | None, path: Path, bounds: Amounts, total: Amounts
    ) -> Iterator[Raise]:
        """Raises each of `bounds` that is below the floor, or below the total of a resource that the claim wants."""
        for resource, bound in bounds.items():
            needed = total.get(resource, 0) if resource in self._claim.amounts else 0
            needed = max(needed, self._floor.get(resource, 0))
            if needed > bound:
                self._floor[resource] = needed
                limit = RaisedLimit(
                    queue=queue.name, resource=resource, before=bound, after=needed, principal=principal
                )
                yield Raise(limit, Setting((*path, api.yunikorn_name(resource)), to_quantity(resource, needed)))

    def _applications(
        self, queue: QueueNode, principal: Principal | None, path: Path, bound: int, needed: int
    ) -> Raise:
        """Raises a maxapplications from `bound` to `needed`, and notes that as the floor for those above."""
        self._applications_floor = max(self._applications_floor, needed)
        limit = RaisedLimit(queue=queue.name, resource=None, before=bound, after=needed, principal=principal)
        return Raise(limit, Setting((*path, "maxapplications"), str(needed)))
