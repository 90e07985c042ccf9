"""Applies migrations so that a process that is killed at any point leaves a database that the next start finishes."""

import logging
from collections.abc import Collection

from django.core.management.sql import emit_post_migrate_signal
from django.db import DEFAULT_DB_ALIAS, connections, transaction
from django.db.migrations import Migration
from django.db.migrations.executor import MigrationExecutor
from django.db.migrations.state import ProjectState

from dashboard.cli.schema import shows_whole

logger = logging.getLogger(__name__)


class _AtomicExecutor(MigrationExecutor):
    """Applies and records a migration in one transaction. Django's own records it later if it defers any SQL."""

    def __init__(self) -> None:
        super().__init__(connections[DEFAULT_DB_ALIAS])

    def pending(self) -> list[Migration]:
        return [migration for migration, _ in self.migration_plan(self.loader.graph.leaf_nodes())]

    def apply_migration(
        self, state: ProjectState, migration: Migration, fake: bool = False, fake_initial: bool = False
    ) -> ProjectState:
        if not migration.atomic:  # such as a VACUUM. It is run again after a kill, so it must be safe to repeat
            return super().apply_migration(state, migration, fake, fake_initial)
        # SQLite's schema editor needs foreign keys off, and they cannot be switched inside a transaction.
        with self.connection.constraint_checks_disabled(), transaction.atomic():
            return super().apply_migration(state, migration, fake, fake_initial)


def pending_migrations() -> int:
    return len(_AtomicExecutor().pending())


def apply_migrations() -> int:
    """Bring the default database up to date. Returns the number of migrations that it lacked."""
    pending = pending_migrations()
    if pending:
        record_finished_migrations()
        executor = _AtomicExecutor()
        executor.loader.check_consistent_history(executor.connection)
        executor.migrate(executor.loader.graph.leaf_nodes())
    # Django fills in its content types on this signal. The last process may have been killed just before it.
    emit_post_migrate_signal(verbosity=0, interactive=False, db=DEFAULT_DB_ALIAS)
    return pending


def apply_only(keys: Collection[tuple[str, str]]) -> None:
    """Gives an empty database the schema of one that has these migrations, by their app and name."""
    executor = _AtomicExecutor()
    plan = [(migration, False) for migration in executor.pending() if (migration.app_label, migration.name) in keys]
    executor.migrate(list(keys), plan)


def record_finished_migrations() -> None:
    """Repair what Django's own executor leaves when it is killed: a migration that is applied but not recorded.

    The migration itself was one transaction, so if all of its schema is there, so are its changes to data.
    """
    executor = _AtomicExecutor()
    if not executor.recorder.has_table():
        return
    loader = executor.loader
    recorded = set(loader.applied_migrations)
    for migration in executor.pending():
        key = (migration.app_label, migration.name)
        could_have_run = all(parent.key in recorded for parent in loader.graph.node_map[key].parents)
        if migration.atomic and could_have_run and shows_whole(migration, loader.project_state(key, at_end=False)):
            executor.record_migration(migration)  # type: ignore[call-arg, arg-type]  # the stubs have it wrong
            recorded.add(key)
            logger.warning("The migration %s had been applied but not recorded. It is recorded now.", migration)
