"""The page and the API, for a fortnight in which okapi stopped lending to zebra."""

import re

import pytest

from benchmarks.wait_changes.histories import EARLIER, LATER
from benchmarks.wait_changes.storing import record
from dashboard import models
from dashboard.api import runs
from dashboard.history.past_changes import changes_from
from dashboard.history.timeline import write_changes
from dashboard.records.periods import DAY, HOUR, iso, moment
from integrations.units import duration
from tests.dashboard.reading import body, csv_rows, text
from tests.dashboard.routes import by_token
from tests.dashboard.runs import work_off
from tests.wait_changes.sites import BORROWING, history_of

pytestmark = pytest.mark.slow

PAGE = "/capacity/why/"
API = "/api/v1/wait-changes"
ASKED = {"queue": "zebra", "from": iso(LATER.start), "to": iso(LATER.end)}


@pytest.fixture
def fortnight(serve, monkeypatch):
    monkeypatch.setattr(runs, "PATIENCE_SECONDS", 0)
    today = BORROWING.with_team(1, lending_limit=0)
    serve(today.built())
    for model in (models.History, models.Interval):
        model.objects.all().delete()
    cluster = models.Cluster.objects.get()
    record(history_of(BORROWING, today, "others-quota"), cluster)
    write_changes(cluster, list(changes_from([row.record for row in models.QueueChange.objects.all()], lambda at: at)))


def answered(client, **asked):
    started = client.post(API, ASKED | asked, "application/json")
    work_off()
    return client.get(started["Location"]) if started.status_code == 202 else started


def test_each_viewer_gets_the_reason_with_capacitys_waits_and_only_the_names_that_are_theirs(fortnight, admin, tenant):
    answer = answered(admin).json()

    [reason] = answer["reasons"]
    assert (reason["factor"], [change["name"] for change in reason["changes"]]) == ("others-quota", ["okapi"])
    assert reason["share"] + answer["unexplained"] == pytest.approx(1)
    assert answer["earlier"]["borrowed"] > answer["later"]["borrowed"]
    for period in (answer["earlier"], answer["later"]):
        [row] = csv_rows(admin.get("/export/capacity.csv", {**ASKED, "from": period["from"], "to": period["to"]}))
        assert int(row["wait_p50_seconds"]) == period["medianWaitSeconds"]
        assert int(row["wait_p95_seconds"]) == period["p95WaitSeconds"]
    page = admin.get(answer["page"])
    assert f"to {duration(answer['later']['medianWaitSeconds'])}, mainly because other queues' quota" in text(page)
    [address] = re.findall(r'href="([^"]*)">See it among the changes', body(page))
    assert "okapi" in text(admin.get(address.replace("&amp;", "&"))).partition("1 change")[2]
    assert "okapi" in text(by_token(role="reviewer").get(answer["page"])).partition("Reasons")[2]

    zebra = tenant("zebra")
    own = answered(zebra)
    assert own.json()["reasons"][0]["factor"] == "others-quota"
    assert own.json()["later"]["nodes"] is None
    assert "okapi" not in body(own) + body(zebra.get(own.json()["page"]))
    assert zebra.get(answer["page"]).status_code == tenant("okapi").get(own.json()["page"]).status_code == 404
    assert answered(zebra, queue="okapi").status_code == answered(zebra, namespace="okapi").status_code == 404

    made_again = EARLIER.start + DAY
    namespace = models.Tenancy.objects.filter(name="zebra", kind="namespace")
    namespace.update(history_from=made_again, replaced_at=moment(made_again))
    assert "Your history begins" in answered(zebra).json()["detail"]
    assert zebra.get(own.json()["page"]).status_code == 404


def test_periods_that_cannot_be_compared_say_why(fortnight, admin):
    def refusal(**asked):
        reply = answered(admin, **asked)
        assert reply.status_code == 400
        return reply.json()["detail"]

    assert "cannot be compared. The earlier one has too few jobs: " in refusal(queue="okapi")
    assert "Check the team and the resource" in refusal(resource="gpu")
    assert "The earlier one has a gap: jobs are stored only from" in refusal(earlier=iso(EARLIER.start - 3 * DAY))
    assert "must end before that begins" in refusal(earlier=iso(EARLIER.start + HOUR))
    assert "“to” is wrong" in refusal(to="Friday")
    assert "“qeueu” is wrong" in refusal(qeueu="zebra")

    models.Interval.objects.filter(kind="observed").delete()
    started = admin.post(PAGE, ASKED)
    work_off()
    assert "cannot be compared. The earlier one has a gap: nothing is known from" in text(admin.get(started.url))


def test_capacity_and_a_queues_page_lead_to_the_form_which_stores_nothing(fortnight, admin):
    for path in (f"/capacity/?queue=zebra&from={ASKED['from']}&to={ASKED['to']}", "/queues/zebra/"):
        [address] = re.findall(r'href="([^"]*)">Why did waits change', body(admin.get(path)))
        assert '<option value="zebra" selected>' in body(admin.get(address.replace("&amp;", "&")))
    assert not models.Run.objects.filter(kind="wait-change").exists()
