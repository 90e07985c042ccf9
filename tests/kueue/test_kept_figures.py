"""The model keeps counts and rankings from one question to the next. They must be what it would work out afresh."""

from random import Random

import pytest
from msgspec.structs import replace

from integrations.cluster.pod_room import pods_that_fit
from integrations.kueue import api
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.placement import Placer, PodSetGroup
from integrations.kueue.model.requests import Member
from integrations.kueue.model.scheduler import all_victims, as_holder, decide
from integrations.kueue.model.topology import NoRoom
from tests.clusters import GPU, state_of
from tests.kueue.tangles import tangle

SEEDS = range(12)


def applicant_in(ledger, workload):
    return ledger.applicant(workload, ledger.state.cluster_queue(ledger.state.queue_name_of(workload)))


def churning(ledger):
    """Gives each Workload in turn, and then admits it if it fits, or evicts its victims."""
    for workload in ledger.state.snapshot.items(api.WORKLOADS):
        yield workload
        applicant = applicant_in(ledger, workload)
        for victim in decide(ledger, applicant).victims:
            ledger.leave(victim)
        decision = decide(ledger, applicant)
        if decision.admitted:
            ledger.enter(as_holder(ledger, decision))


def afresh(ledger):
    """A ledger with the same holders, which has never been asked anything."""
    copy = Ledger(ledger.state)
    for name, holders in ledger.holders.items():
        for holder in holders:
            copy.enter(replace(holder, node=copy.forest.queues[name]))
    return copy


def outcome(ledger, workload):
    decision = decide(ledger, applicant_in(ledger, workload))
    victims = [victim.workload.metadata.name for victim in all_victims(ledger, decision)]
    return decision.admitted, victims, decision.assignment.placement, decision.assignment.no_room


def racked_ledgers():
    ledgers = [Ledger(state_of(tangle(seed))) for seed in SEEDS]
    return [ledger for ledger in ledgers if "racked" in ledger.flavors]


def test_a_ledger_that_has_been_used_decides_as_a_new_one_does():
    with_victims = 0
    for seed in SEEDS:
        ledger = Ledger(state_of(tangle(seed)))
        for workload in churning(ledger):
            kept = outcome(ledger, workload)
            assert kept == outcome(afresh(ledger), workload), (seed, workload.metadata.name)
            with_victims += bool(kept[1])
    assert with_victims > 20


def test_each_domain_counts_the_pods_that_fit_on_its_nodes():
    random = Random(0)
    for ledger in racked_ledgers():
        tree = ledger.topologies.tree(ledger.flavors["racked"])
        vacancies = ledger.occupancy.vacancies(tree)
        for _ in churning(ledger):
            request = {GPU: random.randint(0, 2), "cpu": random.randint(0, 5000)}
            closed = frozenset(random.choice(([], [0])))
            counts = vacancies.counts(request, closed)
            fitting = [
                pods_that_fit(vacancies.free_in(leaf), request) * (leaf.index not in closed) for leaf in tree.leaves
            ]
            for depth, domains in enumerate(tree.domains):
                expected = [sum(fitting[domain.first_leaf : domain.end_leaf]) for domain in domains]
                assert [counts.of(domain) for domain in domains] == expected
                assert counts.most(depth) == max(expected)


@pytest.mark.parametrize("together", [True, False], ids=["as leader and workers", "as groups of their own"])
def test_the_quick_test_for_room_agrees_with_placing_the_pods(together):
    answers = set()
    for ledger in racked_ledgers():
        flavor = ledger.flavors["racked"]
        levels = set(ledger.topologies.levels(flavor))
        for workload in churning(ledger):
            demands = ledger.requests.shape(workload).demands
            if not all(levels.issuperset(demand.topology.named_levels) for demand in demands):
                continue
            members = [Member(demand, demand.count) for demand in demands]
            groups = [PodSetGroup(flavor, group) for group in ([members] if together else [[each] for each in members])]
            placer = Placer(ledger.topologies, groups)
            is_placed = not isinstance(placer.place(ledger.occupancy), NoRoom)
            assert placer.has_room(ledger.occupancy) == is_placed
            answers.add(is_placed)
    assert answers == {True, False}
