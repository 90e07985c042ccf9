"""Opening the first release's database, and migrating when several processes start together."""

import os
from contextlib import ExitStack

import pytest
from django.apps import apps
from django.test import Client

from dashboard.cli import main
from dashboard.models import Job, Tenancy, User
from dashboard.sync.poller import Poller
from integrations.cluster.recording import RecordedTransport
from tests.clusters import GPU, one_team
from tests.dashboard.reading import text
from tests.deploy import first_release
from tests.deploy.first_release import ROWS, holder, waiting_names
from tests.running.processes import environment, eventually, started

pytestmark = pytest.mark.slow

PAGES = {
    "/": "too-big",
    "/waiting/": "no queue named mian",
    "/jobs/vision/Job/train/": "a100",
    "/jobs/speech/Job/too-big/": "can never give more than 4",
    "/queues/": "speech",
    "/queues/vision/": "a100",
    "/flavors/a100/": "model=a100",
    "/coverage/": "search",
    "/health/": "v0.19.2",
    "/capacity/": "Capacity",
    "/metrics": 'cause="exceeds-capacity"',
}


def test_the_first_releases_database_opens_whole(transactional_db, settings):
    settings.PASSWORD_HASHERS = [*settings.PASSWORD_HASHERS, "django.contrib.auth.hashers.PBKDF2PasswordHasher"]
    first_release.lay()

    assert main(["migrate"]) == 0

    for model in apps.get_app_config("dashboard").get_models():
        rows = list(model.objects.order_by("pk"))
        if model is not Tenancy:  # which the upgrade fills in
            assert [row.pk for row in rows] == [row["id"] for row in ROWS.get(model._meta.db_table, ())]
        assert not hasattr(model, "record") or all(row.record for row in rows)
    assert [path for path, words in PAGES.items() if words not in text(holder("admin").get(path))] == []
    assert waiting_names("admin") == {"next", "too-big", "typo", "unlabelled"}
    assert (waiting_names("speech"), waiting_names("lin")) == ({"too-big", "typo"}, {"next"})
    assert holder("revoked").get("/waiting/").status_code == 401
    assert holder("admin").get(f"/advice/{Job.objects.get(name='next').key}/").status_code == 200
    ada = Client()
    ada.post("/sign-in/", {"username": "ada", "password": "correct horse"})
    assert "token 4 (revoked)" in ada.get("/admin/audit/").text
    assert Client().post("/sign-in/link/").status_code == 302
    assert User.objects.get(username="lin").last_login

    builder = one_team()
    builder.job("vision", "later", {GPU: 16})
    assert Poller("default", lambda: RecordedTransport(builder.recording(), "a test cluster")).poll()
    assert waiting_names("admin") == waiting_names("lin") == {"later"}


def test_of_processes_that_start_together_one_migrates_and_the_rest_wait(tmp_path, request):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path / "data"), QUEUESIGHT_SECRET_KEY="k" * 50)
    if "DATABASE_URL" in os.environ:
        env["DATABASE_URL"] = request.getfixturevalue("empty_database")
    logs = [tmp_path / f"{name}.log" for name in ("waits", "first", "second")]
    with ExitStack() as running:
        waiter = running.enter_context(started(["queuesight", "migrate", "--wait"], env, logs[0]))
        eventually(logs[0].read_text)
        assert ("Waiting" in logs[0].read_text(), waiter.poll()) == (True, None)
        others = [running.enter_context(started(["queuesight", "migrate"], env, log)) for log in logs[1:]]
        assert [process.wait(60) for process in (waiter, *others)] == [0, 0, 0]
    assert [log.stem for log in logs if "Applied" in log.read_text()] in (["first"], ["second"])
