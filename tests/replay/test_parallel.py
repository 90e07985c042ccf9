"""Trees that are played in processes of their own."""

from random import Random

from dashboard.replay import parallel
from integrations.kueue.simulation.simulator import Simulator
from tests.clusters import GPU, cluster, state_of
from tests.kueue.test_simulator import RECLAIMS, job


def test_several_processes_give_the_result_of_one(monkeypatch):
    c = cluster("a100", admissionFairSharing={"usageHalfLifeTime": "10m", "usageSamplingInterval": "1m"})
    by_usage = {"admissionMode": "UsageBasedAdmissionFairSharing"}
    teams = [f"team-{number}" for number in range(6)]
    for number, team in enumerate(teams):
        c.team(team, {"a100": {GPU: 4}}, cohort=f"site-{number % 3}", preemption=RECLAIMS, admissionScope=by_usage)
        c.local_queue(team, "side", team)
    random = Random(1)
    jobs = [
        job(
            random.choice([*teams, "nowhere"]),
            random.randrange(3000),
            random.randrange(1, 400),
            random.choice((1, 2, 4, 9)),
            queue=random.choice(("main", "side")),
            priority=random.randrange(2),
        )
        for _ in range(300)
    ]
    simulator = Simulator(state_of(c))
    expected = simulator.run(jobs)
    assert sum(course.preemptions for course in expected.courses) > 10

    monkeypatch.setattr(parallel, "JOBS_WORTH_A_PROCESS", 10)
    assert parallel.play_trace(simulator, jobs, 3, lambda _: None) == expected
