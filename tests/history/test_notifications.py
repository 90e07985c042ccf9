import pytest
from django.test import Client

from dashboard import models
from dashboard.demo.jobs import Submitted
from dashboard.notify.delivery import notify
from dashboard.notify.events import EVENTS
from integrations.kueue import api
from tests.clusters import GPU
from tests.dashboard.reading import body, text
from tests.notify.steps import send_test
from tests.webhook import Webhook

pytestmark = pytest.mark.slow


@pytest.fixture
def hook():
    with Webhook() as server:
        yield server


def add(admin, hook, name="team", events=tuple(EVENTS), **more):
    sent = {"name": name, "url": hook.url, "events": events, "wait_minutes": 60, "on_request": "on", **more}
    assert admin.post("/admin/notifications/", sent).status_code == 302
    return models.Channel.objects.get(name=name)


def poll_and_notify(stage, seconds):
    stage.at(seconds).poll()
    notify()


def test_each_event_is_told_once_grouped_with_a_link(stage, admin, hook):
    add(admin, hook, events=["owner", "slow"])
    stage.submit("vision", "huge", 100)
    stage.submit("speech", "vast", 100)
    for seconds in (10, 20, 30):
        poll_and_notify(stage, seconds)

    [message] = hook.messages
    assert "- vision/huge: Needs 100 GPUs" in message
    assert "/jobs/speech/Job/vast/?workload=" in message
    for seconds in (3700, 3800):
        poll_and_notify(stage, seconds)
    assert [message.count("has waited over 1 h") for message in hook.messages] == [0, 2]


def test_a_channel_hears_only_what_its_namespaces_see(stage, admin, hook):
    add(admin, hook, namespaces="vision")
    victim = stage.run("vision", "victim", 8)
    other = stage.submit("speech", "secret", 4)
    stage.submit("speech", "secret-huge", 100)
    stage.at(10).preempt(victim, other)
    for seconds in (20, 30):
        poll_and_notify(stage, seconds)

    [message] = hook.messages
    assert "vision/victim was preempted for another team's job." in message
    assert "secret" not in message
    assert "speech" not in message


def test_a_finding_is_told_again_only_after_it_has_been_gone_for_a_while(stage, admin, hook):
    add(admin, hook, events=["finding"])
    notify()
    hook.messages.clear()
    for seconds, replicas in ((10, 0), (20, 1), (30, 0), (40, 1), (4000, 1), (4010, 0)):
        stage.c.manager["status"]["readyReplicas"] = replicas
        poll_and_notify(stage, seconds)

    assert ["Critical:" in message for message in hook.messages] == [True, True]


def test_a_failing_target_is_shown_and_retried(stage, admin, hook):
    add(admin, hook, events=["owner"])
    stage.submit("vision", "huge", 100)
    hook.status = 500
    poll_and_notify(stage, 10)

    health = text(admin.get("/health/"))
    assert "Failing." in health
    assert "1 notice will be tried again" in health
    assert "hook-secret" not in health + body(admin.get("/admin/notifications/"))
    hook.status = 200
    poll_and_notify(stage, 12)
    assert hook.messages == []
    poll_and_notify(stage, 30)
    assert len(hook.messages) == 1
    assert "Working." in text(admin.get("/health/"))


def test_a_tenant_can_ask_to_be_told_of_a_start(stage, admin, hook):
    own = add(admin, hook, events=[], namespaces="vision")
    foreign = add(admin, hook, "theirs", [], namespaces="speech")
    user = models.User.objects.create_user("vera")
    client = Client()
    user.grant_set.create(namespace="vision")
    client.force_login(user)
    holder = stage.run("speech", "holder", 12)
    job = stage.submit("vision", "train", 8)
    stage.poll()
    address = f"/tell-me/{job.workload['metadata']['uid']}/"

    assert "theirs" not in text(client.get("/jobs/vision/Job/train/"))
    assert client.post(address, {"channel": foreign.pk}).status_code == 404
    assert client.post(f"/tell-me/{holder.workload['metadata']['uid']}/", {"channel": own.pk}).status_code == 404
    assert client.post("/admin/notifications/", {"name": "mine", "url": hook.url}).status_code == 404
    assert "You will be told in team" in text(client.post(address, {"channel": own.pk}, follow=True))
    poll_and_notify(stage, 10)
    assert hook.messages == []
    stage.finish(holder)
    stage.admit(job)
    for seconds in (20, 30):
        poll_and_notify(stage, seconds)
    [message] = hook.messages
    assert "vision/train has started. vera asked to be told." in message


def test_cluster_text_cannot_mention_or_link(stage, admin, hook):
    add(admin, hook, events=["owner"])
    stage.submit("vision", "typo", 1, queue="<!channel>[x](y)@here")
    poll_and_notify(stage, 10)

    [message] = hook.messages
    assert "channel" in message
    assert not any(sign in message for sign in ("<!", "](", "@here"))


def test_an_unusable_address_is_refused_without_being_repeated(stage, admin, hook, caplog):
    reply = admin.post(
        "/admin/notifications/", {"name": "x", "url": "nonsense://s3cret", "events": ["owner"], "wait_minutes": 1}
    )

    assert (reply.status_code, "apprise cannot use it" in text(reply)) == (400, True)
    assert "s3cret" not in body(reply) + caplog.text
    assert "The test reached team" in text(send_test(admin, add(admin, hook)))


def test_a_job_is_not_called_slow_while_the_cluster_cannot_be_read(stage, admin, hook):
    add(admin, hook, events=["slow"])
    stage.run("speech", "holder", 12)
    stage.submit("vision", "train", 8)
    stage.at(10).poll()
    stage.api.fail("", 503)
    poll_and_notify(stage, 4000)

    assert hook.messages == []


def test_a_request_follows_a_job_through_its_workloads_and_a_preemption_to_its_start(stage, admin, hook):
    channel = add(admin, hook, events=[])
    other = stage.run("speech", "holder", 12)
    held = stage.c.held("vision", "fresh", {GPU: 8}, minutes=0)
    stage.poll()
    admin.post(f"/tell-me/{held['metadata']['uid']}/", {"channel": channel.pk})
    for seconds in (10, 20):  # its Workload is made, and then made anew
        notify()
        stage.c.items[api.WORKLOADS.name][1:] = []
        job = Submitted(
            held,
            stage.at(seconds).c.workload(
                held, [{"template": held["spec"]["template"], "count": 1, "name": "main"}], minutes=0
            ),
        )
        job.workload["metadata"]["uid"] = f"made-at-{seconds}"
        poll_and_notify(stage, seconds)
    assert hook.messages == []

    stage.at(30).admit(job)
    stage.at(35).preempt(job, other)
    poll_and_notify(stage, 40)
    assert hook.messages == []

    stage.at(45).admit(job)
    poll_and_notify(stage, 50)
    assert ["vision/fresh has started" in message for message in hook.messages] == [True]
