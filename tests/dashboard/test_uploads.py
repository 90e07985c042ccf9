"""Manifests that come as a file, and requests that are too large."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from integrations.cluster.yamltext import dump
from tests.cluster.test_manifests import LONG_ALIASES
from tests.clusters import GPU, job_manifest
from tests.dashboard.browsing import faults_in, form_on
from tests.dashboard.reading import text
from tests.dashboard.runs import previewed
from tests.kueue.setups import configured
from tests.lint.manifests import QUEUE

JOB = dump(job_manifest("vision", {GPU: 1}))
TOO_LARGE = "#" * 9 * 2**20


@pytest.fixture(autouse=True)
def cluster(serve):
    serve(configured())


def upload(client, content, name="job.yaml"):
    return client.post("/check/", {"manifests": "pasted: text", "file": SimpleUploadedFile(name, content)})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_checked_in_place_of_the_text_and_can_then_be_edited(admin, encoding):
    response = upload(admin, JOB.replace("\n", "\r\n").encode(encoding))
    assert [result["forecast"].outcome for result in response.context["results"]] == ["admitted"]
    assert form_on(response, "Check").values["manifests"] == [JOB]
    assert "Each is judged alone" not in text(response)


def test_several_jobs_are_said_to_be_judged_alone(admin):
    response = upload(admin, f"{JOB}---\n{JOB}".encode(), "<b>sweep.yaml")
    assert "&lt;b&gt;sweep.yaml has 2 jobs. Each is judged alone" in response.text


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        pytest.param(b"", "file is empty", id="empty"),
        pytest.param(b"a: 1\nb: c: d\n", "job.yaml is not valid YAML at line 2", id="broken"),
        pytest.param(b"\x89PNG\r\n\x1a\n\0\0", "is not text", id="a picture"),
        pytest.param(b"#" * 3 * 2**20, "job.yaml is over the limit of 2 MiB", id="large"),
        pytest.param(LONG_ALIASES.encode(), "2 MiB with aliases expanded", id="aliases"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(admin, content, expected):
    response = upload(admin, content)
    assert response.status_code == 400
    assert expected in text(response)


def test_an_empty_form_asks_for_a_manifest(admin):
    assert "or choose a file" in faults_in(admin.post("/check/", {"manifests": ""}))["manifests"]


def test_a_page_names_the_limit_on_a_request(admin):
    for response in (upload(admin, TOO_LARGE.encode()), admin.post("/coverage/preview/", {"manifests": TOO_LARGE})):
        assert response.status_code == 413
        assert "over the limit of 8 MiB" in response.text
        assert "QUEUESIGHT_URL" not in response.text


def test_the_api_names_the_limit_as_json(tenant):
    response = tenant("vision").post("/api/v1/forecast", {"manifests": TOO_LARGE}, content_type="application/json")
    assert response.status_code == 413
    assert "over the limit of 8 MiB" in response.json()["detail"]


BROKEN = JOB.replace("restartPolicy", "<i>restartPolicy").replace("image", "imgae")


def test_the_page_lists_every_problem_and_forecasts_the_other_jobs(admin):
    response = admin.post("/check/", {"manifests": f"{JOB}---\n{BROKEN}"})
    assert (response.status_code, len(response.context["results"])) == (400, 1)
    assert "1 manifest would be refused, and so gets no forecast." in text(response)
    assert "Did you mean image?" in text(response)
    assert "Did you mean restartPolicy?" in text(response)
    assert "<i>" not in response.text


def test_the_api_lists_every_problem(admin):
    response = admin.post("/api/v1/forecast", {"manifests": BROKEN}, "application/json")
    document = response.json()
    assert (response.status_code, document["forecasts"], len(document["problems"])) == (400, [], 2)
    assert document["detail"].endswith("Did you mean image? And 1 more problem.")


@pytest.mark.parametrize("strategy", ["FIFO", "[FIFO]"])
def test_the_preview_page_gives_no_effect_for_what_would_be_refused(admin, strategy):
    response = previewed(admin, manifests=QUEUE.replace("StrictFIFO", strategy))
    assert "Line 7 ClusterQueue vision spec.queueingStrategy" in text(response)
    assert "would start" not in text(response)
