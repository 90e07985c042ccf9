"""What only a browser shows: an open page follows its cluster, and leaves the reader's place and text alone."""

import json
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from tests.clusters import GPU, cluster
from tests.fake_api import FakeApi
from tests.running.processes import output, serving

pytestmark = pytest.mark.slow

PASSWORD = "a long enough one"


def cluster_with(job):
    builder = cluster("a100")
    builder.now = datetime.now(UTC)
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "holder", {GPU: 4}, on="a100")
    builder.job("vision", job, {GPU: 8})
    return builder


@pytest.fixture(scope="module")
def site(tmp_path_factory, browser):
    """Two clusters, of which the tests change west, and the cookies of an admin who double-clicked their link."""
    folder = tmp_path_factory.mktemp("refresh")
    with FakeApi(cluster_with("train-east")) as east, FakeApi(cluster_with("train-west")) as west:
        apis = {"east": east, "west": west}
        entries = [{"name": name, "kubeconfig": api.kubeconfig(folder / name)} for name, api in apis.items()]
        (folder / "clusters").write_text(json.dumps(entries))
        with serving(folder, "--clusters", "clusters", QUEUESIGHT_POLL_SECONDS="1") as server:
            with browser.new_context() as context:
                page = context.new_page()
                page.goto(output(["queuesight", "link"], server.env))
                page.locator("button").evaluate("button => { button.click(); setTimeout(() => button.click(), 10) }")
                page.get_by_label("New password").fill(PASSWORD)
                page.get_by_label("The same again").fill(PASSWORD)
                page.get_by_role("button", name="Save").click()
                expect(page.locator("#messages")).to_contain_text("saved", timeout=30_000)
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

    too_many_for_a_menu = '<div class="field"><input id="filter-queue"></div>'
    swap = """(form, content) => {
        htmx.swap(form, content, {swapStyle: "morph"}, {contextElement: form});
        return form.querySelector("#filter-queue").tagName;
    }"""
    assert page.locator("form.filters").evaluate(swap, too_many_for_a_menu) == "INPUT"
    # Typing cancels a refresh that is under way, and htmx logs that with these two.
    assert [error for error in page.errors if not error.startswith(("htmx:sendAbort", "htmx:afterRequest"))] == []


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


def test_typed_text_outlasts_the_session_and_is_sent_after_a_sign_in_elsewhere(page, site):
    visit(page, site, "/clusters/west/check/")
    manifest = page.get_by_label("Manifest, in YAML")
    manifest.fill(manifest.input_value().replace("my-job", "typed-job"))
    page.context.clear_cookies(name="queuesight_session")
    refresh_until(page, "#offline >> text=Your session has ended")
    page.route("**/check/", lambda route: route.fallback() if route.request.method == "POST" else route.abort())

    other_tab = page.context.new_page()
    other_tab.goto(f"{site.url}/account/")
    other_tab.get_by_label("Username").fill("admin")
    other_tab.get_by_label("Password").fill(PASSWORD)
    other_tab.get_by_role("button", name="Sign in").click()
    other_tab.wait_for_selector("text=Your tokens")
    page.get_by_role("button", name="Check").click()  # with no refresh since, its CSRF token is the old one

    expect(page.locator("#result")).to_contain_text("typed-job", timeout=30_000)


@pytest.mark.parametrize("width", [1280, 390])
def test_the_navigation_has_room_for_more_tabs_and_long_commands_are_whole(page, site, width):
    page.set_viewport_size({"width": width, "height": 800})
    visit(page, site, "/clusters/west/jobs/vision/Job/train-west/")
    page.wait_for_selector(".command")
    add_tab = "(row, title) => row.append(Object.assign(document.createElement('a'), {textContent: title}))"
    page.locator(".tab-bar nav").evaluate(add_tab, "Changes")

    lines = "rows => rows.map(row => new Set([...row.children].map(link => link.offsetTop)).size)"
    assert page.locator(".top nav, .tab-bar nav").evaluate_all(lines) == [1, 1]
    assert page.locator("html, pre").evaluate_all("all => all.every(box => box.scrollWidth <= box.clientWidth)")


def test_a_printout_of_capacity_has_every_row_and_says_its_filters(page, site):
    for number in range(31):
        site.west.builder.team(f"team-{number:02}", {"a100": {GPU: 1}})
    site.west.publish()
    visit(page, site, "/clusters/west/capacity/?flavor=a100&rows=all")
    refresh_until(page, "#rows th a:has-text('team-') >> nth=30")  # a poll may have come in the middle of them
    page.goto(f"{site.url}/clusters/west/capacity/?flavor=a100")
    refresh_until(page, "#whole")

    page.emulate_media(media="print")
    page.pdf()

    expect(page.locator("#rows th a", has_text="team-")).to_have_count(31)
    expect(page.locator(".period")).to_contain_text("GPUs on a100")


def test_capacity_shows_an_outage(page, site):
    visit(page, site, "/clusters/west/capacity/")
    site.west.fail("", 403)
    try:
        refresh_until(page, ".banner.critical")
    finally:
        site.west.fail("nothing", 403)
    expect(page.locator(".banner.critical")).to_contain_text("cannot be read")
