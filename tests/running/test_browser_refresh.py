"""An open page follows its cluster, and leaves the reader's place alone."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.clusters import GPU, cluster
from tests.fake_api import FakeApi
from tests.running.processes import output, serving

pytestmark = pytest.mark.slow


def cluster_with(job):
    builder = cluster("a100")
    builder.now = datetime.now(UTC)
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "holder", {GPU: 4}, on="a100")
    builder.job("vision", job, {GPU: 8})
    return builder


@pytest.fixture(scope="module")
def site(tmp_path_factory, browser):
    """Two clusters, of which the tests change west, and an admin's cookies."""
    folder = tmp_path_factory.mktemp("refresh")
    with FakeApi(cluster_with("train-east")) as east, FakeApi(cluster_with("train-west")) as west:
        apis = {"east": east, "west": west}
        entries = [{"name": name, "kubeconfig": api.kubeconfig(folder / name)} for name, api in apis.items()]
        (folder / "clusters").write_text(json.dumps(entries))
        with serving(folder, "--clusters", "clusters", QUEUESIGHT_POLL_SECONDS="1") as server:
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(output(["queuesight", "link"], server.env))
                page.get_by_role("button", name="Sign in").click()
                page.wait_for_url("**/password/")
                cookies = context.cookies()
            yield SimpleNamespace(url=server.url, west=west, cookies=cookies)


def visit(page, site, path):
    """Opens a page of west's, on a clock that the test can wind forward."""
    page.context.add_cookies(site.cookies)
    page.clock.install()
    page.goto(site.url + path)
    refresh_until(page, ".freshness")


def refresh_until(page, selector):
    for _ in range(200):
        if page.locator(selector).count():
            return
        page.clock.fast_forward(5000)
        page.wait_for_timeout(200)
    raise AssertionError(f"{selector} never came")


def test_a_list_gains_rows_and_menu_entries_while_its_filter_is_typed_in(page, site):
    visit(page, site, "/waiting/?cluster=west")
    page.get_by_label("Sort by").select_option("name")
    search = page.get_by_label("Search")
    search.press_sequentially("train")
    page.wait_for_url("**q=train**")
    expect(page.locator("tbody .name")).to_have_text(["train-west"])

    site.west.builder.team("audio", {"a100": {GPU: 0}})
    site.west.builder.job("audio", "train-audio", {GPU: 1})
    site.west.publish()
    refresh_until(page, "option[value=audio]")

    page.keyboard.type("-")
    expect(page.locator("tbody .name")).to_have_text(["train-audio", "train-west"])
    expect(search).to_have_value("train-")
    expect(page.get_by_label("Sort by")).to_have_value("name")
    assert page.errors == []


def test_a_jobs_holders_change_and_its_folds_stay_as_they_were_left(page, site):
    visit(page, site, "/clusters/west/jobs/vision/Job/train-west/")
    page.wait_for_selector("td >> text=vision/holder")
    page.locator("#status summary").click()
    page.route("**/train-west/", lambda route: route.fulfill(body=with_folds_open(route.fetch().text())))
    page.locator(".switcher summary").click()
    page.locator(".switcher summary").click()

    site.west.builder.job("vision", "newcomer", {GPU: 2}, on="a100")
    site.west.publish()
    refresh_until(page, "td >> text=vision/newcomer")

    assert page.locator("#status, .switcher").evaluate_all("folds => folds.map(fold => fold.open)") == [False, True]
    expect(page.locator(".switcher summary")).to_be_focused()
    page.unroute_all(behavior="ignoreErrors")


def with_folds_open(source):
    return source.replace("<details ", "<details open ")


def test_a_selection_pauses_the_page_which_says_so_and_ages(page, site):
    visit(page, site, "/clusters/west/queues/")
    page.locator("h1").select_text()
    expect(page.locator("#paused")).to_have_text("Refreshing is paused while text is selected")
    page.clock.fast_forward(130_000)
    expect(page.locator(".freshness time")).to_have_text("2 min ago")

    page.evaluate("getSelection().removeAllRanges()")

    expect(page.locator("#paused")).to_be_hidden()
    expect(page.locator(".freshness time")).to_contain_text(" s ago")


def test_a_failed_request_opens_no_other_cells_rules(page, site):
    visit(page, site, "/clusters/west/coverage/")
    page.locator("a[data-dialog]").first.click()
    expect(page.get_by_role("dialog")).to_be_visible()
    page.keyboard.press("Escape")
    page.route("**/rules/**", lambda route: route.fulfill(status=500))

    page.locator("a[data-dialog]").last.click()

    expect(page.get_by_role("alert")).to_contain_text("A request failed")
    expect(page.get_by_role("dialog")).to_be_hidden()


def test_capacity_shows_an_outage(page, site):
    visit(page, site, "/clusters/west/capacity/")
    site.west.fail("", 403)
    try:
        refresh_until(page, ".banner.critical")
    finally:
        site.west.fail("nothing", 403)
    expect(page.locator(".banner.critical")).to_contain_text("cannot be read")
