"""Whether the available nodes could hold a Workload if no other job ran."""

from collections.abc import Hashable, Sequence
from itertools import islice, product

from integrations.kueue import labels
from integrations.kueue.api import ClusterQueue, Workload
from integrations.kueue.model.assignment import Assigner, Assignment, Need, Trial
from integrations.kueue.model.fit import Fits
from integrations.kueue.model.ledger import Applicant, Ledger
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.multikueue.dispatching import MultiKueue
from integrations.kueue.packing.demands import pods_of_assignment
from integrations.packing.space import AlikePods, NodeSpace

MAX_COMBINATIONS = 256  # of flavors, for one Workload


class EmptyNodes:
    def __init__(self, ledger: Ledger, emptied: NodeSpace) -> None:
        self._ledger = ledger
        self._emptied = emptied
        self._fits = Fits(ledger)
        multikueue = MultiKueue(ledger.state)
        # For each queue that admits to this cluster's nodes, its flavors whose nodes a ProvisioningRequest would bring.
        self._provisioned = {
            name: self._provisioned_flavors(queue)
            for name in ledger.forest.queues.keys() - ledger.faults.keys()
            if (queue := ledger.state.cluster_queue(name)) and not multikueue.delegates(queue)
        }
        self._answers: dict[Hashable, bool | None] = {}

    def _provisioned_flavors(self, queue: ClusterQueue) -> frozenset[str]:
        rules = (rule for rule in queue.spec.checks if self._ledger.check_controller(rule.name) == labels.PROVISIONING)
        return frozenset(flavor for rule in rules for flavor in rule.on_flavors or queue.spec.flavor_names)

    def hold(self, groups: list[PodSetGroup], pods: list[AlikePods]) -> bool:
        """Whether these pods fit, and those of them that are in `groups` do so in their topologies."""
        vacated = self._ledger.topologies.vacated
        if groups and not Placer(vacated, groups).has_room(vacated.unoccupied):
            return False
        return self._emptied.plan(pods) is not None

    def could_start(self, workload: Workload) -> bool | None:
        """At its smallest size, on any flavors that have the quota. None where today's nodes do not decide that."""
        state = self._ledger.state
        queue = state.cluster_queue(state.queue_name_of(workload))
        if queue is None or queue.metadata.name not in self._provisioned:
            return None
        applicant = self._ledger.applicant(workload, queue)
        profile = self._fits.profile(applicant)
        potential = self._fits.potential(applicant.node).amounts
        options = tuple(
            tuple(name for name in flavors if all(amount <= potential[name, each] for each, amount in amounts.items()))
            for amounts, flavors in profile.choices
        )
        provisioned = self._provisioned[queue.metadata.name]
        if profile.blockers or not all(options) or not all(map(provisioned.isdisjoint, options)):
            return None
        key = (profile, options)  # which most queues share
        if key not in self._answers:
            self._answers[key] = self._fits_on_any(applicant, options)
        return self._answers[key]

    def _fits_on_any(self, applicant: Applicant, options: Sequence[Sequence[str]]) -> bool | None:
        """`options` has the flavors that each of the applicant's needs could get. None if there are too many to try."""
        assigner = Assigner(self._ledger, applicant)
        counts = tuple(demand.min_count for demand in applicant.shape.demands)
        needs = assigner.needs(counts)
        combinations = product(*options)
        for flavors in islice(combinations, MAX_COMBINATIONS):
            pairs = zip(needs, flavors, strict=True)
            chosen = [Need(need.members, need.group, need.amounts, chosen=Trial(flavor)) for need, flavor in pairs]
            assignment = Assignment(counts, chosen)
            if self.hold(assigner.groups_to_place(assignment), pods_of_assignment(self._ledger, applicant, assignment)):
                return True
        return None if next(combinations, None) else False
