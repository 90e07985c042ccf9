"""Statements about the demo's jobs and queues that more than one page makes."""

import pytest

from tests.consistency.conftest import client_for, reader
from tests.consistency.pages import card, number, rows, with_class, words
from tests.dashboard.reading import csv_rows

pytestmark = [pytest.mark.slow, pytest.mark.django_db, pytest.mark.parametrize("site", ["demo"], indirect=True)]


def test_a_flavor_has_its_queues_shared_demand(site):
    def lacked(flavor):
        page = site.page(f"/capacity/?period=24h&queue=speech&flavor={flavor}")
        return number(words(with_class(card(page, "Demand that more quota"), "figure")[0]))

    assert lacked("h100") == lacked("a100") == lacked("") == 5 * 6 * 24


def test_a_queue_with_no_guarantee_is_not_said_to_borrow(site):
    assert "0 queues" in words(card(site.page("/capacity/?period=24h&resource=memory"), "Queues that always borrow"))


def test_a_job_under_both_schedulers_is_one_row_with_both_reasons(site):
    [row] = rows(site.page("/waiting/?q=embed-users").find(".//section"))

    assert "holds Kueue's quota" in words(row["Why it waits"])
    assert "YuniKorn: Quota in use" in words(row["Why it waits"])


def test_yunikorn_is_no_flavor_and_its_nodes_count_every_pod(site):
    overview = site.page("/")

    assert "YuniKorn" not in words(card(overview, "Use of each flavor"))
    assert "YuniKorn" not in words(card(site.page("/queues/"), "Flavors"))
    assert "229 of 304 GPUs 0 by YuniKorn's pods" in words(card(overview, "Nodes that YuniKorn may use"))


def test_what_only_yunikorn_queues_is_not_said_to_run_at_once(site):
    def unlabelled(namespace):
        page = site.page(f"/coverage/rules/?namespace={namespace}&integration=deployment")
        return words(page).partition("Without one")[2], words(with_class(page, "decided")[-1])

    text, decided = unlabelled("fraud")
    assert (text.split()[0], "YuniKorn schedules its pods" in decided) == ("Managed", True)
    text, decided = unlabelled("vision")
    assert (text.split()[0], "It names no queue" in decided) == ("Ignored", True)


def test_live_objects_follow_the_kind_and_can_be_exported(site):
    query = "?verdict=managed&integration=deployment"
    shown = rows(card(site.page(f"/coverage/{query}"), "Live objects"))
    exported = csv_rows(client_for(role="admin").get(f"/export/objects.csv{query}"))

    assert [words(row["Object"].find("strong")) for row in shown] == [row["name"] for row in exported]
    assert {row["kind"] for row in exported} == {"Deployment"}


@pytest.mark.parametrize("name", ["adhoc-export", "ctr-nightly", "ablation-depth"])
def test_a_stuck_job_has_waited_as_long_on_both_lists(site, name):
    [waiting] = rows(site.page(f"/waiting/?q={name}").find(".//section"))
    [job] = rows(site.page(f"/jobs/?q={name}").find(".//section"))

    assert (words(with_class(job["State"], "chip")[0]), words(job["Waited"])) == ("Waiting", words(waiting["Waited"]))


def test_an_evicted_job_is_not_called_running(site):
    [why] = client_for(role="admin").get("/api/v1/why?namespace=robotics&name=sim-rollouts").json()["others"]
    [job] = rows(site.page("/jobs/?q=sim-rollouts").find(".//section"))
    [kicker] = with_class(site.page("/jobs/robotics/Job/sim-rollouts/"), "kicker")

    assert why["status"] == "evicted"
    assert words(with_class(job["State"], "chip")[0]) == words(kicker) == "Evicted, stopping"


def test_home_offers_no_room_in_a_queue_that_refuses_the_team(site):
    room = rows(card(reader(namespaces=["interns"])("/"), "Room in your queues"))

    assert [(words(row["Queue"]), words(row["Free"])) for row in room] == [
        ("interns GPUs on l4", "3"),
        ("spot CPUs on spot · does not accept your jobs", "0"),
    ]


@pytest.mark.parametrize("role", ["tenant", "reviewer"])
def test_home_has_the_teams_findings_and_no_others(site, role):
    findings = words(card(reader(role=role, namespaces=["vision"])("/"), "Findings"))

    assert "ablation-depth has been preempted 6 times" in findings
    assert "legacy-ranker" not in findings
