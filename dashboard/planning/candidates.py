"""The changes that advice tries. They are only guesses: a replay decides."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain, zip_longest

from dashboard.planning.pressure import Pressure
from integrations.kueue import api
from integrations.kueue.planning.policies import policy_of
from integrations.kueue.planning.steps import (
    AddQuota,
    MoveQuota,
    SetCohort,
    SetFairSharing,
    SetLimit,
    SetPolicy,
    Step,
)
from integrations.kueue.state import State
from integrations.units import unit_of

_POINTS = 4  # on a curve. Each has twice as much as the one before
_MOST_PLACES = 6  # queues and flavors for which moves are sought
_MOST_DONORS = 2


def purchases(pressure: Pressure, flavor: str) -> list[list[AddQuota]]:
    """Ever more of a flavor, in whole nodes: from about a tenth of its quota to about as much again."""
    resource = pressure.resources[flavor]
    least = pressure.node_size(flavor)
    while least * 2 <= pressure.totals[flavor][resource] / 8:
        least *= 2
    portion = max(pressure.node_size(flavor), least // 8)
    options = []
    for point in range(_POINTS):
        shares = _shared_out(least * 2**point // portion, pressure.waited[flavor])
        options.append([AddQuota(queue, flavor, resource, count * portion) for queue, count in shares.items()])
    return options


def _shared_out(portions: int, waited: Counter[str]) -> Counter[str]:
    """Gives each portion to the queue that has waited most for each that it would then have."""
    shares: Counter[str] = Counter()
    for _ in range(portions):
        shares[max(sorted(waited), key=lambda queue: waited[queue] / (shares[queue] + 1))] += 1
    return shares


def moves(pressure: Pressure) -> list[Step]:
    """Changes that add no quota. Each queue's likeliest comes before any queue's second."""
    places = pressure.pressed_places()[:_MOST_PLACES]
    in_turns = chain.from_iterable(zip_longest(*(_moves_for(pressure, *place) for place in places)))
    steps = [step for step in in_turns if step is not None]
    state = pressure.state
    shares_quota = any(_spec(state, queue).parent_cohort for queue, _ in places)
    if shares_quota and state.install.config_document and not state.settings.fair_strategies:
        steps.insert(len(places), SetFairSharing(on=True))
    return list(dict.fromkeys(steps))


def _moves_for(pressure: Pressure, queue: str, flavor: str) -> Iterator[Step]:
    state = pressure.state
    spec = _spec(state, queue)
    entry = pressure.entries[queue][flavor]
    others = [other for other in pressure.queues_with(flavor) if other != queue and pressure.idle(other, flavor) > 0]
    donors = sorted(others, key=lambda other: -pressure.idle(other, flavor))
    if entry.borrowing_limit is not None:
        yield SetLimit(queue, flavor, entry.resource, "borrowingLimit", None)
    if spec.strict:
        yield SetPolicy(queue, "queueingStrategy", "BestEffortFIFO")
    for donor in donors[:_MOST_DONORS]:
        if amount := _to_spare(pressure, donor, flavor):
            yield MoveQuota(queue, flavor, entry.resource, amount, donor)
    if not spec.parent_cohort:
        cohorts = filter(None, (_spec(state, donor).parent_cohort for donor in donors))
        if cohort := next(cohorts, ""):
            yield SetCohort(queue, cohort)
        return
    stingy = [donor for donor in donors if pressure.entries[donor][flavor].lending_limit is not None]
    for donor in stingy[:_MOST_DONORS]:
        yield SetLimit(donor, flavor, entry.resource, "lendingLimit", None)
    if policy_of(spec, "reclaimWithinCohort") != "Any":
        yield SetPolicy(queue, "reclaimWithinCohort", "Any")


def _to_spare(pressure: Pressure, donor: str, flavor: str) -> int:
    """About half of what a queue left idle: in whole nodes, or if that is less than one, in whole units."""
    half = pressure.idle(donor, flavor) / 2
    _, unit_size = unit_of(pressure.resources[flavor])
    node_size = pressure.node_size(flavor)
    size = node_size if half >= node_size * 0.75 else unit_size
    return round(half / size) * size


def _spec(state: State, queue: str) -> api.ClusterQueueSpec:
    return state.snapshot.source(api.CLUSTER_QUEUES).items[queue].spec
