"""Who is blamed while a poll is late."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from dashboard.models import Cluster
from dashboard.sync import outcome
from dashboard.sync.poller import Poller
from tests.clusters import one_team
from tests.running.processes import eventually

pytestmark = pytest.mark.slow

POLLER_BLAMED = "the poller, or Celery"


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("has_been_read", [False, True])
def test_a_cluster_that_hangs_is_blamed_before_the_poll_gives_up(serve, admin, settings, monkeypatch, has_been_read):
    settings.METRICS_TOKEN = "m" * 32
    served = serve(one_team(), poll=has_been_read)
    if has_been_read:
        Cluster.objects.update(polled_at=timezone.now() - timedelta(hours=1))
    monkeypatch.setattr(outcome, "STALL", timedelta(seconds=0.5))
    if connection.vendor == "sqlite":  # in memory, threads lock each other out of a table instead of waiting
        connection.cursor().execute("PRAGMA read_uncommitted = 1")
    hanging, release = threading.Event(), threading.Event()

    def hang(path, *_):
        if path.endswith("/workloads"):
            hanging.set()
            release.wait(60)

    served.api.intercept = hang
    with ThreadPoolExecutor(1) as pool:
        stored = pool.submit(served.poll)
        pool.submit(lambda: connection.close())  # that thread's own
        try:
            assert hanging.wait(60)
            eventually(lambda: Cluster.objects.get().error)
            pages = [admin.get(path).text for path in ("/", "/health/")]
            metrics = admin.get("/metrics", headers={"Authorization": f"Bearer {'m' * 32}"}).text
        finally:
            release.set()

    for page in pages:
        assert f"{served.api.url} is not answering in time" in page
        assert POLLER_BLAMED not in page
    assert 'queuesight_poll_ok{cluster="default"} 0' in metrics
    assert stored.result()
    assert Cluster.objects.get().is_current


@pytest.mark.parametrize(("lease_seconds", "blamed"), [(30, False), (-30, True)])
def test_the_poller_is_blamed_only_if_no_poll_is_under_way(serve, admin, lease_seconds, blamed):
    serve(one_team())
    now = timezone.now()
    Cluster.objects.update(polled_at=now - timedelta(hours=1), lease_until=now + timedelta(seconds=lease_seconds))
    assert (POLLER_BLAMED in admin.get("/").text) == blamed


def test_health_does_not_show_an_unexpected_error(db, admin):
    def connect():
        raise KeyError("spec")

    Poller("default", connect).poll()

    page = admin.get("/health/").text
    assert "a fault in Queuesight" in page
    assert "KeyError" not in page
