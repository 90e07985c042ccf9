"""The channels and notices of a database that has addresses in the clear, as release 0.1.0 stored them."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest
from django.contrib.sessions.backends.db import SessionStore
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.utils import timezone

from dashboard.cli import main
from dashboard.cli.server import encrypt_clear_addresses
from dashboard.models import Channel
from dashboard.notify.delivery import notify
from tests.deploy import first_release
from tests.deploy.programs import ROOT
from tests.running.processes import environment

pytestmark = pytest.mark.slow

RELEASED = [("dashboard", "0002_history_and_placements"), ("sessions", "0001_initial")]
on_postgres = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs DATABASE_URL")


def lay_released(url):
    """A channel with a notice in each state, all two days old, and the traces of channels that were removed."""
    first_release.lay()
    apps = MigrationExecutor(connection).migrate(RELEASED).apps
    channels = apps.get_model("dashboard", "Channel").objects
    channel = channels.create(name="team", url=url)
    for number in range(50):
        channels.create(name=f"removed-{number}", url=f"{url}/{'x' * 1000}")
    channels.exclude(pk=channel.pk).delete()
    cluster = apps.get_model("dashboard", "Cluster").objects.get()
    then = timezone.now() - timedelta(days=2)
    for state in ("sending", "unconfirmed", "sent", "dropped"):
        channel.notice_set.create(
            cluster=cluster, event="started", subject=state, text=f"was {state}", state=state, made_at=then
        )


def was_told(hook):
    return sorted(line.split()[2] for message in hook.messages for line in message.splitlines())


def test_channels_still_work_and_what_a_killed_sender_left_is_sent(transactional_db, hook, monkeypatch, settings):
    monkeypatch.setenv("QUEUESIGHT_SECRET_KEY", settings.SECRET_KEY)
    lay_released(hook.url)
    assert main(["migrate"]) == 0
    encrypt_clear_addresses()
    assert "hook-secret" not in Channel.objects.get().stored_url

    notify()
    assert was_told(hook) == ["sending", "unconfirmed"]
    assert "Gave up 1 notice." in first_release.holder("admin").get("/health/").text


@pytest.fixture
def become(settings, tmp_path, monkeypatch):
    """Makes this a process that is given `key`, or else has a key in the data folder of that name."""

    def process(folder, key="", days_old=0):
        settings.DATA_DIR = tmp_path / folder
        path = settings.DATA_DIR / "secret-key"
        if not path.exists():
            path.parent.mkdir()
            path.write_text(folder * 50)
            made = (timezone.now() - timedelta(days=days_old)).timestamp() + 1
            os.utime(path, (made, made))
        settings.SECRET_KEY = key or path.read_text()
        monkeypatch.setenv("QUEUESIGHT_SECRET_KEY", key)

    return process


def test_an_address_moves_from_the_data_folders_key_to_the_one_that_is_set(transactional_db, hook, become):
    become("shared")
    Channel.objects.create(name="team", url=hook.url)
    become("shared", key="k" * 50)
    encrypt_clear_addresses()

    become("new", key="k" * 50)
    assert Channel.objects.get().url == hook.url


def test_a_migration_or_a_worker_with_a_mistyped_key_loses_no_address(transactional_db, hook, become):
    lay_released(hook.url)
    become("web", key="k" * 50)
    SessionStore().create()
    become("migrate", key="x" * 50)
    assert main(["migrate"]) == 0
    notify()

    become("web", key="k" * 50)
    encrypt_clear_addresses()
    channel = Channel.objects.get()
    assert (channel.url, channel.is_encrypted) == (hook.url, True)


@on_postgres
def test_processes_with_keys_of_their_own_lose_no_address(transactional_db, hook, become):
    lay_released(hook.url)
    become("web", days_old=9)
    SessionStore().create()
    become("migrate", days_old=9)
    assert main(["migrate"]) == 0
    become("worker", days_old=9)
    notify()
    assert was_told(hook) == ["sending", "unconfirmed"]
    assert "not encrypted yet" in first_release.holder("admin").get("/health/").text

    become("web", key="k" * 50)
    encrypt_clear_addresses()
    channel = Channel.objects.get()
    assert (channel.url, channel.is_encrypted) == (hook.url, True)


@on_postgres
@pytest.mark.parametrize(("days_old", "is_encrypted"), [(9, True), (0, False)], ids=["it has lasted", "it is new"])
def test_a_key_shared_with_the_web_is_used_only_if_it_lasts(transactional_db, hook, become, days_old, is_encrypted):
    lay_released(hook.url)
    become("shared", days_old=days_old)
    SessionStore().create()
    assert main(["migrate"]) == 0

    channel = Channel.objects.get()
    assert (channel.url, channel.is_encrypted) == (hook.url, is_encrypted)


# Some builds of SQLite overwrite what is deleted, and would hide the fault. The connection stays open throughout, as
# a server's does, since closing it would remove the write-ahead log.
ON_DISK = """
import sys
from pathlib import Path
import django; django.setup()
from django.conf import settings
from django.db import connection
from dashboard.cli import main
from dashboard.notify.delivery import notify
from tests.lazy_models import make_lazily
from tests.notify.test_upgrade import lay_released

make_lazily()

def files_with_address(*paths):
    return [path.name for path in paths if b"hook-secret" in path.read_bytes()]

folder, url = Path(sys.argv[1]), sys.argv[2]
connection.cursor().execute("PRAGMA secure_delete=OFF")
lay_released(url)
assert main(["backup", str(folder / "released")]) == 0
assert files_with_address(folder / "released", *settings.DATA_DIR.iterdir())[1:]

for name, command in {"upgraded": ["migrate"], "restored": ["restore", "--replace", str(folder / "released")]}.items():
    assert main(command) == 0
    assert main(["backup", str(folder / name)]) == 0
    found = files_with_address(folder / name, *settings.DATA_DIR.iterdir())
    assert not found, f"{name}: {found}"
    notify()
"""


@pytest.mark.skipif(connection.vendor != "sqlite", reason="for SQLite")
def test_no_clear_address_stays_on_disk_after_an_upgrade_or_a_restore(tmp_path, hook):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path / "data"), DJANGO_SETTINGS_MODULE="dashboard.settings")
    subprocess.run([sys.executable, "-c", ON_DISK, tmp_path, hook.url], env=env, cwd=ROOT, check=True)

    assert was_told(hook) == ["sending", "sending", "unconfirmed", "unconfirmed"]


BACK_UP = """
import sys
import django; django.setup()
from dashboard.cli import main
from tests.lazy_models import make_lazily
from tests.notify.test_upgrade import lay_released

make_lazily()

lay_released(sys.argv[2])
assert main(["backup", sys.argv[1]]) == 0
"""


@on_postgres
def test_a_move_to_postgres_with_a_passing_key_loses_no_address(transactional_db, tmp_path, hook, become):
    env = environment(QUEUESIGHT_DATA_DIR=str(tmp_path / "data"), DJANGO_SETTINGS_MODULE="dashboard.settings")
    subprocess.run([sys.executable, "-c", BACK_UP, tmp_path / "backup", hook.url], env=env, cwd=ROOT, check=True)
    become("restore")
    assert main(["restore", "--replace", str(tmp_path / "backup")]) == 0

    become("web", key="k" * 50)
    assert Channel.objects.get().url == hook.url
