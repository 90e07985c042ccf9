"""The Capacity page and its CSV: conclusions, bad periods, and who sees what."""

import html
import re
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection
from django.test import Client

from dashboard import models
from dashboard.access.credentials import create_token
from dashboard.history.upkeep import roll_up_all
from dashboard.upgrades.too_big import set_too_big_apart
from integrations.activity import epoch
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.reading import body, csv_rows, text

pytestmark = pytest.mark.slow

HOUR = 3600


@pytest.fixture
def morning(stage):
    """speech runs 6 GPUs on a quota of 4 for ten hours; one job of vision waits for quota, and one for its owner."""
    stage.at(0).run("speech", "asr", 6)
    stage.submit("vision", "wide", 8)
    stage.submit("vision", "paused", 1).workload["spec"]["active"] = False
    stage.poll()
    stage.at(10 * HOUR + 900).poll()
    roll_up_all()
    return stage


def test_it_leads_with_conclusions_that_match_the_csv(morning, admin):
    page = text(admin.get("/capacity/"))
    rows = csv_rows(admin.get("/export/capacity.csv?by=flavor"))

    assert "Quota that sat idle 60.0 GPU-hours That is 50% of the quota, or 6.0 GPUs on average" in page
    assert "speech was over its a100 quota 100% of the time, and borrowed 20.0 GPU-hours" in page
    assert "Demand that more quota would have met 80.0 GPU-hours" in page
    assert "Demand that it would not 10.0 GPU-hours The main causes: Deactivated" in page
    assert "quota reserved, not how busy" in page
    assert [(row["nominal_hours"], row["reserved_hours"], row["unmet_quota_hours"]) for row in rows] == [
        ("120.000000", "60.000000", "80.000000")
    ]


def test_waiting_for_another_resource_does_not_argue_for_gpus(stage, admin):
    stage.written(stage.c.team("etl", {"a100": {GPU: 8, "cpu": 2}}))
    stage.c.job("etl", "first", {GPU: 1, "cpu": 2}, on="a100", minutes=0)
    stage.c.job("etl", "second", {GPU: 1, "cpu": 2}, minutes=0)
    stage.poll()
    stage.at(HOUR).poll()

    page = text(admin.get("/capacity/?queue=etl"))
    assert "No job waited for lack of quota for GPUs" in page
    assert "Short of another resource (1.0)" in page
    assert "more quota would have met 2.0 CPU-hours" in text(admin.get("/capacity/?queue=etl&resource=cpu"))


def test_memory_is_called_by_its_name(stage, admin):
    stage.written(stage.c.team("etl", {"a100": {"memory": "8Gi"}}))
    stage.poll()
    stage.at(HOUR).poll()

    assert "No job waited for lack of quota for memory" in text(admin.get("/capacity/?resource=memory"))


def test_it_compares_with_the_period_before(morning, admin):
    morning.run("speech", "more", 3)
    morning.at(20 * HOUR).poll()

    page = text(admin.get(f"/capacity/?from={morning.iso(11 * HOUR)}&to={morning.iso(20 * HOUR)}"))
    assert "\N{MINUS SIGN}48% on 51.8 in the period before" in page


@pytest.mark.parametrize(
    ("query", "fault"),
    [
        ("from=2026-03-02&to=2026-03-01", "reversed"),
        ("from=2026-03-02&to=2026-03-02", "reversed or empty"),
        ("from=2031-01-01&to=2031-02-01", "in the future"),
        ("from=yesterday", "Write a date like"),
        ("to=2026-02-30", "Write a date like"),
        ("to=0001-01-05", "Write a date like"),
        ("from=9999-12-31T23:59:59-23:00", "Write a date like"),
        ("from=1970-01-01", "the limit"),
        ("by=colour", "“by”"),
        ("step=year", "“step”"),
        ("by=queue&namespace=vision", "by=namespace"),
    ],
)
@pytest.mark.parametrize("path", ["/capacity/", "/export/capacity.csv"])
def test_a_bad_period_names_the_fault(stage, admin, path, query, fault):
    reply = admin.get(f"{path}?{query}")

    assert (reply.status_code, fault in text(reply)) == (400, True)


def test_an_unfinished_period_ends_now_and_an_offset_is_honoured(morning, admin):
    [row] = csv_rows(admin.get("/export/capacity.csv?from=2026-03-02T15:00:00%2B02:00&to=2026-04-01&queue=speech"))

    assert (row["period_start"], row["period_end"]) == ("2026-03-02T13:00:00Z", "2026-03-02T22:15:00Z")


def test_a_tenant_gets_their_own_figures_and_a_reviewer_everyones(morning, tenant):
    own = tenant("vision")
    reviewer = Client(headers={"Authorization": f"Bearer {create_token(None, 1, role='reviewer')}"})

    for path in (
        "/capacity/",
        "/capacity/?namespace=speech",
        "/export/capacity.csv",
        "/export/capacity.csv?by=namespace",
    ):
        seen = body(own.get(path)).replace("namespace=speech", "")
        assert "research" not in seen
        assert "speech" not in seen or "namespace=speech" in path
    assert [
        row["reserved_hours"] for row in csv_rows(own.get("/export/capacity.csv?by=namespace&namespace=speech"))
    ] == []
    [row] = csv_rows(own.get("/export/capacity.csv"))
    assert (row["nominal_hours"], row["unmet_quota_hours"]) == ("80.000000", "")
    assert own.get("/export/capacity.csv?by=flavor").status_code == 400
    assert {row["namespace"] for row in csv_rows(reviewer.get("/export/capacity.csv?by=namespace"))} == {
        "vision",
        "speech",
    }
    assert "asr" not in text(reviewer.get("/capacity/?by=namespace"))


def test_cores_and_bytes_are_given_in_cores_and_gib(stage, admin):
    stage.written(stage.c.team("etl", {"a100": {"cpu": "2500m", "memory": "1536Mi"}}))
    stage.at(HOUR).poll()

    rows = stage.rows(admin, 0, HOUR, queue="etl")
    assert [(row["unit"], row["nominal_hours"]) for row in rows] == [("cores", "2.500000"), ("GiB", "1.500000")]


def test_before_any_history_it_says_so(stage, admin):
    assert "There is no history yet" in text(admin.get("/capacity/"))


def test_a_semicolon_never_starts_a_cell_of_its_own(stage, admin):
    stage.submit("vision", "odd", 1, queue="a;=1+1")
    stage.poll()

    assert ',"a;\'=1+1",' in body(admin.get("/export/waiting.csv"))


@pytest.fixture
def mixed(stage):
    """For two hours, robotics's `either` waits for a100 or h100, and `huge` fits neither."""
    for flavor in ("h100", "l4"):
        stage.c.flavor(flavor)
    stage.written(stage.c.team("robotics", {"a100": {GPU: 2}, "h100": {GPU: 2}}))
    stage.written(stage.c.team("search", {"l4": {GPU: 2}}))
    for flavor in ("a100", "h100"):
        stage.c.job("robotics", f"on-{flavor}", {GPU: 2}, on=flavor, minutes=0)
    stage.submit("robotics", "either", 2)
    stage.submit("robotics", "huge", 16)
    stage.poll()
    stage.at(2 * HOUR + 900).poll()
    return stage


def lacked_quota(client, query):
    page = text(client.get(f"/capacity/?{query}"))
    return re.search(r"more quota would have met (\S+)", page)[1]


@pytest.mark.parametrize("is_rolled_up", [False, True])
def test_a_flavor_is_shown_with_the_demand_that_could_have_used_it(mixed, admin, is_rolled_up):
    if is_rolled_up:
        roll_up_all()

    for by in ("queue", "namespace", "flavor"):
        lacked = [lacked_quota(admin, f"by={by}&flavor={flavor}") for flavor in ("", "a100", "h100", "l4")]
        assert lacked == ["4.0", "4.0", "4.0", "0"]
    assert "shared: a100 or h100" in text(admin.get("/capacity/?queue=robotics&flavor=h100"))
    rows = mixed.rows(admin, 0, 2 * HOUR, flavor="h100")
    assert [(row["flavor"], row["unmet_short_hours"], row["unmet_too_big_hours"]) for row in rows] == [
        ("any", "36.000000", "32.000000"),
        ("h100", "0.000000", "0.000000"),
    ]
    assert [row["flavor"] for row in mixed.rows(admin, 0, 2 * HOUR, flavor="any")] == ["any"]


def test_old_totals_keep_their_demand_and_get_the_too_big_set_apart(mixed, admin):
    roll_up_all()
    expected = mixed.rows(admin, 0, 2 * HOUR)
    models.Total.objects.filter(flavor__startswith="any|").update(flavor="any", unmet_too_big=0)

    set_too_big_apart(apps, SimpleNamespace(connection=connection))

    assert mixed.rows(admin, 0, 2 * HOUR) == expected
    for by in ("queue", "namespace", "flavor"):
        assert [lacked_quota(admin, f"by={by}&flavor={flavor}") for flavor in ("h100", "l4")] == ["4.0", "0"]
    assert "shared: flavors not recorded" in text(admin.get("/capacity/?flavor=h100"))


def test_a_job_that_could_never_fit_is_no_case_for_more_quota(mixed, admin):
    assert "Demand that it would not 32.0 GPU-hours The main causes: Too big to fit" in text(admin.get("/capacity/"))


def test_gpus_in_no_quota_are_mentioned(stage, admin):
    stage.c.items[api.FLAVORS.name][0]["spec"] = {"nodeLabels": {"model": "a100"}}
    stage.c.node("inside", {GPU: 16}, {"model": "a100"})
    stage.c.node("outside", {GPU: 8}, {"model": "b200"})
    stage.poll()
    stage.at(HOUR).poll()

    assert "Installed but in no quota: nodes in no flavor (8.0) and a100 (4.0)." in text(admin.get("/capacity/"))


def test_a_download_has_the_pages_filters_in_its_rows_and_its_name(stage, admin):
    stage.written(stage.c.team("etl", {"a100": {GPU: 1, "cpu": 2}}))
    stage.at(2 * HOUR + 900).poll()

    page = body(admin.get("/capacity/?queue=etl&resource=cpu"))
    download = admin.get(html.unescape(re.search(r'href="([^"]+)">By hour', page)[1]))
    assert download["Content-Disposition"] == (
        'attachment; filename="capacity-default-by-queue-etl-cpu-2026-03-02-1200-to-2026-03-02-1400-each-hour.csv"'
    )
    assert [(row["period_start"][11:16], row["resource"], row["nominal_hours"]) for row in csv_rows(download)] == [
        ("12:00", "cpu", "2.000000"),
        ("13:00", "cpu", "2.000000"),
    ]


def test_hours_are_refused_where_only_days_are_kept(morning, admin):
    models.History.objects.update(exact_from=epoch(morning.start) + 12 * HOUR)

    reply = admin.get("/export/capacity.csv?from=2026-03-02&step=hour")
    assert (reply.status_code, "only whole days are kept" in text(reply)) == (400, True)


def test_every_row_can_be_put_on_one_page_to_print(stage, admin):
    for number in range(30):
        stage.written(stage.c.team(f"team-{number:02}", {"a100": {GPU: 1}}))
    stage.at(HOUR).poll()

    assert "These are 30 of 32 queues" in text(admin.get("/capacity/?flavor=a100"))
    page = text(admin.get("/capacity/?flavor=a100&rows=all"))
    assert len(set(re.findall(r"team-\d\d a100", page))) == 30
    assert "GPUs on a100, by queue:" in page


@pytest.mark.parametrize(
    ("start", "end", "field"),
    [("2026-03-02", "2026-03-01", "to"), ("2031-01-01", "2031-02-01", "from"), ("soon", "2026-03-01", "from")],
)
def test_a_bad_period_keeps_the_form(stage, admin, start, end, field):
    page = body(admin.get(f"/capacity/?from={start}&to={end}&flavor=a100&resource=cpu&by=namespace"))

    assert re.findall(r'name="(\w+)"[^>]*aria-invalid', page) == [field]
    for kept in (f'value="{start}"', f'value="{end}"', '"a100" selected', '"cpu" selected', '"namespace" selected'):
        assert kept in page
