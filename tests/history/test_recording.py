"""From watch events to capacity.csv."""

from datetime import timedelta

import pytest
from django.db import DatabaseError

from dashboard import models
from dashboard.history.recorder import Additions
from dashboard.history.upkeep import roll_up_all
from dashboard.sync.poller import Poller
from integrations.cluster.objects import NAMESPACES, PODS
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.reading import text

pytestmark = pytest.mark.slow

DAY = 86400


def part(figures, *names):
    return tuple(figures[name] for name in names)


def test_a_job_that_comes_and_goes_between_polls_is_charged(stage, admin):
    job = stage.at(10).run("vision", "blink", 4)
    stage.at(16).finish(job)
    stage.at(18).delete(job)
    stage.at(100).poll()

    figures = stage.figures(admin, 0, 100)
    assert part(figures, "nominal", "reserved", "unused", "borrowed") == (800, 24, 776, 0)
    assert part(figures, "started", "abandoned", "peak_reserved", "observed_seconds") == ("1", "0", "4.000000", "100")


def test_borrowed_and_unused_are_not_netted(stage, admin):
    job = stage.at(0).run("speech", "burst", 10)
    stage.at(40).finish(job)
    stage.at(100).poll()

    figures = stage.figures(admin, 0, 100, "speech")
    assert part(figures, "nominal", "reserved", "borrowed", "unused", "cohort") == (400, 400, 240, 240, "research")
    assert part(stage.figures(admin, 0, 100, by="flavor"), "nominal", "reserved", "unused") == (1200, 400, 1040)


def test_a_preemption_between_polls_is_counted_once_and_is_no_second_start(stage, admin):
    victim = stage.at(0).run("vision", "backfill", 8)
    urgent = stage.at(20).submit("vision", "urgent", 8)
    stage.preempt(victim, urgent)
    stage.admit(urgent)
    stage.at(50).finish(urgent)
    stage.admit(victim)
    stage.at(100).poll()
    stage.at(110).poll()

    figures = stage.figures(admin, 0, 100)
    assert part(figures, "reserved", "borrowed", "preemptions", "preempted", "started") == (800, 0, "1", 160, "2")
    assert "Preempted for urgent" in text(admin.get("/jobs/vision/Job/backfill/"))


def test_waits_and_unmet_demand_go_by_cause(stage, admin):
    stage.at(0).run("speech", "hog", 12)
    big = stage.at(10).submit("vision", "big", 8)
    lost = stage.submit("vision", "lost", 2)
    lost.workload["spec"]["active"] = False
    stage.at(30).poll()
    stage.at(60).delete(lost)
    stage.at(90).admit(big)
    stage.at(100).poll()

    early = stage.figures(admin, 0, 50)
    whole = stage.figures(admin, 0, 100)
    assert part(early, "still_waiting", "started", "wait_p50_seconds") == ("2", "0", "")
    assert part(whole, "unmet_quota", "unmet_short", "unmet_other") == (640, 640, 100)
    assert part(whole, "abandoned", "still_waiting", "wait_p50_seconds") == ("1", "0", "80")


def test_a_job_that_could_use_two_flavors_counts_once_under_any(stage, admin):
    stage.c.flavor("h100")
    stage.written(stage.c.team("robotics", {"a100": {GPU: 2}, "h100": {GPU: 2}}, stopPolicy="Hold"))
    stage.at(10).submit("robotics", "either", 2)
    stage.at(60).poll()

    waiting = {row["flavor"]: row["still_waiting"] for row in stage.rows(admin, 0, 60, queue="robotics")}
    assert waiting == {"a100": "0", "h100": "0", "any": "1"}


def test_each_change_of_quota_between_polls_counts_from_its_own_time(stage, admin):
    stage.at(20).set_quota(stage.vision, 2)
    stage.at(30).set_quota(stage.vision, 10)
    stage.at(100).poll()

    assert stage.figures(admin, 0, 100)["nominal"] == 160 + 20 + 700
    page = text(admin.get("/queues/vision/"))
    assert "went from 8 GPUs to 2 GPUs" in page
    assert "went from 2 GPUs to 10 GPUs" in page


def test_a_change_of_policy_is_marked(stage, admin):
    stage.at(20).vision["spec"]["queueingStrategy"] = "StrictFIFO"
    stage.at(30).poll()
    stage.at(40).poll()

    assert text(admin.get("/queues/vision/")).count("to StrictFIFO. Jobs start strictly by priority") >= 1
    assert models.QueueChange.objects.count() == 1


def test_quota_that_a_cohort_owns_has_a_row_and_a_deleted_queue_keeps_its_own(stage, admin):
    stage.written(stage.at(50).c.cohort("research", quotas={"a100": {GPU: 3}}))
    stage.at(60).poll()
    stage.c.items[api.CLUSTER_QUEUES.name].remove(stage.vision)
    stage.poll()
    stage.at(100).poll()

    assert stage.figures(admin, 0, 100)["nominal"] == 480
    assert part(stage.figures(admin, 0, 100, ""), "cohort", "nominal") == ("research", 150)


def test_finished_pods_give_their_quota_back(stage, admin):
    job = stage.at(0).c.job("vision", "sweep", {GPU: 2}, 4, on="a100", minutes=0)
    stage.at(30).written(job.workload)
    job.workload["status"]["reclaimablePods"] = [{"name": "main", "count": 3}]
    stage.at(100).poll()

    assert stage.figures(admin, 0, 100)["reserved"] == 8 * 30 + 2 * 70


def test_a_delete_without_a_timestamp_is_timed_by_the_next_write(stage, admin):
    job = stage.at(0).run("vision", "bare", 8)
    stage.at(20).delete(job, stamped=False)
    stage.written(stage.at(21).submit("speech", "next", 1).workload)
    stage.at(100).poll()

    assert stage.figures(admin, 0, 100)["reserved"] == 8 * 21


def test_a_namespace_is_charged_to_the_team_that_it_had_at_the_time(stage, admin):
    labels = stage.c.find(NAMESPACES, "vision")["metadata"]["labels"]
    labels["queuesight/team"] = "=Équipe"
    stage.at(0).run("vision", "long", 2)
    stage.at(40).poll()
    labels["queuesight/team"] = "labs"
    stage.at(60).poll()
    stage.at(100).poll()

    rows = stage.rows(admin, 0, 100, by="namespace")
    assert {row["team"]: round(float(row["reserved_hours"]) * 3600) for row in rows} == {"'=Équipe": 120, "labs": 80}


def test_nodes_and_pods_outside_queues_are_counted_by_flavor(stage, admin):
    stage.c.node("n1", {GPU: 16}, {"model": "a100"})
    spec = {"nodeName": "n1", "containers": [{"resources": {"requests": {GPU: "3"}}}]}
    stage.c.add(PODS, "rogue", "default", spec=spec, status={"phase": "Running"})
    stage.run("vision", "queued", 4)
    stage.poll()
    stage.at(100).poll()

    assert part(stage.figures(admin, 0, 100, by="flavor"), "allocatable", "unmanaged") == (1600, 300)


def test_an_expired_watch_is_rebuilt_from_timestamps_as_an_estimate(stage, admin):
    ended = stage.at(0).run("vision", "ended", 2)
    vanished = stage.run("vision", "vanished", 1)
    stage.at(20).poll()
    stage.at(50).finish(ended)
    stage.at(60).delete(vanished)
    stage.at(70).run("vision", "new", 4)
    stage.at(100).expire_watches()

    figures = stage.figures(admin, 0, 100)
    assert figures["reserved"] == 2 * 50 + 1 * 20 + 4 * 30  # what vanished is charged only as far as it was seen
    assert part(figures, "observed_seconds", "estimated_seconds", "gap_seconds", "started") == ("20", "80", "0", "3")
    assert "Last seen" in text(admin.get("/jobs/vision/Job/vanished/"))


def test_a_failed_read_loses_nothing_that_the_watch_still_has(stage, admin):
    job = stage.at(10).run("vision", "blink", 4)
    stage.at(20).finish(job)
    stage.delete(job)
    stage.api.fail("/workloads", 503)
    stage.at(50).poll()
    assert part(stage.figures(admin, 0, 50, ""), "reserved", "gap_seconds") == ("", "50")

    stage.api.intercept = lambda *_: None
    stage.at(100).poll()
    assert part(stage.figures(admin, 0, 100), "reserved", "observed_seconds") == (40, "100")


def test_a_long_outage_is_a_gap_and_never_zero(stage, admin):
    stage.at(0).run("vision", "long", 2)
    stage.at(100).poll()
    stage.at(3 * DAY).expire_watches()
    stage.at(3 * DAY + 100).poll()
    roll_up_all()

    rows = stage.rows(admin, 0, 3 * DAY + 100, step="day", queue="vision")
    assert [row["reserved_hours"] for row in rows] == ["0.055556", "", "", "0.055556"]
    assert [row["still_waiting"] for row in rows] == ["", "", "", "0"]
    assert rows[1]["gap_seconds"] == str(DAY)
    assert "was not observed" in text(admin.get("/capacity/"))


def test_time_before_the_first_poll_is_a_gap(stage, admin):
    stage.c.job("vision", "old", {GPU: 2}, on="a100", minutes=60)
    stage.at(100).poll()

    assert part(stage.figures(admin, -100, 100), "nominal", "reserved", "started", "gap_seconds") == (
        800,
        200,
        "0",
        "100",
    )


def test_events_that_are_delivered_again_change_nothing(stage, admin):
    victim = stage.at(0).run("vision", "victim", 8)
    urgent = stage.at(20).submit("vision", "urgent", 8)
    stage.preempt(victim, urgent)
    stage.at(30).delete(urgent)
    stage.at(40).admit(victim)
    stage.at(100).poll()
    before = stage.rows(admin, 0, 100)

    real = stage.api._events
    stage.api._events = lambda path, since: real(path, 0)
    stage.at(200).poll()

    assert stage.rows(admin, 0, 100) == before
    assert stage.figures(admin, 100, 200)["reserved"] == 800


def test_a_poll_that_dies_while_writing_is_replayed_by_the_next(stage, admin, monkeypatch):
    job = stage.at(10).run("vision", "blink", 4)
    stage.at(20).finish(job)
    stage.delete(job)
    with monkeypatch.context() as patch:
        write = Additions.write
        patch.setattr(Additions, "write", lambda self: (write(self), (_ for _ in ()).throw(DatabaseError())))
        assert not stage.at(50).poll()
    stage.at(100)

    assert Poller("default", stage.served.connect).poll()
    assert part(stage.figures(admin, 0, 100), "reserved", "started", "observed_seconds") == (40, "1", "100")


@pytest.mark.parametrize("hours", [-3, 3])
def test_history_goes_by_the_clusters_clock(stage, admin, hours):
    stage.skew = timedelta(hours=hours)
    stage.poll()
    job = stage.at(10).run("vision", "blink", 4)
    stage.at(20).finish(job)
    stage.at(100).poll()

    assert part(stage.figures(admin, 0, 100), "reserved", "observed_seconds") == (40, "100")


def test_a_clock_that_steps_back_counts_nothing_twice(stage, admin):
    stage.at(0).run("vision", "long", 2)
    for seconds in (100, 40, 70, 150):
        stage.at(seconds).poll()

    assert part(stage.figures(admin, 0, 150), "reserved", "observed_seconds") == (300, "150")


def test_a_timeline_outlives_its_job(stage, admin, tenant):
    hog = stage.at(0).run("speech", "secret-hog", 12)
    job = stage.at(10).submit("vision", "train", 8)
    stage.at(20).poll()
    stage.at(70).admit(job)
    stage.at(80).preempt(job, hog)
    stage.at(90).admit(job)
    stage.at(200).finish(job)
    stage.delete(job)
    stage.at(300).poll()

    page = text(tenant("vision").get("/jobs/vision/Job/train/"))
    steps = ["Created", "Waiting: Quota in use", "Admitted on a100, after 1 min", "Preempted for another team's job"]
    places = [page.index(step) for step in (*steps, "Finished (Succeeded), after running for 1 min", "Deleted")]
    assert places == sorted(places)
    assert "secret-hog" not in page
    assert "train" in text(admin.get("/jobs/?state=finished"))
    assert "train" not in text(admin.get("/jobs/?state=running"))
    assert tenant("speech").get("/jobs/vision/Job/train/").status_code == 404


def test_a_held_job_goes_on_as_its_workload(stage, admin):
    held = stage.at(0).c.held("vision", "late", {GPU: 2}, minutes=5)
    stage.at(10).poll()
    stage.at(50).c.workload(held, [{"name": "main", "template": held["spec"]["template"]}], minutes=0)
    stage.poll()

    assert "1 job" in text(admin.get("/jobs/"))
    assert "Waiting: No Workload" in text(admin.get("/jobs/vision/Job/late/"))
    assert part(stage.figures(admin, 0, 50), "unmet_other", "abandoned", "still_waiting") == (100, "0", "0")


def test_pruning_keeps_whole_days_and_says_so(stage, admin, settings):
    settings.HISTORY_DAYS = 2
    job = stage.at(0).run("vision", "old", 2)
    stage.at(7200).finish(job)
    stage.delete(job)
    stage.at(5 * DAY).poll()
    days = (-12 * 3600, 12 * 3600)
    before = stage.rows(admin, *days)
    roll_up_all()

    assert stage.rows(admin, *days) == before
    assert not models.PastJob.objects.exists()
    assert not models.Interval.objects.filter(kind="reserved").exists()
    refused = admin.get(f"/export/capacity.csv?from={stage.iso(60)}")
    assert (refused.status_code, "only whole days" in refused.text) == (400, True)

    settings.HISTORY_MONTHS = 1
    stage.at(70 * DAY).expire_watches()
    roll_up_all()
    assert part(stage.figures(admin, *days, ""), "reserved", "gap_seconds") == ("", str(DAY))
