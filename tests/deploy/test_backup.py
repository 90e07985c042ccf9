"""Each test restores into the database of the test run: with DATABASE_URL, that is the move to Postgres."""

import io
import json
import shutil
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing
from importlib import import_module

import pytest
from django.apps import apps
from django.db import connection
from django.db.migrations import RunPython
from django.db.models import JSONField

from dashboard.cli import main
from dashboard.history.use.jobs import use_chart
from dashboard.models import Budget, Cluster, Price, Token, UseDay, User
from tests.deploy import first_release
from tests.deploy.first_release import holder, waiting_names
from tests.deploy.programs import ROOT
from tests.running.processes import environment

pytestmark = [pytest.mark.slow, pytest.mark.django_db(transaction=True)]
on_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="for SQLite")
on_postgres = pytest.mark.skipif(connection.vendor == "sqlite", reason="needs DATABASE_URL")

# The connection stays open, so the poll is still in the write-ahead log when it is backed up.
FILL = """
import django; django.setup()
from dashboard.cli import main
from dashboard.sync.poller import Poller
from integrations.cluster.recording import RecordedTransport
from tests import clusters
from tests.deploy import first_release
import sys

first_release.lay()
assert main(["backup", sys.argv[1] + "/old"]) == main(["migrate"]) == 0
builder = clusters.one_team()
builder.job("vision", "caf\\u00e9\\ttab", {clusters.GPU: 8}, on="a100")
assert Poller("east", lambda: RecordedTransport(builder.recording(), "east")).poll()
from tests.history.money import set_budget, set_price
set_price("a100", clusters.GPU, 2.000001)
set_budget("vision", 10**11)
from dashboard.models import PastJob
from tests.usage.stored import store_use
job = PastJob.objects.get(cluster__name="east")
store_use(job.cluster, job.key, job.created, job.created + 600, devices=8, busy=0.5)
assert main(["backup", sys.argv[1] + "/new"]) == 0
"""


@pytest.fixture(scope="module")
def backups(tmp_path_factory):
    """`old` has the first release's schema. `new` has today's, and a second cluster with history."""
    folder = tmp_path_factory.mktemp("backups")
    env = environment(QUEUESIGHT_DATA_DIR=str(folder / "data"), DJANGO_SETTINGS_MODULE="dashboard.settings")
    subprocess.run([sys.executable, "-c", FILL, folder], env=env, cwd=ROOT, check=True)
    return folder


def edited(backups, tmp_path, *statements):
    path = shutil.copy(backups / "new", tmp_path / "edited")
    with closing(sqlite3.connect(path)) as database:
        database.executescript(";".join(statements))
    return str(path)


def test_a_restore_has_every_row_and_new_ones_follow(backups):
    assert stat.S_IMODE((backups / "new").stat().st_mode) == 0o600
    assert main(["restore", str(backups / "new")]) == 0

    with closing(sqlite3.connect(backups / "new")) as source:
        for model in apps.get_models():
            [count] = source.execute(f"SELECT count(*) FROM {model._meta.db_table}").fetchone()
            assert (model, model.objects.count()) == (model, count)
    east = Cluster.objects.get(name="east")
    assert [job.record.ref.name for job in east.job_set.all()] == [job.name for job in east.pastjob_set.all()]
    assert (east.job_set.get().name, east.frozen, east.read_at.hour) == ("café\ttab", True, 12)
    assert (Price.objects.get().millionths, Budget.objects.get().millionths) == (2_000_001, 10**17)
    assert [point.busy for point in use_chart(Cluster.objects.get(name="east"), UseDay.objects.get().job)] == [0.5] * 2
    assert waiting_names("speech") == {"too-big", "typo"}
    assert holder("revoked").get("/waiting/").status_code == 401
    assert User.objects.create_user("kim").pk == 3


def test_a_database_in_use_is_replaced_only_when_asked(backups, capsys, monkeypatch):
    User.objects.create_user("kim")
    assert main(["restore", str(backups / "new")]) == 1
    assert "--replace" in capsys.readouterr().err
    assert [user.username for user in User.objects.all()] == ["kim"]

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((backups / "new").read_bytes())))
    assert main(["restore", "--replace", "-"]) == 0
    assert {user.username for user in User.objects.all()} == {"ada", "lin"}


def test_what_is_not_a_whole_backup_changes_nothing(backups, tmp_path, capsys):
    User.objects.create_user("kim")
    whole = (backups / "new").read_bytes()
    middle = len(whole) // 8192 * 4096
    damaged = whole[:middle] + b"\xff" * 16384 + whole[middle + 16384 :]
    for name, content in {"empty": b"", "text": b"PGDMP" * 99, "cut": whole[:middle], "damaged": damaged}.items():
        (tmp_path / name).write_bytes(content)
    for name in ("empty", "text", "cut", "damaged", "missing", "."):
        assert main(["restore", "--replace", str(tmp_path / name)]) == 1
        assert "cannot be read as a backup" in capsys.readouterr().err

    newer = edited(
        backups, tmp_path, "INSERT INTO django_migrations VALUES (999, 'dashboard', '9999_next', '2126-01-01')"
    )
    assert main(["restore", "--replace", newer]) == 1
    assert "A newer release" in capsys.readouterr().err
    assert [user.username for user in User.objects.all()] == ["kim"]


def test_an_older_backup_is_upgraded_and_its_file_is_left_alone(backups, settings):
    before = (backups / "old").read_bytes()

    assert main(["restore", str(backups / "old")]) == 0

    assert Token.objects.count() == len(first_release.ROWS["dashboard_token"])
    assert waiting_names("lin") == {"next"}
    assert (backups / "old").read_bytes() == before
    assert list(settings.DATA_DIR.glob(".backup-*")) == []


def test_a_data_migration_upgrades_the_backups_rows_with_this_secret_key(backups, settings, monkeypatch):
    def sign_tokens(apps, _):
        apps.get_model("dashboard", "Token").objects.update(name=settings.SECRET_KEY[:20])

    settings.SECRET_KEY = "the key of this installation" * 2
    User.objects.create_user("kim")
    migration = import_module("dashboard.migrations.0002_history_and_placements").Migration
    monkeypatch.setattr(migration, "operations", [*migration.operations, RunPython(sign_tokens)])

    assert main(["restore", "--replace", str(backups / "old")]) == 0

    assert {token.name for token in Token.objects.all()} == {settings.SECRET_KEY[:20]}


def test_a_backup_that_cannot_be_upgraded_changes_nothing(backups, tmp_path, capsys):
    User.objects.create_user("kim")
    path = shutil.copy(backups / "old", tmp_path / "edited")
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE dashboard_history (id integer)")

    assert main(["restore", "--replace", str(path)]) == 1

    assert "could not be upgraded" in capsys.readouterr().err
    assert [user.username for user in User.objects.all()] == ["kim"]


@on_sqlite
def test_a_backup_goes_to_standard_output_and_never_over_a_file(tmp_path, capsysbinary):
    User.objects.create_user("kim")
    path = tmp_path / "backup"
    assert main(["backup", "-"]) == 0
    path.write_bytes(streamed := capsysbinary.readouterr().out)
    with closing(sqlite3.connect(path)) as copy:
        assert copy.execute("SELECT username FROM dashboard_user").fetchall() == [("kim",)]

    assert main(["backup", str(path)]) == main(["backup", str(tmp_path / "no" / "folder")]) == 1
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (streamed, [path])


@on_postgres
def test_a_move_that_cannot_be_made_says_why_and_changes_nothing(backups, tmp_path, capsys):
    User.objects.create_user("kim")
    too_long = edited(backups, tmp_path, f"UPDATE dashboard_token SET role = '{'x' * 17}'")
    assert main(["restore", "--replace", too_long]) == 1
    assert "dashboard_token" in capsys.readouterr().err
    assert [user.username for user in User.objects.all()] == ["kim"]


@on_postgres
def test_a_backup_of_postgres_has_the_very_rows_that_were_moved_there(backups, tmp_path):
    def rows_of(path):
        with closing(sqlite3.connect(path)) as database:
            tables = {model._meta.db_table: model._meta.concrete_fields for model in apps.get_models()}
            return {table: sorted(map(repr, read(database, table, fields))) for table, fields in tables.items()}

    def read(database, table, fields):
        for row in database.execute(f"SELECT {', '.join(f'[{field.column}]' for field in fields)} FROM {table}"):
            # Postgres keeps a JSON object's keys in an order of its own.
            yield [
                json.dumps(json.loads(value), sort_keys=True) if isinstance(field, JSONField) else value
                for field, value in zip(fields, row, strict=True)
            ]

    assert main(["restore", str(backups / "new")]) == main(["backup", str(tmp_path / "copy")]) == 0

    assert rows_of(tmp_path / "copy") == rows_of(backups / "new")
