"""Puts the rows that an earlier release stored into a database of that release's schema."""

import msgspec
from django.apps import apps
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction

_PACKED = ("items", "detail")  # the columns whose blobs are msgpack; all others are JSON


def as_stored(column, value):
    """The fixtures have blobs written out, so that they can be read."""
    if isinstance(value, dict | list):
        return (msgspec.msgpack if column in _PACKED else msgspec.json).encode(value)
    if value is None or isinstance(value, bytes):  # a few blobs would not come back byte for byte
        return value
    return str(value)  # both databases read text as the column's type


def insert(cursor, table, rows, blank="%s"):
    columns = ", ".join(f'"{column}"' for column in rows[0])
    blanks = ", ".join([blank] * len(rows[0]))
    values = [[as_stored(*each) for each in row.items()] for row in rows]
    cursor.executemany(f"INSERT INTO {table} ({columns}) VALUES ({blanks})", values)


def lay_rows(tables, migrations):
    """In place of whatever the database holds. `migrations` has each app that is needed, with its last one."""
    with connection.schema_editor() as editor:
        for table in connection.introspection.table_names():
            editor.execute(editor.sql_delete_table % {"table": connection.ops.quote_name(table)})
    for app, last in migrations:
        call_command("migrate", app, last, verbosity=0, skip_checks=True)
    with transaction.atomic(), connection.cursor() as cursor:
        for table, rows in tables.items():
            insert(cursor, table, rows)
        filled = [model for model in apps.get_models() if model._meta.db_table in tables]
        for statement in connection.ops.sequence_reset_sql(no_style(), filled):
            cursor.execute(statement)
