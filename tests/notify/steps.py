"""What the tests of notifications do again and again."""

from django.test import Client

from dashboard import models
from dashboard.notify.delivery import notify


def add_channel(admin, url, name="team", events=(), **more):
    sent = {"name": name, "url": url, "events": events, "wait_minutes": 60, "on_request": "on", **more}
    assert admin.post("/admin/notifications/", sent).status_code == 302
    return models.Channel.objects.get(name=name)


def send_test(admin, channel):
    return admin.post(f"/admin/notifications/{channel.pk}/", {"test": ""}, follow=True)


def member_of(*namespaces):
    user = models.User.objects.create_user("vera")
    for namespace in namespaces:
        user.grant_set.create(namespace=namespace)
    client = Client()
    client.force_login(user)
    return client


def ask(client, channel, name, cluster="default"):
    """Asks to be told when the job of that name starts."""
    key = models.Job.objects.filter(cluster__name=cluster, name=name, state="waiting").earliest("pk").key
    return client.post(f"/tell-me/{key}/?cluster={cluster}", {"channel": channel.pk})


def poll_and_notify(stage, *times):
    for seconds in times:
        stage.at(seconds).poll()
        notify()
