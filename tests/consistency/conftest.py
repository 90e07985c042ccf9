"""The demo and each recording, polled once for all the tests that read it."""

from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import msgspec
import pytest
from django.db import transaction
from django.test import Client

from dashboard import models
from dashboard.access.credentials import create_token
from dashboard.demo.cluster import build
from dashboard.history.rollup import roll_up
from dashboard.records.periods import DAY, HOUR
from dashboard.records.spans import Span
from dashboard.sync.poller import Poller
from integrations.observe import Target
from tests.consistency.pages import main_of
from tests.fake_api import FakeApi

SHARED = Path(__file__).parents[3] / "shared/recordings"
# Of a recording that has two moments, the one with jobs in it.
RECORDINGS = [
    *SHARED.glob("*/*/cluster.json.gz"),
    *SHARED.glob("coverage/*/after.json.gz"),
    *SHARED.glob("forecast/*/before.json.gz"),
]


def _stay_as_it_is(seconds):
    """Lengthens history as polls would that found nothing changed."""
    history = models.History.objects.get()
    span = Span(kind="observed", start=history.through, end=history.through + seconds)
    columns = {"key": "evidence", "kind": span.kind, "start": span.start, "end": span.end}
    models.Interval.objects.create(cluster=history.cluster, data=msgspec.json.encode(span), **columns)
    models.History.objects.update(through=span.end)
    roll_up(models.History.objects.get())


def client_for(**rights):
    return Client(headers={"Authorization": f"Bearer {create_token(None, 1, **rights)}"})


def reader(**rights):
    """A function that gives the main element of a page, as the holder of such a token sees it."""
    client = client_for(**rights)
    return cache(lambda path: main_of(client.get(path)))


@pytest.fixture(
    scope="module",
    params=["demo", *(pytest.param(path, marks=pytest.mark.recorded) for path in sorted(RECORDINGS))],
    ids=lambda source: str(source).removeprefix(f"{SHARED}/"),
)
def site(request, django_db_setup, django_db_blocker, tmp_path_factory):
    with django_db_blocker.unblock(), transaction.atomic():
        if request.param == "demo":
            with FakeApi(build(datetime.now(UTC))) as api:
                api.publish()
                target = Target(kubeconfig=api.kubeconfig(tmp_path_factory.mktemp("demo") / "kubeconfig"))
                assert Poller("default", target.connect).poll()
        else:
            assert Poller("default", Target(recording=str(request.param)).connect).poll()
        # With two days, Capacity reads stored totals, and has a period to compare with.
        _stay_as_it_is(2 * DAY + HOUR if request.param == "demo" else HOUR)
        models.Cluster.objects.update(poll_took_seconds=HOUR)  # so that it stays current, however long the tests take
        yield SimpleNamespace(is_demo=request.param == "demo", page=reader(role="admin"))
        transaction.set_rollback(True)
