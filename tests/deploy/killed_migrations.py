"""A program that migrates an empty database in child processes, and has each killed as it records a migration.

`ours` kills `queuesight migrate` at every migration in turn. `djangos` kills Django's own command, which earlier
releases ran, wherever that leaves a migration applied, and then repairs the record. Both print the migrations at which
a child died.
"""

import os
import signal
import sys

import django
from django.core.management import call_command
from django.db import connection

from dashboard.cli import main
from dashboard.cli.migrating import pending_migrations, record_finished_migrations
from tests.lazy_models import make_lazily


def dies_recording(migrate, should_die):
    """Whether a child that ran `migrate` was killed. `should_die` is given each migration that it is to record."""

    def watch(execute, sql, params, many, context):
        if sql.startswith('INSERT INTO "django_migrations"') and should_die(name := ".".join(params[:2])):
            print(f"killed at {name}", flush=True)
            os.kill(os.getpid(), signal.SIGKILL)
        return execute(sql, params, many, context)

    connection.close()
    if (child := os.fork()) == 0:
        with connection.execute_wrapper(watch):
            os._exit(migrate() or 0)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def kill_ours():
    """Each child finishes the migration at which the last one died, and dies at the next."""

    def at_record_number(number):
        names = []
        return lambda name: names.append(name) or len(names) == number

    number = 1
    while dies_recording(lambda: main(["migrate"]), at_record_number(number)):
        number = 2


def kill_djangos():
    def migrate():
        call_command("migrate", verbosity=0, skip_checks=True)

    def leaves_it_unrecorded(name):
        is_later = name.startswith("dashboard.") and name > "dashboard.0003"  # than any that Django's command applied
        return not (connection.in_atomic_block or is_later)

    while dies_recording(migrate, leaves_it_unrecorded):
        pending = pending_migrations()
        record_finished_migrations()
        assert pending_migrations() == pending - 1


if __name__ == "__main__":
    django.setup()
    make_lazily()
    {"ours": kill_ours, "djangos": kill_djangos}[sys.argv[1]]()
