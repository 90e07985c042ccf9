"""What is kept between polls, or skipped as hopeless, must never change an answer."""

import gc
import os
from dataclasses import replace
from datetime import timedelta
from math import inf

import pytest

from integrations.caches import store
from integrations.cluster.garbage import collecting_afterwards
from integrations.cluster.recording import RecordedTransport
from integrations.cluster.snapshot import Snapshot
from integrations.kueue.jobs.ownership import Live
from integrations.kueue.model.assignment import Assigner
from integrations.kueue.model.playout import Deadline
from integrations.kueue.model.prospects import Prospects
from integrations.kueue.model.remembered import RememberingAssigner
from integrations.kueue.model.scheduler import decide
from integrations.kueue.waiting.queued import Queueing
from integrations.kueue.whatif import trial
from integrations.kueue.whatif.forecast import Forecaster
from integrations.kueue.whatif.trial import play_out
from integrations.observe import read_cluster
from integrations.schedulers import Schedulers
from tests.clusters import one_team, report_of, schedulers_of, state_of
from tests.kueue.churn import Churn

pytestmark = pytest.mark.slow

MINUTES_FROM_NOW = (-60, -9.9, -5, 0, 0.1, 0.2, 3, 11, 60, 61, 0)  # the last is a clock that was set back


def as_if_watched(snapshot, previous):
    """Makes the snapshot of a later poll: it has the caches, and an unchanged object is the very same record."""
    for key, source in snapshot.sources.items():
        before = previous.sources[key].items if key in previous.sources else {}
        source.items.update({name: before[name] for name, item in source.items.items() if before.get(name) == item})
    return replace(snapshot, memo=previous.memo)


def reused_rows(report, earlier_jobs):
    return len({*map(id, report.jobs)} & {*map(id, earlier_jobs)})


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_EXAMPLES", 4))))
def test_a_poll_that_remembers_gives_the_report_of_a_fresh_analysis(seed, monkeypatch):
    churn = Churn(seed)
    snapshot = Snapshot(memo={})
    absences = set()
    jobs = []
    reused = 0
    for _ in range(30):
        churn.step()
        churn.pick(churn.start, churn.finish_one_that_runs, churn.deactivate)()  # free quota and heads move most often
        churn.pick(churn.reown, churn.submit, churn.delete_or_restore, churn.repoint_local_queue)()
        fresh = schedulers_of(churn.builder, **churn.failing)
        snapshot = as_if_watched(fresh.snapshot, snapshot)

        report = Schedulers(snapshot, fresh.now).analyse(absences)

        with monkeypatch.context() as patch:
            patch.setattr(store, "ENABLED", False)
            assert report == Schedulers(snapshot, fresh.now).analyse(absences)
        reused += reused_rows(report, jobs)
        absences = report.absences
        jobs = report.jobs
    assert reused > 30


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_EXAMPLES", 2))))
def test_a_report_is_kept_only_while_time_would_not_change_it(seed, monkeypatch):
    churn = Churn(seed)
    snapshot = Snapshot(memo={})
    report = None
    kept = 0
    changed_by_time = 0
    for _ in range(4):
        for _ in range(3):
            churn.step()
        fresh = schedulers_of(churn.builder, **churn.failing)
        for minutes in MINUTES_FROM_NOW:
            earlier = report
            absences = earlier.absences if earlier else set()
            snapshot = as_if_watched(fresh.snapshot, snapshot)
            now = fresh.now + timedelta(minutes=minutes)

            report = Schedulers(snapshot, now).analyse(absences)

            with monkeypatch.context() as patch:
                patch.setattr(store, "ENABLED", False)
                assert report == Schedulers(snapshot, now).analyse(absences)
            if minutes > -60:
                kept += report.jobs is earlier.jobs
                changed_by_time += report.jobs != earlier.jobs and report.absences == absences
    assert kept > 4
    assert changed_by_time


def test_findings_that_are_added_to_a_report_are_not_kept_with_it():
    fresh = schedulers_of(one_team())
    snapshot = replace(fresh.snapshot, memo={})
    reports = []
    for _ in range(3):
        reports.append(Schedulers(snapshot, fresh.now).analyse(set()))
        reports[-1].findings += ["from history"]
    assert reports[2].jobs is reports[0].jobs
    assert reports[2].findings.count("from history") == 1


@pytest.mark.parametrize("enabled", [True, False])
def test_the_switch_decides_whether_anything_is_kept(enabled, monkeypatch):
    monkeypatch.setattr(store, "ENABLED", enabled)
    transport = RecordedTransport(Churn(0).builder.recording(), "a test cluster")
    snapshot = read_cluster(transport, Snapshot(memo={}))

    first, second = (Schedulers(snapshot, transport.now()).analyse() for _ in range(2))

    assert bool(snapshot.memo) is enabled
    assert bool(reused_rows(second, first.jobs)) is enabled


def played(state):
    """What the scheduler would admit, with the quota that each takes, and what it would preempt."""
    playout = play_out(Queueing(state), Deadline(inf))
    admitted = [(uid, decision.assignment.usage) for uid, decision in playout.admitted.items()]
    preempted = [victim.workload.metadata.uid for victim in playout.preempted]
    return admitted, preempted


@pytest.mark.parametrize("seed", range(16))
def test_only_what_the_scheduler_would_refuse_is_skipped(seed, monkeypatch):
    churn = Churn(seed)
    for _ in range(seed % 6):
        churn.step()
    state = state_of(churn.builder)
    queueing = Queueing(state)
    with_skipping = (report_of(churn.builder), played(state))
    for name in queueing.lines.pending:
        for applicant in queueing.line(name):
            could_start = queueing.prospects.could_start(applicant, queueing.fits.profile(applicant))
            assert could_start or not decide(queueing.ledger, applicant).succeeds

    monkeypatch.setattr(Prospects, "could_start", lambda *_: True)
    monkeypatch.setattr(RememberingAssigner, "assign", Assigner.assign)

    assert (report_of(churn.builder), played(state)) == with_skipping


@pytest.mark.parametrize("seed", range(8))
def test_trials_that_share_their_work_give_the_fixes_of_trials_that_do_not(seed, monkeypatch):
    schedulers = schedulers_of(Churn(seed).builder)
    jobs = [job for job in schedulers.analyse().jobs if job.blockers][::2]
    shared = [schedulers.insight(job) for job in jobs]

    monkeypatch.setattr(trial, "Forecaster", lambda state, _=None: Forecaster(state))

    assert [Schedulers(schedulers.snapshot, schedulers.now).insight(job) for job in jobs] == shared
    assert any(answer.fixes for answer in shared)


def test_a_poll_frees_the_last_ones_families_without_a_full_collection():
    first = schedulers_of(Churn(0).builder)
    snapshot = replace(first.snapshot, memo={})
    counts = []
    gc.collect()
    for _ in range(4):
        with collecting_afterwards():
            Schedulers(snapshot, first.now).analyse()
        counts.append(sum(type(tracked) is Live for tracked in gc.get_objects()))
    assert counts[1] == counts[3] > 0
