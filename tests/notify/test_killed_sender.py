"""A real sender, killed while it waits for the service's answer."""

import os
import subprocess
import sys

import pytest

from tests.deploy.programs import ROOT
from tests.running.processes import environment, eventually, started

pytestmark = pytest.mark.slow

SEND_A_NOTICE = """
import sys
from dashboard.cli import main
from tests.lazy_models import make_lazily
make_lazily()
main(["migrate"])
from django.utils import timezone
from dashboard.models import Channel, Cluster
from dashboard.notify.delivery import notify

channel = Channel.objects.create(name="team", url=sys.argv[1] + "?rto=60")
cluster = Cluster.objects.create(name="default")
channel.notice_set.create(cluster=cluster, event="started", text="vision/train has started.", made_at=timezone.now())
notify()
"""
SEND_TEN_MINUTES_LATER = """
from datetime import timedelta
import django; django.setup()
from django.utils import timezone
from dashboard.notify.delivery import notify

later = timezone.now() + timedelta(minutes=10)
timezone.now = lambda: later
notify()
notify()
"""


def test_a_notice_whose_sender_is_killed_is_sent_again(tmp_path, hook, request):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path / "data"), DJANGO_SETTINGS_MODULE="dashboard.settings")
    env["PYTHONPATH"] = str(ROOT)
    if "DATABASE_URL" in os.environ:
        env["DATABASE_URL"] = request.getfixturevalue("empty_database")
    hook.status = 503
    hook.open.clear()
    with started([sys.executable, "-c", SEND_A_NOTICE, hook.url], env, tmp_path / "log") as sender:
        eventually(lambda: hook.refused or sender.poll() is not None)
        assert sender.poll() is None
    hook.status = 200
    hook.open.set()

    subprocess.run([sys.executable, "-c", SEND_TEN_MINUTES_LATER], env=env, cwd=tmp_path, check=True)
    assert ["vision/train has started" in each for each in hook.messages] == [True]
