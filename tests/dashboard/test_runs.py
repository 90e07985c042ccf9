"""Background runs: sharing, scope, cancelling, limits, and workers that die or never come."""

import json
import math
import os
import signal
import time
from dataclasses import replace
from datetime import timedelta

import pytest
from django.db.models import F
from django.utils import timezone

from dashboard.answers import runs as answers
from dashboard.answers.run_kinds import KINDS, PREVIEW
from dashboard.api import runs as api_runs
from dashboard.models import Heartbeat, Run, User
from dashboard.runs import child, worker
from integrations.kueue.whatif import preview as kueue_preview
from integrations.progress import begin_step
from tests.clusters import GPU, job_manifest
from tests.dashboard.reading import text
from tests.dashboard.routes import HTMX, by_token, signed_in
from tests.dashboard.runs import PREVIEW_PAGE, previewed, work_off
from tests.kueue.setups import ALL, JOB, configured, live
from tests.kueue.test_preview import configuration

pytestmark = pytest.mark.slow

UPGRADE = {"version": "0.99.0"}
JOB_TEXT = json.dumps(job_manifest("vision", {GPU: 1}))


@pytest.fixture(autouse=True)
def served(serve):
    builder = configured()
    live(builder, JOB, queue="")
    return serve(builder)


@pytest.fixture
def preview_does(monkeypatch):
    """Stands another function in for a preview's."""
    return lambda work: monkeypatch.setitem(KINDS, "preview", replace(PREVIEW, work=work))


@pytest.fixture
def limit_comes_at(monkeypatch):
    """Moves the clock of a run's process past any limit, as a step begins."""

    def arrange(last_step):
        report = child._Reporter.step_begins

        def step_begins(reporter, step):
            report(reporter, step)
            if step == last_step:
                monkeypatch.setattr(time, "monotonic", lambda: math.inf)

        monkeypatch.setattr(child._Reporter, "step_begins", step_begins)

    return arrange


def start(client, **sent):
    return client.post(PREVIEW_PAGE, sent or UPGRADE).url


def age(seconds):
    """Moves every run into the past."""
    by = timedelta(seconds=seconds)
    Run.objects.update(asked_at=F("asked_at") - by, began_at=F("began_at") - by, seen_at=F("seen_at") - by)
    Heartbeat.objects.update(seen_at=F("seen_at") - by)


def lint(client, manifests=JOB_TEXT):
    return client.post("/api/v1/lint", {"manifests": manifests}, "application/json")


def test_a_page_polls_its_run_with_or_without_a_script_until_the_answer_is_there(admin):
    url = start(admin)
    waiting = admin.get(url)
    assert "Waiting for its turn" in text(waiting)
    assert 'hx-trigger="every 1s"' in waiting.text
    assert f'<noscript><meta http-equiv="refresh" content="3; url={url.removesuffix("#result")}"' in waiting.text
    assert 'value="0.99.0"' in waiting.text

    work_off()

    for done in (admin.get(url), admin.get(url, headers=HTMX)):
        assert "would accept this configuration is not known" in text(done)
        assert "every 1s" not in done.text
        assert 'http-equiv="refresh"' not in done.text


def test_the_same_question_shares_a_run_until_the_snapshot_changes(admin, served):
    url = start(admin)
    assert start(signed_in("bo", "admin")) == url
    work_off()
    served.poll()
    assert start(admin) == url
    assert start(admin, version="0.98.0") != url

    served.builder.job("vision", "new", {GPU: 1})
    served.poll()

    assert start(admin) != url


def test_a_run_is_shared_for_minutes_and_expires_after_an_hour(admin):
    url = start(admin)
    work_off()
    age(6 * 60)
    assert start(admin) != url
    assert admin.get(url).status_code == 200

    age(3600)

    assert (admin.get(url).status_code, "kept for an hour" in text(admin.get(url))) == (404, True)
    work_off()
    assert not Run.objects.exists()


def test_another_releases_run_is_neither_done_nor_opened(admin):
    url = start(admin)
    Run.objects.update(release="0.0.1", question=b"of another shape")
    work_off()
    assert (admin.get(url).status_code, Run.objects.get().attempts) == (404, 0)


def test_whoever_is_no_longer_an_admin_can_neither_open_nor_cancel_their_run(admin):
    url = start(admin)
    User.objects.update(role="reviewer")
    assert (admin.get(url).status_code, admin.post(url).status_code) == (404, 404)
    assert Run.objects.get().state == "waiting"


def test_a_fault_in_the_text_is_shown_beside_the_text(admin):
    response = previewed(admin, manifests="kind: [<b>")
    assert "The text" in response.context["standing"].text
    assert "kind: [&lt;b&gt;" in response.text


def test_cancelling_kills_the_work(admin, preview_does, monkeypatch, tmp_path):
    def endless(*_):
        (tmp_path / "pid").write_text(str(os.getpid()))
        begin_step("proposed")
        time.sleep(600)

    def cancel_once_under_way(_):
        if Run.objects.filter(state="running", step="proposed").exists():
            assert "Working out why each would wait after the change" in text(admin.get(url))
            admin.post(url)

    preview_does(endless)
    monkeypatch.setattr(worker, "REPORT_SECONDS", 0.05)
    monkeypatch.setattr(worker, "note_worker", cancel_once_under_way)  # which it calls after each report
    url = start(admin)

    work_off()

    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)
    assert "It was cancelled" in text(admin.get(url))
    assert start(admin) != url


def test_past_its_limit_a_preview_gives_what_it_has_and_says_what_it_has_not(admin, served, limit_comes_at):
    served.builder.job("vision", "next", {GPU: 1})
    served.poll()
    limit_comes_at("playout")

    page = text(previewed(admin, manifests=json.dumps(configuration(**ALL))))

    assert "1 running job would be suspended" in page
    assert "Which jobs would start or be preempted is not known" in page


def test_past_its_limit_with_nothing_to_give_a_run_names_each_step_that_is_left(admin, limit_comes_at):
    limit_comes_at("manifests")
    page = text(previewed(admin, manifests=JOB_TEXT))
    assert "Not worked out: whether the manifests are valid; why each job waits now;" in page


def test_work_that_does_not_stop_by_itself_is_killed_and_the_next_run_is_done(admin, settings, monkeypatch):
    settings.RUN_SECONDS = 1
    monkeypatch.setattr(child, "GRACE_SECONDS", 1)
    monkeypatch.setattr(kueue_preview, "suspensions", lambda *_: time.sleep(600))
    stuck, following = start(admin), start(admin, manifests="[")

    work_off()

    page = text(admin.get(stuck))
    assert "stopped at its limit of 1 s" in page
    assert "what would be managed; which jobs would start or be preempted." in page
    assert admin.get(following).context["standing"].state == "refused"


@pytest.mark.parametrize(
    ("work", "words"),
    [
        pytest.param(lambda *_: os.kill(os.getpid(), signal.SIGKILL), "Its process was killed", id="killed"),
        pytest.param(lambda *_: {}["secret"], "It met a fault (KeyError).", id="a bug"),
    ],
)
def test_work_that_dies_is_shown_as_failed(admin, preview_does, work, words):
    preview_does(work)
    assert words in text(previewed(admin, **UPGRADE))


def claim_and_die(monkeypatch):
    def die(*_):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(worker, "forked", die)
        work_off()


def test_a_killed_workers_run_is_begun_again(admin, monkeypatch):
    url = start(admin)
    claim_and_die(monkeypatch)
    work_off()
    assert "is under way" in text(admin.get(url))

    age(31)

    assert not admin.get(url).context["standing"].steps_done
    assert "has not begun" in text(admin.get(url))
    work_off()
    assert "would accept this configuration" in text(admin.get(url))


def test_a_run_that_loses_two_workers_has_failed(admin, monkeypatch):
    url = start(admin)
    for _ in range(2):
        claim_and_die(monkeypatch)
        age(31)

    work_off()

    assert "Its worker stopped before it was done" in text(admin.get(url))
    assert start(admin) != url


def test_with_no_worker_the_page_the_api_and_health_say_so(admin, settings, monkeypatch):
    settings.OPTIONS = {**settings.OPTIONS, "no_poller": True}
    work_off()
    assert "Runs OK" in text(admin.get("/health/"))
    url = start(admin)
    age(31)
    monkeypatch.setattr(answers, "WORKER_EXPECTED_WITHIN", timedelta())

    words = "No Celery worker is serving the queue “runs”"
    assert words in text(admin.get(url))
    assert words in text(admin.get("/health/"))
    assert "serving the queue “chores”" in text(admin.get("/health/"))
    assert (lint(admin).status_code, words in lint(admin).json()["detail"]) == (503, True)

    age(15 * 60)
    assert "No worker took it in time" in text(admin.get(url))
    assert start(admin) != url


def test_viewers_take_turns_and_none_can_fill_the_line(admin, monkeypatch):
    monkeypatch.setattr(answers, "MAX_UNFINISHED", 3)
    for minor in range(3):
        start(admin, version=f"0.9{minor}.0")
    refused = admin.post(PREVIEW_PAGE, {"version": "0.95.0"})
    assert (refused.status_code, refused["Retry-After"], "0.95.0" in refused.text) == (429, "5", True)
    start(signed_in("bo", "admin"), version="0.96.0")

    work_off()

    versions = [PREVIEW.question_of(run).version for run in Run.objects.order_by("began_at")]
    assert versions == ["0.90.0", "0.96.0", "0.91.0", "0.92.0"]


@pytest.fixture
def worker_is_quick(monkeypatch):
    def wait_for(run, seconds):
        work_off()
        answers.wait_for(run, seconds)

    monkeypatch.setattr("dashboard.api.routes.wait_for", wait_for)


def test_a_lint_that_ends_in_time_is_answered_at_once(admin, worker_is_quick):
    document = lint(admin).json()
    assert [row["outcome"] for row in document["forecasts"]] == ["admitted"]
    assert (document["checked"], document["stale"], document["unread"]) == (1, [], [])
    for broken in ("kind: [", "\ud800: [", "\0"):
        refused = lint(admin, broken)
        assert (refused.status_code, refused.json()["detail"][:15]) == (400, "manifests, line")


def test_a_lint_past_its_limit_names_the_first_job_that_it_did_not_forecast(admin, worker_is_quick, limit_comes_at):
    limit_comes_at("forecasts")
    document = lint(admin).json()
    assert document["forecasts"] == []
    assert "Time ran out, so neither this job nor" in "".join(row["summary"] for row in document["problems"])


def test_a_slow_lint_gives_an_address_to_poll_and_keeps_the_age_of_its_snapshot(served, monkeypatch):
    monkeypatch.setattr(api_runs, "PATIENCE_SECONDS", 0)
    client = by_token(role="admin")
    accepted = lint(client)
    url = accepted["Location"]
    assert (accepted.status_code, accepted.json()["state"], accepted.json()["url"]) == (202, "waiting", url)
    assert client.get(url).status_code == 202
    assert by_token(namespaces=["vision"]).get(url).status_code == 404

    work_off()
    Run.objects.update(read_at=timezone.now().replace(year=2001))

    document = client.get(url).json()
    assert (document["checked"], document["readAt"][:4]) == (1, "2001")


def test_a_lint_can_be_cancelled(monkeypatch):
    monkeypatch.setattr(api_runs, "PATIENCE_SECONDS", 0)
    client = by_token(role="admin")
    url = lint(client)["Location"]

    assert client.delete(url).status_code == 200
    work_off()

    assert (client.get(url).status_code, Run.objects.get().attempts) == (409, 0)
