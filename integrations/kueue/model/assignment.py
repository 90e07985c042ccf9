"""Flavor assignment: for each pod set in turn, one flavor from each resource group that it needs.

This follows Kueue's `flavorassigner` package.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

from integrations.cluster.quantity import Amounts, add_into
from integrations.kueue.api import ResourceFlavor, ResourceGroup
from integrations.kueue.model.fair_preemption import FairSearch
from integrations.kueue.model.fungibility import NO_FIT, GranularMode, Mode, ends_scan, fitting_at, ranking
from integrations.kueue.model.ledger import Applicant, Holder, Ledger
from integrations.kueue.model.matching import Mismatch, implies_topology, mismatch
from integrations.kueue.model.occupancy import Occupancy
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.model.preemption import ClassicalSearch
from integrations.kueue.model.quota import Key, Usage
from integrations.kueue.model.requests import Demand, Member
from integrations.kueue.model.topology import NoRoom, Placement
from integrations.kueue.releases import Trait


@dataclass
class Trial:
    """The result of trying one flavor for one `Need`."""

    flavor: str
    worst: GranularMode = NO_FIT  # that of its worst resource
    resources: dict[str, GranularMode] = field(default_factory=dict)
    mismatch: Mismatch | None = None


@dataclass
class Need:
    """What a pod set, or a group of pod sets that are placed together, asks of one resource group."""

    members: list[Member]  # the needs of one group of pod sets share this very list
    group: ResourceGroup
    amounts: Amounts
    trials: list[Trial] = field(default_factory=list)
    chosen: Trial | None = None
    resume_at: int = 0  # the index of the flavor at which Kueue's next attempt starts; 0 once the list has ended

    @property
    def first_demand(self) -> Demand:
        return self.members[0].demand

    @property
    def resumed(self) -> bool:
        """Whether flavors were tried, but not from the start of the list."""
        return bool(self.trials) and self.trials[0].flavor != self.group.flavors[0].name

    @property
    def may_not_resume(self) -> bool:
        """Whether Kueue might never get to the flavors that were tried here.

        It notes where to resume under the first pod set's resources, and may look under another's.
        """
        return self.resumed and not self.amounts.keys() <= {*self.first_demand.per_pod, "pods"}


@dataclass
class Assignment:
    """The flavors chosen for a whole Workload, and what it would take to get their quota."""

    counts: tuple[int, ...]  # of pods, for each pod set
    needs: list[Need] = field(default_factory=list)
    usage: Usage = field(default_factory=dict)
    mode: Mode = Mode.NO_FIT  # NO_FIT, PREEMPT or FIT
    short: set[Key] = field(default_factory=set)  # what preemption would have to free
    no_room: NoRoom | None = None
    placement: Placement = field(default_factory=dict)

    # These are first asked for once it is complete, and a remembered assignment is asked many times.

    @cached_property
    def fits(self) -> bool:
        return self.mode is Mode.FIT and not self.short

    @cached_property
    def next_starts(self) -> tuple[int, ...]:
        starts = tuple(need.resume_at for need in self.needs)
        return starts if any(starts) else ()

    @cached_property
    def level(self) -> int:
        """The furthest up the cohort tree that any resource is borrowed; 0 if none is."""
        level = 0
        for need in self.needs:
            if need.chosen:
                for granular in need.chosen.resources.values():
                    level = max(level, granular.level)
        return level

    def flavors_of(self, demand: Demand) -> dict[str, str]:
        """The flavor chosen for each resource of one pod set."""
        flavors = {}
        for need in self.needs:
            if need.chosen and any(member.demand is demand for member in need.members):
                for resource in need.amounts:
                    if resource in demand.per_pod or resource == "pods":
                        flavors[resource] = need.chosen.flavor
        return flavors


class Assigner:
    """Chooses flavors for one Workload. It remembers its answers, so is good only until the ledger changes.

    With `preempting` off, only what is free now counts, which needs no search for victims.
    """

    def __init__(self, ledger: Ledger, applicant: Applicant, *, preempting: bool = True) -> None:
        self.ledger = ledger
        self.applicant = applicant
        self.preempting = preempting
        self.settings = ledger.settings
        self.spec = applicant.queue.spec
        self.node = applicant.node
        self._victims_for_one: dict[tuple[Key, int], list[Holder]] = {}
        self._searched: dict[tuple[Key, int], GranularMode] = {}

    def uncovered(self) -> list[str]:
        """Requested resources for which the queue has no quota at all."""
        if self.settings.ignores_undeclared:
            return []
        zero_is_fine = self.settings.has(Trait.IGNORES_ZERO_UNCOVERED)
        total = self.applicant.shape.total
        covered = {name for group in self.spec.resource_groups for name in group.covered_resources}
        return sorted(name for name, amount in total.items() if name not in covered and (amount or not zero_is_fine))

    def needs(self, counts: Sequence[int]) -> list[Need]:
        """Divide the Workload's request by pod set and resource group, given each pod set's number of pods."""
        needs = []
        for members in self._grouped(counts):
            total: Amounts = {}
            for demand, count in members:
                add_into(total, {**demand.per_pod, "pods": 1}, count)
            for group in self.spec.resource_groups:
                amounts = {name: total[name] for name in group.covered_resources if name in total}
                if amounts:
                    needs.append(Need(members, group, amounts))
        return needs

    def _grouped(self, counts: Sequence[int]) -> Collection[list[Member]]:
        """Put together the pod sets that have the same group name. Any other is a group by itself."""
        has_groups = self.settings.has(Trait.POD_SET_GROUPS)
        groups: dict[str | int, list[Member]] = {}
        for index, (demand, count) in enumerate(zip(self.applicant.shape.demands, counts, strict=True)):
            name = demand.topology.pod_set_group_name if has_groups else ""
            groups.setdefault(name or index, []).append(Member(demand, count))
        return groups.values()

    def mismatch(self, need: Need, flavor: str) -> Mismatch | None:
        """Why one of the pod sets may not use the flavor at all, if so."""
        for member in need.members:
            if reason := mismatch(self.ledger, self.applicant.queue, need.group, flavor, member.demand):
                return reason
        return None

    def assign(self, counts: Sequence[int], starts: Sequence[int] = ()) -> Assignment:
        """Choose a flavor for each need (Kueue's `assignFlavors`). `starts` has the index of each one's first flavor.

        There is no backtracking: a later pod set gets what the earlier ones leave.
        """
        assignment = self._assign_quota(counts, starts)
        if assignment.mode is not Mode.NO_FIT:
            self._check_topology(assignment)
        return assignment

    def _assign_quota(self, counts: Sequence[int], starts: Sequence[int]) -> Assignment:
        assignment = Assignment(tuple(counts), self.needs(counts))
        if self.uncovered():
            return assignment
        chosen = []
        for index, need in enumerate(assignment.needs):
            start = starts[index] if index < len(starts) else 0
            self._choose_flavor(need, assignment.usage, start)
            if need.chosen is None:
                _forget_progress(assignment.needs, need.members)
                return assignment
            chosen.append(need.chosen)
            for resource, amount in need.amounts.items():
                key = need.chosen.flavor, resource
                assignment.usage[key] = assignment.usage.get(key, 0) + amount
        assignment.short = _not_fitting(chosen)
        # Ranked by level first, a flavor can pass as fitting although one of its resources does not.
        assignment.mode = Mode.FIT if all(trial.worst.mode is Mode.FIT for trial in chosen) else Mode.PREEMPT
        return assignment

    def _choose_flavor(self, need: Need, earlier_usage: Usage, start: int) -> None:
        """Try flavors in order until one is good enough, or else take the best (Kueue's `findFlavorForPodSets`)."""
        names = [flavor.name for flavor in need.group.flavors]
        rank = ranking(self.settings, self.spec.flavor_fungibility)
        for index in range(start, len(names)):
            trial = Trial(names[index], mismatch=self.mismatch(need, names[index]))
            need.trials.append(trial)
            if trial.mismatch:
                continue
            for resource, amount in need.amounts.items():
                key = trial.flavor, resource
                trial.resources[resource] = self._fit_quota(key, amount + earlier_usage.get(key, 0))
            trial.worst = min(trial.resources.values(), key=rank)
            if ends_scan(self.settings, self.spec.flavor_fungibility, trial.worst):
                need.chosen = trial
                need.resume_at = (index + 1) % len(names) if self.settings.gate("FlavorFungibility") else 0
                return
            best_so_far = need.chosen.worst if need.chosen else NO_FIT
            if rank(trial.worst) > rank(best_so_far):
                need.chosen = trial

    def _fit_quota(self, key: Key, amount: int) -> GranularMode:
        """What it would take to get this much of one flavor's resource (Kueue's `fitsResourceQuota`)."""
        if not amount or amount <= self.node.balance(key):
            return fitting_at(self._borrowing_level(key, amount))
        if not (self.preempting and amount <= self.node.potential(key) and self._may_preempt(key, amount)):
            return NO_FIT
        if (key, amount) not in self._searched:
            self._searched[key, amount] = self._simulate_preemption(key, amount)
        return self._searched[key, amount]

    def _may_preempt(self, key: Key, amount: int) -> bool:
        """Whether the queue's policy allows a search for victims for this much, which may be above its own quota."""
        policy = self.spec.preemption
        if amount <= self.node.nominal.get(key, 0) or policy.while_borrowing:
            return True
        if self.settings.fair_strategies and policy.reclaim_within_cohort != "Never":
            return True
        with_room = self.node.lowest_with_room(key, amount)
        room_below_root = with_room is not None and with_room.parent is not None
        return room_below_root and self.settings.has(Trait.BRANCH_RECLAIM)

    def _simulate_preemption(self, key: Key, amount: int) -> GranularMode:
        """Look for victims for one resource alone, as Kueue's preemption oracle does."""
        victims = self._victims_for_one[key, amount] = self.victims({key: amount}, [key])
        if not victims:
            mode = Mode.NO_VICTIMS if self.settings.has(Trait.NO_VICTIMS_MODE) else Mode.PREEMPT
            return GranularMode(mode, self._borrowing_level(key, amount))
        mode = Mode.PREEMPT if any(victim.node is self.node for victim in victims) else Mode.RECLAIM
        with self.ledger.without(victims if self.settings.has(Trait.RANKS_BORROWING) else []):
            return GranularMode(mode, self._borrowing_level(key, amount))

    def _borrowing_level(self, key: Key, amount: int) -> int:
        """How far the amount is borrowed. Older releases know only whether it is."""
        level = self.node.borrowing_level(key, amount)
        return level if level <= 1 or self.settings.has(Trait.BORROWING_LEVELS) else 1

    def victims(self, usage: Usage, short: Collection[Key], assignment: Assignment | None = None) -> list[Holder]:
        """Whom Kueue would evict for `usage` to fit (its `GetTargets`). With an assignment, nodes must fit too."""
        groups = self.groups_to_place(assignment) if assignment else []
        if assignment and not groups and (known := self._victims_already_found(usage, short)) is not None:
            return known
        fits_nodes = partial(Placer(self.ledger.topologies, groups).has_room, self.ledger.occupancy) if groups else None
        search = FairSearch if self.settings.fair_strategies else ClassicalSearch
        return search(self.ledger, self.applicant, usage, short, fits_nodes).victims()

    def _victims_already_found(self, usage: Usage, short: Collection[Key]) -> list[Holder] | None:
        """Those for the only resource that is short, if the others are free within the queue's own quota."""
        if len(short) != 1 or self.settings.fair_strategies or self.node.parent not in (None, self.node.root):
            return None
        [lacking] = short
        for key, amount in usage.items():
            if key != lacking and (self.node.over_quota(key, amount) or amount > self.node.balance(key)):
                return None
        return self._victims_for_one.get((lacking, usage.get(lacking, 0)))

    def _check_topology(self, assignment: Assignment) -> None:
        """Find nodes for the assignment, and lower its mode if there are none.

        Nodes are tried last, and only those of the chosen flavors.
        """
        groups = self.groups_to_place(assignment)
        if not groups:
            return
        placer = Placer(self.ledger.topologies, groups)
        if assignment.mode is Mode.FIT:
            placed_now = placer.place(self.ledger.occupancy)
            if not isinstance(placed_now, NoRoom):
                assignment.placement = placed_now
                return
            assignment.no_room = placed_now
        unoccupied = self.ledger.topologies.unoccupied
        if placer.has_room(unoccupied):
            assignment.mode = Mode.PREEMPT
            assignment.short |= _quota_of(groups, assignment)
            return
        assignment.mode = Mode.NO_FIT
        if not assignment.no_room and isinstance(placed_alone := placer.place(unoccupied), NoRoom):
            assignment.no_room = placed_alone

    def has_its_nodes(self, assignment: Assignment) -> bool:
        """Whether the very domains that an assignment was given still have room for it."""
        for group in self.groups_to_place(assignment):
            vacancies = self.ledger.occupancy.vacancies(self.ledger.topologies.tree(group.flavor))
            for leaf_id, amounts in assignment.placement.items():
                for free in map(vacancies.free_in, vacancies.tree.leaves_by_id.get(leaf_id, ())):
                    if any(amount > free.get(resource, 0) for resource, amount in amounts.items()):
                        return False
        return True

    def placed_again(self, assignment: Assignment) -> Assignment:
        """The same flavors, with the nodes that they have now, or else with a lower mode."""
        again = replace(assignment, short=set(assignment.short), placement={})
        self._check_topology(again)
        return again

    def place(self, assignment: Assignment, occupancy: Occupancy) -> Placement | None:
        """The nodes that an assignment would get. Empty if it needs none, and None if there is no room."""
        groups = self.groups_to_place(assignment)
        placed = Placer(self.ledger.topologies, groups).place(occupancy) if groups else {}
        return None if isinstance(placed, NoRoom) else placed

    def fits_vacated_nodes(self, assignment: Assignment) -> bool:
        """Whether the pods would find nodes if no pod at all ran on them, Kueue's or not."""
        vacated = self.ledger.topologies.vacated
        return Placer(vacated, self.groups_to_place(assignment)).has_room(vacated.unoccupied)

    def groups_to_place(self, assignment: Assignment) -> list[PodSetGroup]:
        """The pod sets for which Kueue finds nodes now, each with the first of its flavors that has a topology."""
        groups: dict[int, PodSetGroup] = {}
        for need in assignment.needs:
            if need.chosen is None:
                continue
            flavor = self.ledger.flavors[need.chosen.flavor]
            if self.ledger.topologies.levels(flavor) and not self._delays_placement(flavor) and self._wants_nodes(need):
                groups.setdefault(id(need.members), PodSetGroup(flavor, need.members))
        return list(groups.values())

    def _wants_nodes(self, need: Need) -> bool:
        has_topology = need.first_demand.topology.explicit or implies_topology(self.ledger, self.applicant.queue)
        return has_topology and any(member.pods for member in need.members)

    def _delays_placement(self, flavor: ResourceFlavor) -> bool:
        """Whether the flavor is behind a provisioning or MultiKueue check, where placement comes after quota."""
        return any(
            self.ledger.check_controller(rule.name).endswith(("/provisioning-request", "/multikueue"))
            for rule in self.spec.checks
            if not rule.on_flavors or flavor.metadata.name in rule.on_flavors
        )


def _forget_progress(needs: list[Need], members: list[Member]) -> None:
    """Pod sets that find no flavor in one resource group start from the first again in all of them."""
    for need in needs:
        if need.members is members:
            need.resume_at = 0


def _not_fitting(trials: list[Trial]) -> set[Key]:
    """The flavors and resources in these trials that do not fit without preemption."""
    return {
        (trial.flavor, resource)
        for trial in trials
        for resource, granular in trial.resources.items()
        if granular.mode is not Mode.FIT
    }


def _quota_of(groups: list[PodSetGroup], assignment: Assignment) -> set[Key]:
    """Every flavor and resource that these pod sets were assigned."""
    keys: set[Key] = set()
    for need in assignment.needs:
        if need.chosen and any(need.members is group.members for group in groups):
            keys.update((need.chosen.flavor, resource) for resource in need.amounts)
    return keys
