"""The Celery app: `celery -A dashboard.celery worker`, and `... beat`."""

import os

from celery import Celery

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")

app = Celery("queuesight")
app.config_from_object("django.conf:settings", namespace="CELERY")


@app.task(name="dashboard.poll")
def poll() -> None:
    from dashboard.sync.poller import configured_poller  # models cannot be imported before Django is set up

    configured_poller().poll()


@app.task(name="dashboard.keep_up")
def keep_up() -> None:
    from dashboard.history.upkeep import keep_up

    keep_up()


@app.task(name="dashboard.notify")
def notify() -> None:
    from dashboard.notify.delivery import notify

    notify()
