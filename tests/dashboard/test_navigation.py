"""The navigation, the switch between clusters, and filters that stay in sight."""

import html
import re

import pytest
from django.utils.html import strip_tags

from dashboard.models import Cluster
from tests.clusters import GPU, cluster
from tests.dashboard.reading import body, text
from tests.dashboard.routes import HTMX, by_token


@pytest.fixture
def small(serve):
    builder = cluster("a100")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "train", {GPU: 16})
    return serve(builder)


def links(response, label):
    """The titles in one row of the navigation. The current one has a star."""
    row = re.search(rf'<nav aria-label="{label}">(.*?)</nav>', body(response), re.S)
    found = re.findall(r"<a href=\S+?( aria-current=\S+?)?>(.+?)</a>", row[1] if row else "")
    return [strip_tags(title) + "*" * bool(current) for current, title in found]


def address_of(title, response):
    found = re.findall(r'<a href="([^"]+)"[^>]*>(.+?)</a>', body(response))
    return html.unescape(next(address for address, words in found if strip_tags(words) == title))


def test_a_page_stands_under_its_section_and_tab(small, admin):
    job = admin.get("/jobs/vision/Job/train/")
    assert links(job, "Main") == ["Overview", "Jobs*", "Queues and nodes", "Capacity", "Set-up", "Health"]
    assert links(job, "Jobs") == ["Waiting*", "All jobs", "Usage", "Check a job"]
    assert links(admin.get("/coverage/preview/"), "Set-up") == ["Coverage", "Preview a change*"]
    assert "Tokens*" in links(admin.get("/admin/tokens/"), "Access")


@pytest.mark.parametrize(
    ("viewer", "sections"),
    [
        ({"namespaces": ["vision"]}, ["Home*", "Jobs", "Queues", "Capacity", "Set-up"]),
        ({"role": "reviewer"}, ["Overview*", "Queues and nodes", "Capacity"]),
        ({"role": "admin"}, ["Overview*", "Jobs", "Queues and nodes", "Capacity", "Set-up", "Health"]),
    ],
)
def test_a_viewer_is_offered_only_pages_that_open_for_them(small, viewer, sections):
    client = by_token(**viewer)
    home = client.get("/")
    assert links(home, "Main") == sections
    for section in sections[1:]:
        first = client.get(address_of(section, home))
        tabs = [client.get(address_of(title.rstrip("*"), first)) for title in links(first, section)]
        assert {response.status_code for response in (first, *tabs)} == {200}


@pytest.mark.parametrize(
    ("here", "there"),
    [
        ("/waiting/?cluster=default&q=tr&namespace=vision&page=1", "/waiting/?q=tr&namespace=vision"),
        ("/placement/?namespace=vision&rule=2", "/placement/?namespace=vision"),
        ("/capacity/?period=7d&queue=vision", "/capacity/?period=7d&queue=vision"),
        ("/jobs/vision/Job/train/?workload=", "/waiting/"),
        ("/queues/vision/", "/queues/"),
        ("/manual/causes/", "/manual/causes/"),
    ],
)
def test_switching_cluster_keeps_the_page_and_its_filters(small, admin, settings, here, there):
    settings.CLUSTERS = {**settings.CLUSTERS, "west": settings.CLUSTERS["default"]}
    Cluster.objects.create(name="west")

    address = address_of("west", admin.get(here))

    assert address == f"/clusters/west{there}"
    assert admin.get(address).status_code == 200


def test_filters_stay_in_the_cluster_that_the_query_names(small, admin):
    for path in ("/waiting/", "/jobs/", "/queues/", "/coverage/", "/capacity/"):
        assert '<input type="hidden" name="cluster" value="default"' in body(admin.get(f"{path}?cluster=default"))


def test_a_filter_that_a_link_set_is_shown_kept_and_can_be_removed(demo, admin):
    for path, name in (("/waiting/", "submitter"), ("/coverage/", "namespace"), ("/placement/", "namespace")):
        response = admin.get(f"{path}?{name}=<i>&q=a")

        assert f"{name.capitalize()}: <i> ✕" in text(response)
        assert f'<input type="hidden" name="{name}" value="&lt;i&gt;"' in body(response)
        assert 'from-link" href="?q=a"' in body(response)


def test_a_menu_offers_and_selects_a_value_that_this_cluster_lacks(small, admin):
    shown = body(admin.get('/capacity/?flavor="><i>'))
    assert '<option value="&quot;&gt;&lt;i&gt;" selected>&quot;&gt;&lt;i&gt;</option>' in shown
    assert '<option value="" selected>' not in shown.partition('name="flavor"')[2].partition("</select>")[0]


def test_a_refresh_gets_the_whole_page(small, admin):
    def words(response):
        return re.sub(r"\d+ s\b", "", text(response))

    for path in ("/", "/waiting/", "/jobs/vision/Job/train/", "/queues/vision/", "/capacity/", "/clusters/", "/check/"):
        refreshed = admin.get(path, headers={**HTMX, "HX-Target": "live"})
        assert f'id="refresh" hidden hx-get="{path}"' in body(refreshed)
        assert words(refreshed) == words(admin.get(path))
