"""Cost and use on the Capacity page and in its exports, by team and by submitter too."""

from datetime import timedelta

import pytest

from dashboard import models
from dashboard.records.periods import DAY, HOUR
from integrations.activity import epoch
from tests.clusters import GPU
from tests.dashboard.reading import body, csv_rows, text
from tests.dashboard.routes import by_token, signed_in
from tests.history.money import TWO_DAYS, set_price, two_days, usual_prices

pytestmark = pytest.mark.slow

COST = ("cost", "currency", "idle_cost", "preempted_cost", "unpriced_hours")


def exported(client, *columns, path="/export/capacity.csv", **query):
    """Those cells of each row, with no trailing zeros."""
    rows = csv_rows(client.get(path, TWO_DAYS | query))
    return [tuple(row[column].removesuffix(".000000") for column in columns) for row in rows]


def page(client, **query):
    return text(client.get("/capacity/", TWO_DAYS | query))


def test_each_hour_costs_the_price_of_its_day_in_every_grouping(stage, admin):
    two_days(stage)
    usual_prices()

    # An hour of one GPU throughout is 12 * 2 + 36 * 3 = 132 EUR. tune adds 2 * 6 * 2.
    assert exported(admin, "cluster_queue", "reserved_hours", "measured_hours", "used_hours", *COST) == [
        ("speech", "48", "", "", "132", "EUR", "", "0", "0"),
        ("vision", "204", "192", "48", "552", "EUR", "396", "24", "0"),
    ]
    assert exported(admin, "team", "used_hours", "cost", by="team") == [("ears", "", "132"), ("eyes", "48", "552")]
    assert exported(admin, "submitter", "reserved_hours", "used_hours", "cost", "preemptions", by="submitter") == [
        ("", "12", "", "24", "1"),
        ("ada", "192", "48", "528", "0"),
        ("bo", "48", "", "132", "0"),
    ]
    assert exported(admin, "cost", "still_waiting", "peak_reserved", by="flavor") == [("684", "1", "7")]
    assert exported(admin, "cost", queue="speech", step="day") == [("24",), ("72",), ("36",)]


def test_the_page_gives_the_same_figures_and_says_what_was_measured(stage, admin):
    two_days(stage)
    usual_prices()

    by_team = page(admin, by="team")

    assert "Cost of GPUs 684.00 EUR" in by_team
    assert "Reserved, but idle 144 GPU-hours That is 75% of what was measured, and cost 396.00 EUR." in by_team
    assert "76% was measured; the rest is unknown, not idle" in by_team
    assert "Work that was preempted 12.0 GPU-hours" in by_team
    assert "eyes 552.00 EUR 396.00 EUR 24.00 EUR ears 132.00 EUR 0.00 EUR Total 684.00 EUR" in by_team
    assert "not how busy" not in by_team
    assert "total of every resource, only in the queue speech" in page(admin, by="team", queue="speech")
    assert "204 48.0 94% measured 552.00 EUR 396.00 EUR idle" in page(admin)
    unmeasured = page(admin, queue="speech")
    assert ("Reserved, but idle" in unmeasured, "turn it on with --prometheus-url" in unmeasured) == (False, True)
    assert "ada vision · vision · a100 192 48.0 100% measured 528.00 EUR" in page(admin, by="submitter")


def test_what_has_no_price_is_empty_and_a_total_that_lacks_some_says_so(stage, admin):
    two_days(stage)
    assert exported(admin, *COST, queue="speech") == [("", "", "", "", "48")]
    assert exported(admin, "team", "cost", "lacks_prices", path="/export/cost.csv") == [
        ("ears", "", "true"),
        ("eyes", "", "true"),
    ]

    set_price("a100", GPU, 3, since="2026-03-03")

    assert exported(admin, *COST, queue="vision") == [("432", "EUR", "324", "", "60")]
    assert exported(admin, "cost", queue="speech", step="day") == [("",), ("72",), ("36",)]
    assert "Cost of GPUs at least 540.00 EUR There is no price for 72.0 GPU-hours" in page(admin)
    assert "Cost of GPUs \N{EN DASH}" in page(admin, to="2026-03-03")


def test_currencies_stay_apart(stage, admin):
    two_days(stage, rolled_up=False)
    set_price("a100", GPU, 2)
    set_price("a100", GPU, 3, "USD", since="2026-03-03")

    assert exported(admin, *COST, queue="vision") == [("", "EUR USD", "", "", "0")]
    assert exported(admin, "cost", "currency", "idle_cost", path="/export/cost.csv", team="eyes") == [
        ("120", "EUR", "72"),
        ("432", "USD", "324"),
    ]


def test_a_teams_total_has_every_resource_and_an_idle_queue_costs_nothing(stage, admin):
    stage.written(stage.c.team("etl", {"a100": {GPU: 1, "cpu": 4, "memory": "8Gi"}}))
    stage.c.job("etl", "load", {GPU: 1, "cpu": "1500m", "memory": "4Gi"}, on="a100", minutes=0)
    stage.poll()
    stage.at(2 * HOUR).poll()
    for resource, amount in ((GPU, 2), ("cpu", 0.1), ("memory", 0.01)):
        set_price("a100", resource, amount)

    assert exported(admin, "team", "cost", "lacks_prices", path="/export/cost.csv") == [("", "4.380000", "false")]
    assert "Cost of GPUs 4.00 EUR With every other resource, it is 4.38 EUR" in page(admin)
    assert exported(admin, "cost", "currency", queue="vision") == [("0", "EUR")]


def test_people_are_named_only_to_those_who_see_their_jobs(stage, tenant):
    two_days(stage)
    usual_prices()
    reviewer = by_token(role="reviewer")

    assert exported(tenant("speech"), "submitter", "cost", by="submitter") == [("bo", "132")]
    assert exported(tenant("speech"), "team", "cost", path="/export/cost.csv") == [("ears", "132")]
    assert exported(tenant("speech"), "team", by="team", team="eyes") == []
    assert exported(tenant("vision"), "cost", "used_hours", "idle_cost", "preempted_cost") == [("552", "", "", "")]
    assert exported(signed_in("kim", "reviewer", ["speech"]), "submitter", by="submitter") == [("bo",)]
    assert exported(reviewer, "team", by="team") == [("ears",), ("eyes",)]
    for path, by in (("/capacity/", "team"), ("/export/capacity.csv", "namespace"), ("/export/capacity.xlsx", "queue")):
        assert reviewer.get(path, {"by": "submitter"}).status_code == 400
        seen = "".join(body(tenant("speech").get(path, {"by": each})) for each in (by, "submitter"))
        assert [name for name in ("vision", "eyes", ">ada", "ada,", "552.0") if name in seen] == []


def test_the_next_holder_of_a_namespace_sees_none_of_its_earlier_use_or_cost(stage, tenant):
    two_days(stage, rolled_up=False)
    usual_prices()
    made_again = {"replaced_at": stage.start + timedelta(days=1), "history_from": epoch(stage.start) + DAY}
    models.Tenancy.objects.filter(kind="namespace", name="vision").update(**made_again)

    for by in ("namespace", "team"):
        assert exported(tenant("vision"), "used_hours", "cost", by=by) == [("24", "288")]
    assert exported(tenant("vision"), "submitter", "cost", by="submitter") == [
        ("", "0"),
        ("ada", "288"),
    ]


def test_totals_from_before_submitters_were_recorded_still_add_up(stage, admin):
    two_days(stage)
    before_midnight = models.Total.objects.filter(end__lte=epoch(stage.start) + 12 * HOUR)
    before_midnight.filter(grouping="submitter").delete()
    before_midnight.update(is_split=False)

    assert exported(admin, "submitter", "reserved_hours", by="submitter", namespace="vision") == [
        ("", "60"),
        ("ada", "144"),
    ]
