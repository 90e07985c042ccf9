"""The second release's database, backup and recordings open whole. With DATABASE_URL, all of it is on Postgres."""

import json
from contextlib import ExitStack
from datetime import timedelta
from types import SimpleNamespace

import msgspec
import pytest
from django.apps import apps
from django.test import Client
from django.utils import timezone

from dashboard import models
from dashboard.cli import main
from dashboard.history.upkeep import roll_up_all
from dashboard.notify.delivery import notify
from dashboard.sync.poller import Poller
from dashboard.wording.findings import STORED_AS_TEXT
from dashboard.wording.placement import worded_rule
from integrations.cluster.http import HttpTransport
from integrations.observe import Target
from integrations.report import Summary
from tests.dashboard.reading import csv_rows, text
from tests.deploy import second_release
from tests.deploy.first_release import holder
from tests.deploy.second_release import CLUSTERS, NOW, PERIODS, RecordedCluster
from tests.fake_api import FakeApi
from tests.webhook import Webhook

pytestmark = pytest.mark.slow

PAGES = {
    "/": "east",
    "/clusters/default/waiting/": "tune",
    "/clusters/default/jobs/": "typo",
    "/clusters/default/jobs/vision/Job/first/": "after running for 8 h",
    "/clusters/default/jobs/vision/Job/borrower/": "Preempted for speech/urgent",
    "/clusters/default/queues/vision/": "went from 8 GPUs to 12 GPUs",
    "/clusters/default/capacity/": "Quota that sat idle",
    "/clusters/default/health/": "v0.19.2",
    "/clusters/east/jobs/vision/Job/train/": "has it too",
    "/clusters/east/placement/": "root.default",
    "/clusters/east/coverage/": "web",
    "/clusters/east/capacity/": "charged in Kueue",
    "/metrics": 'cause="quota-exhausted"',
}
# As the release answered each token: the namespaces whose hours it sees, and the jobs that it sees waiting.
EVERYWHERE = {"default/speech", "default/vision", "east/vision"}
SEEN = {
    "admin": (EVERYWHERE, {"default/tune", "default/next", "east/serve"}),
    "reviewer": (EVERYWHERE, None),
    "vision": ({"default/vision"}, {"default/next"}),
    "east-vision": ({"east/vision"}, {"east/serve"}),
    "any-vision": ({"default/vision", "east/vision"}, {"default/next", "east/serve"}),
    "lin": ({"default/speech", "east/vision"}, {"default/tune", "east/serve"}),
    "revoked": (None, None),
}
# What changes in YuniKorn's CPU rows, by the start of their period. The 26th has no intervals left to correct it by.
NO_WAITS = {"wait_p50_seconds": "", "wait_p95_seconds": ""}
NONE_WAITING = {"abandoned": 0, "still_waiting": 0, "unmet_other_hours": 0}
NOTHING_RESERVED = {"reserved_hours": 0, "peak_reserved": 0, "p95_reserved": 0, "started": 0, **NO_WAITS}
CORRECTED = {
    "2026-02-27T00:00:00Z": {**NOTHING_RESERVED, "unused_hours": 96},
    "2026-02-28T00:00:00Z": {
        **NONE_WAITING,
        "reserved_hours": 2,
        "unused_hours": 94,
        "peak_reserved": 1,
        "p95_reserved": 1,
        "started": 1,
    },
    "2026-03-01T00:00:00Z": {**NOTHING_RESERVED, **NONE_WAITING, "unused_hours": 8},
    "2026-02-01T00:00:00Z": {
        **NONE_WAITING,
        "reserved_hours": 8,
        "unused_hours": 200,
        "peak_reserved": 3,
        "p95_reserved": 1,
        "started": 2,
    },
}


@pytest.fixture
def clock(monkeypatch):
    """It stands where the release stopped, so that nothing has expired or is pruned."""
    clock = SimpleNamespace(now=NOW)
    monkeypatch.setattr(HttpTransport, "now", lambda _: clock.now)
    monkeypatch.setattr(timezone, "now", lambda: clock.now)
    return clock


@pytest.mark.parametrize("way", ["migrate", "restore"])
def test_what_the_second_release_stored_opens_whole_and_goes_on(transactional_db, settings, clock, tmp_path, way):
    settings.SECRET_KEY = second_release.SECRET_KEY
    settings.CLUSTERS = {name: {**settings.OPTIONS, "multikueue_name": name} for name in CLUSTERS}
    with Webhook() as webhook, ExitStack() as servers:
        if way == "migrate":
            second_release.lay(webhook.url)
            assert main(["migrate"]) == 0
        else:
            second_release.write_backup(tmp_path / "backup", webhook.url)
            assert main(["restore", "--replace", str(tmp_path / "backup")]) == 0

        assert_every_row_is_there()
        assert_pages_open()
        assert_people_are_still_signed_in()
        assert_tokens_see_what_they_did()
        assert_capacity_is_the_same_but_charged_once()
        roll_up_all()
        assert models.Total.objects.count() == len(second_release.tables()["dashboard_total"])
        assert_capacity_is_the_same_but_charged_once()

        apis = {name: servers.enter_context(resumed(name)) for name in CLUSTERS}
        clock.now += timedelta(hours=1)
        poll(apis, tmp_path)
        assert_tokens_see_what_they_did()
        assert_history_goes_on(apis, clock, tmp_path)
        assert_channels_deliver_only_what_is_new(webhook)


def assert_every_row_is_there():
    stored = second_release.tables()
    east = models.Cluster.objects.get(name="east")
    corrected_from = models.History.objects.get(cluster=east).exact_from
    for model in apps.get_app_config("dashboard").get_models():
        expected = stored.get(model._meta.db_table, [])
        if model is models.Total:  # the rest are rolled up again
            expected = [row for row in expected if row["cluster_id"] != east.pk or row["end"] <= corrected_from]
        rows = list(model.objects.all())
        assert {row["id"] for row in expected} <= {row.pk for row in rows}, model
        assert not hasattr(model, "record") or all(row.record for row in rows)


def assert_pages_open():
    assert [path for path, words in PAGES.items() if words not in text(holder("admin").get(path))] == []
    from_snapshot = holder("admin").get("/api/v1/why?cluster=default&namespace=speech&name=tune")
    assert from_snapshot.status_code == 200, from_snapshot.text
    assert from_snapshot.json()["waiting"][0]["fixes"]


def assert_people_are_still_signed_in():
    lin = Client()
    [session] = second_release.tables()["django_session"]
    lin.cookies["queuesight_session"] = session["session_key"]
    assert "east/vision" in text(lin.get("/account/"))
    ada = Client()
    ada.post("/sign-in/", {"username": "ada", "password": "correct horse"})
    assert "token 7 (revoked)" in text(ada.get("/admin/audit/"))


def assert_tokens_see_what_they_did():
    def exported(token, path, column):
        response = holder(token).get(f"/export/{path}")
        if response.status_code in (401, 404):
            return None
        return {f"{row['cluster']}/{row[column]}" for row in csv_rows(response)}

    hours = f"capacity.csv?by=namespace&{PERIODS[1]}"
    seen = {token: (exported(token, hours, "namespace"), exported(token, "waiting.csv", "name")) for token in SEEN}
    assert seen == SEEN


def charged_once(row):
    """One of the release's rows, as it should be now."""
    if (row["flavor"], row["resource"]) != ("YuniKorn", "cpu"):
        return row
    corrected = dict(row)
    for column, value in CORRECTED.get(row["period_start"], {}).items():
        if column in row:
            corrected[column] = f"{value:.6f}" if column.endswith(("_hours", "_reserved")) else str(value)
    return corrected


def assert_capacity_is_the_same_but_charged_once():
    admin = holder("admin")
    for by in ("queue", "namespace", "flavor"):
        expected = list(map(charged_once, second_release.capacity(by)))
        rows = [row for period in PERIODS for row in csv_rows(admin.get(f"/export/capacity.csv?by={by}&{period}"))]
        assert [{column: row[column] for column in expected[0]} for row in rows] == expected


def resumed(cluster):
    """An API server in which nothing has happened since the release's last poll."""
    api = FakeApi(RecordedCluster(cluster))
    api.changes.clear()
    api.version = 1000
    return api


def poll(apis, folder):
    for name, api in apis.items():
        api.publish()
        assert Poller(name, Target(kubeconfig=api.kubeconfig(folder / name)).connect).poll()


def assert_history_goes_on(apis, clock, folder):
    """An hour after the upgrade `tune` starts, and Kueue lets go of `train`, whose pod runs for another hour."""
    stamp = clock.now.strftime("%Y-%m-%dT%H:%M:%SZ")
    default, east = (apis[name].builder for name in CLUSTERS)
    default.start("tune", stamp, like="urgent")
    finished = {"type": "Finished", "status": "True", "reason": "Succeeded", "lastTransitionTime": stamp}
    east.find("workloads", "job-train-")["status"]["conditions"].append(finished)
    clock.now += timedelta(hours=1)
    poll(apis, folder)

    assert models.Cluster.objects.count() == len(CLUSTERS)
    assert not models.PastJob.objects.filter(gone_at__gte=NOW.timestamp()).exists()
    rows = csv_rows(holder("admin").get("/export/capacity.csv?from=2026-03-01&to=2026-03-01T04:30:00Z"))
    figures = {
        (row["cluster"], row["cluster_queue"]): (float(row["reserved_hours"]), row["started"], row["abandoned"])
        for row in rows
        if row["resource"] != "memory"
    }
    assert figures == {
        ("default", "speech"): (4 * 4.5 + 4 * 1, "1", "0"),
        ("default", "vision"): (12 * 4.5, "0", "0"),
        ("east", "vision"): (3 * 3.5, "0", "0"),
        ("east", "root.default"): (3 * 1, "0", "0"),
    }
    assert {row["gap_seconds"] for row in rows} == {"0"}


def assert_channels_deliver_only_what_is_new(webhook):
    assert models.StartRequest.objects.count() == 1
    notify()
    told = "\n".join(webhook.messages)
    assert "speech/tune has started. lin asked to be told." in told
    assert "preempted" not in told


# The release's cluster had no rule with a fault. This is one, in the form in which it stored them.
FAULTY_RULE = {
    "number": 2,
    "title": "tag team",
    "text": "Takes the queue named by the tag team, if it exists. It is only for users that match a{2}.",
    "pods": 1,
    "shadowed": "Rule 2 (tag team) normally never fires, because rule 1 (user) has no filter and places every pod "
    "first.",
    "fix": "Move it above rule 1, give rule 1 a filter, or remove it.",
    "traps": ["YuniKorn sets no tag team, so it never matches. A pod's labels are not tags."],
}


def test_placement_rules_stored_as_sentences_read_the_same_with_no_poll(transactional_db, settings, clock, tmp_path):
    settings.SECRET_KEY = second_release.SECRET_KEY
    settings.CLUSTERS = {name: {**settings.OPTIONS, "multikueue_name": name} for name in CLUSTERS}
    default, east = second_release.tables()["dashboard_cluster"]
    first_rule, *endings = east["summary"]["rules"]
    old_rules = [first_rule, FAULTY_RULE, *endings]
    old_summary = {**east["summary"], "rules": old_rules}
    with Webhook() as webhook:
        second_release.lay(webhook.url, dashboard_cluster=[default, {**east, "summary": old_summary}])
        assert main(["migrate"]) == 0

    about = models.Cluster.objects.get(name="east").about
    unstored = {"pods": 0, "via": "rule", "shadowed": "", "fix": "", "traps": []}
    assert rules_in_words(about) == [unstored | rule for rule in old_rules]
    assert msgspec.structs.replace(about, rules=()) == msgspec.convert({**old_summary, "rules": []}, Summary)
    shown = text(holder("admin").get("/clusters/east/placement/"))
    sentences = (FAULTY_RULE["text"], FAULTY_RULE["shadowed"], FAULTY_RULE["fix"], *FAULTY_RULE["traps"])
    assert [sentence for sentence in sentences if sentence not in shown] == []

    with resumed("east") as api:
        poll({"east": api}, tmp_path)

    about = models.Cluster.objects.get(name="east").about
    assert STORED_AS_TEXT not in {rule.description.variant for rule in about.rules}
    assert rules_in_words(about) == [unstored | rule for rule in east["summary"]["rules"]]


def rules_in_words(about):
    return json.loads(msgspec.json.encode([worded_rule(rule) for rule in about.rules]))


@pytest.mark.parametrize(("cluster", "waiting"), [("default", {"next", "tune"}), ("east", {"serve"})])
def test_the_second_releases_recordings_open(capsys, cluster, waiting):
    assert main(["inspect", "--recording", str(second_release.recording(cluster)), "-o", "json"]) == 0

    assert {row["name"] for row in json.loads(capsys.readouterr().out)["waiting"]} == waiting
