"""Who is offered which channel, what the audit log says of one, and what happens when the secret key changes."""

import pytest
from django.db import connection
from msgspec.structs import asdict

from dashboard import models
from tests.dashboard.reading import body, text
from tests.notify.steps import add_channel, ask, member_of, poll_and_notify, send_test

pytestmark = pytest.mark.slow

PAGE = "/jobs/vision/Job/train/"


@pytest.fixture
def job(stage):
    submitted = stage.submit("vision", "train", 8)
    stage.poll()
    return submitted


@pytest.mark.parametrize(
    ("hears", "granted", "is_offered"),
    [
        pytest.param("", ["vision"], False, id="the admins' channel"),
        pytest.param("vision, speech", ["vision"], False, id="shared with another team"),
        pytest.param("vision, speech", ["vision", "speech"], True, id="shared between their own teams"),
        pytest.param("*/vision", ["vision"], True, id="their team in every cluster"),
        pytest.param("default/vision, west/vision", ["vision"], False, id="shared with a namesake elsewhere"),
        pytest.param("default/vision, west/vision", ["*/vision"], True, id="both namesakes are theirs"),
    ],
)
def test_a_tenant_is_offered_only_channels_of_their_own_teams(job, admin, hook, hears, granted, is_offered):
    models.Cluster.objects.create(name="west")
    channel = add_channel(admin, hook.url, "the-room", namespaces=hears)
    vera = member_of(*granted)

    assert ("the-room" in body(vera.get(PAGE))) is is_offered
    assert ask(vera, channel, "train").status_code == (302 if is_offered else 404)
    assert "the-room" in body(admin.get(PAGE))


def test_an_earlier_request_for_the_admins_channel_is_neither_named_nor_sent(stage, job, admin, hook):
    channel = add_channel(admin, hook.url, "the-room")
    vera = member_of("vision")
    row = models.Job.objects.get()
    user = models.User.objects.get(username="vera")
    channel.startrequest_set.create(cluster=row.cluster, user=user, job=row.key, ref=asdict(row.record.ref))

    assert "the-room" not in body(vera.get(PAGE))
    assert "no longer open to you" in text(vera.get(PAGE))
    stage.admit(job)
    poll_and_notify(stage, 10)
    assert hook.messages == []
    assert "vera asked to be told, but may no longer use this channel" in text(admin.get("/health/"))


def test_the_audit_log_has_a_channels_scope(stage, admin, hook):
    team = add_channel(admin, hook.url, events=["owner"], namespaces="speech, vision")
    add_channel(admin, hook.url, "ops", events=["slow", "finding"], on_request="")
    admin.post(f"/admin/notifications/{team.pk}/remove/")

    assert list(models.AuditEntry.objects.order_by("pk").values_list("action", "detail")) == [
        ("channel-added", "team (JSON); events: owner, started; 2 namespaces: speech, vision"),
        ("channel-added", "ops (JSON); events: slow, finding; every namespace"),
        ("channel-removed", "team (JSON); events: owner, started; 2 namespaces: speech, vision"),
    ]


def test_an_address_is_stored_encrypted(stage, admin, hook):
    add_channel(admin, hook.url)

    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM dashboard_channel")
        assert "hook-secret" not in str(cursor.fetchall())


@pytest.fixture
def locked(stage, admin, hook, settings):
    """A channel that was added under the key `first…`, with a notice that has waited for days under another key."""
    settings.SECRET_KEY = "first" * 10
    admin.force_login(models.User.objects.get())
    channel = add_channel(admin, hook.url, events=["owner"])
    settings.SECRET_KEY = "other" * 10
    admin.force_login(models.User.objects.get())
    stage.submit("vision", "huge", 100)
    poll_and_notify(stage, 10, 10 * 24 * 3600)
    return channel


def test_a_channel_under_another_key_says_so_and_is_mended_by_the_right_key(stage, admin, hook, settings, locked):
    for path in ("/health/", "/admin/notifications/"):
        assert "cannot be decrypted" in text(admin.get(path))
        assert "1 notice will be kept" in text(admin.get(path))
    assert "cannot be decrypted" in text(send_test(admin, locked))

    settings.SECRET_KEY = "first" * 10
    admin.force_login(models.User.objects.get())
    assert "Give every process the same QUEUESIGHT_SECRET_KEY" in text(admin.get("/health/"))
    poll_and_notify(stage, 11 * 24 * 3600)
    assert ["vision/huge" in each for each in hook.messages] == [True]
    assert "Channel team OK" in text(admin.get("/health/"))


def test_a_channel_under_another_key_is_mended_by_its_address(stage, admin, hook, locked):
    path = f"/admin/notifications/{locked.pk}/"
    unchanged = {"name": "team", "events": ["owner"], "wait_minutes": 60}
    refused = admin.post(path, {**unchanged, "url": "nonsense://s3cret"})
    assert (refused.status_code, "s3cret" in body(refused)) == (400, False)
    assert member_of("vision").post(path, {"url": hook.url}).status_code == 404

    admin.post(path, {**unchanged, "url": hook.url})
    poll_and_notify(stage, 11 * 24 * 3600)
    assert ["vision/huge" in each for each in hook.messages] == [True]
    assert "Channel team OK" in text(admin.get("/health/"))
    assert models.AuditEntry.objects.filter(action="channel-changed").count() == 1
