from datetime import timedelta
from math import inf

import pytest
from django.db.models import F

from dashboard import models
from dashboard.history.estimator import Claim, Correction, Line, Range, likely_waits
from dashboard.history.upkeep import estimate_all, keep_up
from tests.dashboard.reading import text

HOUR = 3600


def line(waiting, running, runs=(HOUR,) * 200, **more):
    given = {"free": {"a": 0}, "owed": {}, "strict": False, "borrowers": (), "arrivals": (), "arrivals_per_second": 0}
    return Line(waiting=waiting, running=running, runs=[("f", seconds) for seconds in runs], **(given | more))


def claim(key, amount=4, **more):
    return Claim(key, "f", 0, amount, ("a",), **more)


def test_each_job_ahead_adds_its_run_time():
    ranges = likely_waits(line([claim("first"), claim("second")], [claim("holder", elapsed=600)]), "")

    assert ranges == {"first": (3000, 3000), "second": (6600, 6600)}


@pytest.mark.parametrize(("strict", "wait"), [(False, 600), (True, 2 * HOUR)])
def test_a_small_job_passes_a_large_one_unless_the_queue_is_strict(strict, wait):
    running = [claim("soon", 2, limit=600), claim("later", 2)]

    assert likely_waits(line([claim("large"), claim("small", 2)], running, strict=strict), "")["small"] == (wait, wait)


def test_lent_quota_returns_as_the_borrowers_end():
    ranges = likely_waits(line([claim("own")], [], owed={"a": 4}, borrowers=[claim("other", 8, elapsed=3000)]), "")

    assert ranges["own"] == (600, 600)


def test_behind_a_service_no_end_is_in_sight():
    assert likely_waits(line([claim("job")], [claim("server", endless=True)]), "")["job"].longest == inf


def test_earlier_errors_move_the_range():
    simulated = Range(1000, 2000)
    waits = range(3000, 5000, 20)

    assert Correction([(simulated, wait) for wait in waits[:10]]).apply(simulated) == pytest.approx(simulated)
    assert Correction([(simulated, wait) for wait in waits]).apply(simulated) == pytest.approx((3180, 4800))


def with_a_past(stage, runs):
    for index in range(runs):
        job = stage.at(index * HOUR).run("vision", f"train-{index}", 8)
        stage.at(index * HOUR + 1800 + 20 * index).finish(job)
        stage.delete(job)
    stage.at(runs * HOUR).run("speech", "borrower", 4)
    holder = stage.run("vision", "train-99", 8)
    waiter = stage.submit("vision", "train-100", 8)
    stage.poll()
    keep_up()
    return holder, waiter


def test_an_estimate_is_shown_stored_and_scored(stage, admin):
    holder, waiter = with_a_past(stage, 20)

    assert "Likely to start in 30 min to 40 min" in text(admin.get("/jobs/vision/Job/train-100/"))
    [row] = admin.get("/api/v1/why?namespace=vision&name=train-100").json()["waiting"]
    assert 1800 <= row["likelyWait"]["shortestSeconds"] < row["likelyWait"]["longestSeconds"] <= 2200

    stage.at(20 * HOUR + 2000).finish(holder)
    stage.admit(waiter)
    stage.poll()
    keep_up()
    assert list(models.Estimate.objects.values_list("waited", "held")) == [(2000, True)]
    assert "Of 1 likely wait decided, 100% held" in text(admin.get("/health/"))


def test_an_overdue_estimate_counts_as_a_miss_at_once(stage, admin):
    with_a_past(stage, 20)
    stage.at(22 * HOUR).poll()
    assert "longer than was estimated" in text(admin.get("/jobs/vision/Job/train-100/"))
    keep_up()

    assert list(models.Estimate.objects.order_by("pk").values_list("held", flat=True)) == [False, None]


def test_nothing_is_estimated_while_the_demos_past_is_being_made_up(stage):
    with_a_past(stage, 20)
    models.Estimate.objects.all().delete()
    models.History.objects.update(simulated=True)
    models.Cluster.objects.update(polled_at=F("polled_at") + timedelta(days=9))
    estimate_all()
    assert not models.Estimate.objects.exists()

    stage.at(21 * HOUR).poll()
    estimate_all()
    assert models.Estimate.objects.exists()


def test_a_holders_time_limit_bounds_the_wait(stage, admin):
    holder, _ = with_a_past(stage, 20)
    holder.workload["spec"]["maximumExecutionTimeSeconds"] = 900
    holder.workload["status"]["accumulatedPastExecutionTimeSeconds"] = 300
    models.Estimate.objects.all().delete()
    stage.poll()
    keep_up()

    assert models.Estimate.objects.get().simulated_longest == 600


def test_it_says_why_there_is_no_estimate(stage, admin):
    stage.submit("vision", "huge", 100)
    with_a_past(stage, 3)

    assert "too little history" in text(admin.get("/jobs/vision/Job/train-100/"))
    assert "Waiting will not start it" in text(admin.get("/jobs/vision/Job/huge/"))
    assert not models.Estimate.objects.exists()
