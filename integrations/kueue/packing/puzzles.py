"""A Workload that has quota and finds no place in a topology, as a puzzle for the search."""

from collections.abc import Collection, Iterator

from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.model.scheduler import MAX_ATTEMPTS
from integrations.kueue.model.topology import NoRoom, Placement
from integrations.packing.layout import Gang
from integrations.packing.search import Puzzle


def failing_placements(ledger: Ledger, applicant: Applicant) -> Iterator[tuple[list[PodSetGroup], NoRoom]]:
    """Each of Kueue's attempts that finds quota but no nodes, at the smallest size with which the job may start."""
    assigner = Assigner(ledger, applicant, preempting=False)
    counts = [demand.min_count for demand in applicant.shape.demands]
    starts: tuple[int, ...] = ()
    for _ in range(MAX_ATTEMPTS):
        assignment = assigner.assign(counts, starts)
        if assignment.no_room:
            yield assigner.groups_to_place(assignment), assignment.no_room
        starts = assignment.next_starts
        if not starts:
            return


def topology_puzzle(
    ledger: Ledger, groups: list[PodSetGroup], no_room: NoRoom, held: dict[Gang, Placement]
) -> Puzzle[Gang]:
    """The puzzle of the pod set that found no room. `held` is what each gang takes from any topology."""
    group = next(group for group in groups if any(member.demand.name == no_room.pod_set for member in group.members))
    demand = next(member.demand for member in group.members if member.demand.name == no_room.pod_set)
    tree = ledger.topologies.tree(group.flavor)
    closed = ledger.topologies.openings(tree, demand.spec).closed
    vacancies = ledger.occupancy.vacancies(tree)
    depth = tree.levels.index(no_room.level) + 1 if no_room.level else 0
    areas = [
        [leaf.leaf_id for leaf in tree.leaves[domain.first_leaf : domain.end_leaf] if leaf.index not in closed]
        for domain in tree.domains[depth]
    ]
    usable = {leaf_id for each in groups for leaf_id in ledger.topologies.tree(each.flavor).leaves_by_id}
    placer = Placer(ledger.topologies, groups)

    def fits_without(gangs: Collection[Gang]) -> bool:
        for gang in gangs:
            ledger.occupancy.use(held[gang], -1)
        fits = placer.has_room(ledger.occupancy)
        for gang in gangs:
            ledger.occupancy.use(held[gang])
        return fits

    return Puzzle(
        request=demand.on_node,
        pods=no_room.pods,
        free={leaf.leaf_id: vacancies.free_in(leaf) for leaf in tree.leaves if leaf.index not in closed},
        areas=areas,
        held={gang: placement for gang, placement in held.items() if not usable.isdisjoint(placement)},
        fits_without=fits_without,
        is_plain=len(groups) == 1 and len(group.members) == 1 and not demand.topology.slices,
        reaches_beyond_area=len(groups) > 1,
    )
