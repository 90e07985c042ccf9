"""The estimates that the second release stored, after an upgrade."""

import pytest

from dashboard import models
from dashboard.cli import main
from dashboard.waits.scoring import track_record
from tests.deploy import second_release

pytestmark = pytest.mark.slow


def test_each_is_kept_once_and_says_nothing_of_todays_method(transactional_db, settings):
    settings.SECRET_KEY = second_release.SECRET_KEY
    cluster_id = second_release.tables()["dashboard_cluster"][0]["id"]
    times = {"renew_at": 900, "shortest": 60, "longest": 600, "simulated_shortest": 60, "simulated_longest": 600}
    stored = {"cluster_id": cluster_id, "job": "a", "queue": "q", "ahead": 0, "runs": 12, **times}
    outcome = {"waited": 700, "held": 0, "settled": 1}
    rows = [{"id": pk, "made_at": made_at, **stored, **outcome} for pk, made_at in ((1, 100), (2, 100), (3, 200))]
    second_release.lay("http://127.0.0.1/unused", dashboard_estimate=rows)

    assert main(["migrate"]) == 0

    kept = models.Estimate.objects.order_by("pk").values_list("pk", "longest", "waited", "held", "runs")
    assert list(kept) == [(1, 600, 700, False, 12), (3, 600, 700, False, 12)]
    assert track_record(models.Cluster.objects.get(pk=cluster_id)) == (0, 0)
