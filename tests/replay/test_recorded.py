"""What a job's stored timeline becomes in a trace. The period is from 1000 to 5000, and history reaches 6000."""

import pytest

from dashboard.history.counting import tally
from dashboard.history.evidence import Evidence
from dashboard.records.job_history import Entry, JobHistory
from dashboard.records.periods import Period
from dashboard.records.spans import Span
from dashboard.replay.recorded import Recorder, StoredJob, groups_of
from dashboard.replay.run_times import RunTimes
from integrations.report import Ask, Ref
from tests.clusters import GPU

LIKE_RUNS = (100, 700, 9000)


def recorded(*entries, kind="Job", started=None):
    """Each entry is a time, an event, and perhaps a cause. The first is the job's creation."""
    entries = [Entry(*entry) for entry in entries]
    admissions = [entry.at for entry in entries if entry.event == "admitted"]
    history = JobHistory(
        key="uid",
        ref=Ref("vision", kind, "train"),
        created=entries[0].at,
        queue="vision",
        requests={GPU: 1},
        holds=(Ask("a100", {GPU: 1}),),
        started=started or min(admissions, default=None),
        has_run=bool(admissions),
        ended=entries[-1].at if entries[-1].event in ("finished", "deleted", "lost") else None,
        entries=entries,
    )
    recorder = Recorder(Period(1000, 5000), 6000, shapes={}, usage_at_start={})
    run_times = RunTimes((groups_of("train", "vision"), seconds) for seconds in LIKE_RUNS)
    [job] = recorder.jobs_of([StoredJob(history, "train")], run_times)
    return job, recorder.assumed


PREEMPTED = ((1000, "created"), (1000, "admitted"), (1500, "preempted"))


@pytest.mark.parametrize(
    ("entries", "seconds", "returns", "gives_up_at"),
    [
        pytest.param((*PREEMPTED, (2000, "admitted"), (2100, "finished")), 501, True, None, id="from a checkpoint"),
        pytest.param((*PREEMPTED, (3000, "deleted")), 700, True, 3000, id="deleted while it waited again"),
        pytest.param((*PREEMPTED, (1510, "deleted")), 501, False, 1510, id="gone with its pods"),
        pytest.param(((1000, "created"), (1000, "admitted")), 9000, True, None, id="still running"),
        pytest.param(((1000, "created"), (1000, "admitted"), (1300, "lost")), 300, True, None, id="lost in a gap"),
    ],
)
def test_a_run_that_was_not_seen_whole_is_a_lower_bound(entries, seconds, returns, gives_up_at):
    (job, *_), assumed = recorded(*entries)

    assert (job.seconds, job.returns, job.gives_up_at) == (seconds, returns, gives_up_at)
    assert assumed.lower_bound == 1


def test_a_job_that_was_deactivated_before_the_period_is_held_until_it_came_back():
    stopped = ((0, "created"), (0, "admitted"), (100, "evicted"), (100, "waiting", "deactivated"))

    result, assumed = recorded(*stopped, (2000, "waiting", "quota-exhausted"), (2500, "admitted"), (3000, "finished"))

    assert (result.job.held_until, result.job.running, result.has_started) == (2000, None, True)
    assert (assumed.held, assumed.evicted) == (1, 1)


def test_a_job_that_is_deactivated_while_it_waits_gives_up_then():
    result, _ = recorded((1000, "created"), (1000, "waiting", "quota-exhausted"), (2000, "waiting", "deactivated"))

    assert result.job.gives_up_at == result.real.gave_up == 2000


def test_admission_checks_hold_quota_and_are_part_of_the_wait():
    result, _ = recorded((1000, "created"), (1100, "reserved"), (1400, "admitted"), (2000, "finished"))

    assert (result.job.seconds, result.check_seconds, result.real.started) == (900, 300, 1100)


def test_the_first_start_is_kept_when_a_long_timeline_has_lost_it():
    result, _ = recorded((1000, "created"), (4000, "admitted"), (4500, "finished"), started=1200)

    assert (result.real.started, result.job.seconds) == (1200, 500)


def test_the_quick_sums_are_those_of_the_whole_accounting():
    evidence = Evidence([Span("observed", start=0, end=40), Span("estimated", start=60, end=100)])
    spans = [
        Span("quota", "a100", {GPU: 4}, "vision", start=0),
        Span("reserved", "a100", {GPU: 6}, "vision", namespace="vision", start=10, end=70),
        Span("reserved", "a100", {GPU: 1}, "vision", namespace="vision", start=30),
        Span("preempted", "a100", {GPU: 6}, "vision", namespace="vision", seconds=60, start=70, end=70),
    ]

    for sums_only in (False, True):
        [total] = tally(spans, 20, 90, evidence, sums_only=sums_only)["queue"].values()
        assert (total.nominal, total.reserved, total.preempted) == (200, 220, 360)
