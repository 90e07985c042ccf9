import re
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from dashboard.models import Cluster, Job, StoredSource
from dashboard.sync.lease import lease
from dashboard.sync.poller import Poller
from integrations.kueue.api import WORKLOADS
from tests.clusters import GPU, cluster
from tests.dashboard.reading import text


def busy_cluster():
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.running = builder.job("vision", "first", {GPU: 6}, on="a100")
    builder.job("vision", "second", {GPU: 4})
    return builder


def causes():
    return dict(Job.objects.filter(state="waiting").values_list("name", "cause"))


def listed(api, plural):
    return [query for _, path, query in api.requests if path.endswith(f"/{plural}") and "watch" not in query]


def test_readyz_turns_ready_with_the_first_stored_poll(serve, client):
    served = serve(busy_cluster(), poll=False)
    assert (client.get("/healthz").status_code, client.get("/readyz").status_code) == (200, 503)
    served.poll()
    assert client.get("/readyz", headers={"Host": "10.1.2.3:8000"}).status_code == 200


def test_a_change_arrives_by_watch_with_no_relist(serve):
    served = serve(busy_cluster())
    served.builder.job("vision", "third", {GPU: 16})

    served.poll()

    assert causes() == {"second": "quota-exhausted", "third": "exceeds-capacity"}
    assert listed(served.api, "workloads") == []


def test_another_worker_resumes_from_the_stored_snapshot(serve):
    served = serve(busy_cluster())
    served.builder.items[WORKLOADS.name].remove(served.builder.running.workload)
    served.api.publish()
    served.api.requests.clear()

    assert Poller("default", served.connect).poll()

    assert causes() == {"second": "not-yet-evaluated"}
    assert listed(served.api, "workloads") == []


@pytest.mark.parametrize("damage", [{"schema": 0}, {"items": b"\xc1", "digest": "other"}], ids=["older", "damaged"])
def test_a_blob_that_cannot_be_used_is_read_again(serve, damage):
    served = serve(busy_cluster())
    StoredSource.objects.filter(key=WORKLOADS.key).update(**damage)
    served.api.requests.clear()

    assert Poller("default", served.connect).poll()

    assert causes() == {"second": "quota-exhausted"}
    assert len(listed(served.api, "workloads")) == 1


def test_an_admission_rewrites_no_other_jobs_row(serve, admin):
    builder = busy_cluster()
    small = builder.job("vision", "small", {GPU: 1})
    served = serve(builder)
    before = dict(Job.objects.values_list("name", "digest"))
    builder.start(small, "a100")

    served.poll()

    assert [name for name, digest in Job.objects.values_list("name", "digest") if before[name] != digest] == ["small"]
    assert "Needs 4 GPUs on a100; 1 is free" in text(admin.get("/waiting/"))


def test_a_poll_with_no_change_writes_no_report_row_or_blob(serve):
    served = serve(busy_cluster())
    with CaptureQueriesContext(connection) as queries:
        served.poll()
    writes = [query["sql"] for query in queries if query["sql"].startswith(("INSERT", "UPDATE"))]
    assert writes
    passing_time = ('"dashboard_cluster"', 'SET "state"', '"dashboard_history" SET "through"', "evidence/")
    passing_time += ('"dashboard_baseline" SET "read_at"',)
    assert [sql for sql in writes if not any(part in sql for part in passing_time)] == []


def test_a_failed_poll_keeps_the_last_report_and_says_so(serve, admin):
    served = serve(busy_cluster())
    served.api.fail("", 401)

    assert not served.poll()

    shown = text(admin.get("/waiting/"))
    assert "second" in shown
    assert "The cluster cannot be read" in shown
    assert "rejected the credentials" in shown
    served.api.intercept = lambda *_: None
    assert served.poll()
    assert "cannot be read" not in text(admin.get("/waiting/"))


def test_a_failed_source_keeps_its_rows_and_health_gives_the_rule_to_add(serve, admin):
    served = serve(busy_cluster())
    served.api.fail("/workloads", 403)

    assert not served.poll()

    assert causes() == {"second": "quota-exhausted"}
    assert "Part of the cluster cannot be read, so this is as it was" in text(admin.get("/"))
    assert "resources: - workloads verbs: - list - watch" in text(admin.get("/health/"))


def test_what_was_never_read_is_unknown_rather_than_nothing(serve, admin):
    builder = cluster("a100")
    served = serve(builder, poll=False)
    assert "Reading the cluster for the first time" in text(admin.get("/waiting/"))
    assert admin.get("/export/waiting.csv").status_code == 503
    served.api.fail("/workloads", 403)

    served.poll()

    assert "What is waiting is unknown" in text(admin.get("/waiting/"))
    assert "Waiting unknown" in text(admin.get("/"))
    assert admin.get("/export/waiting.csv").status_code == 503


def test_a_cluster_without_kueue_says_so_on_every_page(serve, admin):
    served = serve(cluster(), poll=False)
    served.api.intercept = lambda path, *_: (200, {"groups": []}) if path == "/apis" else None
    served.poll()
    for path in ("/", "/coverage/", "/health/", "/check/"):
        assert "Kueue is not installed" in text(admin.get(path))


def test_a_stopped_poller_is_noticed(serve, admin):
    serve(busy_cluster())
    Cluster.objects.update(polled_at=timezone.now() - timedelta(minutes=10))
    assert "no poll has finished lately" in text(admin.get("/"))


def test_a_new_job_is_not_called_workloadless_until_two_polls_agree(serve):
    builder = busy_cluster()
    builder.now = timezone.now()
    builder.held("vision", "new", {GPU: 1}, minutes=0)
    served = serve(builder)
    assert causes()["new"] == "not-yet-evaluated"
    served.poll()
    assert causes()["new"] == "workload-not-created"


def test_polls_do_not_overlap_until_the_lease_runs_out(serve):
    served = serve(busy_cluster())
    with lease(Cluster.objects.get()):
        assert not served.poll()
        Cluster.objects.update(lease_until=timezone.now() - timedelta(seconds=1))
        assert served.poll()


def test_a_poll_that_lost_its_lease_writes_nothing(serve):
    served = serve(busy_cluster())
    served.builder.job("vision", "third", {GPU: 16})
    served.api.publish()

    def connect_after_losing_the_lease():
        Cluster.objects.update(lease_number=99)
        return served.connect()

    assert not Poller("default", connect_after_losing_the_lease).poll()
    assert "third" not in causes()


def test_health_has_each_polls_requests_and_bytes(serve, admin):
    served = serve(busy_cluster())
    counts = [len(served.api.requests)]
    served.api.fail("/apis", 403)
    served.poll()

    polls = Cluster.objects.get().recent_polls
    assert [(poll["stored"], poll["requests"]) for poll in polls] == [(False, 2), (True, *counts)]
    assert re.search(rf"Failed [\d.]+ s 2 .* s {counts[0]} [\d.]+ KiB", text(admin.get("/health/")))


def test_a_time_that_utc_cannot_hold_spoils_one_object_and_not_the_poll(serve, admin):
    served = serve(busy_cluster())
    odd = served.builder.job("vision", "odd", {GPU: 1}, says="pending")
    odd.workload["status"]["conditions"][0]["lastTransitionTime"] = "0001-01-01T00:00:00+05:00"

    assert served.poll()
    assert "Unknown" in text(admin.get("/jobs/vision/Job/odd/"))
