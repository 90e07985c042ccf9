"""Pages set names apart from words, and link those that the viewer may open."""

import html
import re
from datetime import UTC, datetime

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from dashboard.views.markup import finished
from dashboard.wording.names import collecting, of_another_cluster, queue_name
from tests.clusters import GPU, cluster
from tests.dashboard.reading import body, text


def names_in(response, within=r'<p class="answer">.*?</p>'):
    """Each name in a part of a page, with the path to which it links."""
    part = re.search(within, body(response), re.DOTALL)[0]
    found = re.findall(r'class="named"(?: href="([^"]*)")?>([^<]*)', part)
    return [(html.unescape(name), path) for path, name in found]


@pytest.fixture
def builder():
    builder = cluster("a100")
    builder.now = datetime.now(UTC)
    return builder


def test_names_are_set_apart_even_if_they_are_words_of_the_sentence(serve, builder, admin):
    builder.team("queue", {"a100": {GPU: 8}})
    builder.job("queue", "train", {GPU: 1}, queue="named")
    serve(builder)

    page = admin.get("/jobs/queue/Job/train/")

    assert names_in(page) == [("named", ""), ("queue", ""), ("main", "")]
    [row] = admin.get("/api/v1/waiting").json()["results"]
    assert row["summary"] == "There is no queue named named in queue. It has main."
    assert row["summary"] in text(page)
    assert row["summary"] in body(admin.get("/export/waiting.csv"))


def test_a_name_is_linked_only_for_a_viewer_who_may_open_it(serve, builder, admin, tenant):
    builder.team("vision", {"a100": {GPU: 8}}, queueingStrategy="StrictFIFO")
    builder.namespace("speech")
    builder.local_queue("speech", "main", "vision")
    builder.job("vision", "head", {GPU: 9}, minutes=20)
    builder.job("speech", "behind", {GPU: 1})
    serve(builder)
    queue = ("vision", "/queues/vision/")
    head = "/jobs/vision/Job/head/"
    behind = "/jobs/speech/Job/behind/"

    assert names_in(admin.get(head)) == [queue, ("a100", "/flavors/a100/")]
    assert names_in(tenant("vision").get(head)) == [queue, ("a100", "")]
    assert names_in(admin.get(behind)) == [queue, ("vision/head", head)]
    assert names_in(tenant("speech").get(behind)) == [queue]


def test_what_does_not_exist_is_not_linked(serve, builder, admin):
    builder.team("vision", {"a100": {GPU: 8}, "mi300": {GPU: 8}})
    builder.local_queue("vision", "old", "gone")
    builder.job("vision", "train", {GPU: 1}, queue="old")
    serve(builder)

    assert names_in(admin.get("/jobs/vision/Job/train/")) == [("old", ""), ("gone", "")]
    assert set(names_in(admin.get("/queues/vision/"), "<tbody>.*?</tbody>")) == {
        ("a100", "/flavors/a100/"),
        ("mi300", ""),
    }


def test_a_longer_list_takes_no_more_queries(serve, builder, admin):
    for number in range(8):
        builder.team(f"team-{number}", {"a100": {GPU: 1}})
        builder.job(f"team-{number}", "train", {GPU: 2})
    serve(builder)

    def queries(path):
        with CaptureQueriesContext(connection) as captured:
            assert 'href="/queues/team-1/"' in body(admin.get(path))
        return len(captured)

    assert queries("/waiting/") <= queries("/waiting/?namespace=team-1")


def test_a_placeholder_from_another_page_and_markup_in_a_name_stay_text(serve, builder, admin):
    with collecting():
        imitation = queue_name("vision")
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "train", {GPU: 1}, says=imitation, nodeSelector={"model": '"><b>bold'})
    serve(builder)

    page = admin.get("/jobs/vision/Job/train/")

    assert f"<q>{imitation}</q>" in body(page)
    assert ('model="><b>bold', "") in names_in(page)
    assert "<b>bold" not in body(page)


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p>{}</p>", '<p><a class="named" href="/q/">a&quot;b</a></p>'),
        ("<a href='/'>x</a>{}", '<a href=\'/\'>x</a><a class="named" href="/q/">a&quot;b</a>'),
        ('<a href="/"><b>{}</b></a>', '<a href="/"><b><code class="named">a&quot;b</code></b></a>'),
        ("<summary>{}</summary>", '<summary><code class="named">a&quot;b</code></summary>'),
        ("<button>{}</button>", '<button><code class="named">a&quot;b</code></button>'),
        ('<p hx-select="a > b" title="{}">', '<p hx-select="a > b" title="a&quot;b">'),
        ("<title>{}</title>", "<title>a&quot;b</title>"),
    ],
)
def test_a_name_is_a_link_only_where_one_may_stand(markup, expected):
    with collecting() as collected:
        rendered = markup.format(queue_name('a"b'))

    assert finished(rendered, collected, dict.fromkeys(collected.names, "/q/")) == expected


def test_a_queue_of_another_cluster_is_not_taken_for_its_namesake():
    with collecting() as collected, of_another_cluster():
        queue_name("vision")

    assert [name.kind for name in collected.names] == ["other"]
