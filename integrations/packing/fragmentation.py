"""A job for which enough is free, but not together: the figures, and the fewest jobs that are in its way."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack
from typing import Any

from msgspec.structs import replace

from integrations.cluster.objects import NODES, PODS
from integrations.cluster.quantity import Amounts, add_into
from integrations.node_answers import Fragmentation, Obstacle, may_be_fragmented
from integrations.packing.layout import Gang, Layout, Shortage, unchecked_fields
from integrations.packing.search import Puzzle, fewest
from integrations.packing.space import ByNode, bulk, devices_in, total_of
from integrations.report import Job, Ref
from integrations.units import by_importance

MAX_REPLICAS_SPARED = 200  # of more, all are taken to move


def fragmentation(layout: Layout, job: Job) -> Fragmentation | None:
    """None unless the job waits for nodes, and those that it may use have enough free between them."""
    snapshot = layout.snapshot
    if not (may_be_fragmented(job) and snapshot.complete(NODES) and snapshot.complete(PODS)):
        return None
    answers = []
    for shortage in layout.shortages(job):
        if figures := _figures(shortage):
            answers.append(_with_obstacles(figures, layout, shortage, job.ref))
    if not answers:
        return None
    best = min(answers, key=lambda answer: (not answer.obstacles, len(answer.obstacles)))
    return replace(best, cut_short=any(answer.cut_short for answer in answers))


def _figures(shortage: Shortage) -> Fragmentation | None:
    puzzle = shortage.puzzle
    request = {resource: amount for resource, amount in puzzle.request.items() if amount}
    free = {resource: _free_in(puzzle, puzzle.free, resource) for resource in request}
    if not request or any(free[resource] < amount * puzzle.pods for resource, amount in request.items()):
        return None

    def pods_by(resource: str) -> int:
        return sum(max(0, room.get(resource, 0)) // request[resource] for room in puzzle.free.values())

    resource = min(sorted(devices_in(request) or request, key=by_importance), key=pods_by)
    return Fragmentation(
        flavor=shortage.flavor,
        resource=resource,
        free=free[resource],
        most_on_node=max(room.get(resource, 0) for room in puzzle.free.values()),
        per_pod=request[resource],
        pods=puzzle.pods,
        fitting=min(puzzle.pods, max(map(puzzle.fitting, puzzle.areas))),
        level=shortage.level,
        most_in_domain=max(_free_in(puzzle, area, resource) for area in puzzle.areas),
        unchecked=unchecked_fields(group.spec for group in shortage.groups),
    )


def _free_in(puzzle: Puzzle[Gang], places: Collection[Any], resource: str) -> int:
    return sum(max(0, puzzle.free[place].get(resource, 0)) for place in places)


def _with_obstacles(figures: Fragmentation, layout: Layout, shortage: Shortage, waiting: Ref) -> Fragmentation:
    gangs_by_job: defaultdict[Ref, list[Gang]] = defaultdict(list)
    for gang in shortage.puzzle.held:
        if gang.ref != waiting:
            gangs_by_job[gang.ref].append(gang)
    found = fewest(_by_job(shortage.puzzle, gangs_by_job))
    gangs = _needed([gang for ref in found.jobs for gang in gangs_by_job[ref]], len(found.jobs), shortage.puzzle)
    plans = _plans_elsewhere(gangs, layout, shortage)
    obstacles = [_obstacle(ref, {gang: plans[gang] for gang in gangs if gang.ref == ref}) for ref in sorted(found.jobs)]
    return replace(figures, obstacles=tuple(obstacles), cut_short=found.cut_short)


def _by_job(puzzle: Puzzle[Gang], gangs_by_job: dict[Ref, list[Gang]]) -> Puzzle[Ref]:
    """The same puzzle, with all the replicas of a service as one job."""
    held: dict[Ref, dict[Any, Amounts]] = {ref: {} for ref in gangs_by_job}
    for ref, gangs in gangs_by_job.items():
        for gang in gangs:
            for place, amounts in puzzle.held[gang].items():
                add_into(held[ref].setdefault(place, {}), amounts)
    return Puzzle(
        request=puzzle.request,
        pods=puzzle.pods,
        free=puzzle.free,
        areas=puzzle.areas,
        held=held,
        fits_without=lambda refs: puzzle.fits_without([gang for ref in refs for gang in gangs_by_job[ref]]),
        is_plain=puzzle.is_plain,
        reaches_beyond_area=puzzle.reaches_beyond_area,
    )


def _needed(gangs: list[Gang], job_count: int, puzzle: Puzzle[Gang]) -> list[Gang]:
    """Leaves out the replicas that are not in the way, but never a job's last."""
    if len(gangs) == job_count or len(gangs) > MAX_REPLICAS_SPARED:
        return gangs
    for gang in list(gangs):
        others = [other for other in gangs if other is not gang]
        if any(other.ref == gang.ref for other in others) and puzzle.fits_without(others):
            gangs = others
    return gangs


def _plans_elsewhere(gangs: list[Gang], layout: Layout, shortage: Shortage) -> dict[Gang, ByNode | None]:
    """Where each could go once the waiting job has its room, and the larger ones theirs."""
    plans: dict[Gang, ByNode | None] = dict.fromkeys(gangs)
    with layout.without(gangs), ExitStack() as taken:
        room = shortage.plan() if gangs else None
        if room is None:
            return plans
        taken.enter_context(layout.holding(room))
        for gang in sorted(gangs, key=lambda gang: bulk(total_of(gang.usage)), reverse=True):
            plans[gang] = plan = layout.plan_whole(gang)
            taken.enter_context(layout.holding(plan or {}))
    return plans


def _obstacle(ref: Ref, plans: dict[Gang, ByNode | None]) -> Obstacle:
    holds: Amounts = {}
    for gang in plans:
        add_into(holds, total_of(gang.usage))
    can_move = all(plans.values())
    return Obstacle(
        ref=ref,
        pods=holds.pop("pods", 0),
        holds=holds,
        nodes=tuple(sorted({node for gang in plans for node in gang.usage})),
        to=tuple(sorted({node for plan in plans.values() for node in plan or ()})) if can_move else (),
        unchecked=unchecked_fields(pod.spec for gang in plans for pod in gang.pods) if can_move else (),
    )
