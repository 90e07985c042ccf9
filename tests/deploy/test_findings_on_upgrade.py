"""The findings that the second release stored as sentences, after an upgrade."""

from unittest.mock import ANY

import pytest
from django.utils import timezone

from dashboard import models
from dashboard.cli import main
from dashboard.notify.delivery import notify
from dashboard.wording.findings import STORED_AS_TEXT
from integrations.cluster.http import HttpTransport
from tests.deploy import second_release
from tests.deploy.first_release import holder
from tests.deploy.second_release import CLUSTERS, NOW
from tests.deploy.test_second_release import poll, resumed
from tests.webhook import Webhook

pytestmark = pytest.mark.slow

RELEASED = second_release.tables()["dashboard_finding"]
NOT_YET_TOLD = RELEASED[0]


def sent_notice(finding):
    return {
        "id": finding["id"],
        "event": "finding",
        "subject": f"{finding['data']['code']}/{finding['namespace']}",
        "text": finding["data"]["summary"],
        "path": "/health/#findings",
        "state": "sent",
        "made_at": "2026-03-01 02:00:00",
        "channel_id": 1,
        "cluster_id": finding["cluster_id"],
    }


@pytest.fixture
def webhook(transactional_db, settings, monkeypatch):
    """Upgrades a database whose admins' channel has been told of every finding but the first."""
    monkeypatch.setattr(HttpTransport, "now", lambda _: NOW)
    monkeypatch.setattr(timezone, "now", lambda: NOW)
    settings.SECRET_KEY = second_release.SECRET_KEY
    settings.CLUSTERS = {name: {**settings.OPTIONS, "multikueue_name": name} for name in CLUSTERS}
    admins, tenants = second_release.tables()["dashboard_channel"]
    with Webhook() as webhook:
        second_release.lay(
            webhook.url,
            dashboard_channel=[
                {**admins, "url": webhook.url, "events": '["finding"]'},
                {**tenants, "url": webhook.url, "events": "[]"},
            ],
            dashboard_notice=[sent_notice(finding) for finding in RELEASED if finding is not NOT_YET_TOLD],
        )
        assert main(["migrate"]) == 0
        yield webhook


def shown_findings():
    admin = holder("admin")
    rows = [row for name in CLUSTERS for row in admin.get(f"/api/v1/findings?cluster={name}").json()["results"]]
    return [(row["code"], row["severity"], row["summary"], row["fix"], row["evidence"]) for row in rows]


def poll_every_cluster(folder):
    with resumed("default") as default, resumed("east") as east:
        poll({"default": default, "east": east}, folder)
    assert not any(row.record.variant == STORED_AS_TEXT for row in models.Finding.objects.all())


def test_findings_read_the_same_and_in_the_same_order_before_the_next_poll_and_after_it(webhook, tmp_path):
    rows = sorted(RELEASED, key=lambda row: (row["cluster_id"], row["rank"], row["key"]))
    stored = [row["data"] for row in rows]
    expected = [(old["code"], old["severity"], old["summary"], old["fix"], old.get("evidence", [])) for old in stored]
    assert shown_findings() == expected

    poll_every_cluster(tmp_path)

    # The flavor has no node at all, as a pool that grows from zero has not, so today's rule makes that one a note.
    (code, _, summary, _, evidence), *others = expected
    shown = shown_findings()
    [reworded] = [finding for finding in shown if finding not in others]
    assert reworded == (code, "note", summary, ANY, evidence)
    assert [finding for finding in shown if finding != reworded] == others
    assert sorted(models.Finding.objects.values_list("key", flat=True)) == sorted(row["key"] for row in RELEASED)


def test_no_finding_is_told_again(webhook, tmp_path):
    notify()
    poll_every_cluster(tmp_path)
    notify()

    [message] = webhook.messages
    assert [finding for finding in RELEASED if finding["data"]["summary"] in message] == [NOT_YET_TOLD]
