"""Sets Django up for the commands that use the database."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import django
from django.conf import settings
from django.core.management import call_command
from django.db import Error

from integrations.cluster.errors import QueuesightError, one_line


@contextmanager
def migrated_database() -> Iterator[None]:
    os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"
    django.setup()
    try:
        call_command("migrate", verbosity=0, interactive=False, skip_checks=True)
        yield
    except Error as error:
        advice = (
            "Check DATABASE_URL, and that Postgres is running"
            if os.environ.get("DATABASE_URL")
            else f"Check {settings.DATA_DIR}"
        )
        raise QueuesightError(f"The database cannot be used: {one_line(error, 200)}. {advice}.") from error
