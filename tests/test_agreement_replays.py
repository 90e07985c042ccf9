"""The comparison of the simulator with a running Kueue keeps a trace's time, and scores only what Kueue repeats."""

import pytest

from benchmarks.agreement.scoring import score_lines
from benchmarks.agreement.suite import Case
from benchmarks.agreement.suites.replays import recordings
from benchmarks.agreement.suites.replays.clock import Attempt, Clock, Job
from benchmarks.agreement.suites.replays.drawing import draw
from benchmarks.agreement.suites.replays.playing import Play
from benchmarks.agreement.suites.replays.starts import compare_case, compare_starts
from integrations.kueue.releases import release_named
from integrations.kueue.setup.config import Settings

CASE = Case("replays", 1)


def job(name, submitted, seconds):
    return Job("team", name, submitted, seconds, pods=1, priority=0, requests={"cpu": 1})


def admit(clock, name):
    attempt = Attempt(clock.now, flavors={}, reserved_at="", uid=name)
    clock.attempts.setdefault(name, []).append(attempt)
    return attempt


def row(name, *starts, stopped_at=None):
    runs = [{"started": started, "finished": None, "attempts": []} for started in starts]
    return {"namespace": "team", "name": name, "submitted": 1, "stoppedAt": stopped_at, "runs": runs}


def score(rows, **starts):
    said = {("team", name): started for name, started in starts.items()}
    return list(score_lines([CASE], list(compare_case(CASE, "Starts", rows, said))))


def test_an_end_comes_before_an_arrival_in_the_same_second():
    first, second = job("first", 1, 9), job("second", 10, 5)
    clock = Clock([first, second])
    clock.advance()
    admit(clock, "first")
    assert [clock.advance(), clock.advance(), clock.advance()] == [(first, True), (second, False), None]


def test_a_victim_runs_its_whole_time_again():
    clock = Clock([job("victim", 1, 100), job("urgent", 50, 10)])
    clock.advance()
    interrupted = admit(clock, "victim")
    clock.advance()
    interrupted.end, interrupted.preempted_by = clock.now, "urgent"
    admit(clock, "urgent")
    clock.advance()
    admit(clock, "victim")
    clock.advance()
    outcome = clock.outcome("victim")
    assert (outcome["started"], outcome["finished"], outcome["preemptions"]) == (1, 160, 1)


def test_nothing_is_scored_from_where_kueues_runs_first_differ():
    rows = [row("right", 1, 1), row("wrong", 5, 5), row("raced", 10, 30), row("later", 20, 20)]
    assert score(rows, right=1, wrong=6, raced=10, later=20) == [
        "Seed 1 disagrees (Starts).",
        "  wrong: said 6, but was 5",
        "Starts: 1 of 2 agree, leaving out 2 on which Kueue's runs may differ "
        "(1 started at once, 1 waited, 0 preemptions)",
    ]


@pytest.mark.parametrize(("stopped_at", "count"), [(None, "1 of 1"), (40, "0 of 0")])
def test_a_job_never_started_only_if_its_trace_was_played_to_the_end(stopped_at, count):
    assert count in score([row("huge", None, None, stopped_at=stopped_at)], huge=None)[-1]


@pytest.mark.parametrize(
    "seed", [pytest.param(1, id="by command", marks=pytest.mark.slow), pytest.param(3, id="with topology")]
)
def test_the_simulator_can_play_a_recording_and_is_caught_if_it_differs(seed, tmp_path):
    case = Case("replays", seed)
    scenario = draw(case, weighted=False, by_usage=False)
    idle = Play(Clock(scenario.jobs), is_complete=True)
    recordings.save(tmp_path, Settings(release_named("v0.19.2")), [(scenario, [idle, idle])])
    comparisons = list(compare_starts(tmp_path, "Starts", [case]))
    assert len(comparisons) == len(scenario.jobs)
    assert sum(not each.agrees for each in comparisons) > len(comparisons) / 2
