import csv
from pathlib import Path

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from playwright.sync_api import expect

from tests.running.processes import output, serving

pytestmark = pytest.mark.slow

PASSWORD = "a long enough one"
PAGES = ("/", "/waiting/", "/jobs/language/Job/rlhf-13b/", "/queues/", "/queues/vision/", "/flavors/gb200/")
PAGES += ("/coverage/", "/coverage/preview/", "/check/", "/health/", "/password/", "/sign-in/")
PAGES += ("/account/", "/admin/users/", "/admin/users/1/", "/admin/tokens/", "/admin/audit/", "/admin/clusters/")
PAGES += ("/admin/confirm/", "/nodes/", "/nodes/h100-03/", "/usage/", "/changes/", "/capacity/why/")
PAGES += ("/capacity/", "/jobs/?state=waiting", "/placement/", "/clusters/", "/admin/notifications/", "/manual/causes/")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("browser"), "--demo", QUEUESIGHT_POLL_SECONDS="5") as process:
        yield process


def enter(page, server):
    page.goto(output(["queuesight", "link"], server.env))
    page.get_by_role("button", name="Open the demo").click()


# Rules whose violations would not count are not run, and only names and markup come back from the browser.
FIND_SERIOUS_VIOLATIONS = """async () => {
    const serious = axe._audit.rules.filter(rule => rule.enabled && ["serious", "critical"].includes(rule.impact));
    const wanted = serious.filter(rule => !rule.tags.some(tag => axe._audit.tagExclude.includes(tag)));
    const found = await axe.run({runOnly: wanted.map(rule => rule.id), resultTypes: ["violations"]});
    return found.violations.map(violation => [violation.id, violation.nodes[0].html]);
}"""


def serious_violations(page):
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    return page.evaluate(FIND_SERIOUS_VIOLATIONS)


def test_the_check_of_accessibility_finds_faults(page):
    page.set_content("<html lang=en><title>A page</title><input><p style='color: #eee'>Faint words</p>")

    assert {rule for rule, _ in serious_violations(page)} == {"label", "color-contrast"}


def test_sign_in_filter_open_a_job_and_download_the_csv(page, server):
    enter(page, server)
    page.goto(f"{server.url}/password/")
    for field in page.locator("input[type=password]").all():
        field.fill(PASSWORD)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Sign out").click()

    page.goto(f"{server.url}/waiting/")
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    page.locator("select[name=namespace]").select_option("genomics")
    expect(page.locator("tbody tr")).to_have_count(3)
    assert "namespace=genomics" in page.url
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    with Path(download.value.path()).open(encoding="utf-8-sig") as file:
        assert {row["name"] for row in csv.DictReader(file)} == {"fold-batch-13", "variant-qc", "align-reads"}

    page.get_by_role("link", name="variant-qc").click()
    expect(page.locator(".answer")).to_contain_text("fold-batch-13 is ahead")
    page.get_by_role("button", name="Copy").first.click()
    assert page.evaluate("navigator.clipboard.readText()").startswith("kubectl patch")
    assert page.errors == []


def test_every_page_is_accessible_and_fits_the_window(page, server):
    enter(page, server)
    for path in PAGES:
        page.goto(server.url + path)
        if "/Job/" in path:
            page.wait_for_selector(".fixes")
        for scheme, width in (("dark", 390), ("light", 1280)):
            page.emulate_media(color_scheme=scheme)
            page.set_viewport_size({"width": width, "height": 800})
            assert (path, scheme, serious_violations(page)) == (path, scheme, [])
            assert (path, page.evaluate("document.documentElement.scrollWidth")) == (path, width)
    assert page.errors == []


def test_a_refresh_keeps_open_folds_focus_and_scroll(page, server):
    page.set_viewport_size({"width": 1280, "height": 500})
    enter(page, server)
    page.goto(f"{server.url}/jobs/language/Job/rlhf-13b/")
    page.locator(".fixes summary").first.click()
    page.locator("#status summary").click()
    scrolled = page.evaluate("scrollY")
    page.evaluate("document.querySelector('.answer').id = 'old'")

    page.wait_for_selector("#old", state="detached")

    expect(page.locator("#status summary")).to_be_focused()
    expect(page.locator("details[open]")).to_have_count(2)
    assert page.evaluate("scrollY") == scrolled > 0


def test_a_cell_opens_its_rules_and_a_failed_refresh_says_so(page, server):
    enter(page, server)
    page.goto(f"{server.url}/coverage/")
    page.locator("a.cell.stranded").first.click()
    expect(page.get_by_role("dialog")).to_contain_text("the controller skips it even with a queue")
    page.keyboard.press("Escape")

    page.context.set_offline(True)

    expect(page.get_by_role("alert")).to_contain_text("no longer being refreshed", timeout=30_000)
