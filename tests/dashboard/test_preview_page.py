"""What the pages for a preview and for checking a job put first."""

import json

from integrations.cluster.objects import RESOURCE_QUOTAS
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import text
from tests.dashboard.runs import previewed
from tests.kueue.setups import ALL, JOB, configured, live
from tests.kueue.test_preview import configuration, kueue


def test_the_jobs_that_would_be_suspended_come_first(serve, admin):
    builder = configured()
    live(builder, JOB, queue="")
    serve(builder)

    page = text(previewed(admin, manifests=json.dumps(configuration(**ALL))))

    assert "but would then suspend 1 running job" in page
    assert page.index("Running jobs that would be suspended") < page.index("Live objects that change")
    assert "0 would be preempted" not in page


def test_the_worst_new_finding_comes_before_the_verdict(serve, admin):
    serve(configured())
    cycle = [kueue("Cohort", "a", parentName="b"), kueue("Cohort", "b", parentName="a")]

    response = previewed(admin, manifests=json.dumps(cycle))

    assert text(response).index("cycle") < text(response).index("would accept this configuration")
    assert "verdict admin" in response.text


def test_a_newer_release_is_not_shown_as_all_clear(serve, admin):
    serve(configured())
    response = previewed(admin, version="0.99.0")
    assert "would accept this configuration is not known" in text(response)
    assert "verdict running" not in response.text


def test_a_job_whose_pods_would_be_refused_is_not_shown_as_starting(serve, admin):
    builder = configured()
    builder.add(RESOURCE_QUOTAS, "cap", "vision", spec={"hard": {"pods": "0"}})
    serve(builder)

    page = text(admin.post("/check/", {"manifests": json.dumps(job_manifest("vision", {GPU: 1}))}))

    assert "Pods would be refused" in page
    assert "ResourceQuota cap would refuse" in page


def test_the_headline_of_an_unknown_outcome_is_one_sentence(serve, admin):
    serve(configured(featureGates={"Novel": True}))

    response = admin.post("/check/", {"manifests": json.dumps(job_manifest("vision", {GPU: 1}))})

    assert '<p class="answer">What would happen to it is not known.</p>' in response.text
    assert "the model expects this: It would be admitted" in text(response)
