"""Messages fit their service, failures say what went wrong, and nothing is given up in silence."""

import socket

import pytest

from dashboard import models
from dashboard.notify.delivery import notify
from tests.clusters import GPU
from tests.dashboard.reading import body, text
from tests.notify.steps import add_channel, ask, poll_and_notify, send_test
from tests.webhook import Discord, Telegram

pytestmark = pytest.mark.slow

DAY = 24 * 3600


def start_jobs(stage, admin, channel, count):
    """Jobs with long names, each of which someone has asked about, start together. Gives the names."""
    names = [f"train-{number:02}-{'x' * 50}" for number in range(count)]
    jobs = [stage.c.job("vision", name, {GPU: 0}, minutes=0) for name in names]
    stage.poll()
    for name in names:
        ask(admin, channel, name)
    for job in jobs:
        stage.admit(job)
    return names


def times_told(hook, names):
    told = "\n".join(hook.messages).replace("\\", "")
    return [told.count(f"vision/{name} has started") for name in names]


@pytest.mark.parametrize(("service", "options"), [(Discord, ""), (Telegram, ""), (Telegram, "?format=markdown")])
def test_a_long_message_is_split_at_line_ends_to_fit_the_service(stage, admin, monkeypatch, service, options):
    with service(monkeypatch) as chat:
        names = start_jobs(stage, admin, add_channel(admin, chat.url + options), 25)
        poll_and_notify(stage, 10)

    assert chat.refused == []
    assert 1 < len(chat.messages) < 6
    assert times_told(chat, names) == [1] * 25
    for message in chat.messages:
        title, *lines = message.splitlines()
        assert "Queuesight" in title
        assert all(line.startswith("- vision/") and line.endswith("x/") for line in lines)


@pytest.mark.parametrize("queue", ["\N{ROCKET}" * 240, ":a:" * 80], ids=["emoji", "colons"])
def test_the_length_that_counts_is_the_one_after_escaping(stage, admin, monkeypatch, queue):
    with Discord(monkeypatch) as chat:
        add_channel(admin, f"{chat.url}?emojis=no", events=["owner"])  # so that apprise escapes what looks like one
        for number in range(10):
            stage.submit("vision", f"typo-{number}", 1, queue=queue)
        poll_and_notify(stage, 10)

    assert chat.refused == []
    assert "".join(chat.messages).count("- vision/typo-") == 10


def test_a_line_longer_than_the_service_takes_is_shortened(stage, admin, monkeypatch):
    from apprise import Apprise

    with Discord(monkeypatch) as chat:
        chat.longest = 120
        monkeypatch.setattr(type(Apprise.instantiate(chat.url)), "body_maxlen", 120)
        names = start_jobs(stage, admin, add_channel(admin, chat.url), 2)
        poll_and_notify(stage, 10)

    assert times_told(chat, names) == [1, 1]


def test_a_failure_in_the_middle_repeats_nothing_that_arrived(stage, admin, monkeypatch):
    with Discord(monkeypatch) as chat:
        names = start_jobs(stage, admin, add_channel(admin, chat.url), 25)
        chat.refusal = lambda message: 503 if len(chat.messages) == 1 and not chat.refused else None
        poll_and_notify(stage, 10, 30)

    assert len(chat.refused) == 1
    assert times_told(chat, names) == [1] * 25


def test_a_line_that_is_always_refused_holds_up_no_other(stage, admin, hook):
    names = start_jobs(stage, admin, add_channel(admin, hook.url), 12)
    hook.refusal = lambda message: 400 if names[2] in message else None
    poll_and_notify(stage, *range(1000, 8000, 1000))

    assert times_told(hook, names) == [1, 1, 0, *[1] * 9]
    assert "HTTP 400 (Bad Request). 1 notice will be tried again" in text(admin.get("/health/"))


def test_a_start_outlasts_a_long_outage_and_says_when_it_was(stage, admin, hook):
    names = start_jobs(stage, admin, add_channel(admin, hook.url), 1)
    hook.status = 503
    poll_and_notify(stage, 10, 2 * DAY)
    assert "1 notice will be tried again" in text(admin.get("/health/"))

    hook.status = 200
    poll_and_notify(stage, 3 * DAY)
    assert times_told(hook, names) == [1]
    assert "(As of 2026-03-02 12:00 UTC.)" in hook.messages[0]


def test_what_is_given_up_stays_on_health_until_it_is_dismissed(stage, admin, hook):
    channel = add_channel(admin, hook.url, events=["preempted"])
    [name] = start_jobs(stage, admin, channel, 1)
    victim = stage.run("vision", "victim", 8)
    stage.at(5).preempt(victim, stage.submit("speech", "other", 4))
    hook.status = 503
    poll_and_notify(stage, 10, 8 * DAY)
    hook.status = 200
    send_test(admin, channel)
    poll_and_notify(stage, 9 * DAY, 10 * DAY)

    health = text(admin.get("/health/"))
    assert "Channel team Problem" in health
    assert "Gave up 2 notices." in health
    assert f"Not sent: vision/{name} has started. ada asked to be told." in health
    admin.post(f"/admin/notifications/{channel.pk}/", {"dismiss": ""})
    assert "Channel team OK" in text(admin.get("/health/"))
    assert "Not sent" not in text(admin.get("/health/"))


def test_a_second_sender_leaves_a_channel_to_the_one_that_is_sending(stage, admin, hook, monkeypatch):
    from apprise import Apprise

    names = start_jobs(stage, admin, add_channel(admin, hook.url), 1)
    send = Apprise.notify

    def send_while_another_sender_runs(*arguments, **options):
        monkeypatch.setattr(Apprise, "notify", send)
        notify()
        return send(*arguments, **options)

    monkeypatch.setattr(Apprise, "notify", send_while_another_sender_runs)
    poll_and_notify(stage, 10)

    assert times_told(hook, names) == [1]


def failure_shown(admin, url, caplog):
    """What Health says after a test of that address. Neither the pages nor the log may quote the address."""
    reply = send_test(admin, add_channel(admin, url))
    health = admin.get("/health/")
    logged = "".join(record.getMessage() for record in caplog.records if record.name != "apprise")
    error = models.Channel.objects.get().error
    assert "hook-secret" not in body(reply) + body(health) + logged
    assert error in text(reply)
    assert error in text(health)
    return error


@pytest.mark.parametrize(("status", "phrase"), [(404, "Not Found"), (429, "Too Many Requests")])
def test_a_failure_shows_its_status(stage, admin, hook, caplog, status, phrase):
    hook.status = status
    assert failure_shown(admin, hook.url, caplog) == f"The service answered HTTP {status} ({phrase})."


def test_a_failure_does_not_name_the_chat_as_apprise_does(stage, admin, monkeypatch, caplog, capfd):
    with Telegram(monkeypatch) as chat:
        chat.status = 403
        assert failure_shown(admin, chat.url, caplog) == "The service answered HTTP 403 (Forbidden)."
    assert "987654321" not in capfd.readouterr().err


def test_a_failure_shows_a_time_out(stage, admin, hook, caplog):
    hook.open.clear()
    assert failure_shown(admin, f"{hook.url}?rto=0.05", caplog) == "The request timed out."


@pytest.mark.parametrize(
    "address",
    ["json://127.0.0.1:{}/hook-secret", "mailto://ada:hook-secret@example.test:{}?smtp=127.0.0.1&mode=insecure"],
)
def test_a_failure_shows_a_refused_connection(stage, admin, caplog, address):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        assert failure_shown(admin, address.format(deaf.getsockname()[1]), caplog) == "The connection was refused."


def test_a_failure_shows_that_tls_failed(stage, admin, hook, caplog):
    hook.finish_request = lambda connection, _: (connection.recv(4096), connection.sendall(b"HTTP/1.0 400 No\r\n\r\n"))
    assert "TLS could not be set up" in failure_shown(admin, hook.url.replace("json:", "jsons:"), caplog)


def test_old_data_makes_and_clears_no_notice_while_the_outbox_is_still_sent(stage, admin, hook):
    channel = add_channel(admin, hook.url, events=["owner"])
    stage.submit("vision", "huge", 100)
    hook.status = 503
    poll_and_notify(stage, 10)
    stage.submit("vision", "vast", 100)
    stage.at(20).poll()
    models.Job.objects.filter(name="huge").update(action="wait")
    stage.api.fail("", 503)
    hook.status = 200
    poll_and_notify(stage, 30)

    [message] = hook.messages
    assert "vision/huge" in message
    assert "vision/vast" not in message
    assert [notice.cleared_at for notice in channel.notice_set.all()] == [None]


def test_a_managers_notice_is_not_cleared_while_its_workers_cannot_be_read(fleet, admin, hook):
    add_channel(admin, hook.url, events=["owner"], namespaces="manager/vision")
    fleet.submit("train", 16)
    fleet.poll()
    notify()
    for seconds in (600, 5000):
        fleet.at(seconds).poll("manager")
        notify()
    fleet.at(5010).poll()
    notify()

    assert len(hook.messages) == 1
