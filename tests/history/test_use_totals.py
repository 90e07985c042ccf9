"""Use counts only within reservations and evidence, and is the same however it is stored."""

import pytest

from dashboard.history.rollup import roll_up
from dashboard.history.use.counting import UseKey
from dashboard.history.use.jobs import use_chart
from dashboard.history.use.rollup import roll_up_use
from dashboard.history.use.totals import use_by_step
from dashboard.models import History, PastJob, UseTotal
from dashboard.records.periods import HOUR
from integrations.activity import epoch
from integrations.usage.series import Use
from tests.usage.stored import store_use

pytestmark = pytest.mark.django_db


def test_samples_outside_a_reservation_do_not_count(stage):
    stage.poll()
    job = stage.at(100).run("vision", "train", 4)
    stage.poll()
    stage.at(2 * HOUR + 100).finish(job)
    stage.poll()
    stage.at(4 * HOUR).poll()
    history = History.objects.get()
    key = PastJob.objects.get().key
    start = epoch(stage.start)
    store_use(history.cluster, key, start, start + 3 * HOUR, devices=6, busy=0.5)

    edges = [start, start + 130, start + 4 * HOUR]
    vision = UseKey(queue="vision")
    expected = [{vision: Use(4 * 30, 2 * 30)}, {vision: Use(4 * 7170, 2 * 7170)}]
    assert use_by_step(history, edges, ["queue"]) == expected
    roll_up(history)
    roll_up_use(history)
    assert UseTotal.objects.count() == 3
    assert use_by_step(history, edges, ["queue"]) == expected
    assert use_by_step(history, edges, ["queue"], {"namespace": ["speech"]}) == [{}, {}]
    assert {point.busy for point in use_chart(history.cluster, key)} == {0.5}
