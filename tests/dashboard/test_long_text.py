"""A megabyte of text from the cluster leaves every page small."""

import re
from datetime import UTC, datetime

import pytest

from dashboard import models
from dashboard.views.markup import finished
from dashboard.wording.messages.quoting import ALL_WITHHELD
from dashboard.wording.names import collecting, to_copy
from integrations.kueue import api
from tests.clusters import GPU, cluster
from tests.consistency.crawl import Crawl
from tests.dashboard.reading import text
from tests.yunikorn.clusters import leaf, yunikorn

LONG = "secret-node" + "x" * 2**20
CUT = re.compile(r"\[… [\d,]+ characters left out …\]")
LARGEST_PAGE = 60_000


def verbose_kueue():
    """Each job has a megabyte in one place."""
    builder = cluster("a100")
    builder.now = datetime.now(UTC)
    builder.node("n1", {GPU: 64}, {"model": "a100"})
    builder.team("vision", {"a100": {GPU: 8}})
    builder.job("vision", "condition", {GPU: 9}, says=LONG)
    builder.job("vision", "selector", {GPU: 1}, nodeSelector={"model": LONG})
    builder.job("vision", "label", {GPU: 1}, queue=LONG)
    builder.warn(builder.admit(builder.job("vision", "event", {GPU: 1}), "a100").owner, "FailedCreate", LONG)
    [pod] = builder.start(builder.job("vision", "pod", {GPU: 1}), "a100").pods
    waiting = {"name": "main", "state": {"waiting": {"reason": LONG, "message": LONG}}}
    pod["status"] = {"phase": "Pending", "containerStatuses": [waiting]}
    builder.add(api.ADMISSION_CHECKS, "budget", spec={"controllerName": "example.com/budget"})
    checked = builder.job("vision", "check", {GPU: 1}).workload
    builder.reserve(checked, "a100")
    checked["status"]["admissionChecks"] = [{"name": "budget", "state": "Pending", "message": LONG}]
    submitted = builder.job("vision", "submitter", {GPU: 9})
    submitted.owner["metadata"]["annotations"] = {"queuesight/submitter": LONG}
    return builder


def verbose_yunikorn():
    scheduler = yunikorn(leaf("default", 4), rules=[{"name": "provided"}], now=datetime.now(UTC))
    scheduler.job("web", "diagnostics", {"cpu": 1}, queue="root.default", says=LONG)
    scheduler.job("web", "request", {"cpu": 8}, queue="root.default", asks=LONG, user=LONG)
    scheduler.health.append({"Name": "Consistency", "Succeeded": False, "DiagnosisMessage": LONG})
    return scheduler.cluster


def pages_over_the_limit(client):
    crawl = Crawl(client, "/", each_shape=1, each_job_shape=20, leaving_out="/manual/|/export/|/admin/|/capacity/.")
    assert [fault[:300] for fault in crawl.faults] == []
    return {address[:100]: page.size for address, page in crawl.pages.items() if page.size > LARGEST_PAGE}


@pytest.mark.slow
def test_every_page_stays_small_and_marks_what_it_cuts(serve, admin, tenant):
    serve(verbose_kueue())
    models.Cluster.objects.update(error=LONG)

    assert pages_over_the_limit(admin) == {}
    assert pages_over_the_limit(tenant("vision")) == {}
    assert CUT.search(text(admin.get("/health/")))
    models.Cluster.objects.update(error="")
    for name in ("condition", "selector", "label", "event", "pod", "check"):
        assert CUT.search(text(admin.get(f"/jobs/vision/Job/{name}/"))), name
    for name in ("condition", "event", "pod", "check"):
        page = text(tenant("vision").get(f"/jobs/vision/Job/{name}/"))
        assert ALL_WITHHELD in page, name
        assert "secret-node" not in page, name


@pytest.mark.slow
def test_yunikorns_diagnostics_are_cut_too(serve, admin):
    serve(verbose_yunikorn())

    assert pages_over_the_limit(admin) == {}
    for path in ("/jobs/web/Job/diagnostics/", "/placement/"):
        assert CUT.search(text(admin.get(path))), path


def test_a_cut_keeps_the_words_after_a_quotation_and_splits_no_entity():
    with collecting() as collected:
        page = finished(f"<p>Kueue says: {'&lt;' * 9000}. Trust Kueue.</p>", collected, {})

    assert re.fullmatch(
        rf'<p><span class="long">Kueue says: (&lt;)+ {CUT.pattern} (&lt;)+\. Trust Kueue\.</span></p>', page
    )


@pytest.mark.parametrize("markup", ["<pre><code>{}</code></pre>", "<textarea>{}</textarea>", '<input value="{}">'])
def test_what_is_copied_or_sent_back_is_never_cut(markup):
    with collecting() as collected:
        assert finished(markup.format(LONG), collected, {}) == markup.format(LONG)


def test_a_command_in_a_sentence_is_never_cut():
    with collecting() as collected:
        assert LONG in finished(f"<p>Run {to_copy(LONG)}</p>", collected, {})
