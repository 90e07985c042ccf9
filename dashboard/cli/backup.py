"""`queuesight backup` and `restore`. A backup is always a SQLite file, and restoring one into Postgres is the move."""

import os
import shutil
import sqlite3
import sys
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from django.apps import apps
from django.conf import settings
from django.core.management.color import no_style
from django.db import DEFAULT_DB_ALIAS, DataError, Error, IntegrityError, connection, connections, transaction
from django.db.migrations.loader import MigrationLoader
from django.db.migrations.recorder import MigrationRecorder
from django.db.utils import ConnectionHandler

from dashboard.cli.database import database, exclusively
from dashboard.cli.migrating import apply_migrations, apply_only
from integrations.cluster.errors import QueuesightError, one_line

STREAM = "-"


def backup(arguments: Namespace) -> None:
    """Copies the database without migrating it, so that a new release can save it before upgrading it."""
    name: str = arguments.file
    with database():
        if not MigrationRecorder(connection).has_table():
            if connection.vendor != "sqlite":
                raise QueuesightError("The Postgres database has none of Queuesight's tables. Check DATABASE_URL.")
            raise QueuesightError(f"There is no database in {settings.DATA_DIR}. Check --data-dir.")
        if name != STREAM and os.path.lexists(name):
            raise QueuesightError(f"{name} exists. Choose a new name.")
        try:
            _save(name)
        except (OSError, sqlite3.Error) as error:
            raise QueuesightError(f"The backup to {name} failed: {_reason(error)}.") from error
    if name != STREAM:
        print(f"Saved {name}.")


def _save(name: str) -> None:
    """Saves the backup under this name. It writes a whole copy first, so that the file is never half a backup."""
    folder = settings.DATA_DIR if name == STREAM else Path(name).parent
    with _draft(folder) as draft:
        if connection.vendor == "sqlite":
            with closing(sqlite3.connect(draft)) as target:
                connection.connection.backup(target)  # as of one instant, while polls go on
                target.execute("PRAGMA journal_mode=DELETE")  # so that it opens from a read-only folder
        else:
            _copy_from_postgres(draft)
        with draft.open("rb") as copy:
            if name == STREAM:
                shutil.copyfileobj(copy, sys.stdout.buffer)
            else:
                os.fsync(copy.fileno())
                draft.rename(name)


def _copy_from_postgres(draft: Path) -> None:
    """Gives a SQLite file the same schema and rows. It is one transaction: one instant, and safe behind a pooler."""
    with transaction.atomic():
        with connection.cursor() as cursor:
            cursor.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
        applied = set(MigrationRecorder(connection).applied_migrations())
        if applied - _known_migrations():
            raise QueuesightError("A newer release has migrated this database. Back it up with that release.")
        with _as_default_database(draft):
            apply_only(applied)
        with closing(sqlite3.connect(draft)) as target, target:
            tables = target.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
            for [table] in tables.fetchall():
                _copy_table(table, target)


def _copy_table(table: str, target: sqlite3.Connection) -> None:
    quote = connection.ops.quote_name
    names = [quote(name) for [name] in target.execute("SELECT name FROM pragma_table_info(?)", [table])]
    columns = ", ".join(names)
    insert = f"INSERT INTO {quote(table)} ({columns}) VALUES ({', '.join('?' * len(names))})"  # noqa: S608
    target.execute(f"DELETE FROM {quote(table)}")  # noqa: S608
    with connection.chunked_cursor() as rows:
        rows.execute(f"SELECT {columns} FROM {quote(table)}")  # noqa: S608
        target.executemany(insert, (tuple(map(_as_in_sqlite, row)) for row in rows))


def _as_in_sqlite(value: object) -> object:
    """A value from Postgres, in the form in which Django keeps it in SQLite. JSON comes as text already."""
    if isinstance(value, datetime):
        return str(value.astimezone(UTC).replace(tzinfo=None))
    return value.hex if isinstance(value, UUID) else value


def restore(arguments: Namespace) -> None:
    """Replaces the database's contents with a backup's. One that is not empty needs --replace."""
    with database(), _opened(arguments.file) as source, exclusively():
        _check(source)
        if not arguments.replace and _holds_data():
            raise QueuesightError("The database is not empty. Add --replace to discard what it holds.")
        with _upgraded(source) as current:
            if connection.vendor == "sqlite":
                connection.ensure_connection()
                with connection.wrap_database_errors:
                    current.backup(connection.connection)  # one transaction
            else:
                apply_migrations()
                _copy_to_postgres(current)
    print("Restored. Restart whatever was using the database.")


def _reason(error: Exception) -> str:
    return str(getattr(error, "strerror", "") or one_line(error, 200))


@contextmanager
def _draft(folder: Path) -> Iterator[Path]:
    """A temporary file that only its owner can read, since a backup holds password hashes and sessions."""
    with tempfile.TemporaryDirectory(dir=folder, prefix=".backup-") as scratch:
        path = Path(scratch, "draft")
        path.touch(mode=0o600)
        yield path


@contextmanager
def _opened(name: str) -> Iterator[sqlite3.Connection]:
    """Opens a backup read-only, from a file or from standard input."""
    try:
        if name != STREAM:
            with _read_only(Path(name)) as source:
                yield source
            return
        with _draft(settings.DATA_DIR) as draft:
            with draft.open("wb") as copy:
                shutil.copyfileobj(sys.stdin.buffer, copy)
            with _read_only(draft) as source:
                yield source
    except (OSError, sqlite3.Error) as error:
        raise QueuesightError(f"{name} cannot be read as a backup: {_reason(error)}. Nothing was changed.") from error


def _read_only(path: Path) -> closing[sqlite3.Connection]:
    path = path.resolve(strict=True)
    if connection.vendor == "sqlite" and path == Path(connection.settings_dict["NAME"]).resolve():
        raise QueuesightError(f"{path} is the database itself. To move it to Postgres, set DATABASE_URL.")
    source = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    source.execute("BEGIN")  # every table as of one instant, should a server be writing to the file
    return closing(source)


def _check(source: sqlite3.Connection) -> None:
    """Raises unless the backup is undamaged, is Queuesight's, and is not from a newer release."""
    [verdict] = source.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise sqlite3.DatabaseError("it is damaged")
    applied = _applied_migrations(source)
    if ("dashboard", "0001_initial") not in applied:
        raise sqlite3.DatabaseError("Queuesight did not make it")
    if applied - _known_migrations():
        raise QueuesightError("A newer release made this backup. Restore it with that release.")


def _applied_migrations(source: sqlite3.Connection) -> set[tuple[str, str]]:
    return set(source.execute("SELECT app, name FROM django_migrations"))


def _known_migrations() -> set[tuple[str, str]]:
    return set(MigrationLoader(None).graph.nodes)


@contextmanager
def _upgraded(source: sqlite3.Connection) -> Iterator[sqlite3.Connection]:
    """The backup with this release's schema: itself, or a private copy that has been migrated."""
    if _applied_migrations(source) == _known_migrations():
        yield source
        return
    # With Postgres there may be no data folder.
    folder = settings.DATA_DIR if os.access(settings.DATA_DIR, os.W_OK) else Path(tempfile.gettempdir())
    with _draft(folder) as draft:
        try:
            with closing(sqlite3.connect(draft)) as copy:
                source.backup(copy)
            with _as_default_database(draft):
                apply_migrations()
        except (Error, sqlite3.Error) as error:
            raise QueuesightError(
                f"A copy of the backup could not be upgraded in {folder}: {_reason(error)}. Nothing was changed."
            ) from error
        with _read_only(draft) as upgraded:
            yield upgraded


@contextmanager
def _as_default_database(path: Path) -> Iterator[None]:
    """Stand a SQLite file in for the database. A second alias would not do: data migrations use the default one."""
    real = connections[DEFAULT_DB_ALIAS]
    handler = ConnectionHandler({DEFAULT_DB_ALIAS: {"ENGINE": "django.db.backends.sqlite3", "NAME": path}})
    with closing(handler[DEFAULT_DB_ALIAS]) as stand_in:
        connections[DEFAULT_DB_ALIAS] = stand_in
        try:
            yield
        finally:
            connections[DEFAULT_DB_ALIAS] = real


def _holds_data() -> bool:
    """Whether any of Queuesight's tables has a row."""
    with connection.cursor() as cursor:
        return any(
            cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1").fetchone()  # noqa: S608
            for table in connection.introspection.table_names(cursor)
            if table.startswith("dashboard_")
        )


def _copy_to_postgres(source: sqlite3.Connection) -> None:
    """Replaces every table's rows. COPY parses text, so SQLite's 0 and 1, JSON and UTC times need no converting."""
    models = apps.get_models(include_auto_created=True)
    quote = connection.ops.quote_name
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute(f"TRUNCATE {', '.join(quote(model._meta.db_table) for model in models)}")
        for model in models:
            table = quote(model._meta.db_table)
            columns = ", ".join(quote(str(field.column)) for field in model._meta.concrete_fields)
            try:
                with connection.wrap_database_errors, cursor.copy(f"COPY {table} ({columns}) FROM STDIN") as copy:
                    for row in source.execute(f"SELECT {columns} FROM {table}"):  # noqa: S608
                        copy.write_row(row)
            except (DataError, IntegrityError) as error:
                reason = str(error).partition("\n")[0]  # the rest quotes the row
                raise QueuesightError(f"Postgres refused a row of {table}: {reason}. Nothing was changed.") from error
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    with connection.cursor() as cursor:
        cursor.execute(f"ANALYZE {', '.join(quote(model._meta.db_table) for model in models)}")
