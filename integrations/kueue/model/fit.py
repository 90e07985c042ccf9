"""What a request asks of each flavor, and whether it could ever be met."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.api import ClusterQueue
from integrations.kueue.model.assignment import Assigner, Need
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.matching import Mismatch
from integrations.kueue.model.quota import Key, Node, Usage
from integrations.kueue.model.requests import Demand, Shape
from integrations.kueue.model.topology import NoRoom
from integrations.report import Ask, Blocker

MAX_COMBINATIONS = 4096
MAX_ROOMS = 200  # remembered, with their answers, when usage changes


class Choice(NamedTuple):
    """Pod sets that must take their resources from one flavor, and the flavors from which they may."""

    amounts: Amounts  # the least that they can start with
    flavors: list[str]


@dataclass(frozen=True, eq=False)
class Profile:
    """What a request asks of each flavor. It does not depend on quota, so queues with the same flavors share it."""

    asks: tuple[Ask, ...]
    choices: list[Choice]
    blockers: tuple[Blocker, ...]

    @cached_property
    def options(self) -> list[list[Usage]]:
        """For each choice, what it would take on each of its flavors. Devices, which mostly run out first, lead."""
        options = []
        for amounts, flavors in self.choices:
            names = sorted((name for name, amount in amounts.items() if amount), key=lambda name: "/" not in name)
            options.append([{(flavor, name): amounts[name] for name in names} for flavor in flavors])
        return options

    @cached_property
    def layout(self) -> str:
        """What is equal for profiles that differ only in their `sizes`."""
        return repr([(list(amounts), flavors) for amounts, flavors in self.choices])

    @cached_property
    def sizes(self) -> list[int]:
        return [amount for amounts, _ in self.choices for amount in amounts.values()]


class Room:
    """An amount of each flavor and resource. Queues that have equal amounts share one, and so its answers."""

    def __init__(self, amounts: Usage) -> None:
        self.amounts = amounts
        self._holds: dict[Profile, bool] = {}

    def holds(self, profile: Profile) -> bool:
        """Whether some choice of flavors fits within these amounts."""
        answer = self._holds.get(profile)
        if answer is None:
            answer = self._holds[profile] = _can_place(profile.choices, self.amounts)
        return answer


class Fits:
    """Answers whether a request fits a queue's quota, remembering each answer for equal requests and quotas."""

    def __init__(self, ledger: Ledger, like: "Fits | None" = None) -> None:
        """Reuses the profiles of `like`, which must have the same flavors and settings."""
        self._ledger = ledger
        self._by_layout: dict[bytes, dict[Shape, Profile]] = like._by_layout if like else {}
        self._profiles: dict[Node, dict[Shape, Profile]] = {}
        self._keys: dict[Node, tuple[Key, ...]] = {}
        self._rooms: dict[tuple[tuple[Key, ...], tuple[int, ...]], Room] = like._rooms if like else {}
        self._available: dict[Node, Room] = {}
        self._potential: dict[Node, Room] = {}

    def usage_changed(self) -> None:
        self._available.clear()
        if len(self._rooms) > MAX_ROOMS:
            self._rooms.clear()

    def profile(self, applicant: Applicant) -> Profile:
        """What the applicant asks of each flavor of its queue, worked out once for all that are alike."""
        profiles = self._profiles.get(applicant.node)
        if profiles is None:
            profiles = self._profiles[applicant.node] = self._by_layout.setdefault(_layout_of(applicant.queue), {})
        profile = profiles.get(applicant.shape)
        if profile is None:
            profile = profiles[applicant.shape] = _profile(Assigner(self._ledger, applicant))
        return profile

    def available(self, node: Node) -> Room:
        """What a queue could take now."""
        return self._available.get(node) or self._available.setdefault(node, self._room(node, node.available))

    def potential(self, node: Node) -> Room:
        """What a queue could take if nothing else ran."""
        return self._potential.get(node) or self._potential.setdefault(node, self._room(node, node.potential))

    def _room(self, node: Node, measure: Callable[[Key], int]) -> Room:
        """Measures each of a queue's flavors and resources, and gives the one `Room` that has those amounts."""
        keys = self._keys.get(node)
        if keys is None:
            queue = self._ledger.state.cluster_queue(node.name)
            keys = self._keys[node] = _keys_of(queue) if queue else ()
        amounts = tuple(map(measure, keys))
        room = self._rooms.get((keys, amounts))
        if room is None:
            room = self._rooms[keys, amounts] = Room(dict(zip(keys, amounts, strict=True)))
        return room

    def never(self, applicant: Applicant) -> tuple[Blocker, ...]:
        """Blockers that no amount of waiting clears."""
        profile = self.profile(applicant)
        if profile.blockers:
            return profile.blockers
        potential = self.potential(applicant.node)
        if not potential.holds(profile):
            return (Blocker.of("exceeds-capacity", facts=smallest_size(applicant.shape)),)
        whole = applicant.shape.grows_to
        if whole and not potential.holds(self.profile(replace(applicant, shape=whole))):
            return (Blocker.of("exceeds-capacity", "growth", facts={"pods": whole.pods}),)
        return ()

    def has_quota_now(self, applicant: Applicant) -> bool:
        """Whether any choice of flavors fits what is free. Kueue's own choice may still miss it."""
        return self.available(applicant.node).holds(self.profile(applicant))


def _layout_of(queue: ClusterQueue) -> bytes:
    """A key that is equal for queues with the same resources and flavors, whatever their quotas."""
    groups = queue.spec.resource_groups
    return msgspec.msgpack.encode(
        [(group.covered_resources, [flavor.name for flavor in group.flavors]) for group in groups]
    )


def _keys_of(queue: ClusterQueue) -> tuple[Key, ...]:
    """Every flavor and resource that the queue covers."""
    return tuple(
        (flavor.name, resource)
        for group in queue.spec.resource_groups
        for flavor in group.flavors
        for resource in group.covered_resources
    )


def smallest_size(shape: Shape) -> dict[str, Any]:
    """A blocker's facts about a job that may start with fewer pods, or whose pods' requests need explaining."""
    return dict(shape.size_facts)


class _Matched(NamedTuple):
    """A need, with why it cannot use each flavor of its resource group, or None where it can."""

    need: Need
    mismatches: dict[str, Mismatch | None]

    @property
    def usable(self) -> list[str]:
        return [flavor for flavor, mismatch in self.mismatches.items() if not mismatch]


def _profile(assigner: Assigner) -> Profile:
    """Works out which flavors a request can use, what it takes from each, and what rules it out for good."""
    demands = assigner.applicant.shape.demands
    smallest = assigner.needs([demand.min_count for demand in demands])
    matches = [_match(assigner, need) for need in assigner.needs([demand.count for demand in demands])]
    choices = [Choice(least.amounts, matched.usable) for least, matched in zip(smallest, matches, strict=True)]
    blockers = _request_faults(assigner)
    if flavor_fault := _no_matching_flavor(matches) or _torn_between_topologies(assigner, smallest, choices):
        blockers.append(flavor_fault)
    return Profile(_asks(assigner, matches), choices, tuple(blockers))


def _match(assigner: Assigner, need: Need) -> _Matched:
    return _Matched(need, {flavor.name: assigner.mismatch(need, flavor.name) for flavor in need.group.flavors})


def _request_faults(assigner: Assigner) -> list[Blocker]:
    fault = assigner.applicant.shape.fault
    blockers = [Blocker.of("invalid-request", fault["rule"], facts=fault)] if fault else []
    if uncovered := assigner.uncovered():
        is_claimed = set(uncovered) <= set(assigner.applicant.shape.size_facts.get("claimed", ()))
        blockers.append(
            Blocker.of("resource-not-covered", "devices" if is_claimed else "", facts={"resources": uncovered})
        )
    return blockers


def _asks(assigner: Assigner, matches: list[_Matched]) -> tuple[Ask, ...]:
    """For each flavor in the queue's order, what the job would take from it, or why none of its pods can use it."""
    usable: dict[str, Amounts] = {}
    asks: dict[str, Ask] = {}
    for need, mismatches in matches:
        for flavor, mismatch in mismatches.items():
            if mismatch:
                asks.setdefault(flavor, Ask(flavor, need.amounts, mismatch=mismatch.code, detail=mismatch.detail))
            else:
                add_into(usable.setdefault(flavor, {}), need.amounts)
    asks |= {flavor: Ask(flavor, amounts) for flavor, amounts in usable.items()}
    return tuple(asks[flavor] for flavor in assigner.spec.flavor_names if flavor in asks)


def _no_matching_flavor(matches: list[_Matched]) -> Blocker | None:
    """The blocker for the first pod set that can use none of its flavors."""
    for matched in matches:
        if not matched.usable:
            demand, _ = matched.need.members[0]
            flavors = [[flavor, *mismatch] for flavor, mismatch in matched.mismatches.items() if mismatch]
            return Blocker.of("no-matching-flavor", facts={"podSet": demand.name, "flavors": flavors})
    return None


def _torn_between_topologies(assigner: Assigner, needs: list[Need], choices: list[Choice]) -> Blocker | None:
    """The blocker for a pod set that must take a flavor with a topology from each of two resource groups.

    Kueue places a pod set on one flavor's nodes, so refuses it.
    """
    ledger = assigner.ledger
    first_flavor: dict[Demand, str] = {}
    for need, (_, flavors) in zip(needs, choices, strict=True):
        demand, count = need.members[0]
        if not count or not all(ledger.topologies.levels(ledger.flavors[name]) for name in flavors):
            continue
        if demand in first_flavor:
            no_room = NoRoom(first_flavor[demand], demand.name, level="", fitting=0, pods=demand.count, nodes=0)
            facts = no_room._asdict() | {"name": flavors[0]}
            return Blocker.of("topology-no-fit", "two-flavors", facts=facts, action="admin")
        first_flavor[demand] = flavors[0]
    return None


def _within(room: Usage, flavor: str, amounts: Amounts) -> bool:
    """Whether the amounts fit in the room that this flavor has."""
    for name, amount in amounts.items():  # noqa: SIM110 (a loop takes a third of the time, and this is the hottest)
        if amount > room[flavor, name]:
            return False
    return True


def _can_place(choices: Sequence[Choice], room: Usage) -> bool:
    """Whether each choice can be given a flavor, so that they all fit at once."""
    fit_alone = [[flavor for flavor in flavors if _within(room, flavor, amounts)] for amounts, flavors in choices]
    if not all(fit_alone):
        return False
    if len(choices) == 1:
        return True
    if prod(map(len, fit_alone)) >= MAX_COMBINATIONS:
        return True  # too many to disprove, so it is left to the scheduler's model
    return any(_fit_together(choices, flavors, room) for flavors in product(*fit_alone))


def _fit_together(choices: Sequence[Choice], flavors: Sequence[str], room: Usage) -> bool:
    """Whether the choices all fit at once, if each takes the flavor in the same place in `flavors`."""
    usage: Usage = {}
    for (amounts, _), flavor in zip(choices, flavors, strict=True):
        for name, amount in amounts.items():
            usage[flavor, name] = usage.get((flavor, name), 0) + amount
    return all(amount <= room[key] for key, amount in usage.items())
