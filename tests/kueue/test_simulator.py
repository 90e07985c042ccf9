"""The simulator's clock, and the rules that only show over time."""

import msgspec
import pytest

from dashboard.demo.jobs import pod_spec
from integrations.cluster.selectors import HOSTNAME
from integrations.kueue import api
from integrations.kueue.simulation.records import Change, Running, TraceJob
from integrations.kueue.simulation.simulator import Run, Simulator
from tests.clusters import GPU, cluster, state_of

RECLAIMS = {"reclaimWithinCohort": "Any", "withinClusterQueue": "LowerPriority"}


def job(namespace, submitted, seconds, gpus, pods=1, queue="main", topology=None, **more):
    pod_set = {"count": pods, "template": {"spec": pod_spec({GPU: gpus})}, "topologyRequest": topology or {}}
    return TraceJob(namespace, "job", queue, submitted, seconds, (msgspec.convert(pod_set, api.PodSet),), **more)


def one_queue(gpus=8, release="v0.19.2", **spec):
    c = cluster("a100", release=release)
    c.team("vision", {"a100": {GPU: gpus}}, **spec)
    return c


def simulated(c, *jobs, **how):
    return Simulator(state_of(c)).run(jobs, **how)


def starts(c, *jobs, **how):
    return [course.started for course in simulated(c, *jobs, **how).courses]


def stretches(course):
    return [(attempt.start, attempt.end) for attempt in course.attempts]


@pytest.mark.parametrize("release", ["v0.19.2", "v0.14.8"])
@pytest.mark.parametrize(("strategy", "expected"), [("BestEffortFIFO", [0, 100, 2]), ("StrictFIFO", [0, 100, 200])])
def test_a_small_job_passes_a_large_one_unless_the_queue_is_strict(release, strategy, expected):
    c = one_queue(release=release, queueingStrategy=strategy)
    assert starts(c, job("vision", 0, 100, 4), job("vision", 1, 100, 8), job("vision", 2, 50, 1)) == expected


def test_in_one_second_a_waiting_job_gets_what_ends_before_a_stronger_one_arrives():
    jobs = job("vision", 0, 100, 8), job("vision", 1, 50, 8), job("vision", 100, 50, 8, priority=9)
    assert starts(one_queue(), *jobs) == [0, 100, 150]


def test_a_victim_keeps_its_age_and_runs_its_whole_time_again():
    jobs = job("vision", 0, 100, 8), job("vision", 10, 100, 8), job("vision", 60, 10, 8, priority=9)
    victim, younger, _ = simulated(one_queue(preemption=RECLAIMS), *jobs).courses
    assert stretches(victim) == [(0, 60), (70, 170)]
    assert (victim.attempts[0].preempted_by, victim.preemptions, victim.finished) == (2, 1, 170)
    assert younger.started == 170


def test_quota_that_is_taken_back_at_once_is_no_start():
    c = cluster("a100")
    c.team("owner", {"a100": {GPU: 8}}, cohort="lab", preemption=RECLAIMS)
    c.team("guest", {"a100": {GPU: 0}}, cohort="lab", queueingStrategy="StrictFIFO")
    *_, guest = simulated(c, job("owner", 0, 100, 8), job("owner", 1, 100, 8), job("guest", 2, 10, 8)).courses
    assert stretches(guest) == [(200, 210)]


def test_a_job_that_gives_up_does_not_leave_its_like_parked():
    jobs = job("vision", 0, 100, 8), job("vision", 1, 10, 8, gives_up_at=50), job("vision", 200, 10, 8)
    _, impatient, later = simulated(one_queue(), *jobs).courses
    assert (impatient.started, impatient.gave_up, later.started) == (None, 50, 200)


def test_jobs_that_can_never_start_have_their_causes_and_the_run_ends():
    c = one_queue(queueingStrategy="StrictFIFO")
    jobs = job("vision", 0, 10, 9), job("vision", 1, 10, 1), job("vision", 2, 10, 1, queue="mian")
    causes = [course.blockers[0].cause for course in simulated(c, *jobs).courses]
    assert causes == ["exceeds-capacity", "behind-head", "local-queue-missing"]


def test_a_backlog_that_is_released_together_starts_by_priority():
    jobs = job("vision", 0, 10, 8, held_until=50), job("vision", 1, 10, 8, held_until=50, priority=1)
    assert starts(one_queue(), *jobs) == [60, 50]


def test_a_cut_in_quota_stops_no_running_job_and_a_rise_starts_those_that_wait():
    holder = job("vision", 0, 1000, 8, running=Running(0, "vision", {("a100", GPU): 8}))
    changes = [Change(10, state_of(one_queue(4))), Change(500, state_of(one_queue(12)))]
    first, second = simulated(one_queue(), holder, job("vision", 5, 10, 4), changes=changes).courses
    assert (stretches(first), second.started) == ([(0, 1000)], 500)


def test_a_job_keeps_to_the_flavor_that_it_is_tied_to():
    c = cluster("a100", "h100")
    c.team("vision", {"a100": {GPU: 8}, "h100": {GPU: 8}})
    [course] = simulated(c, job("vision", 0, 10, 8, flavors=((GPU, "h100"),))).courses
    assert course.attempts[0].usage == {("h100", GPU): 8}


def racked(nodes, release="v0.19.2", **spec):
    c = cluster(release=release)
    c.add(api.TOPOLOGIES, "hosts", spec={"levels": [{"nodeLabel": HOSTNAME}]})
    c.flavor("a100", nodeLabels={"model": "a100"}, topologyName="hosts")
    for number in range(nodes):
        c.node(f"node-{number}", {GPU: 4, "pods": 110}, {"model": "a100"})
    for team in ("vision", "speech"):
        c.team(team, {"a100": {GPU: 16}}, **spec)
    return c


def test_a_job_waits_for_a_whole_node_even_if_another_tree_has_it():
    jobs = job("vision", 0, 100, 3), job("vision", 1, 200, 3), job("speech", 2, 10, 2, topology={"required": HOSTNAME})
    assert starts(racked(nodes=2), *jobs) == [0, 1, 100]


@pytest.mark.parametrize(("reclaims", "expected"), [("Never", [0, 100, 150]), ("Any", [0, 100, 2])])
def test_nodes_are_kept_for_a_strict_head_unless_it_could_reclaim_them(reclaims, expected):
    c = racked(nodes=1, cohort="lab", queueingStrategy="StrictFIFO", preemption={"reclaimWithinCohort": reclaims})
    assert starts(c, job("vision", 0, 100, 1), job("vision", 1, 50, 4), job("speech", 2, 10, 1)) == expected


@pytest.mark.parametrize(("release", "started"), [("v0.19.2", 150), ("v0.18.0", 50)])
def test_a_job_whose_nodes_are_kept_for_another_is_parked_where_kueue_places_it_again(release, started):
    holders = job("vision", 0, 100, 1), job("vision", 1, 49, 3)
    waiting = job("vision", 2, 50, 4), job("speech", 3, 200, 1)
    assert starts(racked(nodes=1, release=release, cohort="lab"), *holders, *waiting)[-1] == started


def test_a_job_does_not_preempt_for_nodes_that_are_kept_for_another():
    c = racked(nodes=1, cohort="lab", preemption={"withinClusterQueue": "LowerPriority"})
    holders = job("speech", 0, 500, 1), job("vision", 1, 49, 3, priority=9)
    waiting = job("vision", 2, 50, 4, priority=9), job("speech", 3, 10, 4, priority=5)
    weakest, *_, outranked = simulated(c, *holders, *waiting).courses
    assert (weakest.preemptions, outranked.started) == (0, 550)


def test_without_nodes_quota_alone_decides_and_the_result_says_so():
    result = simulated(racked(nodes=0), job("speech", 2, 10, 8, topology={"required": HOSTNAME}))
    assert (result.courses[0].started, result.unmodelled) == (2, ["nodes-unknown"])


@pytest.mark.parametrize(("pause", "winner"), [(0, "light"), (100_000, "heavy")])
def test_a_local_queue_that_has_used_more_goes_last_until_that_has_faded(pause, winner):
    c = cluster("a100", admissionFairSharing={"usageHalfLifeTime": "1h", "usageSamplingInterval": "1m"})
    c.team("vision", {"a100": {GPU: 8}}, admissionScope={"admissionMode": "UsageBasedAdmissionFairSharing"})
    for name in ("heavy", "light"):
        c.local_queue("vision", name, "vision")
    later = 4000 + pause
    jobs = [
        job("vision", 0, 3600, 8, queue="heavy"),
        job("vision", later - 200, 100, 1, queue="light"),
        job("vision", later, 100, 8),
        job("vision", later + 1, 100, 8, queue="heavy" if winner == "light" else "light"),
        job("vision", later + 2, 100, 8, queue=winner),
    ]
    assert starts(c, *jobs)[-2:] == [later + 200, later + 100]


@pytest.mark.parametrize("release", ["v0.19.2", "v0.14.8"])
def test_a_backlog_that_cannot_start_costs_no_cycle_for_each_of_its_jobs(release, monkeypatch):
    steps = []
    monkeypatch.setattr(Run, "step", lambda run: steps.append(run))
    large = [job("vision", 1, 10, 8, priority=rank) for rank in range(1, 41)]
    small = [job("vision", 2, 10, 1) for _ in range(40)]
    started = starts(one_queue(release=release), job("vision", 0, 1000, 7), *large, *small)
    assert started[41:] == list(range(2, 402, 10))
    assert len(steps) < 10 * len(started)


@pytest.mark.parametrize(("release", "is_named"), [("v0.5.0", True), ("v0.9.0", False), ("v0.99.0", True)])
def test_a_release_whose_rules_are_not_known_is_named_as_not_modelled(release, is_named):
    simulation = simulated(one_queue(release=release), job("vision", 0, 10, 1))
    assert ("unknown-release" in simulation.unmodelled) is is_named
