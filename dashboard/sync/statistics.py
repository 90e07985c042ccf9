"""Keeps the query planner informed. SQLite never gathers statistics by itself, and Postgres only after a while.

Without them, a search for one team's jobs reads every team's.
"""

from django.db import connection, transaction

from dashboard import models

LEAST_ROWS = 1000
_TABLES = (models.Job, models.PastJob, models.CoveredObject, models.Entrance, models.Queue, models.Namespace)


class Statistics:
    def __init__(self) -> None:
        self._written, self._vacuums_due = 0, 0

    def note(self, written: int, size: int) -> None:
        """In a poll's transaction, with the number of jobs that it wrote and that there are."""
        self._written += written
        if self._written >= max(LEAST_ROWS, size // 2):
            # Twice: any query that began before this commit, such as the lease's renewal, makes the first useless.
            self._written, self._vacuums_due = 0, 2
            _run("ANALYZE")
        if self._vacuums_due and connection.vendor == "postgresql":  # only then can it count from an index alone
            self._vacuums_due -= 1
            transaction.on_commit(lambda: _run("VACUUM (SKIP_LOCKED)"), robust=True)


def _run(command: str) -> None:
    with connection.cursor() as cursor:
        for model in _TABLES:
            cursor.execute(f"{command} {connection.ops.quote_name(model._meta.db_table)}")
