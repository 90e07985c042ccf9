"""The weekly digest."""

from dashboard import models
from dashboard.notify import digest
from dashboard.notify.delivery import notify
from dashboard.records.periods import DAY, HOUR
from integrations.kueue import api
from tests.memory.acknowledging import acknowledge
from tests.notify.steps import add_channel
from tests.webhook import Webhook

SECOND_MONDAY = 7 * DAY - 12 * HOUR  # the stage begins at noon on a Monday


def test_each_channel_hears_once_of_its_own_week_against_the_one_before(stage, admin, hook, monkeypatch):
    def poll_at(seconds):
        stage.at(seconds).poll()

    stage.run("vision", "steady", 2)
    huge = stage.submit("vision", "huge", 100)
    poll_at(60)
    stage.at(SECOND_MONDAY)
    late = stage.submit("vision", "late", 4)
    stage.at(SECOND_MONDAY + HOUR).admit(late)
    stage.delete(huge)
    stage.set_quota(stage.vision, 10)
    stage.submit("speech", "vast", 100)
    stage.c.find(api.LOCAL_QUEUES, "main", "vision")["spec"]["stopPolicy"] = "Hold"
    stage.submit("vision", "parked", 1)
    poll_at(SECOND_MONDAY + 2 * HOUR)
    acknowledge(admin, models.Concern.objects.get(namespace="vision", cleared_at=None, is_hold=True), "hush", days=10)
    poll_at(SECOND_MONDAY + 7 * DAY + 7 * HOUR)

    with Webhook() as team:
        add_channel(admin, hook.url, "admins", ["digest"])
        add_channel(admin, team.url, "vision", ["digest"], namespaces="vision")
        work_it_out = digest.digest_of

        def while_another_worker_does(*asked):
            monkeypatch.setattr(digest, "digest_of", work_it_out)
            notify()
            return [*work_it_out(*asked), ("A line that only the slower worker has.", "")]

        monkeypatch.setattr(digest, "digest_of", while_another_worker_does)
        notify()
        poll_at(SECOND_MONDAY + 14 * DAY + 5 * HOUR)
        notify()

    [everything] = hook.messages
    [own] = team.messages
    for message in everything, own:
        assert message.startswith("- The week of 9 Mar to 15 Mar 2026, in UTC. http")
        assert "Waits for GPUs: 1 start, median 1 h" in message
        assert "The week before: 1 start, median 0 s" in message
        assert "Reserved: 1,004 GPU-hours, or 6.0 GPUs on average (against the week before: +199%)." in message
        assert "Resolved: Too big to fit (namespace vision" in message
        assert "Acknowledgement ends: 19 Mar." in message
        assert "from 8 GPUs to 10 GPUs" in message
    assert "namespace speech" in everything
    assert "ada noted: hush" in everything
    assert "speech" not in own
    assert "hush" not in own

    poll_at(SECOND_MONDAY + 14 * DAY + 7 * HOUR)
    models.Channel.objects.filter(name="vision").delete()
    notify()
    assert [message[:20] for message in hook.messages[1:]] == ["- The week of 16 Mar"]
