"""What holds of every simulation, on random set-ups with limits, deep trees, fair sharing and racks of nodes."""

from collections import Counter, defaultdict
from functools import cache
from random import Random

import pytest

from integrations.kueue import api
from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.ledger import Ledger
from integrations.kueue.model.prospects import Prospects
from integrations.kueue.model.quota import Forest
from integrations.kueue.model.remembered import RememberingAssigner
from integrations.kueue.simulation.records import TraceJob
from integrations.kueue.simulation.simulator import Simulator
from tests.clusters import state_of
from tests.kueue.tangles import tangle

SEEDS = (1, 2, 3, 5, 18, 108)  # the last three turn on the order of a deep tree's heads, and on scans of flavors


@cache
def case(seed):
    """A set-up, and its jobs spread over an hour. A few never end, give up, or do not return once preempted."""
    random = Random(seed)
    state = state_of(tangle(seed))
    jobs = []
    for workload in state.snapshot.items(api.WORKLOADS):
        submitted = random.randrange(360) * 10
        job = TraceJob(
            namespace=workload.metadata.namespace,
            name=workload.metadata.name,
            local_queue=workload.spec.queue_name,
            submitted=submitted,
            seconds=None if random.random() < 0.03 else random.randrange(1, 200) * 10,
            pod_sets=workload.spec.pod_sets,
            priority=workload.spec.priority,
            gives_up_at=submitted + 600 if random.random() < 0.1 else None,
            returns=random.random() < 0.9,
        )
        jobs.append(job)
    return state, jobs


@cache
def simulated(seed):
    state, jobs = case(seed)
    return Simulator(state).run(jobs)


def drawn_from_parent(node, used, key):
    """What a queue or cohort owns with all below it, and how much it uses. Fails if that is past a limit."""
    owned = node.nominal.get(key, 0)
    usage = used[node.name][key] if not node.is_cohort else 0
    for child in node.children:
        lent, taken = drawn_from_parent(child, used, key)
        owned += lent
        usage += taken
    most_borrowed = node.borrowing_limit.get(key) if node.parent else 0
    assert most_borrowed is None or usage <= owned + most_borrowed, (node.name, key)
    kept = max(0, owned - node.lending_limit.get(key, owned))
    return owned - kept, max(0, usage - kept)


@pytest.mark.parametrize("seed", SEEDS)
def test_no_queue_or_cohort_ever_exceeds_its_limits(seed):
    state, _ = case(seed)
    root = Forest(state.snapshot.items(api.CLUSTER_QUEUES), state.snapshot.items(api.COHORTS)).cohorts["root"]
    attempts = [attempt for course in simulated(seed).courses for attempt in course.attempts]
    assert attempts
    for time in {attempt.start for attempt in attempts}:
        used = defaultdict(Counter)
        for attempt in attempts:
            if attempt.start <= time and (attempt.end is None or time < attempt.end):
                used[attempt.queue].update(attempt.usage)
        for key in {key for usage in used.values() for key in usage}:
            drawn_from_parent(root, used, key)


def test_no_node_is_given_more_than_it_has(monkeypatch):
    enter = Ledger.enter
    free = []

    def enter_and_measure(ledger, holder):
        enter(ledger, holder)
        if holder.placement:
            tree = ledger.topologies.tree(ledger.flavors["racked"])
            free.extend(min(ledger.occupancy.vacancies(tree).free_in(leaf).values()) for leaf in tree.leaves)

    monkeypatch.setattr(Ledger, "enter", enter_and_measure)
    for state, jobs in map(case, SEEDS):
        Simulator(state).run(jobs)
    assert min(free) == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_every_job_is_finished_running_waiting_or_given_up(seed):
    _, jobs = case(seed)
    for job, course in zip(jobs, simulated(seed).courses, strict=True):
        *interrupted, last = course.attempts or [None]
        is_running = last is not None and last.end is None
        states = [course.finished is not None, is_running, bool(course.blockers), course.gave_up is not None]
        assert states.count(True) == 1
        assert all(attempt.preempted_by is not None for attempt in interrupted)
        times = [job.submitted, *(time for each in course.attempts for time in (each.start, each.end) if time)]
        assert times == sorted(times)
        if course.finished is not None:
            assert course.finished == last.start + job.seconds
        assert not is_running or job.seconds is None


def test_the_cases_are_contended():
    courses = [course for seed in SEEDS for course in simulated(seed).courses]
    assert sum(course.preemptions for course in courses) > 10
    assert sum(bool(course.blockers) for course in courses) > 10


def test_jobs_that_would_preempt_each_other_for_ever_are_reported_and_the_run_goes_on():
    result = simulated(27)
    first = result.loops[0]
    assert len(first.jobs) >= 2
    assert result.ended > first.at


@pytest.mark.parametrize("seed", SEEDS)
def test_the_same_input_gives_the_same_output_whatever_the_simulator_has_run(seed):
    state, jobs = case(seed)
    simulator = Simulator(state)
    simulator.run(jobs[::2])
    assert simulator.run(jobs) == simulated(seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_trying_every_head_afresh_changes_nothing(seed, monkeypatch):
    state, jobs = case(seed)
    expected = simulated(seed)
    monkeypatch.setattr(Prospects, "could_start", lambda *_: True)
    monkeypatch.setattr(RememberingAssigner, "assign", Assigner.assign)
    assert Simulator(state).run(jobs) == expected
