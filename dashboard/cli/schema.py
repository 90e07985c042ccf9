"""Compares the database's tables, columns, indexes and constraints with what a migration would make."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from django.db import connection
from django.db.migrations import Migration
from django.db.migrations.state import ProjectState
from django.db.models import Model


class _Part(NamedTuple):
    """One thing in a schema. An index or constraint goes by its name if a model gives it one, else by its columns."""

    table: str
    kind: str
    names: tuple[str, ...]


def shows_whole(migration: Migration, before: ProjectState) -> bool:
    """Whether the database has all that the migration adds, and nothing that it removes.

    False for a migration that does neither, since nothing then shows that it has run.
    """
    after = migration.mutate_state(before)  # first: once a state has made its models, each operation remakes them
    old = _parts_of_app(before, migration.app_label)
    new = _parts_of_app(after, migration.app_label)
    added = new - old
    removed = old - new
    if not (added or removed):
        return False
    tables = {part.table for part in added | removed}
    given_names = {part.names[0] for part in old | new if part.kind == "named"}
    present = set(_parts_in_database(tables, given_names))
    return added <= present and removed.isdisjoint(present)


def _parts_of_app(state: ProjectState, app_label: str) -> set[_Part]:
    models = state.apps.get_models(include_auto_created=True)
    app_models = [
        model for model in models if model._meta.app_label == app_label and model._meta.can_migrate(connection)
    ]
    return {part for model in app_models for part in _parts_of_model(model)}


def _parts_of_model(model: type[Model]) -> Iterator[_Part]:
    """The columns, indexes and constraints that a model should have in the database."""
    meta = model._meta
    table = meta.db_table
    columns = {field.name: str(field.column) for field in meta.local_concrete_fields}
    for field in meta.local_concrete_fields:
        column = (columns[field.name],)
        yield _Part(table, "nullable column" if field.null else "column", column)
        if field.primary_key:
            continue
        if field.unique:
            yield _Part(table, "unique", column)
        elif getattr(field, "db_index", False):
            yield _Part(table, "index", column)
        if getattr(field, "db_constraint", False):
            yield _Part(table, "foreign key", column)
    for together in meta.unique_together:
        yield _Part(table, "unique", tuple(columns[name] for name in together))
    for index in meta.indexes:
        yield _Part(table, "named", (index.name,))
    for constraint in meta.constraints:
        yield _Part(table, "named", (constraint.name,))


def _parts_in_database(tables: set[str], given_names: Collection[str]) -> Iterator[_Part]:
    """The columns, indexes and constraints that these tables really have."""
    introspection = connection.introspection
    with connection.cursor() as cursor:
        for table in tables.intersection(introspection.table_names(cursor)):
            for column in introspection.get_table_description(cursor, table):
                yield _Part(table, "nullable column" if column.null_ok else "column", (column.name,))
            for name, constraint in introspection.get_constraints(cursor, table).items():
                columns = tuple(constraint["columns"])
                if name in given_names:
                    yield _Part(table, "named", (name,))
                elif constraint["foreign_key"]:
                    yield _Part(table, "foreign key", columns)
                elif constraint["unique"]:
                    yield _Part(table, "unique", columns)
                elif constraint["index"]:
                    yield _Part(table, "index", columns)
