"""Jobs that were taken for gone and come back with the same uid, as after etcd is restored."""

from copy import deepcopy

import pytest

from dashboard import models
from dashboard.history import rollup
from dashboard.history.upkeep import roll_up_all

HOUR = 3600
DAY = 86400


def events():
    return [entry.event for entry in models.PastJob.objects.get().record.entries]


def take_away(stage, job, *, watched):
    """Returns the function that puts it back."""
    saved = {kind: list(items) for kind, items in stage.c.items.items()}
    poll = stage.poll if watched else stage.expire_watches
    stage.delete(job, stamped=False)
    poll()

    def put_back():
        stage.c.items.update(saved)
        poll()

    return put_back


@pytest.mark.slow
@pytest.mark.parametrize("watched", [True, False], ids=["deleted", "lost"])
@pytest.mark.parametrize("away", [100, 3 * HOUR, 31 * DAY], ids=["not rolled up", "in an hour", "in a month"])
def test_a_waiting_job_that_comes_back_was_not_abandoned(stage, admin, watched, away):
    job = stage.submit("vision", "waits", 16)
    stage.at(10).poll()
    put_back = take_away(stage.at(20), job, watched=watched)
    stage.at(away).poll()
    roll_up_all()
    periods = [(0, away), (-12 * HOUR, away), (-36 * HOUR, away)]  # from the start of an hour, a day and a month
    assert [stage.figures(admin, *period)["abandoned"] for period in periods] == ["1"] * 3

    stage.at(away + 10)
    put_back()

    for by in ("queue", "namespace", "flavor"):
        assert {row["abandoned"] for period in periods for row in stage.rows(admin, *period, by=by)} == {"0"}
    assert events() == ["created", "waiting"]
    assert models.PastJob.objects.get().state == "waiting"


def test_a_job_that_comes_back_and_goes_again_is_abandoned_once_and_no_other_is_taken_back(stage, admin):
    job = stage.submit("vision", "returns", 16)
    other = stage.submit("vision", "stays-away", 16)
    stage.at(10).poll()
    stage.at(15).delete(other)
    put_back = take_away(stage.at(20), job, watched=True)
    stage.at(3 * HOUR).poll()
    roll_up_all()
    put_back()
    stage.at(3 * HOUR + 10).delete(job)
    stage.at(4 * HOUR).poll()

    assert [stage.figures(admin, *period)["abandoned"] for period in ((0, HOUR), (HOUR, 4 * HOUR))] == ["1", "1"]


def test_a_running_job_that_comes_back_finished_has_finished(stage):
    job = stage.run("vision", "train", 8)
    stage.at(10).poll()
    put_back = take_away(stage.at(20), job, watched=False)
    stage.at(30).finish(job)
    put_back()

    assert events() == ["created", "admitted", "finished"]
    assert models.PastJob.objects.get().state == "finished"


@pytest.mark.slow
def test_an_abandonment_that_is_taken_back_during_a_roll_up_stays_out_of_it(stage, admin, monkeypatch):
    job = stage.submit("vision", "waits", 16)
    stage.at(10).poll()
    interruptions = [take_away(stage.at(20), job, watched=True)]
    stage.at(3 * HOUR).poll()
    hours = rollup._hours

    def with_a_poll_before_the_commit(*arguments):
        yield from hours(*arguments)
        while interruptions:
            interruptions.pop()()

    monkeypatch.setattr(rollup, "_hours", with_a_poll_before_the_commit)
    roll_up_all()
    roll_up_all()

    assert not models.History.objects.get().lags
    assert models.Total.objects.exists()
    assert stage.figures(admin, 0, HOUR)["abandoned"] == "0"


def test_after_etcd_is_restored_a_jobs_events_count_although_their_versions_are_lower(stage, admin):
    job = stage.submit("vision", "brief", 8)
    stage.at(10).poll()
    backup = deepcopy((stage.api.bodies, stage.api.changes, stage.api.version))
    stage.api.version += 1000
    stage.written(job.workload)
    stage.at(20).poll()
    del job.workload["metadata"]["managedFields"]
    stage.api.bodies, stage.api.changes, stage.api.version = backup
    stage.api.oldest_version = 10**6
    stage.at(30).poll()
    stage.api.oldest_version = 0

    stage.at(40).admit(job)
    stage.at(50).finish(job)
    stage.at(55).delete(job)
    stage.at(60).poll()

    figures = stage.figures(admin, 0, 60)
    assert (figures["started"], figures["abandoned"], figures["reserved"]) == ("1", "0", 80)
