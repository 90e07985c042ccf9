"""Sets Django up for the commands that use the database, and migrates it one process at a time."""

import fcntl
import os
import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import django
from django.conf import settings
from django.db import Error, InterfaceError, OperationalError, connection
from django.db.backends.base.base import BaseDatabaseWrapper

from dashboard.cli.migrating import apply_migrations, pending_migrations
from integrations.cluster.errors import QueuesightError, one_line

WAIT_SECONDS = 1
LOCK_RETRY_SECONDS = 0.2
_ADVISORY_LOCK = int.from_bytes(b"qsight")


@contextmanager
def database() -> Iterator[None]:
    """Sets Django up to use the database as it is, whichever release made it, and words its failures."""
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()
    with suppress(OSError):  # Postgres does without it, and with SQLite the next step fails
        settings.DATA_DIR.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield
    except Error as error:
        advice = (
            f"Check {settings.DATA_DIR}"
            if connection.vendor == "sqlite"
            else "Check DATABASE_URL, and that Postgres is running"
        )
        raise QueuesightError(f"The database cannot be used: {one_line(error, 200)}. {advice}.") from error


@contextmanager
def exclusively() -> Iterator[None]:
    """Holds a lock between processes for the block, waiting for it if need be. It goes when its holder dies."""
    if connection.vendor == "sqlite":
        # On the folder: a lock file would belong to whichever user ran a command first.
        try:
            folder = os.open(settings.DATA_DIR, os.O_RDONLY)
        except OSError as error:
            raise Error(error.strerror) from error
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)
        return
    # A transaction's lock, on a connection of its own: a pooler would hand a session's lock to another client.
    with closing(connection.copy()) as holder:
        holder.set_autocommit(False)
        while not _takes_lock(holder):
            # Not waiting inside a transaction, or the waiters could fill a pool that the lock's holder needs.
            holder.rollback()
            time.sleep(LOCK_RETRY_SECONDS)
        yield


def _takes_lock(holder: BaseDatabaseWrapper) -> bool:
    with holder.cursor() as cursor:
        cursor.execute("SELECT pg_try_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        return bool(cursor.fetchone()[0])


@contextmanager
def migrated_database() -> Iterator[None]:
    """Migrates the database, and keeps its lock for the block, so that replicas make only one first admin."""
    with database(), exclusively():
        apply_migrations()
        yield


def migrate(arguments: Namespace) -> None:
    """Runs `queuesight migrate`, which applies the migrations, or with --wait waits for another process to."""
    with database():
        if arguments.wait_for_database:
            _wait_until(_is_reachable)
        if arguments.wait:
            _wait_until(_is_migrated)
        else:
            with exclusively():
                if applied := apply_migrations():
                    print(f"Applied {applied} migration{'s' * (applied > 1)}.")
    print("The database is up to date.")


def _is_reachable() -> bool:
    connection.ensure_connection()
    return True


def _is_migrated() -> bool:
    return pending_migrations() == 0


def _wait_until(is_ready: Callable[[], bool]) -> None:
    """Wait without limit, also while Postgres does not answer. The reason is printed whenever it changes."""
    last_reason = ""
    while True:
        try:
            if is_ready():
                return
            reason = "`queuesight migrate` to run elsewhere"
        except (OperationalError, InterfaceError) as error:
            if connection.vendor == "sqlite":  # a file does not come late
                raise
            connection.close()
            reason = f"Postgres: {one_line(error, 200)}"
        if reason != last_reason:
            print(f"Waiting for {reason}.", file=sys.stderr, flush=True)
            last_reason = reason
        time.sleep(WAIT_SECONDS)
