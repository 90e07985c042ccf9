"""The plays behind a likely wait, on situations small enough to work out by hand."""

import random

import pytest
from msgspec.structs import replace

from dashboard.demo.workload import pods
from dashboard.records.estimates import Outlook
from dashboard.records.periods import DAY, HOUR
from dashboard.waits.estimator import Known, Situation, likely_waits
from dashboard.waits.run_times import Likeness, Run, RunTimes
from dashboard.waits.scoring import Correction
from integrations.kueue.simulation.records import Running, TraceJob
from integrations.kueue.simulation.simulator import Simulator
from tests.clusters import GPU, cluster, state_of

NOW = 1_800_000_000
LIKE = Likeness("own", "train", "")
HOURLY = RunTimes([(LIKE, Run(HOUR, has_ended=True))] * 500)


def waiter(gpus=4, *, namespace="own", submitted=NOW - 10, priority=0):
    job = TraceJob(namespace, f"job-{submitted}", "main", submitted, None, pods(1, {GPU: gpus}), priority)
    return Known(replace(job, held_until=NOW), LIKE)


def holder(gpus=4, *, namespace="own", ran=0, **known):
    job = waiter(gpus, namespace=namespace, submitted=NOW - ran).job
    running = Running(NOW - ran, namespace, {("a", GPU): gpus})
    return Known(replace(job, running=running, held_until=None), LIKE, ran, **known)


def arrival(at, priority):
    return Known(replace(waiter(submitted=at, priority=priority).job, held_until=None, seconds=HOUR), LIKE)


def outlooks(*present, arrivals=(), cut=(), **spec):
    """Of each waiting job, in a queue that owns four GPUs and shares a cohort with one that owns none."""
    builder = cluster("a")
    builder.team("own", {"a": {GPU: 4}}, cohort="pool", **spec)
    builder.team("other", {"a": {GPU: 0}}, cohort="pool")
    situation = Situation(NOW, present, cut, arrivals, NOW - 3 * DAY, HOURLY)
    wanted = [index for index, known in enumerate(present) if not known.job.running]
    return list(likely_waits(Simulator(state_of(builder)), situation, wanted).values())


def exactly(*seconds):
    return [Outlook(wait, wait) for wait in seconds]


def test_each_job_ahead_adds_its_run_time():
    assert outlooks(holder(ran=600), waiter(), waiter(submitted=NOW - 5)) == exactly(3000, 6600)


@pytest.mark.parametrize(("strategy", "wait"), [("BestEffortFIFO", 600), ("StrictFIFO", 2 * HOUR)])
def test_a_small_job_passes_a_large_one_unless_the_queue_is_strict(strategy, wait):
    present = holder(2, limit_seconds=600), holder(2), waiter(4), waiter(2, submitted=NOW - 5)

    assert outlooks(*present, queueingStrategy=strategy)[1] == Outlook(wait, wait)


@pytest.mark.parametrize(("reclaim", "wait"), [("Never", HOUR), ("Any", 600)])
def test_lent_quota_comes_back_as_the_borrower_ends_or_by_preemption(reclaim, wait):
    present = holder(2, limit_seconds=600), holder(2, namespace="other"), waiter(4)

    assert outlooks(*present, preemption={"reclaimWithinCohort": reclaim}) == exactly(wait)


def test_later_jobs_of_higher_priority_lengthen_the_wait():
    times = range(NOW - 3 * DAY, NOW, 2 * HOUR)

    assert outlooks(holder(), waiter(), arrivals=[arrival(at, 0) for at in times]) == exactly(HOUR)
    assert outlooks(holder(), waiter(), arrivals=[arrival(at, 9) for at in times]) == [Outlook(HOUR, 2 * HOUR)]


def test_behind_a_service_no_end_is_in_sight():
    assert outlooks(holder(serves=True), waiter()) == [Outlook(7 * DAY, None, "no-end")]


def test_a_waiting_job_that_the_plays_start_at_once_gets_no_range():
    assert outlooks(waiter()) == [Outlook(doubt="starts-at-once")]


def test_a_job_that_fits_in_what_anothers_victim_leaves_is_told_of_the_preemption():
    present = holder(4), waiter(2, priority=9), waiter(2, priority=-1, submitted=NOW - 5)

    likely = outlooks(*present, preemption={"withinClusterQueue": "LowerPriority"})

    assert likely == [Outlook(doubt="after-preemption")] * 2


def test_nothing_is_promised_beyond_the_start_of_a_job_whose_like_were_left_out():
    first, second = outlooks(holder(), waiter(2), waiter(1, submitted=NOW - 5), cut=[1])

    assert (first, second) == (Outlook(HOUR, HOUR), Outlook(HOUR, None, "too-far"))


def test_nothing_is_promised_beyond_as_many_jobs_as_a_play_has_room_for(monkeypatch):
    monkeypatch.setattr("dashboard.waits.estimator.MAX_JOBS", 2)
    line = [waiter(submitted=NOW - age) for age in (30, 20, 10)]

    assert outlooks(holder(), *line) == [Outlook(HOUR, HOUR), *[Outlook(2 * HOUR, None, "too-far")] * 2]


def test_a_tree_that_takes_too_long_gets_no_range(monkeypatch):
    monkeypatch.setattr("dashboard.waits.estimator.MOST_SECONDS", -1)

    assert outlooks(holder(), waiter()) == [Outlook(doubt="too-large")]


def draws(runs, likeness=LIKE, ran=0):
    rng = random.Random(1)
    run_times = RunTimes(runs)
    return sorted(run_times.draw(likeness, ran, rng) for _ in range(1000))


def test_run_times_come_from_the_most_like_jobs_that_lasted_as_long():
    runs = [(LIKE, Run(60, True))] * 99 + [(LIKE._replace(family="tune"), Run(900, True))] * 99

    assert draws(runs)[950] == 60
    assert draws(runs, ran=100)[500] == 900
    assert draws(runs, LIKE._replace(family="new"))[400:601:200] == [60, 900]
    assert 1800 < draws(runs, ran=1000)[500] < 2200


def test_runs_that_go_on_count_as_longer_than_they_have_lasted():
    runs = [(LIKE, Run(60, True))] * 100 + [(LIKE, Run(5000, False))] * 100

    assert draws(runs)[400] == 60
    assert draws(runs)[600] > 5000


def test_earlier_misses_widen_a_range_and_earlier_hits_never_narrow_it():
    played = Outlook(1000, 2000)
    late = [(played, wait) for wait in range(3000, 5000, 20)]

    assert Correction(late[:10]).apply(played) == played
    assert Correction(late).apply(played) == Outlook(1000, 4800)
    assert Correction([(played, 1500)] * 100).apply(played) == played
