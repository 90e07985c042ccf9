"""Sets Django up for the commands that use the database, and migrates it one process at a time."""

import fcntl
import os
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

import django
from django.conf import settings
from django.core.management import call_command
from django.db import Error, connection
from django.db.migrations.executor import MigrationExecutor

from integrations.cluster.errors import QueuesightError, one_line

WAIT_SECONDS = 1
_ADVISORY_LOCK = int.from_bytes(b"qsight")


@contextmanager
def database() -> Iterator[None]:
    """As it is, whichever release made it."""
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
    """Waits for any other process that is in here. The lock goes when its holder dies."""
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
        with holder.cursor() as cursor:
            cursor.execute("SELECT pg_advisory_xact_lock(%s)", [_ADVISORY_LOCK])
        yield


def pending_migrations() -> int:
    executor = MigrationExecutor(connection)
    return len(executor.migration_plan(executor.loader.graph.leaf_nodes()))


def apply_migrations() -> int:
    if pending := pending_migrations():
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
    return pending


@contextmanager
def migrated_database() -> Iterator[None]:
    """The lock covers the block too, so that replicas that start together make one first admin."""
    with database(), exclusively():
        apply_migrations()
        yield


def migrate(arguments: Namespace) -> None:
    with database():
        if arguments.wait:
            _wait_for_migrations()
        else:
            with exclusively():
                if applied := apply_migrations():
                    print(f"Applied {applied} migration{'s' * (applied > 1)}.")
    print("The database is up to date.")


def _wait_for_migrations() -> None:
    if pending_migrations():
        print("Waiting for `queuesight migrate` to run elsewhere.", file=sys.stderr, flush=True)
        while pending_migrations():
            time.sleep(WAIT_SECONDS)
